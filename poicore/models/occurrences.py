"""An index that counts a user's past check-ins in a time that does not grow with their number."""

import numpy as np
import torch
from torch import Tensor

from poicore.models.transfer import to_device


class Occurrences:
    """Where in the sequences each POI occurs within each group, such as a user's check-ins."""

    def __init__(self, group: np.ndarray, poi: np.ndarray, pois: int, device: torch.device) -> None:
        self.pois = pois
        self.length = len(poi)
        groups, group = np.unique(group, return_inverse=True)
        pairs, pair = np.unique(group * pois + poi, return_inverse=True)
        # Sorted by pair and then by index, so that one search counts a pair's occurrences before an index.
        ordered = np.sort(pair * self.length + np.arange(self.length))
        pair_start = np.searchsorted(ordered, np.arange(len(pairs)) * self.length)
        group_start = np.searchsorted(pairs // pois, np.arange(len(groups) + 1))
        self._host_sizes = np.diff(group_start)[group]
        self._group, self._poi, self._ordered, self._pair_start, self._group_start = (
            to_device(values, device) for values in (group, pairs % pois, ordered, pair_start, group_start)
        )

    def counts(self, at: Tensor, before: Tensor, host_at: np.ndarray, among: Tensor | None) -> Tensor:
        """Count each POI's occurrences [N, POIs] `before` an index, in the group of the check-in `at` an index.

        The POIs are all, or the ascending ones `among`. `host_at` is a copy of `at` on the CPU, which gives the shapes
        without waiting for the GPU.
        """
        first = self._group_start[self._group[at]]
        sizes = self._group_start[self._group[at] + 1] - first
        owner = torch.repeat_interleave(sizes, output_size=int(self._host_sizes[host_at].sum()))
        pair = torch.arange(len(owner), device=owner.device) + (first - sizes.cumsum(0) + sizes)[owner]
        earlier = torch.searchsorted(self._ordered, pair * self.length + before[owner]) - self._pair_start[pair]
        poi = self._poi[pair]
        if among is None:
            return at.new_zeros(len(at), self.pois).index_put_((owner, poi), earlier)
        column = torch.searchsorted(among, poi).clamp_max_(len(among) - 1)
        counts = at.new_zeros(len(at) * len(among))
        return counts.scatter_add_(0, owner * len(among) + column, earlier * (among[column] == poi)).view(len(at), -1)
