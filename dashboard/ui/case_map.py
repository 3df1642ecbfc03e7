"""A case on a map: numbered visits, the truth, predictions, and the visits that a model drew on."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import pydeck as pdk
import streamlit as st

from poicore import Case, text
from poicore.data.case import ADDED
from poicore.data.dataset import with_distinct_labels
from poicore.explain.narration import history_notes, part_name, who
from poicore.figures import framing, pins
from poicore.figures.palette import ADDED_VISIT, HISTORY, TRUTH, Mark
from poicore.figures.pins import Ranking
from ui import basemap, maps, symbols, window
from ui.map_view import MapView, Room
from ui.page import md
from ui.symbols import BADGE_PIXELS

Badges = Mapping[str, list[pins.Badge]]
_AGAINST = "#1F6FA8"
_LETTERED = Mark("#DDE3EA", "circle")
# A map that can be zoomed can afford a wider first view than a printed one.
_ACROSS_TOWN_KM = 12
_BETWEEN_MAPS, _INSET_ZOOM = 8, 17.0


def case_line(case: Case) -> None:
    badges = [f":{'orange' if case.part == 'train' else 'blue'}-badge[{part_name(case)}]"]
    badges += text.that_hold(
        {
            ":green-badge[new places only]": case.split.protocol.new_places,
            ":violet-badge[edited]": case.edited,
            ":gray-badge[simulated]": case.dataset.simulated,
        }
    )
    st.markdown(
        f"**{md(who(case))}{f', step {case.step}' * (not case.visitor)}** · "
        f"{'if at ' if case.truth is None else ''}{case.time:%a %d %b %Y, %H:%M} " + " ".join(badges)
    )
    for sentence in history_notes(case):
        st.caption(md(sentence))


def numbered(case: Case, count: int, labels: Mapping[str, str]) -> pd.DataFrame:
    visits = case.history.tail(count).reset_index(drop=True)
    return visits.assign(number=np.arange(1, len(visits) + 1), place=visits["poi"].map(labels))


def visit_tips(visits: pd.DataFrame) -> list[str]:
    return [
        f"{place} · {time:%a %d %b %H:%M}" for place, time in zip(visits["place"], visits["local_time"], strict=True)
    ]


def _beyond(view: MapView, places: pd.DataFrame) -> list[str]:
    outside = with_distinct_labels(places)["place"][~view.holds(places)].tolist()
    names = text.listed([*outside[:3], *([f"{len(outside) - 3} more"] if len(outside) > 3 else [])])
    return [f"Zoom out to see {md(names)}."] if outside else []


def view_around(places: pd.DataFrame, room: Room, needed: Sequence[str] = ()) -> tuple[MapView, list[str]]:
    """A view that far-off places do not shrink, unless they are `needed`, and a note on those that it leaves out."""
    places = places.drop_duplicates("poi")
    near = framing.in_frame(places["lat"].to_numpy(), places["lon"].to_numpy(), _ACROSS_TOWN_KM)
    near |= places["poi"].isin(needed).to_numpy()
    view = MapView.fitting(places["lat"][near], places["lon"][near], room)
    return view, _beyond(view, places)


def _offsets(view: MapView, places: pd.DataFrame, sizes: np.ndarray, avoid: np.ndarray) -> np.ndarray:
    """In pixels, from each place to its pin, which is wholly in view or wholly out of it."""
    anchors, inside, size = view.pixels(places) / BADGE_PIXELS, view.holds(places), view.size / BADGE_PIXELS
    spots, filled = anchors.copy(), np.vstack([maps.furniture(view), avoid]) / BADGE_PIXELS
    spots[inside] = pins.place(anchors[inside], sizes[inside], tuple(size), filled)
    spots[~inside] = pins.place(anchors[~inside], sizes[~inside], None, [[*size / 2, *size]])
    return (spots - anchors) * BADGE_PIXELS


def pin_layer(case: Case, view: MapView, badges: Badges, avoid: Sequence[Sequence[float]] = ()) -> pdk.Layer:
    """`avoid` holds the middles, widths and heights of boxes to keep clear."""
    places = case.dataset.places_by_id(badges)
    places["place"] = places["poi"].map(case.labels(badges)).astype("str")
    sizes = np.array([pins.size_of(row) for row in badges.values()]).reshape(-1, 2)
    offsets, ink = _offsets(view, places, sizes, np.reshape(avoid, (-1, 4))), basemap.colour_of("ink")
    icons = [symbols.pin_icon(row, at, ink) for row, at in zip(badges.values(), offsets, strict=True)]
    tips = [
        name if name.startswith(kind) else f"{name} · {kind}" for name, kind in places[["place", "category"]].to_numpy()
    ]
    columns = {"at": view.positions(places), "icon": [i for i, _ in icons], "size": [s for _, s in icons]}
    return maps.layer(
        "IconLayer",
        "pins",
        columns | {"tip": tips, "poi": places["poi"]},
        get_position="at",
        get_icon="icon",
        get_size="size",
    )


def truth_legend(case: Case) -> list[tuple[Mark, str]]:
    return [(TRUTH, "True next place")] if case.truth else []


def _views(places: pd.DataFrame, badges: Badges, needed: np.ndarray, room: Room) -> list[MapView]:
    """The overview, and the inset if there is one."""
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    sizes = np.array([pins.size_of(row) for row in badges.values()])
    plan = framing.plan(lat, lon, needed, sizes, np.array(room) / BADGE_PIXELS, _ACROSS_TOWN_KM)
    if not plan.magnified.any():
        return [MapView.fitting(lat[plan.framed], lon[plan.framed], room)]
    width, height = round((room[0] - _BETWEEN_MAPS) * plan.inset_share), room[1]
    inset = MapView.fitting(lat[plan.magnified], lon[plan.magnified], (width, height), closest=_INSET_ZOOM)
    framed = pd.concat([places[plan.framed], inset.places_at(inset.corners)])
    return [MapView.fitting(framed["lat"], framed["lon"], (room[0] - _BETWEEN_MAPS - width, height), 30), inset]


def _routes(case: Case, view: MapView, visits: pd.DataFrame) -> list[pdk.Layer]:
    real = int((visits["step"] != ADDED).sum())
    last_move = case.dataset.places_by_id([visits["poi"].iat[-1], *filter(None, [case.truth])])
    return [
        *maps.route("route", view, visits[:real], maps.rgb("route", 190), 1.8),
        *maps.route("added moves", view, visits[max(real - 1, 0) :], maps.rgb(ADDED_VISIT.colour), 1.8),
        *maps.route("true move", view, last_move, maps.rgb(TRUTH.colour), 2.4),
    ]


def _overview_layers(case: Case, overview: MapView, inset: MapView, badges: Badges) -> list[pdk.Layer]:
    """A box for the inset, and pins for what lies outside it."""
    corners = overview.pixels(inset.places_at(inset.corners))
    middle, size = corners.mean(axis=0), np.maximum(np.ptp(corners, axis=0), 9)
    box = overview.positions(overview.places_at(middle + size * (inset.corners / inset.size - 0.5)))
    magnified = inset.holds(case.dataset.places_by_id(badges))
    rest = {poi: row for (poi, row), is_magnified in zip(badges.items(), magnified, strict=True) if not is_magnified}
    return [
        maps.areas("inset", [box], None, maps.rgb("ink"), 1.6),
        pin_layer(case, overview, rest, [[*middle, *size]]),
    ]


def show_case(
    case: Case,
    visits: pd.DataFrame,
    rankings: Sequence[Ranking],
    room: Room,
    *,
    everything: bool,
    add: Callable[[str], None] | None,
) -> None:
    """With `add`, the faint places can be clicked, and it is given their ids."""
    dataset, badges = case.dataset, pins.badges_by_place(visits, case.truth, rankings)
    places = dataset.places_by_id(badges)
    needed = places["poi"].isin(pins.key_places(visits, case.truth, rankings)).to_numpy() | everything
    overview, *insets = views = _views(places, badges, needed, room)
    on_click = {"places": lambda dot: add(dot["poi"].removeprefix("\u2060"))} if add else None
    has_coast, row = False, st.container(horizontal=True, gap="xsmall", wrap=False)
    for view in views:
        layers = []
        if add:
            near = maps.places_near(dataset, view, case.split.candidates)
            # Small dots leave the case in view, and unseen discs over them are easy to hit.
            layers.append(maps.dots("offered", view, near, maps.rgb("dots", 150), 2.4))
            layers.append(maps.dots("places", view, near, maps.rgb("dots", 1), 7, near["place"]))
        layers += _routes(case, view, visits)
        is_overview = view is overview
        layers += (
            _overview_layers(case, view, insets[0], badges)
            if insets and is_overview
            else [pin_layer(case, view, badges)]
        )
        name = f"case {case.user} {case.step} {visits['step'].tolist()} {bool(add)}"
        with row.container(key=None if is_overview else "inset", width="stretch" if is_overview else view.width):
            has_coast |= maps.draw(dataset, view, layers, name=name, faint_pois=not add, on_click=on_click)
    legend = [
        (HISTORY, "Past visits, in order"),
        *([(ADDED_VISIT, "Added")] if (visits["step"] == ADDED).any() else []),
        *truth_legend(case),
        *((r.mark, f"{r.label}, by rank") for r in rankings),
    ]
    maps.show_legend(dataset, legend, has_coast)
    magnified = ["The right-hand map magnifies the box."] * len(insets)
    st.caption(" ".join([*magnified, "Badges that stand together are one place.", *_beyond(overview, places)]))


def show_weights(
    case: Case,
    visits: pd.DataFrame,
    weights: np.ndarray,
    mark: Mark,
    meaning: str,
    focus: Ranking,
    width_share: float,
    height: int = 400,
    moves: Sequence[tuple[str | None, str, str]] = (),
) -> None:
    """Past places as discs whose areas are their summed weights. `moves` go from a POI, if any, to a lettered one."""
    totals = visits.assign(weight=weights).groupby("poi", sort=False)["weight"].sum()
    totals = totals[totals.abs().sort_values(ascending=False).index]
    dataset, share = case.dataset, totals.abs().to_numpy() / max(totals.abs().max(), 1e-12)
    places = with_distinct_labels(dataset.places_by_id(totals.index))
    badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
    for poi in focus.pois:
        badges.setdefault(poi, []).append(pins.Badge(focus.mark))
    for _, poi, letter in moves:
        badges.setdefault(poi, []).append(pins.Badge(_LETTERED, letter))
    if moves:
        badges.setdefault(visits["poi"].iat[-1], []).append(pins.Badge(HISTORY))
    paths = [dataset.places_by_id([start, end]) for start, end, _ in moves if start not in (None, end)]
    framed = pd.concat([dataset.places_by_id(badges), *paths, places[share >= 0.08].head(12), visits.tail(6)])
    view, notes = view_around(framed, window.room(width_share, height), list(badges))
    colours = [maps.rgb(mark.colour if total >= 0 else _AGAINST, 120) for total in totals]
    tips = [f"{place} · {total:.3g}" for place, total in zip(places["place"], totals, strict=True)]
    layers = [
        maps.dots("weights", view, places, colours, 2 + 26 * np.sqrt(share), tips),
        *(
            layer
            for n, path in enumerate(paths)
            for layer in maps.route(f"move {n}", view, path, maps.rgb("ink", 200), 2)
        ),
        pin_layer(case, view, badges),
    ]
    legend: list[tuple[Mark | str, str]] = [
        (Mark(mark.colour, "circle"), meaning),
        (focus.mark, focus.label),
        *truth_legend(case),
    ]
    legend += [(HISTORY, "Last visit"), (_LETTERED, "Lettered visits")] if moves else []
    legend += [(basemap.colour_of("ink"), "Moves to them")] if paths else []
    if (totals < 0).any():
        legend.insert(1, (Mark(_AGAINST, "circle"), "Counts against it"))
    maps.show(dataset, view, layers, legend, name=f"weights {meaning}")
    if notes:
        st.caption(notes[0])
