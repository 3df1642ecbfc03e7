"""A trained model on a split, with its stored results."""

import re
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore import storage
from poicore.data.case import Case, Edit, find_case
from poicore.data.dataset import TEST, Dataset
from poicore.data.split import Split
from poicore.errors import PoicoreError, Unsound
from poicore.metrics import NO_POI
from poicore.models.explanations import Explanation
from poicore.models.registry import model_class
from poicore.workspace.prediction import Prediction
from poicore.workspace.records import RunRecord
from poicore.workspace.results import RESULTS_FILE, SCORE_COLUMNS, TOP_COLUMNS, WEIGHTS_FILE
from poicore.workspace.store import Store, reading_run

if TYPE_CHECKING:
    from poicore.models.contract import Model


class Run:
    """One model, its settings and seed, on one split. Predictions are made on the CPU."""

    def __init__(self, store: Store, record: RunRecord) -> None:
        self._store, self.record = store, record

    def __repr__(self) -> str:
        return f"Run({self.id}: {self.record.title} on {self.record.dataset!r}, MRR {self.record.metric_text('mrr')})"

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def model(self) -> str:
        return self.record.model

    @property
    def metrics(self) -> dict[str, float]:
        return dict(self.record.metrics)

    @cached_property
    def dataset(self) -> Dataset:
        return self._store.dataset_by_id(self.record.dataset_id, self.record.dataset)

    @cached_property
    def split(self) -> Split:
        return self._store.split(self.record.split, self.dataset)

    def summary(self) -> dict[str, Any]:
        record = self.record.model_dump()
        return {"run": record.pop("id"), **record}

    def predict(
        self,
        user: str,
        step: int | None = None,
        k: int = 10,
        *,
        time: str | datetime | None = None,
        edit: Edit | None = None,
        hide_visited: bool = False,
    ) -> Prediction:
        """The top `k` POIs for a case: by default, the user's last test target."""
        return predict_case(self, find_case(self.split, user, step, time, edit), k, hide_visited)

    def explain(
        self,
        user: str,
        step: int | None = None,
        k: int = 10,
        *,
        time: str | datetime | None = None,
        edit: Edit | None = None,
    ) -> Explanation:
        """What the model computed for a case, for its top `k` POIs and the truth."""
        return explain_case(self, find_case(self.split, user, step, time, edit), k)

    def test_predictions(self) -> pd.DataFrame:
        """Each test target's top 20, in the form that `Workspace.import_predictions` takes."""
        results, rows, dataset = stored_results(self), self.split.targets(TEST), self.dataset
        top = results[TOP_COLUMNS].to_numpy()
        target, place = np.nonzero(top != NO_POI)
        return pd.DataFrame(
            {
                "split": self.record.split,
                "user": dataset.users.take(dataset.user[rows[target]]),
                "step": dataset.step[rows[target]],
                "rank": place + 1,
                "poi": dataset.poi_ids.take(top[target, place]),
                "score": results[SCORE_COLUMNS].to_numpy()[target, place],
                "truth_rank": results["rank"].replace(np.inf, np.nan).astype("Int64").array[target],
            }
        )


def store_of(run: Run) -> Store:
    return run._store


def trained_with(run: Run) -> dict[str, Any] | None:
    """The settings that had other values when its weights were trained. None if that can no longer be known."""
    record = run.record
    # An early run of `evaluate` says where its weights came from only in a note.
    source = re.search(r"It has the weights of run (\w+)\.", " ".join(record.notes))
    if record.trained_with is not None or not source:
        return record.trained_with or {}
    try:
        parent = Run(run._store, run._store.run_record(source[1]))
    except PoicoreError:
        return None
    return differing_in_training(parent, record.settings) if parent.record.created < record.created else None


def differing_in_training(run: Run, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Those of the settings with which a run's weights were trained that differ from `settings`."""
    if (earlier := trained_with(run)) is None:
        return None
    return {key: value for key, value in (run.record.settings | earlier).items() if value != settings.get(key, value)}


def _stamp(run: Run, file: str) -> tuple[Path, int]:
    path = run._store.require_run(run.id) / file
    return path, path.stat().st_mtime_ns


@lru_cache(maxsize=64)
def _read_results(path: Path, changed: int, columns: tuple[str, ...]) -> pd.DataFrame:
    storage.verify(path.parent, path.name)
    return pd.read_parquet(path, columns=list(columns) or None)


def stored_results(run: Run, *columns: str) -> pd.DataFrame:
    """A row for each test target: the named columns, or all."""
    with reading_run(run.id):
        read = _read_results if columns else _read_results.__wrapped__
        results = read(*_stamp(run, RESULTS_FILE), columns)
        if len(results) != run.record.test_targets:
            raise Unsound("it does not hold every test target")
        return results


def stored_ranks(run: Run) -> np.ndarray:
    return stored_results(run, "rank")["rank"].to_numpy()


@lru_cache(maxsize=8)
def _load_model(path: Path, changed: int, split: Split, record_json: str) -> "Model":
    import safetensors.torch

    from poicore.training.ranking import make_ready
    from poicore.training.trainer import new_model

    storage.verify(path.parent, path.name)
    record = RunRecord.model_validate_json(record_json)
    kind = model_class(record.model)
    model = new_model(kind, kind.configure(record.settings), split, record.seed)
    model.load_state_dict(safetensors.torch.load(path.read_bytes()))
    return make_ready(model)


def trained_model(run: Run) -> "Model":
    if run.record.imported:
        raise PoicoreError(f"Run {run.id} holds imported predictions and no model. Choose a run that was trained here.")
    with reading_run(run.id):
        return _load_model(*_stamp(run, WEIGHTS_FILE), run.split, run.record.model_dump_json())


def _check_k(k: int) -> None:
    if k < 1:
        raise PoicoreError(f"k is {k}. Ask for at least one prediction.")


def predict_case(run: Run, case: Case, k: int = 10, hide_visited: bool = False) -> Prediction:
    _check_k(k)
    hides = hide_visited or run.split.protocol.new_places
    if run.record.imported:
        return _stored_prediction(run, case, k, hides)
    from poicore.training import inference

    model = trained_model(run)
    pushed_out = tuple(inference.pushed_out(model, case).tolist())
    return Prediction.of(case, *inference.predict(model, case, k, hides), pushed_out, hides)


def steps_read(run: Run, case: Case) -> np.ndarray:
    """The past visits that a what-if can usefully leave out. Imported predictions cannot follow an edit."""
    if run.record.imported:
        return case.unedited_steps[:0]
    if run.split.protocol.new_places:
        return case.unedited_steps
    from poicore.training import inference

    return inference.steps_read(trained_model(run), case)


def can_predict(run: Run, case: Case) -> bool:
    """Imported predictions cover only unedited test targets."""
    if not run.record.imported:
        return True
    return not case.edited and case.row is not None and bool(run.split.assignment.target[case.row] == TEST)


def _stored_prediction(run: Run, case: Case, k: int, hides_visited: bool) -> Prediction:
    if not can_predict(run, case):
        raise PoicoreError(
            f"{run.record.title} was imported as predictions, so it knows only unedited test targets. Choose one."
        )
    number = np.flatnonzero(run.split.targets(TEST) == case.row)[0]
    result = stored_results(run, "rank", *TOP_COLUMNS, *SCORE_COLUMNS).iloc[number]
    top, scores = result[TOP_COLUMNS].to_numpy(np.int64), result[SCORE_COLUMNS].to_numpy()
    kept = (top != NO_POI) & ~(np.isin(top, case.visits["poi"]) & hides_visited)
    rank = int(result["rank"]) if np.isfinite(result["rank"]) else None
    if hides_visited and not run.split.protocol.new_places:
        # Past the stored list, how many visited places stand above the truth is not known.
        rank = next((int(place) + 1 for place in np.flatnonzero(top[kept] == case.truth_number)), None)
    return Prediction.of(case, rank, top[kept][:k], scores[kept][:k], hides_visited=hides_visited)


def explain_case(run: Run, case: Case, k: int = 10, **scoring_settings: Any) -> Explanation:
    _check_k(k)
    if not run.record.explanation:
        raise PoicoreError(f"{run.record.title} has no insides to show. Explain a run of one of the learned models.")
    from poicore.training import inference

    return inference.explain(trained_model(run).with_settings(**scoring_settings), case, k)
