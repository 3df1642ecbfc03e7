"""Predict's what-if: leaving check-ins out, adding some, and changing the time of the next one."""

import numpy as np
import streamlit as st

from poicore import Case, Run, text
from poicore.data.case import find_places
from ui import state
from ui.choice import Choice
from ui.controls import widgets
from ui.maps import case_map
from ui.page import md
from ui.selection import ADD, LEAVE_OUT, STEP, TIME

_ADDING = Choice("adding", bool, False, STEP)
_SEARCH = Choice("place_search", str, "", STEP)
_WIDTH = 420
_MOST_FOUND = 5


def add_visit(poi: str) -> None:
    state.choose(add=(*ADD.value, poi), adding=False, place_search="")


def _leave_out(runs: list[Run], original: Case) -> None:
    with st.spinner("Running the model…"):
        offered = np.concatenate([LEAVE_OUT.value, *(run.steps_read(original) for run in runs)])
    past = original.history[original.history["step"].isin(offered)][::-1]
    tips = case_map.visit_tips(past.assign(place=past["poi"].map(original.labels())))
    names = {step: f"Step {step} · {tip}" for step, tip in zip(past["step"].tolist(), tips, strict=True)}
    hint = "These are the check-ins that the displayed runs read."
    widgets.some_of("Leave out past check-ins", LEAVE_OUT, names, help=hint, width=_WIDTH)


def _search(case: Case) -> None:
    words = widgets.plain(
        st.text_input, "Add a check-in", _SEARCH, placeholder="Search by name, category or id", width=_WIDTH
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
        st.caption("Sorted by distance from the last check-in." if len(found) else "No POI in this split matches.")


def _offer_removal(case: Case) -> None:
    added = ADD.value
    labels = case.labels([poi for poi in added if poi in case.dataset.poi_ids])
    for number, poi in enumerate(added):
        label = md(f"Remove {labels.get(poi, poi)}")
        others = added[:number] + added[number + 1 :]
        st.button(label, f"remove-{number}", on_click=ADD.set, args=(others,), icon=":material/close:")


def _change_time(runs: list[Run], original: Case) -> None:
    is_used = any(run.record.uses_target_time for run in runs)
    actual = original.time.tz_localize(None).floor("min").to_pydatetime()
    widgets.local_time(
        "Time of the next check-in",
        TIME,
        actual,
        on_change=lambda time: TIME.set(None if time == actual else time),
        disabled=not is_used,
        help="In local time." if is_used else "These models are not given the time of the next check-in.",
    )


def offer(runs: list[Run], case: Case, original: Case) -> bool:
    """Show the what-if controls. Returns whether a click on the map adds a check-in."""
    with st.popover("What if…", icon=":material/edit:"):
        _leave_out(runs, original)
        _search(case)
        adding = widgets.plain(st.toggle, "Add a check-in by clicking a POI on the map", _ADDING)
        _offer_removal(case)
        _change_time(runs, original)
    return adding
