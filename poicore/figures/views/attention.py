"""STAN's self-attention, and each visit's part of the scores."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from poicore import text
from poicore.figures.canvas import LINE, RULE, Box, PrintFigure
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import GAMMA, View, scale_strip, visits_back

_CARRIED = 0.95
_HEAT = LinearSegmentedColormap.from_list("heat", ["#FFFBEF", "#F0B233", "#A85400", "#3B1A00"])


def _heatmap(figure: PrintFigure, box: Box, values: np.ndarray, x: np.ndarray, title: str, xlabel: str) -> Axes:
    axes, low, high = figure.plot_in(box.inset(top=LINE + 2, bottom=32)), min(0.0, np.nanmin(values)), np.nanmax(values)
    axes.pcolormesh(
        x,
        np.arange(len(values) + 1) + 0.5,
        values,
        cmap=_HEAT,
        norm=PowerNorm(GAMMA, low, high),
        edgecolors="face",
        lw=0.1,
    )
    axes.set(ylim=(len(values) + 0.5, 0.5), xlabel=xlabel)
    axes.set_title(title, pad=3)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=RULE)
    scale_strip(figure, box.above(box.height - LINE)[1], _HEAT, f"{low:.2g}", f"{high:.2g}")
    return axes


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    count, read = min(len(scene.visits), len(found.steps)), len(found.steps)
    recent = np.where(found.seen[-count:, -count:], found.attention[-count:, -count:], np.nan)
    labels = [*map(str, scene.visits["number"].tail(count))]
    labels = ["" if count > 9 and number % 2 == 0 else label for number, label in enumerate(labels)]
    earlier = int(read > count)
    if earlier:
        recent = np.column_stack([found.attention[-count:, :-count].sum(axis=1), recent])
    left, right = box.inset(left=11).beside(box.height - 43 + 4 * earlier, 5)
    axes = _heatmap(figure, left, recent, np.arange(-earlier, count + 1) + 0.5, "Self-attention", "Visit drawn on")
    axes.set_xticks(range(1 - earlier, count + 1), ["…"] * earlier + labels)
    axes.set_yticks(range(1, count + 1), labels)
    # Old visits that carry almost nothing are left off, so that the rest have room.
    carried = np.abs(found.shares).sum(axis=0)[::-1].cumsum()
    read = max(count, min(read, int(np.searchsorted(carried, _CARRIED * carried[-1])) + 1))
    names = [
        text.starred(name, poi == scene.case.truth)
        for poi, name in zip(found.candidates, scene.names(found.candidates), strict=True)
    ]
    room = min(max(map(figure.width_of, names)), right.width * 0.45)
    axes = _heatmap(
        figure,
        right.inset(left=room + 4, right=3),
        found.shares[:, -read:],
        np.arange(read, -1, -1) + 0.5,
        "Part of the score",
        "Visits back",
    )
    axes.set_yticks(range(1, len(names) + 1), [figure.fitted(name, room) for name in names])
    visits_back(axes, read)
    return {"attention": recent, "candidates": names, "shares": found.shares}


VIEW = View(
    "attention",
    "self-attention among the numbered visits (… sums all earlier ones), and the parts of the top candidates' "
    "scores that come from the latest visits, back to where they hold 95%",
    _draw,
)
