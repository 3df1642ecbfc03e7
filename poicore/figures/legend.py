"""Legends of badges and their labels, which are measured before they are drawn."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from poicore.figures.canvas import BADGE, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.palette import Mark
from poicore.figures.pins import Badge

_SCALE, _PITCH, _GAP = 0.85 * BADGE, 10.8, 8.0
_STYLES: dict[str, dict[str, str]] = {"plain": {}, "bold": {"weight": "bold"}, "soft": {"color": SOFT_INK}}
Entry = tuple[Badge, str]


@dataclass(frozen=True)
class _Item:
    x: float
    y: float
    badge: Badge | None = None
    indent: float = 0.0
    words: tuple[str, ...] = ()
    style: str = "plain"


@dataclass(frozen=True)
class Legend:
    lines: tuple[_Item, ...] = ()
    height: float = 0.0

    def beside(self, other: "Legend", x: float) -> "Legend":
        moved = (replace(line, x=line.x + x) for line in other.lines)
        return Legend((*self.lines, *moved), max(self.height, other.height))

    def above(self, other: "Legend", gap: float = 0.0) -> "Legend":
        moved = (replace(line, y=line.y + self.height + gap) for line in other.lines)
        return Legend((*self.lines, *moved), self.height + gap + other.height)

    def draw(self, figure: PrintFigure, box: Box) -> None:
        if not self.lines:
            return
        sheet = figure.sheet_in(box)
        for line in self.lines:
            if line.badge:
                draw_badges(sheet, [line.badge], line.x + line.indent / 2 - 1, line.y, _SCALE)
            write_lines(sheet, line.x + line.indent, line.y + 0.36 * TYPE, line.words, **_STYLES[line.style])


def _indent(badge: Badge) -> float:
    return max(badge.width * _SCALE + 2.5, 13.5)


def _text(
    figure: PrintFigure, words: str, width: float, style: str, badge: Badge | None = None, indent: float = 0
) -> Legend:
    lines = tuple(figure.wrap(words, width - indent, style == "bold"))
    return Legend((_Item(0, _PITCH / 2, badge, indent, lines, style),), _PITCH + LINE * (len(lines) - 1))


def heading(figure: PrintFigure, title: str, remark: str, width: float) -> Legend:
    """Lay out a bold title, with any remark beside it or under it."""
    bold = _text(figure, title, width, "bold")
    if not remark:
        return bold
    soft = _text(figure, remark, width, "soft")
    end = figure.width_of(title, bold=True) + 5
    return bold.beside(soft, end) if end + figure.width_of(remark) <= width else bold.above(soft, -2)


def listed(figure: PrintFigure, entries: Sequence[Entry], width: float) -> Legend:
    """Lay out entries one under another."""
    indent = max((_indent(badge) for badge, _ in entries), default=0)
    return reduce(
        Legend.above, (_text(figure, words, width, "plain", badge, indent) for badge, words in entries), Legend()
    )


def flowing(figure: PrintFigure, entries: Iterable[Entry], width: float) -> Legend:
    """Lay out as many entries on each line as fit."""
    whole = row = Legend()
    x = 0.0
    for badge, words in entries:
        length = _indent(badge) + figure.width_of(words)
        if x and x + length > width:
            whole = whole.above(row)
            row = Legend()
            x = 0.0
        row = row.beside(_text(figure, words, width, "plain", badge, _indent(badge)), x)
        x += length + _GAP
    return whole.above(row)


def draw_on_top(figure: PrintFigure, marks: Mapping[str, Mark], width: float) -> float:
    """Draw a chart's legend across the top of its figure, and return the legend's height."""
    legend = flowing(figure, [(Badge(mark), name) for name, mark in marks.items()], width - 4)
    legend.draw(figure, Box(2, 1, width - 4, legend.height))
    return legend.height
