"""Pages for the kinds of explanation that any model can give."""

import pandas as pd
import streamlit as st

from poicore import text
from poicore.explain.findings import largest_weights, shown_matrix, weight_text
from poicore.explain.projection import THIS_CASE, Projection, nearest_pois
from poicore.figures.palette import MUTED, projection_marks
from poicore.models.explanations import Embeddings, TrajectoryWeights, VisitWeights
from ui import charts, window
from ui.controls import widgets
from ui.inside import CHANNEL, Inside, PageBody, Tab, printed, show_tabs, visit_weights
from ui.inside.heatmaps import MATRIX_SPAN, show_matrix
from ui.page import beside, control_row, md, table

_MEAN = "Mean of the heads"


def _weights(inside: Inside[VisitWeights]) -> None:
    found = inside.found
    heads = slice(None)
    with st.container(gap="xsmall"):
        if len(found.weights) > 1:
            with control_row("head"):
                head = widgets.one_of(
                    "Head", CHANNEL, [_MEAN, *found.head_names], label_visibility="collapsed", width=260
                )
            if head != _MEAN:
                heads = slice(found.head_names.index(head), found.head_names.index(head) + 1)
        weights = found.weights[heads].mean(axis=0)
        lettered = dict(zip(largest_weights(weights), "ABC", strict=False))
        visit_weights.show_bars(inside, weights, 330, {"title": "Weight"}, lettered)
        lines = (
            f"**{letter}** &nbsp;{md(f'{weight_text(found, weights[at])} · {inside.visit_names[at]}')}"
            for at, letter in lettered.items()
        )
        st.markdown("  \n".join(lines))

    def on_map(inside: Inside[VisitWeights]) -> None:
        visit_weights.show_map(inside, weights, "Weight of the check-ins there", window.map_size(1, 440), lettered)

    tabs = [Tab("Map", on_map)]
    if found.matrix is not None:
        matrix = shown_matrix(found.matrix[heads].mean(axis=0))
        tabs.append(Tab("Self-attention", lambda it: show_matrix(it, matrix, lambda span: span >= 25), [MATRIX_SPAN]))
    show_tabs(inside, *tabs)


def _embeddings(inside: Inside[Embeddings]) -> None:
    case = inside.case
    plane = Projection.of(inside.found, case)
    tips = charts.literal(case.dataset.places_by_id(plane.pois)["place"])
    dots = {"color": MUTED, "size": 5, "opacity": 0.7}
    traces = [charts.points(plane.points[:, 0], plane.points[:, 1], dots, "POIs", tips)]
    for number, (name, (x, y)) in enumerate(plane.marks.items()):
        marker = charts.marker(projection_marks(inside.mark)[name], 22 - 3 * number)
        if name == THIS_CASE:
            marker = {"symbol": "circle-open", "size": 30, "color": charts.ink(), "line_width": 2.5}
        traces.append(charts.points([x], [y], marker, name))
    left, right = beside(60, 40)
    with left:
        charts.show(traces, "embeddings", 430, showlegend=True, **charts.NO_AXES)
        st.caption(
            f"The first two principal components of {plane.note}. A projection can mislead, so check the cosines."
        )
    with right:
        st.markdown(f"**Nearest to {'the last POI' if inside.found.case is None else 'this case'}, in the full space**")
        nearest = nearest_pois(inside.found, case, 10)
        names = map(text.starred, nearest["place"], nearest["poi"] == case.truth)
        table(pd.DataFrame({"POI": list(names), "Cosine": nearest["cosine"].map("{:.2f}".format)}))
    show_tabs(inside)


def _trajectory_table(inside: Inside[TrajectoryWeights]) -> None:
    case, found = inside.case, inside.found.trajectories
    names = case.labels(poi for each in found for poi in each.pois)
    rows = {
        "Weight": [each.weight for each in found],
        "Whose": ["This user" if each.same_user else "Another user" for each in found],
        "Ended, days earlier": [each.hours_before / 24 for each in found],
        "Check-ins read": [" → ".join(text.starred(names[p], p == case.truth) for p in each.pois) for each in found],
    }
    table(pd.DataFrame(rows).style.format({"Weight": "{:.1%}", "Ended, days earlier": "{:.1f}"}))


def _trajectories(inside: Inside[TrajectoryWeights]) -> None:
    printed.show(inside)
    show_tabs(inside, *([Tab("All trajectories", _trajectory_table)] if inside.found.trajectories else []))


TRAJECTORIES = PageBody(_trajectories)
WEIGHTS = PageBody(_weights)
EMBEDDINGS = PageBody(_embeddings)
