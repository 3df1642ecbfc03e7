"""The revisit baseline's probability of repeating each past check-in."""

from poicore.figures.canvas import LINE, Box, PrintFigure
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import ViewPanel, draw_stems
from poicore.models.explanations import RevisitExplanation


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: RevisitExplanation) -> Plotted:
    axes = figure.plot_in(box.inset(32, LINE + 3, 3, 21))
    stars = ". ★ at the ground-truth POI" if draw_stems(axes, box.width, scene, shown, found, found.repeat) else ""
    axes.set(xlabel="Check-ins before the predicted one", ylabel="Probability", ylim=(0, None))
    axes.set_title(f"P(no repeat) = {found.somewhere_new:.0%}{stars}", pad=4)
    return {"repeat": found.repeat, "somewhere_new": found.somewhere_new}


PANEL = ViewPanel(_draw)
