"""The sidebar's selectors for a dataset and a run."""

from collections.abc import Callable, Collection

import streamlit as st

from poicore import Case, Dataset, PoicoreError, Protocol, Run, text
from poicore.evaluation.labels import marked_labels
from poicore.models.registry import UNTRAINED_BASELINES, model_class
from ui import state, training
from ui.controls import forms, widgets
from ui.page import GIVEN_TIME_NOTE, md
from ui.selection import BESIDE, DATASET, INSIDE, MODELS_ALONE, RUN


def models_alone() -> list[Run]:
    return [run for run in state.workspace().runs() if run.record.model_only]


def dataset_name_of(run: Run) -> str:
    return MODELS_ALONE if run.record.model_only else run.record.dataset


def _choose_dataset_name(with_models: bool) -> str | None:
    summaries = state.workspace().dataset_summaries()
    labels = {summary["name"]: text.dataset_label(summary["name"], summary["simulated"]) for summary in summaries}
    if DATASET.value not in (None, MODELS_ALONE, *labels):
        st.warning(f"The dataset {md(repr(DATASET.value))} is not in this workspace. It may have been deleted.")
        DATASET.set(None)
    if with_models and models_alone():
        labels[MODELS_ALONE] = "None: models without check-ins"
    if not labels:
        st.info("There is no dataset yet.")
        training.first_steps()
        return None
    if DATASET.value not in labels:
        runs = state.workspace().runs()
        names = map(dataset_name_of, [run for run in runs if run.id == RUN.value] + runs[::-1])
        DATASET.settle(next((name for name in names if name in labels), next(iter(labels))))
    return widgets.one_of("Dataset", DATASET, labels, widget=st.sidebar.selectbox)


def choose_dataset() -> Dataset | None:
    """The chosen dataset. If there is none, the page shows the buttons that add one."""
    name = _choose_dataset_name(with_models=False)
    return None if name is None else state.workspace().dataset(name)


def runs_on_split_of(run: Run) -> list[Run]:
    """The runs that can be shown side by side with a run, including the run itself."""
    if run.record.model_only:
        return [each for each in models_alone() if each.record.split == run.record.split]
    return state.workspace().runs(run.split)


def is_on_selected_split(run: Run) -> bool:
    """Whether a run is on the split of the run that Predict shows."""
    return run.record.split == state.workspace().run(RUN.value or run.id).record.split


def run_labels(runs: list[Run]) -> dict[str, str]:
    """For each run's id, a label that distinguishes the run from the others."""
    several_splits = len({run.record.split for run in runs}) > 1
    protocols = [Protocol(**run.record.protocol).label.split(", ") for run in runs]
    # The box is narrow, so what all of their protocols share is left out.
    shared = set.intersection(*map(set, protocols)) if protocols else set()
    labels = {}
    for run, label, own in zip(runs, marked_labels(runs), protocols, strict=True):
        distinct = [words for words in own if words not in shared] or own
        protocol = f" · {', '.join(distinct)}" if several_splits else ""
        labels[run.id] = f"{label} · MRR {run.record.metric_text('mrr', 3)}{protocol}"
    return labels


def _suitability(run: Run) -> tuple[bool, bool]:
    """Sorts full models above ablations, and then the plus variants above the published models."""
    return all(run.record.changed_settings.values()), bool(run.record.variant_of)


def _selected_run(runs: list[Run]) -> Run | None:
    """The chosen run, or else the latest of the most suitable ones."""
    if chosen := next((run for run in runs if run.id == RUN.value), None):
        return chosen
    if RUN.value:
        try:
            state.workspace().run(RUN.value)
        except PoicoreError as error:
            st.warning(md(error))

    def preference(run: Run) -> tuple[bool, ...]:
        return run.record.explanation == "attention", run.model not in UNTRAINED_BASELINES, *_suitability(run)

    best = max(reversed(runs), key=preference, default=None)
    RUN.settle(best and best.id)
    return best


def _run_box(name: str, runs: list[Run], shown: Run, on_change: Callable[[str], None]) -> None:
    labels = run_labels(runs)
    box = st.sidebar.selectbox
    widgets.showing(box, "Run", name, shown.id, on_change, options=labels, format_func=labels.get, help=GIVEN_TIME_NOTE)


def inside_with(run: str, same_kind: list[Run]) -> tuple[str, ...]:
    """The runs under Inside, with `run` replacing the others that have the same kind of explanation."""
    return (*(other for other in INSIDE.value if other not in {each.id for each in same_kind}), run)


def _inside_run(eligible: list[Run], main: Run) -> Run:
    """The run of a page under Inside. Each such page has its own, so that Predict keeps its runs."""

    def preference(run: Run) -> tuple[bool, ...]:
        same_split = run.record.split == main.record.split
        return run.id in INSIDE.value, run is main, same_split, run.id in BESIDE.value, *_suitability(run)

    run = max(reversed(eligible), key=preference)
    if run.id not in INSIDE.value:
        INSIDE.settle(inside_with(run.id, eligible))
    _run_box(INSIDE.key, eligible, run, lambda chosen: INSIDE.set(inside_with(chosen, eligible)))
    return run


def choose_run(kinds: Collection[str] | None = None, model: str = "stan", with_models: bool = False) -> Run | None:
    """The chosen run, or one whose explanation is among `kinds`. If there is none, the page offers to train `model`.

    `with_models` also offers the models that were loaded without check-ins, for a page that can show a visitor.
    """
    if (name := _choose_dataset_name(with_models)) is None:
        return None
    runs = models_alone() if name == MODELS_ALONE else state.workspace().runs(name)
    main = _selected_run(runs)
    eligible = [run for run in runs if kinds is None or run.record.explanation in kinds]
    if main and eligible:
        if kinds:
            return _inside_run(eligible, main)
        _run_box(RUN.key, runs, main, RUN.set)
        return main
    if model and name == MODELS_ALONE:
        st.info(f"None of the loaded models is {md(model_class(model).title)}. Load one on Train, or choose a dataset.")
    elif model:
        dataset = state.workspace().dataset(name)
        split = main.split if main else state.workspace().split(dataset, forms.protocol_name(dataset))
        training.offer(split if main else split.suggested_filter() or split, model)
    return None


def able_to_predict(runs: list[Run], case: Case) -> list[Run]:
    """The runs that can predict a case. If none can, the first is returned, so that its error says why."""
    kept = [run for run in runs if run.can_predict(case)]
    if kept and len(kept) < len(runs):
        left_out = {bool(run.why_only_stored()) for run in runs if run not in kept}
        causes = {
            "Runs without their model cover only unedited test cases, so they are left out.": True in left_out,
            "Runs that do not know these POIs are left out.": False in left_out,
        }
        st.caption(" ".join(text.that_hold(causes)))
    return kept or runs[:1]
