"""Deleting runs, after asking."""

import streamlit as st

from poicore import text
from ui import state
from ui.page import md, refusals


@st.dialog("Delete these runs?")
def confirm_deleting(runs: dict[str, str]) -> None:
    """`runs` has a title for each id."""
    st.markdown(
        md(text.listed([f"{title} ({run})" for run, title in runs.items()])) + " will be deleted, with any weights."
    )
    if st.button("Delete for good", type="primary"):
        with refusals():
            for run in runs:
                state.workspace().delete_run(run)
            if state.view().run in runs:
                state.choose(run=None)
            st.rerun()
