"""The area that a map shows, and the conversion between coordinates and its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import h3
import numpy as np
import pandas as pd

from poicore import geo

PixelSize = tuple[int, int]
_WORLD_PIXELS = 512
_CLOSEST_ZOOM = 15.0


def _mercator(lat: Any, lon: Any) -> np.ndarray:
    """Web Mercator coordinates, on a world of side 1 with y up."""
    return np.column_stack([np.asarray(lon) / 360, np.arcsinh(np.tan(np.radians(np.clip(lat, -85, 85)))) / (2 * np.pi)])


def _degrees(points: np.ndarray) -> np.ndarray:
    """The longitudes and latitudes of Mercator points."""
    return np.stack([points[..., 0] * 360, np.degrees(np.arctan(np.sinh(2 * np.pi * points[..., 1])))], axis=-1)


@dataclass(frozen=True)
class Viewport:
    lat: float
    lon: float
    zoom: float
    width: int
    height: int

    @classmethod
    def fitting(
        cls, lat: Any, lon: Any, size_px: PixelSize, margin: int = 45, closest: float = _CLOSEST_ZOOM
    ) -> "Viewport":
        lon = np.asarray(lon, float)
        turned = geo.unwrap(lon, 180)
        points = _mercator(lat, turned if np.ptp(turned) < 180 < np.ptp(lon) else lon)
        inner = np.maximum(np.array(size_px) - 2 * margin, np.array(size_px) / 3)
        scale = (inner / np.maximum(np.ptp(points, axis=0), 1e-12)).min()
        zoom = float(np.clip(np.log2(scale / _WORLD_PIXELS), 0, closest))
        middle_lon, middle_lat = _degrees((points.min(axis=0) + points.max(axis=0)) / 2)
        return cls(float(middle_lat), float(geo.unwrap(middle_lon, 0)), zoom, *size_px)

    @classmethod
    def of_cells(cls, cells: Sequence[str], weights: Any, size_px: PixelSize) -> "Viewport":
        """The viewport for the H3 cells that hold all but the outermost hundredths of the weight."""
        lat, lon = np.array([h3.cell_to_latlng(cell) for cell in cells]).T
        core = geo.in_core(lat, lon, weights)
        corners = np.concatenate([h3.cell_to_boundary(cell) for cell in np.asarray(cells)[core][:500]])
        return cls.fitting(np.r_[lat[core], corners[:, 0]], np.r_[lon[core], corners[:, 1]], size_px, margin=12)

    @property
    def _world(self) -> float:
        return _WORLD_PIXELS * 2**self.zoom

    @property
    def degrees_a_pixel(self) -> float:
        return 360 / self._world

    @property
    def size(self) -> np.ndarray:
        return np.array([self.width, self.height])

    @property
    def corners(self) -> np.ndarray:
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self.size

    def positions(self, places: pd.DataFrame) -> list[list[float]]:
        return np.column_stack([geo.unwrap(places["lon"], self.lon), places["lat"]]).round(6).tolist()

    def pixels(self, places: pd.DataFrame) -> np.ndarray:
        """The positions of places in pixels, from the bottom left."""
        points = _mercator(places["lat"].to_numpy(), geo.unwrap(places["lon"], self.lon))
        return (points - _mercator([self.lat], [self.lon])) * self._world + self.size / 2

    def places_at(self, pixels: np.ndarray) -> pd.DataFrame:
        points = _mercator([self.lat], [self.lon]) + (pixels - self.size / 2) / self._world
        return pd.DataFrame(_degrees(points), columns=["lon", "lat"])

    def holds(self, places: pd.DataFrame, margin: float = 0) -> np.ndarray:
        return (np.abs(self.pixels(places) - self.size / 2) <= self.size / 2 - margin).all(axis=1)

    def surroundings(self) -> tuple[float, float, float, float]:
        """West, south, east and north of what a little panning, or zooming out, would show."""
        reach = np.minimum(np.maximum(self.size, [1100, 800]) / self._world, 0.75)
        (west, south), (east, north) = _degrees(_mercator([self.lat], [self.lon]) + np.outer([-1, 1], reach))
        return float(west), float(south), float(east), float(north)
