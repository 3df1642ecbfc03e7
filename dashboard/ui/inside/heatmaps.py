"""Heatmaps over the check-ins that a model read."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from poicore.explain.views import E
from ui import charts
from ui.choice import Choice
from ui.controls import widgets
from ui.inside import Inside
from ui.page import control_row

MATRIX_SPAN = Choice("attention_span", int)
_MOST_LABELS = 25
# Colour follows the square root of the weight, so that small weights show beside a dominant one.
_HEAT_STOPS = (0, 1 / 9, 4 / 9, 1)


def heatmap(values: np.ndarray, x: Any, y: Any, rows: list[str], columns: list[str], title: str) -> go.Heatmap:
    columns = charts.literal(columns)
    tips = [[f"{row}<br>{column}" for column in columns] for row in charts.literal(rows)]
    colours = (
        {"colorscale": list(zip(_HEAT_STOPS, charts.colour_scale("heat"), strict=True)), "zmin": 0}
        if np.nanmin(values) >= 0
        else {"colorscale": charts.colour_scale("signed"), "zmid": 0}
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


def first_shown(count: int, name: str, choice: Choice, is_enough: Callable[[int], bool]) -> int:
    """The position of the first check-in to show. By default, the fewest latest ones that are enough are shown."""
    spans = {span: f"Latest {span}" for span in (10, 25, 50) if span < count} | {count: f"All {count}"}
    with control_row(name):
        return count - widgets.segments(
            f"Latest check-ins, {name}", choice, spans, next(filter(is_enough, spans), count)
        )


def show_matrix(inside: Inside[E], matrix: np.ndarray, is_enough: Callable[[int], bool]) -> None:
    """Draw attention among the past check-ins. Rows are labelled by POI and time, and columns only by time."""
    first = first_shown(len(matrix), "self-attention", MATRIX_SPAN, is_enough)
    visits = inside.visits[first:]
    names = inside.visit_names[first:]
    block = matrix[first:, first:]
    # The diagonal has a column and a scale of its own, or it would hide the rest.
    others = np.where(np.eye(len(block), dtype=bool) & (len(block) > 1), np.nan, block)
    figure = make_subplots(1, 2, shared_yaxes=True, column_widths=[14, 1], horizontal_spacing=0.02)
    figure.add_trace(heatmap(others, visits.index, visits.index, names, names, "Attention to others"), 1, 1)
    itself = heatmap(np.diag(block)[:, None], ["Itself"], visits.index, names, ["Attention to itself"], "")
    digits = {"texttemplate": "%{z:.2f}", "textfont_size": 9} if len(block) <= _MOST_LABELS else {}
    figure.add_trace(itself.update(showscale=False, colorscale=charts.colour_scale("blue"), **digits), 1, 2)
    labelled = visits[::-1][:: -(-len(visits) // _MOST_LABELS)][::-1]
    times = [f"{time:%d %b %H:%M}" for time in labelled["local_time"]]
    rows = [f"{place} · {time}" for place, time in zip(labelled["place"], times, strict=True)]
    style = {"tickfont_size": 10, "showgrid": False, "zeroline": False}
    xaxis = charts.ticks(times, at=labelled.index) | style | {"tickangle": -60}
    yaxis = charts.ticks(rows, 50, labelled.index) | style | {"autorange": "reversed"}
    charts.show(figure, "self-attention", 590, xaxis=xaxis, yaxis=yaxis)
