"""A study's file, and what it may say."""

import tomllib
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from poicore.data.protocols import Protocol
from poicore.data.public import Checksum
from poicore.data.reading.options import Clock, DateOrder, PointOrder
from poicore.errors import PoicoreError, Remedy, bad_settings
from poicore.figures.recipe import make_recipe
from poicore.figures.tile_urls import is_url
from poicore.metrics import Spread, checked_metrics
from poicore.models.registry import UNTRAINED_BASELINES
from poicore.report.published import Published

_EXAMPLES = resources.files("poicore.study") / "examples"
_CHOSEN_BY_THE_STUDY = {"runs", "user", "step", "history", "time", "leave_out", "add", "run_names"}
_listed = BeforeValidator(lambda value: value if isinstance(value, list | None) else [value])


class DatasetEntry(BaseModel):
    """A dataset of a study. Any other key is a setting of its protocol."""

    model_config = ConfigDict(frozen=True, extra="allow", coerce_numbers_to_str=True)

    name: str
    protocol: str | None = None
    settings: dict[str, Any] = {}
    spaces: dict[str, Any] = {}
    published: Published | None = None
    download: str | None = None
    file: Annotated[list[str], _listed] = []
    pois: str | None = None
    columns: dict[str, str] = {}
    date_order: DateOrder | None = None
    clock: Clock | None = None
    member: str | None = None
    encoding: str | None = None
    point_order: PointOrder | None = None
    shift_hours: float = 0
    region: str | list[float] | None = None
    checksum: Checksum = "require"

    def checked_protocol(self) -> Protocol:
        if unknown := [key for key in self.model_extra or {} if key not in Protocol.model_fields]:
            if unknown[0] in Study.model_fields:
                raise PoicoreError(f"{unknown[0]} is inside the dataset {self.name!r}. Move it above [[datasets]].")
            known = ", ".join(dict.fromkeys([*DatasetEntry.model_fields, *Protocol.model_fields]))
            raise PoicoreError(f"The dataset {self.name!r} has no key {unknown[0]!r}. Its keys are: {known}.")
        return Protocol(self.protocol, **self.model_extra or {})


class Study(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    datasets: Annotated[
        list[Annotated[DatasetEntry, BeforeValidator(lambda each: {"name": each} if isinstance(each, str) else each)]],
        _listed,
        Field(min_length=1),
    ]
    models: Annotated[list[str], _listed] = []
    heuristics: Annotated[list[str] | None, _listed] = None
    ours: str | None = None
    trials: int = Field(ge=1)
    seeds: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)] = [0]
    preset: str | None = None
    ablate: Annotated[list[str] | None, _listed] = None
    metrics: Annotated[list[str], _listed, AfterValidator(lambda names: list(checked_metrics(names)))] = []
    spread: Spread = "seeds"
    settings: dict[str, Any] = {}
    """Values for every model that has the hyperparameter, and a table for each model that has its own."""
    spaces: dict[str, Any] = {}
    """Search spaces, in the same form. They replace a model's own."""
    sweep: dict[str, Any] = {}
    """Lists of values for ours, and a table of such lists for any other model."""
    names: dict[str, str] = {}
    case: dict[str, Any] = {}
    """A figure's options, and the `dataset` to take the case from."""

    @property
    def all_models(self) -> list[str]:
        return [*dict.fromkeys(each for each in self.models if each != self.ours), *filter(None, [self.ours])]

    @property
    def figure_options(self) -> dict[str, Any]:
        return {key: value for key, value in self.case.items() if key != "dataset"}


def example(name: str) -> str:
    """The text of the study on the simulated city, or of one that reproduces a paper's table."""
    known = {each.name.removesuffix(".toml"): each for each in _EXAMPLES.iterdir()}
    if name not in known:
        raise PoicoreError(f"There is no example called {name!r}. Choose from: {', '.join(sorted(known))}.")
    return known[name].read_text(encoding="utf-8")


def in_a_study(remedy: Remedy) -> str:
    """A remedy for a dataset's entry."""
    if remedy.name == "as_name":
        return "give its entry another name"
    value = "..." if remedy.value is None else remedy.value
    line = f'columns.{remedy.name} = "{value}"' if remedy.kind == "column" else f'{remedy.name} = "{value}"'
    return f"add {line} to its entry"


def _check(study: Study) -> None:
    for entry in study.datasets:
        entry.checked_protocol()
        if entry.download and entry.file:
            raise PoicoreError(f"The dataset {entry.name!r} has both a download and a file. Remove one of the two.")
    if unknown := [name for name in study.heuristics or [] if name not in UNTRAINED_BASELINES]:
        raise PoicoreError(
            f"There is no heuristic called {unknown[0]!r}. Choose from: {', '.join(UNTRAINED_BASELINES)}."
        )
    if not study.all_models:
        raise PoicoreError('The study has no model. Add a line such as models = ["stan", "getnext"].')
    if fixed := _CHOSEN_BY_THE_STUDY & study.case.keys():
        raise PoicoreError(
            f"[case] cannot set {min(fixed)}: a study draws a typical case. Use poicore figure for others."
        )
    make_recipe(runs=["any"], **study.figure_options)
    if study.case.get("dataset", study.datasets[0].name) not in [entry.name for entry in study.datasets]:
        raise PoicoreError(f"[case] names the dataset {study.case['dataset']!r}, which is not among the datasets.")


def read_study(path: Path) -> Study:
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PoicoreError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise PoicoreError(f"{path.name} is not in UTF-8, which TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        advice = "Put text in straight quotes, and a path that has backslashes in single ones."
        raise PoicoreError(f"{path.name} is not valid TOML. {error}. {advice}") from None
    if missing := [key for key in ("datasets", "trials") if key not in written]:
        place = "as in `poicore study --example`. A line of its own goes above the first [table]"
        raise PoicoreError(f"{path.name} does not give its {missing[0]}. Add that, {place}.")
    if isinstance(written.get("seeds"), int):
        raise PoicoreError("seeds is a list of the seeds themselves, and not their number. Write it as [0, 1, 2].")
    try:
        study = Study(**written)
    except ValidationError as error:
        raise bad_settings(error, path.name, Study.model_fields) from None
    _check(study)
    named = {key: value for key in ("boundary", "streets") if not is_url(value := str(study.case.get(key, "://")))}
    files = {key: (path.parent / Path(file).expanduser()).resolve() for key, file in named.items()}
    if absent := [file for file in files.values() if not file.exists()]:
        raise PoicoreError(f"[case] names {absent[0]}, which is not there. Check the path.")
    return study.model_copy(update={"case": study.case | files})
