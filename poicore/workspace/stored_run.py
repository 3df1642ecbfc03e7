"""A run's folder: its record, its results and its fitted model."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from poicore.data.dataset import TEST, Dataset
from poicore.data.split import Split
from poicore.errors import Damaged, PoicoreError, Remedy, Unsound
from poicore.metrics import GAINS, NO_POI, depth_of
from poicore.storage import SEARCH_FILE
from poicore.workspace.fitted import MODEL_FILES, Fitted, class_for, is_format_1, open_fitted
from poicore.workspace.folders import reading_run
from poicore.workspace.records import RunRecord
from poicore.workspace.results import LISTED, RESULTS_FILE, TOP_COLUMNS, VISIT_WEIGHTS_FILE, read_results
from poicore.workspace.searches import Search, read_search
from poicore.workspace.store import Store

if TYPE_CHECKING:
    from poicore.models.contract import Model

RUN_FILES = ("run.json", RESULTS_FILE, VISIT_WEIGHTS_FILE, SEARCH_FILE, *MODEL_FILES)


class StoredRun:
    def __init__(self, store: Store, record: RunRecord) -> None:
        self._store, self.record = store, record

    @property
    def id(self) -> str:
        """Unique, and short."""
        return self.record.id

    @property
    def model(self) -> str:
        """The model's name."""
        return self.record.model

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that it is scored on."""
        require_checkins(self)
        return self._store.dataset_by_id(self.record.dataset_id, self.record.dataset)

    @cached_property
    def split(self) -> Split:
        """The split that it is scored on."""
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


def search_of(run: StoredRun) -> Search | None:
    """The search that chose its settings."""
    return read_search(run._store.run_folder(run.id))


def was_tuned(run: StoredRun) -> bool:
    return (run._store.run_folder(run.id) / SEARCH_FILE).exists()


def switched_off(record: RunRecord) -> dict[str, list[str]]:
    """The mechanisms that it does without, with their settings."""
    # An early run did not record them, and looking them up loads PyTorch.
    if record.switched_off is None and not record.imported and not all(record.changed_settings.values()):
        with suppress(PoicoreError):
            return class_for(record).switched_off(record.all_settings)
    return record.switched_off or {}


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


def why_only_stored(run: StoredRun) -> PoicoreError | None:
    """If it cannot run its model, and so has only its stored predictions of the test targets."""
    if run.record.imported:
        return PoicoreError(
            f"{run.record.title} was imported as predictions, so it knows only the unedited test targets in its file."
        )
    try:
        class_for(run.record)
        # An edited class may no longer fit the weights.
        if run.record.source:
            _ = fitted_of(run).model
    except PoicoreError as error:
        if isinstance(error, Damaged):
            raise
        return error
    return None


def covered(run: StoredRun) -> np.ndarray:
    """For each test target, whether the run answers it: it was in the imported file, or is one that the model knows."""
    if not run.record.imported:
        return np.isfinite(stored_ranks(run))
    results = stored_results(run)
    return results[LISTED].to_numpy(bool) if LISTED in results else results[TOP_COLUMNS[0]].to_numpy() != NO_POI


def scored_by_all(runs: Iterable[StoredRun], count: int) -> np.ndarray:
    """For each of a split's `count` test targets, whether none of these runs skips it."""
    scored = np.ones(count, bool)
    for run in runs:
        if run.record.seen_targets:
            scored &= ~np.isin(run.split.targets(TEST), fitted_of(run).seen_rows)
        elif run.record.skipped_targets:
            scored &= stored_results(run, LISTED)[LISTED].to_numpy(bool)
    return scored


def is_lower_bound(run: StoredRun, metric: str) -> bool:
    """Whether imported lists are too short to give it exactly. Only their top 20 are kept, so longer ones may be."""
    if metric in GAINS or not run.record.lower_bounds:
        return metric in run.record.lower_bounds
    unreached = stored_results(run)[np.isinf(stored_ranks(run)) & covered(run)]
    lengths = np.where(unreached[TOP_COLUMNS] != NO_POI, np.arange(1, len(TOP_COLUMNS) + 1), 0).max(axis=1)
    return bool((lengths < depth_of(metric)).any())
