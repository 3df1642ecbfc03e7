"""Raster tiles, warped to a printed map's projection."""

import io

import numpy as np
from matplotlib.axes import Axes
from mercantile import Tile
from PIL import Image
from scipy.ndimage import map_coordinates

from poicore import geo
from poicore.figures.frame import Frame
from poicore.figures.tile_source import NoTiles, TileData, TileSource
from poicore.figures.tiles import tiles_under, zoom_for

# About two tile pixels to a point: sharp in print, with street names that can still be read.
_TILE_PIXELS, _PIXELS_A_POINT = 256, 2
_DEEPEST_ZOOM = 18


def _holds_a_notice(tiles: list[TileData]) -> bool:
    """Detect a "blocked" or "over quota" image, which servers send with status 200 and mark as not cacheable.

    If no tile is cacheable and the tiles differ, they are taken for a real map.
    """
    uncacheable = [tile.content for tile in tiles if not tile.is_cacheable]
    return bool(uncacheable) and (len(uncacheable) < len(tiles) or len(set(uncacheable)) == 1)


def _picture(source: TileSource, tile: Tile, data: TileData) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data.content)).convert("RGBA").resize((_TILE_PIXELS, _TILE_PIXELS))
    except OSError:
        source.forget(tile)
        raise NoTiles("the response is not an image") from None


def draw_raster(sheet: Axes, frame: Frame, source: TileSource) -> None:
    zoom = min(zoom_for(frame, _TILE_PIXELS / _PIXELS_A_POINT), _DEEPEST_ZOOM)
    tiles = tiles_under(frame, zoom)
    if len(found := source.read(tiles)) < len(tiles):
        raise NoTiles("the server has none for a part of this area")
    if _holds_a_notice(list(found.values())):
        raise NoTiles("the server sent a notice in place of a map, marked no-cache")
    width, height = frame.corners[2]
    across, down = (np.linspace(0, side, int(1.5 * _PIXELS_A_POINT * side)) for side in (width, height))
    lat, lon = map(np.nan_to_num, frame.places(np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)))
    count = 2**zoom
    x = (geo.unwrap(lon, frame.lon) / 360 + 0.5) * count
    y = (0.5 - np.arcsinh(np.tan(np.radians(np.clip(lat, -85, 85)))) / (2 * np.pi)) * count
    left, top = int(np.floor(x.min())), int(y.min())
    columns, rows = range(left, int(np.floor(x.max())) + 1), range(top, int(y.max()) + 1)
    mosaic = Image.new("RGBA", (_TILE_PIXELS * len(columns), _TILE_PIXELS * len(rows)))
    for column in columns:
        for row in rows:
            if (tile := Tile(column % count, row, zoom)) in found:
                corner = _TILE_PIXELS * (column - left), _TILE_PIXELS * (row - top)
                mosaic.paste(_picture(source, tile, found[tile]), corner)
    at = np.array([y - top, x - left]) * _TILE_PIXELS - 0.5
    bands = [map_coordinates(np.array(band), at, order=1, mode="nearest") for band in mosaic.split()]
    image = np.stack(bands, axis=-1).reshape(len(down), len(across), 4)
    sheet.imshow(image, extent=(0, width, height, 0), aspect="auto", alpha=0.6, interpolation="bilinear", zorder=1)
