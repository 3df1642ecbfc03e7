"""Training that can be queued, watched, cancelled and resumed from any process. A finished job is a run."""

import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from poicore import storage
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import Damaged, Diverged, Leak, Part, PoicoreError, Remedy, in_python, worded
from poicore.training.progress import Listener, Progress
from poicore.workspace import background, locks, logs
from poicore.workspace.records import Request, versions
from poicore.workspace.run import Run
from poicore.workspace.store import Store, is_id

State = Literal["queued", "running", "interrupted", "cancelled", "failed"]
_CHECKPOINT = "checkpoint.safetensors"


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

    store: Store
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

    @classmethod
    def create(cls, store: Store, request: Request, state: State) -> "Job":
        job = cls(store, request)
        with storage.staged(job.folder, folder=True) as folder:
            storage.write_record(folder / "job.json", request.model_dump())
            storage.write_record(folder / "status.json", asdict(Status(state, Progress("Starting", 0.0))))
        return job

    @classmethod
    def find(cls, store: Store, job_id: str) -> "Job":
        path = store.job_folder(job_id) / "job.json"
        if is_id(job_id) and store.run_folder(job_id).exists() and not path.exists():
            raise PoicoreError(f"Run {job_id} has finished, so there is nothing to resume.")
        if not is_id(job_id) or not path.exists():
            unknown = f"There is no unfinished run {job_id!r}. To see those that can be resumed, "
            raise PoicoreError(unknown, Remedy("action", "unfinished"), ".")
        with storage.reading(f"The unfinished run {job_id}", "Delete it, and train again."):
            return cls(store, Request(**storage.read_record(path, f"Job {job_id}")))

    def status(self) -> Status:
        """Its `state`, `progress` and `error`."""
        status = Status("interrupted", Progress("Stopped", 0.0))
        with suppress(Damaged), storage.reading("A job's status"):
            record = storage.read_record(self.folder / "status.json", f"Job {self.id}")
            # Early jobs kept the cause as text.
            cause = record.get("cause", [record.get("error", "")])
            parts = tuple(part if isinstance(part, str) else Remedy(**part) for part in cause)
            status = Status(record["state"], Progress(**record["progress"]), parts)
        if self.store.run_folder(self.id).exists():
            return replace(status, state="running")  # It has finished, and its folder is on its way out.
        if status.state == "running" and not locks.is_held(self.folder / "lock"):
            return replace(status, state="interrupted")
        return status

    @property
    def was_deleted(self) -> bool:
        return not (self.folder / "job.json").exists()

    def _note(self, state: State, progress: Progress | None = None, cause: tuple[Part, ...] = ()) -> None:
        if not self.was_deleted:
            status = Status(state, progress or self.status().progress, cause)
            storage.write_record(self.folder / "status.json", asdict(status))

    def cancel(self) -> None:
        """Stop it. Its finished epochs are kept."""
        with suppress(FileNotFoundError):
            (self.folder / "cancel").touch()
        if self.status().state == "queued":
            self._note("cancelled")

    def requeue(self) -> None:
        """Have a stopped job go on in the background."""
        (self.folder / "cancel").unlink(missing_ok=True)
        if self.status().state != "running":
            self._note("queued")
            wake_worker(self.store)

    def wake_worker(self) -> None:
        """For a queued job whose worker may have been killed."""
        wake_worker(self.store)

    def discard(self) -> None:
        """Stop it, and delete it."""
        delete(self.store, self.id)

    def resume(self, listener: Listener | None = None) -> Run:
        (self.folder / "cancel").unlink(missing_ok=True)
        return self.run(listener)

    def run(self, listener: Listener | None = None, split: Split | None = None) -> Run:
        """Train here and now, from the last finished epoch."""
        busy = f"Run {self.id} is training in another process. Wait for it, or cancel it."
        with locks.holding(self.folder / "lock", if_taken=busy), logs.logging_to(self.log_file) as log:
            try:
                log.info("Starting %s, with %s", self.request.model_dump_json(), versions())
                run = self._train(listener, split, log)
                log.info("Finished: %s", run.metrics)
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
                    self._note("cancelled" if cancelled else "failed", cause=logs.cause_of(error, self.log_file))
                raise
        storage.remove(self.folder)
        return run

    def _train(self, listener: Listener | None, split: Split | None, log: logging.Logger) -> Run:
        if self.store.run_folder(self.id).exists():
            return Run(self.store, self.store.run_record(self.id))

        curves = self.status().progress.curves

        def report(progress: Progress) -> None:
            nonlocal curves
            for epoch in progress.curves[len(curves) :]:
                log.info(", ".join(f"{name} {value:.5g}" for name, value in epoch.items()))
            curves = progress.curves
            if (self.folder / "cancel").exists() or self.was_deleted:
                cancelled = f"Run {self.id} was cancelled. To go on with it, "
                raise Cancelled(cancelled, Remedy("action", "resume", self.id), ".")
            # Windows refuses to replace a file that a page is reading, and that is no reason to stop.
            with suppress(PoicoreError):
                self._note("running", progress)
            if listener:
                listener(progress)

        report(Progress("Preparing", 0.0, curves=curves))
        from poicore.workspace import applying, fitting

        dataset = self.store.dataset_by_id(self.request.dataset_id, self.request.dataset)
        split = split or Split.of(dataset, Protocol(**self.request.protocol))
        if self.request.trained_on:
            return applying.apply(self.store, self.request, split, report)
        return fitting.train(self.store, self.request, split, report, self.folder / _CHECKPOINT)


def delete(store: Store, job_id: str) -> None:
    """An unfinished run, even a damaged one. If it is training, it stops."""
    with suppress(OSError):
        (store.job_folder(job_id) / "cancel").touch()
    storage.remove(store.job_folder(job_id))
    storage.remove(store.log_file(job_id))


def all_jobs(store: Store, damaged: dict[str, str] | None = None) -> list[Job]:
    """The readable jobs, oldest first. The others' ids and faults go into `damaged`."""
    jobs = []
    for folder in storage.entries(store.home / "jobs"):
        try:
            jobs.append(Job.find(store, folder.name))
        except PoicoreError as error:
            if damaged is not None and (folder / "job.json").exists() and not store.run_folder(folder.name).exists():
                damaged[folder.name] = str(error)
    return sorted((job for job in jobs if not store.run_folder(job.id).exists()), key=lambda job: job.request.created)


def dependent_runs(store: Store, dataset: str) -> list[str]:
    """A name for each run, finished or not, that would go if the dataset were deleted."""
    named = [f"{record.full_title} ({record.id})" for record in store.dependents(dataset)]
    return named + [f"{job.request.title} ({job.id}, unfinished)" for job in dependent_jobs(store, dataset)]


def dependent_jobs(store: Store, dataset: str) -> list[Job]:
    dataset_id = store.goes_with(dataset)
    return [job for job in all_jobs(store) if job.request.dataset_id == dataset_id]


def train_now(store: Store, request: Request, split: Split, listener: Listener | None = None) -> Run:
    """Train in this process. A kill, or a fault after the first epoch, leaves a job to resume."""
    job = Job.create(store, request, "running")
    try:
        return job.run(listener, split)
    except Exception as error:
        if isinstance(error, Cancelled):
            raise
        if isinstance(error, Diverged | Leak) or not (job.folder / _CHECKPOINT).exists():
            storage.remove(job.folder)
        elif isinstance(error, PoicoreError):
            kept = " The finished epochs are kept. To go on from them, "
            raise PoicoreError(*error.parts, kept, Remedy("action", "resume", job.id), ".") from error
        raise


def enqueue(store: Store, requests: list[Request]) -> list[Job]:
    queued = [Job.create(store, request, "queued") for request in requests]
    if queued:
        _start_worker(store)
    return queued


def _start_worker(store: Store) -> None:
    (store.home / "jobs" / ".woken").touch()
    background.start(work, store.home)


def wake_worker(store: Store) -> None:
    """Start a worker, unless one is at work or on its way."""
    woken = store.home / "jobs" / ".woken"
    on_its_way = woken.exists() and time.time() - woken.stat().st_mtime < background.STARTS_WITHIN_S
    if not on_its_way and not locks.is_held(store.home / "jobs" / ".queue"):
        _start_worker(store)


def work(home: Path) -> None:
    """Train the queued jobs, oldest first. One worker has the queue at a time."""
    store = Store(home)
    with locks.holding(store.home / "jobs" / ".queue"):
        (store.home / "jobs" / ".woken").unlink(missing_ok=True)
        stuck: set[str] = set()
        while queued := [job for job in all_jobs(store) if job.status().state == "queued" and job.id not in stuck]:
            # The job's status holds the cause, and its log the traceback.
            with suppress(Exception):
                queued[0].run()
            if queued[0].status().state == "queued":
                stuck.add(queued[0].id)
