"""A case on a map: numbered visits, the truth, predictions, and the visits that a model drew on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pydeck as pdk
import streamlit as st

from poicore import Case, text
from poicore.evaluation.narration import PART_NAMES, filtered
from poicore.figures import pins
from poicore.figures.palette import HISTORY, TRUTH, Mark
from ui import maps, symbols
from ui.page import md

_AGAINST = "#1F6FA8"
_LETTERED = Mark("#DDE3EA", "circle")
# A map that can be zoomed can afford a wider first view than a printed one.
_ACROSS_TOWN_KM = 12


@dataclass(frozen=True)
class Ranking:
    label: str
    mark: Mark
    pois: list[str]


def case_line(case: Case) -> None:
    badges = [f":{'orange' if case.part == 'train' else 'blue'}-badge[{PART_NAMES[case.part]}]"]
    badges += text.that_hold(
        {
            ":green-badge[new places only]": case.split.protocol.new_places,
            ":violet-badge[edited]": case.edited,
            ":gray-badge[simulated]": case.split.dataset.simulated,
        }
    )
    st.markdown(
        f"**User {md(case.user)}, step {case.step}** · "
        f"{'if at ' if case.truth is None else ''}{case.time:%a %d %b %Y, %H:%M} " + " ".join(badges)
    )
    for sentence in filtered(case):
        st.caption(md(sentence))


def numbered(case: Case, count: int) -> pd.DataFrame:
    visits = case.history.tail(count).reset_index(drop=True)
    return visits.assign(number=np.arange(1, len(visits) + 1))


def visit_tips(visits: pd.DataFrame) -> list[str]:
    return [
        f"{place} · {time:%a %d %b %H:%M}" for place, time in zip(visits["place"], visits["local_time"], strict=True)
    ]


def view_around(places: pd.DataFrame, width: int, height: int, everything: bool = False) -> tuple[maps.View, list[str]]:
    """A view that far-off places do not shrink, and a note on those that it leaves out."""
    places = places.drop_duplicates("poi")
    near = pins.in_frame(places["lat"].to_numpy(), places["lon"].to_numpy(), _ACROSS_TOWN_KM) | everything
    view = maps.View.fitting(places["lat"][near], places["lon"][near], width, height)
    outside = places["place"][(np.abs(view.pixels(places)) > [view.width / 2, view.height / 2]).any(axis=1)].tolist()
    names = text.listed([*outside[:3], *([f"{len(outside) - 3} more"] if len(outside) > 3 else [])])
    return view, [f"Zoom out to see {md(names)}."] if outside else []


def pin_layer(case: Case, view: maps.View, badges: dict[str, list[pins.Badge]]) -> pdk.Layer:
    places = case.split.dataset.places_by_id(badges)
    anchors = view.pixels(places) / symbols.BADGE_PIXELS
    offsets = pins.place(anchors, np.array([pins.size_of(row) for row in badges.values()]).reshape(-1, 2)) - anchors
    ink = maps.colour_of("ink")
    icons = [
        symbols.pin_icon(row, at * symbols.BADGE_PIXELS, ink) for row, at in zip(badges.values(), offsets, strict=True)
    ]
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


def show_case(
    case: Case,
    visits: pd.DataFrame,
    rankings: Sequence[Ranking],
    *,
    everything: bool,
    wide: bool,
    add: Callable[[str], None] | None,
) -> None:
    """With `add`, the places can be clicked, and it is given their ids."""
    dataset = case.split.dataset
    badges = pins.badges_by_place(visits, case.truth, [(ranking.mark, ranking.pois) for ranking in rankings])
    view, notes = view_around(dataset.places_by_id(badges), 900 if wide else 600, 470, everything)
    layers = [maps.lines("route", [view.positions(visits)], maps.rgb("route", 190), 2)]
    if case.truth:
        step = view.positions(dataset.places_by_id([visits["poi"].iat[-1], case.truth]))
        layers.append(maps.lines("true move", [step], maps.rgb(TRUTH.colour), 2.5))
    layers.append(pin_layer(case, view, badges))
    if add:
        near = maps.places_near(dataset, view, case.split.candidates)
        layers.append(maps.dots("places", view, near, maps.rgb("#8B5CF6", 190), 4, near["place"]))
    legend = [
        (HISTORY, "Past visits, in order"),
        *truth_legend(case),
        *((r.mark, f"{r.label}, by rank") for r in rankings),
    ]
    name = f"case {case.user} {case.step} {visits['step'].tolist()} {bool(add)}"
    on_click = {"places": lambda dot: add(dot["poi"].removeprefix("\u2060"))} if add else None
    maps.show(dataset, view, layers, legend, name=name, faint_pois=not add, on_click=on_click)
    st.caption(" ".join(["Each pin is one place. A circle beside a rank means that the user was just there.", *notes]))


def show_weights(
    case: Case,
    visits: pd.DataFrame,
    weights: np.ndarray,
    mark: Mark,
    meaning: str,
    focus: Ranking,
    height: int = 400,
    moves: Sequence[tuple[str | None, str, str]] = (),
) -> None:
    """Past places as discs whose areas are their summed weights. `moves` go from a POI, if any, to a lettered one."""
    totals = visits.assign(weight=weights).groupby("poi", sort=False)["weight"].sum()
    totals = totals[totals.abs().sort_values(ascending=False).index]
    dataset, share = case.split.dataset, totals.abs().to_numpy() / max(totals.abs().max(), 1e-12)
    places = dataset.places_by_id(totals.index)
    badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
    for poi in focus.pois:
        badges.setdefault(poi, []).append(pins.Badge(focus.mark))
    for _, poi, letter in moves:
        badges.setdefault(poi, []).append(pins.Badge(_LETTERED, letter))
    if moves:
        badges.setdefault(visits["poi"].iat[-1], []).append(pins.Badge(HISTORY))
    paths = [dataset.places_by_id([start, end]) for start, end, _ in moves if start not in (None, end)]
    view, notes = view_around(
        pd.concat([dataset.places_by_id(badges), *paths, places[share >= 0.08].head(12), visits.tail(6)]), 420, height
    )
    colours = [maps.rgb(mark.colour if total >= 0 else _AGAINST, 120) for total in totals]
    tips = [f"{place} · {total:.3g}" for place, total in zip(places["place"], totals, strict=True)]
    layers = [
        maps.dots("weights", view, places, colours, 2 + 26 * np.sqrt(share), tips),
        maps.lines("moves", list(map(view.positions, paths)), maps.rgb("ink", 200), 2),
        pin_layer(case, view, badges),
    ]
    legend: list[tuple[Mark | str, str]] = [
        (Mark(mark.colour, "circle"), meaning),
        (focus.mark, focus.label),
        *truth_legend(case),
    ]
    legend += [(HISTORY, "Last visit"), (_LETTERED, "Lettered visits")] if moves else []
    legend += [(maps.colour_of("ink"), "Moves to them")] if paths else []
    if (totals < 0).any():
        legend.insert(1, (Mark(_AGAINST, "circle"), "Counts against it"))
    maps.show(dataset, view, layers, legend, name=f"weights {meaning}")
    if notes:
        st.caption(notes[0])
