"""A study's file, resolved: its splits, a search for each model on each, and the work that is left."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from poicore import text
from poicore.data.dataset import Dataset
from poicore.data.reading.importer import build_dataset
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.tables import open_tables
from poicore.data.split import Split
from poicore.errors import PoicoreError, some_of, worded
from poicore.evaluation.ablation import Removal, removals
from poicore.evaluation.comparison import comparison_of
from poicore.jobs.submission import StoredRuns
from poicore.models.registry import baselines_under, is_file, model_names, name_of
from poicore.runs.grid import require_within_limit, shared_settings
from poicore.runs.run import Run
from poicore.store.records import Request
from poicore.store.store import Store
from poicore.study.file import DatasetEntry, Study, in_a_study
from poicore.tuning.searcher import Searcher
from poicore.tuning.tuning import require_total_within_limit
from poicore.workspace import Workspace

_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class SplitPlan:
    """The work on one split."""

    split: Split
    searchers: list[Searcher]
    imported: list[Run]
    """Predictions from another program, which the workspace must have already."""


@dataclass(frozen=True)
class Plan:
    splits: list[SplitPlan]
    models: list[str]
    """By name, in the tables' order."""
    ours: str | None
    ablated: list[str]
    names: dict[str, str]
    sweeps: dict[str, dict[str, list[Any]]]
    """For each model, the hyperparameters to vary and their values."""

    @property
    def searchers(self) -> list[Searcher]:
        return [searcher for part in self.splits for searcher in part.searchers]

    def removals(self, searcher: Searcher) -> list[Removal]:
        """The ablations of a search's winner so far, for each seed."""
        wanted = searcher.winners() if searcher.model in self.ablated else []
        return [removal for request in wanted for removal in removals(request, searcher.split)]

    def swept(self, searcher: Searcher) -> dict[str, list[Request]]:
        """For each hyperparameter of a model's sweep, its winner so far with each value and each seed."""
        return {
            key: [searcher.request(searcher.chosen | {key: value}, seed) for value in values for seed in searcher.seeds]
            for key, values in self.sweeps.get(searcher.model, {}).items()
        }

    def sweep_requests(self, searcher: Searcher) -> list[Request]:
        """The runs that a model's sweeps need, besides those of its winner."""
        requests = {each.identity: each for own in self.swept(searcher).values() for each in own}
        winners = {each.identity for each in searcher.winners()}
        return [request for identity, request in requests.items() if identity not in winners]


def beside(folder: Path, model: str) -> str:
    """A model, with the path of its file taken from the study's folder."""
    return str(folder / Path(model).expanduser()) if is_file(model) else model


def _dataset(workspace: Workspace, entry: DatasetEntry, folder: Path) -> Dataset:
    is_there = entry.name in workspace.datasets()
    if entry.download and is_there and workspace.dataset(entry.name).report.public is None:
        _LOG.warning(
            f"The workspace's own {entry.name!r} is used, and the public {entry.download!r} is not downloaded."
        )
    elif entry.download:
        return workspace.download(entry.download, as_name=entry.name, region=entry.region, checksum=entry.checksum)
    if not entry.file:
        if not is_there and entry.name != "demo":
            known = f"It has {some_of(workspace.datasets())}. " if workspace.datasets() else ""
            raise PoicoreError(
                f'The workspace has no such dataset. {known}Add file = "..." or download = "..." to its entry.'
            )
        return workspace.dataset(entry.name) if is_there else workspace.demo()
    options = ReadOptions(**entry.model_dump(include=set(ReadOptions.__dataclass_fields__)))
    files, pois = ([folder / Path(each).expanduser() for each in own if each] for own in (entry.file, [entry.pois]))
    tables = open_tables(files, next(iter(pois), None), options)
    if not is_there:
        dataset = workspace.import_tables(tables, entry.name, options)
        _LOG.info(f"Imported {len(dataset):,} of {dataset.report.rows_read:,} rows as {entry.name}.")
        for note in dataset.report.notes:
            _LOG.info(note)
        return dataset
    if build_dataset(tables, entry.name, options).dataset.id != workspace.dataset(entry.name).id:
        raise PoicoreError("The workspace has other check-ins under that name. Choose another, or delete that dataset.")
    return workspace.dataset(entry.name)


def _split(workspace: Workspace, entry: DatasetEntry, folder: Path) -> Split:
    try:
        dataset = _dataset(workspace, entry, folder)
    except PoicoreError as error:
        raise PoicoreError(f"For the dataset {entry.name!r}: {worded(error.parts, in_a_study)}") from error
    (split := Split.of(dataset, entry.checked_protocol())).require_targets()
    return split


def _by_model(
    table: str,
    stated: Mapping[str, Any],
    trained: list[str],
    named: Mapping[str, str],
    sharing: list[str] | None = None,
) -> dict[str, dict[str, Any]]:
    """A table's values for each model. Those that name no model are for the `sharing` ones, by default all."""
    tables = {key: value for key, value in stated.items() if isinstance(value, dict)}
    shared = {key: value for key, value in stated.items() if key not in tables}
    found = {model: dict[str, Any]() for model in trained} | shared_settings(
        trained if sharing is None else sharing, shared
    )
    for model, own in tables.items():
        if named.get(model) not in found:
            raise PoicoreError(f"[{table}] has a table for {model!r}, but the study trains {some_of(trained, 30)}.")
        found[named[model]] |= own
    return found


def _sweeps(study: Study, trained: list[str], named: Mapping[str, str]) -> dict[str, dict[str, list[Any]]]:
    ours = [model for model in trained if model == named.get(study.ours or "")]
    if not ours and (shared := [key for key, value in study.sweep.items() if not isinstance(value, dict)]):
        raise PoicoreError(
            f"[sweep] varies {shared[0]} of ours, which the study does not train. Write MODEL.{shared[0]}."
        )
    sweeps = _by_model("sweep", study.sweep, trained, named, ours)
    for key, values in (pair for own in sweeps.values() for pair in own.items()):
        if not isinstance(values, list) or len(values) < 2:
            raise PoicoreError(f"[sweep] has {values!r} for {key}. Give a list of two or more values.")
    return sweeps


def _require_one_row_each(plan: Plan) -> None:
    titles = {searcher.model: searcher.request({}).title for searcher in plan.searchers}
    uses = Counter(" ".join(plan.names.get(model, titles.get(model, model)).split()) for model in plan.models)
    if twice := [name for name, count in uses.items() if count > 1]:
        raise PoicoreError(f"Two models would be called {twice[0]!r}. Give one another name, under [names].")
    for part in plan.splits:
        rows = comparison_of(part.split, part.imported).best_by_validation().rows
        if twice := [title for title, count in Counter(row.record.title for row in rows).items() if count > 1]:
            raise PoicoreError(
                f"{twice[0]} was imported in several forms on {part.split.dataset.name}, and no validation rows choose "
                "among them. Import those rows too, or keep one form."
            )


def plan_of(workspace: Workspace, study: Study, folder: Path, device: str) -> Plan:
    """Resolve a study. This imports missing datasets, and trains nothing."""
    written = {model: name_of(beside(folder, model)) for model in study.all_models}
    splits = [_split(workspace, entry, folder) for entry in study.datasets]
    if len({split.id for split in splits}) < len(splits):
        raise PoicoreError("The study has the same data twice under one protocol. Remove one.")
    labels = {record.title for record in workspace.store.run_records() if record.imported} - set(model_names())
    heuristics = {
        split.id: baselines_under(split.protocol) if study.heuristics is None else study.heuristics for split in splits
    }
    counting = [model for own in heuristics.values() for model in own]
    models = list(dict.fromkeys([*(each for each in counting if each not in written.values()), *written.values()]))
    named, trained = {model: model for model in models} | written, [each for each in models if each not in labels]
    ablated = [*filter(None, [study.ours])] if study.ablate is None else study.ablate
    for key, mentioned in {"ablate": ablated, "[names]": study.names}.items():
        if unknown := [model for model in mentioned if model not in named]:
            raise PoicoreError(f"{key} names {unknown[0]!r}, but the study's models are {some_of(models, 30)}.")
    parts = []
    for entry, split in zip(study.datasets, splits, strict=True):
        fixed, spaces = (
            [_by_model(table, getattr(each, table), trained, named) for each in (study, entry)]
            for table in ("settings", "spaces")
        )
        searchers = []
        for model in (each for each in trained if each in (*written.values(), *heuristics[split.id])):
            settings, space = (shared[model] | own[model] for shared, own in (fixed, spaces))
            searchers.append(
                Searcher.of(split, model, settings, study.trials, study.seeds, study.preset, device, space)
            )
        imported = [run for run in workspace.runs(split) if run.record.imported and run.record.title in models]
        if absent := set(models) - {*trained, *(run.record.title for run in imported)}:
            where = f"{entry.name} under {split.protocol.label}"
            raise PoicoreError(
                f"{min(absent)} has no predictions on {where}. Import them, or remove it from the study."
            )
        parts.append(SplitPlan(split, searchers, [run for run in imported if run.record.title not in trained]))
    names = {named[model]: name for model, name in study.names.items()}
    ours, sweeps = study.ours and written[study.ours], _sweeps(study, trained, named)
    plan = Plan(parts, models, ours, [named[model] for model in ablated], names, sweeps)
    require_total_within_limit(plan.searchers)
    swept = (len(each.seeds) * len(values) for each in plan.searchers for values in sweeps[each.model].values())
    require_within_limit(sum(swept), "runs in sweeps")
    _require_one_row_each(plan)
    for model in study.ablate or []:
        if not any(plan.removals(each) for each in plan.searchers if each.model == named[model]):
            raise PoicoreError(f"{model} has no mechanism to remove. Remove it from ablate.")
    return plan


@dataclass(frozen=True)
class Work:
    """How many trials and runs are missing for one model on one split."""

    dataset: str
    protocol: str
    model: str
    trials: int
    runs: int
    ablations: int
    sweeps: int


def work_left(store: Store, plan: Plan) -> list[Work]:
    stored, found = StoredRuns(store), []
    for searcher in plan.searchers:
        searcher.advance(store)
        needed = searcher.winners(), [each.request for each in plan.removals(searcher)], plan.sweep_requests(searcher)
        runs = [sum(not (searcher.is_done and stored.find(request)) for request in own) for own in needed]
        if (trials := searcher.trials_left(store)) or any(runs):
            split = searcher.split
            found.append(Work(split.dataset.label, split.protocol.label, searcher.model, trials, *runs))
    return found


def work_text(work: list[Work]) -> str:
    if not work:
        return "Every trial and run is already stored."
    table = pd.DataFrame(map(asdict, work))
    trials, runs = sum(each.trials for each in work), sum(each.runs + each.ablations + each.sweeps for each in work)
    return f"{table.to_string(index=False)}\nTo do: {text.counted(trials, 'trial')} and {text.counted(runs, 'run')}."
