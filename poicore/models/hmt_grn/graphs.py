"""The geohash hierarchy, and the spatial and temporal graphs."""

import numpy as np
import pygeohash

from poicore import geo
from poicore.models.catalogue import Catalogue
from poicore.models.neighbours import NO_NEIGHBOUR, nearest, with_self_first

_SLOT_HOURS = 3
_JACCARD = 0.9
_PAIRS_AT_ONCE = 2**22


def geohashes(catalogue: Catalogue, precision: int) -> np.ndarray:
    points = zip(catalogue.lat.tolist(), catalogue.lon.tolist(), strict=True)
    return np.array([pygeohash.encode(lat, lon, precision) for lat, lon in points])


def cells_at(hashes: np.ndarray, precision: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the names of the occupied cells, and each POI's cell number."""
    return np.unique(hashes.astype(f"U{precision}"), return_inverse=True)


def spatial_graph(catalogue: Catalogue, cell: np.ndarray, cap: int) -> np.ndarray:
    """Link each POI to the nearest POIs in the same geohash cell."""
    # A fourth coordinate puts other cells further off than any point on the unit sphere.
    return nearest(np.column_stack([geo.unit_vectors(catalogue.lat, catalogue.lon), 10.0 * cell]), cap, within=5)


def temporal_graph(catalogue: Catalogue, cap: int) -> np.ndarray:
    """Link POIs whose sets of visited 3-hour slots of the week have a Jaccard index above 0.9, most similar first."""
    if not catalogue.has_visits:
        return np.full((catalogue.pois, cap + 1), NO_NEIGHBOUR)  # The stored weights bring the graph.
    slots = np.zeros(catalogue.pois, np.uint64)
    bits = np.uint64(1) << (catalogue.training_hours // _SLOT_HOURS).astype(np.uint64)
    np.bitwise_or.at(slots, catalogue.training_pois, bits)
    sets, set_of = np.unique(slots, return_inverse=True)
    by_set = np.lexsort((-catalogue.popularity, set_of))
    members = [group[: cap + 1] for group in np.split(by_set, np.cumsum(np.bincount(set_of))[:-1])]
    found = np.full((len(sets), cap + 1), NO_NEIGHBOUR)
    for number, alike in enumerate(_alike_sets(sets)):
        if sets[number]:
            pois = np.concatenate([members[other] for other in alike[: cap + 1]])[: cap + 1]
            found[number, : len(pois)] = pois
    return with_self_first(found[set_of], np.arange(catalogue.pois)[:, None], cap)


def _alike_sets(sets: np.ndarray) -> list[list[int]]:
    """List, for each bit set of slots, itself and then the sets above the Jaccard threshold."""
    alike = [[number] for number in range(len(sets))]
    # Unequal sets pass the threshold only if they share ten slots or more.
    large = np.flatnonzero(np.bitwise_count(sets) >= 10)
    for rows in np.array_split(large, len(large) ** 2 // _PAIRS_AT_ONCE + 1):
        differing = np.bitwise_count(sets[rows, None] ^ sets[large])
        # Of at most 56 slots, sets that differ in six have a Jaccard index below 0.9.
        row, column = np.nonzero((differing > 0) & (differing < 6))
        first, second = rows[row], large[column]
        jaccard = np.bitwise_count(sets[first] & sets[second]) / np.bitwise_count(sets[first] | sets[second])
        for pair in np.argsort(-jaccard, kind="stable")[: np.count_nonzero(jaccard > _JACCARD)]:
            alike[first[pair]].append(int(second[pair]))
    return alike
