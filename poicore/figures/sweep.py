"""A test metric against one hyperparameter, with a band over seeds."""

import math

import numpy as np

from poicore.figures.canvas import RULE, Box, PrintFigure, marker_style, round_ticks
from poicore.figures.palette import TRUTH, Mark, marks_for
from poicore.figures.sizes import SIZES
from poicore.metrics import title_of
from poicore.report.sweeps import Sweep

_NARROWEST, _LABEL, _TICKS, _PLOT, _BELOW = 110, 11, 25, 70, 25


def sweep_chart(sweep: Sweep, size: str) -> PrintFigure:
    """Draw a panel for each dataset."""
    selection, width = sweep.selection, SIZES[size].width
    metric, mark = selection.headline, Mark(marks_for([sweep.line.record.model])[0].colour, "circle")
    columns = min(len(sweep.rows), max(1, int(width // _NARROWEST)))
    each = (width - _LABEL) / columns
    figure = PrintFigure(width, 4 * width, [*selection.headings, sweep.axis_title])
    with figure.styled():
        top = below = 1.0
        for number, (column, rows) in enumerate(sweep.rows.items()):
            top = top if number % columns else below
            left, room = _LABEL + number % columns * each + _TICKS, each - _TICKS - 6
            title = figure.write(selection.headings[column], left, top, room, bold=True) + 3
            axes = figure.plot_in(Box(left, top + title, room, _PLOT))
            below = max(below, top + title + _PLOT + _BELOW)
            means = np.array([row.value(metric) for row in rows.values()])
            spread = np.array([row.deviation(metric) or 0 for row in rows.values()])
            axes.fill_between(range(len(rows)), means - spread, means + spread, color=mark.colour, alpha=0.2, lw=0)
            axes.plot(means, color=mark.colour, **marker_style(mark, 4))
            used = list(rows).index(sweep.used(column))
            axes.plot(used, means[used], ls="", **marker_style(TRUTH, 7))
            every = math.ceil(len(rows) * (max(map(figure.width_of, rows)) + 2) / room)
            axes.set_xticks(range(0, len(rows), every), list(rows)[::every])
            axes.yaxis.set_major_locator(round_ticks(4))
            axes.margins(0.1, 0.12)
            axes.grid(axis="y", color=RULE, lw=0.3)
            axes.set_xlabel(figure.wrap(sweep.axis_title, room)[0])
            axes.set_ylabel("" if number % columns else f"Test {title_of(metric)}")
        figure.set_height(below)
    return figure
