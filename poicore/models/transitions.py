"""The graph of moves between POIs, kept so that a model needs no check-ins to be loaded."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.layers import constant


class TransitionGraph(nn.Module):
    """L = (D + I)⁻¹(A + I), where A counts consecutive visits in the training trajectories of a `catalogue`."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        pois, popularity = catalogue.pois, catalogue.popularity
        # Shapes must follow from the catalogue alone. A POI has no more edges than visits, and one to itself.
        room = pois + int(popularity.sum())
        pairs = np.arange(pois) * (pois + 1)
        if catalogue.has_visits:
            poi, trajectory = catalogue.training_visits[["poi", "trajectory"]].to_numpy().T
            pairs = np.append(pairs, (poi[:-1] * pois + poi[1:])[np.diff(trajectory) == 0])
        pairs, counts = np.unique(pairs, return_counts=True)
        origins, ends = np.divmod(pairs, pois)
        edges, padding = np.bincount(origins) if catalogue.has_visits else popularity + 1, (0, room - len(pairs))
        self._used, self._most_edges = int(edges.sum()), min(pois, int(edges.max()))
        self.ends = constant(np.pad(ends, padding), saved=True)
        self.shares = constant(np.pad(counts / np.bincount(origins, counts)[origins], padding), torch.float, saved=True)
        self.totals = constant(np.bincount(origins, counts), torch.float, saved=True)
        self.starts = constant(np.searchsorted(origins, np.arange(pois + 1)), saved=True)

    def forward(self, values: Tensor) -> Tensor:
        """L times `values` [POIs, d]."""
        ends, shares = self.ends[: self._used], self.shares[: self._used]
        return functional.embedding_bag(ends, values.float(), self.starts[:-1], mode="sum", per_sample_weights=shares)

    def rows(self, origins: Tensor, batch: Batch) -> Tensor:
        """[N, C] L's entries, from the POIs `origins` [N] to the candidates of a `batch`."""
        count, device = len(batch.candidates), origins.device
        column = torch.full_like(self.starts, count).scatter_(0, batch.candidates, torch.arange(count, device=device))
        edges, end = (
            self.starts[origins, None] + torch.arange(self._most_edges, device=device),
            self.starts[origins + 1],
        )
        shares = self.shares[own := edges.minimum(end[:, None] - 1)] * (edges == own)
        return shares.new_zeros(len(origins), count + 1).scatter_add_(1, column[self.ends[own]], shares)[:, :count]

    def rows_without_targets(self, origins: Tensor, batch: Batch) -> Tensor:
        """For losses: `rows`, as if each target's own move had not been counted, as a test target's has not."""
        totals, columns = self.totals[origins, None], batch.unpad(batch.columns)[:, None]
        counts = self.rows(origins, batch) * totals
        was_counted = (counts.gather(1, columns) > (origins == batch.target)[:, None] + 0.5).float()
        return counts.scatter_add_(1, columns, -was_counted) / (totals - was_counted)
