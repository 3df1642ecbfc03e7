"""The backend that runs jobs on this machine.

A run or a trial waits for one of the `at_once` slots of its queue. The background queue's workers outlive the process
that started them, and a command's queue lasts as long as the command. Other jobs get a process each.
"""

import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poicore import storage
from poicore.store import locks
from poicore.store.folders import Folders
from poicore.store.records import Request

if TYPE_CHECKING:
    from poicore.jobs.job import Job

STARTS_WITHIN_S = 20
LOOK_EVERY_S = 0.2
WORKERS_LOG = "workers"


def command_lock(store: Folders, command: str) -> Path:
    """The lock that a command holds for as long as it lives."""
    return store.home / "jobs" / f".command-{command}"


def slot_lock(store: Folders, slot: int) -> Path:
    """The lock that the background worker of a slot holds."""
    return store.home / "jobs" / f".queue{slot or ''}"


def starting_mark(store: Folders, slot: int) -> Path:
    """A file that exists while the slot's worker is starting."""
    return store.home / "jobs" / f".starting{slot}"


def spawn(store: Folders, *arguments: object) -> None:
    """Start a detached worker. What it prints, a crash included, goes to the workers' log."""
    command = [sys.executable, "-P", "-m", "poicore.jobs.worker", *map(str, (store.home, *arguments))]
    # On Windows, a detached worker's child would open a console, and closing that would end it.
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    path = store.log_file(WORKERS_LOG)
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
            )
    threading.Thread(target=child.wait, daemon=True).start()


def _start_worker(store: Folders, slot: int) -> None:
    starting_mark(store, slot).touch()
    spawn(store, "queue", slot)


def start(jobs: Sequence["Job[Any]"], model_files: Sequence[str] = ()) -> None:
    """Start the processes for some queued jobs that have one placement."""
    store, placement = jobs[0].store, jobs[0].placement
    if not isinstance(jobs[0].request, Request):
        for job in jobs:
            spawn(store, "job", job.folder)
    elif not placement.command:
        for slot in range(placement.slots):
            _start_worker(store, slot)


def will_run(job: "Job[Any]", noted_state: str) -> bool:
    """Whether some process will take a job that none holds."""
    placement = job.placement
    if noted_state != "queued":
        return False
    if placement.command:
        return locks.is_held(command_lock(job.store, placement.command))
    return isinstance(job.request, Request) or time.time() - placement.submitted < STARTS_WITHIN_S


def wake_workers(job: "Job[Any]") -> None:
    """Start again the background workers of a queued job, if they were killed."""
    placement = job.placement
    if placement.command or not isinstance(job.request, Request):
        return
    for slot in range(placement.slots):
        with suppress(FileNotFoundError):
            if time.time() - starting_mark(job.store, slot).stat().st_mtime < STARTS_WITHIN_S:
                continue
        if not locks.is_held(slot_lock(job.store, slot)):
            _start_worker(job.store, slot)
