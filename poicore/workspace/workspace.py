"""The Python interface to a workspace."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import pandas as pd

from poicore import storage
from poicore.data.dataset import Dataset
from poicore.data.demo import demo_dataset
from poicore.data.protocols import Protocol, parts_ignored
from poicore.data.reading.importer import read_checkins
from poicore.data.reading.options import Clock, DateOrder, PointOrder, ReadOptions
from poicore.data.reading.roles import OUT_OF_MEMORY
from poicore.data.reading.sources import Source, as_sources
from poicore.data.split import Split
from poicore.errors import PoicoreError, advising_on_memory
from poicore.training.progress import Listener
from poicore.workspace import archive, exchange, importing, jobs
from poicore.workspace.run import Run
from poicore.workspace.store import Store, default_home, is_id

Data = Dataset | Split | str


class Workspace:
    """A folder of datasets and runs: `home`, else POICORE_HOME, else the user's data folder."""

    def __init__(self, home: str | Path | None = None) -> None:
        self.home = Path(home or default_home()).expanduser().resolve()
        self._store = Store(self.home)

    def __repr__(self) -> str:
        return f"Workspace({str(self.home)!r})"

    def import_checkins(
        self,
        files: Source | Sequence[Source],
        name: str,
        *,
        pois: Source | None = None,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        clock: Clock | None = None,
        member: str | None = None,
        encoding: str | None = None,
        point_order: PointOrder | None = None,
    ) -> Dataset:
        """Read paths, open files or data frames as one dataset. Its `report` says what was assumed and dropped."""
        self._store.require_free(name)
        options = ReadOptions(dict(columns or {}), date_order, clock, member, encoding, point_order)
        imported = read_checkins(as_sources(files), name, pois, options)
        with advising_on_memory(OUT_OF_MEMORY):
            self._store.add_dataset(imported.dataset, imported.dropped_rows)
        return imported.dataset

    def demo(self, name: str = "demo", seed: int = 0) -> Dataset:
        """The simulated city, added to the workspace unless it is there."""
        dataset = demo_dataset(name, seed)
        with self._store.locked():
            if name not in self._store.names_of(dataset.id) or self._store.can_repair(name):
                self._store.add_dataset(dataset)
        return dataset

    def datasets(self) -> list[str]:
        return [summary["name"] for summary in self._store.dataset_summaries()]

    def dataset(self, name: str) -> Dataset:
        return self._store.dataset(name)

    def dropped_rows(self, name: str) -> pd.DataFrame:
        """The rows that a dataset's import left out: file, line, reason, row."""
        self._store.dataset_summary(name)
        return self._store.dropped_rows(name)

    def delete_dataset(self, name: str) -> None:
        """Delete a dataset with its splits, runs and unfinished runs."""
        unfinished = jobs.dependent_jobs(self._store, name)
        self._store.delete_dataset(name)
        for job in unfinished:
            job.discard()

    def split(self, data: Data, protocol: Protocol | str | None = None, *, id: str | None = None) -> Split:
        """A dataset under a protocol, by default `chronological`, or its stored split with this `id`."""
        if protocol is not None and (isinstance(data, Split) or id is not None):
            raise PoicoreError("A split already has its protocol. Give the split or the protocol, not both.")
        if isinstance(data, Split):
            return data
        dataset = self.dataset(data) if isinstance(data, str) else data
        if id is not None:
            return self._store.split(id, dataset)
        if protocol is None and (note := parts_ignored(dataset, "To use them, pass protocol='given'.")):
            warnings.warn(note, stacklevel=2)
        return Split.of(dataset, protocol if isinstance(protocol, Protocol) else Protocol(protocol or "chronological"))

    def train(
        self,
        data: Data,
        model: str,
        protocol: Protocol | str | None = None,
        *,
        seed: int = 0,
        device: str = "auto",
        preset: str | None = None,
        progress: Listener | None = None,
        **settings: Any,
    ) -> Run:
        """Train a model, rank all POIs for every test target, and store the run."""
        from poicore.workspace import fitting

        split = self.split(data, protocol)
        request = fitting.make_request(split, model, settings, preset, seed, device)
        return jobs.train_now(self._store, request, split, progress)

    def resume(self, run: str, *, progress: Listener | None = None) -> Run:
        """Go on with an interrupted or cancelled run from its last finished epoch."""
        return jobs.Job.find(self._store, run).resume(progress)

    def evaluate(
        self, run: Run | str, *, device: str = "auto", progress: Listener | None = None, **settings: Any
    ) -> Run:
        """A new run with the same weights, scored under settings that need no retraining."""
        from poicore.workspace import fitting

        return fitting.evaluate(self._store, self.run(run), settings, device, progress)

    def runs(self, data: Data | None = None) -> list[Run]:
        """The readable runs, oldest first: all, or those on a dataset or a split."""
        records = self._store.run_records()
        if isinstance(data, Split):
            records = [record for record in records if record.split == data.id]
        elif data is not None:
            dataset_id = self._store.dataset_summary(data)["id"] if isinstance(data, str) else data.id
            records = [record for record in records if record.dataset_id == dataset_id]
        return [Run(self._store, record) for record in records]

    def run(self, run: Run | str) -> Run:
        return Run(self._store, self._store.run_record(run if isinstance(run, str) else run.id))

    def delete_run(self, run: Run | str) -> None:
        """Delete a run, whether it is finished, unfinished or damaged."""
        run_id, store = run if isinstance(run, str) else run.id, self._store
        if is_id(run_id) and store.job_folder(run_id).exists() and not store.run_folder(run_id).exists():
            return jobs.delete(store, run_id)
        self._store.delete_run(run_id)

    def export(self, runs: Run | str | Sequence[Run | str], file: str | Path | IO[bytes]) -> None:
        """Write runs to one file. It holds their check-ins too."""
        chosen = [self.run(run) for run in ([runs] if isinstance(runs, Run | str) else runs)]
        if not isinstance(file, str | Path):
            return archive.export(self._store, chosen, file)
        with storage.staged(Path(file)) as scratch, scratch.open("wb") as target:
            archive.export(self._store, chosen, target)

    def load(self, file: str | Path | IO[bytes]) -> list[Run]:
        """Add an exported file's runs. Loading it twice changes nothing, but to repair a damaged copy."""
        source = Path(file) if isinstance(file, str) else file
        if isinstance(source, Path) and not source.is_file():
            raise PoicoreError(f"There is no file {source}. Check the path.")
        return [
            self.run(run) for run in archive.load(self._store, source, Path(str(getattr(source, "name", "given"))).name)
        ]

    def export_split(self, data: Data, folder: str | Path, protocol: Protocol | str | None = None) -> Split:
        """Write a split's parts and targets as CSV, for a model in any code."""
        split = self.split(data, protocol)
        exchange.export_split(self._store, split, Path(folder))
        return split

    def import_predictions(
        self,
        data: Data,
        file: Source,
        model: str,
        protocol: Protocol | str | None = None,
        *,
        seed: int = 0,
        uses_target_time: bool = False,
        replace: bool = False,
    ) -> Run:
        """Make a run, labelled `model`, from a table of user, step, rank and poi.

        It stands in tables in place of an earlier import of the same label and seed. With `replace`, that is deleted.
        """
        split = self.split(data, protocol)
        earlier = importing.namesakes(self._store, split, model, seed, uses_target_time)
        run = importing.import_predictions(self._store, split, file, model, seed, uses_target_time)
        if replace:
            for record in earlier:
                self.delete_run(record.id)
        elif earlier:
            kept = "It is kept, but tables now show this one. To delete it, import with the option replace."
            warnings.warn(f"{importing.already_imported(earlier)} {kept}", stacklevel=2)
        return run
