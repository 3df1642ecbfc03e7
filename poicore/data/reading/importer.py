"""Tables to a dataset, with a report of what was kept and why the rest was not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore.data.dataset import MICROSECONDS, VISIT_TYPES, Dataset, ImportReport
from poicore.data.reading import values, zones
from poicore.data.reading.columns import Tables, check_columns, match_columns, open_tables, require_fields
from poicore.data.reading.fields import part_in_name
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.rows import REASONS, USABLE, checkin_rows, place_rows
from poicore.data.reading.sources import Source
from poicore.data.reading.table import Table
from poicore.errors import PoicoreError, some_of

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


def build_dataset(tables: Tables, name: str, options: ReadOptions) -> Imported:
    rows, columns, notes = _typed_rows(tables, options)
    reason = rows.pop("reason").to_numpy(copy=True)
    usable = np.flatnonzero(reason == USABLE)
    if not len(usable):
        raise _nothing_usable(_dropped_rows(tables.checkins, reason))
    rows = rows.take(usable) if len(usable) < len(rows) else rows
    if "poi" not in columns:
        rows["poi"] = _rounded(rows["lat"]) + "," + _rounded(rows["lon"])
        notes.append("There is no POI id, so each distinct pair of coordinates is a place.")

    user, users = pd.factorize(rows["user"], sort=True)
    poi, poi_ids = pd.factorize(rows["poi"], sort=True)
    for noun, ids in (("user", users), ("POI", poi_ids)):
        if len(alike := ids[values.spelling_key(ids.to_series()).duplicated(keep=False)]):
            notes.append(f"These {noun} ids are spelt nearly alike, and were kept apart: {some_of(alike, 4)}.")
    rows["category"] = _one_spelling(rows["category"])
    pois = _poi_table(rows, poi, poi_ids, notes)
    time, offset = _instants(rows, poi, pois, notes)
    visits = pd.DataFrame({"user": user, "poi": poi, "time": time, "utc_offset": offset, "split": rows["split"].array})
    order = np.lexsort((time, user))
    visits = visits.take(order)
    repeated = _repeats(visits)
    reason[usable[order[repeated]]] = REASONS.index("duplicate")
    trajectory = rows["trajectory"].take(order[~repeated])
    visits = visits[~repeated].assign(trajectory=pd.factorize(trajectory.where(trajectory != ""))[0])
    visits = visits.astype(VISIT_TYPES).reset_index(drop=True)
    if "poi" not in columns:
        _refuse_gps_track(visits, len(pois))
    notes += _cautions(visits, len(users), len(pois))

    dropped = _dropped_rows(tables.checkins, reason)
    by_reason = dropped.groupby("reason")
    report = ImportReport(
        rows_read=len(visits) + len(dropped),
        dropped={str(why): len(group) for why, group in by_reason},
        examples={str(why): _examples(group) for why, group in by_reason},
        columns=columns,
        notes=list(dict.fromkeys(notes)),
    )
    return Imported(Dataset(name, users, pois, visits, report), dropped)


def _typed_rows(tables: Tables, options: ReadOptions) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    check_columns(tables, options.columns)
    place_columns = match_columns(tables.places, options.columns, places=True) if tables.places else None
    matched = [match_columns(table, options.columns) for table in tables.checkins]
    for table, columns in zip(tables.checkins, matched, strict=True):
        require_fields(table, columns, place_columns)
    if len({"poi" in columns for columns in matched}) > 1:
        raise PoicoreError("Some of these files have a POI id and some have none. Give them the same columns.")
    places = place_rows(tables.places, place_columns) if tables.places and place_columns else None
    parts = [part_in_name(table.name) for table in tables.checkins]
    frames, notes = [], []
    for table, columns, part in zip(tables.checkins, matched, parts, strict=True):
        rows, assumed = checkin_rows(table, columns, places, options)
        if table.layout:
            notes.append(f"There is no header. The rows have the layout of {table.layout}.")
        if len(parts) > 1 and None not in parts and "split" not in columns:
            rows["split"] = part
            notes.append("Each file's name gave its part, for the protocol 'given'.")
        frames.append(rows)
        notes += assumed
    return pd.concat(frames, ignore_index=True), {**(place_columns or {}), **matched[0]}, notes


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
    chosen, several = _commonest(poi, pd.factorize(lat_code * len(lons) + lon_code, sort=True)[0])
    pois = pd.DataFrame({"poi": ids, "lat": lat[chosen] + 0.0, "lon": lon[chosen] + 0.0, "category": "", "name": ""})
    disagreeing = {"coordinates": several}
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


def _repeats(visits: pd.DataFrame) -> np.ndarray:
    """Among sorted check-ins, those that repeat an earlier user, POI and instant."""
    tied = np.r_[(np.diff(visits["user"]) == 0) & (np.diff(visits["time"]) == 0), False]
    tied |= np.roll(tied, 1)
    tied[tied] = visits[tied].duplicated(["user", "poi", "time"]).to_numpy()
    return tied


def _refuse_gps_track(visits: pd.DataFrame, places: int) -> None:
    gaps = np.diff(visits["time"])[np.diff(visits["user"]) == 0] / MICROSECONDS
    if len(gaps) >= 10 and np.median(gaps) <= 120 and places > len(visits) / 2:
        raise PoicoreError(
            f"This looks like a raw GPS track: there is no POI id, points are {np.median(gaps):.0f} s apart, and "
            "few repeat. Models need visits to places. Detect stay points first, for instance with trackintel or "
            "scikit-mobility, and import those."
        )


def _cautions(visits: pd.DataFrame, users: int, places: int) -> list[str]:
    if len(visits) >= 3 * users and len(visits) >= 1.5 * places:
        return []
    return [
        f"The data is too thin to learn from: {len(visits) / users:.1f} check-ins a user and "
        f"{len(visits) / places:.1f} a POI. Import a longer period, or the whole file."
    ]


def _dropped_rows(tables: list[Table], reason: np.ndarray) -> pd.DataFrame:
    pieces = []
    starts = np.cumsum([len(table.cells) for table in tables])[:-1]
    for table, codes in zip(tables, np.split(reason, starts), strict=True):
        cells = table.cells[codes != USABLE]
        text = cells.iloc[:, 0].str.cat([cells[header] for header in table.headers[1:]], sep=",")
        for rows, why in ((text, np.array(REASONS)[codes[codes != USABLE]]), (table.overlong, "too many cells")):
            pieces.append(pd.DataFrame({"file": table.name, "line": rows.index, "reason": why, "row": rows.array}))
    return pd.concat(pieces, ignore_index=True).astype({"file": "str", "line": "int64", "reason": "str", "row": "str"})


def _examples(dropped: pd.DataFrame) -> list[str]:
    return [f"{row.file} line {row.line}: {row.row[:200]}" for row in dropped.head(_EXAMPLES).itertuples()]


def _nothing_usable(dropped: pd.DataFrame) -> PoicoreError:
    if dropped.empty:
        return PoicoreError("There is a header but no rows. Add a row for each check-in.")
    counts = dropped["reason"].value_counts()
    return PoicoreError(
        f"There are no usable rows ({', '.join(f'{why}: {count:,}' for why, count in counts.items())}). For example, "
        f"{_examples(dropped[dropped['reason'] == counts.index[0]])[0]}. Check which column is which, and correct "
        "it with --column FIELD=HEADER."
    )
