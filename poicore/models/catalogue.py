"""What a model may know before it sees a history: the POIs, and the training part's visits."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from poicore.data.dataset import HOUR, TRAIN, hour_of_week
from poicore.data.split import Split


@dataclass(frozen=True, eq=False)
class Catalogue:
    """POIs are numbered from 0 to `pois` - 1 in the order of their ids, and users from 0 to `users` - 1."""

    users: int
    poi_ids: np.ndarray
    lat: np.ndarray
    lon: np.ndarray
    category_names: np.ndarray
    """Each POI's category, or empty text."""
    training_pois: np.ndarray
    training_hours: np.ndarray
    """The local hour of the week of each training visit, from Monday 00:00."""
    training_span_hours: float

    @classmethod
    def of(cls, split: Split) -> "Catalogue":
        dataset, training = split.dataset, split.assignment.part == TRAIN
        pois = dataset.pois.take(split.candidates)
        return cls(
            users=len(dataset.users),
            poi_ids=pois["poi"].to_numpy(),
            lat=pois["lat"].to_numpy(),
            lon=pois["lon"].to_numpy(),
            category_names=pois["category"].to_numpy(),
            training_pois=split.candidate_number[dataset.poi[training]],
            training_hours=hour_of_week(dataset.clock[training]),
            training_span_hours=float(np.ptp(dataset.time[training]) / HOUR),
        )

    @property
    def pois(self) -> int:
        return len(self.poi_ids)

    @cached_property
    def popularity(self) -> np.ndarray:
        """Training visits to each POI."""
        return np.bincount(self.training_pois, minlength=self.pois)

    @cached_property
    def categories(self) -> tuple[np.ndarray, np.ndarray]:
        """Each POI's category as a number, and the names."""
        return pd.factorize(self.category_names, sort=True)
