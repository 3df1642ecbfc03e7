"""Commands that tune models, and that make a paper's experiments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import poicore
from poicore.cli.options import (
    AsJson,
    DatasetName,
    Device,
    Settings,
    SplitChoice,
    pairs,
    with_place_options,
    with_split_options,
)
from poicore.cli.output import print_frame, print_json, say
from poicore.cli.training import MODELS, Epochs, Preset, introduce, many_runs
from poicore.errors import PoicoreError


@with_place_options
@with_split_options
def tune(
    choice: SplitChoice,
    place: dict[str, Any],
    name: DatasetName,
    model: Annotated[list[str], Option(help=f"Repeat for each: {MODELS}")],
    trials: Annotated[int, Option(min=1, help="For each model. The first has its defaults.")],
    seed: Annotated[
        list[int] | None, Option(help="Repeat for each seed of the winner. The first also fixes the search.")
    ] = None,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    space: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="Search only these, each as 16,32,64 or 0..0.5 or '0.001..0.1 log'."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give each model the same number of trials on validation, then train and test the winners.

    A hyperparameter that is given is not searched. After a stop, the same command continues.
    """
    from poicore.runs.grid import shared_settings

    workspace = poicore.Workspace()
    models = shared_settings(model, ({} if epochs is None else {"epochs": str(epochs)}) | pairs(settings, "--set"))
    split = introduce(workspace, choice, name)
    options = {"trials": trials, "seeds": seed or [0], "preset": preset, "device": device, **place}
    options["spaces"] = shared_settings(model, pairs(space, "--space"))
    with many_runs(poicore.tune, workspace, split, models, **options) as (found, lacking):
        if as_json:
            print_json(found.to_dict() | {"dataset": name, "split": split.id, **lacking})
        elif found.models:
            print_frame(found.table())


@with_place_options
def study(
    place: dict[str, Any],
    file: Annotated[
        Path | None, Argument(help="A study, in TOML. With --example: stan, automtn, hmt-grn or disenpoi.")
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder to write to.")] = None,
    example: Annotated[bool, Option("--example", help="Print the demo's study, or a paper's.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the file, and print the work.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Do what a study still lacks, and write its tables, figures, methods and experiments.tex."""
    if example:
        from poicore.study.file import example as example_text

        written = example_text(str(file or "demo"))
        return print_json({"example": written}) if as_json else print(written, end="")
    if not file or not (output or dry_run):
        raise PoicoreError("Give a study and a folder: poicore study study.toml -o FOLDER. For a file, add --example.")
    folder = None if dry_run else output
    with many_runs(poicore.run_study, poicore.Workspace(), file, folder, device=device, **place) as (report, lacking):
        for note in report.notes:
            say(note)
        if as_json:
            print_json(report.to_dict() | lacking)
        elif report.files:
            print(report.tables["results"], f"Wrote {len(report.files)} files to {output}.", sep="\n\n")
            print("For the PDF, run there: pdflatex experiments, bibtex experiments, then pdflatex experiments twice.")
