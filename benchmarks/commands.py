"""The start-up time of commands, and the speed-up from `--jobs 2`: `python -m benchmarks.commands`."""

import statistics
import subprocess
import sys

from benchmarks.common import command, median_seconds, print_header, print_row, workspace_with
from poicore import Workspace

GRID = "grid demo --model stan --model revisit --seed 0 --seed 1 --seed 2 --seed 3 --epochs 3 --device cpu"
ROUNDS = 3


def delete_runs(workspace: Workspace) -> None:
    for run in workspace.runs():
        workspace.delete_run(run)


def grid_seconds(workspace: Workspace, jobs: int) -> float:
    delete_runs(workspace)
    return command(*GRID.split(), "--jobs", jobs)[1]


if __name__ == "__main__":
    with workspace_with() as workspace:
        workspace.demo()
        print_header("command | median")
        one, two = zip(*([grid_seconds(workspace, jobs) for jobs in (1, 2)] for _ in range(ROUNDS)), strict=True)
        ratios = sorted(alone / shared for alone, shared in zip(one, two, strict=True))
        print_row("a grid of 8 small runs", f"{statistics.median(one):.1f} s")
        faster = f"{statistics.median(ratios):.2f} times as fast ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print_row("the same with `--jobs 2`", f"{statistics.median(two):.1f} s, {faster}")
        delete_runs(workspace)
        (study := workspace.home / "study.toml").write_text(command("study", "--example")[0]["example"])
        print_row("the example study", f"{command('study', study, '-o', workspace.home / 'out')[1]:.0f} s")
        for word in ("list", "--help"):
            lines = [[sys.executable, "-m", "poicore", word]] * 7
            print_row(f"`poicore {word}`", median_seconds(subprocess.check_output, lines))
