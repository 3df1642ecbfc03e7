"""What a run's weights were trained on, and which of a dataset's check-ins that includes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from poicore.data.dataset import TRAIN, Dataset
from poicore.data.matching import match_checkins
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.store.records import Origin, Request, RunRecord
from poicore.store.store import Store, remade_split

if TYPE_CHECKING:
    from poicore.runs.run import Run


def _days(dataset: Dataset) -> np.ndarray:
    return dataset.time.astype("datetime64[us]").astype("datetime64[D]")


def training_period(split: Split) -> tuple[str, str] | None:
    """The first and last days of its training set, in UTC."""
    days = _days(split.dataset)[split.assignment.part == TRAIN]
    return (str(days.min()), str(days.max())) if len(days) else None


def source_record(store: Store, applied: Request) -> RunRecord:
    assert applied.trained_on
    if not store.run_folder(source := applied.trained_on.run).exists():
        raise PoicoreError(f"Run {applied.id} needs its source, run {source}, which is not in this workspace. Load it.")
    return store.run_record(source)


def last_trained(run: Run) -> RunRecord:
    """The record of the run whose model to apply or share. Rows that were never fitted must not pass for trained."""
    return source_record(run.store, run.record) if run.record.is_unfitted else run.record


def training_sets(run: Run) -> list[Origin]:
    """Those that its weights have seen, the first one first."""
    record = run.record
    if not record.model_only:
        record = record.model_copy(update={"training_period": training_period(run.split)})
    return record.origins


def seen_checkins(
    store: Store, origins: Sequence[Origin], dataset: Dataset, same_users: bool
) -> tuple[np.ndarray, list[Origin]]:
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
