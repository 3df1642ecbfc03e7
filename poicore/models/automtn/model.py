"""AutoMTN's hyperparameters, and the model that connects its layers."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from poicore import geo
from poicore.models import config, papers
from poicore.models.automtn import layers
from poicore.models.automtn.auto_correlation import Lags, Positions
from poicore.models.automtn.plus_layers import auto_correlation_class
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import TOP_LAG, LagExplanation
from poicore.models.layers import Distances, as_array, constant, embedding, log_distance
from poicore.models.mixture import Mixture
from poicore.text import legible

_MOST_CELLS = 300


class AutoMtnConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=50)

    dim: int = config.setting("dim", 50)
    dropout: float = config.setting("dropout", 0.2)
    auto_correlation: bool = config.switch("Use the auto-correlation layer within each channel.")
    cross_modal: bool = config.switch("Use the auto-correlation layer between the POI and category channels.")
    category_loss: bool = config.switch("Also train the model to predict the next category.")
    eta: float = Field(0.5, ge=0, title="Category loss weight", description="Weight of the category loss.")
    residual: bool = config.switch("Add a residual connection around each auto-correlation layer.")
    lags_weight_visits: bool = config.switch("In the predictor, give more weight to the check-ins at the chosen lags.")
    causal: bool = config.switch("Choose lags for each prefix, without wrapping. Off is as published, and much slower.")
    fading: bool = Field(False, description="Weight recent check-ins more in the correlation, at a learned rate.")
    cosine: bool = Field(False, description="Correlate by cosine similarity, and weight a lag by its correlation.")
    lag_factor: float = Field(1.0, gt=0, le=100, description="Keep this many times ln N lags, for N past check-ins.")


def _categories_or_cells(catalogue: Catalogue) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return each POI's category number, the names, and whether H3 cells replace missing categories."""
    codes, names = catalogue.categories
    if any(names):
        return codes, names, False
    cells, codes = np.unique(geo.h3_families(catalogue.lat, catalogue.lon, _MOST_CELLS)[0], return_inverse=True)
    return codes, np.array([f"{cell:x}" for cell in cells]), True


class AutoMtn(Model):
    """AutoMTN: embedding, auto-correlation, cross-modal auto-correlation, and a predictor for each channel."""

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
        codes, self.category_names, self.categories_are_cells = _categories_or_cells(catalogue)
        self.category_of = constant(codes, torch.long)
        self.users = embedding(catalogue.users, settings.dim)
        self.pois = embedding(catalogue.pois, settings.dim, std=0.5)
        self.categories = embedding(len(self.category_names), settings.dim, std=0.5)
        self.hours = embedding(24, settings.dim)
        self.dropout = nn.Dropout(settings.dropout)
        self.embed = layers.EmbeddingLayer(self.users, self.hours, self.pois, self.categories, self.dropout)
        kind = auto_correlation_class(settings.fading, settings.cosine)
        names = (*layers.AutoCorrelationLayer.names, *layers.CrossModalLayer.names)
        self.correlations: Any = nn.ModuleDict({name: kind(settings.dim) for name in names})
        self.auto_correlation = layers.AutoCorrelationLayer(self.correlations, settings.residual)
        self.cross_modal = layers.CrossModalLayer(self.correlations, settings.residual)
        self.poi_weights = layers.AttentionPredictor(settings.window, (layers.POI, layers.POI_FROM_CATEGORY))
        self.category_weights = layers.AttentionPredictor(settings.window, (layers.CATEGORY, layers.CATEGORY_FROM_POI))
        self.distances = Distances(catalogue)
        self.distance_penalty = nn.Parameter(torch.zeros(()))

    @property
    def one_target_a_pass(self) -> bool:
        return not self.config.causal

    def cells(self) -> dict[str, np.ndarray]:
        by_poi = self.category_names[as_array(self.category_of)]
        return {"categories.weight": by_poi} if self.categories_are_cells else {}

    def forward(self, batch: Batch) -> tuple[Mixture, Mixture, dict[str, Lags]]:
        """Return the distributions of the next POI and the next category, and the lags of each auto-correlation."""
        channels = list(self.embed(batch, self.category_of[batch.poi]))
        at = Positions(batch, self.config.lag_factor, wraps=not self.config.causal)
        lags: dict[str, Lags] = {}
        if self.config.auto_correlation:
            channels, lags = self.auto_correlation(channels, at)
        if self.config.cross_modal:
            channels, crossed = self.cross_modal(channels, at)
            lags |= crossed

        def distance_bias(visited: Tensor, some: slice) -> Tensor:
            distance = log_distance(self.distances(visited, batch.candidates[some]))
            return torch.addcmul(batch.log_weight[some], distance, -functional.softplus(self.distance_penalty))

        weighting = lags if self.config.lags_weight_visits else {}
        pois = self.poi_weights(batch, channels[0], batch.of_candidates(self.pois), weighting, distance_bias)
        return pois, self.category_weights(batch, channels[1], self.categories.weight, weighting), lags

    def score(self, batch: Batch) -> Tensor:
        pois, _, _ = self(batch)
        return pois.probabilities()

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return the mean of -ln Y^P(next POI) - eta ln Y^C(next category)."""
        pois, categories, _ = self(batch)
        loss = pois.loss(batch.columns, batch.hidden)
        if self.config.category_loss:
            loss = loss + self.config.eta * categories.loss(self.category_of[batch.candidates[batch.columns]])
        return loss

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        pois, categories, lags = self(batch)
        details = {"category hit": categories.probabilities().argmax(1) == self.category_of[batch.target]}
        for name, found in lags.items():
            details[TOP_LAG.format(name)] = batch.at_targets(found.lags[..., 0] * found.chosen[..., 0])
        return pois.probabilities(), details

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        predicted = "h3 cell" if self.categories_are_cells else "category"
        return {f"{predicted} acc@1": float(details["category hit"].mean())}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> LagExplanation:
        pois, categories, lags = self(batch)
        names = np.array([legible(name) for name in self.category_names], object)
        likeliest = categories.probabilities()[0].topk(min(5, len(self.category_names)))
        return LagExplanation(
            channels={name: self.correlations[name].explain(found) for name, found in lags.items()},
            visit_weights=as_array(pois.weights()[0, 0]),
            shares=as_array(pois.contributions()[:, shown].T),
            wraps=not self.config.causal,
            categories=names[as_array(likeliest.indices)],
            category_probabilities=as_array(likeliest.values),
            true_category=None if truth is None else str(names[int(self.category_of[truth])]),
            categories_are_cells=self.categories_are_cells,
        )
