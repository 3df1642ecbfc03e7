"""Inference on one case, with the same window of the history that evaluation used."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from poicore.data.case import ADDED, Case, microseconds
from poicore.data.dataset import local_clock
from poicore.errors import PoicoreError
from poicore.models import layers, windows
from poicore.models.batch import Batch, Sequences
from poicore.models.catalogue import UNKNOWN
from poicore.models.contract import Model
from poicore.models.explanations import Explanation
from poicore.training.ranking import as_ranked, hide, scoring, window_of


def _rank(scores: Tensor, truth: int) -> int:
    return int(layers.ranks_of(scores, torch.tensor([truth], device=scores.device)))


@dataclass(frozen=True)
class CaseInference:
    """A model and a case. POIs are matched by id, and check-ins at POIs that the model does not know are left out."""

    model: Model
    case: Case

    def _numbers(self, pois: np.ndarray) -> np.ndarray:
        return self.model.catalogue.numbers_of(self.case.dataset.poi_ids.take(pois))

    @cached_property
    def visits(self) -> pd.DataFrame:
        """The history, with the model's POI numbers."""
        visits = self.case.visits.assign(poi=self._numbers(self.case.visits["poi"].to_numpy()))
        return visits[visits["poi"] != UNKNOWN]

    @cached_property
    def _unedited_steps(self) -> np.ndarray:
        """The steps that the protocol lets the model read of the case before any edit."""
        steps, numbers = self.case.unedited_steps, self._numbers(self.case.dataset.poi[self.case.unedited_rows])
        return steps[(numbers != UNKNOWN) & (steps >= self.case.first_step_read)]

    @cached_property
    def _may_read(self) -> np.ndarray:
        return self.visits.index.isin(self.case.current_visits.index)

    @cached_property
    def _unranked(self) -> np.ndarray | None:
        return self.case.split.unranked(self.model.catalogue.poi_ids)

    @property
    def _window_steps(self) -> np.ndarray:
        """The steps in the window of the case before any edit."""
        length, alone = np.array(len(self._unedited_steps)), self.model.one_target_a_pass
        return self._unedited_steps[windows.window_start(length, window_of(self.model), alone) :]

    @property
    def steps_read(self) -> np.ndarray:
        """The steps that the model reads of the case before any edit."""
        steps = self._unedited_steps
        return {"window": self._window_steps, "all": steps, "none": steps[:0]}[self.model.reads_history]

    @cached_property
    def _window_start(self) -> int:
        """The start of the unedited case's window, so that an edit brings in no older check-in and drops none.

        Only a window that is already full loses its oldest check-in, to make room for an added one.
        """
        steps, window = self.visits["step"].to_numpy(), self._window_steps
        if not len(steps):
            raise PoicoreError(
                f"The model knows none of the POIs that user {self.case.user!r} visited before step {self.case.step}, "
                "so it has no history to predict from. Choose a later step, or another user."
            )
        if not self._may_read.any():
            raise PoicoreError(
                "Under this protocol, models read only the current trajectory, and it has no check-in left at a POI "
                "that this model knows. Keep at least one of its check-ins, or choose another step."
            )
        first = window[0] if len(window) else self.case.first_step_read
        before = int(np.count_nonzero((steps != ADDED) & (steps < first)))
        if before == len(steps) and self.model.reads_history == "window":
            raise PoicoreError(
                f"That leaves none of the check-ins that the model reads (the last {len(window)}). Keep at least one."
            )
        return max(min(before, len(steps) - 1), len(steps) - window_of(self.model))

    @property
    def pushed_out(self) -> np.ndarray:
        """The steps that added check-ins push out of a full window."""
        before_window = self.visits["step"].to_numpy()[: self._window_start]
        return np.intersect1d(before_window, self.steps_read if self.model.reads_history == "window" else [])

    @cached_property
    def _batch(self) -> Batch:
        case, visits = self.case, self.visits
        # The target's slot holds POI 0, so the ground truth cannot affect a score.
        poi = np.append(visits["poi"].to_numpy(), 0)
        time = np.append(visits["time"].to_numpy(), microseconds(case.time))
        offset = np.append(visits["utc_offset"].to_numpy(), int(case.time.utcoffset().total_seconds() // 60))
        checkins = np.full(len(poi), case.dataset.user_number(case.user)), poi, time, local_clock(time, offset)
        rules: dict[str, Any] = {"subsequence": np.append(self._may_read, True), "unranked": self._unranked}
        # Added check-ins and the target continue the last trajectory.
        steps, first_row = visits["step"].to_numpy(), case.dataset.user_start[checkins[0][0]]
        numbers = np.where(steps == ADDED, 0, case.split.trajectory[first_row + steps.clip(0)])
        rules["trajectory"] = np.maximum.accumulate(np.append(numbers, 0))
        pois, new_places = self.model.catalogue.pois, case.split.protocol.new_places
        sequences = Sequences(*checkins, pois, torch.device("cpu"), new_places, **rules)
        window = windows.Windows.with_one_target(np.array([self._window_start]), np.array([len(visits)]))
        return next(windows.batches(sequences, [window]))

    @property
    def knows_truth(self) -> bool:
        return self._truth(hides_visited=False) is not None

    def _truth(self, hides_visited: bool) -> int | None:
        """Return the model's number of the ground truth, if there is one and it is ranked."""
        if self.case.truth_number is None or (hides_visited and self.case.is_revisit):
            return None
        number = int(self._numbers(np.array([self.case.truth_number]))[0])
        return None if number == UNKNOWN or self._hidden(hides_visited)[number] else number

    def _hidden(self, hides_visited: bool) -> np.ndarray:
        hidden = np.zeros(self.model.catalogue.pois, bool) if self._unranked is None else self._unranked.copy()
        hidden[self.visits["poi"]] |= hides_visited
        return hidden

    def pois_ranked(self, hides_visited: bool) -> int:
        return int(np.count_nonzero(~self._hidden(hides_visited)))

    def _top(self, scores: Tensor, k: int, hides_visited: bool) -> Tensor:
        if not (ranked := self.pois_ranked(hides_visited)):
            raise PoicoreError(
                f"User {self.case.user!r} has visited every POI, so none is left to rank. Choose an earlier step."
            )
        return layers.top_pois(scores, min(k, ranked))[0]

    def _scores(self, model: Model, hides_visited: bool) -> Tensor:
        scores = as_ranked(model.score(self._batch), self._batch)
        return hide(scores, torch.from_numpy(self._hidden(hides_visited))) if hides_visited else scores

    def predict(self, k: int, hides_visited: bool) -> tuple[int | None, np.ndarray, np.ndarray]:
        """Return the ground truth's rank, and the top POIs' ids and scores."""
        truth = self._truth(hides_visited)
        with scoring():
            scores = self._scores(self.model, hides_visited)
            top = self._top(scores, k, hides_visited)
            rank = None if truth is None else _rank(scores, truth)
        return rank, self.model.catalogue.poi_ids[top.numpy()], scores[0, top].numpy()

    def explain(self, k: int, hides_visited: bool) -> Explanation:
        model, batch = self.model, self._batch
        with scoring():
            scores = self._scores(model, hides_visited)
            shown = self._top(scores, k, hides_visited)
            rank, ranks_without = None, {}
            if (truth := self._truth(hides_visited)) is not None:
                shown = shown if truth in shown else torch.cat([shown, shown.new_tensor([truth])])
                rank = _rank(scores, truth)
                for mechanism, other in model.bypassed().items():
                    ranks_without[mechanism] = _rank(self._scores(other, hides_visited), truth)
            return replace(
                model.explain(batch, shown, truth),
                steps=self.visits["step"].to_numpy()[-batch.poi.shape[1] :],
                candidates=model.catalogue.poi_ids[shown.numpy()],
                scores=scores[0, shown].numpy(),
                rank=rank,
                hides_visited=hides_visited,
                ranks_without=ranks_without,
            ).completed(model.catalogue.poi_ids)
