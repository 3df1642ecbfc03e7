"""Exact ranks for the counting baselines, from the scores of a few POIs.

These baselines rank the POIs that a user has not visited by popularity, so the ones left out can be counted.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from poicore.models.batch import Batch, Sequences
from poicore.models.contract import Model
from poicore.models.counting import Markov, Popularity, VisitCounts
from poicore.models.transfer import to_device

VISITS_PER_BATCH = 2_048


def can_be_shortlisted(model: Model) -> bool:
    """A subclass may score in any way, so it cannot."""
    return type(model) in (Popularity, VisitCounts, Markov)


@dataclass(frozen=True)
class Shortlist:
    batch: Batch
    """A batch whose candidates are its users' own POIs and the most popular others, in ascending order."""
    more_popular: Tensor
    """[N] how many of the POIs that are left out come before each target in popularity."""
    least_popular: int
    """The column of the last of those others. No POI that is left out has a higher score."""

    def left_out_ahead(self, scores: Tensor, columns: Tensor) -> Tensor:
        """Count the POIs [N] that are left out and outrank the targets at `columns` of the `scores` [N, C]."""
        return self.more_popular * (scores.gather(1, columns[:, None])[:, 0] <= scores[:, self.least_popular])


class Shortlists:
    """Makes each batch's shortlist, which holds the top `k` of all its targets."""

    def __init__(self, model: Model, sequences: Sequences, k: int) -> None:
        unranked = np.zeros(sequences.pois) if sequences.host_unranked is None else sequences.host_unranked
        self._order = np.lexsort((-model.catalogue.popularity, unranked))
        self._place = np.argsort(self._order)
        self._sequences = sequences
        self._k = k

    def of(self, batch: Batch) -> Shortlist:
        sequences, targets = self._sequences, np.sort(batch.host_targets)[::-1]
        starts, last = np.unique(sequences.host_user_start[targets], return_index=True)
        visits = [sequences.host_poi[start : end + 1] for start, end in zip(starts, targets[last], strict=True)]
        own = np.unique(self._place[np.concatenate(visits)])
        others = np.setdiff1d(np.arange(min(len(own) + self._k, sequences.pois)), own)[: self._k]
        places = np.union1d(own, others)
        pois = np.sort(self._order[places])
        place = self._place[sequences.host_poi[batch.host_targets]]
        return Shortlist(
            replace(batch, candidates=to_device(pois, sequences.device), log_weight=batch.log_weight[: len(pois)]),
            to_device((place - np.searchsorted(places, place)).astype(np.int32), sequences.device),
            int(np.searchsorted(pois, self._order[others[-1] if len(others) else 0])),
        )
