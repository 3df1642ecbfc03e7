"""Counting a user's past visits in a time that does not grow with their number."""

import numpy as np
import torch
from torch import Tensor


class Occurrences:
    """Where in the sequences each POI occurs within each group, such as a user's check-ins."""

    def __init__(self, group: np.ndarray, poi: np.ndarray, pois: int, device: torch.device) -> None:
        self.pois, self.length = pois, len(poi)
        groups, group = np.unique(group, return_inverse=True)
        pairs, pair = np.unique(group * pois + poi, return_inverse=True)
        # In order of pair and then of place, so that one search counts a pair's occurrences before a place.
        ordered = np.sort(pair * self.length + np.arange(self.length))
        pair_start = np.searchsorted(ordered, np.arange(len(pairs)) * self.length)
        group_start = np.searchsorted(pairs // pois, np.arange(len(groups) + 1))
        self._group, self._poi, self._ordered, self._pair_start, self._group_start = (
            torch.tensor(values, device=device) for values in (group, pairs % pois, ordered, pair_start, group_start)
        )

    def counts(self, at: Tensor, before: Tensor) -> Tensor:
        """[N, all POIs] how often each occurs, before a place, in the group of the check-in `at` a place."""
        first = self._group_start[self._group[at]]
        sizes = self._group_start[self._group[at] + 1] - first
        owner = torch.repeat_interleave(sizes)
        pair = torch.arange(len(owner), device=owner.device) + (first - sizes.cumsum(0) + sizes)[owner]
        earlier = torch.searchsorted(self._ordered, pair * self.length + before[owner]) - self._pair_start[pair]
        return at.new_zeros(len(at), self.pois).index_put_((owner, self._poi[pair]), earlier)
