"""The editor for a visitor: a person in no dataset, whose check-ins are entered by hand or uploaded."""

import json
from contextlib import suppress
from datetime import datetime, timedelta

import pandas as pd
import streamlit as st

from poicore import text
from poicore.data.case import matching_places
from poicore.data.dataset import labelled, with_distinct_labels
from poicore.data.visitor import Checkin, KnownPois, checkins_as_text, checkins_of_text, visitor_case
from ui import state
from ui.choice import Choice
from ui.controls import widgets
from ui.page import md, refusals
from ui.selection import DATASET, NO_WHAT_IF, VISITOR

_SEARCH = Choice("visitor_search", str, "", DATASET)
_TIME = Choice("visitor_time", str, owner=DATASET)
_MOST_FOUND = 4
_MOST_LISTED = 5
# The check-ins are kept in the page's link, which cannot be long.
_MOST_CHECKINS = 100
_USUAL_GAP = timedelta(hours=2)


def _checkin(choice: str) -> Checkin:
    """Parse "TIME POI" or, for a POI that the models do not know, TIME followed by a JSON list."""
    time, _, poi = choice.partition(" ")
    with suppress(ValueError, TypeError):
        if "[" in time:
            poi, *place = map(str, json.loads(choice[time.index("[") :]))
            return poi, time.partition("[")[0], *place
    return poi, time


def checkins() -> list[Checkin]:
    return list(map(_checkin, VISITOR.value))


def as_choice(visits: list[Checkin]) -> list[str]:
    ordered = sorted(visits, key=lambda each: each[1])
    return [time + (json.dumps([poi, *place]) if place else f" {poi}") for poi, time, *place in ordered]


def history() -> pd.DataFrame:
    return checkins_of_text(checkins())


def _keep(pairs: list[Checkin]) -> None:
    state.choose(visitor=as_choice(pairs), visitor_search="", visitor_time=None, **NO_WHAT_IF)


def _clock(time: str) -> datetime | None:
    """The time, or None if it is invalid."""
    try:
        return datetime.fromisoformat(time).replace(tzinfo=None)
    except ValueError:
        return None


def _list(known_pois: KnownPois) -> None:
    pairs = checkins()
    own = history().query("lat != ''").drop_duplicates("poi")
    known = known_pois.pois[
        known_pois.pois["poi"].isin([each[0] for each in pairs]) & ~known_pois.pois["poi"].isin(own["poi"])
    ]
    places = with_distinct_labels(labelled(pd.concat([known, own], ignore_index=True)))
    names = dict(zip(places["poi"], places["place"], strict=True))
    if (earlier := len(pairs) - _MOST_LISTED) > 0:
        st.caption(text.counted(earlier, "earlier check-in"))
    for number, (poi, time, *_) in list(enumerate(pairs))[-_MOST_LISTED:]:
        when = f"{clock:%a} {clock.day} {clock:%b %Y, %H:%M}" if (clock := _clock(time)) else time
        st.button(
            f"{md(text.shorten(names.get(poi, poi), 26))}  \n:gray[{md(when)}]",
            f"visitor-{number}",
            help="Remove this check-in",
            on_click=_keep,
            args=(pairs[:number] + pairs[number + 1 :],),
            type="tertiary",
            icon=":material/close:",
        )


def _add(known_pois: KnownPois) -> None:
    pairs = checkins()
    last = _clock(pairs[-1][1]) if pairs else None
    usual = last + _USUAL_GAP if last else datetime.now().replace(hour=9, minute=0, second=0, microsecond=0)
    # The time is typed, because in the narrow sidebar a calendar would cover the search.
    shown = _TIME.value or f"{usual:%Y-%m-%d %H:%M}"
    widgets.showing(st.text_input, "Add a check-in, in local time", _TIME.key, shown, _TIME.set)
    if not (when := _clock(shown.strip())):
        st.warning("Write the time as 2013-02-14 18:30.")
        return
    hint = {"placeholder": "Search by name, category or id", "label_visibility": "collapsed"}
    words = widgets.plain(st.text_input, "Search for a POI", _SEARCH, **hint)
    places = matching_places(labelled(known_pois.pois.sort_values("visits", ascending=False, kind="stable")), words)
    with st.container(gap=None):
        for place in with_distinct_labels(places.head(_MOST_FOUND)).itertuples():
            st.button(
                md(text.shorten(place.place, 32)),
                f"visit-{place.poi}",
                on_click=_keep,
                args=([*pairs, (place.poi, when.isoformat(timespec="minutes"))],),
                type="tertiary",
                icon=":material/add:",
                disabled=len(pairs) >= _MOST_CHECKINS,
            )
        found = f"The most visited of {text.counted(len(places), 'POI')}."
        st.caption(found if len(places) else "The model knows no such POI.")


def _offer_file(known_pois: KnownPois) -> None:
    with st.popover("From a file", icon=":material/upload_file:"), refusals():
        label = "One person's check-ins, with poi and time, and lat and lon for new POIs"
        if file := st.file_uploader(label, key=widgets.upload_key("history")):
            case = visitor_case(known_pois, file)
            pairs = checkins_as_text(case)
            unknown = case.visitor.unknown_pois if case.visitor else ()
            _keep(pairs[-_MOST_CHECKINS:])
            remarks = {
                f"Left out: {text.counted(len(unknown), 'check-in')} at unknown POIs with no coordinates.": unknown,
                f"Only the last {_MOST_CHECKINS} are kept. To use all, import the file on Data.": pairs[
                    _MOST_CHECKINS:
                ],
            }
            st.session_state["visitor_remarks"] = text.that_hold(remarks)
            widgets.clear_uploads()
            st.rerun()


def edit(known_pois: KnownPois) -> None:
    st.html("<style>.st-key-visitor-list button p {text-align: left}</style>")
    with st.container(gap="xsmall", key="visitor-list"):
        _list(known_pois)
    for remark in st.session_state.pop("visitor_remarks", []):
        st.warning(remark)
    _add(known_pois)
    with st.container(horizontal=True, gap="xsmall"):
        _offer_file(known_pois)
        st.button("Clear", on_click=_keep, args=([],), disabled=not VISITOR.value)
