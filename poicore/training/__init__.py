"""Training a model on a split, ranking every POI with it, and transferring it to new data."""
