"""All runs on one split, side by side."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.dataset import TEST
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError, some_of
from poicore.evaluation import slices, statistics
from poicore.metrics import GAINS, TITLES, metric_text, metrics_of
from poicore.models.config import setting_text, settings_text
from poicore.models.registry import UNTRAINED_BASELINES, model_names
from poicore.workspace import baselines, locks
from poicore.workspace.importing import MISSING
from poicore.workspace.records import RunRecord, variant_notes
from poicore.workspace.run import Run
from poicore.workspace.stored_run import covered, stored_ranks, trained_with
from poicore.workspace.workspace import Data, Workspace

SIGNIFICANT = 0.05


def _mean_of(values: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in values if key in each])) for key in values[0]}


@dataclass(frozen=True, eq=False)
class Row:
    """One model with one choice of settings, over its seeds."""

    label: str
    runs: list[Run]
    targets: np.ndarray | slice = field(default_factory=lambda: slice(None))
    """Which of the test targets it is scored on."""

    @property
    def record(self) -> RunRecord:
        return self.runs[0].record

    @cached_property
    def ranks(self) -> np.ndarray:
        """[runs, test targets]"""
        return np.stack([stored_ranks(run) for run in self.runs])[:, self.targets]

    @cached_property
    def _by_run(self) -> list[dict[str, float]]:
        return (
            [run.metrics for run in self.runs] if isinstance(self.targets, slice) else list(map(metrics_of, self.ranks))
        )

    @cached_property
    def metrics(self) -> dict[str, float]:
        return _mean_of(self._by_run)

    @cached_property
    def validation_metrics(self) -> dict[str, float]:
        return _mean_of([run.validation_metrics for run in self.runs if run.validation_metrics] or [{}])

    @property
    def spread(self) -> dict[str, float]:
        """The standard deviation over seeds, if there are several."""
        several = GAINS if len(self.runs) > 1 else {}
        return {name: float(np.std([own[name] for own in self._by_run], ddof=1)) for name in several}

    @property
    def lower_bounds(self) -> list[str]:
        return [name for name in GAINS if any(name in run.record.lower_bounds for run in self.runs)]

    def metric_text(self, name: str) -> str:
        return metric_text(self.metrics[name], name in self.lower_bounds)

    @property
    def train_seconds(self) -> float | None:
        known = [run.record.train_seconds for run in self.runs if run.record.train_seconds is not None]
        return float(np.mean(known)) if known else None

    @property
    def measures(self) -> dict[str, float]:
        return _mean_of([run.record.measures for run in self.runs])


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The runs on one `split` side by side, with `notes` that a reader of the table should know."""

    split: Split
    rows: list[Row]
    notes: list[str] = field(default_factory=list)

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
        return Comparison(self.split, [replace(row, targets=common) for row in self.rows], notes)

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

    @cached_property
    def _totals(self) -> dict[str, np.ndarray]:
        return {row.label: statistics.user_totals(row.ranks, self._user) for row in self.rows}

    @cached_property
    def intervals(self) -> dict[str, dict[str, list[float]]]:
        """For each row's label and each metric, the 95% interval from resampling users."""
        bounds = statistics.bootstrap_intervals(np.hstack(list(self._totals.values())), np.bincount(self._user))
        by_row = bounds.T.reshape(len(self.rows), len(GAINS), 2).tolist()
        return {row.label: dict(zip(GAINS, own, strict=True)) for row, own in zip(self.rows, by_row, strict=True)}

    def interval_text(self, row: Row, metric: str) -> str:
        ends = self.intervals[row.label][metric]
        return " to ".join(metric_text(end, metric in row.lower_bounds, 3) for end in ends)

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
        test = pd.DataFrame({"difference": lead, "low": low, "high": high, "p": p}, index=list(GAINS))
        return test.drop([*self.row(first).lower_bounds, *self.row(second).lower_bounds])

    @cached_property
    def significant_leads(self) -> dict[str, str]:
        """For each metric whose best row beats the next exact one at p < 0.05, that row's label.

        A lead over a lower bound proves nothing, so such a row is never the one to beat.
        """
        best_rows, leads = {}, []
        for column, name in enumerate(GAINS):
            best, *others = sorted(self.rows, key=lambda row: -row.metrics[name])
            if second := next((row for row in others if name not in row.lower_bounds), None):
                best_rows[name] = best.label
                leads.append((self._totals[best.label] - self._totals[second.label])[:, column])
        p_values = statistics.sign_flip_p(np.column_stack(leads)) if leads else np.empty(0)
        return {name: label for (name, label), p in zip(best_rows.items(), p_values, strict=True) if p < SIGNIFICANT}

    def best_by_validation(self) -> "Comparison":
        """Of each model's rows, only that with the best validation MRR."""
        rivals = defaultdict(list)
        for row in self.rows:
            rivals[row.record.model, row.record.uses_target_time, row.record.imported, row.record.weights_from].append(
                row
            )
        kept = []
        for group in rivals.values():
            validated = [row for row in group if row.validation_metrics]
            kept += [max(validated, key=lambda row: row.validation_metrics["mrr"])] if validated else group
        return Comparison(self.split, kept, self.notes)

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
            line |= {"runs": len(row.runs), "uses_target_time": row.record.uses_target_time, **row.metrics}
            for name, (low, high) in self.intervals[row.label].items():
                line |= {f"{name} low": low, f"{name} high": high, f"{name} sd": row.spread.get(name)}
            line |= {
                "validation mrr": row.validation_metrics.get("mrr"),
                "validation_targets": row.record.validation_targets,
            }
            line["train_seconds"] = row.train_seconds
            line |= {"lower_bounds": " ".join(row.lower_bounds), "trained_on": row.record.origin.dataset}
            line |= {"coverage": row.record.coverage, "seen_targets": row.record.seen_targets}
            lines.append(line | {"history": self.split.protocol.history})
        return pd.DataFrame(lines)


def _label(record: RunRecord, siblings: list[RunRecord]) -> str:
    """The model's title, and the changes from its defaults that tell this row from the model's others."""
    details = [
        f"{key}={setting_text(value) or 'none'}"
        for key, value in record.changed_settings.items()
        if any(other.all_settings.get(key) != value for other in siblings)
    ]
    if record.preset and all(other.preset != record.preset for other in siblings if other is not record):
        details = [
            f"{record.preset} preset",
            *["causal"] * (record.preset == "paper" and bool(record.all_settings.get("causal"))),
        ]
    if record.trained_with and any(
        other.all_settings == record.all_settings and other.trained_with != record.trained_with for other in siblings
    ):
        details.append(f"trained with {settings_text(record.trained_with)}")
    if record.imported and len(siblings) > 1 and not (details and all(other.imported for other in siblings)):
        details = ["imported, told the time" if record.uses_target_time else "imported", *details]
    if record.code and len({other.code for other in siblings}) > 1:
        details.append(f"code {record.code}")
    details = [*record.origin_marks, *details]
    if len({other.versions.get("poicore") for other in siblings}) > 1:
        details.append(f"poicore {record.versions.get('poicore')}")
    return f"{record.title} ({', '.join(details)})" if details else record.title


def _run_labels(runs: Sequence[Run]) -> list[str]:
    """A name for each run that tells it from the others."""
    records = [run.record.model_copy(update={"trained_with": trained_with(run)}) for run in runs]
    labels = [
        _label(record, [other for other in records if other.full_title == record.full_title]) for record in records
    ]
    named = []
    for label, record in zip(labels, records, strict=True):
        alike = [other for name, other in zip(labels, records, strict=True) if name == label and other is not record]
        alike = [other for other in alike if other.split == record.split]
        by_seed = all(other.seed != record.seed and other.all_settings == record.all_settings for other in alike)
        named.append(f"{label} [{f'seed {record.seed}' if by_seed else record.id}]" if alike else label)
    return named


def marked_labels(runs: Sequence[Run]) -> list[str]:
    return [run.record.marked(label) for label, run in zip(_run_labels(runs), runs, strict=True)]


def _rows_of(runs: list[Run]) -> list[Row]:
    """Runs that differ only by seed share a row. Of two with the same seed, the later stands."""
    groups: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        about = run.record
        key = [about.model, about.imported, about.uses_target_time, about.all_settings, about.versions.get("poicore")]
        seed = 0 if run.model in UNTRAINED_BASELINES and not (about.imported or about.settings) else about.seed
        groups[
            json.dumps([*key, about.weights_from, about.code, about.label, trained_with(run) or {}], sort_keys=True)
        ][seed] = run
    members = [list(seeds.values()) for seeds in groups.values()]
    order = list(dict.fromkeys([*UNTRAINED_BASELINES, *model_names(), *(run.model for run in runs)]))
    members.sort(key=lambda group: order.index(group[0].model))
    return list(map(Row, _run_labels([group[0] for group in members]), members))


def _own_notes(rows: list[Row], known: list[str]) -> list[str]:
    """Of the runs that were not trained on this split, each note once, with the rows that it is about."""
    about = defaultdict(list)
    for row in rows:
        for note in [] if row.record.is_trained_here else row.record.notes:
            about[note].append(row.label)
    return [f"{text.listed(labels)}: {note}" for note, labels in about.items() if note not in known]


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
    has_training = split.statistics["train_targets"] > 0
    notes = split.warnings(has_training) + faults
    notes += [] if has_training else ["This split has no training target, so it has no baselines."]
    for library in ("poicore", "torch"):
        used = sorted({run.record.versions.get(library, "?") for run in runs if not run.record.imported})
        if len(used) > 1:
            notes.append(f"These runs come from different versions of {library}: {', '.join(used)}.")
    rows = _rows_of(runs)
    standing = {run.id for row in rows for run in row.runs}
    if repeats := [run.id for run in runs if run.id not in standing and (run.record.settings or run.record.imported)]:
        notes.append(f"Left out, because a later run has the same model, settings and seed: {', '.join(repeats)}.")
    comparison = Comparison(split, rows, notes + _own_notes(rows, notes))
    return comparison.on_common_targets() if common_targets else comparison
