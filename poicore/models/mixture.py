"""A softmax over candidates for each past visit, mixed by weights: the predictor of STAN and of AutoMTN."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import chunk_size


@dataclass(frozen=True)
class VisitMixture:
    states: Tensor
    """[B, T, d] what each visit looks for."""
    candidates: Tensor
    """[C, d]"""
    weight_logits: Tensor
    """[B, Q, T] each visit's weight at each step, before a softmax."""
    place_bias: Callable[[slice], Tensor] | None = None
    """[U, a block of C] added to the logits of the visits to each place."""
    place_of: Tensor | None = None

    def logits(self, block: slice = slice(None)) -> Tensor:
        """[B, T, C], or a block of the candidates."""
        candidates = self.candidates[block]
        if self.place_bias is None or self.place_of is None:
            return self.states @ candidates.T
        bias = self.place_bias(block).index_select(0, self.place_of.flatten())
        # In place, unless autocast has to choose the type.
        add = bias.addmm if torch.is_autocast_enabled("cuda" if bias.is_cuda else "cpu") else bias.addmm_
        return add(self.states.flatten(0, 1), candidates.T).unflatten(0, self.place_of.shape)

    def mean_logits(self) -> Tensor:
        """[B, Q, C] the visits' logits, averaged by their weights before any visit meets a candidate."""
        weights = self.weight_logits.softmax(-1)
        logits = weights @ self.states @ self.candidates.T
        if self.place_bias is None or self.place_of is None:
            return logits
        bias = self.place_bias(slice(None))
        by_place = weights.new_zeros(*weights.shape[:2], len(bias))
        return logits + by_place.scatter_add(2, self.place_of[:, None].expand_as(weights), weights) @ bias

    def probabilities(self) -> Tensor:
        """[B, Q, C]"""
        weights = self.weight_logits.softmax(-1)
        if torch.is_grad_enabled():
            return weights @ self.logits().softmax(-1)
        # The same softmax, by blocks of candidates that fit the cache, so that its cost grows only with their number.
        width = max(1, chunk_size(weights.device) // 2 // self.states[..., 0].numel())
        blocks, peaks, sums = [], [], []
        for start in range(0, len(self.candidates), width):
            logits = self.logits(slice(start, start + width))
            peaks.append(logits.amax(-1))
            blocks.append(logits.sub_(peaks[-1][..., None]).exp_())
            sums.append(logits.sum(-1))
        scales = torch.stack(peaks).softmax(0)  # [blocks, B, T]
        scales /= (scales * torch.stack(sums)).sum(0)
        return torch.cat([(weights * scale[:, None]) @ block for scale, block in zip(scales, blocks, strict=True)], -1)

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
