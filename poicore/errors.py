"""The refusals that poicore raises. Each message names the cause and the remedy."""

from collections.abc import Iterable, Sequence
from itertools import islice

from pydantic import ValidationError


class PoicoreError(Exception):
    """A request that poicore cannot carry out. The workspace is as it was."""


class AmbiguousInput(PoicoreError):
    """A file fits several readings, and the user has to choose one.

    `option` is the field or the import option that settles it, and `choices` are its likely values.
    """

    def __init__(self, question: str, option: str, choices: Sequence[str], flag: str) -> None:
        super().__init__(f"{question} Choose with {flag}")
        self.question = question
        self.option = option
        self.choices = list(choices)


class Diverged(PoicoreError):
    """Training blew up, so its checkpoint is not worth resuming."""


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
        elif key:
            problems.append(f"{owner} cannot take {key}={problem['input']!r}. {problem['msg']}.")
        else:
            problems.append(f"{owner}: {problem['msg'].removeprefix('Value error, ')}.")
    return PoicoreError(" ".join(problems))
