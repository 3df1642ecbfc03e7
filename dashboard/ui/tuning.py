"""Watching the tuning that goes on in the background."""

import streamlit as st

from poicore import Protocol, text
from poicore.tuning.queued_tuning import QueuedTuning, queued_tunings
from ui import state, training
from ui.page import md, refusals
from ui.wording import for_pages


def _show(tuning: QueuedTuning, is_active: bool) -> None:
    order, note = tuning.order, tuning.note
    badge = ":blue-badge[tuning]" if is_active else ":red-badge[failed]" if note.cause else ":orange-badge[stopped]"
    about = f"{order.dataset}, {Protocol(**order.protocol).label}, {order.trials} trials each"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{md(text.listed(order.titles))}** {badge} {md(about)}", width="stretch")
            actions = {"Cancel": tuning.cancel} if is_active else {"Resume": tuning.start, "Remove": tuning.discard}
            for label, action in actions.items():
                if st.button(label, key=f"{label}-tuning-{tuning.id}", on_click=refusals()(action), size="small"):
                    st.rerun()
        if note.cause and not is_active:
            st.error(md(for_pages(note.cause)))
        if note.total:
            winners = " Training the winners." * (is_active and note.ended == note.total)
            st.progress(note.ended / note.total, f"{note.ended} of {note.total} trials have ended.{winners}")
        elif is_active:
            st.progress(0.0, "Starting")


def show_tunings() -> None:
    """The whole page is drawn again when one ends, or starts new trials."""

    def active() -> set[str]:
        return {each.id for each in queued_tunings(state.workspace()) if each.is_active}

    watched = active()

    @st.fragment(run_every=1.5 if watched else None)
    def watch() -> None:
        if active() != watched or (watched and training.jobs_have_changed()):
            st.rerun()
        for tuning in queued_tunings(state.workspace()):
            _show(tuning, tuning.id in watched)

    watch()
