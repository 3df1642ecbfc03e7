"""The panel of an explanation's view, and the drawing that several views share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from poicore.data.case import Case
from poicore.explain import findings
from poicore.explain.views import E
from poicore.figures.canvas import INK, RULE, SOFT_INK, TYPE, Box, PrintFigure, round_ticks
from poicore.figures.palette import TRUTH
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.models.explanations import Explanation

# Colour follows the root of a value, so that small ones show beside a dominant one.
GAMMA = 0.5
_BEST_HEIGHT = 112.0
_LEGEND_WIDTH = 98


@dataclass(frozen=True)
class ViewPanel(Generic[E]):
    """How to draw an explanation in a box, and the least height that the box needs."""

    draw: Callable[[PrintFigure, Box, Scene, SceneRun, E], Plotted]
    least_height: Callable[[E], float] = lambda found: 70

    def measure(self, shown: SceneRun, found: E, figure: PrintFigure, scene: Scene, width: float) -> Body:
        least = self.least_height(found)
        return Body(least, max(least, _BEST_HEIGHT), lambda box: self.draw(figure, box, scene, shown, found))


def _coarsened(visits: pd.DataFrame, scene: Scene) -> pd.DataFrame:
    """Blur the positions of check-ins, round their times down to the hour, and move them by whole weeks to 1970."""
    hours, now = visits["local_time"].dt.floor("h"), scene.case.time.tz_localize(None).floor("h")
    shift = pd.Timedelta(weeks=(hours.min() - pd.Timestamp(0)).days // 7)
    places = scene.places(visits["poi"])
    return visits.assign(
        lat=places["lat"], lon=places["lon"], local_time=hours - shift, hours_before=(now - hours) / pd.Timedelta("1h")
    )


def on_axes(panel: Callable[[Axes, E, Case, pd.DataFrame], None]) -> ViewPanel[E]:
    """Make a panel from a plug-in's function, which is given one pair of axes with room for their labels."""

    def draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: E) -> Plotted:
        visits = findings.visits_read(scene.case, found)
        visits["place"] = scene.places(visits["poi"])["place"]
        if scene.recipe.anonymous:
            visits = _coarsened(visits, scene)
            figure.note(f"{shown.name} draws its panel with its own code. Check that the panel prints no id or step.")
        panel(figure.plot_in(box.inset(32, 3, 3, 21)), found, scene.case, visits)
        return {}

    return ViewPanel(draw)


def scale_strip(figure: PrintFigure, box: Box, colours: LinearSegmentedColormap, low: str, high: str) -> None:
    sheet = figure.sheet_in(box)
    start = figure.width_of(low) + 3
    length = min(60.0, box.width - start - figure.width_of(high) - 3)
    for share in np.arange(20) / 20:
        colour = colours((share + 0.025) ** GAMMA)
        sheet.add_artist(Rectangle((start + share * length, 2), length / 20, 4.5, color=colour, lw=0.2))
    sheet.text(0, TYPE, low, color=SOFT_INK)
    sheet.text(start + length + 3, TYPE, high, color=SOFT_INK)


def visits_back(axes: Axes, count: int) -> None:
    ticks = [int(tick) for tick in round_ticks(4, integer=True).tick_values(1, max(2, count))]
    axes.set_xticks([1, *(tick for tick in ticks if count / 8 < tick <= count * 0.97 and tick > 1)])
    axes.set_xlim(count + 0.5, 0.5)


def draw_stems(axes: Axes, width: float, scene: Scene, shown: SceneRun, found: Explanation, values: np.ndarray) -> bool:
    """Draw a value for each of the latest check-ins. Return whether any has a star, for being at the ground truth."""
    back = np.arange(len(values), 0, -1)
    at_truth = findings.visits_read(scene.case, found)["poi"].to_numpy()[-len(values) :] == scene.case.truth
    axes.vlines(back, 0, values, color=shown.mark.colour, lw=min(4.0, 0.5 * width / len(values)))
    axes.plot(back[at_truth], values[at_truth], "*", ms=5, color=TRUTH.colour, mec=INK, mew=0.3, clip_on=False)
    axes.yaxis.set_major_locator(round_ticks(3))
    visits_back(axes, len(values))
    return bool(at_truth.any())


def scatter_axes(figure: PrintFigure, box: Box) -> Axes:
    """Add framed axes without ticks, with room on their right for `legend_beside`."""
    axes = figure.plot_in(box.inset(right=_LEGEND_WIDTH, bottom=1))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=RULE)
    return axes


def legend_beside(axes: Axes, marker_scale: float) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), markerscale=marker_scale)


def nothing_to_show(figure: PrintFigure, box: Box, why: str) -> Plotted:
    figure.sheet_in(box).text(box.width / 2, box.height / 2, why, ha="center", color=SOFT_INK)
    return {}
