"""Every model on GETNext's New York split, under both histories: `python -m benchmarks.getnext_split`."""

from benchmarks.common import PAPERS, PLUS, print_header, print_row, workspace_with
from poicore import Protocol, Workspace, compare
from poicore.evaluation.rows import Row
from poicore.models.registry import LEARNED_BASELINES
from poicore.report.labels import marked_label

HISTORIES = ("trajectory", "all")
METRICS = ("acc@1", "acc@5", "acc@10", "mrr")
MODELS = (*PAPERS, *PLUS, *LEARNED_BASELINES, "revisit")
# The configurations of revisit that were chosen on validation, without and with the target's time.
TUNED = (
    {"context": True, "window": 300},
    {"context": True, "window": 600, "hidden": 64, "weight_decay": 0.1, "learning_rate": 0.01, "target_time": True},
)
SEEDS = dict.fromkeys(MODELS, 3) | {"disenpoi": 1, "automtn-plus": 1, "nearest": 1}
# These have one seed under the history that their paper does not use.
OTHER_HISTORY = {"rotan": "all", "sthgcn": "trajectory"}


def rows_under(workspace: Workspace, history: str) -> dict[str, Row]:
    """Train the runs that the workspace lacks, and return the rows of their comparison."""
    split = workspace.split("getnext-nyc", Protocol("sthgcn-paper", history=history))
    for model, seeds in SEEDS.items():
        workspace.grid(split, [model], seeds=range(1 if OTHER_HISTORY.get(model) == history else seeds))
    if history == "all":
        for settings in TUNED:
            workspace.grid(split, {"revisit": settings}, seeds=range(3))
    else:
        workspace.grid(split, {"rotan": {"target_time": False}})
    return {marked_label(row): row for row in compare(workspace, split).rows}


def cells(row: Row) -> list[str]:
    *accuracies, mrr = (f"{row.metrics[name]:.3f}" for name in METRICS)
    return [*accuracies, mrr + (f" ± {row.spread['mrr']:.3f}" if row.spread else "")]


if __name__ == "__main__":
    with workspace_with("getnext-nyc") as workspace:
        tables = [rows_under(workspace, history) for history in HISTORIES]
    print_header("model" + "".join(f" | {history}: Acc@1 | Acc@5 | Acc@10 | MRR" for history in HISTORIES))
    for label in tables[0] | tables[1]:
        print_row(label, *(cell for rows in tables for cell in (cells(rows[label]) if label in rows else [""] * 4)))
