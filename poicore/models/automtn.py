"""AutoMTN: the auto-correlation enhanced multi-modal transformer network (Qin et al., SIGIR 2022)."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from poicore import geo
from poicore.models import config, layers, papers
from poicore.models.auto_correlation import AutoCorrelation, Lags
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import TOP_LAG, LagExplanation
from poicore.models.layers import as_array
from poicore.models.mixture import VisitMixture

POI, CATEGORY, POI_FROM_CATEGORY, CATEGORY_FROM_POI = "poi", "category", "poi from category", "category from poi"
_STAND_IN_CELLS = 300


class AutoMtnConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=50)

    dim: int = config.width(50)
    dropout: float = config.dropout(0.2)
    auto_correlation: bool = config.switch("Gather earlier visits at the best-correlated lags in each channel.")
    cross_modal: bool = config.switch("Let each channel gather from the other.")
    category_loss: bool = config.switch("Also train to predict the next category.")
    eta: float = Field(0.5, ge=0, title="Category loss weight", description="Weight of the category loss.")
    residual: bool = config.switch("Add each auto-correlation layer's input to its output.")
    lags_weight_visits: bool = config.switch("Give the visits that the lags point at more weight in the predictor.")
    causal: bool = config.switch(
        "Give each prefix its own lags. Off, as published, wraps round: one slow pass a target."
    )
    fading: bool = Field(False, description="Let a pair's part in the correlation fade with age, at a learned rate.")
    cosine: bool = Field(
        False, description="Correlate by cosine, and give a lag's visit as much weight as it correlates."
    )
    lag_factor: float = Field(1.0, gt=0, le=100, description="Keep this many times ln N lags of a history of N visits.")


class AutoMtnPlusConfig(AutoMtnConfig):
    fading: bool = config.default("fading", True, AutoMtnConfig)
    cosine: bool = config.default("cosine", True, AutoMtnConfig)
    lag_factor: float = config.default("lag_factor", 6.0, AutoMtnConfig)


class VisitWeights(nn.Module):
    """The predictor's weighted sum: by recency, and by what the lags point at."""

    def __init__(self, window: int, channels: tuple[str, str]) -> None:
        super().__init__()
        self.recency = layers.Recency(window)
        self.channels = channels
        self.gain = nn.Parameter(torch.full((len(channels),), 0.2))

    def forward(self, batch: Batch, lags: Mapping[str, Lags]) -> Tensor:
        logits = self.recency(batch)
        for gain, channel in zip(self.gain, self.channels, strict=True):
            if channel in lags:
                # Scaled, so that Adam's small steps can take it to several logits within an epoch.
                logits = logits + 10 * gain * batch.at_steps(lags[channel].lift)
        return logits


def _second_channel(catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray, bool]:
    codes, names = catalogue.categories
    if any(names):
        return codes, names, False
    cells, codes = np.unique(geo.h3_families(catalogue.lat, catalogue.lon, _STAND_IN_CELLS)[0], return_inverse=True)
    return codes, np.array([f"{cell:x}" for cell in cells]), True


class AutoMtn(Model):
    title = "AutoMTN"
    config_class = AutoMtnConfig
    paper = papers.AUTOMTN
    explanation_class = LagExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.03}
    scoring_batch = 12
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    mechanisms: ClassVar = {"auto-correlation": "auto_correlation", "the cross-modal layer": "cross_modal"}
    ablations: ClassVar = {
        "both lag layers": {"auto_correlation": False, "cross_modal": False},
        "the category loss": {"category_loss": False},
    }
    config: AutoMtnConfig

    def __init__(self, settings: AutoMtnConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        codes, self.category_names, self.categories_are_cells = _second_channel(catalogue)
        self.category_of = layers.constant(codes, torch.long)
        self.users = layers.embedding(catalogue.users, settings.dim)
        self.pois = layers.embedding(catalogue.pois, settings.dim, std=0.5)
        self.categories = layers.embedding(len(self.category_names), settings.dim, std=0.5)
        self.hours = layers.embedding(24, settings.dim)
        self.dropout = nn.Dropout(settings.dropout)
        channels = (POI, CATEGORY, POI_FROM_CATEGORY, CATEGORY_FROM_POI)
        form = (settings.dim, settings.fading, settings.cosine, settings.lag_factor)
        self.correlations: Any = nn.ModuleDict({channel: AutoCorrelation(*form) for channel in channels})
        self.poi_weights = VisitWeights(settings.window, (POI, POI_FROM_CATEGORY))
        self.category_weights = VisitWeights(settings.window, (CATEGORY, CATEGORY_FROM_POI))
        self.distances = layers.Distances(catalogue)
        self.distance_penalty = nn.Parameter(torch.zeros(()))

    @property
    def one_target_a_pass(self) -> bool:
        return not self.config.causal

    def cells(self) -> dict[str, np.ndarray]:
        by_poi = self.category_names[as_array(self.category_of)]
        return {"categories.weight": by_poi} if self.categories_are_cells else {}

    def _pass(self, batch: Batch) -> tuple[VisitMixture, VisitMixture, dict[str, Lags]]:
        context = self.users(batch.user)[:, None] + self.hours(batch.hour_of_week % 24)
        poi = self.dropout(context + self.pois(batch.poi))  # [B, T, d]
        category = self.dropout(context + self.categories(self.category_of[batch.poi]))
        lags: dict[str, Lags] = {}
        ring = None if self.config.causal else batch.steps[:, 0] + 1

        def gather(channel: str, asking: Tensor, answering: Tensor) -> Tensor:
            gathered, lags[channel] = self.correlations[channel](asking, answering, ring)
            return asking + gathered if self.config.residual else gathered

        if self.config.auto_correlation:
            poi, category = gather(POI, poi, poi), gather(CATEGORY, category, category)
        if self.config.cross_modal:
            poi, category = gather(POI_FROM_CATEGORY, poi, category), gather(CATEGORY_FROM_POI, category, poi)

        def bias(some: slice) -> Tensor:
            distance = layers.log_distance(self.distances(batch.places[some], batch.candidates))
            return torch.addcmul(batch.log_weight, distance, -functional.softplus(self.distance_penalty))

        pointers, root = lags if self.config.lags_weight_visits else {}, math.sqrt(self.config.dim)
        return (
            VisitMixture(
                poi / root, batch.of_candidates(self.pois), self.poi_weights(batch, pointers), bias, batch.place_of
            ),
            VisitMixture(category / root, self.categories.weight, self.category_weights(batch, pointers)),
            lags,
        )

    def score(self, batch: Batch) -> Tensor:
        return self._pass(batch)[0].probabilities(batch)

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        pois, categories, _ = self._pass(batch)
        loss = pois.loss(batch, batch.columns, batch.hidden)
        if self.config.category_loss:
            loss = loss + self.config.eta * categories.loss(batch, self.category_of[batch.candidates[batch.columns]])
        return loss

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        pois, categories, lags = self._pass(batch)
        details = {"category hit": categories.probabilities(batch).argmax(1) == self.category_of[batch.target]}
        for channel, found in lags.items():
            details[TOP_LAG.format(channel)] = batch.at_targets(found.lags[..., 0] * found.chosen[..., 0])
        return pois.probabilities(batch), details

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        return {
            f"{'h3 cell' if self.categories_are_cells else 'category'} acc@1": float(details["category hit"].mean())
        }

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> LagExplanation:
        pois, categories, lags = self._pass(batch)
        likeliest = categories.probabilities(batch)[0].topk(min(5, len(self.category_names)))
        weights = pois.weight_logits[0, 0].softmax(-1)
        return LagExplanation(
            channels={channel: self.correlations[channel].choice(found) for channel, found in lags.items()},
            visit_weights=as_array(weights),
            shares=as_array(pois.logits()[0].softmax(-1)[:, shown].T * weights),
            wraps=not self.config.causal,
            categories=self.category_names[as_array(likeliest.indices)],
            category_probabilities=as_array(likeliest.values),
            true_category=None if truth is None else str(self.category_names[int(self.category_of[truth])]),
            categories_are_cells=self.categories_are_cells,
        )


class AutoMtnPlus(AutoMtn):
    """AutoMTN, in which a lag means that the last few visits match those that lag before."""

    title = "AutoMTN+"
    config_class = AutoMtnPlusConfig
    paper = papers.AUTOMTN_PLUS
