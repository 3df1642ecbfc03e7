"""STAN's self-attention, and each check-in's contribution to the scores."""

import numpy as np

from poicore import text
from poicore.figures.canvas import Box, PrintFigure
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.heatmaps import ABOVE, BELOW, among_visits, by_steps_back
from poicore.figures.views.view_panel import ViewPanel
from poicore.models.explanations import AttentionExplanation


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: AttentionExplanation) -> Plotted:
    truth = scene.case.truth
    ranks = {poi: f"{rank}. " for rank, poi in enumerate(shown.ranking.pois, 1)}
    rows = {number: poi for number, poi in enumerate(found.candidates) if poi in ranks or poi == truth}
    names = [ranks.get(poi, "") + text.starred(scene.labels[poi], poi == truth) for poi in rows.values()]
    recent, rest = among_visits(figure, box, scene, found, np.where(found.seen, found.attention, np.nan))
    by_steps_back(figure, rest, scene, found.shares[list(rows)], names, "Contribution")
    return {"attention": recent, "candidates": scene.places(found.candidates)["place"].tolist(), "shares": found.shares}


PANEL = ViewPanel(_draw, lambda found: ABOVE + BELOW + 8 * max(len(found.candidates), 4.5))
