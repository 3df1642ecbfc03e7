"""Capped graphs over POIs, as tables [POIs, 1 + cap]: each POI itself, its neighbours, then -1."""

import numpy as np
from scipy.spatial import KDTree

NOBODY = -1


def nearest(points: np.ndarray, cap: int, within: float = np.inf) -> np.ndarray:
    """Each point's nearest others."""
    own = np.arange(len(points))[:, None]
    found = KDTree(points).query(points, range(1, cap + 2), distance_upper_bound=within)[1]
    return with_self_first(np.where(found == len(points), NOBODY, found), own, cap)


def with_self_first(found: np.ndarray, own: np.ndarray, cap: int) -> np.ndarray:
    """A table from lists [POIs, more than cap] that may hold the POI itself anywhere, or not at all."""
    found = np.where(found == own, NOBODY, found)
    others = np.take_along_axis(found, np.argsort(found == NOBODY, axis=1, kind="stable"), axis=1)
    return np.hstack([own, others[:, :cap]])
