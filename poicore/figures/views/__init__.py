"""A panel for each kind of explanation. poicore.evaluation.views registers them."""
