"""A Transformer encoder in which each check-in attends to itself and earlier ones."""

import math

import torch
from torch import Tensor, nn

from poicore.models.explanations import VisitWeights
from poicore.models.layers import future_mask


class _Layer(nn.Module):
    def __init__(self, dim: int, heads: int, hidden: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.heads = heads
        self.head_dim = math.ceil(dim / heads)
        self.norm_first = norm_first
        self.inward = nn.Linear(dim, 3 * heads * self.head_dim, bias=False)
        self.outward = nn.Linear(heads * self.head_dim, dim)
        self.feed_forward = nn.Sequential(nn.Linear(dim, hidden), nn.ReLU(), nn.Linear(hidden, dim))
        self.first_norm, self.second_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        read = self.first_norm(states) if self.norm_first else states
        query, key, value = self.inward(read).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = query / math.sqrt(self.head_dim) @ key.mT
        attention = logits.masked_fill(future_mask(states.shape[1], states.device), -math.inf).softmax(-1)
        states = states + self.dropout(self.outward((attention @ value).transpose(1, 2).flatten(2)))
        if self.norm_first:
            return states + self.dropout(self.feed_forward(self.second_norm(states))), attention
        states = self.first_norm(states)
        return self.second_norm(states + self.dropout(self.feed_forward(states))), attention


class CausalTransformer(nn.Module):
    """A causal encoder with `layers` of size `dim`, each with `heads` and a feed-forward network of size `hidden`.

    `dropout` acts on each sublayer's output. With `norm_first`, layer norms come before the sublayers and at the end.
    """

    def __init__(self, dim: int, layers: int, heads: int, hidden: int, dropout: float, norm_first: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(dim, heads, hidden, dropout, norm_first) for _ in range(layers))
        self.last_norm = nn.LayerNorm(dim) if norm_first else nn.Identity()

    def forward(self, visits: Tensor) -> Tensor:
        """Map `visits` [B, T, dim] to states of the same shape."""
        for layer in self.layers:
            visits, _ = layer(visits)
        return self.last_norm(visits)

    def explain(self, visits: Tensor) -> VisitWeights:
        """Return every head's attention among the `visits` [1, T, dim] of one window."""
        matrices, names = [], []
        for number, layer in enumerate(self.layers, 1):
            visits, (attention,) = layer(visits)
            matrices.append(attention)
            names += [
                f"L{number} head {n + 1}" if len(attention) > 1 else f"Layer {number}" for n in range(len(attention))
            ]
        return VisitWeights(matrix=torch.cat(matrices).numpy(force=True), heads=tuple(names))
