"""STAN's hyperparameters, and the model that connects its layers."""

import math
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.models import config, papers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import GAP, RECENCY, AttentionExplanation
from poicore.models.layers import Distances, Recency, as_array, embedding, future_mask
from poicore.models.stan.layers import Attention, SelfAttentionAggregation, SpatioTemporalEmbedding, TrajectoryEmbedding
from poicore.models.stan.matching import AttentionMatching, MixtureMatching, SumMatching, balanced_sampler_loss
from poicore.models.stan.plus_layers import WEIGHT_TERMS, WeightTerm


class StanConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=50)

    dim: int = config.setting("dim", 50)
    dropout: float = config.setting("dropout", 0.2)
    self_attention: bool = config.switch("Use the self-attention layer over past check-ins.")
    time_intervals: bool = config.switch("Use time gaps. The model is then given the time of the next check-in.")
    distance_intervals: bool = config.switch("Use distances in self-attention and in matching.")
    sampler: bool = Field(False, description="Train with the balanced sampler's sigmoid loss instead of a softmax.")
    negatives: int = Field(10, ge=1, le=10_000, description="Negative POIs that the balanced sampler draws per target.")
    matching: Literal["mixture", "sum"] = Field(
        "mixture", description="Score with a weighted mixture of one softmax per check-in, or a weighted sum of logits."
    )
    recency_power: float = Field(
        0.5, ge=0, le=10, description="How steeply a check-in's initial weight falls with age. Use 3 for routine data."
    )
    residual: bool = config.switch("Add a residual connection around self-attention.")
    log_intervals: bool = config.switch("Interpolate on the logarithm of time gaps and distances.")
    causal: bool = config.switch("Attend only to earlier check-ins. Off is as published, and much slower.")
    rhythm: bool = Field(False, description="Weight each check-in by its time gap to the target, modulo day and week.")
    follow_attention: bool = Field(False, description="Weight the check-ins that follow those most attended to.")
    pauses: bool = Field(False, description="Weight the check-ins that followed a pause like the wait for the target.")
    weekends: bool = Field(False, description="Weight the check-ins on the target's kind of day: weekday or weekend.")


class Stan(Model):
    """STAN: embedding, then self-attention aggregation, then attention matching."""

    title = "STAN"
    config_class = StanConfig
    paper = papers.STAN
    explanation_class = AttentionExplanation
    gpu_preset: ClassVar = {"learning_rate": 0.03}
    scoring_batch = 12
    scores_in_threads = True
    poi_embedding_parameter = "pois.weight"
    mechanisms: ClassVar = {
        "self-attention": "self_attention",
        "time gaps": "time_intervals",
        "distances": "distance_intervals",
    }
    config: StanConfig

    def __init__(self, settings: StanConfig, catalogue: Catalogue) -> None:
        super().__init__(settings, catalogue)
        self.users = embedding(catalogue.users, settings.dim)
        self.pois = embedding(catalogue.pois, settings.dim, std=0.5)
        self.hours = embedding(HOURS_IN_WEEK, settings.dim)
        self.embed = TrajectoryEmbedding(self.users, self.pois, self.hours)
        self.dropout = nn.Dropout(settings.dropout)
        self.distances = Distances(catalogue)
        self.self_attention = SelfAttentionAggregation(settings.dim)
        self.visit_intervals = SpatioTemporalEmbedding(settings.dim, catalogue, settings.log_intervals)
        self.candidate_intervals = SpatioTemporalEmbedding(settings.dim, catalogue, settings.log_intervals)
        self.recency = Recency(settings.window, settings.recency_power)
        self.matching = MixtureMatching if settings.matching == "mixture" else SumMatching
        for key, term in WEIGHT_TERMS.items():
            if getattr(settings, key):
                self.add_module(key, term())

    @property
    def uses_target_time(self) -> bool:
        return self.config.time_intervals

    @property
    def one_target_a_pass(self) -> bool:
        return not self.config.causal

    def _added_terms(self) -> list[WeightTerm]:
        terms = (layer for layer in self.children() if isinstance(layer, WeightTerm))
        return [term for term in terms if getattr(self.config, term.requires)]

    def _aggregate(self, batch: Batch) -> tuple[Tensor, Attention]:
        checkins = self.dropout(self.embed(batch))  # [B, T, d]
        length = checkins.shape[1]
        time = distance = checkins.new_zeros(()).expand(len(checkins), length, length)  # [B, T, T]
        if not self.config.self_attention:
            return checkins, Attention(torch.eye(length, device=time.device).expand_as(time), time, time, time)
        if self.config.time_intervals:
            time = self.visit_intervals.time((batch.hours[:, :, None] - batch.hours[:, None]).float().abs())
        if self.config.distance_intervals:
            distance = self.visit_intervals.distance(self.distances(batch.poi, batch.poi))
        masked = future_mask(length, time.device) if self.config.causal else batch.back[:, :1] < 0
        states, attention = self.self_attention(checkins, time, distance, masked)
        return checkins + states if self.config.residual else states, attention

    def _distance_term(self, visited: Tensor, candidates: Tensor) -> Tensor:
        km = self.distances(visited, candidates)
        return self.candidate_intervals.distance(km) if self.config.distance_intervals else km.zero_()

    def forward(self, batch: Batch) -> tuple[AttentionMatching, Attention]:
        states, attention = self._aggregate(batch)
        weight_terms = {RECENCY: self.recency(batch)}
        gaps = None
        if self.config.time_intervals:
            gaps = (batch.target_hours[..., None] - batch.hours[:, None]).float().abs()  # [B, Q, T]
            weight_terms[GAP] = self.candidate_intervals.time(gaps)
        for term in self._added_terms():
            weight_terms[term.name] = term(batch, gaps, attention)
        return self.matching(batch, states, self.pois, self._distance_term, weight_terms), attention

    def score(self, batch: Batch) -> Tensor:
        matching, _ = self(batch)
        return matching.scores()

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        matching, _ = self(batch)
        if self.config.sampler:
            return balanced_sampler_loss(matching, self.config.negatives)
        return matching.softmax_loss()

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> AttentionExplanation:
        matching, attention = self(batch)
        hours = torch.logspace(-1, math.log10(max(self.catalogue.training_span_hours, 1)), 50, device=shown.device)
        km = torch.logspace(-2, math.log10(max(self.distances.extent_km, 1)), 50, device=shown.device)
        layers = {"matching": self.candidate_intervals}
        if self.config.self_attention:
            layers["self-attention"] = self.visit_intervals

        def effects(kind: str, intervals: Tensor) -> dict[str, np.ndarray]:
            curves = {name: getattr(layer, kind) for name, layer in layers.items()}
            return {name: as_array(curve(intervals) - curve(intervals * 0)) for name, curve in curves.items()}

        def unmasked(matrices: Tensor) -> np.ndarray:
            return as_array(matrices[0].tril() if self.config.causal else matrices[0].clone())

        return AttentionExplanation(
            attention=unmasked(attention.weights),
            content=unmasked(attention.content),
            time=unmasked(attention.time),
            distance=unmasked(attention.distance),
            visit_weights=as_array(matching.mixture.weights()[0, 0]),
            shares=as_array(matching.contributions()[:, shown].T),
            gap_hours=as_array(hours),
            gap_effect=effects("time", hours) if self.config.time_intervals else {},
            distance_km=as_array(km),
            distance_effect=effects("distance", km) if self.config.distance_intervals else {},
            causal=self.config.causal,
            weight_terms={name: as_array(values[0, 0]) for name, values in matching.weight_terms.items()},
            **{key: value for term in self._added_terms() for key, value in term.explanation_fields().items()},
        )
