"""A run's prediction and explanation for a case."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore.data.case import ADDED, Case
from poicore.data.dataset import TEST
from poicore.errors import PoicoreError
from poicore.metrics import NO_POI
from poicore.models.catalogue import UNKNOWN
from poicore.models.explanations import Explanation, VisitWeights
from poicore.runs.cases import case_split, widened
from poicore.runs.prediction import Prediction
from poicore.runs.provenance import seen_checkins, training_sets
from poicore.runs.visitor_model import visitor_model
from poicore.store.fitted_model import FittedModel
from poicore.store.results import SCORE_COLUMNS, TOP_COLUMNS, read_visit_weights

if TYPE_CHECKING:
    from poicore.runs.run import Run
    from poicore.training.inference import CaseInference


def _knows_added(fitted: FittedModel, case: Case) -> bool:
    if case.visitor:
        return True
    added = case.dataset.poi_ids.take(case.visits["poi"][case.visits["step"] == ADDED])
    return bool((fitted.vocabulary.catalogue.numbers_of(added) != UNKNOWN).all())


def _reading(run: Run, case: Case, **scoring_settings: Any) -> CaseInference:
    from poicore.training.inference import CaseInference

    fitted = run.fitted
    if not _knows_added(fitted, case):
        raise PoicoreError(f"{run.record.full_title} does not know a POI that the what-if adds. Add another.")
    model = visitor_model(run, case) if case.visitor else fitted.model
    return CaseInference(model.with_settings(**scoring_settings) if scoring_settings else model, case)


def check_k(k: int) -> None:
    if k < 1:
        raise PoicoreError(f"k is {k}. Ask for at least one prediction.")


def predict_case(run: Run, case: Case, k: int = 10, hide_visited: bool = False) -> Prediction:
    check_k(k)
    hides = hide_visited or case.split.protocol.new_places
    if why := run.why_only_stored():
        if not _is_stored(run, case):
            raise why
        return _stored_prediction(run, case, k, hides)
    fitted, reading = run.fitted, _reading(run, case)
    rank, pois, scores = reading.predict(k, hides)
    facts: dict[str, Any] = {"seen_in_training": case.part == "train"}
    if case.visitor:
        same_user = bool(case.visitor.same_user)
        # A visitor's dataset borrows its id from the run's, and must not pass for it.
        own = replace(case.dataset, stands_for=None)
        seen = case.row is not None and seen_checkins(run.store, training_sets(run), own, same_user)[0][case.row]
        facts = {
            "new_user": not same_user,
            "unknown_visits": len(case.visitor.unknown_pois),
            "seen_in_training": bool(seen),
        }
    elif run.record.applied:
        was_fitted = run.record.is_fitted and case.part == "train"
        facts = {
            "new_user": bool(fitted.known_as[case.dataset.user_number(case.user)] == UNKNOWN),
            "unknown_visits": len(case.visits) - len(reading.visits),
            "seen_in_training": was_fitted or (case.row is not None and case.row in fitted.seen_rows),
        }
        case = replace(case, split=widened(case.split, fitted.vocabulary))
    facts["truth_is_unknown"] = case.row is not None and not reading.knows_truth
    top, pushed_out = case.dataset.poi_ids.get_indexer(pois), tuple(reading.pushed_out.tolist())
    return Prediction.of(case, rank, top, scores, reading.pois_ranked(hides), hides, pushed_out=pushed_out, **facts)


def steps_read(run: Run, case: Case) -> np.ndarray:
    """The past check-ins that a what-if can usefully leave out. Imported predictions cannot follow an edit."""
    if run.why_only_stored():
        return case.unedited_steps[:0]
    return case.unedited_steps if case.split.protocol.new_places else _reading(run, case).steps_read


def _is_stored(run: Run, case: Case) -> bool:
    is_plain = not (case.edited or case.visitor)
    rows = run.split.targets(TEST)
    return is_plain and case.row is not None and case.row in rows[run.scored()]


def can_predict(run: Run, case: Case) -> bool:
    """Stored predictions cover only unedited test targets, and a model needs a check-in at a POI that it knows."""
    if run.why_only_stored():
        return _is_stored(run, case)
    if case.visitor:
        return True
    fitted = run.fitted
    read = case.dataset.poi_ids.take(case.current_visits["poi"])
    return _knows_added(fitted, case) and (fitted.vocabulary.catalogue.numbers_of(read) != UNKNOWN).any()


def _stored_prediction(run: Run, case: Case, k: int, hides_visited: bool) -> Prediction:
    number = np.flatnonzero(run.split.targets(TEST) == case.row)[0]
    result = run.results("rank", *TOP_COLUMNS, *SCORE_COLUMNS).iloc[number]
    top, scores = result[TOP_COLUMNS].to_numpy(np.int64), result[SCORE_COLUMNS].to_numpy()
    ranked = run.dataset.poi_ids.take(run.split.candidates)
    if run.record.applied:
        vocabulary, ids = run.fitted.vocabulary, case_split(run).dataset.poi_ids
        case, own = replace(case, split=widened(case.split, vocabulary)), pd.Index(vocabulary.pois["poi"])
        ranked = own.intersection(ranked) if run.split.protocol.known_only else own
        top = np.where(top == NO_POI, NO_POI, case.dataset.poi_ids.get_indexer(ids.take(top)))
    # An invented or repeated id keeps its rank, though there is nothing to show for it.
    is_ranked = ~(np.isin(top, case.visits["poi"]) & hides_visited)
    kept, ranks = is_ranked & (top != NO_POI), np.cumsum(is_ranked)
    rank = int(result["rank"]) if np.isfinite(result["rank"]) else None
    if hides_visited and not run.split.protocol.new_places:
        # Beyond the stored list, it is not known how many visited POIs rank above the ground truth.
        rank = next(iter(ranks[kept & (top == case.truth_number)].tolist()), None)
    kept &= ranks <= k
    count = len(ranked) - (int(ranked.isin(case.history["poi"]).sum()) if hides_visited else 0)
    prediction = Prediction.of(case, rank, top[kept], scores[kept], count, hides_visited)
    return replace(prediction, predictions=prediction.predictions.assign(rank=ranks[kept]))


def _imported_weights(run: Run, case: Case, k: int, hides_visited: bool) -> VisitWeights:
    prediction = predict_case(run, case, k, hides_visited)
    table = read_visit_weights(run.folder)
    if (own := table[table["row"] == case.row]).empty or prediction.predictions.empty:
        raise PoicoreError(f"The file of {run.record.title}'s weights has none for this case. Choose one that it has.")
    weights = own.pivot(index="head", columns="visit", values="weight")
    steps, top = case.unedited_steps[case.unedited_steps >= weights.columns.min()], prediction.predictions
    return VisitWeights(
        weights=weights.reindex(columns=steps).fillna(0.0).to_numpy(),
        heads=tuple(weights.index) if len(weights) > 1 else (),
        steps=steps,
        candidates=top["poi"].to_numpy(),
        scores=top["score"].to_numpy(),
        rank=prediction.rank,
        hides_visited=hides_visited,
    )


def explain_case(run: Run, case: Case, k: int = 10, hide_visited: bool = False, **scoring_settings: Any) -> Explanation:
    check_k(k)
    if not run.record.explanation:
        raise PoicoreError(
            f"{run.record.title} provides no explanation. Choose a run of a model that does, such as STAN."
        )
    always = case.split.protocol.new_places
    if run.record.imported:
        return _imported_weights(run, case, k, hide_visited or always)
    reading = _reading(run, case, **scoring_settings)
    if hide_visited and not can_explain_hiding(run):
        raise PoicoreError(
            f"{run.record.title}'s explanation is of its choice among all POIs, so it cannot hide the visited ones. "
            "To explain first visits, train it on first visits only."
        )
    return reading.explain(k, hide_visited or always)


def can_explain_hiding(run: Run) -> bool:
    """Whether a run can explain its ranking of the unvisited POIs alone."""
    kind = None if run.record.imported else run.trained_model.explanation_class
    return kind is None or kind.explains_any_ranking or run.record.protocol.get("new_places", False)
