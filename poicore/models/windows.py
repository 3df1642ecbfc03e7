"""Cutting sequences into windows and packing those of like length into batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from poicore.models.batch import Batch, Sequences

_PLANNED_TOGETHER = 256


@dataclass(frozen=True)
class Window:
    start: int
    targets: np.ndarray
    """Places in the sequences, ascending. The window's visits run from `start` to just before the last."""

    def __len__(self) -> int:
        return int(self.targets[-1]) - self.start


def window_start(history: np.ndarray, window: int, alone: bool = False) -> np.ndarray:
    """Where scoring starts to read a history of this length. It moves in strides, so that targets share windows."""
    stride = 1 if alone else max(1, window // 5)
    return np.maximum(0, -((window - history) // stride) * stride)


def _grouped(starts: np.ndarray, targets: np.ndarray) -> list[Window]:
    distinct, first = np.unique(starts, return_index=True)
    return [Window(int(start), part) for start, part in zip(distinct, np.split(targets, first)[1:], strict=True)]


def scoring_windows(sequences: Sequences, targets: np.ndarray, window: int, alone: bool = False) -> list[Window]:
    """With `alone`, each target has a window of its own, which holds nothing but its history."""
    first = sequences.host_first[targets]
    starts = first + window_start(targets - first, window, alone)
    return list(map(Window, starts.tolist(), targets[:, None])) if alone else _grouped(starts, targets)


def training_windows(sequences: Sequences, targets: np.ndarray, window: int, rng: np.random.Generator) -> list[Window]:
    """Each target once. Long histories are cut at other places in each epoch."""
    first = sequences.host_first[targets]
    _, user, counts = np.unique(first, return_inverse=True, return_counts=True)
    shift = np.where(counts > window, rng.integers(window, size=len(counts)), 0)[user]
    position = targets - first - 1
    return _grouped(first + np.maximum(0, (position + shift) // window * window - shift), targets)


def pack(
    windows: list[Window], visits: int, rng: np.random.Generator | None = None, most: int | None = None
) -> list[list[Window]]:
    """Groups of the `most` windows of like length that hold at most `visits` with their padding, or else of one."""
    lengths = np.array([len(window) for window in windows])
    ties = rng.random(len(windows)) if rng else np.array([len(window.targets) for window in windows])
    order = np.lexsort((ties, -lengths))
    groups, done = [], 0
    while done < len(order):
        size = max(1, min(visits // lengths[order[done]], most or len(order)))
        groups.append([windows[number] for number in order[done : done + size]])
        done += size
    return [groups[number] for number in rng.permutation(len(groups))] if rng else groups


def batches(
    sequences: Sequences, groups: list[list[Window]], sampled: int = 0, rng: np.random.Generator | None = None
) -> Iterator[Batch]:
    """A batch for each group. Many batches' indices go to the device in one copy."""
    everything = torch.arange(sequences.pois, device=sequences.device)
    for start in range(0, len(groups), _PLANNED_TOGETHER):
        plans = [_plan(sequences, group, sampled, rng) for group in groups[start : start + _PLANNED_TOGETHER]]
        arrays = [array for plan, _, _ in plans for array in plan.values()]
        joined = torch.from_numpy(np.concatenate([array.ravel() for array in arrays])).to(sequences.device)
        pieces = iter(joined.split([array.size for array in arrays]))
        for plan, most_places, drawn in plans:
            tensors = {name: next(pieces).view(array.shape) for name, array in plan.items()}
            count = len(tensors.setdefault("candidates", everything))
            log_weight = torch.zeros(count, device=sequences.device)
            if drawn:
                log_weight[-drawn:] = float(np.log((sequences.pois - count + drawn) / drawn))
            yield Batch(sequences, log_weight=log_weight, most_places=most_places, **tensors)


def _plan(
    sequences: Sequences, group: list[Window], sampled: int, rng: np.random.Generator | None
) -> tuple[dict[str, np.ndarray], int, int]:
    starts, lengths = np.array([(window.start, len(window)) for window in group]).T[..., None]
    counts = np.array([len(window.targets) for window in group])[:, None]
    index = starts + np.minimum(np.arange(lengths.max()), lengths - 1)
    slots = np.arange(counts.max())
    targets = np.concatenate([window.targets for window in group])
    targets = targets[counts.cumsum()[:, None] - counts + np.minimum(slots, counts - 1)]
    poi, columns = sequences.host_poi[index], sequences.host_poi[targets]
    places, place_of = np.unique(poi, return_inverse=True)
    with_last = np.sort(np.concatenate([poi, columns[:, -1:]], axis=1))
    plan = {
        "index": index,
        "steps": targets - starts - 1,
        "real": np.flatnonzero(slots < counts),
        "columns": columns,
        "places": places,
        "place_of": place_of.reshape(poi.shape),
    }
    own, drawn = np.unique(with_last), 0
    if rng and 0 < sampled < sequences.pois - len(own):
        # The batch's own POIs count exactly and the rest by a uniform sample, so the softmax's sum is unbiased.
        others = rng.choice(sequences.pois - len(own), sampled, replace=False)
        others += np.searchsorted(own - np.arange(len(own)), others, side="right")
        plan |= {"candidates": np.concatenate([own, others]), "columns": np.searchsorted(own, columns)}
        drawn = sampled
    return plan, int((np.diff(with_last) != 0).sum(axis=1).max()) + 1, drawn
