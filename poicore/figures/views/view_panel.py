"""How a kind of explanation is printed, and the drawing that several kinds share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle

from poicore import text
from poicore.data.case import ADDED, Case
from poicore.explain import findings
from poicore.explain.views import E
from poicore.figures import pins
from poicore.figures.canvas import BADGE, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.palette import Mark
from poicore.figures.panel import Body, Panel, Plotted

if TYPE_CHECKING:
    from poicore.figures.scene import Scene, SceneRun

BASELINE = 0.36 * TYPE
"""From the middle of a line of text down to its baseline."""
SMALL_BADGE = 0.85 * BADGE
LETTER = Mark("#FFFFFF", "square")
_BEST_HEIGHT = 112.0


@dataclass(frozen=True, eq=False)
class Explained(Generic[E]):
    """A run's explanation in a scene. On a page, `choices` say which channel, lag or candidate to show."""

    scene: Scene
    shown: SceneRun
    found: E
    view: PrintedView[E]
    choices: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The check-ins that the model read. Those with a `number` from 1 are on the map and the timeline."""
        visits = findings.visits_read(self.scene.case, self.found)
        return visits.assign(number=findings.visit_numbers(self.scene.case, visits, len(self.scene.visits)))

    @cached_property
    def ranks(self) -> dict[str, int]:
        return findings.candidate_ranks(self.found, self.scene.case)

    @cached_property
    def cited(self) -> list[int]:
        return list(self.view.cited(self))

    @property
    def letters(self) -> dict[int, str]:
        """The letter of each cited check-in, by position. Letters run on from one run's panel to the next."""
        runs = self.scene.explained
        first = sum(len(each.cited) for each in runs[: runs.index(self)])
        return {at: chr(ord("A") + first + number) for number, at in enumerate(self.cited)}

    def candidate_name(self, poi: str) -> str:
        return text.starred(self.scene.labels[poi], poi == self.scene.case.truth)

    def number_badges(self, position: int) -> list[pins.Badge]:
        number, step = self.visits[["number", "step"]].iloc[position]
        return [pins.visit_badge([number], step == ADDED)] if number > 0 else []


Measure = Callable[[Explained[E], PrintFigure, float], Body]


@dataclass(frozen=True)
class PrintedView(Generic[E]):
    """The panels of one kind of explanation. The `lead` says why the model made its prediction."""

    lead: Measure[E]
    details: Callable[[Explained[E]], list[Panel]] = lambda explained: []
    cited: Callable[[Explained[E]], Iterable[int]] = lambda explained: []
    """The positions of the check-ins that get letters, in these panels and on the map."""
    named: Callable[[Explained[E]], Iterable[str]] = lambda explained: []
    """The POIs that the panels name, besides the predictions and the numbered and cited check-ins."""


def stretching(draw: Callable[[Explained[E], PrintFigure, Box], Plotted], least: float = 70) -> Measure[E]:
    """Measure a drawing that fills any box that is at least so high."""
    return lambda explained, figure, width: Body(
        least, max(least, _BEST_HEIGHT), lambda box: draw(explained, figure, box)
    )


def message(figure: PrintFigure, width: float, words: str) -> Body:
    """Measure a panel that only says why it has no picture."""

    def draw(box: Box) -> Plotted:
        figure.write(words, box.left, box.top, box.width, colour=SOFT_INK)
        return {}

    height = LINE * len(figure.wrap(words, width)) + 2
    return Body(height, height, draw)


def _coarsened(visits: pd.DataFrame, scene: Scene) -> pd.DataFrame:
    """Blur the positions of check-ins, round their times down to the hour, and move them by whole weeks to 1970."""
    hours, now = visits["local_time"].dt.floor("h"), scene.case.time.tz_localize(None).floor("h")
    shift = pd.Timedelta(weeks=(hours.min() - pd.Timestamp(0)).days // 7)
    places = scene.places(visits["poi"])
    return visits.assign(
        lat=places["lat"], lon=places["lon"], local_time=hours - shift, hours_before=(now - hours) / pd.Timedelta("1h")
    )


def on_axes(panel: Callable[[Axes, E, Case, pd.DataFrame], None]) -> PrintedView[E]:
    """Make a view from a plug-in's function, which is given one pair of axes with room for their labels."""

    def draw(explained: Explained[E], figure: PrintFigure, box: Box) -> Plotted:
        scene = explained.scene
        visits = findings.visits_read(scene.case, explained.found)
        visits["place"] = scene.places(visits["poi"])["place"]
        if scene.recipe.anonymous:
            visits = _coarsened(visits, scene)
            name = explained.shown.name
            figure.note(f"{name} draws its panel with its own code. Check that the panel prints no id or step.")
        panel(figure.plot_in(box.inset(32, 3, 3, 21)), explained.found, scene.case, visits)
        return {}

    return PrintedView(stretching(draw))


def fitted(figure: PrintFigure, name: str, width: float) -> str:
    """Shorten a name until it fits."""
    forms = (text.shorten(name, length) for length in range(len(name), 0, -1))
    return next((form for form in forms if figure.width_of(form) <= width), "…")


def put_badges(sheet: Axes, badges: Sequence[pins.Badge], x: float, y: float) -> float:
    """Draw a row of small badges from `x`, and return where text can start after them."""
    width = SMALL_BADGE * sum(badge.width for badge in badges)
    if badges:
        draw_badges(sheet, badges, x + width / 2, y, SMALL_BADGE)
    return x + width + (2.5 if badges else 0)


def put_key(figure: PrintFigure, sheet: Axes, entries: Mapping[str, Mapping[str, Any]], x: float, y: float) -> None:
    """Draw one line of swatches, each with the style of a rectangle and a label."""
    for label, style in entries.items():
        sheet.add_artist(Rectangle((x + 0.3, y - 2.8), 5.6, 5.6, **{"lw": 0, **style}))
        sheet.text(x + 8, y + BASELINE, label, color=SOFT_INK)
        x += figure.width_of(label) + 15


def framed_axes(figure: PrintFigure, box: Box) -> Axes:
    axes = figure.plot_in(box)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=RULE)
    return axes


def tint(colour: str, strength: float) -> tuple[float, ...]:
    return tuple(1 - strength * (1 - np.array(to_rgb(colour))))
