"""Commands that exchange splits and predictions with other programs."""

from pathlib import Path
from typing import Annotated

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
from poicore.cli.output import print_json, print_run, say
from poicore.store.origins import Missing, UnknownPois


@with_split_options
def export_split(
    choice: SplitChoice,
    name: DatasetName,
    output: Output,
    histories: Annotated[
        bool, Option("--histories", help="Also write each target's history as a line of JSON, for prompts.")
    ] = False,
    history_limit: Annotated[
        int | None, Option(min=0, help="A history's latest check-ins: 100 by default, and all at 0.")
    ] = None,
    history_set: Annotated[
        list[str] | None,
        Option(metavar="SET", help="Whose histories: train, validation or test (the default). Repeat it for several."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a split's three sets and its targets to a folder, for a model in any code."""
    from poicore.data.history_export import GROUND_TRUTH_FILE, HISTORIES_FILE

    workspace = poicore.Workspace()
    split = workspace.export_split(
        choice.of(workspace, name), output, histories=histories, history_limit=history_limit, history_sets=history_set
    )
    say(f"Wrote split {split.id} to {output}. {split.describe()}")
    if histories:
        size = f"{(output / HISTORIES_FILE).stat().st_size / 1e6:,.1f} MB"
        say(f"Write prompts from {HISTORIES_FILE} ({size}). The targets' POIs and times are in {GROUND_TRUTH_FILE}.")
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
    uses_target_time: Annotated[
        bool, Option("--uses-target-time", help="It was given the next check-in's time.")
    ] = False,
    replace: Annotated[bool, Option("--replace", help="Delete an earlier import of this label and seed.")] = False,
    settings: Settings = None,
    unknown_pois: Annotated[UnknownPois, Option(help="With skip, an invented id is a wrong prediction.")] = "refuse",
    missing: Annotated[
        Missing | None,
        Option(
            help="Targets that the file lacks count as misses, or are skipped in every comparison. By default they "
            "are misses under --test-sample, and otherwise the file is refused."
        ),
    ] = None,
    final: Annotated[
        bool, Option("--final", help="Each list is the whole answer: a ground truth that is not listed is a miss.")
    ] = False,
    visit_weights: Annotated[
        Path | None, Option(help="A table of user, step, visit_step, weight, and perhaps head.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a run from another program's predictions."""
    workspace = poicore.Workspace()
    split = choice.of(workspace, name)
    stated = pairs(settings, "--set")
    replaced = workspace.earlier_imports(split, model, seed, uses_target_time, stated) if replace else []
    dependents = workspace.dependents(replaced)
    run = workspace.import_predictions(
        split,
        file,
        model,
        seed=seed,
        uses_target_time=uses_target_time,
        replace=replace,
        settings=stated,
        unknown_pois=unknown_pois,
        visit_weights=visit_weights,
        missing=missing,
        final=final,
    )
    if replaced:
        say(f"Run {run.id} replaces {text.listed([each.id for each in replaced])}. {dependents.caveat}")
    if as_json:
        print_json(run.summary() | {"replaced": [each.id for each in replaced], "dependents": dependents.to_dict()})
    else:
        print_run(run, as_json)
