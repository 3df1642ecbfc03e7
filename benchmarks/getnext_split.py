"""Every model on GETNext's New York split, under both histories: `python -m benchmarks.getnext_split`."""

from benchmarks.common import PAPERS, PLUS, print_header, print_row, workspace_with
from poicore import Protocol, Workspace, compare
from poicore.evaluation.rows import Row
from poicore.models.registry import LEARNED_BASELINES
from poicore.report.labels import marked_label

HISTORIES = ("trajectory", "all")
METRICS = ("acc@1", "acc@5", "acc@10", "mrr")
MODELS = (*PAPERS, *PLUS, *LEARNED_BASELINES, "revisit")
SEEDS = dict.fromkeys(MODELS, 3) | {"disenpoi": 1, "automtn-plus": 1, "nearest": 1}


def rows_under(workspace: Workspace, history: str) -> dict[str, Row]:
    """Train the runs that the workspace lacks, and return the rows of their comparison."""
    split = workspace.split("getnext-nyc", Protocol("sthgcn-paper", history=history))
    for model, seeds in SEEDS.items():
        workspace.grid(split, [model], seeds=range(seeds))
    return {marked_label(row): row for row in compare(workspace, split).rows}


def cells(row: Row) -> list[str]:
    *accuracies, mrr = (f"{row.metrics[name]:.3f}" for name in METRICS)
    return [*accuracies, mrr + (f" ± {row.spread['mrr']:.3f}" if row.spread else "")]


if __name__ == "__main__":
    with workspace_with("getnext-nyc") as workspace:
        tables = [rows_under(workspace, history) for history in HISTORIES]
    print_header("model" + "".join(f" | {history}: Acc@1 | Acc@5 | Acc@10 | MRR" for history in HISTORIES))
    for label in tables[0]:
        print_row(label, *(cell for rows in tables for cell in cells(rows[label])))
