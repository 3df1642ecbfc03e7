"""Commands that compare runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import poicore
from poicore import storage, text
from poicore.cli.options import AsJson, DatasetName, SplitChoice, with_split_options
from poicore.cli.output import print_frame, print_json, print_table, say
from poicore.errors import PoicoreError
from poicore.metrics import SLICE_NAMES, TITLES, Spread, TableKind, Template, checked_metric, checked_metrics

if TYPE_CHECKING:
    from poicore.report.selection import Selection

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


def _text(selection: "Selection", form: str) -> str:
    from poicore.report import section
    from poicore.report.commands import reproduction_commands
    from poicore.report.tables import tables_of
    from poicore.study.draft import study_text

    if form == "study":
        return study_text(selection)
    for note in section.section_notes(selection):
        say(note)
    if form == "section":
        return section.section_latex(selection, {kind: table.label for kind, table in tables_of(selection).items()})
    return "\n\n".join(
        [section.section_text(selection), section.bibtex(selection), reproduction_commands(selection), ""]
    )


def _table(selection: "Selection", kind: str) -> "poicore.Table":
    from poicore.report.commands import ablation_commands
    from poicore.report.tables import table_of

    if kind == "ablations" and (commands := ablation_commands(selection)):
        say("\n".join(["These commands train the ablations that are missing:", *commands]))
    table = table_of(selection, kind)
    for note in table.notes:
        say(note)
    return table


def _plot_sensitivity(selection: "Selection", file: Path) -> None:
    from poicore.figures.comparison_chart import only_sensitivity_chart

    lines = [selection.ours] if selection.ours else selection.lines
    figure = only_sensitivity_chart(selection.comparisons, lines, "acm-page")
    storage.write_bytes(file, figure.as_bytes(file.suffix[1:].lower()))
    for line in (*figure.notes, f"Wrote {file}."):
        say(line)


@with_split_options
def compare_runs(
    choice: SplitChoice,
    names: Annotated[list[str], Argument(metavar="NAME...", help="A dataset, or several to show side by side.")],
    form: Annotated[
        Literal["table", "csv", "latex", "methods", "section", "study"],
        Option(
            "--format",
            help="'methods' gives the text, BibTeX and the commands that reproduce the table; 'section' the text as "
            "LaTeX; and 'study' a study's file.",
        ),
    ] = "table",
    best: Annotated[bool, Option("--best", help="Keep each model's best hyperparameters by validation MRR.")] = False,
    paired: Annotated[tuple[str, str] | None, Option(metavar="RUN RUN", help="Test one row against another.")] = None,
    common_targets: CommonTargets = False,
    kind: Annotated[TableKind | None, Option("--table", help="Which of a paper's tables.")] = None,
    row: Annotated[list[str] | None, Option(help="Repeat for each row to show: its name, model or run.")] = None,
    rename: Annotated[list[str] | None, Option(metavar="ROW=NAME", help="Give a row another name.")] = None,
    metric: Annotated[
        list[str] | None,
        Option(
            help="Repeat for each: mrr; acc, recall, hr, precision, ndcg, mrr or map with @K; any of those after "
            "new-; auc; logloss."
        ),
    ] = None,
    spread: Annotated[Spread | None, Option(help="What is shown beside a value. By default, seeds.")] = None,
    ours: Annotated[str | None, Option(metavar="ROW", help="Test this row, and give its improvement.")] = None,
    beside: Annotated[
        list[str] | None, Option(metavar="SPLIT", help="Add a stored split as another group of columns.")
    ] = None,
    template: Annotated[Template, Option(help="The page that a LaTeX table has to fit.")] = "acm",
    sensitivity: Annotated[
        Path | None, Option(metavar="FILE", help="Plot the trials or the grid of --ours, or of one --row.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the runs on a split, with the heuristic baselines, and make a paper's tables."""
    from poicore.report.selection import Selection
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
    new_names = dict(each.rsplit("=", 1) for each in rename or [])
    selection = Selection.of(comparisons, row or (), new_names, ours, metrics, spread or "seeds")
    if sensitivity:
        _plot_sensitivity(selection, sensitivity)
    is_text = form in ("methods", "section", "study")
    wants_table = not is_text and any([kind, spread, form == "latex", row, rename, ours, metrics])
    table = _table(selection, kind or "results") if wants_table else None
    if as_json:
        result = comparisons[0].to_dict() | {"others": [each.to_dict() for each in comparisons[1:]]}
        result |= {"table": table.to_dict()} if table else {}
        return print_json(result | ({} if test is None else {"paired": test.to_dict("index")}))
    if is_text:
        return print(_text(selection, form), end="")
    if form != "table":
        return print(
            (table.csv() if form == "csv" else table.latex(template)) if table else comparisons_csv(comparisons), end=""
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
