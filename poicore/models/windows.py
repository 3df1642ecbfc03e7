"""Windows over sequences of check-ins, and batches of windows of similar length."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from poicore.models.batch import Batch, Sequences
from poicore.models.transfer import to_device

_PLANNED_TOGETHER = 16


@dataclass(frozen=True)
class Windows:
    """Windows that each run from a start to just before their last target. Both are indices in the sequences."""

    starts: np.ndarray
    counts: np.ndarray
    """The number of targets in each window."""
    targets: np.ndarray
    """The targets of all windows, end to end, in ascending order within a window."""

    @classmethod
    def with_one_target(cls, starts: np.ndarray, targets: np.ndarray) -> Self:
        return cls(starts, np.ones_like(starts), targets)

    @cached_property
    def firsts(self) -> np.ndarray:
        """Where each window's targets begin in `targets`."""
        return self.counts.cumsum() - self.counts

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.targets[self.firsts + self.counts - 1] - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Windows":
        counts = self.counts[chosen]
        shift = np.repeat(self.firsts[chosen] - counts.cumsum() + counts, counts)
        return Windows(self.starts[chosen], counts, self.targets[np.arange(len(shift)) + shift])

    def in_groups(self, size: int) -> list["Windows"]:
        return [self[start : start + size] for start in range(0, len(self), size)]


def window_start(history: np.ndarray, window: int, alone: bool = False) -> np.ndarray:
    """Return where scoring starts in a history of this length. The start moves in strides, so targets share windows."""
    stride = 1 if alone else max(1, window // 5)
    return np.maximum(0, -((window - history) // stride) * stride)


def _grouped(starts: np.ndarray, targets: np.ndarray) -> Windows:
    return Windows(*np.unique(starts, return_counts=True), targets)


def scoring_windows(sequences: Sequences, targets: np.ndarray, window: int, alone: bool = False) -> Windows:
    """Return the windows for scoring. With `alone`, each target has its own window, which has only its history."""
    first = sequences.host_first[targets]
    starts = first + window_start(targets - first, window, alone)
    return Windows.with_one_target(starts, targets) if alone else _grouped(starts, targets)


def training_windows(sequences: Sequences, targets: np.ndarray, window: int, rng: np.random.Generator) -> Windows:
    """Return windows that cover each target once. Long histories are cut at different positions in each epoch."""
    first = sequences.host_first[targets]
    _, user, counts = np.unique(first, return_inverse=True, return_counts=True)
    shift = np.where(counts > window, rng.integers(window, size=len(counts)), 0)[user]
    position = targets - first - 1
    return _grouped(first + np.maximum(0, (position + shift) // window * window - shift), targets)


def pack(
    windows: Windows, visits: int, rng: np.random.Generator | None = None, most: int | None = None
) -> list[Windows]:
    """Group windows of similar length: at least one, at most `most`, and at most `visits` check-ins with padding."""
    order = np.lexsort((rng.random(len(windows)) if rng else windows.counts, -windows.lengths))
    groups = []
    done = 0
    while done < len(order):
        size = max(1, min(visits // windows.lengths[order[done]], most or len(order)))
        groups.append(windows[order[done : done + size]])
        done += size
    return [groups[number] for number in rng.permutation(len(groups))] if rng else groups


@dataclass(frozen=True)
class _Plan:
    indices: dict[str, np.ndarray]
    """The arrays to copy to the device, by their names in a batch."""
    log_weight: np.ndarray
    targets: np.ndarray
    most_distinct: int


def batches(
    sequences: Sequences, groups: list[Windows], sampled: int = 0, rng: np.random.Generator | None = None
) -> Iterator[Batch]:
    """Yield a batch for each group. Several are planned with `rng`, and copied to the device, at a time."""
    everything = torch.arange(sequences.pois, device=sequences.device)
    for start in range(0, len(groups), _PLANNED_TOGETHER):
        plans = [_plan(sequences, group, sampled, rng) for group in groups[start : start + _PLANNED_TOGETHER]]
        indices = _copied([array for plan in plans for array in plan.indices.values()], sequences.device)
        for plan, log_weight in zip(plans, _copied([plan.log_weight for plan in plans], sequences.device), strict=True):
            tensors = {"candidates": everything} | {name: next(indices) for name in plan.indices}
            yield Batch(
                sequences,
                log_weight=log_weight,
                most_distinct=plan.most_distinct,
                host_index=plan.indices["index"],
                host_steps=plan.indices["steps"],
                host_targets=plan.targets,
                **tensors,
            )


def _copied(arrays: list[np.ndarray], device: torch.device) -> Iterator[Tensor]:
    joined = to_device(np.concatenate([array.ravel() for array in arrays]), device)
    pieces = joined.split([array.size for array in arrays])
    return (piece.view(array.shape) for piece, array in zip(pieces, arrays, strict=True))


def _plan(sequences: Sequences, group: Windows, sampled: int, rng: np.random.Generator | None) -> _Plan:
    starts, lengths, counts = group.starts[:, None], group.lengths[:, None], group.counts[:, None]
    index = starts + np.minimum(np.arange(lengths.max()), lengths - 1)
    slots = np.arange(counts.max())
    targets = group.targets[group.firsts[:, None] + np.minimum(slots, counts - 1)]
    poi, columns = sequences.host_poi[index], sequences.host_poi[targets]
    distinct_pois, distinct_index = np.unique(poi, return_inverse=True)
    with_last = np.sort(np.concatenate([poi, columns[:, -1:]], axis=1))
    indices = {
        "index": index,
        "steps": targets - starts - 1,
        "real": np.flatnonzero(slots < counts),
        "columns": columns,
        "distinct_pois": distinct_pois,
        "distinct_index": distinct_index.reshape(poi.shape),
    }
    log_weight = np.zeros(sequences.pois, np.float32)
    if rng and 0 < sampled < sequences.pois - len(own := np.union1d(distinct_pois, columns[:, -1])):
        # The batch's own POIs count exactly and the rest by a uniform sample, so the softmax's sum is unbiased.
        others = rng.choice(sequences.pois - len(own), sampled, replace=False)
        others += np.searchsorted(own - np.arange(len(own)), others, side="right")
        indices |= {"candidates": np.concatenate([own, others]), "columns": np.searchsorted(own, columns)}
        log_weight = log_weight[: len(own) + sampled]
        log_weight[len(own) :] = np.log((sequences.pois - len(own)) / sampled)
    return _Plan(indices, log_weight, group.targets, int((np.diff(with_last) != 0).sum(axis=1).max()) + 1)
