"""Maps. Everything that reaches pydeck goes through here."""

import base64
import html
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import h3
import numpy as np
import pandas as pd
import pydeck as pdk
import streamlit as st
from plotly.colors import hex_to_rgb, make_colorscale, sample_colorscale, unlabel_rgb
from pydeck.bindings.json_tools import default_serialize

from poicore import Dataset, PoicoreError, geo, text
from poicore.figures import coastline
from poicore.figures.palette import Mark
from ui import state, symbols, widgets
from ui.state import ASSETS

_BASEMAPS = ("Streamlit's default", "OpenFreeMap", "None")
_MOST_DOTS = 5_000
_STYLES = json.loads((ASSETS / "basemaps.json").read_text(encoding="utf-8"))
_WORLD_PIXELS, _CLOSEST_ZOOM, _PRESENTATION = 512, 15.0, (1200, 700)


def choose_basemap() -> None:
    widgets.one_of(st.sidebar.selectbox, "Basemap", "basemap", _BASEMAPS, help="None needs no network.")


def theme() -> str:
    return "light" if state.view().presenting else state.theme()


def colour_of(name: str) -> str:
    """The theme's colour of that name. One that is given in hexadecimal stays."""
    return _STYLES["offline"][theme()].get(name, name)


def rgb(colour: str, alpha: int = 255) -> list[int]:
    return [*hex_to_rgb(colour_of(colour)), alpha]


def shades(values: Any, scale: Sequence[str], alpha: int = 200) -> list[list[int]]:
    """Colours for values from 0 to 1."""
    steps = [[*map(int, unlabel_rgb(colour)), alpha] for colour in sample_colorscale(make_colorscale(list(scale)), 64)]
    return [steps[step] for step in np.round(np.clip(np.nan_to_num(values), 0, 1) * 63).astype(int)]


def _mercator(lat: Any, lon: Any) -> np.ndarray:
    """On a world of side 1, with y up."""
    return np.column_stack([np.asarray(lon) / 360, np.arcsinh(np.tan(np.radians(np.clip(lat, -85, 85)))) / (2 * np.pi)])


def _degrees(point: np.ndarray) -> tuple[float, float]:
    return float(np.degrees(np.arctan(np.sinh(2 * np.pi * point[1])))), float(point[0] * 360)


@dataclass(frozen=True)
class View:
    lat: float
    lon: float
    zoom: float
    width: int
    height: int

    @classmethod
    def fitting(cls, lat: Any, lon: Any, width: int = 620, height: int = 480, margin: int = 45) -> "View":
        """`width` is a guess at the narrowest that the map will be: the server is not told."""
        width, height = _PRESENTATION if state.view().presenting else (width, height)
        lon = np.asarray(lon, float)
        turned = geo.unwrap(lon, 180)
        points = _mercator(lat, turned if np.ptp(turned) < 180 < np.ptp(lon) else lon)
        room = (np.array([width, height]) - 2 * margin) / np.maximum(np.ptp(points, axis=0), 1e-12)
        zoom = float(np.clip(np.log2(room.min() / _WORLD_PIXELS), 0, _CLOSEST_ZOOM))
        middle_lat, middle_lon = _degrees((points.min(axis=0) + points.max(axis=0)) / 2)
        return cls(middle_lat, float(geo.unwrap(middle_lon, 0)), zoom, width, height)

    def positions(self, places: pd.DataFrame) -> list[list[float]]:
        return np.column_stack([geo.unwrap(places["lon"], self.lon), places["lat"]]).round(6).tolist()

    def pixels(self, places: pd.DataFrame) -> np.ndarray:
        """From the map's middle, with y up."""
        points = _mercator(places["lat"].to_numpy(), geo.unwrap(places["lon"], self.lon))
        return (points - _mercator([self.lat], [self.lon])) * _WORLD_PIXELS * 2**self.zoom

    def surroundings(self) -> tuple[float, float, float, float]:
        """West, south, east and north of what a wide window, or a little panning, would show."""
        middle, reach = _mercator([self.lat], [self.lon])[0], np.array([1100, 800]) / (_WORLD_PIXELS * 2**self.zoom)
        (south, west), (north, east) = (
            _degrees(middle - np.minimum(reach, 0.75)),
            _degrees(middle + np.minimum(reach, 0.75)),
        )
        return west, south, east, north


def _inert(value: Any) -> Any:
    # deck.gl evaluates text that starts with @@.
    return f"\u2060{value}" if isinstance(value, str) and value.startswith("@@") else value


def layer(kind: str, name: str, columns: Mapping[str, Any], **properties: Any) -> pdk.Layer:
    """A layer from columns. With a `tip` column, it answers to the pointer."""
    plain = [values.tolist() if hasattr(values, "tolist") else values for values in columns.values()]
    rows = [dict(zip(columns, map(_inert, row), strict=True)) for row in zip(*plain, strict=True)]
    # deck.gl hands a layer the state of the last one with its id, and draws nothing if that was of another kind.
    return pdk.Layer(kind, rows, id=f"{name}:{kind}", pickable="tip" in columns, **properties)


def dots(name: str, view: View, places: pd.DataFrame, colour: Any, radius: Any, tips: Any = None) -> pdk.Layer:
    """`colour` and `radius`, in pixels, are one for all or one for each."""
    columns: dict[str, Any] = {"at": view.positions(places)}
    if tips is not None:
        columns |= {"tip": tips, "poi": places["poi"]}
    if np.ndim(colour) == 2:
        columns["colour"], colour = colour, "colour"
    if np.ndim(radius):
        columns["radius"], radius = radius, "radius"
    return layer(
        "ScatterplotLayer",
        name,
        columns,
        get_position="at",
        get_fill_color=colour,
        get_radius=radius,
        radius_units="'pixels'",
    )


def lines(name: str, paths: Sequence[Any], colour: list[int], width: float) -> pdk.Layer:
    style = {
        "get_color": colour,
        "get_width": width,
        "width_units": "'pixels'",
        "cap_rounded": True,
        "joint_rounded": True,
    }
    return layer("PathLayer", name, {"path": paths}, get_path="path", **style)


def areas(name: str, outlines: Sequence[Any], fills: Any, edge: list[int], width: float, **columns: Any) -> pdk.Layer:
    """Polygons, with one fill for each. With no fills, only their edges."""
    columns = {"outline": outlines, **columns} | ({} if fills is None else {"fill": fills})
    style = {
        "get_line_color": edge,
        "get_line_width": width,
        "line_width_units": "'pixels'",
        "filled": fills is not None,
    }
    return layer(
        "PolygonLayer", name, columns, get_polygon="outline", get_fill_color="fill", stroked=width > 0, **style
    )


def hexagons(cells: Sequence[str], fills: Any, tips: Any) -> pdk.Layer:
    columns = {"cell": cells, "fill": fills, "tip": tips}
    return layer(
        "H3HexagonLayer",
        "cells",
        columns,
        get_hexagon="cell",
        get_fill_color="fill",
        extruded=False,
        stroked=False,
        coverage=0.94,
    )


def view_of_cells(cells: Sequence[str], weights: Any, width: int, height: int) -> View:
    """Fits the cells that hold all but the outermost hundredths of the weight."""
    lat, lon = np.array([h3.cell_to_latlng(cell) for cell in cells]).T
    core = np.ones(len(lat), bool)
    for axis in (lat, lon):
        low, high = np.quantile(axis, [0.015, 0.985], weights=weights, method="inverted_cdf")
        core &= (axis >= low) & (axis <= high)
    corners = np.concatenate([h3.cell_to_boundary(cell) for cell in np.asarray(cells)[core][:500]])
    return View.fitting(np.r_[lat[core], corners[:, 0]], np.r_[lon[core], corners[:, 1]], width, height, margin=12)


def places_near(dataset: Dataset, view: View, among: np.ndarray | None = None) -> pd.DataFrame:
    west, south, east, north = view.surroundings()
    lon = geo.unwrap(dataset.lon, view.lon)
    near = np.flatnonzero((dataset.lat > south) & (dataset.lat < north) & (lon > west) & (lon < east))
    near = near if among is None else np.intersect1d(near, among)
    return dataset.places(near[:: len(near) // (_MOST_DOTS + 1) + 1])


def prepare_coast(dataset: Dataset) -> None:
    """Start on the coastline before a map asks for it."""
    if coastline.is_installed():
        with suppress(PoicoreError):
            coastline.coastline_task(state.store(), dataset).advance()


def _land(dataset: Dataset, view: View) -> list[Any] | None:
    if not coastline.is_installed():
        return None
    try:
        task, detail = coastline.coastline_task(state.store(), dataset), 0.4 * 360 / (_WORLD_PIXELS * 2**view.zoom)
        land = coastline.land_in(task, view.surroundings(), detail, wait=False)
    except PoicoreError:
        return None
    rings = [[shape.exterior, *shape.interiors] for shape in land or []]
    return None if land is None else [[np.round(ring.coords, 5).tolist() for ring in shape] for shape in rings]


def _ground(dataset: Dataset, view: View) -> tuple[dict[str, Any], list[pdk.Layer], bool]:
    """The basemap, the layers that keep the map legible if its tiles never come, and whether those hold a coast."""
    choice, land = state.view().basemap, _land(dataset, view)
    if choice != "None":
        # Only the browser knows whether tiles arrive, so the coast is a line that can lie over them.
        layers = [areas("shore", land, None, rgb("shore"), 1)] if land else []
        if choice == "OpenFreeMap":
            return {"map_provider": None, "map_style": _STYLES[choice][theme()]}, layers, bool(land)
        return {"map_style": "light" if state.view().presenting else None}, layers, bool(land)
    paint = {"background-color": _STYLES["offline"][theme()]["land" if land is None else "water"]}
    style = json.dumps(
        {"version": 8, "sources": {}, "layers": [{"id": "ground", "type": "background", "paint": paint}]}
    )
    layers = [areas("land", land, [rgb("land")] * len(land), rgb("shore"), 0.8)] if land else []
    url = f"data:application/json;base64,{base64.b64encode(style.encode()).decode()}"
    return {"map_provider": None, "map_style": url}, layers, bool(land)


class _Deck(pdk.Deck):
    def to_json(self) -> str:
        # pydeck indents, which takes Python's slow encoder and triples the size.
        return json.dumps(self, default=default_serialize, separators=(",", ":"))


def show(
    dataset: Dataset,
    view: View,
    layers: Sequence[pdk.Layer],
    legend: Sequence[tuple[Mark | Sequence[str] | str, str]],
    *,
    name: str,
    faint_pois: bool = True,
    on_click: Mapping[str, Callable[[dict[str, Any]], None]] | None = None,
) -> None:
    """Draw a map and its legend. `on_click` has, for a layer's name, what to do with an object clicked in it."""
    basemap, ground, has_coast = _ground(dataset, view)
    if faint_pois:
        ground.append(dots("pois", view, places_near(dataset, view), rgb("dots", 120), 1.6))
    start = pdk.ViewState(latitude=view.lat, longitude=view.lon, zoom=view.zoom)
    deck = _Deck([*ground, *layers], initial_view_state=start, tooltip={"text": "{tip}"}, **basemap)
    # A new key for a new view: otherwise half of the old view, and a stale selection, would stay.
    key = widgets.key_of("map", name, view, basemap)

    def clicked() -> None:
        for drawn, rows in st.session_state[key]["selection"]["objects"].items():
            if rows and on_click and (action := on_click.get(drawn.partition(":")[0])):
                action(rows[0])

    st.pydeck_chart(deck, height=view.height, key=key, on_select=clicked if on_click else "ignore")
    entries = [f"{symbols.swatch(symbol)} {html.escape(words)}" for symbol, words in legend]
    entries += text.that_hold(
        {"<i>Simulated data</i>": dataset.simulated, f"<small>Coast {coastline.CREDIT}</small>": has_coast}
    )
    spans = "".join(f'<span style="white-space:nowrap">{entry}</span>' for entry in entries)
    # The colour shows only where no basemap covers it.
    backing = f"<style>#deckgl-wrapper {{background: {_STYLES['offline'][theme()]['land']}}}</style>"
    st.html(
        backing
        + f'<div style="display:flex;flex-wrap:wrap;gap:2px 16px;font-size:.87rem;margin-top:-8px">{spans}</div>'
    )
