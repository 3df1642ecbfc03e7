"""What a model may know before it sees a history: the POIs, and the training part's visits."""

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
    popularity: np.ndarray
    """Training visits to each POI."""
    training_span_hours: float
    extent_km: float
    """With the span in hours, the scale of the data that the model was first trained on."""
    visits: pd.DataFrame | None

    @property
    def pois(self) -> int:
        """How many there are."""
        return len(self.poi_ids)

    @property
    def has_visits(self) -> bool:
        """False when a model is built only to take stored weights, away from its check-ins."""
        return self.visits is not None

    @property
    def training_visits(self) -> pd.DataFrame:
        """By user and then time: `user`, `poi`, `hours` since 1970, local `hour_of_week`, and `trajectory`, from 0."""
        if self.visits is None:
            raise PoicoreError("This model is built from its training visits, which were not stored with it.")
        return self.visits.copy(deep=False)

    @property
    def training_pois(self) -> np.ndarray:
        """The POI of each training visit."""
        return self.training_visits["poi"].to_numpy(copy=True)

    @property
    def training_hours(self) -> np.ndarray:
        """The local hour of the week of each training visit, from Monday 00:00."""
        return self.training_visits["hour_of_week"].to_numpy(copy=True)

    @cached_property
    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Each POI's category as a number, and the names."""
        return pd.factorize(self.category_names, sort=True)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.poi_ids)

    def numbers_of(self, ids: Iterable[str]) -> np.ndarray:
        """Each POI's number, or UNKNOWN."""
        return self._index.get_indexer(ids)
