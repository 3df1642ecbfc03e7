"""Flashback: an RNN whose state is replaced by a mean of its past ones, weighted by nearness in time and space."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

import poicore

PAPER = poicore.Paper(
    "yang2020flashback",
    "Location Prediction over Sparse User Mobility Traces Using RNNs: Flashback in Hidden States!",
    "Yang, Dingqi and Fankhauser, Benjamin and Rosso, Paolo and Cudr{\\'e}-Mauroux, Philippe",
    "Proceedings of the Twenty-Ninth International Joint Conference on Artificial Intelligence (IJCAI)",
    2020,
    "2184--2190",
    "10.24963/ijcai.2020/302",
    stated={"dim": 10, "window": 20, "learning_rate": 0.01, "time_decay": 0.1, "distance_decay": 100.0}
    | {"flashback": True, "dropout": 0.0, "sampled_pois": 0, "averaging": 0.0, "weight_decay": 0.0},
    guessed={"epochs": 100, "batch_size": 2048},
    changes=("each subsequence of a history starts from a zero state instead of the last state of the one before",),
    wording={
        "time_decay": "the temporal decay rate is {value} instead of {stated}",
        "distance_decay": "the spatial decay rate is {value} instead of {stated}",
        "flashback": "past hidden states are not averaged",
    },
)


class FlashbackConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=64)

    dim: int = poicore.setting("dim", 64)
    dropout: float = poicore.setting("dropout", 0.3)
    window: int = poicore.setting("window", 20)
    epochs: int = poicore.setting("epochs", 20)
    weight_decay: float = poicore.setting("weight_decay", 0.05)
    time_decay: float = Field(0.1, ge=0, description="Decay of a past state's weight, per day.")
    distance_decay: float = Field(100.0, ge=0, description="Decay per degree. The paper uses 1,000 on Gowalla.")
    flashback: bool = Field(True, description="Average the past states. If off, the model is a plain RNN.")


class Flashback(poicore.Model):
    title = "Flashback"
    config_class = FlashbackConfig
    paper = PAPER
    explanation_class = poicore.VisitWeights
    gpu_preset: ClassVar = {"learning_rate": 0.02, "epochs": 30}
    mechanisms: ClassVar[Mapping[str, str]] = {"flashback": "flashback"}

    def __init__(self, config: FlashbackConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        self.pois = poicore.embedding(catalogue.pois, config.dim)
        self.users = poicore.embedding(catalogue.users, config.dim)
        self.cell = nn.RNN(config.dim, config.dim, batch_first=True)
        self.dropout = nn.Dropout(config.dropout)
        self.head = poicore.PoiHead(catalogue, 2 * config.dim)
        self.degrees = nn.Buffer(torch.tensor(np.column_stack([catalogue.lat, catalogue.lon])), persistent=False)

    def _weights(self, batch: poicore.Batch) -> Tensor:
        """Return each check-in's weights [B, T, T] on its own state and earlier ones."""
        degrees = self.degrees[batch.poi]
        days = ((batch.hours[:, :, None] - batch.hours[:, None]) / 24).float().abs()
        distance = (degrees[:, :, None] - degrees[:, None]).float().norm(dim=-1)
        decay = (-self.config.time_decay * days - self.config.distance_decay * distance).exp()
        weights = ((1 + (2 * math.pi * days).cos()) / 2 * decay + 1e-10).tril()
        weights = weights if self.config.flashback else weights.triu()
        return weights / weights.sum(-1, keepdim=True)

    def score(self, batch: poicore.Batch) -> Tensor:
        visits = self.dropout(self.pois(batch.poi))
        # Under autocast, CUDA would run the fused kernel in float16, whatever type was asked for.
        with torch.autocast("cuda" if visits.is_cuda else "cpu", enabled=False):
            states = self.cell(visits)[0]
        states = self._weights(batch) @ states
        return self.head(self.dropout(torch.cat([batch.at_targets(states), self.users(batch.target_user)], 1)), batch)

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.VisitWeights:
        return poicore.VisitWeights(matrix=self._weights(batch).numpy(force=True))
