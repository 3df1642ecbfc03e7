"""Processes that outlive the one that starts them."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poicore import storage
from poicore.errors import Damaged, PoicoreError, in_python, worded
from poicore.jobs import logs
from poicore.store import locks
from poicore.store.folders import Folders

STARTS_WITHIN_S = 20
WORKERS = "workers"
Work = Callable[..., object]
"""A module's function, which takes a workspace's folder and then arguments as text."""


def start(work: Work, home: Path, *arguments: object) -> None:
    """Start a worker. What it prints, a crash included, goes to the workers' log."""
    function = f"{work.__module__}:{work.__name__}"
    command = [sys.executable, "-P", "-m", "poicore.jobs.worker", function, *map(str, (home, *arguments))]
    # On Windows, a detached worker's child would open a console, and closing that would end it.
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    path = Folders(home).log_file(WORKERS)
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
            )
    threading.Thread(target=child.wait, daemon=True).start()


@dataclass(frozen=True)
class Task:
    """A slow computation whose result is kept in a file. In the worker, `work` must call `run`."""

    result: Path
    work: Work
    home: Path
    arguments: tuple[object, ...]

    def _beside(self, suffix: str) -> Path:
        return self.result.with_suffix(suffix)

    @property
    def done(self) -> bool:
        return self.result.exists()

    def run(self, compute: Callable[[Callable[[float], None]], bytes]) -> None:
        """Compute in this process, unless another has done so."""
        if self.done:
            return
        with locks.holding(self._beside(".lock")):
            try:
                if not self.done:
                    storage.write_bytes(self.result, compute(self._note))
            except Exception as error:
                self._note(0.0, worded(logs.cause_of(error, Folders(self.home).log_file(WORKERS)), in_python))
                raise

    def _note(self, fraction: float, error: str = "") -> None:
        storage.write_record(self._beside(".json"), {"fraction": fraction, "error": error, "at": time.time()})

    def advance(self) -> float:
        """Start it in the background if nothing is at work on it, and say how far it has come."""
        note: dict[str, Any] = {"fraction": 0.0, "error": "", "at": 0.0}
        with suppress(Damaged), storage.reading("A note of progress"):
            note = storage.read_record(self._beside(".json"), "A note of progress")
        if time.time() - note["at"] > STARTS_WITHIN_S and not self.done and not locks.is_held(self._beside(".lock")):
            self._note(0.0)
            start(self.work, self.home, *self.arguments)
        elif note["error"]:
            raise PoicoreError(note["error"])
        return note["fraction"]
