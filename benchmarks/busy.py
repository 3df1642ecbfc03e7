"""An epoch of AutoMTN on nyc, alone and beside a program that keeps a core busy: `python -m benchmarks.busy`."""

import subprocess
import sys

from benchmarks.common import command, print_header, print_row, workspace_with
from poicore import Workspace


def epoch_seconds(workspace: Workspace) -> float:
    result, _, _ = command("train", "nyc", "--model", "automtn", "--epochs", 1, "--device", "cpu")
    run = workspace.run(result["run"])
    workspace.delete_run(run)
    return run.record.training.train_seconds


if __name__ == "__main__":
    with workspace_with("nyc") as workspace:
        alone = epoch_seconds(workspace)
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                shared = epoch_seconds(workspace)
            finally:
                busy.kill()
        print_header("alone | beside a busy core | ratio")
        print_row(f"{alone:.1f} s", f"{shared:.1f} s", f"{shared / alone:.1f}")
