"""STAN's self-attention, and each check-in's contribution to the scores."""

import numpy as np

from poicore.explain import findings
from poicore.figures import legend
from poicore.figures.canvas import BADGE, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Body, Plotted
from poicore.figures.pins import Badge
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.heatmaps import ABOVE, BELOW, among_visits, heatmap
from poicore.figures.views.view_panel import BEST_HEIGHT, ViewPanel, visits_back
from poicore.models.explanations import AttentionExplanation

_ROW = 10.0
_SHARE_SHOWN = 0.95


def _measure(shown: SceneRun, found: AttentionExplanation, figure: PrintFigure, scene: Scene, width: float) -> Body:
    ranks = {poi: rank for rank, poi in enumerate(shown.ranking.pois, 1)}
    rows = {number: poi for number, poi in enumerate(found.candidates) if poi in ranks or poi == scene.case.truth}
    badges = [Badge(shown.mark, str(ranks[poi])) if poi in ranks else Badge(TRUTH) for poi in rows.values()]
    names = scene.names(rows.values())
    # Names that would crowd out the heatmap are left to the map's legend, or to one of the panel's own.
    room = max(map(figure.width_of, names)) + 3
    room = room if room < 0.27 * width else 0
    is_named = room or "map" in scene.recipe.panels
    own_legend = legend.Legend() if is_named else legend.flowing(figure, zip(badges, names, strict=True), width)

    def draw(box: Box) -> Plotted:
        box, under = box.above(box.height - own_legend.height)
        own_legend.draw(figure, under)
        left, right = box.inset(left=11).beside(float(np.clip(box.height - ABOVE - BELOW + 6, 58, 0.3 * width)), 7)
        attention = np.where(found.seen, found.attention, np.nan)
        recent = among_visits(figure, left, scene, found, attention, "Self-attention")
        # Old check-ins that contribute almost nothing are left off, so that the rest have room.
        shares = found.shares[list(rows)]
        read = max(len(recent), findings.latest_visits_with_share(np.abs(shares).sum(axis=0), _SHARE_SHOWN))
        labels, plot = right.inset(right=3).beside(room + 14)
        title = "Contribution of each past check-in"
        title = title if figure.width_of(title) <= plot.width else "Contribution"
        axes = heatmap(figure, plot, shares[:, -read:], np.arange(read, -1, -1) + 0.5, title)
        axes.set_yticks([])
        visits_back(axes, read)
        sheet = figure.sheet_in(labels)
        pitch = (box.height - ABOVE - BELOW) / len(rows)
        for number, (badge, name) in enumerate(zip(badges, names, strict=True)):
            y = ABOVE + pitch * (number + 0.5)
            draw_badges(sheet, [badge], room + 6.5, y, 0.85 * BADGE)
            if room:
                sheet.text(room - 2, y + 0.36 * TYPE, name, ha="right")
        candidates = scene.places(found.candidates)["place"].tolist()
        return {"attention": recent, "candidates": candidates, "shares": found.shares}

    least = ABOVE + BELOW + _ROW * max(len(rows), 3.6)
    return Body(least + own_legend.height, max(least, BEST_HEIGHT) + own_legend.height, draw)


PANEL = ViewPanel(_measure)
