"""STAN's self-attention, and each visit's part of the scores."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from poicore.evaluation import findings
from poicore.figures import key
from poicore.figures.canvas import BADGE, LINE, RULE, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Body
from poicore.figures.pins import Badge
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import BEST_HEIGHT, GAMMA, View, scale_strip, visits_back

_ABOVE, _BELOW, _ROW = LINE + 1, 19.0, 10.0
_CARRIED = 0.95
_HEAT = LinearSegmentedColormap.from_list("heat", ["#FFFBEF", "#F0B233", "#A85400", "#3B1A00"])


def _heatmap(figure: PrintFigure, box: Box, values: np.ndarray, x: np.ndarray, title: str) -> Axes:
    axes, low, high = (
        figure.plot_in(box.inset(top=_ABOVE, bottom=_BELOW)),
        min(0.0, np.nanmin(values)),
        np.nanmax(values),
    )
    axes.pcolormesh(
        x,
        np.arange(len(values) + 1) + 0.5,
        values,
        cmap=_HEAT,
        norm=PowerNorm(GAMMA, low, high),
        edgecolors="face",
        lw=0.1,
    )
    axes.set_ylim(len(values) + 0.5, 0.5)
    axes.set_title(title, pad=3)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=RULE)
    scale_strip(figure, box.above(box.height - LINE)[1], _HEAT, f"{low:.2g}", f"{high:.2g}")
    return axes


def _self_attention(figure: PrintFigure, box: Box, scene: Scene, found: Any) -> np.ndarray:
    numbers = findings.visit_numbers(scene.case, findings.visits_read(scene.case, found), len(scene.visits)).tolist()
    count = max(1, sum(number > 0 for number in numbers))
    recent = np.where(found.seen[-count:, -count:], found.attention[-count:, -count:], np.nan)
    if earlier := int(len(found.steps) > count):
        recent = np.column_stack([found.attention[-count:, :-count].sum(axis=1), recent])
    axes = _heatmap(figure, box, recent, np.arange(-earlier, count + 1) + 0.5, "Self-attention")

    def labels(room: float) -> list[str]:
        every = int(np.ceil(count * (9.5 if numbers[-1] > 9 else 7.2) / room))
        return ["" if (numbers[-1] - number) % every or number < 1 else str(number) for number in numbers[-count:]]

    axes.set_xticks(range(1 - earlier, count + 1), ["…"] * earlier + labels(box.width * count / (count + earlier)))
    axes.set_yticks(range(1, count + 1), labels(box.height - _ABOVE - _BELOW))
    return recent


def _measure(shown: Shown, figure: PrintFigure, scene: Scene, width: float) -> Body:
    found: Any = shown.explanation
    ranks = {poi: rank for rank, poi in enumerate(shown.ranking.pois, 1)}
    rows = {number: poi for number, poi in enumerate(found.candidates) if poi in ranks or poi == scene.case.truth}
    badges = [Badge(shown.mark, str(ranks[poi])) if poi in ranks else Badge(TRUTH) for poi in rows.values()]
    names = scene.names(rows.values())
    # Names that would crowd out the heatmap are left to the map's key, or to one of the panel's own.
    room = max(map(figure.width_of, names)) + 3
    room = room if room < 0.27 * width else 0
    is_keyed = room or "map" in scene.recipe.panels
    own_key = key.Key() if is_keyed else key.flowing(figure, list(map(key.Entry, badges, names)), width)

    def draw(box: Box) -> dict[str, Any]:
        box, under = box.above(box.height - own_key.height)
        if own_key.lines:
            own_key.draw(figure, under)
        left, right = box.inset(left=11).beside(float(np.clip(box.height - _ABOVE - _BELOW + 6, 58, 0.3 * width)), 7)
        recent = _self_attention(figure, left, scene, found)
        # Old visits that carry almost nothing are left off, so that the rest have room.
        shares = found.shares[list(rows)]
        carried = np.abs(shares).sum(axis=0)[::-1].cumsum()
        read = max(len(recent), min(len(found.steps), int(np.searchsorted(carried, _CARRIED * carried[-1])) + 1))
        labels, plot = right.inset(right=3).beside(room + 14)
        axes = _heatmap(figure, plot, shares[:, -read:], np.arange(read, -1, -1) + 0.5, "Score by visits back")
        axes.set_yticks([])
        visits_back(axes, read)
        sheet, pitch = figure.sheet_in(labels), (box.height - _ABOVE - _BELOW) / len(rows)
        for number, (badge, name) in enumerate(zip(badges, names, strict=True)):
            y = _ABOVE + pitch * (number + 0.5)
            draw_badges(sheet, [badge], room + 6.5, y, 0.85 * BADGE)
            if room:
                sheet.text(room - 2, y + 0.36 * TYPE, name, ha="right")
        candidates = scene.places(found.candidates)["place"].tolist()
        return {"attention": recent, "candidates": candidates, "shares": found.shares}

    least = _ABOVE + _BELOW + _ROW * max(len(rows), 3.6)
    return Body(least + own_key.height, max(least, BEST_HEIGHT) + own_key.height, draw)


VIEW = View("attention", "attention among the visits (… is all earlier ones), and their parts of the scores", _measure)
