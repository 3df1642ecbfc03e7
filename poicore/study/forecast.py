"""What a study has left to do, and how long that will take, from a moment of each model's training."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from poicore import text
from poicore.data.dataset import TEST
from poicore.errors import Diverged
from poicore.jobs.placement import Placement
from poicore.jobs.runner import stored_run
from poicore.runs.fitting import RequestTrainer
from poicore.store.store import Store
from poicore.study.plan import Plan
from poicore.training import devices
from poicore.training.trainer import validation_sample
from poicore.tuning.searcher import Searcher

_TIMED_S = 0.5
# The fewest epochs that a trial takes, and those that a run takes before its patience starts to run out.
_TRIAL_EPOCHS, _RISING_EPOCHS = 3, 3


@dataclass(frozen=True)
class Work:
    dataset: str
    protocol: str
    model: str
    trials: int
    runs: int
    ablations: int
    least_seconds: float
    most_seconds: float


class _Enough(Exception):
    pass


def _seconds_a_target(trainer: RequestTrainer, work: str, step: Callable[[], object]) -> float:
    left, started = trainer.reporter.forecast.left, time.perf_counter()
    before = left[work]

    def stop(progress: object) -> None:
        if time.perf_counter() - started > _TIMED_S:
            raise _Enough

    trainer.reporter.listener = stop
    with suppress(_Enough, Diverged):
        step()
    return trainer.reporter.forecast.cost.get(work, (time.perf_counter() - started) / max(1, before - left[work]))


def _seconds(searcher: Searcher, trials: int, runs: int, slots: int) -> tuple[float, float]:
    with devices.share(searcher.device, 0, slots):
        started = time.perf_counter()
        trainer = RequestTrainer(searcher.request(searcher.chosen), searcher.split)
        start = time.perf_counter() - started
        train = 0.0 if trainer.is_done else _seconds_a_target(trainer, "train", trainer.train_epoch)
        rank = _seconds_a_target(trainer, "rank", trainer.validation_metrics)
    config, validation = trainer.model.config, len(validation_sample(trainer.model, searcher.split))
    epoch, most = train * len(trainer.targets) + rank * validation, getattr(config, "epochs", 0)
    fixed = (trials + runs) * start + runs * rank * (validation + len(searcher.split.targets(TEST)))
    fewest = trials * min(most, _TRIAL_EPOCHS) + runs * min(most, _RISING_EPOCHS + getattr(config, "patience", 0))
    return (fixed + fewest * epoch) / slots, (fixed + (trials + runs) * most * epoch) / slots


def work_left(store: Store, plan: Plan, placement: Placement) -> list[Work]:
    records, found = store.run_records(), []
    for searcher in plan.searchers:
        searcher.advance(store)
        runs, ablations = (
            sum(not (searcher.is_done and stored_run(store, request, records)) for request in requests)
            for requests in (searcher.winners(), [removal.request for removal in plan.removals(searcher)])
        )
        if (trials := searcher.trials_left(store)) or runs or ablations:
            seconds, split = _seconds(searcher, trials, runs + ablations, placement.slots or 1), searcher.split
            found.append(
                Work(split.dataset.label, split.protocol.label, searcher.model, trials, runs, ablations, *seconds)
            )
    return found


def _span(work: list[Work]) -> str:
    ends = (sum(each.least_seconds for each in work), sum(each.most_seconds for each in work))
    unit, size = ("s", 1) if ends[1] < 120 else ("min", 60) if ends[1] < 10_800 else ("h", 3_600)
    return " to ".join(dict.fromkeys(f"{max(1, round(end / size)):,}" for end in ends)) + f" {unit}"


def work_text(work: list[Work], placement: Placement) -> str:
    if not work:
        return "Every trial and run is stored already."
    columns = ("dataset", "protocol", "model", "trials", "runs", "ablations")
    table = pd.DataFrame([{key: getattr(each, key) for key in columns} | {"time": _span([each])} for each in work])
    trials, runs = sum(each.trials for each in work), sum(each.runs + each.ablations for each in work)
    left = f"{text.counted(trials, 'trial')} and {text.counted(runs, 'run')}"
    where = (
        "one at a time on this machine. A cluster will differ"
        if placement.slurm
        else "depending on how early training stops"
    )
    return f"{table.to_string(index=False)}\nTo do: {left}. The expected time is {_span(work)}, {where}."
