"""Cases: find a telling test target, and keep it."""

import pandas as pd
import streamlit as st

from poicore import Run, text
from poicore.evaluation import finder
from poicore.evaluation.comparison import marked_labels
from poicore.workspace import bookmarks
from ui import choosers, state
from ui.page import controls, figures_row, heading, md, refusals, section, table

_LISTED = 500


def _open_on_click(rows: pd.DataFrame, key: str, runs: list[Run]) -> None:
    clicked = table(rows, on_select="rerun", selection_mode="single-cell", key=key).selection.cells
    if clicked:
        row = rows.iloc[clicked[0][0]]
        state.choose(run=runs[0].id, user=row["User"], step=row["Step"])
        st.session_state["beside"] = [run.id for run in runs[1:4]]
        st.switch_page("views/predict.py")


def _search(run: Run) -> None:
    everyone = state.workspace().runs(run.split)
    labels = choosers.labelled(everyone)
    with controls("finder"):
        kind = st.selectbox("Kind of case", finder.KINDS, 0 if len(everyone) > 1 else 1)
        eligible = [each for each in everyone if kind != finder.BEAM_RESCUE or each.record.explanation == "beam"]
        ids = [each.id for each in eligible or [run]]
        if kind == finder.ALL_WRONG:
            chosen = st.multiselect(
                "Runs", ids, [run.id, *(i for i in ids if i != run.id)][:8], format_func=labels.__getitem__
            ) or [run.id]
        else:
            chosen = [
                st.selectbox("Run A", ids, ids.index(run.id) if run.id in ids else 0, format_func=labels.__getitem__)
            ]
        rivals = [each.id for each in sorted(everyone, key=lambda each: each.model != "markov") if each.id != chosen[0]]
        if kind == finder.RIGHT_AND_WRONG and rivals:
            chosen.append(st.selectbox("Run B", rivals, format_func=labels.__getitem__))
        k = st.selectbox("Right means top", [1, 5, 10, 20], 1, width=130)
    runs = list(map(state.workspace().run, chosen))
    found = finder.find_cases(kind, runs, k)
    if short := [each.record.title for each in runs if f"acc@{k}" in each.record.lower_bounds]:
        st.warning(md(f"The lists of {text.listed(short)} are shorter than {k}, so some of its misses may be hits."))
    counts = {kind: len(found.cases), f"The reverse: {found.reverse}": found.reverse_count}
    figures_row(
        {label: f"{count:,} ({count / found.total:.1%})" for label, count in counts.items()}
        | {"Test targets": found.total}
    )
    advice = "Report both counts with your example: they say how typical it is."
    if kind == finder.WRONG_REGION:
        advice += f" A wrong region is more than {text.distance(finder.REGION_KM)} from the truth, by the first guess."
    st.caption(advice)
    if len(cases := found.cases.head(_LISTED)):
        rows = {"User": cases["user"], "Step": cases["step"], "True place": cases["place"]}
        rows |= {
            f"Rank, {label}": cases[each.id].replace(float("inf"), None)
            for each, label in zip(runs, marked_labels(runs), strict=True)
        }
        rows |= {
            "Revisit": cases["revisit"],
            "History": cases["history"],
            "Gap": cases["hours"].map(text.duration),
            "Jump": cases["km"].map(text.distance),
        }
        _open_on_click(pd.DataFrame(rows), f"found-{kind}-{chosen}-{k}", runs)
        st.caption(f"The {len(cases):,} most telling, with each user's best first. Click one to open it on Predict.")


def _bookmarks(run: Run) -> None:
    section("Bookmarks")
    kept = bookmarks.bookmarks(state.store(), run.split)
    if not kept:
        st.caption("None on this split yet. Keep a case, with a note, from Predict.")
        return
    _open_on_click(
        pd.DataFrame([(mark.user, mark.step, mark.note) for mark in kept], columns=["User", "Step", "Note"]),
        f"kept-{len(kept)}",
        [run],
    )
    with controls("forget"):
        mark = st.selectbox(
            "Bookmark",
            kept,
            format_func=lambda mark: f"User {mark.user}, step {mark.step}",
            label_visibility="collapsed",
            width=260,
        )
        st.button(
            "Forget it",
            on_click=refusals()(bookmarks.set_bookmark),
            args=(state.store(), run.split, mark.user, mark.step, None),
        )


def main() -> None:
    heading("Cases", "Search the test targets for an example that tells your story, and see how typical it is.")
    if run := choosers.choose_run():
        with refusals():
            _search(run)
        _bookmarks(run)


main()
