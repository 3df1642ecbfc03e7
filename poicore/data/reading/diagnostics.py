"""Checks of imported check-ins for signs of a wrong column or a faulty export. Each adds its findings to the notes."""

import re

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.dataset import MICROSECONDS, NO_PART
from poicore.data.import_report import ImportNotes
from poicore.data.reading import values
from poicore.data.reading.fields import plain
from poicore.data.reading.text_table import TextTable
from poicore.errors import PoicoreError, some_of

_REMOTE_KM = 300
_HIGH_DROPPED_SHARE = 0.05
# These can be real ids, so they are kept. Clustering programs give -1 to the points that are in no cluster.
_DOUBTFUL_IDS = r"(?i)n\.?a\.?|nan|none|nil|null|unknown|missing|-1|-9+|[-.?]+"


def refuse_gps_track(visits: pd.DataFrame, pois: pd.DataFrame) -> None:
    """Refuse data with no POI id whose points are as frequent and as close together as GPS fixes."""
    is_transition = np.diff(visits["user"]) == 0
    gaps = np.diff(visits["time"])[is_transition] / MICROSECONDS
    if len(gaps) < 10 or (gap := np.median(gaps)) > 600:
        return
    lat, lon = pois[["lat", "lon"]].to_numpy()[visits["poi"]].T
    km = np.median(geo.haversine_km(lat[:-1], lon[:-1], lat[1:], lon[1:])[is_transition])
    is_steady = np.mean(np.abs(gaps - gap) <= gap / 5) > 0.5
    if (gap <= 120 and len(pois) > len(visits) / 2) or (is_steady and km < 0.2):
        raise PoicoreError(
            f"This looks like a raw GPS track: there is no POI id, and points are {gap:.0f} s and {text.distance(km)} "
            "apart. The models need check-ins at POIs. Detect stay points first, for instance with trackintel or "
            "scikit-mobility, and import those."
        )


def check_cluster_column(table: TextTable, columns: dict[str, str], pois: int, notes: ImportNotes) -> bool:
    """Warn if data with no POI id has an unused column that may be one, and return whether it has."""
    for header in table.headers:
        is_likely = header not in columns.values() and re.search("cluster|^(stop|stay|site|label)(id)?$", plain(header))
        if is_likely and 1 < (groups := table.cells[header].nunique()) < pois:
            notes.warn(
                f"The column {header!r} groups the {pois:,} distinct coordinates into {groups:,} clusters. If each "
                "cluster is one POI, import again and choose that column for the field poi."
            )
            return True
    return False


def check_remote_pois(poi: np.ndarray, pois: pd.DataFrame, notes: ImportNotes) -> None:
    """Warn of a few check-ins far from all the others, which a lost minus sign or a placeholder can cause."""
    lat, lon = pois["lat"].to_numpy(), pois["lon"].to_numpy()
    km = geo.haversine_km(lat, lon, np.median(lat[poi]), np.median(lon[poi]))
    if (is_remote := km > max(_REMOTE_KM, 10 * np.quantile(km[poi], 0.8))).any():
        worst = km.argmax()
        notes.warn(
            f"Check-ins that lie far from the rest were kept: {is_remote[poi].sum():,} of them. The POI "
            f"{pois['poi'].iat[worst]!r}, at {lat[worst]:g}, {lon[worst]:g}, is {text.distance(km[worst])} away. If "
            "those coordinates are wrong, correct or remove their rows."
        )


def check_ids(noun: str, codes: np.ndarray, ids: pd.Index, notes: ImportNotes) -> None:
    """Report ids that may be one id in several spellings, or may stand for a missing value."""
    keys = values.spelling_key(ids.to_series()).str.replace(r"^0*(\d+)(?:\.0)?$", r"\1", regex=True)
    if len(alike := ids[keys.duplicated(keep=False)]):
        notes.add(f"These {noun} ids are spelt almost alike, and were treated as different ids: {some_of(alike, 4)}.")
    if (is_doubtful := ids.str.fullmatch(_DOUBTFUL_IDS)).any():
        notes.warn(
            f"These {noun} ids may stand for a missing value, but were kept as ids: {some_of(ids[is_doubtful], 4)} "
            f"({text.counted(int(is_doubtful[codes].sum()), 'row')}). If the values are missing, empty those cells."
        )


def check_dropped_share(counts: dict[str, int], rows_read: int, notes: ImportNotes) -> None:
    """Warn if many rows could not be used. Duplicates do not count, since no check-in is lost with them."""
    unusable = {reason: count for reason, count in counts.items() if reason != "duplicate"}
    if (share := sum(unusable.values()) / rows_read) >= _HIGH_DROPPED_SHARE:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in unusable.items())
        notes.warn(f"{share:.0%} of the rows could not be used, and were dropped ({reasons}).")


def check_given_split(split: np.ndarray, overlapping: int, notes: ImportNotes) -> None:
    if overlapping:
        notes.warn(
            f"The training, validation and test sets share {text.counted(overlapping, 'check-in')}. Each was kept only "
            "in the first of those sets that has it, so that no model is tested on its training data."
        )
    if 0 < (unassigned := int((split == NO_PART).sum())) < len(split):
        notes.warn(f"The split puts {text.counted(unassigned, 'check-in')} in no training, validation or test set.")


def check_density(checkins: int, users: int, pois: int, notes: ImportNotes) -> None:
    if checkins < 3 * users or checkins < 1.5 * pois:
        notes.warn(
            f"The data is too sparse to train on: {checkins / users:.1f} check-ins per user and "
            f"{checkins / pois:.1f} per POI. Import a longer period, or the whole file."
        )


def check_revisits(visits: pd.DataFrame, users: int, notes: ImportNotes) -> None:
    # The first rows hold a revisit in most data, which saves a pass over the rest.
    has_revisits = any(rows.duplicated(["user", "poi"]).any() for rows in (visits.head(10_000), visits))
    if len(visits) >= 2 * users and not has_revisits:
        notes.warn(
            "There are no revisits: no user checks in at a POI twice. In real data, most check-ins are revisits. If "
            "this is one of RecBole's merged files, which keep one row per user and POI, use the unmerged file."
        )
