"""Everything that a case figure shows, worked out before anything is drawn."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import h3
import numpy as np
import pandas as pd

from poicore.data.case import Case, Edit, find_case
from poicore.data.dataset import hour_of_week
from poicore.errors import PoicoreError
from poicore.evaluation.comparison import marked_labels
from poicore.figures.palette import Mark, marks_for
from poicore.figures.recipe import Recipe
from poicore.models.explanations import Explanation
from poicore.text import split_tag
from poicore.workspace.prediction import Prediction
from poicore.workspace.run import Run, explain_case, predict_case

_CANDIDATES_EXPLAINED = 5
_HOME = re.compile(r"\bhome\b(?! (goods|store|improvement))|residen|apartment|\bdorm|housing", re.IGNORECASE)
_BLUR_RESOLUTION = 8


@dataclass(frozen=True)
class Shown:
    run: Run
    label: str
    mark: Mark
    prediction: Prediction
    explanation: Explanation | None


@dataclass(frozen=True, eq=False)
class Scene:
    recipe: Recipe
    case: Case
    shown: list[Shown]

    @classmethod
    def of(cls, runs: Sequence[Run], recipe: Recipe) -> "Scene":
        if len({run.record.split for run in runs}) > 1:
            raise PoicoreError("These runs are on different splits, so they share no case. Choose runs on one split.")
        case = find_case(runs[0].split, recipe.user, recipe.step, recipe.time, Edit(recipe.leave_out, recipe.add))
        shown = []
        for run, label, mark in zip(runs, marked_labels(runs), marks_for([run.model for run in runs]), strict=True):
            has_view = "views" in recipe.panels and run.record.explanation
            explanation = explain_case(run, case, _CANDIDATES_EXPLAINED) if has_view else None
            shown.append(Shown(run, label, mark, predict_case(run, case, recipe.k), explanation))
        return cls(recipe.model_copy(update={"step": case.step}), case, shown)

    @cached_property
    def _night_place(self) -> str | None:
        """Where the user most often checks in at night, which is taken for a home whatever its category."""
        history = self.case.history
        hour = hour_of_week(history["local_time"].to_numpy()) % 24
        nights = history["poi"][(hour >= 22) | (hour < 6)].value_counts()
        return nights.index[0] if len(nights) and nights.iloc[0] > 1 else None

    def places(self, pois: Iterable[str]) -> pd.DataFrame:
        """Places as the figure may show them. In an anonymous one, a home is 'Home' in the middle of its H3 cell."""
        places = self.case.split.dataset.places_by_id(pois)
        if self.recipe.anonymous:
            named = (places["category"] + " " + places["place"]).map(_HOME.search).notna()
            for row in places.index[named | (places["poi"] == self._night_place)]:
                cell = h3.latlng_to_cell(places.at[row, "lat"], places.at[row, "lon"], _BLUR_RESOLUTION)
                places.loc[row, ["poi", "place", "category", "lat", "lon"]] = [
                    "",
                    "Home",
                    "Home",
                    *h3.cell_to_latlng(cell),
                ]
        return places

    def names(self, pois: Iterable[str]) -> list[str]:
        """Places' labels. An unnamed place keeps its id only if its category alone would not tell it apart."""
        labels = map(split_tag, self.places(pois)["place"])
        return [words + (tag if self._namesakes[words] > 1 or words == "POI" else "") for words, tag in labels]

    @cached_property
    def _named_pois(self) -> list[str]:
        pois = [*self.visits["poi"], *filter(None, [self.case.truth])]
        for shown in self.shown:
            pois += [*shown.prediction.predictions["poi"], *(shown.explanation.candidates if shown.explanation else [])]
            pois += [*getattr(shown.explanation, "beam_ranking", [])[:1]]
        return list(dict.fromkeys(pois))

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(split_tag(label)[0] for label in self.places(self._named_pois)["place"])

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The numbered visits: number, poi, local_time, hours_before."""
        count = self.recipe.visits or (4 if self.recipe.is_column else 8)
        visits = self.case.history.tail(count)[["poi", "local_time", "hours_before"]].reset_index(drop=True)
        return visits.assign(number=np.arange(1, len(visits) + 1))

    @property
    def texts(self) -> list[str]:
        """All of users' text that may be drawn."""
        return [*self.names(self._named_pois), *(shown.label for shown in self.shown), self.recipe.tile_credit or ""]

    def place_records(self, pois: Iterable[str], **columns: Any) -> list[dict[str, Any]]:
        return self.places(pois).assign(**columns).to_dict("records")
