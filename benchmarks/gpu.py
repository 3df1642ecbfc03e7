"""A GPU against two CPU cores, in 8 minutes or less: `python -m benchmarks.gpu`.

The CUDA tests run first. `--rehearse` takes the same steps at a small size on a CPU, and its figures mean nothing.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks import generated
from benchmarks.common import PAPERS, print_header, print_row, seconds, workspace_with
from poicore import Split, Workspace
from poicore.data.dataset import TEST
from poicore.training.histories import Histories

LIMIT_S = 450
TESTS_LIMIT_S = 200
CPU_TRAINING_S = 6
ROOT = Path(__file__).resolve().parents[1]


class _TimeIsUp(Exception):
    pass


def tests_pass() -> bool:
    line = [sys.executable, "-m", "pytest", "--quiet", "--numprocesses", "auto", "--maxprocesses", "6"]
    try:
        return not subprocess.call([*line, "tests/training/test_cuda.py"], cwd=ROOT, timeout=TESTS_LIMIT_S)
    except subprocess.TimeoutExpired:
        print(f"The CUDA tests did not end within {TESTS_LIMIT_S} s.")
        return False


def rates(workspace: Workspace, split: Split, model: str, device: str, preset: str | None) -> tuple[float, float]:
    """Measure targets per second in training and ranking: over whole epochs on a GPU, and part of one on a CPU."""
    trainer = workspace.trainer(split, model, device=device, preset=preset, validation_targets=50)
    if preset:
        trainer.train_epoch()
        training = len(trainer.targets) / trainer.train_epoch()["seconds"]
    else:
        marks = []

        def mark(progress: object) -> None:
            marks.append((time.perf_counter(), trainer.reporter.left["train"]))
            if marks[-1][0] - marks[0][0] > CPU_TRAINING_S:
                raise _TimeIsUp

        trainer.reporter.listener = mark
        try:
            training = len(trainer.targets) / trainer.train_epoch()["seconds"]
        except _TimeIsUp:
            training = (marks[0][1] - marks[-1][1]) / (marks[-1][0] - marks[0][0])
    rows = split.targets(TEST)[: 30_000 if preset else 600]
    rank = partial(Histories(trainer.model.catalogue, split, trainer.device).rank, trainer.model)
    rank(rows[: len(rows) // 10])
    return training, len(rows) / seconds(partial(rank, rows))


def on_nyc(workspace: Workspace, device: str, **settings: int) -> None:
    print_header("on nyc, with the preset | epochs | MRR | trained and scored")
    total = 0.0
    for model in PAPERS:
        taken = seconds(partial(workspace.train, "nyc", model, device=device, preset="gpu", **settings))
        record, total = workspace.runs()[-1].record, total + taken
        print_row(record.title, record.training.epochs, record.metric_text("mrr", 3), f"{taken:.1f} s")
    print_row("together", "", "", f"{total:.1f} s")


def main(rehearses: bool) -> bool:
    deadline = time.monotonic() + LIMIT_S
    device = "cpu" if rehearses else "cuda"
    if not (rehearses or torch.cuda.is_available()):
        sys.exit("There is no CUDA GPU. To try this script without one, add --rehearse.")
    passed = tests_pass()
    size = 100 if rehearses else 1
    with workspace_with(*[] if rehearses else ["nyc"]) as workspace:
        large = generated.checkins(1_100_000 // size, 10_800 // size, 50_000 // size).assign(utc_offset=-240)
        split = workspace.split(workspace.import_checkins(large, "large"))
        if rehearses:
            workspace.import_checkins(large, "nyc")
        on_nyc(workspace, device, **{"epochs": 1} if rehearses else {})
        print("\nTargets per second on simulated data ten times the size of nyc.")
        print_header("model | trains: 2 cores | GPU | ratio | ranks: 2 cores | GPU | ratio")
        torch.set_num_threads(2)
        for model in PAPERS:
            if time.monotonic() > deadline - 40:
                print_row(model, "no time was left", *[""] * 5)
                continue
            both = zip(
                rates(workspace, split, model, "cpu", None), rates(workspace, split, model, device, "gpu"), strict=True
            )
            print_row(model, *(cell for a, b in both for cell in (f"{a:,.0f}", f"{b:,.0f}", f"{b / a:.1f}")))
    return passed


if __name__ == "__main__":
    if not main("--rehearse" in sys.argv[1:]):
        sys.exit("The CUDA tests did not pass, so these figures are not to be relied on.")
