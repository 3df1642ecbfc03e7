"""What a comparison's charts plot, on the page and in print alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation import slices
from poicore.evaluation.rows import Row
from poicore.metrics import TITLES
from poicore.models.config import setting_text
from poicore.report.publication import axis_title, marked_label


@dataclass(frozen=True)
class Series:
    values: pd.DataFrame
    """A column for each series. The index is a scale of numbers, or else the names of groups."""
    models: list[str]
    """Whose mark each series takes."""
    xlabel: str
    ylabel: str


def _of_rows(values: pd.DataFrame, rows: Sequence[Row], xlabel: str, ylabel: str, metric: str | None = None) -> Series:
    labels = [marked_label(row, metric) for row in rows]
    return Series(values.set_axis(labels, axis=1), [row.record.model for row in rows], xlabel, ylabel)


def by_slice(split: Split, rows: Sequence[Row], by: str, metric: str) -> Series:
    values, counts = slices.sliced(split, rows, title := slices.SLICES.get(by, by), metric)
    groups = [f"{group}\nn = {count:,}" for group, count in counts.items()]
    return _of_rows(values.set_axis(groups), rows, title, axis_title(rows, metric), metric)


def near_misses(rows: Sequence[Row]) -> Series:
    labels = ("Distance from the first guess to the truth (km)", "Share of test targets within it")
    return _of_rows(slices.miss_distances(rows), rows, *labels)


def by_setting(rows: Sequence[Row], setting: str | None, metric: str) -> Series:
    """The validation and the test metric of the rows that differ in one setting alone."""
    varied = slices.varied_settings(rows)
    wanted = [pair for pair in varied if setting in (None, pair[1])]
    if len(wanted) != 1:
        known = "; ".join(f"{key} of {title}" for title, key in varied) or "none"
        raise PoicoreError(f"Name one setting, and one model's rows that differ in it alone. Those that vary: {known}.")
    setting, rows = wanted[0][1], varied[wanted[0]]
    parts = {
        "validation": [row.validation_metrics.get(metric) for row in rows],
        "test": [row.metrics[metric] for row in rows],
    }
    values = pd.DataFrame(parts, [setting_text(row.record.settings[setting]) for row in rows], dtype=float)
    return Series(values, ["visit-counts", rows[0].record.model], setting, TITLES[metric])
