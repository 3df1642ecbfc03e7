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
from poicore.evaluation.rows import Row, has_seeds, rows_of, standing_for_models
from poicore.exchange.predictions import MISSING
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
    notes: list[str] = field(default_factory=list)
    passed_over: list[Row] = field(default_factory=list)
    """The rows that validation did not choose, and the ablations."""
    asides: list[str] = field(default_factory=list)
    """Those of the notes that are about the workspace, and have no place in a paper."""
    metrics: tuple[str, ...] = tuple(GAINS)
    """Those of its intervals, tests and table."""
    trials_folder: Path | None = None
    common: np.ndarray | None = None
    """If they were asked for, which test targets every row covers."""
    targets_note: str = ""
    """The note that says which test targets are scored, if not all are."""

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
    def has_seeds(self) -> bool:
        return has_seeds(self.rows)

    def scored_for(self, shown: Sequence[Row]) -> "Comparison":
        """For a table or a test of the `shown` rows: every row, on the test targets that none of those skips."""
        total = len(self.split.targets(TEST))
        scored = scored_by_all((run for row in shown for run in row.runs), total)
        scored &= True if self.common is None else self.common
        if not scored.any():
            raise PoicoreError("No test target is covered by every row. Remove a run that covers other ones.")
        skipping = [row.label for row in shown if any(run.record.skipped_targets for run in row.runs)]
        which = f"{text.listed(skipping)} can be scored on" if self.common is None else "all rows cover"
        note = f"Every row is scored on the {scored.sum():,} of {total:,} test targets that {which}."
        note, targets = ("", slice(None)) if scored.all() else (note, np.flatnonzero(scored))
        if note == self.targets_note == "":
            return self
        rows, others = ([replace(row, targets=targets) for row in own] for own in (self.rows, self.passed_over))
        notes = [*filter(None, [note]), *(each for each in self.notes if each != self.targets_note)]
        return replace(self, rows=rows, passed_over=others, notes=notes, targets_note=note)

    def on_common_targets(self) -> "Comparison":
        """Every row scored on just the test targets that all of them cover."""
        common = np.all([run.covered() for row in self.rows for run in row.runs], axis=0)
        notes = [each for each in self.notes if f"test targets {MISSING}" not in each]
        return replace(self, common=common, notes=notes).scored_for(self.rows)

    @property
    def ranked_pois(self) -> str:
        """In words."""
        is_mixed = any(row.record.holds_source_model for row in self.rows)
        return self.split.ranked_pois + " (or, if it was trained elsewhere, the model's own)" * is_mixed

    @property
    def footnotes(self) -> list[str]:
        records = [row.record for row in self.rows]
        told = ["† is given the time of the next check-in, which the other rows are not."] * any(
            record.uses_target_time for record in records
        )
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

    def estimate(self, row: Row, metrics: Sequence[str] = ()) -> statistics.Estimate:
        return statistics.Estimate.of(row.ranks, self._user, metrics or self.metrics)

    @cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """For each row's label and each metric, the 95% interval over users and seeds."""
        bounds = statistics.Estimate.joined(list(map(self.estimate, self.rows))).intervals().clip(0, 1)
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
        pair = self.scored_for([self.row(first), self.row(second)])
        rows = pair.row(first), pair.row(second)
        lead = pair.estimate(rows[0]) - pair.estimate(rows[1])
        low, high = lead.intervals()
        columns = {"difference": lead.means, "low": low, "high": high, "p": lead.p_values()}
        test = pd.DataFrame(columns, index=list(self.metrics))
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
        return replace(self, rows=kept, passed_over=[row for row in self.all_rows if row not in kept]).scored_for(kept)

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
            line["trained_on"] = row.record.training_sets[0].dataset
            line |= {"coverage": row.record.coverage, "seen_targets": row.record.seen_targets}
            lines.append(line | {"history": self.split.protocol.history})
        return pd.DataFrame(lines)


def _own_notes(rows: list[Row], known: list[str]) -> list[str]:
    """Of the runs that were not trained on this split, each note once, with the rows or seeds that it is about."""
    about = defaultdict(list)
    for row in rows:
        for note in dict.fromkeys(
            note for run in row.runs if not row.record.is_trained_here for note in run.record.notes
        ):
            seeds = [str(run.record.seed) for run in row.runs if note in run.record.notes]
            some = f" with seed{'s' * (len(seeds) > 1)} {text.listed(seeds)}" * (len(seeds) < len(row.runs))
            about[note].append(row.label + some)
    return [f"{text.listed(labels)}: {note}" for note, labels in about.items() if note not in known]


def _sharing_targets(rows: list[Row], count: int) -> tuple[list[Row], list[str]]:
    """The rows that can be compared, and the labels of those whose targets later rows all skip."""
    kept: list[Row] = []
    for row in sorted(rows, key=lambda row: row.record.created, reverse=True):
        if scored_by_all((run for each in (*kept, row) for run in each.runs), count).any():
            kept.append(row)
    return [row for row in rows if row in kept], [row.label for row in rows if row not in kept]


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
    rows, apart = _sharing_targets(rows, len(split.targets(TEST)))
    if apart:
        asides.append(f"Left out, for want of test targets in common with later runs: {text.listed(apart)}.")
        notes.append(asides[-1])
    if repeats := [run.id for run in runs if run.id not in standing and (run.record.settings or run.record.imported)]:
        asides.append(f"Left out, because a later run has the same model, settings and seed: {', '.join(repeats)}.")
        notes.append(asides[-1])
    return Comparison(split, rows, notes + _own_notes(rows, notes), asides=asides).scored_for(rows)


def compare(
    workspace: Workspace, data: Data, protocol: Protocol | str | None = None, *, common_targets: bool = False
) -> Comparison:
    """The runs of a `workspace` on `data` under a `protocol`. Baselines that it lacks are worked out and stored.

    With `common_targets`, every row is scored on just the test targets that all rows cover.
    """
    split = workspace.split(data, protocol)
    if missing := baselines.requests_for(split, workspace.runs(split)):
        ensure_now(workspace.store, missing, split)
    runs, faults = baselines.readable(workspace.runs(split))
    if not runs:
        split.require_targets()
    comparison = replace(
        comparison_of(split, runs, faults), trials_folder=Folders(workspace.home).trials_folder(split.id)
    )
    return comparison.on_common_targets() if common_targets else comparison
