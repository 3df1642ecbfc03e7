"""Cases for some runs, and a run's predictions and explanations of them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore.data.case import ADDED, Case, Edit, find_case
from poicore.data.dataset import TEST
from poicore.data.protocols import Protocol
from poicore.data.reading.sources import Source
from poicore.data.split import Split
from poicore.data.visitor import Ground, visitor_case
from poicore.errors import PoicoreError, Remedy
from poicore.metrics import NO_POI
from poicore.models.catalogue import UNKNOWN
from poicore.models.explanations import Explanation, VisitWeights
from poicore.models.vocabulary import Vocabulary
from poicore.workspace import visit_weights
from poicore.workspace.fitted import Fitted
from poicore.workspace.prediction import Prediction
from poicore.workspace.provenance import seen_checkins, training_sets
from poicore.workspace.results import SCORE_COLUMNS, TOP_COLUMNS
from poicore.workspace.stored_run import StoredRun, fitted_of, scored_by_all, store_of, stored_results, why_only_stored
from poicore.workspace.visitor_model import visitor_model

if TYPE_CHECKING:
    from poicore.training.inference import Reading


@lru_cache(maxsize=8)
def widened(split: Split, vocabulary: Vocabulary) -> Split:
    return split.widened(vocabulary.pois)


def case_split(*runs: StoredRun) -> Split:
    """The runs' split, with every POI that any of them ranks. For one run, POIs are numbered as in its results.

    Only an applied run in format 2 ranks other POIs than its split's.
    """
    split = runs[0].split
    for run in runs:
        split = widened(split, fitted_of(run).vocabulary) if run.record.holds_source_model else split
    return split


def ground_of(runs: Sequence[StoredRun]) -> Ground:
    """Where a visitor to these runs can go."""
    with_model = [run for run in runs if not run.record.imported] or runs
    vocabularies, record = [fitted_of(run).vocabulary for run in with_model], runs[0].record
    pois = pd.concat([each.pois for each in vocabularies]).drop_duplicates("poi").reset_index(drop=True)
    simulated = any(each.simulated for each in vocabularies)
    return Ground(record.dataset, record.dataset_id, pois, simulated, Protocol(**record.protocol))


def case_of(
    runs: Sequence[StoredRun],
    user: str | None,
    step: int | None = None,
    time: str | datetime | None = None,
    edit: Edit | None = None,
    history: Source | None = None,
    same_user: bool | None = None,
) -> Case:
    """A user of the runs' split or, with a `history`, a visitor."""
    if history is not None:
        return visitor_case(ground_of(runs), history, user, step, time, edit, same_user)
    if len({run.record.split for run in runs}) > 1:
        raise PoicoreError("These runs are on different splits, so they share no case. Choose runs on one split.")
    if user is None and not runs[0].record.model_only:
        ways = (Remedy("option", "user"), " or, for anyone's check-ins, ", Remedy("option", "history"))
        raise PoicoreError("Say whose next visit to predict: ", *ways, ".")
    return find_case(case_split(*runs), str(user), step, time, edit)


def _knows_added(fitted: Fitted, case: Case) -> bool:
    if case.visitor:
        return True
    added = case.dataset.poi_ids.take(case.visits["poi"][case.visits["step"] == ADDED])
    return bool((fitted.vocabulary.catalogue.numbers_of(added) != UNKNOWN).all())


def _reading(run: StoredRun, case: Case, **scoring_settings: Any) -> "Reading":
    from poicore.training.inference import Reading

    fitted = fitted_of(run)
    if not _knows_added(fitted, case):
        raise PoicoreError(f"{run.record.full_title} does not know a place that the what-if adds. Add another.")
    model = visitor_model(run, case) if case.visitor else fitted.run_model
    return Reading(model.with_settings(**scoring_settings) if scoring_settings else model, case)


def check_k(k: int) -> None:
    if k < 1:
        raise PoicoreError(f"k is {k}. Ask for at least one prediction.")


def predict_case(run: StoredRun, case: Case, k: int = 10, hide_visited: bool = False) -> Prediction:
    check_k(k)
    hides = hide_visited or case.split.protocol.new_places
    if why := why_only_stored(run):
        if not _is_stored(run, case):
            raise why
        return _stored_prediction(run, case, k, hides)
    fitted, reading = fitted_of(run), _reading(run, case)
    rank, pois, scores = reading.predict(k, hides)
    facts: dict[str, Any] = {"seen_in_training": case.part == "train"}
    if case.visitor:
        same_user = bool(case.visitor.same_user)
        # A visitor's dataset borrows its id from the run's, and must not pass for it.
        own = replace(case.dataset, stands_for=None)
        seen = case.row is not None and seen_checkins(store_of(run), training_sets(run), own, same_user)[0][case.row]
        facts = {
            "new_user": not same_user,
            "unknown_visits": len(case.visitor.unknown_pois),
            "seen_in_training": bool(seen),
        }
    elif run.record.trained_on:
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


def steps_read(run: StoredRun, case: Case) -> np.ndarray:
    """The past visits that a what-if can usefully leave out. Imported predictions cannot follow an edit."""
    if why_only_stored(run):
        return case.unedited_steps[:0]
    return case.unedited_steps if case.split.protocol.new_places else _reading(run, case).steps_read


def _is_stored(run: StoredRun, case: Case) -> bool:
    is_plain = not (case.edited or case.visitor)
    rows = run.split.targets(TEST)
    return is_plain and case.row is not None and case.row in rows[scored_by_all([run], len(rows))]


def can_predict(run: StoredRun, case: Case) -> bool:
    """Stored predictions cover only unedited test targets, and a model needs a visit that it knows."""
    if why_only_stored(run):
        return _is_stored(run, case)
    if case.visitor:
        return True
    fitted = fitted_of(run)
    read = case.dataset.poi_ids.take(case.current_visits["poi"])
    return _knows_added(fitted, case) and (fitted.vocabulary.catalogue.numbers_of(read) != UNKNOWN).any()


def _stored_prediction(run: StoredRun, case: Case, k: int, hides_visited: bool) -> Prediction:
    number = np.flatnonzero(run.split.targets(TEST) == case.row)[0]
    result = stored_results(run, "rank", *TOP_COLUMNS, *SCORE_COLUMNS).iloc[number]
    top, scores = result[TOP_COLUMNS].to_numpy(np.int64), result[SCORE_COLUMNS].to_numpy()
    ranked = run.dataset.poi_ids.take(run.split.candidates)
    if run.record.trained_on:
        vocabulary, ids = fitted_of(run).vocabulary, case_split(run).dataset.poi_ids
        case, own = replace(case, split=widened(case.split, vocabulary)), pd.Index(vocabulary.pois["poi"])
        ranked = own.intersection(ranked) if run.split.protocol.known_only else own
        top = np.where(top == NO_POI, NO_POI, case.dataset.poi_ids.get_indexer(ids.take(top)))
    # An invented id keeps its rank, though there is nothing to show for it.
    is_ranked = ~(np.isin(top, case.visits["poi"]) & hides_visited)
    kept, ranks = is_ranked & (top != NO_POI), np.cumsum(is_ranked)
    rank = int(result["rank"]) if np.isfinite(result["rank"]) else None
    if hides_visited and not run.split.protocol.new_places:
        # Past the stored list, how many visited places stand above the truth is not known.
        rank = next(iter(ranks[kept & (top == case.truth_number)].tolist()), None)
    kept, count = kept & (ranks <= k), len(ranked) - hides_visited * int(ranked.isin(case.history["poi"]).sum())
    prediction = Prediction.of(case, rank, top[kept], scores[kept], count, hides_visited)
    return replace(prediction, predictions=prediction.predictions.assign(rank=ranks[kept]))


def _imported_weights(run: StoredRun, case: Case, k: int) -> VisitWeights:
    prediction = predict_case(run, case, k)
    table = visit_weights.read(store_of(run).require_run(run.id), run.id)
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
    )


def explain_case(run: StoredRun, case: Case, k: int = 10, **scoring_settings: Any) -> Explanation:
    check_k(k)
    if not run.record.explanation:
        raise PoicoreError(f"{run.record.title} has no insides to show. Explain a run of a model that gives them.")
    return (
        _imported_weights(run, case, k) if run.record.imported else _reading(run, case, **scoring_settings).explain(k)
    )
