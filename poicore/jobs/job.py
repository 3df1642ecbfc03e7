"""Training that can be queued, watched, cancelled and resumed from any process. A finished job is a run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from poicore import storage
from poicore.errors import Damaged, Diverged, Leak, Part, PoicoreError, Remedy, in_python, worded
from poicore.jobs import logs, slurm
from poicore.jobs.placement import Placement
from poicore.store import locks, migrations
from poicore.store.folders import Folders, is_id
from poicore.store.records import Request, TrialRequest, versions
from poicore.training.progress import Listener, Progress

if TYPE_CHECKING:
    from poicore.data.split import Split
    from poicore.runs.run import Run
    from poicore.store.store import Store

State = Literal["queued", "running", "interrupted", "cancelled", "failed"]


class Cancelled(PoicoreError):
    pass


@dataclass(frozen=True)
class Status:
    state: State
    progress: Progress
    cause: tuple[Part, ...] = ()
    """Of a failure, as a refusal's parts."""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def error(self) -> str:
        return worded(self.cause, in_python)


@dataclass(frozen=True)
class Job:
    """A run that is queued, training or stopped."""

    store: Folders
    request: Request

    @property
    def id(self) -> str:
        """That of the run that it will become."""
        return self.request.id

    @property
    def folder(self) -> Path:
        return self.store.job_folder(self.id)

    @property
    def log_file(self) -> Path:
        return self.store.log_file(self.id)

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def placement(self) -> Placement:
        with suppress(Damaged), storage.reading("A job's placement"):
            return Placement(**storage.read_record(self.folder / "placement.json", f"Job {self.id}"))
        return Placement()

    @property
    def slurm_log(self) -> Path | None:
        """What its task printed, a crash included."""
        return self.store.slurm_folder / f"{task}_0_log.out" if (task := self.placement.task) else None

    @property
    def has_finished(self) -> bool:
        if self.request.is_trial:
            return self.store.trial_file(self.request.split, self.id).exists()
        return self.store.run_folder(self.id).exists()

    @classmethod
    def create(cls, store: Folders, request: Request, state: State, placement: Placement | None = None) -> "Job":
        job = cls(store, request)
        with storage.staged(job.folder, folder=True) as folder:
            storage.write_record(folder / "job.json", request.model_dump())
            storage.write_record(folder / "status.json", asdict(Status(state, Progress("Starting", 0.0))))
            if placement:
                storage.write_record(folder / "placement.json", placement.model_dump())
        return job

    @classmethod
    def find(cls, store: Folders, job_id: str) -> "Job":
        path = store.job_folder(job_id) / "job.json"
        if is_id(job_id) and store.run_folder(job_id).exists() and not path.exists():
            raise PoicoreError(f"Run {job_id} has finished, so there is nothing to resume or cancel.")
        if not is_id(job_id) or not path.exists():
            unknown = f"There is no unfinished run {job_id!r}. To see those that can be resumed, "
            raise PoicoreError(unknown, Remedy("action", "unfinished"), ".")
        with storage.reading(f"The unfinished run {job_id}", "Delete it, and train again."):
            record = storage.read_record(path, f"Job {job_id}")
            return cls(store, (TrialRequest if "trial" in record else Request)(**migrations.request(record)))

    def _noted(self) -> Status:
        with suppress(Damaged), storage.reading("A job's status"):
            record = storage.read_record(self.folder / "status.json", f"Job {self.id}")
            # Early jobs kept the cause as text.
            cause = record.get("cause", [record.get("error", "")])
            parts = tuple(part if isinstance(part, str) else Remedy(**part) for part in cause)
            return Status(record["state"], Progress(**record["progress"]), parts)
        return Status("interrupted", Progress("Stopped", 0.0))

    def status(self) -> Status:
        """Its `state`, `progress` and `error`."""
        status = self._noted()
        is_training = status.state == "running" and locks.is_held(self.folder / "lock")
        if is_training or self.has_finished:
            return replace(status, state="running")  # If it has finished, its folder is on its way out.
        if not status.is_active:
            return status
        if (self.folder / "cancel").exists():
            return replace(status, state="cancelled")
        return replace(status, state="queued" if self._will_be_taken(status) else "interrupted")

    def _will_be_taken(self, status: Status) -> bool:
        placement = self.placement
        if placement.task and (dropped := slurm.has_dropped(placement.task, placement.submitted)) is not None:
            # A task that Slurm killed and then requeued had no time to say so.
            return not dropped
        return status.state == "queued" and (
            not placement.command or locks.is_held(self.store.command_lock(placement.command))
        )

    @property
    def was_deleted(self) -> bool:
        return not (self.folder / "job.json").exists()

    def note(self, state: State, progress: Progress | None = None, cause: tuple[Part, ...] = ()) -> None:
        if not self.was_deleted:
            status = Status(state, progress or self._noted().progress, cause)
            storage.write_record(self.folder / "status.json", asdict(status))

    def place(self, placement: Placement) -> None:
        if not self.was_deleted:
            storage.write_record(self.folder / "placement.json", placement.model_dump())

    def cancel(self) -> None:
        """Stop it, and its Slurm task if it has one. Its finished epochs are kept."""
        task = self.placement.task if self.status().is_active else None
        with suppress(FileNotFoundError):
            (self.folder / "cancel").touch()
        if task:
            slurm.cancel(task)

    def queue_again(self, placement: Placement) -> None:
        """For a job that is not training."""
        self.place(placement)
        self.note("queued")
        (self.folder / "cancel").unlink(missing_ok=True)

    def requeue(self) -> None:
        """Have a stopped job go on in the background, or on Slurm if it was there."""
        from poicore.jobs import scheduling

        if self.status().state == "running":
            (self.folder / "cancel").unlink(missing_ok=True)
        elif not self.status().is_active:
            scheduling.requeue(self)

    def discard(self) -> None:
        """Stop it, and delete it."""
        delete(self.store, self.id)

    @property
    def how_to_go_on(self) -> tuple[Part, ...]:
        way = "start the same tuning again" if self.request.is_trial else Remedy("action", "resume", self.id)
        return "To go on with it, ", way, "."

    def resume(self, listener: Listener | None = None, device: str | None = None) -> "Run":
        if self.request.is_trial:
            raise PoicoreError(f"{self.id} is a trial, and will be no run. ", *self.how_to_go_on)
        with self.held():
            if (task := self.placement.task) and self._noted().is_active:
                slurm.cancel(task)
            self.place(Placement(device=device or self.placement.device))
            (self.folder / "cancel").unlink(missing_ok=True)
            self.train(listener)
        return self.as_run()

    def run(self, listener: Listener | None = None, split: "Split | None" = None) -> None:
        with self.held():
            self.train(listener, split)

    def as_run(self) -> "Run":
        """Once it has finished."""
        from poicore.runs.run import Run
        from poicore.store.store import Store

        return Run(Store(self.store.home), self.store.run_record(self.id))

    @contextmanager
    def held(self) -> Iterator[None]:
        """No other process trains it meanwhile."""
        busy = f"Run {self.id} is training in another process. Wait for it, or cancel it."
        with locks.holding(self.folder / "lock", if_taken=busy):
            yield
        if self.has_finished:
            storage.remove(self.folder)
            if self.request.is_trial:
                storage.remove(self.log_file)

    def train(self, listener: Listener | None = None, split: "Split | None" = None, slot: int | None = None) -> None:
        """Here and now, from the last finished epoch, while it is held. A `slot` has a share of the machine."""
        with logs.logging_to(self.log_file) as log:
            try:
                log.info("Starting %s, with %s", self.request.model_dump_json(), versions())
                if not self.has_finished:
                    log.info("Finished: %s", self._fit(self._reporter(listener, log), split, slot))
            except Exception as error:
                if self.was_deleted:
                    # A checkpoint that was being written may have brought the folder back.
                    with suppress(PoicoreError):
                        delete(self.store, self.id)
                    raise Cancelled(f"Run {self.id} was deleted before it finished. Train it again.") from None
                cancelled = isinstance(error, Cancelled)
                log.log(logging.INFO if cancelled else logging.ERROR, "Stopped: %s", error, exc_info=not cancelled)
                error.add_note(f"The log of run {self.id} is {self.log_file}.")
                # A full disk may refuse this note too. The job then shows as interrupted.
                with suppress(PoicoreError):
                    if isinstance(error, Diverged | Leak):
                        storage.remove(self.checkpoint)
                    self.note("cancelled" if cancelled else "failed", cause=logs.cause_of(error, self.log_file))
                raise

    def _reporter(self, listener: Listener | None, log: logging.Logger) -> Listener:
        curves = self._noted().progress.curves

        def report(progress: Progress) -> None:
            nonlocal curves
            for epoch in progress.curves[len(curves) :]:
                log.info(", ".join(f"{name} {value:.5g}" for name, value in epoch.items()))
            curves = progress.curves
            if (self.folder / "cancel").exists() or self.was_deleted:
                raise Cancelled(f"Run {self.id} was cancelled. ", *self.how_to_go_on)
            # Windows refuses to replace a file that a page is reading, and that is no reason to stop.
            with suppress(PoicoreError):
                self.note("running", progress)
            if listener:
                listener(progress)

        return report

    def _fit(self, report: Listener, split: "Split | None", slot: int | None) -> object:
        """Gives its result, for the log."""
        from poicore.store.store import Store, remade_split

        store, request, placement = Store(self.store.home), self.request, self.placement
        report(Progress("Preparing", 0.0, curves=self._noted().progress.curves))
        from poicore.runs import applying, fitting
        from poicore.training import devices
        from poicore.tuning import trials

        dataset = store.dataset_by_id(request.dataset_id, request.dataset)
        split = split or remade_split(dataset, request.protocol, request.split)
        device = placement.device_in_job(request.device)
        with devices.share(device, slot or 0, 1 if slot is None else placement.slots) as own:
            request = request.model_copy(update={"device": own})
            if isinstance(request, TrialRequest):
                return trials.train(store, request, split, report, self.checkpoint)
            if request.trained_on:
                return applying.apply(store, request, split, report, self.checkpoint).metrics
            return fitting.train(store, request, split, report, self.checkpoint).metrics


def cancel_all(jobs: list[Job]) -> list[Job]:
    """Those that are active. The latest goes first, so that none starts in the place of one that has just stopped."""
    active = [job for job in reversed(jobs) if job.status().is_active]
    for job in active:
        job.cancel()
    return active


def delete(store: Folders, job_id: str) -> None:
    """An unfinished run, even a damaged one. If it is training, it stops."""
    with suppress(OSError, PoicoreError):
        Job.find(store, job_id).cancel()
    storage.remove(store.job_folder(job_id))
    storage.remove(store.log_file(job_id))


def all_jobs(store: Folders, damaged: dict[str, str] | None = None) -> list[Job]:
    """The readable jobs, oldest first. The others' ids and faults go into `damaged`."""
    jobs = []
    for folder in storage.entries(store.home / "jobs"):
        try:
            jobs.append(Job.find(store, folder.name))
        except PoicoreError as error:
            if damaged is not None and (folder / "job.json").exists() and not store.run_folder(folder.name).exists():
                damaged[folder.name] = str(error)
    return sorted((job for job in jobs if not job.has_finished), key=lambda job: job.request.created)


def dependent_runs(store: "Store", dataset: str) -> list[str]:
    """A name for each run, finished or not, that would go if the dataset were deleted."""
    named = [f"{record.full_title} ({record.id})" for record in store.dependents(dataset)]
    return named + [f"{job.request.title} ({job.id}, unfinished)" for job in dependent_jobs(store, dataset)]


def dependent_jobs(store: "Store", dataset: str) -> list[Job]:
    dataset_id = store.goes_with(dataset)
    return [job for job in all_jobs(store) if job.request.dataset_id == dataset_id]


def train_now(store: Folders, request: Request, split: "Split", listener: Listener | None = None) -> "Run":
    """Train in this process. A kill, or a fault after the first epoch, leaves a job to resume."""
    Placement().checked_device(request.device)
    job = Job.create(store, request, "running")
    try:
        job.run(listener, split)
        return job.as_run()
    except Exception as error:
        if isinstance(error, Cancelled):
            raise
        if isinstance(error, Diverged | Leak) or not job.checkpoint.exists():
            storage.remove(job.folder)
        elif isinstance(error, PoicoreError):
            kept = " The finished epochs are kept. To go on from them, "
            raise PoicoreError(*error.parts, kept, Remedy("action", "resume", job.id), ".") from error
        raise
