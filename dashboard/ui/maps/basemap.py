"""What lies under a map on a page: streets from a server or, without them, land and water."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import streamlit as st

from poicore import Dataset, PoicoreError
from poicore.figures import coastline
from ui import state, window
from ui.choice import Choice
from ui.controls import widgets
from ui.maps.viewport import Viewport
from ui.state import ASSETS

_BASEMAP = Choice("basemap", str)
_TITLES = {"OpenFreeMap": "OpenFreeMap", "Streamlit's default": "CARTO (its terms require a key)", "None": "None"}
_STYLES = json.loads((ASSETS / "basemaps.json").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Basemap:
    style: str
    """The address of a MapLibre style."""
    has_streets: bool
    land: list[Any]
    """Polygons to fill, over a style that is all water."""


def chosen() -> str:
    return next(name for name in (_BASEMAP.value, "OpenFreeMap") if name in _TITLES)


def choose() -> None:
    hint = "None needs no network, and is also used when the street tiles cannot be downloaded."
    widgets.one_of("Basemap", _BASEMAP, _TITLES, widget=st.sidebar.selectbox, help=hint)


def colour_of(name: str) -> str:
    """The theme's colour with this name. A hexadecimal colour is returned unchanged."""
    return _STYLES["offline"][state.theme()].get(name, name)


def prepare_coast(dataset: Dataset) -> None:
    coastline.start_clipping(state.workspace(), dataset.id)


def _land(dataset: Dataset, view: Viewport) -> list[Any] | None:
    if not coastline.is_installed():
        return None
    try:
        task = coastline.coastline_task(state.workspace(), dataset.id)
        land = coastline.land_in(task, view.surroundings(), 0.4 * view.degrees_a_pixel, wait=False)
    except PoicoreError:
        return None
    rings = [[shape.exterior, *shape.interiors] for shape in land or []]
    return None if land is None else [[np.round(ring.coords, 5).tolist() for ring in shape] for shape in rings]


def _has_streets() -> bool:
    return chosen() != "None" and not window.current().offline


def credit(has_coast: bool) -> str:
    """The credit for a map's legend. The map folds its own into a button, which a screenshot cannot open."""
    if _has_streets():
        return _STYLES[chosen()]["credit"]
    return f"Coast {coastline.CREDIT}" if has_coast else ""


def for_view(dataset: Dataset | None, view: Viewport) -> Basemap:
    if _has_streets():
        window.check_basemap(style := _STYLES[chosen()][state.theme()])
        return Basemap(style, True, [])
    land = None if dataset is None else _land(dataset, view)
    paint = {"background-color": colour_of("land" if land is None else "water")}
    plain = {"version": 8, "sources": {}, "layers": [{"id": "ground", "type": "background", "paint": paint}]}
    encoded = base64.b64encode(json.dumps(plain).encode()).decode()
    return Basemap(f"data:application/json;base64,{encoded}", False, land or [])
