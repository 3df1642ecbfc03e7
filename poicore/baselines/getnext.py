"""GETNext: a Transformer whose POI embeddings and transition map come from the graph of all users' transitions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import poicore

_SLOPE = 0.2
_SLOTS = 48
_TIME_LOSS_WEIGHT = 10
_SWITCHES = ("graph", "transition_map", "time_embedding", "category_embedding", "extra_heads")
PAPER = poicore.Paper(
    "yang2022getnext",
    "GETNext: Trajectory Flow Map Enhanced Transformer for Next POI Recommendation",
    "Yang, Song and Liu, Jiamou and Zhao, Kaiqi",
    "Proceedings of the 45th International ACM SIGIR Conference on Research and Development in Information Retrieval",
    2022,
    "1144--1153",
    "10.1145/3477495.3531983",
    stated={"dim": 128, "hidden": 1024, "layers": 2, "heads": 2, "dropout": 0.3, "learning_rate": 0.001, "epochs": 200}
    | {"weight_decay": 0.0005, "sampled_pois": 0, "averaging": 0.0, "norm_first": False, "leave_move_out": False}
    | dict.fromkeys(_SWITCHES, True),
    guessed={"batch_size": 128, "patience": 10},
    changes=(
        "a POI's check-in count (as a logarithm), latitude and longitude are standardised",
        "weight decay is decoupled from the gradient",
        "attention runs along each trajectory, and not across a batch as in the authors' code",
    ),
    wording={
        "hidden": "the feed-forward width is {value} instead of {stated}",
        "layers": "the number of Transformer layers is {value} instead of {stated}",
        "heads": "the number of attention heads is {value} instead of {stated}",
        "graph": "POIs are embedded by a lookup table instead of graph convolutions",
        "transition_map": "the transition map is removed",
        "time_embedding": "the time embedding is removed",
        "category_embedding": "the category embedding is removed",
        "extra_heads": "the time and category of the next check-in are not predicted",
        "norm_first": "layer normalisation comes before each sublayer",
        "leave_move_out": "in training, the transition map leaves out the target's own transition",
    },
)


class GetNextConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=64)

    dim: int = poicore.setting("dim", 64)
    dropout: float = poicore.setting("dropout", 0.4)
    epochs: int = poicore.setting("epochs", 30)
    learning_rate: float = poicore.setting("learning_rate", 0.003)
    weight_decay: float = poicore.setting("weight_decay", 0.5)
    averaging: float = poicore.setting("averaging", 2.0)
    layers: int = Field(2, ge=1, le=16, description="Transformer layers.")
    heads: int = Field(2, ge=1, le=16, description="Attention heads in each layer.")
    hidden: int = Field(128, ge=1, le=8_192, title="Feed-forward width", description="The size in each layer.")
    norm_first: bool = Field(True, description="Normalise before each sublayer instead of after it.")
    leave_move_out: bool = Field(True, description="In training, leave a target's own transition out of the map.")
    graph: bool = Field(True, description="Embed POIs by graph convolutions instead of a lookup table.")
    transition_map: bool = Field(True, description="Add the last POI's row of the transition map to the scores.")
    time_embedding: bool = Field(True, description="Embed each check-in's time of day with Time2Vec.")
    category_embedding: bool = Field(True, description="Embed each check-in's category.")
    extra_heads: bool = Field(True, description="Also predict the next check-in's time of day and category.")


class _Features(nn.Module):
    """The product X W, where a POI's row of X is its check-in count, latitude, longitude and one-hot category."""

    def __init__(self, catalogue: poicore.Catalogue, dim: int) -> None:
        super().__init__()
        numbers = np.column_stack([np.log1p(catalogue.popularity), catalogue.lat, catalogue.lon])
        numbers = (numbers - numbers.mean(0)) / (numbers.std(0) + 1e-9)
        self.numbers = nn.Buffer(torch.tensor(numbers, dtype=torch.float32), persistent=False)
        self.of_numbers = nn.Linear(3, dim, bias=False)
        self.of_categories = poicore.embedding(len(catalogue.categories[1]), dim, std=0.3)

    def forward(self, pois: Tensor, categories: Tensor) -> Tensor:
        return self.of_numbers(self.numbers[pois]) + self.of_categories(categories[pois])


class GetNext(poicore.Model):
    title = "GETNext"
    config_class = GetNextConfig
    paper = PAPER
    explanation_class = poicore.VisitWeights
    gpu_preset: ClassVar = {"learning_rate": 0.008, "weight_decay": 1.0}
    mechanisms: ClassVar[Mapping[str, str]] = {
        "the transition map": "transition_map",
        "the time embedding": "time_embedding",
        "the category embedding": "category_embedding",
    }
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "the graph": {"graph": False},
        "the extra heads": {"extra_heads": False},
    }

    def __init__(self, config: GetNextConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        dim = config.dim
        small = max(2, dim // 4)
        width = 2 * dim + 2 * small
        categories, names = catalogue.categories
        self.head = poicore.PoiHead(catalogue, width)
        self.moves = poicore.TransitionGraph(catalogue)
        self.category = nn.Buffer(torch.tensor(categories), persistent=False)
        if config.graph:
            self.first, self.first_bias = _Features(catalogue, small), nn.Parameter(torch.zeros(small))
            self.second, self.third = nn.Linear(small, 2 * small), nn.Linear(2 * small, dim)
        else:
            self.pois = poicore.embedding(catalogue.pois, dim)
        self.mapped, self.map_ends = _Features(catalogue, dim), nn.Linear(dim, 2, bias=False)
        self.users = poicore.embedding(catalogue.users, dim)
        self.categories = poicore.embedding(len(names), small)
        self.time2vec = nn.Linear(1, small)
        self.dropout = nn.Dropout(config.dropout)
        self.who_where, self.when_what = nn.Linear(2 * dim, 2 * dim), nn.Linear(2 * small, 2 * small)
        angles = torch.arange(config.window)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.positions = nn.Buffer(torch.stack([angles.sin(), angles.cos()], -1).flatten(1), persistent=False)
        layers = config.layers, config.heads, config.hidden, config.dropout, config.norm_first
        self.encoder = poicore.CausalTransformer(width, *layers)
        self.extra = nn.Linear(width, 1 + len(names))

    def _pois(self, pois: Tensor) -> Tensor:
        if not self.config.graph:
            return self.pois(pois)
        first = self.moves(self.first(torch.arange(len(self.category), device=pois.device), self.category))
        second = self.second(self.moves(functional.leaky_relu(first + self.first_bias, _SLOPE)))
        return self.third(functional.embedding(pois, self.moves(self.dropout(functional.leaky_relu(second, _SLOPE)))))

    def _visits(self, batch: poicore.Batch) -> Tensor:
        pois = self._pois(batch.poi)
        phases = self.time2vec((batch.time_of_day[..., None] * _SLOTS).floor() / _SLOTS)
        time = torch.cat([phases[..., :1], phases[..., 1:].sin()], -1) * self.config.time_embedding
        category = self.categories(self.category[batch.poi]) * self.config.category_embedding
        who_where = self.who_where(torch.cat([self.users(batch.user)[:, None].expand_as(pois), pois], -1))
        visits = functional.leaky_relu(
            torch.cat([who_where, self.when_what(torch.cat([time, category], -1))], -1), _SLOPE
        )
        return self.dropout(visits * visits.shape[-1] ** 0.5 + self.positions[: visits.shape[1]])

    def _scores(self, states: Tensor, batch: poicore.Batch, leave_move_out: bool = False) -> Tensor:
        if not self.config.transition_map:
            return self.head(states, batch)
        last = batch.at_targets(batch.poi)
        origin, end = (self.map_ends(self.mapped(pois, self.category)) for pois in (last, batch.candidates))
        attention = functional.leaky_relu(origin[:, :1] + end[:, 1], _SLOPE)
        moves = self.moves.rows_without_targets(last, batch) if leave_move_out else self.moves.rows(last, batch)
        return self.head(states, batch).addcmul(attention, moves + 1)

    def score(self, batch: poicore.Batch) -> Tensor:
        return self._scores(batch.at_targets(self.encoder(self._visits(batch))), batch)

    def loss(self, batch: poicore.Batch, epoch: int) -> Tensor:
        states = batch.at_targets(self.encoder(self._visits(batch)))
        loss = batch.softmax_loss(self._scores(states, batch, self.config.leave_move_out))
        if not self.config.extra_heads:
            return loss
        extra = self.extra(states)
        time = (batch.target_time_of_day * _SLOTS).floor() / _SLOTS
        loss = loss + _TIME_LOSS_WEIGHT * functional.mse_loss(extra[:, 0], time)
        return loss + functional.cross_entropy(extra[:, 1:], self.category[batch.target])

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.VisitWeights:
        return self.encoder.explain(self._visits(batch))
