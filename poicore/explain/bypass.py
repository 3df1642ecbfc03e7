"""The ranks of the test targets when a mechanism is bypassed, without retraining."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from poicore import storage, text
from poicore.data.dataset import TEST
from poicore.errors import PoicoreError
from poicore.jobs.cache import CachedResult
from poicore.runs.run import Run
from poicore.workspace import Workspace

# HMT-GRN's runs hold these ranks already.
_STORED = {("beam", "the beam"): "head rank"}


def mechanisms_of(run: Run) -> list[str]:
    """Return the mechanisms that can be bypassed, with the model's main one first."""
    return [] if run.why_only_stored() else list(run.trained_model.bypassed())


def is_stored(run: Run, mechanism: str) -> bool:
    return (run.record.explanation, mechanism) in _STORED


def ranks_without(
    run: Run, mechanism: str, chosen: np.ndarray, on_batch: Callable[[int], None] = lambda done: None
) -> np.ndarray:
    """Rank the `chosen` test targets, given as ascending indices."""
    if column := _STORED.get((run.record.explanation or "", mechanism)):
        return run.results(column)[column].fillna(np.inf).to_numpy()[chosen]
    import torch

    from poicore.training.histories import Histories

    model = run.trained_model.bypassed()[mechanism]
    histories = Histories(model.catalogue, run.split, torch.device("cpu"))
    return histories.rank(model, run.split.targets(TEST)[chosen], on_batch).ranks


def bypass_task(run: Run, mechanism: str) -> CachedResult:
    if mechanism not in (known := mechanisms_of(run)):
        choice = f"Choose from: {'; '.join(known)}." if known else "It has none: choose a run of another model."
        raise PoicoreError(f"{run.record.title} has no mechanism called {mechanism!r} to bypass. {choice}")
    return CachedResult.of(
        run.store.home, "bypass", run.id, f"without-{text.file_stem(mechanism)}.safetensors", mechanism
    )


def compute(home: Path, run_id: str, report: Callable[[float], None], mechanism: str) -> bytes:
    run = Workspace(home).run(run_id)
    total, done = run.record.test_targets, 0

    def count(targets: int) -> None:
        nonlocal done
        report((done := done + targets) / total)

    return safetensors.numpy.save({"rank": ranks_without(run, mechanism, np.arange(total), count)})


def all_ranks_without(run: Run, mechanism: str) -> np.ndarray:
    """The rank for every test target, from the cache."""
    path = bypass_task(run, mechanism).compute()
    with storage.reading(f"The cached ranks without {mechanism}", f"Remove {path}."):
        return safetensors.numpy.load_file(path)["rank"]
