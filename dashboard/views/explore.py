"""Explore: where and when people check in, with no model."""

import calendar
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import h3
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Dataset, text
from poicore.data import exploration
from poicore.data.dataset import with_distinct_labels
from poicore.figures.palette import HISTORY, Mark
from ui import basemap, case_map, charts, choosers, forms, maps, state, widgets, window
from ui.map_view import MapView
from ui.page import beside, download_csv, figures_row, grouped_digits, heading, md, section, table

_FLOW, _LISTED = "#D55E00", "#E11D8E"
_VISITS_DRAWN = 300


@st.cache_resource(max_entries=2, show_spinner="Indexing the check-ins…")
def _explorer(_dataset: Dataset, dataset_id: str) -> exploration.Explorer:
    return exploration.Explorer(_dataset)


def _filters(explorer: exploration.Explorer) -> tuple[exploration.Filters, int]:
    (first, last), dataset = explorer.days, explorer.dataset
    with st.sidebar:
        days = widgets.between(st.slider, "Dates", "days", first, last) if first < last else (first, last)
        hours = widgets.between(st.slider, "Local hours", "hours", 0, 24)
        weekdays = widgets.some_of(
            st.pills,
            "Weekdays",
            "weekdays",
            range(7),
            selection_mode="multi",
            format_func=calendar.day_abbr.__getitem__,
        )
        categories = (
            widgets.some_of(st.multiselect, "Categories", "categories", dataset.categories, placeholder="All")
            if len(dataset.categories)
            else []
        )
        resolution = widgets.plain(
            st.slider,
            "H3 resolution",
            "resolution",
            explorer.resolution,
            min_value=0,
            max_value=exploration.FINEST_RESOLUTION,
        )
    return exploration.Filters(days[0], days[1], hours, tuple(weekdays), tuple(categories)), resolution


def _density(explorer: exploration.Explorer, view: exploration.FilteredSummary, resolution: int) -> None:
    left, right = beside(70, 30)
    cells, flows, scale = view.cells, view.flows, charts.scale("blue")
    most, clicked = int(cells["checkins"].max()), cells[cells["cell"] == state.view().cell]
    listed, count = (clicked if len(clicked) else cells)[["cell", "checkins"]].iloc[0]
    with left:
        fills = maps.shades(np.log(cells["checkins"]) / np.log(most + 1), scale, 205)
        frame = MapView.of_cells(cells["cell"].tolist(), cells["checkins"], window.room(0.7, 520))
        ends = [flows[[f"lon_{end}", f"lat_{end}"]].set_axis(["lon", "lat"], axis=1) for end in "ab"]
        paths = [frame.positions(frame.places_at(arc.points)) for arc in maps.arcs(frame, ends[0], ends[1])]
        widths, tips = (
            0.8 + 3.5 * flows["moves"] / flows["moves"].max(),
            [text.counted(n, "move") for n in flows["moves"]],
        )
        outline = [np.fliplr(h3.cell_to_boundary(listed)).tolist()]
        layers = [
            maps.hexagons(cells["cell"], fills, [text.counted(count, "check-in") for count in cells["checkins"]]),
            maps.lines("flows", paths, maps.rgb(_FLOW, 170), "thickness", thickness=widths, tip=tips),
            # Two outlines, so that one shows on any fill.
            maps.areas("halo", outline, None, maps.rgb("land"), 6),
            maps.areas("listed", outline, None, maps.rgb(_LISTED), 3),
        ]
        legend: list[Any] = [(scale, f"1 to {text.counted(most, 'check-in')}, log scale")]
        legend += [(_FLOW, "The commonest moves")] * bool(len(flows))
        legend += [(_LISTED, "The clicked cell" if len(clicked) else "The busiest cell")]
        name = f"density {view.checkins} {resolution}"
        on_click = {"cells": lambda hexagon: state.choose(cell=hexagon["cell"])}
        maps.show(explorer.dataset, frame, layers, legend, name=name, faint_pois=False, on_click=on_click)
        left_out = (
            f" Left out as too quiet: {text.counted(view.cells_left_out, 'cell')}." if view.cells_left_out else ""
        )
        st.caption(
            "Hexagons count check-ins, and arcs count moves between cells one size larger. "
            f"Click a hexagon to list its places.{left_out}"
        )
    with right:
        section("In the clicked cell" if len(clicked) else "In the busiest cell")
        places = with_distinct_labels(explorer.places_in(listed, resolution, view))
        table(places[["place", "checkins"]].set_axis(["Place", "Check-ins"], axis=1), height=470)
        rest = count - places["checkins"].sum()
        st.caption(
            f"The outlined cell holds {text.counted(count, 'check-in')}"
            + (f", {rest:,} of them at places not listed." if rest else ".")
        )


def _rhythms(view: exploration.FilteredSummary) -> None:
    left, right = st.columns(2)
    with left:
        section("The week's rhythm")
        week = go.Heatmap(
            z=view.rhythm,
            y=list(calendar.day_abbr),
            colorscale=charts.scale("blue"),
            xgap=1,
            ygap=1,
            colorbar_thickness=10,
            hovertemplate="%{y} %{x}:00 · %{z:,}<extra></extra>",
        )
        charts.show(week, "rhythm", 260, yaxis_autorange="reversed", xaxis={"title": "Local hour", "dtick": 3})
        st.caption("Check-ins in each hour of the week. Quiet nights show that local time was read rightly.")
        if len(view.top_categories):
            section("Top categories")
            charts.bars(view.top_categories.index, view.top_categories.tolist(), "categories", "Check-ins")
    with right:
        section("Check-ins over time")
        days = go.Scatter(
            x=view.by_day.index,
            y=view.by_day,
            fill="tozeroy",
            mode="lines",
            line={"shape": "hvh", "width": 1, "color": charts.ACCENT},
        )
        charts.show(days, "days", 260, yaxis={"title": "Check-ins a day", **charts.counting(view.by_day.max())})
        st.caption(
            f"Gaps in collection fall to zero. Days with none: {(view.by_day == 0).sum():,} of {len(view.by_day):,}."
        )
    with right if len(view.top_categories) else st.container():
        section("Top places")
        charts.bars(
            with_distinct_labels(view.top_places)["place"].tolist(),
            view.top_places["checkins"].tolist(),
            "places",
            "Check-ins",
        )


def _distributions(view: exploration.FilteredSummary) -> None:
    section("Distributions")
    for column, (title, found) in zip(st.columns(4), view.distributions.items(), strict=True):
        with column:
            steps = go.Scatter(
                x=found.edges,
                y=[*found.counts, 0],
                fill="tozeroy",
                mode="lines",
                line={"shape": "hv", "width": 1, "color": charts.ACCENT},
            )
            charts.show(steps, title, 210, xaxis={"type": "log", "title": title, "dtick": 1, "tickformat": "~g"})
            st.caption(
                f"Median {found.median:,.1f}".removesuffix(".0") if len(found.counts) else "None under these filters"
            )
    st.caption(
        "Lengths and radii count users, and jumps and gaps count moves. The first bin holds everything below it. "
        "The radius of gyration is how far a user's check-ins lie from their centre."
    )


def _everyone(dataset: Dataset) -> None:
    explorer = _explorer(dataset, dataset.id)
    filters, resolution = _filters(explorer)
    view = explorer.summarise(filters, resolution)
    if not view.checkins:
        st.info("No check-in passes these filters. Widen them in the sidebar.")
        return
    figures_row({"Check-ins": view.checkins, "Users": view.users, "Places": int(np.count_nonzero(view.poi_visits))})
    _density(explorer, view, resolution)
    _rhythms(view)
    _distributions(view)


def _one_user(dataset: Dataset) -> None:
    user = state.view().user
    if user not in dataset.users:
        if user is not None:
            st.warning(f"There is no user {md(user)} in this dataset.")
        lengths = np.diff(dataset.user_start)
        user = dataset.users[np.argsort(lengths, kind="stable")[len(lengths) * 3 // 4]]
    choosers.choose_user(dataset, str(user), st.sidebar)
    visits = exploration.trajectory(dataset, str(user))
    first, last = (
        time.floor("min").to_pydatetime()
        for time in (visits["local_time"].min(), visits["local_time"].max() + pd.Timedelta(minutes=1))
    )
    span = widgets.between(
        st.slider,
        "Local time",
        "span",
        first,
        last,
        step=timedelta(hours=1),
        format="D MMM YYYY HH:mm",
        on_change=lambda span: state.choose(user=user, span=span),
    )
    within = visits[visits["local_time"].between(*span)]
    if within.empty:
        st.info("This user has no check-in in that time.")
        return
    shown, scale = with_distinct_labels(within.tail(_VISITS_DRAWN)), charts.scale("blue")[1:]
    left, right = beside(60, 40)
    with left:
        view, notes = case_map.view_around(shown, window.room(0.6, 480))
        counts = shown.groupby("poi")["poi"].transform("size")
        discs = maps.dots(
            "visits",
            view,
            shown,
            maps.shades(np.linspace(0, 1, len(shown)), scale, 235),
            3.5 + 1.6 * np.sqrt(counts),
            case_map.visit_tips(shown),
        )
        layers = [maps.lines("route", [view.positions(shown)], maps.rgb("route", 80), 1.2), discs]
        maps.show(
            dataset,
            view,
            layers,
            [(scale, "Earlier to later"), (Mark(HISTORY.colour, "circle"), "Larger: more visits")],
            name="user",
        )
        drawn = (
            f"The latest {len(shown):,} of {len(within):,} check-ins"
            if len(shown) < len(within)
            else text.counted(len(shown), "check-in")
        )
        st.caption(" ".join([f"{drawn}, joined in order.", *notes]))
    with right:
        listing = shown[["step", "local_time", "place"]].set_axis(["Step", "Local time", "Place"], axis=1)[::-1]
        table(
            listing,
            height=425,
            column_config={"Local time": st.column_config.DatetimeColumn(format="ddd D MMM YYYY HH:mm")},
        )
        if st.button("Predict the latest of these", icon=":material/location_on:"):
            state.go_to("predict", user=user, step=int(shown["step"].iat[-1]), span=state.view().span)


def _protocols(dataset: Dataset) -> None:
    split = forms.choose_split(dataset)
    section("Step by step")
    stages = pd.DataFrame(map(asdict, split.assignment.stages)).set_axis(["Step", "Check-ins", "Users", "POIs"], axis=1)
    table(stages, column_config=grouped_digits("Check-ins", "Users", "POIs"))
    section("For the paper")
    statistics = exploration.paper_statistics(split)
    table(statistics, column_config=grouped_digits("Check-ins", "Users", "POIs"))
    st.caption("What is left after the filters. Density is the share of user and POI pairs that have a visit.")
    download_csv("Statistics", lambda: statistics, "statistics")


def main() -> None:
    heading("Explore", "Where and when do people check in?")
    if (dataset := choosers.choose_dataset()) is not None:
        parts = {"Everyone": _everyone, "One user": _one_user, "What a protocol keeps": _protocols}
        parts[widgets.one_of(st.segmented_control, "View", "explore_view", parts, label_visibility="collapsed")](
            dataset
        )
        basemap.choose()


main()
