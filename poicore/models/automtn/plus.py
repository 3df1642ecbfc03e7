"""AutoMTN+, this project's variant of AutoMTN."""

from poicore.models import config, papers
from poicore.models.automtn.model import AutoMtn, AutoMtnConfig


class AutoMtnPlusConfig(AutoMtnConfig):
    fading: bool = config.inherited(AutoMtnConfig, "fading", True)
    cosine: bool = config.inherited(AutoMtnConfig, "cosine", True)
    lag_factor: float = config.inherited(AutoMtnConfig, "lag_factor", 6.0)


class AutoMtnPlus(AutoMtn):
    """AutoMTN with the auto-correlation of `plus_layers`: lag p means that the last few check-ins match those p ago."""

    title = "AutoMTN+"
    config_class = AutoMtnPlusConfig
    paper = papers.AUTOMTN_PLUS
