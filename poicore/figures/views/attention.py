"""STAN's panels: the check-ins behind the top scores, the weekly calendar, and the self-attention."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Rectangle

from poicore import text
from poicore.data.dataset import HOURS_IN_WEEK
from poicore.explain import contributions
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.palette import MUTED, TRUTH
from poicore.figures.panel import Body, Panel, Plotted
from poicore.figures.views.matrix import attention_panel
from poicore.figures.views.score_bars import score_bars
from poicore.figures.views.view_panel import (
    BASELINE,
    LETTER,
    SMALL_BADGE,
    Explained,
    PrintedView,
    fitted,
    put_badges,
    put_key,
    stretching,
)
from poicore.models.explanations import AttentionExplanation

Attention = Explained[AttentionExplanation]
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_INDENT = 12.0
_RHYTHM = LinearSegmentedColormap.from_list("rhythm", ["#FFFFFF", "#A9CDEA"])


def _cited(explained: Attention) -> dict[int, int]:
    return contributions.cited_checkins(explained.found.shares[: explained.scene.recipe.k], explained.visits)


def _named(explained: Attention) -> list[str]:
    """The POIs that came just before the cited check-ins."""
    return explained.visits["poi"].take([at - 1 for at in explained.cited if at]).tolist()


def _lead(explained: Attention, figure: PrintFigure, width: float) -> Body:
    scene, found, visits = explained.scene, explained.found, explained.visits
    bars = score_bars(explained, figure, width, min(3, scene.recipe.k))
    places = visits["poi"].map(scene.labels).tolist()
    cited = _cited(explained)
    reasons = {}
    for at in cited:
        why = contributions.weight_reasons(found, scene.case, visits, at, places)
        said = "; ".join(reason.label for reason in why)
        reasons[at] = [fitted(figure, said[0].upper() + said[1:], width - _INDENT)] if why else []
    heights = [LINE * (1 + len(lines)) + 2.5 for lines in reasons.values()]

    def draw(box: Box) -> Plotted:
        above, below = box.above(bars.least, 3)
        plotted = bars.draw(above)
        sheet = figure.sheet_in(below)
        y = LINE / 2 + 1
        for (at, candidate), height in zip(cited.items(), heights, strict=True):
            shares = found.shares[candidate]
            share = f"{contributions.amount(shares[at], shares)} of {text.ordinal(candidate + 1)}"
            when = scene.when(visits["local_time"].iat[at])
            x = put_badges(sheet, [pins.Badge(LETTER, explained.letters[at]), *explained.number_badges(at)], 0.5, y)
            name = fitted(figure, places[at], width - x - figure.width_of(f", {when}{share}") - 6)
            sheet.text(x, y + BASELINE, f"{name}, {when}")
            sheet.text(width, y + BASELINE, share, ha="right")
            write_lines(sheet, _INDENT, y + BASELINE + LINE + 0.5, reasons[at], color=SOFT_INK)
            y += height
        return plotted | {"weights": found.visit_weights, "cited": explained.cited}

    height = bars.least + 3 + sum(heights)
    return Body(height, height, draw, "grey text says what raises a weight" if any(reasons.values()) else "")


def _calendar(explained: Attention, figure: PrintFigure, box: Box) -> Plotted:
    scene, found, visits = explained.scene, explained.found, explained.visits
    assert found.rhythm is not None
    grid = box.inset(left=17, right=9, bottom=2 * LINE + 4)
    sheet = figure.sheet_in(grid)
    times = pd.DatetimeIndex([*visits["local_time"], scene.case.time.tz_localize(None)])
    hours = (times.hour + (0.5 if scene.recipe.anonymous else times.minute / 60)).to_numpy()
    days = times.day_of_week.to_numpy()
    across, down = grid.width / 24, grid.height / 7
    # The model rounds a gap to whole hours, so the bands are centred on the next check-in's minute.
    middles = np.arange(-1, 25) + hours[-1] % 1
    gaps = np.round(24 * (days[-1] - np.arange(7)[:, None]) + hours[-1] - middles).astype(int)
    edges = across * np.clip(np.r_[middles - 0.5, middles[-1] + 0.5], 0, 24)
    shade = Normalize(np.median(found.rhythm), found.rhythm.max())
    rhythm = found.rhythm[gaps % HOURS_IN_WEEK]
    sheet.pcolormesh(edges, down * np.arange(8), rhythm, cmap=_RHYTHM, norm=shade, edgecolors="face", lw=0.1)
    sheet.hlines(down * np.arange(1, 7), 0, grid.width, color=RULE, lw=0.3)
    sheet.add_artist(Rectangle((0, 0), grid.width, grid.height, fill=False, ec=RULE, lw=0.5, clip_on=False))
    for day, name in enumerate(_DAYS):
        sheet.text(-2, down * (day + 0.5) + BASELINE, name, ha="right", color=SOFT_INK)
    for hour in range(0, 25, 6):
        sheet.text(across * hour, grid.height + TYPE + 1, f"{hour} h", ha="center", color=SOFT_INK)
    # Within its day, a later check-in lies lower, so that a weekly habit does not hide under one dot.
    points = np.column_stack([across * hours, down * (days + np.r_[np.linspace(0.25, 0.75, len(visits)), 0.5])])
    at_top = (visits["poi"] == found.candidates[0]).to_numpy()
    areas = 4 + 70 * found.visit_weights / found.visit_weights.max()
    for own, colour in ((~at_top, MUTED), (at_top, explained.shown.mark.colour)):
        x, y = points[:-1][own].T
        sheet.scatter(x, y, s=areas[own], c=colour, edgecolors="white", lw=0.3, zorder=3, clip_on=False)
    # The star is hollow, because the check-ins that matter most often lie under it.
    sheet.plot(*points[-1], "*", ms=13, mfc="none", mec=TRUTH.colour, mew=0.9, zorder=4, clip_on=False)
    anchors = points[explained.cited]
    clear = np.column_stack([points[[*explained.cited, -1]], np.full((len(anchors) + 1, 2), 8)])
    bounds = (grid.width / SMALL_BADGE, grid.height / SMALL_BADGE)
    spots = SMALL_BADGE * pins.place(anchors / SMALL_BADGE, np.full((len(anchors), 2), 2), bounds, clear / SMALL_BADGE)
    for letter, anchor, spot in zip(explained.letters.values(), anchors, spots, strict=True):
        sheet.plot(*np.column_stack([anchor, spot]), color=INK, lw=0.5, zorder=4, clip_on=False)
        draw_badges(sheet, [pins.Badge(LETTER, letter)], spot[0], spot[1], SMALL_BADGE)
    key = {"At the 1st POI": explained.shown.mark.colour, "Elsewhere": MUTED, "Favoured hours": _RHYTHM(1.0)}
    put_key(figure, figure.sheet_in(box), {label: {"fc": fc} for label, fc in key.items()}, 0, box.height - LINE / 2)
    return {"rhythm": found.rhythm}


def _details(explained: Attention) -> list[Panel]:
    found = explained.found
    panels = []
    if found.rhythm is not None:
        caption = "Past check-ins by weekday and hour, sized by weight, with a star at the next one's time"
        panels.append(Panel("calendar", "weights in the week", caption, partial(stretching(_calendar, 88), explained)))
    # Without the layer, the matrix is the identity.
    if (np.diag(found.attention) < 1).any():
        panels.append(attention_panel(explained, np.where(found.seen, found.attention, np.nan)))
    return panels


VIEW = PrintedView(_lead, _details, _cited, _named)
