"""A comparison's charts at the same printed sizes as the case figures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import CARETRIGHTBASE
from matplotlib.ticker import FuncFormatter, MaxNLocator

from poicore.evaluation.comparison import Comparison
from poicore.evaluation.publishing import axis_title, marked_label
from poicore.figures.canvas import INK, RULE, Box, PrintFigure
from poicore.figures.palette import SHAPES, Mark, marks_for
from poicore.figures.recipe import WIDTHS

# In points. Names of narrower groups would be cut to nothing, so those go down the side.
_NARROWEST_GROUP = 42


def _marker(mark: Mark) -> dict:
    return {
        "marker": np.vstack([SHAPES[mark.shape], SHAPES[mark.shape][:1]]),
        "ms": 5.5,
        "mfc": mark.colour,
        "mec": INK,
        "mew": 0.4,
    }


def interval_chart(comparison: Comparison, metric: str, size: str) -> PrintFigure:
    """Each row's metric with its 95% interval."""
    rows, width = comparison.rows, WIDTHS[size] * 72
    labels, height = [marked_label(row, metric) for row in rows], 28 + 13 * len(rows)
    figure = PrintFigure(width, height, labels)
    with figure.styled():
        room = min(width / 2, max(map(figure.width_of, labels)))
        axes = figure.plot_in(Box(0, 0, width, height).inset(room + 6, 3, 10, 22))
        for line, (row, mark) in enumerate(zip(rows, marks_for([row.record.model for row in rows]), strict=True)):
            axes.plot(comparison.intervals[row.label][metric], [line] * 2, color=INK, lw=0.8)
            axes.plot(row.metrics[metric], line, **_marker(mark))
            if metric in row.lower_bounds:
                axes.plot(comparison.intervals[row.label][metric][1], line, marker=CARETRIGHTBASE, ms=4, color=INK)
        axes.set_yticks(range(len(rows)), [figure.fitted(label, room) for label in labels])
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{axis_title(rows, metric)}, 95% interval")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", color=RULE, lw=0.3)
    return figure


def series_chart(table: pd.DataFrame, marks: Sequence[Mark], size: str, xlabel: str, ylabel: str) -> PrintFigure:
    """A series for each column. A numeric index is drawn on a log scale, and any other as groups."""
    width, is_scale = WIDTHS[size] * 72, pd.api.types.is_float_dtype(table.index)
    in_rows = not is_scale and (width - 42) / len(table) < _NARROWEST_GROUP
    columns = max(1, int(width // 118))
    legend, height = 11 * -(-len(table.columns) // columns) + 4, 26 + 24 * len(table) if in_rows else 140
    figure = PrintFigure(width, height + legend, [*map(str, table.index), *table.columns])
    with figure.styled():
        draw = _curves if is_scale else _groups_in_rows if in_rows else _groups_in_columns
        axes = draw(figure, Box(0, legend, width, height), table, marks)
        axes.set(xlabel=ylabel if in_rows else xlabel, ylabel=xlabel if in_rows else ylabel)
        (axes.xaxis if in_rows else axes.yaxis).set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        labels = [figure.fitted(label, width / columns - 24) for label in table.columns]
        spacing: dict[str, Any] = {"borderaxespad": 0, "columnspacing": 0.8, "handlelength": 1.2}
        figure.legend(axes.lines, labels, loc="upper center", ncols=columns, frameon=False, **spacing)
    return figure


def _curves(figure: PrintFigure, box: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> Axes:
    axes = figure.plot_in(box.inset(34, 3, 8, 22))
    for number, ((_, values), mark) in enumerate(zip(table.items(), marks, strict=True)):
        axes.plot(table.index, values, color=mark.colour, markevery=(number % 10, 10), **_marker(mark))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.set_xticks([], minor=True)
    return axes


def _dodged(table: pd.DataFrame, marks: Sequence[Mark]) -> Iterator[tuple[np.ndarray, pd.Series, dict]]:
    """For each column: its places within the groups, its values and its style."""
    for number, ((_, values), mark) in enumerate(zip(table.items(), marks, strict=True)):
        shift = (number - (len(marks) - 1) / 2) * min(0.12, 0.7 / len(marks))
        yield np.arange(len(table)) + shift, values, {"ls": "", **_marker(mark)}


def _group_names(figure: PrintFigure, table: pd.DataFrame, room: float, lines: int) -> list[str]:
    names = [str(name).partition("\n") for name in table.index]
    return [f"{figure.wrapped(name, room, lines)}\n{figure.fitted(count, room)}".strip() for name, _, count in names]


def _groups_in_columns(figure: PrintFigure, box: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> Axes:
    body, groups = box.inset(34, 3, 8, 40), np.arange(len(table))
    axes = figure.plot_in(body)
    for places, values, style in _dodged(table, marks):
        axes.plot(places, values, **style)
    axes.set_xticks(groups, _group_names(figure, table, body.width / len(table) - 2, 2))
    axes.set_xlim(-0.5, len(table) - 0.5)
    axes.vlines(groups[1:] - 0.5, 0, 1, transform=axes.get_xaxis_transform(), color=RULE, lw=0.3)
    return axes


def _groups_in_rows(figure: PrintFigure, box: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> Axes:
    names, groups = _group_names(figure, table, box.width / 3, 1), np.arange(len(table))
    room = max(figure.width_of(line) for name in names for line in name.splitlines())
    axes = figure.plot_in(box.inset(room + 17, 3, 10, 22))
    for places, values, style in _dodged(table, marks):
        axes.plot(values, places, **style)
    axes.set_yticks(groups, names)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.hlines(groups[1:] - 0.5, 0, 1, transform=axes.get_yaxis_transform(), color=RULE, lw=0.3)
    return axes
