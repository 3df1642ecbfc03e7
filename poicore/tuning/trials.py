"""Training one trial of a search. It sees the training and validation parts alone."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from poicore import storage, threads
from poicore.data.split import Split
from poicore.errors import Diverged, PoicoreError, is_machine_fault
from poicore.runs import testing
from poicore.runs.fitting import RequestTrainer
from poicore.store.records import TrialRequest
from poicore.store.searches import Trial
from poicore.store.store import Store
from poicore.training import devices, stopping
from poicore.training.progress import Listener


def pruning_bar(earlier: Sequence[Trial]) -> list[float]:
    """For each epoch, the median of what the complete trials had reached in half as many, so a slow start is spared."""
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
        if not (bar and curve) or stopping.should_stop(self.curves, self.model.config):
            return False
        return max(curve) < bar[min(len(curve), len(bar)) - 1]

    @property
    def is_done(self) -> bool:
        return super().is_done or self.is_pruned


def _outcome(request: TrialRequest, split: Split, listener: Listener, checkpoint: Path) -> dict[str, Any]:
    with devices.memory_advice(), threads.sharing_cores():
        trainer = _TrialTrainer(request, split, listener)
        trainer.reporter.expect(rank=-testing.targets_ranked(trainer.model, split))
        trainer.fit(checkpoint)
        score = max(trainer.curve) if trainer.curve else trainer.validation_metrics()["mrr"]
    return {"state": "pruned" if trainer.is_pruned else "complete", "curve": trainer.curve, "validation_mrr": score}


def train(
    store: Store, request: TrialRequest, split: Split, listener: Listener, checkpoint: Path, retries: int = 1
) -> Trial:
    """Only a failure that the hyperparameters caused is stored. Any other stops the search, and spends no budget."""
    try:
        found = _outcome(request, split, listener, checkpoint)
    except Diverged:
        found = {"state": "failed", "error": "It diverged."}
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        is_transient = is_machine_fault(cause)
        # The first trial has the defaults, so a model that fails in it fails with any hyperparameters.
        is_any_trials = request.trial == 1 or isinstance(error, PoicoreError | OSError)
        if (is_transient and not retries) or (is_any_trials and not is_transient):
            raise
        found = {} if is_transient else {"state": "failed", "error": cause}
    if not found:
        # Outside the handler, the failed attempt's memory has been freed.
        return train(store, request, split, listener, checkpoint, retries - 1)
    trial = Trial(model=request.model, settings=request.settings, **found)
    with store.locked():
        store.add_split(split)
        storage.write_record(store.trial_file(request.split, request.id), trial.model_dump())
    return trial
