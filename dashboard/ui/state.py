"""What is chosen: the dataset, run and case. They hold across pages and live in the URL."""

from typing import Any

import streamlit as st

from poicore import Workspace
from poicore.workspace.store import Store

_KEYS = ("dataset", "run", "user", "step")


def workspace() -> Workspace:
    return Workspace()


def store() -> Store:
    return Store(workspace().home)


def _chosen() -> dict[str, str]:
    return st.session_state.setdefault("chosen", {})


def get(key: str) -> str | None:
    return _chosen().get(key)


def choose(**values: Any) -> None:
    """Set some choices. Another dataset clears the rest, and another user clears the step."""
    chosen = _chosen()
    for key, dependants in (("dataset", _KEYS), ("user", ("step",))):
        if key in values and values[key] != chosen.get(key):
            values = dict.fromkeys(dependants) | values
    for key, value in values.items():
        if value is None:
            chosen.pop(key, None)
        else:
            chosen[key] = str(value)


def follow_url() -> None:
    """Take the choices from a link, or from going back in the browser."""
    linked = {key: st.query_params[key] for key in _KEYS if key in st.query_params}
    if linked and linked != st.session_state.get("in_url"):
        st.session_state["chosen"] = dict(linked)
    st.session_state["in_url"] = linked


def write_url() -> None:
    if st.session_state["in_url"] != _chosen():
        st.query_params.from_dict(_chosen())
        st.session_state["in_url"] = dict(_chosen())


def is_presenting() -> bool:
    return bool(st.session_state.get("presenting"))


def theme() -> str:
    return "dark" if st.context.theme.type == "dark" else "light"
