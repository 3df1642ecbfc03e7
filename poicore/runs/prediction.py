"""A run's answer for a case."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from poicore import geo, text
from poicore.data.case import Case, microseconds
from poicore.data.dataset import iso_utc


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """A run's answer for a `case`: its `predictions`, and the ground truth's `rank`.

    `new_user` says whether the model had not been trained on this user.
    """

    case: Case
    rank: int | None
    """Among all POIs. None if there is no ground truth, or it is hidden, unknown or beyond an imported list."""
    predictions: pd.DataFrame
    """Best first: rank, poi, place, category, score, lat, lon, distance_km from the last POI, visited_before."""
    pois_ranked: int
    hides_visited: bool = False
    """Whether only the POIs that the user has not visited are ranked."""
    pushed_out: tuple[int, ...] = ()
    """The steps that added check-ins pushed out of the model's window, which was full."""
    seen_in_training: bool = False
    new_user: bool = False
    unknown_visits: int = 0
    """How many past check-ins were left out, because the model does not know their POIs."""
    truth_is_unknown: bool = False

    @classmethod
    def of(
        cls,
        case: Case,
        rank: int | None,
        pois: np.ndarray,
        scores: np.ndarray,
        pois_ranked: int,
        hides_visited: bool,
        **facts: Any,
    ) -> "Prediction":
        dataset, visited = case.dataset, case.visits["poi"].to_numpy()
        table = dataset.places(pois).assign(
            rank=np.arange(1, len(pois) + 1),
            score=scores.astype(float),
            distance_km=geo.haversine_km(
                dataset.lat[visited[-1]], dataset.lon[visited[-1]], dataset.lat[pois], dataset.lon[pois]
            ),
            visited_before=np.isin(pois, visited),
        )
        columns = ["rank", "poi", "place", "category", "score", "lat", "lon", "distance_km", "visited_before"]
        return cls(case, rank, table[columns], pois_ranked, hides_visited, **facts)

    @property
    def _title(self) -> str:
        truth = (
            "where next?"
            if self.case.truth is None
            else f"the ground truth, {self.case.truth}, is {self.truth_placing}"
        )
        return f"User {self.case.user}, step {self.case.step}: {truth}"

    def __repr__(self) -> str:
        return "\n".join([self._title, self.predictions.to_string(index=False), *self.notes])

    def _repr_html_(self) -> str:
        return text.html_table(self.predictions, self.notes, self._title)

    @property
    def notes(self) -> list[str]:
        """What a reader should know when the check-ins are new to the model."""
        visits = text.counted(self.unknown_visits, "past check-in")
        return text.that_hold(
            {
                "This user is new to the model.": self.new_user,
                f"The model ignores {visits} at POIs that it does not know.": self.unknown_visits,
                "The model saw this check-in in training.": self.seen_in_training and self.case.part != "train",
            }
        )

    @property
    def truth_is_hidden(self) -> bool:
        return self.hides_visited and self.case.is_revisit

    @property
    def truth_placing(self) -> str:
        return f"at rank {self.rank:,}" if self.rank else self.why_unranked

    @property
    def why_unranked(self) -> str:
        """Why the ground truth has no rank."""
        if self.truth_is_unknown:
            return "unknown to the model"
        return "visited before" if self.truth_is_hidden else "not listed"

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore predict`."""
        case, table = self.case, self.predictions
        return {
            "user": case.user,
            "step": case.step,
            "time": iso_utc(microseconds(case.time)),
            "local_time": case.time.isoformat(),
            "part": case.part,
            "seen_in_training": self.seen_in_training,
            "new_user": self.new_user,
            "unknown_visits": self.unknown_visits,
            "edited": case.edited,
            "filtered_since_last_visit": case.filtered_since,
            "pushed_out": list(self.pushed_out),
            "hides_visited": self.hides_visited,
            "truth": case.truth,
            "rank": self.rank,
            "predictions": table.astype(object).where(table.notna(), None).to_dict("records"),
        }
