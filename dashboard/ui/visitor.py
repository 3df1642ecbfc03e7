"""Making a visitor: someone in no dataset, from places searched for and times given, or from a file."""

import json
from contextlib import suppress
from datetime import datetime, timedelta

import pandas as pd
import streamlit as st

from poicore import text
from poicore.data.case import matching_places
from poicore.data.dataset import labelled, with_distinct_labels
from poicore.data.visitor import Checkin, KnownPois, checkins_as_text, checkins_of_text, visitor_case
from ui import state, widgets
from ui.page import md, refusals
from ui.view import NO_WHAT_IF

_MOST_FOUND, _MOST_LISTED = 4, 5
# They are kept in the page's link, which cannot be long.
_MOST_CHECKINS = 100
_USUAL_GAP = timedelta(hours=2)


def _checkin(choice: str) -> Checkin:
    """From "TIME POI" or, for a POI that the models do not know, TIME and then a list in JSON."""
    time, _, poi = choice.partition(" ")
    with suppress(ValueError, TypeError):
        if "[" in time:
            poi, *place = map(str, json.loads(choice[time.index("[") :]))
            return poi, time.partition("[")[0], *place
    return poi, time


def checkins() -> list[Checkin]:
    return list(map(_checkin, state.view().visitor))


def as_choice(visits: list[Checkin]) -> list[str]:
    ordered = sorted(visits, key=lambda each: each[1])
    return [time + (json.dumps([poi, *place]) if place else f" {poi}") for poi, time, *place in ordered]


def history() -> pd.DataFrame:
    return checkins_of_text(checkins())


def _keep(pairs: list[Checkin]) -> None:
    state.choose(visitor=as_choice(pairs), visitor_search="", visitor_time=None, **NO_WHAT_IF)


def _clock(time: str) -> datetime | None:
    """A link may hold anything. The case says what is wrong with it."""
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
        when = f"{clock:%a %H:%M}" if (clock := _clock(time)) else time
        st.button(
            md(f"{when} · {text.shorten(names.get(poi, poi), 22)}"),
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
    limits = {"min_value": datetime(1900, 1, 1), "max_value": datetime(2200, 1, 1), "step": timedelta(minutes=15)}
    usual = min(max(usual, datetime(1900, 1, 1)), datetime(2200, 1, 1))
    when = widgets.plain(st.datetime_input, "Add a check-in, in local time", "visitor_time", usual, **limits)
    hint = {"placeholder": "Search by name, category or id", "label_visibility": "collapsed"}
    words = widgets.plain(st.text_input, "Search for a place", "visitor_search", **hint)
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
        found = f"The most visited of {text.counted(len(places), 'place')}."
        st.caption(found if len(places) else "The model knows no such place.")


def _offer_file(known_pois: KnownPois) -> None:
    turn = st.session_state.get("visitors_read", 0)
    with st.popover("From a file", icon=":material/upload_file:"), refusals():
        if file := st.file_uploader(
            "One person's check-ins, with poi and time, and lat and lon for new POIs", key=f"history-{turn}"
        ):
            case = visitor_case(known_pois, file)
            pairs, unknown = checkins_as_text(case), case.visitor.unknown_pois if case.visitor else ()
            _keep(pairs[-_MOST_CHECKINS:])
            remarks = {
                f"Left out: {text.counted(len(unknown), 'check-in')} at unknown POIs with no coordinates.": unknown,
                f"A page keeps the last {_MOST_CHECKINS}. For all, import the file on Data.": len(pairs)
                > _MOST_CHECKINS,
            }
            st.session_state.update(visitors_read=turn + 1, visitor_remarks=text.that_hold(remarks))
            st.rerun()


def edit(known_pois: KnownPois) -> None:
    with st.container(gap=None):
        _list(known_pois)
    for remark in st.session_state.pop("visitor_remarks", []):
        st.warning(remark)
    _add(known_pois)
    with st.container(horizontal=True, gap="xsmall"):
        _offer_file(known_pois)
        st.button("Clear", on_click=_keep, args=([],), disabled=not state.view().visitor)


def invite() -> None:
    st.info(
        "Where would someone go next? Make a visitor in the sidebar: give a time, search for a place, and click it. "
        "One check-in is enough, and a few say more.",
        icon=":material/person_pin_circle:",
    )
