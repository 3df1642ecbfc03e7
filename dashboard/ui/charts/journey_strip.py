"""The strip of the ground truth's rank at each of a user's test check-ins."""

from collections.abc import Callable, Sequence

import numpy as np
import plotly.graph_objects as go

from poicore import text
from poicore.evaluation.journey import Journey
from poicore.figures.palette import Mark
from ui import charts, window

_HEIGHT = 104
_MOST_TICKS = 12
_CHOSEN, _CLEAR = "rgba(58,143,203,.25)", "rgba(0,0,0,0)"


def _tips(journey: Journey, labels: Sequence[str]) -> list[str]:
    lines = (
        [f"Step {step}: {place}", *(f"{label}: {placing}" for label, placing in zip(labels, placings, strict=True))]
        for step, place, *placings in zip(journey.steps, journey.places, *journey.placings, strict=True)
    )
    return charts.literal(map("\n".join, lines))


def show(
    journey: Journey, step: int, labels: Sequence[str], marks: Sequence[Mark], on_click: Callable[[int], None]
) -> None:
    """Draw the ranks on a logarithmic scale, best at the top. Misses that have no rank get a row at the bottom."""
    count = len(journey.steps)
    heights = np.log10(journey.ranks)
    bottom = heights[np.isfinite(heights)].max(initial=1)
    rows = {float(power): text.ordinal(10**power) for power in range(int(bottom) + 1)}
    if np.isinf(heights).any():
        bottom *= 1.3
        rows[bottom] = "no rank"
    margin = 0.1 * bottom
    is_chosen = np.equal(journey.steps, step)
    # A whole column is easier to click than a marker.
    columns = go.Bar(
        y=[bottom + 2 * margin] * count,
        base=-margin,
        width=1,
        marker={
            "color": np.where(is_chosen, _CHOSEN, _CLEAR),
            "line": {"color": charts.ACCENT, "width": is_chosen * 1},
        },
        customdata=journey.steps,
        hovertext=_tips(journey, labels),
        hoverinfo="text",
        hoverlabel={"bgcolor": charts.background(), "font": {"color": charts.ink(), "size": 11}},
    )
    size = int(np.clip(window.width(0.8) / count / len(marks), 5, 9))
    # Each run keeps to its own part of a column, so that equal ranks do not hide each other.
    shifts = (np.arange(len(marks)) - (len(marks) - 1) / 2) * min(0.8 / len(marks), size * count / window.width(0.8))
    points = [
        charts.points(np.arange(count) + shift, np.minimum(row, bottom), charts.marker(mark, size))
        for row, mark, shift in zip(heights, marks, shifts, strict=True)
    ]
    every = 1 + count // _MOST_TICKS
    fixed = {"fixedrange": True, "zeroline": False, "tickfont_size": 11}
    steps = charts.ticks([f"step {each}" for each in journey.steps[::every]], at=range(0, count, every))

    def clicked(chosen: list[int]) -> None:
        if chosen:
            on_click(chosen[0])

    # The name holds the step, because a chart would otherwise keep its last click.
    charts.show(
        [columns, *points],
        f"journey {step}",
        _HEIGHT,
        clicked,
        margin={"l": 58, "r": 8, "t": 4, "b": 20},
        xaxis=steps | fixed | {"range": [-0.5, count - 0.5], "showgrid": False, "tickangle": 0},
        yaxis=charts.ticks(list(rows.values()), at=rows) | fixed | {"range": [bottom + margin, -margin]},
    )
