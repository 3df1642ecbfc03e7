"""AutoMTN's lags: the latest check-ins aligned with an earlier subsequence, and the check-in that followed it."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import text
from poicore.explain import findings
from poicore.explain.findings import FEW_PAIRS, LagMatch
from poicore.figures import pins
from poicore.figures.palette import HISTORY, MUTED, TRUTH, Mark
from poicore.models.explanations import TOP_LAG, LagExplanation
from ui import charts, maps, window
from ui.choice import Choice
from ui.controls import widgets
from ui.inside import CHANNEL, Inside, open_page
from ui.maps import case_map
from ui.maps.case_map import PAST_VISITS
from ui.page import beside, control_row, heading, md, section
from ui.selection import STEP

_LAG = Choice("lag", int, owner=STEP)
_PAIRS_SHOWN = 6
# The two columns of check-ins, across a picture 100 wide.
_NOW, _THEN = (0, 40), (60, 100)
# Pixels of the picture's full width for each character of a name in a column.
_PIXELS_A_LETTER = 19
_PLAIN = "rgba(140,155,175,.14)"
_SAME = "rgba(61,191,154,.3)"
_NEXT = "rgba(213,94,0,.16)"


def _choose_match(inside: Inside[LagExplanation], channels: list[str]) -> LagMatch:
    found = inside.found
    with control_row("channel"):
        names = {name: f"Channel: {findings.channel_name(found, name)}" for name in channels}
        channel = widgets.one_of("Channel", CHANNEL, names, width=250, label_visibility="collapsed")
        places = inside.visits["place"]
        lags = {lag: f"Lag {lag} proposes {places.iat[-lag]}" for lag in found.channels[channel].weighty_lags.tolist()}
        lag = widgets.one_of("Lag", _LAG, lags, findings.top_lag(found, channel), label_visibility="collapsed")
    return findings.match_at(found, inside.visits, channel, lag)


def _subsequences(inside: Inside[LagExplanation], match: LagMatch) -> None:
    case = inside.case
    visits = inside.visits
    shown = slice(-_PAIRS_SHOWN, None)
    on_predict = findings.visit_numbers(case, visits, PAST_VISITS.value)
    shapes: list[dict[str, Any]] = []
    notes: list[dict[str, Any]] = []
    numbers: list[tuple[float, int, int]] = []
    letters = window.map_size(inside.picture_share, 0)[0] // _PIXELS_A_LETTER
    lines = [1]

    def box(row: int, side: tuple[int, int], name: str, time: pd.Timestamp, fill: str, edge: str | None = None) -> None:
        corners = {"x0": side[0], "x1": side[1], "y0": row - 0.44, "y1": row + 0.44}
        line = {"color": edge, "width": 2 if edge else 0}
        shapes.append({"type": "rect", **corners, "fillcolor": fill, "line": line, "layer": "below"})
        words = f"{charts.literal([name], letters)[0]}<br><span style='font-size:11px'>{time:%a %d %b %H:%M}</span>"
        lines.append(charts.most_lines([name], letters))
        notes.append({"x": side[0] + 5.5, "y": row, "text": words, "xanchor": "left", "align": "left"})

    def visit(row: int, side: tuple[int, int], at: int, fill: str, edge: str | None = None) -> None:
        box(row, side, visits["place"].iat[at], visits["local_time"].iat[at], fill, edge)
        if on_predict[at] > 0:
            numbers.append((side[0] + 3, row, on_predict[at]))

    pairs = zip(match.later[shown], match.earlier[shown], match.same[shown], match.parts[shown], strict=True)
    for row, (later, earlier, same, part) in enumerate(pairs):
        for side, at in ((_NOW, later), (_THEN, earlier)):
            visit(row, side, at, _SAME if same else _PLAIN)
        width = 1 + 13 * abs(part) / max(np.abs(match.parts).max(), 1e-12)
        line = {"color": inside.mark.colour if part > 0 else MUTED, "width": width}
        shapes.append({"type": "line", "x0": _NOW[1], "x1": _THEN[0], "y0": row, "y1": row, "line": line})
        notes.append(
            {"x": 50, "y": row, "text": f"{part:+.3f}".replace("-", "−"), "yshift": 8 + width / 2, "font_size": 11}
        )
    last = len(match.later[shown])
    truth = case.labels(inside.found.candidates)[case.truth] if case.truth else "Where next?"
    box(last, _NOW, truth, case.time, _NEXT)
    visit(last, _THEN, len(visits) - match.lag, _PLAIN, inside.mark.colour)
    notes.append({"x": 50, "y": last, "text": "<b>← proposes</b>"})
    for side, title in ((_NOW, "The latest check-ins"), (_THEN, f"{text.counted(match.lag, 'check-in')} earlier")):
        notes.append({"x": side[0], "y": -0.75, "text": f"<b>{title}</b>", "xanchor": "left"})
    x, y, labels = np.array(numbers).reshape(-1, 3).T
    digits = {"text": labels.astype(int).tolist(), "textfont": {"color": HISTORY.ink, "size": 11}, "hoverinfo": "skip"}
    traces = [go.Scatter(x=x, y=y, mode="markers+text", marker=charts.marker(HISTORY, 21), **digits)]
    if case.truth:
        traces.append(charts.points([3], [last], charts.marker(TRUTH, 18)))
    charts.show(
        traces,
        "subsequences",
        30 + (31 + 15 * max(lines)) * (last + 1),
        shapes=shapes,
        annotations=[{"showarrow": False, "font_color": charts.ink(), **note} for note in notes],
        margin={"t": 0, "b": 0, "l": 0, "r": 2},
        xaxis={"visible": False, "range": [0, 100.3], "fixedrange": True},
        yaxis={"visible": False, "range": [last + 0.5, -1], "fixedrange": True},
    )
    wrapped = " The oldest check-ins wrap around to pair with the newest." if inside.found.wraps else ""
    st.caption(
        f"Green pairs have the same {match.noun}: {match.same.sum()} of all {len(match.same)}. A line shows the pair's "
        f"contribution to the lag's correlation, {match.parts.sum():.2f}. The numbers are as on Predict.{wrapped}"
    )


def _correlations(inside: Inside[LagExplanation], match: LagMatch) -> None:
    found = inside.found
    count = len(inside.visits)
    channel = found.channels[match.channel]
    values = channel.correlation / max(channel.perfect, 1e-12)
    hover: dict[str, Any] = {"hovertemplate": "lag %{x}: %{y:.3f}<extra></extra>"}
    thin: dict[str, Any] = {"mode": "lines+markers", "line_width": 1, "marker_size": 4}
    kept = channel.weighty_lags
    traces = [
        charts.line(np.arange(1, count), values, MUTED, name="Every lag", **thin, **hover),
        charts.points(kept, values[kept - 1], charts.marker(inside.mark), "Kept, with some weight", **hover),
    ]
    figure = go.Figure(traces).add_annotation(
        x=match.lag, y=values[match.lag - 1], text=f"lag {match.lag}", ax=26, ay=-16
    )
    if not found.wraps:
        figure.add_vrect(max(0.5, count - FEW_PAIRS - 0.5), count - 0.5, fillcolor=_PLAIN, line_width=0, layer="below")
    axis = {"title": "Lag, in check-ins", **charts.whole_ticks(count)}
    charts.show(figure, "correlations", 400, showlegend=True, xaxis=axis, yaxis_title="Correlation")
    few = "" if found.wraps else f" Shaded lags are based on {FEW_PAIRS} pairs or fewer."
    st.caption(
        "The model keeps the lags with the highest correlations, even negative ones. Values are scaled so that 1 is a "
        f"perfect match of every pair, in the model's own embeddings.{few}"
    )


def _map(inside: Inside[LagExplanation], match: LagMatch) -> None:
    case = inside.case
    latest = case_map.numbered(case, case.labels()).tail(len(match.later[-_PAIRS_SHOWN:]))
    earlier = inside.visits.take([*match.earlier[-_PAIRS_SHOWN:], -match.lag])
    badges = pins.badges_by_place(latest, case.truth, [])
    badges.setdefault(earlier["poi"].iat[-1], []).append(pins.Badge(inside.mark))
    needed = [*pins.key_places(latest, case.truth, []), earlier["poi"].iat[-1]]
    places = case.dataset.places_by_id([*badges, *earlier["poi"]])
    view, hint = case_map.view_around(places, window.map_size(0.5, 400), needed)
    layers = [
        maps.route("earlier", view, earlier, maps.rgb(inside.mark.colour, 130), 7)[0],
        *maps.route("route", view, latest, maps.rgb("route", 220), 2),
        case_map.pin_layer(case, view, badges),
    ]
    legend: list[tuple[Mark | str, str]] = [(HISTORY, "Latest check-ins"), (inside.mark.colour, "Earlier subsequence")]
    legend += [(inside.mark, "Proposed"), *case_map.truth_legend(case)]
    maps.show(case.dataset, view, layers, legend, hint, name="subsequences")


def _overall(inside: Inside[LagExplanation], channel: str | None) -> None:
    found = inside.found
    left, right = st.columns([45, 55])
    with left:
        section("Next H3 cell" if found.categories_are_cells else "Next category")
        names = [text.starred(name or "(none)", name == found.true_category) for name in found.categories]
        charts.bars(
            names, found.category_probabilities.tolist(), "next category", "Probability", inside.mark.colour, ".0%"
        )
        notes = {
            "This dataset has no categories, so the second channel uses H3 cells.": found.categories_are_cells,
            f"The ground truth is {md(found.true_category)}.": found.true_category,
        }
        st.caption(" ".join(text.that_hold(notes)))
    if channel and not inside.run.record.model_only and inside.run.record.measures:
        with right:
            section("Across the test set")
            top = inside.run.results(TOP_LAG.format(channel)).iloc[:, 0]
            shares = top[top > 0].value_counts(normalize=True).sort_index()
            hover = "lag %{x}: %{y:.1%}<extra></extra>"
            trace = go.Bar(x=shares.index, y=shares, marker_color=inside.mark.colour, hovertemplate=hover)
            reach = shares.index[shares.cumsum() >= 0.99][:1].tolist() or [10]
            xaxis = {"title": "Strongest lag", "range": [0.4, max(10, *reach) + 0.6]}
            yaxis = {"title": "Test targets", "tickformat": charts.PERCENT}
            charts.show(trace, "chosen lags", 195, xaxis=xaxis, yaxis=yaxis)
            st.caption(f"The strongest lag in this channel, over {text.counted(len(top), 'test target')}.")


def main() -> None:
    heading("AutoMTN's lags", "Why this prediction? It finds earlier subsequences like the latest, and what followed.")
    if not (inside := open_page(LagExplanation)):
        return
    channels = [name for name, choice in inside.found.channels.items() if len(choice.lags)]
    if not channels:
        inside.picture.info("No lag was chosen: the history has one check-in, or this run has no auto-correlation.")
        return _overall(inside, None)
    with inside.picture, st.container(gap="xsmall"):
        match = _choose_match(inside, channels)
        _subsequences(inside, match)
    left, right = beside(50, 50)
    with left:
        section("Which lags correlate?")
        _correlations(inside, match)
    with right:
        section("The two subsequences on the map")
        _map(inside, match)
    _overall(inside, match.channel)


if __name__ == "__main__":
    main()
