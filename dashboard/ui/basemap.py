"""What lies under a map on a page: streets from a server or, without them, land and water."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import streamlit as st

from poicore import Dataset, PoicoreError
from poicore.figures import coastline
from ui import state, widgets, window
from ui.map_view import MapView
from ui.state import ASSETS

# Links hold the keys.
_TITLES = {"OpenFreeMap": "OpenFreeMap", "Streamlit's default": "CARTO (its terms ask for a key)", "None": "None"}
_STYLES = json.loads((ASSETS / "basemaps.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Ground:
    style: str
    """The address of a MapLibre style."""
    has_streets: bool
    land: list[Any]
    """Polygons to fill, over a style that is all water."""


def chosen() -> str:
    return next(name for name in (state.view().basemap, "OpenFreeMap") if name in _TITLES)


def choose() -> None:
    hint = "None needs no network. It also stands in when the streets cannot be reached."
    widgets.one_of(st.sidebar.selectbox, "Basemap", "basemap", _TITLES, format_func=_TITLES.get, help=hint)


def colour_of(name: str) -> str:
    """The theme's colour of that name. One that is given in hexadecimal stays."""
    return _STYLES["offline"][state.theme()].get(name, name)


def prepare_coast(dataset: Dataset) -> None:
    """Start on the coastline before a map asks for it."""
    if coastline.is_installed():
        with suppress(PoicoreError):
            coastline.coastline_task(state.workspace(), dataset.id).advance()


def _land(dataset: Dataset, view: MapView) -> list[Any] | None:
    if not coastline.is_installed():
        return None
    try:
        task = coastline.coastline_task(state.workspace(), dataset.id)
        land = coastline.land_in(task, view.surroundings(), 0.4 * view.degrees_a_pixel, wait=False)
    except PoicoreError:
        return None
    rings = [[shape.exterior, *shape.interiors] for shape in land or []]
    return None if land is None else [[np.round(ring.coords, 5).tolist() for ring in shape] for shape in rings]


def ground(dataset: Dataset, view: MapView) -> Ground:
    if chosen() != "None" and not window.current().offline:
        window.check_basemap(style := _STYLES[chosen()][state.theme()])
        return Ground(style, True, [])
    land = _land(dataset, view)
    paint = {"background-color": colour_of("land" if land is None else "water")}
    plain = {"version": 8, "sources": {}, "layers": [{"id": "ground", "type": "background", "paint": paint}]}
    return Ground(
        f"data:application/json;base64,{base64.b64encode(json.dumps(plain).encode()).decode()}", False, land or []
    )
