"""Plotly charts, and users' text within them."""

import html
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.figures.palette import RISING, SIGNED, Mark
from ui import state
from ui.controls import widgets

ACCENT = "#3A8FCB"
# As many decimals as a tick needs, so that 0.5% and 1% do not both read 1%.
PERCENT = ".4~%"
NO_AXES: dict[str, Any] = {"xaxis_visible": False, "yaxis_visible": False}
_LABEL_WIDTH = 36
_SCALES = {
    "blue": {"light": RISING, "dark": ["#1B2E42", "#1F6FA8", "#4FA9E8", "#8FE3FF"]},
    "heat": {
        "light": ["#FFF8E6", "#F0B233", "#A85400", "#3B1A00"],
        "dark": ["#1D252F", "#7A4A10", "#F0B233", "#FFF3CF"],
    },
    "signed": {"light": SIGNED, "dark": ["#F0A04B", "#2A323C", "#6DB5E6"]},
}


def colour_scale(name: str) -> list[str]:
    return _SCALES[name][state.theme()]


def ink() -> str:
    return "#E4E9EF" if state.theme() == "dark" else "#1C2530"


def background() -> str:
    """The page's colour, nearly opaque, to set behind a label."""
    return "rgba(18,23,30,.85)" if state.theme() == "dark" else "rgba(255,255,255,.85)"


def literal(words: Iterable[object], width: int = 200) -> list[str]:
    """Text that Plotly will show as it is, wrapped to lines of up to `width` characters."""
    wrapped = (
        [line for part in text.legible(str(word)).split("\n") for line in textwrap.wrap(part, width)] for word in words
    )
    return ["<br>".join(html.escape(line, quote=False) for line in lines) for lines in wrapped]


def most_lines(labels: Iterable[object], width: int) -> int:
    return 1 + max((label.count("<br>") for label in literal(labels, width)), default=0)


def marker(mark: Mark, size: int = 10) -> dict[str, Any]:
    return {"symbol": mark.shape, "color": mark.colour, "size": size, "line": {"color": ink(), "width": 0.6}}


def points(x: Any, y: Any, marker: dict[str, Any], name: str = "", tips: Any = None, **options: Any) -> go.Scatter:
    """A trace of markers. The pointer shows their `tips`, or else the `name`. Only a named trace is in the legend."""
    hover = {"hoverinfo": "text", "hovertext": tips} if tips is not None else {"hoverinfo": "name" if name else "skip"}
    return go.Scatter(x=x, y=y, mode="markers", marker=marker, name=name, showlegend=bool(name), **hover | options)


def line(x: Any, y: Any, colour: str, **options: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, line_color=colour, **{"mode": "lines", **options})


def log_axis(title: str) -> dict[str, Any]:
    return {"type": "log", "title": title, "dtick": 1, "tickformat": ",~g"}


def ticks(labels: Sequence[object], width: int = _LABEL_WIDTH, at: Any = None) -> dict[str, Any]:
    """An axis with labels by position, so that equal or numeric names stay apart."""
    places = list(range(len(labels)) if at is None else at)
    return {"tickmode": "array", "tickvals": places, "ticktext": literal(labels, width), "automargin": True}


def whole_ticks(most: float) -> dict[str, Any]:
    """Axis options that keep a short axis of whole numbers from having ticks at halves."""
    return {"dtick": 1} if most < 12 else {}


def show(
    traces: Any, name: str, height: int = 300, on_lasso: Callable[[list[int]], None] | None = None, **layout: Any
) -> None:
    """Draw traces, or a figure. The toolbar's camera saves SVG. `on_lasso` is given the points' `customdata`."""
    figure = traces if isinstance(traces, go.Figure) else go.Figure(traces)
    legend = {"orientation": "h", "yanchor": "bottom", "y": 1.02, "x": 0, "title": None}
    figure.update_layout(
        margin={"l": 8, "r": 8, "t": 26, "b": 8}, legend=legend, height=height, showlegend=False, template="none"
    )
    figure.update_layout(**layout)
    figure.update_xaxes(automargin=True).update_yaxes(automargin=True)
    config = {"displaylogo": False, "toImageButtonOptions": {"format": "svg", "filename": text.file_stem(name)}}
    key = widgets.key_of("chart", name)

    def lassoed() -> None:
        points = st.session_state[key]["selection"]["points"]
        if on_lasso:
            on_lasso([int(np.ravel(point["customdata"])[0]) for point in points if "customdata" in point])

    st.plotly_chart(figure, key=key, height=height, config=config, on_select=lassoed if on_lasso else "ignore")


def bars(labels: Sequence[object], values: Any, name: str, title: str, colour: Any = ACCENT, form: str = ",") -> None:
    trace = go.Bar(
        x=values,
        orientation="h",
        marker_color=colour,
        text=[format(value, form) for value in values],
        hovertext=literal(labels),
        hoverinfo="text",
        textposition="outside",
        cliponaxis=False,
    )
    reach: dict[str, Any] = {"title": title, "range": [0, 1.18 * max(values, default=1)]}
    reach |= {"tickformat": PERCENT} if form.endswith("%") else whole_ticks(max(values, default=1))
    height = 80 + (8 + 15 * most_lines(labels, _LABEL_WIDTH)) * len(labels)
    show(trace, name, height, yaxis={**ticks(labels), "autorange": "reversed"}, xaxis=reach)
