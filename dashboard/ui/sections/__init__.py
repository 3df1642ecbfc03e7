"""Self-contained sections of a page."""
