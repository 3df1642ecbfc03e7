"""AutoMTN's lags: how far back the sequence repeats itself."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from plotly.subplots import make_subplots

from poicore import text
from poicore.evaluation.narration import repeated_stretches
from poicore.figures import pins
from poicore.figures.palette import HISTORY, MUTED, TRUTH, Mark
from poicore.models.explanations import LagChoice
from poicore.workspace.run import stored_results
from ui import case_map, charts, maps, widgets
from ui.inside import Inside, open_page
from ui.page import beside, controls, heading, md, section

_SHIFTED_VISITS = 21


def _title(inside: Inside, channel: str) -> str:
    words = channel.replace("poi", "POI").replace(
        "category", "H3 cell" if inside.found.categories_are_cells else "category"
    )
    return words[0].upper() + words[1:]


def _correlations(inside: Inside, channels: dict[str, LagChoice]) -> None:
    section("Which lags correlate?")
    rows = -(-len(channels) // 2)
    titles = [
        f"{_title(inside, name)}: "
        + ", ".join(f"<b>{lag}</b> ({weight:.0%})" for lag, weight in zip(c.lags, c.weights, strict=True))
        for name, c in channels.items()
    ]
    figure = make_subplots(rows, 2, subplot_titles=titles, vertical_spacing=0.2, horizontal_spacing=0.06)
    for number, choice in enumerate(channels.values()):
        lags = np.arange(1, len(choice.correlation) + 1)
        colours = np.where(np.isin(lags, choice.lags), inside.mark.colour, MUTED)
        where = {"row": number // 2 + 1, "col": number % 2 + 1}
        figure.add_bar(
            x=lags,
            y=choice.correlation,
            marker_color=colours,
            hovertemplate="lag %{x}: %{y:.3g}<extra></extra>",
            **where,
        )
        figure.add_scatter(
            x=choice.lags,
            y=choice.correlation[choice.lags - 1],
            mode="markers",
            marker=charts.marker(inside.mark, 8),
            hoverinfo="skip",
            **where,
        )
    figure.update_annotations(font_size=13).update_xaxes(title="Lag, in visits", row=rows).update_yaxes(
        title="Correlation", col=1
    )
    figure.update_xaxes(**charts.counting(len(inside.visits)))
    charts.show(figure, "correlations", 60 + 160 * rows)
    st.caption(
        "A tall bar at lag p means that the history resembles itself p visits earlier. "
        "The model keeps the tallest few, "
        "weighted as each title says. In the cross-modal charts, one channel asks and the other answers."
    )


def _arcs(inside: Inside, choice: LagChoice) -> None:
    visits = inside.visits.tail(max(10, int(choice.lags.max()) + 2)).reset_index(drop=True)
    count, angle = len(visits), np.linspace(0, np.pi, 40)
    figure, order = charts.timeline(inside.case, visits, range(count, 0, -1)), np.argsort(np.argsort(choice.lags))
    for lag, weight, level in zip(choice.lags, choice.weights, order, strict=True):
        height, line = 1.2 + 1.1 * level, {"color": inside.mark.colour, "width": 1 + 7 * float(weight)}
        figure.add_scatter(
            x=count - lag / 2 * (1 - np.cos(angle)),
            y=0.35 + height * np.sin(angle),
            mode="lines",
            line=line,
            hoverinfo="skip",
        )
        elapsed, place = (
            text.duration(visits["hours_before"].iat[-lag]),
            charts.literal([visits["place"].iat[-lag]], 24)[0],
        )
        words = f"{lag} back, {elapsed}: {place} ({weight:.0%})"
        figure.add_annotation(
            x=count - lag / 2,
            y=0.45 + height,
            text=words,
            showarrow=False,
            yanchor="bottom",
            xanchor="center" if lag > count / 4 else "right",
            bgcolor=charts.paper(),
            font_size=12,
        )
    charts.show(figure, "arcs", 290, yaxis_range=[-0.6, 1.3 + 1.1 * len(order)])
    st.caption("Arcs run from the visit being predicted to the visits that the model fetches. Thicker ones weigh more.")


def _shifted(inside: Inside, lag: int, by: str) -> None:
    visits, case = inside.visits, inside.case
    same = repeated_stretches(visits, lag, by)
    now = np.arange(max(lag, len(visits) - _SHIFTED_VISITS), len(visits))[::-1]
    left, right = beside(45, 55)
    with left:
        target = (
            inside.run.dataset.places_by_id([case.truth])[by if by != "poi" else "place"].iat[0] if case.truth else "?"
        )
        words = visits[by if by != "poi" else "place"]
        cells = [
            [f"★ {target}" if case.truth else "?", words.iat[-lag]],
            *([words.iat[n], words.iat[n - lag]] for n in now),
        ]
        shade = [[0.5, 0.5], *([float(same[n])] * 2 for n in now)]
        colours = [[0, "rgba(140,155,175,.12)"], [0.5, "rgba(213,94,0,.3)"], [1, "rgba(61,191,154,.55)"]]
        grid = go.Heatmap(
            z=shade,
            x=["The sequence", f"{lag} visits earlier"],
            text=[charts.literal(row, 26) for row in cells],
            texttemplate="%{text}",
            textfont={"size": 11, "color": charts.ink()},
            colorscale=colours,
            zmin=0,
            zmax=1,
            showscale=False,
            xgap=3,
            ygap=2,
            hoverinfo="skip",
        )
        axis = {
            **charts.ticks(["next", *(len(visits) - now)]),
            "autorange": "reversed",
            "title": "Visits back",
            "showgrid": False,
            "zeroline": False,
        }
        charts.show(grid, "shifted", 70 + 18 * len(cells), xaxis={"side": "top", "showgrid": False}, yaxis=axis)
        st.caption(
            f"Green rows have the same {'place' if by == 'poi' else by}: "
            f"{same.sum()} of all {len(visits) - lag} at this lag. "
            "The top row is what the lag proposes."
        )
    with right:
        badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
        badges.setdefault(visits["poi"].iat[-lag], []).append(pins.Badge(inside.mark))
        repeats = visits[same]
        view, notes = case_map.view_around(
            inside.run.dataset.places_by_id([*badges, *repeats["poi"], *visits["poi"].tail(5)]), 520, 440
        )
        stretches = [view.positions(run) for _, run in repeats.groupby((~same).cumsum()[same]) if len(run) > 1]
        layers = [
            maps.lines("route", [view.positions(visits)], maps.rgb("route", 45), 1),
            maps.lines("stretches", stretches, maps.rgb(inside.mark.colour, 220), 3.5),
            maps.dots("repeats", view, repeats, maps.rgb(inside.mark.colour), 6, case_map.visit_tips(repeats)),
            case_map.pin_layer(case, view, badges),
        ]
        legend: list[Any] = [
            (Mark(inside.mark.colour, "circle"), "Repeated visits and stretches"),
            (HISTORY.colour, "Other moves"),
            (inside.mark, "Fetched"),
            *case_map.truth_legend(case),
        ]
        maps.show(inside.run.dataset, view, layers, legend, name="stretches")
        st.caption(" ".join(notes))


def _overall(inside: Inside, channel: str | None) -> None:
    found = inside.found
    left, right = st.columns([45, 55])
    with left:
        section("Next H3 cell" if found.categories_are_cells else "Next category")
        names = [text.starred(name or "(none)", name == found.true_category) for name in found.categories]
        charts.bars(
            names, found.category_probabilities.tolist(), "next category", "Probability", inside.mark.colour, ".0%"
        )
        stand_in = (
            "This data has no categories, so H3 cells stand in as the second channel. "
            if found.categories_are_cells
            else ""
        )
        st.caption(stand_in + (f"The true one is {md(found.true_category)}." if found.true_category else ""))
    if channel:
        with right:
            section("Across the test set")
            top = stored_results(inside.run, f"top lag {channel}").iloc[:, 0]
            shares = top[top > 0].value_counts(normalize=True).sort_index()
            trace = go.Bar(
                x=shares.index,
                y=shares,
                marker_color=inside.mark.colour,
                hovertemplate="lag %{x}: %{y:.1%}<extra></extra>",
            )
            reach = shares.index[shares.cumsum() >= 0.99][:1].tolist() or [10]
            charts.show(
                trace,
                "chosen lags",
                195,
                xaxis={"title": "Strongest lag", "range": [0.4, max(10, *reach) + 0.6]},
                yaxis={"title": "Test targets", "tickformat": charts.PERCENT},
            )
            st.caption(f"The strongest lag in this channel, over all {len(top):,} test targets.")


def main() -> None:
    heading(
        "AutoMTN's lags",
        "AutoMTN slides the history along itself, finds the shifts that match best, and fetches the visits there.",
    )
    if not (inside := open_page("lags", "automtn")):
        return
    channels, channel = {name: choice for name, choice in inside.found.channels.items() if len(choice.lags)}, None
    if channels:
        _correlations(inside, channels)
        section("Where do the lags point?")
        with controls("channel"):
            channel = widgets.one_of(
                st.segmented_control, "Channel", "channel", channels, format_func=lambda name: _title(inside, name)
            )
            choice = channels[channel]
            lag = widgets.one_of(st.segmented_control, "Lag to lay the sequence against", "lag", choice.lags.tolist())
        _arcs(inside, choice)
        _shifted(inside, lag, "category" if channel == "category" and not inside.found.categories_are_cells else "poi")
    else:
        st.info("No lag was chosen: the history has one visit, or this run has no auto-correlation.")
    _overall(inside, channel)


main()
