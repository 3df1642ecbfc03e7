"""DisenPOI's two graph propagation layers. `Batch` defines the letters in the shapes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore import geo
from poicore.models import layers
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.neighbours import nearest


class GeographicalPropagation(nn.Module):
    """The geographical graph propagation layer, over each POI j itself and its neighbours i within a radius.

    Paper:  m_(j←i) = (W_1 h_i + exp(-d_ij²) W_2 (h_i ⊙ h_j)) / √(|N_i| |N_j|)
            h_j' = LeakyReLU(Σ_i m_(j←i))
    Here:   h_j' = LeakyReLU(W_1 Σ_i n_ij h_i + W_2 (h_j ⊙ Σ_i n_ij exp(-d_ij²) h_i)), with n_ij = 1 / √(|N_i| |N_j|)

    The two are equal, but the second applies W_1 (`plain`) and W_2 (`paired`) once per POI, not once per edge.
    """

    def __init__(self, catalogue: Catalogue, dim: int, depth: int, radius_km: float, cap: int) -> None:
        super().__init__()
        lat, lon = catalogue.lat, catalogue.lon
        table = nearest(geo.unit_vectors(lat, lon), cap, within=2 * np.sin(radius_km / geo.EARTH_RADIUS_KM / 2))
        linked = table >= 0
        table = np.where(linked, table, table[:, :1])
        degree = linked.sum(1)
        norm = linked / np.sqrt(degree[:, None] * degree[table])
        nearness = np.exp(-(geo.haversine_km(lat[:, None], lon[:, None], lat[table], lon[table]) ** 2))
        self.table = layers.constant(table, torch.long, saved=True)
        self.norm = layers.constant(norm, torch.float32, saved=True)
        self.nearness = layers.constant(nearness, torch.float32, saved=True)
        self.plain, self.paired = (nn.ModuleList(nn.Linear(dim, dim, False) for _ in range(depth)) for _ in range(2))

    def forward(self, embeddings: Tensor, pois: Tensor, depth: int | None = None) -> Tensor:
        """Return h [n, d] for `pois` [n] after `depth` layers. Only the states that they depend on are computed."""
        depth = len(self.plain) if depth is None else depth
        around = self.table[pois]
        if depth == 1:
            below = embeddings
        elif around.numel() >= len(embeddings):
            below = self(embeddings, torch.arange(len(embeddings), device=pois.device), depth - 1)
        else:
            below = self(embeddings, around.flatten(), depth - 1)
            around = torch.arange(around.numel(), device=pois.device).view_as(around)
        rows = max(1, layers.chunk_size(pois.device) // (around.shape[1] * below.shape[1]))
        chunks = [(pois, around)] if self.training else zip(pois.split(rows), around.split(rows), strict=True)
        return torch.cat([self._layer(depth - 1, own, functional.embedding(near, below)) for own, near in chunks])

    def _layer(self, number: int, pois: Tensor, states: Tensor) -> Tensor:
        """Map the states [n, 1 + cap, d] of each POI and its neighbours to h' [n, d]."""
        norm = self.norm[pois]
        plain, near = (torch.stack([norm, norm * self.nearness[pois]], 1) @ states).unbind(1)
        return functional.leaky_relu(self.plain[number](plain) + self.paired[number](near * states[:, 0]))

    def neighbour_sums(self, embeddings: Tensor, pois: Tensor) -> tuple[Tensor, Tensor]:
        """Return the sum of the embeddings [n, d] of each POI and its neighbours, and their number [n]."""
        linked = (self.norm[pois] > 0).float()
        return (linked[:, None] @ functional.embedding(self.table[pois], embeddings))[:, 0], linked.sum(1)


@dataclass(frozen=True)
class Nodes:
    """The E graph states of each window that soft attention reads."""

    states: Tensor
    """[B, E, d]"""
    counts: Tensor
    """[B, Q, E] how many of each step's past check-ins have this state."""
    pois: Tensor
    """[B, E]"""


def first_true(flags: Tensor, count: int) -> Tensor:
    """Return the positions [B, count] of the true flags, then of false ones, so that the shape is fixed."""
    return (~flags).byte().argsort(dim=1, stable=True)[:, :count]


def rows_at(values: Tensor, positions: Tensor) -> Tensor:
    """Select the rows [B, E, d] of `values` [B, T, d] at `positions` [B, E]."""
    return values.gather(1, positions[..., None].expand(-1, -1, values.shape[-1]))


def is_first_visit(pois: Tensor) -> Tensor:
    return ~(pois[:, :, None] == pois[:, None]).tril(-1).any(2)


def distinct_nodes(batch: Batch, states: Tensor) -> Nodes:
    """Keep one node for each distinct POI of a window, given states [B, T, d] that depend on the POI alone."""
    first = is_first_visit(batch.poi)
    positions = first_true(first, batch.most_distinct)
    pois = batch.poi.gather(1, positions)
    visits = (batch.poi[..., None] == pois[:, None]) & first.gather(1, positions)[:, None]
    return Nodes(rows_at(states, positions), batch.at_steps(visits.cumsum(1)).float(), pois)


def _most_valid_states(batch: Batch) -> int:
    """Count, on the CPU, the most check-ins of one window that are the latest at their POI at some step."""
    poi = batch.sequences.host_poi[batch.host_index]
    steps = batch.host_steps[..., None]
    later = np.triu(poi[:, :, None] == poi[:, None], 1)
    next_visit = np.where(later.any(2), later.argmax(2), poi.shape[1])
    return int(((np.arange(poi.shape[1]) < steps) & (steps < next_visit[:, None])).any(1).sum(1).max())


class SequentialPropagation(nn.Module):
    """The sequential graph propagation layer: one step of a gated graph network on the user's graph of transitions.

    a_v = W [mean of x over v's incoming edges ⊕ mean of x over its outgoing edges] + b
    z_v = sigmoid(W_z a_v + U_z x_v),  r_v = sigmoid(W_r a_v + U_r x_v)
    h_v = (1 - z_v) ⊙ x_v + z_v ⊙ tanh(W_o a_v + U_o (r_v ⊙ x_v))

    The paper builds a graph for each history. A new check-in changes only the two nodes of its edge, so here all
    prefixes take one pass. Each check-in gives two states: that of its node on arrival, which is valid for that step,
    and that of its node after the user has left, which is valid until the next check-in at that POI.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.messages = nn.Linear(2 * dim, dim)
        self.gates = nn.Linear(2 * dim, 2 * dim)
        self.proposal = nn.Linear(2 * dim, dim)

    def _gated_step(self, incoming: Tensor, outgoing: Tensor, own: Tensor) -> Tensor:
        message = self.messages(torch.cat([incoming, outgoing], -1))
        update, reset = self.gates(torch.cat([message, own], -1)).sigmoid().chunk(2, -1)
        return (1 - update) * own + update * self.proposal(torch.cat([message, reset * own], -1)).tanh()

    def forward(self, batch: Batch, embeddings: Tensor) -> Nodes:
        """Map the check-ins' POI embeddings x [B, T, d] to the states h of every prefix."""
        same = batch.poi[:, :, None] == batch.poi[:, None]  # [B, T, T]
        so_far = same.tril().float()
        before = same.tril(-1).float()

        def mean(edges: Tensor, ends: Tensor) -> Tensor:
            return (edges / edges.sum(2, keepdim=True).clamp_min(1)) @ ends

        incoming = mean(so_far[..., 1:], embeddings[:, :-1])
        following = embeddings.roll(-1, 1)
        arrived = self._gated_step(*map(batch.at_steps, (incoming, mean(before, following), embeddings)))  # [B, Q, d]

        count = so_far.sum(2)
        superseded = batch.at_steps(before.cumsum(1)) > 0  # [B, Q, T]
        valid = (batch.back > 0) & ~superseded
        # Ranking has few steps in a window, and so needs few of the states.
        positions = first_true(valid.any(1), valid.shape[2] if self.training else _most_valid_states(batch))
        inputs = (incoming, mean(so_far, following), embeddings)
        left = self._gated_step(*(rows_at(values, positions) for values in inputs))
        left_counts = (valid * count[:, None]).gather(2, positions[:, None].expand(-1, valid.shape[1], -1))
        return Nodes(
            torch.cat([left, arrived], 1),
            torch.cat([left_counts, batch.at_steps(count).diag_embed()], 2),
            batch.poi.gather(1, torch.cat([positions, batch.steps], 1)),
        )
