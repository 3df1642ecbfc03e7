"""Predict's what-if: leaving visits out, adding some, and moving the next one in time."""

from datetime import datetime, timedelta

import numpy as np
import streamlit as st

from poicore import Case, Run, text
from poicore.data.case import find_places
from ui import case_map, state, widgets
from ui.page import md

_WIDTH, _MOST_FOUND = 420, 5


def add_visit(poi: str) -> None:
    state.choose(add=(*state.view().add, poi), adding=False, place_search="")


def _leave_out(runs: list[Run], original: Case) -> None:
    with st.spinner("Running the model…"):
        offered = np.concatenate([state.view().leave_out, *(run.steps_read(original) for run in runs)])
    past = original.history[original.history["step"].isin(offered)][::-1]
    tips = case_map.visit_tips(past.assign(place=past["poi"].map(original.labels())))
    names = {step: f"Step {step} · {tip}" for step, tip in zip(past["step"].tolist(), tips, strict=True)}
    hint = "These are the visits that the runs on show read."
    widgets.some_of(
        st.multiselect, "Leave out past visits", "leave_out", names, format_func=names.get, help=hint, width=_WIDTH
    )


def _search(case: Case) -> None:
    words = widgets.plain(
        st.text_input, "Add a visit", "place_search", placeholder="Search by name, category or id", width=_WIDTH
    )
    if not words.strip():
        return
    found = find_places(case, words, _MOST_FOUND)
    with st.container(gap=None, width=_WIDTH):
        for place in found.itertuples():
            label = md(f"{place.place} · {text.distance(place.distance_km)}")
            st.button(
                label, f"add-{place.poi}", on_click=add_visit, args=(place.poi,), type="tertiary", icon=":material/add:"
            )
        st.caption("The nearest to the last visit come first." if len(found) else "No place of this split matches.")


def _offer_removal(case: Case) -> None:
    added = state.view().add
    known = [poi for poi in added if poi in case.dataset.poi_ids]
    labels = case.labels(known)
    for number, poi in enumerate(added):
        st.button(
            md(f"Remove {labels.get(poi, poi)}"),
            f"remove-{number}",
            on_click=state.choose,
            kwargs={"add": added[:number] + added[number + 1 :]},
            icon=":material/close:",
        )


def _move_in_time(runs: list[Run], original: Case) -> None:
    told = any(run.record.uses_target_time for run in runs)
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


def offer(runs: list[Run], case: Case, original: Case) -> bool:
    """Gives whether a click on the map adds a visit."""
    with st.popover("What if…", icon=":material/edit:"):
        _leave_out(runs, original)
        _search(case)
        adding = widgets.plain(st.toggle, "Add a visit by clicking a place on the map", "adding")
        _offer_removal(case)
        _move_in_time(runs, original)
    return adding
