"""A softmax over candidates for each past visit, mixed by weights: the predictor of STAN and of AutoMTN."""

from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import chunk_size


def _softmax(logits: Tensor) -> Tensor:
    """Over the logits' own memory, when no gradient needs them."""
    return logits.softmax(-1) if logits.requires_grad else torch.softmax(logits, -1, out=logits)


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
        # In place, unless autocast has to choose the type.
        add = bias.addmm if torch.is_autocast_enabled("cuda" if bias.is_cuda else "cpu") else bias.addmm_
        return add(states.flatten(0, 1), self.candidates.T).unflatten(0, states.shape[:2])

    def probabilities(self) -> Tensor:
        """[B, Q, C]. A large catalogue is taken a few visits at a time."""
        windows, length, _ = self.states.shape
        weights = self.weight_logits.softmax(-1)
        stride = max(8, chunk_size(weights.device) // (windows * len(self.candidates)))
        chunks = [slice(start, start + stride) for start in range(0, length, stride)]
        return reduce(torch.add, (weights[..., visits] @ _softmax(self.logits(visits)) for visits in chunks))

    def loss(self, batch: Batch, columns: Tensor) -> Tensor:
        """The cross-entropy of the candidates at `columns` [B, Q], without forming every step's mixture."""
        wanted = columns[:, None].expand(-1, self.states.shape[1], -1)
        by_visit = self.logits().float().log_softmax(-1).gather(2, wanted).mT  # [B, Q, T]
        return -batch.unpad((by_visit + self.weight_logits.float().log_softmax(-1)).logsumexp(-1)).mean()
