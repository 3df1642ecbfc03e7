"""A panel for each kind of explanation."""

from poicore.figures.views import attention, beam, disentangled, lags, revisit

VIEWS = {
    "attention": attention.VIEW,
    "lags": lags.VIEW,
    "beam": beam.VIEW,
    "disentangled": disentangled.VIEW,
    "revisit": revisit.VIEW,
}
