"""Who trains a queued job: a background worker, a command and its helpers, or Slurm."""

import os
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from poicore import storage
from poicore.errors import PoicoreError
from poicore.jobs import background, cluster
from poicore.jobs.job import Job, all_jobs
from poicore.jobs.placement import Placement
from poicore.models.registry import FILES_SETTING, models_in_named_files, use_model
from poicore.store import locks
from poicore.store.folders import Folders
from poicore.store.records import Request
from poicore.training.progress import Listener

LOOK_EVERY_S = 0.2


def require_code_elsewhere(requests: Sequence[Request], given: Sequence[str] = ()) -> None:
    """`given` are the names of the models whose files go along."""
    if strangers := {each.model for each in requests if each.source} - {*models_in_named_files(), *given}:
        raise PoicoreError(
            f"A job runs in another process, which would not have the code of {min(strangers)}. Call train, or "
            f"name its file in {FILES_SETTING}."
        )


@contextmanager
def as_a_command(folders: Folders, placement: Placement) -> Iterator[Placement]:
    """Jobs with the placement that this gives wait for this process, and no longer than it lives."""
    lock = folders.command_lock(command := secrets.token_hex(6))
    try:
        with locks.holding(lock):
            try:
                yield placement.model_copy(update={"command": command})
            finally:
                for job in all_jobs(folders):
                    if job.placement.command == command and job.status().state == "queued":
                        job.note("interrupted") if job.checkpoint.exists() else job.discard()
    finally:
        with suppress(OSError):
            lock.unlink()


def enqueue(folders: Folders, requests: Sequence[Request], placement: Placement | None = None) -> list[Job]:
    """Jobs that go on when this process has ended."""
    placement = placement or Placement()
    require_code_elsewhere(requests)
    if placement.slurm:
        with as_a_command(folders, placement) as own:
            cluster.submit(queued := [Job.create(folders, request, "queued", own) for request in requests], own)
        return queued
    slots = min(placement.slots, len(requests))
    queued = [Job.create(folders, request, "queued", Placement(at_once=slots)) for request in requests]
    for slot in range(slots):
        _start_worker(folders, slot)
    return queued


def requeue(job: Job) -> None:
    placement = Placement(**job.placement.model_dump(include={"at_once", "device", "slurm"}))
    if placement.slurm:
        cluster.require_slurm()
        with as_a_command(job.store, placement) as own:
            job.queue_again(own)
            cluster.submit([job], own)
    else:
        job.queue_again(placement)
        wake_workers(job)


def _slot_file(folders: Folders, kind: str, slot: int) -> Path:
    return folders.home / "jobs" / f".{kind}{slot or ''}"


def _start_worker(folders: Folders, slot: int) -> None:
    _slot_file(folders, "woken", slot).touch()
    background.start(work, folders.home, slot)


def wake_workers(job: Job) -> None:
    """For a queued job whose background workers may have been killed."""
    placement = job.placement
    for slot in range(0 if placement.command else placement.slots):
        woken = _slot_file(job.store, "woken", slot)
        with suppress(FileNotFoundError):
            if time.time() - woken.stat().st_mtime < background.STARTS_WITHIN_S:
                continue
        if not locks.is_held(_slot_file(job.store, "queue", slot)):
            _start_worker(job.store, slot)


def train_next(
    folders: Folders, slot: int, command: str | None, stuck: set[str], listener: Listener | None = None
) -> bool:
    """Train the oldest job that waits for this slot of this command, if there is one.

    One that is still queued afterwards, as on a full disk, goes into `stuck` and is passed over from then on.
    """

    def waits(job: Job) -> bool:
        placement = job.placement
        is_ours = placement.command == command and slot < placement.slots and job.id not in stuck
        return is_ours and job.status().state == "queued"

    job = None
    # A job's status holds the cause of its failure, and its log the traceback.
    with suppress(Exception), ExitStack() as held:
        with locks.holding(folders.home / "jobs" / ".choosing.lock"):
            if not (job := next(filter(waits, all_jobs(folders)), None)):
                return False
            held.enter_context(job.held())
            job.note("running")
        job.train(listener, slot=slot)
    if job and job.status().state == "queued":
        stuck.add(job.id)
    return job is not None


def work(home: Path, slot: str = "0") -> None:
    """A background worker. Each slot has one at a time, and it ends when nothing waits."""
    folders, stuck = Folders(home), set[str]()
    with locks.holding(_slot_file(folders, "queue", int(slot))):
        storage.remove(_slot_file(folders, "woken", int(slot)))
        while train_next(folders, int(slot), None, stuck):
            pass


def help_command(home: Path, slot: str, command: str, *model_files: str) -> None:
    """A command's helper. It ends with the command, and a job that it was training can be resumed."""
    folders, stuck = Folders(home), set[str]()

    def end_with_the_command() -> None:
        while locks.is_held(folders.command_lock(command)):
            time.sleep(LOOK_EVERY_S)
        os._exit(0)

    threading.Thread(target=end_with_the_command, daemon=True).start()
    # This takes seconds, in which another slot may be free to take a job.
    import poicore.runs.fitting  # noqa: F401

    for file in model_files:
        use_model(file)
    while True:
        if not train_next(folders, int(slot), command, stuck):
            time.sleep(LOOK_EVERY_S)
