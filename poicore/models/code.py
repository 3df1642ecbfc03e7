"""A researcher's own code: its fingerprint, and the line of it at which an error arose."""

import dis
import hashlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from pydantic import BaseModel

_PLAIN = (bool, int, float, str, bytes, type(None))
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
# What Python, pydantic and abc put into a class, and what changes no score.
_NOT_CODE = ("_abc", "model_", "title", "description")
_ONLY_FOR_TUNING = "search_space"


def is_installed(file: str) -> bool:
    return file.startswith(_INSTALLED)


def located(error: BaseException) -> str:
    """Describe an error with the line of the researcher's code that led to it, or else with its own line."""
    lines, foreign = [], []
    for frame, number in traceback.walk_tb(error.__traceback__):
        lines.append((frame.f_code.co_filename, number))
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in {"poicore", "torch", *sys.stdlib_module_names} and "<frozen" not in lines[-1][0]:
            foreign.append((package, lines[-1]))
    if isinstance(error, SyntaxError) or not lines:
        return f"{type(error).__name__}: {error}"
    # An installed model's code is the first that poicore calls. Libraries come after it.
    own = [line for _, line in foreign if not is_installed(line[0])]
    file, number = (own or [line for package, line in foreign if package == foreign[0][0]] or lines)[-1]
    return f"{type(error).__name__} at {Path(file).name}, line {number}: {error}"


class _Walk:
    """Goes through a class and the researcher's own functions, classes and constants that it names."""

    def __init__(self, kind: type) -> None:
        self._package, self._seen = kind.__module__.partition(".")[0], set[int]()

    def _is_own(self, module: str | None) -> bool:
        package, file = (module or "").partition(".")[0], getattr(sys.modules.get(module or ""), "__file__", None)
        return package != "poicore" and (package == self._package or bool(file and not is_installed(file)))

    def words(self, value: object) -> Iterator[object]:
        if isinstance(value, _PLAIN):
            yield value
        elif isinstance(value, tuple | list | set | frozenset | dict):
            items = value.items() if isinstance(value, dict) else value
            for item in sorted(items, key=repr) if isinstance(value, set | frozenset) else items:
                yield from self.words(item)
        elif isinstance(value, property | cached_property | classmethod | staticmethod):
            yield from self.words(
                next(getattr(value, name) for name in ("fget", "func", "__func__") if hasattr(value, name))
            )
        elif isinstance(value, type | FunctionType):
            value = inspect.unwrap(value) if isinstance(value, FunctionType) else value
            yield getattr(value, "__name__", "")
            if id(value) not in self._seen and self._is_own(value.__module__):
                self._seen.add(id(value))
                yield from self._of_class(value) if isinstance(value, type) else self._of_function(value)

    def _of_class(self, kind: type) -> Iterator[object]:
        yield from self.words(kind.__bases__)
        for name, member in sorted(vars(kind).items()):
            is_bookkeeping = name.startswith(("__", *_NOT_CODE)) and not isinstance(member, FunctionType)
            if not is_bookkeeping and not (name == _ONLY_FOR_TUNING and issubclass(kind, BaseModel)):
                yield name
                yield from self.words(member)

    def _of_function(self, function: FunctionType) -> Iterator[object]:
        yield from self.words([function.__defaults__, function.__kwdefaults__])
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                yield from self.words(cell.cell_contents)
        yield from self._of_code(function.__code__, function.__globals__)

    def _of_code(self, code: CodeType, names: dict[str, object]) -> Iterator[object]:
        loaded: object = None
        for step in dis.get_instructions(code):
            if isinstance(step.argval, CodeType):
                yield from self._of_code(step.argval, names)
            elif step.opname not in ("NOP", "EXTENDED_ARG"):
                yield step.opname
                yield from self.words(step.argval)
            if step.opname == "LOAD_GLOBAL":
                loaded = names.get(step.argval)
            elif isinstance(loaded, ModuleType) and self._is_own(loaded.__name__) and isinstance(step.argval, str):
                loaded = getattr(loaded, step.argval, None)
            else:
                loaded = None
                continue
            # A list or a dictionary may be a log or a cache, which changes as the model runs.
            if not isinstance(loaded, list | set | dict):
                yield from self.words(loaded)


def fingerprint(kind: type) -> str:
    """A hash of a class's code in memory, so that a notebook's has one too. Another version of Python gives another.

    Comments, layout, the file's other classes and hyperparameters' defaults do not count: runs store their own values.
    """
    return hashlib.sha256(repr(list(_Walk(kind).words(kind))).encode()).hexdigest()[:8]
