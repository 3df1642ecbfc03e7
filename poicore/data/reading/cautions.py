"""What a dataset's values say about how it was made."""

import re

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.dataset import HOUR, MICROSECONDS
from poicore.data.reading.fields import plain
from poicore.data.reading.table import Table
from poicore.errors import PoicoreError

_FAR_KM, _OFTEN_FAR = 1.0, 0.1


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
                f"The column {header!r} puts these {places:,} places into {groups:,} groups. If each group is one "
                "place, import again with it as the column for poi."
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
            f"Warning: different places seem to share an id. Merging them moves {far:.0%} of check-ins by over "
            f"{text.distance(_FAR_KM)}, and by up to {text.distance(km.max())}. If places are numbered for each user, "
            "cluster all users' places together, or import again with no column for poi."
        )
    return notes


def on_dates_alone(clock: np.ndarray, duplicates: int) -> list[str]:
    if (clock.astype(np.int64) % (24 * HOUR)).any():
        return []
    lost = f" {text.counted(duplicates, 'visit')} to a place on the same day became duplicates, and were dropped."
    return [
        "There is no time of day, so every check-in is at 00:00. A day's visits keep the file's order, and models "
        f"cannot use hours or short gaps.{lost if duplicates else ''}"
    ]


def on_density(visits: pd.DataFrame, users: int, places: int) -> list[str]:
    if len(visits) < 3 * users or len(visits) < 1.5 * places:
        return [
            f"The data is too thin to learn from: {len(visits) / users:.1f} check-ins a user and "
            f"{len(visits) / places:.1f} a POI. Import a longer period, or the whole file."
        ]
    return []


def on_revisits(visits: pd.DataFrame, users: int) -> list[str]:
    # The first rows settle it for most data.
    if len(visits) < 2 * users or any(rows.duplicated(["user", "poi"]).any() for rows in (visits.head(10_000), visits)):
        return []
    return [
        "There are no revisits: no user goes to a place twice. RecBole's merged files are so, since they keep one row "
        "for each user and POI. Most real visits are revisits, so use the file that is not merged, if there is one."
    ]
