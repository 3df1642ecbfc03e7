"""Models by name: the built-in ones, those of the entry-point group `poicore.models`, and those that the user brings.

Only the user's own words import a file, or a job's copy of it: a `FILE.py:CLASS` that they give, or POICORE_MODELS.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from poicore import storage
from poicore.data.protocols import Protocol
from poicore.errors import PoicoreError, some_of
from poicore.models import files
from poicore.models.code import fingerprint

if TYPE_CHECKING:
    from poicore.models.contract import Model

ModelChoice: TypeAlias = "str | type[Model]"
Models: TypeAlias = Sequence[str] | Mapping[str, Mapping[str, Any]]
FILES_SETTING = "POICORE_MODELS"
_ENTRY_POINT_GROUP = "poicore.models"
_BUILT_IN = {
    "stan": "poicore.models.stan.model:Stan",
    "stan-plus": "poicore.models.stan.plus:StanPlus",
    "automtn": "poicore.models.automtn.model:AutoMtn",
    "automtn-plus": "poicore.models.automtn.plus:AutoMtnPlus",
    "hmt-grn": "poicore.models.hmt_grn.model:HmtGrn",
    "disenpoi": "poicore.models.disenpoi.model:DisenPoi",
    "rotan": "poicore.baselines.rotan:Rotan",
    "sthgcn": "poicore.baselines.sthgcn:Sthgcn",
    "getnext": "poicore.baselines.getnext:GetNext",
    "flashback": "poicore.baselines.flashback:Flashback",
    "sasrec": "poicore.baselines.sasrec:SasRec",
    "lstm": "poicore.baselines.lstm:Lstm",
    "fpmc": "poicore.baselines.fpmc:Fpmc",
    "revisit": "poicore.models.revisit:Revisit",
    "popularity": "poicore.models.counting:Popularity",
    "visit-counts": "poicore.models.counting:VisitCounts",
    "markov": "poicore.models.counting:Markov",
    "nearest": "poicore.models.counting:Nearest",
}
LEARNED_BASELINES = ("rotan", "sthgcn", "getnext", "flashback", "sasrec", "lstm", "fpmc")
COUNTING_BASELINES = ("popularity", "visit-counts", "markov")
UNTRAINED_BASELINES = (*COUNTING_BASELINES, "nearest")
_GROUPS = {
    "Models": ("stan", "automtn", "hmt-grn", "disenpoi"),
    "Our variants": ("stan-plus", "automtn-plus"),
    "Learned baselines": (*LEARNED_BASELINES, "revisit"),
    "Heuristic baselines": UNTRAINED_BASELINES,
}


def baselines_under(protocol: Protocol) -> tuple[str, ...]:
    """The heuristic baselines that are in every table."""
    return UNTRAINED_BASELINES if protocol.new_places else COUNTING_BASELINES


def _entry_points() -> dict[str, EntryPoint]:
    # Every prediction asks, and looking through the packages is slow. Installing one changes its folder's time.
    changed = tuple((folder, Path(folder).stat().st_mtime_ns) for folder in sys.path if Path(folder).is_dir())
    return _installed(entry_points, changed)


@lru_cache(maxsize=1)
def _installed(entry_points: Callable[..., Iterable[EntryPoint]], changed: object) -> dict[str, EntryPoint]:
    points = {name: EntryPoint(name, path, _ENTRY_POINT_GROUP) for name, path in _BUILT_IN.items()}
    return points | {plugin_name(point.name): point for point in entry_points(group=_ENTRY_POINT_GROUP)}


# By name and then by fingerprint, the latest last. Runs of an earlier version go on using it.
_brought: dict[str, dict[str, "type[Model]"]] = {}
_fixed: ContextVar[dict[str, "type[Model]"]] = ContextVar("fixed")


def _models_in(file: files.ModelFile) -> "dict[str, type[Model]]":
    from poicore.models.contract import Model

    return {key: each for key, each in vars(file.module).items() if isinstance(each, type) and issubclass(each, Model)}


def _file_and_class(spec: str) -> tuple[files.ModelFile, str]:
    file, name = (spec, "") if spec.endswith(".py") else spec.rpartition(":")[::2]
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise PoicoreError(f"There is no file {file}. Give a model as FILE.py:CLASS.")
    return files.load(path), name


def _classes_in(file: files.ModelFile, name: str) -> "list[type[Model]]":
    from poicore.models.contract import Model

    kinds, module = _models_in(file), file.module.__name__
    own = {key: each for key, each in kinds.items() if each.__module__ == module and each.score is not Model.score}
    if (name and name not in kinds) or not (name or own):
        has = f"It has {some_of(own)}." if own else "Subclass poicore.Model, and give it a score method."
        raise PoicoreError(f"{file.path.name} has no model{f' called {name!r}' if name else ''}. {has}")
    return [kinds[name]] if name else list(own.values())


def _bring_class(kind: "type[Model]") -> str:
    from poicore.models.contract import Model

    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise PoicoreError(
            f"{kind!r} is not a model. Give a name, FILE.py:CLASS, or a subclass of poicore.Model itself."
        )
    points = _entry_points()
    if known := [
        name for name, point in points.items() if (point.module, point.attr) == (kind.__module__, kind.__name__)
    ]:
        return known[0]
    if kind.__name__ in points:
        raise PoicoreError(f"A model is already called {kind.__name__!r}. Give your class another name.")
    versions, code = _brought.setdefault(kind.__name__, {}), fingerprint(kind)
    versions.pop(code, None)
    versions[code] = kind
    return kind.__name__


def is_file(model: object) -> bool:
    return isinstance(model, str) and (model.endswith(".py") or ".py:" in model)


def files_among(models: Iterable[object]) -> list[str]:
    """Those that are given as files, in a form that holds from any folder."""
    return [str(Path(str(model)).expanduser().absolute()) for model in models if is_file(model)]


def bring(model: ModelChoice) -> list[str]:
    """Make a class, or a file's models, known to this process. Gives their names."""
    if is_file(model):
        return list(map(_bring_class, _classes_in(*_file_and_class(str(model)))))
    return [model if isinstance(model, str) else _bring_class(model)]


def use_model(model: ModelChoice) -> None:
    """Give this process the code that stored runs need. `model` is a class, `FILE.py:CLASS`, or a file of models."""
    for name in bring(model):
        model_class(name)


def use_files(specs: Iterable[str]) -> None:
    """Give a worker the files of its command. One that no longer imports stops nothing, since jobs keep a copy."""
    for spec in specs:
        with suppress(PoicoreError):
            use_model(spec)


def name_of(model: ModelChoice) -> str:
    if len(names := bring(model)) > 1:
        raise PoicoreError(f"{model} has several models: {some_of(names)}. Give one, as {model}:{names[0]}.")
    return names[0]


def named_files() -> list[str]:
    return [spec for spec in map(str.strip, os.environ.get(FILES_SETTING, "").split(",")) if spec]


# For each named file, the version that was last brought, and its models' names.
_named: dict[str, tuple[files.ModelFile, list[str]]] = {}


def _bring_named(spec: str) -> list[str]:
    if not is_file(spec):
        raise PoicoreError(f"{FILES_SETTING} names {spec!r}, which is no Python file. Give FILE.py or FILE.py:CLASS.")
    file, name = _file_and_class(spec)
    if spec not in _named or _named[spec][0] is not file:
        _named[spec] = file, list(map(_bring_class, _classes_in(file, name)))
    return _named[spec][1]


def models_in_named_files(faults: list[PoicoreError] | None = None) -> list[str]:
    """A file is read again once it has changed. One that fails goes into `faults`, and stops no other model."""
    names = []
    for spec in named_files():
        try:
            names += _bring_named(spec)
        except PoicoreError as error:
            if faults is not None:
                faults.append(error)
    return names


def named_versions() -> list[str]:
    """A value that changes when a named file is edited, for the key of a cached picture."""
    models_in_named_files()
    return [file.module.__name__ for file, _ in _named.values()]


def keep_code(name: str, code: str | None, folder: Path) -> None:
    """Copy the file of this version of a model to a job's folder, so that later edits do not affect the job."""
    if is_brought(name) and (file := files.file_of(model_class(name, code))):
        file.copy_to(folder / name)


@contextmanager
def fixed_code(kept: Path | None = None) -> Iterator[None]:
    """Within the block, a model is the version that `keep_code` left in `kept`, or else the latest one so far."""
    models_in_named_files()
    fixed = {name: [*versions.values()][-1] for name, versions in _brought.items()} | _fixed.get({})
    for copy in storage.entries(kept) if kept else []:
        if file := files.load_copy(copy):
            fixed[copy.name] = kind = next(each for each in _models_in(file).values() if each.__name__ == copy.name)
            if (code := fingerprint(kind)) not in (versions := _brought.get(copy.name, {})):
                # It goes first, so that it does not pass for the latest.
                _brought[copy.name] = {code: kind} | versions
    token = _fixed.set(fixed)
    try:
        yield
    finally:
        _fixed.reset(token)


def model_names() -> list[str]:
    models_in_named_files()
    return [*_entry_points(), *_brought]


def is_built_in(name: str) -> bool:
    return name in _BUILT_IN


def plugin_name(name: str) -> str:
    """The name under which an installed package's model is offered."""
    return f"{name}-plugin" if is_built_in(name) else name


def grouped(names: Iterable[str]) -> dict[str, list[str]]:
    """By the heading that each is offered under."""
    groups: dict[str, list[str]] = {heading: [] for heading in (*_GROUPS, "Yours")}
    for name in names:
        groups[next((key for key, own in _GROUPS.items() if name in own), "Yours")].append(name)
    return {heading: members for heading, members in groups.items() if members}


def is_brought(name: str) -> bool:
    return name in model_names() and name in _brought


def model_class(name: str, code: str | None = None) -> "type[Model]":
    """Of a brought model's versions, the one with this fingerprint, or else the latest."""
    if name in (points := _entry_points()):
        try:
            return points[name].load()
        except (ImportError, AttributeError) as error:
            raise PoicoreError(f"The model {name!r} cannot be loaded ({error}). Reinstall its package.") from error
    models_in_named_files(faults := list[PoicoreError]())
    if versions := _brought.get(name):
        return versions.get(code or "") or _fixed.get({}).get(name) or [*versions.values()][-1]
    known = f"Choose from {', '.join(model_names())}, give FILE.py:CLASS, or install the package that has it."
    raise faults[0] if faults else PoicoreError(f"There is no model called {name!r}. {known}")


def code_of(name: str) -> str | None:
    """The fingerprint of a model that is not poicore's own."""
    return None if is_built_in(name) else fingerprint(model_class(name))


def source_of(name: str) -> str | None:
    """How a brought model would be given again. It is only ever shown, and has no folder in it."""
    if not is_brought(name):
        return None
    file = getattr(sys.modules.get(model_class(name).__module__), "__file__", None)
    return f"{Path(file).name if file else 'FILE.py'}:{name}"


def with_settings(models: Models) -> Mapping[Any, Mapping[str, Any]]:
    """One model, several, or a mapping of each to its hyperparameters, as such a mapping."""
    names = [models] if isinstance(models, str) else models
    return names if isinstance(names, Mapping) else {name: {} for name in names}


def preset_for(kind: "type[Model]", preset: str | None) -> str | None:
    """The preset, or None for a model whose hyperparameters it does not change."""
    if preset not in (None, "paper", "gpu"):
        raise PoicoreError(f"There is no preset {preset!r}. Choose 'paper' or 'gpu'.")
    return preset if preset and kind.presets().get(preset) else None
