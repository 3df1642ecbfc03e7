"""Explore: where and when people check in, with no model."""

import calendar
from dataclasses import asdict
from datetime import timedelta

import h3
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Dataset
from poicore.data import explore
from poicore.figures.palette import HISTORY, Mark
from ui import case_map, charts, choosers, forms, maps, state, widgets
from ui.page import download_csv, figures_row, grouped_digits, heading, md, section, table

_FLOW = "#D55E00"
_VISITS_DRAWN = 300


@st.cache_resource(max_entries=2, show_spinner="Indexing the check-ins…")
def _explorer(_dataset: Dataset, dataset_id: str) -> explore.Explorer:
    return explore.Explorer(_dataset)


def _filters(explorer: explore.Explorer) -> tuple[explore.Filters, int]:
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
            max_value=explore.FINEST_RESOLUTION,
        )
    return explore.Filters(days[0], days[1], hours, tuple(weekdays), tuple(categories)), resolution


def _density(explorer: explore.Explorer, view: explore.View, resolution: int) -> None:
    left, right = st.columns([7, 3])
    cells, flows, scale = view.cells, view.flows, charts.scale("blue", maps.theme())
    most, clicked = int(cells["checkins"].max()), cells[cells["cell"] == state.view().cell]
    listed, count = (clicked if len(clicked) else cells)[["cell", "checkins"]].iloc[0]
    with left:
        fills = maps.shades(np.log(cells["checkins"]) / np.log(most + 1), scale, 205)
        ends = {end: flows[[f"lon_{end}", f"lat_{end}"]].to_numpy() for end in "ab"}
        arcs = ends | {
            "width": 0.5 + 4 * flows["moves"] / flows["moves"].max(),
            "tip": [f"{n:,} moves" for n in flows["moves"]],
        }
        style = {f"get_{end}_color": maps.rgb(_FLOW, 200) for end in ("source", "target")}
        layers = [
            maps.hexagons(cells["cell"], fills, [f"{count:,} check-ins" for count in cells["checkins"]]),
            maps.areas("listed", [np.fliplr(h3.cell_to_boundary(listed)).tolist()], None, maps.rgb("ink"), 2),
            maps.layer(
                "ArcLayer",
                "flows",
                arcs,
                get_source_position="a",
                get_target_position="b",
                get_width="width",
                get_height=0.3,
                get_tilt=70,
                **style,
            ),
        ]
        frame = maps.view_of_cells(cells["cell"].tolist(), cells["checkins"], 700, 520)
        legend = [(scale, f"1 to {most:,} check-ins, log scale"), (_FLOW, f"The {len(flows)} commonest moves")]
        name = f"density {view.checkins} {resolution}"
        on_click = {"cells": lambda hexagon: state.choose(cell=hexagon["cell"])}
        maps.show(explorer.dataset, frame, layers, legend, name=name, faint_pois=False, on_click=on_click)
        left_out = f" The {view.cells_left_out:,} quietest cells are left out." if view.cells_left_out else ""
        st.caption(
            "Hexagons count check-ins, and arcs count moves between cells one size larger. "
            f"Click a hexagon to list its places.{left_out}"
        )
    with right:
        section("In the clicked cell" if len(clicked) else "In the busiest cell")
        places = explorer.places_in(listed, resolution, view)
        table(places[["place", "checkins"]].set_axis(["Place", "Check-ins"], axis=1), height=470)
        rest = count - places["checkins"].sum()
        st.caption(
            f"The outlined cell holds {count:,} check-ins"
            + (f", {rest:,} of them at places not listed." if rest else ".")
        )


def _rhythms(view: explore.View) -> None:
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
            f"Gaps in collection fall to zero: {(view.by_day == 0).sum():,} of {len(view.by_day):,} days have none."
        )
    with right if len(view.top_categories) else st.container():
        section("Top places")
        charts.bars(view.top_places["place"].tolist(), view.top_places["checkins"].tolist(), "places", "Check-ins")


def _distributions(view: explore.View) -> None:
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
    view = explorer.view(filters, resolution)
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
    visits = explore.trajectory(dataset, str(user))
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
    shown, scale = within.tail(_VISITS_DRAWN), charts.scale("blue", maps.theme())[1:]
    left, right = st.columns([6, 4])
    with left:
        view, notes = case_map.view_around(shown, 600, 480)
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
            else f"{len(shown):,} check-ins"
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
    statistics = explore.paper_statistics(split)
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
        maps.choose_basemap()


main()
