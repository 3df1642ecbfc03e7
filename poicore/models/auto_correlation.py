"""AutoMTN's layer: correlate a history with itself at every lag, and gather the visits at the best lags."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.explanations import LagChoice
from poicore.models.layers import as_array

_COSINE_LENGTH = 2.0


@dataclass(frozen=True)
class Lags:
    correlation: Tensor
    """[B, T, T] for each position, at lags 0, 1, ..."""
    lags: Tensor
    """[B, T, k] strongest first."""
    weights: Tensor
    """[B, T, k] their softmax."""
    chosen: Tensor
    """[B, T, k] false beyond a position's own number of lags."""
    lift: Tensor
    """[B, T, T] what the lags add to the weight of the visits that they point at."""
    pairs: Tensor
    """[B, T, T] each visit's product with the one 0, 1, ... before it."""
    query: Tensor
    key: Tensor


class AutoCorrelation(nn.Module):
    def __init__(self, dim: int, fading: bool, cosine: bool, lag_factor: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        # As the identity, the layer starts by finding true repeats.
        for projection in (self.query, self.key, self.value):
            nn.init.eye_(projection.weight)
        self.fade = nn.Parameter(torch.zeros(())) if fading else None
        self.cosine, self.lag_factor = cosine, lag_factor

    def forward(self, asking: Tensor, answering: Tensor, ring: Tensor | None = None) -> tuple[Tensor, Lags]:
        """Every prefix has its own lags, or else a window's first `ring` [B] visits wrap round and share theirs."""
        windows, length, _ = asking.shape
        position = torch.arange(length, device=asking.device)
        query, key = self.query(asking), self.key(answering)
        if self.cosine:
            query, key = (_COSINE_LENGTH * functional.normalize(vectors, dim=-1) for vectors in (query, key))
        products = (query @ key.mT).float()
        earlier = position[:, None] - position  # [T, lag]: the position that lag before
        if ring is None:
            count = position[:, None] + 1
            pairs = products.gather(2, earlier.clamp_min(0).expand(windows, -1, -1)) * (earlier >= 0)
        else:
            count = ring[:, None, None]
            pairs = products.gather(2, earlier % count)
        if ring is None and self.fade is None:
            correlation = pairs.cumsum(1) / count
        else:
            correlation = (self._pair_weights(count, position) @ pairs).float()

        most = min(length, max(1, int(self.lag_factor * math.log(length))))
        best, lags = correlation.masked_fill((position >= count) | (position == 0), -math.inf).topk(most)
        wanted = (self.lag_factor * count.double().log()).floor().clamp_min(1).minimum(count - 1)  # none for one visit
        chosen = (position[:most] < wanted).expand_as(best)
        weights = best.masked_fill(~chosen, -1e30).softmax(-1) * chosen
        # Lag p counts back from the visit being predicted, so at position t it fetches t + 1 - p.
        fetched = position[:, None] + 1 - lags
        fetched = fetched.clamp(0, length - 1) if ring is None else fetched % count

        def on_visits(values: Tensor) -> Tensor:
            return torch.zeros_like(products).scatter_add(2, fetched, values.expand_as(fetched))

        by_visit = on_visits(weights)
        lift = on_visits(best.masked_fill(~chosen, 0)) if self.cosine else by_visit
        correlation, lags, weights, chosen = (
            values.expand(-1, length, -1) for values in (correlation, lags, weights, chosen)
        )
        return by_visit @ self.value(answering), Lags(correlation, lags, weights, chosen, lift, pairs, query, key)

    def _pair_weights(self, count: Tensor, position: Tensor) -> Tensor:
        """[..., T] each visit's weight in the correlation of the first `count` [..., 1] visits."""
        age = count - 1 - position
        rate = 0 if self.fade is None else functional.logsigmoid(self.fade)
        # Weights that fade to denormal numbers would slow every product that they enter.
        logits = (age * rate).float()
        return logits.masked_fill((age < 0) | (logits < -20), -math.inf).softmax(-1)

    def choice(self, found: Lags) -> LagChoice:
        """What the last visit of a lone window chose."""
        chosen, position = found.chosen[0, -1], torch.arange(found.pairs.shape[1], device=found.pairs.device)
        lags, pair_weights = found.lags[0, -1, chosen], self._pair_weights(position[-1] + 1, position)
        return LagChoice(
            correlation=as_array(found.correlation[0, -1, 1:]),
            lags=as_array(lags),
            weights=as_array(found.weights[0, -1, chosen]),
            parts=as_array(found.pairs[0][:, lags].T * pair_weights),
            perfect=math.prod(float(vectors.square().sum(-1).mean().sqrt()) for vectors in (found.query, found.key)),
        )
