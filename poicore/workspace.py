"""The Python interface to a workspace."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pandas as pd

from poicore import storage, threads
from poicore.data.dataset import Dataset
from poicore.data.demo import demo_dataset
from poicore.data.matching import match_pois
from poicore.data.protocols import Protocol
from poicore.data.reading.importer import build_dataset
from poicore.data.reading.options import Clock, DateOrder, PointOrder, ReadOptions
from poicore.data.reading.roles import OUT_OF_MEMORY, Tables, open_tables
from poicore.data.reading.sources import Source, as_sources
from poicore.data.split import Split
from poicore.errors import PoicoreError, advising_on_memory
from poicore.exchange import archive, predictions, split_export
from poicore.jobs import runner, scheduling
from poicore.jobs.job import Job, all_jobs, delete, dependent_jobs, dependent_runs, train_now
from poicore.jobs.placement import Placement, Where
from poicore.jobs.problems import Problem, problems_in
from poicore.models.registry import ModelChoice, model_class, name_of
from poicore.runs import baselines
from poicore.runs.run import Run, Runs
from poicore.store import bookmarks
from poicore.store.bookmarks import Bookmark
from poicore.store.folders import home_folder, is_id
from poicore.store.records import Fit, Missing, Request, UnknownPois
from poicore.store.store import Store
from poicore.training.progress import Listener

if TYPE_CHECKING:
    from poicore.training.trainer import Trainer

Data = Dataset | Split | str
Models = Sequence[str] | Mapping[str, Mapping[str, Any]]


def with_settings(models: Models) -> Mapping[str, Mapping[str, Any]]:
    names = [models] if isinstance(models, str) else models
    return names if isinstance(names, Mapping) else {name: {} for name in names}


def _request(
    split: Split,
    model: ModelChoice,
    settings: dict[str, Any],
    preset: str | None,
    seed: int,
    device: str,
    label: str | None,
) -> Request:
    from poicore.runs.fitting import make_request

    # A model may have had a setting of this name before runs had labels.
    if label is not None and "label" in model_class(name_of(model)).config_class.model_fields:
        settings, label = settings | {"label": label}, None
    return make_request(split, model, settings, preset, seed, device, label=label)


class Workspace:
    """A folder of datasets and runs: `home`, else POICORE_HOME, else the user's data folder."""

    def __init__(self, home: str | Path | None = None) -> None:
        self.home = home_folder(home)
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
        shift_hours: float = 0,
    ) -> Dataset:
        """Read `files` (paths, open files or data frames) as one dataset called `name`. Its `report` says what was
        assumed and dropped.

        `pois` is a separate table of places, and `columns` maps fields to headers. `date_order`, `clock`,
        `point_order`, `encoding` and `member` (of an archive or a workbook) settle what a file leaves open.
        `shift_hours` is added to every time.
        """
        self._store.require_free(name)
        options = ReadOptions(dict(columns or {}), date_order, clock, member, encoding, point_order, shift_hours)
        return self.import_tables(open_tables(as_sources(files), pois, options), name, options)

    def import_tables(self, tables: Tables, name: str, options: ReadOptions) -> Dataset:
        """The second half of `import_checkins`, for files that were opened to look at their columns."""
        self._store.require_free(name)
        imported = build_dataset(tables, name, options)
        with advising_on_memory(OUT_OF_MEMORY):
            self._store.add_dataset(imported.dataset, imported.dropped_rows)
        return imported.dataset

    def demo(self, name: str = "demo", seed: int = 0) -> Dataset:
        """The simulated city of this `seed`, added to the workspace under `name` unless it is there."""
        dataset = demo_dataset(name, seed)
        with self._store.locked():
            if name not in self._store.names_of(dataset.id) or self._store.can_repair(name):
                self._store.add_dataset(dataset)
        return dataset

    def datasets(self) -> list[str]:
        """The datasets' names."""
        return [summary["name"] for summary in self._store.dataset_summaries()]

    def dataset_summaries(self) -> list[dict[str, Any]]:
        """Each dataset's `summary`, without reading its check-ins."""
        return self._store.dataset_summaries()

    def problems(self) -> list[Problem]:
        """The datasets, runs and jobs that are too damaged to list."""
        return problems_in(self._store)

    def dataset(self, name: str) -> Dataset:
        """The dataset called `name`."""
        return self._store.dataset(name)

    def dropped_rows(self, name: str) -> pd.DataFrame:
        """The rows that the import of the dataset `name` left out: file, line, reason, row."""
        self._store.dataset_summary(name)
        return self._store.dropped_rows(name)

    def dependent_runs(self, name: str) -> list[str]:
        """A title for each run, finished or not, that would go if the dataset `name` were deleted."""
        return dependent_runs(self._store, name)

    def delete_dataset(self, name: str) -> None:
        """Delete the dataset `name`, with its splits, runs and unfinished runs."""
        unfinished = dependent_jobs(self._store, name)
        self._store.delete_dataset(name)
        for job in unfinished:
            job.discard()

    def split(self, data: Data, protocol: Protocol | str | None = None, *, id: str | None = None) -> Split:
        """`data`, a dataset or its name, under a `protocol`, or its stored split with this `id`.

        The default is `given` for a dataset that came with its own training and test sets, and else `chronological`.
        """
        if protocol is not None and (isinstance(data, Split) or id is not None):
            raise PoicoreError("A split already has its protocol. Give the split or the protocol, not both.")
        if isinstance(data, Split):
            return data
        dataset = self.dataset(data) if isinstance(data, str) else data
        if id is not None:
            return self._store.split(id, dataset)
        return Split.of(dataset, protocol if isinstance(protocol, Protocol) else Protocol(protocol))

    def train(
        self,
        data: Data,
        model: ModelChoice,
        protocol: Protocol | str | None = None,
        *,
        seed: int = 0,
        device: str = "auto",
        preset: str | None = None,
        progress: Listener | None = None,
        label: str | None = None,
        **settings: Any,
    ) -> Run:
        """Train a `model` on `data` under a `protocol`, rank all POIs for every test target, and store the run.

        The model is a name, a class or FILE.py:CLASS, and `settings` are its own, on top of any `preset`. `seed` fixes
        its randomness, `device` is auto, cpu or cuda:N, `progress` is called as it goes, and `label` names the run.
        """
        split = self.split(data, protocol)
        return train_now(self._store, _request(split, model, settings, preset, seed, device, label), split, progress)

    def trainer(
        self,
        data: Data,
        model: ModelChoice,
        protocol: Protocol | str | None = None,
        *,
        seed: int = 0,
        device: str = "auto",
        preset: str | None = None,
        progress: Listener | None = None,
        label: str | None = None,
        **settings: Any,
    ) -> "Trainer":
        """For fitting that stops at validation. Nothing is stored, and no test target is ranked, until `test`.

        `data`, `model`, `protocol`, `seed`, `device`, `preset`, `progress`, `label` and `settings` are as for `train`.
        """
        from poicore.runs import fitting

        split = self.split(data, protocol)
        return fitting.RequestTrainer(_request(split, model, settings, preset, seed, device, label), split, progress)

    def test(self, trainer: "Trainer") -> Run:
        """Rank the test targets with the best epoch so far of a `trainer`, and store the run."""
        from poicore.runs import fitting

        if not isinstance(trainer, fitting.RequestTrainer) or not (trainer.curves or trainer.is_done):
            raise PoicoreError("There is nothing to test. Get a trainer from workspace.trainer, and train an epoch.")
        with threads.sharing_cores():
            return trainer.store_as_run(self._store, Request(**trainer.request.model_dump(exclude={"id", "created"})))

    def resume(self, run: str, *, progress: Listener | None = None, device: str | None = None) -> Run:
        """Go on here with an interrupted or cancelled `run` from its last finished epoch, perhaps on another `device`.

        `progress` is as for `train`.
        """
        return Job.find(self._store, run).resume(progress, device)

    def evaluate(
        self, run: Run | str, *, device: str = "auto", progress: Listener | None = None, **settings: Any
    ) -> Run:
        """A new run with the weights of `run`, scored under `settings` that need no retraining.

        `device` and `progress` are as for `train`.
        """
        from poicore.runs import applying

        return applying.evaluate(self._store, self.run(run), settings, device, progress)

    def apply(
        self,
        run: Run | str,
        data: Data,
        protocol: Protocol | str | None = None,
        *,
        fit: Fit = "embeddings",
        same_users: bool | None = None,
        device: str = "auto",
        progress: Listener | None = None,
    ) -> Run:
        """Score the model of a `run` on other `data` under a `protocol`, and store that as a run.

        `fit` says what is trained there: 'none', the 'embeddings' of new users, POIs, categories and cells, or 'all'.
        `same_users` says whether equal user ids are the same people. By default, they are only in the same dataset.
        `device` and `progress` are as for `train`.
        """
        from poicore.runs import applying

        split = self.split(data, protocol)
        request = applying.apply_request(self.run(run), split, fit, same_users, device)
        return train_now(self._store, request, split, progress)

    def applicable_runs(self, data: Dataset | str) -> dict[str, float]:
        """For each run from elsewhere that has a model, the share of the check-ins of `data` at POIs that it knows."""
        dataset, shares = self.dataset(data) if isinstance(data, str) else data, {}
        for run in self.runs():
            record = run.record
            if record.model_only or (record.is_trained_here and record.dataset_id != dataset.id):
                with suppress(PoicoreError):
                    is_known = match_pois(run.fitted.vocabulary.pois, dataset.pois) >= 0
                    shares[run.id] = float(is_known[dataset.poi].mean())
        return shares

    def grid(
        self,
        data: Data,
        models: Models,
        protocol: Protocol | str | None = None,
        *,
        seeds: Sequence[int] = (0,),
        vary: Mapping[str, Sequence[Any]] | None = None,
        preset: str | None = None,
        device: str = "auto",
        jobs: int | None = None,
        on: Where = "local",
        progress: Listener | None = None,
    ) -> Runs:
        """A run for each combination of `models`, `seeds` and values. Only those that are missing are trained.

        `models` are names, or map each name to its settings. `vary` maps settings to their values. `jobs` train at
        once, `on` this machine or a `Slurm` cluster. Failures are raised together, once the rest are stored. `data`,
        `protocol`, `preset`, `device` and `progress` are as for `train`.
        """
        split, settings, placement = self.split(data, protocol), with_settings(models), Placement.of(jobs, on)
        with runner.running(self._store, placement, settings) as running:
            from poicore.runs.grid import grid_requests

            requests = grid_requests(split, settings, seeds, vary, preset, placement.checked_device(device))
            outcome = running.finish(requests, progress)
        outcome.require_all()
        return outcome.runs

    def queue(
        self,
        data: Data,
        models: Models = (),
        protocol: Protocol | str | None = None,
        *,
        seeds: Sequence[int] = (0,),
        vary: Mapping[str, Sequence[Any]] | None = None,
        preset: str | None = None,
        device: str = "auto",
        jobs: int | None = None,
        on: Where = "local",
    ) -> list[Job]:
        """Train in the background each combination of `models`, `seeds` and values, and then any missing baseline.

        `data`, `protocol`, `vary`, `preset`, `device`, `jobs` and `on` are as for `grid`.
        """
        from poicore.runs.grid import grid_requests

        split, placement = self.split(data, protocol), Placement.of(jobs, on)
        requests = grid_requests(split, with_settings(models), seeds, vary, preset, placement.checked_device(device))
        return self.queue_requests(split, requests, placement)

    def queue_apply(
        self,
        run: Run | str,
        data: Data,
        protocol: Protocol | str | None = None,
        *,
        fit: Fit = "embeddings",
        same_users: bool | None = None,
        device: str = "auto",
    ) -> list[Job]:
        """`apply` in the background, with its `run`, `data`, `protocol`, `fit`, `same_users` and `device`, and then any
        missing baseline.
        """
        from poicore.runs.applying import apply_request

        split = self.split(data, protocol)
        return self.queue_requests(split, [apply_request(self.run(run), split, fit, same_users, device)])

    def queue_requests(self, split: Split, requests: list[Request], placement: Placement | None = None) -> list[Job]:
        from poicore.runs.grid import grid_requests

        waiting = [job.request for job in self.jobs() if job.status().is_active]
        coming = {each.model for each in requests + waiting if each.split == split.id and not each.trained_on}
        wanted: dict[str, Any] = {model: {} for model in self.missing_baselines(split) if model not in coming}
        queued = scheduling.enqueue(self._store, requests, placement)
        # Counting takes seconds, which is not worth a place in a cluster's queue.
        return queued + scheduling.enqueue(self._store, grid_requests(split, wanted, device="cpu"))

    def jobs(self) -> list[Job]:
        """The unfinished runs, oldest first."""
        return all_jobs(self._store)

    def log_file(self, run: Run | str) -> Path:
        """Where the log of a `run` or a job is."""
        return self._store.log_file(run if isinstance(run, str) else run.id)

    def missing_baselines(self, data: Data, protocol: Protocol | str | None = None) -> list[str]:
        """The baselines that `data` under a `protocol` still lacks."""
        split = self.split(data, protocol)
        return baselines.missing(split, self.runs(split))

    def runs(self, data: Data | None = None) -> Runs:
        """The readable runs, oldest first: those on `data`, a dataset or a split, or else all, with the models that
        came alone.
        """
        records = [record for record in self._store.run_records() if data is None or not record.model_only]
        if isinstance(data, Split):
            records = [record for record in records if record.split == data.id]
        elif data is not None:
            dataset_id = self._store.dataset_summary(data)["id"] if isinstance(data, str) else data.id
            records = [record for record in records if record.dataset_id == dataset_id]
        return Runs(Run(self._store, record) for record in records)

    def run(self, run: Run | str) -> Run:
        """The stored `run` of this id."""
        return Run(self._store, self._store.run_record(run if isinstance(run, str) else run.id))

    def delete_run(self, run: Run | str) -> None:
        """Delete a `run`, whether it is finished, unfinished or damaged."""
        run_id, store = run if isinstance(run, str) else run.id, self._store
        if is_id(run_id) and store.job_folder(run_id).exists() and not store.run_folder(run_id).exists():
            return delete(store, run_id)
        self._store.delete_run(run_id)

    def export(
        self, runs: Run | str | Sequence[Run | str], file: str | Path | IO[bytes], *, model_only: bool = False
    ) -> None:
        """Write `runs` to one `file`. It holds their check-ins too, unless `model_only`."""
        chosen = [self.run(run) for run in ([runs] if isinstance(runs, Run | str) else runs)]
        if not isinstance(file, str | Path):
            return archive.export(self._store, chosen, file, model_only)
        with storage.staged(Path(file)) as scratch, scratch.open("wb") as target:
            archive.export(self._store, chosen, target, model_only)

    def load(self, file: str | Path | IO[bytes]) -> Runs:
        """Add the runs of an exported `file`. Loading it twice changes nothing, but to repair a damaged copy."""
        source = Path(file) if isinstance(file, str) else file
        if isinstance(source, Path) and not source.is_file():
            raise PoicoreError(f"There is no file {source}. Check the path.")
        return Runs(map(self.run, archive.load(self._store, source, Path(str(getattr(source, "name", "given"))).name)))

    def bookmarks(self, split: Split) -> list[Bookmark]:
        """The cases that are kept on a `split`."""
        return bookmarks.bookmarks(self._store, split)

    def keep_bookmark(self, split: Split, bookmark: Bookmark) -> None:
        """Keep a `bookmark` on a `split`, in place of any of the same case and runs."""
        bookmarks.keep(self._store, split, bookmark)

    def forget_bookmark(self, split: Split, bookmark: Bookmark) -> None:
        """Remove a `bookmark` from a `split`."""
        bookmarks.forget(self._store, split, bookmark)

    def export_split(self, data: Data, folder: str | Path, protocol: Protocol | str | None = None) -> Split:
        """Write the parts and targets of `data` under a `protocol` to a `folder` as CSV, for a model in any code."""
        split = self.split(data, protocol)
        split_export.export_split(self._store, split, Path(folder))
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
        settings: Mapping[str, Any] | None = None,
        unknown_pois: UnknownPois = "refuse",
        visit_weights: Source | None = None,
        missing: Missing = "refuse",
    ) -> Run:
        """Make a run on `data` under a `protocol`, labelled `model`, from a `file` of user, step, rank and poi.

        `seed`, `settings` and `uses_target_time` say how they were made. `unknown_pois='skip'` counts an invented id as
        a wrong guess, and `visit_weights` is a table of user, step, visit_step and weight. The run stands in tables in
        place of an earlier import of the same label, settings and seed. With `replace`, that is deleted.

        A file that lacks some targets needs `missing`: 'miss' counts them as misses, and 'skip' leaves them out of
        every table, test and search that includes this run.
        """
        split = self.split(data, protocol)
        earlier = predictions.namesakes(self.runs(split), model, seed, uses_target_time, settings)
        options = (seed, uses_target_time, settings, unknown_pois, visit_weights, missing)
        run = predictions.import_predictions(self._store, split, file, model, *options)
        if replace:
            for record in earlier:
                self.delete_run(record.id)
        elif earlier:
            kept = "It is kept, but tables now show this one. To delete it, import with the option replace."
            warnings.warn(f"{predictions.already_imported(earlier)} {kept}", stacklevel=2)
        return run


def workspace_of(run: Run) -> Workspace:
    return Workspace(run.store.home)
