"""The revisit baseline's probability of repeating each past check-in."""

from poicore.figures.canvas import LINE, Box, PrintFigure
from poicore.figures.panel import Plotted
from poicore.figures.views.view_panel import Explained, PrintedView, stretching
from poicore.figures.views.weights import draw_stems
from poicore.models.explanations import RevisitExplanation


def _draw(explained: Explained[RevisitExplanation], figure: PrintFigure, box: Box) -> Plotted:
    found = explained.found
    axes = figure.plot_in(box.inset(32, LINE + 3, 3, 21))
    stars = ". ★ at the ground-truth POI" if draw_stems(explained, axes, box.width, found.repeat) else ""
    axes.set(ylabel="Probability", ylim=(0, None))
    axes.set_title(f"P(no repeat) = {found.somewhere_new:.0%}{stars}", pad=4)
    return {"repeat": found.repeat, "somewhere_new": found.somewhere_new}


VIEW = PrintedView(stretching(_draw))
