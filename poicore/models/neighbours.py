"""Graphs of POIs with a cap on neighbours, as tables [POIs, 1 + cap]: each POI itself, its neighbours, then -1."""

import numpy as np
from scipy.spatial import KDTree

NO_NEIGHBOUR = -1


def nearest(points: np.ndarray, cap: int, within: float = np.inf) -> np.ndarray:
    """Return the table of each point's nearest other points."""
    own = np.arange(len(points))[:, None]
    found = KDTree(points).query(points, range(1, cap + 2), distance_upper_bound=within)[1]
    return with_self_first(np.where(found == len(points), NO_NEIGHBOUR, found), own, cap)


def with_self_first(found: np.ndarray, own: np.ndarray, cap: int) -> np.ndarray:
    """Make a table from lists [POIs, more than cap] that may include the POI itself anywhere, or not at all."""
    found = np.where(found == own, NO_NEIGHBOUR, found)
    others = np.take_along_axis(found, np.argsort(found == NO_NEIGHBOUR, axis=1, kind="stable"), axis=1)
    return np.hstack([own, others[:, :cap]])
