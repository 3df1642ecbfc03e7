"""Which table holds what, and which of its columns is which field."""

from collections.abc import Sequence
from dataclasses import dataclass

from poicore.data.reading.fields import (
    COORDINATES,
    FIELDS,
    PLACE_FIELDS,
    REQUIRED_FIELDS,
    headers_for,
    part_in_name,
    plain,
)
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.sources import Member, Source, members
from poicore.data.reading.table import Table, check_size
from poicore.errors import AmbiguousInput, PoicoreError, some_of

_TIME_OF_DAY = r"(?i)\d{1,2}[:.]\d\d(:\d\d(\.\d+)?)?\s*([ap]m)?\s*(z|[+-]\d\d:?\d\d)?"
# A wrong guess at one of these would change results, so two candidates are a question. The rest take the first.
_ASKED = ("user", "poi", "lat", "lon", "time", "category", "split")


@dataclass(frozen=True)
class Tables:
    checkins: list[Table]
    places: Table | None

    @property
    def headers(self) -> list[str]:
        tables = [*self.checkins, *([self.places] if self.places else [])]
        return list(dict.fromkeys(header for table in tables for header in table.headers))


def open_tables(files: Sequence[Source], pois: Source | None, options: ReadOptions) -> Tables:
    """Read the files, and tell the check-ins from a table of places."""
    if not files:
        raise PoicoreError("No file was given. Name at least one file of check-ins.")
    places = members(pois, options.encoding)[0].read() if pois is not None else None
    checkins = []
    for file in files:
        read = {member.name: member.read() for member in _wanted(members(file, options.encoding), options.member)}
        if len(files) > 1 or len(read) > 1:
            found = [name for name, table in read.items() if _holds_places(table, options)]
            if found and places is None:
                places = read[found[0]]
            read = {name: table for name, table in read.items() if name not in found}
        checkins += _one_dataset(read, options)
    if not checkins:
        raise PoicoreError(
            "These files hold only places. Add the file of check-ins, with a user and a time in each row."
        )
    check_size("The data", sum(len(table.cells) for table in checkins))
    return Tables(checkins, places)


def _wanted(found: list[Member], name: str | None) -> list[Member]:
    if not name or not found[0].packed:
        return found
    matching = [member for member in found if name.lower() in member.name.lower()]
    if not matching:
        raise PoicoreError(f"No file or sheet is called {name!r}. There are {some_of(item.name for item in found)}.")
    exact = [member for member in matching if member.name == name] or matching
    return exact + [member for member in found if _named_as_places(member.name) and member not in exact]


def _named_as_places(name: str) -> bool:
    return name.lower().endswith((".geo", ".item")) or plain(name.rsplit(".", 1)[0]).endswith(("pois", "venues"))


def _has(table: Table, field: str, options: ReadOptions) -> bool:
    return bool(options.columns.get(field) in table.headers or headers_for(field, table.headers))


def _holds_places(table: Table, options: ReadOptions) -> bool:
    return not _has(table, "user", options) and (_has(table, "lat", options) or _has(table, "point", options))


def _one_dataset(read: dict[str, Table], options: ReadOptions) -> list[Table]:
    """Of an archive's tables, the check-ins. Several are one dataset only if they are named as its parts."""
    if len(read) <= 1:
        return list(read.values())
    usable = {name: table for name, table in read.items() if _has(table, "user", options)}
    usable = usable or {name: table for name, table in read.items() if len(table.cells)} or read
    parts = [part_in_name(name) for name in usable]
    if len(usable) > 1 and (None in parts or len(set(parts)) < len(parts)):
        question = f"There are several tables of check-ins: {some_of(usable)}. Which one is to be imported?"
        raise AmbiguousInput(question, "member", list(usable), "--member NAME.")
    return list(usable.values())


def candidates(table: Table, field: str) -> list[str]:
    """The columns that could be a field, judged by header and, for times, by their cells."""
    found = headers_for(field, table.headers)
    if field == "time":
        whole = [header for header in found if not _is_time_of_day(table, header)]
        return whole or found or headers_for("date", table.headers)
    return found


def _is_time_of_day(table: Table, header: str) -> bool:
    cells = table.cells[header].head(200)
    return bool(cells[cells != ""].str.fullmatch(_TIME_OF_DAY).mean() > 0.5)


def check_columns(tables: Tables, chosen: dict[str, str]) -> None:
    for field, header in chosen.items():
        if field not in FIELDS:
            raise PoicoreError(f"There is no field called {field!r}. The fields are: {', '.join(FIELDS)}.")
        if header and not _spelt_like(header, tables.headers):
            raise PoicoreError(f"There is no column {header!r}. The columns are {some_of(tables.headers, 30)}.")


def _spelt_like(header: str, headers: list[str]) -> list[str]:
    return [header] if header in headers else [other for other in headers if other.lower() == header.strip().lower()]


def match_columns(table: Table, chosen: dict[str, str], *, places: bool = False, ask: bool = True) -> dict[str, str]:
    """Field to header. With `ask` off, a field that two columns fit is left out instead of raised."""
    columns = {}
    for field in ("poi", *PLACE_FIELDS) if places else FIELDS:
        if chosen.get(field) == "":
            continue
        options = _spelt_like(chosen[field], table.headers) if field in chosen else []
        if not options and (field not in chosen or field not in PLACE_FIELDS):
            taken = {header for other, header in chosen.items() if other != field}
            options = [header for header in candidates(table, field) if header not in taken]
        if places and field == "poi" and not options:
            options = [header for header in table.headers if plain(header) == "id"]
        if field in _ASKED and any(not table.cells[other].equals(table.cells[options[0]]) for other in options[1:]):
            if ask:
                raise _which_column(table, field, options)
        elif options:
            columns[field] = options[0]
    if "date" in columns and not ("time" in columns and _is_time_of_day(table, columns["time"])):
        del columns["date"]
    if "lat" in columns and "lon" in columns:
        columns.pop("point", None)
    return columns


def _which_column(table: Table, field: str, options: list[str]) -> AmbiguousInput:
    if field == "poi":
        known = {header for other in FIELDS for header in headers_for(other, table.headers)}
        options = options + [header for header in table.headers if plain(header).endswith("id") and header not in known]
    question = f"In {table.name}, several columns could be the {field}: {some_of(options)}."
    return AmbiguousInput(question, field, options, f"--column {field}=HEADER.")


def require_fields(table: Table, columns: dict[str, str], place_columns: dict[str, str] | None) -> None:
    def located(found: dict[str, str]) -> bool:
        return "point" in found or {*COORDINATES} <= found.keys()

    missing = [field for field in REQUIRED_FIELDS if field not in columns]
    if not located(columns) and not located(place_columns or {}):
        missing += [field for field in COORDINATES if field not in columns]
    if place_columns is not None and not ("poi" in columns and "poi" in place_columns):
        missing.append("poi (in both the check-ins and the POI table)")
    if missing:
        elsewhere = " Coordinates can also come from a second file, with --pois FILE." if "lat" in missing else ""
        raise PoicoreError(
            f"{table.name} has no column for: {', '.join(missing)}. Its columns are {some_of(table.headers, 30)}. "
            f"Add what is missing, or say which column it is with --column FIELD=HEADER.{elsewhere}"
        )
