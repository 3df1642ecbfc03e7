"""The panels of a case figure, and their arrangement in rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from poicore.figures.canvas import LINE, TYPE, Box, PrintFigure, write_lines

Plotted = dict[str, Any]
EDGE = 1.0
_UNDER_TITLE, _GUTTER = 2.4, 14.0
_LEAST_GAP, _BEST_GAP = 3.0, 7.0
_NARROWEST_PANEL = 230.0


@dataclass(frozen=True)
class Body:
    """A panel that has been measured for a width. It gets its `best` height if the page has room."""

    least: float
    best: float
    draw: Callable[[Box], Plotted]
    """Returns the numbers that were plotted, and under `shows` any late remark for the caption."""
    remark: str = ""


@dataclass(frozen=True)
class Panel:
    name: str
    """The panel's key in a recipe's `panel_titles`."""
    title: str
    caption: str
    measure: Callable[[PrintFigure, float], Body]
    whole_row: bool = False
    prepare: Callable[[], object] = lambda: None
    """Slow work, which is done before any panel is drawn, while another process may be clipping the coastline."""


@dataclass(frozen=True)
class _Cell:
    heading: list[str]
    body: Body
    left: float
    width: float


class Grid:
    """Panels in rows of one or two, measured for a figure's width. Each title starts with one of the `prefixes`."""

    def __init__(self, figure: PrintFigure, panels: Sequence[Panel], prefixes: Iterable[str]) -> None:
        self.figure = figure
        width = figure.get_figwidth() * 72 - 2 * EDGE
        pairs_fit = width >= 2 * _NARROWEST_PANEL + _GUTTER
        rows: list[list[Panel]] = []
        for panel in panels:
            if pairs_fit and rows and len(rows[-1]) == 1 and not (panel.whole_row or rows[-1][0].whole_row):
                rows[-1].append(panel)
            else:
                rows.append([panel])
        starts = iter(prefixes)

        def cell(panel: Panel, column: int, columns: int) -> _Cell:
            each = (width - _GUTTER * (columns - 1)) / columns
            heading = figure.wrap(f"{next(starts)} {panel.title}", each, bold=True)
            return _Cell(heading, panel.measure(figure, each), EDGE + column * (each + _GUTTER), each)

        self._rows = [[cell(panel, column, len(row)) for column, panel in enumerate(row)] for row in rows]
        remarks = [cell.body.remark for row in self._rows for cell in row]
        self.captions = [
            f"{panel.caption}; {remark}" if remark else panel.caption
            for panel, remark in zip(panels, remarks, strict=True)
        ]
        self._headings = np.array([LINE * max(len(cell.heading) for cell in row) + _UNDER_TITLE for row in self._rows])
        self._least = self._headings + [max(cell.body.least for cell in row) + _LEAST_GAP for row in self._rows]
        self._best = self._headings + [max(cell.body.best for cell in row) + _BEST_GAP for row in self._rows]

    @property
    def least_height(self) -> float:
        return float(self._least.sum())

    def draw(self, room: float) -> tuple[list[Plotted], float]:
        """Draw the panels, shrunk towards `room` while they stay legible. Return their data and the bottom edge."""
        ease = float(np.clip((room - self.least_height) / (self._best - self._least).sum(), 0, 1))
        gap = _LEAST_GAP + ease * (_BEST_GAP - _LEAST_GAP)
        heights = self._least + ease * (self._best - self._least)
        top, plotted = EDGE, []
        for row, heading_height, height in zip(self._rows, self._headings, heights, strict=True):
            for cell in row:
                heading, body = Box(cell.left, top, cell.width, height - gap).above(heading_height)
                write_lines(self.figure.sheet_in(heading), 0, TYPE, cell.heading, weight="bold")
                plotted.append(cell.body.draw(body))
            top += height
        return plotted, top + _LEAST_GAP - gap
