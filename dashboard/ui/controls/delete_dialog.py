"""The dialog that confirms the deletion of runs."""

import streamlit as st

from poicore import text
from ui import state
from ui.page import md, refusals
from ui.selection import RUN


@st.dialog("Delete these runs?")
def confirm_deleting(runs: dict[str, str]) -> None:
    """Ask before deleting `runs`, which maps ids to titles."""
    titles = text.listed([f"{title} ({run})" for run, title in runs.items()])
    st.markdown(f"{md(titles)} will be deleted, with any weights.")
    if st.button("Delete for good", type="primary"):
        with refusals():
            records = [run.record for run in state.workspace().runs()]
            for run in runs:
                state.workspace().delete_run(run)
            if RUN.value in runs:
                # Choose another run of the same split, so that Compare keeps its table.
                splits = {record.split for record in records if record.id == RUN.value}
                others = (record.id for record in records if record.split in splits and record.id not in runs)
                RUN.set(next(others, None))
            st.rerun()
