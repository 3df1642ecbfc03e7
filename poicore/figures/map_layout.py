"""The layout of a case's map, in print and on screen: which POIs it shows and magnifies, and the arcs between them."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import Proj
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from poicore import geo

NARROWEST_KM, NARROWEST_INSET_KM = 0.6, 0.15
# Lengths on the map are in badge radii.
MARGIN = 2.6
_PIN_REACH = 4.0
# An inset is tried at this many overlapping pairs of pins, and is used if it leaves at most this share of them.
_CROWDED_PAIRS, _SHARE_LEFT = 5, 0.7
# How much a pin counts in the choice of an inset, beside one that is favoured.
_OTHER_WEIGHT = 0.4
_LEAST_MAGNIFIED = 2.5
_MOST_COVERED = 0.4
_BEND = 0.1


@dataclass(frozen=True)
class MapLayout:
    framed: np.ndarray
    """Whether the overview shows each POI."""
    magnified: np.ndarray
    """Whether the inset shows each POI. If it shows none, there is no inset."""
    inset_share: float = 0.0
    """The inset's share of the width."""


def in_frame(lat: np.ndarray, lon: np.ndarray, always_km: float = 2.0) -> np.ndarray:
    """Return which POIs lie close together. A few distant ones would shrink the rest to a dot."""
    km = geo.haversine_km(lat[:, None], lon[:, None], lat, lon) if len(lat) <= 500 else None
    reach = geo.haversine_km(*geo.centre(lat, lon), lat, lon) if km is None else km[np.argmin(km.sum(axis=1))]
    return reach <= max(3.5 * np.quantile(reach, 0.6, method="lower"), always_km)


def round_length(longest: float) -> float:
    """Round down to 1, 2 or 5 times a power of ten, for a scale bar."""
    return max(step * 10.0 ** math.floor(math.log10(longest / step)) for step in (1, 2, 5))


def _scale(km: np.ndarray, room: np.ndarray, narrowest: float = NARROWEST_KM) -> float:
    """Return the kilometres per badge radius at which these points fit."""
    return float(max((np.ptp(km, axis=0) / (room - 2 * MARGIN)).max(), narrowest / room[1]))


def _crowding(km: np.ndarray, weights: np.ndarray, scale: float) -> float:
    """Estimate the number of pairs of pins that overlap. A pair counts as the product of its pins' weights."""
    pairs = np.outer(weights, weights)[np.triu_indices(len(km), 1)]
    return float((pairs / (1 + (pdist(km) / (_PIN_REACH * scale)) ** 2)).sum())


def _clusters(km: np.ndarray) -> list[list[int]]:
    members = [[number] for number in range(len(km))]
    for first, second in linkage(km, "complete")[:, :2].astype(int):
        members.append(members[first] + members[second])
    return [cluster for cluster in members if len(cluster) > 2]


def _has_room(sizes: np.ndarray, room: np.ndarray) -> bool:
    return bool((sizes < room - 1).all() and sizes.prod(axis=1).sum() < _MOST_COVERED * room.prod())


def plan(
    lat: np.ndarray,
    lon: np.ndarray,
    needed: np.ndarray,
    sizes: np.ndarray,
    room: np.ndarray,
    always_km: float = 2.0,
    favoured: np.ndarray | None = None,
) -> MapLayout:
    """Lay out pins of `sizes` on a map of `room`. The `needed` POIs are shown however distant they are.

    An inset holds at least one of the `favoured` POIs, and is chosen mainly to set those apart.
    """
    favoured = needed if favoured is None else favoured
    weights = np.where(favoured, 1.0, _OTHER_WEIGHT)
    middle_lat, middle_lon = geo.centre(lat, lon)
    km = np.column_stack(Proj(proj="aeqd", lat_0=middle_lat, lon_0=middle_lon, units="km")(lon, lat))
    framed = needed | in_frame(lat, lon, always_km)
    widest = 2 * _scale(km[framed], room)
    for number in np.argsort(np.linalg.norm(km, axis=1)):
        framed[number] |= _scale(np.vstack([km[framed], km[number]]), room) <= widest
    best = MapLayout(framed, np.zeros_like(framed))
    whole = _scale(km[framed], room)
    if _crowding(km[framed], np.ones(framed.sum()), whole) < _CROWDED_PAIRS:
        return best
    fewest = _SHARE_LEFT * _crowding(km[framed], weights[framed], whole)
    for cluster in _clusters(km[framed]):
        inside = np.isin(np.arange(len(km)), np.flatnonzero(framed)[cluster])
        share = 0.58 if 2 * inside.sum() > len(km) else 0.45
        inset, overview = room * [share, 1], room * [1 - share, 1]
        near, far = _scale(km[inside], inset, NARROWEST_INSET_KM), _scale(km[framed], overview)
        rest = framed & ~inside
        pairs = _crowding(km[inside], weights[inside], near)
        pairs += _crowding(
            np.vstack([km[rest], km[inside].mean(axis=0)]), np.r_[weights[rest], weights[inside].max()], far
        )
        fits = _has_room(sizes[inside], inset) and _has_room(sizes[~inside], overview)
        if fits and favoured[inside].any() and far >= _LEAST_MAGNIFIED * near and pairs <= fewest:
            best = MapLayout(framed, inside, share)
            fewest = pairs
    return best


@dataclass(frozen=True)
class Arc:
    points: np.ndarray
    arrow: np.ndarray | None
    """The corners of an arrowhead half way along the part that is in view, if that is long enough for one."""


def arc(start: np.ndarray, end: np.ndarray, view: shapely.Polygon, radius: float, most_bend: float = 2.5) -> Arc:
    """Return a transition's arc, curved so that the reverse transition has another path. `radius` is a badge's."""
    step = end - start
    length = float(np.linalg.norm(step))
    along = np.linspace(0, 1, 25)[:, None]
    bend = min(_BEND, most_bend * radius / max(length, 1e-9))
    points = start + along * step + 2 * bend * along * (1 - along) * [step[1], -step[0]]
    visible = shapely.get_parts(shapely.clip_by_rect(shapely.LineString(points), *view.bounds))
    seen = max(visible, key=shapely.length, default=None)
    if seen is None or seen.length < 3 * radius:
        return Arc(points, None)
    tail, tip = shapely.get_coordinates(seen.interpolate(seen.length / 2 + radius * np.array([-0.5, 0.5])))
    across = 0.4 * np.array([tip[1] - tail[1], tail[0] - tip[0]])
    return Arc(points, np.array([tip, tail + across, tail - across]))
