"""The comparison of all runs on one split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.dataset import TEST
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError, some_of
from poicore.evaluation import slices, statistics
from poicore.evaluation.histories import history_read, history_sentences
from poicore.evaluation.rows import Row, has_seeds, rows_of, without_ablations
from poicore.jobs.submission import ensure_now
from poicore.metrics import GAINS, TITLES, metric_text
from poicore.runs import baselines
from poicore.runs.run import Run, scored_by_all
from poicore.store.folders import Folders
from poicore.store.records import variant_notes
from poicore.store.searches import Trial, trials_in
from poicore.workspace import Data, Workspace


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The runs on one `split` side by side, with `notes` that a reader of the table should know."""

    split: Split
    rows: list[Row]
    other_rows: list[Row] = field(default_factory=list)
    """The rows that validation did not choose, and the ablations."""
    workspace_notes: list[str] = field(default_factory=list)
    """The notes that are about the workspace, and do not belong in a paper."""
    metrics: tuple[str, ...] = tuple(GAINS)
    """The metrics of the intervals, tests and table."""
    trials_folder: Path | None = None
    common: np.ndarray | None = None
    """After `on_common_targets`, whether every row covers each test target."""
    targets_note: str = ""
    """The note that says which test targets are scored, if not all are."""

    def notes_on(self, rows: Sequence[Row]) -> list[str]:
        """Return the notes on the split and on these rows."""
        has_training = self.split.statistics["train_targets"] > 0
        notes = self.split.warnings(has_training)
        if not has_training:
            notes.append("This split has no training target, so it has no baselines.")
        records = [run.record for row in rows for run in row.runs if not run.record.imported]
        for library in ("poicore", "torch"):
            if len(used := sorted({record.versions.get(library, "?") for record in records})) > 1:
                notes.append(f"These runs come from different versions of {library}: {', '.join(used)}.")
        own = _run_notes(rows, notes)
        # On common targets, those that an imported file lacks are not scored.
        return notes + [note for note in own if self.common is None or "missing from the file" not in note]

    @property
    def notes(self) -> list[str]:
        """What a reader of the table should know."""
        return [*filter(None, [self.targets_note]), *self.notes_on(self.rows), *self.workspace_notes]

    @cached_property
    def trials(self) -> list[Trial]:
        """Every tuning trial on the split."""
        return trials_in(self.trials_folder) if self.trials_folder else []

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, *self.other_rows]

    @property
    def _title(self) -> str:
        return f"{self.split.dataset.label} under {self.split.protocol.label}"

    def _shown(self) -> tuple[pd.DataFrame, list[str]]:
        lines = [
            {"model": row.record.marked(row.label), "runs": len(row.runs)}
            | {title: row.metric_text(name) for name, title in TITLES.items()}
            | {"MRR, 95%": self.interval_text(row, "mrr")}
            for row in self.rows
        ]
        return pd.DataFrame(lines), self.footnotes

    def __repr__(self) -> str:
        table, notes = self._shown()
        return "\n".join([self._title, table.to_string(index=False), *notes])

    def _repr_html_(self) -> str:
        return text.html_table(*self._shown(), self._title)

    @property
    def test_targets(self) -> int:
        """The number of test targets on which the rows are scored."""
        return len(self._user)

    @property
    def has_seeds(self) -> bool:
        return has_seeds(self.rows)

    def scored_for(self, shown: Sequence[Row]) -> "Comparison":
        """Score every row on the test targets that none of the `shown` rows skips."""
        total = len(self.split.targets(TEST))
        scored = scored_by_all((run for row in shown for run in row.runs), total)
        if self.common is not None:
            scored &= self.common
        if not scored.any():
            raise PoicoreError("No test target is covered by every row. Remove a run that covers other ones.")
        if scored.all() and not self.targets_note:
            return self
        skipping = [row.label for row in shown if any(run.record.skipped_targets for run in row.runs)]
        which = f"{text.listed(skipping)} can be scored on" if self.common is None else "all rows cover"
        note = (
            ""
            if scored.all()
            else f"Every row is scored on the {scored.sum():,} of {total:,} test targets that {which}."
        )
        targets = np.flatnonzero(scored) if note else slice(None)
        rows, others = ([replace(row, targets=targets) for row in own] for own in (self.rows, self.other_rows))
        return replace(self, rows=rows, other_rows=others, targets_note=note)

    def on_common_targets(self) -> "Comparison":
        """Score every row on only the test targets that all rows cover."""
        common = np.all([run.covered() for row in self.rows for run in row.runs], axis=0)
        return replace(self, common=common).scored_for(self.rows)

    @property
    def history_notes(self) -> list[str]:
        """What a history is on this split, and how much of it each model reads."""
        # A model's rows go by its title, unless they read different check-ins.
        kinds = Counter(title for title, _ in {(row.record.title, history_read(row.record)) for row in self.rows})
        named = ((row.label if kinds[row.record.title] > 1 else row.record.title, row.record) for row in self.rows)
        readers = history_sentences(named)
        return [f"A history is {self.split.protocol.history_text}.", *readers]

    @property
    def footnotes(self) -> list[str]:
        records = [row.record for row in self.rows]
        notes = self.history_notes
        if any(record.uses_target_time for record in records):
            notes.append("† is given the time of the next check-in.")
        return [*notes, *variant_notes(records), *self.notes]

    def slices(self, by: str | None = None, metric: str = "mrr") -> pd.DataFrame:
        """Return each row's `metric` within groups of test targets, after the columns slice, group and targets.

        `by` names one slice. By default, every slice is included.
        """
        return slices.slice_table(self.split, self.rows, by, metric)

    @cached_property
    def _user(self) -> np.ndarray:
        """The user of each scored target, numbered from 0."""
        targets = self.split.targets(TEST)[self.rows[0].targets]
        return np.unique(self.split.dataset.user[targets], return_inverse=True)[1]

    def estimate(self, row: Row, metrics: Sequence[str] = ()) -> statistics.Estimate:
        return statistics.Estimate.of_values(list(map(row.values, metrics or self.metrics)), self._user)

    @cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """For each row's label and each metric, the 95% interval over users and seeds."""
        bounds = statistics.Estimate.joined(list(map(self.estimate, self.rows))).intervals()
        bounds = bounds.clip(0, [np.inf if name == "logloss" else 1 for name in self.metrics] * len(self.rows))
        by_row = bounds.T.reshape(len(self.rows), len(self.metrics), 2).tolist()
        return {
            row.label: dict(zip(self.metrics, own, strict=True)) for row, own in zip(self.rows, by_row, strict=True)
        }

    def interval_text(self, row: Row, metric: str) -> str:
        ends = self.intervals[row.label][metric]
        return " to ".join(metric_text(end, row.is_lower_bound(metric), 3) for end in ends)

    def row(self, label: str) -> Row:
        for row in self.rows:
            if label in (row.label, *(run.id for run in row.runs)):
                return row
        raise PoicoreError(f"No row is called {label!r}. The rows are {some_of(row.label for row in self.rows)}.")

    def paired_test(self, first: str, second: str) -> pd.DataFrame:
        """Test the `first` row against the `second`. Each is given by its label or by a run's id.

        The result has the difference, its 95% interval and the p-value for each metric that is not a lower bound.
        """
        pair = self.scored_for([self.row(first), self.row(second)])
        rows = pair.row(first), pair.row(second)
        difference = pair.estimate(rows[0]) - pair.estimate(rows[1])
        low, high = difference.intervals()
        columns = {"difference": difference.means, "low": low, "high": high, "p": difference.p_values()}
        test = pd.DataFrame(columns, index=list(self.metrics))
        return test.drop([name for name in self.metrics if any(row.is_lower_bound(name) for row in rows)])

    def best_by_validation(self) -> "Comparison":
        """Keep each model's row with the best validation MRR. An ablation is never chosen over the full model."""
        candidates = defaultdict(list)
        for row in without_ablations(self.rows):
            candidates[row.selection_key].append(row)
        kept = []
        for group in candidates.values():
            validated = [row for row in group if row.validation_metrics]
            kept += [max(validated, key=lambda row: row.validation_metrics["mrr"])] if validated else group
        return replace(self, rows=kept, other_rows=[row for row in self.all_rows if row not in kept]).scored_for(kept)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of `poicore compare`."""
        rows = [
            {
                "model": row.record.model,
                "label": row.label,
                "runs": [run.id for run in row.runs],
                "seeds": [run.record.seed for run in row.runs],
                "metrics": row.metrics,
                "intervals": self.intervals[row.label],
                "spread": row.spread,
                "lower_bounds": row.lower_bounds,
                "validation_metrics": row.validation_metrics,
                "validation_targets": row.record.validation_targets,
                "measures": row.measures,
                "train_seconds": row.train_seconds,
                "uses_target_time": row.record.uses_target_time,
                "settings": row.record.settings,
                "departures": row.record.departures,
                "variant_of": row.record.variant_of,
                "trained_on": row.record.applied and row.record.applied.sources[0].dataset,
                "fit": row.record.applied and row.record.applied.fit,
                "coverage": row.record.coverage,
                "code": row.record.code,
                "seen_targets": row.record.seen_targets,
            }
            for row in self.rows
        ]
        about = {"dataset": self.split.dataset.name, "split": self.split.id, "protocol": self.split.protocol.label}
        about["history"] = self.split.protocol.history
        return about | {"test_targets": len(self._user), "rows": rows, "notes": self.notes}

    def table(self) -> pd.DataFrame:
        """Return each row's metrics, with their intervals and standard deviations."""
        lines = []
        for row in self.rows:
            line: dict[str, Any] = {"dataset": self.split.dataset.name, "split": self.split.id, "model": row.label}
            line |= {"runs": len(row.runs), "uses_target_time": row.record.uses_target_time}
            line |= {name: row.value(name) for name in self.metrics}
            for name, (low, high) in self.intervals[row.label].items():
                line |= {f"{name} low": low, f"{name} high": high, f"{name} sd": row.deviation(name)}
            line["validation mrr"] = row.validation_metrics.get("mrr")
            line["validation_targets"] = row.record.validation_targets
            line["train_seconds"] = row.train_seconds
            line["lower_bounds"] = " ".join(filter(row.is_lower_bound, self.metrics))
            line["trained_on"] = row.record.training_sets[0].dataset
            line |= {"coverage": row.record.coverage, "seen_targets": row.record.seen_targets}
            lines.append(line | {"history": self.split.protocol.history})
        return pd.DataFrame(lines)


def _run_notes(rows: Sequence[Row], known: list[str]) -> list[str]:
    """Collect the notes of imported and applied runs, each with the rows or seeds to which it applies."""
    subjects = defaultdict(list)
    for row in (row for row in rows if not row.record.is_trained_here):
        for note in dict.fromkeys(note for run in row.runs for note in run.record.notes):
            seeds = [str(run.record.seed) for run in row.runs if note in run.record.notes]
            which = f" with {'seeds' if len(seeds) > 1 else 'seed'} {text.listed(seeds)}"
            subjects[note].append(row.label + which if len(seeds) < len(row.runs) else row.label)
    return [f"{text.listed(labels)}: {note}" for note, labels in subjects.items() if note not in known]


def _comparable(rows: list[Row], targets: int) -> list[Row]:
    """Return the rows that have a test target in common. Later rows take precedence."""
    kept: list[Row] = []
    for row in sorted(rows, key=lambda row: row.record.created, reverse=True):
        if scored_by_all((run for each in (*kept, row) for run in each.runs), targets).any():
            kept.append(row)
    return [row for row in rows if row in kept]


def comparison_of(split: Split, runs: list[Run], faults: Sequence[str] = ()) -> Comparison:
    """Compare the given runs. `faults` describe any runs that could not be read."""
    every = rows_of(runs)
    rows = _comparable(every, len(split.targets(TEST)))
    left_out = list(faults)
    if apart := [row.label for row in every if row not in rows]:
        left_out.append(f"Left out, because they share no test target with later runs: {text.listed(apart)}.")
    in_rows = {run.id for row in every for run in row.runs}
    if repeats := [run.id for run in runs if run.id not in in_rows and (run.record.settings or run.record.imported)]:
        left_out.append(f"Left out, because a later run has the same model, settings and seed: {', '.join(repeats)}.")
    return Comparison(split, rows, workspace_notes=left_out).scored_for(rows)


def compare(
    workspace: Workspace, data: Data, protocol: Protocol | str | None = None, *, common_targets: bool = False
) -> Comparison:
    """Compare the runs of a `workspace` on `data` under a `protocol`. Missing baselines are computed and stored.

    With `common_targets`, every row is scored on just the test targets that all rows cover.
    """
    split = workspace.split(data, protocol)
    if missing := baselines.requests_for(split, workspace.runs(split)):
        ensure_now(workspace.store, missing, split)
    runs, faults = baselines.readable(workspace.runs(split))
    if not runs:
        split.require_targets()
    trials_folder = Folders(workspace.home).trials_folder(split.id)
    comparison = replace(comparison_of(split, runs, faults), trials_folder=trials_folder)
    return comparison.on_common_targets() if common_targets else comparison
