"""A comparison's charts at the same printed sizes as the case figures."""

from collections.abc import Iterator, Sequence

import h3
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.markers import CARETRIGHTBASE
from matplotlib.ticker import FuncFormatter, MaxNLocator

from poicore import geo
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.slices import CellMap
from poicore.figures import key
from poicore.figures.backdrop import Backdrop
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, write_lines
from poicore.figures.frame import Frame, draw_scale
from poicore.figures.palette import RISING, SHAPES, SIGNED, Mark, marks_for
from poicore.figures.pins import Badge
from poicore.figures.sizes import SIZES
from poicore.report.publication import axis_title, marked_label
from poicore.workspace import workspace_of

# In points: a marker's size, and the room that it needs to stand clear of the next.
_MARKER, _MARKER_PITCH = 5.5, 6.5


def row_labels(figure: PrintFigure, labels: Sequence[str], widest: float) -> tuple[list[str], float, int]:
    """Labels wrapped for the side of a chart, the width that they take, and the most lines that any has."""
    wrapped = [[line for part in label.split("\n") for line in figure.wrap(part, widest)] for label in labels]
    room = max(figure.width_of(line) for lines in wrapped for line in lines)
    return ["\n".join(lines) for lines in wrapped], room, max(map(len, wrapped))


def marker_style(mark: Mark, size: float = _MARKER) -> dict:
    return {
        "marker": np.vstack([SHAPES[mark.shape], SHAPES[mark.shape][:1]]),
        "ms": size,
        "mfc": mark.colour,
        "mec": INK,
        "mew": 0.4,
    }


def interval_chart(comparison: Comparison, metric: str, size: str) -> PrintFigure:
    """Each row's metric with its 95% interval."""
    rows, width = comparison.rows, SIZES[size].width
    labels = [marked_label(row, metric) for row in rows]
    figure = PrintFigure(width, width, labels)
    with figure.styled():
        labels, room, lines = row_labels(figure, labels, 0.4 * width)
        figure.set_height(height := 28 + (LINE * lines + 4.5) * len(rows))
        axes = figure.plot_in(Box(0, 0, width, height).inset(room + 6, 3, 10, 22))
        for line, (row, mark) in enumerate(zip(rows, marks_for([row.record.model for row in rows]), strict=True)):
            axes.plot(comparison.intervals[row.label][metric], [line] * 2, color=INK, lw=0.8)
            axes.plot(row.metrics[metric], line, **marker_style(mark))
            if metric in row.lower_bounds:
                axes.plot(comparison.intervals[row.label][metric][1], line, marker=CARETRIGHTBASE, ms=4, color=INK)
        axes.set_yticks(range(len(rows)), labels)
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{axis_title(rows, metric)}, 95% interval")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.grid(axis="x", color=RULE, lw=0.3)
    return figure


def cell_chart(found: CellMap, size: str) -> PrintFigure:
    """The map of a metric, under its scale of colours."""
    width, cells, dataset = SIZES[size].width, found.cells, found.split.dataset
    rows = [found.row, found.against] if found.against else [found.row]
    whose = " minus ".join(map(marked_label, rows))
    title = f"{axis_title(rows, found.metric)} of {whose} on {dataset.label}, by the true place"
    colours = LinearSegmentedColormap.from_list("shades", SIGNED if found.against else RISING)
    outlines = [np.array(h3.cell_to_boundary(cell)) for cell in cells["cell"]]
    lat, lon = np.array([h3.cell_to_latlng(cell) for cell in cells["cell"]]).T
    core = geo.in_core(lat, lon, cells["targets"])
    lat, lon = np.concatenate([outlines[number] for number in np.flatnonzero(core)]).T
    figure = PrintFigure(width, 2 * width, [title, *found.ends])
    with figure.styled():
        heading, ends = (
            figure.wrap(title, width - 2, bold=True),
            [figure.wrap(end, width / 2 - 6) for end in found.ends],
        )
        page, bar = figure.sheet_in(Box(1, 1, width - 2, LINE)), Box(1, 3 + LINE * len(heading), width - 2, 5)
        write_lines(page, 0, TYPE, heading, weight="bold")
        steps = figure.sheet_in(bar)
        steps.bar(np.arange(64) * bar.width / 64, 5, bar.width / 64, align="edge", color=colours(np.linspace(0, 1, 64)))
        for x, side, lines in zip((0, bar.width), ("left", "right"), ends, strict=True):
            write_lines(page, x, LINE * (len(heading) + 1) + 6, lines, ha=side)
        top = LINE * (len(heading) + max(map(len, ends))) + 12
        frame = Frame.fitting(Box(1, top, width - 2, height := min(width, 300)), lat, lon, 4)
        sheet, _ = Backdrop(workspace_of(found.row.runs[0]), dataset).draw(figure, frame)
        fills = colours(found.shades, np.where(found.solid, 0.9, 0.25))
        hexagons = [frame.points(*outline.T) for outline in outlines]
        sheet.add_collection(PolyCollection(hexagons, fc=fills, ec="white", lw=0.2, zorder=2), autolim=False)
        draw_scale(figure, sheet, frame, np.array([hexagon[0] for hexagon in hexagons]))
        footer = figure.wrap(" ".join([found.faint_note, *figure.credits]), width - 2)
        write_lines(page, 0, top + height + LINE, footer, color=SOFT_INK)
        figure.set_height(top + height + LINE * len(footer) + 4)
    return figure


def series_chart(table: pd.DataFrame, marks: Sequence[Mark], size: str, xlabel: str, ylabel: str) -> PrintFigure:
    """A series for each column. A numeric index is drawn on a log scale, and any other as groups."""
    width = SIZES[size].width
    figure = PrintFigure(width, width, [*map(str, table.index), *table.columns, xlabel, ylabel])
    with figure.styled():
        legend = key.flowing(figure, list(map(key.Entry, map(Badge, marks), table.columns)), width - 4)
        legend.draw(figure, Box(2, 1, width - 4, legend.height))
        group_width = (width - 42) / len(table)
        names_fit = max(figure.widest_word(str(name)) for name in table.index) + 3 <= group_width
        draw = _groups_in_columns if names_fit and _MARKER_PITCH * (len(marks) + 1) <= group_width else _groups_in_rows
        draw = _curves if pd.api.types.is_float_dtype(table.index) else draw
        axes, height = draw(figure, Box(0, legend.height + 4, width, 0), table, marks)
        values, groups = (axes.xaxis, axes.yaxis) if draw is _groups_in_rows else (axes.yaxis, axes.xaxis)
        values.set(label_text=ylabel, major_locator=MaxNLocator(5, steps=[1, 2, 5, 10]))
        groups.set_label_text(xlabel)
        figure.set_height(legend.height + 4 + height)
    return figure


def _curves(figure: PrintFigure, top: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axes, float]:
    axes = figure.plot_in(top.inset(34, 3, 10, -128))
    axes.plot(table.index, table.to_numpy(), lw=0.9)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.set_xticks([], minor=True)
    axes.autoscale_view()
    # Curves may run together, so each takes its markers where no other has one.
    taken, apart = np.empty((0, 2)), len(table) / min(5, max(2, 16 // len(marks)))
    for number, (line, mark) in enumerate(zip(axes.lines, marks, strict=True)):
        points, own = axes.transData.transform(np.asarray(line.get_xydata())) * 72 / figure.dpi, list[int]()
        for at in np.roll(np.arange(len(points)), -round(apart * (number + 0.5) / len(marks))):
            is_clear = (np.abs(taken - points[at]).max(axis=1) >= _MARKER_PITCH).all()
            if is_clear and all(abs(at - other) >= apart for other in own):
                own, taken = [*own, int(at)], np.vstack([taken, points[at]])
        line.set(color=mark.colour, markevery=own, **marker_style(mark))
    return axes, 150


def _dodged(table: pd.DataFrame, marks: Sequence[Mark], pitch: float) -> Iterator[tuple[np.ndarray, pd.Series, dict]]:
    """For each column: its places within groups that are `pitch` points apart, its values and its style."""
    for number, ((_, values), mark) in enumerate(zip(table.items(), marks, strict=True)):
        shift = (number - (len(marks) - 1) / 2) * _MARKER_PITCH / pitch
        yield np.arange(len(table)) + shift, values, {"ls": "", **marker_style(mark)}


def _groups_in_columns(figure: PrintFigure, top: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axes, float]:
    body, groups = top.inset(34, 3, 8, -105), np.arange(len(table))
    names, _, lines = row_labels(figure, list(map(str, table.index)), body.width / len(table) - 2)
    axes = figure.plot_in(body)
    for places, values, style in _dodged(table, marks, body.width / len(table)):
        axes.plot(places, values, **style)
    axes.set_xticks(groups, names)
    axes.set_xlim(-0.5, len(table) - 0.5)
    axes.vlines(groups[1:] - 0.5, 0, 1, transform=axes.get_xaxis_transform(), color=RULE, lw=0.3)
    return axes, 120 + LINE * lines


def _groups_in_rows(figure: PrintFigure, top: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axes, float]:
    names, room, lines = row_labels(figure, list(map(str, table.index)), top.width / 3)
    pitch, groups = max(LINE * lines, _MARKER_PITCH * len(marks)) + 4, np.arange(len(table))
    axes = figure.plot_in(top.inset(room + 17, 3, 10, -3 - pitch * len(table)))
    for places, values, style in _dodged(table, marks, pitch):
        axes.plot(values, places, **style)
    axes.set_yticks(groups, names)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.hlines(groups[1:] - 0.5, 0, 1, transform=axes.get_yaxis_transform(), color=RULE, lw=0.3)
    return axes, 25 + pitch * len(table)
