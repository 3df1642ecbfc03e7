"""HMT-GRN's trained layers. `Batch` defines the letters in the shapes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.batch import Batch
from poicore.models.hmt_grn.graphs import cells_at
from poicore.models.layers import constant, embedding


class DimensionalGraphAttention(nn.Module):
    """The dimensional graph attention layer (DGAT), which has a softmax over neighbours for each dimension.

    alpha_ij = softmax_j(LeakyReLU(a [W l_i ⊕ W l_j])), over POI i itself and its neighbours j
    p_i = Σ_j alpha_ij ⊙ W l_j

    The linear layer a is stored as its two halves, `own` and `other`.
    """

    def __init__(self, dim: int, graph: np.ndarray) -> None:
        super().__init__()
        self.graph = constant(graph, torch.long, saved=True)
        self.project = nn.Linear(dim, dim, bias=False)
        self.own = nn.Linear(dim, dim)
        self.other = nn.Linear(dim, dim, bias=False)

    def forward(self, table: nn.Embedding, pois: Tensor) -> tuple[Tensor, Tensor]:
        """Return p [U, d] and alpha [U, 1 + cap, d] for `pois` [U]."""
        neighbours = self.graph[pois]
        projected = self.project(table(neighbours.clamp_min(0)))
        logits = functional.leaky_relu(self.own(projected[:, :1]) + self.other(projected), 0.2)
        weights = logits.masked_fill(neighbours[..., None] < 0, -math.inf).softmax(1)
        return (weights * projected).sum(1), weights


class GraphRecurrentCell(nn.LSTM):
    """The graph recurrent network (GRN): an LSTM in which every gate also reads the two graph attention layers.

    Paper:  gate_t = sigmoid(W x_t + V p_spatial + Z p_temporal + U h_(t-1) + b)
    Here:   gate_t = sigmoid([W V Z] [x_t ⊕ p_spatial ⊕ p_temporal] + U h_(t-1) + b), which is torch's fused LSTM
    """

    def __init__(self, dim: int) -> None:
        super().__init__(3 * dim, dim, batch_first=True)

    def states(self, inputs: Tensor) -> Tensor:
        """Map the concatenated inputs [B, T, 3d] to h [B, T, d]."""
        # The fused kernel has no bfloat16 form on many devices.
        with torch.autocast("cuda" if inputs.is_cuda else "cpu", enabled=False):
            start = inputs.new_zeros(1, len(inputs), self.hidden_size)
            return self(inputs, (start, start))[0]


@dataclass(frozen=True)
class PoiTask:
    """The next-POI task: P(POI) = softmax(W Dropout(h ⊕ e_user) + b).

    With `tied`, which is a deviation from the paper, each POI's embedding is added to the part of W that reads h.
    """

    pois: nn.Embedding
    head: nn.Embedding
    bias: nn.Embedding
    tied: bool

    def weight(self, pois: Tensor) -> Tensor:
        """Return the rows [C, 2d] of W."""
        weight = self.head(pois)
        return weight + functional.pad(self.pois(pois), (0, self.pois.embedding_dim)) if self.tied else weight

    def logits(self, batch: Batch, features: Tensor) -> Tensor:
        """Map h ⊕ e_user [N, 2d] to logits [N, C]."""
        bias = batch.of_candidates(self.bias)[:, 0] + batch.log_weight
        return batch.without_hidden(functional.linear(features, self.weight(batch.candidates), bias))

    def ranking_logits(self, batch: Batch, state: Tensor, users: Tensor, weight: Tensor) -> Tensor:
        """Return the same logits faster, given all of Wᵀ. Without dropout, a window's targets share its user's term."""
        of_state, of_user = weight.chunk(2)
        by_window = torch.addmm(self.bias.weight.T, users, of_user)  # [B, POIs]
        logits = by_window.index_select(0, batch.real // batch.steps.shape[1]).addmm_(state, of_state)
        return batch.without_hidden(logits)


class RegionTask(nn.Module):
    """The next-region task at one geohash length: P(cell) = softmax(W Dropout(h ⊕ e_last_cell) + b).

    With `tied`, which is a deviation from the paper, each cell's embedding is added to the part of W that reads
    e_last_cell. Staying in a cell is then likely from the start, even for a cell that training seldom sees.
    """

    def __init__(self, dim: int, hashes: np.ndarray, precision: int, coarser: int | None, tied: bool) -> None:
        super().__init__()
        self.tied = tied
        self.precision = precision
        self.names, cell_of = cells_at(hashes, precision)
        self.cell_of = constant(cell_of, torch.long)
        parents = cells_at(self.names, coarser)[1] if coarser else np.zeros(len(self.names))
        self.parents = constant(parents, torch.long)
        self.cells = embedding(len(self.names), dim)
        self.head = nn.Linear(2 * dim, len(self.names))

    def features(self, state: Tensor, last_poi: Tensor) -> Tensor:
        return torch.cat([state, self.cells(self.cell_of[last_poi])], 1)  # [N, 2d]

    def weight(self) -> Tensor:
        """Return W [cells, 2d]."""
        own = self.cells.weight
        return self.head.weight + functional.pad(own, (own.shape[1], 0)) if self.tied else self.head.weight

    def logits(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.weight(), self.head.bias)

    def loss(self, features: Tensor, target_poi: Tensor, sampled: int) -> Tensor:
        truth = self.cell_of[target_poi]
        count = len(self.names)
        if not sampled or count <= 2 * sampled:
            return functional.cross_entropy(self.logits(features), truth)
        # With very many cells, the softmax takes the ground truth and a weighted uniform sample of the others.
        drawn = torch.randint(count, (sampled,), device=truth.device)
        weight, bias = self.weight(), self.head.bias
        own = (features * weight.index_select(0, truth)).sum(1) + bias.index_select(0, truth)
        others = functional.linear(features, weight.index_select(0, drawn), bias.index_select(0, drawn))
        others = (others + math.log(count / sampled)).masked_fill(drawn == truth[:, None], -math.inf)
        return -torch.cat([own[:, None], others], 1).log_softmax(1)[:, 0].mean()
