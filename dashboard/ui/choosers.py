"""The sidebar: choosing a dataset, a run and a case."""

import random
from typing import Any

import numpy as np
import streamlit as st

from poicore import Case, Dataset, PoicoreError, Protocol, Run, Split, text
from poicore.data.case import default_step, find_case, steps_of
from poicore.evaluation.bypassing import mechanisms_of
from poicore.evaluation.comparison import marked_labels
from poicore.evaluation.finder import decided_cases, good_first_case
from poicore.evaluation.slices import target_facts
from poicore.models.registry import UNTRAINED_BASELINES
from poicore.workspace.run import can_predict
from ui import basemap, forms, state, training, widgets
from ui.page import md
from ui.state import ASSETS
from ui.view import NO_WHAT_IF
from ui.wording import for_pages

_MOST_LISTED_USERS = 3_000


def choose_dataset() -> Dataset | None:
    """The chosen dataset or, if there is none, the buttons that get one."""
    summaries = {summary["name"]: summary for summary in state.store().dataset_summaries()}
    name = state.view().dataset
    if name is not None and name not in summaries:
        st.warning(f"The dataset {md(repr(name))} is not in this workspace. It may have been deleted.")
        state.choose(dataset=None)
    if not summaries:
        st.info("There is no dataset yet.")
        training.first_steps()
        return None
    if name not in summaries:
        records = state.store().run_records()
        linked = [record for record in records if record.id == state.view().run]
        name = next((r.dataset for r in linked + records[::-1] if r.dataset in summaries), next(iter(summaries)))
        state.settle(dataset=name)

    def label(name: str) -> str:
        return text.dataset_label(name, summaries[name]["simulated"])

    name = widgets.one_of(st.sidebar.selectbox, "Dataset", "dataset", summaries, format_func=label)
    return state.workspace().dataset(name)


def labelled(runs: list[Run]) -> dict[str, str]:
    """For each run's id, a line that tells it from the others."""
    several_splits = len({run.record.split for run in runs}) > 1
    labels = {}
    for run, label in zip(runs, marked_labels(runs), strict=True):
        protocol = f" · {Protocol(**run.record.protocol).label}" if several_splits else ""
        labels[run.id] = f"{label} · MRR {run.record.metric_text('mrr', 3)}{protocol}"
    return labels


def _shows_well(run: Run) -> tuple[bool, bool]:
    """Whether nothing of it is switched off, as in an ablation, and whether it is a form made for looking inside."""
    return all(run.record.changed_settings.values()), bool(run.record.variant_of)


def _settled_run(runs: list[Run]) -> Run | None:
    """The chosen run, or else the latest that shows well."""
    wanted = state.view().run
    if chosen := next((run for run in runs if run.id == wanted), None):
        return chosen
    if wanted:
        try:
            state.store().run_record(wanted)
        except PoicoreError as error:
            st.warning(md(for_pages(error.parts)))

    def merit(run: Run) -> tuple[bool, ...]:
        return run.record.explanation == "attention", run.model not in UNTRAINED_BASELINES, *_shows_well(run)

    best = max(reversed(runs), key=merit, default=None)
    state.settle(run=best and best.id)
    return best


def _run_box(choice: str, runs: list[Run], shown: Run, on_change: Any) -> None:
    labels, hint = labelled(runs), "† marks a model that is told when the next visit happens."
    listing: dict[str, Any] = {"options": list(labels), "format_func": labels.get, "help": hint}
    widgets.showing(st.sidebar.selectbox, "Run", choice, shown.id, on_change, **listing)


def inside_with(run: str, of_its_kind: list[Run]) -> tuple[str, ...]:
    """The runs under Inside, with this one in place of the others of its kind."""
    return (*(other for other in state.view().inside if other not in {each.id for each in of_its_kind}), run)


def _inside_run(fitting: list[Run], main: Run) -> Run:
    """A page under Inside has a run of its own, so that Predict keeps its runs."""
    view = state.view()

    def merit(run: Run) -> tuple[bool, ...]:
        return (
            run.id in view.inside,
            run is main,
            run.record.split == main.record.split,
            run.id in view.beside,
            *_shows_well(run),
        )

    run = max(reversed(fitting), key=merit)
    if run.id not in view.inside:
        state.settle(inside=inside_with(run.id, fitting))
    _run_box("inside", fitting, run, lambda chosen: state.choose(inside=inside_with(chosen, fitting)))
    return run


def choose_run(kind: str | None = None, model: str = "stan") -> Run | None:
    """The chosen run, or one whose explanations are of a `kind`. With none, an offer to train `model`."""
    if (dataset := choose_dataset()) is None:
        return None
    runs = state.workspace().runs(dataset)
    main, fitting = _settled_run(runs), [run for run in runs if kind in (None, run.record.explanation)]
    if not (main and fitting):
        split = main.split if main else state.workspace().split(dataset, forms.protocol_name(dataset))
        training.offer(split if main else split.suggested_filter() or split, model)
        return None
    if kind:
        return _inside_run(fitting, main)
    _run_box("run", runs, main, lambda chosen: state.choose(run=chosen))
    return main


def able(runs: list[Run], case: Case) -> list[Run]:
    """The runs that can predict a case. If none can, the first, whose refusal says why."""
    kept = [run for run in runs if can_predict(run, case)]
    if kept and len(kept) < len(runs):
        st.caption("Imported predictions cover only unedited test cases, so those runs are left out here.")
    return kept or runs[:1]


def choose_user(dataset: Dataset, user: str, container: Any = st) -> None:
    if len(dataset.users) <= _MOST_LISTED_USERS:
        widget, options = container.selectbox, {"options": dataset.users.tolist()}
    else:
        widget, options = container.text_input, {"help": f"Type any of the {len(dataset.users):,} ids."}
    widgets.showing(widget, "User", "user", user, lambda chosen: state.choose(user=chosen), **options)


def shares_split(run: Run) -> bool:
    """Whether a run is on the split of the run that Predict shows."""
    return run.record.split == state.store().run_record(state.view().run or run.id).split


@st.cache_data(max_entries=32, show_spinner="Looking for a case that a mechanism decided…")
def telling_cases(_run: Run, run_id: str) -> tuple[str, list[tuple[str, int]]]:
    """The run's chief mechanism that decides any case, and some such cases."""
    found = ((mechanism, decided_cases(_run, mechanism)) for mechanism in mechanisms_of(_run))
    return next(((mechanism, cases) for mechanism, cases in found if cases), ("", []))


def _suggest_case(run: Run, kind: str | None) -> None:
    """A page under Inside opens on a case that its mechanism decided, unless the user has one in hand."""
    view = state.view()
    if kind is None or _has_what_if():
        state.settle(suggested_for=None)
    elif view.user is None or view.suggested_for not in (None, kind):
        user, step = next(iter(telling_cases(run, run.id)[1]), None) or good_first_case(run)
        state.choose(user=user, step=step, suggested_for=kind)


def _has_what_if() -> bool:
    return any(getattr(state.view(), name) for name in NO_WHAT_IF)


def _settled_case(run: Run) -> tuple[str, int]:
    """The chosen user and step, or the nearest that this split has."""
    user, step = state.view().user, state.view().step
    if user is None:
        user, step = good_first_case(run)
        state.settle(user=user, step=step)
    try:
        steps = steps_of(run.split, user)
    except PoicoreError as error:
        st.warning(md(for_pages(error.parts)))
        user, nearest = good_first_case(run)
    else:
        if step is None:
            state.settle(step=(step := default_step(run.split, user)))
        nearest = int(steps[np.abs(steps - min(max(step, 0), 2**31)).argmin()])
        if nearest != step:
            st.toast(f"Step {step} cannot be predicted on this split, so this is step {nearest}.")
    if shares_split(run):
        state.choose(user=user, step=nearest)
    return user, nearest


def _random_case(split: Split) -> None:
    facts = target_facts(split)
    target = facts.iloc[random.randrange(len(facts))]
    state.choose(user=target["user"], step=int(target["step"]))


def _step_controls(split: Split, user: str, step: int) -> None:
    steps: list[int] = steps_of(split, user).tolist()
    place = steps.index(step)
    earlier, later = steps[max(place - 1, 0)], steps[min(place + 1, len(steps) - 1)]

    def move(to: int) -> None:
        # One up or down, as with the arrow keys, passes over the steps that a filter dropped.
        state.choose(user=user, step={step - 1: earlier, step + 1: later}.get(to, to))

    if len(steps) > 1:
        hint = "The check-in to predict, counted from 0. The last step asks where the user goes next."
        widgets.showing(st.select_slider, "Step", "step", step, move, options=steps, help=hint)
        widgets.showing(st.number_input, "Go to step", "typed-step", step, move, step=1, label_visibility="collapsed")
    moves = {
        "Earlier": ("chevron_left", earlier),
        "Later": ("chevron_right", later),
        "Where next?": ("last_page", steps[-1]),
    }
    cells = [*st.columns(2, gap="xsmall"), *st.columns([3, 2], gap="xsmall")]
    for cell, (label, (icon, to)) in zip(cells, moves.items(), strict=False):
        cell.button(label, icon=f":material/{icon}:", width="stretch", on_click=move, args=(to,), disabled=to == step)
    cells[3].button("Random", on_click=_random_case, args=(split,), width="stretch", help="Any test case")


def _with_what_if(split: Split, user: str, step: int) -> Case:
    view = state.view()
    if (user, step) == (view.user, view.step):
        try:
            return find_case(split, user, step, view.time, view.edit)
        except PoicoreError as error:
            st.warning(md(f"The what-if is not applied. {error}"))
    return find_case(split, user, step)


def _offer_figure(run: Run) -> None:
    view, words, icon = state.view(), "Make a figure of this case", ":material/image:"
    drawn = view.figure_runs or (view.run or run.id, *view.beside)
    if run.id in drawn or run.id == view.run:
        st.page_link("views/figures.py", label=words, icon=icon)
    elif st.button(words, icon=icon, type="tertiary"):
        state.go_to("figures", **({"figure_runs": (*drawn, run.id)} if shares_split(run) else {"run": run.id}))


def choose_case(run: Run, kind: str | None = None) -> Case:
    """The chosen case, with any what-if edit. A page under Inside gives its `kind`."""
    _suggest_case(run, kind)
    user, step = _settled_case(run)
    with st.sidebar:
        choose_user(run.dataset, user)
        _step_controls(run.split, user, step)
        if _has_what_if():
            st.button(
                "Undo the what-if", icon=":material/undo:", on_click=state.choose, kwargs=NO_WHAT_IF, width="stretch"
            )
        basemap.choose()
        hint = "A large map and no controls. To leave, press Esc, or point at the top right corner."
        widgets.plain(st.toggle, "Presentation", "presenting", help=hint)
        _offer_figure(run)
    return _with_what_if(run.split, user, step)


def present() -> None:
    if state.view().presenting:
        st.html(ASSETS / "presentation.css")
        leave = {"presenting": False}
        st.button("Leave the presentation", key="leave", shortcut="Esc", on_click=state.choose, kwargs=leave)
