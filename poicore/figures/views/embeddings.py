"""Any model's POI embeddings, with a case among them."""

from poicore.explain.projection import THIS_CASE, Projection
from poicore.figures.canvas import INK, LINE, RULE, Box, PrintFigure
from poicore.figures.palette import MUTED, projection_marks
from poicore.figures.panel import Plotted
from poicore.figures.pins import Badge
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import at_least
from poicore.models.explanations import Embeddings


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: Embeddings) -> Plotted:
    plane = Projection.of(found, scene.case)
    left, right = box.beside(box.width - 76, 5)
    axes, sheet = figure.plot_in(left.inset(bottom=1)), figure.sheet_in(right)
    marks = projection_marks(shown.mark)
    axes.plot(*plane.points.T, ".", ms=2.2, mew=0, color=MUTED)
    for number, (name, point) in enumerate(plane.marks.items()):
        is_ring = name == THIS_CASE
        y = 5 + (LINE + 3) * number
        style = {"marker": "o" if is_ring else Badge(marks[name]).outline, "mec": INK, "mew": 1.0 if is_ring else 0.4}
        style["mfc"] = "none" if is_ring else marks[name].colour
        # Each is smaller than the last, so that several markers of one POI all show.
        axes.plot(*point, clip_on=False)[0].set(ms=12 if is_ring else 9.5 - number, **style)
        sheet.plot(4, y)[0].set(ms=6, **style)
        sheet.text(11, y + 2.5, name)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=RULE)
    return {"points": plane.points, "marks": plane.marks, "shows": plane.note}


PANEL = at_least(62, _draw)
