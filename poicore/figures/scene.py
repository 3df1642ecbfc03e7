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

from poicore import text
from poicore.data.case import Case
from poicore.data.dataset import hour_of_week
from poicore.errors import PoicoreError, in_any_terms, worded
from poicore.evaluation.rows import marked_labels
from poicore.evaluation.views import all_views
from poicore.figures.backdrop import Backdrop
from poicore.figures.palette import Mark, marks_for
from poicore.figures.pins import Ranking
from poicore.figures.recipe import Recipe
from poicore.models.explanations import DisentangledExplanation, Explanation, VisitWeights
from poicore.models.registry import UNTRAINED_BASELINES
from poicore.workspace.answers import explain_case, predict_case
from poicore.workspace.prediction import Prediction
from poicore.workspace.run import Run
from poicore.workspace.workspace import workspace_of

_CANDIDATES_EXPLAINED = 5
_HOME = re.compile(r"\bhome\b(?! (goods|store|improvement))|residen|apartment|\bdorm|housing", re.IGNORECASE)
_BLUR_RESOLUTION, _TIMELINE_SLOT = 8, 48
_TITLED = ("map", "timeline", "ranks")
_RUN_ID = re.compile("[0-9a-f]{8}")


@dataclass(frozen=True)
class Shown:
    run: Run
    label: str
    mark: Mark
    prediction: Prediction
    explanation: Explanation | None

    @property
    def name(self) -> str:
        return self.label.removesuffix(" †")

    @property
    def ranking(self) -> Ranking:
        return Ranking(self.label, self.mark, self.prediction.predictions["poi"].tolist(), self.prediction.rank)


def _explained(run: Run, case: Case, recipe: Recipe) -> tuple[Explanation | None, list[str]]:
    """The explanation for a run's own panel or, if one was asked for and there is none, why."""
    kind = run.record.explanation
    is_wanted = kind or run.model not in UNTRAINED_BASELINES or "panels" in recipe.model_fields_set
    if "views" not in recipe.panels or not is_wanted:
        return None, []
    try:
        if kind == DisentangledExplanation.kind and run.record.model_only:
            raise PoicoreError("Its t-SNE is of test cases, which a model by itself does not have.")
        if not kind:
            raise PoicoreError("It gives no explanation.")
        explanation = explain_case(run, case, _CANDIDATES_EXPLAINED)
        if not (view := all_views().get(kind)) or not view.panel:
            raise PoicoreError(f"No panel is registered for explanations of the kind {kind!r}.")
    except PoicoreError as why:
        return None, [f"{run.record.full_title} has no panel of its own here. {worded(why.parts, in_any_terms)}"]
    return explanation, []


def _check_renaming(recipe: Recipe, case: Case) -> None:
    for poi in recipe.place_names:
        case.dataset.poi_number(poi)
    # A recipe that is drawn again with other runs may still name the old ones, so those pass.
    for panel in recipe.panel_titles:
        if panel not in (*_TITLED, *recipe.runs) and not _RUN_ID.fullmatch(panel):
            raise PoicoreError(f"There is no panel {panel!r} to rename. Give {', '.join(_TITLED)}, or a run's id.")
    for run in recipe.run_names:
        if run not in recipe.runs and not _RUN_ID.fullmatch(run):
            raise PoicoreError(f"There is no run {run!r} to rename. Give its id: {', '.join(recipe.runs)}.")


@dataclass(frozen=True, eq=False)
class Scene:
    recipe: Recipe
    case: Case
    shown: list[Shown]
    backdrop: Backdrop
    notes: list[str]
    """On the panels that were asked for, and cannot be drawn."""

    @classmethod
    def of(cls, runs: Sequence[Run], recipe: Recipe, refresh: bool = False) -> "Scene":
        case = recipe.case_of(runs)
        _check_renaming(recipe, case)
        shown, notes = (
            [],
            ["There is no panel of ranks, since this case has no truth."]
            * ("ranks" in recipe.panels and not case.truth),
        )
        for run, label, mark in zip(runs, marked_labels(runs), marks_for([run.model for run in runs]), strict=True):
            explanation, why_not = _explained(run, case, recipe)
            notes += why_not
            label = run.record.marked(recipe.run_names[run.id]) if run.id in recipe.run_names else label
            shown.append(Shown(run, label, mark, predict_case(run, case, recipe.k), explanation))
        sources = recipe.model_dump(include={"boundary", "streets", "tile_url", "tile_credit"})
        backdrop = Backdrop(workspace_of(runs[0]), case.dataset, recipe.ground, **sources, refresh=refresh)
        return cls(recipe.model_copy(update={"step": case.step}), case, shown, backdrop, notes)

    @property
    def was_seen(self) -> bool:
        return self.case.part == "train" or any(shown.prediction.seen_in_training for shown in self.shown)

    @cached_property
    def _night_place(self) -> str | None:
        """Where the user most often checks in at night, which is taken for a home whatever its category."""
        history = self.case.history
        hour = hour_of_week(history["local_time"].to_numpy()) % 24
        nights = history["poi"][(hour >= 22) | (hour < 6)].value_counts()
        return nights.index[0] if len(nights) and nights.iloc[0] > 1 else None

    def places(self, pois: Iterable[str]) -> pd.DataFrame:
        """Places as the figure may show them. In an anonymous one, a home is 'Home' in the middle of its H3 cell."""
        places = self.case.dataset.places_by_id(pois)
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
        return [self.labels[poi] for poi in pois]

    @cached_property
    def labels(self) -> dict[str, str]:
        """For each place that the figure may name, a label of its own. It has an id only if it needs one."""
        pois = [*self.visits["poi"], *filter(None, [self.case.truth])]
        pois = list(dict.fromkeys([*pois, *(poi for shown in self.shown for poi in shown.ranking.pois)]))
        places, renamed = self.places(pois), self.recipe.place_names
        labels = {
            poi: renamed.get(poi) or (category if category and place.startswith(f"{category} #") else place)
            for poi, place, category in zip(pois, places["place"], places["category"], strict=True)
        }
        # A hidden home's id would give it away.
        uses, hidden = Counter(labels.values()), np.array(pois)[places["poi"] == ""]
        for number, poi in enumerate(poi for poi in hidden if uses[labels[poi]] > 1):
            labels[poi] += f" {chr(ord('A') + number) if number < 26 else number}"
        return text.told_apart(labels)

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The numbered visits: number, step, poi, local_time, hours_before."""
        count = self.recipe.visits or min(8, int(self.recipe.print_size.width // _TIMELINE_SLOT) - 1)
        visits = self.case.history.tail(count)[["step", "poi", "local_time", "hours_before"]].reset_index(drop=True)
        return visits.assign(number=np.arange(1, len(visits) + 1))

    @property
    def texts(self) -> list[str]:
        """All of users' text that may be drawn."""
        named = [*self.labels.values(), *(shown.label for shown in self.shown), *self.recipe.panel_titles.values()]
        named += [
            name for each in self.shown if isinstance(each.explanation, VisitWeights) for name in each.explanation.heads
        ]
        return [*named, self.recipe.tile_credit or ""]

    def place_records(self, pois: Iterable[str], **columns: Any) -> list[dict[str, Any]]:
        return self.places(pois).assign(**columns).to_dict("records")
