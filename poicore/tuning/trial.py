"""One trial of a search. It sees only the training and validation sets."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from poicore import storage
from poicore.data.split import Split
from poicore.errors import Diverged, PoicoreError, is_machine_fault
from poicore.jobs.job import Job
from poicore.jobs.requests import TrialRequest
from poicore.jobs.training import prepared
from poicore.runs.assessment import targets_ranked
from poicore.runs.trainer import RequestTrainer
from poicore.store.searches import Trial
from poicore.training import devices, early_stopping
from poicore.training.progress import Listener


def pruning_bar(earlier: Sequence[Trial]) -> list[float]:
    """For each epoch, the median of what the complete trials had reached in half as many, to allow a slow start."""
    curves = [trial.curve for trial in earlier if trial.state == "complete" and trial.curve]
    epochs = range(1, 2 * max(map(len, curves), default=0) + 1)
    return [statistics.median(max(curve[: epoch // 2], default=0.0) for curve in curves) for epoch in epochs]


class _TrialTrainer(RequestTrainer):
    request: TrialRequest

    @property
    def curve(self) -> list[float]:
        return [epoch["validation_mrr"] for epoch in self.curves]

    @property
    def is_pruned(self) -> bool:
        bar, curve = self.request.pruned_below, self.curve
        if not (bar and curve) or early_stopping.should_stop(self.curves, self.model.config):
            return False
        return max(curve) < bar[min(len(curve), len(bar)) - 1]

    @property
    def is_done(self) -> bool:
        return super().is_done or self.is_pruned


def _attempt(request: TrialRequest, split: Split, listener: Listener, checkpoint: Path) -> Trial:
    """Train a trial. A failure that its hyperparameters caused is a result, and any other stops the search."""
    trial = partial(Trial, model=request.model, settings=request.settings)
    try:
        with devices.memory_advice():
            trainer = _TrialTrainer(request, split, listener)
            trainer.reporter.expect(rank=-targets_ranked(trainer.model, split))
            trainer.fit(checkpoint)
            score = max(trainer.curve) if trainer.curve else trainer.validation_metrics()["mrr"]
    except Diverged:
        return trial(state="failed", error="It diverged.")
    except Exception as error:
        # The first trial has the defaults, so a model that fails in it fails with any hyperparameters.
        if request.trial == 1 or isinstance(error, PoicoreError | OSError) or is_machine_fault(_cause(error)):
            raise
        return trial(state="failed", error=_cause(error))
    return trial(state="pruned" if trainer.is_pruned else "complete", curve=trainer.curve, validation_mrr=score)


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def run_trial(job: Job[TrialRequest], listener: Listener, slot: int | None = None) -> Trial:
    """The work of a trial's job. A fault of the machine gets one more attempt."""
    with prepared(job, slot) as (store, request, split):
        trial = None
        try:
            trial = _attempt(request, split, listener, job.checkpoint)
        except Exception as error:
            if not is_machine_fault(_cause(error)):
                raise
        # Outside the handler, the failed attempt's memory has been freed.
        trial = trial or _attempt(request, split, listener, job.checkpoint)
    with store.locked():
        store.add_split(split)
        storage.write_record(job.result, trial.model_dump())
    return trial
