"""The users and POIs of a trained model. With the hyperparameters and weights, they are enough to rebuild it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from poicore import geo, storage
from poicore.data.assignment import trajectories
from poicore.data.dataset import EXTRA, HOUR, HOURS_IN_WEEK, POI_COLUMNS, TRAIN, extra_columns, hour_of_week, poi_types
from poicore.data.split import Split
from poicore.errors import Unsound
from poicore.models.catalogue import Catalogue

VOCABULARY_FILES = ("vocabulary.json", "pois.parquet", "users.parquet")
VISITS_FILE = "visits.parquet"
_VISIT_COLUMNS = {"user": "int64", "poi": "int64", "hours": "float64", "hour_of_week": "int64", "trajectory": "int64"}


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The stored form of a catalogue, with the users' ids and the POIs' names."""

    users: pd.DataFrame
    """A row for each row of the model's user embeddings: user, and their number of training check-ins."""
    pois: pd.DataFrame
    """A row for each POI: poi, lat, lon, category, name, any extra columns, and its number of training check-ins."""
    span_hours: float
    simulated: bool
    visits: pd.DataFrame | None
    """The training check-ins, for a model that is built from them."""
    extent_km: float | None = None
    """The extent of the data that the model was first trained on, if that data had other POIs."""

    @classmethod
    def of(cls, split: Split) -> "Vocabulary":
        dataset = split.dataset
        training = split.assignment.part == TRAIN
        users = {"user": dataset.users, "visits": np.bincount(dataset.user[training], minlength=len(dataset.users))}
        visits = {
            "user": dataset.user[training],
            "poi": split.catalogue_number[dataset.poi[training]],
            "hours": dataset.time[training] / HOUR,
            "hour_of_week": hour_of_week(dataset.clock[training]),
            "trajectory": trajectories(dataset, np.flatnonzero(training), split.protocol),
        }
        return cls(
            pd.DataFrame(users),
            dataset.pois.assign(visits=split.popularity).take(split.catalogue_pois).reset_index(drop=True),
            float(np.ptp(dataset.time[training]) / HOUR) if training.any() else 0.0,
            dataset.simulated,
            pd.DataFrame(visits).astype(_VISIT_COLUMNS),
        )

    def without_plugin_data(self) -> "Vocabulary":
        """Leave out the training check-ins and the extra columns, which no built-in model needs once it is trained."""
        return replace(self, pois=self.pois.drop(columns=extra_columns(self.pois)), visits=None)

    def on_scale_of(self, source: "Vocabulary") -> "Vocabulary":
        """Take the time span and extent of `source`, because learned gaps and distances are relative to them."""
        return replace(self, span_hours=source.span_hours, extent_km=source.catalogue.extent_km)

    @cached_property
    def user_ids(self) -> pd.Index:
        return pd.Index(self.users["user"])

    @cached_property
    def catalogue(self) -> Catalogue:
        ids, lat, lon, categories, names, popularity = (self.pois[name].to_numpy() for name in (*POI_COLUMNS, "visits"))
        features = self.pois[extra_columns(self.pois)].rename(columns=lambda name: name.removeprefix(EXTRA))
        scales = self.span_hours, geo.extent_km(lat, lon) if self.extent_km is None else self.extent_km
        return Catalogue(len(self.users), ids, lat, lon, categories, names, features, popularity, *scales, self.visits)

    def write(self, folder: Path) -> None:
        record = {"span_hours": self.span_hours, "extent_km": self.extent_km, "simulated": self.simulated}
        storage.write_record(folder / "vocabulary.json", record)
        self.pois.to_parquet(folder / "pois.parquet", index=False)
        self.users.to_parquet(folder / "users.parquet", index=False)
        if self.visits is not None:
            self.visits.to_parquet(folder / VISITS_FILE, index=False)

    @classmethod
    def read(cls, folder: Path) -> "Vocabulary":
        """Read and check a stored vocabulary. Call this within `storage.reading`."""
        storage.verify(folder, *VOCABULARY_FILES, VISITS_FILE)
        record = storage.read_record(folder / "vocabulary.json", "A model's vocabulary")
        users, pois = (pd.read_parquet(folder / f"{name}.parquet") for name in ("users", "pois"))
        visits = pd.read_parquet(folder / VISITS_FILE) if (folder / VISITS_FILE).exists() else None
        vocabulary = cls(
            users, pois, float(record["span_hours"]), bool(record["simulated"]), visits, record.get("extent_km")
        )
        if not vocabulary._is_sound():
            raise Unsound("the model's users and POIs are not in the stored form")
        return vocabulary

    def _is_sound(self) -> bool:
        def holds(table: pd.DataFrame, types: dict[str, str]) -> bool:
            is_typed = list(table.dtypes.astype(str).items()) == list(types.items())
            return is_typed and table.index.equals(pd.RangeIndex(len(table))) and not table.isna().any(axis=None)

        def within(values: pd.Series, least: float, most: float) -> bool:
            return bool(values.between(least, most).all())

        users, pois, visits = self.users, self.pois, self.visits
        return (
            holds(users, {"user": "str", "visits": "int64"})
            and holds(pois, poi_types(pois) | {"visits": "int64"})
            and users["user"].is_unique
            and pois["poi"].is_unique
            and all(within(table["visits"], 0, 2**40) for table in (users, pois))
            and within(pois["lat"], -90, 90)
            and within(pois["lon"], -180, 180)
            and 0 <= self.span_hours < 1e9
            and 0 <= (self.extent_km or 0) < 1e5
            and (visits is None or holds(visits, _VISIT_COLUMNS))
            and (visits is None or within(visits["user"], 0, len(users) - 1))
            and (visits is None or within(visits["trajectory"], 0, len(visits) - 1))
            and (visits is None or within(visits["poi"], 0, len(pois) - 1))
            and (visits is None or within(visits["hour_of_week"], 0, HOURS_IN_WEEK - 1))
        )
