"""The heuristic baselines. A fraction added to a count breaks ties, so the scores are float64."""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.config import Config
from poicore.models.contract import Model
from poicore.models.layers import Distances, constant


class Popularity(Model):
    """Ranks POIs by their check-ins in the training set."""

    title = "popularity"
    config_class = Config
    reads_history: ClassVar[Literal["all", "none"]] = "none"

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.popularity = constant(catalogue.popularity, torch.float64)

    def score(self, batch: Batch) -> Tensor:
        return self.popularity[batch.candidates].expand(len(batch.real), -1)


class VisitCounts(Popularity):
    """Ranks POIs by their check-ins in the user's history, and breaks ties by popularity."""

    title = "visit-counts"
    reads_history = "all"

    def score(self, batch: Batch) -> Tensor:
        fractions = self.popularity[batch.candidates] / (self.popularity.max() + 1)
        return batch.visit_counts(among=batch.candidates) + fractions


class Markov(VisitCounts):
    """Ranks POIs by the user's transitions to them from the last POI, and breaks ties by visit counts."""

    title = "markov"

    def score(self, batch: Batch) -> Tensor:
        counts = super().score(batch)
        return batch.transition_counts(among=batch.candidates) + counts / (counts.amax(1, keepdim=True) + 1)


class Nearest(Model):
    """Ranks POIs by their distance from the last check-in. The score is minus the distance in km."""

    title = "nearest"
    config_class = Config
    reads_history = "all"

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.distances = Distances(catalogue)

    def score(self, batch: Batch) -> Tensor:
        return 0 - self.distances(batch.at_targets(batch.poi), batch.candidates)
