"""Everything that a case figure shows, computed before anything is drawn."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.case import Case
from poicore.data.overlap import match_pois
from poicore.data.privacy import blurred, private_pois
from poicore.errors import PoicoreError, in_any_terms, worded
from poicore.evaluation.labels import marked_labels
from poicore.explain.views import all_views, resolved
from poicore.figures import coastline
from poicore.figures.backdrop import Backdrop
from poicore.figures.palette import Mark, marks_for
from poicore.figures.pins import Badge, Ranking
from poicore.figures.recipe import Recipe
from poicore.figures.views.view_panel import LETTER, Explained, PrintedView, on_axes
from poicore.models.explanations import Explanation, VisitWeights
from poicore.models.registry import UNTRAINED_BASELINES
from poicore.runs.prediction import Prediction
from poicore.runs.run import Run
from poicore.workspace import workspace_of

_CANDIDATES_EXPLAINED = 3
_TIMELINE_SLOT = 48
_TITLED = ("map", "timeline", "ranks")
_RUN_ID = re.compile("[0-9a-f]{8}(-[a-z-]+)?")


@dataclass(frozen=True)
class SceneRun:
    """A run with its label, its marker and its results for the case."""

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
    """Return the explanation for a run's own panel, or a note if a requested panel cannot be drawn."""
    kind = run.record.explanation
    is_wanted = kind or run.model not in UNTRAINED_BASELINES or "panels" in recipe.model_fields_set
    if "views" not in recipe.panels or not is_wanted:
        return None, []
    try:
        if not kind:
            raise PoicoreError("This model provides no explanation.")
        explanation = run.explain_case(case, _CANDIDATES_EXPLAINED, recipe.hide_visited)
        if not (view := all_views().get(kind)) or not view.panel:
            raise PoicoreError(f"No panel is registered for explanations of the kind {kind!r}.")
    except PoicoreError as why:
        return None, [f"{run.record.full_title} has no panel of its own here. {worded(why.parts, in_any_terms)}"]
    return explanation, []


def _check_renaming(recipe: Recipe, case: Case) -> None:
    for poi in recipe.place_names:
        case.dataset.poi_number(poi)
    # A recipe that is drawn again with other runs may still name the old ones, so any run id is accepted.
    for panel in recipe.panel_titles:
        if panel not in (*_TITLED, *recipe.runs) and not _RUN_ID.fullmatch(panel):
            raise PoicoreError(f"There is no panel {panel!r} to rename. Give {', '.join(_TITLED)}, or a run's id.")
    for run in recipe.run_names:
        if run not in recipe.runs and not _RUN_ID.fullmatch(run):
            raise PoicoreError(f"There is no run {run!r} to rename. Give its id: {', '.join(recipe.runs)}.")


def _private(run: Run, case: Case) -> np.ndarray:
    """Return which of the case's POIs are private. Without the dataset, visitors cannot be counted, so all are."""
    if run.record.model_only:
        return np.ones(len(case.dataset.pois), bool)
    # A visitor's case has only their own check-ins, so the run's dataset decides.
    return match_pois(run.dataset.pois[~private_pois(run.dataset)], case.dataset.pois) < 0


@dataclass(frozen=True, eq=False)
class Scene:
    recipe: Recipe
    case: Case
    shown: list[SceneRun]
    backdrop: Backdrop
    notes: list[str]
    """Notes on the requested panels that cannot be drawn."""
    private: np.ndarray
    """For each of the case's POIs, whether the figure hides its name and position."""
    choices: Mapping[str, Any] = field(default_factory=dict)
    """What a page has chosen within an explanation."""

    @classmethod
    def of(cls, runs: Sequence[Run], recipe: Recipe, refresh: bool = False) -> "Scene":
        case = recipe.case_of(runs)
        _check_renaming(recipe, case)
        if recipe.needs_coastline:
            coastline.start_clipping(workspace_of(runs[0]), case.dataset.id)
        shown, notes = [], []
        if "ranks" in recipe.panels and not case.truth:
            notes.append("There is no panel of ranks, because this case has no ground truth.")
        for run, label, mark in zip(runs, marked_labels(runs), marks_for([run.model for run in runs]), strict=True):
            explanation, why_not = _explained(run, case, recipe)
            notes += why_not
            label = run.record.marked(recipe.run_names[run.id]) if run.id in recipe.run_names else label
            shown.append(SceneRun(run, label, mark, run.predict_case(case, recipe.k, recipe.hide_visited), explanation))
        sources = recipe.model_dump(include={"boundary", "streets", "tile_url", "tile_credit"})
        private = _private(runs[0], case) if recipe.anonymous else np.zeros(len(case.dataset.pois), bool)
        kind = recipe.resolved_background
        backdrop = Backdrop(workspace_of(runs[0]), case.dataset, kind, **sources, refresh=refresh, private=private)
        return cls(recipe.model_copy(update={"step": case.step}), case, shown, backdrop, notes, private)

    @classmethod
    def for_page(cls, run: Run, case: Case, found: Explanation, recipe: Recipe, choices: Mapping[str, Any]) -> "Scene":
        """Make the scene of an explanation that a page already has. Its POIs keep the page's labels."""
        prediction = run.predict_case(case, recipe.k, found.hides_visited)
        shown = SceneRun(run, marked_labels([run])[0], marks_for([run.model])[0], prediction, found)
        backdrop = Backdrop(workspace_of(run), case.dataset, recipe.background)
        scene = cls(recipe, case, [shown], backdrop, [], np.zeros(len(case.dataset.pois), bool), choices)
        names = case.labels([*found.candidates, *scene.labels])
        return replace(scene, recipe=recipe.model_copy(update={"place_names": names}))

    @cached_property
    def explained(self) -> list[Explained[Any]]:
        explained = []
        for shown in self.shown:
            if shown.explanation:
                panel = resolved(all_views()[shown.explanation.kind].panel)
                view = panel if isinstance(panel, PrintedView) else on_axes(panel)
                explained.append(Explained(self, shown, shown.explanation, view, self.choices))
        return explained

    @cached_property
    def letters(self) -> list[tuple[int, str, Badge]]:
        """The check-ins that the runs' panels cite: each one's position in the history, its POI and its badge."""
        return [
            (int(each.visits["position"].iat[at]), each.visits["poi"].iat[at], Badge(LETTER, letter))
            for each in self.explained
            for at, letter in each.letters.items()
        ]

    @property
    def was_seen(self) -> bool:
        return self.case.part == "train" or any(shown.prediction.seen_in_training for shown in self.shown)

    def places(self, pois: Iterable[str]) -> pd.DataFrame:
        """Return POIs as the figure may show them. If anonymous, ids are dropped and private POIs are blurred."""
        dataset = self.case.dataset
        places = dataset.places_by_id(pois)
        if not self.recipe.anonymous:
            return places
        numbers = dataset.poi_ids.get_indexer(places["poi"])
        private = self.private[numbers]
        names = dataset.pois["name"].to_numpy()[numbers]
        is_unnamed = private | (names == "") | (names == places["poi"])
        places["place"] = np.where(is_unnamed, places["category"].replace("", "POI"), places["place"])
        for row in places.index[private]:
            places.loc[row, ["lat", "lon"]] = blurred(*places.loc[row, ["lat", "lon"]])
        return places.drop(columns="poi")

    def clock(self, time: pd.Timestamp) -> str:
        """Format the time of day. An anonymous figure gives only the hour."""
        if self.recipe.anonymous:
            return f"{time.hour % 12 or 12} {'am' if time.hour < 12 else 'pm'}"
        return f"{time:%H:%M}"

    def when(self, time: pd.Timestamp) -> str:
        return f"{time:%a}{'' if self.recipe.anonymous else f' {time.day} {time:%b}'} {self.clock(time)}"

    def names(self, pois: Iterable[str]) -> list[str]:
        return [self.labels[poi] for poi in pois]

    @cached_property
    def labels(self) -> dict[str, str]:
        """A label for each POI that the figure may name. Equal labels get ids, unless the figure is anonymous."""
        pois = [*self.visits["poi"], *filter(None, [self.case.truth])]
        pois += [*(poi for shown in self.shown for poi in shown.ranking.pois), *(poi for _, poi, _ in self.letters)]
        pois += [poi for each in self.explained for poi in each.view.named(each)]
        pois = list(dict.fromkeys(pois))
        places = self.places(pois)
        renamed = self.recipe.place_names
        labels = {
            poi: renamed.get(poi) or (category if category and place.startswith(f"{category} #") else place)
            for poi, place, category in zip(pois, places["place"], places["category"], strict=True)
        }
        return labels if self.recipe.anonymous else text.distinct_labels(labels)

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The numbered check-ins: number, step, poi, local_time, hours_before."""
        count = self.recipe.visits or min(8, int(self.recipe.print_size.width // _TIMELINE_SLOT) - 1)
        visits = self.case.history.tail(count)[["step", "poi", "local_time", "hours_before"]].reset_index(drop=True)
        return visits.assign(number=np.arange(1, len(visits) + 1))

    @property
    def texts(self) -> list[str]:
        """Every text from the user or the data that may be drawn, for the choice of fonts."""
        named = [*self.labels.values(), *(shown.label for shown in self.shown), *self.recipe.panel_titles.values()]
        weights = [shown.explanation for shown in self.shown if isinstance(shown.explanation, VisitWeights)]
        return [*named, *(head for each in weights for head in each.heads), self.recipe.tile_credit or ""]

    def place_records(self, pois: Iterable[str], **columns: Any) -> list[dict[str, Any]]:
        return self.places(pois).assign(**columns).to_dict("records")
