"""Commands that compare runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import poicore
from poicore import storage, text
from poicore.cli.options import AsJson, DatasetName, SplitChoice, with_split_options
from poicore.cli.output import print_frame, print_json, print_table, say
from poicore.errors import PoicoreError
from poicore.metrics import SLICE_NAMES, TITLES, Spread, TableKind, checked_metric, checked_metrics

CommonTargets = Annotated[bool, Option("--common-targets", help="Score only the test targets that every row covers.")]


def _print_comparison(comparison: "poicore.Comparison") -> None:
    from poicore.report.labels import marked_label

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
        lines.append([marked_label(row), len(row.runs), *values, interval, *known])
    print_table(
        ["model", "runs", *TITLES.values(), "MRR, 95%", "MRR sd", "validation MRR", "on targets", "train s"], lines
    )
    print(*comparison.footnotes, sep="\n")


def _beside(workspace: "poicore.Workspace", split_id: str) -> "poicore.Split":
    for run in workspace.runs():
        if run.record.split == split_id and not run.record.model_only:
            return run.split
    raise PoicoreError(f"No run is on a split {split_id!r}. `poicore list` gives each run's split.")


def _print_methods(comparisons: list["poicore.Comparison"], options: dict[str, Any]) -> None:
    from poicore.report import methods
    from poicore.report.commands import reproduction_commands
    from poicore.report.selection import select_lines

    comparisons, chosen, _ = select_lines(comparisons, options["rows"], options["names"], options["ours"])
    commands = reproduction_commands(comparisons, **options)
    print(methods.methods_paragraph(comparisons, chosen), methods.bibtex(chosen), commands, sep="\n\n")


def _plot_sensitivity(comparisons: list["poicore.Comparison"], options: dict[str, Any], file: Path) -> None:
    from poicore.figures.comparison_chart import only_sensitivity_chart
    from poicore.report.selection import chosen_lines, lines_of

    chosen, ours = chosen_lines(lines_of(comparisons), options["rows"], options["names"], options["ours"])
    figure = only_sensitivity_chart(comparisons, [ours] if ours else chosen, "acm-page")
    storage.write_bytes(file, figure.as_bytes(file.suffix[1:].lower()))
    for line in (*figure.notes, f"Wrote {file}."):
        say(line)


@with_split_options
def compare_runs(
    choice: SplitChoice,
    names: Annotated[list[str], Argument(metavar="NAME...", help="A dataset, or several to show side by side.")],
    form: Annotated[
        Literal["table", "csv", "latex", "methods"],
        Option("--format", help="'methods' gives a paragraph, BibTeX and the commands that reproduce the table."),
    ] = "table",
    best: Annotated[bool, Option("--best", help="Keep each model's best hyperparameters by validation MRR.")] = False,
    paired: Annotated[tuple[str, str] | None, Option(metavar="RUN RUN", help="Test one row against another.")] = None,
    common_targets: CommonTargets = False,
    kind: Annotated[TableKind | None, Option("--table", help="Which of a paper's tables.")] = None,
    row: Annotated[list[str] | None, Option(help="Repeat for each row to show: its name, model or run.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="ROW=NAME", help="Give a row another name.")] = None,
    metric: Annotated[list[str] | None, Option(help="Repeat for each: mrr, acc@K, recall@K, hr@K or ndcg@K.")] = None,
    spread: Annotated[Spread | None, Option(help="What is shown beside a value. By default, seeds.")] = None,
    ours: Annotated[str | None, Option(metavar="ROW", help="Test this row, and give its improvement.")] = None,
    beside: Annotated[
        list[str] | None, Option(metavar="SPLIT", help="Add a stored split as another group of columns.")
    ] = None,
    sensitivity: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the trials or the grid of --ours, or of one --row.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the runs on a split, with the heuristic baselines, and make a paper's tables."""
    from poicore.report.tables import comparisons_csv

    workspace, metrics = poicore.Workspace(), checked_metrics(metric or ())
    splits = [*(choice.of(workspace, name) for name in names), *(_beside(workspace, each) for each in beside or [])]
    comparisons = [poicore.compare(workspace, split) for split in splits]
    comparisons = [each.best_by_validation() if best else each for each in comparisons]
    comparisons = [each.on_common_targets() if common_targets else each for each in comparisons]
    test = comparisons[0].paired_test(*paired) if paired else None
    # A row's label may hold an equals sign.
    if malformed := [each for each in rename or [] if "=" not in each]:
        raise PoicoreError(f"--rename {malformed[0]} has no '='. Write it as --rename ROW=NAME.")
    options: dict[str, Any] = {"rows": row or (), "names": dict(each.rsplit("=", 1) for each in rename or [])}
    options |= {"ours": ours, "metrics": metrics}
    if sensitivity:
        _plot_sensitivity(comparisons, options, sensitivity)
    table = None
    if form != "methods" and (kind or spread or form == "latex" or any(options.values())):
        table = poicore.comparison_table(comparisons, kind or "results", spread=spread or "seeds", **options)
        for note in table.notes:
            say(note)
    if as_json:
        result = comparisons[0].to_dict() | {"others": [each.to_dict() for each in comparisons[1:]]}
        result |= {"table": table.to_dict()} if table else {}
        return print_json(result | ({} if test is None else {"paired": test.to_dict("index")}))
    if form == "methods":
        return _print_methods(comparisons, options | {"spread": spread or "seeds"})
    if form != "table":
        return print(
            (table.csv() if form == "csv" else table.latex()) if table else comparisons_csv(comparisons), end=""
        )
    if table:
        print_frame(table.shown())
        print(table.caption)
    for comparison in [] if table else comparisons:
        _print_comparison(comparison)
    if test is not None:
        print_frame(test.reset_index(names="metric"))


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
    """Compare the runs on a split within groups of test targets, such as revisits and first visits."""
    from poicore.report.labels import marked_label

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
        ["slice", "group", "targets", *(marked_label(row, metric) for row in comparison.rows)],
        (
            [kind, group, f"{n:,}", *(f"{v:.4f}" for v in values)]
            for kind, group, n, *values in table.itertuples(index=False)
        ),
    )
    print(*comparison.footnotes, sep="\n")
