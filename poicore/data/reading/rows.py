"""The parsed rows of one table of check-ins, each with the reason, if any, why it cannot be used."""

import numpy as np
import pandas as pd

from poicore.data.dataset import NO_PART
from poicore.data.import_report import ImportNotes
from poicore.data.reading import clock, lost_digits, values
from poicore.data.reading.fields import plain
from poicore.data.reading.given_split import parts_in_column
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.poi_table import PoiFile, poi_fields
from poicore.data.reading.region import Region
from poicore.data.reading.text_table import TextTable
from poicore.data.reading.times import read_times
from poicore.data.reading.values import field_cells
from poicore.data.reading.zones import read_offset_column
from poicore.errors import question

_ONLY_USER = "1"
USABLE = 0
UNLISTED = "POI not in the POI table"
OUT_OF_RANGE = "coordinates out of range"
OUTSIDE = "outside the region"
REASONS = (
    "",
    "no user",
    "no POI id",
    "no time",
    "unreadable time",
    "placeholder date",
    UNLISTED,
    "no coordinates",
    "unreadable coordinates",
    OUT_OF_RANGE,
    "coordinates at 0,0",
    OUTSIDE,
    "duplicate",
)


def checkin_rows(
    table: TextTable, columns: dict[str, str], poi_file: PoiFile | None, options: ReadOptions, notes: ImportNotes
) -> pd.DataFrame:
    """Parse every field. The column `reason` holds an index into REASONS."""
    lost_digits.check_digits(table, columns, options.columns, notes)
    rows = poi_fields(table, columns, options)
    located_in, location_columns = table, columns
    is_unlisted = np.zeros(len(rows), bool)
    if poi_file is not None:
        listed = poi_file.look_up(rows["poi"])
        is_unlisted = listed["name"].isna().to_numpy()
        if listed["lat"].notna().any():
            located_in, location_columns = poi_file.table, poi_file.columns
        _join_poi_fields(rows, listed, table, poi_file, notes)
    rows["user"] = values.identifiers(field_cells(table, columns, "user")) if "user" in columns else _ONLY_USER
    rows["trajectory"] = values.identifiers(field_cells(table, columns, "trajectory"))
    rows["utc_offset"] = read_offset_column(table.cells[columns["utc_offset"]]) if "utc_offset" in columns else np.nan
    groups = [rows["user"], rows["trajectory"]] if "trajectory" in columns else None
    rows["split"] = parts_in_column(field_cells(table, columns, "split"), groups) if "split" in columns else NO_PART
    when = _time_cells(table, columns)
    times = read_times(when, columns["time"], options, notes)
    rows["clock"] = times.clock
    rows["zone"] = clock.assumed_zones(table, columns, times, options.clock, notes)

    lat, lon, offset = (rows[field].to_numpy() for field in ("lat", "lon", "utc_offset"))
    if not (options.point_order if "point" in location_columns else "lat" in options.columns):
        _check_not_swapped(located_in, location_columns, lat, lon, offset)
    if header := location_columns.get("point"):
        order = options.point_order or values.point_order(located_in.cells[header], header)
        notes.add(f"The coordinates in {header!r} were read {order}. Check them on the map.")
    if "utc_offset" not in options.columns and "lon" not in options.columns:
        _check_offsets(columns, lon, offset)
    has_lat, has_lon, has_point = (field_cells(table, columns, field) != "" for field in ("lat", "lon", "point"))
    faults = {
        "no user": rows["user"] == "",
        "no POI id": (rows["poi"] == "") & ("poi" in columns),
        "no time": when == "",
        "unreadable time": np.isnat(times.clock),
        UNLISTED: is_unlisted & np.isnan(lat + lon),
        "no coordinates": np.isnan(lat + lon) & ~((has_lat & has_lon) | has_point),
        "unreadable coordinates": np.isnan(lat + lon),
        OUT_OF_RANGE: (np.abs(lat) > 90) | (np.abs(lon) > 180),
        "coordinates at 0,0": (lat == 0) & (lon == 0),
        OUTSIDE: ~Region.of(options.region).holds(lat, lon) if options.region else False,
    }
    rows["reason"] = np.select(list(faults.values()), [REASONS.index(reason) for reason in faults]).astype(np.int8)
    return rows


def _join_poi_fields(
    rows: pd.DataFrame, listed: pd.DataFrame, table: TextTable, poi_file: PoiFile, notes: ImportNotes
) -> None:
    """Overwrite the rows' POI fields with the `listed` ones, and note where a row keeps its own value."""
    gaps: dict[str, int] = {}
    for field in ("category", "name"):
        is_listed = listed[field].fillna("") != ""
        if field in poi_file.columns:
            gaps[field] = (~is_listed & (rows[field] != "")).sum()
        rows[field] = listed[field].where(is_listed, rows[field])
    if {"lat", "point"} & poi_file.columns.keys():
        gaps["coordinates"] = (listed["lat"].isna() & rows["lat"].notna()).sum()
    rows[["lat", "lon"]] = listed[["lat", "lon"]].fillna(rows[["lat", "lon"]])
    for what, count in gaps.items():
        if count:
            lacking = f"{poi_file.table.name} has no {what} for {count:,} of the rows of {table.name}"
            notes.add(f"{lacking}, so the values in those rows were used.")


def _time_cells(table: TextTable, columns: dict[str, str]) -> pd.Series:
    """Return each row's time as one text, joined from the date, hour and minute if those are separate columns."""
    when = field_cells(table, columns, "time")
    if "date" not in columns:
        return when
    day = field_cells(table, columns, "date").str.replace(r"[T ]00:00:00$", "", regex=True)
    day = day.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    if (is_serial := day.str.fullmatch(r"[2-7]\d{4}(\.0)?")).any():
        days = pd.to_datetime(day[is_serial].astype(float), unit="D", origin="1899-12-30")
        day = day.mask(is_serial, days.dt.strftime("%Y-%m-%d"))
    headers = [header for header in table.headers if plain(header) in ("minute", "minutes", "min")]
    minutes = table.cells[headers[0]].str.removesuffix(".0").str.zfill(2) if headers else "00"
    when = when.mask(when.str.fullmatch(r"\d\d?(?:\.0)?"), when.str.removesuffix(".0") + ":" + minutes)
    return (day + " " + when).where((day != "") & (when != ""), "")


def _hours_from_solar_time(offset: np.ndarray, lon: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.abs((offset / 60 - lon / 15 + 12) % 24 - 12)


def _check_offsets(columns: dict[str, str], lon: np.ndarray, offset: np.ndarray) -> None:
    """Ask if the offsets do not fit the longitudes: a column 'zone' may hold districts, or signs may be reversed."""
    if len(lon) and ((_hours_from_solar_time(offset, lon) > 4) & (offset != 0) & (lon != 0)).mean() > 0.5:
        header = columns["utc_offset"]
        doubt = (
            f"Read as offsets from UTC, the values in {header!r} do not fit the longitudes. Are they offsets? "
            "Without that column, local time comes from the coordinates."
        )
        raise question(doubt, "column", "utc_offset", [header, ""])


def _check_not_swapped(
    table: TextTable, columns: dict[str, str], lat: np.ndarray, lon: np.ndarray, offset: np.ndarray
) -> None:
    located = np.isfinite(lat + lon) & ((lat != 0) | (lon != 0))
    lat, lon, offset = lat[located], lon[located], offset[located]
    if not len(lat) or (np.abs(lon) > 90).mean() > 0.01 or (np.abs(lat) > 180).mean() > 0.5:
        return
    fits_if_swapped = (_hours_from_solar_time(offset, lon) > 3.5) & (_hours_from_solar_time(offset, lat) < 2)
    if (np.abs(lat) > 90).mean() > 0.2:
        evidence = "many latitudes are beyond 90 degrees"
    elif (lat < -60).mean() > 0.5:
        evidence = "most check-ins would be in Antarctica"
    elif (fits_if_swapped & (offset != 0)).mean() > 0.5:
        evidence = "the UTC offsets fit the latitudes, and not the longitudes"
    else:
        return
    swapped = f"In {table.name}, latitude and longitude look swapped: {evidence}."
    if "point" in columns:
        read_as = values.point_order(table.cells[columns["point"]], columns["point"])
        orders = sorted(("lat-first", "lon-first"), key=lambda order: order == read_as)
        raise question(f"{swapped} Which comes first in {columns['point']!r}?", "option", "point_order", orders)
    raise question(f"{swapped} Which column is the latitude?", "column", "lat", [columns["lon"], columns["lat"]])
