"""Exact ranks: every candidate POI is scored for every target."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from poicore import threads
from poicore.errors import Diverged, is_out_of_memory
from poicore.metrics import NO_POI, TOP_KEPT
from poicore.models import layers, windows
from poicore.models.batch import Batch, Sequences
from poicore.models.contract import Model

_WINDOW_WITHOUT_SETTING = 100
_HIGHEST = "highest score"
Counter = Callable[[int], None]


def uncounted(targets: int) -> None:
    pass


@dataclass(frozen=True)
class Ranked:
    ranks: np.ndarray
    top: np.ndarray
    """[N, up to k] candidate numbers, then NO_POI where too few are ranked."""
    top_scores: np.ndarray
    details: dict[str, np.ndarray]


def window_of(model: Model) -> int:
    return getattr(model.config, "window", _WINDOW_WITHOUT_SETTING)


@contextmanager
def scoring() -> Iterator[None]:
    """No gradients, and true float32, which cuDNN's default or the caller's own settings would round to TF32."""
    backends: Any = torch.backends
    kernels = (backends.cuda.matmul, backends.cudnn.rnn, backends.cudnn.conv, backends.mkldnn.matmul)
    with torch.no_grad(), ExitStack() as restore:
        for kernel in kernels:
            restore.callback(setattr, kernel, "fp32_precision", kernel.fp32_precision)
            kernel.fp32_precision = "ieee"
        yield


def make_ready(model: Model) -> Model:
    with scoring():
        model.eval().prepare()
    return model


def _require_numbers(highest: Tensor) -> None:
    if highest.isnan().any():
        raise Diverged("The model gave a score that is not a number. Train it again with a lower learning_rate.")


def hiding(scores: Tensor, hidden: Tensor) -> Tensor:
    """Scores in which the hidden POIs, and only they, are at minus infinity."""
    return (scores + 0.0).clamp_min(torch.finfo(torch.float32).min).masked_fill(hidden, -math.inf)


def as_ranked(scores: Tensor, batch: Batch) -> Tensor:
    """A model's scores, as the protocol ranks them."""
    _require_numbers(scores.amax())
    return _under_protocol(scores, batch)


def _under_protocol(scores: Tensor, batch: Batch) -> Tensor:
    if (unranked := batch.sequences.unranked) is not None:
        return hiding(scores, unranked if batch.hidden is None else unranked | batch.unpad(batch.hidden))
    return scores if batch.hidden is None else hiding(scores, batch.unpad(batch.hidden))


def scoring_windows(model: Model, sequences: Sequences, targets: np.ndarray) -> windows.Windows:
    return windows.scoring_windows(sequences, targets, window_of(model), model.one_target_a_pass)


def rank_targets(
    model: Model, sequences: Sequences, targets: np.ndarray, on_batch: Counter = uncounted, k: int = TOP_KEPT
) -> Ranked:
    """Rank ascending places in the sequences. `on_batch` hears how many targets each batch held."""
    visits = model.scoring_batch * layers.chunk_size(sequences.device) // max(sequences.pois, 512)
    cut = scoring_windows(model, sequences, targets)
    while True:
        try:
            groups = windows.pack(cut, visits)
            return _fetched(rank_on_device(model, sequences, groups, on_batch, k), sequences, groups)
        except RuntimeError as error:
            # No setting governs this batch, so on a small or shared card it shrinks by itself.
            if visits <= 1 or not is_out_of_memory(error):
                raise
            visits //= 4


def rank_on_device(
    model: Model, sequences: Sequences, groups: list[windows.Windows], on_batch: Counter = uncounted, k: int = TOP_KEPT
) -> dict[str, Tensor]:
    """Each target's results, in the order of the groups. Nothing here waits for the device."""

    @torch.no_grad()
    def rank(batch: Batch) -> dict[str, Tensor]:
        scores, details = model.assess(batch)
        highest, scores = scores.amax(1), _under_protocol(scores, batch)
        top, ranks = layers.top_pois(scores, k), layers.ranks_of(scores, batch.target)
        return {"ranks": ranks, "top": top, "top_scores": scores.gather(1, top), _HIGHEST: highest} | details

    make_ready(model)
    found: dict[str, list[Tensor]] = defaultdict(list)
    shares_cores = model.scores_in_threads and sequences.device.type == "cpu"
    with scoring(), threads.side_by_side(len(groups) if shares_cores else 1) as each:
        for results in each(rank, windows.batches(sequences, groups)):
            for name, values in results.items():
                found[name].append(values)
            on_batch(len(results["ranks"]))
    return {name: torch.cat(values) for name, values in found.items()}


def _fetched(results: dict[str, Tensor], sequences: Sequences, groups: list[windows.Windows]) -> Ranked:
    _require_numbers(results.pop(_HIGHEST))
    order = np.argsort(np.concatenate([group.targets for group in groups]))
    arrays = {name: layers.as_array(values)[order] for name, values in results.items()}
    if sequences.new_places or sequences.unranked is not None:
        hidden = np.isneginf(arrays["top_scores"])
        arrays["top"][hidden], arrays["top_scores"][hidden] = NO_POI, np.nan
    return Ranked(arrays.pop("ranks"), arrays.pop("top"), arrays.pop("top_scores"), arrays)
