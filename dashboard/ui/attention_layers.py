"""STAN's layers in full: the votes of the matching layer, the self-attention, and the interval embeddings."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from plotly.subplots import make_subplots

from poicore.data.case import ADDED
from poicore.explain import findings
from poicore.figures.palette import HISTORY
from poicore.figures.pins import Ranking
from poicore.models.explanations import FOLLOWS, AttentionExplanation
from ui import case_map, charts, widgets
from ui.heatmaps import first_shown, heatmap, visit_axes
from ui.inside import Inside
from ui.page import beside, controls

_TERM_COLOURS = {"content": "#F0B233", "time": "#3A8FCB", "distance": "#9AA5B1"}


def show_votes(inside: Inside[AttentionExplanation], lettered: dict[int, str]) -> None:
    """Each visit's part of each candidate's score, under what gave the visit its weight."""
    found, names, weight = inside.found, inside.candidate_names, np.abs(inside.found.shares).sum(axis=0)
    count = len(weight)

    def is_enough(span: int) -> bool:
        return span >= findings.carrying(weight, 0.9) and min(lettered) > count - span

    first = first_shown(count, "matching", "matching_span", is_enough)
    strips = {"The last visit's attention": found.attention[-1], "Weight": found.visit_weights}
    if FOLLOWS in found.weight_terms:
        likeness = np.append(np.exp(found.weight_terms[FOLLOWS][1:] - found.weight_terms[FOLLOWS].max()), np.nan)
        strips = {"Looks like now": likeness, "Weight": found.visit_weights}
    scaled = np.array([row / np.fmax(np.fmax.reduce(row), 1e-12) for row in strips.values()])
    columns, visits = inside.visits.index[first:], inside.visit_names[first:]
    figure = make_subplots(2, 1, shared_xaxes=True, row_heights=[2, len(names)], vertical_spacing=0.03)
    above = heatmap(scaled[:, first:], columns, [0, 1], list(strips), visits, "")
    figure.add_trace(above.update(showscale=False, colorscale=charts.scale("blue"), ygap=2), 1, 1)
    votes = heatmap(found.shares[:, first:], columns, list(range(len(names))), names, visits, "Part of the score")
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


def show_self_attention(inside: Inside[AttentionExplanation]) -> None:
    found, names, count = inside.found, inside.visit_names, len(inside.visits)
    left, right = beside(58, 42)
    with left:
        first = first_shown(
            count,
            "self-attention",
            "attention_span",
            lambda span: span >= 25 and found.attention[-span:, -span:].sum() > 0.5 * span,
        )
        weights, index = (
            np.where(found.seen, found.attention, np.nan)[first:, first:],
            inside.visits.index[first:],
        )
        axes = visit_axes(inside, first)
        charts.show(
            heatmap(weights, index, index, names[first:], names[first:], "Attention"), "self-attention", 590, **axes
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


def show_intervals(inside: Inside[AttentionExplanation]) -> None:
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
