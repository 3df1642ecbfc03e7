"""A run's folder: its record, its results and its fitted model."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore.data.dataset import Dataset
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy, Unsound
from poicore.workspace.fitted import MODEL_FILES, Fitted, is_format_1, open_fitted
from poicore.workspace.records import RunRecord
from poicore.workspace.results import RESULTS_FILE, read_results
from poicore.workspace.store import Store, reading_run

if TYPE_CHECKING:
    from poicore.models.contract import Model

RUN_FILES = ("run.json", RESULTS_FILE, *MODEL_FILES)


class StoredRun:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self._store, self.record = store, record

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def model(self) -> str:
        return self.record.model

    @cached_property
    def dataset(self) -> Dataset:
        require_checkins(self)
        return self._store.dataset_by_id(self.record.dataset_id, self.record.dataset)

    @cached_property
    def split(self) -> Split:
        return self._store.split(self.record.split, self.dataset)


def require_checkins(run: StoredRun) -> None:
    if run.record.model_only:
        alone = f"Run {run.id} is a model by itself, with no check-ins. To score it on a dataset, "
        visitor = ". To predict for anyone's check-ins, "
        raise PoicoreError(alone, Remedy("action", "apply", run.id), visitor, Remedy("option", "history"), ".")


def store_of(run: StoredRun) -> Store:
    return run._store


def trained_with(run: StoredRun) -> dict[str, Any] | None:
    """The settings that had other values when its weights were trained. None if that can no longer be known."""
    record = run.record
    # An early run of `evaluate` says where its weights came from only in a note.
    source = re.search(r"It has the weights of run (\w+)\.", " ".join(record.notes))
    if record.trained_with is not None or not source:
        return record.trained_with or {}
    try:
        parent = StoredRun(run._store, run._store.run_record(source[1]))
    except PoicoreError:
        return None
    return differing_in_training(parent, record.settings) if parent.record.created < record.created else None


def differing_in_training(run: StoredRun, settings: dict[str, Any]) -> dict[str, Any] | None:
    """Those of the settings with which a run's weights were trained that differ from `settings`."""
    if (earlier := trained_with(run)) is None:
        return None
    return {key: value for key, value in (run.record.settings | earlier).items() if value != settings.get(key, value)}


def stored_results(run: StoredRun, *columns: str) -> pd.DataFrame:
    """A row for each test target: the named columns, or all."""
    require_checkins(run)
    with reading_run(run.id):
        results = read_results(run._store.require_run(run.id), columns)
        if len(results) != run.record.test_targets:
            raise Unsound("it does not hold every test target")
        return results


def stored_ranks(run: StoredRun) -> np.ndarray:
    return stored_results(run, "rank")["rank"].to_numpy()


def fitted_of(run: StoredRun) -> Fitted:
    if run.record.imported:
        raise PoicoreError(f"Run {run.id} holds imported predictions and no model. Choose a run that has one.")
    folder = run._store.require_run(run.id)
    with reading_run(run.id):
        return open_fitted(folder, run.record, run.split if is_format_1(folder, run.record) else None)


def trained_model(run: StoredRun) -> "Model":
    """With the users of the run's dataset."""
    return fitted_of(run).run_model
