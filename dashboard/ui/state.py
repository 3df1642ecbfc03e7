"""The one home of the view. It holds across pages, and the URL mirrors it."""

import json
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from poicore import Workspace, text
from poicore.workspace.store import Store
from ui.view import SUBJECT, View

ASSETS = Path(__file__).resolve().parents[2] / "assets" / "app"


def workspace() -> Workspace:
    return Workspace()


def store() -> Store:
    return Store(workspace().home)


def view() -> View:
    return st.session_state["view"]


def choose(**choices: Any) -> None:
    """Make some choices, and clear those that belong to them."""
    st.session_state["view"] = view().choosing(choices)


def settle(**defaults: Any) -> None:
    """Write down what a page chose in the user's place, so that a link holds it. It clears nothing."""
    st.session_state["view"] = view().updated(**defaults)


def _query() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def follow_url() -> None:
    """Take the whole view from a link, and its subject from Back or Forward. At other times the URL may be stale."""
    script = (ASSETS / "history.js").read_text(encoding="utf-8")
    st.html(f"<script>(\n{script})({json.dumps(SUBJECT)})</script>", unsafe_allow_javascript=True)
    context = get_script_run_ctx()
    if "view" not in st.session_state:
        st.session_state["view"], unread = View.of_link(_query())
        if unread:
            st.toast(f"The link's {text.listed([f'`{name}`' for name in unread])} could not be read.")
    elif context and context.is_history_navigation and _query():
        linked, _ = View.of_link(_query())
        st.session_state["view"] = view().choosing({name: getattr(linked, name) for name in SUBJECT}, afresh=linked)
    # A link between pages empties the URL, and a reload must not find it so.
    if not _query():
        write_url()


def write_url() -> None:
    if _query() != view().link():
        st.query_params.from_dict(view().link())


def go_to(page: str, **choices: Any) -> None:
    choose(**choices)
    # A timer's request for one of this page's fragments may be on its way, and would blank the next page.
    # The server turns away requests for fragments that it has forgotten.
    if context := get_script_run_ctx():
        context.fragment_storage.clear()
    st.switch_page(f"views/{page}.py", query_params=view().link())


def theme() -> str:
    return "dark" if st.context.theme.type == "dark" else "light"
