"""Any model's weights on earlier trajectories."""

from matplotlib.patches import Rectangle

from poicore import text
from poicore.figures.canvas import LINE, SOFT_INK, Box, PrintFigure
from poicore.figures.panel import Body, Plotted
from poicore.figures.views.view_panel import BASELINE, Explained, PrintedView, fitted, message, put_key
from poicore.models.explanations import TrajectoryWeights

_SHOWN = 6
_LONGEST = 6
_THICKNESS = 6.5
_OTHERS = "#B8C0CA"


def _route(explained: Explained[TrajectoryWeights], figure: PrintFigure, pois: list[str], width: float) -> str:
    """Name as many of a trajectory's last POIs as fit."""
    names = [text.shorten(explained.candidate_name(poi), 24) for poi in pois[-_LONGEST:]]
    for count in range(len(names), 0, -1):
        route = " → ".join(["…"] * (count < len(pois)) + names[-count:])
        if figure.width_of(route) <= width:
            break
    return fitted(figure, route, width)


def _measure(explained: Explained[TrajectoryWeights], figure: PrintFigure, width: float) -> Body:
    found = explained.found
    if not (shown := found.trajectories[:_SHOWN]):
        return message(figure, width, "The model attends to no earlier trajectory.")
    colours = {True: explained.shown.mark.colour, False: _OTHERS}
    pitch = LINE + 2

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        hours = [each.hours_before for each in shown]
        # An anonymous figure gives no time more finely than to the hour.
        ages = [text.duration(max(1, round(each)) if explained.scene.recipe.anonymous else each) for each in hours]
        longest = min(60.0, 0.15 * width)
        age_end = longest + figure.width_of("100%") + 6 + max(map(figure.width_of, ages))
        routes = [_route(explained, figure, each.pois.tolist(), width - age_end - 7) for each in shown]
        for row, (each, age, route) in enumerate(zip(shown, ages, routes, strict=True)):
            y, length = pitch * (row + 0.5), longest * each.weight / (shown[0].weight or 1)
            sheet.add_artist(Rectangle((0, y - _THICKNESS / 2), length, _THICKNESS, fc=colours[each.same_user], lw=0))
            sheet.text(length + 2, y + BASELINE, f"{each.weight:.0%}")
            sheet.text(age_end, y + BASELINE, age, ha="right", color=SOFT_INK)
            sheet.text(age_end + 7, y + BASELINE, route)
        key = {"This user": {"fc": colours[True]}, "Another user": {"fc": colours[False]}}
        put_key(figure, sheet, key, 0, pitch * (len(shown) + 0.5))
        is_starred = any("★" in route for route in routes)
        plotted = {"weights": [each.weight for each in shown], "same_user": [each.same_user for each in shown]}
        return plotted | {"routes": routes, "shows": "stars mark the ground-truth POI" * is_starred}

    height = pitch * (len(shown) + 1)
    total = len(found.trajectories)
    return Body(height, height, draw, f"{len(shown)} of {total} are shown" if total > len(shown) else "")


def _named(explained: Explained[TrajectoryWeights]) -> list[str]:
    return [poi for each in explained.found.trajectories[:_SHOWN] for poi in each.pois[-_LONGEST:]]


VIEW = PrintedView(_measure, named=_named)
