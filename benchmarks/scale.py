"""Ten times nyc, simulated: `python -m benchmarks.scale [MODEL ...] [pages]`."""

import io
import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import generated
from benchmarks.common import command, print_header, print_machine, print_row, seconds, workspace_with
from benchmarks.pages import CASE_PAGES, PAPERS, median_seconds, opened, prepared
from poicore import Workspace

TIMED_TARGETS = 1_000


def import_table(workspace: Workspace, name: str, table: pd.DataFrame, rest: str = "train") -> None:
    """Split as `chronological` does, but only for as many users as give a thousand test targets.

    The other users' check-ins all go to the part `rest`.
    """
    table = table.sort_values(["user", "time"])
    users = table.groupby("user")["user"]
    part = np.searchsorted([0.8, 0.9], users.cumcount() / users.transform("size"), side="right")
    ranked = table["user"] <= table["user"][part == 2].iloc[TIMED_TARGETS]
    table["split"] = np.where(ranked, np.array(["train", "validation", "test"])[part], rest)
    workspace.import_checkins(io.BytesIO(table.assign(utc_offset=-240).to_parquet()), name)


def models(workspace: Workspace, names: list[str]) -> None:
    nyc = workspace.dataset("nyc").checkins.astype({"user": int})
    import_table(workspace, "small", nyc[["user", "poi", "lat", "lon", "time", "category"]])
    import_table(workspace, "large", generated.checkins(1_100_000, 10_800, 50_000))
    print_header("model", "trains, targets/s", "of its nyc rate", "peak memory", "ranks a target", "times its nyc cost")
    for model in names:
        options = ("--model", model, "--protocol", "given", "--epochs", 1, "--set", "validation_targets=50")
        small, (large, _, peak) = command("train", "small", *options)[0], command("train", "large", *options)
        rate, ranking = large["train_targets_per_s"], large["rank_targets_per_s"]
        training = f"{rate:,.0f}", f"{rate / small['train_targets_per_s']:.0%}", f"{peak:.2f} GB"
        print_row(large["title"], *training, f"{1000 / ranking:.1f} ms", f"{small['rank_targets_per_s'] / ranking:.1f}")


def pages(workspace: Workspace) -> None:
    # Only a few users train, which keeps this quick: a page costs the same whatever the weights have learned.
    import_table(workspace, "crowd", generated.checkins(1_100_000, 100_000, 50_000, longest=20_000), "validation")
    run = prepared(workspace, workspace.split("crowd", "given"), epochs=1, validation_targets=5)[0]
    print(f"\nOf {len(run.dataset.users):,} users, the one shown has {run.dataset.user_start[1]:,} check-ins.\n")
    print_header("page", "first opening", "another case")
    for page in ("welcome", "data", "explore", "train", *CASE_PAGES, "compare", "cases", "figures"):
        visit = partial(opened, page, dataset="crowd", run=run.id, user="0")
        first = seconds(visit)
        print_row(
            page, f"{first:.1f} s", median_seconds(lambda step, visit=visit: visit(step=str(step)), [19_000, 19_001])
        )


if __name__ == "__main__":
    print_machine()
    with workspace_with("nyc") as workspace:
        wanted = sys.argv[1:] or [*PAPERS, "revisit", "pages"]
        if names := [name for name in wanted if name != "pages"]:
            models(workspace, names)
        if "pages" in wanted:
            pages(workspace)
