"""STAN+, this project's variant of STAN."""

from poicore.models import config, papers
from poicore.models.stan.model import Stan, StanConfig


class StanPlusConfig(StanConfig):
    rhythm: bool = config.inherited(StanConfig, "rhythm", True)
    follow_attention: bool = config.inherited(StanConfig, "follow_attention", True)
    pauses: bool = config.inherited(StanConfig, "pauses", True)
    weekends: bool = config.inherited(StanConfig, "weekends", True)
    window: int = config.setting("window", 300)


class StanPlus(Stan):
    """STAN with all terms of `plus_layers`, so that time gaps and self-attention weight the past check-ins."""

    title = "STAN+"
    config_class = StanPlusConfig
    paper = papers.STAN_PLUS
