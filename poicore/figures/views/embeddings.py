"""Any model's POI embeddings, with a case among them."""

from typing import Any

from poicore.explain.projection import THIS_CASE, Projection
from poicore.figures.canvas import Box, PrintFigure, marker_style
from poicore.figures.palette import MUTED, projection_marks
from poicore.figures.panel import Plotted
from poicore.figures.views.view_panel import Explained, PrintedView, framed_axes, stretching
from poicore.models.explanations import Embeddings


def _draw(explained: Explained[Embeddings], figure: PrintFigure, box: Box) -> Plotted:
    plane = Projection.of(explained.found, explained.scene.case)
    axes = framed_axes(figure, box.inset(right=98, bottom=1))
    marks = projection_marks(explained.shown.mark)
    axes.plot(*plane.points.T, ".", ms=2.2, mew=0, color=MUTED)
    for number, (name, point) in enumerate(plane.marks.items()):
        ring: dict[str, Any] = {"ms": 12, "mfc": "none", "mew": 1} if name == THIS_CASE else {}
        # Each is smaller than the last, so that several markers of one POI all show.
        axes.plot(*point, ls="", clip_on=False, label=name, **marker_style(marks[name], 9.5 - number) | ring)
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), markerscale=0.65)
    return {"points": plane.points, "marks": plane.marks, "shows": plane.note}


VIEW = PrintedView(stretching(_draw))
