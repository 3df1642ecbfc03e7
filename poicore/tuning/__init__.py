"""Hyperparameter searches, as jobs."""
