"""The sidebar: choosing a dataset, a run and a case."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np
import streamlit as st

from poicore import Case, Dataset, Edit, PoicoreError, Protocol, Run, Split, text
from poicore.data.case import default_step, find_case, steps_of
from poicore.evaluation.comparison import marked_labels
from poicore.evaluation.finder import good_first_case
from poicore.evaluation.slices import target_facts
from poicore.models.registry import COUNTING_BASELINES
from poicore.workspace.run import can_predict
from ui import maps, state, training
from ui.page import md

_MOST_LISTED_USERS = 3_000
_HIDE_CONTROLS = """<style>
[data-testid="stSidebar"], header, [class*="st-key-controls"],
[data-testid="stLayoutWrapper"]:has(> [class*="st-key-controls"]) {display: none !important}
</style>"""


@dataclass(frozen=True)
class WhatIf:
    edit: Edit = field(default_factory=Edit)
    time: datetime | None = None


def _linked(widget: Callable[..., Any], label: str, key: str, current: Any, **options: Any) -> None:
    """A widget that shows one of the choices, and changes it."""
    st.session_state[f"widget-{key}"] = current

    def changed() -> None:
        state.choose(**{key: st.session_state[f"widget-{key}"]})

    widget(label, key=f"widget-{key}", on_change=changed, **options)


def choose_dataset() -> Dataset | None:
    """The chosen dataset or, if there is none, the buttons that get one."""
    summaries = {summary["name"]: summary for summary in state.store().dataset_summaries()}
    name = state.get("dataset")
    if name is not None and name not in summaries:
        st.warning(f"The dataset {md(repr(name))} is not in this workspace. It may have been deleted.")
        state.choose(dataset=None)
    if not summaries:
        st.info("There is no dataset yet.")
        training.first_steps()
        return None
    if name not in summaries:
        records = state.store().run_records()
        linked = [record for record in records if record.id == state.get("run")]
        name = next((r.dataset for r in linked + records[::-1] if r.dataset in summaries), next(iter(summaries)))
        state.choose(dataset=name, **{key: state.get(key) for key in ("run", "user", "step")})

    def label(name: str) -> str:
        return text.dataset_label(name, summaries[name]["simulated"])

    _linked(st.sidebar.selectbox, "Dataset", "dataset", name, options=list(summaries), format_func=label)
    return state.workspace().dataset(str(name))


def labelled(runs: list[Run]) -> dict[str, str]:
    """For each run's id, a line that tells it from the others."""
    several_splits = len({run.record.split for run in runs}) > 1
    labels = {}
    for run, label in zip(runs, marked_labels(runs), strict=True):
        protocol = f" · {Protocol(**run.record.protocol).label}" if several_splits else ""
        labels[run.id] = f"{label} · MRR {run.metrics['mrr']:.3f}{protocol}"
    return labels


def choose_run(kind: str | None = None, model: str = "stan") -> Run | None:
    """The chosen run, or one whose explanations are of a `kind`. With none, an offer to train `model`."""
    if (dataset := choose_dataset()) is None:
        return None
    runs, wanted = state.workspace().runs(dataset), state.get("run")
    current = next((run for run in runs if run.id == wanted), None)
    if wanted and not current:
        try:
            state.store().run_record(wanted)
        except PoicoreError as error:
            st.warning(md(error))
        state.choose(run=None)
    fitting = [run for run in runs if kind in (None, run.record.explanation)]
    if not fitting:
        split = current.split if current else runs[-1].split if runs else state.workspace().split(dataset)
        training.offer(split if runs else split.suggested_filter() or split, model)
        return None

    def merit(run: Run) -> tuple[bool, ...]:
        same_split = current is not None and run.record.split == current.record.split
        return run is current, same_split, run.model == "stan", run.model not in COUNTING_BASELINES

    run = max(reversed(fitting), key=merit)
    state.choose(run=run.id)
    labels = labelled(fitting)
    hint = "† marks a model that is told when the next visit happens."
    _linked(st.sidebar.selectbox, "Run", "run", run.id, options=list(labels), format_func=labels.get, help=hint)
    return run


def able(runs: list[Run], case: Case) -> list[Run]:
    """The runs that can predict a case. If none can, the first, whose refusal says why."""
    kept = [run for run in runs if can_predict(run, case)]
    if kept and len(kept) < len(runs):
        st.caption("Imported predictions cover only unedited test cases, so those runs are left out here.")
    return kept or runs[:1]


def choose_user(dataset: Dataset, user: str, container: Any = st) -> None:
    if len(dataset.users) <= _MOST_LISTED_USERS:
        _linked(container.selectbox, "User", "user", user, options=dataset.users.tolist())
    else:
        _linked(container.text_input, "User", "user", user, help=f"Type any of the {len(dataset.users):,} ids.")


def _settled_case(run: Run) -> tuple[str, int]:
    """The chosen user and step, or the nearest that this split has."""
    user, step = state.get("user"), state.get("step") or ""
    if user is None:
        return good_first_case(run)
    try:
        steps = steps_of(run.split, user)
    except PoicoreError as error:
        st.warning(md(error))
        return good_first_case(run)
    if not step.isdecimal():
        return user, default_step(run.split, user)
    nearest = int(steps[np.abs(steps - min(int(step), 2**31)).argmin()])
    if nearest != int(step):
        st.toast(f"Step {step} cannot be predicted on this split, so this is step {nearest}.")
    return user, nearest


def _random_case(split: Split) -> None:
    facts = target_facts(split)
    target = facts.iloc[random.randrange(len(facts))]
    state.choose(user=target["user"], step=target["step"])


def _step_controls(split: Split, user: str, step: int) -> None:
    steps = steps_of(split, user)
    place = int(np.searchsorted(steps, step))
    if len(steps) > 1:
        hint = "The check-in to predict, counted from 0. The last step asks where the user goes next."
        _linked(st.slider, "Step", "step", step, min_value=int(steps[0]), max_value=int(steps[-1]), help=hint)
    moves = {
        "Earlier": ("chevron_left", max(place - 1, 0)),
        "Later": ("chevron_right", min(place + 1, len(steps) - 1)),
        "Where next?": ("last_page", len(steps) - 1),
    }
    cells = [*st.columns(2, gap="xsmall"), *st.columns([3, 2], gap="xsmall")]
    for cell, (label, (icon, to)) in zip(cells, moves.items(), strict=False):
        move: dict[str, Any] = {"on_click": state.choose, "kwargs": {"step": steps[to]}, "disabled": to == place}
        cell.button(label, icon=f":material/{icon}:", width="stretch", **move)
    cells[3].button("Random", on_click=_random_case, args=(split,), width="stretch", help="Any test case")


def what_if_key(split: Split, user: str, step: int) -> str:
    return f"what-if-{split.id}-{step}-{user}"


def what_if_of(case: Case) -> WhatIf:
    return st.session_state.get(what_if_key(case.split, case.user, case.step), WhatIf())


def choose_case(run: Run) -> Case:
    """The chosen case, with any what-if edit."""
    user, step = _settled_case(run)
    state.choose(user=user, step=step)
    key = what_if_key(run.split, user, step)
    what_if = st.session_state.get(key, WhatIf())
    with st.sidebar:
        choose_user(run.dataset, user)
        _step_controls(run.split, user, step)
        if what_if != WhatIf():
            st.button(
                "Undo the what-if", icon=":material/undo:", on_click=st.session_state.pop, args=(key,), width="stretch"
            )
        st.divider()
        maps.choose_basemap()
        st.toggle("Presentation", key="presenting", help="Hide the controls and show a large, light map.")
        st.page_link("views/figures.py", label="Make a figure of this case", icon=":material/image:")
    if state.is_presenting():
        st.html(_HIDE_CONTROLS)
        st.bottom.button(
            "Leave the presentation", type="tertiary", on_click=st.session_state.update, kwargs={"presenting": False}
        )
    return find_case(run.split, user, step, what_if.time, what_if.edit)
