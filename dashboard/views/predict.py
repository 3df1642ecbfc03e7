"""Predict: a user's trajectory, the top POIs and the truth, on a map."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from poicore import Case, Prediction, Run, text
from poicore.data.case import ADDED, find_case
from poicore.evaluation.comparison import marked_labels
from poicore.evaluation.narration import describe_rank
from poicore.figures.palette import marks_for
from poicore.workspace.run import predict_case, steps_read
from ui import case_map, charts, choosers, state, widgets
from ui.bookmarking import offer_bookmark
from ui.page import beside, controls, heading, md, table

_RANKS_COMPARED = 1_000
_COLUMN_WIDTHS = {"#": 30, "Was": 42, "Distance": 66, "Visited": 56, "Category": 84}


def _add_visit(poi: str) -> None:
    state.choose(add=(*state.view().add, poi), adding=False)


def _what_if(runs: list[Run], original: Case) -> bool:
    """Gives whether a click on the map adds a visit."""
    with st.spinner("Running the model…"):
        offered = np.concatenate([state.view().leave_out, *(steps_read(run, original) for run in runs)])
    past = original.history[original.history["step"].isin(offered)][::-1]
    names = {
        step: f"Step {step} · {tip}" for step, tip in zip(past["step"].tolist(), case_map.visit_tips(past), strict=True)
    }
    told = any(run.record.uses_target_time for run in runs)
    with st.popover("What if…", icon=":material/edit:"):
        hint = "These are the visits that the runs on show read."
        widgets.some_of(
            st.multiselect, "Leave out past visits", "leave_out", names, format_func=names.get, help=hint, width=420
        )
        adding = widgets.plain(st.toggle, "Add a visit by clicking a place on the map", "adding")
        usual = original.time.tz_localize(None).floor("min").to_pydatetime()
        widgets.plain(
            st.datetime_input,
            "Time of the next visit",
            "time",
            usual,
            on_change=lambda time: state.choose(time=None if time == usual else time),
            min_value=datetime(1900, 1, 1),
            max_value=datetime(2200, 1, 1),
            step=timedelta(minutes=15),
            disabled=not told,
            help="In local time." if told else "These models are not told when the next visit happens.",
        )
    return adding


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
    widths = _COLUMN_WIDTHS | {"Place": (130 if "Category" in rows else 170) - 30 * ("Was" in rows)}
    columns: dict[str, Any] = {name: {"width": width} for name, width in widths.items()}
    table(pd.DataFrame(rows), column_config=columns | {"Score": st.column_config.NumberColumn(format="%.3f", width=56)})


def _predict(run: Run, case: Case) -> None:
    others = choosers.labelled([other for other in state.workspace().runs(run.split) if other.id != run.id])
    original = find_case(case.split, case.user, case.step) if case.edited else case
    title, row = beside(38, 62)
    with row, controls("predict", horizontal_alignment="right", gap="xsmall"):
        with st.popover("Show", icon=":material/tune:"):
            k = widgets.plain(st.slider, "Predictions", "k", min_value=1, max_value=20)
            count = widgets.plain(st.slider, "Past visits", "past_visits", min_value=1, max_value=24)
            everything = widgets.plain(st.toggle, "Fit far-off places too", "fit_all")
            always = run.split.protocol.new_places
            hint = "This run's protocol ranks only new places." if always else "Rank only the places that are new."
            hide = widgets.plain(st.toggle, "Hide visited places", "hide_visited", disabled=always, help=hint)
        others_shown = widgets.some_of(
            st.multiselect,
            "Beside",
            "beside",
            others,
            format_func=others.get,
            placeholder="Add runs side by side",
            label_visibility="collapsed",
            width=190,
            max_selections=3,
        )
        runs = [run, *map(state.workspace().run, others_shown)]
        adding = _what_if(runs, original)
        offer_bookmark(case, runs)
    with title:
        case_map.case_line(case)
        runs = choosers.able(runs, case)
    with st.spinner("Running the model…"):
        predictions = [predict_case(each, case, k, hide) for each in runs]
    labels = marked_labels(runs)
    on_map = k if len(runs) == 1 else min(k, 5)
    marks = marks_for([each.model for each in runs])
    tops = [prediction.predictions["poi"].tolist()[:on_map] for prediction in predictions]
    rankings = list(map(case_map.Ranking, labels, marks, tops))
    visits = case_map.numbered(case, count)

    wide = state.view().presenting or len(runs) > 1
    left, right = (st.container(), st.container()) if wide else st.columns([56, 44])
    with left:
        if adding:
            st.info("Click a purple dot to add a visit there.")
        case_map.show_case(case, visits, rankings, everything=everything, wide=wide, add=_add_visit if adding else None)
    with left if wide else st.container():
        charts.show(charts.timeline(case, visits, visits["number"].tolist()), "timeline", 145)
        added = " The visits that you added come last." if (visits["step"] == ADDED).any() else ""
        st.caption(f"The same numbered visits by day, in local time, and then the one to predict.{added}")
    with right:
        cells = [cell for _ in range(0, len(runs), 2) for cell in st.columns(min(2, len(runs)))]
        for cell, each, label, prediction in zip(cells, runs, labels, predictions, strict=False):
            with cell:
                before = predict_case(each, original, _RANKS_COMPARED, hide) if case.edited else None
                _ranking(label, prediction, before)
        told = " † is told when the next visit happens." if any(each.record.uses_target_time for each in runs) else ""
        hidden = "Visited places are hidden. " if predictions[0].hides_visited else ""
        st.caption(f"{hidden}Distance is from the last visit. Scores compare only within a model.{told}")
        for warning in run.split.warnings()[:1]:
            st.caption(md(warning))


def main() -> None:
    heading("Predict", "Where does the model think that this user goes next, and where did they go?")
    if run := choosers.choose_run():
        state.choose(awaiting_demo=None)
        _predict(run, choosers.choose_case(run))


main()
