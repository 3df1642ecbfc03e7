"""What the benchmarks share: the real data, the machine's speed, and commands run as a user would run them."""

import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from poicore import Workspace

PAPERS = ("stan", "automtn", "hmt-grn", "disenpoi")
REAL = {
    "nyc": ("nyc.csv.gz", {}),
    "stan-nyc": ("stan-nyc.csv.gz", {}),
    "getnext-nyc": ("getnext-nyc.csv.gz", {}),
    "gowalla": ("gowalla.csv.gz", {}),
    "calgary": ("calgary.csv", {"time": "Local_Time_True"}),
}
# A process's peak memory starts from its parent's, so a small go-between starts the command and reads it.
_MEASURE = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


def real_file(name: str) -> Path:
    if "POICORE_TEST_DATA" not in os.environ:
        sys.exit("Set POICORE_TEST_DATA to the folder of real check-ins. docs/benchmarks.md says what it holds.")
    return Path(os.environ["POICORE_TEST_DATA"]) / REAL[name][0]


@contextmanager
def workspace_with(*names: str) -> Iterator[Workspace]:
    """A temporary workspace, or the one in POICORE_BENCHMARK_HOME, so that one benchmark can use another's runs."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["POICORE_HOME"] = os.environ.get("POICORE_BENCHMARK_HOME", folder)
        workspace = Workspace()
        for name in set(names) - set(workspace.datasets()):
            workspace.import_checkins(real_file(name), name, columns=REAL[name][1])
        yield workspace


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def print_machine() -> None:
    import torch

    square = torch.randn(2048, 2048)
    rate = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(8)) / 1e9
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    print(f"{platform.machine()}, {torch.get_num_threads()} threads{card}, torch {torch.__version__}")
    print(f"float32 products of 2,048-square matrices on the CPU: {rate:.0f} GFLOP/s\n", flush=True)


def command(*arguments: object) -> tuple[dict, float, float]:
    """A poicore command's JSON, its seconds from start to exit, and its peak memory in GB (on Linux or macOS)."""
    line = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "poicore", *map(str, arguments), "--json"]
    started = time.perf_counter()
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    result, peak = done.stdout.splitlines()
    return json.loads(result), time.perf_counter() - started, int(peak) / (1e9 if sys.platform == "darwin" else 1e6)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
