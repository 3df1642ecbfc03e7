"""A softmax over candidates for each past visit, mixed by weights: the predictor of STAN and of AutoMTN."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import chunk_size

_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class VisitMixture:
    states: Tensor
    """[B, T, d] what each visit looks for."""
    candidates: Tensor
    """[C, d]"""
    weight_logits: Tensor
    """[B, Q, T] each visit's weight at each step, before a softmax."""
    place_bias: Callable[[slice], Tensor] | None = None
    """[some of U, C] added to the logits of the visits to each place."""
    place_of: Tensor | None = None

    def logits(self) -> Tensor:
        """[B, T, C]"""
        if self.place_bias is None or self.place_of is None:
            return self.states @ self.candidates.T
        bias = self.place_bias(slice(None)).index_select(0, self.place_of.flatten())
        # In place, unless autocast has to choose the type.
        add = bias.addmm if torch.is_autocast_enabled("cuda" if bias.is_cuda else "cpu") else bias.addmm_
        return add(self.states.flatten(0, 1), self.candidates.T).unflatten(0, self.place_of.shape)

    def mean_logits(self) -> Tensor:
        """[B, Q, C] the visits' logits, averaged by their weights before any visit meets a candidate."""
        weights = self.weight_logits.softmax(-1)
        logits = weights @ self.states @ self.candidates.T
        if self.place_bias is None or self.place_of is None:
            return logits
        bias = self.place_bias(slice(None))
        by_place = weights.new_zeros(*weights.shape[:2], len(bias))
        return logits + by_place.scatter_add(2, self.place_of[:, None].expand_as(weights), weights) @ bias

    def probabilities(self, batch: Batch) -> Tensor:
        """[N, C]"""
        weights = self.weight_logits.softmax(-1)
        return batch.unpad(
            weights @ self.logits().softmax(-1) if torch.is_grad_enabled() else self._mix(weights, batch)
        )

    def _mix(self, weights: Tensor, batch: Batch) -> Tensor:
        """[B, Q, C] the same for ranking: a few windows at a time in one buffer, and with padded steps left unset."""
        (windows, length, _), count = self.states.shape, len(self.candidates)
        room = max(1, chunk_size(weights.device) // 2 // count)
        together, candidates = min(windows, max(1, room // length)), self.candidates.T.contiguous()
        buffer, mixed = weights.new_empty(together * length, count), weights.new_empty(*weights.shape[:2], count)
        bias, steps = None, batch.host_steps.argmax(1) + 1
        if self.place_bias is not None:
            bias, rows = weights.new_empty(len(batch.places), count), max(8, room // 4)
            for start in range(0, len(bias), rows):
                bias[start : start + rows] = self.place_bias(slice(start, start + rows))
        for start in range(0, windows, together):
            some = slice(start, start + together)
            states, real = self.states[some].flatten(0, 1), slice(steps[some].max())
            logits = buffer[: len(states)]
            if bias is not None:
                torch.index_select(bias, 0, batch.place_of[some].flatten(), out=logits)
            # Powers of 2 can be twice as quick as those of e.
            logits.addmm_(states, candidates, beta=0 if bias is None else _LOG2_E, alpha=_LOG2_E)
            powers = logits.sub_(logits.amax(1, keepdim=True)).exp2_().unflatten(0, (-1, length))
            mixed[some, real] = (weights[some, real] / powers.sum(2)[:, None]) @ powers
        return mixed

    def loss(self, batch: Batch, columns: Tensor, hidden: Tensor | None = None) -> Tensor:
        """The cross-entropy of the candidates at `columns` [B, Q], among those not `hidden` [B, Q, C].

        It never forms every step's mixture.
        """
        wanted = columns[:, None].expand(-1, self.states.shape[1], -1)
        by_visit, weights = self.logits().float().log_softmax(-1), self.weight_logits.float().log_softmax(-1)
        found = (by_visit.gather(2, wanted).mT + weights).logsumexp(-1)  # [B, Q]
        if hidden is not None:
            ranked = ((~hidden).float() @ by_visit.exp().mT * weights.exp()).sum(-1)
            found = found - torch.maximum(ranked.clamp_min(1e-30).log(), found)
        return -batch.unpad(found).mean()
