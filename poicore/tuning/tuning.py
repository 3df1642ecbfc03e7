"""Tuning several models with the same number of trials each, and then training and testing the winners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from poicore import text
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import Outcome, Runner, Teller, running, stored_run
from poicore.models.config import settings_text
from poicore.models.registry import name_of
from poicore.runs.run import Run, Runs
from poicore.store.records import Request
from poicore.store.searches import Search, keep_search
from poicore.store.store import Store
from poicore.training.progress import Listener
from poicore.workspace import Data, Models, Workspace, with_settings

if TYPE_CHECKING:
    from poicore.tuning.searcher import Searcher


@dataclass(frozen=True)
class TunedModel:
    """A `model` after its `trials`: the winning `settings`, their `validation_mrr`, and their `runs`."""

    model: str
    runs: Runs
    search: Search | None
    """None if there was nothing to choose."""

    @property
    def trials(self) -> int:
        """How many settings were tried."""
        return len(self.search.trials) if self.search else int(bool(self.settings))

    @property
    def settings(self) -> dict[str, Any]:
        """All of the winner's."""
        return self.runs[0].record.settings

    @property
    def validation_mrr(self) -> float | None:
        """That of the winning trial."""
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

    def _repr_html_(self) -> str:
        return text.html_table(self.table())


def searchers_for(
    split: Split, models: Models, trials: int, seeds: Sequence[int], preset: str | None, device: str
) -> list["Searcher"]:
    from poicore.tuning.searcher import Searcher

    named = {name_of(model): settings for model, settings in with_settings(models).items()}
    return [Searcher.of(split, model, settings, trials, seeds, preset, device) for model, settings in named.items()]


def trials_ended(store: Store, searchers: Sequence["Searcher"]) -> tuple[int, int]:
    """And how many there are in all."""
    total = sum(each.budget for each in searchers)
    return total - sum(each.trials_left(store) for each in searchers), total


def _tell_of_failures(searcher: "Searcher", tell: Teller) -> None:
    for number, trial in enumerate(searcher.trials, 1):
        if trial.error:
            tried = settings_text({key: trial.settings[key] for key in searcher.space})
            tell(f"Trial {number} of {searcher.model} ({tried}) failed, and counts as tried. {trial.error}")


def _gather(store: Store, winners: dict["Searcher", list[Request]], tuned: dict["Searcher", TunedModel]) -> None:
    """A winner's run gets its search as soon as it is stored, or a table would take it for untuned."""
    records = store.run_records()
    for searcher in winners.keys() - tuned.keys():
        runs: list[Run] = list(filter(None, (stored_run(store, request, records) for request in winners[searcher])))
        if search := searcher.search:
            with store.locked():
                for run in runs:
                    keep_search(store.require_run(run.id), search)
        if len(runs) == len(winners[searcher]):
            tuned[searcher] = TunedModel(searcher.model, Runs(runs), search)


def finish_searches(
    runner: Runner,
    searchers: Sequence["Searcher"],
    listener: Listener | None = None,
    tell: Teller = lambda line: None,
    waits: bool = True,
) -> tuple[dict["Searcher", TunedModel], Outcome]:
    """Do the trials and runs that are missing. A search that cannot go on stops no other."""
    store, going, whole = runner.store, list(searchers), Outcome()
    while wanted := [request for each in going for request in each.advance(store)]:
        tell("Tuning: {} of {} trials have ended.".format(*trials_ended(store, searchers)))
        whole.add(runner.finish(wanted, listener, tell, waits))
        going = [each for each in going if not each.missing(store)]
    winners = {}
    for each in going:
        _tell_of_failures(each, tell)
        if each.trials and all(trial.error for trial in each.trials):
            whole.failures.append((f"Every trial of {each.model} failed. {each.trials[0].error}",))
        else:
            winners[each] = each.winners()
    tuned: dict[Searcher, TunedModel] = {}

    def tell_and_gather(line: str) -> None:
        tell(line)
        _gather(store, winners, tuned)

    requests = [request for own in winners.values() for request in own]
    whole.add(runner.finish(requests, listener, tell_and_gather, waits))
    _gather(store, winners, tuned)
    return {each: tuned[each] for each in winners if each in tuned}, whole


def tune(
    workspace: Workspace,
    data: Data,
    models: Models,
    protocol: Protocol | str | None = None,
    *,
    trials: int,
    seeds: Sequence[int] = (0,),
    preset: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    on: Where = "local",
    progress: Listener | None = None,
) -> Tuning:
    """Give each of the `models` this many `trials` on validation, and train and test its winner over the `seeds`.

    The first seed also fixes the search. Settings that are given for a model are not searched. What the `workspace` has
    already is not done again. `data`, `protocol`, `preset`, `device`, `jobs`, `on` and `progress` are as for
    `Workspace.grid`.
    """
    split, placement = workspace.split(data, protocol), Placement.of(jobs, on)
    with running(Store(workspace.home), placement, with_settings(models)) as runner:
        searchers = searchers_for(split, models, trials, seeds, preset, placement.checked_device(device))
        tuned, outcome = finish_searches(runner, searchers, progress)
    outcome.require_all()
    return Tuning(list(tuned.values()))
