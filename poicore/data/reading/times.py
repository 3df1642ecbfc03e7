"""Cells to clock readings, with the zone that each is marked with."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import MICROSECONDS
from poicore.data.reading.options import DateOrder
from poicore.data.reading.table import normalised
from poicore.data.reading.values import numbers
from poicore.errors import AmbiguousInput, PoicoreError

_ZONE = r"(?i)^(.*\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
_ZONE_NAME_AFTER_OFFSET = r"([+-]\d\d:?\d\d) \(?[A-Za-z ]+\)?$"
_ZONE_LEFT_OVER = r"(?i)\d:\d\d\S*(?: ?[ap]m)? ?(?:[+-]\d|z\b|[a-z]{1,4}t\b|utc)"
_FOURSQUARE = r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d) ([+-]\d{4}|UTC|GMT) (\d{4})$"
_NUMERIC_DATE = r"^(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4}|\d\d)(?:,? +|T|$)(.*)$"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_EARLIEST, _LATEST = np.datetime64("1900-01-01"), np.datetime64("2200-01-01")
_NOT_A_TIME = np.datetime64("NaT", "us")
_CHUNK = 500_000


@dataclass(frozen=True)
class Readings:
    clock: np.ndarray
    """What the cell's clock says, or NaT."""
    zone: np.ndarray
    """The offset in minutes that the cell is marked with, or NaN."""
    notes: list[str]


def read_times(cells: pd.Series, header: str, date_order: DateOrder | None) -> Readings:
    cells = normalised(cells, "NFKC")
    sample = cells[cells != ""].head(1000)
    if len(sample) and np.isfinite(numbers(sample)).mean() > 0.5:
        return _from_numbers(numbers(cells), header)
    notes = []
    if (numeric := cells.str.match(_NUMERIC_DATE)).any():
        date_order = date_order or _evident_order(cells[numeric], header)
        notes.append(f"Dates were read {date_order}.")
        cells = cells.where(~numeric, _year_first(cells[numeric], date_order))
    pieces = [_from_text(cells.iloc[start : start + _CHUNK]) for start in range(0, max(len(cells), 1), _CHUNK)]
    clock, zone = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    return Readings(_plausible(clock), zone, notes)


def offset_minutes(cells: pd.Series) -> np.ndarray:
    """Offsets written as Z, UTC, +02, +0200 or UTC+02:00. NaN for anything else."""
    codes, distinct = pd.factorize(cells.str.upper())
    parts = pd.Series(distinct, dtype="str").str.extract(r"^(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?$")
    size = parts[1].astype(float) * 60 + parts[2].astype(float).fillna(0)
    return np.where(distinct.isin(["Z", "UTC", "GMT"]), 0, np.where(parts[0] == "-", -size, size))[codes]


def _plausible(clock: np.ndarray) -> np.ndarray:
    return np.where((clock >= _EARLIEST) & (clock < _LATEST), clock, _NOT_A_TIME)


def _from_numbers(values: np.ndarray, header: str) -> Readings:
    typical, unmarked = float(np.nanmedian(values)), np.full(len(values), np.nan)
    for digits, form in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 19 <= typical / 10 ** (digits - 2) < 22:
            text = pd.Series(values).map("{:.0f}".format)
            clock = _clock(pd.to_datetime(text, format=form, errors="coerce"))
            # Seconds since 1970 have such digits from 2030 on, but few of those spell a date.
            if np.isnat(clock[np.isfinite(values)]).mean() < 0.1:
                return Readings(clock, unmarked, ["Times were read as digits, from the year down."])
    if 25_000 < typical < 75_000:
        clock = _since_1970(np.round((values - 25_569) * 86_400) * MICROSECONDS)
        return Readings(clock, unmarked, ["Times were read as a spreadsheet's day numbers."])
    for unit, per_second in (("seconds", 1), ("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        if 1e8 <= typical / per_second < 7e9:
            clock = _since_1970(np.where(values > 0, values, np.nan) * (MICROSECONDS / per_second))
            return Readings(clock, np.zeros(len(values)), [f"Times were read as {unit} since 1970."])
    raise PoicoreError(
        f"The column {header!r} holds numbers such as {typical:g}, which are not dates or seconds since 1970. "
        "Choose another with --column time=HEADER, or write the times as 2012-04-03 18:00:00."
    )


def _since_1970(microseconds: np.ndarray) -> np.ndarray:
    sane = np.abs(microseconds) < 1e17
    clock = np.round(np.where(sane, microseconds, 0)).astype(np.int64).astype("datetime64[us]")
    return _plausible(np.where(sane, clock, _NOT_A_TIME))


def _evident_order(cells: pd.Series, header: str) -> DateOrder:
    first, second = (numbers(cells.str.replace(_NUMERIC_DATE, group, regex=True)) for group in (r"\1", r"\2"))
    day_first, month_first = ((first > 12) & (second <= 12)).any(), ((second > 12) & (first <= 12)).any()
    if day_first != month_first:
        return "day-first" if day_first else "month-first"
    row = int(np.argmax(first != second))
    doubt = "some dates have the day first and some the month" if day_first else "the day or the month could be first"
    raise AmbiguousInput(
        f"In the column {header!r}, {doubt} (line {cells.index[row]} has {cells.iloc[row]!r}).",
        "date_order",
        ["day-first", "month-first"],
        "--date-order day-first or --date-order month-first.",
    )


def _year_first(cells: pd.Series, order: DateOrder) -> pd.Series:
    cells = cells.str.replace(_NUMERIC_DATE, r"\3-\2-\1 \4" if order == "day-first" else r"\3-\1-\2 \4", regex=True)
    cells = cells.str.replace(r"^([7-9]\d-)", r"19\1", regex=True).str.replace(r"^(\d\d-)", r"20\1", regex=True)
    return cells.str.strip()


def _clock(parsed: pd.Series) -> np.ndarray:
    return np.array(parsed.dt.tz_localize(None), dtype="datetime64[us]")


def _from_text(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    if cells.str.match(_FOURSQUARE).any():
        cells = cells.str.replace(_FOURSQUARE, r"\5-\1-\2 \3\4", regex=True)
        for number, month in enumerate(_MONTHS, 1):
            cells = cells.str.replace(f"-{month}-", f"-{number:02}-", regex=False)
    cells = cells.str.replace(_ZONE_NAME_AFTER_OFFSET, r"\1", regex=True)
    zone = offset_minutes(cells.str.replace(_ZONE, r"\2", regex=True).where(cells.str.match(_ZONE), ""))
    cells = cells.str.replace(_ZONE, r"\1", regex=True)
    # A whole date and no zone left over: otherwise the parsers would fill in or drop something silently.
    iso = cells.str.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ][\d:.]+)?")
    clock = _clock(pd.to_datetime(cells.where(iso), format="ISO8601", errors="coerce"))
    spelt = np.isnat(clock) & cells.str.match(r"(?i)^\d{4}[-/.]\d\d?[-/.]\d|.*[a-z]{3}.*\b\d{4}\b").to_numpy()
    if spelt.any():
        spelt &= ~cells.str.contains(_ZONE_LEFT_OVER).to_numpy()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            clock[spelt] = _clock(pd.to_datetime(cells[spelt], format="mixed", errors="coerce", utc=True))
    return clock, zone
