"""Forms made from the classes of hyperparameters and protocols, and the choice of a split."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from poicore import Dataset, Protocol, Split, text
from poicore.data.protocols import DESCRIPTIONS, PROTOCOL_CHOICES, default_protocol
from poicore.data.split import FILTER_OFFER
from poicore.models.config import MAIN_SETTINGS, setting_text
from ui import state
from ui.choice import Choice
from ui.controls import widgets
from ui.page import md, metrics_row
from ui.selection import DATASET

PROTOCOL = Choice("protocol", str, owner=DATASET)
# These hold each value that differs from its default as text, under "group.name".
_FILTERS = Choice("filters", dict[str, str], {}, DATASET)
_HYPERPARAMETERS = Choice("settings", dict[str, str], {})


def _widget(form: Choice, group: str, name: str, field: FieldInfo, default: Any) -> Any:
    key = f"{group}.{name}"
    kind: Any = field.annotation
    typed = form.value.get(key, setting_text(default))

    def keep(value: Any) -> None:
        form.set_entry(key, None if setting_text(value) == setting_text(default) else setting_text(value))

    def show(widget: widgets.Widget, value: Any, **options: Any) -> Any:
        label = md(field.title or name.replace("_", " ").capitalize())
        about = md(f"{field.description or ''} In commands and tables, this is {name}.".strip())
        return widgets.showing(widget, label, f"{form.key}-{key}", value, keep, help=about, **options)

    if kind not in (bool, int, float) and get_origin(kind) is not Literal:
        return default if show(st.text_input, typed) == setting_text(default) else typed
    if get_origin(kind) is Literal:
        options = {setting_text(option): option for option in get_args(kind)}
        return show(st.selectbox, options.get(typed, default), options=get_args(kind))
    value = default
    with suppress(ValidationError):
        value = TypeAdapter(kind).validate_python(typed)
    if kind is bool:
        return show(st.toggle, value)
    if kind is int:
        return show(st.number_input, value, step=1)
    return show(st.number_input, float(value), step=0.001 if 0 < default < 0.05 else 0.1, format="%g")


def _form(defaults: BaseModel, form: Choice, group: str, names: Sequence[str]) -> dict[str, Any]:
    """Show a widget for each named field, with the switches last. Returns the values that differ from `defaults`."""
    values = defaults.model_dump(mode="json")
    fields = type(defaults).model_fields
    chosen = {}
    for switches in (False, True):
        alike = [name for name in names if (fields[name].annotation is bool) == switches]
        columns = st.columns(4) if alike else []
        for number, name in enumerate(alike):
            with columns[number % 4]:
                chosen[name] = _widget(form, group, name, fields[name], values[name])
    return {name: value for name, value in chosen.items() if value != values[name]}


def model_form(defaults: BaseModel, group: str) -> dict[str, Any]:
    """Show the main hyperparameters, with the rest in an expander. Returns those that were changed."""
    names = list(type(defaults).model_fields)
    main = [name for name in MAIN_SETTINGS if name in names] or names
    chosen = _form(defaults, _HYPERPARAMETERS, group, main)
    if rest := [name for name in names if name not in main]:
        with st.expander(text.counted(len(rest), "more hyperparameter"), type="compact"):
            chosen |= _form(defaults, _HYPERPARAMETERS, group, rest)
    return chosen


def protocol_form(start: Protocol, group: str) -> Protocol:
    names = [name for name in Protocol.model_fields if name != "name"]
    return Protocol(**start.model_dump() | _form(start, _FILTERS, group, names))


def protocol_name(dataset: Dataset) -> str:
    return PROTOCOL.value if PROTOCOL.value in PROTOCOL_CHOICES else default_protocol(dataset)


@st.cache_resource(max_entries=6, show_spinner="Applying the protocol…")
def _split(_dataset: Dataset, identity: tuple[str, str], protocol: str) -> tuple[Split, Split | None]:
    split = Split.of(_dataset, Protocol.model_validate_json(protocol))
    return split, split.suggested_filter()


def _minimums(filtered: Split, group: str) -> dict[str, str]:
    return {f"{group}.{setting}": str(getattr(filtered.protocol, setting)) for setting in ("min_poi", "min_user")}


def offer_usual_filter(dataset: Dataset) -> None:
    """Offer to open Train with the usual filter, if the dataset needs it."""
    name = default_protocol(dataset)
    if filtered := _split(dataset, (dataset.id, dataset.name), Protocol(name).model_dump_json())[1]:
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            st.markdown(md(f"{FILTER_OFFER} {filtered.describe()}"), width="stretch")
            if st.button("Train with the usual filter", type="primary", icon=":material/filter_alt:"):
                state.go_to("train", dataset=dataset.name, protocol=name, filters=_minimums(filtered, name))


def choose_split(dataset: Dataset) -> Split:
    """Choose a protocol and its filters, and show what they keep."""
    left, right = st.columns([1, 3], vertical_alignment="bottom")
    name = widgets.one_of("Protocol", PROTOCOL, PROTOCOL_CHOICES, protocol_name(dataset), left.selectbox)
    right.caption(f"Under {name}, {DESCRIPTIONS[name]}.")
    with st.expander("Filters, history, test sample, and first visits only"):
        protocol = protocol_form(Protocol(name), name)
    split, filtered = _split(dataset, (dataset.id, dataset.name), protocol.model_dump_json())
    counts = split.statistics
    metrics_row(
        {
            "Users": counts["users"],
            "POIs ranked": counts["pois"],
            "Training targets": counts["train_targets"],
            "Validation": counts["validation_targets"],
            "Test": counts["test_targets"],
            "Test revisits": f"{counts['revisit_share']:.0%}",
            "Test at unseen POIs": f"{counts['unseen_share']:.1%}",
        }
    )
    for warning in split.warnings():
        st.warning(md(warning))
    if filtered:
        usual = _minimums(filtered, name)
        st.info(md(f"{FILTER_OFFER} {filtered.describe()}"))
        st.button(
            "Use the usual filter", icon=":material/filter_alt:", on_click=_FILTERS.set, args=(_FILTERS.value | usual,)
        )
    return split
