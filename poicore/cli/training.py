"""Commands that make runs."""

from typing import Annotated

from typer import Argument, Option

from poicore.cli.options import (
    AsJson,
    DatasetName,
    Device,
    RunId,
    Seed,
    Settings,
    SplitChoice,
    pairs,
    with_split_options,
)
from poicore.cli.output import in_flags, print_json, print_run, print_table, progress_display, say
from poicore.data.split import Split
from poicore.errors import PoicoreError, worded
from poicore.evaluation.ablation import ablate_request
from poicore.metrics import TITLES
from poicore.models.registry import model_class, name_of
from poicore.workspace import jobs
from poicore.workspace.records import Request
from poicore.workspace.run import Run
from poicore.workspace.store import Store
from poicore.workspace.workspace import Workspace

_MODELS = (
    "stan, stan-plus, automtn, automtn-plus, hmt-grn, disenpoi, revisit, popularity, visit-counts, markov, nearest, "
    "one that is installed, or FILE.py:CLASS."
)
Epochs = Annotated[int | None, Option(help="Most epochs.")]
Preset = Annotated[str | None, Option(help="'paper' for the paper's settings.")]


def _settings(model: str, stated: dict[str, str], epochs: int | None) -> dict[str, object]:
    # Baselines that only count have no epochs, and a loop over models should not trip on that.
    has_epochs = epochs is not None and "epochs" in model_class(name_of(model)).config_class.model_fields
    return {**({"epochs": epochs} if has_epochs else {}), **stated}


def _introduce(split: Split) -> None:
    for line in (split.describe(), *split.warnings()):
        say(line)
    if filtered := split.suggested_filter():
        flags = f"--min-poi {filtered.protocol.min_poi} --min-user {filtered.protocol.min_user}"
        say(f"The data is long-tailed. The usual filter is {flags}. With it: {filtered.describe()}")


def _train(workspace: Workspace, request: Request, split: Split) -> Run:
    store = Store(workspace.home)
    say(f"Training {request.title} as run {request.id}. Its log is {store.log_file(request.id)}.")
    with progress_display() as listener:
        return jobs.train_now(store, request, split, listener)


@with_split_options
def train(
    choice: SplitChoice,
    name: DatasetName,
    model: Annotated[str, Option(help=_MODELS)],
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
    from poicore.workspace.fitting import make_request

    workspace = Workspace()
    split = choice.of(workspace, name)
    stated, scoring = _settings(model, pairs(settings, "--set"), epochs), pairs(evaluate, "--evaluate")
    request = make_request(split, model, stated, preset, seed, device, scoring, label)
    _introduce(split)
    print_run(_train(workspace, request, split), as_json)


@with_split_options
def grid(
    choice: SplitChoice,
    name: DatasetName,
    model: Annotated[list[str], Option(help=f"Repeat for each: {_MODELS}")],
    seed: Annotated[list[int] | None, Option(help="Repeat for each seed.")] = None,
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="A setting and its values.")] = None,
    epochs: Epochs = None,
    device: Device = "auto",
    preset: Preset = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Train every combination of several models, seeds and values of a setting, one after another."""
    from poicore.workspace.grid import grid_requests

    workspace = Workspace()
    split = choice.of(workspace, name)
    values = {key: [value] for key, value in pairs(settings, "--set").items()}
    values |= {key: listed.split(",") for key, listed in pairs(vary, "--vary").items()}
    requests = grid_requests(
        split, {each: _settings(each, {}, epochs) for each in model}, seed or [0], values, preset, device
    )
    _introduce(split)
    runs, failures = [], []
    for request in requests:
        try:
            runs.append(_train(workspace, request, split))
        except PoicoreError as error:
            failures.append(f"{request.title}, seed {request.seed}: {worded(error.parts, in_flags)}")
    if as_json:
        print_json({"runs": [run.id for run in runs], "split": split.id, "failures": failures})
    else:
        for run in runs:
            print_run(run, False)
    if failures:
        raise PoicoreError(f"{len(failures)} of {len(requests)} runs failed. " + " ".join(failures))


@with_split_options
def ablate(
    choice: SplitChoice,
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
    from poicore.workspace.fitting import make_request

    workspace = Workspace()
    split = choice.of(workspace, name)
    request = make_request(split, model, _settings(model, pairs(settings, "--set"), epochs), preset, seed, device)
    _introduce(split)
    found = ablate_request(Store(workspace.home), request, split, lambda each: _train(workspace, each, split))
    if as_json:
        return print_json(found.to_dict())
    print(f"{request.title} on {split.dataset.label}, {split.protocol.label}, seed {seed}")
    print(f"It reads {split.protocol.history_text}.")
    lines = [["nothing", found.run.id, *map(found.run.record.metric_text, TITLES), "", ""]]
    for row in found.rows:
        change = [f"{row.difference:+.4f}", "{:+.4f} to {:+.4f}".format(*row.interval)]
        lines.append([row.without, row.run.id, *map(row.run.record.metric_text, TITLES), *change])
    print_table(["without", "run", *TITLES.values(), "change in MRR", "95% interval"], lines)
    print(*found.run.record.variant_note, "Intervals are from resampling users, and leave out the luck of the seed.")


def resume(run: RunId, as_json: AsJson = False) -> None:
    """Go on with an interrupted or cancelled run from its last finished epoch."""
    with progress_display() as listener:
        finished = Workspace().resume(run, progress=listener)
    print_run(finished, as_json)


def evaluate(run: RunId, settings: Settings = None, device: Device = "auto", as_json: AsJson = False) -> None:
    """Score a run's weights again, as a new run, under settings that need no retraining."""
    from poicore.workspace import applying

    workspace = Workspace()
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
    same_users: Annotated[
        bool | None, Option(help="Whether equal user ids are the same people. By default, their check-ins decide.")
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a trained run on another dataset, with no retraining."""
    workspace = Workspace()
    source, split = workspace.run(run), choice.of(workspace, name)
    with progress_display() as listener:
        applied = workspace.apply(source, split, same_users=same_users, device=device, progress=listener)
    print_run(applied, as_json)


def check(
    model: Annotated[str, Argument(help="A model's name, or FILE.py:CLASS.")],
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run the contract suite on a model, with simulated check-ins."""
    from poicore.checking import check_model

    report = check_model(model, **pairs(settings, "--set"))
    if as_json:
        print_json(report.to_dict())
    else:
        print(report)
    report.require()
