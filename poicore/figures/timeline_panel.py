"""The numbered visits in their days."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import date
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Rectangle

from poicore import text
from poicore.data.case import ADDED
from poicore.figures import key, pins
from poicore.figures.canvas import BADGE, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.palette import HISTORY, TRUTH, Mark
from poicore.figures.panel import Body
from poicore.figures.scene import Scene

_MOST_LINES, _PADDING, _NARROWEST_SLOT = 3, 4.0, 34.0
_AXIS, _TIMES = 17.5, 30.5


def _slots(figure: PrintFigure, names: Sequence[str], width: float) -> np.ndarray | None:
    """Widths, as even as they can be, in which the names take the fewest lines. None if they need too many."""
    for lines in range(2, _MOST_LINES + 1):
        needed = []
        for name in names:
            tried = np.arange(max(figure.widest_word(name) + 0.1, _NARROWEST_SLOT - _PADDING), width, 2)
            needed.append(_PADDING + next((room for room in tried if len(figure.wrap(name, room)) <= lines), width))
        if sum(needed) <= width:
            floor = min((width - sum(sorted(needed)[count:])) / count for count in range(1, len(needed) + 1))
            return np.maximum(needed, floor)
    return None


def _spans(
    times: Sequence[pd.Timestamp], slots: np.ndarray, by: Callable[[Any], Hashable]
) -> Iterator[tuple[Any, float, float]]:
    """Each day or year, with its left edge and its width."""
    left = 0.0
    for value, same in groupby(zip(times, slots, strict=True), lambda pair: by(pair[0])):
        width = sum(slot for _, slot in same)
        yield value, left, width
        left += width


def _day_forms(day: date, with_year: bool, anonymous: bool) -> list[str]:
    if anonymous:
        return [f"{day:%A}", f"{day:%a}", f"{day:%a}"[:2]]
    short = f"{day.day} {day:%b}"
    return [
        *[f"{day:%a} {short} {day.year}", f"{short} {day.year}"] * with_year,
        f"{day:%a} {short}",
        short,
        str(day.day),
    ]


def _key_to_names(figure: PrintFigure, scene: Scene, width: float) -> key.Key:
    badges = pins.badges_by_place(scene.visits, None, [])
    entries = [key.Entry(badge, scene.labels[poi]) for poi, row in badges.items() for badge in row]
    truth = [key.Entry(pins.Badge(TRUTH), scene.labels[scene.case.truth])] if scene.case.truth else []
    return key.flowing(figure, [*entries, *truth], width)


def timeline(figure: PrintFigure, scene: Scene, width: float) -> Body:
    """Names stand under their visits if they can do so whole, and otherwise in a key."""
    visits, case, anonymous = scene.visits, scene.case, scene.recipe.anonymous
    times = [*visits["local_time"], case.time]
    names = [*scene.names(visits["poi"]), scene.labels[case.truth] if case.truth else "Where next?"]
    last = pins.Badge(TRUTH) if case.truth else pins.Badge(Mark("#FFFFFF", "circle"), "?")
    badges = [*(pins.visit_badge([row.number], row.step == ADDED) for row in visits.itertuples()), last]
    fitted = _slots(figure, names, width)
    slots = np.full(len(times), width / len(times)) if fitted is None else fitted
    lines = [
        [] if fitted is None else figure.wrap(name, slot - _PADDING + 0.01)
        for name, slot in zip(names, slots, strict=True)
    ]
    keyed = _key_to_names(figure, scene, width) if fitted is None else key.Key()
    years = LINE + 1.5 if len({time.year for time in times}) > 1 and not anonymous else 0.0
    band = _TIMES + LINE * max(map(len, lines)) + 3.5

    def draw(box: Box) -> dict[str, Any]:
        sheet, middles, axis = figure.sheet_in(box), slots.cumsum() - slots / 2, years + _AXIS
        heading: dict[str, Any] = {"ha": "center", "weight": "bold", "color": SOFT_INK}
        for year, left, span in _spans(times, slots, lambda time: time.year) if years else ():
            sheet.add_artist(Rectangle((left, 0), span, years, fc="#DFE4EA", ec="white", lw=1))
            sheet.text(left + span / 2, TYPE + 0.7, str(year) if span > 21 else f"’{year % 100:02}", **heading)
        for shade, (day, left, span) in enumerate(_spans(times, slots, lambda time: time.date())):
            sheet.add_artist(
                Rectangle((left, years), span, band, fc=("#EEF1F5", "#FAFBFC")[shade % 2], ec="white", lw=1)
            )
            forms = _day_forms(day, not (shade or years), anonymous)
            label = next((form for form in forms if figure.width_of(form, True) < span - 3), forms[-1])
            sheet.text(left + span / 2, years + TYPE + 1, label, **heading)
        for x, slot, time, name, badge in zip(middles, slots, times, lines, badges, strict=True):
            draw_badges(sheet, [badge], x, axis, 0.9 * BADGE)
            clock = f"{'~' if badge is last and not case.truth else ''}{scene.clock(time)}"
            if figure.width_of(clock) < slot - 1:
                sheet.text(x, years + _TIMES, clock, ha="center", color=SOFT_INK)
            write_lines(sheet, x, years + _TIMES + LINE, name, ha="center")
        for start, end, hours in zip(middles, middles[1:], -np.diff([*visits["hours_before"], 0]), strict=False):
            gap, middle = text.duration(hours) if hours >= 1 / 60 else "<1 min", (start + end) / 2
            half = figure.width_of(gap) / 2 + 1.5 if figure.width_of(gap) < end - start - 18 else 0
            # A short gap would give the minutes back.
            half = 0 if anonymous and hours < 48 else half
            if half:
                sheet.text(middle, axis + 0.36 * TYPE, gap, ha="center", color=SOFT_INK)
            colour = (TRUTH if end == middles[-1] else HISTORY).colour
            sheet.plot([start, middle - half, np.nan, middle + half, end], [axis] * 5, color=colour, lw=0.8)
        if keyed.lines:
            keyed.draw(figure, box.inset(top=years + band))
        return {}

    return Body(years + band + keyed.height, years + band + keyed.height, draw)
