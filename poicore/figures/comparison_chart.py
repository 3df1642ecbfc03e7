"""A comparison's charts, by name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

from matplotlib.figure import Figure

from poicore.errors import PoicoreError, some_of
from poicore.evaluation.cell_map import CellMap
from poicore.evaluation.comparison import Comparison
from poicore.figures import charts, sensitivity
from poicore.figures.canvas import PrintFigure
from poicore.figures.palette import marks_for
from poicore.figures.sizes import SIZES
from poicore.metrics import checked_metric
from poicore.report.lines import Line, lines_of
from poicore.report.series import near_miss_series, series_by_setting, series_by_slice

ChartKind = Literal["intervals", "slices", "map", "near-misses", "setting", "sensitivity"]


def only_sensitivity_chart(comparisons: Sequence[Comparison], lines: Sequence[Line], size: str) -> PrintFigure:
    """Draw the sensitivity chart of the only model among the lines that was tried with several configurations."""
    if len(tried := sensitivity.tried_settings(comparisons, lines)) != 1:
        known = f"Name one row: {some_of(tried)}." if tried else "Tune one, or train a grid."
        raise PoicoreError(f"A sensitivity plot shows one model, tried with several configurations. {known}")
    return sensitivity.sensitivity_chart(*tried.popitem(), size)


def draw(comparison: Comparison, kind: str, metric: str, size: str, rows: Sequence[str], by: str | None) -> PrintFigure:
    metric = checked_metric(metric)
    chosen = list(map(comparison.row, rows)) or comparison.rows
    for noun, value, known in (("chart", kind, get_args(ChartKind)), ("size", size, SIZES)):
        if value not in known:
            raise PoicoreError(f"There is no {noun} called {value!r}. Choose from: {', '.join(known)}.")
    if kind == "intervals":
        return charts.interval_chart(Comparison(comparison.split, chosen), metric, size)
    if kind == "sensitivity":
        return only_sensitivity_chart([comparison], lines_of([replace(comparison, rows=chosen, other_rows=[])]), size)
    if kind == "map":
        first, *others = chosen if rows else [max(chosen, key=lambda row: row.metrics["mrr"])]
        if len(others) > 1:
            raise PoicoreError("A map shows one row, or its difference from a second. Give one or two rows.")
        return charts.cell_chart(CellMap.of(comparison.split, first, metric, *others), size)
    if kind == "slices":
        series = series_by_slice(comparison.split, chosen, by or "revisit", metric)
    else:
        series = near_miss_series(chosen) if kind == "near-misses" else series_by_setting(chosen, by, metric)
    return charts.series_chart(series.values, marks_for(series.models), size, series.xlabel, series.ylabel)


def comparison_chart(
    comparison: Comparison,
    kind: ChartKind = "intervals",
    *,
    metric: str = "mrr",
    size: str = "acm-column",
    rows: Sequence[str] = (),
    by: str | None = None,
) -> Figure:
    """Draw a `kind` of chart of a `comparison` and one `metric`, as a matplotlib figure at a printed `size`.

    `rows` are labels or run ids. `by` names the slice, or the hyperparameter in which the rows differ.
    """
    figure = draw(comparison, kind, metric, size, [rows] if isinstance(rows, str) else rows, by)
    figure.warn_of_notes()
    return figure
