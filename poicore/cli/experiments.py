"""Commands that tune models, and that make a paper's experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import poicore
from poicore.cli.options import (
    AsJson,
    DatasetName,
    Device,
    PlaceChoice,
    Settings,
    SplitChoice,
    pairs,
    with_place_options,
    with_split_options,
)
from poicore.cli.output import print_frame, print_json, progress_display, say
from poicore.cli.training import MODELS, Epochs, Preset, introduce, unstored
from poicore.errors import PoicoreError

_NOT_YET = "`poicore list` shows how far they are. Once they have ended, run this command again for the next step."


@with_place_options
@with_split_options
def tune(
    choice: SplitChoice,
    place: PlaceChoice,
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
    as_json: AsJson = False,
) -> None:
    """Give each model the same number of trials on validation, then train and test the winners.

    A setting that is given is not searched. After a stop, the same command goes on.
    """
    from poicore.jobs.runner import running
    from poicore.store.store import Store
    from poicore.tuning import tuning

    workspace = poicore.Workspace()
    split, stated = choice.of(workspace, name), {} if epochs is None else {"epochs": str(epochs)}
    with running(Store(workspace.home), place.placement, model) as runner:
        from poicore.runs.grid import shared_settings

        models, here = shared_settings(model, stated | pairs(settings, "--set")), place.placement.checked_device(device)
        searchers = tuning.searchers_for(split, models, trials, seed or [0], preset, here)
        introduce(split)
        with progress_display() as listener:
            tuned, outcome = tuning.finish_searches(runner, searchers, listener, say, place.waits)
    if outcome.unfinished:
        say(_NOT_YET)
    found = tuning.Tuning(list(tuned.values()))
    if as_json:
        print_json(found.to_dict() | {"dataset": name, "split": split.id, **unstored(outcome)})
    elif tuned:
        print_frame(found.table())
    outcome.require_all()


@with_place_options
def study(
    place: PlaceChoice,
    file: Annotated[Path | None, Argument(help="A study, in TOML.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The folder to write to.")] = None,
    example: Annotated[bool, Option("--example", help="Print a study that runs as it is.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check the file, and print the work.")] = False,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Do what a study still lacks, and write its tables, figures, methods and experiments.tex."""
    if example:
        from poicore.study.file import EXAMPLE

        return print_json({"example": EXAMPLE}) if as_json else print(EXAMPLE, end="")
    if not file or not (output or dry_run):
        raise PoicoreError("Give a study and a folder: poicore study study.toml -o FOLDER. For a file, add --example.")
    from poicore.study.study import conduct

    with progress_display() as listener:
        folder = None if dry_run else output
        report = conduct(poicore.Workspace(), file, folder, place.placement, device, listener, say, place.waits)
    for line in (*report.notes, *[_NOT_YET] * bool(report.outcome.unfinished)):
        say(line)
    if as_json:
        print_json(report.to_dict() | unstored(report.outcome))
    elif report.files:
        print(report.tables["results"], f"Wrote {len(report.files)} files to {output}.", sep="\n\n")
        print("For the PDF, run there: pdflatex experiments, bibtex experiments, and pdflatex experiments twice more.")
    report.outcome.require_all()
