"""The terms that STAN+ adds to the logit of a past check-in's weight in the matching layer. They are not published."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.models.batch import Batch
from poicore.models.explanations import FOLLOWS, PAUSE, RHYTHM, WEEKEND
from poicore.models.layers import as_array, is_weekend, log_pause, pauses, waits
from poicore.models.stan.layers import Attention


class WeightTerm(nn.Module):
    """A term [B, Q, T] computed from a batch, its time gaps to the targets [B, Q, T] and its self-attention."""

    name: ClassVar[str]
    requires: ClassVar[str]
    """The switch of the mechanism that the term reads. When that mechanism is off, the term is left out."""

    def explanation_fields(self) -> dict[str, Any]:
        return {}


class Rhythm(WeightTerm):
    """The term 5 day[g mod 24] + 2 week[g mod 168], where g is the time gap to the target in whole hours."""

    name = RHYTHM
    requires = "time_intervals"

    def __init__(self) -> None:
        super().__init__()
        self.day = nn.Parameter(torch.zeros(24))
        self.week = nn.Parameter(torch.zeros(HOURS_IN_WEEK))

    def curve(self) -> Tensor:
        # The factors let Adam's small steps change the term by several units within an epoch.
        return 5 * self.day.repeat(7) + 2 * self.week  # [168]

    def forward(self, batch: Batch, gaps: Tensor, attention: Attention) -> Tensor:
        return self.curve().expand(*gaps.shape[:-1], -1).gather(-1, gaps.round().long() % HOURS_IN_WEEK)

    def explanation_fields(self) -> dict[str, Any]:
        return {"rhythm": as_array(self.curve())}


class FollowAttention(WeightTerm):
    """The term (Q_last · K_(j-1) + E(distance_last,j-1)) / √d for check-in j: what followed a similar check-in."""

    name = FOLLOWS
    requires = "self_attention"

    def forward(self, batch: Batch, gaps: Tensor | None, attention: Attention) -> Tensor:
        return functional.pad(batch.at_steps(attention.content + attention.distance), (1, 0))[..., :-1]


class SimilarPause(WeightTerm):
    """The term -5 a |ln(pause before check-in j + 0.02 h) - ln(wait for the target + 0.02 h)| / 3."""

    name = PAUSE
    requires = "time_intervals"

    def __init__(self) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.zeros(1))

    def forward(self, batch: Batch, gaps: Tensor, attention: Attention) -> Tensor:
        return -5 * self.strength * (log_pause(waits(batch))[..., None] - log_pause(pauses(batch))[:, None]).abs()


class SameKindOfDay(WeightTerm):
    """The term 5 a if check-in j and the target are both on a weekend or both on a weekday, and otherwise 0."""

    name = WEEKEND
    requires = "time_intervals"

    def __init__(self) -> None:
        super().__init__()
        self.strength = nn.Parameter(torch.zeros(1))

    def forward(self, batch: Batch, gaps: Tensor, attention: Attention) -> Tensor:
        target = is_weekend(batch.sequences.hour_of_week[batch.target_index])
        return 5 * self.strength * (target[..., None] == is_weekend(batch.hour_of_week)[:, None])


WEIGHT_TERMS: dict[str, type[WeightTerm]] = {
    "rhythm": Rhythm,
    "follow_attention": FollowAttention,
    "pauses": SimilarPause,
    "weekends": SameKindOfDay,
}
"""Each term, by the hyperparameter that adds it."""
