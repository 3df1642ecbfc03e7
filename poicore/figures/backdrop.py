"""The background of a printed map: the one that was requested, or else the best that is available."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes

from poicore import storage
from poicore.data.dataset import Dataset
from poicore.data.privacy import private_pois
from poicore.errors import PoicoreError
from poicore.figures import coastline, raster, streets, tiles
from poicore.figures.canvas import RULE, TYPE, PrintFigure
from poicore.figures.frame import Frame, draw_shapes
from poicore.figures.palette import LAND, WATER
from poicore.figures.streets import PlaceName
from poicore.figures.tile_source import NoTiles, Unreachable
from poicore.figures.tile_urls import source_for, without_secrets
from poicore.workspace import Workspace

_SHORE, _DOTS, _NAMES = "#A9BCCB", "#B4B9BF", "#7B828A"
_MOST_DOTS = 2_500
_AREA_PER_NAME = 6_000
_COPYRIGHT = "openstreetmap.org/copyright"


def for_print(credit: str) -> str:
    """Add OpenStreetMap's address to a credit, as its licence asks for print."""
    return f"{credit}, {_COPYRIGHT}" if "openstreetmap" in credit.lower() and _COPYRIGHT not in credit else credit


@dataclass
class Backdrop:
    """The background of all the maps in a figure. The fields from `kind` to `tile_credit` come from a recipe."""

    workspace: Workspace
    dataset: Dataset
    kind: str = "auto"
    boundary: str | None = None
    streets: str | None = None
    tile_url: str | None = None
    tile_credit: str | None = None
    refresh: bool = False
    private: np.ndarray | None = None
    """For each POI, whether it gets no dot. By default, the dataset's private POIs get none."""
    _gave_up: bool = False
    _source_credit: str = ""

    @property
    def credit(self) -> str:
        """The credit for the requested background. That of a source of tiles is known once a map is drawn."""
        usual = {"streets": streets.CREDIT, "boundary": "", "pois": ""}.get(self.kind, coastline.CREDIT)
        return for_print((self.kind in ("streets", "tiles") and self.tile_credit) or self._source_credit or usual)

    def draw(self, figure: PrintFigure, frame: Frame, dots: bool = True) -> tuple[Axes, list[PlaceName]]:
        """Draw a map's background. Return its axes, and the names for `write_names`."""
        sheet = figure.sheet_in(frame.box)
        sheet.set_axis_on()
        sheet.set(xticks=[], yticks=[], facecolor=LAND, gid="map")
        sheet.spines[:].set(visible=True, color=RULE)
        if self.kind in ("streets", "tiles") and (names := self._draw_tiles(figure, sheet, frame)) is not None:
            figure.credits.add(self.credit)
            return sheet, names
        if self.kind == "boundary":
            _draw_land(sheet, frame, _boundary(self.boundary, frame), "#E9ECEF")
        elif self.kind != "pois":
            self._draw_coastline(figure, sheet, frame)
        if dots:
            shown = ~(private_pois(self.dataset) if self.private is None else self.private)
            points = frame.points(self.dataset.lat[shown], self.dataset.lon[shown])
            points = points[frame.holds(points)]
            sheet.plot(*points[:: len(points) // _MOST_DOTS + 1].T, ".", ms=1.6, mew=0, color=_DOTS, zorder=1.5)
        return sheet, []

    def _draw_tiles(self, figure: PrintFigure, sheet: Axes, frame: Frame) -> list[PlaceName] | None:
        if self._gave_up:
            return None
        where = source_for("tile_url", self.tile_url) if self.kind == "tiles" else source_for("streets", self.streets)
        try:
            with tiles.opened(where, self.workspace.home / "cache", self.refresh) as source:
                self._source_credit = source.credit
                if self.kind == "tiles":
                    raster.draw_raster(sheet, frame, source)
                    return []
                names, is_whole = streets.draw_streets(sheet, frame, source)
        except NoTiles as why:
            # Otherwise each map would wait for a server that is down.
            self._gave_up = isinstance(why, Unreachable)
            figure.note(f"Street tiles are not available ({why}), so the map is drawn without them.")
            return None
        if not is_whole:
            figure.note("The street tiles cover only a part of the map.")
        return names

    def _draw_coastline(self, figure: PrintFigure, sheet: Axes, frame: Frame) -> None:
        if not coastline.is_installed():
            if self.kind == "coastline":
                figure.note("The coastline is not installed: pip install roaring-landmask.")
            return
        task = coastline.coastline_task(self.workspace, self.dataset.id)
        try:
            land = coastline.land_in(task, frame.degrees, 0.15 * frame.metres_per_point / 111_000, wait=True)
        except PoicoreError as error:
            figure.note(f"The coastline could not be prepared ({error}), so the map shows only faint POIs.")
            return
        if land is None:
            figure.note("The coastline is detailed only around the busiest areas, so this map has none.")
        else:
            _draw_land(sheet, frame, land, WATER)
            figure.credits.add(for_print(coastline.CREDIT))


def write_names(
    figure: PrintFigure, sheet: Axes, frame: Frame, names: Sequence[PlaceName], filled: Sequence[Sequence[float]]
) -> None:
    """Write a few place names, well apart and clear of the `filled` boxes (centre x, centre y, width, height)."""
    boxes = np.array(filled).reshape(-1, 4)
    written: set[str] = set()
    for place in names:
        size = np.array([figure.width_of(place.name), TYPE]) + 4
        is_free = not (np.abs(boxes[:, :2] - place.point) < (boxes[:, 2:] + size) / 2).all(axis=1).any()
        is_inside = frame.holds(np.array([place.point - size / 2, place.point + size / 2])).all()
        is_wanted = place.name not in written and len(written) < frame.corners[2].prod() / _AREA_PER_NAME
        if is_free and is_inside and is_wanted:
            sheet.text(place.point[0], place.point[1] + 0.36 * TYPE, place.name, ha="center", color=_NAMES, zorder=1.8)
            boxes = np.vstack([boxes, [*place.point, *size + 24]])
            written.add(place.name)


def _draw_land(sheet: Axes, frame: Frame, shapes: Any, around: str) -> None:
    sheet.set_facecolor(around)
    shapes = shapely.segmentize(np.array(shapes, object), 1.0)
    is_area = shapely.get_dimensions(shapes) == 2
    draw_shapes(sheet, frame, shapes[is_area], fc=LAND, ec=_SHORE, lw=0.35, zorder=1)
    draw_shapes(sheet, frame, shapes[~is_area], fc="none", ec=_SHORE, lw=0.35, zorder=1)


def _boundary(path: str | None, frame: Frame) -> list[shapely.Geometry]:
    import geopandas

    if not path or not Path(path).is_file():
        name = f" {without_secrets(path)}" if path else ""
        raise PoicoreError(f"There is no boundary file{name}. Give one, or choose another background.")
    with storage.reading("The boundary file", "Give GeoJSON, a GeoPackage or a zipped shapefile."):
        shapes = geopandas.read_file(path).geometry
        shapes = (shapes.to_crs(4326) if shapes.crs else shapes).to_numpy()
    parts = shapely.get_parts(shapely.clip_by_rect(shapes, *frame.degrees))
    return [part for part in parts if part.geom_type in ("Polygon", "LineString")]
