"""One table's cells as typed rows, each with the reason, if any, why it cannot be used."""

import numpy as np
import pandas as pd

from poicore.data.dataset import NO_PART
from poicore.data.reading import values
from poicore.data.reading.fields import part_number, plain
from poicore.data.reading.options import Clock, ReadOptions
from poicore.data.reading.table import Table
from poicore.data.reading.times import read_times
from poicore.data.reading.zones import read_offsets
from poicore.errors import AmbiguousInput, PoicoreError, some_of

USABLE = 0
REASONS = (
    "",
    "no user",
    "no POI id",
    "no time",
    "unreadable time",
    "POI not in the POI table",
    "no coordinates",
    "unreadable coordinates",
    "coordinates out of range",
    "coordinates at 0,0",
    "duplicate",
    "too many cells",
)


def place_rows(table: Table, columns: dict[str, str]) -> pd.DataFrame:
    lat, lon = values.coordinates(table, columns)
    text = {field: values.labels(_cells(table, columns, field)) for field in ("category", "name")}
    return pd.DataFrame({"poi": values.identifiers(_cells(table, columns, "poi")), "lat": lat, "lon": lon, **text})


def checkin_rows(
    table: Table, columns: dict[str, str], places: pd.DataFrame | None, options: ReadOptions
) -> tuple[pd.DataFrame, list[str]]:
    """The typed rows, and notes on what was assumed."""
    rows = place_rows(table, columns)
    unlisted = np.zeros(len(rows), bool)
    if places is not None:
        listed = places.drop_duplicates("poi").set_index("poi").reindex(rows["poi"]).set_axis(rows.index)
        unlisted = listed["name"].isna().to_numpy()
        rows[["lat", "lon"]] = listed[["lat", "lon"]].fillna(rows[["lat", "lon"]])
        for field in ("category", "name"):
            rows[field] = listed[field].where(listed[field].fillna("") != "", rows[field])
    rows["user"] = values.identifiers(_cells(table, columns, "user"))
    rows["trajectory"] = values.identifiers(_cells(table, columns, "trajectory"))
    rows["utc_offset"] = read_offsets(table.cells[columns["utc_offset"]]) if "utc_offset" in columns else np.nan
    rows["split"] = _parts(table, columns)

    when = table.cells[columns["time"]]
    if "date" in columns:
        day = table.cells[columns["date"]].str.replace(r"[T ]00:00:00$", "", regex=True)
        when = (day + " " + when).where((day != "") & (when != ""), "")
    readings = read_times(when, columns["time"], options.date_order)
    rows["clock"] = readings.clock
    rows["zone"], clock_note = _zones(table, columns, readings.zone, np.isnat(readings.clock), options.clock)

    lat, lon = rows["lat"].to_numpy(), rows["lon"].to_numpy()
    if not ("lat" in options.columns and "lon" in options.columns):
        _check_not_swapped(table, columns, lat, lon, rows["utc_offset"].to_numpy())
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
    return rows, [*readings.notes, clock_note]


def _cells(table: Table, columns: dict[str, str], field: str) -> pd.Series:
    return table.cells[columns[field]] if field in columns else pd.Series("", table.cells.index, "str")


def _parts(table: Table, columns: dict[str, str]) -> np.ndarray:
    if "split" not in columns:
        return np.full(len(table.cells), NO_PART, np.int8)
    codes, words = pd.factorize(table.cells[columns["split"]])
    parts = [part_number(word) if word else NO_PART for word in words]
    if None in parts:
        unknown = [word for word, part in zip(words, parts, strict=True) if part is None]
        raise PoicoreError(
            f"The column {columns['split']!r} holds {some_of(unknown)}, but a split is train, validation or test. "
            "Rename those values, or leave the column out with --column split="
        )
    return np.array(parts, np.int8)[codes]


def _zones(
    table: Table, columns: dict[str, str], marked: np.ndarray, unread: np.ndarray, stated: Clock | None
) -> tuple[np.ndarray, str]:
    """The offset of each clock reading, NaN for a local one, and a note that says so."""
    if stated:
        note = f"Times were read as {'UTC' if stated == 'utc' else 'local'}, as asked."
        return np.full(len(marked), 0.0 if stated == "utc" else np.nan), note
    if "dynaid" in map(plain, table.headers):
        return np.full(len(marked), np.nan), "LibCity marks local times with Z, so they were read as local."
    header = columns["time"]
    if "local" in header.lower() and (marked[~unread] == 0).all() and unread.mean() < 1:
        raise AmbiguousInput(
            f"The column {header!r} is called local, but its times are written as UTC. Which are they?",
            "clock",
            ["local", "utc"],
            "--clock local or --clock utc.",
        )
    if not np.isnan(marked[~unread]).any():
        return marked, "Times carry their own zone."
    if any(word in columns.get(field, "").lower() for field in ("time", "date") for word in ("utc", "gmt")):
        return np.nan_to_num(marked), "Times have no zone and were read as UTC, as their header says."
    return (
        marked,
        "Times have no zone and were read as local time. If they are UTC, "
        "import again with that reading option (--clock utc).",
    )


def _hours_off(offset: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """How far clocks with these offsets are from the sun at these longitudes."""
    with np.errstate(invalid="ignore"):
        return np.abs((offset / 60 - lon / 15 + 12) % 24 - 12)


def _check_offsets(columns: dict[str, str], lon: np.ndarray, offset: np.ndarray) -> None:
    """A column called 'zone' may hold districts, and some programs write offsets with the sign reversed."""
    if len(lon) and ((_hours_off(offset, lon) > 4) & (offset != 0) & (lon != 0)).mean() > 0.5:
        header = columns["utc_offset"]
        raise AmbiguousInput(
            f"Read as offsets from UTC, the values in {header!r} do not fit the longitudes. Are they offsets?",
            "utc_offset",
            [header, ""],
            f"--column utc_offset={header} if so, or --column utc_offset= to take local time from the coordinates.",
        )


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
    first, second = columns.get("lat", "LATITUDE"), columns.get("lon", "LONGITUDE")
    raise AmbiguousInput(
        f"In {table.name}, latitude and longitude look swapped: {evidence}. Which column is the latitude?",
        "lat",
        [second, first],
        f"--column lat={second} --column lon={first}, or the other way round to keep them.",
    )
