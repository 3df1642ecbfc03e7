"""Bookmarks: saving one on Predict, and opening or deleting one on Cases."""

import pandas as pd
import streamlit as st

from poicore import Bookmark, Case, Run, Split
from poicore.evaluation.labels import marked_labels
from ui import state
from ui.choice import CHOICES
from ui.controls import widgets
from ui.page import clicked_row, control_row, md, refusals, section
from ui.selection import NO_WHAT_IF, WHAT_IF

# The keys of the choices on Predict that a bookmark restores.
_DISPLAY = ("k", "past_visits", "fit_all", "hide_visited")


def offer_bookmark(case: Case, runs: list[Run]) -> None:
    workspace = state.workspace()
    split = runs[0].split
    what_if = {choice.key: choice.value for choice in WHAT_IF if case.edited}
    display = {key: CHOICES[key].value for key in _DISPLAY}
    shown = Bookmark(user=case.user, step=case.step, runs=tuple(run.id for run in runs), display=display, **what_if)
    kept = next((each for each in workspace.bookmarks(split) if each.stands_for(shown)), None)
    key = widgets.key_of("note", shown)

    @refusals()
    def keep() -> None:
        workspace.keep_bookmark(split, shown.model_copy(update={"note": st.session_state[key]}))

    # A form sends the note with the click. A lone box would send it only after Enter.
    with st.popover("Bookmark", icon=":material/bookmark_check:" if kept else ":material/bookmark:"):
        with st.form("bookmark", border=False):
            st.text_input("Note", kept.note if kept else "", key=key)
            st.form_submit_button("Save this case", on_click=keep)
        st.caption("Saved. This bookmark is listed on Cases." if kept else "Bookmarks are listed on Cases.")


def _open(bookmark: Bookmark, runs: list[str]) -> None:
    display = {name: value for name, value in bookmark.display.items() if name in _DISPLAY}
    case = bookmark.model_dump(include={"user", "step", *NO_WHAT_IF})
    state.go_to("predict", **({"run": runs[0], "beside": runs[1:]} if runs else {}), **case, **display, visiting=False)


@refusals()
def _forget(split: Split, bookmark: Bookmark) -> None:
    state.workspace().forget_bookmark(split, bookmark)
    st.session_state.setdefault(f"forgotten-{split.id}", []).append(bookmark)


@refusals()
def _undo(split: Split) -> None:
    forgotten = st.session_state[f"forgotten-{split.id}"]
    if forgotten:
        state.workspace().keep_bookmark(split, forgotten[-1])
        forgotten.pop()


def show_bookmarks(split: Split) -> None:
    section("Bookmarks")
    kept = state.workspace().bookmarks(split)
    runs = state.workspace().runs(split)
    labels = dict(zip((run.id for run in runs), marked_labels(runs), strict=True))
    if kept:
        rows = [
            {
                "User": each.user,
                "Step": each.step,
                "Note": each.note,
                "Runs": ", ".join(labels.get(run, f"{run} (deleted)") for run in each.runs),
                "What-if": each.is_edited,
            }
            for each in kept
        ]
        if (row := clicked_row(pd.DataFrame(rows), widgets.key_of("kept", kept))) is not None:
            _open(kept[row], [run for run in kept[row].runs if run in labels])
    else:
        st.caption("None on this split yet. To save a case with a note, press Bookmark on Predict.")
    with control_row("forget", vertical_alignment="center"):
        if kept:
            names = {f"{number}. {each.title}": each for number, each in enumerate(kept, 1)}
            chosen = st.selectbox("Bookmark", list(names), label_visibility="collapsed", width=320)
            st.button("Delete bookmark", on_click=_forget, args=(split, names[chosen]))
        if forgotten := st.session_state.get(f"forgotten-{split.id}"):
            st.button("Undo", icon=":material/undo:", on_click=_undo, args=(split,))
            st.caption(md(f"Deleted: {forgotten[-1].title}"))
