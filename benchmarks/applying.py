"""Models trained on four fifths of nyc's users, exported alone, and applied to the other fifth elsewhere."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import command, print_header, print_machine, print_row, workspace_with
from poicore import Workspace
from poicore.data.dataset import PARTS

MODELS = ("stan", "stan-plus", "revisit", "hmt-grn")


def parted(workspace: Workspace) -> tuple[pd.DataFrame, pd.DataFrame]:
    nyc = workspace.dataset("nyc")
    table = nyc.checkins[["user", "poi", "lat", "lon", "category", "time"]].assign(utc_offset=nyc.visits["utc_offset"])
    is_held = table["user"].isin(nyc.users[4::5])
    return table[~is_held], table[is_held]


def with_every_poi(workspace: Workspace, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The same training part. The second dataset's POIs join the catalogue through a test check-in each."""
    own = first.assign(split=np.array(PARTS)[workspace.split("nyc-a").assignment.part])
    return pd.concat([own, second[~second["poi"].isin(first["poi"])].drop_duplicates("poi").assign(split="test")])


if __name__ == "__main__":
    print_machine()
    with workspace_with("nyc") as here, tempfile.TemporaryDirectory() as folder:
        first, second = parted(here)
        if "nyc-a" not in here.datasets():
            here.import_checkins(first, "nyc-a")
        if "nyc-all" not in here.datasets():
            here.import_checkins(with_every_poi(here, first, second), "nyc-all")
        there, file = Workspace(Path(folder) / "elsewhere"), Path(folder) / "model.poicore"
        there.import_checkins(second, "nyc-b")
        os.environ["POICORE_HOME"] = str(there.home)
        print_header(
            "POIs that it knows", "model", "file", "coverage", "MRR", "where it knows the POI", "whole command"
        )
        for known, name, protocol in (("its own users'", "nyc-a", "chronological"), ("all", "nyc-all", "given")):
            for model in MODELS:
                stored = (run for run in here.runs(name) if run.model == model and run.record.is_trained_here)
                run = next(stored, None) or here.train(name, model, protocol)
                here.export(run, file, model_only=True)
                result, took, _ = command("apply", there.load(file)[0].id, "nyc-b")
                mrr, coverage, size = result["metrics"]["mrr"], result["coverage"], file.stat().st_size / 1e6
                figures = (f"{value:.3f}" for value in (coverage, mrr, mrr / coverage))
                print_row(known, run.record.marked(run.record.title), f"{size:.1f} MB", *figures, f"{took:.0f} s")
