"""STAN's embedding and self-attention layers. `Batch` defines the letters in the shapes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.layers import DISTANCE_UNIT_KM


@dataclass(frozen=True)
class TrajectoryEmbedding:
    """The user trajectory embedding layer: E(u) has the row e_user + e_POI + e_hour_of_week for each check-in."""

    users: nn.Embedding
    pois: nn.Embedding
    hours: nn.Embedding

    def __call__(self, batch: Batch) -> Tensor:
        return self.users(batch.user)[:, None] + self.pois(batch.poi) + self.hours(batch.hour_of_week)  # [B, T, d]


class IntervalEmbedding(nn.Module):
    """The interpolated embedding of a time gap or distance Δ in [0, span], summed over its d dimensions.

    Paper:  E(Δ) = Sum((e_shortest (span - Δ) + e_longest Δ) / span)
    Here:   E(Δ) = Sum(e_shortest) + Δ (Sum(e_longest) - Sum(e_shortest)) / span

    The two are equal, but the second never builds a vector for each interval. With `logarithmic`, Δ is ln(1 + Δ).
    """

    def __init__(self, dim: int, unit: float, longest: float, logarithmic: bool) -> None:
        super().__init__()
        self.shortest = nn.Parameter(torch.zeros(dim))
        self.longest = nn.Parameter(torch.zeros(dim))
        self.unit = unit
        self.logarithmic = logarithmic
        span = max(longest / unit, 1.0)
        self.span = math.log1p(span) if logarithmic else span

    def forward(self, interval: Tensor) -> Tensor:
        """Return E(Δ) / √d, the term that an interval adds to an attention logit."""
        scaled = (interval / self.unit).add_(1).log_() if self.logarithmic else interval / self.unit
        low, high = (vector.sum() / math.sqrt(len(vector)) for vector in (self.shortest, self.longest))
        return torch.addcmul(low, scaled, (high - low) / self.span)


class SpatioTemporalEmbedding(nn.Module):
    """The spatio-temporal embedding layer: E(Δ) = E(time gap in hours) + E(distance in hundreds of metres)."""

    def __init__(self, dim: int, catalogue: Catalogue, logarithmic: bool) -> None:
        super().__init__()
        self.time = IntervalEmbedding(dim, 1.0, catalogue.training_span_hours, logarithmic)
        self.distance = IntervalEmbedding(dim, DISTANCE_UNIT_KM, catalogue.extent_km, logarithmic)


@dataclass(frozen=True)
class Attention:
    """The self-attention weights [B, T, T], and the three terms of their logits."""

    weights: Tensor
    content: Tensor
    time: Tensor
    distance: Tensor


class SelfAttentionAggregation(nn.Module):
    """The self-attention aggregation layer, where Q, K and V are linear maps of E(u), and M is the mask.

    Paper:  S(u) = (M * softmax((Q Kᵀ + E(Δ)) / √d)) V
    Here:   S(u) = softmax((Q Kᵀ + E(Δ)) / √d + ln M) V, so that masked check-ins take none of the weight
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        # With the identity, attending to a check-in raises its POI's score from the first training step.
        nn.init.eye_(self.value.weight)

    def forward(self, checkins: Tensor, time: Tensor, distance: Tensor, masked: Tensor) -> tuple[Tensor, Attention]:
        """Map E(u) [B, T, d] and the two terms [B, T, T] of E(Δ) / √d to S(u) [B, T, d]."""
        intervals = time + distance
        content = self.query(checkins) @ self.key(checkins).mT / math.sqrt(checkins.shape[-1])  # [B, T, T]
        weights = (content + intervals).masked_fill(masked, -math.inf).softmax(-1)
        return weights @ self.value(checkins), Attention(weights, content, time, distance)
