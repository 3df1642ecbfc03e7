"""The graph of transitions between POIs. It is stored with the weights, so that loading needs no check-ins."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.layers import constant


class TransitionGraph(nn.Module):
    """The graph L = (D + I)⁻¹(A + I), where A counts the transitions in the training trajectories of a `catalogue`."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        pois, popularity = catalogue.pois, catalogue.popularity
        # Shapes must follow from the catalogue alone. A POI has no more edges than check-ins, and one to itself.
        room = pois + int(popularity.sum())
        pairs = np.arange(pois) * (pois + 1)
        if catalogue.has_visits:
            poi, trajectory = catalogue.training_visits[["poi", "trajectory"]].to_numpy().T
            pairs = np.append(pairs, (poi[:-1] * pois + poi[1:])[np.diff(trajectory) == 0])
        pairs, counts = np.unique(pairs, return_counts=True)
        origins, ends = np.divmod(pairs, pois)
        edges = np.bincount(origins) if catalogue.has_visits else popularity + 1
        padding = (0, room - len(pairs))
        self._used = int(edges.sum())
        self._most_edges = min(pois, int(edges.max()))
        self.ends = constant(np.pad(ends, padding), saved=True)
        self.shares = constant(np.pad(counts / np.bincount(origins, counts)[origins], padding), torch.float, saved=True)
        self.totals = constant(np.bincount(origins, counts), torch.float, saved=True)
        self.starts = constant(np.searchsorted(origins, np.arange(pois + 1)), saved=True)

    def forward(self, values: Tensor) -> Tensor:
        """Return L times `values` [POIs, d]."""
        ends, shares = self.ends[: self._used], self.shares[: self._used]
        return functional.embedding_bag(ends, values.float(), self.starts[:-1], mode="sum", per_sample_weights=shares)

    def rows(self, origins: Tensor, batch: Batch) -> Tensor:
        """Return L's entries [N, C] from the POIs `origins` [N] to the candidates of a `batch`."""
        count = len(batch.candidates)
        device = origins.device
        column = torch.full_like(self.starts, count).scatter_(0, batch.candidates, torch.arange(count, device=device))
        edges = self.starts[origins, None] + torch.arange(self._most_edges, device=device)
        own = edges.minimum(self.starts[origins + 1, None] - 1)
        shares = self.shares[own] * (edges == own)
        return shares.new_zeros(len(origins), count + 1).scatter_add_(1, column[self.ends[own]], shares)[:, :count]

    def rows_without_targets(self, origins: Tensor, batch: Batch) -> Tensor:
        """Return `rows` without each target's own transition, as a test target would see them."""
        totals = self.totals[origins, None]
        columns = batch.unpad(batch.columns)[:, None]
        counts = self.rows(origins, batch) * totals
        was_counted = (counts.gather(1, columns) > (origins == batch.target)[:, None] + 0.5).float()
        return counts.scatter_add_(1, columns, -was_counted) / (totals - was_counted)
