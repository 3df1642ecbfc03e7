"""Ten times nyc, simulated: `python -m benchmarks.scale [training] [ranking] [pages]`."""

import io
import sys
from functools import partial

import numpy as np
import pandas as pd
import torch

from benchmarks import generated
from benchmarks.common import PAPERS, command, print_header, print_machine, print_row, seconds, workspace_with
from benchmarks.pages import CASE_PAGES, median_seconds, opened, prepared
from poicore import Workspace
from poicore.data.dataset import TEST
from poicore.models.batch import Sequences
from poicore.models.registry import model_class
from poicore.training.devices import keep_freed_memory
from poicore.training.ranking import rank_targets
from poicore.training.trainer import new_model

TIMED_TARGETS, ROUNDS = 1_000, 7
MODELS = (*PAPERS, "revisit")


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


def training(workspace: Workspace) -> None:
    nyc = workspace.dataset("nyc").checkins.astype({"user": int})
    import_table(workspace, "small", nyc[["user", "poi", "lat", "lon", "time", "category"]])
    import_table(workspace, "large", generated.checkins(1_100_000, 10_800, 50_000))
    print_header("model", "trains, targets/s", "of its nyc rate", "peak memory")
    for model in MODELS:
        options = ("--model", model, "--protocol", "given", "--epochs", 1, "--set", "validation_targets=50")
        small, (large, _, peak) = command("train", "small", *options)[0], command("train", "large", *options)
        rate = large["train_targets_per_s"]
        print_row(large["title"], f"{rate:,.0f}", f"{rate / small['train_targets_per_s']:.0%}", f"{peak:.2f} GB")


def ranking(workspace: Workspace) -> None:
    """Histories of the same lengths at two sizes of catalogue. Weights do not affect the cost, so none is trained."""
    sizes, cpu = (5_000, 50_000), torch.device("cpu")
    tables = [generated.checkins(22 * pois, 216 * pois // 1_000, pois) for pois in sizes]
    # The first table's users are the ones ranked in both.
    tables[1] = pd.concat([tables[0], tables[1].assign(user=tables[1]["user"] + sizes[0])])
    splits = []
    for pois, table in zip(sizes, tables, strict=True):
        import_table(workspace, str(pois), table)
        splits.append(workspace.split(str(pois), "given"))
    print()
    print_header("model", "a target among 5,000 POIs", "among 50,000", "ratio")
    keep_freed_memory()
    for kind in map(model_class, MODELS):
        rankings = [
            partial(
                rank_targets,
                new_model(kind, kind.configure({}), split, 0),
                Sequences.of(split, cpu),
                np.searchsorted(split.rows, split.targets(TEST)[:TIMED_TARGETS]),
            )
            for split in splits
        ]
        # The sizes take turns, so that a slow spell of the machine falls on both.
        rounds = [[seconds(ranking) for ranking in rankings] for _ in range(1 + ROUNDS)][1:]
        costs, ratios = 1000 * np.median(rounds, axis=0) / TIMED_TARGETS, [large / small for small, large in rounds]
        spread = f"{np.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        print_row(kind.title, *(f"{cost:.2f} ms" for cost in costs), spread)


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
        parts = {"training": training, "ranking": ranking, "pages": pages}
        for part in sys.argv[1:] or parts:
            parts[part](workspace)
