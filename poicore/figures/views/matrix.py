"""The attention among a case's numbered check-ins, with the diagonal shown apart."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from poicore.figures.canvas import LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.panel import Body, Panel, Plotted
from poicore.figures.views.view_panel import BASELINE, SMALL_BADGE, Explained, fitted, message, put_badges

HEAT = LinearSegmentedColormap.from_list("heat", ["#FFFBEF", "#F0B233", "#A85400", "#3B1A00"])
_ROW, _TALLEST_ROW, _HEADER, _SIDE = 9.8, 14.0, 11.0, 27.0


def _draw(explained: Explained[Any], figure: PrintFigure, box: Box, matrix: np.ndarray, count: int) -> Plotted:
    sheet = figure.sheet_in(box)
    first = len(matrix) - count
    others = np.where(np.eye(count, dtype=bool), np.nan, matrix[first:, first:])
    apart = {"Itself": np.diag(matrix)[first:], "Earlier": np.nansum(matrix[first:, :first], axis=1)}
    row = min(_TALLEST_ROW, (box.height - _HEADER - LINE - 3) / count)
    names = explained.scene.names(explained.visits["poi"][first:])
    room = box.width - 2 * _SIDE
    column = max(10, (room - min(0.4 * box.width, 22 + max(map(figure.width_of, names)))) / count)
    left = room - column * count
    low, high = min(0.0, np.nanmin(others)), np.nanmax(others)
    x, y = left + column * np.arange(count + 1), _HEADER + row * np.arange(count + 1)
    sheet.pcolormesh(x, y, others, cmap=HEAT, vmin=low, vmax=high, edgecolors="white", lw=0.3)
    for number, at in enumerate(range(first, len(matrix))):
        middle = y[number] + row / 2
        sheet.add_artist(Rectangle((x[number], y[number]), column, row, fc="#E6E9ED", ec="white", lw=0.3))
        draw_badges(sheet, explained.number_badges(at), x[number] + column / 2, _HEADER / 2 - 0.5, SMALL_BADGE)
        start = put_badges(sheet, explained.number_badges(at), 0, middle)
        sheet.text(start, middle + BASELINE, fitted(figure, names[number], left - start - 2))
        for right, values in zip((box.width - _SIDE, box.width), apart.values(), strict=True):
            sheet.text(right - 1, middle + BASELINE, f"{values[number]:.2f}".replace("-", "−"), ha="right")
    for right, title in zip((box.width - _SIDE, box.width), apart, strict=True):
        sheet.text(right - 1, TYPE, title, ha="right", color=SOFT_INK)
    sheet.add_artist(Rectangle((left, _HEADER), x[-1] - left, y[-1] - _HEADER, fill=False, ec=RULE, lw=0.5))
    ramp = np.linspace(0, 1, 20)[None]
    sheet.pcolormesh(left + 2 * np.arange(21), y[-1] + [4, 8.5], ramp, cmap=HEAT, edgecolors="face", lw=0.1)
    sheet.text(left - 3, y[-1] + 2 + TYPE, f"{low:.2g}", ha="right", color=SOFT_INK)
    sheet.text(left + 43, y[-1] + 2 + TYPE, f"{high:.2g}", color=SOFT_INK)
    sheet.set(xlim=(0, box.width), ylim=(box.height, 0))
    return {"attention": others, **{title.lower(): values for title, values in apart.items()}}


def attention_panel(explained: Explained[Any], matrix: np.ndarray, heads: int = 1) -> Panel:
    """Make the panel of a matrix [T, T] that has a row for each attending check-in, and NaN where it cannot attend."""
    count = int((explained.visits["number"] > 0).sum())

    def measure(figure: PrintFigure, width: float) -> Body:
        if count < 2:
            return message(figure, width, "The model read only one of the numbered check-ins.")
        shown = min(count, int((width - 2 * _SIDE - 60) // 10))
        least, best = (_HEADER + row * shown + LINE + 3 for row in (_ROW, _TALLEST_ROW - 2))
        return Body(least, best, lambda box: _draw(explained, figure, box, matrix, shown))

    caption = "Each row's attention to the other numbered check-ins, to itself, and to all those before the first"
    caption += f", averaged over {heads} heads" if heads > 1 else ""
    return Panel("attention", "self-attention", caption, measure)
