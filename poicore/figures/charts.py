"""A comparison's charts at the same printed sizes as the case figures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, MaxNLocator

from poicore.evaluation.comparison import Comparison
from poicore.evaluation.publishing import marked_label
from poicore.figures.canvas import INK, RULE, Box, PrintFigure
from poicore.figures.palette import SHAPES, Mark, marks_for
from poicore.figures.recipe import WIDTHS
from poicore.metrics import TITLES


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
    labels, height = list(map(marked_label, rows)), 28 + 13 * len(rows)
    figure = PrintFigure(width, height, labels)
    with figure.styled():
        room = min(width / 2, max(map(figure.width_of, labels)))
        axes = figure.plot_in(Box(0, 0, width, height).inset(room + 6, 3, 10, 22))
        for line, (row, mark) in enumerate(zip(rows, marks_for([row.record.model for row in rows]), strict=True)):
            axes.plot(comparison.intervals[row.label][metric], [line] * 2, color=INK, lw=0.8)
            axes.plot(row.metrics[metric], line, **_marker(mark))
        axes.set_yticks(range(len(rows)), [figure.fitted(label, room) for label in labels])
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{TITLES[metric]}, with 95% interval")
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid(axis="x", color=RULE, lw=0.3)
    return figure


def series_chart(table: pd.DataFrame, marks: Sequence[Mark], size: str, xlabel: str, ylabel: str) -> PrintFigure:
    """A line for each column. A numeric index is drawn on a log scale, and any other as groups."""
    width, is_scale = WIDTHS[size] * 72, pd.api.types.is_float_dtype(table.index)
    columns = max(1, int(width // 118))
    legend = 11 * -(-len(table.columns) // columns) + 4
    figure = PrintFigure(width, 140 + legend, [*map(str, table.index), *table.columns])
    with figure.styled():
        body = Box(0, legend, width, 140).inset(34, 3, 8, 22 if is_scale else 40)
        axes, x = figure.plot_in(body), table.index.to_numpy() if is_scale else np.arange(len(table))
        lines = []
        for number, ((_, values), mark) in enumerate(zip(table.items(), marks, strict=True)):
            shift = 0 if is_scale else (number - (len(marks) - 1) / 2) * min(0.12, 0.7 / len(marks))
            style = {"markevery": (number % 10, 10)} if is_scale else {"ls": ""}
            lines += axes.plot(x + shift, values, color=mark.colour, **_marker(mark), **style)
        if is_scale:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.set_xticks([], minor=True)
        else:
            room = body.width / len(table) - 2
            names = [str(name).partition("\n") for name in table.index]
            axes.set_xticks(
                x,
                [f"{figure.wrapped(name, room, 2)}\n{figure.fitted(count, room)}".strip() for name, _, count in names],
            )
            axes.set_xlim(-0.5, len(table) - 0.5)
            axes.vlines(x[1:] - 0.5, 0, 1, transform=axes.get_xaxis_transform(), color=RULE, lw=0.3)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        axes.yaxis.set_major_locator(MaxNLocator(5))
        labels = [figure.fitted(label, width / columns - 24) for label in table.columns]
        figure.legend(
            lines,
            labels,
            loc="upper center",
            ncols=columns,
            frameon=False,
            borderaxespad=0,
            columnspacing=0.8,
            handlelength=1.2,
        )
    return figure
