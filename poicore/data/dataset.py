"""Imported check-ins and their POI table."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from poicore import storage, text
from poicore.data.import_report import ImportReport
from poicore.errors import PoicoreError, Unsound, some_of

DATASET_FILES = ("dataset.json", "checkins.parquet", "pois.parquet", "users.parquet")
PARTS = ("train", "validation", "test")
TRAIN, VALIDATION, TEST = range(3)
NO_PART = -1
MICROSECONDS = 1_000_000
HOUR = 3600 * MICROSECONDS
HOURS_IN_WEEK = 168
_LONGEST_WHOLE_ID = 7
_LONGEST_WORDY_ID = 48
POI_COLUMNS = {"poi": "str", "lat": "float64", "lon": "float64", "category": "str", "name": "str"}
# The start of the name of each column that came with a POI table, and that only a plug-in reads.
EXTRA = "extra_"
VISIT_TYPES = {
    "user": "int32",
    "poi": "int32",
    "time": "int64",
    "utc_offset": "int16",
    "split": "int8",
    "trajectory": "int32",
}


def extra_columns(pois: pd.DataFrame) -> list[str]:
    return [column for column in pois.columns if column.startswith(EXTRA)]


def poi_types(pois: pd.DataFrame) -> dict[str, str]:
    """Return the columns that a POI table must have, with their types."""
    return POI_COLUMNS | dict.fromkeys(extra_columns(pois), "str")


def _legible(words: pd.Series) -> pd.Series:
    """`text.legible` for a column. The stored text stays as it is, because a dataset's id is a hash of it."""
    return words.str.replace(text.DAMAGED, "?", regex=True)


def _labels(pois: pd.DataFrame) -> pd.Series:
    ids, names = pois["poi"], pois["name"]
    # An id such as blue-door-cafe is shown whole, since its last letters alone would mean nothing.
    is_wordy = ids.str.contains("(?i)[g-z][a-z]*[-_ ][a-z]{2}") & (ids.str.len() <= _LONGEST_WORDY_ID)
    tags = ids.where((ids.str.len() <= _LONGEST_WHOLE_ID) | is_wordy, ids.str.slice(-6))
    return _legible(names.mask(names == "", pois["category"].replace("", "POI") + " #" + tags))


def labelled(pois: pd.DataFrame) -> pd.DataFrame:
    """Add the column `place`, a POI's label: its name, or else its category and the end of its id."""
    return pois[list(POI_COLUMNS)].drop(columns="name").assign(category=_legible(pois["category"]), place=_labels(pois))


def with_distinct_labels(places: pd.DataFrame) -> pd.DataFrame:
    """Add ids to the labels that several of these POIs share."""
    labels = text.distinct_labels(dict(zip(places["poi"], places["place"], strict=True)))
    return places.assign(place=places["poi"].map(labels))


def local_clock(time: np.ndarray, utc_offset: np.ndarray) -> np.ndarray:
    """Convert microseconds since 1970, and offsets from UTC in minutes, to local times."""
    return (time + utc_offset.astype(np.int64) * 60 * MICROSECONDS).astype("datetime64[us]")


def hour_of_week(clock: np.ndarray) -> np.ndarray:
    """Return the hours since Monday 00:00. 1 January 1970 was a Thursday."""
    return (clock.astype(np.int64) // HOUR + 72) % HOURS_IN_WEEK


def iso_utc(time: int) -> str:
    return pd.Timestamp(time, unit="us").isoformat() + "Z"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Check-ins, sorted by user and then time. Users and POIs are numbered in the order of their ids."""

    name: str
    users: pd.Index
    pois: pd.DataFrame
    """One row per POI: poi, lat, lon, category, name, and any extra columns, as text. Missing text is empty."""
    visits: pd.DataFrame
    """One row per check-in, with the columns of VISIT_TYPES. Time is in microseconds since 1970, UTC."""
    report: ImportReport
    simulated: bool = False
    stands_for: str | None = None
    """The id of the stored dataset that this one extends with more POIs, or with a visitor's check-ins."""
    citation: str | None = None
    """The BibTeX entry of a public dataset."""

    def __post_init__(self) -> None:
        same_user = np.diff(self.user) == 0
        is_valid = (
            len(self.visits) > 0
            and self.visits.dtypes.astype(str).to_dict() == VISIT_TYPES
            and list(self.pois.columns) == list(poi_types(self.pois))
            and np.array_equal(self.user[np.r_[True, ~same_user]], np.arange(len(self.users)))
            and (np.diff(self.time)[same_user] >= 0).all()
            and 0 <= self.poi.min() <= self.poi.max() < len(self.pois)
            and (np.abs(self.lat) <= 90).all()
            and (np.abs(self.lon) <= 180).all()
        )
        if not is_valid:
            raise Unsound("the check-in table is not in the stored form")

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self):,} check-ins, {len(self.users):,} users, {len(self.pois):,} POIs)"

    def __len__(self) -> int:
        return len(self.visits)

    @cached_property
    def id(self) -> str:
        """A hash of the values, whatever the file's form or the dataset's name."""
        if self.stands_for:
            return self.stands_for
        words = [self.users.tolist(), *(self.pois[column].tolist() for column in ("poi", "category", "name"))]
        words += [[column, *self.pois[column].tolist()] for column in extra_columns(self.pois)]
        digest = hashlib.sha256(json.dumps(words).encode())
        for values in (self.lat, self.lon, *(self.visits[column].to_numpy() for column in VISIT_TYPES)):
            digest.update(np.ascontiguousarray(values).data)
        return digest.hexdigest()[:12]

    @property
    def label(self) -> str:
        return text.dataset_label(self.name, self.simulated)

    @cached_property
    def user(self) -> np.ndarray:
        return self.visits["user"].to_numpy()

    @cached_property
    def poi(self) -> np.ndarray:
        return self.visits["poi"].to_numpy()

    @cached_property
    def time(self) -> np.ndarray:
        return self.visits["time"].to_numpy()

    @cached_property
    def lat(self) -> np.ndarray:
        return self.pois["lat"].to_numpy()

    @cached_property
    def lon(self) -> np.ndarray:
        return self.pois["lon"].to_numpy()

    @cached_property
    def clock(self) -> np.ndarray:
        """Each check-in's local time."""
        return local_clock(self.time, self.visits["utc_offset"].to_numpy())

    @cached_property
    def user_start(self) -> np.ndarray:
        """The row of each user's first check-in, and then the number of rows."""
        return np.searchsorted(self.user, np.arange(len(self.users) + 1))

    @cached_property
    def step(self) -> np.ndarray:
        return np.arange(len(self)) - self.user_start[self.user]

    @cached_property
    def categories(self) -> pd.Index:
        """The POIs' categories, sorted."""
        return pd.Index(self.pois["category"].unique()).drop("", errors="ignore").sort_values()

    @cached_property
    def poi_ids(self) -> pd.Index:
        return pd.Index(self.pois["poi"])

    @cached_property
    def came_split(self) -> bool:
        """Whether the data came with its own training and test sets."""
        return bool(np.isin([TRAIN, TEST], self.visits["split"].unique()).all())

    @cached_property
    def has_trajectories(self) -> bool:
        """Whether the data came with trajectory ids."""
        return bool((self.visits["trajectory"] >= 0).any())

    @property
    def checkins(self) -> pd.DataFrame:
        """One row per check-in: user, step, poi, lat, lon, category, name, time (UTC) and local_time."""
        places = self.pois[list(POI_COLUMNS)].take(self.poi).reset_index(drop=True)
        when = pd.to_datetime(self.time, unit="us", utc=True)
        ids = pd.DataFrame({"user": self.users.take(self.user), "step": self.step})
        return ids.join(places).assign(time=when, local_time=self.clock)

    def places(self, pois: np.ndarray) -> pd.DataFrame:
        """Return labelled rows of the POI table. A POI's label does not depend on which others are asked for."""
        places = self._labelled.take(pois).reset_index(drop=True)
        if len(self._alike_labels):
            labels = text.distinct_labels(dict(self._alike_labels[self._alike_labels.isin(places["place"])]))
            places["place"] = places["poi"].map(labels).astype("str").fillna(places["place"])
        return places

    @cached_property
    def _labelled(self) -> pd.DataFrame:
        return labelled(self.pois)

    @cached_property
    def _alike_labels(self) -> pd.Series:
        """The labels, by POI id, that are still shared after the end of the id is added."""
        shortened = self.pois[(self.pois["name"] == "") & (self.pois["poi"].str.len() > _LONGEST_WHOLE_ID)]
        alike = shortened[shortened["poi"].str.slice(-6).duplicated(keep=False)]
        labels = _labels(alike).set_axis(alike["poi"])
        return labels[labels.duplicated(keep=False)]

    def places_by_id(self, ids: Iterable[str]) -> pd.DataFrame:
        numbers = self.poi_ids.get_indexer(wanted := list(ids))
        if (numbers < 0).any():
            self.poi_number(wanted[numbers.argmin()])  # This raises the error for an unknown id.
        return self.places(numbers)

    def user_number(self, user: str) -> int:
        if str(user) not in self.users:
            raise PoicoreError(f"{self.name!r} has no user {str(user)!r}. Its ids look like {some_of(self.users, 4)}.")
        return int(self.users.get_loc(str(user)))

    def poi_number(self, poi: str) -> int:
        if str(poi) not in self.poi_ids:
            raise PoicoreError(f"{self.name!r} has no POI {str(poi)!r}. Its ids look like {some_of(self.poi_ids, 4)}.")
        return int(self.poi_ids.get_loc(str(poi)))

    def summary(self) -> dict[str, Any]:
        """Return the JSON of `poicore import`."""
        return {
            "name": self.name,
            "id": self.id,
            "simulated": self.simulated,
            "checkins": len(self),
            "users": len(self.users),
            "pois": len(self.pois),
            "categories": len(self.categories),
            "first": iso_utc(int(self.time.min())),
            "last": iso_utc(int(self.time.max())),
            "citation": self.citation,
            "warnings": self.report.warnings,
            **asdict(self.report),
        }


def write_dataset(dataset: Dataset, folder: Path) -> None:
    dataset.visits.to_parquet(folder / "checkins.parquet", index=False)
    dataset.pois.to_parquet(folder / "pois.parquet", index=False)
    pd.DataFrame({"user": dataset.users}).to_parquet(folder / "users.parquet", index=False)
    storage.write_record(folder / "dataset.json", dataset.summary())


def _read_tables(folder: Path) -> dict[str, Any]:
    users, pois, visits = (pd.read_parquet(folder / f"{name}.parquet") for name in ("users", "pois", "checkins"))
    return {"users": pd.Index(users["user"]), "pois": pois, "visits": visits}


def id_of_tables(folder: Path) -> str:
    return Dataset("", report=ImportReport(0), **_read_tables(folder)).id


def read_dataset(folder: Path, what: str) -> Dataset:
    record = storage.read_record(folder / "dataset.json", what)
    report = TypeAdapter(ImportReport).validate_python(record)
    citation: str | None = TypeAdapter(str | None).validate_python(record.get("citation"))
    simulated = bool(record["simulated"])
    return Dataset(record["name"], report=report, simulated=simulated, citation=citation, **_read_tables(folder))
