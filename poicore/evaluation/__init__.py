"""Comparisons of runs: metrics, intervals and tests, slices of the test set, and the case finder."""
