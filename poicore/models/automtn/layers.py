"""AutoMTN's layers, each with a POI channel P and a category channel C. `Batch` defines the letters in the shapes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from poicore.models.automtn.auto_correlation import Lags, Positions
from poicore.models.batch import Batch
from poicore.models.layers import Recency
from poicore.models.mixture import Mixture

POI = "poi"
CATEGORY = "category"
POI_FROM_CATEGORY = "poi from category"
CATEGORY_FROM_POI = "category from poi"


@dataclass(frozen=True)
class EmbeddingLayer:
    """The embedding layer: E^P = e_user + e_hour + e_POI, and E^C = e_user + e_hour + e_category, each [B, T, d]."""

    users: nn.Embedding
    hours: nn.Embedding
    pois: nn.Embedding
    categories: nn.Embedding
    dropout: nn.Dropout

    def __call__(self, batch: Batch, categories: Tensor) -> tuple[Tensor, Tensor]:
        context = self.users(batch.user)[:, None] + self.hours(batch.hour_of_week % 24)
        return self.dropout(context + self.pois(batch.poi)), self.dropout(context + self.categories(categories))


@dataclass(frozen=True)
class AutoCorrelationLayer:
    """The auto-correlation layer: A^P = AC(E^P, E^P, E^P), and A^C = AC(E^C, E^C, E^C). AC is `AutoCorrelation`."""

    names: ClassVar = (POI, CATEGORY)
    correlations: nn.ModuleDict
    residual: bool

    def sources(self, channels: list[Tensor]) -> list[Tensor]:
        """Return the input of each channel's keys and values."""
        return channels

    def __call__(self, channels: list[Tensor], at: Positions) -> tuple[list[Tensor], dict[str, Lags]]:
        outputs = []
        lags = {}
        for name, queries, sources in zip(self.names, channels, self.sources(channels), strict=True):
            output, lags[name] = self.correlations[name](queries, sources, at)
            outputs.append(queries + output if self.residual else output)
        return outputs, lags


class CrossModalLayer(AutoCorrelationLayer):
    """The cross-modal auto-correlation layer: M^P = AC(A^P, A^C, A^C), and M^C = AC(A^C, A^P, A^P)."""

    names: ClassVar = (POI_FROM_CATEGORY, CATEGORY_FROM_POI)

    def sources(self, channels: list[Tensor]) -> list[Tensor]:
        return channels[::-1]


class AttentionPredictor(nn.Module):
    """One channel's attention predictor. E embeds the candidates, and D has their distances from the check-ins.

    Paper:  Y = WeightedSum(softmax((E Mᵀ + Dᵀ) / √d)), without D for categories
    Here:   Y = Σ_j w_j softmax(E M_j / √d - softplus(penalty) ln(1 + D_j / 100 m))

    The weight w_j is a softmax over check-ins of a learned recency, plus the emphasis of the lags that point at j.
    """

    def __init__(self, window: int, lag_names: tuple[str, str]) -> None:
        super().__init__()
        self.recency = Recency(window)
        self.lag_names = lag_names
        self.gain = nn.Parameter(torch.full((len(lag_names),), 0.2))

    def forward(
        self,
        batch: Batch,
        states: Tensor,
        candidates: Tensor,
        lags: Mapping[str, Lags],
        bias: Callable[[Tensor, slice], Tensor] | None = None,
    ) -> Mixture:
        logits = self.recency(batch)  # [B, Q, T]
        for gain, name in zip(self.gain, self.lag_names, strict=True):
            if name in lags:
                # The factor lets Adam's small steps change the term by several units within an epoch.
                logits = logits + 10 * gain * batch.at_steps(lags[name].emphasis)
        return Mixture(batch, states / math.sqrt(states.shape[-1]), candidates, logits, bias)
