"""Badges beside the words that they stand for, measured before they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from poicore.figures.canvas import BADGE, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.pins import Badge

_SCALE, _PITCH, _GAP = 0.85 * BADGE, 10.8, 8.0


@dataclass(frozen=True)
class Entry:
    badge: Badge | None
    words: str
    """With no badge they are a heading, and `remark` follows them."""
    remark: str = ""


@dataclass(frozen=True)
class _Line:
    x: float
    y: float
    badge: Badge | None = None
    indent: float = 0.0
    words: tuple[str, ...] = ()
    style: str = "plain"


@dataclass(frozen=True)
class Key:
    lines: tuple[_Line, ...] = ()
    height: float = 0.0

    def beside(self, other: "Key", x: float) -> "Key":
        moved = (replace(line, x=line.x + x) for line in other.lines)
        return Key((*self.lines, *moved), max(self.height, other.height))

    def above(self, other: "Key", gap: float = 0.0) -> "Key":
        moved = (replace(line, y=line.y + self.height + gap) for line in other.lines)
        return Key((*self.lines, *moved), self.height + gap + other.height)

    def draw(self, figure: PrintFigure, box: Box) -> None:
        sheet = figure.sheet_in(box)
        for line in self.lines:
            if line.badge:
                draw_badges(sheet, [line.badge], line.x + line.indent / 2 - 1, line.y, _SCALE)
            style = {"plain": {}, "bold": {"weight": "bold"}, "soft": {"color": SOFT_INK}}[line.style]
            write_lines(sheet, line.x + line.indent, line.y + 0.36 * TYPE, line.words, **style)


def _indent(badge: Badge | None) -> float:
    return max(badge.width * _SCALE + 2.5, 13.5) if badge else 0.0


def _words(
    figure: PrintFigure, words: str, width: float, style: str, badge: Badge | None = None, indent: float = 0
) -> Key:
    lines = tuple(figure.wrap(words, width - indent, style == "bold"))
    return Key((_Line(0, _PITCH / 2, badge, indent, lines, style),), _PITCH + LINE * (len(lines) - 1))


def _entry(figure: PrintFigure, entry: Entry, width: float, indent: float) -> Key:
    if entry.badge:
        return _words(figure, entry.words, width, "plain", entry.badge, indent)
    heading, end = _words(figure, entry.words, width, "bold"), figure.width_of(entry.words, True) + 5
    if not entry.remark:
        return heading
    remark = _words(figure, entry.remark, width, "soft")
    return heading.beside(remark, end) if end + figure.width_of(entry.remark) <= width else heading.above(remark, -2)


def listed(figure: PrintFigure, entries: Sequence[Entry], width: float) -> Key:
    """One under another."""
    key, indent = Key(), max(_indent(entry.badge) for entry in entries)
    for entry in entries:
        key = key.above(_entry(figure, entry, width, indent))
    return key


def flowing(figure: PrintFigure, entries: Sequence[Entry], width: float) -> Key:
    """As many to a line as fit."""
    key, row, x = Key(), Key(), 0.0
    for entry in entries:
        length = _indent(entry.badge) + figure.width_of(entry.words)
        if x and x + length > width:
            key, row, x = key.above(row), Key(), 0.0
        row, x = row.beside(_entry(figure, entry, width, _indent(entry.badge)), x), x + length + _GAP
    return key.above(row)
