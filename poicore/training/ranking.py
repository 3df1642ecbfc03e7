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

from poicore.errors import PoicoreError, is_out_of_memory
from poicore.metrics import NO_POI, TOP_KEPT
from poicore.models import layers, windows
from poicore.models.batch import Batch, Sequences
from poicore.models.contract import Model

_WINDOW_WITHOUT_SETTING = 100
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


def require_numbers(scores: Tensor) -> Tensor:
    if scores.amax().isnan():
        raise PoicoreError("The model gave a score that is not a number. Train it again with a lower learning_rate.")
    return scores


def hiding(scores: Tensor, hidden: Tensor) -> Tensor:
    """Scores in which the hidden POIs, and only they, are at minus infinity."""
    return (scores + 0.0).clamp_min(torch.finfo(torch.float32).min).masked_fill(hidden, -math.inf)


def as_ranked(scores: Tensor, batch: Batch) -> Tensor:
    """A model's scores, as the protocol ranks them."""
    require_numbers(scores)
    if (unranked := batch.sequences.unranked) is not None:
        return hiding(scores, unranked if batch.hidden is None else unranked | batch.unpad(batch.hidden))
    return scores if batch.hidden is None else hiding(scores, batch.unpad(batch.hidden))


def scoring_windows(model: Model, sequences: Sequences, targets: np.ndarray) -> list[windows.Window]:
    return windows.scoring_windows(sequences, targets, window_of(model), model.one_target_a_pass)


def rank_targets(
    model: Model, sequences: Sequences, targets: np.ndarray, on_batch: Counter = uncounted, k: int = TOP_KEPT
) -> Ranked:
    """Rank ascending places in the sequences. `on_batch` hears how many targets each batch held."""
    visits = model.scoring_batch * layers.chunk_size(sequences.device) // max(sequences.pois, 512)
    cut = scoring_windows(model, sequences, targets)
    while True:
        try:
            return _rank_groups(model, sequences, windows.pack(cut, visits), on_batch, k)
        except RuntimeError as error:
            # No setting governs this batch, so on a small or shared card it shrinks by itself.
            if visits <= 1 or not is_out_of_memory(error):
                raise
            visits //= 4


def _rank_groups(
    model: Model, sequences: Sequences, groups: list[list[windows.Window]], on_batch: Counter, k: int
) -> Ranked:
    found: dict[str, list[Tensor]] = defaultdict(list)
    make_ready(model)
    with scoring():
        for batch in windows.batches(sequences, groups):
            scores, details = model.assess(batch)
            scores = as_ranked(scores, batch)
            top = layers.top_pois(scores, k)
            results = {"ranks": layers.ranks_of(scores, batch.target), "top": top, "top_scores": scores.gather(1, top)}
            for name, values in (results | details).items():
                found[name].append(values)
            on_batch(len(scores))
    order = np.argsort(np.concatenate([window.targets for group in groups for window in group]))
    arrays = {name: layers.as_array(torch.cat(values))[order] for name, values in found.items()}
    if sequences.new_places or sequences.unranked is not None:
        hidden = np.isneginf(arrays["top_scores"])
        arrays["top"][hidden], arrays["top_scores"][hidden] = NO_POI, np.nan
    return Ranked(arrays.pop("ranks"), arrays.pop("top"), arrays.pop("top_scores"), arrays)
