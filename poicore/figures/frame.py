"""A printed map's projection, its shapes and its scale bar."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path as Outline
from numpy.typing import ArrayLike
from pyproj import Proj

from poicore import geo, text
from poicore.figures.canvas import INK, Box, PrintFigure
from poicore.figures.map_layout import NARROWEST_KM, round_length

_LABEL_BOX = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1.0}
_WIDEST_M = 4e7
_FINEST_POINTS = 0.12


@dataclass(frozen=True)
class Frame:
    """An azimuthal equidistant view, whose map units are the box's points from its top left."""

    box: Box
    lat: float
    lon: float
    metres_per_point: float

    @classmethod
    def fitting(
        cls, box: Box, lat: np.ndarray, lon: np.ndarray, margin: float, narrowest_km: float = NARROWEST_KM
    ) -> "Frame":
        first = cls(box, *geo.centre(lat, lon), 1.0)
        x, y = first.projection(lon, lat)
        middle_lon, middle_lat = first.projection((x.min() + x.max()) / 2, (y.min() + y.max()) / 2, inverse=True)
        x, y = cls(box, middle_lat, middle_lon, 1.0).projection(lon, lat)
        scale = max(np.abs(x).max() / (box.width / 2 - margin), np.abs(y).max() / (box.height / 2 - margin))
        scale = np.clip(scale, 1000 * narrowest_km / box.height, _WIDEST_M / min(box.width, box.height))
        return cls(box, middle_lat, middle_lon, float(scale))

    @cached_property
    def projection(self) -> Proj:
        return Proj(proj="aeqd", lat_0=self.lat, lon_0=self.lon, R=geo.EARTH_RADIUS_KM * 1000)

    def points(self, lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
        x, y = self.projection(np.asarray(lon, float), np.asarray(lat, float))
        return np.column_stack([x, -y]) / self.metres_per_point + [self.box.width / 2, self.box.height / 2]

    def places(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitudes and longitudes of points. Those off the globe are infinite."""
        x, y = ((points - [self.box.width / 2, self.box.height / 2]) * self.metres_per_point).T
        lon, lat = self.projection(x, -y, inverse=True)
        return lat, lon

    @property
    def corners(self) -> np.ndarray:
        """The corners, clockwise from the top left."""
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * [self.box.width, self.box.height]

    def holds(self, points: np.ndarray, margin: float = 0) -> np.ndarray:
        x, y = points.T
        return (np.minimum(x, self.box.width - x) >= margin) & (np.minimum(y, self.box.height - y) >= margin)

    @cached_property
    def degrees(self) -> tuple[float, float, float, float]:
        """The west, south, east and north bounds, with a small margin."""
        x, y = np.meshgrid(*(np.linspace(-0.52, 0.52, 9) * side for side in (self.box.width, self.box.height)))
        lon, lat = self.projection(x * self.metres_per_point, y * self.metres_per_point, inverse=True)
        if not np.isfinite(lon).all():
            return self.lon - 179.9, -85.0, self.lon + 179.9, 85.0
        lon = geo.unwrap(lon, self.lon)
        return float(lon.min()), float(lat.min()), float(lon.max()), float(lat.max())


def draw_shapes(sheet: Axes, frame: Frame, shapes: Any, **style: Any) -> None:
    """Draw polygons or lines in degrees as one path, so that no seam shows where they meet."""
    shapes = shapely.transform(np.array(shapes, object), lambda at: frame.points(at[:, 1], at[:, 0]))
    shapes = shapes[shapely.intersects(shapely.envelope(shapes), shapely.Polygon(frame.corners))]
    parts = shapely.get_parts(shapely.simplify(shapes, _FINEST_POINTS, preserve_topology=False))
    is_area = shapely.get_dimensions(parts) == 2
    rings = np.concatenate([shapely.get_rings(shapely.orient_polygons(parts[is_area])), parts[~is_area]])
    points, ring = shapely.get_coordinates(rings, return_index=True)
    if len(points):
        codes = np.where(np.diff(ring, prepend=-1), Outline.MOVETO, Outline.LINETO)
        sheet.add_artist(PathPatch(Outline(points.round(2), codes), joinstyle="round", capstyle="round", **style))


def draw_scale(figure: PrintFigure, sheet: Axes, frame: Frame, keep_clear: np.ndarray) -> list[float]:
    """Draw a scale bar in the corner with the fewest `keep_clear` points. Return its centre, width and height."""
    metres = round_length(max(frame.box.width / 5, 34) * frame.metres_per_point)
    length = metres / frame.metres_per_point
    label = text.distance(metres / 1000)
    size = np.array([max(length, figure.width_of(label) + 2) + 8, 16])
    middles = np.clip(frame.corners[::-1], size / 2, frame.corners[2] - size / 2)
    x, y = min(middles, key=lambda middle: (np.abs(keep_clear - middle) < size / 2 + 8).all(axis=1).sum())
    ends = x + np.array([-1, -1, 1, 1]) * length / 2
    sheet.plot(ends, y + np.array([2.5, 4.5, 4.5, 2.5]), color=INK, lw=0.7, zorder=4, gid="scale")
    sheet.text(x, y + 1, label, ha="center", bbox=_LABEL_BOX, zorder=3.9)
    return [x, y, *size]
