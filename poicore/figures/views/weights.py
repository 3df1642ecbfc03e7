"""Any model's weights on past check-ins, and its attention among them."""

import numpy as np

from poicore import text
from poicore.explain import findings
from poicore.figures.canvas import Box, PrintFigure
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.heatmaps import ABOVE, BELOW, among_visits, heatmap
from poicore.figures.views.view_panel import at_least, draw_stems, visits_back
from poicore.models.explanations import VisitWeights

_SHARE_SHOWN = 0.95
_MOST_HEADS = 4
_TITLE = "Check-in weight"


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: VisitWeights) -> Plotted:
    plotted: Plotted = {"weights": found.weights}
    heads = len(found.weights)
    averaged = f", averaged over {heads} heads" if heads > 1 else ""
    remarks = []
    if found.matrix is not None:
        left, box = box.inset(left=11).beside(float(np.clip(box.height - ABOVE - BELOW + 6, 58, 0.3 * box.width)), 7)
        matrix = findings.shown_matrix(found.matrix.mean(axis=0))
        plotted["attention"] = among_visits(figure, left, scene, found, matrix, "Attention")
        remarks.append(f"on the left, self-attention (… sums earlier check-ins){averaged}")
    needed = findings.latest_visits_with_share(np.abs(found.weights).sum(axis=0), _SHARE_SHOWN)
    read = min(len(found.steps), max(len(scene.visits), needed))
    if 1 < heads <= _MOST_HEADS:
        names = [text.shorten(name, 12) for name in found.head_names]
        plot = box.inset(left=max(map(figure.width_of, names)) + 5, right=3)
        axes = heatmap(figure, plot, found.weights[:, -read:], np.arange(read, -1, -1) + 0.5, _TITLE)
        axes.set_yticks(range(1, heads + 1), names)
    else:
        axes = figure.plot_in(box.inset(26, ABOVE, 3, BELOW))
        axes.set_title(_TITLE, pad=3)
        has_stars = draw_stems(axes, box.width, scene, shown, found, found.mean[-read:])
        remarks += text.that_hold(
            {f"the mean of {heads} heads": heads > 1, "stars mark the ground-truth POI": has_stars}
        )
    visits_back(axes, read)
    return plotted | {"shows": "; ".join(remarks)}


PANEL = at_least(66, _draw)
