"""Any model's weights on past visits, and its attention among them."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from poicore import text
from poicore.explain import findings, general
from poicore.figures.canvas import INK, Box, PrintFigure
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.heatmaps import ABOVE, BELOW, among_visits, heatmap
from poicore.figures.views.parts import at_least, visits_back
from poicore.models.explanations import VisitWeights

_CARRIED, _MOST_HEADS = 0.95, 4


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown, found: VisitWeights) -> Plotted:
    plotted: Plotted = {"weights": found.weights}
    heads, remarks = len(found.weights), []
    if found.matrix is not None:
        left, box = box.inset(left=11).beside(float(np.clip(box.height - ABOVE - BELOW + 6, 58, 0.3 * box.width)), 7)
        matrix = general.shown_matrix(found.matrix.mean(axis=0))
        plotted["attention"] = among_visits(figure, left, scene, found, matrix, "Attention")
        remarks.append(
            "on the left, its attention among the visits (… is all earlier ones)"
            + ", averaged over heads" * (heads > 1)
        )
    read = min(len(found.steps), max(len(scene.visits), findings.carrying(np.abs(found.weights).sum(axis=0), _CARRIED)))
    if 1 < heads <= _MOST_HEADS:
        names = [text.shorten(name, 12) for name in found.head_names]
        plot = box.inset(left=max(map(figure.width_of, names)) + 5, right=3)
        axes = heatmap(figure, plot, found.weights[:, -read:], np.arange(read, -1, -1) + 0.5, "Weight by visits back")
        axes.set_yticks(range(1, heads + 1), names)
    else:
        axes, back, weight = figure.plot_in(box.inset(26, ABOVE, 3, BELOW)), np.arange(read, 0, -1), found.mean[-read:]
        at_truth = findings.visits_read(scene.case, found)["poi"].to_numpy()[-read:] == scene.case.truth
        axes.vlines(back, 0, weight, color=shown.mark.colour, lw=min(4.0, 0.5 * box.width / read))
        axes.plot(back[at_truth], weight[at_truth], "*", ms=5, color=TRUTH.colour, mec=INK, mew=0.3, clip_on=False)
        axes.set_title("Weight by visits back", pad=3)
        axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        remarks += text.that_hold(
            {f"the mean of {heads} heads": heads > 1, "stars are visits to the true place": at_truth.any()}
        )
    visits_back(axes, read)
    return plotted | {"shows": "; ".join(remarks)}


PANEL = at_least(66, _draw)
