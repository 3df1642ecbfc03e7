"""From one short file to a paper's experiments section."""
