"""A job: work that can be queued, watched, cancelled and resumed from any process."""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from poicore import storage
from poicore.errors import Damaged, Diverged, Leak, Part, PoicoreError, Remedy, in_python, worded
from poicore.jobs import local, slurm
from poicore.jobs.placement import Placement
from poicore.jobs.requests import KINDS, AnyRequest, CacheRequest, TrialRequest, TuningRequest
from poicore.models.code import located
from poicore.models.registry import fixed_code, keep_code
from poicore.store import locks
from poicore.store.folders import Folders, is_id
from poicore.store.migrations import records as migrations
from poicore.store.records import Request, versions
from poicore.training.progress import Listener, Progress

State = Literal["queued", "running", "interrupted", "cancelled", "failed", "finished"]
RequestType = TypeVar("RequestType", bound=AnyRequest, covariant=True)
# For each kind of request, the function that takes its job and a listener. Naming them keeps PyTorch out of a listing.
_WORK = {
    "run": "poicore.jobs.training:make_run",
    "trial": "poicore.tuning.trial:run_trial",
    "tuning": "poicore.tuning.background:run_tuning",
    "cache": "poicore.jobs.cache:fill_cache",
}
_CODE = "code"


@contextmanager
def _logging_to(path: Path) -> Iterator[logging.Logger]:
    """A logger outside the program's own tree, so that jobs in two threads neither mix nor print."""
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        handler = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.Logger(f"poicore.job.{path.stem}", logging.INFO)
    log.addHandler(handler)
    with closing(handler):
        yield log


class Cancelled(PoicoreError):
    """A job was cancelled or deleted while it ran."""


@dataclass(frozen=True)
class Status:
    state: State
    progress: Progress
    cause: tuple[Part, ...] = ()
    """The cause of a failure, as the parts of a refusal."""

    @property
    def is_active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def error(self) -> str:
        return worded(self.cause, in_python)


@dataclass(frozen=True)
class Job(Generic[RequestType]):
    """A run, a trial or a tuning that is queued, running, stopped or finished."""

    store: Folders
    request: RequestType

    @classmethod
    def at(cls, store: Folders, folder: Path) -> "Job[Any]":
        with storage.reading(f"The unfinished run {folder.name}", "Delete it, and train again."):
            record = migrations.job_request(storage.read_record(folder / "job.json", f"Job {folder.name}"))
            if "dataset" in record:
                record["dataset"] = store.name_of(record["dataset_id"], record["dataset"])
            return Job(store, KINDS[record["kind"]](**record))

    @classmethod
    def find(cls, store: Folders, job_id: str) -> "Job[Any]":
        if is_id(job_id) and (store.job_folder(job_id) / "job.json").exists():
            return cls.at(store, store.job_folder(job_id))
        if is_id(job_id) and store.run_folder(job_id).exists():
            raise PoicoreError(f"Run {job_id} has finished, so there is nothing to resume or cancel.")
        unknown = f"There is no unfinished run {job_id!r}. To see those that can be resumed, "
        raise PoicoreError(unknown, Remedy("action", "unfinished"), ".")

    @property
    def id(self) -> str:
        """The job's id, which is also that of the run that it makes."""
        return self.request.id

    @property
    def folder(self) -> Path:
        if isinstance(self.request, CacheRequest):
            return self.store.cache_folder(self.request.owner) / self.id
        return self.store.job_folder(self.id)

    @property
    def result(self) -> Path:
        """What the job stores. Once that exists, the job is finished and its folder is removed."""
        if isinstance(self.request, CacheRequest):
            return self.store.cache_folder(self.request.owner) / self.request.file
        if isinstance(self.request, TrialRequest):
            return self.store.trial_file(self.request.split, self.id)
        return self.store.run_folder(self.id)

    @property
    def log_file(self) -> Path:
        return self.store.log_file(self.id)

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def exists(self) -> bool:
        return (self.folder / "job.json").exists()

    @property
    def placement(self) -> Placement:
        with suppress(Damaged), storage.reading("A job's placement"):
            return Placement(**storage.read_record(self.folder / "placement.json", f"Job {self.id}"))
        return Placement()

    @property
    def slurm_log(self) -> Path | None:
        """What the job's Slurm task printed, a crash included."""
        return self.store.slurm_folder / f"{task}_0_log.out" if (task := self.placement.task) else None

    @property
    def backend(self) -> ModuleType:
        """The module that starts the job. A tuning stays on this machine, and sends its trials to Slurm."""
        return slurm if self.placement.slurm and self.request.kind != "tuning" else local

    def noted_status(self) -> Status:
        """The status as it was last written, which a killed process cannot have corrected."""
        with suppress(Damaged), storage.reading("A job's status"):
            record = migrations.job_status(storage.read_record(self.folder / "status.json", f"Job {self.id}"))
            parts = tuple(part if isinstance(part, str) else Remedy(**part) for part in record["cause"])
            return Status(record["state"], Progress(**record["progress"]), parts)
        return Status("interrupted", Progress("Stopped", 0.0))

    def status(self) -> Status:
        """The job's `state`, `progress` and `error`."""
        status = self.noted_status()
        if status.state == "running" and locks.is_held(self.folder / "lock"):
            return status
        if self.result.exists():
            return Status("finished", Progress("Finished", 1.0))
        if not status.is_active:
            return status
        if (self.folder / "cancel").exists():
            return replace(status, state="cancelled")
        return replace(status, state="queued" if self.backend.will_run(self, status.state) else "interrupted")

    def note(self, state: State, progress: Progress | None = None, cause: tuple[Part, ...] = ()) -> None:
        if self.exists:
            status = Status(state, progress or self.noted_status().progress, cause)
            storage.write_record(self.folder / "status.json", asdict(status))

    def place(self, placement: Placement) -> None:
        if self.exists:
            storage.write_record(self.folder / "placement.json", placement.model_dump())

    def mark_queued(self, placement: Placement, state: State = "queued") -> None:
        """Create the job, or put a stopped one back in the queue. Its backend has yet to start it."""
        if self.exists:
            self.place(placement)
            self.note(state)
            self.withdraw_cancellation()
            return
        storage.remove(self.folder)
        with storage.staged(self.folder, folder=True) as folder:
            storage.write_record(folder / "job.json", {"kind": self.request.kind, **self.request.model_dump()})
            storage.write_record(folder / "status.json", asdict(Status(state, Progress("Starting", 0.0))))
            storage.write_record(folder / "placement.json", placement.model_dump())
            if isinstance(self.request, Request) and self.request.source:
                keep_code(self.request.model, self.request.code, folder / _CODE)
            for model in self.request.models if isinstance(self.request, TuningRequest) else []:
                keep_code(model, None, folder / _CODE)

    def cancel(self) -> None:
        """Stop the job, and its Slurm task if it has one. Its finished epochs are kept."""
        was_active = self.status().is_active
        with suppress(FileNotFoundError):
            (self.folder / "cancel").touch()
        if was_active:
            slurm.cancel(self)

    def withdraw_cancellation(self) -> None:
        (self.folder / "cancel").unlink(missing_ok=True)

    def requeue(self) -> None:
        """Continue a stopped job in the background, or on Slurm if it was there."""
        with self.store.locked():
            status = self.status()
            if status.is_active or status.state == "finished":
                return self.withdraw_cancellation()
            self.mark_queued(self.placement.renewed())
        self.backend.start([self])

    def wake(self) -> None:
        """Start the workers of a queued job again, if they were killed."""
        if self.backend is local and self.status().state == "queued":
            local.wake_workers(self)

    def discard(self) -> None:
        """Stop the job, and delete it."""
        if self.exists and not self.result.exists():
            self.cancel()
            storage.remove(self.folder)
            storage.remove(self.log_file)

    @property
    def how_to_continue(self) -> tuple[Part, ...]:
        is_run = self.request.kind == "run"
        return "To continue it, ", Remedy("action", "resume", self.id) if is_run else "start the same tuning again", "."

    def resume(self, listener: Listener | None = None, device: str | None = None) -> None:
        """Continue a run in this process, wherever it was before."""
        if self.request.kind != "run":
            raise PoicoreError(f"{self.id} is a {self.request.kind}, and not a run. ", *self.how_to_continue)
        with self.held():
            if self.noted_status().is_active:
                slurm.cancel(self)
            self.place(Placement(device=device or self.placement.device))
            self.withdraw_cancellation()
            self.execute(listener)

    def run(self, listener: Listener | None = None, waits: bool = False, **options: Any) -> None:
        with self.held(waits):
            self.execute(listener, **options)

    @contextmanager
    def held(self, waits: bool = False) -> Iterator[None]:
        """Keep other processes from running the job. If one is running it, this `waits` or else refuses."""
        busy = f"Run {self.id} is training in another process. Wait for it, or cancel it."
        with locks.holding(self.folder / "lock", if_taken=None if waits else busy):
            yield
        if self.result.exists():
            storage.remove(self.folder)
            if self.request.kind != "run":
                storage.remove(self.log_file)

    def execute(self, listener: Listener | None = None, **options: Any) -> None:
        """Do the work in this process, from its last checkpoint, while the job is held."""
        if self.result.exists():
            return
        with _logging_to(self.log_file) as log:
            try:
                log.info("Starting %s, with %s", self.request.model_dump_json(), versions())
                report = self._reporter(listener, log)
                report(Progress("Preparing", 0.0, curves=self.noted_status().progress.curves))
                with fixed_code(self.folder / _CODE):
                    log.info("Finished: %s", pkgutil.resolve_name(_WORK[self.request.kind])(self, report, **options))
            except Exception as error:
                self._note_failure(error, log)
                raise

    def _note_failure(self, error: Exception, log: logging.Logger) -> None:
        if not self.exists:
            # A checkpoint that was being written may have brought the folder back.
            with suppress(PoicoreError):
                storage.remove(self.folder)
            raise Cancelled(f"Run {self.id} was deleted before it finished. Train it again.") from None
        cancelled = isinstance(error, Cancelled)
        log.log(logging.INFO if cancelled else logging.ERROR, "Stopped: %s", error, exc_info=not cancelled)
        error.add_note(f"The log of run {self.id} is {self.log_file}.")
        bug = f"An unexpected error stopped it ({located(error)}). The traceback is in {self.log_file}."
        cause = error.parts if isinstance(error, PoicoreError) else (bug,)
        # A full disk may refuse this note too. The job then shows as interrupted.
        with suppress(PoicoreError):
            if isinstance(error, Diverged | Leak):
                storage.remove(self.checkpoint)
            self.note("cancelled" if cancelled else "failed", cause=cause)

    def _reporter(self, listener: Listener | None, log: logging.Logger) -> Listener:
        curves = self.noted_status().progress.curves

        def report(progress: Progress) -> None:
            nonlocal curves
            for epoch in progress.curves[len(curves) :]:
                log.info(", ".join(f"{name} {value:.5g}" for name, value in epoch.items()))
            curves = progress.curves
            if (self.folder / "cancel").exists() or not self.exists:
                raise Cancelled(f"Run {self.id} was cancelled. ", *self.how_to_continue)
            # Windows refuses to replace a file that a page is reading, and that is no reason to stop.
            with suppress(PoicoreError):
                self.note("running", progress)
            if listener:
                listener(progress)

        return report


def all_jobs(store: Folders, damaged: dict[str, str] | None = None) -> list[Job[Any]]:
    """The readable jobs that have stored no result, oldest first. The others' ids and faults go into `damaged`."""
    jobs = []
    for folder in storage.entries(store.home / "jobs"):
        try:
            jobs.append(Job.find(store, folder.name))
        except PoicoreError as error:
            if damaged is not None and (folder / "job.json").exists() and store.is_unfinished(folder.name):
                damaged[folder.name] = str(error)
    return sorted((job for job in jobs if not job.result.exists()), key=lambda job: job.request.created)


def unfinished_jobs(store: Folders) -> list[Job[Any]]:
    """Every job but the finished tunings, which are kept until the user has seen what they chose."""
    return [job for job in all_jobs(store) if job.noted_status().state != "finished"]
