"""STAN's layers in full: the matching layer, the self-attention, and the interval embeddings."""

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from plotly.subplots import make_subplots

from poicore.data.case import ADDED
from poicore.explain import findings
from poicore.figures.palette import HISTORY
from poicore.figures.pins import Ranking
from poicore.models.explanations import FOLLOWS, AttentionExplanation
from ui import charts, window
from ui.choice import Choice
from ui.controls import widgets
from ui.inside import Inside, visit_weights
from ui.inside.heatmaps import first_shown, heatmap, show_matrix
from ui.page import beside, control_row
from ui.selection import STEP

SPAN = Choice("matching_span", int)
# A step or, for an added check-in, its position from the end: -1, -2, ...
HIGHLIGHTED = Choice("visit", int, owner=STEP)
_TERM_COLOURS = {"content": "#F0B233", "time": "#3A8FCB", "distance": "#9AA5B1"}


def show_contributions(inside: Inside[AttentionExplanation], lettered: dict[int, str]) -> None:
    """Draw each check-in's contribution to each candidate's score, below the terms of the check-in's weight."""
    found = inside.found
    names = inside.candidate_names
    weight = np.abs(inside.found.shares).sum(axis=0)
    count = len(weight)

    def is_enough(span: int) -> bool:
        return span >= findings.latest_visits_with_share(weight, 0.9) and min(lettered) > count - span

    first = first_shown(count, "matching", SPAN, is_enough)
    strips = {"Attention of the last check-in": found.attention[-1], "Weight": found.visit_weights}
    if FOLLOWS in found.weight_terms:
        likeness = np.append(np.exp(found.weight_terms[FOLLOWS][1:] - found.weight_terms[FOLLOWS].max()), np.nan)
        strips = {"Similar to the current context": likeness, "Weight": found.visit_weights}
    scaled = np.array([row / np.fmax(np.fmax.reduce(row), 1e-12) for row in strips.values()])
    columns = inside.visits.index[first:]
    visits = inside.visit_names[first:]
    figure = make_subplots(2, 1, shared_xaxes=True, row_heights=[2, len(names)], vertical_spacing=0.03)
    above = heatmap(scaled[:, first:], columns, [0, 1], list(strips), visits, "")
    figure.add_trace(above.update(showscale=False, colorscale=charts.colour_scale("blue"), ygap=2), 1, 1)
    below = heatmap(found.shares[:, first:], columns, list(range(len(names))), names, visits, "Contribution")
    figure.add_trace(below.update(ygap=2), 2, 1)
    for row, labels in enumerate((list(strips), names), 1):
        figure.update_yaxes(**charts.ticks(labels, 44), autorange="reversed", showgrid=False, zeroline=False, row=row)
    figure.update_xaxes(showgrid=False, zeroline=False)
    days = inside.visits["local_time"][first:][::-1][:: -(-len(columns) // 10)]
    figure.update_xaxes(**charts.ticks([f"{day:%d %b}" for day in days], at=days.index), row=2)
    letter = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
    notes = [{"x": at, "text": f"<b>{name}</b>", **letter} for at, name in lettered.items() if at >= first]
    charts.show(figure, "matching", 90 + 24 * (len(names) + 2), annotations=notes)
    st.caption(
        f"Columns are past check-ins, oldest first. Over all {count} that the model read, a candidate's row sums to "
        "its score. The two top rows are each scaled to their largest value."
    )


def _highlighted_visit(inside: Inside[AttentionExplanation]) -> None:
    count = len(inside.visits)
    ids = [position - count if step == ADDED else step for position, step in enumerate(inside.visits["step"].tolist())]
    labels = dict(zip(ids[::-1], inside.visit_names[::-1], strict=True))
    with control_row("visit"):
        chosen = ids.index(widgets.one_of("Highlight a check-in", HIGHLIGHTED, labels, label_visibility="collapsed"))
    focus = Ranking("This check-in", HISTORY, [inside.visits["poi"].iat[chosen]])
    visit_weights.show_map(
        inside, inside.found.attention[chosen], "Its attention", window.map_size(0.42, 400), focus=focus
    )
    style = {"y": [0], "orientation": "h", "hoverinfo": "name+text"}
    bars = [
        go.Bar(x=[share[chosen]], name=term, marker_color=_TERM_COLOURS[term], text=f"{share[chosen]:.0%}", **style)
        for term, share in inside.found.sources().items()
    ]
    charts.show(bars, "sources", 85, barmode="stack", showlegend=True, legend_traceorder="normal", **charts.NO_AXES)
    st.caption(
        "How much each term makes this check-in's attention logits vary, as a share of their standard deviations."
    )


def show_self_attention(inside: Inside[AttentionExplanation]) -> None:
    found = inside.found
    left, right = beside(58, 42)
    with left:
        matrix = np.where(found.seen, found.attention, np.nan)
        show_matrix(inside, matrix, lambda span: span >= 25 and found.attention[-span:, -span:].sum() > 0.5 * span)
        others = "itself and all earlier ones" if found.causal else "the full history, in both directions"
        st.caption(f"Each row is a check-in. Its attention over {others}, shown or not, sums to 1.")
    with right:
        _highlighted_visit(inside)


def show_intervals(inside: Inside[AttentionExplanation]) -> None:
    found = inside.found
    effects = (
        ("Time gap (hours)", found.gap_hours, found.gap_effect),
        ("Distance (km)", found.distance_km, found.distance_effect),
    )
    styles = {"matching": {"color": inside.mark.colour}, "self-attention": {"color": charts.ACCENT, "dash": "dash"}}
    for column, (title, x, curves) in zip(st.columns(2), effects, strict=True):
        with column:
            if not curves:
                st.info(f"This run does not use the {title.partition(' (')[0].lower()}.")
                continue
            traces = [go.Scatter(x=x, y=y, name=layer, mode="lines", line=styles[layer]) for layer, y in curves.items()]
            charts.show(
                traces, title, 250, showlegend=True, xaxis=charts.log_axis(title), yaxis_title="Added to the logit"
            )
    st.caption(
        "A falling line means that older check-ins, or more distant POIs, get less weight. "
        "A drop of 1 divides a weight by 2.7."
    )
