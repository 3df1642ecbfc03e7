"""One case through a trained model, in the very window that evaluation used."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from poicore.data.case import ADDED, Case, microseconds
from poicore.data.dataset import local_clock
from poicore.errors import PoicoreError
from poicore.models import layers, windows
from poicore.models.batch import Batch, Sequences
from poicore.models.contract import Model
from poicore.models.explanations import Explanation
from poicore.training.ranking import as_ranked, hiding, scoring, window_of


def _window_steps(model: Model, case: Case) -> np.ndarray:
    """The steps in the window of the case before any edit."""
    start = windows.window_start(np.array(len(case.unedited_steps)), window_of(model), model.one_target_a_pass)
    return case.unedited_steps[start:]


def steps_read(model: Model, case: Case) -> np.ndarray:
    """The steps that the model reads of the case before any edit."""
    steps = case.unedited_steps
    return {"window": _window_steps(model, case), "all": steps, "none": steps[:0]}[model.reads_history]


def _window_start(model: Model, case: Case) -> int:
    """Where the unedited case's window starts, so that an edit brings in no older visit and drops none.

    Only a window that is already full loses its oldest visit, to make room for an added one.
    """
    steps, window = case.visits["step"].to_numpy(), _window_steps(model, case)
    before = int(np.count_nonzero((steps != ADDED) & (steps < window[0])))
    if before == len(steps) and model.reads_history == "window":
        raise PoicoreError(
            f"That leaves none of the visits that the model reads (the last {len(window)}). Keep at least one."
        )
    return max(min(before, len(steps) - 1), len(steps) - window_of(model))


def _case_batch(model: Model, case: Case) -> Batch:
    split, visits = case.split, case.visits
    # The target's slot holds POI 0, so the truth cannot reach a score.
    poi = np.append(split.candidate_number[visits["poi"].to_numpy()], 0)
    time = np.append(visits["time"].to_numpy(), microseconds(case.time))
    offset = np.append(visits["utc_offset"].to_numpy(), int(case.time.utcoffset().total_seconds() // 60))
    user = np.full(len(poi), split.dataset.user_number(case.user))
    sequences = Sequences(
        user,
        poi,
        time,
        local_clock(time, offset),
        len(split.candidates),
        torch.device("cpu"),
        split.protocol.new_places,
    )
    return next(windows.batches(sequences, [[windows.Window(_window_start(model, case), np.array([len(visits)]))]]))


def pushed_out(model: Model, case: Case) -> np.ndarray:
    """The steps that added visits push out of a full window."""
    before_window = case.visits["step"].to_numpy()[: _window_start(model, case)]
    return np.intersect1d(before_window, steps_read(model, case) if model.reads_history == "window" else [])


def _truth(case: Case, hides_visited: bool) -> int | None:
    """Its number among the candidates, if there is a truth and it is ranked."""
    if case.truth_number is None or (hides_visited and case.is_revisit):
        return None
    return int(case.split.candidate_number[case.truth_number])


def _rank(scores: Tensor, truth: int) -> int:
    return int(layers.ranks_of(scores, torch.tensor([truth], device=scores.device)))


def _top(scores: Tensor, case: Case, k: int, hides_visited: bool) -> Tensor:
    if not (ranked := case.pois_ranked(hides_visited)):
        raise PoicoreError(
            f"User {case.user!r} has visited every POI, so no new place is left. Choose an earlier step."
        )
    return layers.top_pois(scores, min(k, ranked))[0]


def predict(model: Model, case: Case, k: int, hides_visited: bool) -> tuple[int | None, np.ndarray, np.ndarray]:
    """The truth's rank, and the top POIs in the dataset's numbers with their scores."""
    batch, truth = _case_batch(model, case), _truth(case, hides_visited)
    with scoring():
        scores = as_ranked(model.score(batch), batch)
        if hides_visited:
            scores = hiding(scores, batch.visit_counts() > 0)
        top = _top(scores, case, k, hides_visited)
        rank = None if truth is None else _rank(scores, truth)
    return rank, case.split.candidates[top.numpy()], scores[0, top].numpy()


def explain(model: Model, case: Case, k: int) -> Explanation:
    hides_visited = case.split.protocol.new_places
    batch, truth = _case_batch(model, case), _truth(case, hides_visited)
    with scoring():
        scores = as_ranked(model.score(batch), batch)
        shown, rank, ranks_without = _top(scores, case, k, hides_visited), None, {}
        if truth is not None:
            shown = shown if truth in shown else torch.cat([shown, shown.new_tensor([truth])])
            rank = _rank(scores, truth)
            for mechanism, other in model.bypassed().items():
                ranks_without[mechanism] = _rank(as_ranked(other.score(batch), batch), truth)
        return replace(
            model.explain(batch, shown, truth),
            steps=case.visits["step"].to_numpy()[-batch.poi.shape[1] :],
            candidates=model.catalogue.poi_ids[shown.numpy()],
            scores=scores[0, shown].numpy(),
            rank=rank,
            ranks_without=ranks_without,
        )
