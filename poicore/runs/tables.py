"""A run's answers for many cases at once, and its embeddings, as data frames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from poicore.data.case import check_step, default_step
from poicore.data.dataset import TEST
from poicore.errors import PoicoreError
from poicore.metrics import NO_POI
from poicore.runs import inference
from poicore.runs.cases import case_of, case_split
from poicore.store.results import SCORE_COLUMNS, TOP_COLUMNS

if TYPE_CHECKING:
    from torch import Tensor

    from poicore.models.contract import Model
    from poicore.runs.run import Run

Cases: TypeAlias = pd.DataFrame | Iterable[Any]


def listed_cases(run: Run, cases: Cases | None) -> list[tuple[str, int]]:
    """The cases in a table of user and step, in such pairs, or in user ids. None means all test targets."""
    split, dataset = run.split, run.dataset
    if cases is None:
        rows = split.targets(TEST)
        return list(zip(dataset.users.take(dataset.user[rows]), dataset.step[rows].tolist(), strict=True))
    if isinstance(cases, pd.DataFrame):
        if "user" not in cases:
            raise PoicoreError("The table of cases has no column user. Give it user and, if you like, step.")
        cases = zip(cases["user"], cases["step"], strict=True) if "step" in cases else cases["user"]
    listed = []
    for case in [cases] if isinstance(cases, str) else cases:
        try:
            user, step = case if isinstance(case, tuple | list) else (case, None)
            step = default_step(split, str(user)) if pd.isna(step) else int(step)
        except (TypeError, ValueError):
            raise PoicoreError(f"{case!r} is not a case. Give a user's id, or a pair of that and a step.") from None
        check_step(split, str(user), step)
        listed.append((str(user), step))
    return listed


def _lists(run: Run, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ground truth's ranks, the top POIs as the run's results number them, and their scores. `rows` ascend."""
    if why := run.why_only_stored():
        numbers = pd.Index(run.split.targets(TEST)).get_indexer(rows)
        if (numbers < 0).any():
            raise why
        results = run.results().take(numbers)
        return results["rank"].to_numpy(), *(results[names[:k]].to_numpy() for names in (TOP_COLUMNS, SCORE_COLUMNS))
    import torch

    from poicore.training.histories import Histories

    model = run.trained_model
    ranked = Histories.up_to(rows, model.catalogue, run.split, torch.device("cpu")).rank(model, rows, k=k)
    numbers = case_split(run).dataset.poi_ids.get_indexer(model.catalogue.poi_ids)
    return ranked.ranks, np.where(ranked.top == NO_POI, NO_POI, numbers[ranked.top]), ranked.top_scores


def predict_many(run: Run, cases: Cases | None, k: int) -> pd.DataFrame:
    inference.check_k(k)
    table, dataset = pd.DataFrame(listed_cases(run, cases), columns=["user", "step"]), case_split(run).dataset
    user, step = dataset.users.get_indexer(table["user"]), table["step"].to_numpy(np.int64)
    rows = dataset.user_start[user] + step
    has_truth, shape = rows < dataset.user_start[user + 1], (len(table), min(k, len(dataset.pois)))
    ranks, top, scores = np.full(len(table), np.inf), np.full(shape, NO_POI), np.full(shape, np.nan)
    distinct, which = np.unique(rows[has_truth], return_inverse=True)
    own_ranks, own_top, own_scores = (values[which] for values in _lists(run, distinct, k))
    ranks[has_truth], width = own_ranks, min(shape[1], own_top.shape[1])
    top[has_truth, :width], scores[has_truth, :width] = own_top[:, :width], own_scores[:, :width]
    for number in np.flatnonzero(~has_truth):
        ahead = case_of([run], *table.iloc[number])
        if run.why_only_stored() or inference.can_predict(run, ahead):
            own = inference.predict_case(run, ahead, k).predictions
            top[number, : len(own)], scores[number, : len(own)] = dataset.poi_ids.get_indexer(own["poi"]), own["score"]
    case, place = np.nonzero(top != NO_POI)
    truth = dataset.poi_ids.take(dataset.poi.take(rows, mode="clip")).where(has_truth)
    listed = table.take(case).reset_index(drop=True).assign(rank=place + 1).join(dataset.places(top[case, place]))
    truth_rank = pd.Series(ranks).replace(np.inf, np.nan).astype("Int64").array
    return listed.assign(score=scores[case, place].astype(float), truth=truth[case], truth_rank=truth_rank[case])


def test_predictions(run: Run) -> pd.DataFrame:
    results, rows, dataset = run.results(), run.split.targets(TEST), case_split(run).dataset
    top = results[TOP_COLUMNS].to_numpy()
    target, place = np.nonzero((top != NO_POI) & run.scored()[:, None])
    return pd.DataFrame(
        {
            "split": run.record.split,
            "user": dataset.users.take(dataset.user[rows[target]]),
            "step": dataset.step[rows[target]],
            "rank": place + 1,
            "poi": dataset.poi_ids.take(top[target, place]),
            "score": results[SCORE_COLUMNS].to_numpy()[target, place],
            "truth_rank": results["rank"].replace(np.inf, np.nan).astype("Int64").array[target],
        }
    )


def _frame(run: Run, vectors: list[Tensor], ids: pd.Index, noun: str) -> pd.DataFrame:
    if not vectors:
        raise PoicoreError(f"{run.record.title} has no {noun} embeddings. Choose a run of another model, such as STAN.")
    return pd.DataFrame(np.hstack([each.detach()[..., None].flatten(1).numpy() for each in vectors]), ids)


def _tables(model: Model, kind: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The rows of a model's learned tables of this kind."""
    from poicore.models.layout import layout_of

    tables = layout_of(model).tables
    names = [name for name, _ in model.named_parameters() if name in tables and tables[name].kind == kind]
    return {name: tables[name].parts(tensors[name])[1] for name in names}


def poi_embeddings(run: Run) -> pd.DataFrame:
    fitted = run.fitted
    tables, name = _tables(fitted.model, "poi", fitted.portable.tensors), fitted.model.poi_embedding_parameter
    vectors = [tables[name]] if name in tables else list(tables.values())[:1]
    return _frame(run, vectors, pd.Index(fitted.vocabulary.pois["poi"]), "POI")


def user_embeddings(run: Run) -> pd.DataFrame:
    """The users' embeddings. Users that the model never learned from, such as filtered ones, are left out."""
    if run.fitted.is_restricted:
        raise PoicoreError(f"Run {run.id} was shared without its users. Apply it to a dataset, and use that run's.")
    vocabulary, model = run.fitted.vocabulary, run.trained_model
    ids, kept = vocabulary.user_ids, vocabulary.users["visits"].to_numpy() > 0
    if run.record.applied:
        ids = run.dataset.users
        kept = np.bincount(run.dataset.user[run.split.rows], minlength=len(ids)) > 0
    return _frame(run, list(_tables(model, "user", model.state_dict()).values()), ids.rename("user"), "user")[kept]
