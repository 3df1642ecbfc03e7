"""Layers and tensor functions that several models share."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poicore import geo
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue

# Elements in a temporary tensor. On a CPU, larger ones lose time to page faults and cache misses.
_CPU_CHUNK, _GPU_CHUNK = 2**20, 2**25
_BLOCK = 64
_CHORD_IS_ARC_KM = 200
DISTANCE_UNIT_KM = 0.1


def chunk_size(device: torch.device) -> int:
    return _CPU_CHUNK if device.type == "cpu" else _GPU_CHUNK


def embedding(count: int, dim: int, std: float = 0.1) -> nn.Embedding:
    """Return a table of `count` rows of size `dim`, initialised with standard deviation `std` instead of torch's 1."""
    table = nn.Embedding(count, dim)
    nn.init.normal_(table.weight, std=std)
    return table


def constant(values: np.ndarray, dtype: torch.dtype | None = None, *, saved: bool = False) -> Tensor:
    """Return a buffer, which follows the model's device. A `saved` one, such as a graph, is stored with the weights."""
    return nn.Buffer(torch.tensor(values, dtype=dtype, device="cpu"), persistent=saved)


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def future_mask(length: int, device: torch.device) -> Tensor:
    """Return a mask [T, T] that is true where the column comes after the row."""
    return torch.ones(length, length, dtype=torch.bool, device=device).triu(1)


def log_distance(km: Tensor) -> Tensor:
    return (km / DISTANCE_UNIT_KM).add_(1).log_()


def pauses(batch: Batch) -> Tensor:
    """Return the hours [B, T] from the check-in before to each check-in, with 0 for a window's first."""
    return batch.hours.diff(dim=1, prepend=batch.hours[:, :1]).float()


def waits(batch: Batch) -> Tensor:
    """Return the hours [B, Q] from the last check-in to each target."""
    return (batch.target_hours - batch.at_steps(batch.hours)).float()


def log_pause(hours: Tensor) -> Tensor:
    """Put a pause on a scale that tells one minute from ten."""
    return (hours + 0.02).log() / 3


def is_weekend(hour_of_week: Tensor) -> Tensor:
    return hour_of_week >= 5 * 24


def _flags(comparison: Callable[..., Tensor], values: Tensor, bounds: Tensor) -> Tensor:
    """Return a comparison [N, C] as 0 and 1 in float32, which a CPU writes five times as fast as booleans."""
    flags = values.new_empty(len(bounds), values.shape[-1], dtype=torch.float32)
    return comparison(values, bounds, out=flags)


def _blocks(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Split [N, C] into whole blocks [N, C // 64, 64], and the columns that are left over."""
    whole = scores.shape[1] // _BLOCK
    return scores[:, : whole * _BLOCK].unflatten(1, (whole, _BLOCK)), scores[:, whole * _BLOCK :]


def ranks_of(scores: Tensor, pois: Tensor) -> Tensor:
    """Return the rank [N] of each row's POI, from 1. Ties are broken by POI number, which is the order of the ids."""
    own = scores.gather(1, pois[:, None])
    flags = _flags(torch.gt, scores, own)
    higher = flags.sum(1)
    ties = torch.eq(scores, own, out=flags)
    # The earlier ties are those of earlier blocks, and some in the POI's own.
    by_block, block = _blocks(ties)[0].sum(2), pois[:, None] // _BLOCK
    earlier = (by_block * (torch.arange(by_block.shape[1], device=pois.device) < block)).sum(1)
    beside = block * _BLOCK + torch.arange(_BLOCK, device=pois.device)
    earlier += (ties.gather(1, beside.minimum(pois[:, None])) * (beside < pois[:, None])).sum(1)
    return (higher + earlier).int() + 1


def top_pois(scores: Tensor, count: int) -> Tensor:
    """Return the best POIs [N, count] in order, with ties broken by POI number."""
    if scores.shape[1] > 2 * count * _BLOCK:
        # The best POIs are in the blocks with the best maxima, or among those left over.
        blocks, rest = _blocks(scores)
        numbers = torch.arange(_BLOCK, device=scores.device)
        pois = (top_pois(blocks.amax(2), count).sort(1).values[..., None] * _BLOCK + numbers).flatten(1)
        pois = torch.cat([pois, (blocks.shape[1] * _BLOCK + numbers[: rest.shape[1]]).expand(len(pois), -1)], 1)
        return pois.gather(1, top_pois(scores.gather(1, pois), count))
    best, pois = scores.topk(min(count, scores.shape[1]))
    # Of the POIs that tie for the last rank, topk may have kept any.
    is_tied = best == best[:, -1:]
    ties_so_far = _flags(torch.eq, scores, best[:, -1:]).cumsum_(1)
    pois = torch.searchsorted(ties_so_far, is_tied.float().cumsum(1)).where(is_tied, pois).sort(1).values
    return pois.gather(1, scores.gather(1, pois).argsort(dim=1, descending=True, stable=True))


class Distances(nn.Module):
    """Great-circle distances between POIs, computed on demand."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        points = geo.unit_vectors(catalogue.lat, catalogue.lon) * geo.EARTH_RADIUS_KM
        self.extent_km = geo.extent_km(catalogue.lat, catalogue.lon)
        # The product of these two is the squared chord. It needs float64: in float32, 100 m comes out as kilometres.
        # A tenth of a square metre is taken off, so that rounding cannot separate two POIs at the same location.
        ones = np.ones((len(points), 1))
        self.left = constant(np.hstack([-2 * points, (2 * geo.EARTH_RADIUS_KM**2 - 1e-7) * ones]))
        self.right = constant(np.hstack([points, ones]))

    def forward(self, origins: Tensor, ends: Tensor) -> Tensor:
        """Map POIs [..., A] and [..., B] to kilometres [..., A, B]."""
        left, right = functional.embedding(origins, self.left), functional.embedding(ends, self.right)
        chord = (left @ right.mT).float().clamp_min_(0).sqrt_()
        if self.extent_km < _CHORD_IS_ARC_KM:
            return chord
        diameter = 2 * geo.EARTH_RADIUS_KM
        return chord.div_(diameter).clamp_max_(1).asin_().mul_(diameter)


class Recency(nn.Module):
    """A learned logit for each age of a check-in, counted in check-ins. The weights start as a power law."""

    def __init__(self, window: int, power: float = 0.5) -> None:
        super().__init__()
        self.logits = nn.Parameter(-power * torch.arange(1.0, window + 1).log()[:, None])

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits [B, Q, T], which are minus infinity for the future."""
        # A gather, because an embedding's gradient is summed one index at a time.
        logits = self.logits.T.expand(*batch.steps.shape, -1).gather(2, batch.back.clamp_min(0))
        return logits.masked_fill(batch.back < 0, -math.inf)


class PoiHead(nn.Module):
    """A linear layer from width `dim` to the POIs of a `catalogue`, which computes only a batch's candidates."""

    def __init__(self, catalogue: Catalogue, dim: int) -> None:
        super().__init__()
        self.pois = embedding(catalogue.pois, dim, std=0.02)
        self.bias = embedding(catalogue.pois, 1, std=0)

    def forward(self, states: Tensor, batch: Batch) -> Tensor:
        """Map `states` [N, dim] to scores [N, C] for the candidates of the `batch`."""
        return torch.addmm(batch.of_candidates(self.bias).T, states, batch.of_candidates(self.pois).T)
