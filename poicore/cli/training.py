"""Commands that make runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Option

import poicore
from poicore import text
from poicore.cli.options import (
    AsJson,
    DatasetName,
    Device,
    RunId,
    Seed,
    Settings,
    SplitChoice,
    pairs,
    with_place_options,
    with_split_options,
)
from poicore.cli.output import in_flags, print_json, print_run, print_table, progress_display, say
from poicore.errors import PoicoreError, worded
from poicore.metrics import TITLES
from poicore.models.registry import model_class, name_of
from poicore.store.origins import Fit

MODELS = (
    "stan, stan-plus, automtn, automtn-plus, hmt-grn, disenpoi, getnext, flashback, sasrec, lstm, fpmc, revisit, "
    "popularity, visit-counts, markov, nearest, one that is installed, or FILE.py:CLASS."
)
Epochs = Annotated[int | None, Option(help="The maximum number of epochs.")]
Preset = Annotated[
    str | None, Option(help="'paper' for the paper's hyperparameters, or 'gpu' for fewer, larger steps.")
]


def _settings(model: str, stated: dict[str, str], epochs: int | None) -> dict[str, object]:
    # Heuristic baselines have no epochs, and a loop over models should not trip on that.
    has_epochs = epochs is not None and "epochs" in model_class(name_of(model)).config_class.model_fields
    return {**({"epochs": epochs} if has_epochs else {}), **stated}


def introduce(workspace: "poicore.Workspace", choice: SplitChoice, name: str) -> "poicore.Split":
    """The chosen split, once its size and warnings are printed."""
    (split := choice.of(workspace, name)).require_targets()
    for line in (split.describe(), *split.warnings()):
        say(line)
    if filtered := split.suggested_filter():
        flags = f"--min-poi {filtered.protocol.min_poi} --min-user {filtered.protocol.min_user}"
        say(f"The data is long-tailed. The usual filter is {flags}. With it: {filtered.describe()}")
    return split


@contextmanager
def many_runs(call: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The result of a call that makes many runs, with the JSON of those that it lacks.

    Failures are raised afterwards.
    """
    try:
        with progress_display() as listener:
            result = call(*arguments, **options, progress=listener)
    except poicore.Incomplete as error:
        failures = [worded(failure, in_flags) for failure in error.outcome.failures]
        if unfinished := [job.id for job in error.outcome.unfinished]:
            say("`poicore list` shows their progress. Once they have ended, run this command again.")
        yield error.result, {"failures": failures, "unfinished": unfinished}
        if failures:
            raise
    else:
        yield result, {"failures": [], "unfinished": []}


@with_split_options
def train(
    choice: SplitChoice,
    name: DatasetName,
    model: Annotated[str, Option(help=MODELS)],
    seed: Seed = 0,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    evaluate: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A hyperparameter for scoring only, as in `poicore evaluate`."),
    ] = None,
    label: Annotated[str | None, Option(help="What tables and figures call this run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model and rank all POIs for every test target."""
    workspace = poicore.Workspace()
    options: dict[str, Any] = {"seed": seed, "device": device, "preset": preset, "label": label}
    options |= {
        "settings": _settings(model, pairs(settings, "--set"), epochs),
        "evaluate": pairs(evaluate, "--evaluate"),
    }
    split = introduce(workspace, choice, name)
    with progress_display() as listener:
        run = workspace.train(split, model, progress=listener, **options)
    print_run(run, as_json)


@with_place_options
@with_split_options
def grid(
    choice: SplitChoice,
    place: dict[str, Any],
    name: DatasetName,
    model: Annotated[list[str], Option(help=f"Repeat for each: {MODELS}")],
    seed: Annotated[list[int] | None, Option(help="Repeat for each seed.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="A hyperparameter and its values.")] = None,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Train every combination of models, seeds and hyperparameter values that is not yet stored."""
    workspace = poicore.Workspace()
    values = {key: [value] for key, value in pairs(settings, "--set").items()}
    values |= {key: listed.split(",") for key, listed in pairs(vary, "--vary").items()}
    models = {each: _settings(each, {}, epochs) for each in model}
    split = introduce(workspace, choice, name)
    stored = {run.id for run in workspace.runs(split)}
    options = {"seeds": seed or [0], "vary": values, "preset": preset, "device": device, **place}
    with many_runs(workspace.grid, split, models, **options) as (runs, lacking):
        ids = [run.id for run in runs]
        if as_json:
            print_json({"runs": ids, "split": split.id, "reused": len(stored.intersection(ids)), **lacking})
        else:
            for run in runs:
                print_run(run, False)


@with_place_options
@with_split_options
def ablate(
    choice: SplitChoice,
    place: dict[str, Any],
    name: DatasetName,
    model: Annotated[str, Option(help="A model that has mechanisms, such as stan or getnext, or your own.")],
    seed: Seed = 0,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Train a model, and again without each mechanism in turn. Runs that are stored are not trained again."""
    workspace = poicore.Workspace()
    stated = _settings(model, pairs(settings, "--set"), epochs)
    options = {"seed": seed, "device": device, "preset": preset, "settings": stated, **place}
    with many_runs(poicore.ablate, workspace, introduce(workspace, choice, name), model, **options) as (found, lacking):
        if as_json:
            print_json((found.to_dict() if found else {"run": None, "rows": []}) | lacking)
        elif found:
            _print_ablation(found)


def _print_ablation(found: "poicore.Ablation") -> None:
    from poicore.evaluation.histories import history_sentences

    record, split = found.run.record, found.run.split
    print(f"{record.title} on {split.dataset.label}, {split.protocol.label}, seed {record.seed}")
    print(f"A history is {split.protocol.history_text}.", *history_sentences([(record.title, record)]))
    lines = [["nothing", found.run.id, *map(found.run.record.metric_text, TITLES), "", ""]]
    for row in found.rows:
        change = [f"{row.difference:+.4f}", "{:+.4f} to {:+.4f}".format(*row.interval)]
        lines.append([row.without, row.run.id, *map(row.run.record.metric_text, TITLES), *change])
    print_table(["without", "run", *TITLES.values(), "change in MRR", "95% interval"], lines)
    print(
        *found.run.record.variant_note,
        "Intervals are from resampling users, and do not include the variation between seeds.",
    )


def resume(
    run: RunId,
    device: Annotated[str | None, Option(help="Another device: auto, cpu, cuda or cuda:N.")] = None,
    as_json: AsJson = False,
) -> None:
    """Continue an interrupted or cancelled run here, from its last finished epoch."""
    with progress_display() as listener:
        finished = poicore.Workspace().resume(run, progress=listener, device=device)
    print_run(finished, as_json)


def cancel(
    runs: Annotated[list[str] | None, Argument(help="Unfinished runs' ids.")] = None,
    everything: Annotated[bool, Option("--all", help="All that are queued or training.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop runs that are queued or training, here or on Slurm. Their finished epochs are kept."""
    if bool(runs) == everything:
        raise PoicoreError("Name the runs to cancel, or give --all.")
    active = poicore.Workspace().cancel(runs or None)
    if as_json:
        return print_json({"cancelled": [job.id for job in active]})
    print(f"Cancelled {text.counted(len(active), 'run')}.")


def evaluate(run: RunId, settings: Settings = None, device: Device = "auto", as_json: AsJson = False) -> None:
    """Score a run's weights again, as a new run, under hyperparameters that need no retraining."""
    with progress_display() as listener:
        scored = poicore.Workspace().evaluate(run, device=device, progress=listener, settings=pairs(settings, "--set"))
    print_run(scored, as_json)


@with_split_options
def apply(
    choice: SplitChoice,
    run: RunId,
    name: DatasetName,
    fit: Annotated[Fit, Option(help="What to train there: nothing, the new rows, or everything.")] = "embeddings",
    same_users: Annotated[
        bool | None, Option(help="Whether equal user ids are the same people. By default, only in the same dataset.")
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a trained run on another dataset, in any city."""
    workspace = poicore.Workspace()
    source, split = workspace.run(run), choice.of(workspace, name)
    with progress_display() as listener:
        applied = workspace.apply(source, split, fit=fit, same_users=same_users, device=device, progress=listener)
    print_run(applied, as_json)


def check(
    model: Annotated[str, Argument(help="A model's name, or FILE.py:CLASS.")],
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run the contract suite on a model, with simulated check-ins."""
    report = poicore.check_model(model, **pairs(settings, "--set"))
    if as_json:
        print_json(report.to_dict())
    else:
        print(report)
    report.require()
