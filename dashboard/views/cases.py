"""Cases: find a telling test target, and keep it."""

import pandas as pd
import streamlit as st

from poicore import Run, text
from poicore.evaluation import finder
from poicore.evaluation.comparison import marked_labels
from ui import choosers, state, widgets
from ui.bookmarking import show_bookmarks
from ui.page import clicked_row, controls, figures_row, heading, md, refusals
from ui.view import NO_WHAT_IF

_LISTED = 500


def _choose_runs(kind: str, run: Run, everyone: list[Run]) -> list[str]:
    labels = choosers.labelled(everyone)
    if kind == finder.ALL_WRONG:
        ids = list(dict.fromkeys([run.id, *labels]))
        return widgets.some_of(st.multiselect, "Runs", "wrong_runs", ids, ids, format_func=labels.get, wrap=True) or ids
    eligible = [each.id for each in everyone if kind != finder.BEAM_RESCUE or each.record.explanation == "beam"]
    first = widgets.one_of(st.selectbox, "Run A", "run_a", eligible or [run.id], run.id, format_func=labels.get)
    rivals = [each.id for each in sorted(everyone, key=lambda each: each.model != "markov") if each.id != first]
    if kind != finder.RIGHT_AND_WRONG or not rivals:
        return [first]
    return [first, widgets.one_of(st.selectbox, "Run B", "run_b", rivals, format_func=labels.get)]


def _search(run: Run) -> None:
    everyone = state.workspace().runs(run.split)
    with controls("finder"):
        kind = widgets.one_of(
            st.selectbox, "Kind of case", "kind", finder.KINDS, finder.KINDS[len(everyone) == 1], width=250
        )
        chosen = _choose_runs(kind, run, everyone)
        k = widgets.one_of(st.selectbox, "Right means top", "top", [1, 5, 10, 20], 5, width=130)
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
    if kind == finder.ALL_WRONG:
        advice += f" They count {len(runs)} of this split's {len(everyone)} runs."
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
        if (row := clicked_row(pd.DataFrame(rows), widgets.key_of("found", kind, chosen, k))) is not None:
            user, step = cases["user"].iat[row], int(cases["step"].iat[row])
            state.go_to("predict", run=chosen[0], beside=chosen[1:4], user=user, step=step, **NO_WHAT_IF)
        st.caption(f"The {len(cases):,} most telling, with each user's best first. Click one to open it on Predict.")


def main() -> None:
    heading("Cases", "Search the test targets for an example that tells your story, and see how typical it is.")
    if run := choosers.choose_run():
        with refusals():
            _search(run)
        show_bookmarks(run.split)


main()
