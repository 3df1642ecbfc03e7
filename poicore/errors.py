"""The refusals that poicore raises. Each message names the cause and the remedy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from pydantic import ValidationError

_NO_MEMORY = ("out of memory", "not enough memory", "allocate memory", "alloc_failed", "bad_alloc")
_MACHINE_FAULTS = ("memoryerror", "acceleratorerror", "cuda", "cublas", "cudnn", "nccl", "requeue", "scontrol")


@dataclass(frozen=True)
class Remedy:
    """Something to do, which pages, commands and Python each word in their own terms, as a clause.

    It gives an `option` of the call, a `column` for a field or a `setting` of the model, or takes an `action`.
    """

    kind: Literal["option", "column", "setting", "action"]
    name: str
    value: str | int | float | None = None
    """None leaves it to the user. For an action, it is a run's id."""


Wording = Callable[[Remedy], str]
Part = str | Remedy


def in_python(remedy: Remedy) -> str:
    value = "..." if remedy.value is None else repr(remedy.value)
    if remedy.kind == "column":
        return f"pass columns={{{remedy.name!r}: {value}}}"
    if remedy.kind != "action":
        return f"pass {remedy.name}={value}"
    if remedy.name == "unfinished":
        return "call workspace.jobs()"
    if remedy.name == "bring":
        return f"call poicore.use_model with the class, or with {value}"
    if remedy.name == "apply":
        return f"call workspace.apply({value}, dataset)"
    return f"call workspace.{remedy.name}({'' if remedy.value is None else value})"


def in_any_terms(remedy: Remedy) -> str:
    """Word a remedy for a note, which pages, commands and Python all show."""
    return f"name {remedy.value} as the model" if remedy.name == "bring" else f"give {remedy.name.replace('_', ' ')}"


def worded(parts: Iterable[Part], wording: Wording) -> str:
    return "".join(part if isinstance(part, str) else wording(part) for part in parts)


class PoicoreError(Exception):
    """A request that poicore cannot carry out. The workspace is as it was."""

    parts: tuple[Part, ...] = ()

    def __init__(self, *parts: Any) -> None:
        self.parts = tuple(part if isinstance(part, Remedy) else str(part) for part in parts)
        super().__init__(worded(self.parts, in_python))

    @property
    def remedies(self) -> list[Remedy]:
        """What to do about it, each with a `kind`, a `name` and a `value`."""
        return [part for part in self.parts if isinstance(part, Remedy)]


class AmbiguousInput(PoicoreError):
    """A file fits several readings, and the user has to choose one.

    `option` is the field or the import option that settles it, and `choices` are its likely values.
    """

    def __init__(self, question: str, option: str, choices: Sequence[str], flag: str | Sequence[Part]) -> None:
        super().__init__(f"{question} To choose, ", *([flag] if isinstance(flag, str) else flag))
        self.question = question
        self.option = option
        self.choices = list(choices)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.question, self.option, self.choices, self.parts[1:]), self.__dict__


def question(words: str, kind: Literal["option", "column"], name: str, choices: Sequence[str]) -> AmbiguousInput:
    """A refusal that asks the user to choose. If there are few choices, each is listed as a remedy."""
    remedies = [Remedy(kind, name, choice) for choice in choices] if len(choices) <= 3 else [Remedy(kind, name)]
    parts: list[Part] = [part for remedy in remedies for part in (", or ", remedy)]
    return AmbiguousInput(words, name, choices, [*parts[1:], "."])


class Damaged(PoicoreError):
    """A file is not as it was written."""


class Unsound(ValueError):
    """What is wrong with a file, as a clause in plain words. `storage.reading` makes a refusal of it."""


class Diverged(PoicoreError):
    """Training diverged, so its checkpoint is not worth resuming."""


class Leak(PoicoreError):
    """A model's scores depend on what it is meant to predict, so nothing that it learned is worth keeping."""


def is_machine_fault(said: str) -> bool:
    """Whether an error's class and message blame the memory, the GPU or the scheduler, and not the work itself."""
    return any(words in said.lower() for words in (*_NO_MEMORY, *_MACHINE_FAULTS))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error reports a lack of memory. Not every library has a class for that."""
    said = f"{error}".lower() if isinstance(error, RuntimeError | OSError) else ""
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or any(words in said for words in _NO_MEMORY)


@contextmanager
def advising_on_memory(*advice: Part) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise PoicoreError(*advice) from None


def some_of(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def bad_settings(error: ValidationError, owner: str, known: Iterable[str]) -> PoicoreError:
    """Pydantic's complaint about settings, as a refusal."""
    problems = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            problems.append(f"{owner} has no setting {key!r}. Its settings are: {', '.join(known) or 'none'}.")
        elif problem["type"] == "missing":
            problems.append(f"{owner} needs {key}.")
        elif key:
            problems.append(f"{owner} cannot take {key}={problem['input']!r}. {problem['msg']}.")
        else:
            problems.append(f"{owner}: {problem['msg'].removeprefix('Value error, ')}.")
    return PoicoreError(" ".join(problems))
