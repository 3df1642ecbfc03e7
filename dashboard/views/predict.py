"""Predict: a user's trajectory, the top POIs and the ground truth, on a map."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from poicore import Case, Prediction, Run, text
from poicore.data.case import ADDED
from poicore.evaluation.journey import Journey, describe_journey, journey_of
from poicore.evaluation.labels import marked_labels
from poicore.explain.case_text import describe_rank
from poicore.figures.palette import TRUTH, Mark, marks_for
from poicore.figures.pins import Badge, Ranking, rank_badge
from ui import state, window
from ui.charts import journey_strip, timeline
from ui.choice import Choice
from ui.controls import case_selector, player, run_selector, what_if, widgets
from ui.maps import case_map, symbols
from ui.maps.case_map import PAST_VISITS
from ui.page import GIVEN_TIME_NOTE, beside, control_row, heading, md, table
from ui.sections.bookmarks import offer_bookmark
from ui.selection import BESIDE, HIDE_VISITED, PRESENTING, STEP

_K = Choice("k", int, 10, limits=(1, 20))
_FIT_ALL = Choice("fit_all", bool, False)
_RANKS_COMPARED = 1_000
_COLUMN_WIDTHS = {"#": 30, "Was": 42, "Distance": 66, "Score": 56, "Visited": 56}
# Room for a table's borders and its scroll bar.
_TABLE_MARGIN = 14
_NARROWEST_NAME = 90
_LETTER_PIXELS = 6.6
# For one to four runs side by side.
_MOST_ON_MAP = (20, 5, 3, 2)
_MAP_HEIGHT = 420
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
        among = " among unvisited POIs" if prediction.rank and prediction.hides_visited else ""
        verdict = f" · ground truth {prediction.truth_placing}{among}" if case.truth else ""
        parts.append(f"<p><b>{html.escape(ranking.label)}</b>{verdict}</p>")
        for rank, poi in ranking.ranked(case.truth):
            parts.append(line(rank_badge(ranking.mark, rank), text.starred(names[poi], poi == case.truth)))
    st.html(f'<div class="rank-key">{"".join(parts)}</div>')


def _qualifiers(runs: Sequence[Run], predictions: Sequence[Prediction]) -> list[str]:
    """What a reader must know to read the ranks correctly."""
    remarks = {
        "Visited POIs are hidden.": predictions[0].hides_visited,
        GIVEN_TIME_NOTE: any(run.record.uses_target_time for run in runs),
    }
    return [*text.that_hold(remarks), *dict.fromkeys(note for run in runs for note in run.record.variant_note)]


def _journey(journey: Journey, case: Case, hide: bool, labels: Sequence[str], marks: Sequence[Mark]) -> None:
    with st.container(key="journey", gap=None):
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            with control_row("player", width=96):
                player.offer(journey, case.step)
            journey_strip.show(journey, case.step, labels, marks, STEP.set)
        st.caption(f"{describe_journey(journey, case, hide)} Click one to see it on the map.")


def _ranking(
    label: str, prediction: Prediction, before: Prediction | None, names: Mapping[str, str], width: int
) -> None:
    top = prediction.predictions
    change = f" Before the edit, it ranked {before.rank:,}." if before and before.rank else ""
    st.markdown(f"**{md(label)}.** {md(describe_rank(prediction))}{change}")
    widths = {name: pixels for name, pixels in _COLUMN_WIDTHS.items() if before or name != "Was"}
    # A long name is shortened, so that it cannot push the numbers out of view.
    widths["POI"] = max(width - sum(widths.values()) - _TABLE_MARGIN, _NARROWEST_NAME)
    starred = (text.starred(names[poi], poi == prediction.case.truth) for poi in top["poi"])
    places = [text.shorten(name, int(widths["POI"] / _LETTER_PIXELS)) for name in starred]
    rows: dict[str, Any] = {"#": top["rank"], "POI": places}
    if before:
        rows["Was"] = top["poi"].map(before.predictions.set_index("poi")["rank"]).astype("Int64")
    rows |= {"Distance": top["distance_km"].map(text.distance), "Score": top["score"], "Visited": top["visited_before"]}
    if not all(map(str.startswith, top["place"], top["category"])):
        rows["Category"] = top["category"]
    columns: dict[str, Any] = {name: {"width": pixels} for name, pixels in widths.items()}
    columns["Score"] = st.column_config.NumberColumn(format="%.3f", width=widths["Score"])
    table(pd.DataFrame(rows), column_config=columns)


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

    qualifiers = _qualifiers(runs, predictions)
    # A presentation gives the whole window to the map.
    journey = None if PRESENTING.value else journey_of(runs, case)
    if journey:
        _journey(journey, case, hide, labels, marks)

    keyed = PRESENTING.value or len(runs) > 1
    share = _PRESENTED if PRESENTING.value else _BESIDE_KEY if keyed else _BESIDE_TABLE
    left, right = st.columns([share, 1 - share])
    with left:
        if adding:
            st.info("Click a grey dot or a pin to add a check-in there.")
        size_px = window.map_size(share, _MAP_HEIGHT, share, spare=85)
        case_map.show_case(
            case, visits, rankings, size_px, everything=everything, add=what_if.add_visit if adding else None
        )
    if keyed:
        with right:
            # These come first, because a long key runs past the window's edge.
            if notes := [*qualifiers, *dict.fromkeys(note for each in predictions for note in each.notes)]:
                st.caption(md(" ".join(notes)))
            _rank_key(case, rankings, predictions, names)
    timeline.show(case, visits, names)
    added = " The check-ins that you added come last." if (visits["step"] == ADDED).any() else ""
    st.caption(f"The same numbered check-ins by day, in local time, followed by the one to predict.{added}")
    with st.container() if keyed else right:
        cells = [cell for _ in range(0, len(runs), 2) for cell in st.columns(min(2, len(runs)))]
        for cell, each, label, prediction in zip(cells, runs, labels, predictions, strict=False):
            with cell:
                before = each.predict_case(original, _RANKS_COMPARED, hide) if case.edited else None
                _ranking(label, prediction, before, names, window.width(1 / min(2, len(runs)) if keyed else 1 - share))
        reading = "Distance is from the last check-in. Scores are comparable only within a model."
        st.caption(md(" ".join([reading, *([] if keyed else qualifiers)])))
        for warning in [] if case.visitor else run.split.warnings(run.record.is_trained_here)[:1]:
            st.caption(md(warning))
    if journey:
        player.advance_later(journey, case.step)


def main() -> None:
    heading("Predict", "Which POIs does the model predict for this user, and where did the user go?")
    if run := run_selector.choose_run(with_models=True):
        state.choose(awaiting_demo=None)
        if case := case_selector.choose_case(run):
            _predict(run, case)


if __name__ == "__main__":
    main()
