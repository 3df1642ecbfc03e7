"""Predict: a user's trajectory, the top POIs and the ground truth, on a map."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from poicore import Case, Prediction, Run, text
from poicore.data.case import ADDED
from poicore.evaluation.labels import marked_labels
from poicore.explain.case_text import describe_rank
from poicore.figures.palette import TRUTH, marks_for
from poicore.figures.pins import Badge, Ranking, rank_badge
from ui import state, window
from ui.charts import timeline
from ui.choice import Choice
from ui.controls import case_selector, run_selector, what_if, widgets
from ui.maps import case_map, symbols
from ui.maps.case_map import PAST_VISITS
from ui.page import GIVEN_TIME_NOTE, beside, control_row, heading, md, table
from ui.sections.bookmarks import offer_bookmark
from ui.selection import BESIDE, HIDE_VISITED, PRESENTING

_K = Choice("k", int, 10, limits=(1, 20))
_FIT_ALL = Choice("fit_all", bool, False)
_RANKS_COMPARED = 1_000
_COLUMN_WIDTHS = {"#": 30, "Was": 42, "Distance": 66, "Visited": 56}
# For one to four runs side by side.
_MOST_ON_MAP = (20, 5, 3, 2)
_MAP_HEIGHT = 470
# The map's share of the page's width.
_BESIDE_TABLE = 0.56
_BESIDE_KEY = 0.7
_PRESENTED = 0.76


def _rank_key(
    case: Case, rankings: Sequence[Ranking], predictions: Sequence[Prediction], names: Mapping[str, str]
) -> None:
    """List what each badge on the map stands for."""

    def line(badge: Badge, words: str) -> str:
        return f"{symbols.badge_image(badge, 25)}<span>{html.escape(words)}</span>"

    parts = [line(Badge(TRUTH), f"Ground truth: {names[case.truth]}")] if case.truth else []
    for ranking, prediction in zip(rankings, predictions, strict=True):
        verdict = f" · ground truth {prediction.truth_placing}" if case.truth else ""
        parts.append(f"<p><b>{html.escape(ranking.label)}</b>{verdict}</p>")
        for rank, poi in ranking.ranked(case.truth):
            parts.append(line(rank_badge(ranking.mark, rank), text.starred(names[poi], poi == case.truth)))
    st.html(f'<div class="rank-key">{"".join(parts)}</div>')


def _ranking(label: str, prediction: Prediction, before: Prediction | None, names: Mapping[str, str]) -> None:
    top = prediction.predictions
    change = f" Before the edit, it ranked {before.rank:,}." if before and before.rank else ""
    st.markdown(f"**{md(label)}.** {md(describe_rank(prediction))}{change}")
    places = [text.starred(names[poi], poi == prediction.case.truth) for poi in top["poi"]]
    rows: dict[str, Any] = {"#": top["rank"], "POI": places}
    if before:
        rows["Was"] = top["poi"].map(before.predictions.set_index("poi")["rank"]).astype("Int64")
    rows |= {"Distance": top["distance_km"].map(text.distance), "Score": top["score"], "Visited": top["visited_before"]}
    if not all(map(str.startswith, top["place"], top["category"])):
        rows["Category"] = top["category"]
    columns: dict[str, Any] = {name: {"width": width} for name, width in _COLUMN_WIDTHS.items()}
    table(pd.DataFrame(rows), column_config=columns | {"Score": st.column_config.NumberColumn(format="%.3f", width=56)})


def _predict(run: Run, case: Case) -> None:
    others = run_selector.run_labels([other for other in run_selector.runs_on_split_of(run) if other.id != run.id])
    original = case.unedited()
    title, row = beside(38, 62)
    with row, control_row("predict", horizontal_alignment="right", gap="xsmall"):
        with st.popover("Show", icon=":material/tune:"):
            k = widgets.plain(st.slider, "Predictions", _K)
            widgets.plain(st.slider, "Past check-ins", PAST_VISITS)
            everything = widgets.plain(st.toggle, "Fit distant POIs in the map", _FIT_ALL)
            always = case.split.protocol.new_places
            hint = (
                "This run's protocol always hides them." if always else "Rank only the POIs that are new to the user."
            )
            hide = widgets.plain(st.toggle, "Hide visited POIs", HIDE_VISITED, disabled=always, help=hint)
        style: dict[str, Any] = {"placeholder": "Add runs side by side", "label_visibility": "collapsed", "width": 190}
        others_shown = widgets.some_of("Beside", BESIDE, others, max_selections=3, **style)
        runs = [run, *map(state.workspace().run, others_shown)]
        adding = what_if.offer(runs, case, original)
        if not case.visitor:
            offer_bookmark(case, runs)
    with title:
        case_map.case_line(case)
        runs = run_selector.able_to_predict(runs, case)
    with st.spinner("Running the model…"):
        predictions = [each.predict_case(case, k, hide) for each in runs]
    labels = marked_labels(runs)
    marks = marks_for([each.model for each in runs])
    tops = [prediction.predictions["poi"].tolist() for prediction in predictions]
    rankings = [
        Ranking(label, mark, top[: _MOST_ON_MAP[len(runs) - 1]], prediction.rank)
        for label, mark, top, prediction in zip(labels, marks, tops, predictions, strict=True)
    ]
    names = case.labels(poi for top in tops for poi in top)
    visits = case_map.numbered(case, names)

    keyed = PRESENTING.value or len(runs) > 1
    share = _PRESENTED if PRESENTING.value else _BESIDE_KEY if keyed else _BESIDE_TABLE
    left, right = st.columns([share, 1 - share])
    with left:
        if adding:
            st.info("Click a grey dot to add a check-in there.")
        size_px = window.map_size(share, _MAP_HEIGHT, share, spare=85)
        case_map.show_case(
            case, visits, rankings, size_px, everything=everything, add=what_if.add_visit if adding else None
        )
    if keyed:
        with right:
            _rank_key(case, rankings, predictions, names)
    timeline.show(case, visits, names)
    added = " The check-ins that you added come last." if (visits["step"] == ADDED).any() else ""
    st.caption(f"The same numbered check-ins by day, in local time, followed by the one to predict.{added}")
    with st.container() if keyed else right:
        cells = [cell for _ in range(0, len(runs), 2) for cell in st.columns(min(2, len(runs)))]
        for cell, each, label, prediction in zip(cells, runs, labels, predictions, strict=False):
            with cell:
                before = each.predict_case(original, _RANKS_COMPARED, hide) if case.edited else None
                _ranking(label, prediction, before, names)
        given = GIVEN_TIME_NOTE if any(each.record.uses_target_time for each in runs) else ""
        hidden = "Visited POIs are hidden. " if predictions[0].hides_visited else ""
        st.caption(f"{hidden}Distance is from the last check-in. Scores are comparable only within a model. {given}")
        for warning in [] if case.visitor else run.split.warnings(run.record.is_trained_here)[:1]:
            st.caption(md(warning))


def main() -> None:
    heading("Predict", "Which POIs does the model predict for this user, and where did the user go?")
    if run := run_selector.choose_run(with_models=True):
        state.choose(awaiting_demo=None)
        if case := case_selector.choose_case(run):
            _predict(run, case)


if __name__ == "__main__":
    main()
