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
            records = [run.record for run in state.workspace().runs()]
            for run in runs:
                state.workspace().delete_run(run)
            if (chosen := state.view().run) in runs:
                # Another run of the same split, so that Compare keeps its table.
                splits = {record.split for record in records if record.id == chosen}
                others = (record.id for record in records if record.split in splits and record.id not in runs)
                state.choose(run=next(others, None))
            st.rerun()
