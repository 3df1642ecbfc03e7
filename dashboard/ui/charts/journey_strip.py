"""The strip of the ground truth's rank at each of a user's test check-ins."""

from collections.abc import Callable, Sequence

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.evaluation.journey import Journey
from poicore.figures.palette import Mark
from ui import charts, window

_HEIGHT = 104
_MOST_TICKS = 12
_CLEAR = "rgba(0,0,0,0)"
_CHOSEN = {"fill": charts.ACCENT, "fill-opacity": 0.25, "stroke": charts.ACCENT, "stroke-width": "1px"}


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
    # A whole column is easier to click than a marker.
    columns = go.Bar(
        y=[bottom + 2 * margin] * count,
        base=-margin,
        width=1,
        marker_color=_CLEAR,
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
        st.session_state["journey_clicks"] = clicks + 1
        if chosen:
            on_click(chosen[0])

    # The name counts the clicks, because a chart would otherwise keep its last one.
    clicks = st.session_state.get("journey_clicks", 0)
    charts.show(
        [columns, *points],
        f"journey {clicks}",
        _HEIGHT,
        clicked,
        margin={"l": 58, "r": 8, "t": 4, "b": 20},
        xaxis=steps | fixed | {"range": [-0.5, count - 0.5], "showgrid": False, "tickangle": 0},
        yaxis=charts.ticks(list(rows.values()), at=rows) | fixed | {"range": [bottom + margin, -margin]},
    )
    # A style marks the step, so that the browser need not draw the chart again for each.
    column = list(journey.steps).index(step) + 1 if step in journey.steps else 0
    marked = "".join(f"{name}: {value} !important;" for name, value in _CHOSEN.items())
    st.html(f"<style>.st-key-journey .barlayer .point:nth-child({column}) path {{{marked}}}</style>")
