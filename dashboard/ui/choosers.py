"""The sidebar: choosing a dataset, a run and a case."""

import random
from collections.abc import Collection
from typing import Any

import numpy as np
import streamlit as st

from poicore import Case, Dataset, PoicoreError, Protocol, Run, Split, text
from poicore.data.case import default_step, steps_of
from poicore.evaluation.finder import decided_cases, good_first_case
from poicore.evaluation.rows import marked_labels
from poicore.evaluation.slices import target_facts
from poicore.explain.bypass import mechanisms_of
from poicore.models.registry import UNTRAINED_BASELINES, model_class
from poicore.runs.cases import case_of, known_pois_of
from ui import basemap, forms, state, training, visitor, widgets
from ui.page import md
from ui.state import ASSETS
from ui.view import MODELS_ALONE, NO_WHAT_IF
from ui.wording import for_pages

_MOST_LISTED_USERS = 3_000


def _models_alone() -> list[Run]:
    return [run for run in state.workspace().runs() if run.record.model_only]


def _choose_dataset_name(with_models: bool) -> str | None:
    summaries, view = state.workspace().dataset_summaries(), state.view()
    labels = {summary["name"]: text.dataset_label(summary["name"], summary["simulated"]) for summary in summaries}
    if view.dataset not in (None, MODELS_ALONE, *labels):
        st.warning(f"The dataset {md(repr(view.dataset))} is not in this workspace. It may have been deleted.")
        state.choose(dataset=None)
    labels |= {MODELS_ALONE: "None: models by themselves"} if with_models and _models_alone() else {}
    if not labels:
        st.info("There is no dataset yet.")
        training.first_steps()
        return None
    if state.view().dataset not in labels:
        runs = state.workspace().runs()
        linked = [run for run in runs if run.id == state.view().run]
        homes = (MODELS_ALONE if run.record.model_only else run.record.dataset for run in linked + runs[::-1])
        state.settle(dataset=next((name for name in homes if name in labels), next(iter(labels))))
    return widgets.one_of(st.sidebar.selectbox, "Dataset", "dataset", labels, format_func=labels.get)


def choose_dataset() -> Dataset | None:
    """The chosen dataset or, if there is none, the buttons that get one."""
    name = _choose_dataset_name(with_models=False)
    return None if name is None else state.workspace().dataset(name)


def peers(run: Run) -> list[Run]:
    """The runs that can be shown with it, itself among them."""
    if run.record.model_only:
        return [each for each in _models_alone() if each.record.split == run.record.split]
    return state.workspace().runs(run.split)


def labelled(runs: list[Run]) -> dict[str, str]:
    """For each run's id, a line that tells it from the others."""
    several_splits = len({run.record.split for run in runs}) > 1
    labels, parts = {}, [Protocol(**run.record.protocol).label.split(", ") for run in runs]
    # The box is narrow, so what all of their protocols share is left out.
    shared = set.intersection(*map(set, parts)) if parts else set()
    for run, label, own in zip(runs, marked_labels(runs), parts, strict=True):
        telling = [part for part in own if part not in shared] or own
        protocol = f" · {', '.join(telling)}" if several_splits else ""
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
            state.workspace().run(wanted)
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


def choose_run(kinds: Collection[str] | None = None, model: str = "stan", with_models: bool = False) -> Run | None:
    """The chosen run, or one whose explanations are of one of some `kinds`. With none, an offer to train `model`.

    A page that can show a visitor is also offered the models that came without check-ins.
    """
    if (name := _choose_dataset_name(with_models)) is None:
        return None
    runs = _models_alone() if name == MODELS_ALONE else state.workspace().runs(name)
    main, fitting = _settled_run(runs), [run for run in runs if kinds is None or run.record.explanation in kinds]
    if not (fitting or model):
        return None
    if name == MODELS_ALONE and not fitting:
        st.info(f"None of the loaded models is {md(model_class(model).title)}. Load one on Train, or choose a dataset.")
        return None
    if not (main and fitting):
        dataset = state.workspace().dataset(name)
        split = main.split if main else state.workspace().split(dataset, forms.protocol_name(dataset))
        training.offer(split if main else split.suggested_filter() or split, model)
        return None
    if kinds:
        return _inside_run(fitting, main)
    _run_box("run", runs, main, lambda chosen: state.choose(run=chosen))
    return main


def able(runs: list[Run], case: Case) -> list[Run]:
    """The runs that can predict a case. If none can, the first, whose refusal says why."""
    kept = [run for run in runs if run.can_predict(case)]
    if kept and len(kept) < len(runs):
        left_out = {bool(run.why_only_stored()) for run in runs if run not in kept}
        causes = {
            "Runs without their model cover only unedited test cases, so they are left out.": True in left_out,
            "Runs that do not know these places are left out here.": False in left_out,
        }
        st.caption(" ".join(text.that_hold(causes)))
    return kept or runs[:1]


def choose_user(dataset: Dataset, user: str, container: Any = st) -> None:
    if len(dataset.users) <= _MOST_LISTED_USERS:
        widget, options = container.selectbox, {"options": dataset.users.tolist()}
    else:
        widget, options = container.text_input, {"help": f"Type any of the {len(dataset.users):,} ids."}
    widgets.showing(widget, "User", "user", user, lambda chosen: state.choose(user=chosen), **options)


def shares_split(run: Run) -> bool:
    """Whether a run is on the split of the run that Predict shows."""
    return run.record.split == state.workspace().run(state.view().run or run.id).record.split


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


def _with_what_if(runs: list[Run], user: str | None, step: int | None) -> Case:
    """A case among the places of all these runs. With no user, it is the visitor's."""
    view, history = state.view(), visitor.history() if user is None else None
    if user is None or (user, step) == (view.user, view.step):
        try:
            return case_of(runs, user, step, view.time, view.edit, history)
        except PoicoreError as error:
            if not _has_what_if():
                raise
            st.warning(md(f"The what-if is not applied. {error}"))
    return case_of(runs, user, step, history=history)


def _offer_figure(run: Run) -> None:
    view, words, icon = state.view(), "Make a figure of this case", ":material/image:"
    drawn = view.figure_runs or (view.run or run.id, *view.beside)
    if run.id in drawn or run.id == view.run:
        st.page_link("views/figures.py", label=words, icon=icon)
    elif st.button(words, icon=icon, type="tertiary"):
        state.go_to("figures", **({"figure_runs": (*drawn, run.id)} if shares_split(run) else {"run": run.id}))


def _is_visiting(run: Run) -> bool:
    if run.record.model_only or run.why_only_stored():
        return run.record.model_only
    widgets.showing(
        st.segmented_control,
        "Whose next visit",
        "visiting",
        state.view().visiting,
        lambda visiting: state.choose(visiting=visiting, **NO_WHAT_IF),
        options=[False, True],
        format_func=lambda visiting: "A visitor" if visiting else "A user",
        required=True,
        label_visibility="collapsed",
        width="stretch",
    )
    return state.view().visiting


def choose_case(run: Run, kind: str | None = None) -> Case | None:
    """The chosen case, with any what-if edit. A page under Inside gives its `kind`. A visitor may have none yet."""
    user, step, runs = None, None, [run, *(each for each in peers(run) if each.id in state.view().beside)]
    with st.sidebar:
        is_visiting = _is_visiting(run)
    if not is_visiting:
        _suggest_case(run, kind)
        user, step = _settled_case(run)
    with st.sidebar:
        if user is None or step is None:
            visitor.edit(known_pois_of(runs))
        else:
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
    if is_visiting and not state.view().visitor:
        visitor.invite()
        return None
    return _with_what_if(runs, user, step)


def present() -> None:
    if state.view().presenting:
        st.html(ASSETS / "presentation.css")
        leave = {"presenting": False}
        st.button("Leave the presentation", key="leave", shortcut="Esc", on_click=state.choose, kwargs=leave)
