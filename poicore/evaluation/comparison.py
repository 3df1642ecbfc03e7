"""All runs on one split, side by side."""

from collections import defaultdict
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
from poicore.evaluation.rows import Row, rows_of, standing_for_models
from poicore.metrics import GAINS, TITLES, metric_text
from poicore.workspace import baselines, locks
from poicore.workspace.folders import Folders
from poicore.workspace.importing import MISSING
from poicore.workspace.records import variant_notes
from poicore.workspace.run import Run
from poicore.workspace.searches import Trial, trials_in
from poicore.workspace.stored_run import covered
from poicore.workspace.workspace import Data, Workspace


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The runs on one `split` side by side, with `notes` that a reader of the table should know."""

    split: Split
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    passed_over: list[Row] = field(default_factory=list)
    """The rows that validation did not choose, and the ablations."""
    asides: list[str] = field(default_factory=list)
    """Those of the notes that are about the workspace, and have no place in a paper."""
    metrics: tuple[str, ...] = tuple(GAINS)
    """Those of its intervals, tests and table."""
    trials_folder: Path | None = None

    @cached_property
    def trials(self) -> list[Trial]:
        """All that tuning has tried on the split."""
        return trials_in(self.trials_folder) if self.trials_folder else []

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, *self.passed_over]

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
        """How many the rows are scored on."""
        return len(self._user)

    @property
    def is_on_common_targets(self) -> bool:
        return not isinstance(self.rows[0].targets, slice)

    def on_common_targets(self) -> "Comparison":
        """Every row scored on just the test targets that all of them cover."""
        common = np.flatnonzero(np.all([covered(run) for row in self.rows for run in row.runs], axis=0))
        if not len(common):
            raise PoicoreError("No test target is covered by every row. Remove a run that covers other ones.")
        total = len(self.split.targets(TEST))
        note = f"Every row is scored on the {len(common):,} of {total:,} test targets that all rows cover."
        notes = [note, *(each for each in self.notes if f"test targets {MISSING}" not in each)]
        rows, others = ([replace(row, targets=common) for row in own] for own in (self.rows, self.passed_over))
        return replace(self, rows=rows, notes=notes, passed_over=others)

    @property
    def ranked_pois(self) -> str:
        """In words."""
        is_mixed = any(row.record.trained_on for row in self.rows)
        return self.split.ranked_pois + " (or, if it was trained elsewhere, the model's own)" * is_mixed

    @property
    def footnotes(self) -> list[str]:
        records = [row.record for row in self.rows]
        told = ["† told each target's time"] * any(record.uses_target_time for record in records)
        return [f"Models read {self.split.protocol.history_text}.", *told, *variant_notes(records), *self.notes]

    def slices(self, by: str | None = None, metric: str = "mrr") -> pd.DataFrame:
        """A line for each group of test targets: slice, group, targets, and each row's `metric`.

        `by` names one slice, and None is all.
        """
        return slices.slice_table(self.split, self.rows, by, metric)

    @cached_property
    def _user(self) -> np.ndarray:
        return np.unique(self.split.dataset.user[self.split.targets(TEST)[self.rows[0].targets]], return_inverse=True)[
            1
        ]

    def user_totals(self, row: Row, metrics: Sequence[str] = ()) -> np.ndarray:
        """[users, metrics]"""
        return statistics.user_totals(row.ranks, self._user, metrics or self.metrics)

    @cached_property
    def _totals(self) -> dict[str, np.ndarray]:
        return {row.label: self.user_totals(row) for row in self.rows}

    @cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """For each row's label and each metric, the 95% interval from resampling users."""
        bounds = statistics.bootstrap_intervals(np.hstack(list(self._totals.values())), np.bincount(self._user))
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
        """For each metric that both rows give exactly: the lead of the `first` over the `second`, its 95% interval, and
        the p-value.

        Rows go by label or by run id.
        """
        differences = self._totals[self.row(first).label] - self._totals[self.row(second).label]
        low, high = statistics.bootstrap_intervals(differences, np.bincount(self._user))
        lead, p = differences.sum(axis=0) / len(self._user), statistics.sign_flip_p(differences)
        test = pd.DataFrame({"difference": lead, "low": low, "high": high, "p": p}, index=list(self.metrics))
        rows = self.row(first), self.row(second)
        return test.drop([name for name in self.metrics if any(row.is_lower_bound(name) for row in rows)])

    def best_by_validation(self) -> "Comparison":
        """Of each model's rows, only that with the best validation MRR. An ablation never stands for its model."""
        rivals = defaultdict(list)
        for row in standing_for_models(self.rows):
            rivals[row.rivalry].append(row)
        kept = []
        for group in rivals.values():
            validated = [row for row in group if row.validation_metrics]
            kept += [max(validated, key=lambda row: row.validation_metrics["mrr"])] if validated else group
        return replace(self, rows=kept, passed_over=[row for row in self.all_rows if row not in kept])

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore compare`."""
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
                "trained_on": row.record.trained_on and row.record.trained_on.dataset,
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
        """One line a row, with each metric's mean, interval and spread."""
        lines = []
        for row in self.rows:
            line: dict[str, Any] = {"dataset": self.split.dataset.name, "split": self.split.id, "model": row.label}
            line |= {"runs": len(row.runs), "uses_target_time": row.record.uses_target_time}
            line |= {name: row.value(name) for name in self.metrics}
            for name, (low, high) in self.intervals[row.label].items():
                line |= {f"{name} low": low, f"{name} high": high, f"{name} sd": row.deviation(name)}
            line |= {
                "validation mrr": row.validation_metrics.get("mrr"),
                "validation_targets": row.record.validation_targets,
            }
            line["train_seconds"] = row.train_seconds
            line["lower_bounds"] = " ".join(filter(row.is_lower_bound, self.metrics))
            line["trained_on"] = row.record.origin.dataset
            line |= {"coverage": row.record.coverage, "seen_targets": row.record.seen_targets}
            lines.append(line | {"history": self.split.protocol.history})
        return pd.DataFrame(lines)


def _own_notes(rows: list[Row], known: list[str]) -> list[str]:
    """Of the runs that were not trained on this split, each note once, with the rows that it is about."""
    about = defaultdict(list)
    for row in rows:
        for note in [] if row.record.is_trained_here else row.record.notes:
            about[note].append(row.label)
    return [f"{text.listed(labels)}: {note}" for note, labels in about.items() if note not in known]


def comparison_of(split: Split, runs: list[Run], faults: Sequence[str] = ()) -> Comparison:
    """Of just these runs. `faults` say what is wrong with any that could not be read."""
    has_training, asides = split.statistics["train_targets"] > 0, list(faults)
    notes = split.warnings(has_training) + asides
    notes += [] if has_training else ["This split has no training target, so it has no baselines."]
    for library in ("poicore", "torch"):
        used = sorted({run.record.versions.get(library, "?") for run in runs if not run.record.imported})
        if len(used) > 1:
            notes.append(f"These runs come from different versions of {library}: {', '.join(used)}.")
    rows = rows_of(runs)
    standing = {run.id for row in rows for run in row.runs}
    if repeats := [run.id for run in runs if run.id not in standing and (run.record.settings or run.record.imported)]:
        asides.append(f"Left out, because a later run has the same model, settings and seed: {', '.join(repeats)}.")
        notes.append(asides[-1])
    return Comparison(split, rows, notes + _own_notes(rows, notes), asides=asides)


def compare(
    workspace: Workspace, data: Data, protocol: Protocol | str | None = None, *, common_targets: bool = False
) -> Comparison:
    """The runs of a `workspace` on `data` under a `protocol`. Baselines that it lacks are worked out and stored.

    With `common_targets`, every row is scored on just the test targets that all rows cover.
    """
    split = workspace.split(data, protocol)
    if workspace.missing_baselines(split):
        # Another comparison may be working them out.
        with locks.holding(workspace.home / ".baselines.lock"):
            for model in workspace.missing_baselines(split):
                workspace.train(split, model, device="cpu")
    runs, faults = baselines.readable(workspace.runs(split))
    if not runs:
        split.require_targets()
    comparison = replace(
        comparison_of(split, runs, faults), trials_folder=Folders(workspace.home).trials_folder(split.id)
    )
    return comparison.on_common_targets() if common_targets else comparison
