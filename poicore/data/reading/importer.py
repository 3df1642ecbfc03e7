"""The importer builds a dataset from tables, with a report of what was assumed and which rows were dropped."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import EXTRA, HOUR, NO_PART, PARTS, VISIT_TYPES, Dataset, local_clock
from poicore.data.import_report import ImportNotes, ImportReport
from poicore.data.reading import clock, dates, diagnostics, zones
from poicore.data.reading.columns import (
    check_columns,
    choose_join_id,
    columns_used,
    is_one_person,
    match_columns,
    require_fields,
)
from poicore.data.reading.given_split import parts_of_files
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.poi_table import PoiFile, build_poi_table
from poicore.data.reading.region import FORM, Region
from poicore.data.reading.rows import OUT_OF_RANGE, OUTSIDE, REASONS, UNLISTED, USABLE, checkin_rows
from poicore.data.reading.sources import Source
from poicore.data.reading.tables import OUT_OF_MEMORY, Tables, open_tables
from poicore.data.reading.text_table import TextTable
from poicore.errors import PoicoreError, Remedy, advising_on_memory, some_of

_EXAMPLES = 3


@dataclass(frozen=True)
class Imported:
    dataset: Dataset
    dropped_rows: pd.DataFrame
    """The columns are file, line, reason and row, which is the row's text."""


def read_checkins(
    files: Sequence[Source], name: str, pois: Source | None = None, options: ReadOptions | None = None
) -> Imported:
    options = options or ReadOptions()
    return build_dataset(open_tables(files, pois, options), name, options)


@advising_on_memory(OUT_OF_MEMORY)
def build_dataset(tables: Tables, name: str, options: ReadOptions) -> Imported:
    notes = ImportNotes(tables.notes)
    rows, columns, poi_file, poi_faults = _parse_rows(tables, options, notes)
    reason = rows.pop("reason").to_numpy(copy=True)
    if not len(usable := np.flatnonzero(reason == USABLE)):
        if options.region and (is_outside := reason == REASONS.index(OUTSIDE)).any():
            raise _empty_region(Region.of(options.region), rows[is_outside])
        raise _no_usable_rows(_dropped_rows(tables.checkins, reason), rows, poi_faults)
    is_placeholder = dates.placeholders(rows["clock"].to_numpy()[usable])
    reason[usable[is_placeholder]] = REASONS.index("placeholder date")
    usable = usable[~is_placeholder]
    rows = rows.take(usable) if len(usable) < len(rows) else rows
    if options.shift_hours:
        rows["clock"] += np.timedelta64(round(options.shift_hours * HOUR), "us")
        notes.add(f"Every time was shifted by {options.shift_hours:+g} h, as requested.")
    if (days := dates.as_local_dates(rows["clock"].to_numpy(), rows["zone"].to_numpy())) is not None:
        example = f"{rows['clock'].iat[0]} as {days[0].item():%Y-%m-%d}"
        notes.add(f"All check-ins have the same time of day, so the times were read as local dates, such as {example}.")
        rows["clock"], rows["zone"] = days, np.nan
    if "poi" not in columns:
        lat, lon = ((rows[axis].round(6) + 0.0).astype("str") for axis in ("lat", "lon"))
        rows["poi"] = lat + "," + lon
        notes.add("There is no POI id, so each distinct pair of coordinates is a POI.")

    user, users = pd.factorize(rows["user"], sort=True)
    poi, poi_ids = pd.factorize(rows["poi"], sort=True)
    diagnostics.check_ids("user", user, users, notes)
    diagnostics.check_ids("POI", poi, poi_ids, notes)
    pois = build_poi_table(rows, poi, poi_ids, notes)
    if poi_file and len((extra := poi_file.extra_columns(pois["poi"])).columns):
        pois = pois.join(extra)
        kept = some_of([name.removeprefix(EXTRA) for name in extra])
        notes.add(f"The POI table's other columns are kept for your own models: {kept}.")
    time, offset = zones.instants_and_offsets(rows, poi, pois, notes)
    visits = pd.DataFrame({"user": user, "poi": poi, "time": time, "utc_offset": offset, "split": rows["split"].array})
    visits = visits.take(order := np.lexsort((time, user)))
    is_duplicate, overlapping = _duplicates(visits)
    reason[usable[order[is_duplicate]]] = REASONS.index("duplicate")
    trajectory = rows["trajectory"].take(order[~is_duplicate])
    visits = visits[~is_duplicate].assign(trajectory=pd.factorize(trajectory.where(trajectory != ""))[0])
    visits = visits.astype(VISIT_TYPES).reset_index(drop=True)

    if "poi" not in columns:
        diagnostics.refuse_gps_track(visits, pois)
    diagnostics.check_given_split(visits["split"].to_numpy(), overlapping, notes)
    local = local_clock(time, offset)
    if not dates.check_dates_alone(local, int(is_duplicate.sum()), notes):
        dates.check_midnights(rows["clock"].to_numpy(), notes)
        clock.check_quiet_nights(rows, local, offset, tables.checkins[0], options.clock, notes)
    dates.check_distant_dates(local, notes)
    diagnostics.check_remote_pois(poi, pois, notes)
    if "poi" in columns or not diagnostics.check_cluster_column(tables.checkins[0], columns, len(pois), notes):
        diagnostics.check_density(len(visits), len(users), len(pois), notes)
    if "poi" in columns:
        diagnostics.check_revisits(visits, len(users), notes)
    _note_encoding(tables, columns, options, notes)
    # A region may leave out millions of sound rows, so only a few of them are read again, as examples.
    outside = np.flatnonzero(reason == REASONS.index(OUTSIDE))
    reason[outside[_EXAMPLES:]] = USABLE
    sampled = _dropped_rows(tables.checkins, reason)
    dropped = sampled[sampled["reason"] != OUTSIDE].reset_index(drop=True)
    counts = {str(why): len(group) for why, group in dropped.groupby("reason")}
    diagnostics.check_dropped_share(counts, len(visits) + len(dropped), notes)
    counts |= {OUTSIDE: len(outside)} if len(outside) else {}
    if options.region:
        notes.add(f"Only check-ins in the region {options.region} (west, south, east, north) were kept.")

    report = ImportReport(
        rows_read=len(visits) + sum(counts.values()),
        dropped=counts,
        examples={why: _examples(sampled, why) for why in counts},
        columns=columns,
        notes=notes.as_list(),
        hours=clock.hour_counts(local[order[~is_duplicate]]).tolist(),
        encoding=tables.encoding,
        region=list(Region.of(options.region)) if options.region else None,
    )
    return Imported(Dataset(name, users, pois, visits, report), dropped)


def _parse_rows(
    tables: Tables, options: ReadOptions, notes: ImportNotes
) -> tuple[pd.DataFrame, dict[str, str], PoiFile | None, list[str]]:
    """Return the parsed rows of all tables of check-ins, the columns used, and the POI table with its faults."""
    check_columns(tables, options.columns)
    poi_columns = match_columns(tables.pois, options.columns, pois=True) if tables.pois else None
    matched = [match_columns(table, options.columns) for table in tables.checkins]
    one_person = options.columns.get("user") == ""
    if not one_person and len(matched) == 1 and (one_person := is_one_person(tables.checkins[0], matched[0])):
        notes.warn("There is no user id, so all check-ins were read as one person's. If they are not, add that column.")
    for table, columns in zip(tables.checkins, matched, strict=True):
        require_fields(table, columns, poi_columns, one_person)
        if tables.pois and poi_columns and "poi" not in options.columns:
            choose_join_id(table, tables.pois, columns, poi_columns)
    if len({"poi" in columns for columns in matched}) > 1:
        raise PoicoreError("Some of these files have a POI id and some have none. Give them the same columns.")
    poi_file = PoiFile(tables.pois, poi_columns, options) if tables.pois and poi_columns else None
    parts: list[int | None] = [None] * len(matched)
    if len(matched) > 1 and not all("split" in columns for columns in matched):
        parts = parts_of_files([table.name for table in tables.checkins], options.columns.get("split") != "", notes)
    for table in tables.all:
        if table.layout:
            notes.add(f"{table.name} has no header. Its rows have the layout of {table.layout}.")
    frames = []
    for table, columns, part in zip(tables.checkins, matched, parts, strict=True):
        frames.append(rows := checkin_rows(table, columns, poi_file, options, notes))
        if part is not None and "split" not in columns:
            rows["split"] = part
    rows = pd.concat(frames, ignore_index=True)
    faults = poi_file.faults(rows["poi"][rows["reason"] == REASONS.index(UNLISTED)]) if poi_file else []
    notes.warn(*faults)
    return rows, columns_used(matched[0], poi_columns or {}), poi_file, faults


def _note_encoding(tables: Tables, columns: dict[str, str], options: ReadOptions, notes: ImportNotes) -> None:
    headers = [columns[field] for field in ("name", "category", "poi", "user") if field in columns]
    if samples := tables.unusual_text(headers):
        is_guess = any(table.may_be_garbled for table in tables.all)
        record = notes.warn if is_guess and not options.encoding else notes.add
        record(
            f"The text was read as {tables.encoding}, which gives {some_of(samples, 4)}. If that is garbled, import "
            "again with another encoding."
        )


def _duplicates(visits: pd.DataFrame) -> tuple[np.ndarray, int]:
    """Mark the sorted check-ins that repeat a user, POI and instant, and count those that are in several sets.

    The copy in the earliest set is kept, so that a training check-in is never a test target.
    """
    tied = np.r_[(np.diff(visits["user"]) == 0) & (np.diff(visits["time"]) == 0), False]
    tied |= np.roll(tied, 1)
    key = ["user", "poi", "time"]
    ties = visits[tied].reset_index(drop=True)
    ties = ties.take(np.argsort(np.where(ties["split"] == NO_PART, len(PARTS), ties["split"]), kind="stable"))
    tied[tied] = ties.duplicated(key).sort_index().to_numpy()
    in_parts = ties[ties["split"] != NO_PART].drop_duplicates([*key, "split"])
    return tied, len(in_parts[in_parts.duplicated(key)].drop_duplicates(key))


def _dropped_rows(tables: list[TextTable], reason: np.ndarray) -> pd.DataFrame:
    pieces = []
    starts = np.cumsum([len(table.cells) for table in tables])[:-1]
    for table, codes in zip(tables, np.split(reason, starts), strict=True):
        cells = table.cells[codes != USABLE]
        joined = cells.iloc[:, 0].str.cat([cells[header] for header in table.headers[1:]], sep=",")
        for rows, why in ((joined, np.array(REASONS)[codes[codes != USABLE]]), (table.overlong, "too many cells")):
            pieces.append(pd.DataFrame({"file": table.name, "line": rows.index, "reason": why, "row": rows.array}))
    return pd.concat(pieces, ignore_index=True).astype({"file": "str", "line": "int64", "reason": "str", "row": "str"})


def _examples(dropped: pd.DataFrame, reason: str) -> list[str]:
    rows = dropped[dropped["reason"] == reason].head(_EXAMPLES)
    return [f"{row.file} line {row.line}: {row.row[:200]}" for row in rows.itertuples()]


def _empty_region(region: Region, rows: pd.DataFrame) -> PoicoreError:
    extent = Region(rows["lon"].min(), rows["lat"].min(), rows["lon"].max(), rows["lat"].max())
    return PoicoreError(f"No check-in lies in the region {region}. They lie in {extent}. Write a region as {FORM}.")


def _degrees_advice(rows: pd.DataFrame) -> str:
    """Say what coordinates that are out of range seem to be."""
    lat, lon = rows[["lat", "lon"]].abs().median()
    needed = "Coordinates must be in degrees, such as 40.75, -73.98."
    # No projection of the globe in metres reaches further than its half circumference.
    if max(lat, lon) > 2.1e7:
        power = 7 if lat > 9e7 or lon > 1.8e8 else "6 or 10^7"
        return f"{needed} These look like degrees times 10^{power}. Divide them by that."
    if max(lat, lon) > 1e4:
        return f"{needed} These look like metres or feet in a map projection. Convert them to EPSG:4326 (WGS 84)."
    return f"{needed} A latitude is from -90 to 90, and a longitude from -180 to 180."


def _no_usable_rows(dropped: pd.DataFrame, rows: pd.DataFrame, poi_faults: list[str]) -> PoicoreError:
    if dropped.empty:
        return PoicoreError("There is a header but no rows. Add a row for each check-in.")
    counts = dropped["reason"].value_counts()
    reason = counts.index[0]
    listed = ", ".join(f"{why}: {count:,}" for why, count in counts.items())
    cause = f"There are no usable rows ({listed}). For example, {_examples(dropped, reason)[0]}. "
    if advice := {
        "unreadable coordinates": "Write coordinates in decimal degrees: in two columns, or in one as 40.75, -73.98 "
        "or as POINT (-73.98 40.75).",
        "too many cells": "Put quotation marks around text that contains the separator, or give every column a header.",
        UNLISTED: " ".join([*poi_faults, "Give both files the same ids."]),
    }.get(reason):
        return PoicoreError(cause, advice)
    advice = "Write the times as 2012-04-03 18:00:00." if reason == "unreadable time" else "Correct the file."
    advice = _degrees_advice(rows) if reason == OUT_OF_RANGE else advice
    field = {"no user": "user", "no POI id": "poi", "no time": "time", "unreadable time": "time"}.get(reason, "lat")
    return PoicoreError(cause, advice, " If the wrong column was used, ", Remedy("column", field), ".")
