"""A study from start to end: check it, do what is missing, and write it up."""

import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from poicore.evaluation.comparison import Comparison, compare, comparison_of
from poicore.evaluation.histories import description_of
from poicore.evaluation.rows import Row, rows_of
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import running
from poicore.jobs.submission import StoredRuns
from poicore.models.descriptions import FAMILIES
from poicore.models.registry import fixed_code
from poicore.models.space import are_numbers, value_text
from poicore.report.budgets import budget_of
from poicore.report.lines import Line
from poicore.report.selection import Selection
from poicore.report.sweeps import Sweep
from poicore.report.tables.table import Table
from poicore.runs.run import Run
from poicore.store.store import Store
from poicore.study import folder as output
from poicore.study.document import MAIN_FILES, document_of
from poicore.study.file import Study, read_study
from poicore.study.plan import Plan, SplitPlan, Work, beside, plan_of, work_left, work_text
from poicore.training.progress import Listener
from poicore.tuning import tuning
from poicore.tuning.searcher import Searcher
from poicore.workspace import Workspace

_LOG = logging.getLogger(__name__)
Tuned = dict[Searcher, tuning.TunedModel]


@dataclass(frozen=True, repr=False)
class StudyReport:
    """What a study made: its `files`, its `tables` by kind, a comparison of each split in `comparisons`, and `notes`
    for its author.
    """

    work: list[Work]
    """What was left to do when it started."""
    tuned: Tuned = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    case: dict[str, Any] | None = None

    def __repr__(self) -> str:
        return f"StudyReport({len(self.files)} files, with the tables {', '.join(self.tables)})"

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore study`."""
        models = [
            {"dataset": searcher.split.dataset.name, "split": searcher.split.id, **model.to_dict()}
            for searcher, model in self.tuned.items()
        ]
        about = {"files": list(map(str, self.files)), "notes": self.notes, "case": self.case}
        return about | {"work": list(map(asdict, self.work)), "models": models}


def _comparison(store: Store, plan: Plan, part: SplitPlan, tuned: Tuned) -> Comparison:
    """A comparison of the study's own runs. One that was stored with a label takes its model's name."""
    rows, ablations = [], []
    stored = StoredRuns(store)

    def row(label: str, title: str, runs: list[Run]) -> Row:
        return Row(label, [Run(store, run.record.model_copy(update={"title": title})) for run in runs])

    for searcher in part.searchers:
        model, title, by_name = tuned[searcher], searcher.request(searcher.chosen).title, dict[str, list[Run]]()
        rows.append(
            replace(row(f"{title} ({model.model})", title, model.runs), searches=[*filter(None, [model.search])])
        )
        for removal in plan.removals(searcher):
            by_name.setdefault(removal.without, []).extend(filter(None, [stored.find(removal.request)]))
        ablations += [row(f"{model.model} w/o {name}", title, runs) for name, runs in by_name.items()]
    titles = [each.record.title for each in rows]
    rows = [replace(each, label=each.record.title) if titles.count(each.record.title) == 1 else each for each in rows]
    rows += rows_of(part.imported)
    whole = comparison_of(part.split, [run for each in rows for run in each.runs])
    return replace(whole, rows=rows, other_rows=ablations).scored_for(rows).best_by_validation()


def _selection(study: Study, plan: Plan, comparisons: list[Comparison]) -> Selection:
    """The study's rows by family, with ours last. Each is named by one of its runs."""
    rows = [row for comparison in comparisons for row in comparison.rows]
    row_of = {row.record.title if row.record.imported else row.record.model: row for row in rows}
    run_of = {model: row.runs[0].id for model, row in row_of.items()}

    def place(model: str) -> tuple[bool, int]:
        return model == plan.ours, FAMILIES.index(description_of(row_of[model].record).family)

    order = [run_of[model] for model in sorted(plan.models, key=place)]
    names = {run_of[model]: name for model, name in plan.names.items()}
    selection = Selection.of(comparisons, order, names, run_of.get(plan.ours or ""), study.metrics, study.spread)
    return replace(selection, published={n: each.published for n, each in enumerate(study.datasets) if each.published})


def _sweeps(store: Store, plan: Plan, selection: Selection) -> list[Sweep]:
    """Each sweep's runs, together with those of the results table."""
    stored, found = StoredRuns(store), dict[tuple[Line, str], dict[int, dict[str, Row]]]()
    for column, part in enumerate(plan.splits):
        rows = {row.record.model: (line, row) for line, row in selection.rows_on(column).items()}
        for searcher in part.searchers:
            line, own = rows[searcher.model]
            for key, requests in plan.swept(searcher).items():
                runs = {run.id: run for run in (*filter(None, map(stored.find, requests)), *own.runs)}
                by_value: dict[str, list[Run]] = {}
                numeric = are_numbers([run.record.settings[key] for run in runs.values()])
                for run in (
                    sorted(runs.values(), key=lambda run: run.record.settings[key]) if numeric else runs.values()
                ):
                    by_value.setdefault(value_text(run.record.settings[key]), []).append(run)
                swept = {value: Row(value, each, own.targets) for value, each in by_value.items()}
                found.setdefault((line, key), {})[column] = swept
    return [Sweep(selection, line, key, rows) for (line, key), rows in found.items()]


def _with_other_tries(workspace: Workspace, comparison: Comparison, swept: set[object]) -> Comparison:
    """A comparison whose budgets count all that the workspace has tried, since manual tuning is tuning too.

    The study's own sweeps come after the choice, so they do not count.
    """
    everything, rows = compare(workspace, comparison.split), []
    tried = [row for row in everything.rows if any(run.record.identity not in swept for run in row.runs)]
    for row in comparison.rows:
        own, whole = (budget_of(each, row) for each in (comparison, replace(everything, rows=tried, other_rows=[row])))
        rows.append(replace(row, tried_outside=whole.distinct - own.distinct) if own and whole else row)
    return replace(comparison, rows=rows)


def run_study(
    workspace: Workspace,
    file: str | Path,
    folder: str | Path | None,
    *,
    device: str = "auto",
    jobs: int | None = None,
    on: Where = "local",
    progress: Listener | None = None,
) -> StudyReport:
    """Do what the study in a `file` still lacks in a `workspace`, and write its experiments section to a `folder`.

    With no folder, it only checks the file and counts the work. Nothing is written unless every run is there.
    `device`, `jobs`, `on` and `progress` are as for `Workspace.grid`.
    """
    study, here = read_study(Path(file)), Path(file).resolve().parent
    store, placement = workspace.store, Placement.of(jobs, on)
    if folder:
        output.require_room(Path(folder), MAIN_FILES)
    plan = plan_of(workspace, study, here, placement.checked_device(device))
    _LOG.info(work_text(work := work_left(store, plan)))
    if not folder:
        return StudyReport(work)
    with running(store, placement, [beside(here, each) for each in study.all_models], progress) as runner, fixed_code():
        tuned = tuning.finish_searches(runner, plan.searchers)
        swept = [request for searcher in tuned for request in plan.sweep_requests(searcher)]
        runner.finish([*(removal.request for searcher in tuned for removal in plan.removals(searcher)), *swept])
    runner.outcome.require_all(StudyReport(work, tuned))
    _LOG.info("Making the tables and figures.")
    identities = {request.identity for request in swept}
    comparisons = [
        _with_other_tries(workspace, _comparison(store, plan, each, tuned), identities) for each in plan.splits
    ]
    selection = _selection(study, plan, comparisons)
    document = document_of(study, selection, _sweeps(store, plan, selection))
    files = output.write_files(Path(folder), document.files)
    return StudyReport(work, tuned, comparisons, document.tables, files, document.notes, document.case)
