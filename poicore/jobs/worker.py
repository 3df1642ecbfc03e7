"""The process that runs local jobs: `python -m poicore.jobs.worker HOME ROLE ARGUMENTS...`."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from poicore import storage
from poicore.jobs import local
from poicore.jobs.job import Job, all_jobs
from poicore.models.registry import use_files
from poicore.store import locks
from poicore.store.folders import Folders
from poicore.store.records import Request
from poicore.training.progress import Listener


def run_next(store: Folders, slot: int, command: str | None, stuck: set[str], listener: Listener | None = None) -> bool:
    """Run the oldest job that waits for this slot of this command's queue, and say whether there was one.

    A job that is still queued afterwards, as on a full disk, goes into `stuck` and is passed over from then on.
    """

    def waits(job: Job[Any]) -> bool:
        placement = job.placement
        is_ours = placement.command == command and slot < placement.slots and isinstance(job.request, Request)
        return is_ours and job.id not in stuck and job.status().state == "queued"

    job = None
    # A job's status holds the cause of its failure, and its log the traceback.
    with suppress(Exception), ExitStack() as held:
        with locks.holding(store.home / "jobs" / ".choosing.lock"):
            if not (job := next(filter(waits, all_jobs(store)), None)):
                return False
            held.enter_context(job.held())
            job.note("running")
        job.execute(listener, slot=slot)
    if job and job.status().state == "queued":
        stuck.add(job.id)
    return job is not None


def serve_queue(store: Folders, slot: str = "0") -> None:
    """Run the background queue's jobs until none waits. Each slot has one such worker at a time."""
    stuck = set[str]()
    with locks.holding(local.slot_lock(store, int(slot))):
        storage.remove(local.starting_mark(store, int(slot)))
        while run_next(store, int(slot), None, stuck):
            pass


def serve_command(store: Folders, slot: str, command: str, *model_files: str) -> None:
    """Run a command's jobs until the command ends. A job that is running then can be resumed."""

    def end_with_the_command() -> None:
        while locks.is_held(local.command_lock(store, command)):
            time.sleep(local.LOOK_EVERY_S)
        os._exit(0)

    threading.Thread(target=end_with_the_command, daemon=True).start()
    # This takes seconds, in which another slot may be free to take a job.
    import poicore.jobs.training  # noqa: F401

    use_files(model_files)
    stuck = set[str]()
    while True:
        if not run_next(store, int(slot), command, stuck):
            time.sleep(local.LOOK_EVERY_S)


def run_one(store: Folders, folder: str) -> None:
    Job.at(store, Path(folder)).run(waits=True)


if __name__ == "__main__":
    roles: dict[str, Callable[..., None]] = {"queue": serve_queue, "command": serve_command, "job": run_one}
    home, role, *arguments = sys.argv[1:]
    roles[role](Folders(Path(home)), *arguments)
