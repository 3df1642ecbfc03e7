"""Pages for the two kinds of explanation that any model can give."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.explain import general
from poicore.figures.palette import MUTED, TRUTH, plane_marks
from poicore.models.explanations import Embeddings, VisitWeights
from ui import case_map, charts, widgets
from ui.heatmaps import first_shown, heatmap, visit_axes
from ui.inside import Inside, PageBody
from ui.page import beside, controls, md, section, table

_MEAN = "Mean of the heads"


def _bars(inside: Inside[VisitWeights], weights: np.ndarray, lettered: dict[int, str]) -> None:
    pois, back, tips = (
        inside.visits["poi"].to_numpy(),
        np.arange(len(weights), 0, -1),
        np.array(charts.literal(inside.visit_names)),
    )
    at_first = pois == inside.found.candidates[0]
    at_truth = (pois == inside.case.truth) & ~at_first
    groups = {
        "Other visits": (~at_first & ~at_truth, MUTED),
        "To the truth": (at_truth, TRUTH.colour),
        "To the first choice": (at_first, inside.mark.colour),
    }
    traces = [
        go.Bar(
            x=back[own],
            y=weights[own],
            name=name,
            marker_color=colour,
            hovertext=tips[own],
            hoverinfo="text+y",
            width=0.8,
        )
        for name, (own, colour) in groups.items()
    ]
    letters = [
        {"x": back[at], "y": weights[at], "text": f"<b>{letter}</b>", "showarrow": False, "yshift": 10}
        for at, letter in lettered.items()
    ]
    axis = {"title": "Visits back", "autorange": "reversed", **charts.counting(len(weights))}
    charts.show(
        traces,
        "weights",
        330,
        showlegend=True,
        barmode="overlay",
        annotations=letters,
        xaxis=axis,
        yaxis_title="Weight",
    )


def _weights(inside: Inside[VisitWeights]) -> None:
    found, names, heads = inside.found, inside.visit_names, slice(None)
    with inside.picture, st.container(gap="xsmall"):
        if len(found.weights) > 1:
            with controls("head"):
                among = [_MEAN, *found.head_names]
                head = widgets.one_of(st.selectbox, "Head", "channel", among, label_visibility="collapsed", width=260)
            heads = heads if head == _MEAN else slice(at := found.head_names.index(head), at + 1)
        weights = found.weights[heads].mean(axis=0)
        lettered = dict(zip(general.heaviest(weights), "ABC", strict=False))
        _bars(inside, weights, lettered)
        lines = (
            f"**{letter}** &nbsp;{md(f'{general.weight_text(found, weights[at])} · {names[at]}')}"
            for at, letter in lettered.items()
        )
        st.markdown("  \n".join(lines))
    columns = [st.container()] if found.matrix is None else beside(42, 58)
    with columns[0]:
        section("Where were those visits?")
        moves = [(None, inside.visits["poi"].iat[at], letter) for at, letter in lettered.items()]
        focus, share = inside.first_choice(), 1.0 if found.matrix is None else 0.42
        case_map.show_weights(
            inside.case, inside.visits, weights, inside.mark, "Weight of its visits", focus, share, 520, moves
        )
    if found.matrix is not None:
        with columns[1]:
            section("Which other visits does each visit draw on?")
            first = first_shown(len(names), "matrix", "attention_span", lambda span: span >= 25)
            matrix, index = (
                general.shown_matrix(found.matrix[heads].mean(axis=0))[first:, first:],
                inside.visits.index[first:],
            )
            trace = heatmap(matrix, index, index, names[first:], names[first:], "Attention")
            charts.show(trace, "matrix", 560, **visit_axes(inside, first))


def _embeddings(inside: Inside[Embeddings]) -> None:
    found, case = inside.found, inside.case
    plane, marks = general.Plane.of(found, case), plane_marks(inside.mark)
    tips = {"hovertext": charts.literal(case.dataset.places_by_id(plane.pois)["place"]), "hoverinfo": "text"}
    dots = {"color": MUTED, "size": 5, "opacity": 0.7}
    traces = [go.Scatter(x=plane.points[:, 0], y=plane.points[:, 1], mode="markers", name="POIs", marker=dots, **tips)]
    for number, (name, (x, y)) in enumerate(plane.marks.items()):
        marker = charts.marker(marks[name], 22 - 3 * number)
        if name == general.THIS_CASE:
            marker = {"symbol": "circle-open", "size": 30, "color": charts.ink(), "line_width": 2.5}
        traces.append(go.Scatter(x=[x], y=[y], mode="markers", name=name, marker=marker, hoverinfo="name"))
    nearest = general.nearest_pois(found, case, 10)
    with inside.picture:
        left, right = beside(60, 40)
    with left:
        charts.show(traces, "embeddings", 430, showlegend=True, xaxis_visible=False, yaxis_visible=False)
        st.caption(f"The first two principal components of {plane.note}. A plane can mislead, so trust the cosines.")
    with right:
        st.markdown(f"**Nearest to {'the last visit' if found.case is None else 'this case'}, in the full space**")
        places = [
            text.starred(place, poi == case.truth) for poi, place in zip(nearest["poi"], nearest["place"], strict=True)
        ]
        table(pd.DataFrame({"Place": places, "Cosine": nearest["cosine"].map("{:.2f}".format)}))


WEIGHTS, EMBEDDINGS = PageBody(_weights), PageBody(_embeddings)
