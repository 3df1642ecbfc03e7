"""Queries and commands to Slurm's controller. submitit would ask sacct, which many clusters lack."""

import os
import re
import subprocess
import time
from contextlib import suppress
from functools import lru_cache

# Pages and commands ask every second or so, and a controller is shared by everyone.
_ASK_EVERY_S = 5
_DEFAULT_ARRAY_SIZE = 1001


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
    """Whether a task is neither waiting nor running. None if Slurm does not answer."""
    asked, tasks = _queue(time.time() // _ASK_EVERY_S)
    return None if tasks is None else asked > submitted and task not in tasks


def cancel(task: str) -> None:
    _output("scancel", task)


def largest_array() -> int:
    """The most tasks that the cluster accepts in one array."""
    limits = re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", _output("scontrol", "show", "config") or "")
    # A limit of 0 disables arrays, and submitit sends a single task as a plain job.
    return max(1, min(map(int, limits), default=_DEFAULT_ARRAY_SIZE))


def requeue_if_preempted(task: str) -> bool:
    """Requeue a running task if it was chosen for pre-emption, and say whether it was."""
    is_preempted = re.search(r"\bPreemptTime=\d", _output("scontrol", "show", "job", task) or "") is not None
    if is_preempted:
        _output("scontrol", "requeue", task)
    return is_preempted
