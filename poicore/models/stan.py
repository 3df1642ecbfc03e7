"""STAN: Spatio-Temporal Attention Network (Luo, Liu and Liu, WWW 2021)."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.models import config, layers, papers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.contract import Model
from poicore.models.explanations import FOLLOWS, GAP, RECENCY, RHYTHM, AttentionExplanation
from poicore.models.layers import as_array
from poicore.models.mixture import VisitMixture


class StanConfig(config.TrainingConfig):
    search_space: ClassVar = config.usual_space(dim=50)

    dim: int = config.width(50)
    dropout: float = config.dropout(0.2)
    self_attention: bool = config.switch("Let each visit draw on earlier ones.")
    time_intervals: bool = config.switch("Use time gaps, in both layers. This tells the model the target's time.")
    distance_intervals: bool = config.switch("Use distances, in both layers.")
    sampler: bool = Field(False, description="Train with the balanced sampler's sigmoid loss, not a softmax.")
    negatives: int = Field(10, ge=1, le=10_000, description="The balanced sampler's negatives for each target.")
    matching: Literal["mixture", "sum"] = Field(
        "mixture", description="Mix a softmax for each past visit, or sum the visits' logits."
    )
    recency_power: float = Field(
        0.5,
        ge=0,
        le=10,
        description="How steeply visits' weight falls with age when training starts. 3 suits routines.",
    )
    residual: bool = config.switch("Add each visit's own embedding to the self-attention's output.")
    log_intervals: bool = config.switch("Interpolate on the logarithm of gaps and distances.")
    causal: bool = config.switch("Attend only to earlier visits. Off, as published, takes one slow pass a target.")
    rhythm: bool = Field(False, description="Weight each visit by its gap to the target in hours of the day and week.")
    follow_attention: bool = Field(False, description="Weight the visit after each one that the last visit attends to.")


class StanPlusConfig(StanConfig):
    rhythm: bool = config.default("rhythm", True, StanConfig)
    follow_attention: bool = config.default("follow_attention", True, StanConfig)


class IntervalEmbedding(nn.Module):
    """An embedding interpolated between those of the shortest and the longest interval, summed over its width.

    The sum is affine in the interval, so the vectors are summed first and no interval ever gets a vector.
    """

    def __init__(self, dim: int, unit: float, longest: float, logarithmic: bool) -> None:
        super().__init__()
        self.shortest = nn.Parameter(torch.zeros(dim))
        self.longest = nn.Parameter(torch.zeros(dim))
        self.unit, self.logarithmic = unit, logarithmic
        span = max(longest / unit, 1.0)
        self.span = math.log1p(span) if logarithmic else span

    def forward(self, interval: Tensor) -> Tensor:
        """The term that an interval adds to a logit, already over the root of the width."""
        scaled = (interval / self.unit).add_(1).log_() if self.logarithmic else interval / self.unit
        low, high = (vector.sum() / math.sqrt(len(vector)) for vector in (self.shortest, self.longest))
        return torch.addcmul(low, scaled, (high - low) / self.span)


class Intervals(nn.Module):
    """One layer's embeddings of time gaps, in hours, and of distances, in hundreds of metres."""

    def __init__(self, settings: StanConfig, span_hours: float, extent_km: float) -> None:
        super().__init__()
        self.time = IntervalEmbedding(settings.dim, 1.0, span_hours, settings.log_intervals)
        self.distance = IntervalEmbedding(settings.dim, layers.DISTANCE_UNIT_KM, extent_km, settings.log_intervals)


class Rhythm(nn.Module):
    """A logit for each gap in whole hours round the day, and another round the week."""

    def __init__(self) -> None:
        super().__init__()
        self.day, self.week = nn.Parameter(torch.zeros(24)), nn.Parameter(torch.zeros(HOURS_IN_WEEK))

    def curve(self) -> Tensor:
        """[168] the two together. They are scaled, so that Adam's small steps reach several logits in an epoch."""
        return 5 * self.day.repeat(7) + 2 * self.week

    def forward(self, hours: Tensor) -> Tensor:
        return self.curve().expand(*hours.shape[:-1], -1).gather(-1, hours.round().long() % HOURS_IN_WEEK)


class SelfAttention(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        # As the identity, a visit attended to is a visit proposed, so attention pays from the first step.
        nn.init.eye_(self.value.weight)

    def forward(self, visits: Tensor, interval_bias: Tensor, unseen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new visits [B, T, d], with the content logits and the weights [B, T, T]."""
        content = self.query(visits) @ self.key(visits).mT / math.sqrt(visits.shape[-1])
        weights = (content + interval_bias).masked_fill(unseen, -math.inf).softmax(-1)
        return weights @ self.value(visits), content, weights


@dataclass(frozen=True)
class Pass:
    matching: VisitMixture
    gap_term: Tensor
    attention: dict[str, Tensor]
    weight_terms: dict[str, Tensor]
    """[B, Q, T] the terms whose sum weights the visits."""


class Stan(Model):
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
        self.users = layers.embedding(catalogue.users, settings.dim)
        self.pois = layers.embedding(catalogue.pois, settings.dim, std=0.5)
        self.hours = layers.embedding(HOURS_IN_WEEK, settings.dim)
        self.dropout = nn.Dropout(settings.dropout)
        self.distances = layers.Distances(catalogue)
        self.self_attention = SelfAttention(settings.dim)
        self.visit_intervals, self.candidate_intervals = (
            Intervals(settings, catalogue.training_span_hours, catalogue.extent_km) for _ in range(2)
        )
        self.recency = layers.Recency(settings.window, settings.recency_power)
        self.rhythm = Rhythm() if settings.rhythm else None

    @property
    def uses_target_time(self) -> bool:
        return self.config.time_intervals

    @property
    def one_target_a_pass(self) -> bool:
        return not self.config.causal

    def _aggregate(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        visits = self.dropout(self.users(batch.user)[:, None] + self.pois(batch.poi) + self.hours(batch.hour_of_week))
        time = distance = visits.new_zeros(()).expand(*batch.poi.shape, batch.poi.shape[1])  # [B, T, T]
        if not self.config.self_attention:
            itself = torch.eye(time.shape[1], device=time.device).expand_as(time)
            return visits, {"attention": itself, "content": time, "time": time, "distance": time}
        if self.config.time_intervals:
            time = self.visit_intervals.time((batch.hours[:, :, None] - batch.hours[:, None]).float().abs())
        if self.config.distance_intervals:
            distance = self.visit_intervals.distance(self.distances(batch.poi, batch.poi))
        unseen = layers.future_mask(time.shape[1], time.device) if self.config.causal else batch.back[:, :1] < 0
        states, content, weights = self.self_attention(visits, time + distance, unseen)
        terms = {"attention": weights, "content": content, "time": time, "distance": distance}
        return visits + states if self.config.residual else states, terms

    def _pass(self, batch: Batch, weighted: bool = False) -> Pass:
        states, attention = self._aggregate(batch)

        def bias(some: slice) -> Tensor:
            places, candidates = batch.places[some], batch.candidates
            if self.config.distance_intervals:
                term = self.candidate_intervals.distance(self.distances(places, candidates))
            else:
                term = torch.zeros(len(places), len(candidates), device=candidates.device)
            return term + batch.log_weight if weighted else term

        weight_terms = {RECENCY: self.recency(batch)}
        gap_term = torch.zeros_like(weight_terms[RECENCY])
        if self.config.time_intervals:
            gaps = (batch.target_hours[..., None] - batch.hours[:, None]).float().abs()
            gap_term = self.candidate_intervals.time(gaps)
            if self.config.matching == "mixture":
                # The gap is the same for all candidates and would cancel in their softmax, so it weights the visit.
                weight_terms[GAP] = gap_term
            if self.rhythm:
                weight_terms[RHYTHM] = self.rhythm(gaps)
        if self.config.self_attention and self.config.follow_attention:
            likeness = batch.at_steps(attention["content"] + attention["distance"])
            weight_terms[FOLLOWS] = functional.pad(likeness, (1, 0))[..., :-1]
        states, weight_logits = states / math.sqrt(self.config.dim), reduce(torch.add, weight_terms.values())
        matching = VisitMixture(states, batch.of_candidates(self.pois), weight_logits, bias, batch.place_of)
        return Pass(matching, gap_term, attention, weight_terms)

    def score(self, batch: Batch) -> Tensor:
        result = self._pass(batch)
        if self.config.matching == "mixture":
            return result.matching.probabilities(batch)
        weights = result.matching.weight_logits.softmax(-1)
        return batch.unpad(result.matching.mean_logits() + (weights * result.gap_term).sum(-1, keepdim=True))

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        if self.config.sampler:
            return self._balanced_loss(batch)
        if self.config.matching == "mixture":
            return self._pass(batch, weighted=True).matching.loss(batch, batch.columns, batch.hidden)
        return super().loss(batch, epoch)

    def _balanced_loss(self, batch: Batch) -> Tensor:
        truth = batch.unpad(batch.columns)[:, None]
        # Drawn in proportion to what each candidate stands for, which is uniform over the catalogue.
        reach = batch.log_weight.exp().cumsum(0)
        result = self._pass(batch, weighted=self.config.matching == "mixture")
        draws = torch.rand(len(truth), self.config.negatives, device=reach.device) * reach[-1]
        columns = torch.cat([truth, torch.searchsorted(reach, draws).clamp_max(len(reach) - 1)], 1)
        logits = self._sampled_logits(batch, result, columns).float()
        counts = columns != truth
        if batch.hidden is not None:
            counts &= ~batch.unpad(batch.hidden).gather(1, columns)
        return (functional.softplus(-logits[:, 0]) + (functional.softplus(logits) * counts).sum(1)).mean()

    def _sampled_logits(self, batch: Batch, result: Pass, columns: Tensor) -> Tensor:
        """[N, K] for each target's own candidates."""
        if self.config.matching == "mixture":
            # Against a uniform guess, so that an even chance sits at a logit of zero.
            probabilities = result.matching.probabilities(batch).gather(1, columns).float()
            return (probabilities * self.catalogue.pois).clamp_min(1e-20).log() - batch.log_weight[columns]
        pois, weights = batch.candidates[columns], result.matching.weight_logits.softmax(-1)
        logits = (self.pois(pois) * batch.unpad(weights @ result.matching.states)[:, None]).sum(-1)
        if self.config.distance_intervals:
            visited = batch.unpad(batch.poi[:, None].expand_as(weights))  # [N, T]
            distance = self.candidate_intervals.distance(self.distances(visited, pois))
            logits = logits + (batch.unpad(weights)[..., None] * distance).sum(1)
        return logits + batch.unpad((weights * result.gap_term).sum(-1, keepdim=True))

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> AttentionExplanation:
        result = self._pass(batch)
        weights, logits = result.matching.weight_logits[0, 0].softmax(-1), result.matching.logits()[0]
        by_visit = logits.softmax(-1) if self.config.matching == "mixture" else logits + result.gap_term[0].T
        hours = torch.logspace(-1, math.log10(max(self.catalogue.training_span_hours, 1)), 50, device=shown.device)
        km = torch.logspace(-2, math.log10(max(self.distances.extent_km, 1)), 50, device=shown.device)
        used = {"matching": self.candidate_intervals}
        if self.config.self_attention:
            used["self-attention"] = self.visit_intervals

        def effect(kind: str, intervals: Tensor, is_on: bool) -> dict:
            curves = {name: getattr(layer, kind) for name, layer in used.items() if is_on}
            return {name: as_array(curve(intervals) - curve(intervals * 0)) for name, curve in curves.items()}

        seen = torch.tril if self.config.causal else torch.clone
        terms: dict[str, Any] = {name: as_array(seen(values[0])) for name, values in result.attention.items()}
        return AttentionExplanation(
            **terms,
            visit_weights=as_array(weights),
            shares=as_array(by_visit[:, shown].T * weights),
            gap_hours=as_array(hours),
            gap_effect=effect("time", hours, self.config.time_intervals),
            distance_km=as_array(km),
            distance_effect=effect("distance", km, self.config.distance_intervals),
            causal=self.config.causal,
            weight_terms={name: as_array(values[0, 0]) for name, values in result.weight_terms.items()},
            rhythm=as_array(self.rhythm.curve()) if self.rhythm and RHYTHM in result.weight_terms else None,
        )


class StanPlus(Stan):
    """STAN, in which time intervals and self-attention choose the past visits that count."""

    title = "STAN+"
    config_class = StanPlusConfig
    paper = papers.STAN_PLUS
