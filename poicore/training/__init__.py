"""Fitting a model to a split, and ranking every POI with it."""
