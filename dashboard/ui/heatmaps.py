"""Heatmaps over the visits that a model read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from poicore.explain.views import E
from ui import charts, widgets
from ui.inside import Inside
from ui.page import controls

_MOST_LABELS = 25
# Colour follows the root of the weight, so that small weights show beside a dominant one.
_HEAT_STOPS = (0, 1 / 9, 4 / 9, 1)


def visit_axes(inside: Inside[E], first: int) -> dict[str, Any]:
    """Rows go by place and time, and columns by time alone."""
    visits = inside.visits[first:]
    labelled = visits[::-1][:: -(-len(visits) // _MOST_LABELS)][::-1]
    times = [f"{time:%d %b %H:%M}" for time in labelled["local_time"]]
    names = [f"{place} · {time}" for place, time in zip(labelled["place"], times, strict=True)]
    style = {"tickfont_size": 10, "showgrid": False, "zeroline": False}
    return {
        "xaxis": charts.ticks(times, at=labelled.index) | style | {"tickangle": -60},
        "yaxis": charts.ticks(names, 50, labelled.index) | style | {"autorange": "reversed"},
    }


def heatmap(values: np.ndarray, x: Any, y: Any, rows: list[str], columns: list[str], title: str) -> go.Heatmap:
    columns = charts.literal(columns)
    tips = [[f"{row}<br>{column}" for column in columns] for row in charts.literal(rows)]
    colours = (
        {"colorscale": list(zip(_HEAT_STOPS, charts.scale("heat"), strict=True)), "zmin": 0}
        if np.nanmin(values) >= 0
        else {"colorscale": charts.scale("signed"), "zmid": 0}
    )
    bar = {"thickness": 10, "title": {"text": title, "side": "right"}}
    return go.Heatmap(
        z=values,
        x=x,
        y=y,
        text=tips,
        hovertemplate="%{text}<br>%{z:.3g}<extra></extra>",
        hoverongaps=False,
        colorbar=bar,
        **colours,
    )


def first_shown(count: int, name: str, choice: str, is_enough: Callable[[int], bool]) -> int:
    """Lets the user choose how many of the latest visits to show, starting with the fewest that are enough."""
    spans = sorted({min(count, span) for span in (10, 25, 50, count)})
    with controls(name):
        shown = widgets.one_of(
            st.segmented_control,
            f"Latest visits, {name}",
            choice,
            spans,
            next((span for span in spans if is_enough(span)), count),
            format_func=lambda span: f"Latest {span}" if span < count else f"All {span}",
            label_visibility="collapsed",
        )
    return count - shown
