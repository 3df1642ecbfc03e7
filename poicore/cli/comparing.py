"""Commands that compare runs, and that exchange splits and predictions with other programs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import poicore
from poicore import storage, text
from poicore.cli.options import (
    AsJson,
    DatasetName,
    Output,
    RunId,
    Seed,
    Settings,
    SplitChoice,
    pairs,
    with_split_options,
)
from poicore.cli.output import print_json, print_run, print_table, say
from poicore.metrics import SLICE_NAMES, TITLES, checked_metric
from poicore.workspace.records import UnknownPois

CommonTargets = Annotated[bool, Option("--common-targets", help="Score only the test targets that every row covers.")]


def _print_comparison(comparison: "poicore.Comparison") -> None:
    from poicore.evaluation import publishing

    split, lines = comparison.split, []
    print(f"{split.dataset.label}, {split.protocol.label}, split {split.id}")
    for row in comparison.rows:
        values = list(map(row.metric_text, TITLES))
        interval = comparison.interval_text(row, "mrr")
        extras = [
            (row.spread.get("mrr"), ".4f"),
            (row.validation_metrics.get("mrr"), ".4f"),
            (row.record.validation_targets or None, ","),
            (row.train_seconds, ".0f"),
        ]
        known = ["" if value is None else format(value, form) for value, form in extras]
        lines.append([publishing.marked_label(row), len(row.runs), *values, interval, *known])
    print_table(
        ["model", "runs", *TITLES.values(), "MRR, 95%", "MRR sd", "validation MRR", "on targets", "train s"], lines
    )
    print(*comparison.footnotes, sep="\n")


@with_split_options
def compare_runs(
    choice: SplitChoice,
    names: Annotated[list[str], Argument(metavar="NAME...", help="A dataset, or several to set side by side.")],
    form: Annotated[
        Literal["table", "csv", "latex", "methods"],
        Option("--format", help="'methods' gives a paragraph, BibTeX and the commands that reproduce the table."),
    ] = "table",
    best: Annotated[bool, Option("--best", help="Keep each model's best setting by validation MRR.")] = False,
    paired: Annotated[tuple[str, str] | None, Option(metavar="RUN RUN", help="Test one row against another.")] = None,
    common_targets: CommonTargets = False,
    as_json: AsJson = False,
) -> None:
    """Compare the runs on a split, with the baselines that learn nothing."""
    from poicore.evaluation import publishing

    workspace = poicore.Workspace()
    comparisons = [poicore.compare(workspace, choice.of(workspace, name)) for name in names]
    comparisons = [each.best_by_validation() if best else each for each in comparisons]
    comparisons = [each.on_common_targets() if common_targets else each for each in comparisons]
    test = comparisons[0].paired_test(*paired) if paired else None
    if as_json:
        others = {"others": [each.to_dict() for each in comparisons[1:]]}
        print_json(comparisons[0].to_dict() | others | ({} if test is None else {"paired": test.to_dict("index")}))
    elif form == "csv":
        print(publishing.as_csv(comparisons), end="")
    elif form == "latex":
        print(publishing.as_latex(comparisons), end="")
    elif form == "methods":
        paragraphs, commands = map(publishing.methods_paragraph, comparisons), map(publishing.commands, comparisons)
        print(*paragraphs, publishing.bibtex(comparisons), *commands, sep="\n\n")
    else:
        for comparison in comparisons:
            _print_comparison(comparison)
        if test is not None:
            print_table(
                ["metric", *test.columns], ([name, *(f"{v:.4f}" for v in row)] for name, *row in test.itertuples())
            )


@with_split_options
def slices(
    choice: SplitChoice,
    name: DatasetName,
    by: Annotated[str | None, Option(help=f"{', '.join(SLICE_NAMES)}. By default, each in turn.")] = None,
    metric: Annotated[str, Option(help=f"{', '.join(TITLES)}.")] = "mrr",
    form: Annotated[Literal["table", "csv"], Option("--format", help="How to print it.")] = "table",
    common_targets: CommonTargets = False,
    as_json: AsJson = False,
) -> None:
    """Compare the runs on a split within groups of test targets, such as revisits and new places."""
    from poicore.evaluation import publishing

    workspace, metric = poicore.Workspace(), checked_metric(metric)
    comparison = poicore.compare(workspace, choice.of(workspace, name), common_targets=common_targets)
    table, split = comparison.slices(by, metric), comparison.split
    if as_json:
        labels, lines = [row.label for row in comparison.rows], table.itertuples(index=False)
        rows = [
            {"slice": kind, "group": group, "targets": targets, "values": dict(zip(labels, values, strict=True))}
            for kind, group, targets, *values in lines
        ]
        about = {"dataset": split.dataset.name, "split": split.id, "metric": metric, "history": split.protocol.history}
        return print_json(about | {"rows": rows, "notes": comparison.notes})
    if form == "csv":
        return print(text.csv_bytes(table).decode(), end="")
    print(f"Test {TITLES[metric]} on {split.dataset.label}, {split.protocol.label}")
    print_table(
        ["slice", "group", "targets", *(publishing.marked_label(row, metric) for row in comparison.rows)],
        (
            [kind, group, f"{n:,}", *(f"{v:.4f}" for v in values)]
            for kind, group, n, *values in table.itertuples(index=False)
        ),
    )
    print(*comparison.footnotes, sep="\n")


@with_split_options
def export_split(choice: SplitChoice, name: DatasetName, output: Output, as_json: AsJson = False) -> None:
    """Write a split's parts and targets to a folder, for a model in any code."""
    workspace = poicore.Workspace()
    split = workspace.export_split(choice.of(workspace, name), output)
    say(f"Wrote split {split.id} to {output}. {split.describe()}")
    if as_json:
        print_json({"split": split.id, "folder": str(output), **split.statistics})


def export_predictions(run: RunId, output: Output, as_json: AsJson = False) -> None:
    """Write a run's top 20 for each test target as CSV."""
    table = poicore.Workspace().run(run).test_predictions()
    storage.write_bytes(output, text.csv_bytes(table))
    say(f"Wrote {output}.")
    if as_json:
        print_json({"run": run, "file": str(output), "rows": len(table)})


@with_split_options
def import_predictions(
    choice: SplitChoice,
    name: DatasetName,
    file: Annotated[Path, Argument(help="A table of user, step, rank, poi, and perhaps score, truth_rank, split.")],
    model: Annotated[str, Option(metavar="LABEL", help="What to call the model.")],
    seed: Seed = 0,
    uses_target_time: Annotated[bool, Option("--uses-target-time", help="It was told each target's time.")] = False,
    replace: Annotated[bool, Option("--replace", help="Delete an earlier import of this label and seed.")] = False,
    settings: Settings = None,
    unknown_pois: Annotated[UnknownPois, Option(help="With skip, an invented id is a wrong guess.")] = "refuse",
    visit_weights: Annotated[
        Path | None, Option(help="A table of user, step, visit_step, weight, and perhaps head.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a run from another program's predictions."""
    workspace = poicore.Workspace()
    split = choice.of(workspace, name)
    run = workspace.import_predictions(
        split,
        file,
        model,
        seed=seed,
        uses_target_time=uses_target_time,
        replace=replace,
        settings=pairs(settings, "--set"),
        unknown_pois=unknown_pois,
        visit_weights=visit_weights,
    )
    print_run(run, as_json)
