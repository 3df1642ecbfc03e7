"""Every model on GETNext's New York split, under both histories: `python -m benchmarks.getnext_split [timed | all]`."""

import sys

from benchmarks.common import PAPERS, command, print_header, print_machine, print_row, workspace_with
from poicore import Protocol, Workspace, compare
from poicore.evaluation.rows import Row
from poicore.models.registry import LEARNED_BASELINES
from poicore.report.publication import marked_label

DATA, FLAGS = "getnext-nyc", ("--protocol", "given", "--last-only", "--known-only")
HISTORIES, METRICS = ("trajectory", "all"), ("acc@1", "acc@5", "acc@10", "mrr")
MODELS = (*PAPERS, "stan-plus", "automtn-plus", *LEARNED_BASELINES, "revisit")
SEEDS = dict.fromkeys(MODELS, 3) | {"disenpoi": 1, "automtn-plus": 1, "nearest": 1}
TIMED = {"trajectory": ("getnext", "lstm", "fpmc"), "all": ("sasrec", "flashback", "stan-plus")}


def train(model: str, history: str, seed: int) -> tuple[dict, float, float]:
    return command("train", DATA, *FLAGS, "--history", history, "--model", model, "--seed", seed)


def print_times() -> None:
    print_header("model", "history", "MRR", "epochs", "whole command", "peak memory")
    for history, models in TIMED.items():
        for model in models:
            run, taken, peak = train(model, history, 0)
            mrr = f"{run['metrics']['mrr']:.3f}"
            print_row(run["title"], history, mrr, run["epochs"], f"{taken:.0f} s", f"{peak:.2f} GB")


def rows_under(workspace: Workspace, history: str) -> dict[str, Row]:
    """Runs that the workspace already has are not trained again."""
    split = workspace.split(DATA, Protocol("sthgcn-paper", history=history))
    stored = {(run.model, run.record.seed) for run in workspace.runs(split)}
    for model, seed in ((model, seed) for model, seeds in SEEDS.items() for seed in range(seeds)):
        if (model, seed) not in stored:
            train(model, history, seed)
    return {marked_label(row): row for row in compare(workspace, split).rows}


def cells(row: Row) -> list[str]:
    *accuracies, mrr = (f"{row.metrics[name]:.3f}" for name in METRICS)
    return [*accuracies, mrr + (f" ± {row.spread['mrr']:.3f}" if row.spread else "")]


def print_accuracy(workspace: Workspace) -> None:
    tables = [rows_under(workspace, history) for history in HISTORIES]
    print_header("model", *(each for history in HISTORIES for each in (f"{history}: Acc@1", "Acc@5", "Acc@10", "MRR")))
    for label in tables[0]:
        print_row(label, *(cell for rows in tables for cell in cells(rows[label])))


def main(wanted: list[str]) -> None:
    print_machine()
    with workspace_with(DATA) as workspace:
        if wanted != ["all"]:
            print_times()
        if wanted != ["timed"]:
            print_accuracy(workspace)


if __name__ == "__main__":
    main(sys.argv[1:])
