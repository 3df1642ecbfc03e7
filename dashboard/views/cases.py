"""Cases: search the test targets for examples, and list the bookmarks."""

import pandas as pd
import streamlit as st

from poicore import Run, text
from poicore.evaluation import finder
from poicore.evaluation.labels import marked_labels
from poicore.explain import bypass
from poicore.explain.views import all_views
from poicore.models.registry import model_class, model_names
from ui import state
from ui.choice import Choice, Names
from ui.controls import run_selector, widgets
from ui.page import clicked_row, control_row, heading, md, metrics_row, refusals, task_is_done
from ui.sections.bookmarks import show_bookmarks
from ui.selection import DATASET, NO_WHAT_IF, RUN

_KIND = Choice("kind", str)
_RUN_A = Choice("run_a", str, owner=RUN)
_RUN_B = Choice("run_b", str, owner=DATASET)
_WRONG_RUNS = Choice("wrong_runs", Names, owner=DATASET)
_TOP = Choice("top", int, 5)
_MECHANISM = Choice("mechanism", str)
# A link holds a kind's name in the finder, and the page shows its label.
_KINDS = {kind: kind for kind in finder.KINDS.values()} | {
    finder.NEW_PLACE: "A first visit predicted",
    finder.BEAM_RESCUE: "Right only with the beam search",
}
_LISTED = 500
# Test targets times POIs: less work than starting a process for it.
_RANKED_AT_ONCE = 2_000_000


def _choose_runs(kind: str, run: Run, everyone: list[Run]) -> list[str]:
    labels = run_selector.run_labels(everyone)
    if kind == finder.ALL_WRONG:
        ids = list(dict.fromkeys([run.id, *labels]))
        return widgets.some_of("Runs", _WRONG_RUNS, ids, ids, format_func=labels.get, wrap=True) or ids
    eligible = [each.id for each in everyone if kind != finder.BEAM_RESCUE or each.record.explanation == "beam"]
    if kind == finder.DECIDED:
        able = [name for name in {each.model for each in everyone} & {*model_names()} if model_class(name).mechanisms]
        eligible = [each.id for each in everyone if not each.record.imported and each.model in able]
    first = widgets.one_of("Run A", _RUN_A, eligible or [run.id], run.id, format_func=labels.get)
    others = [each.id for each in sorted(everyone, key=lambda each: each.model != "markov") if each.id != first]
    if kind != finder.RIGHT_AND_WRONG or not others:
        return [first]
    return [first, widgets.one_of("Run B", _RUN_B, others, format_func=labels.get)]


def _is_ranked(run: Run, mechanism: str) -> bool:
    """Whether the test targets' ranks without a mechanism are available. If not, show their progress."""
    task = bypass.bypass_task(run, mechanism)
    is_quick = run.record.test_targets * len(run.split.candidates) < _RANKED_AT_ONCE
    return is_quick or bypass.is_stored(run, mechanism) or task_is_done(task, f"Ranking without {md(mechanism)}")


def _open(kind: str, runs: list[Run], **case: object) -> None:
    first = runs[0]
    if kind == finder.DECIDED and (view := all_views().get(first.record.explanation or "")):
        on_dataset = state.workspace().runs(first.dataset)
        alike = [each for each in on_dataset if each.record.explanation == first.record.explanation]
        state.go_to(
            view.script, inside=run_selector.inside_with(first.id, alike), suggested_for=None, **case, **NO_WHAT_IF
        )
    state.go_to("predict", run=first.id, beside=[each.id for each in runs[1:4]], **case, **NO_WHAT_IF)


def _search(run: Run) -> None:
    everyone = state.workspace().runs(run.split)
    with control_row("finder"):
        usual = finder.NEW_PLACE if len(everyone) == 1 else finder.RIGHT_AND_WRONG
        kind = widgets.one_of("Kind of case", _KIND, _KINDS, usual, width=260)
        chosen = _choose_runs(kind, run, everyone)
        runs = list(map(state.workspace().run, chosen))
        mechanism = ""
        if kind == finder.DECIDED and (mechanisms := bypass.mechanisms_of(runs[0])):
            mechanism = widgets.one_of("Mechanism", _MECHANISM, mechanisms, width=210)
        k = widgets.one_of("Correct if in top", _TOP, [1, 5, 10, 20], 5, width=130)
    if kind == finder.DECIDED and not mechanism:
        st.info("No run on this split has a mechanism to bypass. Train one of the papers' models.")
        return
    if mechanism and not _is_ranked(runs[0], mechanism):
        return
    found = finder.find_cases(runs, kind, k, mechanism)
    if short := [each.record.title for each in runs if f"acc@{k}" in each.record.lower_bounds]:
        st.warning(md(f"The lists of {text.listed(short)} are shorter than {k}, so some of the misses may be hits."))
    labels = ("It helps", found.reverse) if mechanism else (_KINDS[kind], f"The reverse: {found.reverse}")
    counts = dict(zip(labels, (len(found.cases), found.reverse_count), strict=True))
    metrics_row(
        {label: f"{count:,} ({count / found.total:.1%})" for label, count in counts.items()}
        | {"Test targets": found.total}
    )
    advice = "Report both counts with your example, because they show how typical it is."
    if skipping := [each.record.full_title for each in runs if each.record.skipped_targets]:
        advice += md(f" They cover only the test targets that {text.listed(skipping)} can be scored on.")
    if kind == finder.WRONG_REGION:
        advice += (
            f" A top-1 prediction over {text.distance(finder.REGION_KM)} from the ground truth is in a wrong region."
        )
    if kind == finder.ALL_WRONG:
        advice += f" They count {len(runs)} of this split's {len(everyone)} runs."
    if mechanism:
        advice += f" It helps if the run is correct, but wrong with {md(mechanism)} bypassed and the weights kept."
    st.caption(advice)
    if len(cases := found.cases.head(_LISTED)):
        rows = {"User": cases["user"], "Step": cases["step"], "Ground truth": cases["place"]}
        rows |= {
            f"Rank, {label}": cases[each.id].replace(float("inf"), float("nan"))
            for each, label in zip(runs, marked_labels(runs), strict=True)
        }
        rows |= {"Rank without it": cases[finder.WITHOUT]} if mechanism else {}
        rows |= {
            "Revisit": cases["revisit"],
            "History": cases["history"],
            "Time gap": cases["hours"],
            "Distance": cases["km"],
        }
        units = {"Time gap": text.duration, "Distance": text.distance}
        shown = pd.DataFrame(rows).style.format(units, precision=0, na_rep="")
        if (row := clicked_row(shown, widgets.key_of("found", kind, chosen, k, mechanism))) is not None:
            _open(kind, runs, user=cases["user"].iat[row], step=int(cases["step"].iat[row]), visiting=False)
        st.caption(f"The {len(cases):,} clearest cases, starting with the best one of each user. Click one to open it.")


def main() -> None:
    heading("Cases", "Search the test targets for an example for your paper, and see how typical it is.")
    if run := run_selector.choose_run():
        with refusals():
            _search(run)
        show_bookmarks(run.split)


if __name__ == "__main__":
    main()
