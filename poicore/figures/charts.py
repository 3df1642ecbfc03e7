"""A comparison's charts at the same printed sizes as the case figures."""

from collections.abc import Sequence

import h3
import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.markers import CARETRIGHTBASE

from poicore import geo
from poicore.evaluation.cell_map import CellMap
from poicore.evaluation.comparison import Comparison
from poicore.figures import legend
from poicore.figures.backdrop import Backdrop
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, Box, PrintFigure, marker_style, round_ticks, write_lines
from poicore.figures.frame import Frame, draw_scale
from poicore.figures.palette import RISING, SIGNED, Mark, marks_for
from poicore.figures.sizes import SIZES
from poicore.report.labels import axis_title, marked_label
from poicore.workspace import workspace_of

# The room, in points, that keeps one marker clear of the next.
_MARKER_PITCH = 6.5


def interval_chart(comparison: Comparison, metric: str, size: str) -> PrintFigure:
    """Draw each row's metric with its 95% confidence interval."""
    rows = comparison.rows
    width = SIZES[size].width
    labels = [marked_label(row, metric) for row in rows]
    figure = PrintFigure(width, width, labels)
    with figure.styled():
        labels, room, lines = figure.side_labels(labels, 0.4 * width)
        figure.set_height(height := 28 + (LINE * lines + 4.5) * len(rows))
        axes = figure.plot_in(Box(0, 0, width, height).inset(room + 6, 3, 10, 22))
        for line, (row, mark) in enumerate(zip(rows, marks_for([row.record.model for row in rows]), strict=True)):
            axes.plot(comparison.intervals[row.label][metric], [line] * 2, color=INK, lw=0.8)
            axes.plot(row.metrics[metric], line, **marker_style(mark))
            if metric in row.lower_bounds:
                axes.plot(comparison.intervals[row.label][metric][1], line, marker=CARETRIGHTBASE, ms=4, color=INK)
        axes.set_yticks(range(len(rows)), labels)
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{axis_title(rows, metric)}, 95% interval")
        axes.xaxis.set_major_locator(round_ticks(5))
        axes.grid(axis="x", color=RULE, lw=0.3)
    return figure


def cell_chart(found: CellMap, size: str) -> PrintFigure:
    """Draw the map of a metric, under its colour scale."""
    width = SIZES[size].width
    inner = width - 2
    run = found.row.runs[0]
    rows = [found.row, found.against] if found.against else [found.row]
    whose = " minus ".join(map(marked_label, rows))
    title = f"{axis_title(rows, found.metric)} of {whose} on {run.dataset.label}, by location of the ground truth"
    colours = LinearSegmentedColormap.from_list("shades", SIGNED if found.against else RISING)
    outlines = [np.array(h3.cell_to_boundary(cell)) for cell in found.cells["cell"]]
    lat, lon = np.array([h3.cell_to_latlng(cell) for cell in found.cells["cell"]]).T
    core = geo.in_core(lat, lon, found.cells["targets"])
    lat, lon = np.concatenate([outlines[number] for number in np.flatnonzero(core)]).T
    figure = PrintFigure(width, 2 * width, [title, *found.ends])
    with figure.styled():
        top = 3 + figure.write(title, 1, 1, inner, bold=True)
        scale = figure.sheet_in(Box(1, top, inner, 5))
        scale.bar(np.arange(64) * inner / 64, 5, inner / 64, align="edge", color=colours(np.linspace(0, 1, 64)))
        ends = [figure.wrap(end, width / 2 - 6) for end in found.ends]
        for x, side, lines in zip((0, inner), ("left", "right"), ends, strict=True):
            write_lines(scale, x, LINE + 4, lines, ha=side)
        box = Box(1, top + LINE * max(map(len, ends)) + 9, inner, min(width, 300))
        frame = Frame.fitting(box, lat, lon, 4)
        sheet, _ = Backdrop(workspace_of(run), run.dataset).draw(figure, frame)
        fills = colours(found.shades, np.where(found.solid, 0.9, 0.25))
        hexagons = [frame.points(*outline.T) for outline in outlines]
        sheet.add_collection(PolyCollection(hexagons, fc=fills, ec="white", lw=0.2, zorder=2), autolim=False)
        draw_scale(figure, sheet, frame, np.array([hexagon[0] for hexagon in hexagons]))
        top = box.top + box.height + 2.6
        top += figure.write(" ".join([found.faint_note, *sorted(figure.credits)]), 1, top, inner, colour=SOFT_INK)
        figure.set_height(top + 1.4)
    return figure


def series_chart(table: pd.DataFrame, marks: Sequence[Mark], size: str, xlabel: str, ylabel: str) -> PrintFigure:
    """Draw a series for each column. A numeric index is drawn on a log scale, and any other as groups."""
    width = SIZES[size].width
    figure = PrintFigure(width, width, [*map(str, table.index), *table.columns, xlabel, ylabel])
    with figure.styled():
        top = legend.draw_on_top(figure, dict(zip(table.columns, marks, strict=True)), width) + 4
        draw = _curves if pd.api.types.is_float_dtype(table.index) else _groups
        groups, values, height = draw(figure, Box(0, top, width, 0), table, marks)
        values.set(label_text=ylabel, major_locator=round_ticks(5))
        groups.set_label_text(xlabel)
        figure.set_height(top + height)
    return figure


def _curves(figure: PrintFigure, top: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axis, Axis, float]:
    axes = figure.plot_in(top.inset(34, 3, 10, -128))
    spacing = max(2 * len(marks), len(table) // 5)
    for number, ((_, column), mark) in enumerate(zip(table.items(), marks, strict=True)):
        # Curves may overlap, so their markers take turns.
        every = number * spacing // len(marks), spacing
        axes.plot(column, color=mark.colour, markevery=every, **marker_style(mark))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    return axes.xaxis, axes.yaxis, 150


def _groups(figure: PrintFigure, top: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axis, Axis, float]:
    """Draw the groups side by side if their names and markers fit, and otherwise one under another."""
    count = len(table)
    labels = list(map(str, table.index))
    pitch = (top.width - 42) / count
    if max(max(map(figure.widest_word, labels)) + 3, _MARKER_PITCH * (len(marks) + 1)) <= pitch:
        labels, _, lines = figure.side_labels(labels, pitch - 2)
        axes = figure.plot_in(top.inset(34, 3, 8, -105))
        axes.set_xlim(-0.5, count - 0.5)
        groups: Axis = axes.xaxis
        height = 120 + LINE * lines
    else:
        labels, room, lines = figure.side_labels(labels, top.width / 3)
        pitch = max(LINE * lines, _MARKER_PITCH * len(marks)) + 4
        axes = figure.plot_in(top.inset(room + 17, 3, 10, -3 - pitch * count))
        axes.set_ylim(count - 0.5, -0.5)
        groups = axes.yaxis
        height = 25 + pitch * count
    for number, ((_, column), mark) in enumerate(zip(table.items(), marks, strict=True)):
        positions = np.arange(count) + (number - (len(marks) - 1) / 2) * _MARKER_PITCH / pitch
        axes.plot(*((positions, column) if groups is axes.xaxis else (column, positions)), ls="", **marker_style(mark))
    groups.set_ticks(range(count), labels)
    groups.set_ticks(np.arange(1, count) - 0.5, minor=True)
    groups.grid(which="minor", color=RULE, lw=0.3)
    return groups, axes.yaxis if groups is axes.xaxis else axes.xaxis, height
