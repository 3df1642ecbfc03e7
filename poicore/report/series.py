"""The data of a comparison's charts, for both the page and print."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation import slices
from poicore.evaluation.rows import Row, varied_settings
from poicore.metrics import TITLES
from poicore.models.config import setting_text
from poicore.report.labels import axis_title, marked_label

_PRINTED_NAMES = {"new place": "first visit", "Revisit or new": "Revisit or first visit"}


@dataclass(frozen=True)
class ChartSeries:
    values: pd.DataFrame
    """A column for each series. The index holds either numbers or the names of groups."""
    models: list[str]
    """The model whose marker each series uses."""
    xlabel: str
    ylabel: str


def _of_rows(values: pd.DataFrame, rows: Sequence[Row], xlabel: str, ylabel: str, metric: str = "") -> ChartSeries:
    labels = [marked_label(row, metric) for row in rows]
    return ChartSeries(values.set_axis(labels, axis=1), [row.record.model for row in rows], xlabel, ylabel)


def series_by_slice(split: Split, rows: Sequence[Row], by: str, metric: str) -> ChartSeries:
    values, counts = slices.metric_by_group(split, rows, by, metric)
    title, *groups = (_PRINTED_NAMES.get(name, name) for name in (slices.SLICES.get(by, by), *counts.index))
    labels = [f"{group}\nn = {count:,}" for group, count in zip(groups, counts, strict=True)]
    return _of_rows(values.set_axis(labels), rows, title, axis_title(rows, metric), metric)


def near_miss_series(rows: Sequence[Row]) -> ChartSeries:
    xlabel = "Top-1 prediction's distance from ground truth (km)"
    return _of_rows(slices.miss_distances(rows), rows, xlabel, "Cumulative share of test instances")


def series_by_setting(rows: Sequence[Row], setting: str | None, metric: str) -> ChartSeries:
    """Return the validation and test metric of the rows that differ in only one hyperparameter."""
    varied = varied_settings(rows)
    matches = [(title, key) for title, key in varied if setting in (None, key)]
    if len(matches) != 1:
        known = "; ".join(f"{key} of {title}" for title, key in varied) or "none"
        raise PoicoreError(
            f"Name one hyperparameter, and one model's rows that differ only in it. These vary: {known}."
        )
    setting = matches[0][1]
    rows = varied[matches[0]]
    columns = {
        "validation": [row.validation_metrics.get(metric) for row in rows],
        "test": [row.metrics[metric] for row in rows],
    }
    values = pd.DataFrame(columns, [setting_text(row.record.settings[setting]) for row in rows], dtype=float)
    return ChartSeries(values, ["visit-counts", rows[0].record.model], setting, TITLES[metric])
