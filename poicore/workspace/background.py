"""Processes that outlive the one that starts them, and locks that tell whether they are alive."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from poicore import storage
from poicore.errors import PoicoreError
from poicore.workspace import logs
from poicore.workspace.store import Store

STARTS_WITHIN_S = 20
_WORKERS = "workers"


def start(kind: str, store: Store, *arguments: object) -> None:
    """Start a worker. What it prints, a crash included, goes to the workers' log."""
    command = [sys.executable, "-P", "-m", "poicore._worker", kind, *map(str, (store.home, *arguments))]
    flags = getattr(subprocess, "DETACHED_PROCESS", 0) | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    path = store.log_file(_WORKERS)
    with storage.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as log:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
            )
    threading.Thread(target=child.wait, daemon=True).start()


def is_held(lock: Path) -> bool:
    """The system frees a lock when its process dies, however it dies."""
    if not lock.exists():
        return False
    try:
        # The wait tells a holder from another process that is only looking.
        with FileLock(lock, timeout=0.02, poll_interval=0.01):
            return False
    except Timeout:
        return True
    except OSError:
        return False


@dataclass(frozen=True)
class Task:
    """A slow computation whose result is kept in a file. The worker, given `kind` and `arguments`, must call `run`."""

    result: Path
    kind: str
    store: Store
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
        with FileLock(self._beside(".lock")):
            try:
                if not self.done:
                    storage.write_bytes(self.result, compute(self._note))
            except Exception as error:
                self._note(0.0, logs.cause_of(error, self.store.log_file(_WORKERS)))
                raise

    def _note(self, fraction: float, error: str = "") -> None:
        storage.write_record(self._beside(".json"), {"fraction": fraction, "error": error, "at": time.time()})

    def advance(self) -> float:
        """Start it in the background if nothing is at work on it, and say how far it has come."""
        note: dict[str, Any] = {"fraction": 0.0, "error": "", "at": 0.0}
        with suppress(OSError):
            note = storage.read_record(self._beside(".json"), "A note of progress")
        if time.time() - note["at"] > STARTS_WITHIN_S and not self.done and not is_held(self._beside(".lock")):
            self._note(0.0)
            start(self.kind, self.store, *self.arguments)
        elif note["error"]:
            raise PoicoreError(note["error"])
        return note["fraction"]
