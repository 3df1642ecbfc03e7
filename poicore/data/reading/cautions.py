"""What a dataset's values say about how it was made."""

import re

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.dataset import MICROSECONDS, NO_PART, warning
from poicore.data.reading import values
from poicore.data.reading.fields import plain
from poicore.data.reading.table import Table
from poicore.errors import PoicoreError, some_of

_FAR_KM, _OFTEN_FAR = 1.0, 0.1
_REMOTE_KM, _OFTEN_DROPPED = 300, 0.05
# These can be real ids, so they are kept. Clustering programs give -1 to the points that are in no cluster.
_DOUBTFUL_IDS = r"(?i)n\.?a\.?|nan|none|nil|null|unknown|missing|-1|-9+|[-.?]+"


def refuse_gps_track(visits: pd.DataFrame, pois: pd.DataFrame) -> None:
    """For data with no POI id."""
    is_move = np.diff(visits["user"]) == 0
    gaps = np.diff(visits["time"])[is_move] / MICROSECONDS
    if len(gaps) < 10 or (gap := np.median(gaps)) > 600:
        return
    lat, lon = pois[["lat", "lon"]].to_numpy()[visits["poi"]].T
    km = np.median(geo.haversine_km(lat[:-1], lon[:-1], lat[1:], lon[1:])[is_move])
    is_steady = np.mean(np.abs(gaps - gap) <= gap / 5) > 0.5
    if (gap <= 120 and len(pois) > len(visits) / 2) or (is_steady and km < 0.2):
        raise PoicoreError(
            f"This looks like a raw GPS track: there is no POI id, and points are {gap:.0f} s and {text.distance(km)} "
            "apart. Models need visits to places. Detect stay points first, for instance with trackintel or "
            "scikit-mobility, and import those."
        )


def on_clusters(table: Table, columns: dict[str, str], places: int) -> list[str]:
    """For data with no POI id, a column that may be one."""
    for header in table.headers:
        is_likely = header not in columns.values() and re.search("cluster|^(stop|stay|site|label)(id)?$", plain(header))
        if is_likely and 1 < (groups := table.cells[header].nunique()) < places:
            return [
                warning(
                    f"The column {header!r} puts these {places:,} places into {groups:,} groups. If each group is one "
                    "place, import again with it as the column for poi."
                )
            ]
    return []


def on_spread(poi: np.ndarray, lat: np.ndarray, lon: np.ndarray, pois: pd.DataFrame) -> list[str]:
    """How far rows lie from the coordinates that their POI was given."""
    own_lat, own_lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    if not len(moved := np.flatnonzero((lat != own_lat[poi]) | (lon != own_lon[poi]))):
        return []
    km = geo.haversine_km(lat[moved], lon[moved], own_lat[poi[moved]], own_lon[poi[moved]])
    worst = moved[km.argmax()]
    widest = geo.haversine_km(lat[worst], lon[worst], lat[poi == poi[worst]], lon[poi == poi[worst]]).max()
    notes = [
        f"POIs with several coordinates take the commonest: {len(np.unique(poi[moved])):,} of them. Those of "
        f"{pois['poi'].iat[poi[worst]]!r} are {text.distance(widest)} apart."
    ]
    if (far := np.count_nonzero(km > _FAR_KM) / len(poi)) > _OFTEN_FAR:
        notes.append(
            warning(
                f"Different places seem to share an id. Merging them moves {far:.0%} of check-ins by over "
                f"{text.distance(_FAR_KM)}, and by up to {text.distance(km.max())}. If places are numbered for each "
                "user, cluster all users' places together, or import again with no column for poi."
            )
        )
    return notes


def on_remote_places(poi: np.ndarray, pois: pd.DataFrame) -> list[str]:
    """Warn of a few check-ins far from all the others, as a lost sign or a placeholder puts them."""
    lat, lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    km = geo.haversine_km(lat, lon, np.median(lat[poi]), np.median(lon[poi]))
    is_remote = km > max(_REMOTE_KM, 10 * np.quantile(km[poi], 0.8))
    if not is_remote.any():
        return []
    worst = km.argmax()
    return [
        warning(
            f"Check-ins that lie far from the rest were kept: {is_remote[poi].sum():,} of them. The POI "
            f"{pois['poi'].iat[worst]!r}, at {lat[worst]:g}, {lon[worst]:g}, is {text.distance(km[worst])} away. If "
            "those coordinates are wrong, correct or remove their rows."
        )
    ]


def on_ids(noun: str, codes: np.ndarray, ids: pd.Index) -> list[str]:
    """Report ids that may be one id in several spellings, or may stand for a missing value."""
    notes = []
    keys = values.spelling_key(ids.to_series()).str.replace(r"^0*(\d+)(?:\.0)?$", r"\1", regex=True)
    if len(alike := ids[keys.duplicated(keep=False)]):
        notes.append(f"These {noun} ids are spelt nearly alike, and were kept apart: {some_of(alike, 4)}.")
    if (is_doubtful := ids.str.fullmatch(_DOUBTFUL_IDS)).any():
        notes.append(
            warning(
                f"These {noun} ids may stand for a missing value, and were kept as ids: {some_of(ids[is_doubtful], 4)} "
                f"({text.counted(int(is_doubtful[codes].sum()), 'row')}). If they are missing, empty those cells."
            )
        )
    return notes


def on_dropped(counts: dict[str, int], rows_read: int) -> list[str]:
    """Warn if many rows could not be used. Duplicates lose nothing."""
    unusable = {why: count for why, count in counts.items() if why != "duplicate"}
    if (share := sum(unusable.values()) / rows_read) < _OFTEN_DROPPED:
        return []
    reasons = ", ".join(f"{why}: {count:,}" for why, count in unusable.items())
    return [warning(f"{share:.0%} of the rows could not be used, and were dropped ({reasons}).")]


def on_parts(split: np.ndarray, overlapping: int) -> list[str]:
    notes = []
    if overlapping:
        notes.append(
            f"The training, validation and test sets share {text.counted(overlapping, 'check-in')}. Each was kept only "
            "in the first of those sets that has it, so that no model is tested on what it was trained on."
        )
    if 0 < (unassigned := int((split == NO_PART).sum())) < len(split):
        notes.append(f"The split puts {text.counted(unassigned, 'check-in')} in no training, validation or test set.")
    return list(map(warning, notes))


def on_density(visits: pd.DataFrame, users: int, places: int) -> list[str]:
    if len(visits) < 3 * users or len(visits) < 1.5 * places:
        return [
            warning(
                f"The data is too thin to learn from: {len(visits) / users:.1f} check-ins a user and "
                f"{len(visits) / places:.1f} a POI. Import a longer period, or the whole file."
            )
        ]
    return []


def on_revisits(visits: pd.DataFrame, users: int) -> list[str]:
    # The first rows settle it for most data.
    if len(visits) < 2 * users or any(rows.duplicated(["user", "poi"]).any() for rows in (visits.head(10_000), visits)):
        return []
    return [
        warning(
            "There are no revisits: no user goes to a place twice. RecBole's merged files are so, since they keep one "
            "row for each user and POI. Most real visits are revisits, so use the file that is not merged, if there is "
            "one."
        )
    ]
