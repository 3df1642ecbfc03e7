"""A case on a map: numbered check-ins, the ground truth and predictions."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import pydeck as pdk
import streamlit as st

from poicore import Case, text
from poicore.data.case import ADDED
from poicore.data.dataset import with_distinct_labels
from poicore.explain.case_text import history_notes, part_name, who
from poicore.figures import map_layout, pins
from poicore.figures.categories import icons_of
from poicore.figures.palette import ADDED_VISIT, TRUTH, Mark
from poicore.figures.pins import Ranking
from ui import maps
from ui.choice import Choice
from ui.maps import basemap, symbols
from ui.maps.symbols import BADGE_PIXELS
from ui.maps.viewport import PixelSize, Viewport
from ui.page import md

Badges = Mapping[str, list[pins.Badge]]
# How many of the latest check-ins are numbered. Predict has the control.
PAST_VISITS = Choice("past_visits", int, 10, limits=(1, 24))
# A map that can be zoomed can afford a wider first view than a printed one.
_ACROSS_TOWN_KM = 12
_BETWEEN_MAPS = 8
_INSET_ZOOM = 17.0


def case_line(case: Case) -> None:
    badges = [f":{'orange' if case.part == 'train' else 'blue'}-badge[{part_name(case)}]"]
    badges += text.that_hold(
        {
            ":green-badge[first visits only]": case.split.protocol.new_places,
            ":violet-badge[edited]": case.edited,
            ":gray-badge[simulated]": case.dataset.simulated,
        }
    )
    title = md(who(case)) if case.visitor else f"{md(who(case))}, step {case.step}"
    time = f"{'if at ' if case.truth is None else ''}{case.time:%a %d %b %Y, %H:%M}"
    st.markdown(f"**{title}** · {time} {' '.join(badges)}")
    for sentence in history_notes(case):
        st.caption(md(sentence))


def numbered(case: Case, labels: Mapping[str, str]) -> pd.DataFrame:
    visits = case.history.tail(PAST_VISITS.value).reset_index(drop=True)
    return visits.assign(number=np.arange(1, len(visits) + 1), place=visits["poi"].map(labels))


def visit_tips(visits: pd.DataFrame) -> list[str]:
    return [
        f"{place} · {time:%a %d %b %H:%M}" for place, time in zip(visits["place"], visits["local_time"], strict=True)
    ]


def _zoom_hint(view: Viewport, places: pd.DataFrame) -> str:
    outside = with_distinct_labels(places)["place"][~view.holds(places)].tolist()
    names = text.listed([*outside[:3], *([f"{len(outside) - 3} more"] if len(outside) > 3 else [])])
    return f"Zoom out to see {md(names)}." if outside else ""


def view_around(places: pd.DataFrame, size_px: PixelSize, needed: Sequence[str] = ()) -> tuple[Viewport, str]:
    """A viewport that leaves out distant places unless they are `needed`, and a caption that names them."""
    places = places.drop_duplicates("poi")
    near = map_layout.in_frame(places["lat"].to_numpy(), places["lon"].to_numpy(), _ACROSS_TOWN_KM)
    near |= places["poi"].isin(needed).to_numpy()
    view = Viewport.fitting(places["lat"][near], places["lon"][near], size_px)
    return view, _zoom_hint(view, places)


def _offsets(view: Viewport, places: pd.DataFrame, sizes: np.ndarray, avoid: np.ndarray) -> np.ndarray:
    """The offset in pixels from each place to its pin. No pin is cut by the map's edge."""
    anchors = view.pixels(places) / BADGE_PIXELS
    inside = view.holds(places)
    size = view.size / BADGE_PIXELS
    spots = anchors.copy()
    filled = np.vstack([maps.covered_boxes(view), avoid]) / BADGE_PIXELS
    spots[inside] = pins.place(anchors[inside], sizes[inside], tuple(size), filled)
    spots[~inside] = pins.place(anchors[~inside], sizes[~inside], None, [[*size / 2, *size]])
    return (spots - anchors) * BADGE_PIXELS


def pin_layer(case: Case, view: Viewport, badges: Badges, avoid: Sequence[Sequence[float]] = ()) -> pdk.Layer:
    """A layer with a pin for each POI. `avoid` holds the middles, widths and heights of boxes to keep clear."""
    places = case.dataset.places_by_id(badges)
    places["place"] = places["poi"].map(case.labels(badges)).astype("str")
    sizes = np.array([pins.size_of(row) for row in badges.values()]).reshape(-1, 2)
    offsets = _offsets(view, places, sizes, np.reshape(avoid, (-1, 4)))
    icons = [
        symbols.pin_icon(row, at, basemap.colour_of("ink")) for row, at in zip(badges.values(), offsets, strict=True)
    ]
    tips = [
        name if name.startswith(kind) else f"{name} · {kind}" for name, kind in places[["place", "category"]].to_numpy()
    ]
    columns = {"at": view.positions(places), "icon": [i for i, _ in icons], "size": [s for _, s in icons]}
    columns |= {"tip": tips, "poi": places["poi"]}
    return maps.layer("IconLayer", "pins", columns, get_position="at", get_icon="icon", get_size="size")


def truth_legend(case: Case) -> list[tuple[Mark, str]]:
    return [(TRUTH, "Ground truth")] if case.truth else []


def _views(
    places: pd.DataFrame, badges: Badges, needed: np.ndarray, favoured: np.ndarray, size_px: PixelSize
) -> list[Viewport]:
    """The overview, and the inset if there is one."""
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    sizes = np.array([pins.size_of(row) for row in badges.values()])
    plan = map_layout.plan(lat, lon, needed, sizes, np.array(size_px) / BADGE_PIXELS, _ACROSS_TOWN_KM, favoured)
    if not plan.magnified.any():
        return [Viewport.fitting(lat[plan.framed], lon[plan.framed], size_px)]
    width = round((size_px[0] - _BETWEEN_MAPS) * plan.inset_share)
    height = size_px[1]
    inset = Viewport.fitting(lat[plan.magnified], lon[plan.magnified], (width, height), closest=_INSET_ZOOM)
    framed = pd.concat([places[plan.framed], inset.places_at(inset.corners)])
    return [Viewport.fitting(framed["lat"], framed["lon"], (size_px[0] - _BETWEEN_MAPS - width, height), 30), inset]


def _routes(case: Case, view: Viewport, visits: pd.DataFrame) -> list[pdk.Layer]:
    real = int((visits["step"] != ADDED).sum())
    last_move = case.dataset.places_by_id([visits["poi"].iat[-1], *filter(None, [case.truth])])
    return [
        *maps.route("route", view, visits[:real], maps.rgb("route", 190), 1.8),
        *maps.route("added transitions", view, visits[max(real - 1, 0) :], maps.rgb(ADDED_VISIT.colour), 1.8),
        *maps.route("true transition", view, last_move, maps.rgb(TRUTH.colour), 2.4),
    ]


def _overview_layers(case: Case, overview: Viewport, inset: Viewport, badges: Badges) -> list[pdk.Layer]:
    """A box for the inset, and pins for what lies outside it."""
    corners = overview.pixels(inset.places_at(inset.corners))
    middle = corners.mean(axis=0)
    size = np.maximum(np.ptp(corners, axis=0), 9)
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
    size_px: PixelSize,
    *,
    everything: bool,
    add: Callable[[str], None] | None,
) -> None:
    """Draw a case's map. With `add`, the faint POIs and the pins can be clicked, and `add` receives the id."""
    dataset = case.dataset
    badges = pins.badges_by_place(visits, case.truth, rankings)
    badges = pins.with_icons(badges, icons_of(dataset, badges))
    places = dataset.places_by_id(badges)
    needed = places["poi"].isin(pins.key_places(visits, case.truth, rankings)).to_numpy() | everything
    favoured = places["poi"].isin(pins.outcomes(case.truth, rankings)).to_numpy()
    overview, *insets = views = _views(places, badges, needed, favoured, size_px)
    on_click = dict.fromkeys(("places", "pins"), lambda row: add(row["poi"].removeprefix("\u2060"))) if add else None
    has_coast = False
    row = st.container(horizontal=True, gap="xsmall", wrap=False)
    for view in views:
        layers = []
        if add:
            near = maps.places_near(dataset, view, case.split.candidates)
            # Small dots leave the case in view, and invisible discs over them are easy to hit.
            layers.append(maps.dots("offered", view, near, maps.rgb("dots", 150), 2.4))
            layers.append(maps.dots("places", view, near, maps.rgb("dots", 1), 7, near["place"]))
        layers += _routes(case, view, visits)
        is_overview = view is overview
        if insets and is_overview:
            layers += _overview_layers(case, view, insets[0], badges)
        else:
            layers.append(pin_layer(case, view, badges))
        name = f"case {case.user} {case.step} {visits['step'].tolist()} {bool(add)}"
        with row.container(key=None if is_overview else "inset", width="stretch" if is_overview else view.width):
            has_coast |= maps.draw(dataset, view, layers, name=name, faint_pois=not add, on_click=on_click)
    legend: maps.Legend = [
        (pins.visit_badge([1]), "Past check-ins, in order"),
        *([(ADDED_VISIT, "Added")] if (visits["step"] == ADDED).any() else []),
        *truth_legend(case),
        *((pins.rank_badge(r.mark, 1), f"{r.label}, by rank") for r in rankings),
    ]
    maps.show_legend(dataset, legend, has_coast)
    magnified = "The right-hand map magnifies the box. " if insets else ""
    st.caption(f"{magnified}Badges that touch belong to the same POI. {_zoom_hint(overview, places)}")
