"""How soon commands answer, and what `--jobs 2` is worth: `python -m benchmarks.commands`."""

import statistics
import subprocess
import sys

from benchmarks.common import command, print_header, print_machine, print_row, seconds, workspace_with

GRID = "grid demo --model stan --model revisit --seed 0 --seed 1 --seed 2 --seed 3 --epochs 3 --device cpu"
ROUNDS = 3


def grid_seconds(workspace, jobs: int) -> float:
    for run in workspace.runs():
        workspace.delete_run(run)
    return command(*GRID.split(), "--jobs", jobs)[1]


if __name__ == "__main__":
    print_machine()
    with workspace_with() as workspace:
        workspace.demo()
        print_header("command", "median")
        one, two = zip(*([grid_seconds(workspace, jobs) for jobs in (1, 2)] for _ in range(ROUNDS)), strict=True)
        ratios = sorted(alone / shared for alone, shared in zip(one, two, strict=True))
        print_row("a grid of 8 small runs", f"{statistics.median(one):.1f} s")
        faster = f"{statistics.median(ratios):.2f} times as fast ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print_row("the same with `--jobs 2`", f"{statistics.median(two):.1f} s, {faster}")
        for run in workspace.runs():
            workspace.delete_run(run)
        (study := workspace.home / "study.toml").write_text(command("study", "--example")[0]["example"])
        print_row("the example study", f"{command('study', study, '-o', workspace.home / 'out')[1]:.0f} s")
        for word in ("list", "--help"):
            line = [sys.executable, "-m", "poicore", word]
            times = [seconds(lambda line=line: subprocess.run(line, capture_output=True, check=True)) for _ in range(7)]
            print_row(f"`poicore {word}`", f"{statistics.median(times):.2f} s")
