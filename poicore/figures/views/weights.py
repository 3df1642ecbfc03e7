"""Any model's weights on past check-ins, and its attention among them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from poicore import text
from poicore.explain import findings
from poicore.figures.canvas import INK, LINE, Box, PrintFigure, round_ticks
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Panel, Plotted
from poicore.figures.views.matrix import HEAT, attention_panel
from poicore.figures.views.view_panel import Explained, PrintedView, fitted, stretching
from poicore.models.explanations import VisitWeights

_MOST_HEADS = 4
_SHARE_SHOWN = 0.95


def _steps_back(axes: Axes, count: int) -> None:
    ticks = [int(tick) for tick in round_ticks(4, integer=True).tick_values(1, max(2, count))]
    axes.set_xticks([1, *(tick for tick in ticks if count / 8 < tick <= count * 0.97 and tick > 1)])
    axes.set(xlim=(count + 0.5, 0.5), xlabel="Check-ins before the predicted one")


def draw_stems(explained: Explained[Any], axes: Axes, width: float, values: np.ndarray) -> bool:
    """Draw a value for each of the latest check-ins. Return whether any has a star, for being at the ground truth."""
    back = np.arange(len(values), 0, -1)
    at_truth = explained.visits["poi"].to_numpy()[-len(values) :] == explained.scene.case.truth
    axes.vlines(back, 0, values, color=explained.shown.mark.colour, lw=min(4.0, 0.5 * width / len(values)))
    axes.plot(back[at_truth], values[at_truth], "*", ms=5, color=TRUTH.colour, mec=INK, mew=0.3, clip_on=False)
    axes.yaxis.set_major_locator(round_ticks(3))
    _steps_back(axes, len(values))
    return bool(at_truth.any())


def _draw(explained: Explained[VisitWeights], figure: PrintFigure, box: Box) -> Plotted:
    found = explained.found
    heads, read = found.weights.shape
    # Old check-ins whose weights are almost 0 are left off.
    needed = findings.latest_visits_with_share(np.abs(found.weights).sum(axis=0), _SHARE_SHOWN)
    count = min(read, max(len(explained.scene.visits), needed))
    if 1 < heads <= _MOST_HEADS:
        names = [fitted(figure, name, 0.4 * box.width) for name in found.head_names]
        axes = figure.plot_in(box.inset(max(map(figure.width_of, names)) + 6, LINE + 3, 3, 21))
        values = found.weights[:, -count:]
        low, high = min(0.0, values.min()), values.max()
        x, y = np.arange(count, -1, -1) + 0.5, np.arange(heads + 1) - 0.5
        axes.pcolormesh(x, y, values, cmap=HEAT, vmin=low, vmax=high, edgecolors="face", lw=0.1)
        axes.set_yticks(range(heads), names)
        axes.invert_yaxis()
        axes.set_title(f"From {low:.2g} (light) to {high:.2g} (dark)", pad=3)
        _steps_back(axes, count)
        return {"weights": found.weights}
    axes = figure.plot_in(box.inset(32, 4, 3, 21))
    axes.set_ylabel("Weight")
    has_stars = draw_stems(explained, axes, box.width, found.mean[-count:])
    remarks = {f"the mean of {heads} heads": heads > 1, "stars mark the ground-truth POI": has_stars}
    return {"weights": found.weights, "shows": "; ".join(text.that_hold(remarks))}


def _details(explained: Explained[VisitWeights]) -> list[Panel]:
    if (matrix := explained.found.matrix) is None:
        return []
    return [attention_panel(explained, findings.shown_matrix(matrix.mean(axis=0)), len(matrix))]


VIEW = PrintedView(stretching(_draw), _details)
