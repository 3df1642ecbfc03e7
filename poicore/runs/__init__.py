"""A run: training, testing and applying one, and its predictions."""
