"""A run's answer for a case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poicore import geo
from poicore.data.case import Case, microseconds
from poicore.data.dataset import iso_utc


@dataclass(frozen=True, eq=False)
class Prediction:
    case: Case
    rank: int | None
    """The truth's rank among all POIs. None if there is none, it is hidden, or an imported list does not reach it."""
    predictions: pd.DataFrame
    """Best first: rank, poi, place, category, score, lat, lon, distance_km from the last visit, visited_before."""
    pushed_out: tuple[int, ...] = ()
    """The steps that added visits pushed out of the model's window, which was full."""
    hides_visited: bool = False
    """Whether only the POIs that the user has not visited are ranked."""

    @classmethod
    def of(
        cls,
        case: Case,
        rank: int | None,
        pois: np.ndarray,
        scores: np.ndarray,
        pushed_out: tuple[int, ...] = (),
        hides_visited: bool = False,
    ) -> "Prediction":
        dataset, visited = case.split.dataset, case.visits["poi"].to_numpy()
        table = dataset.places(pois).assign(
            rank=np.arange(1, len(pois) + 1),
            score=scores.astype(float),
            distance_km=geo.haversine_km(
                dataset.lat[visited[-1]], dataset.lon[visited[-1]], dataset.lat[pois], dataset.lon[pois]
            ),
            visited_before=np.isin(pois, visited),
        )
        columns = ["rank", "poi", "place", "category", "score", "lat", "lon", "distance_km", "visited_before"]
        return cls(case, rank, table[columns], pushed_out, hides_visited)

    @property
    def truth_is_hidden(self) -> bool:
        return self.hides_visited and self.case.is_revisit

    @property
    def truth_placing(self) -> str:
        return f"at rank {self.rank:,}" if self.rank else self.why_unranked

    @property
    def why_unranked(self) -> str:
        """For a truth with no rank."""
        return "visited before" if self.truth_is_hidden else "not listed"

    def to_dict(self) -> dict[str, Any]:
        case, table = self.case, self.predictions
        return {
            "user": case.user,
            "step": case.step,
            "time": iso_utc(microseconds(case.time)),
            "local_time": case.time.isoformat(),
            "part": case.part,
            "seen_in_training": case.part == "train",
            "edited": case.edited,
            "filtered_since_last_visit": case.filtered_since,
            "pushed_out": list(self.pushed_out),
            "hides_visited": self.hides_visited,
            "truth": case.truth,
            "rank": self.rank,
            "predictions": table.astype(object).where(table.notna(), None).to_dict("records"),
        }
