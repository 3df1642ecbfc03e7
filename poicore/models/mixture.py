"""A softmax over candidates for each past visit, mixed by weights: the predictor of STAN and of AutoMTN."""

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
    """[B, Q, T] each visit's say at each step, before a softmax."""
    place_bias: Tensor | None = None
    """[U, C] added to the logits of the visits to each place."""
    place_of: Tensor | None = None

    def logits(self, visits: slice = slice(None)) -> Tensor:
        """[B, T, C]"""
        states = self.states[:, visits]
        if self.place_bias is None or self.place_of is None:
            return states @ self.candidates.T
        bias = self.place_bias.index_select(0, self.place_of[:, visits].flatten())
        return torch.addmm(bias, states.flatten(0, 1), self.candidates.T).unflatten(0, states.shape[:2])

    def probabilities(self) -> Tensor:
        """[B, Q, C]. A large catalogue is taken a few visits at a time."""
        windows, length, _ = self.states.shape
        weights = self.weight_logits.softmax(-1)
        stride = max(8, chunk_size(weights.device) // (windows * len(self.candidates)))
        chunks = [slice(start, start + stride) for start in range(0, length, stride)]
        mixed = weights[..., chunks[0]] @ self.logits(chunks[0]).softmax(-1)
        for visits in chunks[1:]:
            mixed = mixed + weights[..., visits] @ self.logits(visits).softmax(-1)
        return mixed

    def loss(self, batch: Batch, columns: Tensor) -> Tensor:
        """The cross-entropy of the candidates at `columns` [B, Q], without forming every step's mixture."""
        wanted = columns[:, None].expand(-1, self.states.shape[1], -1)
        by_visit = self.logits().float().log_softmax(-1).gather(2, wanted).mT  # [B, Q, T]
        return -batch.unpad((by_visit + self.weight_logits.float().log_softmax(-1)).logsumexp(-1)).mean()
