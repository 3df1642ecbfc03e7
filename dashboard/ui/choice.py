"""A choice that a user makes on a page, and its form in a link."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import streamlit as st
from pydantic import Field, TypeAdapter, ValidationError

Names = tuple[str, ...]
Values = dict[str, Any]
"""The values that differ from their defaults, by key."""
# In order of declaration, so an owner always comes before the choices that it owns.
CHOICES: dict[str, "Choice"] = {}


@dataclass
class Choice:
    """A value that survives a reload and a change of page. Declare it at the top of the module that draws its control.

    `key` is its name in a link, and `kind` its type. A `default` of None lets the control pick what to show. When the
    `owner` changes, the choice returns to its default. `limits` are a number's minimum and maximum.
    """

    key: str
    kind: Any
    default: Any = None
    owner: "Choice | None" = None
    limits: tuple[int, int | None] | None = None
    in_links: bool = True

    def __post_init__(self) -> None:
        CHOICES[self.key] = self

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        kind: Any = Annotated[self.kind, Field(ge=self.limits[0], le=self.limits[1])] if self.limits else self.kind
        return TypeAdapter(kind | None if self.default is None else kind)

    @property
    def value(self) -> Any:
        return st.session_state["choices"].get(self.key, self.default)

    def as_json(self) -> Any:
        return self.adapter.dump_python(self.value, mode="json")

    def set(self, value: Any) -> None:
        """Change the value, and reset the choices that this one owns."""
        st.session_state["choices"] = changed(st.session_state["choices"], {self.key: value})

    def settle(self, value: Any) -> None:
        """Record a value that the page picked for the user, so that a link holds it. Nothing is reset."""
        st.session_state["choices"] = updated(st.session_state["choices"], {self.key: value})

    def set_entry(self, name: str, value: str | None) -> None:
        """Change one entry of a dictionary, or remove the entry if `value` is None."""
        others = {other: kept for other, kept in self.value.items() if other != name}
        self.set(others if value is None else others | {name: value})


def updated(values: Values, changes: Mapping[str, Any]) -> Values:
    """The values after some changes, with nothing reset."""
    merged = values | {key: CHOICES[key].adapter.validate_python(value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value != CHOICES[key].default}


def changed(values: Values, changes: Mapping[str, Any], resets: Values | None = None) -> Values:
    """The values after some changes. A choice whose owner changes takes its value in `resets`, or else its default."""
    result = updated(values, changes)
    affected = set[str]()
    for key, choice in CHOICES.items():
        is_reset = choice.owner is not None and choice.owner.key in affected
        if is_reset and key not in changes:
            result = updated(result, {key: (resets or {}).get(key, choice.default)})
        if is_reset or result.get(key, choice.default) != values.get(key, choice.default):
            affected.add(key)
    return result


def _as_words(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={item}" for name, item in value.items()]
    return [str(item) for item in value or [""]] if isinstance(value, list) else [str(value)]


def as_link(values: Values) -> dict[str, list[str]]:
    """The query of a URL that holds these values."""
    linked = [choice for key, choice in CHOICES.items() if key in values and choice.in_links]
    return {each.key: _as_words(each.adapter.dump_python(values[each.key], mode="json")) for each in linked}


def read_link(query: Mapping[str, Sequence[str]]) -> tuple[Values, list[str]]:
    """The values in a URL's query, and the keys whose values are invalid."""
    values: Values = {}
    invalid = []
    for key, words in query.items():
        if key in CHOICES and CHOICES[key].in_links:
            # Only the form that suits the choice's type is valid: one value, several, or pairs.
            for value in (words[-1], list(filter(None, words)), dict(word.partition("=")[::2] for word in words)):
                with suppress(ValidationError):
                    values = updated(values, {key: value})
                    break
            else:
                invalid.append(key)
    return values, invalid
