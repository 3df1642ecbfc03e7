"""Search spaces: the values of its settings that tuning may try for a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from poicore.errors import PoicoreError


@dataclass(frozen=True)
class Between:
    """In a search space, any number from `low` to `high`. With `log`, each tenfold stretch is as likely as another."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise PoicoreError(f"{self} is no range. Put the lower end first, and on a log scale keep it above 0.")


Values = Between | Sequence[Any]
Space = dict[str, Values]


def ends_or_choices(values: Values) -> Sequence[Any]:
    return (values.low, values.high) if isinstance(values, Between) else values


def are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def value_text(value: Any) -> str:
    """For print. A setting that is a list is set apart from a list of choices."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(value_text, value))})"
    return f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)


def values_text(values: Values) -> str:
    if isinstance(values, Between):
        return f"[{values.low:g}, {values.high:g}]" + " (log scale)" * values.log
    return f"{{{', '.join(map(value_text, values))}}}"


def space_text(space: Mapping[str, Values]) -> list[str]:
    return [f"{key} in {values_text(values)}" for key, values in space.items()]
