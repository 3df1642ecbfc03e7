"""One table's cells as typed rows, each with the reason, if any, why it cannot be used."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import NO_PART, warning
from poicore.data.reading import rounding, values
from poicore.data.reading.fields import plain
from poicore.data.reading.options import Clock, ReadOptions
from poicore.data.reading.parts import parts_in_column
from poicore.data.reading.table import Table
from poicore.data.reading.times import read_times
from poicore.data.reading.zones import read_offsets
from poicore.errors import question

USABLE = 0
REASONS = (
    "",
    "no user",
    "no POI id",
    "no time",
    "unreadable time",
    "placeholder date",
    "POI not in the POI table",
    "no coordinates",
    "unreadable coordinates",
    "coordinates out of range",
    "coordinates at 0,0",
    "duplicate",
    "too many cells",
)


# Weeplaces' times are UTC, and say so nowhere.
_WEEPLACES = ["userid", "placeid", "datetime", "lat", "lon", "city", "category"]


@dataclass(frozen=True)
class Places:
    """A separate table of POIs."""

    table: Table
    columns: dict[str, str]
    rows: pd.DataFrame


def place_rows(table: Table, columns: dict[str, str], options: ReadOptions) -> pd.DataFrame:
    lat, lon = values.coordinates(table, columns, options.point_order)
    poi, category, name = (_cells(table, columns, field) for field in ("poi", "category", "name"))
    text = {"category": values.categories(category), "name": values.labels(name)}
    return pd.DataFrame({"poi": values.identifiers(poi), "lat": lat, "lon": lon, **text})


def is_libcity(table: Table) -> bool:
    """It marks every time with Z: local ones in some of its sets, and true UTC in others."""
    return "dynaid" in map(plain, table.headers)


def checkin_rows(
    table: Table, columns: dict[str, str], places: Places | None, options: ReadOptions
) -> tuple[pd.DataFrame, list[str]]:
    """The typed rows, and notes on what was assumed."""
    cautions = rounding.check_digits(table, columns, options.columns)
    rows, located_by = place_rows(table, columns, options), (table, columns)
    unlisted = np.zeros(len(rows), bool)
    if places is not None:
        listed = places.rows.drop_duplicates("poi").set_index("poi").reindex(rows["poi"]).set_axis(rows.index)
        unlisted = listed["name"].isna().to_numpy()
        located_by = (places.table, places.columns) if listed["lat"].notna().any() else located_by
        cautions += _on_fallback(table, rows, listed, places)
        rows[["lat", "lon"]] = listed[["lat", "lon"]].fillna(rows[["lat", "lon"]])
        for field in ("category", "name"):
            rows[field] = listed[field].where(listed[field].fillna("") != "", rows[field])
    rows["user"] = values.identifiers(_cells(table, columns, "user"))
    rows["trajectory"] = values.identifiers(_cells(table, columns, "trajectory"))
    rows["utc_offset"] = read_offsets(table.cells[columns["utc_offset"]]) if "utc_offset" in columns else np.nan
    trajectories = [rows["user"], rows["trajectory"]] if "trajectory" in columns else None
    rows["split"] = parts_in_column(_cells(table, columns, "split"), trajectories) if "split" in columns else NO_PART

    when = _cells(table, columns, "time")
    if "date" in columns:
        day = _cells(table, columns, "date").str.replace(r"[T ]00:00:00$", "", regex=True)
        day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        when = when.mask(when.str.fullmatch(r"\d\d?(?:\.0)?"), _hours_and_minutes(table, when))
        when = (day + " " + when).where((day != "") & (when != ""), "")
    readings = read_times(when, columns["time"], options.date_order, bool(options.clock))
    rows["clock"] = readings.clock
    rows["zone"], clock_note = _zones(table, columns, readings.zone, np.isnat(readings.clock), options.clock)

    lat, lon = rows["lat"].to_numpy(), rows["lon"].to_numpy()
    if not (options.point_order if "point" in located_by[1] else "lat" in options.columns):
        _check_not_swapped(*located_by, lat, lon, rows["utc_offset"].to_numpy())
    if header := located_by[1].get("point"):
        order = options.point_order or values.point_order(located_by[0].cells[header], header)
        cautions.append(f"The coordinates in {header!r} were read {order}. Check them on the map.")
    if "utc_offset" not in options.columns and "lon" not in options.columns:
        _check_offsets(columns, lon, rows["utc_offset"].to_numpy())
    filled = {field: _cells(table, columns, field) != "" for field in ("lat", "lon", "point")}
    written = (filled["lat"] & filled["lon"]) | filled["point"]
    faults = {
        "no user": rows["user"] == "",
        "no POI id": (rows["poi"] == "") & ("poi" in columns),
        "no time": when == "",
        "unreadable time": np.isnat(readings.clock),
        "POI not in the POI table": unlisted & np.isnan(lat + lon),
        "no coordinates": np.isnan(lat + lon) & ~written,
        "unreadable coordinates": np.isnan(lat + lon),
        "coordinates out of range": (np.abs(lat) > 90) | (np.abs(lon) > 180),
        "coordinates at 0,0": (lat == 0) & (lon == 0),
    }
    rows["reason"] = np.select(list(faults.values()), [REASONS.index(reason) for reason in faults]).astype(np.int8)
    return rows, [*readings.notes, clock_note, *cautions]


def _on_fallback(table: Table, rows: pd.DataFrame, listed: pd.DataFrame, places: Places) -> list[str]:
    """Say where the check-ins' own columns fill gaps in the POI table, since the report names only that table's."""
    gaps: dict[str, pd.Series] = {
        field: (listed[field].fillna("") == "") & (rows[field] != "")
        for field in ("category", "name")
        if field in places.columns
    }
    if {"lat", "point"} & places.columns.keys():
        gaps["coordinates"] = listed["lat"].isna() & rows["lat"].notna()
    return [
        f"{places.table.name} has no {what} for {gap.sum():,} of the rows of {table.name}, which keep their own."
        for what, gap in gaps.items()
        if gap.any()
    ]


def _hours_and_minutes(table: Table, hours: pd.Series) -> pd.Series:
    headers = [header for header in table.headers if plain(header) in ("minute", "minutes", "min")]
    minutes = table.cells[headers[0]].str.removesuffix(".0").str.zfill(2) if headers else "00"
    return hours.str.removesuffix(".0") + ":" + minutes


def _cells(table: Table, columns: dict[str, str], field: str) -> pd.Series:
    return (
        values.without_nulls(table.cells[columns[field]])
        if field in columns
        else pd.Series("", table.cells.index, "str")
    )


def _zones(
    table: Table, columns: dict[str, str], marked: np.ndarray, unread: np.ndarray, stated: Clock | None
) -> tuple[np.ndarray, str]:
    """The offset of each clock reading, NaN for a local one, and a note that says so."""
    if stated:
        note = f"Times were read as {'UTC' if stated == 'utc' else 'local'}, as asked."
        return np.full(len(marked), 0.0 if stated == "utc" else np.nan), note
    if is_libcity(table):
        return np.full(len(marked), np.nan), "LibCity may mark local times with Z, and these were read as local."
    header = columns["time"]
    if "local" in header.lower() and (marked[~unread] == 0).all() and unread.mean() < 1:
        doubt = f"The column {header!r} is called local, but its times are written as UTC. Which are they?"
        raise question(doubt, "option", "clock", ["local", "utc"])
    if not np.isnan(marked[~unread]).any():
        return marked, "Times carry their own zone."
    if plain(header) == "utctimeoffset":
        return marked, f"In STHGCN's layout, {header} has the offset added, so it was read as local time."
    if list(map(plain, table.headers)) == _WEEPLACES:
        return np.nan_to_num(marked), "The header is that of Weeplaces, whose times are UTC, so they were read as UTC."
    if any(word in columns.get(field, "").lower() for field in ("time", "date") for word in ("utc", "gmt")):
        return np.nan_to_num(marked), "Times have no zone and were read as UTC, as their header says."
    if (unmarked := np.isnan(marked[~unread])).mean() < 1:
        mixed = f"In {header!r}, some times carry a zone and {unmarked.sum():,} do not. Those were read as local."
        return marked, warning(f"{mixed} If they are not, write their zone.")
    return marked, "Times have no zone and were read as local. If they are UTC, import again with the clock set so."


def _hours_off(offset: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """How far clocks with these offsets are from the sun at these longitudes."""
    with np.errstate(invalid="ignore"):
        return np.abs((offset / 60 - lon / 15 + 12) % 24 - 12)


def _check_offsets(columns: dict[str, str], lon: np.ndarray, offset: np.ndarray) -> None:
    """A column called 'zone' may hold districts, and some programs write offsets with the sign reversed."""
    if len(lon) and ((_hours_off(offset, lon) > 4) & (offset != 0) & (lon != 0)).mean() > 0.5:
        header = columns["utc_offset"]
        doubt = (
            f"Read as offsets from UTC, the values in {header!r} do not fit the longitudes. Are they offsets? "
            "Without that column, local time comes from the coordinates."
        )
        raise question(doubt, "column", "utc_offset", [header, ""])


def _check_not_swapped(
    table: Table, columns: dict[str, str], lat: np.ndarray, lon: np.ndarray, offset: np.ndarray
) -> None:
    located = np.isfinite(lat + lon) & ((lat != 0) | (lon != 0))
    lat, lon, offset = lat[located], lon[located], offset[located]
    if not len(lat) or (np.abs(lon) > 90).mean() > 0.01 or (np.abs(lat) > 180).mean() > 0.5:
        return

    if (np.abs(lat) > 90).mean() > 0.2:
        evidence = "many latitudes are beyond 90 degrees"
    elif (lat < -60).mean() > 0.5:
        evidence = "most check-ins would be in Antarctica"
    elif ((_hours_off(offset, lon) > 3.5) & (_hours_off(offset, lat) < 2) & (offset != 0)).mean() > 0.5:
        evidence = "the UTC offsets fit the other way round"
    else:
        return
    swapped = f"In {table.name}, latitude and longitude look swapped: {evidence}."
    if "point" in columns:
        read_as = values.point_order(table.cells[columns["point"]], columns["point"])
        orders = sorted(("lat-first", "lon-first"), key=lambda order: order == read_as)
        raise question(f"{swapped} Which comes first in {columns['point']!r}?", "option", "point_order", orders)
    raise question(f"{swapped} Which column is the latitude?", "column", "lat", [columns["lon"], columns["lat"]])
