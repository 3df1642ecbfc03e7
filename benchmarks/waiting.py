"""What a user waits for: `python -m benchmarks.waiting [PART...] [--against REVISION]`.

The parts are compare, stan-plus, hmt-grn, cores, figure and clicks. With a revision, each figure is measured on that
code too, and is also given as a ratio to it.
"""

import argparse
import io
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.common import PAPERS, beside_a_busy_core, print_header, print_row, seconds, workspace_with
from benchmarks.pages import CASE_PAGES
from poicore import Workspace, threads
from tests import browser

ROOT = Path(__file__).resolve().parents[1]
SIZES = {"100,000": (100_000, 1_000, 5_000), "1,000,000": (1_000_000, 10_000, 50_000)}
USER, FIRST_STEP, CLICKS = "1044", 133, 7
Figures = dict[str, float]


@dataclass(frozen=True)
class Code:
    """A revision of the project, in a folder."""

    folder: Path

    def environment(self, **settings: str) -> dict[str, str]:
        # Each revision chooses for itself how its threads wait.
        inherited = {name: value for name, value in os.environ.items() if name not in threads.SETTINGS}
        return inherited | {"PYTHONPATH": str(self.folder)} | settings

    def run(self, home: Path, *arguments: object, cores: int = 2) -> dict:
        line = [sys.executable, "-P", "-m", "poicore", *map(str, arguments), "--json"]
        settings = self.environment(POICORE_HOME=str(home), OMP_NUM_THREADS=str(cores))
        done = subprocess.run(line, env=settings, capture_output=True, text=True)
        return sys.exit(done.stderr) if done.returncode else json.loads(done.stdout)


@contextmanager
def copy_of(home: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copytree(home, Path(folder) / "home")


def cpu_seconds(action: Callable[[], object]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


class Parts:
    def __init__(self, folder: Path, nyc: Path) -> None:
        self._folder, self._nyc = folder, nyc
        self.ranks: dict[str, list[np.ndarray]] = {}
        """For each model and size, each revision's test ranks."""

    def _simulated(self, size: str) -> Path:
        if not (home := self._folder / size).exists():
            Workspace(home).import_checkins(generated.checkins(*SIZES[size]).assign(utc_offset=-240), "made")
        return home

    def _trained(self, code: Code) -> Path:
        for model in () if Workspace(self._nyc).runs("nyc") else (*PAPERS, "revisit"):
            code.run(self._nyc, "train", "nyc", "--model", model, "--epochs", 1)
        return self._nyc

    def at_each_size(self, title: str, arguments: tuple[object, ...], code: Code) -> Figures:
        figures = {}
        for size in SIZES:
            with copy_of(self._simulated(size)) as home:
                work = partial(code.run, home, *arguments, cores=1)
                figures[f"{title}, {size} check-ins, CPU time"] = cpu_seconds(work)
                for run in Workspace(home).runs():
                    self.ranks.setdefault(f"{run.record.title}, {size} check-ins", []).append(run.ranks())
        return figures

    def cores(self, code: Code) -> Figures:
        figures = {}
        for title, cores, is_busy in (("one core", 1, False), ("two", 2, False), ("two, one of them busy", 2, True)):
            with copy_of(self._nyc) as home, beside_a_busy_core() if is_busy else nullcontext():
                run = code.run(home, "train", "nyc", "--model", "automtn", "--epochs", 2, cores=cores)
            figures[f"an epoch of AutoMTN on nyc, on {title}"] = run["train_seconds"] / 2
        return figures

    def figure(self, code: Code) -> Figures:
        runs = [run.id for run in Workspace(self._trained(code)).runs("nyc") if run.model in PAPERS][:4]

        def first(*options: str) -> float:
            with copy_of(self._nyc) as home:
                shutil.rmtree(home / "cache", ignore_errors=True)
                return seconds(partial(code.run, home, "figure", *runs, "--user", USER, "-o", home / "a.pdf", *options))

        forms = {"the first four-model figure": (), "the same with t-SNE": ("--set", "details=2")}
        return {title: statistics.median(first(*options) for _ in range(3)) for title, options in forms.items()}

    def clicks(self, code: Code) -> Figures:
        figures = {}
        with copy_of(self._trained(code)) as home:
            code.run(home, "figure", Workspace(home).runs("nyc")[0].id, "--user", USER, "-o", home / "coastline.pdf")
            line = ["env", "-i", *map("=".join, code.environment(POICORE_HOME=str(home)).items()), sys.executable]
            with browser.serving(home, (*line, "-m", "poicore"), code.folder) as url, browser.browsing() as page:
                page.add_init_script(path=Path(__file__).with_name("clicks.js"))
                for name in CASE_PAGES:
                    browser.visit(page, f"{url}/{name}?dataset=nyc&user={USER}&step={FIRST_STEP}&basemap=None")
                    seen = []
                    for _ in range(1 + CLICKS):
                        page.get_by_role("button", name="Later").click()
                        # Watching the page would take a core from it.
                        page.wait_for_timeout(3_000)
                        browser.settle_soundly(page)
                        seen.append(page.evaluate("[(seen.painted - seen.click) / 1000, seen.drawing / 1000]"))
                    painted, drawing = np.array(seen[1:]).T
                    assert (painted > 0).all(), f"A click on {name} painted nothing."
                    figures[f"a click on Later, on {name}"] = np.median(painted)
                    figures |= {f"of which, drawing {name}'s maps": np.median(drawing)} if drawing.any() else {}
        return figures


def checked_out(revision: str, folder: Path) -> Code:
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", revision], cwd=ROOT))) as archive:
        archive.extractall(folder, filter="data")
    return Code(folder)


def main(chosen: list[str], revision: str | None) -> None:
    with workspace_with("nyc") as workspace, tempfile.TemporaryDirectory() as folder:
        codes = [*([checked_out(revision, Path(folder) / "code")] if revision else []), Code(ROOT)]
        parts = Parts(Path(folder), workspace.home)
        measures = {"compare": partial(parts.at_each_size, "the first compare", ("compare", "made"))}
        for model in ("stan-plus", "hmt-grn"):
            arguments = ("train", "made", "--model", model, "--epochs", 1, "--device", "cpu")
            measures[model] = partial(parts.at_each_size, f"{model}, an epoch and the test", arguments)
        measures |= {"cores": parts.cores, "figure": parts.figure, "clicks": parts.clicks}
        print_header(f"seconds | {revision} | now | ratio" if revision else "seconds | now")
        for name in chosen or measures:
            *earlier, now = map(measures[name], codes)
            for title, value in now.items():
                cells = [f"{each.get(title, np.nan):.2f}" for each in (*earlier, now)]
                print_row(title, *cells, *(f"{value / each.get(title, np.nan):.2f}" for each in earlier))
        if revision and parts.ranks:
            print_header("test ranks | equal | furthest apart | MRR, now minus then")
            for title, (then, now) in parts.ranks.items():
                change = (1 / now).mean() - (1 / then).mean()
                print_row(title, f"{(then == now).mean():.3%}", f"{np.abs(then - now).max():.0f}", f"{change:+.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--against", metavar="REVISION")
    given = parser.parse_args()
    main(given.parts, given.against)
