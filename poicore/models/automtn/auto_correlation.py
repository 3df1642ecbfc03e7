"""AutoMTN's auto-correlation, which takes the place of a Transformer's attention."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from poicore.models.batch import Batch
from poicore.models.explanations import LagChoice
from poicore.models.layers import as_array


@dataclass(frozen=True)
class Lags:
    """What auto-correlation computed at each position."""

    correlation: Tensor
    """[B, T, T] R at lags 0, 1, ..."""
    lags: Tensor
    """[B, T, k] the top lags, strongest first."""
    weights: Tensor
    """[B, T, k] the softmax of their correlations."""
    chosen: Tensor
    """[B, T, k] false beyond a position's own k."""
    emphasis: Tensor
    """[B, T, T] what the predictor adds to the weight of the check-ins that the lags point at."""
    products: Tensor
    """[B, T, T] Q_t · K_(t-p) at lags p = 0, 1, ..."""
    query: Tensor
    key: Tensor


class Positions:
    """The indices and masks that a batch's auto-correlations share. They wrap around if `wraps`, as published."""

    def __init__(self, batch: Batch, lag_factor: float, wraps: bool) -> None:
        length = batch.index.shape[1]
        self.wraps = wraps
        self.position = position = torch.arange(length, device=batch.index.device)
        self.following = position[:, None] + 1
        self.count = count = batch.steps[:, :1, None] + 1 if wraps else self.following  # N
        earlier = position[:, None] - position  # [T, lag] t - p
        self.has_earlier = earlier >= 0
        self.earlier = earlier % count if wraps else earlier.clamp_min(0)
        self.is_no_lag = (position >= count) | (position == 0)
        k = (lag_factor * count.double().log()).floor().clamp_min(1).minimum(count - 1)
        self.chosen = position[: max(1, int(lag_factor * math.log(length)))] < k
        self.unchosen = ~self.chosen


class AutoCorrelation(nn.Module):
    """Auto-correlation with time-delay aggregation over N check-ins, where Q, K and V are linear maps of the inputs.

    Paper:  R(p) = Σ_t Q_t · K_(t-p) / N
            p_1 ... p_k = the k = ⌊ln N⌋ lags with the largest R
            AC(Q, K, V) = Σ_i softmax(R(p_1) ... R(p_k))_i Roll(V, p_i)

    Here p runs from 1 to N - 1 and counts from the check-in being predicted, so position t reads V_(t+1-p).
    The paper's indices wrap around. In the causal form they do not, and position t has its own lags, with N = t + 1.
    R is then a running mean along a diagonal of Q Kᵀ, so one pass serves every prefix.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        # With the identity, the layer finds exact repeats before any training.
        for projection in (self.query, self.key, self.value):
            nn.init.eye_(projection.weight)

    def forward(self, queries: Tensor, sources: Tensor, at: Positions) -> tuple[Tensor, Lags]:
        """Return AC [B, T, d]."""
        windows, length, _ = queries.shape
        query, key = self._project(queries, sources)
        all_products = (query @ key.mT).float()  # [B, T, T]
        products = all_products.gather(2, at.earlier.expand(windows, -1, -1))
        if at.wraps:
            correlation = (self._product_weights(at.count, at.position) @ products).float()  # [B, 1, lag]
        else:
            products = products * at.has_earlier
            correlation = self._running_mean(products, at.count, at.position)  # [B, T, lag]

        best, lags = correlation.masked_fill(at.is_no_lag, -math.inf).topk(at.chosen.shape[-1])
        chosen = at.chosen.expand_as(best)
        weights = best.masked_fill(at.unchosen, -1e30).softmax(-1) * chosen

        read = at.following - lags
        read = read % at.count if at.wraps else read.clamp(0, length - 1)
        by_checkin = torch.zeros_like(all_products).scatter_add_(2, read, weights.expand_as(read))  # [B, T, T]
        emphasis = self._emphasis(by_checkin, read, best, at.unchosen)
        correlation, lags, weights, chosen = (
            values.expand(-1, length, -1) for values in (correlation, lags, weights, chosen)
        )
        found = Lags(correlation, lags, weights, chosen, emphasis, products, query, key)
        return by_checkin @ self.value(sources), found

    def _project(self, queries: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        return self.query(queries), self.key(sources)

    def _running_mean(self, products: Tensor, count: Tensor, position: Tensor) -> Tensor:
        return products.cumsum(1) / count

    def _product_weights(self, count: Tensor, position: Tensor) -> Tensor:
        """Return each position's weight [..., T] in the mean over the first `count` [..., 1] positions."""
        return torch.where(position < count, 0.0, -math.inf).softmax(-1)

    def _emphasis(self, by_checkin: Tensor, read: Tensor, correlations: Tensor, unchosen: Tensor) -> Tensor:
        """Return `Lags.emphasis`, given the positions that the lags `read` and their `correlations` [B, T, k]."""
        return by_checkin

    def explain(self, found: Lags) -> LagChoice:
        """Describe the lags of the last position, for a batch of one window."""
        chosen = found.chosen[0, -1]
        lags = found.lags[0, -1, chosen]
        position = torch.arange(found.products.shape[1], device=lags.device)
        return LagChoice(
            correlation=as_array(found.correlation[0, -1, 1:]),
            lags=as_array(lags),
            weights=as_array(found.weights[0, -1, chosen]),
            parts=as_array(found.products[0][:, lags].T * self._product_weights(position[-1] + 1, position)),
            perfect=math.prod(float(vectors.square().sum(-1).mean().sqrt()) for vectors in (found.query, found.key)),
        )
