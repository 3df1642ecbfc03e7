"""Water, parks, roads and neighbourhoods' names from vector tiles in the OpenMapTiles schema, as paths."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyogrio
import shapely
from matplotlib.axes import Axes
from mercantile import Tile
from pyproj import Transformer

from poicore.figures import fonts
from poicore.figures.frame import Frame, draw_shapes
from poicore.figures.palette import WATER
from poicore.figures.tiles import NoTiles, Source, tiles_under, zoom_for

CREDIT = "© OpenMapTiles, data from OpenStreetMap"
_DEEPEST_ZOOM, _TILE_POINTS, _MOST_TILES = 14, 190, 36
_SETTLEMENTS = ("city", "town", "borough", "suburb", "village", "quarter", "neighbourhood")


@dataclass(frozen=True)
class _Stratum:
    layer: str
    classes: tuple[str, ...]
    """With none, all of the layer."""
    colour: str
    width: float = 0
    """Of a line. An area has none."""
    widest_scale: float = np.inf
    """In metres to a point. On a wider map it would only be a haze."""


# From the bottom up.
_STRATA = (
    _Stratum("landcover", ("grass", "wood"), "#E5EDDC"),
    _Stratum("park", ("park", "national_park", "state_park", "nature_reserve"), "#E5EDDC"),
    _Stratum("water", (), WATER),
    _Stratum("waterway", ("river", "canal"), WATER, 0.8, 300),
    _Stratum("transportation", ("minor",), "#E2E0DA", 0.35, 32),
    _Stratum("transportation", ("rail",), "#CDD1D6", 0.3, 100),
    _Stratum("transportation", ("secondary", "tertiary"), "#D9D6CE", 0.55, 110),
    _Stratum("transportation", ("primary",), "#D2CEC3", 0.75, 400),
    _Stratum("transportation", ("motorway", "trunk"), "#CCC5B5", 0.95, 2_000),
)


@dataclass(frozen=True)
class PlaceName:
    name: str
    point: np.ndarray


@lru_cache(maxsize=64)
def _layers(content: bytes, tile: Tile) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
    """For each layer that is drawn, its shapes in degrees and their fields."""
    to_degrees, layers = Transformer.from_crs(3857, 4326, always_xy=True), {}
    # Unclipped shapes overlap the next tile's, which hides the seam.
    where: dict[str, Any] = {"X": tile.x, "Y": tile.y, "Z": tile.z, "CLIP": "NO"}
    columns = ["class", "brunnel", "rank", "name", "name:latin", "name_en"]
    for name in {"place", *(stratum.layer for stratum in _STRATA)} & set(pyogrio.list_layers(content)[:, 0]):
        about, _, shapes, fields = pyogrio.raw.read(content, layer=name, columns=columns, **where)
        shapes = shapely.transform(
            shapely.from_wkb(shapes, on_invalid="ignore"), to_degrees.transform, interleaved=False
        )
        absent = dict.fromkeys(columns, np.full(len(shapes), None))
        layers[name] = shapes, absent | dict(zip(about["fields"], fields, strict=True))
    return layers


def _best_tiles(source: Source, frame: Frame) -> tuple[dict[Tile, bytes], bool]:
    """At the nearest zoom that covers the frame, or else the one that covers most, and whether it is covered."""
    wanted, best, most = min(zoom_for(frame, _TILE_POINTS), _DEEPEST_ZOOM), {}, 0.0
    for zoom in (wanted + step for step in (0, -1, 1, -2, 2, -3, -4)):
        if 0 <= zoom <= _DEEPEST_ZOOM and len(tiles := tiles_under(frame, zoom)) <= _MOST_TILES:
            found = source.read(tiles)
            if len(found) / len(tiles) > most:
                best, most = {tile: data.content for tile, data in found.items()}, len(found) / len(tiles)
            if most == 1:
                break
    if not best:
        raise NoTiles("the source has none for this place")
    return best, most == 1


def _names(places: list[tuple[np.ndarray, dict[str, np.ndarray]]], frame: Frame) -> list[PlaceName]:
    """Those in the frame, the largest first."""
    found = []
    for shapes, fields in places:
        for number in np.flatnonzero(np.isin(fields["class"], _SETTLEMENTS) & ~shapely.is_missing(shapes)):
            forms = (fields[column][number] for column in ("name", "name:latin", "name_en"))
            name = next((form for form in forms if form and fonts.base_font_has(form)), None)
            lon, lat = shapely.get_coordinates(shapes[number])[0]
            point = frame.points([lat], [lon])
            if name and frame.holds(point)[0]:
                order = _SETTLEMENTS.index(fields["class"][number]), np.nan_to_num(fields["rank"][number] or 0), name
                found.append((order, PlaceName(name, point[0])))
    return [place for _, place in sorted(found, key=lambda pair: pair[0])]


def draw_streets(sheet: Axes, frame: Frame, source: Source) -> tuple[list[PlaceName], bool]:
    """Gives the names that may be written where there is room, and whether the tiles covered the whole map."""
    (tiles, is_whole), layers = _best_tiles(source, frame), defaultdict(list)
    for tile, content in tiles.items():
        try:
            for name, layer in _layers(content, tile).items():
                layers[name].append(layer)
        except pyogrio.errors.DataSourceError:
            for each in tiles:
                source.forget(each)
            raise NoTiles("what came is not a vector tile") from None
    if not layers:
        raise NoTiles("they have none of OpenMapTiles' layers")
    for stratum in _STRATA:
        chosen = [
            shapes[
                (np.isin(fields["class"], stratum.classes) | (not stratum.classes)) & (fields["brunnel"] != "tunnel")
            ]
            for shapes, fields in layers[stratum.layer]
        ]
        if chosen and frame.metres_per_point <= stratum.widest_scale:
            shapes = np.concatenate(chosen)
            # Roads widen a little on a close view.
            width = stratum.width * float(np.clip((20 / frame.metres_per_point) ** 0.5, 0.65, 2.2))
            paint = {"fc": "none", "ec": stratum.colour} if width else {"fc": stratum.colour, "ec": "none"}
            draw_shapes(
                sheet, frame, shapes[shapely.get_dimensions(shapes) == (1 if width else 2)], lw=width, zorder=1, **paint
            )
    return _names(layers["place"], frame), is_whole
