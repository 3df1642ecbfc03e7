"""HMT-GRN's hierarchical beam search and selectivity layer. Neither has weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import top_pois


@dataclass(frozen=True)
class Level:
    """The state of the search at one level of the hierarchy. Every tensor is [N, cells]."""

    log_probability: Tensor
    path: Tensor
    """The sum of log-probabilities from the top level down to each cell."""
    reached: Tensor
    """Whether the cell's parent was kept."""
    kept: Tensor


class HierarchicalBeamSearch:
    """The hierarchical beam search (HBS), from the largest geohash cells down to POIs, applied to one batch.

    path(cell) = path(its parent) + ln P(cell). Of the children of the kept cells, the `width` best paths are kept.

    The cells of the top level all have parent 0. POIs that are `hidden` [N, POIs] are never reached.
    """

    def __init__(
        self, log_probabilities: Sequence[Tensor], parents: Sequence[Tensor], width: int, hidden: Tensor | None
    ) -> None:
        path = log_probabilities[0].new_zeros(len(log_probabilities[0]), 1)
        kept = torch.ones_like(path, dtype=torch.bool)
        self.levels: list[Level] = []
        for log_probability, parent in zip(log_probabilities, parents, strict=True):
            above = parent.expand(len(path), -1)
            path = path.gather(1, above) + log_probability
            reached = kept.gather(1, above)
            if hidden is not None and parent is parents[-1]:
                reached = reached & ~hidden
            kept = reached
            if width < len(parent):
                offered = path.masked_fill(~reached, -math.inf)
                kept = reached & (offered >= offered.topk(width, sorted=False).values.amin(1, keepdim=True))
            self.levels.append(Level(log_probability, path, reached, kept))

    def scores(self) -> Tensor:
        """Return path scores [N, POIs] for the POIs in the beam. The others rank below them, in the order of P(POI)."""
        pois = self.levels[-1]
        floor = pois.path.masked_fill(~pois.kept, 0).amin(1, keepdim=True) - 1
        return torch.where(pois.kept, pois.path, floor + pois.log_probability)


class SelectivityLayer:
    """The selectivity layer, applied to one batch.

    POIs are ranked by P(POI) if the user has visited argmax P(POI) before, and otherwise by the beam search.
    """

    def __init__(self, batch: Batch, head_scores: Tensor, selective: bool, has_beam: bool) -> None:
        self.head_scores = head_scores  # [N, POIs]
        top = top_pois(head_scores, 1)
        among = top[:, 0].sort().values
        self.top_is_visited = batch.visit_counts(among=among).gather(1, torch.searchsorted(among, top))[:, 0] > 0
        self.used_beam = ~(self.top_is_visited & selective) & has_beam

    def scores(self, search: Callable[[Tensor | slice], HierarchicalBeamSearch]) -> Tensor:
        """Return the scores [N, POIs], given a function that searches for some of the targets."""
        if self.used_beam.device.type != "cpu":
            # Listing the targets that need a search would wait for the GPU.
            return torch.where(self.used_beam[:, None], search(slice(None)).scores(), self.head_scores)
        rows = self.used_beam.nonzero()[:, 0]
        return self.head_scores.index_copy(0, rows, search(rows).scores()) if len(rows) else self.head_scores
