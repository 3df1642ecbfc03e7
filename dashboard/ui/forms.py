"""Forms made from settings classes, and the choice of a split."""

from typing import Any, Literal, get_args, get_origin

import streamlit as st
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from poicore import Dataset, Protocol, Split
from poicore.data.dataset import TEST, TRAIN
from poicore.data.protocols import DESCRIPTIONS, PROTOCOL_NAMES
from poicore.evaluation.comparison import setting_text
from ui.page import figures_row, md


def _widget(name: str, field: FieldInfo, value: Any, key: str) -> Any:
    # With the value in the session rather than in the call, a button can change it.
    shared: dict[str, Any] = {
        "key": key,
        "help": field.description and md(field.description),
        "persist_state": "session",
    }
    is_plain = field.annotation in (bool, int, float) or get_origin(field.annotation) is Literal
    st.session_state.setdefault(key, value if is_plain else setting_text(value))
    if field.annotation is bool:
        return st.toggle(md(name), **shared)
    if get_origin(field.annotation) is Literal:
        return st.selectbox(md(name), get_args(field.annotation), **shared)
    if field.annotation is int:
        return st.number_input(md(name), step=1, **shared)
    if field.annotation is float:
        return st.number_input(md(name), step=0.001 if 0 < value < 0.05 else 0.1, format="%g", **shared)
    typed = st.text_input(md(name), **shared)
    return value if typed == setting_text(value) else typed


def settings_form(defaults: BaseModel, key: str, leave_out: tuple[str, ...] = ()) -> dict[str, Any]:
    """A widget for each setting, with the switches last. Gives those that differ from `defaults`."""
    values = defaults.model_dump(mode="json")
    fields = {name: field for name, field in type(defaults).model_fields.items() if name not in leave_out}
    chosen = {}
    for switches in (False, True):
        group = [(name, field) for name, field in fields.items() if (field.annotation is bool) == switches]
        columns = st.columns(4) if group else []
        for number, (name, field) in enumerate(group):
            with columns[number % 4]:
                chosen[name] = _widget(name, field, values[name], f"{key}-{name}")
    return {name: value for name, value in chosen.items() if value != values[name]}


@st.cache_resource(max_entries=6, show_spinner="Applying the protocol…")
def _split(_dataset: Dataset, identity: tuple[str, str], protocol: str) -> tuple[Split, Split | None]:
    split = Split.of(_dataset, Protocol.model_validate_json(protocol))
    return split, split.suggested_filter()


def choose_split(dataset: Dataset) -> Split:
    """A protocol and its filters, with what they keep."""
    left, right = st.columns([1, 3], vertical_alignment="bottom")
    came_split = dataset.visits["split"].isin([TRAIN]).any() and dataset.visits["split"].isin([TEST]).any()
    usual_protocol = PROTOCOL_NAMES.index("given" if came_split else "chronological")
    name = left.selectbox(
        "Protocol", PROTOCOL_NAMES, usual_protocol, key=f"protocol-{dataset.id}", persist_state="session"
    )
    right.caption(f"Under {name}, {DESCRIPTIONS[name]}.")
    key = f"protocol-{dataset.id}-{name}"
    with st.expander("Filters"):
        protocol = Protocol(name, **settings_form(Protocol(name), key, leave_out=("name",)))
    split, filtered = _split(dataset, (dataset.id, dataset.name), protocol.model_dump_json())
    counts = split.statistics
    figures_row(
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
        usual = {f"{key}-{setting}": getattr(filtered.protocol, setting) for setting in ("min_poi", "min_user")}
        st.info(
            "This data is long-tailed: many POIs are visited too rarely to learn from. Most papers keep "
            f"POIs, then users, with {filtered.protocol.min_poi} or more check-ins. {md(filtered.describe())}"
        )
        st.button("Use the usual filter", icon=":material/filter_alt:", on_click=st.session_state.update, args=(usual,))
    return split
