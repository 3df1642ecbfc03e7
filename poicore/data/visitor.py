"""A visitor's history: a few check-ins that are in no stored dataset, made into a case that runs can predict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.assignment import Assignment
from poicore.data.case import Case, Edit, Visitor, find_case, zone_of
from poicore.data.dataset import NO_PART, POI_COLUMNS, TEST, Dataset
from poicore.data.overlap import match_pois
from poicore.data.protocols import Protocol
from poicore.data.reading import values
from poicore.data.reading.columns import has_coordinates, match_columns
from poicore.data.reading.importer import build_dataset
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.sources import Source
from poicore.data.reading.tables import open_tables
from poicore.data.split import Split
from poicore.errors import AmbiguousInput, PoicoreError, Remedy, some_of

VISITOR = "visitor"
Checkin = tuple[str, ...]
"""A POI id and a time, followed by the _POI_FIELDS if the models do not know the POI."""
_POI_FIELDS = ("lat", "lon", "category", "name")
_FORM = "Give the history the columns poi and time, with local times written as 2012-04-03 18:00."


@dataclass(frozen=True)
class KnownPois:
    """The POIs that some models know, with the name, id and protocol of the dataset that they came from."""

    name: str
    id: str
    pois: pd.DataFrame
    simulated: bool
    protocol: Protocol


def _with_coordinates(cells: pd.DataFrame, columns: dict[str, str], known: KnownPois) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows that give coordinates or are at a known POI, and the POI ids of the other rows."""
    ids = values.identifiers(cells[columns["poi"]])
    lat, lon = columns.get("lat", "lat"), columns.get("lon", "lon")
    cells = cells.assign(**{name: "" for name in (lat, lon) if name not in cells})
    position = known.pois.set_index("poi")[["lat", "lon"]].astype("str").reindex(ids).fillna("").to_numpy()
    is_blank = ((cells[lat] == "") & (cells[lon] == "")).to_numpy()
    cells.loc[is_blank, [lat, lon]] = position[is_blank]
    if (left_out := is_blank & (position[:, 0] == "")).all():
        raise PoicoreError(
            f"The model knows none of the history's POIs, such as {some_of(ids.unique(), 3)}. Give their coordinates "
            "in the columns lat and lon."
        )
    return cells[~left_out], ids[left_out].tolist()


def _read(source: Source, known: KnownPois, user: str | None) -> tuple[Dataset, list[str]]:
    """Return one user's check-ins, and the POI ids of those that were left out because they have no coordinates."""
    if isinstance(source, list | tuple | dict):
        raise PoicoreError(f"A history is a data frame or a file, not a {type(source).__name__}. {_FORM}")
    tables = open_tables([source], None, ReadOptions())
    table = tables.checkins[0]
    # `Dataset.checkins` has both of these columns.
    chosen = {"time": "time"} if {"time", "local_time"} <= set(table.headers) else {}
    columns, cells = match_columns(table, chosen), table.cells
    lacks_poi = "poi" not in columns and not has_coordinates(columns)
    if missing := text.that_hold({"poi": lacks_poi, "time": "time" not in columns}):
        raise PoicoreError(f"The history has no column for {text.listed(missing)}, only {some_of(cells)}. {_FORM}")
    if cells.empty:
        raise PoicoreError("The history has no check-ins. Give at least one.")
    for field in {"user", "poi"} & columns.keys():
        if (blank := cells[columns[field]] == "").any():
            raise PoicoreError(f"Line {blank.idxmax()} of the history has no {field}. Fill it in, or remove the row.")
    if "user" not in columns:
        cells = cells.assign(user=user or VISITOR)
    else:
        users = values.identifiers(cells[columns["user"]])
        if user is not None and not (users == user).any():
            raise PoicoreError(f"The history has no user {user!r}, only {some_of(users.unique(), 4)}. Name one.")
        if user is None and users.nunique() > 1:
            several = f"The history holds several users: {some_of(users.unique(), 4)}. To choose one, "
            raise PoicoreError(several, Remedy("option", "user"), ".")
        cells = cells if user is None else cells[users == user]
    left_out: list[str] = []
    if "poi" in columns and "point" not in columns:
        cells, left_out = _with_coordinates(cells, columns, known)
    tables = replace(tables, checkins=[replace(table, cells=cells)])
    return build_dataset(tables, VISITOR, ReadOptions(chosen)).dataset, left_out


def _checkins(source: Source, known: KnownPois, user: str | None) -> tuple[Dataset, list[str]]:
    try:
        own, left_out = _read(source, known, user)
    except AmbiguousInput as doubt:
        raise PoicoreError(f"{doubt.question} {_FORM}") from None
    except PoicoreError as error:
        # The importer's remedies are options that a prediction does not have.
        if all(remedy.name == "user" and remedy.kind == "option" for remedy in error.remedies):
            raise
        cause = "".join(error.parts[: error.parts.index(error.remedies[0])]).rpartition(". ")[0]  # type: ignore[arg-type]
        raise PoicoreError(f"{cause}. {_FORM}") from None
    if faults := [f"{why} ({rows[0]})" for why, rows in own.report.examples.items() if why != "duplicate"]:
        raise PoicoreError(f"Some of the history's rows cannot be used: {'; '.join(faults)}. Correct or remove them.")
    return own, left_out


def visitor_case(
    known: KnownPois,
    history: Source,
    user: str | None = None,
    step: int | None = None,
    time: str | datetime | None = None,
    edit: Edit | None = None,
    same_user: bool | None = None,
) -> Case:
    """Make a case, by default for the step after the history. Its POIs are the known ones, and then the new ones."""
    own, left_out = _checkins(history, known, None if user is None else str(user))
    new = own.pois[match_pois(known.pois, own.pois) < 0].assign(visits=0)
    # If the history gives a known id another position, the history's POI replaces the known one.
    pois = pd.concat([known.pois[~known.pois["poi"].isin(new["poi"])], new], ignore_index=True)
    numbers = pd.Index(pois["poi"]).get_indexer(own.poi_ids).astype(np.int32)
    visits = own.visits.assign(poi=numbers[own.poi])
    dataset = Dataset(known.name, own.users, pois[list(POI_COLUMNS)], visits, own.report, known.simulated, known.id)
    part, target = (np.full(len(visits), value, np.int8) for value in (TEST, NO_PART))
    rules = Protocol(**known.protocol.model_dump(include={"new_places", "known_only", "history", "gap_hours"}))
    is_ranked = (pois["visits"].to_numpy() > 0) | pois["poi"].isin(new["poi"]).to_numpy() | (not rules.known_only)
    split = Split(dataset, rules, Assignment(part, target, is_ranked, []))
    case = find_case(split, own.users[0], len(visits) if step is None else step, time, edit)
    return replace(case, visitor=Visitor(same_user, tuple(left_out), tuple(new["poi"])))


def checkins_as_text(case: Case) -> list[Checkin]:
    """Write a visitor's check-ins as text that `checkins_of_text` reads back as the same case."""
    visits, zones = case.history, case.visits["utc_offset"].map(zone_of)
    places = case.dataset.pois.set_index("poi")[list(_POI_FIELDS)].astype("str")
    new = case.visitor.new_pois if case.visitor else ()
    return [
        (poi, time.tz_localize(zone).isoformat(), *(places.loc[poi] if poi in new else ()))
        for poi, time, zone in zip(visits["poi"], visits["local_time"], zones, strict=True)
    ]


def checkins_of_text(checkins: Sequence[Checkin]) -> pd.DataFrame:
    """Read a history from text. The offset that each time is written with is its local one."""
    columns = ["poi", "time", *_POI_FIELDS]
    history = pd.DataFrame([(*each, *[""] * len(columns))[: len(columns)] for each in checkins], columns=columns)
    return history.assign(utc_offset=history["time"].str.extract(r"([+-]\d\d:\d\d)$")[0])
