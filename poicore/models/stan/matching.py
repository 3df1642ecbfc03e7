"""STAN's attention matching layer and balanced sampler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.batch import Batch
from poicore.models.explanations import GAP
from poicore.models.mixture import Mixture


class AttentionMatching(ABC):
    """The attention matching layer, applied to one batch.

    Paper:  A(u) = Sum(softmax((E(l) S(u)ᵀ + E(N)) / √d))

    E(l) embeds the candidates. E(N) embeds each check-in's time gap to the target and distance to each candidate.
    A softmax over check-ins sums to 1 for every candidate, so the equation cannot be used as written. The subclasses
    instead give check-in j a weight w_j, the softmax over j of the sum of the `weight_terms` [B, Q, T].
    """

    def __init__(
        self,
        batch: Batch,
        states: Tensor,
        pois: nn.Embedding,
        distance_term: Callable[[Tensor, Tensor], Tensor],
        weight_terms: dict[str, Tensor],
    ) -> None:
        self.batch = batch
        self.pois = pois
        self.distance_term = distance_term
        self.weight_terms = weight_terms
        states = states / math.sqrt(states.shape[-1])
        weight_logits = reduce(torch.add, weight_terms.values())
        self._unbiased = Mixture(batch, states, batch.of_candidates(pois), weight_logits)

    @property
    def mixture(self) -> Mixture:
        # If it were stored, its method would make a cycle that keeps each batch's tensors in memory.
        return replace(self._unbiased, bias=self._bias)

    def _bias(self, pois: Tensor, some: slice) -> Tensor:
        return self.distance_term(pois, self.batch.candidates[some])

    @abstractmethod
    def scores(self) -> Tensor:
        """Return A(u) [N, C]."""

    @abstractmethod
    def softmax_loss(self) -> Tensor:
        """Return the mean cross-entropy of the ground truth among the candidates."""

    @abstractmethod
    def logits_at(self, columns: Tensor) -> Tensor:
        """Return the balanced sampler's logits [N, K] for K candidates of each target."""

    @abstractmethod
    def contributions(self) -> Tensor:
        """Return each check-in's contribution [T, C] to each score, for a batch of one target."""


class MixtureMatching(AttentionMatching):
    """The default matching: A_l = Σ_j w_j softmax_l((E(l) · S_j + E(distance_lj)) / √d).

    The time gap is the same for all candidates and would cancel in their softmax, so it is a term of w_j.
    """

    def _bias(self, pois: Tensor, some: slice) -> Tensor:
        return super()._bias(pois, some).add_(self.batch.log_weight[some])

    def scores(self) -> Tensor:
        return self.mixture.probabilities()

    def softmax_loss(self) -> Tensor:
        return self.mixture.loss(self.batch.columns, self.batch.hidden)

    def logits_at(self, columns: Tensor) -> Tensor:
        # The logit is 0 where a candidate is as probable as under a uniform distribution.
        ratio = self.scores().gather(1, columns).float() * self.pois.num_embeddings
        return ratio.clamp_min(1e-20).log() - self.batch.log_weight[columns]

    def contributions(self) -> Tensor:
        return self.mixture.contributions()


class SumMatching(AttentionMatching):
    """The paper preset's matching: A_l = Σ_j w_j (E(l) · S_j + E(distance_lj) + E(gap_j)) / √d."""

    def __init__(
        self,
        batch: Batch,
        states: Tensor,
        pois: nn.Embedding,
        distance_term: Callable[[Tensor, Tensor], Tensor],
        weight_terms: dict[str, Tensor],
    ) -> None:
        self.gap_term = weight_terms.pop(GAP, states.new_zeros(batch.back.shape))  # [B, Q, T]
        super().__init__(batch, states, pois, distance_term, weight_terms)

    def scores(self) -> Tensor:
        weights = self.mixture.weights()
        return self.batch.unpad(self.mixture.mean_logits() + (weights * self.gap_term).sum(-1, keepdim=True))

    def softmax_loss(self) -> Tensor:
        return self.batch.softmax_loss(self.scores())

    def logits_at(self, columns: Tensor) -> Tensor:
        batch = self.batch
        pois = batch.candidates[columns]
        weights = self.mixture.weights()
        logits = (self.pois(pois) * batch.unpad(weights @ self.mixture.states)[:, None]).sum(-1)
        distances = self.distance_term(batch.unpad(batch.poi[:, None].expand_as(weights)), pois)  # [N, T, K]
        logits = logits + (batch.unpad(weights)[..., None] * distances).sum(1)
        return logits + batch.unpad((weights * self.gap_term).sum(-1, keepdim=True))

    def contributions(self) -> Tensor:
        return (self.mixture.logits()[0] + self.gap_term[0].T) * self.mixture.weights()[0].T


def balanced_sampler_loss(matching: AttentionMatching, negatives: int) -> Tensor:
    """Return the mean of -ln sigmoid(A_k) - Σ_j ln(1 - sigmoid(A_j)), for the ground truth k and random POIs j ≠ k."""
    batch = matching.batch
    truth = batch.unpad(batch.columns)[:, None]
    # Drawing each candidate in proportion to the POIs that it represents is uniform over all POIs.
    cumulative = batch.log_weight.exp().cumsum(0)
    draws = torch.rand(len(truth), negatives, device=cumulative.device) * cumulative[-1]
    columns = torch.cat([truth, torch.searchsorted(cumulative, draws).clamp_max(len(cumulative) - 1)], 1)
    logits = matching.logits_at(columns).float()  # [N, 1 + negatives]
    is_negative = columns != truth
    if batch.hidden is not None:
        is_negative &= ~batch.unpad(batch.hidden).gather(1, columns)
    return (functional.softplus(-logits[:, 0]) + (functional.softplus(logits) * is_negative).sum(1)).mean()
