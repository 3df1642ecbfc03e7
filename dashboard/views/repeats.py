"""The revisit baseline: the probability of repeating each past check-in."""

import streamlit as st

from poicore.models.explanations import RevisitExplanation
from ui import charts, window
from ui.inside import open_page, show_tabs, visit_weights
from ui.page import beside, heading


def main() -> None:
    heading("Revisit baseline", "Why this prediction? It either repeats a past check-in or chooses a new POI.")
    if not (inside := open_page(RevisitExplanation)):
        return
    found = inside.found
    meaning = "Probability of a repeat"
    left, right = beside(55, 45)
    with left:
        visit_weights.show_bars(inside, found.repeat, 420, {"title": meaning, "tickformat": charts.PERCENT})
        st.caption(
            f"A POI's score is the sum of the bars of its check-ins, plus its share of the {found.somewhere_new:.0%} "
            "probability of not repeating one."
        )
    with right:
        visit_weights.show_map(inside, found.repeat, meaning, window.map_size(0.45, 420))
    show_tabs(inside)


if __name__ == "__main__":
    main()
