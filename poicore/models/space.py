"""Search spaces: the hyperparameter values that tuning may try for a model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from poicore.errors import PoicoreError, bad_settings

if TYPE_CHECKING:
    from poicore.models.contract import Model


@dataclass(frozen=True)
class Between:
    """A range in a search space, from `low` to `high`. With `log`, values are drawn uniformly on a log scale."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise PoicoreError(
                f"{self} is not a valid range. Put the lower end first, and on a log scale keep it above 0."
            )


Values = Between | Sequence[Any]
Space = dict[str, Values]


def ends_or_choices(values: Values) -> Sequence[Any]:
    return (values.low, values.high) if isinstance(values, Between) else values


def are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def value_text(value: Any) -> str:
    """Format a value for print. A list is put in parentheses, to tell it from a set of choices."""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(value_text, value))})"
    return f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)


def values_text(values: Values) -> str:
    if isinstance(values, Between):
        return f"[{values.low:g}, {values.high:g}]" + (" (log scale)" if values.log else "")
    return f"{{{', '.join(map(value_text, values))}}}"


def space_text(space: Mapping[str, Values]) -> list[str]:
    return [f"{key} in {values_text(values)}" for key, values in space.items()]


def typed_values(values: Values) -> str:
    """Write values as `parsed_values` reads them."""
    if isinstance(values, Between):
        return f"{values.low}..{values.high}" + (" log" if values.log else "")
    return json.dumps(list(values), separators=(",", ":"), ensure_ascii=False)


def parsed_values(typed: str | Values) -> Values:
    """Read a range, as LOW..HIGH or LOW..HIGH log, or choices, as a JSON list or as A,B,C."""
    if not isinstance(typed, str):
        return typed
    try:
        if ".." in typed:
            low, high = typed.strip().removesuffix("log").split("..")
            return Between(float(low), float(high), typed.strip().endswith("log"))
        return json.loads(typed) if typed.startswith("[") else [each.strip() for each in typed.split(",")]
    except ValueError:
        raise PoicoreError(
            f"{typed!r} is neither a range nor a list. Write it as 0..0.5, as 0.001..0.1 log, or as 16,32,64."
        ) from None


def space_of(kind: "type[Model]", given: Mapping[str, str | Values] | None = None) -> Space:
    """The `given` search space, or else the model's own, checked, with choices as runs store them."""
    name = kind.title or kind.__name__
    fields = kind.config_class.model_fields
    space = Space()
    for key, typed in (given or kind.config_class.search_space).items():
        values = parsed_values(typed) if given else typed
        if key not in fields or key == "validation_targets":
            why = "decides what trials are judged on" if key in fields else "is not one of its hyperparameters"
            raise PoicoreError(f"{name}'s search space names {key!r}, which {why}. Take it out.")
        if not isinstance(values, Between | list | tuple | range) or not values:
            raise PoicoreError(f"{name}'s search space has {values!r} for {key}. Give a list, or a poicore.Between.")
        stored = []
        for value in ends_or_choices(values):
            try:
                value = kind.config_class(**{key: value}).model_dump(mode="json")[key]
            except ValidationError as error:
                # It may be refused only beside another setting's default.
                if any(problem["loc"] for problem in error.errors()):
                    raise bad_settings(error, f"In its search space, {name}", fields) from None
            stored.append(value)
        space[key] = values if isinstance(values, Between) else sorted(stored) if are_numbers(stored) else stored
    return space
