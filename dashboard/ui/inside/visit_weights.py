"""A map and a bar chart of a model's weights on past check-ins."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from poicore.data.dataset import with_distinct_labels
from poicore.figures import pins
from poicore.figures.palette import HISTORY, MUTED, TRUTH, Mark
from poicore.figures.pins import Ranking
from ui import charts, maps
from ui.inside import Inside
from ui.maps import basemap, case_map
from ui.maps.viewport import PixelSize

_NEGATIVE = "#1F6FA8"
_LETTERED = Mark("#DDE3EA", "circle")


def groups(inside: Inside[Any]) -> dict[str, tuple[np.ndarray, str]]:
    """For each legend entry, which past check-ins belong to it, and their colour."""
    at_top = (inside.visits["poi"] == inside.found.candidates[0]).to_numpy()
    at_truth = (inside.visits["poi"] == inside.case.truth).to_numpy() & ~at_top
    return {
        "Other check-ins": (~at_top & ~at_truth, MUTED),
        "At the ground truth": (at_truth, TRUTH.colour),
        "At the top-1 prediction": (at_top, inside.mark.colour),
    }


def show_bars(
    inside: Inside[Any], weights: np.ndarray, height: int, yaxis: dict[str, str], lettered: Mapping[int, str] = {}
) -> None:
    back = np.arange(len(weights), 0, -1)
    tips = np.array(charts.literal(inside.visit_names))
    style = {"hoverinfo": "text+y", "width": 0.8}
    traces = [
        go.Bar(x=back[own], y=weights[own], name=name, marker_color=colour, hovertext=tips[own], **style)
        for name, (own, colour) in groups(inside).items()
    ]
    letters = [
        {"x": back[at], "y": weights[at], "text": f"<b>{letter}</b>", "showarrow": False, "yshift": 10}
        for at, letter in lettered.items()
    ]
    xaxis = {"title": "Check-ins before the target", "autorange": "reversed", **charts.whole_ticks(len(weights))}
    charts.show(
        traces, "weights", height, showlegend=True, barmode="overlay", annotations=letters, xaxis=xaxis, yaxis=yaxis
    )


def show_map(
    inside: Inside[Any],
    weights: np.ndarray,
    meaning: str,
    size_px: PixelSize,
    lettered: Mapping[int, str] = {},
    with_transitions: bool = False,
    focus: Ranking | None = None,
) -> None:
    """Draw past POIs as discs whose areas are their summed weights, with a pin on `focus` or the top-1 prediction.

    `lettered` maps positions of check-ins to letters. `with_transitions` also draws the transitions to those check-ins.
    """
    case = inside.case
    pois = inside.visits["poi"]
    focus = focus or Ranking("Top-1 prediction", inside.mark, [inside.found.candidates[0]])
    totals = inside.visits.assign(weight=weights).groupby("poi", sort=False)["weight"].sum()
    totals = totals[totals.abs().sort_values(ascending=False).index]
    share = totals.abs().to_numpy() / max(totals.abs().max(), 1e-12)
    places = with_distinct_labels(case.dataset.places_by_id(totals.index))
    legend: list[tuple[Mark | str, str]] = [(Mark(inside.mark.colour, "circle"), meaning)]
    if (totals < 0).any():
        legend.append((Mark(_NEGATIVE, "circle"), "Negative weight"))
    legend += [(focus.mark, focus.label), *case_map.truth_legend(case)]
    badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
    badges.setdefault(focus.pois[0], []).append(pins.Badge(focus.mark))
    for at, letter in lettered.items():
        badges.setdefault(pois.iat[at], []).append(pins.Badge(_LETTERED, letter))
    if lettered:
        badges.setdefault(pois.iat[-1], []).append(pins.Badge(HISTORY))
        legend += [(HISTORY, "Last check-in"), (_LETTERED, "Lettered check-ins")]
    pairs = [(pois.iat[at - 1], pois.iat[at]) for at in lettered if at and with_transitions]
    paths = [case.dataset.places_by_id([start, end]) for start, end in pairs if start != end]
    if paths:
        legend.append((basemap.colour_of("ink"), "Transitions to them"))
    framed = [case.dataset.places_by_id(badges), *paths, places[share >= 0.08].head(12), inside.visits.tail(6)]
    view, hint = case_map.view_around(pd.concat(framed), size_px, list(badges))
    colours = [maps.rgb(inside.mark.colour if total >= 0 else _NEGATIVE, 120) for total in totals]
    tips = [f"{place} · {total:.3g}" for place, total in zip(places["place"], totals, strict=True)]
    layers = [maps.dots("weights", view, places, colours, 2 + 26 * np.sqrt(share), tips)]
    for number, path in enumerate(paths):
        layers += maps.route(f"transition {number}", view, path, maps.rgb("ink", 200), 2)
    layers.append(case_map.pin_layer(case, view, badges))
    maps.show(case.dataset, view, layers, legend, hint, name=f"weights {meaning}")
