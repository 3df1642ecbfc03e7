"""A comparison's charts at the same printed sizes as the case figures."""

from collections.abc import Sequence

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
# A chart leaves room on its page for a caption as long as this.
_CAPTION = "x" * 200


def _set_height(figure: PrintFigure, height: float, size: str) -> None:
    figure.set_height(height)
    if height > SIZES[size].text_height:
        figure.note(f"At {height / 72:.1f} in, the chart is taller than a page. Choose fewer rows.")


def interval_chart(comparison: Comparison, metric: str, size: str) -> PrintFigure:
    """Draw each row's metric with its 95% confidence interval."""
    rows = comparison.rows
    width = SIZES[size].width
    labels = [marked_label(row, metric) for row in rows]
    figure = PrintFigure(width, width, labels)
    with figure.styled():
        labels, room, lines = figure.side_labels(labels, 0.4 * width)
        _set_height(figure, height := 28 + (LINE * lines + 4.5) * len(rows), size)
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
    lat, lon = np.array([outline.mean(axis=0) for outline in found.outlines]).T
    core = geo.in_core(lat, lon, found.cells["targets"])
    lat, lon = np.concatenate([found.outlines[number] for number in np.flatnonzero(core)]).T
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
        fills = colours(found.shades)
        hexagons = [frame.points(*outline.T) for outline in found.outlines]
        sheet.add_collection(PolyCollection(hexagons, fc=fills, ec=RULE, lw=0.25, zorder=2), autolim=False)
        draw_scale(figure, sheet, frame, np.array([hexagon[0] for hexagon in hexagons]))
        top = box.top + box.height + 2.6
        for sentence in filter(None, [found.note, *sorted(figure.credits)]):
            top += figure.write(sentence, 1, top, inner, colour=SOFT_INK)
        figure.set_height(top + 1.4)
    return figure


def series_chart(table: pd.DataFrame, marks: Sequence[Mark], size: str, xlabel: str, ylabel: str) -> PrintFigure:
    """Draw a series for each column. A numeric index is drawn on a log scale, and any other as groups."""
    width = SIZES[size].width
    figure = PrintFigure(width, width, [*map(str, table.index), *table.columns, xlabel, ylabel])
    with figure.styled():
        top = legend.draw_on_top(figure, dict(zip(table.columns, marks, strict=True)), width) + 4
        room = Box(0, top, width, SIZES[size].room_above(_CAPTION) - top)
        if pd.api.types.is_float_dtype(table.index):
            draw = _curves
        else:
            draw = _groups_across if _fit_across(figure, room, table) else _groups_down
        groups, values, height = draw(figure, room, table, marks)
        values.set(label_text=ylabel, major_locator=round_ticks(5))
        groups.set_label_text(xlabel)
        _set_height(figure, top + height, size)
    return figure


def _curves(figure: PrintFigure, room: Box, table: pd.DataFrame, marks: Sequence[Mark]) -> tuple[Axis, Axis, float]:
    axes = figure.plot_in(room.above(128)[0].inset(34, 3, 10))
    spacing = max(2 * len(marks), len(table) // 5)
    for number, ((_, column), mark) in enumerate(zip(table.items(), marks, strict=True)):
        # Curves may overlap, so their markers take turns.
        every = number * spacing // len(marks), spacing
        axes.plot(column, color=mark.colour, markevery=every, **marker_style(mark))
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,g}")
    return axes.xaxis, axes.yaxis, 150


def _pitch_across(room: Box, table: pd.DataFrame) -> float:
    return (room.width - 42) / len(table)


def _fit_across(figure: PrintFigure, room: Box, table: pd.DataFrame) -> bool:
    """Return whether the groups' names and markers fit side by side."""
    widest = max(figure.widest_word(str(label)) for label in table.index)
    return max(widest + 3, _MARKER_PITCH * (len(table.columns) + 1)) <= _pitch_across(room, table)


def _name_groups(axis: Axis, edges: np.ndarray, labels: Sequence[str]) -> None:
    axis.set_ticks((edges[:-1] + edges[1:]) / 2, labels)
    axis.set_ticks(edges[1:-1], minor=True)
    axis.grid(which="minor", color=RULE, lw=0.3)


def _groups_across(
    figure: PrintFigure, room: Box, table: pd.DataFrame, marks: Sequence[Mark]
) -> tuple[Axis, Axis, float]:
    pitch = _pitch_across(room, table)
    labels, _, lines = figure.side_labels(list(map(str, table.index)), pitch - 2)
    axes = figure.plot_in(room.above(105)[0].inset(34, 3, 8))
    edges = np.arange(len(table) + 1) * pitch
    for number, (column, mark) in enumerate(zip(table.to_numpy().T, marks, strict=True)):
        offset = pitch / 2 + (number - (len(marks) - 1) / 2) * _MARKER_PITCH
        axes.plot(edges[:-1] + offset, column, ls="", **marker_style(mark))
    axes.set_xlim(0, edges[-1])
    _name_groups(axes.xaxis, edges, labels)
    return axes.xaxis, axes.yaxis, 120 + LINE * lines


def _lanes(positions: np.ndarray) -> np.ndarray:
    """Put markers, at these positions in points, in as few lanes as keep them apart. Lanes are centred on 0."""
    outwards = sorted(range(-len(positions), len(positions)), key=abs)
    lanes = np.full(len(positions), np.nan)
    for marker in np.argsort(positions, kind="stable"):
        taken = lanes[np.abs(positions - positions[marker]) < _MARKER_PITCH]
        lanes[marker] = next(lane for lane in outwards if lane not in taken)
    return lanes - (lanes.min() + lanes.max()) / 2


def _groups_down(
    figure: PrintFigure, room: Box, table: pd.DataFrame, marks: Sequence[Mark]
) -> tuple[Axis, Axis, float]:
    """Draw one group under another. Each is only as tall as its name and markers need, and as the room allows."""
    labels, label_width, _ = figure.side_labels(list(map(str, table.index)), room.width / 3)
    box = room.inset(label_width + 17, 3, 10, 22)
    values = table.to_numpy(float)
    margin = 0.05 * (np.nanmax(values) - np.nanmin(values)) or 0.05
    low, high = np.nanmin(values) - margin, np.nanmax(values) + margin
    lanes = np.array([_lanes(group) for group in values * box.width / (high - low)])
    spans = np.ptp(lanes, axis=1)
    least = np.array([LINE * (label.count("\n") + 1) + 4 for label in labels])
    extra = np.maximum(_MARKER_PITCH * (spans + 1) + 4 - least, 0)
    heights = least + extra * np.clip((box.height - least.sum()) / max(extra.sum(), 1), 0, 1)
    edges = np.r_[0, heights.cumsum()]
    steps = np.minimum((heights - _MARKER_PITCH - 4) / np.maximum(spans, 1), _MARKER_PITCH)
    axes = figure.plot_in(box.above(edges[-1])[0])
    for column, lane, mark in zip(values.T, lanes.T, marks, strict=True):
        axes.plot(column, edges[:-1] + heights / 2 + lane * steps, ls="", **marker_style(mark))
    axes.set(xlim=(low, high), ylim=(edges[-1], 0))
    axes.grid(axis="x", color=RULE, lw=0.3, ls=":")
    _name_groups(axes.yaxis, edges, labels)
    return axes.yaxis, axes.xaxis, 25 + edges[-1]
