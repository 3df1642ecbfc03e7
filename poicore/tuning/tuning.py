"""Tuning: the same number of trials for each model, and then the winners' runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.jobs.job import Job
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import Runner, running
from poicore.models.config import settings_text
from poicore.models.registry import Models, fixed_code, name_of, with_settings
from poicore.runs.run import Run, Runs
from poicore.store.records import Request
from poicore.store.searches import Search, keep_search
from poicore.store.store import Store
from poicore.training.progress import Listener, Progress

if TYPE_CHECKING:
    from poicore.tuning.searcher import Searcher
    from poicore.workspace import Data, Workspace

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class TunedModel:
    """A `model` after its `trials`: the winning `settings`, their `validation_mrr`, and their `runs`."""

    model: str
    runs: Runs
    search: Search | None
    """None if there was nothing to choose."""

    @property
    def trials(self) -> int:
        """How many combinations of hyperparameters were tried."""
        return len(self.search.trials) if self.search else int(bool(self.settings))

    @property
    def settings(self) -> dict[str, Any]:
        """All of the winner's hyperparameters."""
        return self.runs[0].record.settings

    @property
    def validation_mrr(self) -> float | None:
        """The winning trial's validation MRR."""
        return self.search.winner.validation_mrr if self.search else self.runs[0].validation_metrics.get("mrr")

    @property
    def chosen(self) -> dict[str, Any]:
        return {key: self.settings[key] for key in self.search.space} if self.search else {}

    def to_dict(self) -> dict[str, Any]:
        about = {key: getattr(self, key) for key in ("model", "trials", "settings", "validation_mrr")}
        search = self.search.model_dump(mode="json") if self.search else {"space": {}, "trials": []}
        return about | {"runs": [run.id for run in self.runs], "space": search["space"], "history": search["trials"]}


@dataclass(frozen=True, repr=False)
class Tuning:
    """The tuned `models`, each with `model`, `trials`, `settings`, `validation_mrr` and `runs`."""

    models: list[TunedModel]

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore tune`."""
        return {"models": [each.to_dict() for each in self.models]}

    def table(self) -> pd.DataFrame:
        """A line for each model. Its test MRR is the mean over the seeds."""
        lines = []
        for each in self.models:
            states = [trial.state for trial in each.search.trials] if each.search else []
            line = {"model": each.runs[0].record.marked(each.runs[0].record.title), "trials": each.trials}
            line |= {state: states.count(state) for state in ("pruned", "failed")}
            test = sum(run.metrics["mrr"] for run in each.runs) / len(each.runs)
            line |= {"chosen": settings_text(each.chosen), "validation MRR": each.validation_mrr, "test MRR": test}
            lines.append(line | {"runs": " ".join(run.id for run in each.runs)})
        return pd.DataFrame(lines)

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4f}".format)


def searchers_for(
    split: Split,
    models: Mapping[Any, Mapping[str, Any]],
    trials: int,
    seeds: Sequence[int],
    preset: str | None,
    device: str,
    spaces: Mapping[Any, Mapping[str, Any]] | None = None,
) -> list["Searcher"]:
    from poicore.tuning.searcher import Searcher

    named = {name_of(model): settings for model, settings in models.items()}
    given = {name_of(model): space for model, space in (spaces or {}).items()}
    if unknown := given.keys() - named.keys():
        raise PoicoreError(f"There is a search space for {min(unknown)!r}, which is not among the models to tune.")
    searchers = [
        Searcher.of(split, model, settings, trials, seeds, preset, device, given.get(model))
        for model, settings in named.items()
    ]
    require_total_within_limit(searchers)
    return searchers


def require_total_within_limit(searchers: Sequence["Searcher"]) -> None:
    from poicore.runs.grid import require_within_limit

    require_within_limit(sum(each.budget + len(each.seeds) for each in searchers), "trials and runs")


def trials_progress(store: Store, searchers: Sequence["Searcher"]) -> Progress:
    total = sum(each.budget for each in searchers)
    ended = total - sum(each.trials_left(store) for each in searchers)
    return Progress(f"{ended} of {total} trials have ended", ended / max(total, 1))


def finish_trials(runner: Runner, searchers: Sequence["Searcher"]) -> list["Searcher"]:
    """Run the missing trials, and give the searches that have a winner. A search that fails stops no other."""
    going = list(searchers)
    while requests := [request for each in going for request in each.advance(runner.store)]:
        _LOG.info("Tuning: %s.", trials_progress(runner.store, searchers).stage)
        runner.finish(requests)
        going = [each for each in going if not each.missing(runner.store)]
    decided = []
    for each in going:
        for number, trial in enumerate(each.trials, 1):
            if trial.error:
                tried = settings_text({key: trial.settings[key] for key in each.space})
                _LOG.info("Trial %s of %s (%s) failed, and counts as tried. %s", number, each.model, tried, trial.error)
        if each.trials and all(trial.error for trial in each.trials):
            runner.outcome.failures.append((f"Every trial of {each.model} failed. {each.trials[0].error}",))
        else:
            decided.append(each)
    return decided


def attach_searches(jobs: list[Job[Request]], searchers: Sequence["Searcher"]) -> dict["Searcher", list[Job[Request]]]:
    """Give each winner's job its search, which the run then keeps however it is finished. Hold the store's lock."""
    by_identity = {job.request.identity: job for job in jobs}
    winners = {each: [by_identity[request.identity] for request in each.winners()] for each in searchers}
    for searcher, own in winners.items():
        if search := searcher.search:
            for job in own:
                keep_search(job.result if job.result.exists() else job.folder, search)
    return winners


def finish_searches(runner: Runner, searchers: Sequence["Searcher"]) -> dict["Searcher", TunedModel]:
    """Run the missing trials and the winners, and give the models that have all of their runs."""
    store, decided = runner.store, finish_trials(runner, searchers)
    with store.locked():
        jobs = runner.submit([request for each in decided for request in each.winners()])
        winners = attach_searches(jobs, decided)
    runner.wait(jobs)
    return {
        each: TunedModel(each.model, Runs(Run(store, store.run_record(job.id)) for job in own), each.search)
        for each, own in winners.items()
        if all(job.result.exists() for job in own)
    }


def tune(
    workspace: "Workspace",
    data: "Data",
    models: Models,
    protocol: Protocol | str | None = None,
    *,
    trials: int,
    seeds: Sequence[int] = (0,),
    spaces: Mapping[Any, Mapping[str, Any]] | None = None,
    preset: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    on: Where = "local",
    progress: Listener | None = None,
) -> Tuning:
    """Give each of the `models` this many `trials` on validation, and train and test its winner over the `seeds`.

    The first seed also fixes the search. Hyperparameters that are given for a model are not searched. `spaces` maps a
    model to a search space that replaces its own. What the `workspace` already has is not done again. `data`,
    `protocol`, `preset`, `device`, `jobs`, `on` and `progress` are as for `Workspace.grid`.
    """
    split, placement = workspace.split(data, protocol), Placement.of(jobs, on)
    with running(workspace.store, placement, with_settings(models), progress) as runner:
        device = placement.checked_device(device)
        searchers = searchers_for(split, with_settings(models), trials, seeds, preset, device, spaces)
        with fixed_code():
            found = Tuning(list(finish_searches(runner, searchers).values()))
    runner.outcome.require_all(found)
    return found
