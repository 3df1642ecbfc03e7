"""The numbered visits in their days, and the ranks that the runs gave the truth."""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from poicore import text
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.palette import HISTORY, TRUTH, Mark
from poicore.figures.pins import Badge
from poicore.figures.scene import Scene

TIMELINE_HEIGHT = 60.0
RANK_LINE = 14.0


def draw_timeline(figure: PrintFigure, box: Box, scene: Scene) -> dict[str, Any]:
    sheet, visits, case = figure.sheet_in(box), scene.visits, scene.case
    times = [*visits["local_time"], case.time]
    names = [*scene.names(visits["poi"]), scene.names([case.truth])[0] if case.truth else "Where next?"]
    last = Badge(TRUTH) if case.truth else Badge(Mark("#FFFFFF", "circle"), "?")
    badges = [*(Badge(HISTORY, str(number)) for number in visits["number"]), last]
    slot, axis = box.width / len(times), 22.0
    middles = slot * (np.arange(len(times)) + 0.5)

    done = 0.0
    for shade, (day, same) in enumerate(groupby(time.date() for time in times)):
        width = slot * len(list(same))
        sheet.add_artist(
            Rectangle((done, 0), width, box.height, fc=("#EEF1F5", "#FAFBFC")[shade % 2], ec="white", lw=1)
        )
        forms = [f"{day:%A}", f"{day:%a}", f"{day:%a}"[:2]]
        if not scene.recipe.anonymous:
            forms = [f"{day:%a} {day.day} {day:%b}", f"{day.day} {day:%b}", str(day.day)]
            if not shade:
                forms.insert(0, f"{day:%a} {day.day} {day:%b %Y}")
        label = next((form for form in forms if figure.width_of(form, True) < width - 4), forms[-1])
        sheet.text(done + width / 2, TYPE + 2, label, ha="center", weight="bold", color=SOFT_INK)
        done += width
    sheet.plot(middles[[0, -2]], [axis] * 2, color=HISTORY.colour, lw=0.8)
    sheet.plot(middles[-2:], [axis] * 2, color=TRUTH.colour, lw=0.8, ls="dashed")
    for x, time, name, badge in zip(middles, times, names, badges, strict=True):
        draw_badges(sheet, [badge], x, axis)
        if slot > 24:
            sheet.text(
                x,
                axis + 15,
                f"{'~' if badge is last and not case.truth else ''}{time:%H:%M}",
                ha="center",
                color=SOFT_INK,
            )
        for number, line in enumerate(figure.wrapped(name, slot - 4, 2).split("\n")):
            sheet.text(x, axis + 15 + (number + 1) * LINE, line, ha="center")
    for x, hours in zip(middles + slot / 2, -np.diff([*visits["hours_before"], 0]), strict=False):
        if figure.width_of(gap := text.duration(hours)) < slot - 17:
            sheet.text(x, axis - 2.5, gap, ha="center", color=SOFT_INK)
    return {}


def draw_ranks(figure: PrintFigure, box: Box, scene: Scene) -> dict[str, Any]:
    pois, room = (
        len(scene.case.split.candidates),
        min(box.width * 0.4, max(figure.width_of(s.label) for s in scene.shown)),
    )
    axes = figure.plot_in(box.inset(room + 6, 2, 8, 21))
    for line, shown in enumerate(scene.shown):
        rank = shown.prediction.rank
        axes.axhline(line, color=RULE, lw=0.4, zorder=0)
        if rank:
            axes.plot(
                rank,
                line,
                marker=Badge(shown.mark).outline,
                ms=7,
                color=shown.mark.colour,
                mec=INK,
                mew=0.4,
                clip_on=False,
            )
        side, place = (1, rank or 1) if (rank or 1) < pois**0.6 else (-1, rank)
        label, align = f"{rank:,}" if rank else shown.prediction.why_unranked, "left" if side > 0 else "right"
        axes.annotate(
            label,
            (place or 1, line),
            (7 * side, 0),
            textcoords="offset points",
            ha=align,
            va="center",
            bbox={"fc": "white", "ec": "none", "pad": 1},
        )
    ticks = [10**power for power in range(len(str(pois)))]
    axes.set(
        xscale="log",
        xlim=(0.7, max(pois, 2) * 1.3),
        ylim=(len(scene.shown) - 0.4, -0.6),
        xlabel=f"Rank among {pois:,} POIs",
    )
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.set_xticks([], minor=True)
    axes.set_yticks(range(len(scene.shown)), [figure.fitted(shown.label, room + 1) for shown in scene.shown])
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    return {}
