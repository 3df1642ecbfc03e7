"""Times as they are written in a file, with the time zone that each is marked with."""

import warnings
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import MICROSECONDS
from poicore.data.import_report import ImportNotes
from poicore.data.reading.options import DateOrder, ReadOptions
from poicore.data.reading.text_table import normalised
from poicore.data.reading.values import numbers
from poicore.data.reading.zones import offsets_in_zone, parse_offsets
from poicore.errors import PoicoreError, Remedy, question

_ZONE = r"(?i)^(.*\d:\d\d(?:[.,]\d+)?(?: ?[ap]m)?) ?(z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)$"
_ZONE_NAME_AFTER_OFFSET = r"([+-]\d\d:?\d\d) \(?[A-Za-z ]+\)?$"
_ZONE_LEFT_OVER = r"(?i)\d:\d\d\S*(?: ?[ap]m)? ?(?:[+-]\d|z\b|[a-z]{1,4}t\b|utc)"
_FOURSQUARE = r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) (\d\d:\d\d:\d\d) ([+-]\d{4}|UTC|GMT) (\d{4})$"
_NUMERIC_DATE = r"^(\d\d?)[/.-] ?(\d\d?)[/.-] ?(\d{4}|\d\d)(?:,? +|T|$)(.*)$"
_SHORT_NAMED_DATE = r"(?i)^(\d\d?)[-/ ]([a-z]{3})[-/ ](\d\d)(,? +\d\d?[:.h]\d.*|)$"
_DOTTED_TIME = r"(?i)^([^:]*\d{1,4}[-/. ]\w+[-/. ]\d{1,4},?[ T]+\d\d?)[.h](\d\d)"
# A zone's name or abbreviation after a time, as in 18:00 America/Chicago, 18:00-05:00[America/Chicago] or 18:00 EST.
_NAMED_ZONE = (
    r"^(.*\d:\d\d[\d:.Z+-]*(?: ?[APap][Mm])?) ?[\[(]?([A-Z][a-z]*[A-Z]?(?:/[\w+-]+)+|[A-Z]{1,4}[TK])[\])]?( \d{4}|)$"
)
# The abbreviations that stand for one offset, in hours. CST, IST, BST and others stand for several.
_ABBREVIATIONS = {"GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10}
_ABBREVIATIONS |= {"AKST": -9, "AKDT": -8, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ABBREVIATIONS |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
# What programs write for a time that they do not have.
_PLACEHOLDERS = (0, -1, -9, -99, -999, -9999, -99999)
_UNITS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_EARLIEST, _LATEST = np.datetime64("1900-01-01"), np.datetime64("2200-01-01")
_NOT_A_TIME = np.datetime64("NaT", "us")
_CHUNK = 500_000


@dataclass(frozen=True)
class ParsedTimes:
    clock: np.ndarray
    """The date and time as written, or NaT."""
    zone: np.ndarray
    """The offset from UTC that is written with it, in minutes, or NaN."""


def read_times(cells: pd.Series, header: str, options: ReadOptions, notes: ImportNotes) -> ParsedTimes:
    cells = normalised(cells, "NFKC")
    sample = cells[cells != ""].head(1000)
    if len(sample) and np.isfinite(numbers(sample)).mean() > 0.5:
        return _from_numbers(numbers(cells), header, notes)
    if (numeric := cells.str.match(_NUMERIC_DATE)).any():
        date_order = options.date_order or _infer_date_order(cells[numeric], header)
        notes.add(f"Dates were read {date_order}.")
        cells = cells.where(~numeric, _year_first(cells[numeric], date_order))
    starts = range(0, max(len(cells), 1), _CHUNK)
    pieces = [
        _from_text_with_zone_names(cells.iloc[start : start + _CHUNK], header, bool(options.clock)) for start in starts
    ]
    clock, zone = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    return ParsedTimes(_plausible(clock), zone)


def _from_text_with_zone_names(cells: pd.Series, header: str, clock_is_stated: bool) -> tuple[np.ndarray, np.ndarray]:
    cells = _standard_spelling(cells)
    if not (is_named := cells.str.match(_NAMED_ZONE)).any():
        return _from_text(cells)
    names = cells.str.replace(_NAMED_ZONE, r"\2", regex=True).where(is_named, "")
    clock, zone = _from_text(cells.str.replace(_NAMED_ZONE, r"\1\3", regex=True))
    clock = _plausible(clock)
    for name in filter(None, names.unique()):
        rows = (names == name).to_numpy() & np.isnan(zone) & ~np.isnat(clock)
        if name in _ABBREVIATIONS:
            zone[rows] = 60 * _ABBREVIATIONS[name]
        elif "/" in name:
            with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
                zone[rows] = offsets_in_zone(clock[rows], name, True)
        if np.isnan(zone[rows]).any() and not clock_is_stated:
            raise question(
                f"In the column {header!r}, times are marked {name} (line {cells.index[rows.argmax()]}), which is not "
                "the name of one time zone. Are they the local times at their POIs? If not, write their offsets.",
                "option",
                "clock",
                ["local"],
            )
    return clock, zone


def _standard_spelling(cells: pd.Series) -> pd.Series:
    """Add the century to 03-Apr-12, and write 18.30 and 18h30 with a colon."""
    if (is_short := cells.str.match(_SHORT_NAMED_DATE)).any():
        dates = _with_century(cells[is_short].str.replace(_SHORT_NAMED_DATE, r"\3-\2-\1\4", regex=True))
        cells = cells.mask(is_short, dates.str.replace(r"^(\d+)-(\w+)-(\d+)", r"\3 \2 \1", regex=True))
    if cells.str.match(_DOTTED_TIME).any():
        cells = cells.str.replace(_DOTTED_TIME + r"\.(\d\d)", r"\1:\2:\3", regex=True)
        cells = cells.str.replace(_DOTTED_TIME + r"(\D|$)", r"\1:\2\3", regex=True)
    return cells


def _plausible(clock: np.ndarray) -> np.ndarray:
    return np.where((clock >= _EARLIEST) & (clock < _LATEST), clock, _NOT_A_TIME)


def _from_numbers(values: np.ndarray, header: str, notes: ImportNotes) -> ParsedTimes:
    values = np.where(np.isin(values, _PLACEHOLDERS), np.nan, values)
    no_zone = np.full(len(values), np.nan)
    known = values[np.isfinite(values)]
    low, typical, high = np.quantile(known, [0.25, 0.5, 0.75], method="higher") if len(known) else (0, 0, 0)
    for digits, form in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 19 <= typical / 10 ** (digits - 2) < 22:
            text = pd.Series(values).map("{:.0f}".format)
            clock = _clock(pd.to_datetime(text, format=form, errors="coerce"))
            # Seconds since 1970 have such digits from 2030 on, but few of those spell a date.
            if np.isnat(clock[np.isfinite(values)]).mean() < 0.1:
                notes.add(f"Times were read in the form {'YYYYMMDDhhmmss'[:digits]}.")
                return ParsedTimes(clock, no_zone)
    # A running counter can pass through the same numbers, but would span many decades.
    if 25_000 < typical < 75_000 and high - low < 15 * 365:
        notes.add("Times were read as a spreadsheet's day numbers.")
        return ParsedTimes(_since_1970(np.round((values - 25_569) * 86_400) * MICROSECONDS), no_zone)
    # Small numbers are more likely counts than the early 1970s, unless some lie before 1970.
    size = np.quantile(np.abs(known), 0.5, method="higher") if len(known) else 0
    least = 1e5 if low < -1e5 else 1e8
    for usual, per_second in _UNITS.items():
        if least <= size / per_second < 7e9:
            # Joined files may differ in unit. From 1973 to 2191, a number's size tells which it has.
            scale = np.full(len(values), per_second)
            units = []
            for unit, own in _UNITS.items():
                fits = (values >= 1e8 * own) & (values < 7e9 * own)
                scale[fits] = own
                if unit == usual or fits.any():
                    units.append(unit)
            each = ", according to the size of each number" if len(units) > 1 else ""
            notes.add(f"Times were read as {' or '.join(units)} since 1970{each}.")
            return ParsedTimes(_since_1970(values * (MICROSECONDS / scale)), np.zeros(len(values)))
    raise PoicoreError(
        f"The column {header!r} holds numbers such as {typical:g}, which are not dates or seconds since 1970. "
        "Write the times as 2012-04-03 18:00:00 or, to use another column, ",
        Remedy("column", "time"),
        ".",
    )


def _since_1970(microseconds: np.ndarray) -> np.ndarray:
    sane = np.abs(microseconds) < 1e17
    clock = np.round(np.where(sane, microseconds, 0)).astype(np.int64).astype("datetime64[us]")
    return _plausible(np.where(sane, clock, _NOT_A_TIME))


def _infer_date_order(cells: pd.Series, header: str) -> DateOrder:
    dates = cells.str.replace(_NUMERIC_DATE, r"\1-\2-\3", regex=True).drop_duplicates()
    first, second, third = (
        numbers(dates.str.replace(r"^(\d+)-(\d+)-(\d+)$", n, regex=True)) for n in (r"\1", r"\2", r"\3")
    )
    fits: dict[DateOrder, np.ndarray] = {
        "day-first": (first <= 31) & (second <= 12),
        "month-first": (first <= 12) & (second <= 31),
    }
    # If the first number takes many values and the last few, the last is the year.
    is_year_last = len(set(first)) >= max(5, 3 * len(set(third)))
    if dates.str.fullmatch(r"\d\d-\d+-\d\d").all() and not (is_year_last and first.max() <= 31):
        fits["year-first"] = (second <= 12) & (third >= 1) & (third <= 31)
    readable = np.any(list(fits.values()), axis=0)
    orders = [order for order, fit in fits.items() if fit[readable].all()]
    if orders and ((first == second).all() or len(orders) == 1) and orders[1:] in ([], ["month-first"]):
        return orders[0]
    leads = " or the ".join(order.removesuffix("-first") for order in orders)
    doubt = f"the {leads} could be first" if orders else "no single order of day, month and year fits all dates"
    line = dates.index[np.argmax(first != second)]
    example = f"line {line} has {cells[line]!r}"
    raise question(f"In the column {header!r}, {doubt} ({example}).", "option", "date_order", orders or list(fits))


def _with_century(cells: pd.Series) -> pd.Series:
    return cells.str.replace(r"^([7-9]\d-)", r"19\1", regex=True).str.replace(r"^(\d\d-)", r"20\1", regex=True)


def _year_first(cells: pd.Series, order: DateOrder) -> pd.Series:
    form = {"day-first": r"\3-\2-\1 \4", "month-first": r"\3-\1-\2 \4", "year-first": r"\1-\2-\3 \4"}[order]
    return _with_century(cells.str.replace(_NUMERIC_DATE, form, regex=True)).str.strip()


def _clock(parsed: pd.Series) -> np.ndarray:
    return np.array(parsed.dt.tz_localize(None), dtype="datetime64[us]")


def _from_text(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    if cells.str.match(_FOURSQUARE).any():
        cells = cells.str.replace(_FOURSQUARE, r"\5-\1-\2 \3\4", regex=True)
        for number, month in enumerate(_MONTHS, 1):
            cells = cells.str.replace(f"-{month}-", f"-{number:02}-", regex=False)
    cells = cells.str.replace(_ZONE_NAME_AFTER_OFFSET, r"\1", regex=True)
    zone = parse_offsets(cells.str.replace(_ZONE, r"\2", regex=True).where(cells.str.match(_ZONE), ""))
    cells = cells.str.replace(_ZONE, r"\1", regex=True)
    # Only complete dates with no zone left over are parsed, since pandas would silently fill in or drop the rest.
    iso = cells.str.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?([T ][\d:.]+)?")
    clock = _clock(pd.to_datetime(cells.where(iso), format="ISO8601", errors="coerce"))
    is_other = np.isnat(clock) & cells.str.match(r"(?i)^\d{4}[-/.]\d\d?[-/.]\d|.*[a-z]{3}.*\b\d{4}\b").to_numpy()
    if is_other.any():
        is_other &= ~cells.str.contains(_ZONE_LEFT_OVER + r"|\d[ T]\d\d?\.\d$").to_numpy()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            clock[is_other] = _clock(pd.to_datetime(cells[is_other], format="mixed", errors="coerce", utc=True))
    return clock, zone
