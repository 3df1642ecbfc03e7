"""ROTAN: two Transformers over check-ins that are rotated by their time, whose states are rotated by the target's."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

import poicore

_SLOTS = 96
_ANGLE_SCALE = 128 * math.pi / 26
_QUADKEY_LEVEL = 25
_GRAM = 6
_TRANSITIONS_A_STEP = 1_024
PAPER = poicore.Paper(
    "feng2024rotan",
    "ROTAN: A Rotation-based Temporal Attention Network for Time-Specific Next POI Recommendation",
    "Feng, Shanshan and Meng, Feiyu and Chen, Lisi and Shang, Shuo and Ong, Yew Soon",
    "Proceedings of the 30th ACM SIGKDD Conference on Knowledge Discovery and Data Mining",
    2024,
    "759--770",
    "10.1145/3637528.3671809",
    stated={"dim": 128, "layers": 4, "hidden": 1024, "location_layers": 2, "dropout": 0.4, "norm_first": False}
    | {"learning_rate": 0.001, "weight_decay": 0.0008, "decoupled_decay": False, "epochs": 60}
    | {"sampled_pois": 0, "averaging": 0.0, "target_time": True, "rotation": True, "location_stream": True},
    guessed={"batch_size": 768, "patience": 60, "pretraining_epochs": 2_000, "pretraining_rate": 0.0001}
    | {"negatives": 256},
    changes=(
        "the epoch is chosen on the validation set, whereas the authors' code has only one held-out set",
        "pre-training uses consecutive check-ins within training trajectories, because the authors' rule is unknown",
    ),
    wording={
        "layers": "the number of Transformer layers is {value} instead of {stated}",
        "hidden": "the feed-forward width is {value} instead of {stated}",
        "location_layers": "the location encoder has {value} Transformer layers instead of {stated}",
        "norm_first": "layer normalisation comes before each sublayer",
        "decoupled_decay": "weight decay is decoupled from the gradient",
        "target_time": "the time of the last check-in replaces that of the target",
        "rotation": "the rotations by time are removed",
        "location_stream": "the stream that reads locations is removed",
    },
)


class RotanConfig(poicore.TrainingConfig):
    search_space: ClassVar = poicore.usual_space(dim=48)

    dim: int = poicore.setting("dim", 48)
    dropout: float = poicore.setting("dropout", 0.2)
    epochs: int = poicore.setting("epochs", 14)
    patience: int = poicore.setting("patience", 5)
    learning_rate: float = poicore.setting("learning_rate", 0.01)
    weight_decay: float = poicore.setting("weight_decay", 0.8)
    decoupled_decay: bool = Field(True, description="Use AdamW instead of Adam with an L2 penalty.")
    layers: int = Field(1, ge=1, le=16, description="Transformer layers in each stream.")
    hidden: int = Field(128, ge=1, le=8_192, title="Feed-forward width", description="The size in each layer.")
    norm_first: bool = Field(True, description="Normalise before each sublayer instead of after it.")
    location_layers: int = Field(0, ge=0, le=8, description="Transformer layers over the n-grams of a quadkey.")
    target_time: bool = Field(True, description="Give the model the time of the next check-in.")
    rotation: bool = Field(True, description="Rotate check-ins and states by the time of day and the weekday.")
    location_stream: bool = Field(True, description="Use the second Transformer, which reads POIs and locations.")
    pretraining_epochs: int = Field(
        3, ge=0, le=10_000, title="Pre-training epochs", description="Passes over the transitions between POIs."
    )
    pretraining_rate: float = Field(0.01, gt=0, title="Pre-training rate", description="The learning rate in those.")
    negatives: int = Field(32, ge=1, le=1_024, description="Negative POIs for each transition in pre-training.")


def rotated(vectors: Tensor, angles: Tensor) -> Tensor:
    """R(x, θ) = x exp(iθ), where the halves of x are its real and imaginary parts."""
    real, imaginary = vectors.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([real * cos - imaginary * sin, real * sin + imaginary * cos], -1)


class Time2Vec(nn.Module):
    """T(t) has one linear term, and then sines. `forward` takes one of `slots` times, and t = slot / slots."""

    def __init__(self, slots: int, size: int) -> None:
        super().__init__()
        self.slots = slots
        self.weight = nn.Parameter(torch.randn(size))
        self.bias = nn.Parameter(torch.randn(size))

    def forward(self, slot: Tensor) -> Tensor:
        phases = torch.arange(self.slots, device=slot.device)[:, None] / self.slots * self.weight + self.bias
        return functional.embedding(slot, torch.cat([phases[:, :1], phases[:, 1:].sin()], 1))


class TimeRotation(nn.Module):
    """F(x, t) = 0.7 R(x, κ T_1(time of day)) + 0.3 R(x, κ T_2(weekday))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_day = Time2Vec(_SLOTS, width // 2)
        self.of_week = Time2Vec(7, width // 2)

    def forward(self, vectors: Tensor, time: tuple[Tensor, Tensor] | None) -> Tensor:
        if time is None:
            return vectors
        by_day, by_week = _ANGLE_SCALE * self.of_day(time[0]), _ANGLE_SCALE * self.of_week(time[1])
        return 0.7 * rotated(vectors, by_day) + 0.3 * rotated(vectors, by_week)


def quadkey_grams(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Return the overlapping 6-grams [POIs, 20] of each quadkey, as numbers below 4⁶."""
    north = np.arcsinh(np.tan(np.radians(lat.clip(-85.05, 85.05)))) / math.pi
    side = 2**_QUADKEY_LEVEL
    x, y = ((share * side).astype(int).clip(0, side - 1)[:, None] for share in (lon / 360 + 0.5, 0.5 - north / 2))
    bits = np.arange(_QUADKEY_LEVEL)[::-1]
    digits = (x >> bits & 1) + 2 * (y >> bits & 1)
    return np.lib.stride_tricks.sliding_window_view(digits, _GRAM, axis=1) @ 4 ** np.arange(_GRAM)[::-1]


class LocationEncoder(nn.Module):
    """g = LayerNorm(mean(Transformer(√d E(n-grams)))), with no positions."""

    def __init__(self, catalogue: poicore.Catalogue, dim: int, layers: int) -> None:
        super().__init__()
        self.grams = nn.Buffer(torch.tensor(quadkey_grams(catalogue.lat, catalogue.lon)), persistent=False)
        self.table = poicore.embedding(4**_GRAM, dim)
        each = (nn.TransformerEncoderLayer(dim, 1, 2 * dim, 0.3, batch_first=True) for _ in range(layers))
        self.layers = nn.Sequential(*each)
        self.norm = nn.LayerNorm(dim)

    def forward(self, pois: Tensor) -> Tensor:
        return self.norm(self.layers(self.table(self.grams[pois]) * math.sqrt(self.table.embedding_dim)).mean(1))


class Stream(nn.Module):
    """The logits A [F(h_i, t_(i+1)), c_i], where h is a causal Transformer's output on √width F(x_i, t_i)."""

    def __init__(self, config: RotanConfig, catalogue: poicore.Catalogue, dim: int) -> None:
        super().__init__()
        width = 2 * dim
        angles = torch.arange(config.window)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.positions = nn.Buffer(torch.stack([angles.sin(), angles.cos()], -1).flatten(1), persistent=False)
        self.by_own_time = TimeRotation(width)
        self.by_next_time = TimeRotation(width)
        self.dropout = nn.Dropout(config.dropout)
        layers = config.layers, 2, config.hidden, config.dropout, config.norm_first
        self.encoder = poicore.CausalTransformer(width, *layers)
        self.head = poicore.PoiHead(catalogue, 3 * dim)
        nn.init.uniform_(self.head.pois.weight, -0.1, 0.1)

    def inputs(self, checkins: Tensor, time: tuple[Tensor, Tensor] | None) -> Tensor:
        scaled = self.by_own_time(checkins, time) * math.sqrt(checkins.shape[-1])
        return self.dropout(scaled + self.positions[: checkins.shape[1]])

    def forward(
        self, batch: poicore.Batch, inputs: Tensor, context: Tensor, next_time: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        states = self.by_next_time(batch.at_targets(self.encoder(inputs)), next_time)
        return self.head(torch.cat([states, batch.at_targets(context)], 1), batch)


def _slot(time_of_day: Tensor) -> Tensor:
    # The margin keeps a time such as 00:15 in its own slot, despite rounding.
    return (time_of_day * _SLOTS + 1e-4).long().clamp_max(_SLOTS - 1)


def _occurrences(keys: Tensor) -> Tensor:
    _, number, counts = keys.unique(return_inverse=True, return_counts=True)
    return counts[number]


class Rotan(poicore.Model):
    title = "ROTAN"
    config_class = RotanConfig
    paper = PAPER
    explanation_class = poicore.VisitWeights
    poi_embedding_parameter = "pois.weight"
    mechanisms: ClassVar[Mapping[str, str]] = {"the location stream": "location_stream"}
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "the rotations": {"rotation": False},
        "pre-training": {"pretraining_epochs": 0},
    }

    def __init__(self, config: RotanConfig, catalogue: poicore.Catalogue) -> None:
        super().__init__(config, catalogue)
        dim = config.dim + config.dim % 2
        self.users = poicore.embedding(catalogue.users, dim)
        self.pois = poicore.embedding(catalogue.pois, dim)
        self.locations = LocationEncoder(catalogue, dim, config.location_layers)
        self.user_stream = Stream(config, catalogue, dim)
        self.location_stream = Stream(config, catalogue, dim)
        self.at_origin = Time2Vec(_SLOTS, dim // 2)
        self.at_destination = Time2Vec(_SLOTS, dim // 2)

    @property
    def uses_target_time(self) -> bool:
        return self.config.target_time and self.config.rotation

    def _streams(self, batch: poicore.Batch) -> dict[str, tuple[Stream, Tensor, Tensor]]:
        """Return each stream with its inputs [B, T, 2d] and the context [B, T, d] of its output layer."""
        time = (_slot(batch.time_of_day), batch.hour_of_week // 24) if self.config.rotation else None
        pois = self.pois(batch.poi)
        checkins = torch.cat([self.users(batch.user)[:, None].expand_as(pois), pois], -1)
        streams = {"User": (self.user_stream, self.user_stream.inputs(checkins, time), pois)}
        if self.config.location_stream:
            places = functional.embedding(batch.distinct_index, self.locations(batch.distinct_pois))
            inputs = self.location_stream.inputs(torch.cat([pois, places], -1), time)
            streams["Location"] = self.location_stream, inputs, places
        return streams

    def score(self, batch: poicore.Batch) -> Tensor:
        time = None
        if self.uses_target_time:
            time = _slot(batch.target_time_of_day), batch.target_hour_of_week // 24
        elif self.config.rotation:
            time = _slot(batch.at_targets(batch.time_of_day)), batch.at_targets(batch.hour_of_week) // 24
        first, *second = (stream(batch, *read, time) for stream, *read in self._streams(batch).values())
        return 0.7 * first + 0.3 * second[0] if second else 0.7 * first

    def make_optimiser(self) -> torch.optim.Optimizer | None:
        if self.config.decoupled_decay:
            return None
        return torch.optim.Adam(self.parameters(), self.config.learning_rate, weight_decay=self.config.weight_decay)

    def learning_rate_factor(self, epoch: float) -> float:
        """Climb from a tenth over the first sixth of the epochs, and then follow a cosine down to a hundredth."""
        done = 6 * epoch / self.config.epochs
        return 0.1 + 0.9 * done if done < 1 else 0.01 + 0.99 * (1 + math.cos(math.pi * (done - 1) / 5)) / 2

    def pretraining_stage(self) -> poicore.Pretraining | None:
        if not (epochs := self.config.pretraining_epochs):
            return None
        optimiser = torch.optim.Adam(self.parameters(), self.config.pretraining_rate)
        return poicore.Pretraining(epochs, self._pretraining, optimiser, lambda done: 1 if 2 * done < epochs else 0.1)

    def transition_scores(self, origin: Tensor, left: Tensor, destination: Tensor, arrived: Tensor) -> Tensor:
        """Return s = γ - Σ_k |R(p, T(τ)) - R(p', T'(τ'))|_k, where the margin γ is 24 at size 128."""
        start = rotated(self.pois(origin), self.at_origin(left))
        real, imaginary = (start - rotated(self.pois(destination), self.at_destination(arrived))).chunk(2, -1)
        return 24 * start.shape[-1] / 128 - (real.square() + imaginary.square() + 1e-12).sqrt().sum(-1)

    def _pretraining(self, batches: Iterator[poicore.Batch]) -> Iterator[Tensor]:
        """Yield each step's weighted mean of -ln sigmoid(s) - Σ_n softmax(s_n) ln sigmoid(-s_n)."""
        found = []
        for batch in batches:
            last = batch.at_targets(batch.poi), _slot(batch.at_targets(batch.time_of_day))
            transitions = torch.stack([*last, batch.target, _slot(batch.target_time_of_day)])
            found.append(transitions[:, batch.target_trajectory == batch.at_targets(batch.trajectory)])
        origin, left, destination, arrived = everything = torch.cat(found, 1)
        pois, times = self.catalogue.pois, left * _SLOTS + arrived
        true = ((times * pois + origin) * pois + destination).sort().values
        weight = (_occurrences(times * pois + origin) + _occurrences(times * pois + destination) + 6).rsqrt()
        order = torch.randperm(len(true), device=true.device)
        for step, some in enumerate(order.split(_TRANSITIONS_A_STEP) if len(order) else []):
            transition = list(everything[:, some, None])
            drawn = torch.randint(pois, (len(some), self.config.negatives), device=some.device)
            corrupted = [drawn, *transition[1:]] if step % 2 else [*transition[:2], drawn, transition[3]]
            keys = (times[some, None] * pois + corrupted[0]) * pois + corrupted[2]
            is_false = true[torch.searchsorted(true, keys).clamp_max(len(true) - 1)] != keys
            negative = self.transition_scores(*corrupted)
            share = negative.detach().masked_fill(~is_false, -1e9).softmax(1) * is_false
            losses = functional.softplus(-self.transition_scores(*transition))[:, 0]
            losses = losses + (share * functional.softplus(negative)).sum(1)
            yield losses @ weight[some] / weight[some].sum()

    def explain(self, batch: poicore.Batch, shown: Tensor, truth: int | None) -> poicore.VisitWeights:
        found = {name: stream.encoder.explain(inputs) for name, (stream, inputs, _) in self._streams(batch).items()}
        heads = tuple(f"{name} {head}" for name, each in found.items() for head in each.heads)
        matrices = [np.array(each.matrix) for each in found.values()]
        return poicore.VisitWeights(matrix=np.concatenate(matrices), heads=heads)
