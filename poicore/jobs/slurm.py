"""What Slurm knows of its tasks. submitit would ask sacct, which many clusters lack, and takes a while to import."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from functools import lru_cache

# Pages and commands ask every second or so, and a controller is shared by everyone.
_ASK_EVERY_S = 5


def is_here() -> bool:
    return shutil.which("sbatch") is not None


def _output(*command: str) -> str | None:
    # These variables set a user's own filters, which would hide our tasks.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True, env=env).stdout
    return None


@lru_cache(maxsize=1)
def _queue(period: float) -> tuple[float, set[str] | None]:
    asked, tasks = time.time(), _output("squeue", "--all", "--array", "--noheader", "--name=poicore", "--format=%i")
    return asked, None if tasks is None else set(tasks.split())


def has_dropped(task: str, submitted: float) -> bool | None:
    """Whether it is neither waiting nor running. None if Slurm does not answer."""
    asked, tasks = _queue(time.time() // _ASK_EVERY_S)
    return None if tasks is None else asked > submitted and task not in tasks


def cancel(task: str) -> None:
    _output("scancel", task)
