"""Models exported without data and applied in an empty workspace: `python -m benchmarks.applying [DATASET ...]`."""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import command, import_real, print_header, print_row, workspace_with
from poicore import Workspace, compare

_MODELS = ("stan", "automtn", "hmt-grn", "disenpoi")
# For each dataset: the dataset that its models are trained on, and those models.
PLAN = {
    "calgary": ("nyc", _MODELS),
    "nyc-b": ("nyc-a", ("stan", "revisit", "hmt-grn")),
    "gowalla": ("nyc", _MODELS),
}


def split_users(workspace: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return four fifths of nyc's users, and the other fifth."""
    nyc = workspace.dataset("nyc")
    table = nyc.checkins[["user", "poi", "lat", "lon", "category", "time"]].assign(utc_offset=nyc.visits["utc_offset"])
    is_held = table["user"].isin(nyc.users[4::5])
    return table[~is_held], table[is_held]


if __name__ == "__main__":
    with workspace_with("nyc") as here, tempfile.TemporaryDirectory() as folder:
        first, second = split_users(here)
        if "nyc-a" not in here.datasets():
            here.import_checkins(first, "nyc-a")
        there, file = Workspace(Path(folder) / "elsewhere"), Path(folder) / "model.poicore"
        os.environ["POICORE_HOME"] = str(there.home)
        print_header("data | model | file | `none` | `embeddings` | `all`")
        for name in sys.argv[1:] or PLAN:
            source, models = PLAN[name]
            if name == "nyc-b":
                there.import_checkins(second, name)
            else:
                import_real(there, name)
            for run in here.grid(source, models):
                here.export(run, file, model_only=True)
                fits = ("none", "embeddings", "all")[: 2 if name == "gowalla" else 3]
                results = [command("apply", there.load(file)[0].id, name, "--fit", fit) for fit in fits]
                cells = (f"{result['metrics']['mrr']:.3f}, {took:.0f} s" for result, took, _ in results)
                print_row(name, run.record.marked(run.record.title), f"{file.stat().st_size / 1e6:.1f} MB", *cells)
            print_row(name, "markov", "", f"{compare(there, name).row('markov').metrics['mrr']:.3f}")
