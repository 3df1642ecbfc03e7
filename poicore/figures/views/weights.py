"""Any model's weights on past check-ins, and its attention among them."""

from poicore import text
from poicore.explain import findings
from poicore.figures.canvas import Box, PrintFigure
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.heatmaps import ABOVE, BELOW, among_visits, by_steps_back, recent_count
from poicore.figures.views.view_panel import ViewPanel, draw_stems
from poicore.models.explanations import VisitWeights

_MOST_HEADS = 4
_TITLE = "Check-in weight"


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: VisitWeights) -> Plotted:
    plotted: Plotted = {"weights": found.weights}
    heads = len(found.weights)
    averaged = f", averaged over {heads} heads" if heads > 1 else ""
    remarks = []
    if found.matrix is not None:
        matrix = findings.shown_matrix(found.matrix.mean(axis=0))
        plotted["attention"], box = among_visits(figure, box, scene, found, matrix)
        remarks.append(f"on the left, attention among check-ins (… sums earlier ones){averaged}")
    if 1 < heads <= _MOST_HEADS:
        by_steps_back(figure, box, scene, found.weights, list(found.head_names), _TITLE)
    else:
        axes = figure.plot_in(box.inset(26, ABOVE, 3, BELOW))
        axes.set_title(_TITLE, pad=3)
        has_stars = draw_stems(axes, box.width, scene, shown, found, found.mean[-recent_count(scene, found.weights) :])
        remarks += text.that_hold(
            {f"the mean of {heads} heads": heads > 1, "stars mark the ground-truth POI": has_stars}
        )
    return plotted | {"shows": "; ".join(remarks)}


PANEL = ViewPanel(_draw)
