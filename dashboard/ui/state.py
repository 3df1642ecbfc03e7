"""A session's choices, which hold across pages, and the URL that mirrors them."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import streamlit as st

from poicore import Workspace, text
from ui import streamlit_internals
from ui.choice import as_link, changed, read_link
from ui.selection import SELECTION

ASSETS = Path(__file__).resolve().parents[2] / "assets" / "app"


def workspace() -> Workspace:
    return Workspace()


def choose(**changes: Any) -> None:
    """Change several choices at once, by key, and reset the other choices that they own."""
    st.session_state["choices"] = changed(st.session_state["choices"], changes)


def link() -> dict[str, list[str]]:
    return as_link(st.session_state["choices"])


def _query() -> dict[str, list[str]]:
    return {name: st.query_params.get_all(name) for name in st.query_params}


def _run_script(script: str) -> None:
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def follow_url() -> None:
    """Take every choice from a new link, and the selection from Back or Forward. Otherwise the URL may be stale."""
    script = (ASSETS / "history.js").read_text(encoding="utf-8")
    _run_script(f"(\n{script})({json.dumps([choice.key for choice in SELECTION])})")
    if "choices" not in st.session_state:
        st.session_state["choices"], invalid = read_link(_query())
        if invalid:
            st.toast(f"The link's {text.listed([f'`{key}`' for key in invalid])} could not be read.")
    elif not _query():
        # A link between pages empties the URL, and a reload must not find it empty.
        write_url()
    elif streamlit_internals.is_history_navigation():
        linked, _ = read_link(_query())
        selected = {choice.key: linked.get(choice.key, choice.default) for choice in SELECTION}
        st.session_state["choices"] = changed(st.session_state["choices"], selected, resets=linked)


def write_url() -> None:
    if _query() != (query := link()):
        if st.context.url and "drawn" not in st.session_state:
            # A new page may not have run history.js yet, and Streamlit would add an entry.
            _run_script(f"history.replaceState(null, '', '?{urlencode(query, doseq=True)}')")
        else:
            st.query_params.from_dict(query)
    st.session_state["drawn"] = True


def go_to(page: str, **changes: Any) -> None:
    """Open another page, after changing some choices by key, as a link would."""
    choose(**changes)
    # A timer's request for one of this page's fragments may be on its way, and would blank the next page.
    streamlit_internals.forget_fragments()
    st.switch_page(f"views/{page}.py", query_params=link())


def theme() -> str:
    return "dark" if st.context.theme.type == "dark" else "light"
