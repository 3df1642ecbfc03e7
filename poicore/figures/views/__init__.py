"""A panel for each kind of explanation. poicore.explain.views registers them."""
