"""The rows of a comparison. A row holds the runs of one model that differ only in their seed."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from poicore import text
from poicore.evaluation.labels import run_labels
from poicore.evaluation.paper_metrics import target_values
from poicore.metrics import GAINS, checked_metric, direction_of, metric_text
from poicore.models.registry import UNTRAINED_BASELINES, model_names
from poicore.runs.run import Run
from poicore.store.records import RunRecord
from poicore.store.searches import Search


def _mean_of(values: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in values if key in each])) for key in values[0]}


@dataclass(frozen=True, eq=False)
class Row:
    """One model with one choice of hyperparameters, over its seeds."""

    label: str
    runs: list[Run]
    targets: np.ndarray | slice = field(default_factory=lambda: slice(None))
    """The test targets on which the row is scored."""
    searches: Sequence[Search] | None = None
    """In a study, the study's searches, which replace those that the runs record."""
    tried_outside: int = 0
    """In a study, the number of other configurations of the model that the workspace has tried."""

    @property
    def record(self) -> RunRecord:
        return self.runs[0].record

    @cached_property
    def ranks(self) -> np.ndarray:
        """[runs, test targets]"""
        return np.stack([run.ranks() for run in self.runs])[:, self.targets]

    @cached_property
    def metrics(self) -> dict[str, float]:
        return {name: self.value(name) for name in GAINS}

    @cached_property
    def validation_metrics(self) -> dict[str, float]:
        return _mean_of([run.validation_metrics for run in self.runs if run.validation_metrics] or [{}])

    def _by_seed(self, metric: str) -> list[float]:
        if metric in GAINS and isinstance(self.targets, slice):
            return [run.metrics[metric] for run in self.runs]
        return list(np.nanmean(self.values(metric), axis=1))

    def values(self, metric: str) -> np.ndarray:
        """Return any metric [runs, test targets], with NaN for the targets that it leaves out."""
        if metric not in self._values:
            self._values[metric] = np.stack([target_values(run, metric, self.targets) for run in self.runs])
        return self._values[metric]

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        return {}

    def gains(self, metric: str) -> np.ndarray:
        """Return the metric of each test target, averaged over the seeds."""
        return GAINS[checked_metric(metric)](self.ranks).mean(axis=0)

    def value(self, metric: str) -> float:
        """Return the mean over seeds of any metric, at any k."""
        return float(np.mean(self._by_seed(metric)))

    def merit(self, metric: str) -> float:
        """Return the `value`, with the sign that makes higher better."""
        return direction_of(metric) * self.value(metric)

    def deviation(self, metric: str) -> float | None:
        """Return the standard deviation over seeds, if there are several."""
        return float(np.std(self._by_seed(metric), ddof=1)) if len(self.runs) > 1 else None

    @property
    def spread(self) -> dict[str, float]:
        return {name: deviation for name in GAINS if (deviation := self.deviation(name)) is not None}

    def is_lower_bound(self, metric: str) -> bool:
        return any(run.is_lower_bound(metric) for run in self.runs)

    @cached_property
    def search(self) -> Search | None:
        """The longest of the searches that chose these hyperparameters."""
        searches = filter(None, map(Run.search, self.runs)) if self.searches is None else self.searches
        return max(searches, key=lambda search: len(search.trials), default=None)

    @cached_property
    def without(self) -> tuple[str, ...]:
        """The mechanisms that an ablation removed. A mechanism that is part of another removed one is not listed."""
        off = {name: set(keys) for name, keys in self.record.switched_off.items()}
        # A mechanism that a search switched off is a tuned hyperparameter, and not an ablation.
        changed = self.record.changed_settings.keys() - (self.search.space if off and self.search else {})
        off = {name: keys for name, keys in off.items() if keys & changed}
        return tuple(name for name, keys in off.items() if not any(keys < others for others in off.values()))

    @property
    def model_key(self) -> tuple[object, ...]:
        """A value that the rows of one model share, whatever their hyperparameters and dataset."""
        record = self.record
        return record.model, record.code is None, record.variant_of, record.experiment.weights_from

    @property
    def selection_key(self) -> tuple[object, ...]:
        """A value shared by the rows among which the best is selected by validation MRR."""
        return *self.model_key, self.record.uses_target_time, self.without

    @property
    def model_name(self) -> str:
        """The name of the model or ablation, without its hyperparameters."""
        return self.record.full_title + (f" w/o {text.listed(list(self.without))}" if self.without else "")

    @property
    def lower_bounds(self) -> list[str]:
        return [name for name in GAINS if self.is_lower_bound(name)]

    def metric_text(self, name: str) -> str:
        return metric_text(self.value(name), self.is_lower_bound(name))

    @property
    def train_seconds(self) -> float | None:
        known = [
            run.record.training.train_seconds for run in self.runs if run.record.training.train_seconds is not None
        ]
        return float(np.mean(known)) if known else None

    @property
    def measures(self) -> dict[str, float]:
        return _mean_of([run.record.measures for run in self.runs])


def has_seeds(rows: Iterable[Row]) -> bool:
    """Return whether any of the rows has several seeds."""
    return any(len(row.runs) > 1 for row in rows)


def without_ablations(rows: Sequence[Row]) -> list[Row]:
    """Drop each ablation whose full model is among the rows."""
    full = {row.model_key for row in rows if not row.without}
    return [row for row in rows if not (row.without and row.model_key in full)]


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """Group the runs that differ only in their seed. Of two runs with the same seed, the later one is kept.

    The models that are given the time of the next check-in come last.
    """
    groups: dict[object, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        record = run.record
        key = record.experiment, record.label, record.uses_target_time, record.versions.get("poicore")
        is_heuristic = run.model in UNTRAINED_BASELINES and not (record.imported or record.settings)
        groups[key][0 if is_heuristic else record.seed] = run
    members = [list(seeds.values()) for seeds in groups.values()]
    order = [*UNTRAINED_BASELINES, *model_names(), *(run.model for run in runs)]
    members.sort(key=lambda group: (group[0].record.uses_target_time, order.index(group[0].model)))
    return list(map(Row, run_labels([group[0] for group in members]), members))


def varied_settings(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """For each model and hyperparameter, return the largest set of rows that differ in nothing else, by its value."""
    groups: dict[tuple[str, str, str], dict[str, Row]] = defaultdict(dict)
    for row in rows:
        record = row.record
        for key, value in record.settings.items():
            fixed = [record.settings | {key: None}, (record.trained_with or {}) | {key: None}]
            rest = json.dumps([fixed, record.experiment.weights_from, record.code], sort_keys=True)
            groups[record.full_title, key, rest].setdefault(repr(value), row)
    return {
        (title, key): sorted(group.values(), key=lambda row: row.record.settings[key])
        for (title, key, _), group in sorted(groups.items(), key=lambda item: len(item[1]))
        if len(group) > 1
    }
