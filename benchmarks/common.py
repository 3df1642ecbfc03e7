"""Shared helpers: the real datasets, timing, running commands as a user would, and printing Markdown tables."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from poicore import Workspace

PAPERS = ("stan", "automtn", "hmt-grn", "disenpoi")
PLUS = ("stan-plus", "automtn-plus")
# A process's peak memory starts from its parent's, so a small intermediate process starts the command and reads it.
_MEASURE = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


def real_file(name: str) -> Path:
    if "POICORE_TEST_DATA" not in os.environ:
        sys.exit("Set POICORE_TEST_DATA to the folder of real check-ins. docs/benchmarks.md says what it holds.")
    return Path(os.environ["POICORE_TEST_DATA"]) / name


def import_real(workspace: Workspace, name: str) -> None:
    if name == "calgary":
        workspace.import_checkins(real_file("calgary.csv"), name, columns={"time": "Local_Time_True"})
    else:
        workspace.import_checkins(real_file(f"{name}.csv.gz"), name)


@contextmanager
def workspace_with(*names: str) -> Iterator[Workspace]:
    """Print the machine, and open a workspace with these datasets: a temporary one, or POICORE_BENCHMARK_HOME."""
    _print_machine()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["POICORE_HOME"] = os.environ.get("POICORE_BENCHMARK_HOME", folder)
        workspace = Workspace()
        for name in set(names) - set(workspace.datasets()):
            import_real(workspace, name)
        yield workspace


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def median_seconds(action: Callable[[Any], object], values: Iterable[object]) -> str:
    return f"{statistics.median(seconds(partial(action, value)) for value in values):.2f} s"


def _print_machine() -> None:
    import torch

    square = torch.randn(2048, 2048)
    rate = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(8)) / 1e9
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{platform.machine()}, {torch.get_num_threads()} threads{gpu}, torch {torch.__version__}")
    print(f"float32 products of 2,048-square matrices on the CPU: {rate:.0f} GFLOP/s", flush=True)


def command(*arguments: object) -> tuple[dict, float, float]:
    """Run a poicore command, and return its JSON, its seconds and its peak memory in GB (on Linux or macOS)."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "poicore", *map(str, arguments), "--json"]
    started = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result, peak = done.stdout.splitlines()
    return json.loads(result), time.perf_counter() - started, int(peak) / (1e9 if sys.platform == "darwin" else 1e6)


@contextmanager
def beside_a_busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(header: str) -> None:
    print(f"\n| {header} |")
    print_row(*["---"] * len(header.split("|")))
