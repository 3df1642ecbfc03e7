"""The revisit baseline: which past visits it would repeat."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from poicore.figures.palette import TRUTH
from poicore.models.explanations import RevisitExplanation
from ui import case_map, charts
from ui.inside import open_page
from ui.page import beside, heading


def main() -> None:
    heading("Revisit baseline", "Why this prediction? It picks one past visit to repeat, or else somewhere new.")
    if not (inside := open_page(RevisitExplanation)):
        return
    found, visits = inside.found, inside.visits
    with inside.picture:
        left, right = beside(55, 45)
    with left:
        back, at_truth = np.arange(len(visits), 0, -1), (visits["poi"] == inside.case.truth).to_numpy()
        traces = [
            go.Bar(
                x=back,
                y=found.repeat,
                name="past visits",
                marker_color=inside.mark.colour,
                hovertext=charts.literal(inside.visit_names),
                hoverinfo="text+y",
            ),
            go.Scatter(
                x=back[at_truth],
                y=found.repeat[at_truth],
                mode="markers",
                name="at the true next place",
                marker=charts.marker(TRUTH, 9),
                hoverinfo="skip",
            ),
        ]
        axes: dict[str, Any] = {
            "xaxis": {"title": "Visits back", "autorange": "reversed", **charts.counting(len(visits))},
            "yaxis": {"title": "Probability of a repeat", "tickformat": charts.PERCENT},
        }
        charts.show(traces, "repeats", 420, showlegend=True, **axes)
        st.caption(
            f"A place's score is the sum of its visits' bars, and its part of the {found.somewhere_new:.0%} left "
            "for somewhere new."
        )
    with right:
        case_map.show_weights(
            inside.case,
            visits,
            found.repeat,
            inside.mark,
            "Probability of a repeat",
            inside.first_choice(),
            0.45 * inside.picture_share,
            420,
        )


main()
