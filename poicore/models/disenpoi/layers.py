"""DisenPOI's soft attention, prediction layer and disentanglement. `Batch` defines the letters in the shapes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.batch import Batch
from poicore.models.disenpoi.graphs import GeographicalPropagation, Nodes, rows_at
from poicore.models.layers import chunk_size

SEQUENTIAL = "sequential"
GEOGRAPHICAL = "geographical"
_LEAK = 0.01


class SoftAttention(nn.Module):
    """The soft-attention mechanism, in which a candidate q is the query. The weights are signed, with no softmax.

    w_i = alphaᵀ sigmoid(Q q + K h_i), plus q · h_i / √d with `dot_product`, which is a deviation from the paper
    e = Σ_i w_i h_i, over the past check-ins i

    This class gives w. `PredictionLayer` and `Disentanglement` take the sum.
    """

    def __init__(self, dim: int, dot_product: bool) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(dim, dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.alpha = nn.Parameter(torch.randn(dim) / dim)
        self.dot_product = dot_product

    def forward(self, candidates: Tensor, nodes: Tensor) -> Tensor:
        """Map candidates [B or 1, C, d] and node states [B, E, d] to w [B, C, E]."""
        query, key = self.query(candidates), self.key(nodes)
        if not torch.is_grad_enabled():
            weights = self._by_dimension(query, key)
            if self.dot_product:
                weights.baddbmm_(nodes, candidates.mT.expand(len(nodes), -1, -1), alpha=nodes.shape[-1] ** -0.5)
            return weights.mT
        weights = (query[:, :, None] + key[:, None]).sigmoid_() @ self.alpha
        return weights + candidates @ nodes.mT / math.sqrt(nodes.shape[-1]) if self.dot_product else weights

    def _by_dimension(self, query: Tensor, key: Tensor) -> Tensor:
        """Return w [B, E, C] by sigmoid(q + k) = exp(k) / (exp(k) + exp(-q)), which needs no exponential per pair."""
        query = query.permute(2, 0, 1)[:, :, None].contiguous().neg_().clamp_(-80, 80).exp_()  # [d, B or 1, 1, C]
        key = key.permute(2, 0, 1)[..., None].contiguous().clamp_(-80, 80).exp_()  # [d, B, E, 1]
        weights = key.new_zeros(*key.shape[1:3], query.shape[3])
        numerators = key * self.alpha[:, None, None, None]
        width = max(1, chunk_size(key.device) // 2 // max(1, key[0].numel()))
        for block, queries in zip(weights.split(width, 2), query.split(width, 3), strict=True):
            denominator = torch.empty_like(block, memory_format=torch.contiguous_format)
            for own_query, own_key, numerator in zip(queries, key, numerators, strict=True):
                block.addcdiv_(numerator, torch.add(own_key, own_query, out=denominator))
        return weights


class Branch(nn.Module):
    """The weights of one influence: its soft attention, its part of the MLP's first layer, and its projection head."""

    def __init__(self, dim: int, hidden: int, dot_product: bool) -> None:
        super().__init__()
        self.attention = SoftAttention(dim, dot_product)
        self.from_history = nn.Linear(dim, hidden, bias=False)
        self.from_candidate = nn.Linear(dim, hidden)
        self.projection = nn.Linear(dim, dim, bias=False)


class BranchOutput:
    """One branch's attention weights [B, C, E] on its `nodes`, for `candidates` [B or 1, C, d].

    `scale` [B, Q, 1] multiplies each step's sum e.
    """

    def __init__(self, branch: Branch, nodes: Nodes, candidates: Tensor, scale: Tensor) -> None:
        self.branch = branch
        self.nodes = nodes
        self.candidates = candidates
        self.scale = scale
        self.scaled_counts = nodes.counts * scale  # [B, Q, E]
        self.weights = branch.attention(candidates, nodes.states)


@dataclass(frozen=True)
class PredictionLayer:
    """The click-through prediction layer. x_c is the candidate's embedding, and h_c its geographical state.

    Paper:  y = sigmoid(MLP(e_g ⊕ e_s ⊕ x_c ⊕ h_c))
    Here:   logit = output(LeakyReLU(Σ_i w_i A h_i + B x_c + B' h_c)), over the nodes i of both branches

    The two are equal. The MLP's first layer (A, B and B') is moved inside the sums e, so that no e is built.
    """

    output: nn.Linear

    @staticmethod
    def _first_layer(branches: Collection[BranchOutput]) -> tuple[Tensor, Tensor]:
        """Return A h [B, E, H] for the nodes, and B x_c + B' h_c [B or 1, C, H] for the candidates."""
        values = torch.cat([each.branch.from_history(each.nodes.states) for each in branches], 1)
        return values, torch.stack([each.branch.from_candidate(each.candidates) for each in branches]).sum(0)

    def logits(self, branches: Collection[BranchOutput]) -> Tensor:
        """Return the logits [B, Q, C]."""
        weights = torch.cat([each.weights for each in branches], 2)  # [B, C, E]
        values, own = self._first_layer(branches)
        counts = torch.cat([each.scaled_counts for each in branches], 2)  # [B, Q, E]
        by_step = counts.mT.contiguous()[..., None] * values[:, :, None]  # [B, E, Q, H]
        stride = max(1, chunk_size(values.device) // by_step[:, 0].numel())
        logits = []
        for weight, bias in zip(weights.split(stride, 1), own.split(stride, 1), strict=True):
            hidden = (weight @ by_step.flatten(2)).unflatten(2, by_step.shape[2:]) + bias[:, :, None]
            logits.append(functional.leaky_relu_(hidden, _LEAK) @ self.output.weight[0])
        return torch.cat(logits, 1).mT.float() + self.output.bias

    def contributions(self, branches: Collection[BranchOutput]) -> tuple[list[Tensor], Tensor]:
        """Split the logits of one target into a term [C, E] for one check-in at each node, and the rest [C].

        With its slopes fixed at those of this case, the MLP is linear, so the terms add up to the logits exactly.
        """
        values, own = self._first_layer(branches)
        sums = torch.cat([each.weights[0] * each.scaled_counts[0] for each in branches], 1) @ values[0]  # [C, H]
        gradient = self.output.weight * torch.where(sums + own[0] > 0, 1.0, _LEAK)
        terms = [
            gradient @ each.branch.from_history(each.nodes.states[0]).T * each.weights[0] * each.scale[0]
            for each in branches
        ]
        return terms, (gradient * own[0]).sum(1) + self.output.bias

    def running_logits(self, batch: Batch, branches: Collection[BranchOutput], scale: Tensor) -> Tensor:
        """Return the same logits faster, without gradients, by updating each step's sum from the previous step's."""
        weights = torch.cat([each.weights.mT for each in branches], 1)  # [B, E, C]
        values, own = self._first_layer(branches)
        own = own.mT.contiguous()
        counts = torch.cat([each.nodes.counts for each in branches], 2)
        sums = (counts[:, 0, :, None] * values).mT @ weights  # [B, H, C]
        changes = counts.diff(dim=1)
        # A check-in changes three counts: its POI's, a new state's and a superseded one's. Arrival states change two.
        most = min(counts.shape[2], 3 * int(np.diff(batch.host_steps).max(initial=0)) + 2)
        changed = changes.abs().topk(most).indices  # [B, Q - 1, K]
        rows = changed + counts.shape[2] * torch.arange(len(changed), device=changed.device)[:, None, None]
        added = (changes.gather(2, changed)[..., None] * values.flatten(0, 1)[rows]).mT  # [B, Q - 1, H, K]
        output = self.output.weight.expand(len(batch.steps), -1, -1)
        hidden = torch.empty_like(sums)
        logits = []
        for step in range(counts.shape[1]):
            if step:
                sums.baddbmm_(added[:, step - 1], functional.embedding(rows[:, step - 1], weights.flatten(0, 1)))
            torch.addcmul(own, sums, scale[:, step, None], out=hidden)
            logits.append(output @ functional.leaky_relu_(hidden, _LEAK))
        return torch.cat(logits, 1) + self.output.bias


@dataclass(frozen=True)
class Disentanglement:
    """The self-supervised disentanglement. A prime marks a vector after its branch's projection head.

    p_s = the mean embedding of the history's POIs, and p_g = the mean embedding of their geographical neighbours
    L_con = f(e_g', p_g', p_s') + f(e_s', p_s', p_g'), where f(a, p, q) = softplus(a · q - a · p)
    """

    pois: nn.Embedding
    geography: GeographicalPropagation

    def vectors(self, batch: Batch, branches: Mapping[str, BranchOutput], columns: Tensor) -> dict[str, Tensor]:
        """Return each branch's e' and its proxy p' [N, d]. The query of e is the candidate at `columns` [B, Q]."""
        sums, sizes = self.geography.neighbour_sums(self.pois.weight, batch.distinct_pois)
        pooled = {
            SEQUENTIAL: (self.pois(batch.poi), torch.ones_like(batch.poi)),
            GEOGRAPHICAL: (functional.embedding(batch.distinct_index, sums), sizes[batch.distinct_index]),
        }
        vectors = {}
        for name, each in branches.items():
            representation = batch.unpad((rows_at(each.weights, columns) * each.scaled_counts) @ each.nodes.states)
            total, count = (batch.at_targets(values.cumsum(1)) for values in pooled[name])
            vectors[name] = each.branch.projection(representation)
            vectors[f"{name} proxy"] = each.branch.projection(total / count[:, None])
        return vectors

    def losses(self, batch: Batch, branches: Mapping[str, BranchOutput], columns: Tensor) -> list[Tensor]:
        """Return the two terms of L_con, each a mean over the targets."""
        vectors = self.vectors(batch, branches, columns)
        return [
            functional.softplus((vectors[own] * (vectors[f"{other} proxy"] - vectors[f"{own} proxy"])).sum(1)).mean()
            for own, other in ((SEQUENTIAL, GEOGRAPHICAL), (GEOGRAPHICAL, SEQUENTIAL))
        ]
