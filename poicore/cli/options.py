"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import poicore
from poicore.data.protocols import PROTOCOL_CHOICES, Protocol
from poicore.errors import PoicoreError
from poicore.models.registry import use_model

AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
DatasetName = Annotated[str, Argument(metavar="NAME", help="The dataset.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, from `poicore list`.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, help="The seed.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A hyperparameter of the model.")]


def pairs(items: list[str] | None, flag: str) -> dict[str, str]:
    if malformed := [item for item in items or [] if "=" not in item]:
        raise PoicoreError(f"{flag} {malformed[0]} has no '='. Write it as {flag} KEY=VALUE.")
    return {key.strip(): value for key, _, value in (item.partition("=") for item in items or [])}


@dataclass(frozen=True)
class SplitChoice:
    protocol: str | None
    split_id: str | None
    settings: dict[str, Any]

    def of(self, workspace: "poicore.Workspace", dataset: str) -> "poicore.Split":
        stated = self.protocol or self.settings or not self.split_id
        protocol = Protocol(self.protocol, **self.settings) if stated else None
        return workspace.split(dataset, protocol, id=self.split_id)


def with_split_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `choice` by --protocol, --split, and a flag for each of the protocol's settings."""
    settings = {name: field for name, field in Protocol.model_fields.items() if name != "name"}
    flags: dict[str, tuple[Any, str | None]] = {
        "protocol": (str, f"{', '.join(PROTOCOL_CHOICES)}. By default, given if the data came split, else the first."),
        **{name: (field.annotation, field.description) for name, field in settings.items()},
        "split": (str, "The id of a stored split, in place of a protocol."),
    }

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        stated = {name: value for name in settings if (value := given.pop(name)) is not None}
        command(choice=SplitChoice(given.pop("protocol"), given.pop("split"), stated), **given)

    options = {name: Annotated[kind | None, Option(help=about)] for name, (kind, about) in flags.items()}
    return _with_flags(wrapped, command, options, "choice")


def _with_flags(
    wrapped: Callable[..., None], command: Callable[..., None], flags: dict[str, Any], without: str = ""
) -> Callable[..., None]:
    """Show Typer a command's parameters and these, which are None unless they are given."""
    keyword, own = inspect.Parameter.KEYWORD_ONLY, inspect.signature(command).parameters.values()
    parameters = [each.replace(kind=keyword) for each in own if each.name != without]
    parameters += [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in flags.items()]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def with_place_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `place`, the arguments `jobs` and `on`, by --jobs, --on, and Slurm's flags."""
    for_slurm: dict[str, Any] = {
        "partition": Annotated[str | None, Option(help="Slurm's partition.")],
        "time": Annotated[str | None, Option(help="Before a task is requeued: minutes (60), 2h or 4:00:00.")],
        "gpus": Annotated[int | None, Option(help="For each Slurm task. By default, none.")],
        "cpus": Annotated[int | None, Option(help="For each Slurm task.")],
        "memory": Annotated[str | None, Option("--memory", "--mem", help="For each Slurm task, as in 16G.")],
        "sbatch": Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Another option, such as account=lab.")],
        "wait": Annotated[bool | None, Option(help="Whether to stay until Slurm's tasks end. By default, it does.")],
    }
    flags: dict[str, Any] = {
        "jobs": Annotated[
            int | None, Option(min=1, help="How many runs train at once. On this machine, one by default.")
        ],
        "on": Annotated[Literal["local", "slurm"] | None, Option(help="This machine, or a Slurm job array.")],
    }

    @functools.wraps(command)
    def wrapped(jobs: int | None, on: str | None, **given: Any) -> None:
        stated = {name: value for name in for_slurm if (value := given.pop(name)) is not None}
        if stated and on != "slurm":
            raise PoicoreError(f"--{next(iter(stated))} is for a cluster. Add --on slurm, or leave it out.")
        options = pairs(stated.pop("sbatch", None), "--sbatch")
        slurm = poicore.Slurm(**stated, options={key.lstrip("-"): value for key, value in options.items()})
        command(place={"jobs": jobs, "on": slurm if on == "slurm" else "local"}, **given)

    return _with_flags(wrapped, command, flags | for_slurm, "place")


def with_own_models(command: Callable[..., None]) -> Callable[..., None]:
    """Add --model to a command on stored runs, to give the code that they need."""

    @functools.wraps(command)
    def wrapped(model: list[str] | None, **given: Any) -> None:
        for each in model or []:
            use_model(each)
        command(**given)

    option = Option(metavar="FILE.py:CLASS", help="The code of your own model, if a run needs it.")
    return _with_flags(wrapped, command, {"model": Annotated[list[str] | None, option]})
