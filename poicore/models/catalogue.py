"""What a model may know before it sees a history: the POIs, and the check-ins of the training set."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poicore.errors import PoicoreError

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Catalogue:
    """POIs are numbered from 0 to `pois` - 1 in the order of their ids, and users from 0 to `users` - 1."""

    users: int
    poi_ids: np.ndarray
    lat: np.ndarray
    lon: np.ndarray
    category_names: np.ndarray
    """Each POI's category, or empty text."""
    poi_names: np.ndarray
    """Each POI's name, or empty text."""
    poi_features: pd.DataFrame
    """A row for each POI, with the other columns of the POI table, as text."""
    popularity: np.ndarray
    """The number of training check-ins at each POI."""
    training_span_hours: float
    extent_km: float
    """The extent and the span above are those of the data that the model was first trained on."""
    visits: pd.DataFrame | None

    @property
    def pois(self) -> int:
        """The number of POIs."""
        return len(self.poi_ids)

    @property
    def has_visits(self) -> bool:
        """Whether `training_visits` is available. A model that is built only to load stored weights may lack it."""
        return self.visits is not None

    @property
    def training_visits(self) -> pd.DataFrame:
        """The training check-ins by user and time: `user`, `poi`, `hours` since 1970, `hour_of_week`, `trajectory`."""
        if self.visits is None:
            raise PoicoreError("This model is built from its training check-ins, which were not stored with it.")
        return self.visits.copy(deep=False)

    @property
    def training_pois(self) -> np.ndarray:
        """The POI of each training check-in."""
        return self.training_visits["poi"].to_numpy(copy=True)

    @property
    def training_hours(self) -> np.ndarray:
        """The local hour of the week of each training check-in, from Monday 00:00."""
        return self.training_visits["hour_of_week"].to_numpy(copy=True)

    @cached_property
    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Each POI's category as a number, and the names."""
        return pd.factorize(self.category_names, sort=True)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.poi_ids)

    def numbers_of(self, ids: Iterable[str]) -> np.ndarray:
        """Return each POI's number, or UNKNOWN."""
        return self._index.get_indexer(ids)
