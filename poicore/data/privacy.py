"""Private POIs, whose name or exact position could identify a person."""

import numpy as np
import pygeohash

from poicore.data.dataset import Dataset

MIN_VISITORS = 5
# Cells of 0.6 km by at most 1.2 km. HMT-GRN's cells are geohashes too, so no overlap of the two grids is smaller.
BLUR_PRECISION = 6
_HOME = r"(?i)\bhomes?\b(?! (?:goods|store|improvement))|\bresiden|apartment|\bdorm|housing"


def private_pois(dataset: Dataset, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Mark the POIs that are homes by their category, or that have fewer than MIN_VISITORS users in these rows."""
    pairs = dataset.visits[["user", "poi"]].iloc[rows].drop_duplicates()
    visitors = np.bincount(pairs["poi"], minlength=len(dataset.pois))
    return (visitors < MIN_VISITORS) | dataset.pois["category"].str.contains(_HOME).to_numpy(bool)


def blurred(lat: float, lon: float) -> tuple[float, float]:
    """Return the centre of the geohash cell that holds a position."""
    lat, lon, *_ = pygeohash.decode_exactly(pygeohash.encode(lat, lon, BLUR_PRECISION))
    return lat, lon
