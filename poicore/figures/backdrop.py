"""A local projection, and what lies under a map's pins."""

import os
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from numpy.typing import ArrayLike
from pyproj import Proj

from poicore import geo, storage
from poicore._version import __version__
from poicore.errors import PoicoreError
from poicore.figures import coastline
from poicore.figures.canvas import RULE, Box, PrintFigure
from poicore.figures.scene import Scene
from poicore.workspace.run import store_of

_OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_LAND, _WATER, _SHORE, _DOTS = "#F7F6F2", "#D5E3EE", "#A9BCCB", "#B4B9BF"
_TILE_WAIT_S, _TILES_WAIT_S, _MOST_DOTS = 3, 12, 2_500
_NARROWEST_M, _WIDEST_M = 900, 2.4e7


@dataclass(frozen=True)
class Frame:
    """An azimuthal equidistant view, whose map units are the box's points from its top left."""

    box: Box
    lat: float
    lon: float
    metres_per_point: float

    @classmethod
    def fitting(cls, box: Box, lat: np.ndarray, lon: np.ndarray, margin: float) -> "Frame":
        first = cls(box, *geo.centre(lat, lon), 1.0)
        x, y = first.projection(lon, lat)
        middle_lon, middle_lat = first.projection((x.min() + x.max()) / 2, (y.min() + y.max()) / 2, inverse=True)
        x, y = cls(box, middle_lat, middle_lon, 1.0).projection(lon, lat)
        scale = max(np.abs(x).max() / (box.width / 2 - margin), np.abs(y).max() / (box.height / 2 - margin))
        return cls(box, middle_lat, middle_lon, float(np.clip(scale, _NARROWEST_M / box.height, _WIDEST_M / box.width)))

    @cached_property
    def projection(self) -> Proj:
        return Proj(proj="aeqd", lat_0=self.lat, lon_0=self.lon, R=geo.EARTH_RADIUS_KM * 1000)

    def points(self, lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
        x, y = self.projection(np.asarray(lon, float), np.asarray(lat, float))
        return np.column_stack([x, -y]) / self.metres_per_point + [self.box.width / 2, self.box.height / 2]

    def holds(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        x, y = points.T
        return (np.minimum(x, self.box.width - x) >= margin) & (np.minimum(y, self.box.height - y) >= margin)

    @cached_property
    def degrees(self) -> tuple[float, float, float, float]:
        """West, south, east and north, with a little to spare."""
        x, y = np.meshgrid(*(np.linspace(-0.52, 0.52, 9) * side for side in (self.box.width, self.box.height)))
        lon, lat = self.projection(x * self.metres_per_point, y * self.metres_per_point, inverse=True)
        lon = geo.unwrap(lon, self.lon)
        return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())


def draw_backdrop(figure: PrintFigure, sheet: Axes, frame: Frame, scene: Scene, dots: bool = True) -> str:
    """Draw the background that the recipe asks for, or else the best at hand. Gives the credit that it needs."""
    recipe = scene.recipe
    sheet.set_axis_on()
    sheet.set(xticks=[], yticks=[], facecolor=_LAND)
    sheet.spines[:].set(visible=True, color=RULE)
    credit = _draw_tiles(figure, sheet, frame, scene) if recipe.background == "tiles" else ""
    if credit:
        dots = False
    elif recipe.background == "boundary" or (recipe.background == "auto" and recipe.boundary):
        _draw_land(sheet, frame, _boundary(recipe.boundary, frame), "#E9ECEF")
    elif recipe.background != "pois":
        credit = _draw_coastline(figure, sheet, frame, scene)
    if dots:
        dataset = scene.case.split.dataset
        points = frame.points(dataset.lat, dataset.lon)
        points = points[frame.holds(points)]
        sheet.plot(*points[:: len(points) // _MOST_DOTS + 1].T, ".", ms=1.6, mew=0, color=_DOTS, zorder=1.5)
    figure.credits += [credit] if credit and credit not in figure.credits else []
    return credit


def _note(figure: PrintFigure, note: str) -> str:
    figure.notes += [] if note in figure.notes else [note]
    return ""


def _draw_land(sheet: Axes, frame: Frame, shapes: Any, around: str) -> None:
    sheet.set_facecolor(around)
    for shape in shapely.segmentize(shapely.orient_polygons(np.array(shapes, object)), 1.0):
        is_area = shape.geom_type == "Polygon"
        rings = [shapely.get_coordinates(ring) for ring in (shapely.get_rings(shape) if is_area else [shape])]
        outline = Outline.make_compound_path(*(Outline(frame.points(ring[:, 1], ring[:, 0])) for ring in rings))
        sheet.add_artist(PathPatch(outline, fc=_LAND if is_area else "none", ec=_SHORE, lw=0.35, zorder=1))


def _draw_coastline(figure: PrintFigure, sheet: Axes, frame: Frame, scene: Scene) -> str:
    if not coastline.is_installed():
        asked = scene.recipe.background == "coastline"
        return _note(figure, "The coastline is not installed: pip install roaring-landmask.") if asked else ""
    task = coastline.coastline_task(store_of(scene.shown[0].run), scene.case.split.dataset)
    try:
        land = coastline.land_in(task, frame.degrees, 0.15 * frame.metres_per_point / 111_000, wait=True)
    except PoicoreError as error:
        return _note(figure, f"The coastline could not be prepared ({error}), so the map shows faint POIs alone.")
    if land is None:
        return _note(figure, "The coastline is kept in detail only round the busiest areas, so this map has none.")
    _draw_land(sheet, frame, land, _WATER)
    return coastline.CREDIT


def _boundary(path: str | None, frame: Frame) -> list[shapely.Geometry]:
    import geopandas

    if not path or not Path(path).is_file():
        raise PoicoreError(
            f"There is no boundary file{f' {path}' if path else ''}. Give one, or choose another background."
        )
    with storage.reading("The boundary file", "Give GeoJSON, a GeoPackage or a zipped shapefile."):
        shapes = geopandas.read_file(path).geometry
        shapes = (shapes.to_crs(4326) if shapes.crs else shapes).to_numpy()
    parts = shapely.get_parts(shapely.clip_by_rect(shapes, *frame.degrees))
    return [part for part in parts if part.geom_type in ("Polygon", "LineString")]


def _draw_tiles(figure: PrintFigure, sheet: Axes, frame: Frame, scene: Scene) -> str:
    import contextily

    url = scene.recipe.tile_url or os.environ.get("POICORE_TILE_URL") or _OSM_TILES
    contextily.set_cache_dir(str(store_of(scene.shown[0].run).home / "cache" / "tiles"))
    west, south, east, north = np.clip(frame.degrees, [-180, -85, -180, -85], [180, 85, 180, 85])
    # About two tile pixels to a point: sharp in print, with street names that can still be read.
    zoom = int(np.clip(np.log2(156_543 * np.cos(np.radians(frame.lat)) * 2 / frame.metres_per_point) + 0.5, 0, 18))
    fetched: Future = Future()

    def fetch() -> None:
        options: dict[str, Any] = {"headers": {"user-agent": f"poicore/{__version__}"}, "timeout": _TILE_WAIT_S}
        try:
            fetched.set_result(
                contextily.bounds2img(west, south, east, north, zoom, url, ll=True, max_retries=0, **options)
            )
        except Exception as error:
            fetched.set_exception(error)

    Thread(target=fetch, daemon=True).start()
    try:
        image, extent = contextily.warp_tiles(*fetched.result(_TILES_WAIT_S), frame.projection.srs)
    except Exception as error:
        return _note(
            figure, f"Street tiles could not be had ({type(error).__name__}), so the map is drawn without them."
        )
    x, y = np.array(extent).reshape(2, 2) / frame.metres_per_point
    where = (*(frame.box.width / 2 + x), *(frame.box.height / 2 - y))
    sheet.imshow(image, extent=where, aspect="auto", alpha=0.6, interpolation="bilinear", zorder=1)
    return scene.recipe.tile_credit or coastline.CREDIT
