"""Explore: where and when people check in, with no model."""

import calendar
from dataclasses import asdict
from datetime import date, timedelta
from typing import Annotated, Any

import h3
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from pydantic import Field, NaiveDatetime

from poicore import Dataset, text
from poicore.data import exploration
from poicore.data.dataset import with_distinct_labels
from poicore.figures.palette import HISTORY, Mark
from ui import charts, maps, state, window
from ui.choice import Choice, Names
from ui.controls import case_selector, forms, run_selector, widgets
from ui.maps import basemap, case_map
from ui.maps.viewport import Viewport
from ui.page import beside, download, grouped_digits, heading, md, metrics_row, section, table
from ui.selection import DATASET, USER

_Hour = Annotated[int, Field(ge=0, le=24)]
_VIEW = Choice("explore_view", str)
_DAYS = Choice("days", tuple[date, date], owner=DATASET)
_HOURS = Choice("hours", tuple[_Hour, _Hour], (0, 24))
_WEEKDAYS = Choice("weekdays", tuple[int, ...], ())
_CATEGORIES = Choice("categories", Names, (), DATASET)
_RESOLUTION = Choice("resolution", int, owner=DATASET, limits=(0, exploration.FINEST_RESOLUTION))
_CELL = Choice("cell", str, owner=_RESOLUTION)
_SPAN = Choice("span", tuple[NaiveDatetime, NaiveDatetime], owner=USER)
_FLOW = "#D55E00"
_LISTED = "#E11D8E"
_VISITS_DRAWN = 300


@st.cache_resource(max_entries=2, show_spinner="Indexing the check-ins…")
def _explorer(_dataset: Dataset, dataset_id: str) -> exploration.Explorer:
    return exploration.Explorer(_dataset)


def _filters(explorer: exploration.Explorer) -> tuple[exploration.Filters, int]:
    first, last = explorer.days
    known = {name: text.legible(name) for name in explorer.dataset.categories}
    with st.sidebar:
        days = widgets.between("Dates", _DAYS, first, last) if first < last else (first, last)
        hours = widgets.between("Local hours", _HOURS, 0, 24)
        weekdays = widgets.some_of("Weekdays", _WEEKDAYS, dict(enumerate(calendar.day_abbr)), pills=True)
        categories = widgets.some_of("Categories", _CATEGORIES, known, placeholder="All") if known else []
        resolution = widgets.plain(st.slider, "H3 resolution", _RESOLUTION, explorer.resolution)
    return exploration.Filters(days[0], days[1], hours, tuple(weekdays), tuple(categories)), resolution


def _density(explorer: exploration.Explorer, view: exploration.FilteredSummary, resolution: int) -> None:
    left, right = beside(70, 30)
    cells = view.cells
    flows = view.flows
    scale = charts.colour_scale("blue")
    most = int(cells["checkins"].max())
    clicked = cells[cells["cell"] == _CELL.value]
    listed, count = (clicked if len(clicked) else cells)[["cell", "checkins"]].iloc[0]
    with left:
        fills = maps.shades(np.log(cells["checkins"]) / np.log(most + 1), scale, 205)
        frame = Viewport.of_cells(cells["cell"].tolist(), cells["checkins"], window.map_size(0.7, 520))
        ends = [flows[[f"lon_{end}", f"lat_{end}"]].set_axis(["lon", "lat"], axis=1) for end in "ab"]
        paths = [frame.positions(frame.places_at(arc.points)) for arc in maps.arcs(frame, ends[0], ends[1])]
        widths = 0.8 + 3.5 * flows["moves"] / flows["moves"].max()
        tips = [text.counted(count, "transition") for count in flows["moves"]]
        outline = [np.fliplr(h3.cell_to_boundary(listed)).tolist()]
        layers = [
            maps.hexagons(cells["cell"], fills, [text.counted(count, "check-in") for count in cells["checkins"]]),
            maps.lines("flows", paths, maps.rgb(_FLOW, 170), "thickness", thickness=widths, tip=tips),
            # Two outlines, so that one shows on any fill.
            maps.areas("halo", outline, None, maps.rgb("land"), 6),
            maps.areas("listed", outline, None, maps.rgb(_LISTED), 3),
        ]
        legend: list[Any] = [(scale, f"1 to {text.counted(most, 'check-in')}, log scale")]
        legend += [(_FLOW, "Most frequent transitions")] if len(flows) else []
        legend += [(_LISTED, "The clicked cell" if len(clicked) else "The busiest cell")]
        name = f"density {view.checkins} {resolution}"
        on_click = {"cells": lambda hexagon: _CELL.set(hexagon["cell"])}
        maps.show(explorer.dataset, frame, layers, legend, name=name, faint_pois=False, on_click=on_click)
        left_out = (
            f" Not drawn: {text.counted(view.cells_left_out, 'rarely visited cell')}." if view.cells_left_out else ""
        )
        st.caption(
            "Hexagons count check-ins, and arcs count transitions between cells of the next coarser resolution. "
            f"Click a hexagon to list its POIs.{left_out}"
        )
    with right:
        section("In the clicked cell" if len(clicked) else "In the busiest cell")
        places = with_distinct_labels(explorer.places_in(listed, resolution, view))
        table(places[["place", "checkins"]].set_axis(["POI", "Check-ins"], axis=1), height=470)
        rest = count - places["checkins"].sum()
        st.caption(
            f"The outlined cell holds {text.counted(count, 'check-in')}"
            + (f", {rest:,} of them at POIs that are not listed." if rest else ".")
        )


def _rhythms(view: exploration.FilteredSummary) -> None:
    left, right = st.columns(2)
    with left:
        section("Weekly pattern")
        week = go.Heatmap(
            z=view.rhythm,
            y=list(calendar.day_abbr),
            colorscale=charts.colour_scale("blue"),
            xgap=1,
            ygap=1,
            colorbar_thickness=10,
            hovertemplate="%{y} %{x}:00 · %{z:,}<extra></extra>",
        )
        charts.show(week, "rhythm", 260, yaxis_autorange="reversed", xaxis={"title": "Local hour", "dtick": 3})
        st.caption("Check-ins per hour. Nights are quiet if local times are correct.")
        if len(view.top_categories):
            section("Top categories")
            charts.bars(view.top_categories.index, view.top_categories.tolist(), "categories", "Check-ins")
    with right:
        section("Check-ins over time")
        days = charts.line(
            view.by_day.index, view.by_day, charts.ACCENT, fill="tozeroy", line_shape="hvh", line_width=1
        )
        charts.show(days, "days", 260, yaxis={"title": "Check-ins per day", **charts.whole_ticks(view.by_day.max())})
        st.caption(f"Days with no check-ins: {(view.by_day == 0).sum():,} of {len(view.by_day):,}.")
    with right if len(view.top_categories) else st.container():
        section("Top POIs")
        top = with_distinct_labels(view.top_places)
        charts.bars(top["place"].tolist(), top["checkins"].tolist(), "pois", "Check-ins")


def _distributions(view: exploration.FilteredSummary) -> None:
    section("Distributions")
    for column, (title, found) in zip(st.columns(4), view.distributions.items(), strict=True):
        with column:
            steps = charts.line(
                found.edges, [*found.counts, 0], charts.ACCENT, fill="tozeroy", line_shape="hv", line_width=1
            )
            charts.show(steps, title, 210, xaxis=charts.log_axis(title))
            st.caption(
                f"Median {found.median:,.1f}".removesuffix(".0") if len(found.counts) else "None under these filters"
            )
    st.caption(
        "Lengths and radii are per user, and distances and gaps are per transition. The first bin includes smaller "
        "values. The radius of gyration is how far a user's check-ins lie from their centre."
    )


def _everyone(dataset: Dataset) -> None:
    explorer = _explorer(dataset, dataset.id)
    filters, resolution = _filters(explorer)
    view = explorer.summarise(filters, resolution)
    if not view.checkins:
        st.info("No check-in passes these filters. Widen them in the sidebar.")
        return
    metrics_row({"Check-ins": view.checkins, "Users": view.users, "POIs": int(np.count_nonzero(view.poi_visits))})
    _density(explorer, view, resolution)
    _rhythms(view)
    _distributions(view)


def _one_user(dataset: Dataset) -> None:
    user = USER.value
    if user not in dataset.users:
        if user is not None:
            st.warning(f"There is no user {md(user)} in this dataset.")
        lengths = np.diff(dataset.user_start)
        user = dataset.users[np.argsort(lengths, kind="stable")[len(lengths) * 3 // 4]]
    case_selector.choose_user(dataset, str(user))
    visits = exploration.trajectory(dataset, str(user))
    first = visits["local_time"].min().floor("min").to_pydatetime()
    last = visits["local_time"].max().floor("min").to_pydatetime() + timedelta(minutes=1)
    style: dict[str, Any] = {"step": timedelta(hours=1), "format": "D MMM YYYY HH:mm"}
    span = widgets.between(
        "Local time", _SPAN, first, last, on_change=lambda span: state.choose(user=user, span=span), **style
    )
    within = visits[visits["local_time"].between(*span)]
    if within.empty:
        st.info("This user has no check-in in that time.")
        return
    shown = with_distinct_labels(within.tail(_VISITS_DRAWN))
    left, right = beside(60, 40)
    with left:
        view, hint = case_map.view_around(shown, window.map_size(0.6, 480))
        scale = charts.colour_scale("blue")[1:]
        colours = maps.shades(np.linspace(0, 1, len(shown)), scale, 235)
        radii = 3.5 + 1.6 * np.sqrt(shown.groupby("poi")["poi"].transform("size"))
        layers = [
            maps.lines("route", [view.positions(shown)], maps.rgb("route", 80), 1.2),
            maps.dots("visits", view, shown, colours, radii, case_map.visit_tips(shown)),
        ]
        legend: list[Any] = [(scale, "Earlier to later"), (Mark(HISTORY.colour, "circle"), "Larger: more check-ins")]
        latest = f"The latest {len(shown):,} of " if len(shown) < len(within) else ""
        caption = f"{latest}{text.counted(len(within), 'check-in')}, joined in order. {hint}"
        maps.show(dataset, view, layers, legend, caption, name="user")
    with right:
        listing = shown[["step", "local_time", "place"]].set_axis(["Step", "Local time", "POI"], axis=1)[::-1]
        times = st.column_config.DatetimeColumn(format="ddd D MMM YYYY HH:mm")
        table(listing, height=425, column_config={"Local time": times})
        if st.button("Predict the latest of these", icon=":material/location_on:"):
            state.go_to("predict", user=user, step=int(shown["step"].iat[-1]), span=_SPAN.value)


def _protocols(dataset: Dataset) -> None:
    split = forms.choose_split(dataset)
    section("Step by step")
    stages = pd.DataFrame(map(asdict, split.assignment.stages)).set_axis(["Step", "Check-ins", "Users", "POIs"], axis=1)
    table(stages, column_config=grouped_digits("Check-ins", "Users", "POIs"))
    section("For the paper")
    statistics = exploration.paper_statistics(split)
    table(statistics, column_config=grouped_digits("Check-ins", "Users", "POIs"))
    st.caption("What is left after the filters. Density is the share of user and POI pairs that have a check-in.")
    download("Statistics", text.csv_bytes(statistics), "statistics.csv")


def main() -> None:
    heading("Explore", "Where and when do people check in?")
    if (dataset := run_selector.choose_dataset()) is not None:
        views = {"Everyone": _everyone, "One user": _one_user, "What a protocol keeps": _protocols}
        views[widgets.segments("View", _VIEW, list(views))](dataset)
        basemap.choose()


if __name__ == "__main__":
    main()
