"""A paper's tables and methods text."""
