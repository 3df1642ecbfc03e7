"""The past visits that the revisit baseline would repeat."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from poicore.explain import findings
from poicore.figures.canvas import INK, LINE, Box, PrintFigure
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import at_least, visits_back
from poicore.models.explanations import RevisitExplanation


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown, found: RevisitExplanation) -> Plotted:
    count = len(found.repeat)
    axes, back = figure.plot_in(box.inset(32, LINE + 3, 3, 21)), np.arange(count, 0, -1)
    at_truth = findings.visits_read(scene.case, found)["poi"].to_numpy() == scene.case.truth
    axes.vlines(back, 0, found.repeat, color=shown.mark.colour, lw=min(4.0, 0.55 * box.width / count))
    axes.plot(back[at_truth], found.repeat[at_truth], "*", ms=5, color=TRUTH.colour, mec=INK, mew=0.3, clip_on=False)
    axes.set(xlabel="Visits back", ylabel="Probability", ylim=(0, None))
    axes.set_title(
        f"Somewhere new: {found.somewhere_new:.0%}" + (". ★ visits to the true place" if at_truth.any() else ""), pad=4
    )
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    visits_back(axes, count)
    return {"repeat": found.repeat, "somewhere_new": found.somewhere_new}


PANEL = at_least(62, _draw)
