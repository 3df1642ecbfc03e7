"""What earlier releases stored, in today's terms. Files are converted as they are read, and never rewritten."""
