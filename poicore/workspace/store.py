"""Where things lie in a workspace, and how they come and go whole."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import platformdirs
from filelock import FileLock

from poicore import storage
from poicore.data.dataset import Dataset, read_dataset, write_dataset
from poicore.data.split import Split, read_split, write_split
from poicore.errors import PoicoreError, some_of
from poicore.workspace.records import RunRecord

_LONGEST_NAME = 80
_DATASET_REMEDY = "Delete it and import it again."


def default_home() -> Path:
    return Path(os.environ.get("POICORE_HOME") or platformdirs.user_data_dir("poicore"))


def is_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{6,16}", text) is not None


def check_name(name: str, what: str = "dataset") -> None:
    sound = name.isprintable() and name == name.strip() and name.strip(".") and not re.search(r"[/\\]", name)
    if not sound or len(name) > _LONGEST_NAME:
        raise PoicoreError(
            f"{name!r} cannot name a {what}. Use 1 to {_LONGEST_NAME} characters, with no slash and no space at "
            "either end."
        )


@lru_cache(maxsize=4)
def _dataset(folder: Path, name: str, stored_id: str) -> Dataset:
    with storage.reading(f"The dataset {name!r}", _DATASET_REMEDY):
        dataset = read_dataset(folder, f"The dataset {name!r}")
        if dataset.id != stored_id:
            raise ValueError("its values do not match its id")
    return dataset


@lru_cache(maxsize=8)
def _split(folder: Path, dataset: Dataset) -> Split:
    with storage.reading(f"The split {folder.name}", "Delete the runs on it and train them again."):
        return read_split(folder, dataset, f"The split {folder.name}")


@dataclass(frozen=True)
class Store:
    home: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held while checking and then changing what the workspace holds."""
        with storage.writing(self.home), FileLock(self.home / ".lock", is_singleton=True):
            for folder in (self.home, self.home / "datasets", self.home / "splits", self.home / "runs"):
                storage.sweep(folder)
            yield

    def dataset_folder(self, name: str) -> Path:
        # Named by a hash, so that no name can point outside, or clash on a file system that ignores case.
        return self.home / "datasets" / hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]

    def split_folder(self, split_id: str) -> Path:
        return self.home / "splits" / split_id

    def run_folder(self, run_id: str) -> Path:
        return self.home / "runs" / run_id

    def cache_folder(self, owner_id: str) -> Path:
        """For what can be worked out again from a run or a dataset."""
        return self.home / "cache" / owner_id

    def log_file(self, owner: str) -> Path:
        """A run's log, or the worker's. It lies apart, so that it outlasts a job that failed."""
        return self.home / "logs" / f"{owner}.log"

    def _summary(self, folder: Path, what: str) -> dict[str, Any]:
        with storage.reading(what, f"Remove {folder} and import it again."):
            record = storage.read_record(folder / "dataset.json", what)
            if self.dataset_folder(record["name"]) != folder or not is_id(record["id"]):
                raise ValueError("its name or id was changed")
            return record

    def dataset_summaries(self, problems: list[str] | None = None) -> list[dict[str, Any]]:
        found = []
        for folder in storage.entries(self.home / "datasets"):
            try:
                found.append(self._summary(folder, "A dataset"))
            except PoicoreError as error:
                if problems is not None:
                    problems.append(str(error))
        return sorted(found, key=lambda summary: summary["name"])

    def dataset_summary(self, name: str) -> dict[str, Any]:
        if not self.dataset_folder(name).exists():
            names = some_of(summary["name"] for summary in self.dataset_summaries())
            advice = f"The workspace has {names}." if names else "Import one first."
            raise PoicoreError(f"There is no dataset called {name!r}. {advice}")
        return self._summary(self.dataset_folder(name), f"The dataset {name!r}")

    def dataset(self, name: str) -> Dataset:
        return _dataset(self.dataset_folder(name), name, self.dataset_summary(name)["id"])

    def names_of(self, dataset_id: str) -> list[str]:
        """The same values may have been imported under several names."""
        return [summary["name"] for summary in self.dataset_summaries() if summary["id"] == dataset_id]

    def dataset_by_id(self, dataset_id: str, name: str) -> Dataset:
        names = self.names_of(dataset_id)
        if not names:
            raise PoicoreError(f"The dataset {name!r} has been deleted. Import it again.")
        return self.dataset(name if name in names else names[0])

    def require_free(self, name: str) -> None:
        check_name(name)
        if self.dataset_folder(name).exists():
            raise PoicoreError(f"The name {name!r} is already taken. Choose another, or delete that dataset first.")

    def add_dataset(self, dataset: Dataset, dropped_rows: pd.DataFrame | None = None) -> None:
        with self.locked():
            self.require_free(dataset.name)
            with storage.staged(self.dataset_folder(dataset.name), folder=True) as folder:
                write_dataset(dataset, folder)
                if dropped_rows is not None and len(dropped_rows):
                    dropped_rows.to_parquet(folder / "dropped.parquet", index=False)

    def dropped_rows(self, name: str) -> pd.DataFrame:
        path = self.dataset_folder(name) / "dropped.parquet"
        with storage.reading(f"The dataset {name!r}", _DATASET_REMEDY):
            return pd.read_parquet(path) if path.exists() else pd.DataFrame(columns=["file", "line", "reason", "row"])

    def split(self, split_id: str, dataset: Dataset) -> Split:
        if split_id not in self.split_ids(dataset.id):
            raise PoicoreError(f"{dataset.name!r} has no split {split_id!r}. `poicore list` shows each run's split.")
        return _split(self.split_folder(split_id), dataset)

    def split_ids(self, dataset_id: str) -> list[str]:
        def belongs(folder: Path) -> bool:
            try:
                return storage.read_record(folder / "split.json", "A split")["dataset"] == dataset_id
            except (OSError, ValueError, KeyError, PoicoreError):
                return False

        return [folder.name for folder in storage.entries(self.home / "splits") if belongs(folder)]

    def add_split(self, split: Split) -> None:
        with self.locked():
            if not self.names_of(split.dataset.id):
                raise PoicoreError(f"The dataset {split.dataset.name!r} is not in this workspace. Import it again.")
            if split.id not in self.split_ids(split.dataset.id):
                storage.remove(self.split_folder(split.id))
                with storage.staged(self.split_folder(split.id), folder=True) as folder:
                    write_split(split, folder)

    def add_run(self, record: RunRecord, split: Split, fill: Callable[[Path], None]) -> None:
        with self.locked():
            self.add_split(split)
            with storage.staged(self.run_folder(record.id), folder=True) as folder:
                fill(folder)
                storage.write_record(folder / "run.json", record.model_dump())

    def require_run(self, run_id: str) -> Path:
        if not is_id(run_id) or not self.run_folder(run_id).exists():
            raise PoicoreError(f"There is no run {run_id!r}. It may have been deleted; `poicore list` shows the runs.")
        return self.run_folder(run_id)

    def run_record(self, run_id: str) -> RunRecord:
        with reading_run(run_id):
            record = RunRecord(**storage.read_record(self.require_run(run_id) / "run.json", f"Run {run_id}"))
            if record.id != run_id:
                raise ValueError("its id was changed")
            return record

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

    def dependents(self, name: str) -> list[RunRecord]:
        """The runs that would have no dataset if this one went."""
        dataset_id = self.dataset_summary(name)["id"]
        alone = self.names_of(dataset_id) == [name]
        return [record for record in self.run_records() if alone and record.dataset_id == dataset_id]

    def delete_run(self, run_id: str) -> None:
        with self.locked():
            storage.remove(self.require_run(run_id))
            storage.remove(self.cache_folder(run_id))
            storage.remove(self.log_file(run_id))

    def delete_dataset(self, name: str) -> None:
        with self.locked():
            dataset_id = self.dataset_summary(name)["id"]
            for record in self.dependents(name):
                self.delete_run(record.id)
            if self.names_of(dataset_id) == [name]:
                for folder in (*map(self.split_folder, self.split_ids(dataset_id)), self.cache_folder(dataset_id)):
                    storage.remove(folder)
            storage.remove(self.dataset_folder(name))


def reading_run(run_id: str) -> Any:
    return storage.reading(f"Run {run_id}", "Delete it, then train or load it again.")
