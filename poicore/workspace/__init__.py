"""The folder of datasets, splits, runs and jobs."""
