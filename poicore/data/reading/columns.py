"""Which of a table's columns is which field."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from poicore.data.reading import values
from poicore.data.reading.fields import (
    COORDINATES,
    FIELDS,
    HOUR,
    PLACE_FIELDS,
    REQUIRED_FIELDS,
    headers_for,
    names_a_field,
    plain,
)
from poicore.data.reading.parts import holds_parts
from poicore.data.reading.roles import Tables
from poicore.data.reading.table import Table
from poicore.data.reading.times import read_times
from poicore.data.reading.zones import instants
from poicore.errors import AmbiguousInput, Part, PoicoreError, Remedy, question, some_of

_TIME_OF_DAY = r"(?i)\d{1,2}[:.]\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(z|[+-]\d\d:?\d\d)?"
_DATE_ALONE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|(?:19|20)\d{6}"
# A wrong guess at one of these would change results, so two candidates are a question. The rest take the first.
_ASKED = ("user", "poi", "lat", "lon", "time", "category", "split")


def candidates(table: Table, field: str) -> list[str]:
    """The columns that could be a field, judged by header and, for times, by their cells."""
    found = headers_for(field, table.headers)
    if field == "time":
        whole = [header for header in found if not _is_time_of_day(table, header)]
        dates = whole or headers_for("date", table.headers)
        hours = [header for header in table.headers if re.fullmatch(HOUR, plain(header))]
        if len(dates) == 1 and (whole or not found) and _holds_mostly(table, dates[0], _DATE_ALONE):
            return [header for header in found + hours if _is_time_of_day(table, header)][:1] or dates
        return whole or found or dates
    if field == "split":
        return found or [header for header in table.headers if holds_parts(table.cells[header])]
    return found


def _holds_mostly(table: Table, header: str, pattern: str) -> bool:
    cells = table.cells[header].head(200)
    return bool(cells[cells != ""].str.fullmatch(pattern).mean() > 0.5)


def _is_time_of_day(table: Table, header: str) -> bool:
    whole_hours = bool(re.fullmatch(HOUR, plain(header)))
    return _holds_mostly(table, header, _TIME_OF_DAY + r"|[012]?\d(?:\.0)?" * whole_hours)


def check_columns(tables: Tables, chosen: dict[str, str]) -> None:
    for field, header in chosen.items():
        if field not in FIELDS:
            raise PoicoreError(f"There is no field called {field!r}. The fields are: {', '.join(FIELDS)}.")
        if header and not _spelt_like(header, tables.headers):
            raise PoicoreError(f"There is no column {header!r}. The columns are {some_of(tables.headers, 30)}.")
    for pair in (COORDINATES, ("user", "poi")):
        first, second = (_spelt_like(chosen.get(field, ""), tables.headers) for field in pair)
        if first and first == second:
            doubled = f"The column {first[0]!r} cannot be both {' and '.join(pair)}. "
            if pair == COORDINATES:
                both = "Give each its own column or, if that one holds both, "
                raise PoicoreError(doubled, both, Remedy("column", "point", first[0]), ".")
            raise PoicoreError(doubled, "Give each its own column.")


def _spelt_like(header: str, headers: list[str]) -> list[str]:
    """A column with no header also goes by its number."""
    spellings = (header.strip().lower(), f"column {header.strip()}")
    return [header] if header in headers else [other for other in headers if other.lower() in spellings]


def _say_the_same(field: str, first: pd.Series, second: pd.Series) -> bool:
    """Whether it makes no difference which of two columns is the field."""
    if first.equals(second):
        return True
    if field in COORDINATES:
        return np.array_equal(values.numbers(first), values.numbers(second), equal_nan=True)
    if field == "time":
        with suppress(PoicoreError):
            # The first rows settle most doubts cheaply.
            return _same_instants(first.head(1000), second.head(1000)) and _same_instants(first, second)
        return False
    groups = [pd.factorize(values.identifiers(cells).where(cells != ""))[0] for cells in (first, second)]
    return field != "split" and np.array_equal(*groups)


def _same_instants(*columns: pd.Series) -> bool:
    first, second = (read_times(cells, "", None) for cells in columns)
    if np.isnan(first.zone[~np.isnat(first.clock)]).any():
        # With no zone, what the header says of the clock counts too.
        return False
    own, others = (instants(each.clock, np.nan_to_num(each.zone)) for each in (first, second))
    return np.array_equal(np.isnan(first.zone), np.isnan(second.zone)) and np.array_equal(own, others)


def _with_other_coordinate(table: Table, chosen: dict[str, str]) -> dict[str, str]:
    """To call the longitudes' column the latitude is to swap the two."""
    for field, other in (COORDINATES, COORDINATES[::-1]):
        own, others = headers_for(field, table.headers), headers_for(other, table.headers)
        if other not in chosen and own and others and _spelt_like(chosen.get(field, ""), others):
            return chosen | {other: own[0]}
    return chosen


def match_columns(table: Table, chosen: dict[str, str], *, places: bool = False, ask: bool = True) -> dict[str, str]:
    """Field to header. With `ask` off, a field that two columns fit is left out instead of raised."""
    columns, chosen = {}, _with_other_coordinate(table, chosen)
    for field in ("poi", *PLACE_FIELDS) if places else FIELDS:
        if chosen.get(field) == "":
            continue
        options = _spelt_like(chosen[field], table.headers) if field in chosen else []
        if not options and (field not in chosen or field not in PLACE_FIELDS):
            taken = {header for other, header in chosen.items() if other != field}
            options = [header for header in candidates(table, field) if header not in taken]
        if places and field == "poi" and not options:
            options = [header for header in table.headers if plain(header) == "id"]
        others = options[1:] if field in _ASKED else []
        if not all(_say_the_same(field, table.cells[options[0]], table.cells[other]) for other in others):
            if ask:
                raise _which_column(table, field, options)
        elif options:
            columns[field] = options[0]
    if "time" not in columns or not _is_time_of_day(table, columns["time"]):
        columns.pop("date", None)
    elif "date" not in chosen and (dates := headers_for("time", table.headers)):
        dates = [header for header in dates if _holds_mostly(table, header, _DATE_ALONE)]
        columns = ({"date": dates[0]} if dates else {}) | columns
    if "lat" in columns and "lon" in columns:
        columns.pop("point", None)
    return columns


def columns_used(own: dict[str, str], place_columns: dict[str, str]) -> dict[str, str]:
    """Field to header, for check-ins with a POI table. What that table says of a place comes first."""
    location = {"point", *COORDINATES}
    overruled = location if location & place_columns.keys() else set()
    listed = {field: header for field, header in place_columns.items() if field in PLACE_FIELDS}
    return {field: header for field, header in own.items() if field not in overruled} | listed


def _which_column(table: Table, field: str, options: list[str]) -> AmbiguousInput:
    if field == "poi":
        ids = [header for header in table.headers if plain(header).endswith("id") and not names_a_field(header)]
        options = options + [header for header in ids if not re.search("cat(?!ion)|type", plain(header))]
    return question(
        f"In {table.name}, several columns could be the {field}: {some_of(options)}.", "column", field, options
    )


def settle_shared_id(checkins: Table, places: Table, columns: dict[str, str], place_columns: dict[str, str]) -> None:
    """Of id columns that group the rows alike, take a pair that joins the two tables."""
    pairs = [(own, listed) for own in _alike_ids(checkins, columns) for listed in _alike_ids(places, place_columns)]

    def joined(pair: tuple[str, str]) -> float:
        own, listed = values.identifiers(checkins.cells[pair[0]]), values.identifiers(places.cells[pair[1]])
        return own.isin(listed).sum() + (plain(pair[0]) == plain(pair[1])) / 2

    if len(pairs) > 1:
        columns["poi"], place_columns["poi"] = max(pairs, key=joined)


def _alike_ids(table: Table, columns: dict[str, str]) -> list[str]:
    return candidates(table, "poi") or [columns["poi"]]


def require_fields(table: Table, columns: dict[str, str], place_columns: dict[str, str] | None) -> None:
    def located(found: dict[str, str]) -> bool:
        return "point" in found or {*COORDINATES} <= found.keys()

    missing = [field for field in REQUIRED_FIELDS if field not in columns]
    if not located(columns) and not located(place_columns or {}):
        missing += [field for field in COORDINATES if field not in columns]
    if place_columns is not None and not ("poi" in columns and "poi" in place_columns):
        missing.append("poi (in both the check-ins and the POI table)")
    if missing:
        elsewhere: list[Part] = [" If the coordinates are in a second file, ", Remedy("option", "pois"), "."]
        raise PoicoreError(
            f"{table.name} has no column for: {', '.join(missing)}. Its columns are {some_of(table.headers, 30)}. "
            "Add what is missing or, if it goes by another name, ",
            Remedy("column", missing[0].split()[0]),
            ", and so on." if len(missing) > 1 else ".",
            *(elsewhere if "lat" in missing and place_columns is None else []),
        )
