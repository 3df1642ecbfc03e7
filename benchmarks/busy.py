"""An epoch of AutoMTN on nyc, alone and beside a program that keeps a core busy: `python -m benchmarks.busy`."""

import os
import subprocess
import sys

from benchmarks.common import print_header, print_machine, print_row, workspace_with
from poicore.threads import SETTINGS

_TRAIN = "poicore.Workspace().train('nyc', 'automtn', epochs=1, device='cpu')"
_WORKER = (
    "import time; from poicore.workspace import fitting, scheduling; from poicore.store.store import Store; "
    "w = poicore.Workspace(); request = fitting.make_request(w.split('nyc'), 'automtn', {'epochs': 1}, device='cpu'); "
    "scheduling.enqueue(Store(w.home), [request])\nwhile w.jobs(): time.sleep(0.5)"
)
WAYS = {
    "`poicore train`": ["-m", "poicore", "train", "nyc", "--model", "automtn", "--epochs", "1", "--device", "cpu"],
    "a queued job": ["-c", f"import poicore; {_WORKER}"],
    "Python": ["-c", f"import poicore; {_TRAIN}"],
    "Python, with torch imported first": ["-c", f"import torch, poicore; {_TRAIN}"],
}


def main() -> None:
    print_machine()
    with workspace_with("nyc") as workspace:
        # Each way must make the setting for itself, and not inherit it from this process.
        environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}

        def epoch_seconds(arguments: list[str]) -> float:
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            return workspace.runs()[-1].record.training.train_seconds

        print_header("trained by", "alone", "beside a busy core", "ratio")
        for way, arguments in WAYS.items():
            alone = epoch_seconds(arguments)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    shared = epoch_seconds(arguments)
                finally:
                    busy.kill()
            print_row(way, f"{alone:.1f} s", f"{shared:.1f} s", f"{shared / alone:.1f}")


if __name__ == "__main__":
    main()
