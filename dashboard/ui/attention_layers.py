"""STAN's layers in full: the votes of the matching layer, the self-attention, and the interval embeddings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from plotly.subplots import make_subplots

from poicore.data.case import ADDED
from poicore.figures.palette import HISTORY
from poicore.figures.pins import Ranking
from poicore.models.explanations import FOLLOWS
from ui import case_map, charts, widgets
from ui.inside import Inside
from ui.page import beside, controls

_TERM_COLOURS = {"content": "#F0B233", "time": "#3A8FCB", "distance": "#9AA5B1"}
_MOST_LABELS = 25
# Colour follows the root of the weight, so that small weights show beside a dominant one.
_HEAT_STOPS = (0, 1 / 9, 4 / 9, 1)


def _visit_axes(inside: Inside, first: int) -> dict[str, Any]:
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


def _heatmap(values: np.ndarray, x: Any, y: Any, rows: list[str], columns: list[str], title: str) -> go.Heatmap:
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


def _first_shown(count: int, name: str, choice: str, is_enough: Callable[[int], bool]) -> int:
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


def show_votes(inside: Inside, lettered: dict[int, str]) -> None:
    """Each visit's part of each candidate's score, under what gave the visit its weight."""
    found, names, weight = inside.found, inside.candidate_names, np.abs(inside.found.shares).sum(axis=0)
    count = len(weight)

    def is_enough(span: int) -> bool:
        return weight[-span:].sum() >= 0.9 * weight.sum() and min(lettered) > count - span

    first = _first_shown(count, "matching", "matching_span", is_enough)
    strips = {"The last visit's attention": found.attention[-1], "Weight": found.visit_weights}
    if FOLLOWS in found.weight_terms:
        likeness = np.append(np.exp(found.weight_terms[FOLLOWS][1:] - found.weight_terms[FOLLOWS].max()), np.nan)
        strips = {"Looks like now": likeness, "Weight": found.visit_weights}
    scaled = np.array([row / np.fmax(np.fmax.reduce(row), 1e-12) for row in strips.values()])
    columns, visits = inside.visits.index[first:], inside.visit_names[first:]
    figure = make_subplots(2, 1, shared_xaxes=True, row_heights=[2, len(names)], vertical_spacing=0.03)
    above = _heatmap(scaled[:, first:], columns, [0, 1], list(strips), visits, "")
    figure.add_trace(above.update(showscale=False, colorscale=charts.scale("blue"), ygap=2), 1, 1)
    votes = _heatmap(found.shares[:, first:], columns, list(range(len(names))), names, visits, "Part of the score")
    figure.add_trace(votes.update(ygap=2), 2, 1)
    for row, labels in enumerate((list(strips), names), 1):
        figure.update_yaxes(**charts.ticks(labels, 44), autorange="reversed", showgrid=False, zeroline=False, row=row)
    figure.update_xaxes(showgrid=False, zeroline=False)
    days = inside.visits["local_time"][first:][::-1][:: -(-len(columns) // 10)]
    figure.update_xaxes(**charts.ticks([f"{day:%d %b}" for day in days], at=days.index), row=2)
    letter = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    notes = [{"x": at, "text": f"<b>{name}</b>", **letter} for at, name in lettered.items() if at >= first]
    charts.show(figure, "matching", 90 + 24 * (len(names) + 2), annotations=notes)
    st.caption(
        f"Columns are past visits, oldest first. Over all {count} that the model read, a candidate's row adds up to "
        "its score. The two top rows are each scaled to their largest value."
    )


def show_self_attention(inside: Inside) -> None:
    found, names, count = inside.found, inside.visit_names, len(inside.visits)
    left, right = beside(58, 42)
    with left:
        first = _first_shown(
            count,
            "self-attention",
            "attention_span",
            lambda span: span >= 25 and found.attention[-span:, -span:].sum() > 0.5 * span,
        )
        weights, index = (
            np.where(found.seen, found.attention, np.nan)[first:, first:],
            inside.visits.index[first:],
        )
        axes = _visit_axes(inside, first)
        charts.show(
            _heatmap(weights, index, index, names[first:], names[first:], "Attention"), "self-attention", 590, **axes
        )
        others = "itself and all earlier ones" if found.causal else "the whole history, in both directions"
        st.caption(f"Each row is a visit. Its attention over {others}, shown or not, adds up to 1.")
    with right:
        with controls("visit"):
            steps = inside.visits["step"].tolist()
            positions = {step if step != ADDED else position - count: position for position, step in enumerate(steps)}
            visit = widgets.one_of(
                st.selectbox,
                "Light up a visit",
                "visit",
                reversed(positions),
                format_func=lambda visit: names[positions[visit]],
                label_visibility="collapsed",
            )
        chosen = positions[visit]
        focus = Ranking("The visit", HISTORY, [inside.visits["poi"].iat[chosen]])
        case_map.show_weights(
            inside.case, inside.visits, found.attention[chosen], inside.mark, "Its attention", focus, 0.42
        )
        bars = [
            go.Bar(
                x=[share[chosen]],
                y=[0],
                orientation="h",
                name=term,
                marker_color=_TERM_COLOURS[term],
                text=f"{share[chosen]:.0%}",
                hoverinfo="name+text",
            )
            for term, share in found.sources().items()
        ]
        charts.show(
            bars,
            "sources",
            85,
            barmode="stack",
            showlegend=True,
            legend_traceorder="normal",
            xaxis_visible=False,
            yaxis_visible=False,
        )
        st.caption("What steers this visit's attention: each term's share of the spread in its logits.")


def show_intervals(inside: Inside) -> None:
    found = inside.found
    effects = (
        ("Time gap (hours)", found.gap_hours, found.gap_effect),
        ("Distance (km)", found.distance_km, found.distance_effect),
    )
    for column, (title, x, curves) in zip(st.columns(2), effects, strict=True):
        with column:
            if not curves:
                st.info(f"This run does not use the {title.partition(' (')[0].lower()}.")
                continue
            styles = {
                "matching": {"color": inside.mark.colour},
                "self-attention": {"color": charts.ACCENT, "dash": "dash"},
            }
            traces = [go.Scatter(x=x, y=y, name=layer, mode="lines", line=styles[layer]) for layer, y in curves.items()]
            charts.show(
                traces,
                title,
                250,
                showlegend=True,
                xaxis={"type": "log", "title": title, "dtick": 1, "tickformat": ",~g"},
                yaxis_title="Added to the logit",
            )
    st.caption(
        "A falling line means that older visits, or further places, count for less. "
        "Each step of −1 divides a weight by 2.7."
    )
