"""A study from start to end: check it, do what is missing, and write it up."""

import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from poicore.evaluation.comparison import Comparison, compare, comparison_of
from poicore.evaluation.rows import Row, rows_of
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import running
from poicore.jobs.submission import StoredRuns
from poicore.report.budgets import budget_of
from poicore.report.tables.table import Table
from poicore.runs.run import Run
from poicore.store.store import Store
from poicore.study import folder as output
from poicore.study.document import MAIN_FILES, document_of
from poicore.study.file import read_study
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


def _choice(plan: Plan, comparisons: list[Comparison]) -> dict[str, Any]:
    """The tables' rows, each by one of its runs."""
    rows = [row for comparison in comparisons for row in comparison.rows]
    run_of = {row.record.title if row.record.imported else row.record.model: row.runs[0].id for row in rows}
    names = {run_of[model]: name for model, name in plan.names.items()}
    return {"rows": [run_of[model] for model in plan.models], "names": names, "ours": run_of.get(plan.ours or "")}


def _with_other_tries(workspace: Workspace, comparison: Comparison) -> Comparison:
    """A comparison whose budgets count all that the workspace has tried, since manual tuning is tuning too."""
    everything, rows = compare(workspace, comparison.split), []
    for row in comparison.rows:
        own, whole = (budget_of(each, row) for each in (comparison, replace(everything, other_rows=[row])))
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
    with running(store, placement, [beside(here, model) for model in study.all_models], progress) as runner:
        tuned = tuning.finish_searches(runner, plan.searchers)
        runner.finish([removal.request for searcher in tuned for removal in plan.removals(searcher)])
    runner.outcome.require_all(StudyReport(work, tuned))
    _LOG.info("Making the tables and figures.")
    comparisons = [_with_other_tries(workspace, _comparison(store, plan, each, tuned)) for each in plan.splits]
    document = document_of(study, comparisons, _choice(plan, comparisons))
    files = output.write_files(Path(folder), document.files)
    return StudyReport(work, tuned, comparisons, document.tables, files, document.notes, document.case)
