"""The columns of a table, matched to the fields of a check-in."""

import re
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

from poicore.data.import_report import ImportNotes
from poicore.data.reading import values
from poicore.data.reading.fields import (
    COORDINATES,
    FIELDS,
    HOUR_HEADER,
    POI_FIELDS,
    REQUIRED_FIELDS,
    headers_for,
    names_a_field,
    plain,
)
from poicore.data.reading.given_split import holds_parts
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.tables import Tables
from poicore.data.reading.text_table import TextTable
from poicore.data.reading.times import read_times
from poicore.data.reading.zones import instants
from poicore.errors import AmbiguousInput, Part, PoicoreError, Remedy, question, some_of

_TIME_OF_DAY = r"(?i)\d{1,2}[:.]\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(z|[+-]\d\d:?\d\d)?"
# In numbers, with the month's name, or as a spreadsheet's day number.
_DATE_ALONE = (
    r"(?i)(\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|(19|20)\d{6})([T ]00:00:00)?"
    r"|([a-z]+,? )?(\d\d?[a-z.]*[ -][a-z]{3,}\.?|[a-z]{3,}\.? \d\d?[a-z]*),?[ -]\d{2,4}|[2-7]\d{4}(\.0)?"
)
# A wrong guess at one of these would change results, so the user is asked. Other fields take the first candidate.
_ASKED = ("user", "poi", "lat", "lon", "time", "category", "split")


def candidates(table: TextTable, field: str) -> list[str]:
    """List the columns that could be a field, judged by their headers and, for times and splits, their cells."""
    found = headers_for(field, table.headers)
    if field == "time":
        whole = [header for header in found if not _is_time_of_day(table, header)]
        dates = whole or headers_for("date", table.headers)
        hours = [header for header in table.headers if re.fullmatch(HOUR_HEADER, plain(header))]
        if len(dates) == 1 and (whole or not found) and _holds_mostly(table, dates[0], _DATE_ALONE):
            return [header for header in found + hours if _is_time_of_day(table, header)][:1] or dates
        return whole or found or dates
    if field == "split":
        return found or [header for header in table.headers if holds_parts(table.cells[header])]
    return found


def _holds_mostly(table: TextTable, header: str, pattern: str) -> bool:
    cells = table.cells[header].head(200)
    return bool(cells[cells != ""].str.fullmatch(pattern).mean() > 0.5)


def _is_time_of_day(table: TextTable, header: str) -> bool:
    whole_hours = r"|[012]?\d(?:\.0)?" if re.fullmatch(HOUR_HEADER, plain(header)) else ""
    return _holds_mostly(table, header, _TIME_OF_DAY + whole_hours)


def check_columns(tables: Tables, chosen: dict[str, str]) -> None:
    for field, header in chosen.items():
        if field not in FIELDS:
            raise PoicoreError(f"There is no field called {field!r}. The fields are: {', '.join(FIELDS)}.")
        if header and not _matching_headers(header, tables.headers):
            absent = f"There is no column {header!r}. The columns are {some_of(tables.headers, 30)}."
            raise PoicoreError(absent, *_encoding_advice(tables.checkins[0]))
    for pair in (COORDINATES, ("user", "poi")):
        first, second = (_matching_headers(chosen.get(field, ""), tables.headers) for field in pair)
        if first and first == second:
            doubled = f"The column {first[0]!r} cannot be both {' and '.join(pair)}. "
            if pair == COORDINATES:
                both = "Give each its own column or, if that one holds both, "
                raise PoicoreError(doubled, both, Remedy("column", "point", first[0]), ".")
            raise PoicoreError(doubled, "Give each its own column.")


def _matching_headers(header: str, headers: list[str]) -> list[str]:
    """List the headers that a user's text names, in any case. A column with no header is named by its number."""
    spellings = (header.strip().lower(), f"column {header.strip()}")
    return [header] if header in headers else [other for other in headers if other.lower() in spellings]


def _are_equivalent(field: str, first: pd.Series, second: pd.Series) -> bool:
    """Return whether either of two columns would give the same result as the field."""
    if first.equals(second):
        return True
    if field in COORDINATES:
        return np.array_equal(values.numbers(first), values.numbers(second), equal_nan=True)
    if field == "time":
        with suppress(PoicoreError):
            # Most columns that differ do so in the first rows, which are quick to parse.
            return _same_instants(first.head(1000), second.head(1000)) and _same_instants(first, second)
        return False
    groups = [pd.factorize(values.identifiers(cells).where(cells != ""))[0] for cells in (first, second)]
    return field != "split" and np.array_equal(*groups)


def _same_instants(*columns: pd.Series) -> bool:
    first, second = (read_times(cells, "", ReadOptions(), ImportNotes()) for cells in columns)
    if np.isnan(first.zone[~np.isnat(first.clock)]).any():
        # With no zone, the header decides whether the times are UTC, so equal cells can be different instants.
        return False
    own, others = (instants(each.clock, np.nan_to_num(each.zone)) for each in (first, second))
    return np.array_equal(np.isnan(first.zone), np.isnan(second.zone)) and np.array_equal(own, others)


def _with_other_coordinate(table: TextTable, chosen: dict[str, str]) -> dict[str, str]:
    """Complete a swap: if the longitude column is chosen as the latitude, the latitude column is the longitude."""
    for field, other in (COORDINATES, COORDINATES[::-1]):
        own, others = headers_for(field, table.headers), headers_for(other, table.headers)
        if other not in chosen and own and others and _matching_headers(chosen.get(field, ""), others):
            return chosen | {other: own[0]}
    return chosen


def match_columns(table: TextTable, chosen: dict[str, str], *, pois: bool = False, ask: bool = True) -> dict[str, str]:
    """Map each field to a header. `pois` marks a POI table. Without `ask`, an ambiguous field is left out."""
    columns = {}
    chosen = _with_other_coordinate(table, chosen)
    for field in ("poi", *POI_FIELDS) if pois else FIELDS:
        if chosen.get(field) == "":
            continue
        options = _matching_headers(chosen[field], table.headers) if field in chosen else []
        if not options and (field not in chosen or field not in POI_FIELDS):
            taken = {header for other, header in chosen.items() if other != field}
            options = [header for header in candidates(table, field) if header not in taken]
        if pois and field == "poi" and not options:
            options = [header for header in table.headers if plain(header) == "id"]
        others = options[1:] if field in _ASKED else []
        if not all(_are_equivalent(field, table.cells[options[0]], table.cells[other]) for other in others):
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


def columns_used(own: dict[str, str], poi_columns: dict[str, str]) -> dict[str, str]:
    """Merge the columns of the check-ins with those of their POI table, which take precedence."""
    location = {"point", *COORDINATES}
    overruled = location if location & poi_columns.keys() else set()
    listed = {field: header for field, header in poi_columns.items() if field in POI_FIELDS}
    return {field: header for field, header in own.items() if field not in overruled} | listed


def _which_column(table: TextTable, field: str, options: list[str]) -> AmbiguousInput:
    if field == "poi":
        ids = [header for header in table.headers if plain(header).endswith("id") and not names_a_field(header)]
        options = options + [header for header in ids if not re.search("cat(?!ion)|type", plain(header))]
    return question(
        f"In {table.name}, several columns could be the {field}: {some_of(options)}.", "column", field, options
    )


def choose_join_id(checkins: TextTable, pois: TextTable, columns: dict[str, str], poi_columns: dict[str, str]) -> None:
    """Among equivalent POI id columns, write into both mappings the pair that joins the most rows."""

    def joined(pair: tuple[str, str]) -> float:
        own, listed = values.identifiers(checkins.cells[pair[0]]), values.identifiers(pois.cells[pair[1]])
        return own.isin(listed).sum() + (plain(pair[0]) == plain(pair[1])) / 2

    pairs = [*product(candidates(checkins, "poi") or [columns["poi"]], candidates(pois, "poi") or [poi_columns["poi"]])]
    if len(pairs) > 1:
        columns["poi"], poi_columns["poi"] = max(pairs, key=joined)


def has_coordinates(columns: dict[str, str]) -> bool:
    return "point" in columns or {*COORDINATES} <= columns.keys()


def _encoding_advice(table: TextTable) -> tuple[Part, ...]:
    if not table.may_be_garbled or "".join(table.headers).isascii():
        return ()
    examples = ", such as gb18030 for Chinese or cp932 for Japanese."
    return f" The headers were read as {table.encoding}. If they are garbled, ", Remedy("option", "encoding"), examples


def is_one_person(table: TextTable, columns: dict[str, str]) -> bool:
    """Return whether check-ins have no user, and no unused column that could group them into users."""
    unused = (table.cells[header] for header in table.headers if header not in columns.values())
    return "user" not in columns and "time" in columns and all(cells.nunique() in (1, len(cells)) for cells in unused)


def require_fields(
    table: TextTable, columns: dict[str, str], poi_columns: dict[str, str] | None, one_person: bool
) -> None:
    missing = [field for field in REQUIRED_FIELDS if field not in columns and not (field == "user" and one_person)]
    if not has_coordinates(columns) and not has_coordinates(poi_columns or {}):
        missing += [field for field in COORDINATES if field not in columns]
    if poi_columns is not None and not ("poi" in columns and "poi" in poi_columns):
        missing.append("poi (in both the check-ins and the POI table)")
    if missing:
        elsewhere = (" If the coordinates are in a second file, ", Remedy("option", "pois"), ".")
        alone = (" If all the check-ins are one person's, ", Remedy("column", "user", ""), ".")
        raise PoicoreError(
            f"{table.name} has no column for: {', '.join(missing)}. Its columns are {some_of(table.headers, 30)}.",
            *_encoding_advice(table),
            " Add what is missing to the file or, if it is there under another header, ",
            Remedy("column", missing[0].split()[0]),
            ", and likewise for the other fields." if len(missing) > 1 else ".",
            *(elsewhere if "lat" in missing and poi_columns is None else ()),
            *(alone if missing == ["user"] else ()),
        )
