"""The timeline of the numbered check-ins, grouped by day."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from poicore import text
from poicore.data.case import ADDED
from poicore.figures import legend, pins
from poicore.figures.canvas import BADGE, INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.categories import icons_of
from poicore.figures.days import day_labels
from poicore.figures.palette import HISTORY, TRUTH, Mark
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene

_MOST_LINES = 3
_PADDING, _NARROWEST_SLOT = 4.0, 34.0
_AXIS, _TIMES = 17.5, 30.5
_DAY_SHADES = ("#EEF1F5", "#FAFBFC")
_ICON_WIDTH = 9.0
Day = tuple[date, float, float]
"""A day, with its left edge and its width."""


def _day_widths(figure: PrintFigure, labels: Sequence[str]) -> np.ndarray:
    return np.array([figure.width_of(label) + 3 for label in labels])


def _least_slots(figure: PrintFigure, times: Sequence[pd.Timestamp], anonymous: bool) -> np.ndarray:
    """Return the widths that let every day have its longest label. A day's check-ins share its label."""
    dates = [time.date() for time in times]
    return (_day_widths(figure, day_labels(dates, anonymous)[0]) + 0.1) / [dates.count(day) for day in dates]


def _slots(figure: PrintFigure, names: Sequence[str], least: np.ndarray, width: float) -> np.ndarray | None:
    """Return the most even widths in which the names take the fewest lines, or None if they need too many."""
    for lines in range(2, _MOST_LINES + 1):
        needed = []
        for name, narrowest in zip(names, np.maximum(least, _NARROWEST_SLOT), strict=True):
            tried = np.arange(max(figure.widest_word(name) + 0.1, narrowest - _PADDING), width, 2)
            needed.append(_PADDING + next((room for room in tried if len(figure.wrap(name, room)) <= lines), width))
        if sum(needed) <= width:
            floor = min((width - sum(sorted(needed)[count:])) / count for count in range(1, len(needed) + 1))
            return np.maximum(needed, floor)
    return None


def _days(times: Sequence[pd.Timestamp], slots: np.ndarray) -> Iterator[Day]:
    left = 0.0
    for day, same in groupby(zip(times, slots, strict=True), lambda pair: pair[0].date()):
        width = sum(slot for _, slot in same)
        yield day, left, width
        left += width


def _draw_days(figure: PrintFigure, sheet: Axes, days: Sequence[Day], height: float, anonymous: bool) -> None:
    """Shade the days, and label all of them in the longest format that fits every one."""
    dates, lefts, spans = zip(*days, strict=True)
    formats = day_labels(dates, anonymous)
    fitting = (each for each in formats if (_day_widths(figure, each) <= spans).all())
    for shade, (label, left, span) in enumerate(zip(next(fitting, formats[-1]), lefts, spans, strict=True)):
        sheet.add_artist(Rectangle((left, 0), span, height, fc=_DAY_SHADES[shade % 2], ec="white", lw=1))
        sheet.text(left + span / 2, TYPE + 1, label, ha="center", color=INK)


def _draw_clock(figure: PrintFigure, sheet: Axes, clock: str, icon: str | None, x: float, slot: float) -> None:
    """Write a check-in's time after its POI's icon, or as much of the two as fits."""
    width = figure.width_of(clock)
    if icon and width + _ICON_WIDTH < slot - 1:
        draw_badges(sheet, [pins.icon_badge(icon)], x - width / 2 - 1, _TIMES - 0.36 * TYPE, 0.8 * BADGE)
        x += _ICON_WIDTH / 2
    if width < slot - 1:
        sheet.text(x, _TIMES, clock, ha="center", color=SOFT_INK)


def _badge_rows(scene: Scene) -> list[list[pins.Badge]]:
    """Return each numbered check-in's number and any letter, and then the badge of the one to predict."""
    first = len(scene.case.history) - len(scene.visits)
    rows = [
        [pins.visit_badge([visit.number], visit.step == ADDED)]
        + [letter for position, _, letter in scene.letters if position == first + visit.Index]
        for visit in scene.visits.itertuples()
    ]
    return [*rows, [pins.Badge(TRUTH) if scene.case.truth else pins.Badge(Mark("#FFFFFF", "circle"), "?")]]


def _legend_of_names(figure: PrintFigure, scene: Scene, width: float) -> legend.Legend:
    badges = pins.badges_by_place(scene.visits, None, [])
    entries = [(badge, scene.labels[poi]) for poi, row in badges.items() for badge in row]
    truth = [(pins.Badge(TRUTH), scene.labels[scene.case.truth])] if scene.case.truth else []
    return legend.flowing(figure, [*entries, *truth], width)


def timeline(figure: PrintFigure, scene: Scene, width: float) -> Body:
    """Measure the timeline. Names go under their check-ins if they all fit, and otherwise in a legend."""
    visits, case = scene.visits, scene.case
    anonymous = scene.recipe.anonymous
    times = [*visits["local_time"], case.time]
    names = [*scene.names(visits["poi"]), scene.labels[case.truth] if case.truth else "Where next?"]
    clocks = [*map(scene.clock, times[:-1]), f"{'' if case.truth else '~'}{scene.clock(case.time)}"]
    pois = [*visits["poi"], case.truth or ""]
    icons = icons_of(case.dataset, filter(None, pois))
    rows = _badge_rows(scene)
    fitted = _slots(figure, names, _least_slots(figure, times, anonymous), width)
    if fitted is None:
        fitted = _slots(figure, names, np.zeros(len(names)), width)
    slots = np.full(len(times), width / len(times)) if fitted is None else fitted
    pairs = zip(names, slots, strict=True)
    lines = [[] if fitted is None else figure.wrap(name, slot - _PADDING + 0.01) for name, slot in pairs]
    under = _legend_of_names(figure, scene, width) if fitted is None else legend.Legend()
    band = _TIMES + LINE * max(map(len, lines)) + 3.5

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        middles = slots.cumsum() - slots / 2
        _draw_days(figure, sheet, list(_days(times, slots)), band, anonymous)
        for x, slot, clock, poi, name, row in zip(middles, slots, clocks, pois, lines, rows, strict=True):
            draw_badges(sheet, row, x, _AXIS, 0.9 * BADGE)
            _draw_clock(figure, sheet, clock, icons.get(poi), x, slot)
            write_lines(sheet, x, _TIMES + LINE, name, ha="center")
        reaches = np.array([sum(badge.width for badge in row) for row in rows]) * 0.9 * BADGE / 2
        gaps = -np.diff([*visits["hours_before"], 0])
        for start, end, hours, left, right in zip(middles, middles[1:], gaps, reaches, reaches[1:], strict=False):
            gap = text.duration(hours) if hours >= 1 / 60 else "<1 min"
            middle = (start + left + end - right) / 2
            half = figure.width_of(gap) / 2 + 1.5 if figure.width_of(gap) < end - start - left - right - 7 else 0
            # A short gap would reveal the minutes that an anonymous figure hides.
            half = 0 if anonymous and hours < 48 else half
            if half:
                sheet.text(middle, _AXIS + 0.36 * TYPE, gap, ha="center", color=SOFT_INK)
            colour = (TRUTH if end == middles[-1] else HISTORY).colour
            sheet.plot([start, middle - half, np.nan, middle + half, end], [_AXIS] * 5, color=colour, lw=0.8)
        under.draw(figure, box.inset(top=band))
        return {}

    return Body(band + under.height, band + under.height, draw)
