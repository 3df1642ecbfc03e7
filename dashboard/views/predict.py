"""Predict: a user's trajectory, the top POIs and the truth, on a map."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import pandas as pd
import streamlit as st

from poicore import Case, Prediction, Run, text
from poicore.data.case import ADDED, find_case
from poicore.evaluation.comparison import marked_labels
from poicore.evaluation.narration import describe_rank
from poicore.figures.palette import marks_for
from poicore.workspace import bookmarks
from poicore.workspace.run import predict_case
from ui import case_map, charts, choosers, state
from ui.page import beside, controls, heading, md, refusals, table

_VISITS_OFFERED, _RANKS_COMPARED = 100, 1_000
_COLUMN_WIDTHS = {"#": 30, "Was": 42, "Distance": 66, "Visited": 56, "Category": 84}


def _set_what_if(case: Case, wanted: choosers.WhatIf) -> None:
    # An edit that cannot be made is refused here, before it is kept.
    find_case(case.split, case.user, case.step, wanted.time, wanted.edit)
    st.session_state[choosers.what_if_key(case.split, case.user, case.step)] = wanted
    st.rerun()


def _what_if(runs: list[Run], case: Case, original: Case) -> bool:
    """Gives whether a click on the map adds a visit."""
    current = choosers.what_if_of(case)
    key = f"{case.user}-{case.step}-{current}"
    with st.popover("What if…", icon=":material/edit:"), refusals():
        past = original.history.tail(_VISITS_OFFERED)[::-1]
        names = dict(zip(past["step"].tolist(), case_map.visit_tips(past), strict=True))
        left_out = st.multiselect(
            "Leave out past visits",
            list(names),
            current.edit.leave_out,
            format_func=lambda step: f"{names[step]} (step {step})",
            key=f"out-{key}",
        )
        adding = st.toggle("Add a visit by clicking a place on the map", key=f"add-{key}")
        told = any(run.record.uses_target_time for run in runs)
        shown = case.time.tz_localize(None).floor("min").to_pydatetime()
        hint = "In local time." if told else "These models are not told when the next visit happens."
        time = st.datetime_input(
            "Time of the next visit", shown, step=timedelta(minutes=15), disabled=not told, help=hint, key=f"time-{key}"
        )
        if tuple(left_out) != current.edit.leave_out:
            _set_what_if(case, replace(current, edit=replace(current.edit, leave_out=tuple(left_out))))
        if time != shown:
            _set_what_if(case, replace(current, time=time))
    return adding


def _bookmark(case: Case) -> None:
    store = state.store()
    notes = {(kept.user, kept.step): kept.note for kept in bookmarks.bookmarks(store, case.split)}
    kept = notes.get((case.user, case.step))
    with st.popover("Bookmark", icon=":material/bookmark:" if kept is None else ":material/bookmark_check:"):
        note = st.text_input("Note", kept or "", key=f"note-{case.user}-{case.step}")
        st.button(
            "Keep this case",
            on_click=refusals()(bookmarks.set_bookmark),
            args=(store, case.split, case.user, case.step, note),
        )
        st.caption("Bookmarks are listed on Cases." if kept is None else "Kept. It is listed on Cases.")


def _ranking(label: str, prediction: Prediction, before: Prediction | None) -> None:
    top, case = prediction.predictions, prediction.case
    change = f" Before the edit, it ranked {before.rank:,}." if before and before.rank else ""
    st.markdown(f"**{md(label)}.** {md(describe_rank(prediction))}{change}")
    rows = {"#": top["rank"], "Place": top["place"].mask(top["poi"] == case.truth, "★ " + top["place"])}
    if before:
        rows["Was"] = top["poi"].map(before.predictions.set_index("poi")["rank"]).astype("Int64")
    if not all(map(str.startswith, top["place"], top["category"])):
        rows["Category"] = top["category"]
    rows |= {"Distance": top["distance_km"].map(text.distance), "Score": top["score"], "Visited": top["visited_before"]}
    widths = _COLUMN_WIDTHS | {"Place": 130 if "Category" in rows else 170}
    columns: dict[str, Any] = {name: {"width": width} for name, width in widths.items()}
    table(pd.DataFrame(rows), column_config=columns | {"Score": st.column_config.NumberColumn(format="%.3f", width=56)})


def _predict(run: Run, case: Case) -> None:
    others = choosers.labelled([other for other in state.workspace().runs(run.split) if other.id != run.id])
    original = find_case(case.split, case.user, case.step) if case.edited else case
    title, row = beside(41, 59)
    with row, controls("predict", horizontal_alignment="right"):
        with st.popover("Show", icon=":material/tune:"):
            k = st.slider("Predictions", 1, 20, 10, key="top-k", persist_state="session")
            count = st.slider("Past visits", 1, 24, 10, key="past-visits", persist_state="session")
            everything = st.toggle("Fit far-off places too")
        shown = [other for other in st.session_state.get("beside", []) if other in others]
        others_shown = st.multiselect(
            "Beside",
            list(others),
            shown,
            format_func=others.__getitem__,
            placeholder="Add runs side by side",
            label_visibility="collapsed",
            width=200,
            max_selections=3,
        )
        if others_shown != shown:
            st.session_state["beside"] = others_shown
            st.rerun()
        runs = [run, *map(state.workspace().run, others_shown)]
        adding = _what_if(runs, case, original)
        _bookmark(case)
    with title:
        case_map.case_line(case)
        runs = choosers.able(runs, case)
    with st.spinner("Running the model…"):
        predictions = [predict_case(each, case, k) for each in runs]
    labels = marked_labels(runs)
    on_map = k if len(runs) == 1 else min(k, 5)
    marks = marks_for([each.model for each in runs])
    tops = [prediction.predictions["poi"].tolist()[:on_map] for prediction in predictions]
    rankings = list(map(case_map.Ranking, labels, marks, tops))
    visits = case_map.numbered(case, count)

    wide = state.is_presenting() or len(runs) > 1
    left, right = (st.container(), st.container()) if wide else st.columns([56, 44])
    with left:
        if adding:
            st.info("Click a purple dot to add a visit there.")
        clicked = case_map.show_case(case, visits, rankings, everything=everything, adding=adding, wide=wide)
        if clicked:
            current = choosers.what_if_of(case)
            pois = (*current.edit.add, clicked["poi"].removeprefix("\u2060"))
            _set_what_if(case, replace(current, edit=replace(current.edit, add=pois)))
    with left if wide else st.container():
        charts.show(charts.timeline(case, visits, visits["number"].tolist()), "timeline", 145)
        added = " The visits that you added come last." if (visits["step"] == ADDED).any() else ""
        st.caption(f"The same numbered visits by day, in local time, and then the one to predict.{added}")
    with right:
        cells = [cell for _ in range(0, len(runs), 2) for cell in st.columns(min(2, len(runs)))]
        for cell, each, label, prediction in zip(cells, runs, labels, predictions, strict=False):
            with cell:
                _ranking(label, prediction, predict_case(each, original, _RANKS_COMPARED) if case.edited else None)
        told = " † is told when the next visit happens." if any(each.record.uses_target_time for each in runs) else ""
        st.caption(f"Distance is from the last visit. Scores compare only within a model.{told}")
        for warning in run.split.warnings()[:1]:
            st.caption(md(warning))


def main() -> None:
    heading("Predict", "Where does the model think that this user goes next, and where did they go?")
    if run := choosers.choose_run():
        _predict(run, choosers.choose_case(run))


main()
