"""Map layers, and the functions that draw them. Everything that reaches pydeck goes through here."""

import html
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pydeck as pdk
import shapely
import streamlit as st
from plotly.colors import hex_to_rgb, make_colorscale, sample_colorscale, unlabel_rgb
from pydeck.bindings.json_tools import default_serialize

from poicore import Dataset, geo, text
from poicore.figures import map_layout
from ui.controls import widgets
from ui.maps import basemap, symbols
from ui.maps.basemap import colour_of
from ui.maps.viewport import Viewport

Legend = Sequence[tuple[symbols.Symbol, str]]
Clicks = Mapping[str, Callable[[dict[str, Any]], None]]
_MOST_DOTS = 5_000
# pydeck reads an unquoted string as an expression.
_PIXELS = "'pixels'"
_SCALE_CORNER = np.array([12, 12])
_LONGEST_SCALE = 90


def rgb(colour: str, alpha: int = 255) -> list[int]:
    return [*hex_to_rgb(colour_of(colour)), alpha]


def shades(values: Any, scale: Sequence[str], alpha: int = 200) -> list[list[int]]:
    """Colours for values from 0 to 1."""
    steps = [[*map(int, unlabel_rgb(colour)), alpha] for colour in sample_colorscale(make_colorscale(list(scale)), 64)]
    return [steps[step] for step in np.round(np.clip(np.nan_to_num(values), 0, 1) * 63).astype(int)]


def _inert(value: Any) -> Any:
    # deck.gl evaluates text that starts with @@.
    return f"\u2060{value}" if isinstance(value, str) and value.startswith("@@") else value


def layer(kind: str, name: str, columns: Mapping[str, Any], **properties: Any) -> pdk.Layer:
    """A layer from columns. With a `tip` column, it responds to the pointer."""
    plain = [values.tolist() if hasattr(values, "tolist") else values for values in columns.values()]
    rows = [dict(zip(columns, map(_inert, row), strict=True)) for row in zip(*plain, strict=True)]
    # deck.gl hands a layer the state of the last one with its id, and draws nothing if that was of another kind.
    return pdk.Layer(kind, rows, id=f"{name}:{kind}", pickable="tip" in columns, **properties)


def dots(name: str, view: Viewport, places: pd.DataFrame, colour: Any, radius: Any, tips: Any = None) -> pdk.Layer:
    """A layer of discs. `colour` and `radius`, in pixels, are either single values or one for each disc."""
    columns: dict[str, Any] = {"at": view.positions(places)}
    if tips is not None:
        columns |= {"tip": tips, "poi": places["poi"]}
    if np.ndim(colour) == 2:
        columns["colour"] = colour
        colour = "colour"
    if np.ndim(radius):
        columns["radius"] = radius
        radius = "radius"
    style = {"get_fill_color": colour, "get_radius": radius, "radius_units": _PIXELS}
    return layer("ScatterplotLayer", name, columns, get_position="at", **style)


def lines(name: str, paths: Sequence[Any], colour: list[int], width: float | str, **columns: Any) -> pdk.Layer:
    """A layer of paths. `width`, in pixels, may name one of the columns."""
    style = {"get_color": colour, "get_width": width, "width_units": _PIXELS, "cap_rounded": True}
    return layer("PathLayer", name, {"path": paths, **columns}, get_path="path", joint_rounded=True, **style)


def areas(name: str, outlines: Sequence[Any], fills: Any, edge: list[int], width: float, **columns: Any) -> pdk.Layer:
    """A layer of polygons, with one fill for each. With no fills, only their edges are drawn."""
    columns = {"outline": outlines, **columns} | ({} if fills is None else {"fill": fills})
    edges = {"get_line_color": edge, "get_line_width": width, "line_width_units": _PIXELS, "stroked": width > 0}
    filling = {"filled": False} if fills is None else {"get_fill_color": "fill"}
    return layer("PolygonLayer", name, columns, get_polygon="outline", **edges, **filling)


def hexagons(cells: Sequence[str], fills: Any, tips: Any) -> pdk.Layer:
    style = {"get_fill_color": "fill", "extruded": False, "stroked": False, "coverage": 0.94}
    return layer("H3HexagonLayer", "cells", {"cell": cells, "fill": fills, "tip": tips}, get_hexagon="cell", **style)


def places_near(dataset: Dataset, view: Viewport, among: np.ndarray | None = None) -> pd.DataFrame:
    west, south, east, north = view.surroundings()
    lon = geo.unwrap(dataset.lon, view.lon)
    near = np.flatnonzero((dataset.lat > south) & (dataset.lat < north) & (lon > west) & (lon < east))
    near = near if among is None else np.intersect1d(near, among)
    return dataset.places(near[:: len(near) // (_MOST_DOTS + 1) + 1])


def arcs(view: Viewport, starts: pd.DataFrame, ends: pd.DataFrame, most_bend: float = 2.5) -> list[map_layout.Arc]:
    """The arcs between pairs of places, in pixels."""
    window = shapely.Polygon(view.corners)
    pairs = zip(view.pixels(starts), view.pixels(ends), strict=True)
    return [map_layout.arc(start, end, window, symbols.BADGE_PIXELS, most_bend) for start, end in pairs]


def route(name: str, view: Viewport, places: pd.DataFrame, colour: list[int], width: float) -> list[pdk.Layer]:
    """The transitions between successive places, each with an arrowhead."""
    starts, ends = places[:-1].reset_index(drop=True), places[1:].reset_index(drop=True)
    is_new = (starts["poi"] != ends["poi"]) & ~pd.concat([starts["poi"], ends["poi"]], axis=1).duplicated()
    moves = arcs(view, starts[is_new], ends[is_new])
    arrows = np.array([move.arrow for move in moves if move.arrow is not None]).reshape(-1, 3, 2)
    tails = arrows[:, 1:].mean(axis=1)
    columns = {
        "at": view.positions(view.places_at((arrows[:, 0] + tails) / 2)),
        "angle": np.degrees(np.arctan2(*(arrows[:, 0] - tails).T[::-1])).round(1),
        "icon": [symbols.ARROWHEAD] * len(arrows),
    }
    style = {"get_color": [*colour[:3], 255], "get_size": 8 + 2 * width}
    return [
        lines(name, [view.positions(view.places_at(move.points)) for move in moves], colour, width),
        layer("IconLayer", f"{name} arrows", columns, get_position="at", get_icon="icon", get_angle="angle", **style),
    ]


def _scale_bar(view: Viewport) -> list[pdk.Layer]:
    """A scale bar in map coordinates, so that it stays correct as the map is zoomed."""
    lat = view.places_at(_SCALE_CORNER[None])["lat"].iat[0]
    km_a_pixel = np.radians(view.degrees_a_pixel) * geo.EARTH_RADIUS_KM * np.cos(np.radians(lat))
    km = map_layout.round_length(_LONGEST_SCALE * km_a_pixel)
    corners = _SCALE_CORNER + np.array([[0, 4], [0, 0], [1, 0], [1, 4]]) * [km / km_a_pixel, 1]
    bar = view.positions(view.places_at(corners))
    style = {
        "get_size": 12,
        "get_color": rgb("ink"),
        "get_text_anchor": "'start'",
        "get_alignment_baseline": "'bottom'",
        "get_pixel_offset": [4, -3],
        "font_family": "'sans-serif'",
        "background": True,
        "get_background_color": rgb("land", 190),
    }
    words = {"at": bar[1:2], "words": [text.distance(km)]}
    return [
        layer("TextLayer", "scale", words, get_position="at", get_text="words", **style),
        lines("scale", [bar], rgb("ink"), 1.4),
    ]


def covered_boxes(view: Viewport) -> np.ndarray:
    """The middles, widths and heights of the scale bar, the zoom buttons and the basemap's credit."""
    width, height = view.size
    return np.array([[56, 20, 100, 26], [width - 24, height - 40, 44, 76], [width - 150, 12, 300, 24]])


class _Deck(pdk.Deck):
    def to_json(self) -> str:
        # pydeck indents, which takes Python's slow encoder and triples the size.
        return json.dumps(self, default=default_serialize, separators=(",", ":"))


def draw(
    dataset: Dataset | None,
    view: Viewport,
    layers: Sequence[pdk.Layer],
    *,
    name: str,
    faint_pois: bool = True,
    on_click: Clicks | None = None,
) -> bool:
    """Draw a map, and return whether it shows the coast. `on_click` maps layers' names to handlers of clicks."""
    ground = basemap.for_view(dataset, view)
    # An outline of the coast would take longer to draw than everything else.
    under = [areas("land", ground.land, [rgb("land")] * len(ground.land), rgb("land"), 0)] if ground.land else []
    if faint_pois and dataset is not None and not ground.has_streets:
        under.append(dots("pois", view, places_near(dataset, view), rgb("dots", 85), 1.4))
    # Streamlit fades everything but a clicked object, until that object's layer is gone. So a click renames the layers.
    for each in layers if on_click else ():
        each.id += f":{st.session_state.get('map_clicks', 0)}"
    start = pdk.ViewState(latitude=view.lat, longitude=view.lon, zoom=view.zoom)
    deck = _Deck(
        [*under, *layers, *_scale_bar(view)],
        initial_view_state=start,
        tooltip={"text": "{tip}"},
        map_provider=None,
        map_style=ground.style,
    )
    # A map that can be clicked is made anew for each view, or a stale selection would stay. Others are only updated.
    key = widgets.key_of("map", name, view, ground.style)

    def clicked() -> None:
        for drawn, rows in st.session_state[key]["selection"]["objects"].items():
            st.session_state["map_clicks"] = st.session_state.get("map_clicks", 0) + 1
            if rows and on_click and (action := on_click.get(drawn.partition(":")[0])):
                action(rows[0])

    st.pydeck_chart(deck, height=view.height, key=key, on_select=clicked if on_click else "ignore")
    return bool(ground.land)


def show_legend(dataset: Dataset | None, legend: Legend, has_coast: bool) -> None:
    entries = [f"{symbols.swatch(symbol)}&nbsp;{html.escape(words)}" for symbol, words in legend]
    credit = basemap.credit(has_coast)
    entries += text.that_hold(
        {"<i>Simulated data</i>": dataset and dataset.simulated, f"<small>{credit}</small>": credit}
    )
    spans = "".join(f"<span>{entry}</span>" for entry in entries)
    # The colour shows only where no basemap covers it.
    backing = f"<style>#deckgl-wrapper {{background: {colour_of('water' if has_coast else 'land')}}}</style>"
    st.html(f'{backing}<div class="map-legend">{spans}</div>')


def show(
    dataset: Dataset, view: Viewport, layers: Sequence[pdk.Layer], legend: Legend, caption: str = "", **options: Any
) -> None:
    """Draw a map, its legend and any caption. The options are those of `draw`."""
    show_legend(dataset, legend, draw(dataset, view, layers, **options))
    if caption:
        st.caption(caption)
