"""The sidebar's selectors for a case: a user and a step, or a visitor."""

import random

import numpy as np
import streamlit as st

from poicore import Case, Dataset, Edit, PoicoreError, Run, Split, Workspace
from poicore.data.case import default_step, steps_of
from poicore.evaluation.example_cases import decided_cases, good_first_case
from poicore.evaluation.targets import target_facts
from poicore.explain.bypass import mechanisms_of
from ui import state
from ui.choice import Choice, Names
from ui.controls import visitor, widgets
from ui.controls.run_selector import is_on_selected_split, runs_on_split_of
from ui.maps import basemap
from ui.page import md
from ui.selection import (
    ADD,
    BESIDE,
    LEAVE_OUT,
    NO_WHAT_IF,
    PRESENTING,
    RUN,
    STEP,
    TIME,
    USER,
    VISITING,
    VISITOR,
    WHAT_IF,
)

FIGURE_RUNS = Choice("figure_runs", Names, owner=RUN)
# The kind of explanation whose page picked the current case by itself. A page of another kind picks its own.
_SUGGESTED_FOR = Choice("suggested_for", str, owner=STEP)
_MOST_LISTED_USERS = 3_000


def choose_user(dataset: Dataset, user: str) -> None:
    if len(dataset.users) <= _MOST_LISTED_USERS:
        widgets.showing(st.sidebar.selectbox, "User", USER.key, user, USER.set, options=dataset.users.tolist())
    else:
        hint = f"Type any of the {len(dataset.users):,} ids."
        widgets.showing(st.sidebar.text_input, "User", USER.key, user, USER.set, help=hint)


@st.cache_data(max_entries=32, show_spinner="Looking for a case that a mechanism decided…")
def example_cases(_run: Run, run_id: str) -> tuple[str, list[tuple[str, int]]]:
    """The first of a run's mechanisms that decides any case, and some of those cases."""
    found = ((mechanism, decided_cases(_run, mechanism)) for mechanism in mechanisms_of(_run))
    return next(((mechanism, cases) for mechanism, cases in found if cases), ("", []))


def _has_what_if() -> bool:
    return any(choice.value for choice in WHAT_IF)


def _suggest_case(run: Run, kind: str | None) -> None:
    """Open a page under Inside on a case that its mechanism decided, unless the user has chosen a case."""
    if kind is None or _has_what_if():
        _SUGGESTED_FOR.settle(None)
    elif USER.value is None or _SUGGESTED_FOR.value not in (None, kind):
        user, step = next(iter(example_cases(run, run.id)[1]), None) or good_first_case(run)
        state.choose(user=user, step=step, suggested_for=kind)


def _user_and_step(run: Run) -> tuple[str, int]:
    """The chosen user and step, or the nearest ones in the run's split."""
    if USER.value is None:
        user, step = good_first_case(run)
        USER.settle(user)
        STEP.settle(step)
    user = USER.value
    try:
        steps = steps_of(run.split, user)
    except PoicoreError as error:
        st.warning(md(error))
        user, nearest = good_first_case(run)
    else:
        if STEP.value is None:
            STEP.settle(default_step(run.split, user))
        nearest = int(steps[np.abs(steps - min(max(STEP.value, 0), 2**31)).argmin()])
        if nearest != STEP.value:
            st.toast(f"Step {STEP.value} cannot be predicted on this split, so this is step {nearest}.")
    if is_on_selected_split(run):
        state.choose(user=user, step=nearest)
    return user, nearest


def _choose_random_case(split: Split) -> None:
    facts = target_facts(split)
    target = facts.iloc[random.randrange(len(facts))]
    state.choose(user=target["user"], step=int(target["step"]))


def _step_controls(split: Split, user: str, step: int) -> None:
    steps: list[int] = steps_of(split, user).tolist()
    earlier = steps[max(steps.index(step) - 1, 0)]
    later = steps[min(steps.index(step) + 1, len(steps) - 1)]

    def move(to: int) -> None:
        # A change by one, as with the arrow keys, skips the steps that a filter dropped.
        state.choose(user=user, step={step - 1: earlier, step + 1: later}.get(to, to))

    if len(steps) > 1:
        hint = "The check-in to predict, counted from 0. The last step asks where the user goes next."
        widgets.showing(st.select_slider, "Step", "step", step, move, options=steps, help=hint)
        widgets.showing(st.number_input, "Go to step", "typed-step", step, move, step=1, label_visibility="collapsed")
    buttons = {
        "Earlier": ("chevron_left", earlier),
        "Later": ("chevron_right", later),
        "Where next?": ("last_page", steps[-1]),
    }
    cells = [*st.columns(2, gap="xsmall"), *st.columns([3, 2], gap="xsmall")]
    for cell, (label, (icon, to)) in zip(cells, buttons.items(), strict=False):
        cell.button(label, icon=f":material/{icon}:", width="stretch", on_click=move, args=(to,), disabled=to == step)
    cells[3].button("Random", on_click=_choose_random_case, args=(split,), width="stretch", help="Any test case")


def _with_what_if(runs: list[Run], user: str | None, step: int | None) -> Case:
    """The case over the POIs of all these runs. With no user, the case is the visitor's."""
    history = visitor.history() if user is None else None
    if user is None or (user, step) == (USER.value, STEP.value):
        try:
            return Workspace.case(runs, user, step, TIME.value, Edit(LEAVE_OUT.value, ADD.value), history)
        except PoicoreError as error:
            if not _has_what_if():
                raise
            st.warning(f"The what-if is not applied. {md(error)}")
    return Workspace.case(runs, user, step, history=history)


def _offer_figure(run: Run) -> None:
    """Offer a figure of the runs in view, without the runs and the panel titles of an earlier figure."""
    if st.button("Make a figure of this case", icon=":material/image:", type="tertiary"):
        shown = (RUN.value or run.id, *BESIDE.value)
        runs: dict[str, object] = {"figure_runs": None}
        if run.id not in shown:
            runs |= {"figure_runs": (*shown, run.id)} if is_on_selected_split(run) else {"run": run.id}
        state.go_to("figures", panel_titles={}, **runs)


def _is_visiting(run: Run) -> bool:
    if run.record.model_only or (run.why_only_stored() and not VISITING.value):
        return run.record.model_only

    def changed(visiting: bool) -> None:
        state.choose(visiting=visiting, **NO_WHAT_IF)

    labels = {False: "A user", True: "A visitor"}
    with st.sidebar:
        return widgets.segments("Whose next check-in", VISITING, labels, on_change=changed, width="stretch")


def choose_case(run: Run, kind: str | None = None, offers_figure: bool = True) -> Case | None:
    """The chosen case with any what-if edit, or None for a visitor with no check-ins.

    A page under Inside gives its `kind` of explanation.
    """
    runs = [run, *(each for each in runs_on_split_of(run) if each.id in BESIDE.value)]
    user = step = None
    if _is_visiting(run):
        if why := run.why_only_stored():
            raise PoicoreError("This run cannot predict for a visitor. ", *why.parts)
        with st.sidebar:
            visitor.edit(Workspace.known_pois(runs))
    else:
        _suggest_case(run, kind)
        user, step = _user_and_step(run)
        choose_user(run.dataset, user)
        with st.sidebar:
            _step_controls(run.split, user, step)
    with st.sidebar:
        if _has_what_if():
            st.button(
                "Undo the what-if", icon=":material/undo:", on_click=state.choose, kwargs=NO_WHAT_IF, width="stretch"
            )
        basemap.choose()
        hint = "A large map and no controls. To leave, press Esc, or point at the top right corner."
        widgets.plain(st.toggle, "Presentation", PRESENTING, help=hint)
        if offers_figure:
            _offer_figure(run)
    if user is None and not VISITOR.value:
        st.info(
            "To predict for a visitor, enter a check-in in the sidebar: give a time, search for a POI, and click it. "
            "One check-in is enough, but a few more improve the prediction.",
            icon=":material/person_pin_circle:",
        )
        return None
    return _with_what_if(runs, user, step)
