"""Dates that are placeholders, that lie far from the rest, or that have no time of day."""

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.dataset import HOUR
from poicore.data.import_report import ImportNotes
from poicore.errors import PoicoreError, Remedy

_DAY = 24 * HOUR
# Fixed years, and not today's date, so that a file always gives the same dataset.
_FIRST_YEAR, _LAST_YEAR = 1990, 2049
_PLACEHOLDER_GAP_DAYS = 5 * 365
_DISTANT_GAP_DAYS = 90
_FEWEST_ROWS = 10


def _days(clock: np.ndarray) -> np.ndarray:
    return clock.astype("datetime64[D]")


def _periods(days: np.ndarray, gap_days: int) -> list[np.ndarray]:
    """Split the sorted, distinct days into periods at each gap of more than `gap_days`."""
    distinct = np.sort(pd.unique(days.view(np.int64)))
    return np.split(distinct.astype("datetime64[D]"), np.flatnonzero(np.diff(distinct) > gap_days) + 1)


def _is_unlikely_year(days: np.ndarray) -> np.ndarray:
    return (days < np.datetime64(f"{_FIRST_YEAR}")) | (days >= np.datetime64(f"{_LAST_YEAR + 1}"))


def _is_default_day(days: np.ndarray) -> np.ndarray:
    """Mark the days that, in some time zone, hold the turn of a year, or second 999,999,999 or 2**31."""
    new_year = (days + 2).astype("datetime64[Y]") != (days - 2).astype("datetime64[Y]")
    limits = np.array(["2001-09-09", "2038-01-19"], "datetime64[D]")
    return new_year | (np.abs(days[:, None] - limits).astype(int) <= 1).any(axis=1)


def placeholders(clock: np.ndarray) -> np.ndarray:
    """Mark the times that are years apart from the rest, and on a day that programs write for a missing date."""
    periods = _periods(days := _days(clock), _PLACEHOLDER_GAP_DAYS)
    suspect = [period for period in periods if (_is_unlikely_year(period) | _is_default_day(period)).all()]
    if len(suspect) < len(periods):
        return np.isin(days, np.concatenate([days[:0], *suspect]))
    if np.isin(days, np.array(["1900-01-01", "1969-12-31", "1970-01-01"], "datetime64[D]")).all():
        raise PoicoreError(
            f"The times, such as {pd.Timestamp(clock[0])}, all have a placeholder date. They may have been "
            "converted with the wrong unit. Use the original times or, to use another column, ",
            Remedy("column", "time"),
            ".",
        )
    return np.zeros(len(clock), bool)


def check_distant_dates(clock: np.ndarray, notes: ImportNotes) -> None:
    """Report the dates that lie far from the rest. They may be true, so they are kept."""
    days = _days(clock)
    if (unlikely := days[_is_unlikely_year(days)]).size:
        notes.warn(
            f"Check-ins dated before {_FIRST_YEAR} or after {_LAST_YEAR} were kept: {len(unlikely):,} of them, "
            f"such as one on {unlikely[0]}. Check that the time column holds dates."
        )
        return
    periods = _periods(days, _DISTANT_GAP_DAYS)
    period = np.searchsorted([each[-1] for each in periods], days)
    first, last = periods[np.bincount(period).argmax()][[0, -1]]
    is_distant = (days < first - (last - first)) | (days > last + (last - first))
    is_distant |= np.array([_is_default_day(each).all() for each in periods])[period]
    if (distant := days[is_distant & ((days < first) | (days > last))]).size:
        # A large share is a second period of collection, as in Massive-STEPS.
        record = notes.warn if len(distant) < len(days) / 10 else notes.add
        record(
            f"Check-ins dated far outside the main period, {first} to {last}, were kept: {len(distant):,} of them, "
            f"such as one on {distant[0]}. If those dates are wrong, correct or remove their rows."
        )


def as_local_dates(clock: np.ndarray, zone: np.ndarray) -> np.ndarray | None:
    """Return the dates if the times have a zone and all share a time of day, apart from summer time, or else None."""
    ticks = clock.astype(np.int64)
    since_first = (ticks - ticks[0]) % _DAY
    if len(clock) < _FEWEST_ROWS or np.isnan(zone).any() or not np.isin(since_first, [0, HOUR, 23 * HOUR]).all():
        return None
    if not (steps := np.diff(np.unique(ticks))).size or steps.min() < 23 * HOUR:
        return None
    # In UTC, midnight east of Greenwich falls on the afternoon or evening before.
    is_day_before = (zone == 0) & (ticks % _DAY > 12 * HOUR) & (ticks % (HOUR // 4) == 0)
    return (_days(clock) + is_day_before.astype(int)).astype(clock.dtype)


def check_dates_alone(local: np.ndarray, duplicates: int, notes: ImportNotes) -> bool:
    """Warn if the check-ins have a date but no time of day, and return whether that is so."""
    time_of_day = local.astype(np.int64) % _DAY
    if time_of_day.any() and (len(local) < _FEWEST_ROWS or (time_of_day != time_of_day[0]).any()):
        return False
    lost = f" Repeats of a user, POI and date were dropped as duplicates: {text.counted(duplicates, 'check-in')}."
    notes.warn(
        f"There is no time of day, so every check-in is at {pd.Timestamp(local[0]):%H:%M}, local time. Check-ins on "
        f"one day keep the file's order, and models cannot use hours or short time gaps.{lost if duplicates else ''}"
    )
    return True


def check_midnights(clock: np.ndarray, notes: ImportNotes) -> None:
    """Warn if far more times are exactly midnight than any other time of day."""
    time_of_day = clock.astype(np.int64) % _DAY
    others = time_of_day[time_of_day != 0]
    midnights = len(clock) - len(others)
    if len(others) and midnights >= len(clock) / 100 and midnights >= 5 * pd.Series(others).value_counts().max():
        notes.warn(f"{midnights:,} check-ins are at exactly 00:00:00, so they may have a date but no time of day.")
