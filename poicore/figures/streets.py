"""Water, parks, roads and neighbourhoods' names from vector tiles in the OpenMapTiles schema, as paths."""

from collections import defaultdict
from collections.abc import Iterable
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
from poicore.figures.tile_source import NoTiles, TileSource
from poicore.figures.tiles import tiles_under, zoom_for

CREDIT = "© OpenMapTiles, data from OpenStreetMap"
_DEEPEST_ZOOM = 14
_TILE_POINTS = 190
_MOST_TILES = 36
# OpenMapTiles' layers other than its roads.
_ROADLESS_LAYERS = {
    *("aerodrome_label", "aeroway", "boundary", "building", "housenumber", "landcover", "landuse", "mountain_peak"),
    *("park", "place", "poi", "transportation_name", "water", "water_name", "waterway"),
}
_SETTLEMENTS = ("city", "town", "borough", "suburb", "village", "quarter", "neighbourhood")


@dataclass(frozen=True)
class _LayerStyle:
    layer: str
    classes: tuple[str, ...]
    """The classes to draw. If empty, the whole layer is drawn."""
    colour: str
    width: float = 0
    """The width of a line, or 0 for an area."""
    widest_scale: float = np.inf
    """The scale, in metres per point, beyond which the layer is too dense to draw."""

    def select(self, shapes: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
        is_drawn = (fields["brunnel"] != "tunnel") & (shapely.get_dimensions(shapes) == (1 if self.width else 2))
        return shapes[is_drawn & np.isin(fields["class"], self.classes) if self.classes else is_drawn]


# From the bottom up.
_STYLES = (
    _LayerStyle("landcover", ("grass", "wood"), "#E5EDDC"),
    _LayerStyle("park", ("park", "national_park", "state_park", "nature_reserve"), "#E5EDDC"),
    _LayerStyle("water", (), WATER),
    _LayerStyle("waterway", ("river", "canal"), WATER, 0.8, 300),
    _LayerStyle("transportation", ("minor",), "#E2E0DA", 0.35, 32),
    _LayerStyle("transportation", ("rail",), "#CDD1D6", 0.3, 100),
    _LayerStyle("transportation", ("secondary", "tertiary"), "#D9D6CE", 0.55, 110),
    _LayerStyle("transportation", ("primary",), "#D2CEC3", 0.75, 400),
    _LayerStyle("transportation", ("motorway", "trunk"), "#CCC5B5", 0.95, 2_000),
)


@dataclass(frozen=True)
class PlaceName:
    name: str
    point: np.ndarray


@lru_cache(maxsize=64)
def _layers(content: bytes, tile: Tile) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Return the shapes, in degrees, and the fields of each layer that is drawn."""
    to_degrees = Transformer.from_crs(3857, 4326, always_xy=True).transform
    layers = {}
    # Unclipped shapes overlap the next tile's, which hides the seam.
    where: dict[str, Any] = {"X": tile.x, "Y": tile.y, "Z": tile.z, "CLIP": "NO"}
    columns = ["class", "brunnel", "rank", "name", "name:latin", "name_en"]
    for name in {"place", *(style.layer for style in _STYLES)} & set(pyogrio.list_layers(content)[:, 0]):
        about, _, shapes, fields = pyogrio.raw.read(content, layer=name, columns=columns, **where)
        shapes = shapely.transform(shapely.from_wkb(shapes, on_invalid="ignore"), to_degrees, interleaved=False)
        absent = dict.fromkeys(columns, np.full(len(shapes), None))
        layers[name] = shapes, absent | dict(zip(about["fields"], fields, strict=True))
    return layers


def _is_openmaptiles(tiles: Iterable[bytes]) -> bool:
    """Tell the schema by its layers. Others have `water` too, and an area such as the open sea has no roads."""
    names = set[str]()
    for content in tiles:
        names.update(pyogrio.list_layers(content)[:, 0])
        if "transportation" in names:
            return True
    return names <= _ROADLESS_LAYERS


def _best_tiles(source: TileSource, frame: Frame) -> tuple[dict[Tile, bytes], bool]:
    """Return the tiles of the nearest zoom that covers the frame, or covers most of it, and whether they cover it."""
    wanted = min(zoom_for(frame, _TILE_POINTS), _DEEPEST_ZOOM)
    best = {}
    most = 0.0
    for zoom in (wanted + step for step in (0, -1, 1, -2, 2, -3, -4)):
        if 0 <= zoom <= _DEEPEST_ZOOM and len(tiles := tiles_under(frame, zoom)) <= _MOST_TILES:
            found = source.read(tiles)
            if len(found) / len(tiles) > most:
                best = {tile: data.content for tile, data in found.items()}
                most = len(found) / len(tiles)
            if most == 1:
                break
    if not best:
        raise NoTiles("the source has none for this area")
    return best, most == 1


def _names(places: list[tuple[np.ndarray, dict[str, np.ndarray]]], frame: Frame) -> list[PlaceName]:
    """Return the names of the settlements in the frame, the largest first."""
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


def draw_streets(sheet: Axes, frame: Frame, source: TileSource) -> tuple[list[PlaceName], bool]:
    """Draw the streets. Return the place names, and whether the tiles cover the whole map."""
    tiles, is_whole = _best_tiles(source, frame)
    layers = defaultdict(list)
    for tile, content in tiles.items():
        try:
            for name, layer in _layers(content, tile).items():
                layers[name].append(layer)
        except pyogrio.errors.DataSourceError:
            for each in tiles:
                source.forget(each)
            raise NoTiles("the response is not a vector tile") from None
    if not layers or not _is_openmaptiles(tiles.values()):
        raise NoTiles("they are not in the OpenMapTiles schema, which is the only one that can be drawn")
    for style in _STYLES:
        if not layers[style.layer] or frame.metres_per_point > style.widest_scale:
            continue
        shapes = np.concatenate([style.select(*layer) for layer in layers[style.layer]])
        # Roads widen a little on a close view.
        width = style.width * float(np.clip((20 / frame.metres_per_point) ** 0.5, 0.65, 2.2))
        paint = {"fc": "none", "ec": style.colour} if width else {"fc": style.colour, "ec": "none"}
        draw_shapes(sheet, frame, shapes, lw=width, zorder=1, **paint)
    return _names(layers["place"], frame), is_whole
