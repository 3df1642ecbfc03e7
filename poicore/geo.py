"""Distances and cells on the sphere. Angles are in degrees."""

import numpy as np
from numpy.typing import ArrayLike

EARTH_RADIUS_KM = 6371.0088


def haversine_km(lat_a: ArrayLike, lon_a: ArrayLike, lat_b: ArrayLike, lon_b: ArrayLike) -> np.ndarray:
    phi_a, phi_b = np.radians(lat_a), np.radians(lat_b)
    across = np.radians(np.subtract(lon_b, lon_a))
    half_chord = np.sin((phi_b - phi_a) / 2) ** 2 + np.cos(phi_a) * np.cos(phi_b) * np.sin(across / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.clip(half_chord, 0, 1)))


def unit_vectors(lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
    """Return points on the unit sphere, [..., 3] in float64, which are continuous across the date line."""
    phi, lam = np.radians(lat), np.radians(lon)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], axis=-1)


def centre(lat: ArrayLike, lon: ArrayLike) -> tuple[float, float]:
    """Return the median point, which one distant check-in does not move."""
    x, y, z = np.median(unit_vectors(lat, lon).reshape(-1, 3), axis=0)
    return float(np.degrees(np.arctan2(z, np.hypot(x, y)))), float(np.degrees(np.arctan2(y, x)))


def unwrap(lon: ArrayLike, around: float) -> np.ndarray:
    """Shift longitudes to within 180 degrees of `around`, so that a map can span the date line."""
    return (np.asarray(lon) - around + 180) % 360 - 180 + around


def geohash_outline(cell: str) -> np.ndarray:
    """Return the closed outline of a geohash cell, [5, 2], as longitude and latitude."""
    from pygeohash import decode_exactly

    lat, lon, half_height, half_width = decode_exactly(str(cell))
    return np.array([lon, lat]) + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * [half_width, half_height]


def geohash_sides_km(cell: str) -> tuple[float, float]:
    """Return a geohash cell's width, across its middle, and its height."""
    (west, south), _, (east, north), *_ = geohash_outline(cell)
    km_per_degree = np.radians(EARTH_RADIUS_KM)
    width = (east - west) * km_per_degree * np.cos(np.radians(south + north) / 2)
    return float(width), float((north - south) * km_per_degree)


def even_regions(lat: np.ndarray, lon: np.ndarray, halvings: int) -> np.ndarray:
    """Number regions of equally many points, made by repeatedly halving each region along its principal axis."""
    points = unit_vectors(lat, lon)
    region = np.zeros(len(lat), int)
    for _ in range(halvings):
        region *= 2
        for number in np.unique(region):
            own = np.flatnonzero(region == number)
            centred = points[own] - points[own].mean(axis=0)
            along = centred @ np.linalg.svd(centred, full_matrices=False).Vh[0]
            region[own] += along > np.median(along)
    return region


def h3_cells(lat: np.ndarray, lon: np.ndarray, resolution: int) -> np.ndarray:
    """Return each point's H3 cell, as an integer."""
    from h3.api.basic_int import latlng_to_cell

    points = zip(lat.tolist(), lon.tolist(), strict=True)
    return np.fromiter((latlng_to_cell(a, b, resolution) for a, b in points), np.int64, len(lat))


def _h3_parents(cells: np.ndarray, resolution: int) -> np.ndarray:
    """Return the cells' ancestors at a coarser resolution, from the bits of the index."""
    unused_digits = (1 << 3 * (15 - resolution)) - 1
    return (cells & ~(15 << 52)) | (resolution << 52) | unused_digits


def h3_families(lat: np.ndarray, lon: np.ndarray, at_most: int, finest: int = 9) -> tuple[np.ndarray, int]:
    """Return each point's ancestor cell at the finest resolution with `at_most` cells, and that resolution.

    These cells group nearby points, but should not be drawn: about one point in fourteen lies outside its ancestor.
    """
    fine = h3_cells(lat, lon, finest)
    distinct = np.unique(fine)
    fitting = (level for level in range(finest, 0, -1) if len(np.unique(_h3_parents(distinct, level))) <= at_most)
    resolution = next(fitting, 0)
    return _h3_parents(fine, resolution), resolution


def h3_regions(lat: np.ndarray, lon: np.ndarray, about: int) -> np.ndarray:
    """Return the cell that holds each point, at the finest resolution that needs at most `about` cells, roughly."""
    return h3_cells(lat, lon, h3_families(lat, lon, about)[1])


def in_core(lat: np.ndarray, lon: np.ndarray, weights: ArrayLike) -> np.ndarray:
    """Mark the points that lie within the central 97% of the weight in both latitude and longitude."""
    core = np.ones(len(lat), bool)
    for axis in (lat, lon):
        low, high = np.quantile(axis, [0.015, 0.985], weights=np.asarray(weights), method="inverted_cdf")
        core &= (axis >= low) & (axis <= high)
    return core


def extent_km(lat: np.ndarray, lon: np.ndarray) -> float:
    """Return the diagonal of the three-dimensional box that holds these points."""
    return float(np.linalg.norm(np.ptp(unit_vectors(lat, lon) * EARTH_RADIUS_KM, axis=0)))
