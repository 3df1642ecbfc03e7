"""The timeline of the numbered check-ins, grouped by day."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import groupby

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from poicore import text
from poicore.data.case import ADDED
from poicore.figures import legend, pins
from poicore.figures.canvas import BADGE, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.palette import HISTORY, TRUTH, Mark
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene

_MOST_LINES = 3
_PADDING, _NARROWEST_SLOT = 4.0, 34.0
_AXIS, _TIMES = 17.5, 30.5
_DAY_SHADES = ("#EEF1F5", "#FAFBFC")


def _slots(figure: PrintFigure, names: Sequence[str], width: float) -> np.ndarray | None:
    """Return the most even widths in which the names take the fewest lines, or None if they need too many."""
    for lines in range(2, _MOST_LINES + 1):
        needed = []
        for name in names:
            tried = np.arange(max(figure.widest_word(name) + 0.1, _NARROWEST_SLOT - _PADDING), width, 2)
            needed.append(_PADDING + next((room for room in tried if len(figure.wrap(name, room)) <= lines), width))
        if sum(needed) <= width:
            floor = min((width - sum(sorted(needed)[count:])) / count for count in range(1, len(needed) + 1))
            return np.maximum(needed, floor)
    return None


def _days(times: Sequence[pd.Timestamp], slots: np.ndarray) -> Iterator[tuple[date, float, float]]:
    """Yield each day, with its left edge and its width."""
    left = 0.0
    for day, same in groupby(zip(times, slots, strict=True), lambda pair: pair[0].date()):
        width = sum(slot for _, slot in same)
        yield day, left, width
        left += width


def _day_forms(day: date, with_year: bool, anonymous: bool) -> list[str]:
    if anonymous:
        return [f"{day:%A}", f"{day:%a}", f"{day:%a}"[:2]]
    short = f"{day.day} {day:%b}"
    forms = [f"{day:%a} {short}", short, str(day.day)]
    return [*(f"{form} {day.year}" for form in forms[:2]), f"{short} ’{day:%y}", *forms] if with_year else forms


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
    last = pins.Badge(TRUTH) if case.truth else pins.Badge(Mark("#FFFFFF", "circle"), "?")
    badges = [*(pins.visit_badge([row.number], row.step == ADDED) for row in visits.itertuples()), last]
    fitted = _slots(figure, names, width)
    slots = np.full(len(times), width / len(times)) if fitted is None else fitted
    pairs = zip(names, slots, strict=True)
    lines = [[] if fitted is None else figure.wrap(name, slot - _PADDING + 0.01) for name, slot in pairs]
    under = _legend_of_names(figure, scene, width) if fitted is None else legend.Legend()
    band = _TIMES + LINE * max(map(len, lines)) + 3.5

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        middles = slots.cumsum() - slots / 2
        year = None
        for shade, (day, left, span) in enumerate(_days(times, slots)):
            sheet.add_artist(Rectangle((left, 0), span, band, fc=_DAY_SHADES[shade % 2], ec="white", lw=1))
            forms = _day_forms(day, day.year != year, anonymous)
            label = next((form for form in forms if figure.width_of(form, True) < span - 3), forms[-1])
            sheet.text(left + span / 2, TYPE + 1, label, ha="center", weight="bold", color=SOFT_INK)
            year = day.year
        for x, slot, time, name, badge in zip(middles, slots, times, lines, badges, strict=True):
            draw_badges(sheet, [badge], x, _AXIS, 0.9 * BADGE)
            clock = f"{'~' if badge is last and not case.truth else ''}{scene.clock(time)}"
            if figure.width_of(clock) < slot - 1:
                sheet.text(x, _TIMES, clock, ha="center", color=SOFT_INK)
            write_lines(sheet, x, _TIMES + LINE, name, ha="center")
        for start, end, hours in zip(middles, middles[1:], -np.diff([*visits["hours_before"], 0]), strict=False):
            gap = text.duration(hours) if hours >= 1 / 60 else "<1 min"
            middle = (start + end) / 2
            half = figure.width_of(gap) / 2 + 1.5 if figure.width_of(gap) < end - start - 18 else 0
            # A short gap would reveal the minutes that an anonymous figure hides.
            half = 0 if anonymous and hours < 48 else half
            if half:
                sheet.text(middle, _AXIS + 0.36 * TYPE, gap, ha="center", color=SOFT_INK)
            colour = (TRUTH if end == middles[-1] else HISTORY).colour
            sheet.plot([start, middle - half, np.nan, middle + half, end], [_AXIS] * 5, color=colour, lw=0.8)
        under.draw(figure, box.inset(top=band))
        return {}

    return Body(band + under.height, band + under.height, draw)
