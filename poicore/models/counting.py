"""Baselines that learn nothing. A count's fraction breaks its ties, so it needs float64."""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.config import Config
from poicore.models.contract import Model
from poicore.models.layers import Distances, constant


class Popularity(Model):
    """Visits in the training part."""

    title = "popularity"
    config_class = Config
    reads_history: ClassVar[Literal["all", "none"]] = "none"

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.popularity = constant(catalogue.popularity, torch.float64)

    def score(self, batch: Batch) -> Tensor:
        return self.popularity.expand(len(batch.real), -1)


class VisitCounts(Popularity):
    """Visits in the history, with ties by popularity."""

    title = "visit-counts"
    reads_history = "all"

    def score(self, batch: Batch) -> Tensor:
        return batch.visit_counts() + self.popularity / (self.popularity.max() + 1)


class Markov(VisitCounts):
    """How often this user went from the last POI to the candidate, with ties by visit counts."""

    title = "markov"

    def score(self, batch: Batch) -> Tensor:
        counts = super().score(batch)
        return batch.move_counts() + counts / (counts.amax(1, keepdim=True) + 1)


class Nearest(Model):
    """Minus the kilometres from the last check-in."""

    title = "nearest"
    config_class = Config
    reads_history = "all"

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.distances = Distances(catalogue)

    def score(self, batch: Batch) -> Tensor:
        return 0 - self.distances(batch.at_targets(batch.poi), batch.candidates)
