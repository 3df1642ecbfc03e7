"""Widgets that show a choice of the view, and change it. They keep nothing of their own."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import streamlit as st

from ui import state

T = TypeVar("T")
Widget = Callable[..., Any]


def key_of(name: str, *identity: object) -> str:
    return f"{name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}"


def showing(widget: Widget, label: str, name: str, shown: T, on_change: Callable[[Any], None], **options: Any) -> T:
    """A widget that shows a value, and reports the user's changes to it."""
    # The browser knows an option by its words, so other words or limits make another widget.
    words = list(map(options.get("format_func", str), options.get("options", ())))
    key = key_of(name, words, options.get("min_value"), options.get("max_value"))

    def changed() -> None:
        if widget.__name__ == "select_slider":
            st.session_state["slid"] = (key, st.session_state[key])
        on_change(st.session_state[key])

    # A slider that is told where it just was would jump back under a held arrow key.
    if st.session_state.get("slid") == (key, shown):
        del st.session_state["slid"]
    else:
        st.session_state[key] = shown
    widget(label, key=key, on_change=changed, **options)
    return shown


def _for_choice(widget: Widget, label: str, choice: str, shown: T, **options: Any) -> T:
    on_change = options.pop("on_change", lambda value: state.choose(**{choice: value}))
    return showing(widget, label, choice, shown, on_change, **options)


def plain(widget: Widget, label: str, choice: str, default: Any = None, **options: Any) -> Any:
    """A toggle, a number or text."""
    value = getattr(state.view(), choice)
    return _for_choice(widget, label, choice, default if value is None else value, **options)


def between(widget: Widget, label: str, choice: str, least: Any, most: Any, **options: Any) -> Any:
    """A range, by default the whole."""
    low, high = sorted(min(max(end, least), most) for end in getattr(state.view(), choice) or (least, most))
    return _for_choice(widget, label, choice, (low, high), min_value=least, max_value=most, **options)


def one_of(widget: Widget, label: str, choice: str, among: Iterable[T], default: T | None = None, **options: Any) -> T:
    """A choice that is not on offer here is kept for when it is. The default, or the first, shows in its place."""
    among = list(among)
    shown = next(value for value in (getattr(state.view(), choice), default, among[0]) if value in among)
    required = {"required": True} if widget.__name__ == "segmented_control" else {}
    return _for_choice(widget, label, choice, shown, options=among, **required, **options)


def one_or_none(label: str, choice: str, among: Sequence[T], **options: Any) -> T | None:
    value = getattr(state.view(), choice)
    shown = value if value in among else None
    return _for_choice(st.selectbox, label, choice, shown, options=among, index=None, placeholder="None", **options)


def some_of(
    widget: Widget, label: str, choice: str, among: Iterable[T], default: Sequence[T] = (), **options: Any
) -> list[T]:
    among, values = list(among), getattr(state.view(), choice)
    shown = [value for value in dict.fromkeys(default if values is None else values) if value in among]
    return _for_choice(widget, label, choice, shown[: options.get("max_selections")], options=among, **options)
