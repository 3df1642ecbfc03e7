"""The one home of the view. It holds across pages, and the URL mirrors it."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from poicore import Workspace, text
from ui.view import SUBJECT, View

ASSETS = Path(__file__).resolve().parents[2] / "assets" / "app"


def workspace() -> Workspace:
    return Workspace()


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


def _run_script(script: str) -> None:
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def follow_url() -> None:
    """Take the whole view from a link, and its subject from Back or Forward. At other times the URL may be stale."""
    script = (ASSETS / "history.js").read_text(encoding="utf-8")
    _run_script(f"(\n{script})({json.dumps(SUBJECT)})")
    context = get_script_run_ctx()
    if "view" not in st.session_state:
        st.session_state["view"], unread = View.of_link(_query())
        if unread:
            st.toast(f"The link's {text.listed([f'`{name}`' for name in unread])} could not be read.")
    elif context and context.is_history_navigation and _query():
        linked, _ = View.of_link(_query())
        st.session_state["view"] = view().choosing({name: getattr(linked, name) for name in SUBJECT}, afresh=linked)
    elif not _query():
        # A link between pages empties the URL, and a reload must not find it so.
        write_url()


def write_url() -> None:
    if _query() != (link := view().link()):
        if st.context.url and "drawn" not in st.session_state:
            # A new page may not have run history.js yet, and Streamlit would add an entry.
            _run_script(f"history.replaceState(null, '', '?{urlencode(link, doseq=True)}')")
        else:
            st.query_params.from_dict(link)
    st.session_state["drawn"] = True


def go_to(page: str, **choices: Any) -> None:
    choose(**choices)
    # A timer's request for one of this page's fragments may be on its way, and would blank the next page.
    # The server turns away requests for fragments that it has forgotten.
    if context := get_script_run_ctx():
        context.fragment_storage.clear()
    st.switch_page(f"views/{page}.py", query_params=view().link())


def theme() -> str:
    return "dark" if st.context.theme.type == "dark" else "light"
