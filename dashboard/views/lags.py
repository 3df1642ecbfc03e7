"""AutoMTN's lags: the latest check-ins aligned with an earlier subsequence, and the check-in that followed it."""

from functools import partial

import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.explain import findings
from poicore.explain.findings import LagMatch
from poicore.figures import pins
from poicore.figures.palette import HISTORY, Mark
from poicore.models.explanations import TOP_LAG, LagExplanation
from ui import charts, maps, window
from ui.choice import Choice
from ui.controls import widgets
from ui.inside import CHANNEL, Inside, Tab, open_page, printed, show_tabs
from ui.maps import case_map
from ui.page import control_row, heading, md
from ui.selection import STEP

_LAG = Choice("lag", int, owner=STEP)
_PAIRS_SHOWN = 6


def _choose_match(inside: Inside[LagExplanation], channels: list[str]) -> LagMatch:
    found = inside.found
    with control_row("channel"):
        names = {name: f"Channel: {findings.channel_name(found, name)}" for name in channels}
        channel = widgets.one_of("Channel", CHANNEL, names, width=250, label_visibility="collapsed")
        places = inside.visits["place"]
        lags = {lag: f"Lag {lag} selects {places.iat[-lag]}" for lag in found.channels[channel].weighty_lags.tolist()}
        lag = widgets.one_of("Lag", _LAG, lags, findings.top_lag(found, channel), label_visibility="collapsed")
    return findings.match_at(found, inside.visits, channel, lag)


def _map(inside: Inside[LagExplanation], match: LagMatch) -> None:
    case = inside.case
    latest = case_map.numbered(case, case.labels()).tail(len(match.later[-_PAIRS_SHOWN:]))
    earlier = inside.visits.take([*match.earlier[-_PAIRS_SHOWN:], -match.lag])
    badges = pins.badges_by_place(latest, case.truth, [])
    badges.setdefault(earlier["poi"].iat[-1], []).append(pins.Badge(inside.mark))
    needed = [*pins.key_places(latest, case.truth, []), earlier["poi"].iat[-1]]
    places = case.dataset.places_by_id([*badges, *earlier["poi"]])
    view, hint = case_map.view_around(places, window.map_size(1, 440), needed)
    layers = [
        maps.route("earlier", view, earlier, maps.rgb(inside.mark.colour, 130), 7)[0],
        *maps.route("route", view, latest, maps.rgb("route", 220), 2),
        case_map.pin_layer(case, view, badges),
    ]
    legend: list[tuple[Mark | str, str]] = [(HISTORY, "Latest check-ins"), (inside.mark.colour, "Earlier subsequence")]
    legend += [(inside.mark, "Selected check-in"), *case_map.truth_legend(case)]
    maps.show(case.dataset, view, layers, legend, hint, name="subsequences")


def _next_category(inside: Inside[LagExplanation]) -> None:
    found = inside.found
    names = [text.starred(name or "(none)", name == found.true_category) for name in found.categories]
    charts.bars(names, found.category_probabilities.tolist(), "next category", "Probability", inside.mark.colour, ".0%")
    notes = {
        "This dataset has no categories, so the second channel uses H3 cells.": found.categories_are_cells,
        f"The ground truth is {md(found.true_category)}.": found.true_category,
    }
    st.caption(" ".join(text.that_hold(notes)))


def _overall(inside: Inside[LagExplanation], channel: str) -> None:
    top = inside.run.results(TOP_LAG.format(channel)).iloc[:, 0]
    shares = top[top > 0].value_counts(normalize=True).sort_index()
    hover = "lag %{x}: %{y:.1%}<extra></extra>"
    trace = go.Bar(x=shares.index, y=shares, marker_color=inside.mark.colour, hovertemplate=hover)
    reach = shares.index[shares.cumsum() >= 0.99][:1].tolist() or [10]
    xaxis = {"title": "Strongest lag", "range": [0.4, max(10, *reach) + 0.6]}
    charts.show(trace, "chosen lags", 260, xaxis=xaxis, yaxis={"title": "Test targets", "tickformat": charts.PERCENT})
    name = findings.channel_name(inside.found, channel)
    st.caption(f"The strongest lag in the {name} channel, over {text.counted(len(top), 'test target')}.")


def main() -> None:
    heading("AutoMTN's lags", "Why this prediction? It finds earlier subsequences like the latest, and what followed.")
    if not (inside := open_page(LagExplanation)):
        return
    channels = [name for name, choice in inside.found.channels.items() if len(choice.lags)]
    if not channels:
        printed.show(inside)
        return show_tabs(inside, Tab("Next category", _next_category))
    with st.container(gap="xsmall"):
        match = _choose_match(inside, channels)
        printed.show(inside, channel=match.channel, lag=match.lag)
    has_test = not inside.run.record.model_only and inside.run.record.measures
    show_tabs(
        inside,
        Tab("Map", partial(_map, match=match)),
        Tab("Next category", _next_category),
        *([Tab("Lags across the test set", partial(_overall, channel=match.channel))] if has_test else []),
    )


if __name__ == "__main__":
    main()
