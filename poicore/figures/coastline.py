"""OpenStreetMap's coastline, clipped once for each dataset. A worker clips it, because that takes over a gigabyte."""

import time
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from poicore import storage
from poicore.errors import PoicoreError
from poicore.jobs.cache import CachedResult
from poicore.workspace import Workspace

CREDIT = "© OpenStreetMap contributors"
_LONGEST_WAIT_S = 180
_TILE_DEGREES, _COARSE_DEGREES = 0.5, 0.03
_MOST_TILES = 120


def is_installed() -> bool:
    return find_spec("roaring_landmask") is not None


def coastline_task(workspace: Workspace, dataset_id: str) -> CachedResult:
    return CachedResult.of(workspace.home, "coastline", dataset_id, "coastline.wkb")


def start_clipping(workspace: Workspace, dataset_id: str) -> None:
    """Start before a map needs the coastline. A failure is reported when one does."""
    if is_installed():
        with suppress(PoicoreError):
            coastline_task(workspace, dataset_id).advance()


def _pois_of(workspace: Workspace, dataset_id: str) -> pd.DataFrame:
    """Return a dataset's POIs, which may be known only from a model that was loaded without the dataset."""
    for summary in workspace.dataset_summaries():
        if summary["id"] == dataset_id:
            return workspace.dataset(summary["name"]).pois
    for run in workspace.runs():
        if run.record.dataset_id == dataset_id and len(pois := run.fitted.vocabulary.pois):
            return pois
    raise PoicoreError("its dataset is not in this workspace")


def _within(land: np.ndarray, bounds: np.ndarray, box: tuple[float, ...]) -> np.ndarray:
    near = (bounds[:, 0] < box[2]) & (bounds[:, 2] > box[0]) & (bounds[:, 1] < box[3]) & (bounds[:, 3] > box[1])
    return shapely.clip_by_rect(land[near], *box)


def _merged(pieces: np.ndarray, tolerance: float) -> shapely.Geometry:
    parts = shapely.get_parts(pieces)
    simple = shapely.simplify(parts[shapely.area(parts) > 6 * tolerance**2], tolerance, preserve_topology=False)
    return shapely.GeometryCollection(list(simple[~shapely.is_empty(simple)]))


def compute(home: Path, dataset_id: str, report: object) -> bytes:
    """Return WKB of the detailed land around the busiest areas, the region that is detailed, and a coarse outline."""
    from roaring_landmask import LandmaskProvider, Shapes

    pois = _pois_of(Workspace(home), dataset_id)
    lat, lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    reach = (lon.min() - 30, lat.min() - 30, lon.max() + 30, lat.max() + 30)
    # Clipped first, because taking the world's 700,000 islands apart takes seconds.
    land = shapely.get_parts(shapely.clip_by_rect(shapely.from_wkb(Shapes.wkb(LandmaskProvider.Osm)), *reach))
    bounds = shapely.bounds(land)
    tiles, counts = np.unique(np.round(np.column_stack([lon, lat]) / _TILE_DEGREES), axis=0, return_counts=True)
    busiest = tiles[np.argsort(-counts, kind="stable")[:_MOST_TILES]] * _TILE_DEGREES
    cover = shapely.union_all(shapely.box(*(busiest - 2 * _TILE_DEGREES).T, *(busiest + 2 * _TILE_DEGREES).T))
    detailed = np.concatenate([_within(land, bounds, area.bounds) for area in shapely.get_parts(cover)])
    large = (bounds[:, 2] - bounds[:, 0]) > 2 * _COARSE_DEGREES
    outline = _merged(land[large], _COARSE_DEGREES)
    return shapely.to_wkb(shapely.GeometryCollection([_merged(detailed, 5e-5), cover, outline]))


@lru_cache(maxsize=2)
def _cached_land(path: Path) -> tuple[np.ndarray, shapely.Geometry]:
    """Return the land, in as much detail as was cached, and the region that is detailed."""
    with storage.reading("The cached coastline", f"Remove {path}."):
        detailed, cover, outline = shapely.get_parts(shapely.from_wkb(path.read_bytes()))
    detailed, outline = shapely.get_parts(detailed), shapely.get_parts(outline)
    # Pieces that the region's edge separates are joined again, or a shore would be drawn between them.
    at_edge, beside = shapely.dwithin(detailed, cover.boundary, 1e-3), shapely.intersects(outline, cover)
    beyond = shapely.difference(shapely.make_valid(outline[beside]), cover.buffer(-1e-3, join_style="mitre"))
    joined = shapely.union_all([*shapely.make_valid(detailed[at_edge]), *beyond])
    return np.concatenate([detailed[~at_edge], outline[~beside], shapely.get_parts(joined)]), cover


def land_in(
    task: CachedResult, box: tuple[float, float, float, float], detail: float, wait: bool
) -> list[shapely.Polygon] | None:
    """Return the land in (west, south, east, north) to `detail` degrees, or None if it is not ready or too coarse."""
    deadline = time.monotonic() + _LONGEST_WAIT_S
    while not task.done:
        task.advance()
        if time.monotonic() > deadline:
            raise PoicoreError("the process that clips it did not finish, perhaps for lack of memory")
        if not wait:
            return None
        time.sleep(0.05)
    land, cover = _cached_land(task.path)
    if not cover.intersects(shapely.box(*box)) and box[3] - box[1] < 40 * _COARSE_DEGREES:
        return None
    bounds = shapely.bounds(land).reshape(-1, 4)
    pieces = []
    for shift in (-360, 0, 360):
        found = _within(land, bounds, (box[0] - shift, box[1], box[2] - shift, box[3]))
        pieces += list(shapely.transform(found, lambda xy, shift=shift: xy + np.array([shift, 0])))
    parts = shapely.get_parts(shapely.get_parts(_merged(np.array(pieces, object), detail)))
    return [part for part in parts if part.geom_type == "Polygon"]
