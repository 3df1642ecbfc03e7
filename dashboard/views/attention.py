"""STAN's attention: the weight of each past check-in, and its contribution to each candidate's score."""

import numpy as np
import streamlit as st

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.explain import contributions
from poicore.models.explanations import FOLLOWS, AttentionExplanation
from ui import charts, window
from ui.inside import Inside, Tab, attention_layers, open_page, printed, show_tabs, visit_weights
from ui.inside.heatmaps import MATRIX_SPAN
from ui.page import heading


def _lettered(inside: Inside[AttentionExplanation]) -> dict[int, str]:
    return dict(zip(contributions.cited_checkins(inside.found.shares, inside.visits), "ABC", strict=False))


def _map(inside: Inside[AttentionExplanation]) -> None:
    meaning = "Contribution of the check-ins there to the top-1 prediction"
    follows = FOLLOWS in inside.found.weight_terms
    visit_weights.show_map(inside, inside.found.shares[0], meaning, window.map_size(1, 440), _lettered(inside), follows)


def _learned(inside: Inside[AttentionExplanation]) -> None:
    if (rhythm := inside.found.rhythm) is not None:
        hours = np.arange(HOURS_IN_WEEK + 1)
        times = np.exp(rhythm - np.median(rhythm))[hours % HOURS_IN_WEEK]
        hover = "%{x} h: %{y:.1f} times<extra></extra>"
        trace = charts.line(hours, times, charts.ACCENT, fill="tozeroy", hovertemplate=hover)
        days = charts.ticks([*range(8)], at=range(0, HOURS_IN_WEEK + 1, 24))
        axis = {**days, "title": "Days before the next check-in, modulo one week", "showgrid": True}
        charts.show(trace, "rhythm", 250, xaxis=axis, yaxis_title="Weight relative to the median")
        st.caption(
            "The learned weekly rhythm. A peak at a whole number of days is the same hour on another day. At 0 and 7, "
            "the weekday matches too."
        )
    attention_layers.show_intervals(inside)


def main() -> None:
    heading(
        "STAN's attention",
        "Why this prediction? Each past check-in contributes to every POI's score, with its own weight.",
    )
    if not (inside := open_page(AttentionExplanation)):
        return
    printed.show(inside)
    show_tabs(
        inside,
        Tab("Map", _map),
        Tab(
            "All contributions",
            lambda it: attention_layers.show_contributions(it, _lettered(it)),
            [attention_layers.SPAN],
        ),
        Tab("Self-attention", attention_layers.show_self_attention, [attention_layers.HIGHLIGHTED, MATRIX_SPAN]),
        Tab("Time and distance", _learned),
    )


if __name__ == "__main__":
    main()
