"""Commands that make runs."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import poicore
from poicore import text
from poicore.cli.options import (
    AsJson,
    DatasetName,
    Device,
    PlaceChoice,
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
from poicore.jobs.job import Job, cancel_all, train_now
from poicore.metrics import TITLES
from poicore.models.registry import model_class, name_of
from poicore.store.folders import Folders, home_folder
from poicore.store.records import Fit, Request

if TYPE_CHECKING:
    from poicore.jobs.runner import Outcome

MODELS = (
    "stan, stan-plus, automtn, automtn-plus, hmt-grn, disenpoi, getnext, flashback, sasrec, lstm, fpmc, revisit, "
    "popularity, visit-counts, markov, nearest, one that is installed, or FILE.py:CLASS."
)
Epochs = Annotated[int | None, Option(help="Most epochs.")]
Preset = Annotated[str | None, Option(help="'paper' for the paper's settings, or 'gpu' for fewer, larger steps.")]


def _settings(model: str, stated: dict[str, str], epochs: int | None) -> dict[str, object]:
    # Baselines that only count have no epochs, and a loop over models should not trip on that.
    has_epochs = epochs is not None and "epochs" in model_class(name_of(model)).config_class.model_fields
    return {**({"epochs": epochs} if has_epochs else {}), **stated}


def introduce(split: "poicore.Split") -> None:
    for line in (split.describe(), *split.warnings()):
        say(line)
    if filtered := split.suggested_filter():
        flags = f"--min-poi {filtered.protocol.min_poi} --min-user {filtered.protocol.min_user}"
        say(f"The data is long-tailed. The usual filter is {flags}. With it: {filtered.describe()}")


def _finish(
    place: PlaceChoice, split: "poicore.Split", models: list[str], make: Callable[[], list[Request]]
) -> "Outcome":
    """`make` gives the requests. It loads PyTorch, so helpers are started first."""
    from poicore.jobs.runner import running
    from poicore.store.store import Store

    with running(Store(home_folder()), place.placement, models) as runner:
        requests = make()
        introduce(split)
        with progress_display() as listener:
            outcome = runner.finish(requests, listener, say, place.waits)
    if outcome.unfinished:
        say("`poicore list` shows how far they are. For the results, run this command again.")
    return outcome


def unstored(outcome: "Outcome") -> dict[str, Any]:
    failures = [worded(failure, in_flags) for failure in outcome.failures]
    return {"failures": failures, "unfinished": [job.id for job in outcome.unfinished], "reused": outcome.reused}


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
        list[str] | None, Option(metavar="KEY=VALUE", help="A setting for scoring only, as in `poicore evaluate`.")
    ] = None,
    label: Annotated[str | None, Option(help="What tables and figures call this run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Train a model and rank all POIs for every test target."""
    from poicore.runs.fitting import make_request

    workspace = poicore.Workspace()
    split = choice.of(workspace, name)
    stated, scoring = _settings(model, pairs(settings, "--set"), epochs), pairs(evaluate, "--evaluate")
    request = make_request(split, model, stated, preset, seed, device, scoring, label)
    introduce(split)
    say(f"Training {request.title} as run {request.id}. Its log is {workspace.log_file(request.id)}.")
    with progress_display() as listener:
        run = train_now(Folders(workspace.home), request, split, listener)
    print_run(run, as_json)


@with_place_options
@with_split_options
def grid(
    choice: SplitChoice,
    place: PlaceChoice,
    name: DatasetName,
    model: Annotated[list[str], Option(help=f"Repeat for each: {MODELS}")],
    seed: Annotated[list[int] | None, Option(help="Repeat for each seed.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="A setting and its values.")] = None,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Train every combination of several models, seeds and values of a setting. Stored runs are not trained again."""
    split = choice.of(poicore.Workspace(), name)
    values = {key: [value] for key, value in pairs(settings, "--set").items()}
    values |= {key: listed.split(",") for key, listed in pairs(vary, "--vary").items()}

    def make() -> list[Request]:
        from poicore.runs.grid import grid_requests

        models = {each: _settings(each, {}, epochs) for each in model}
        return grid_requests(split, models, seed or [0], values, preset, place.placement.checked_device(device))

    outcome = _finish(place, split, model, make)
    if as_json:
        print_json({"runs": [run.id for run in outcome.runs], "split": split.id, **unstored(outcome)})
    else:
        for run in outcome.runs:
            print_run(run, False)
    outcome.require_all()


@with_place_options
@with_split_options
def ablate(
    choice: SplitChoice,
    place: PlaceChoice,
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
    from poicore.evaluation.ablation import ablation_of, ablation_requests

    split, requests = choice.of(poicore.Workspace(), name), list[Request]()

    def make() -> list[Request]:
        from poicore.runs.fitting import make_request

        stated, here = _settings(model, pairs(settings, "--set"), epochs), place.placement.checked_device(device)
        requests.extend(ablation_requests(make_request(split, model, stated, preset, seed, here), split))
        return requests

    outcome = _finish(place, split, [model], make)
    whole = next((run for run in outcome.runs if run.record.trains_as(requests[0])), None)
    if as_json:
        print_json((ablation_of(whole).to_dict() if whole else {"run": None, "rows": []}) | unstored(outcome))
    elif whole:
        _print_ablation(ablation_of(whole))
    outcome.require_all()


def _print_ablation(found: "poicore.Ablation") -> None:
    record, split = found.run.record, found.run.split
    print(f"{record.title} on {split.dataset.label}, {split.protocol.label}, seed {record.seed}")
    print(f"It reads {split.protocol.history_text}.")
    lines = [["nothing", found.run.id, *map(found.run.record.metric_text, TITLES), "", ""]]
    for row in found.rows:
        change = [f"{row.difference:+.4f}", "{:+.4f} to {:+.4f}".format(*row.interval)]
        lines.append([row.without, row.run.id, *map(row.run.record.metric_text, TITLES), *change])
    print_table(["without", "run", *TITLES.values(), "change in MRR", "95% interval"], lines)
    print(*found.run.record.variant_note, "Intervals are from resampling users, and leave out the luck of the seed.")


def resume(
    run: RunId,
    device: Annotated[str | None, Option(help="Another than it had: auto, cpu, cuda or cuda:N.")] = None,
    as_json: AsJson = False,
) -> None:
    """Go on here with an interrupted or cancelled run, from its last finished epoch."""
    with progress_display() as listener:
        finished = poicore.Workspace().resume(run, progress=listener, device=device)
    print_run(finished, as_json)


def cancel(
    runs: Annotated[list[str] | None, Argument(help="Unfinished runs' ids.")] = None,
    everything: Annotated[bool, Option("--all", help="All that are queued or training.")] = False,
    as_json: AsJson = False,
) -> None:
    """Stop runs that are queued or training, here or on Slurm. Their finished epochs are kept."""
    folders = Folders(home_folder())
    if bool(runs) == everything:
        raise PoicoreError("Name the runs to cancel, or give --all.")
    if runs:
        active = cancel_all([Job.find(folders, run) for run in runs])
    else:
        from poicore.tuning.queued_tuning import cancel_everything

        active = cancel_everything(poicore.Workspace())
    if as_json:
        return print_json({"cancelled": [job.id for job in active]})
    print(f"Cancelled {text.counted(len(active), 'run')}.")


def evaluate(run: RunId, settings: Settings = None, device: Device = "auto", as_json: AsJson = False) -> None:
    """Score a run's weights again, as a new run, under settings that need no retraining."""
    from poicore.runs import applying
    from poicore.store.store import Store

    workspace = poicore.Workspace()
    with progress_display() as listener:
        scored = applying.evaluate(
            Store(workspace.home), workspace.run(run), pairs(settings, "--set"), device, listener
        )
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
    from poicore.checks import check_model

    report = check_model(model, **pairs(settings, "--set"))
    if as_json:
        print_json(report.to_dict())
    else:
        print(report)
    report.require()
