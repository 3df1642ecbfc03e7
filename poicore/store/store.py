"""The store: adding, reading, repairing and deleting datasets, splits and runs, each as a whole."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from poicore import storage
from poicore.data.dataset import DATASET_FILES, Dataset, id_of_tables, read_dataset, write_dataset
from poicore.data.protocols import Protocol
from poicore.data.split import SPLIT_FILES, Split, read_split, write_split
from poicore.errors import Damaged, PoicoreError, Unsound, some_of
from poicore.store.folders import DATASET_REMEDY, Folders, is_id
from poicore.store.migrations.tables import split_with_id
from poicore.store.records import RunRecord

_LONGEST_NAME = 80
_DROPPED = "dropped.parquet"


def _is_short_line(words: str) -> bool:
    return words.isprintable() and words == words.strip() and 0 < len(words) <= _LONGEST_NAME


def check_name(name: str) -> None:
    """Refuse a dataset's name that could be taken for a path."""
    if not _is_short_line(name) or not name.strip(".") or re.search(r"[/\\]", name):
        raise PoicoreError(
            f"{name!r} cannot name a dataset. Use 1 to {_LONGEST_NAME} characters, with no slash and no space at "
            "either end."
        )


def check_label(label: str) -> None:
    """Refuse a run's label that cannot be shown. A slash is allowed, since a run is stored under its id."""
    if not _is_short_line(label):
        raise PoicoreError(
            f"{label!r} cannot name a run. Use 1 to {_LONGEST_NAME} printable characters, with no space at either end."
        )


def _checked_dataset(folder: Path, name: str, stored_id: str) -> Dataset:
    with storage.reading(f"The dataset {name!r}", DATASET_REMEDY):
        storage.verify(folder, *DATASET_FILES)
        dataset = read_dataset(folder, f"The dataset {name!r}")
        if dataset.id != stored_id:
            raise Unsound("its values do not match its id")
    return dataset


def _checked_split(folder: Path, dataset: Dataset) -> Split:
    with storage.reading(f"The split {folder.name}", "Name its protocol instead, and it is made again."):
        split = read_split(folder, dataset, f"The split {folder.name}")
        storage.verify(folder, *SPLIT_FILES)
        return split


_dataset, _split = lru_cache(maxsize=4)(_checked_dataset), lru_cache(maxsize=8)(_checked_split)


def on_split(split: Split) -> dict[str, Any]:
    """The fields by which a record names its split."""
    dataset = {"dataset": split.dataset.name, "dataset_id": split.dataset.id}
    return dataset | {"split": split.id, "protocol": split.protocol.model_dump()}


def remade_split(dataset: Dataset, protocol: dict[str, Any], split_id: str) -> Split:
    """The split that a record names, whether or not it is stored."""
    return split_with_id(Split.of(dataset, Protocol(**protocol)), split_id)


def put(folder: Path, fill: Callable[[Path], None]) -> None:
    """Write a folder's files, with their checksums. Over a damaged folder, its other files stay."""
    if not folder.exists():
        with storage.staged(folder, folder=True) as new:
            fill(new)
            storage.seal(new)
        return
    with storage.scratch_for(folder, folder=True) as new:
        fill(new)
        storage.seal(new)
        for file in sorted(new.iterdir(), key=lambda file: file.name == storage.CHECKSUMS):
            with storage.staged(folder / file.name) as mended:
                file.replace(mended)


class Store(Folders):
    def dataset_id(self, name: str) -> str | None:
        """A dataset's id. That of a damaged one is recovered from its tables or its runs, if possible."""
        with suppress(Damaged):
            return self.dataset_summary(name)["id"]
        with suppress(Damaged), storage.reading(name):
            return id_of_tables(self.dataset_folder(name))
        ids = {record.dataset_id for record in self.run_records() if record.dataset == name and not record.model_only}
        return next((each for each in ids if not self.names_of(each)), None)

    def check_dataset(self, name: str) -> None:
        """Read a dataset again from its files, and refuse it if it is damaged."""
        _checked_dataset(self.dataset_folder(name), name, self.dataset_summary(name)["id"])

    def can_repair(self, name: str, dataset_id: str | None = None) -> bool:
        """Whether a damaged dataset has this name, and is not known to have had other values."""
        try:
            if self.dataset_folder(name).exists():
                self.check_dataset(name)
        except Damaged:
            return dataset_id is None or self.dataset_id(name) in (None, dataset_id)
        return False

    def dataset(self, name: str) -> Dataset:
        return _dataset(self.dataset_folder(name), name, self.dataset_summary(name)["id"])

    def dataset_by_id(self, dataset_id: str, stored_name: str) -> Dataset:
        name = self.name_of(dataset_id, stored_name)
        if not self.dataset_folder(name).exists() or self.dataset_summary(name)["id"] != dataset_id:
            raise PoicoreError(f"The dataset {name!r} has been deleted. Import it again.")
        return self.dataset(name)

    def require_free(self, name: str, dataset_id: str | None = None) -> None:
        check_name(name)
        if self.dataset_folder(name).exists() and not self.can_repair(name, dataset_id):
            raise PoicoreError(f"The name {name!r} is already taken. Choose another, or delete that dataset first.")

    def add_dataset(self, dataset: Dataset, dropped_rows: pd.DataFrame | None = None) -> None:
        def fill(folder: Path) -> None:
            write_dataset(dataset, folder)
            if dropped_rows is not None and len(dropped_rows):
                dropped_rows.to_parquet(folder / _DROPPED, index=False)

        with self.locked():
            self.require_free(dataset.name, dataset.id)
            put(self.dataset_folder(dataset.name), fill)

    def has_dropped_rows(self, name: str) -> bool:
        return (self.dataset_folder(name) / _DROPPED).exists()

    def dropped_rows(self, name: str) -> pd.DataFrame:
        path = self.dataset_folder(name) / _DROPPED
        with storage.reading(f"The list of rows that {name!r} dropped", "Import the file under another name for one."):
            storage.verify(path.parent, _DROPPED)
            return pd.read_parquet(path) if path.exists() else pd.DataFrame(columns=["file", "line", "reason", "row"])

    def split(self, split_id: str, dataset: Dataset) -> Split:
        """A stored split. A damaged one is made again from its dataset."""
        fault: PoicoreError | None = None
        if is_id(split_id) and self._split_record(split_id).get("dataset") == dataset.id:
            try:
                return _split(self.split_folder(split_id), dataset)
            except Damaged as error:
                fault = error
        protocols = [record.protocol for record in self.run_records() if record.split == split_id][:1]
        for protocol in protocols + ([self._split_record(split_id).get("protocol", {})] if fault else []):
            with suppress(PoicoreError, TypeError):
                if (split := remade_split(dataset, protocol, split_id)).id == split_id:
                    # A workspace that cannot be written to still opens.
                    with suppress(PoicoreError):
                        self.add_split(split)
                    return split
        known = some_of(self.split_ids(dataset.id)) or "none"
        raise fault or PoicoreError(f"{dataset.name!r} has no split {split_id!r}. Its stored splits are: {known}.")

    def _split_record(self, split_id: str) -> dict[str, Any]:
        with suppress(Damaged), storage.reading("A split"):
            return storage.read_record(self.split_folder(split_id) / "split.json", f"The split {split_id}")
        return {}

    def split_ids(self, dataset_id: str) -> list[str]:
        ids = []
        for folder in storage.entries(self.home / "splits"):
            with suppress(PoicoreError):
                if self._split_record(folder.name).get("dataset") == dataset_id:
                    ids.append(folder.name)
        return ids

    def add_split(self, split: Split) -> None:
        """Store a split, unless an intact copy is there."""
        with self.locked():
            if not self.names_of(split.dataset.id):
                self.dataset_by_id(split.dataset.id, split.dataset.name)
            with suppress(Damaged):
                if _checked_split(self.split_folder(split.id), split.dataset).has_parts_of(split):
                    return
            put(self.split_folder(split.id), partial(write_split, split))

    def repair_split(self, split: Split) -> None:
        """Write a split that is held in memory again, if its files are damaged."""
        try:
            _checked_split(self.split_folder(split.id), split.dataset)
        except Damaged:
            self.add_split(split)

    def add_run(self, record: RunRecord, split: Split, fill: Callable[[Path], None]) -> None:
        def fill_with_record(folder: Path) -> None:
            fill(folder)
            storage.write_record(folder / "run.json", record.model_dump())
            # The winner of a search carries that search from its job.
            if (search := self.job_folder(record.id) / storage.SEARCH_FILE).exists():
                shutil.copyfile(search, folder / storage.SEARCH_FILE)

        with self.locked():
            self.add_split(split)
            put(self.run_folder(record.id), fill_with_record)

    def id_if_only_name(self, name: str) -> str | None:
        """The dataset's id, unless its values are here under another name too."""
        dataset_id = self.dataset_id(name)
        return dataset_id if dataset_id and set(self.names_of(dataset_id)) <= {name} else None

    def dependents(self, name: str) -> list[RunRecord]:
        """The runs that would have no dataset if this one were deleted."""
        dataset_id = self.id_if_only_name(name)
        return [record for record in self.run_records() if record.dataset_id == dataset_id and not record.model_only]

    def delete_run(self, run_id: str) -> None:
        """Delete a run or, if it is unfinished, its job."""
        with self.locked():
            storage.remove(self.job_folder(run_id) if self.is_unfinished(run_id) else self.require_run(run_id))
            storage.remove(self.cache_folder(run_id))
            storage.remove(self.log_file(run_id))

    def delete_dataset(self, name: str) -> None:
        with self.locked():
            dataset_id, records = self.id_if_only_name(name), self.dependents(name)
            for record in records:
                self.delete_run(record.id)
            if dataset_id:
                splits = {*self.split_ids(dataset_id), *(record.split for record in records)}
                for folder in (*map(self.split_folder, splits), self.cache_folder(dataset_id)):
                    storage.remove(folder)
            storage.remove(self.dataset_folder(name))
