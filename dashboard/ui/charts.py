"""Plotly charts, and users' text within them."""

import html
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Case, text
from poicore.figures.palette import HISTORY, TRUTH, Mark
from ui import state, widgets

ACCENT = "#3A8FCB"
# As many decimals as a tick needs, so that 0.5% and 1% do not both read 1%.
PERCENT = ".4~%"
_SCALES = {
    "blue": {
        "light": ["#E3EFF8", "#7DB7DF", "#1F6FA8", "#0A3557"],
        "dark": ["#1B2E42", "#1F6FA8", "#4FA9E8", "#8FE3FF"],
    },
    "heat": {
        "light": ["#FFF8E6", "#F0B233", "#A85400", "#3B1A00"],
        "dark": ["#1D252F", "#7A4A10", "#F0B233", "#FFF3CF"],
    },
    "signed": {"light": ["#B35806", "#F4F1EC", "#1F6FA8"], "dark": ["#F0A04B", "#2A323C", "#6DB5E6"]},
}


def scale(name: str, theme: str | None = None) -> list[str]:
    return _SCALES[name][theme or state.theme()]


def ink() -> str:
    return "#E4E9EF" if state.theme() == "dark" else "#1C2530"


def paper() -> str:
    """The page's colour, nearly opaque, to set behind a label."""
    return "rgba(18,23,30,.85)" if state.theme() == "dark" else "rgba(255,255,255,.85)"


def literal(words: Iterable[object], width: int = 200) -> list[str]:
    return [html.escape(text.shorten(str(word), width), quote=False) for word in words]


def marker(mark: Mark, size: int = 10) -> dict[str, Any]:
    return {"symbol": mark.shape, "color": mark.colour, "size": size, "line": {"color": ink(), "width": 0.6}}


def ticks(labels: Sequence[object], width: int = 26, at: Any = None) -> dict[str, Any]:
    """Labels by position, so that equal or numeric names stay apart."""
    places = list(range(len(labels)) if at is None else at)
    return {"tickmode": "array", "tickvals": places, "ticktext": literal(labels, width), "automargin": True}


def counting(most: float) -> dict[str, Any]:
    """For an axis of whole numbers, which a short one would mark at halves."""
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
    reach |= {"tickformat": PERCENT} if form.endswith("%") else counting(max(values, default=1))
    show(trace, name, 80 + 23 * len(labels), yaxis={**ticks(labels), "autorange": "reversed"}, xaxis=reach)


def timeline(case: Case, visits: pd.DataFrame, labels: Sequence[object]) -> go.Figure:
    """Visits in their order and days, then the target. The x of visit i is i."""
    times, count = [*visits["local_time"], case.time], len(visits)
    target = case.split.dataset.places_by_id([case.truth])["place"].iat[0] if case.truth else "Where next?"
    names, roomy = [*visits["place"], target], count <= 30
    tips = [f"{name}<br>{time:%a %d %b %Y %H:%M}" for name, time in zip(literal(names), times, strict=True)]
    past = {
        "marker": marker(HISTORY, 22 if roomy else 8),
        "textfont": {"color": HISTORY.ink, "size": 11},
        "line": {"color": "#8E98A3", "width": 1.5},
    }
    next_mark = marker(TRUTH if case.truth else Mark("#9AA5B1", "circle"), 22)
    figure = go.Figure(
        [
            go.Scatter(
                y=np.zeros(count),
                text=list(map(str, labels)),
                mode="lines+markers" + ("+text" if roomy else ""),
                hovertext=tips,
                hoverinfo="text",
                **past,
            ),
            go.Scatter(
                x=[count],
                y=[0],
                cliponaxis=False,
                mode="markers",
                marker=next_mark,
                hovertext=tips[-1:],
                hoverinfo="text",
            ),
        ]
    )
    starts = [n for n, time in enumerate(times) if not n or time.date() != times[n - 1].date()]
    days = list(zip(starts, [*starts[1:], count + 1], strict=True))
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "line_width": 0, "layer": "below"}
    shapes = [
        {**band, "x0": a - 0.5, "x1": b - 0.5, "fillcolor": f"rgba(140,155,175,{0.16 - 0.1 * (n % 2)})"}
        for n, (a, b) in enumerate(days)
    ]
    above = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False, "font_size": 11}
    notes: list[dict[str, Any]] = []
    for start, end in days:
        if not notes or (start + end - 1) / 2 - notes[-1]["x"] > count / 14:
            notes.append({**above, "x": (start + end - 1) / 2, "text": f"{times[start]:%a %d %b}"})
    axis: dict[str, Any] = {"showticklabels": False}
    if count <= 15:
        width = min(30, 175 // (count + 1))
        wrapped = ["<br>".join(literal(textwrap.wrap(text.shorten(name, 2 * width - 5), width))) for name in names]
        axis = ticks(names) | {
            "ticktext": [f"{time:%H:%M}<br>{name}" for time, name in zip(times, wrapped, strict=True)]
        }
    axis |= {
        "range": [-0.5, count + 0.5],
        "showgrid": False,
        "zeroline": False,
        "tickangle": 0,
        "tickfont_size": 11,
    }
    return figure.update_layout(
        shapes=shapes, annotations=notes, xaxis=axis, yaxis={"visible": False, "range": [-1, 1]}
    )
