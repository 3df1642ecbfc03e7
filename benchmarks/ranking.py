"""Ranking on the CPU against the first release, with the same weights: `python -m benchmarks.ranking [MODEL ...]`.

It needs the repository's history, from which it takes that release.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import print_header, print_machine, print_row, real_file
from poicore import threads

RELEASE, ROUNDS = "f55dce7", 3
MODELS = ("stan", "automtn", "revisit", "disenpoi")
ROOT = Path(__file__).resolve().parents[1]


def poicore(code: Path, home: Path, *arguments: object) -> dict:
    """Each version's threads wait as that version has them wait."""
    env = {name: value for name, value in os.environ.items() if name not in threads.SETTINGS}
    line = [sys.executable, "-m", "poicore", *map(str, arguments), "--json"]
    env |= {"POICORE_HOME": str(home), "PYTHONPATH": str(code)}
    return json.loads(subprocess.run(line, cwd=code, env=env, capture_output=True, check=True).stdout)


def compare(folder: Path, protocol: str, model: str) -> None:
    options = ("--protocol", protocol, "--model", model, "--epochs", 1, "--set", "validation_targets=50")
    homes = {folder / "release": folder / "before", ROOT: folder / "now"}
    run = poicore(folder / "release", folder / "before", "train", "nyc", *options, "--device", "cpu")
    shutil.copytree(folder / "before", folder / "now", dirs_exist_ok=True)
    # The versions take turns, so that a slow spell of the machine falls on both.
    rounds = [
        [poicore(code, home, "evaluate", run["run"], "--device", "cpu") for code, home in homes.items()]
        for _ in range(ROUNDS)
    ]
    rates = [[result["rank_targets_per_s"] for result in both] for both in rounds]
    ratios = [now / before for before, now in rates]
    before, now = (
        pd.read_parquet(home / "runs" / result["run"] / "test.parquet")["rank"]
        for home, result in zip(homes.values(), rounds[0], strict=True)
    )
    print_row(
        protocol,
        run["title"],
        *(f"{statistics.median(own):,.0f}" for own in zip(*rates, strict=True)),
        f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{(before != now).sum()} of {len(now):,}",
        f"{abs((1 / before).mean() - (1 / now).mean()):.0e}",
    )


if __name__ == "__main__":
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["git", "archive", "-o", folder / "release.zip", RELEASE, "poicore"], cwd=ROOT, check=True)
        shutil.unpack_archive(folder / "release.zip", folder / "release")
        poicore(folder / "release", folder / "before", "import", real_file("nyc").resolve(), "--name", "nyc")
        print_header("protocol", "model", f"{RELEASE}, targets/s", "now", "ratio", "ranks that differ", "change in MRR")
        for protocol in ("chronological", "leave-last"):
            for model in sys.argv[1:] or MODELS:
                compare(folder, protocol, model)
