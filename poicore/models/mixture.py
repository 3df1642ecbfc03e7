"""A weighted mixture of one softmax per past check-in: the last layer of STAN and of AutoMTN."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from poicore.models.batch import Batch
from poicore.models.layers import chunk_size

_LOG2_E = math.log2(math.e)
_CPU_ROWS, _CPU_WIDTH = 300, 2_048


def _tile_shape(count: int, device: torch.device) -> tuple[int, int]:
    """Return how many check-ins to take at a time, and how many of `count` candidates: what a CPU's cache holds."""
    if device.type != "cpu":
        return max(1, chunk_size(device) // count), count
    width = math.ceil(count / math.ceil(count / _CPU_WIDTH))
    return _CPU_ROWS * _CPU_WIDTH // width, width


def _softmax(
    states: Tensor, candidates: Sequence[Tensor], biases: Sequence[Tensor | None], bias_rows: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Return the softmax of `states` [B, T, d] as a product: of [B, T, W] for each tile, and factors [tiles, B, 1, T].

    Each tile has `candidates` [d, W] and `biases` [U, W]. `bias_rows` [B, T] selects from the biases.
    """
    shape, states, bias_rows = bias_rows.shape, states.flatten(0, 1) * _LOG2_E, bias_rows.flatten()
    powers, highest, sums = [], [], []
    for some, bias in zip(candidates, biases, strict=True):
        logits = states @ some if bias is None else bias.index_select(0, bias_rows).addmm_(states, some, beta=_LOG2_E)
        highest.append(logits.amax(1, keepdim=True))
        # Powers of 2 can be twice as fast as powers of e.
        sums.append(logits.sub_(highest[-1]).exp2_().sum(1, keepdim=True))
        powers.append(logits.view(*shape, -1))
    shifts = torch.stack(highest)
    factors = (shifts - shifts.amax(0)).exp2_()
    return powers, (factors / (factors * torch.stack(sums)).sum(0)).view(-1, shape[0], 1, shape[1])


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
    bias: Callable[[Tensor, slice], Tensor] | None = None
    """Maps visited POIs [U] to their bias [U, some] for a slice of the candidates."""

    def weights(self) -> Tensor:
        return self.weight_logits.softmax(-1)

    def logits(self) -> Tensor:
        """Return each check-in's logit for each candidate [B, T, C]."""
        if self.bias is None:
            return self.states @ self.candidates.T
        bias = self.bias(self.batch.distinct_pois, slice(None)).index_select(0, self.batch.distinct_index.flatten())
        # In place, unless autocast has to choose the type.
        add = bias.addmm if torch.is_autocast_enabled("cuda" if bias.is_cuda else "cpu") else bias.addmm_
        return add(self.states.flatten(0, 1), self.candidates.T).unflatten(0, self.states.shape[:2])

    def mean_logits(self) -> Tensor:
        """Return Σ_j w_j logits_j [B, Q, C]. The states are averaged first, so no [B, T, C] tensor is built."""
        weights = self.weights()
        logits = weights @ self.states @ self.candidates.T
        if self.bias is None:
            return logits
        bias = self.bias(self.batch.distinct_pois, slice(None))
        by_poi = weights.new_zeros(*weights.shape[:2], len(bias))
        return logits + by_poi.scatter_add(2, self.batch.distinct_index[:, None].expand_as(weights), weights) @ bias

    def contributions(self) -> Tensor:
        """Return the terms [T, C] of the sum, for a batch of one target."""
        return self.logits()[0].softmax(-1) * self.weights()[0].T

    def probabilities(self) -> Tensor:
        """Return P [N, C]."""
        mixed = self.weights() @ self.logits().softmax(-1) if torch.is_grad_enabled() else self._mix_in_tiles()
        return self.batch.unpad(mixed)

    def _mix_in_tiles(self) -> Tensor:
        """Return P [B, Q, C] from a few windows at a time, or part of one. Padded steps are left at 0."""
        batch, weights = self.batch, self.weights()
        windows, length, _ = self.states.shape
        rows, width = _tile_shape(len(self.candidates), weights.device)
        tiles = [slice(start, start + width) for start in range(0, len(self.candidates), width)]
        candidates = [self.candidates[tile].T for tile in tiles]
        biases = [self.bias(batch.distinct_pois, tile) if self.bias else None for tile in tiles]
        mixed = [weights.new_zeros(*weights.shape[:2], each.shape[1]) for each in candidates]
        together, part = max(1, rows // length), math.ceil(length / math.ceil(length / rows))
        for window, position in product(range(0, windows, together), range(0, length, part)):
            some, past = slice(window, window + together), slice(position, position + part)
            real = slice(batch.host_steps[some].argmax(1).max() + 1)
            powers, factors = _softmax(self.states[some, past], candidates, biases, batch.distinct_index[some, past])
            for total, scaled, each in zip(mixed, weights[some, real, past] * factors, powers, strict=True):
                total[some, real].baddbmm_(scaled, each)
            del powers
        return torch.cat(mixed, 2)

    def loss(self, columns: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Return the mean of -ln P at `columns` [B, Q], with P renormalised without the `hidden` [B, Q, C]."""
        index = columns[:, None].expand(-1, self.states.shape[1], -1)
        by_checkin = self.logits().float().log_softmax(-1)
        weights = self.weight_logits.float().log_softmax(-1)
        likelihood = (by_checkin.gather(2, index).mT + weights).logsumexp(-1)  # [B, Q]
        if hidden is not None:
            ranked = ((~hidden).float() @ by_checkin.exp().mT * weights.exp()).sum(-1)
            likelihood = likelihood - torch.maximum(ranked.clamp_min(1e-30).log(), likelihood)
        return -self.batch.unpad(likelihood).mean()
