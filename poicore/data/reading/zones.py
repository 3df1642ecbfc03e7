"""Time zones and offsets from UTC. Offsets are in minutes."""

import zoneinfo

import numpy as np
import pandas as pd

from poicore.data.dataset import MICROSECONDS
from poicore.data.import_report import ImportNotes
from poicore.data.reading.values import numbers

_LARGEST_OFFSET = 15 * 60


def parse_offsets(cells: pd.Series) -> np.ndarray:
    """Parse offsets written as Z, UTC, +02, +0200 or UTC+02:00. Anything else gives NaN."""
    codes, distinct = pd.factorize(cells.str.upper())
    parts = pd.Series(distinct, dtype="str").str.extract(r"^(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?$")
    size = parts[1].astype(float) * 60 + parts[2].astype(float).fillna(0)
    return np.where(distinct.isin(["Z", "UTC", "GMT"]), 0, np.where(parts[0] == "-", -size, size))[codes]


def read_offset_column(cells: pd.Series) -> np.ndarray:
    """Parse a column of offsets in hours, minutes or seconds, or written as +02:00. An unusable one gives NaN."""
    values = numbers(cells)
    typical = np.median(np.abs(values[np.abs(values) > 0])) if (np.abs(values) > 0).any() else 0
    scale = 60 if typical <= 14 else 1 if typical <= _LARGEST_OFFSET else 1 / 60
    is_text = np.isnan(values) | cells.str.fullmatch(r"[+-]\d{4}").to_numpy()
    minutes = np.round(np.where(is_text, parse_offsets(cells), values * scale))
    # Every zone is a multiple of 15 minutes from UTC. Other values are placeholders, or in another unit.
    return np.where((np.abs(minutes) <= _LARGEST_OFFSET) & (np.round(minutes / 15) == minutes / 15), minutes, np.nan)


def offsets_in_zone(clock: np.ndarray, zone: str, is_local: bool) -> np.ndarray:
    """Return a named zone's offsets at these times. The hour that repeats in autumn is read as the earlier one."""
    times, rules = pd.DatetimeIndex(clock), zoneinfo.ZoneInfo(zone)
    if is_local:
        aware = times.tz_localize(rules, ambiguous=np.ones(len(times), bool), nonexistent="shift_backward")
    else:
        aware = times.tz_localize("UTC").tz_convert(rules)
    return np.round(np.array((aware.tz_localize(None) - aware.tz_convert(None)) / pd.Timedelta(minutes=1)))


def instants(clock: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Convert times that are `offset` ahead of UTC to microseconds since 1970, UTC."""
    return clock.astype(np.int64) - offset.astype(np.int64) * 60 * MICROSECONDS


def instants_and_offsets(
    rows: pd.DataFrame, poi: np.ndarray, pois: pd.DataFrame, notes: ImportNotes
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's instant and local offset. A missing offset is that of the time zone at the row's POI."""
    clock, zone, offset = rows["clock"].to_numpy(), rows["zone"].to_numpy(), rows["utc_offset"].to_numpy(copy=True)
    is_local = np.isnan(zone)
    if len(unknown := np.flatnonzero(np.isnan(offset))):
        from tzfpy import get_tz

        names = pd.Categorical([name or "UTC" for name in map(get_tz, pois["lon"].tolist(), pois["lat"].tolist())])
        times = instants(clock, np.nan_to_num(zone)).astype("datetime64[us]")
        groups = pd.DataFrame({"zone": names.take(poi[unknown]), "local": is_local[unknown]})
        for (name, local), group in groups.groupby(["zone", "local"], observed=True).indices.items():
            offset[unknown[group]] = offsets_in_zone(times[unknown[group]], name, local)
    source = "the coordinates" if len(unknown) == len(rows) else "the offset column"
    fallback = ", or from the coordinates where that column has no usable value" if 0 < len(unknown) < len(rows) else ""
    notes.add(f"Local time comes from {source}{fallback}.")
    return instants(clock, np.where(is_local, offset, zone)), offset
