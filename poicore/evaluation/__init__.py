"""Metrics, comparisons between runs, and the search for telling cases."""
