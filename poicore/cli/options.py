"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from poicore.cli.output import say
from poicore.data.protocols import PROTOCOL_CHOICES, Protocol, parts_ignored
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.registry import use_model
from poicore.workspace.workspace import Workspace

AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
DatasetName = Annotated[str, Argument(metavar="NAME", help="The dataset.")]
RunId = Annotated[str, Argument(metavar="RUN", help="A run's id, from `poicore list`.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, help="The seed.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the model.")]


def pairs(items: list[str] | None, flag: str) -> dict[str, str]:
    if malformed := [item for item in items or [] if "=" not in item]:
        raise PoicoreError(f"{flag} {malformed[0]} has no '='. Write it as {flag} KEY=VALUE.")
    return {key.strip(): value for key, _, value in (item.partition("=") for item in items or [])}


@dataclass(frozen=True)
class SplitChoice:
    protocol: str | None
    split_id: str | None
    settings: dict[str, Any]

    def of(self, workspace: Workspace, dataset: str) -> Split:
        stated = self.protocol or self.settings or not self.split_id
        protocol = Protocol(self.protocol or "chronological", **self.settings) if stated else None
        remedy = "To use them, add --protocol given."
        if not (self.protocol or self.split_id) and (note := parts_ignored(workspace.dataset(dataset), remedy)):
            say(note)
        return workspace.split(dataset, protocol, id=self.split_id)


def with_split_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's `choice` by --protocol, --split, and a flag for each of the protocol's settings."""
    settings = {name: field for name, field in Protocol.model_fields.items() if name != "name"}
    flags: dict[str, tuple[Any, str | None]] = {
        "protocol": (str, f"{', '.join(PROTOCOL_CHOICES)}. The first is the default."),
        **{name: (field.annotation, field.description) for name, field in settings.items()},
        "split": (str, "The id of a stored split, in place of a protocol."),
    }

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        stated = {name: value for name in settings if (value := given.pop(name)) is not None}
        command(choice=SplitChoice(given.pop("protocol"), given.pop("split"), stated), **given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [p.replace(kind=keyword) for p in inspect.signature(command).parameters.values() if p.name != "choice"]
    for name, (kind, about) in flags.items():
        parameters.append(
            inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind | None, Option(help=about)])
        )
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def with_own_models(command: Callable[..., None]) -> Callable[..., None]:
    """Add --model to a command on stored runs, to give the code that they need."""

    @functools.wraps(command)
    def wrapped(model: list[str] | None, **given: Any) -> None:
        for each in model or []:
            use_model(each)
        command(**given)

    keyword, about = inspect.Parameter.KEYWORD_ONLY, "The code of your own model, if a run needs it."
    option = Annotated[list[str] | None, Option(metavar="FILE.py:CLASS", help=about)]
    parameters = [each.replace(kind=keyword) for each in inspect.signature(command).parameters.values()]
    parameters.append(inspect.Parameter("model", keyword, default=None, annotation=option))
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped
