"""Ten times nyc, simulated: `python -m benchmarks.scale [training] [ranking] [pages]`."""

import io
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import generated
from benchmarks.common import PAPERS, command, median_seconds, print_header, print_row, seconds, workspace_with
from benchmarks.pages import CASE_PAGES, opened, prepared
from poicore import Split, Workspace, compare
from poicore.models.registry import model_class
from poicore.training.devices import keep_freed_memory
from poicore.training.ranking import rank_targets
from tests.literal import literal_scores
from tests.making import CPU, all_scores, places_of, sequences_of, shaken, untrained

TIMED_TARGETS = 1_000
ROUNDS = 7
MODELS = (*PAPERS, "revisit")


def import_table(workspace: Workspace, name: str, table: pd.DataFrame, rest: str = "train") -> None:
    """Split as `chronological` does, but only for as many users as give a thousand test targets.

    The other users' check-ins all go to the set `rest`.
    """
    table = table.sort_values(["user", "time"])
    users = table.groupby("user")["user"]
    part = np.searchsorted([0.8, 0.9], users.cumcount() / users.transform("size"), side="right")
    ranked = table["user"] <= table["user"][part == 2].iloc[TIMED_TARGETS]
    table["split"] = np.where(ranked, np.array(["train", "validation", "test"])[part], rest)
    workspace.import_checkins(io.BytesIO(table.assign(utc_offset=-240).to_parquet()), name)


def first_estimate(workspace: Workspace, training: Future) -> str:
    """Report when the job first estimated the time left, that estimate, and the time that was really left."""
    started = time.perf_counter()
    while not training.done():
        for job in workspace.jobs():
            if left := job.status().progress.seconds_left:
                elapsed = time.perf_counter() - started
                return f"after {elapsed:.0f} s: {left:.0f} s, for {seconds(training.result):.0f} s"
        time.sleep(0.2)
    return "none"


def training(workspace: Workspace) -> None:
    nyc = workspace.dataset("nyc").checkins.astype({"user": int})
    import_table(workspace, "small", nyc[["user", "poi", "lat", "lon", "time", "category"]])
    import_table(workspace, "large", generated.checkins(1_100_000, 10_800, 50_000))
    print_header("model | trains, targets/s | of its nyc rate | peak memory | first estimate of the time left")
    for model in MODELS:
        options = ("--model", model, "--protocol", "given", "--epochs", 1, "--set", "validation_targets=50")
        small = command("train", "small", *options)[0]
        with ThreadPoolExecutor() as pool:
            estimate = first_estimate(workspace, running := pool.submit(command, "train", "large", *options))
        large, _, peak = running.result()
        rate = large["train_targets_per_s"]
        share = f"{rate / small['train_targets_per_s']:.0%}"
        print_row(large["title"], f"{rate:,.0f}", share, f"{peak:.2f} GB", estimate)


def score_error(name: str, split: Split) -> str:
    """Return the relative error of a few targets' scores of all POIs, against the paper's equations."""
    if name not in PAPERS:
        return ""
    model, targets = shaken(split, name), places_of(split)[:3]
    slow = literal_scores(name, model, sequences_of(split, CPU), targets)
    return f"{(all_scores(model, split, targets) - slow).norm() / slow.norm():.0e}"


def ranking(workspace: Workspace) -> None:
    """Rank the same histories among 5,000 and 50,000 POIs. Weights do not affect the cost, so none is trained."""
    sizes = (5_000, 50_000)
    tables = [generated.checkins(22 * pois, 216 * pois // 1_000, pois) for pois in sizes]
    # The first table's users are the ones ranked in both.
    tables[1] = pd.concat([tables[0], tables[1].assign(user=tables[1]["user"] + sizes[0])])
    splits = []
    for pois, table in zip(sizes, tables, strict=True):
        import_table(workspace, str(pois), table)
        splits.append(workspace.split(str(pois), "given"))
    print_header("model | a target among 5,000 POIs | among 50,000 | ratio | error of scores")
    keep_freed_memory()
    for name in MODELS:
        rankings = [
            partial(rank_targets, untrained(split, name), sequences_of(split, CPU), places_of(split)[:TIMED_TARGETS])
            for split in splits
        ]
        # The sizes take turns, so that a slow period of the machine affects both.
        rounds = [[seconds(ranking) for ranking in rankings] for _ in range(1 + ROUNDS)][1:]
        costs, ratios = 1000 * np.median(rounds, axis=0) / TIMED_TARGETS, [large / small for small, large in rounds]
        spread = f"{np.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
        print_row(model_class(name).title, *(f"{cost:.2f} ms" for cost in costs), spread, score_error(name, splits[1]))


def pages(workspace: Workspace) -> None:
    # Only a few users train, which keeps this quick: a page costs the same whatever the weights have learned.
    import_table(workspace, "crowd", generated.checkins(1_100_000, 100_000, 50_000, longest=20_000), "validation")
    run = prepared(workspace, workspace.split("crowd", "given"), epochs=1, validation_targets=5)[0]
    compare(workspace, run.split)  # Without the baselines, Compare would only offer to score them.
    print(f"\nOf {len(run.dataset.users):,} users, the one shown has {run.dataset.user_start[1]:,} check-ins.")
    print_header("page | first opening | another case")
    for page in ("welcome", "data", "explore", "train", *CASE_PAGES, "compare", "cases", "figures"):
        visit = partial(opened, page, dataset="crowd", run=run.id, user="0")
        first = seconds(visit)
        another = median_seconds(lambda step, visit=visit: visit(step=str(step)), [19_000, 19_001])
        print_row(page, f"{first:.1f} s", another)


if __name__ == "__main__":
    with workspace_with("nyc") as workspace:
        parts = {"training": training, "ranking": ranking, "pages": pages}
        for part in sys.argv[1:] or parts:
            parts[part](workspace)
