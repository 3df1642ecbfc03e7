"""Exact ranks: each target is compared with every candidate POI."""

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
from poicore.models.config import WINDOW
from poicore.models.contract import Model
from poicore.training import shortlists

_HIGHEST = "highest score"
OnBatch = Callable[[int], None] | None
"""A function that is called with the number of targets in each finished batch."""


@dataclass(frozen=True)
class Ranked:
    ranks: np.ndarray
    top: np.ndarray
    """[N, up to k] candidate numbers, then NO_POI where too few are ranked."""
    top_scores: np.ndarray
    details: dict[str, np.ndarray]


def window_of(model: Model) -> int:
    return getattr(model.config, "window", WINDOW)


@contextmanager
def scoring() -> Iterator[None]:
    """Turn off gradients, and TF32, which cuDNN's default or the caller's settings would use in place of float32."""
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


def _refuse_nan(highest: Tensor) -> None:
    if highest.isnan().any():
        raise Diverged("The model gave a score that is not a number. Train it again with a lower learning_rate.")


def hide(scores: Tensor, hidden: Tensor) -> Tensor:
    """Return scores in which the hidden POIs, and no others, are at minus infinity."""
    return (scores + 0.0).clamp_min(torch.finfo(torch.float32).min).masked_fill(hidden, -math.inf)


def as_ranked(scores: Tensor, batch: Batch) -> Tensor:
    """Check a model's scores, and hide the POIs that the protocol does not rank."""
    _refuse_nan(scores.amax())
    return _under_protocol(scores, batch)


def _under_protocol(scores: Tensor, batch: Batch) -> Tensor:
    if (unranked := batch.sequences.unranked) is not None:
        unranked = unranked[batch.candidates]
        return hide(scores, unranked if batch.hidden is None else unranked | batch.unpad(batch.hidden))
    return scores if batch.hidden is None else hide(scores, batch.unpad(batch.hidden))


def scoring_windows(model: Model, sequences: Sequences, targets: np.ndarray) -> windows.Windows:
    return windows.scoring_windows(sequences, targets, window_of(model), model.one_target_a_pass)


def rank_targets(
    model: Model, sequences: Sequences, targets: np.ndarray, on_batch: OnBatch = None, k: int = TOP_KEPT
) -> Ranked:
    """Rank the targets at ascending positions in the sequences."""
    visits = model.scoring_batch * layers.chunk_size(sequences.device) // max(sequences.pois, 512)
    visits = shortlists.VISITS_PER_BATCH if shortlists.can_be_shortlisted(model) else visits
    cut = scoring_windows(model, sequences, targets)
    while True:
        try:
            groups = windows.pack(cut, visits)
            return _to_host(rank_on_device(model, sequences, groups, on_batch, k), sequences, groups)
        except RuntimeError as error:
            # No hyperparameter sets this batch size, so on a small or shared GPU it shrinks automatically.
            if visits <= 1 or not is_out_of_memory(error):
                raise
            visits //= 4


def rank_on_device(
    model: Model, sequences: Sequences, groups: list[windows.Windows], on_batch: OnBatch = None, k: int = TOP_KEPT
) -> dict[str, Tensor]:
    """Return each target's results, in the order of the groups, without synchronising with the device."""

    lists = shortlists.Shortlists(model, sequences, k) if shortlists.can_be_shortlisted(model) else None

    @torch.no_grad()
    def rank(batch: Batch) -> dict[str, Tensor]:
        shortlist = lists.of(batch) if lists else None
        batch = shortlist.batch if shortlist else batch
        given, details = model.assess(batch)
        scores, truth = _under_protocol(given, batch), torch.searchsorted(batch.candidates, batch.target)
        top, ranks = layers.top_pois(scores, k), layers.ranks_of(scores, truth)
        return details | {
            "ranks": ranks + shortlist.left_out_ahead(given, truth) if shortlist else ranks,
            "top": batch.candidates[top],
            "top_scores": scores.gather(1, top),
            _HIGHEST: given.amax(1),
        }

    make_ready(model)
    found: dict[str, list[Tensor]] = defaultdict(list)
    shares_cores = model.scores_in_threads and sequences.device.type == "cpu"
    with scoring(), threads.side_by_side(len(groups) if shares_cores else 1) as each:
        for results in each(rank, windows.batches(sequences, groups)):
            for name, values in results.items():
                found[name].append(values)
            if on_batch:
                on_batch(len(results["ranks"]))
    return {name: torch.cat(values) for name, values in found.items()}


def _to_host(results: dict[str, Tensor], sequences: Sequences, groups: list[windows.Windows]) -> Ranked:
    _refuse_nan(results.pop(_HIGHEST))
    order = np.argsort(np.concatenate([group.targets for group in groups]))
    arrays = {name: layers.as_array(values)[order] for name, values in results.items()}
    if sequences.new_places or sequences.unranked is not None:
        hidden = np.isneginf(arrays["top_scores"])
        arrays["top"][hidden], arrays["top_scores"][hidden] = NO_POI, np.nan
    return Ranked(arrays.pop("ranks"), arrays.pop("top"), arrays.pop("top_scores"), arrays)
