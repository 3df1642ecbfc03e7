"""Hierarchical beam search: a masked top-k at each level, down a table of parents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Step:
    """[N, cells] at one level."""

    log_probability: Tensor
    path: Tensor
    """The sum of log-probabilities down to each cell."""
    reached: Tensor
    kept: Tensor


def search(
    log_probabilities: Sequence[Tensor], parents: Sequence[Tensor], width: int, hidden: Tensor | None = None
) -> list[Step]:
    """Levels go from coarse to fine. The top level's cells all have parent 0. The last's `hidden` are never reached."""
    path = log_probabilities[0].new_zeros(len(log_probabilities[0]), 1)
    kept = torch.ones_like(path, dtype=torch.bool)
    steps: list[Step] = []
    for log_probability, parent in zip(log_probabilities, parents, strict=True):
        above = parent.expand(len(path), -1)
        path, reached = path.gather(1, above) + log_probability, kept.gather(1, above)
        if hidden is not None and len(steps) == len(parents) - 1:
            reached = reached & ~hidden
        kept = reached
        if width < len(parent):
            offered = path.masked_fill(~reached, -math.inf)
            kept = reached & (offered >= offered.topk(width, sorted=False).values.amin(1, keepdim=True))
        steps.append(Step(log_probability, path, reached, kept))
    return steps


def ranking_scores(pois: Step) -> Tensor:
    """Path scores in the beam. Other POIs lie below them all, in the POI head's order."""
    floor = pois.path.masked_fill(~pois.kept, 0).amin(1, keepdim=True) - 1
    return torch.where(pois.kept, pois.path, floor + pois.log_probability)
