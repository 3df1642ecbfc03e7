"""The paths in a workspace, and its records. This module imports no table library, so `poicore list` is quick."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from poicore import storage
from poicore.errors import PoicoreError, Remedy, Unsound, some_of
from poicore.store import locks
from poicore.store.migrations import records as migrations
from poicore.store.records import RunRecord, reading_run

DATASET_REMEDY = "To repair it and keep its runs, import its file again under the same name, or load an export of it."


def home_folder(home: str | Path | None = None) -> Path:
    """The workspace's folder. A new one is its owner's alone, and an existing one may be shared on purpose."""
    path = Path(home or os.environ.get("POICORE_HOME") or platformdirs.user_data_dir("poicore")).expanduser().resolve()
    # If it cannot be made, the first write says why.
    with suppress(OSError):
        path.mkdir(mode=0o700, parents=True)
    return path


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{6,16}", text) is not None


@dataclass(frozen=True)
class Folders:
    home: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the workspace, in order to check and then change what it holds."""
        with locks.holding(self.home / ".lock", reentrant=True), storage.writing(self.home):
            self._sweep()
            yield

    def _sweep(self) -> None:
        for folder in (self.home, *(self.home / kind for kind in ("datasets", "splits", "runs", "jobs", "cache"))):
            storage.sweep(folder)
        for job in storage.entries(self.home / "jobs"):
            with suppress(OSError, PoicoreError):
                is_orphan = not (job / "job.json").exists() and storage.is_abandoned(job)
                if (is_orphan or self.run_folder(job.name).exists()) and not locks.is_held(job / "lock"):
                    storage.remove(job)
                storage.sweep(job)

    def dataset_folder(self, name: str) -> Path:
        # Named by a hash, so that no name can point outside, or clash on a file system that ignores case.
        return self.home / "datasets" / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]

    def split_folder(self, split_id: str) -> Path:
        return self.home / "splits" / split_id

    def run_folder(self, run_id: str) -> Path:
        return self.home / "runs" / run_id

    def job_folder(self, job_id: str) -> Path:
        return self.home / "jobs" / job_id

    def trials_folder(self, split_id: str) -> Path:
        return self.split_folder(split_id) / "trials"

    def trial_file(self, split_id: str, trial_id: str) -> Path:
        return self.trials_folder(split_id) / f"{trial_id}.json"

    def cache_folder(self, owner_id: str) -> Path:
        """The folder for results that can be computed again from a run or a dataset."""
        return self.home / "cache" / owner_id

    @property
    def downloads_folder(self) -> Path:
        return self.home / "cache" / "downloads"

    def log_file(self, owner: str) -> Path:
        """A job's log, or the workers'. Logs are kept apart, so that they outlast a job that failed."""
        return self.home / "logs" / f"{owner}.log"

    @property
    def slurm_folder(self) -> Path:
        """The folder for Slurm tasks' scripts and output."""
        return self.home / "logs" / "slurm"

    def _summary(self, folder: Path, name: str | None = None) -> dict[str, Any]:
        what = f"The dataset in {folder}" if name is None else f"The dataset {name!r}"
        with storage.reading(what, DATASET_REMEDY):
            record = storage.read_record(folder / "dataset.json", what)
            if self.dataset_folder(record["name"]) != folder or not is_id(record["id"]):
                raise Unsound("its name or id was changed")
            storage.verify(folder, "dataset.json")
            return record

    def dataset_summaries(self, problems: list[str] | None = None) -> list[dict[str, Any]]:
        found = []
        for folder in storage.entries(self.home / "datasets"):
            with suppress(PoicoreError):
                found.append(self._summary(folder))
                continue
            if problems is not None:
                # Its runs still know its name.
                names = {self.dataset_folder(record.dataset): record.dataset for record in self.run_records()}
                try:
                    self._summary(folder, names.get(folder))
                except PoicoreError as error:
                    problems.append(str(error))
        return sorted(found, key=lambda summary: summary["name"])

    def dataset_summary(self, name: str) -> dict[str, Any]:
        if not self.dataset_folder(name).exists():
            names = some_of(summary["name"] for summary in self.dataset_summaries())
            advice = f"The workspace has {names}." if names else "Import one first."
            raise PoicoreError(f"There is no dataset called {name!r}. {advice}")
        return self._summary(self.dataset_folder(name), name)

    def names_of(self, dataset_id: str) -> list[str]:
        """A dataset's names. The same check-ins may have been imported under several."""
        return [summary["name"] for summary in self.dataset_summaries() if summary["id"] == dataset_id]

    def name_of(self, dataset_id: str, stored_name: str) -> str:
        """A dataset's present name: the one that a record was stored with or, if that was deleted, another."""
        with suppress(PoicoreError):
            if self._summary(self.dataset_folder(stored_name))["id"] == dataset_id:
                return stored_name
        return next(iter(self.names_of(dataset_id)), stored_name)

    def is_unfinished(self, run_id: str) -> bool:
        return is_id(run_id) and self.job_folder(run_id).exists() and not self.run_folder(run_id).exists()

    def require_run(self, run_id: str) -> Path:
        if not is_id(run_id) or not self.run_folder(run_id).exists():
            gone = f"There is no run {run_id!r}. It may have been deleted. To see the runs, "
            raise PoicoreError(gone, Remedy("action", "runs"), ".")
        return self.run_folder(run_id)

    def run_record(self, run_id: str) -> RunRecord:
        with reading_run(run_id):
            stored = storage.read_record(self.require_run(run_id) / "run.json", f"Run {run_id}")
            record = RunRecord(**migrations.run_record(stored, self._earlier_run))
            if record.id != run_id:
                raise Unsound("its id was changed")
            storage.verify(self.run_folder(run_id), "run.json")
        if record.model_only:
            return record
        return record.model_copy(update={"dataset": self.name_of(record.dataset_id, record.dataset)})

    def _earlier_run(self, run_id: str, created: str) -> RunRecord | None:
        with suppress(PoicoreError), reading_run(run_id):
            if storage.read_record(self.require_run(run_id) / "run.json", f"Run {run_id}")["created"] < created:
                return self.run_record(run_id)
        return None

    def run_records(self, damaged: dict[str, str] | None = None) -> list[RunRecord]:
        """The readable runs, oldest first. The others' ids and faults go into `damaged`."""
        records = []
        for folder in storage.entries(self.home / "runs"):
            try:
                records.append(self.run_record(folder.name))
            except PoicoreError as error:
                if damaged is not None and folder.exists():
                    damaged[folder.name] = str(error)
        return sorted(records, key=lambda record: record.created)
