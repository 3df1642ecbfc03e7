"""Tables to a dataset, with a report of what was kept and why the rest was not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.dataset import (
    HOUR,
    NO_PART,
    PARTS,
    VISIT_TYPES,
    Dataset,
    ImportReport,
    local_clock,
    warning,
    warnings_and_notes,
)
from poicore.data.reading import cautions, dates, rhythm, values, zones
from poicore.data.reading.columns import check_columns, columns_used, match_columns, require_fields, settle_shared_id
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.parts import parts_of_files
from poicore.data.reading.roles import OUT_OF_MEMORY, Tables, open_tables
from poicore.data.reading.rows import REASONS, USABLE, Places, checkin_rows, is_libcity, place_rows
from poicore.data.reading.sources import Source
from poicore.data.reading.table import Table
from poicore.errors import Part, PoicoreError, Remedy, advising_on_memory, some_of

_UNLISTED = "POI not in the POI table"
_EXAMPLES = 3


@dataclass(frozen=True)
class Imported:
    dataset: Dataset
    dropped_rows: pd.DataFrame
    """file, line, reason and the row's text."""


def read_checkins(
    files: Sequence[Source], name: str, pois: Source | None = None, options: ReadOptions | None = None
) -> Imported:
    options = options or ReadOptions()
    return build_dataset(open_tables(files, pois, options), name, options)


@advising_on_memory(OUT_OF_MEMORY)
def build_dataset(tables: Tables, name: str, options: ReadOptions) -> Imported:
    rows, columns, notes, place_faults = _typed_rows(tables, options)
    reason = rows.pop("reason").to_numpy(copy=True)
    usable = np.flatnonzero(reason == USABLE)
    if not len(usable):
        raise _nothing_usable(_dropped_rows(tables.checkins, reason), place_faults)
    notes += map(warning, place_faults)
    is_placeholder = dates.placeholders(rows["clock"].to_numpy()[usable])
    reason[usable[is_placeholder]] = REASONS.index("placeholder date")
    usable = usable[~is_placeholder]
    rows = rows.take(usable) if len(usable) < len(rows) else rows
    if options.shift_hours:
        rows["clock"] += np.timedelta64(round(options.shift_hours * HOUR), "us")
        notes.append(f"Every time was shifted by {options.shift_hours:+g} h, as asked.")
    if (days := dates.as_local_dates(rows["clock"].to_numpy(), rows["zone"].to_numpy())) is not None:
        example = f"{rows['clock'].iat[0]} as {days[0].item():%Y-%m-%d}"
        notes.append(f"All times share a time of day, so they were read as local dates, such as {example}.")
        rows["clock"], rows["zone"] = days, np.nan
    if "poi" not in columns:
        rows["poi"] = _rounded(rows["lat"]) + "," + _rounded(rows["lon"])
        notes.append("There is no POI id, so each distinct pair of coordinates is a place.")

    user, users = pd.factorize(rows["user"], sort=True)
    poi, poi_ids = pd.factorize(rows["poi"], sort=True)
    notes += cautions.on_ids("user", user, users) + cautions.on_ids("POI", poi, poi_ids)
    rows["category"] = _one_spelling(rows["category"])
    pois = _poi_table(rows, poi, poi_ids, notes)
    time, offset = _instants(rows, poi, pois, notes)
    visits = pd.DataFrame({"user": user, "poi": poi, "time": time, "utc_offset": offset, "split": rows["split"].array})
    order = np.lexsort((time, user))
    visits = visits.take(order)
    repeated, overlapping = _repeats(visits)
    reason[usable[order[repeated]]] = REASONS.index("duplicate")
    trajectory = rows["trajectory"].take(order[~repeated])
    visits = visits[~repeated].assign(trajectory=pd.factorize(trajectory.where(trajectory != ""))[0])
    visits = visits.astype(VISIT_TYPES).reset_index(drop=True)
    clusters = []
    if "poi" not in columns:
        cautions.refuse_gps_track(visits, pois)
        clusters = cautions.on_clusters(tables.checkins[0], columns, len(pois))
    local = local_clock(time, offset)
    notes += cautions.on_parts(visits["split"].to_numpy(), overlapping)
    notes += dates.on_dates_alone(local, int(repeated.sum())) or [
        *dates.on_midnights(rows["clock"].to_numpy()),
        *_check_clock(rows, local, offset, tables, options),
    ]
    notes += dates.on_distant_dates(local) + cautions.on_remote_places(poi, pois)
    notes += clusters or cautions.on_density(visits, len(users), len(pois))
    notes += cautions.on_revisits(visits, len(users)) if "poi" in columns else []
    notes += _on_encoding(tables, columns, options)

    dropped = _dropped_rows(tables.checkins, reason)
    by_reason = dropped.groupby("reason")
    counts = {str(why): len(group) for why, group in by_reason}
    notes += cautions.on_dropped(counts, len(visits) + len(dropped))
    serious, others = warnings_and_notes(list(dict.fromkeys(notes)))
    report = ImportReport(
        rows_read=len(visits) + len(dropped),
        dropped=counts,
        examples={str(why): _examples(group) for why, group in by_reason},
        columns=columns,
        notes=[*map(warning, serious), *others],
        hours=rhythm.hour_counts(local_clock(visits["time"].to_numpy(), visits["utc_offset"].to_numpy())).tolist(),
        encoding=tables.encoding,
    )
    return Imported(Dataset(name, users, pois, visits, report), dropped)


def _on_encoding(tables: Tables, columns: dict[str, str], options: ReadOptions) -> list[str]:
    samples = tables.unusual_text([columns[field] for field in ("name", "category", "poi", "user") if field in columns])
    if not samples:
        return []
    note = (
        f"The text was read as {tables.encoding}, which gives {some_of(samples, 4)}. If that is garbled, import again "
        "with another encoding."
    )
    # Any bytes are valid Latin-1, so it is a guess, except for the public sets that are known to use it.
    is_guess = any(table.encoding in ("windows-1252", "latin-1") and not table.layout for table in tables.all)
    return [warning(note) if is_guess and not options.encoding else note]


def _check_clock(
    rows: pd.DataFrame, local: np.ndarray, offset: np.ndarray, tables: Tables, options: ReadOptions
) -> list[str]:
    clock, is_local = rows["clock"].to_numpy(), np.isnan(rows["zone"].to_numpy())
    otherwise = np.where(is_local, local_clock(clock.astype(np.int64), offset), clock)
    # A file's own word stands until there is much to say against it. LibCity's says nothing.
    may_ask = not options.clock and (len(rows) >= rhythm.ENOUGH_TO_ASK or is_libcity(tables.checkins[0]))
    return rhythm.check_clock(local, otherwise, is_local.mean() > 0.5, may_ask)


def _place_faults(places: Places, rows: pd.DataFrame) -> list[str]:
    """Why the table of places lacks some, or contradicts itself."""
    table, faults = places.table, []
    if len(table.overlong):
        faults.append(
            f"{table.name} has {text.counted(len(table.overlong), 'row')} with more cells than its header, which "
            f"could not be used, such as line {table.overlong.index[0]}: {table.overlong.iloc[0][:200]!r}. Quote text "
            "that holds the separator, or give every column a header."
        )
    ids = places.rows[places.rows["poi"] != ""].drop_duplicates()["poi"]
    if len(repeated := ids[ids.duplicated()].unique()):
        faults.append(
            f"{table.name} has rows that disagree for {text.counted(len(repeated), 'POI')}, such as "
            f"{some_of(repeated[:1])}. The first row of each was used."
        )
    unlisted = rows["poi"][rows["reason"] == REASONS.index(_UNLISTED)]
    if len(unlisted) and len(places.rows):
        faults.append(
            f"The check-ins have POI ids such as {some_of(unlisted[:1])}, which {table.name} lacks. Its ids look like "
            f"{some_of(places.rows['poi'][:1])}."
        )
    return faults


def _typed_rows(tables: Tables, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, str], list[str], list[str]]:
    """The rows, the columns used, notes, and the faults of the table of places."""
    check_columns(tables, options.columns)
    place_columns = match_columns(tables.places, options.columns, places=True) if tables.places else None
    matched = [match_columns(table, options.columns) for table in tables.checkins]
    for table, columns in zip(tables.checkins, matched, strict=True):
        require_fields(table, columns, place_columns)
    if len({"poi" in columns for columns in matched}) > 1:
        raise PoicoreError("Some of these files have a POI id and some have none. Give them the same columns.")
    places = None
    if tables.places and place_columns:
        for table, columns in zip(tables.checkins, matched, strict=True):
            if "poi" not in options.columns:
                settle_shared_id(table, tables.places, columns, place_columns)
        places = Places(tables.places, place_columns, place_rows(tables.places, place_columns, options))
    frames, notes = [], list(tables.notes)
    parts: list[int | None] = [None] * len(matched)
    if len(matched) > 1 and not all("split" in columns for columns in matched):
        parts, note = parts_of_files([table.name for table in tables.checkins], options.columns.get("split") != "")
        notes.append(note)
    notes += [
        f"{table.name} has no header. Its rows have the layout of {table.layout}."
        for table in tables.all
        if table.layout
    ]
    for table, columns, part in zip(tables.checkins, matched, parts, strict=True):
        rows, assumed = checkin_rows(table, columns, places, options)
        if part is not None and "split" not in columns:
            rows["split"] = part
        frames.append(rows)
        notes += assumed
    rows = pd.concat(frames, ignore_index=True)
    return rows, columns_used(matched[0], place_columns or {}), notes, _place_faults(places, rows) if places else []


def _rounded(degrees: pd.Series) -> pd.Series:
    return (degrees.round(6) + 0.0).astype("str")


def _one_spelling(categories: pd.Series) -> pd.Series:
    """Each category in its commonest spelling."""
    spellings = categories.value_counts().sort_index().sort_values(ascending=False, kind="stable").index.to_series()
    usual = spellings.groupby(values.spelling_key(spellings)).transform("first")
    return categories if usual.equals(spellings) else categories.map(usual)


def _commonest(poi: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, int]:
    """For each POI, a row with its commonest value (the lowest, in a tie), and how many POIs have several values."""
    pairs, rows, counts = np.unique(poi * (value.max() + 1) + value, return_index=True, return_counts=True)
    owner = poi[rows]
    order = np.lexsort((pairs, -counts, owner))
    return rows[order][np.r_[True, np.diff(owner[order]) != 0]], int((np.bincount(owner) > 1).sum())


def _poi_table(rows: pd.DataFrame, poi: np.ndarray, ids: pd.Index, notes: list[str]) -> pd.DataFrame:
    lat, lon = rows["lat"].to_numpy(), rows["lon"].to_numpy()
    (lat_code, _), (lon_code, lons) = pd.factorize(lat, sort=True), pd.factorize(lon, sort=True)
    chosen, _ = _commonest(poi, pd.factorize(lat_code * len(lons) + lon_code, sort=True)[0])
    pois = pd.DataFrame({"poi": ids, "lat": lat[chosen] + 0.0, "lon": lon[chosen] + 0.0, "category": "", "name": ""})
    notes += cautions.on_spread(poi, lat, lon, pois)
    disagreeing = {}
    for field, plural in (("category", "categories"), ("name", "names")):
        filled = np.flatnonzero(rows[field] != "")
        if len(filled):
            codes, labels = pd.factorize(rows[field].take(filled), sort=True)
            chosen, disagreeing[plural] = _commonest(poi[filled], codes)
            pois[field] = pd.Series(labels.take(codes[chosen]), poi[filled][chosen]).reindex(pois.index, fill_value="")
    notes += [f"POIs with several {what} take the commonest: {n:,} of them." for what, n in disagreeing.items() if n]
    return pois


def _instants(rows: pd.DataFrame, poi: np.ndarray, pois: pd.DataFrame, notes: list[str]) -> tuple[np.ndarray, ...]:
    clock, zone, offset = rows["clock"].to_numpy(), rows["zone"].to_numpy(), rows["utc_offset"].to_numpy(copy=True)
    is_local, unknown = np.isnan(zone), np.isnan(offset)
    if unknown.any():
        names = zones.zone_names(pois["lat"].to_numpy(), pois["lon"].to_numpy())
        readings = zones.instants(clock, np.nan_to_num(zone)).astype("datetime64[us]")
        offset[unknown] = zones.offsets_in_zones(readings[unknown], is_local[unknown], names.take(poi[unknown]))
    source = "the coordinates" if unknown.all() else "the offset column"
    fallback = ", else the coordinates" if 0 < unknown.mean() < 1 else ""
    notes.append(f"Local time comes from {source}{fallback}.")
    return zones.instants(clock, np.where(is_local, offset, zone)), offset


def _repeats(visits: pd.DataFrame) -> tuple[np.ndarray, int]:
    """Among sorted check-ins, those that repeat a user, POI and instant, and how many of these are in several parts.

    The copy in the earliest part is kept, so that a training check-in is never a test target.
    """
    tied = np.r_[(np.diff(visits["user"]) == 0) & (np.diff(visits["time"]) == 0), False]
    tied |= np.roll(tied, 1)
    key = ["user", "poi", "time"]
    ties = visits[tied].reset_index(drop=True)
    ties = ties.take(np.argsort(np.where(ties["split"] == NO_PART, len(PARTS), ties["split"]), kind="stable"))
    tied[tied] = ties.duplicated(key).sort_index().to_numpy()
    in_parts = ties[ties["split"] != NO_PART].drop_duplicates([*key, "split"])
    return tied, len(in_parts[in_parts.duplicated(key)].drop_duplicates(key))


def _dropped_rows(tables: list[Table], reason: np.ndarray) -> pd.DataFrame:
    pieces = []
    starts = np.cumsum([len(table.cells) for table in tables])[:-1]
    for table, codes in zip(tables, np.split(reason, starts), strict=True):
        cells = table.cells[codes != USABLE]
        joined = cells.iloc[:, 0].str.cat([cells[header] for header in table.headers[1:]], sep=",")
        for rows, why in ((joined, np.array(REASONS)[codes[codes != USABLE]]), (table.overlong, "too many cells")):
            pieces.append(pd.DataFrame({"file": table.name, "line": rows.index, "reason": why, "row": rows.array}))
    return pd.concat(pieces, ignore_index=True).astype({"file": "str", "line": "int64", "reason": "str", "row": "str"})


def _examples(dropped: pd.DataFrame) -> list[str]:
    return [f"{row.file} line {row.line}: {row.row[:200]}" for row in dropped.head(_EXAMPLES).itertuples()]


def _nothing_usable(dropped: pd.DataFrame, place_faults: list[str]) -> PoicoreError:
    if dropped.empty:
        return PoicoreError("There is a header but no rows. Add a row for each check-in.")
    counts = dropped["reason"].value_counts()
    other = " If the wrong column was taken, "
    remedies: dict[str, list[Part]] = {
        "unreadable time": ["Write the times as 2012-04-03 18:00:00.", other, Remedy("column", "time"), "."],
        "unreadable coordinates": [
            "Write coordinates in decimal degrees: in two columns, or in one as 40.75, -73.98 or as "
            "POINT (-73.98 40.75)."
        ],
        "too many cells": ["Quote text that holds the separator, or give every column a header."],
        _UNLISTED: [" ".join([*place_faults, "Give both files the same ids."])],
    }
    field = {"no user": "user", "no POI id": "poi", "no time": "time"}.get(counts.index[0], "lat")
    return PoicoreError(
        f"There are no usable rows ({', '.join(f'{why}: {count:,}' for why, count in counts.items())}). For example, "
        f"{_examples(dropped[dropped['reason'] == counts.index[0]])[0]}. ",
        *remedies.get(counts.index[0], ["Correct the file.", other, Remedy("column", field), "."]),
    )
