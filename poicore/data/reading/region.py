"""A region: the bounding box to which an import is cut."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from poicore.errors import PoicoreError

FORM = "west,south,east,north in degrees, such as -74.3,40.5,-73.7,40.9 for New York"
_KM_A_DEGREE = 111.2


class Region(NamedTuple):
    """A box whose edges belong to it. If `west` is greater than `east`, it spans the date line."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def of(cls, edges: str | Sequence[float]) -> "Region":
        try:
            numbers = edges.strip("[]() ").replace(",", " ").split() if isinstance(edges, str) else edges
            west, south, east, north = map(float, numbers)
        except (TypeError, ValueError):
            raise PoicoreError(f"The region {edges!r} is not four numbers. Write it as {FORM}.") from None
        if not (-90 <= south < north <= 90 and abs(west) <= 180 and abs(east) <= 180 and west != east):
            raise PoicoreError(f"The region {edges!r} is not a box on the globe. Write it as {FORM}.")
        return cls(west, south, east, north)

    @classmethod
    def around(cls, lat: float, lon: float, km: float) -> "Region":
        """Return a square with sides of about `km`."""
        up = km / 2 / _KM_A_DEGREE
        across = min(up / math.cos(math.radians(lat)), 179)
        west, east = ((lon + step + 180) % 360 - 180 for step in (-across, across))
        return cls(*(round(float(edge), 3) for edge in (west, max(lat - up, -90), east, min(lat + up, 90))))

    def __str__(self) -> str:
        return ",".join(f"{edge:.10g}" for edge in self)

    def holds(self, lat: Any, lon: Any) -> Any:
        """Mark the positions, given as arrays, that lie in the box."""
        east_of, west_of = lon >= self.west, lon <= self.east
        return (
            (lat >= self.south)
            & (lat <= self.north)
            & (east_of & west_of if self.west < self.east else east_of | west_of)
        )
