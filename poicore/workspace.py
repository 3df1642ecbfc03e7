"""The Python interface to a workspace."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pandas as pd

from poicore import storage
from poicore.data.dataset import Dataset
from poicore.data.demo import demo_dataset
from poicore.data.history_export import history_files, remove_outdated
from poicore.data.protocols import Protocol
from poicore.data.public import Checksum, public_dataset
from poicore.data.reading.importer import build_dataset
from poicore.data.reading.options import Clock, DateOrder, PointOrder, ReadOptions
from poicore.data.reading.region import Region
from poicore.data.reading.sources import Source, as_sources
from poicore.data.reading.tables import OUT_OF_MEMORY, Tables, open_tables
from poicore.data.split import Split
from poicore.errors import PoicoreError, Remedy, advising_on_memory
from poicore.exchange import archive, predictions, split_export
from poicore.jobs import submission
from poicore.jobs.job import Job, all_jobs, unfinished_jobs
from poicore.jobs.placement import Placement, Where
from poicore.jobs.problems import Problem, problems_in
from poicore.jobs.runner import running
from poicore.models.registry import ModelChoice, Models, with_settings
from poicore.runs import baselines, cases, integrity, provenance
from poicore.runs.dependents import Dependents
from poicore.runs.run import Run, Runs
from poicore.store import bookmarks, recipes
from poicore.store.bookmarks import Bookmark
from poicore.store.folders import home_folder
from poicore.store.origins import Fit, Missing, UnknownPois
from poicore.store.records import Request
from poicore.store.store import Store, check_name
from poicore.training.progress import Listener, Progress
from poicore.tuning.background import tuning_request
from poicore.tuning.tuning import searchers_for

if TYPE_CHECKING:
    from poicore.training.trainer import Trainer

Data = Dataset | Split | str


class Workspace:
    """A folder of datasets and runs: `home`, else POICORE_HOME, else the user's data folder."""

    def __init__(self, home: str | Path | None = None) -> None:
        self.home = home_folder(home)
        self.store = Store(self.home)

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
        region: str | Sequence[float] | None = None,
    ) -> Dataset:
        """Read `files` (paths, open files or data frames) as one dataset called `name`. Its `report` says what was
        assumed and dropped.

        `pois` is a separate table of POIs, and `columns` maps fields to headers. `date_order`, `clock`,
        `point_order`, `encoding` and `member` (of an archive or a workbook) settle what a file leaves open.
        `shift_hours` is added to every time. A `region` (west, south, east, north) keeps only the check-ins in it.
        """
        self.store.require_free(name)
        options = ReadOptions(
            dict(columns or {}), date_order, clock, member, encoding, point_order, shift_hours, region
        )
        return self.import_tables(open_tables(as_sources(files), pois, options), name, options)

    def import_tables(self, tables: Tables, name: str, options: ReadOptions) -> Dataset:
        """Import files that were already opened to look at their columns, as `import_checkins` does."""
        self.store.require_free(name)
        imported = build_dataset(tables, name, options)
        with advising_on_memory(OUT_OF_MEMORY):
            self.store.add_dataset(imported.dataset, imported.dropped_rows)
        return imported.dataset

    def download(
        self,
        name: str,
        *,
        as_name: str | None = None,
        region: str | Sequence[float] | None = None,
        checksum: Checksum = "require",
        progress: Listener | None = None,
    ) -> Dataset:
        """The public dataset `name`, downloaded and imported under that name or `as_name`, unless it is there.

        `region` is as for `import_checkins`. A file that is not the published one is refused, unless `checksum` is
        'ignore'. `progress` is as for `train`.
        """
        as_name = name if as_name is None else as_name
        if (dataset := self._downloaded(public_dataset(name).name, as_name, region)) is not None:
            return dataset
        return self.import_public(self.open_public(name, checksum, progress), name, as_name, region)

    def _downloaded(self, name: str, as_name: str, region: str | Sequence[float] | None) -> Dataset | None:
        """The dataset called `as_name`, if it is this cut of this public dataset. Any other is refused."""
        check_name(as_name)
        edges = None if region is None else list(Region.of(region))
        if as_name not in self.datasets() or self.store.can_repair(as_name):
            return None
        dataset = self.dataset(as_name)
        if (dataset.report.public, dataset.report.region) != (name, edges):
            held = "another region of it" if dataset.report.public == name else "check-ins from another source"
            taken = f"The name {as_name!r} is already taken, by {held}. Delete that dataset, or "
            raise PoicoreError(taken, Remedy("option", "as_name"), ".")
        return dataset

    def open_public(self, name: str, checksum: Checksum = "require", progress: Listener | None = None) -> Tables:
        """Download a public dataset and open it, to look at it before `import_public`."""
        from poicore.data.download import open_public

        def report(stage: str, fraction: float) -> None:
            if progress:
                progress(Progress(stage, fraction))

        return open_public(public_dataset(name), self.store.downloads_folder, checksum, report)

    def import_public(self, tables: Tables, name: str, as_name: str, region: str | Sequence[float] | None) -> Dataset:
        """Import the opened public dataset `name`, as `download` does."""
        if (dataset := self._downloaded(name, as_name, region)) is not None:
            return dataset
        publisher = public_dataset(name).publisher
        imported = build_dataset(tables, as_name, ReadOptions(clock=publisher.clock, region=region))
        report = replace(imported.dataset.report, public=name)
        dataset = replace(imported.dataset, report=report, citation=publisher.citation)
        with advising_on_memory(OUT_OF_MEMORY):
            self.store.add_dataset(dataset, imported.dropped_rows)
        return dataset

    def demo(self, name: str = "demo", seed: int = 0) -> Dataset:
        """The simulated city of this `seed`, added to the workspace under `name` unless it is there."""
        dataset = demo_dataset(name, seed)
        with self.store.locked():
            if name not in self.store.names_of(dataset.id) or self.store.can_repair(name):
                self.store.add_dataset(dataset)
        return dataset

    def datasets(self) -> list[str]:
        """The datasets' names."""
        return [summary["name"] for summary in self.store.dataset_summaries()]

    def dataset_summaries(self) -> list[dict[str, Any]]:
        """Each dataset's `summary`, without reading its check-ins."""
        return self.store.dataset_summaries()

    def problems(self) -> list[Problem]:
        """The datasets, runs and jobs that are too damaged to list."""
        return problems_in(self.store)

    def dataset(self, name: str) -> Dataset:
        """The dataset called `name`."""
        return self.store.dataset(name)

    def dropped_rows(self, name: str) -> pd.DataFrame:
        """The rows that the import of the dataset `name` left out: file, line, reason, row."""
        self.store.dataset_summary(name)
        return self.store.dropped_rows(name)

    def has_dropped_rows(self, name: str) -> bool:
        """Whether `dropped_rows` lists any. An export carries only their counts."""
        return self.store.has_dropped_rows(name)

    def _dependent_jobs(self, name: str) -> list[Job[Any]]:
        dataset_id = self.store.id_if_only_name(name)
        return [job for job in all_jobs(self.store) if job.request.dataset_id == dataset_id]

    def dependent_runs(self, name: str) -> list[str]:
        """A title for each run, finished or not, that would be deleted with the dataset `name`."""
        titles = [f"{record.full_title} ({record.id})" for record in self.store.dependents(name)]
        unfinished = (job for job in self._dependent_jobs(name) if job.status().state != "finished")
        return titles + [f"{job.request.full_title} ({job.id}, unfinished)" for job in unfinished]

    def delete_dataset(self, name: str) -> None:
        """Delete the dataset `name`, with its splits, runs and jobs."""
        jobs = self._dependent_jobs(name)
        self.store.delete_dataset(name)
        for job in jobs:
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
            return self.store.split(id, dataset)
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
        settings: Mapping[str, Any] | None = None,
        evaluate: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Run:
        """Train a `model` on `data` under a `protocol`, rank all POIs for every test target, and store a new run.

        The model is a name, a class or FILE.py:CLASS. Its hyperparameters are `keywords` or a mapping of `settings`, on
        top of any `preset`, and those in `evaluate` hold only in scoring. `seed` fixes the randomness, `device` is
        auto, cpu or cuda:N, `progress` is called as training goes on, and `label` names the run.
        """
        from poicore.runs.requests import make_request

        split = self.split(data, protocol)
        request = make_request(split, model, {**(settings or {}), **keywords}, preset, seed, device, evaluate, label)
        return submission.run_now(self.store, request, split, progress)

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
        settings: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> "Trainer":
        """A trainer that stops at validation. Nothing is stored, and no test target is ranked, until `test`.

        `data`, `model`, `protocol`, `seed`, `device`, `preset`, `progress`, `label`, `settings` and `keywords` are as
        for `train`.
        """
        from poicore.runs.requests import make_request
        from poicore.runs.trainer import RequestTrainer

        split = self.split(data, protocol)
        request = make_request(split, model, {**(settings or {}), **keywords}, preset, seed, device, label=label)
        return RequestTrainer(request, split, progress)

    def test(self, trainer: "Trainer") -> Run:
        """Rank the test targets with the best epoch so far of a `trainer`, and store the run."""
        from poicore.runs.trainer import RequestTrainer

        if not isinstance(trainer, RequestTrainer) or not (trainer.curves or trainer.is_done):
            raise PoicoreError("There is nothing to test. Get a trainer from workspace.trainer, and train an epoch.")
        return trainer.store_as_run(self.store, Request(**trainer.request.model_dump(exclude={"id", "created"})))

    def resume(self, run: str, *, progress: Listener | None = None, device: str | None = None) -> Run:
        """Continue an interrupted or cancelled `run` here, from its last finished epoch, perhaps on another `device`.

        `progress` is as for `train`.
        """
        Job.find(self.store, run).resume(progress, device)
        return self.run(run)

    def evaluate(
        self,
        run: Run | str,
        *,
        device: str = "auto",
        progress: Listener | None = None,
        settings: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> Run:
        """A new run with the weights of `run`, scored under hyperparameters that need no retraining.

        `device`, `progress`, `settings` and `keywords` are as for `train`.
        """
        from poicore.runs.reevaluation import reevaluation_request

        source = self.run(run)
        request = reevaluation_request(source, {**(settings or {}), **keywords}, device)
        return submission.run_now(self.store, request, source.split, progress)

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
        from poicore.runs.transfer import apply_request

        split = self.split(data, protocol)
        request = apply_request(self.run(run), split, fit, same_users, device)
        return submission.run_now(self.store, request, split, progress)

    def applicable_runs(self, data: Dataset | str) -> dict[str, float]:
        """For each run from elsewhere that has a model, the share of the check-ins of `data` at POIs that it knows."""
        return provenance.known_shares(self.runs(), self.dataset(data) if isinstance(data, str) else data)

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

        `models` are names, or map each name to its hyperparameters. `vary` maps hyperparameters to their values. `jobs`
        train at once, `on` this machine or a `Slurm` cluster. Failures are raised together as `Incomplete`, once the
        rest are stored. `data`, `protocol`, `preset`, `device` and `progress` are as for `train`.
        """
        split, placement = self.split(data, protocol), Placement.of(jobs, on)
        with running(self.store, placement, with_settings(models), progress) as runner:
            from poicore.runs.grid import grid_requests

            device = placement.checked_device(device)
            runs = runner.finish(grid_requests(split, with_settings(models), seeds, vary, preset, device))
        runner.outcome.require_all(runs)
        return runs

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
    ) -> list[Job[Any]]:
        """Train in the background each combination of `models`, `seeds` and values, and then any missing baseline.

        Each gets a job. A stored run's job is finished, an active job is left alone, and a stopped one continues.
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
    ) -> list[Job[Any]]:
        """`apply` in the background, with its `run`, `data`, `protocol`, `fit`, `same_users` and `device`, and then any
        missing baseline.
        """
        from poicore.runs.transfer import apply_request

        split = self.split(data, protocol)
        return self.queue_requests(split, [apply_request(self.run(run), split, fit, same_users, device)], Placement())

    def queue_tuning(
        self,
        data: Data,
        models: Models,
        protocol: Protocol | str | None = None,
        *,
        trials: int,
        seeds: Sequence[int] = (0,),
        preset: str | None = None,
        device: str = "auto",
        jobs: int | None = None,
        on: Where = "local",
    ) -> Job[Any]:
        """`poicore.tune` in the background. The job runs the trials, and ends by queueing the winners.

        `data`, `models`, `protocol`, `trials`, `seeds`, `preset`, `device`, `jobs` and `on` are as for `tune`.
        """
        split, placement = self.split(data, protocol), Placement.of(jobs, on)
        device = placement.checked_device(device)
        searchers = searchers_for(split, with_settings(models), trials, seeds, preset, device)
        return submission.enqueue(self.store, [tuning_request(searchers, trials, seeds, preset)], placement)[0]

    def queue_requests(self, split: Split, requests: list[Request], placement: Placement) -> list[Job[Any]]:
        queued = submission.enqueue(self.store, requests, placement)
        # Counting takes seconds, which is not worth a place in a cluster's queue.
        heuristics = submission.enqueue(self.store, baselines.requests_for(split, self.runs(split)), Placement())
        return list({job.id: job for job in (*queued, *heuristics)}.values())

    def jobs(self, finished_tunings: bool = False) -> list[Job[Any]]:
        """The jobs of unfinished runs, trials and tunings, oldest first, and perhaps the `finished_tunings`."""
        return all_jobs(self.store) if finished_tunings else unfinished_jobs(self.store)

    def cancel(self, runs: Sequence[str] | None = None) -> list[Job[Any]]:
        """Cancel the jobs of some unfinished `runs`, or all, and give those that were active."""
        jobs = self.jobs() if runs is None else [Job.find(self.store, run) for run in runs]
        # The latest goes first, so that none starts as another stops.
        active = [job for job in reversed(jobs) if job.status().is_active]
        for job in active:
            job.cancel()
        return active

    def log_file(self, run: Run | str) -> Path:
        """The path of the log of a `run` or a job."""
        return self.store.log_file(run if isinstance(run, str) else run.id)

    def missing_baselines(self, data: Data, protocol: Protocol | str | None = None) -> list[str]:
        """The heuristic baselines that `data` under a `protocol` still lacks."""
        split = self.split(data, protocol)
        return baselines.missing(split, self.runs(split))

    def runs(self, data: Data | None = None) -> Runs:
        """The readable runs, oldest first: those on `data`, a dataset or a split, or else all, with the models that
        came alone.
        """
        records = [record for record in self.store.run_records() if data is None or not record.model_only]
        if isinstance(data, Split):
            records = [record for record in records if record.split == data.id]
        elif data is not None:
            dataset_id = self.store.dataset_summary(data)["id"] if isinstance(data, str) else data.id
            records = [record for record in records if record.dataset_id == dataset_id]
        return Runs(Run(self.store, record) for record in records)

    def run(self, run: Run | str) -> Run:
        """The stored `run` of this id."""
        return Run(self.store, self.store.run_record(run if isinstance(run, str) else run.id))

    def delete_run(self, run: Run | str) -> None:
        """Delete a `run`, whether it is finished, unfinished or damaged."""
        run_id = run if isinstance(run, str) else run.id
        with suppress(PoicoreError):
            Job.find(self.store, run_id).cancel()
        self.store.delete_run(run_id)

    # A case that several runs are asked about, and the POIs that a visitor to them can choose.
    case = staticmethod(cases.case_of)
    known_pois = staticmethod(cases.known_pois_of)

    def check_run(self, run: Run) -> None:
        """Refuse a `run` whose files are damaged."""
        integrity.check_run(run)

    def export_notice(self, runs: Sequence[Run], model_only: bool = False) -> str:
        """What an export of these `runs` holds, for the user who is about to share it."""
        return archive.notice_for(runs, model_only)

    def export(
        self, runs: Run | str | Sequence[Run | str], file: str | Path | IO[bytes], *, model_only: bool = False
    ) -> None:
        """Write `runs` to one `file`. It holds their check-ins too, unless `model_only`."""
        chosen = [self.run(run) for run in ([runs] if isinstance(runs, Run | str) else runs)]
        if not isinstance(file, str | Path):
            return archive.export(self.store, chosen, file, model_only)
        with storage.staged(Path(file)) as scratch, scratch.open("wb") as target:
            archive.export(self.store, chosen, target, model_only)

    def load(self, file: str | Path | IO[bytes]) -> Runs:
        """Add the runs of an exported `file`. Loading it twice changes nothing, but to repair a damaged copy."""
        source = Path(file) if isinstance(file, str) else file
        if isinstance(source, Path) and not source.is_file():
            raise PoicoreError(f"There is no file {source}. Check the path.")
        return Runs(map(self.run, archive.load(self.store, source, Path(str(getattr(source, "name", "given"))).name)))

    def bookmarks(self, split: Split) -> list[Bookmark]:
        """The cases that are kept on a `split`."""
        return bookmarks.bookmarks(self.store, split)

    def keep_bookmark(self, split: Split, bookmark: Bookmark) -> None:
        """Keep a `bookmark` on a `split`, in place of any of the same case and runs."""
        bookmarks.keep(self.store, split, bookmark)

    def forget_bookmark(self, split: Split, bookmark: Bookmark) -> None:
        """Remove a `bookmark` from a `split`."""
        bookmarks.forget(self.store, split, bookmark)

    def kept_recipes(self) -> list[Path]:
        """The recipes of anonymous figures, the newest first."""
        return recipes.kept_recipes(self.home)

    def kept_recipe_path(self, stem: str, recipe: bytes) -> Path:
        """Where the `recipe` of an anonymous figure is kept, given the `stem` of the figure's file name."""
        return recipes.kept_recipe_path(self.home, stem, recipe)

    # The bookmarks and figure recipes that show some runs.
    dependents = staticmethod(Dependents.of)

    def export_split(
        self,
        data: Data,
        folder: str | Path,
        protocol: Protocol | str | None = None,
        *,
        histories: bool = False,
        history_limit: int | None = None,
        history_sets: Sequence[str] | None = None,
    ) -> Split:
        """Write the split of `data` under a `protocol` to a `folder` as CSV, for a model in any code.

        With `histories`, each target's history is also written as a line of JSON, for prompts. It keeps the latest
        `history_limit` check-ins: 100 by default, and all at 0. `history_sets` chooses the targets, from 'train',
        'validation' and the default, 'test'.
        """
        if not histories and (history_limit is not None or history_sets):
            raise PoicoreError("A history limit or set is given without the option histories. Add that option.")
        split = self.split(data, protocol)
        files = split_export.split_files(split)
        if histories:
            files |= history_files(split, history_limit, history_sets)
        self.store.add_split(split)
        storage.write_together(Path(folder), files)
        remove_outdated(Path(folder), split)
        return split

    def earlier_imports(
        self, split: Split, model: str, seed: int, uses_target_time: bool, settings: Mapping[str, Any] | None
    ) -> Runs:
        """The imported runs that a new import with these arguments would replace in tables."""
        key = predictions.import_request(split, model, seed, settings).identity, uses_target_time
        return Runs(run for run in self.runs(split) if (run.record.identity, run.record.uses_target_time) == key)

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
        missing: Missing | None = None,
        final: bool = False,
    ) -> Run:
        """Make a run on `data` under a `protocol`, labelled `model`, from a `file` of user, step, rank and poi.

        `seed`, `settings` and `uses_target_time` say how they were made. `unknown_pois='skip'` counts an invented id as
        a wrong prediction, and `visit_weights` is a table of user, step, visit_step and weight. In tables, the run
        replaces an earlier import of the same label, hyperparameters and seed. With `replace`, that is deleted, and a
        warning names the bookmarks and figure recipes that depend on it.

        A file that lacks some targets needs `missing`: 'miss' counts them as misses, and 'skip' leaves them out of
        every table, test and search that includes this run. On a split with a `test_sample`, the default is 'miss'.

        With `final`, each list is the model's whole answer. A ground truth that is not listed is then a miss, so
        every metric is exact.
        """
        split = self.split(data, protocol)
        earlier = self.earlier_imports(split, model, seed, uses_target_time, settings)
        request = predictions.import_request(split, model, seed, settings)
        options = (uses_target_time, unknown_pois, visit_weights, missing, final)
        run = predictions.import_predictions(self.store, split, request, file, *options)
        if replace:
            affected = Dependents.of(earlier).sentences()
            for each in earlier:
                self.delete_run(each)
            if affected:
                warnings.warn(" ".join([f"The new run of {model} is {run.id}.", *affected]), stacklevel=2)
        elif earlier:
            kept = "It is kept, but tables now show this one. To delete it, import with the option replace."
            warnings.warn(f"{model} with seed {seed} is already here, as run {earlier[-1].id}. {kept}", stacklevel=2)
        return run


def workspace_of(run: Run) -> Workspace:
    return Workspace(run.store.home)
