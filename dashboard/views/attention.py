"""STAN's attention: which past visits each visit, and each candidate, draws on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.data.case import ADDED
from poicore.figures.palette import HISTORY
from ui import case_map, charts, widgets
from ui.inside import Inside, open_page
from ui.page import beside, controls, heading, section

_TERM_COLOURS = {"content": "#F0B233", "time": "#3A8FCB", "distance": "#9AA5B1"}
_MOST_LABELS = 25
# Colour follows the root of the weight, so that small weights show beside a dominant one.
_HEAT_STOPS = (0, 1 / 9, 4 / 9, 1)


def _visit_axis(inside: Inside, first: int, width: int = 30, most: int = _MOST_LABELS) -> dict[str, Any]:
    visits = inside.visits[first:]
    labelled = visits[::-1][:: -(-len(visits) // most)][::-1]
    names = [f"{text.shorten(row.place, width - 10)} · {row.local_time:%d %b %H:%M}" for row in labelled.itertuples()]
    return {**charts.ticks(names, 80, labelled.index), "tickfont_size": 10, "showgrid": False, "zeroline": False}


def _heatmap(values: np.ndarray, x: Any, y: Any, rows: list[str], columns: list[str], title: str) -> go.Heatmap:
    columns = charts.literal(columns)
    tips = [[f"{row}<br>draws on {column}" for column in columns] for row in charts.literal(rows)]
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


def _matching(inside: Inside) -> None:
    found, names = inside.found, inside.candidate_names
    section("Which past visits vote for each candidate?")
    left, right = beside(58, 42)
    with left:
        weight = np.abs(found.shares).sum(axis=0)
        first = _first_shown(
            len(weight), "matching", "matching_span", lambda span: weight[-span:].sum() >= 0.9 * weight.sum()
        )
        columns, rows = inside.visits.index[first:], list(range(len(names)))
        trace = _heatmap(found.shares[:, first:], columns, rows, names, inside.visit_names[first:], "Part of the score")
        axes: dict[str, Any] = {
            "xaxis": _visit_axis(inside, first, 26, 14) | {"tickangle": -50},
            "yaxis": {**charts.ticks(names, 26), "autorange": "reversed"},
        }
        charts.show(trace, "matching", 430, **axes)
        st.caption(
            f"Columns are past visits, oldest first. Over all {len(inside.visits)} that the model read, "
            "a row adds up to that candidate's score."
        )
    with right:
        with controls("candidate"):
            chosen = inside.choose_candidate("Light up a candidate", label_visibility="collapsed")
        focus = case_map.Ranking("The candidate", inside.mark, [found.candidates[chosen]])
        case_map.show_weights(inside.case, inside.visits, found.shares[chosen], inside.mark, "Part of its score", focus)


def _self_attention(inside: Inside) -> None:
    found, names, count = inside.found, inside.visit_names, len(inside.visits)
    section("Which earlier visits does each visit draw on?")
    left, right = beside(58, 42)
    with left:
        first = _first_shown(
            count,
            "self-attention",
            "attention_span",
            lambda span: span >= 25 and found.attention[-span:, -span:].sum() > 0.5 * span,
        )
        weights, index = (
            np.where(np.tri(count, dtype=bool), found.attention, np.nan)[first:, first:],
            inside.visits.index[first:],
        )
        axes: dict[str, Any] = {
            "xaxis": _visit_axis(inside, first, 26) | {"tickangle": -60},
            "yaxis": _visit_axis(inside, first) | {"autorange": "reversed"},
        }
        charts.show(
            _heatmap(weights, index, index, names[first:], names[first:], "Attention"), "self-attention", 590, **axes
        )
        st.caption("Each row is a visit. Its attention over itself and all earlier ones, shown or not, adds up to 1.")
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
        focus = case_map.Ranking("The visit", HISTORY, [inside.visits["poi"].iat[chosen]])
        case_map.show_weights(inside.case, inside.visits, found.attention[chosen], inside.mark, "Its attention", focus)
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


def _intervals(inside: Inside) -> None:
    found = inside.found
    section("What did it learn about time and distance?")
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


def main() -> None:
    heading(
        "STAN's attention", "STAN lets each past visit look at earlier ones, then lets each vote for the next place."
    )
    if inside := open_page("attention", "stan"):
        _matching(inside)
        _self_attention(inside)
        _intervals(inside)


main()
