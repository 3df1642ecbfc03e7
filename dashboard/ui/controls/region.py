"""The choice of a region, on a map of check-ins that are not imported yet."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from poicore import PoicoreError, geo, text
from poicore.data.reading.region import FORM, Region
from ui import charts, maps, window
from ui.maps.viewport import Viewport

_SIDES_KM = (1, 2, 5, 10, 20, 30, 50, 75, 100, 200, 500, 1000, 2000, 5000)
_USUAL_KM = 50
_MOST_DOTS = 3_000
_HEIGHT = 300
_BOX = "#E11D8E"


def _cells(points: pd.DataFrame, degrees: float) -> pd.DataFrame:
    """The mean position and the number of the check-ins in each cell of a grid, busiest first."""
    sums = (points[["lat", "lon"]].mul(points["count"], axis=0)).assign(count=points["count"])
    sums = sums.groupby([points["lat"] // degrees, points["lon"] // degrees]).sum().reset_index(drop=True)
    cells = sums.assign(lat=sums["lat"] / sums["count"], lon=sums["lon"] / sums["count"])
    return cells.sort_values("count", ascending=False, kind="stable")


@st.cache_resource(max_entries=1, ttl=1800, show_spinner="Placing the check-ins…")
def _points(_positions: Callable[[], pd.DataFrame], source: str) -> tuple[pd.DataFrame, Viewport, pd.DataFrame]:
    """The distinct positions with their counts, a view of them all, and that view's dots."""
    points = _positions().value_counts().reset_index()
    if points.empty:
        raise PoicoreError("No row has usable coordinates, so there is no map. Check the columns.")
    # Stray coordinates, such as the poles, would shrink the rest.
    lat, lon = (
        np.quantile(points[axis], np.linspace(0.001, 0.999, 20), weights=points["count"], method="inverted_cdf")
        for axis in ("lat", "lon")
    )
    view = Viewport.fitting(lat, lon, (round(0.6 * window.whole_width()), _HEIGHT), margin=25)
    return points, view, _cells(points, 3 * view.degrees_a_pixel)


def _outline(region: Region) -> pd.DataFrame:
    west, south, east, north = region
    east += 360 * (east < west)
    return pd.DataFrame({"lon": [west, east, east, west], "lat": [south, south, north, north]})


def _map(name: str, view: Viewport, cells: pd.DataFrame, region: Region, move: Callable[[Any], None]) -> None:
    cells = cells.head(_MOST_DOTS)[::-1].assign(poi="")
    radii = 1.5 + 7 * np.sqrt(cells["count"] / cells["count"].max())
    tips = [text.counted(count, "check-in") for count in cells["count"]]
    layers = [
        maps.dots("checkins", view, cells, maps.rgb(charts.ACCENT, 150), radii, tips),
        maps.areas("region", [_outline(region).to_numpy().tolist()], None, maps.rgb(_BOX), 2),
    ]
    maps.draw(None, view, layers, name=name, on_click={"checkins": lambda dot: move(dot["at"])})


def choose_region(positions: Callable[[], pd.DataFrame], source: str, row: Any) -> Region:
    """Show the maps, with their controls in `row`. `source` identifies the check-ins."""
    points, whole, cells = _points(positions, source)
    typed, side = f"region-{source}", f"side-{source}"

    def move(at: Any) -> None:
        st.session_state[typed] = str(Region.around(at[1], at[0], st.session_state[side]))

    def resize() -> None:
        with suppress(PoicoreError):
            move(_outline(Region.of(st.session_state[typed])).mean().tolist())

    if typed not in st.session_state:
        extent = geo.extent_km(points["lat"].to_numpy(), points["lon"].to_numpy())
        st.session_state[side] = min(_SIDES_KM, key=lambda km: abs(km - min(extent / 2, _USUAL_KM)))
        move(cells.iloc[0][["lon", "lat"]].tolist())
    row.select_slider("Side of the square (km)", _SIDES_KM, key=side, on_change=resize, width=200)
    region = Region.of(row.text_input("West, south, east, north", key=typed, help=f"Write it as {FORM}.", width=280))
    count = points["count"][region.holds(points["lat"], points["lon"])].sum()
    st.markdown(
        f"**The box holds {count:,} of {text.counted(points['count'].sum(), 'check-in')}.** "
        "Click a dot on either map to move it there. Larger dots have more check-ins."
    )
    # With only its corners, a box that is wider than half the globe would be taken for the other half.
    south_west, _, north_east, _ = _outline(region).to_numpy()
    lon, lat = np.linspace(south_west, north_east, 5).T
    close = Viewport.fitting(lat, lon, (round(0.4 * window.whole_width()), _HEIGHT))
    nearby = _cells(points[close.holds(points, -_HEIGHT)], 5 * close.degrees_a_pixel)
    left, right = st.columns([60, 40])
    with left:
        _map("all", whole, cells, region, move)
    with right:
        _map("close", close, nearby, region, move)
    maps.show_legend(None, [(_BOX, "The region to import")], has_coast=False)
    return region
