"""Anyone's few check-ins, as a case among the POIs that some models know."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.assignment import Assignment
from poicore.data.case import Case, Edit, Visitor, find_case, zone_of
from poicore.data.dataset import NO_PART, POI_COLUMNS, TEST, Dataset
from poicore.data.matching import match_pois
from poicore.data.protocols import Protocol
from poicore.data.reading import values
from poicore.data.reading.columns import match_columns
from poicore.data.reading.importer import build_dataset
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.roles import open_tables
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.errors import AmbiguousInput, PoicoreError, Remedy, some_of

VISITOR = "visitor"
_FORM = "Give the history the columns poi and time, with local times written as 2012-04-03 18:00."


@dataclass(frozen=True)
class Ground:
    """The POIs that a visitor can go to, and the dataset that they came from."""

    name: str
    id: str
    pois: pd.DataFrame
    simulated: bool
    protocol: Protocol


def _at_known_pois(ids: pd.Series, ground: Ground) -> np.ndarray:
    numbers = pd.Index(ground.pois["poi"]).get_indexer(ids)
    if (numbers < 0).all():
        raise PoicoreError(
            f"The model knows none of the history's POIs, such as {some_of(ids.unique(), 3)}. Its ids look like "
            f"{some_of(ground.pois['poi'], 3)}. Give check-ins at places that it was trained on."
        )
    return numbers


def _read(source: Source, ground: Ground, user: str | None) -> tuple[Dataset, list[str]]:
    """One user's check-ins, and the POIs of those that had to be left out for want of coordinates."""
    if isinstance(source, list | tuple | dict):
        raise PoicoreError(f"A history is a data frame or a file, not a {type(source).__name__}. {_FORM}")
    tables = open_tables([source], None, ReadOptions())
    table, left_out = tables.checkins[0], []
    # A dataset's own table of check-ins has both.
    chosen = {"time": "time"} if {"time", "local_time"} <= set(table.headers) else {}
    columns, cells = match_columns(table, chosen), table.cells
    is_located = "point" in columns or {"lat", "lon"} <= columns.keys()
    if missing := text.that_hold({"poi": "poi" not in columns and not is_located, "time": "time" not in columns}):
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
    if not is_located:
        ids = values.identifiers(cells[columns["poi"]])
        numbers = _at_known_pois(ids, ground)
        left_out, places = ids[numbers < 0].tolist(), ground.pois.take(numbers[numbers >= 0])
        cells = cells[numbers >= 0].assign(**{name: places[name].astype("str").array for name in ("lat", "lon")})
    return build_dataset(
        replace(tables, checkins=[replace(table, cells=cells)]), VISITOR, ReadOptions(chosen)
    ).dataset, left_out


def _checkins(source: Source, ground: Ground, user: str | None) -> tuple[Dataset, list[str]]:
    try:
        own, left_out = _read(source, ground, user)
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
    ground: Ground,
    history: Source,
    user: str | None = None,
    step: int | None = None,
    time: str | datetime | None = None,
    edit: Edit | None = None,
    same_user: bool | None = None,
) -> Case:
    """By default it asks where they go next. Steps count the check-ins at known POIs."""
    own, left_out = _checkins(history, ground, None if user is None else str(user))
    ids = own.pois["poi"].take(own.poi)
    numbers = _at_known_pois(ids, ground)
    for note in match_pois(ground.pois, own.pois, "the history").notes:
        warnings.warn(note, stacklevel=2)
    visits = own.visits.assign(poi=numbers.astype(np.int32))[numbers >= 0].reset_index(drop=True)
    pois = ground.pois[list(POI_COLUMNS)]
    dataset = Dataset(ground.name, own.users, pois, visits, own.report, ground.simulated, ground.id)
    parts = (np.full(len(visits), part, np.int8) for part in (TEST, NO_PART))
    rules = Protocol(**ground.protocol.model_dump(include={"new_places", "known_only", "history", "gap_hours"}))
    verdict = Assignment(next(parts), next(parts), (ground.pois["visits"].to_numpy() > 0) | (not rules.known_only), [])
    split = Split(dataset, rules, verdict)
    case = find_case(split, own.users[0], len(visits) if step is None else step, time, edit)
    return replace(case, visitor=Visitor(same_user, (*left_out, *ids[numbers < 0])))


def checkins_as_text(case: Case) -> list[tuple[str, str]]:
    """A visitor's POIs and times, which read back as the same case."""
    visits, zones = case.history, case.visits["utc_offset"].map(zone_of)
    return [
        (poi, time.tz_localize(zone).isoformat())
        for poi, time, zone in zip(visits["poi"], visits["local_time"], zones, strict=True)
    ]


def checkins_of_text(checkins: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """A history from pairs of POI and time. A time's zone is its local one."""
    history = pd.DataFrame(checkins, columns=["poi", "time"])
    return history.assign(utc_offset=history["time"].str.extract(r"([+-]\d\d:\d\d)$")[0])
