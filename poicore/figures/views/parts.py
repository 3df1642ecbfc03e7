"""What the views share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from poicore.data.case import Case
from poicore.explain import findings
from poicore.explain.views import E
from poicore.figures.canvas import SOFT_INK, TYPE, Box, PrintFigure
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene, Shown

# Colour follows the root of a value, so that small ones show beside a dominant one.
GAMMA = 0.5
BEST_HEIGHT = 112.0


@dataclass(frozen=True)
class ViewPanel(Generic[E]):
    """A panel that lays itself out."""

    measure: Callable[[Shown, E, PrintFigure, Scene, float], Body]


def at_least(height: float, draw: Callable[[PrintFigure, Box, Scene, Shown, E], Plotted]) -> ViewPanel[E]:
    """For a view whose least height does not depend on the case."""

    def measure(shown: Shown, found: E, figure: PrintFigure, scene: Scene, width: float) -> Body:
        return Body(height, BEST_HEIGHT, lambda box: draw(figure, box, scene, shown, found))

    return ViewPanel(measure)


def _coarsened(visits: pd.DataFrame, scene: Scene) -> pd.DataFrame:
    """Visits with blurred positions, and times in whole hours that are moved by whole weeks to 1970."""
    hours, now = visits["local_time"].dt.floor("h"), scene.case.time.tz_localize(None).floor("h")
    shift = pd.Timedelta(weeks=(hours.min() - pd.Timestamp(0)).days // 7)
    places = scene.places(visits["poi"])
    return visits.assign(
        lat=places["lat"], lon=places["lon"], local_time=hours - shift, hours_before=(now - hours) / pd.Timedelta("1h")
    )


def on_axes(panel: Callable[[Axes, E, Case, pd.DataFrame], None]) -> ViewPanel[E]:
    """For a researcher's function, which is given one pair of axes with room for their labels."""

    def draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown, found: E) -> Plotted:
        visits = findings.visits_read(scene.case, found)
        visits["place"] = scene.places(visits["poi"])["place"]
        if scene.recipe.anonymous:
            visits = _coarsened(visits, scene)
            figure.note(f"{shown.name} draws its panel with its own code. Check that the panel prints no id or step.")
        panel(figure.plot_in(box.inset(32, 3, 3, 21)), found, scene.case, visits)
        return {}

    return at_least(70, draw)


def scale_strip(figure: PrintFigure, box: Box, colours: LinearSegmentedColormap, low: str, high: str) -> None:
    sheet, start = figure.sheet_in(box), figure.width_of(low) + 3
    length = min(60.0, box.width - start - figure.width_of(high) - 3)
    for share in np.arange(20) / 20:
        sheet.add_artist(
            Rectangle((start + share * length, 2), length / 20, 4.5, color=colours((share + 0.025) ** GAMMA), lw=0.2)
        )
    sheet.text(0, TYPE, low, color=SOFT_INK)
    sheet.text(start + length + 3, TYPE, high, color=SOFT_INK)


def visits_back(axes: Axes, count: int) -> None:
    ticks = [int(tick) for tick in MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]).tick_values(1, max(2, count))]
    axes.set_xticks([1, *(tick for tick in ticks if count / 8 < tick <= count * 0.97 and tick > 1)])
    axes.set_xlim(count + 0.5, 0.5)


def nothing_to_show(figure: PrintFigure, box: Box, why: str) -> Plotted:
    figure.sheet_in(box).text(box.width / 2, box.height / 2, why, ha="center", color=SOFT_INK)
    return {}
