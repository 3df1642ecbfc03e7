"""Widgets that show a choice and change it. They keep no state of their own."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

import streamlit as st

from ui.choice import Choice

T = TypeVar("T")
Widget = Callable[..., Any]


def key_of(name: str, *identity: object) -> str:
    return f"{name}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}"


def showing(widget: Widget, label: str, name: str, shown: T, on_change: Callable[[Any], None], **options: Any) -> T:
    """A widget that shows a value, and reports the user's changes to `on_change`."""
    # The browser identifies an option by its label, so other labels or limits need another widget.
    labels = list(map(options.get("format_func", str), options.get("options", ())))
    key = key_of(name, labels, options.get("min_value"), options.get("max_value"))

    def changed() -> None:
        if widget.__name__ == "select_slider":
            st.session_state["slid"] = (key, st.session_state[key])
        on_change(st.session_state[key])

    # Setting a slider to the value that it has just reported would make it jump back under a held arrow key.
    if st.session_state.get("slid") == (key, shown):
        del st.session_state["slid"]
    else:
        st.session_state[key] = shown
    widget(label, key=key, on_change=changed, **options)
    return shown


def _for_choice(widget: Widget, label: str, choice: Choice, shown: T, **options: Any) -> T:
    return showing(widget, label, choice.key, shown, options.pop("on_change", choice.set), **options)


def plain(widget: Widget, label: str, choice: Choice, default: Any = None, **options: Any) -> Any:
    """A toggle, a number or text."""
    if choice.limits:
        options["min_value"], options["max_value"] = choice.limits
    return _for_choice(widget, label, choice, default if choice.value is None else choice.value, **options)


def local_time(label: str, choice: Choice, default: datetime, **options: Any) -> datetime:
    first = datetime(1900, 1, 1)
    last = datetime(2200, 1, 1)
    options |= {"min_value": first, "max_value": last, "step": timedelta(minutes=15)}
    return plain(st.datetime_input, label, choice, min(max(default, first), last), **options)


def new_name(label: str, choice: Choice, *entries: str, **options: Any) -> str:
    """A text box for a name, which a dictionary keeps under each of the `entries`. The first that has one is shown."""

    def keep(name: str) -> None:
        for entry in entries:
            choice.set_entry(entry, name.strip() or None)

    name = next((choice.value[entry] for entry in entries if entry in choice.value), "")
    showing(st.text_input, label, f"{choice.key}-{entries[-1]}", name, keep, **options)
    return name


def between(label: str, choice: Choice, least: Any, most: Any, **options: Any) -> Any:
    """A slider for a range, which by default is the whole range."""
    low, high = sorted(min(max(end, least), most) for end in choice.value or (least, most))
    return _for_choice(st.slider, label, choice, (low, high), min_value=least, max_value=most, **options)


def _listing(among: Iterable[T]) -> dict[str, Any]:
    return {"options": list(among)} | ({"format_func": among.get} if isinstance(among, Mapping) else {})


def one_of(
    label: str,
    choice: Choice,
    among: Iterable[T],
    default: T | None = None,
    widget: Widget | None = None,
    **options: Any,
) -> T:
    """One of some values, by default in a select box. `among` may map the values to their labels.

    A value that is not available here is kept for later, and the default or the first is shown instead.
    """
    options = _listing(among) | options
    shown: Any = next(value for value in (choice.value, default, options["options"][0]) if value in options["options"])
    return _for_choice(widget or st.selectbox, label, choice, shown, **options)


def segments(label: str, choice: Choice, among: Iterable[T], default: T | None = None, **options: Any) -> T:
    """`one_of` as a row of buttons, by default without a visible label."""
    options = {"label_visibility": "collapsed", "required": True} | options
    return one_of(label, choice, among, default, st.segmented_control, **options)


def one_or_none(label: str, choice: Choice, among: Iterable[T], **options: Any) -> T | None:
    options |= _listing(among)
    shown = choice.value if choice.value in options["options"] else None
    return _for_choice(st.selectbox, label, choice, shown, index=None, placeholder="None", **options)


def some_of(
    label: str, choice: Choice, among: Iterable[T], default: Sequence[T] = (), pills: bool = False, **options: Any
) -> list[T]:
    """Any number of some values, in a select box or as pills. `among` may map the values to their labels."""
    options |= _listing(among) | ({"selection_mode": "multi"} if pills else {})
    values = dict.fromkeys(default if choice.value is None else choice.value)
    shown = [value for value in values if value in options["options"]][: options.get("max_selections")]
    return _for_choice(st.pills if pills else st.multiselect, label, choice, shown, **options)


def upload_key(name: str) -> str:
    """The key for a widget that `clear_uploads` can empty. Streamlit only empties an uploader whose key changes."""
    return f"{name}-{st.session_state.get('uploads', 0)}"


def clear_uploads() -> None:
    st.session_state["uploads"] = st.session_state.get("uploads", 0) + 1
