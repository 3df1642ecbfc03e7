"""Propagation on the geographic graph and on each user's transition graph."""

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


class GeographicGraph(nn.Module):
    """Distance-aware messages from POIs nearby. Each POI's first message is its own."""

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
        """[n, d] the POIs' states after `depth` layers. Only what they depend on is worked out."""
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
        # The receiving POI factors out of the sum over neighbours [n, 1 + cap, d], which leaves two weighted sums.
        norm = self.norm[pois]
        plain, near = (torch.stack([norm, norm * self.nearness[pois]], 1) @ states).unbind(1)
        return functional.leaky_relu(self.plain[number](plain) + self.paired[number](near * states[:, 0]))

    def neighbour_sums(self, embeddings: Tensor, pois: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of each POI's neighbours' embeddings [n, d], and their number [n]. A POI is its own neighbour."""
        linked = (self.norm[pois] > 0).float()
        return (linked[:, None] @ functional.embedding(self.table[pois], embeddings))[:, 0], linked.sum(1)


@dataclass(frozen=True)
class Nodes:
    """What a branch attends to."""

    states: Tensor
    """[B, E, d]"""
    counts: Tensor
    """[B, Q, E] how many of each step's past visits have this state."""
    pois: Tensor
    """[B, E]"""


def first_true(flags: Tensor, count: int) -> Tensor:
    """[B, count] the positions of the true flags, then of false ones. The shape does not depend on the values."""
    return (~flags).byte().argsort(dim=1, stable=True)[:, :count]


def rows_at(values: Tensor, positions: Tensor) -> Tensor:
    """[B, T, d] at [B, E]."""
    return values.gather(1, positions[..., None].expand(-1, -1, values.shape[-1]))


def is_first_visit(pois: Tensor) -> Tensor:
    return ~(pois[:, :, None] == pois[:, None]).tril(-1).any(2)


def visited_places(batch: Batch, states: Tensor) -> Nodes:
    """Each window's distinct POIs, for states [B, T, d] that depend on the POI alone."""
    first = is_first_visit(batch.poi)
    positions = first_true(first, batch.most_places)
    pois = batch.poi.gather(1, positions)
    visits = (batch.poi[..., None] == pois[:, None]) & first.gather(1, positions)[:, None]
    return Nodes(rows_at(states, positions), batch.at_steps(visits.cumsum(1)).float(), pois)


def _most_states_held(batch: Batch) -> int:
    """In one window: how many past visits are their POI's latest at some step. It is counted on the host."""
    poi, steps = batch.sequences.host_poi[batch.host_index], batch.host_steps[..., None]
    later = np.triu(poi[:, :, None] == poi[:, None], 1)
    next_visit = np.where(later.any(2), later.argmax(2), poi.shape[1])
    return int(((np.arange(poi.shape[1]) < steps) & (steps < next_visit[:, None])).any(1).sum(1).max())


def most_changes(batch: Batch) -> int:
    """Of nodes' counts, from one step to the next.

    Each visit between them changes a place, adds a left state and supersedes one. One arrival gives way to another.
    """
    return 3 * int(np.diff(batch.host_steps).max(initial=0)) + 2


class TransitionGraph(nn.Module):
    """One gated step on the graph of every prefix.

    A check-in changes only the two nodes at its edge. So each visit makes two states: its node's on arrival, which
    holds for that step, and its node's once left, which holds until the POI is visited again.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.messages = nn.Linear(2 * dim, dim)
        self.gates, self.proposal = nn.Linear(2 * dim, 2 * dim), nn.Linear(2 * dim, dim)

    def step(self, incoming: Tensor, outgoing: Tensor, own: Tensor) -> Tensor:
        message = self.messages(torch.cat([incoming, outgoing], -1))
        update, reset = self.gates(torch.cat([message, own], -1)).sigmoid().chunk(2, -1)
        return (1 - update) * own + update * self.proposal(torch.cat([message, reset * own], -1)).tanh()

    def forward(self, batch: Batch, visits: Tensor) -> Nodes:
        same = batch.poi[:, :, None] == batch.poi[:, None]  # [B, T, T]
        so_far, before = same.tril().float(), same.tril(-1).float()

        def mean(edges: Tensor, ends: Tensor) -> Tensor:
            return (edges / edges.sum(2, keepdim=True).clamp_min(1)) @ ends

        incoming, following = mean(so_far[..., 1:], visits[:, :-1]), visits.roll(-1, 1)
        arrived = self.step(*map(batch.at_steps, (incoming, mean(before, following), visits)))  # [B, Q, d]

        count = so_far.sum(2)
        superseded = batch.at_steps(before.cumsum(1)) > 0  # [B, Q, T]
        holds = (batch.back > 0) & ~superseded
        # Ranking has few steps a window, and so needs few of the states.
        positions = first_true(holds.any(1), holds.shape[2] if self.training else _most_states_held(batch))
        left = self.step(*(rows_at(values, positions) for values in (incoming, mean(so_far, following), visits)))
        left_counts = (holds * count[:, None]).gather(2, positions[:, None].expand(-1, holds.shape[1], -1))
        return Nodes(
            torch.cat([left, arrived], 1),
            torch.cat([left_counts, batch.at_steps(count).diag_embed()], 2),
            batch.poi.gather(1, torch.cat([positions, batch.steps], 1)),
        )
