"""A weighted mixture of one softmax per past check-in: the last layer of STAN and of AutoMTN."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import chunk_size

_LOG2_E = math.log2(math.e)


@dataclass(frozen=True)
class Mixture:
    """P(c) = Σ_j w_j softmax_c(state_j · candidate_c + bias(POI_j, c)), over the check-ins j before each target."""

    batch: Batch
    states: Tensor
    """[B, T, d]"""
    candidates: Tensor
    """[C, d]"""
    weight_logits: Tensor
    """[B, Q, T] the logits of w."""
    bias: Callable[[Tensor], Tensor] | None = None
    """Maps visited POIs [U] to their bias [U, C]."""

    def weights(self) -> Tensor:
        return self.weight_logits.softmax(-1)

    def logits(self) -> Tensor:
        """Return each check-in's logit for each candidate [B, T, C]."""
        if self.bias is None:
            return self.states @ self.candidates.T
        bias = self.bias(self.batch.distinct_pois).index_select(0, self.batch.distinct_index.flatten())
        # In place, unless autocast has to choose the type.
        add = bias.addmm if torch.is_autocast_enabled("cuda" if bias.is_cuda else "cpu") else bias.addmm_
        return add(self.states.flatten(0, 1), self.candidates.T).unflatten(0, self.states.shape[:2])

    def mean_logits(self) -> Tensor:
        """Return Σ_j w_j logits_j [B, Q, C]. The states are averaged first, so no [B, T, C] tensor is built."""
        weights = self.weights()
        logits = weights @ self.states @ self.candidates.T
        if self.bias is None:
            return logits
        bias = self.bias(self.batch.distinct_pois)
        by_poi = weights.new_zeros(*weights.shape[:2], len(bias))
        return logits + by_poi.scatter_add(2, self.batch.distinct_index[:, None].expand_as(weights), weights) @ bias

    def contributions(self) -> Tensor:
        """Return the terms [T, C] of the sum, for a batch of one target."""
        return self.logits()[0].softmax(-1) * self.weights()[0].T

    def probabilities(self) -> Tensor:
        """Return P [N, C]."""
        mixed = self.weights() @ self.logits().softmax(-1) if torch.is_grad_enabled() else self._mix_in_chunks()
        return self.batch.unpad(mixed)

    def _mix_in_chunks(self) -> Tensor:
        """Return P [B, Q, C], computed a few windows at a time in one buffer. Padded steps are left unset."""
        batch = self.batch
        weights = self.weights()
        windows, length, _ = self.states.shape
        count = len(self.candidates)
        rows = max(1, chunk_size(weights.device) // 2 // count)
        together = min(windows, max(1, rows // length))
        candidates = self.candidates.T.contiguous()
        buffer = weights.new_empty(together * length, count)
        mixed = weights.new_empty(*weights.shape[:2], count)
        bias = None
        if self.bias is not None:
            bias = weights.new_empty(len(batch.distinct_pois), count)
            size = max(8, rows // 4)
            for start in range(0, len(bias), size):
                bias[start : start + size] = self.bias(batch.distinct_pois[start : start + size])
        for start in range(0, windows, together):
            some = slice(start, start + together)
            states = self.states[some].flatten(0, 1)
            real = slice(batch.host_steps[some].argmax(1).max() + 1)
            logits = buffer[: len(states)]
            if bias is not None:
                torch.index_select(bias, 0, batch.distinct_index[some].flatten(), out=logits)
            # Powers of 2 can be twice as fast as powers of e.
            logits.addmm_(states, candidates, beta=0 if bias is None else _LOG2_E, alpha=_LOG2_E)
            powers = logits.sub_(logits.amax(1, keepdim=True)).exp2_().unflatten(0, (-1, length))
            mixed[some, real] = (weights[some, real] / powers.sum(2)[:, None]) @ powers
        return mixed

    def loss(self, columns: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Return the mean of -ln P at `columns` [B, Q], with P renormalised without the `hidden` [B, Q, C]."""
        index = columns[:, None].expand(-1, self.states.shape[1], -1)
        by_checkin = self.logits().float().log_softmax(-1)
        weights = self.weight_logits.float().log_softmax(-1)
        likelihood = (by_checkin.gather(2, index).mT + weights).logsumexp(-1)  # [B, Q]
        if hidden is not None:
            ranked = ((~hidden).float() @ by_checkin.exp().mT * weights.exp()).sum(-1)
            likelihood = likelihood - torch.maximum(ranked.clamp_min(1e-30).log(), likelihood)
        return -self.batch.mean(self.batch.unpad(likelihood))
