"""A comparison's rows: which runs share one, and what it is called."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from poicore import text
from poicore.data.protocols import Protocol
from poicore.metrics import GAINS, gain_of, metric_text, metrics_of
from poicore.models.config import setting_text, settings_text
from poicore.models.registry import UNTRAINED_BASELINES, model_names
from poicore.runs.run import Run
from poicore.store.records import RunRecord
from poicore.store.searches import Search


def _mean_of(values: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([each[key] for each in values if key in each])) for key in values[0]}


@dataclass(frozen=True, eq=False)
class Row:
    """One model with one choice of settings, over its seeds."""

    label: str
    runs: list[Run]
    targets: np.ndarray | slice = field(default_factory=lambda: slice(None))
    """Which of the test targets it is scored on."""
    searches: Sequence[Search] | None = None
    """In a study, its own, in place of those that the runs record."""
    tried_outside: int = 0
    """In a study, how many other settings of its model the workspace has tried."""

    @property
    def record(self) -> RunRecord:
        return self.runs[0].record

    @cached_property
    def ranks(self) -> np.ndarray:
        """[runs, test targets]"""
        return np.stack([run.ranks() for run in self.runs])[:, self.targets]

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

    def _by_seed(self, metric: str) -> Sequence[float] | np.ndarray:
        return [own[metric] for own in self._by_run] if metric in GAINS else gain_of(metric)(self.ranks).mean(axis=1)

    def value(self, metric: str) -> float:
        """Of any metric, at any k."""
        return float(np.mean(self._by_seed(metric)))

    def deviation(self, metric: str) -> float | None:
        """The standard deviation over seeds, if there are several."""
        return float(np.std(self._by_seed(metric), ddof=1)) if len(self.runs) > 1 else None

    @property
    def spread(self) -> dict[str, float]:
        return {name: deviation for name in GAINS if (deviation := self.deviation(name)) is not None}

    def is_lower_bound(self, metric: str) -> bool:
        return any(run.is_lower_bound(metric) for run in self.runs)

    @cached_property
    def search(self) -> Search | None:
        """The longest that chose its settings."""
        searches = filter(None, map(Run.search, self.runs)) if self.searches is None else self.searches
        return max(searches, key=lambda search: len(search.trials), default=None)

    @cached_property
    def without(self) -> tuple[str, ...]:
        """For an ablation, the mechanisms that were taken out. One that removes several stands for them."""
        off = {name: set(keys) for name, keys in self.record.switched_off.items()}
        # What a search chose to switch off is a setting like any other.
        changed = self.record.changed_settings.keys() - (self.search.space if off and self.search else {})
        off = {name: keys for name, keys in off.items() if keys & changed}
        return tuple(name for name, keys in off.items() if not any(keys < others for others in off.values()))

    @property
    def model_key(self) -> tuple[object, ...]:
        """The same for rows that are one model under other settings, on any dataset."""
        about = self.record
        return about.model, about.code is None, about.variant_of, about.experiment.weights_from

    @property
    def rivalry(self) -> tuple[object, ...]:
        """The same for rows among which validation may choose."""
        return *self.model_key, self.record.uses_target_time, self.without

    @property
    def model_name(self) -> str:
        """With no word of its settings."""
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
    """Whether any of the rows has several."""
    return any(len(row.runs) > 1 for row in rows)


def standing_for_models(rows: Sequence[Row]) -> list[Row]:
    """An ablation stands for its model only where the whole model is not among the rows."""
    whole = {row.model_key for row in rows if not row.without}
    return [row for row in rows if not (row.without and row.model_key in whole)]


def _label(record: RunRecord, siblings: list[RunRecord], winners: list[RunRecord]) -> str:
    """The model's title, and the changes from its defaults that tell this row from the model's others."""
    details = [
        f"{key}={setting_text(value) or 'none'}"
        for key, value in record.changed_settings.items()
        if any(other.settings.get(key) != value for other in siblings)
    ]
    won = [each.settings for each in winners if (each.split, each.full_title) == (record.split, record.full_title)]
    if details and won and all(each == record.settings for each in won):
        details = ["tuned"]
    if record.preset and all(other.preset != record.preset for other in siblings if other is not record):
        details = [
            f"{record.preset} preset",
        ]
    if record.trained_with and any(
        other.settings == record.settings and other.trained_with != record.trained_with for other in siblings
    ):
        details.append(f"trained with {settings_text(record.trained_with)}")
    if record.imported and len(siblings) > 1 and not (details and all(other.imported for other in siblings)):
        details = ["imported, told the time" if record.uses_target_time else "imported", *details]
    if record.code and len({other.code for other in siblings}) > 1:
        details.append(f"code {record.code}")
    protocols = [
        [Protocol(**origin.protocol).label for origin in (each.applied.sources if each.applied else ())]
        for each in (record, *siblings)
    ]
    if any(own != protocols[0] for own in protocols):
        details.append(f"source under {text.listed(protocols[0])}")
    details = [*record.origin_marks, *details]
    if len({other.versions.get("poicore") for other in siblings}) > 1:
        details.append(f"poicore {record.versions.get('poicore')}")
    return f"{record.title} ({', '.join(details)})" if details else record.title


def _run_labels(runs: Sequence[Run]) -> list[str]:
    """A name for each run that tells it from the others."""
    records = [run.record.model_copy(update={"trained_with": run.record.trained_with}) for run in runs]
    winners = [record for run, record in zip(runs, records, strict=True) if run.was_tuned]
    labels = [
        _label(record, [other for other in records if other.full_title == record.full_title], winners)
        for record in records
    ]
    named = []
    for label, record in zip(labels, records, strict=True):
        alike = [other for name, other in zip(labels, records, strict=True) if name == label and other is not record]
        alike = [other for other in alike if other.split == record.split]
        by_seed = all(other.seed != record.seed and other.settings == record.settings for other in alike)
        named.append(f"{label} [{f'seed {record.seed}' if by_seed else record.id}]" if alike else label)
    return named


def marked_labels(runs: Sequence[Run]) -> list[str]:
    return [run.record.marked(label) for label, run in zip(_run_labels(runs), runs, strict=True)]


def rows_of(runs: Sequence[Run]) -> list[Row]:
    """Runs that differ only by seed share a row. Of two with the same seed, the later stands.

    Those that are given the time of the next check-in come last.
    """
    groups: dict[object, dict[int, Run]] = defaultdict(dict)
    for run in runs:
        about = run.record
        seed = 0 if run.model in UNTRAINED_BASELINES and not (about.imported or about.settings) else about.seed
        groups[about.experiment, about.label, about.uses_target_time, about.versions.get("poicore")][seed] = run
    members = [list(seeds.values()) for seeds in groups.values()]
    order = list(dict.fromkeys([*UNTRAINED_BASELINES, *model_names(), *(run.model for run in runs)]))
    members.sort(key=lambda group: (group[0].record.uses_target_time, order.index(group[0].model)))
    return list(map(Row, _run_labels([group[0] for group in members]), members))
