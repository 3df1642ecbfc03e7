"""What a run's weights were trained on, and which of a dataset's check-ins that includes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from poicore.data.dataset import TRAIN, Dataset
from poicore.data.overlap import match_checkins, match_pois
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.store.origins import TrainingSet
from poicore.store.records import Request, RunRecord
from poicore.store.store import Store, remade_split

if TYPE_CHECKING:
    from poicore.runs.run import Run


def _days(dataset: Dataset) -> np.ndarray:
    return dataset.time.astype("datetime64[us]").astype("datetime64[D]")


def training_period(split: Split) -> tuple[str, str] | None:
    """The first and last days of a split's training set, in UTC."""
    days = _days(split.dataset)[split.assignment.part == TRAIN]
    return (str(days.min()), str(days.max())) if len(days) else None


def source_record(store: Store, request: Request, run_id: str) -> RunRecord:
    """The record of the run whose weights a request starts from."""
    if not store.run_folder(run_id).exists():
        raise PoicoreError(f"Run {request.id} needs its source, run {run_id}, which is not in this workspace. Load it.")
    return store.run_record(run_id)


def last_trained(run: Run) -> RunRecord:
    """The record of the run whose model to apply or share. Rows that were never fitted must not pass for trained."""
    record = run.record
    if record.applied and record.is_unfitted:
        return source_record(run.store, record, record.applied.sources[0].run)
    return record


def training_sets(run: Run) -> list[TrainingSet]:
    """The training sets that a run's weights have seen, in order, each with its period."""
    record = run.record
    if not record.model_only:
        record = record.model_copy(update={"training_period": training_period(run.split)})
    return record.training_sets


def seen_checkins(
    store: Store, origins: Sequence[TrainingSet], dataset: Dataset, same_users: bool
) -> tuple[np.ndarray, list[TrainingSet]]:
    """For each check-in, whether training saw it, and the training sets that could not be looked up.

    For one of those, the same users' check-ins within its period are taken as seen.
    """
    seen, absent = np.zeros(len(dataset), bool), []
    for origin in origins:
        source = dataset if dataset.id == origin.dataset_id else None
        with suppress(PoicoreError):
            source = store.dataset_by_id(origin.dataset_id, origin.dataset) if source is None else source
        if source is not None:
            trained = remade_split(source, origin.protocol, origin.split).assignment.part == TRAIN
            seen |= trained if source is dataset else match_checkins(source, np.flatnonzero(trained), dataset)
        else:
            absent.append(origin)
            if same_users and origin.period:
                first, last = np.array(origin.period, "datetime64[D]")
                seen |= (_days(dataset) >= first) & (_days(dataset) <= last)
    return seen, absent


def known_shares(runs: Sequence[Run], dataset: Dataset) -> dict[str, float]:
    """For each run that could be applied to a dataset, the share of its check-ins at POIs that the model knows."""
    shares = {}
    for run in runs:
        if run.record.model_only or (run.record.is_trained_here and run.record.dataset_id != dataset.id):
            with suppress(PoicoreError):
                shares[run.id] = float((match_pois(run.fitted.vocabulary.pois, dataset.pois) >= 0)[dataset.poi].mean())
    return shares
