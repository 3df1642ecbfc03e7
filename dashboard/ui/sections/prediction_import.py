"""The section of Compare that exports a split and imports another program's predictions."""

import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import streamlit as st

from poicore import AmbiguousInput, Comparison, Run, Split
from poicore.data import history_export
from poicore.data.dataset import PARTS
from ui import state
from ui.choice import Choice, Names
from ui.controls import run_selector, widgets
from ui.controls.delete_dialog import confirm_deleting
from ui.page import control_row, download, md, refusals, zipped
from ui.remedies import MISSING_TARGETS
from ui.selection import RUN

_NAME = Choice("import_name", str, "My model")
_SEED = Choice("import_seed", int, 0, limits=(0, None))
_GIVEN_TIME = Choice("import_told", bool, False)
_HYPERPARAMETERS = Choice("import_settings", str, "")
_SKIP_UNKNOWN = Choice("import_skips", bool, False)
_FINAL = Choice("import_final", bool, False)
_FINAL_HINT = (
    "Each list is the model's whole answer. A ground truth that is not listed is a miss, so metrics are exact."
)
_HISTORIES = Choice("histories", bool, False)
_HISTORY_LIMIT = Choice("history_limit", int, history_export.DEFAULT_LIMIT, limits=(0, None))
_HISTORY_SETS = Choice("history_sets", Names, history_export.DEFAULT_SETS)


def _import(split: Split, file: Any, label: str, **options: Any) -> None:
    with refusals(), st.spinner("Scoring…"):
        try:
            run = state.workspace().import_predictions(split, file, label, **options)
            if options.get("replace"):
                # The chosen run may be the one that was deleted, and Compare has to stay on this split.
                RUN.set(run.id)
            st.toast(md(f"{label} has MRR {run.record.metric_text('mrr')}."))
        except AmbiguousInput as error:
            if error.option != "missing":
                raise
            st.session_state["missing-targets"] = (split.id, file.file_id), error.question, label, options
        st.rerun()


def _ask_about_missing(split: Split, file: Any) -> None:
    """Ask how to count missing targets, if importing this file found any."""
    about, question, label, options = st.session_state.get("missing-targets", [None] * 4)
    if about == (split.id, file.file_id):
        st.warning(md(question), icon=":material/help:")
        with st.container(horizontal=True):
            answers = [value for value, words in MISSING_TARGETS.items() if st.button(words)]
        if answers:
            del st.session_state["missing-targets"]
            _import(split, file, label, **options, missing=answers[0])


def _earlier_imports(split: Split, label: str, options: dict[str, Any]) -> list[Run]:
    arguments = (options[key] for key in ("seed", "uses_target_time", "settings"))
    return state.workspace().earlier_imports(split, label, *arguments)


@st.dialog("Replace the earlier import?")
def _ask_to_replace(split: Split, file: Any, label: str, options: dict[str, Any]) -> None:
    if earlier := _earlier_imports(split, label, options):
        found = (
            f"{label} with seed {options['seed']} is already here, with MRR {earlier[-1].record.metric_text('mrr')}."
        )
        st.markdown(md(f"{found} To keep both as separate rows, give another name."))
        dependents = state.workspace().dependents(earlier)
        if affected := dependents.sentences():
            st.warning("\n\n".join(map(md, affected)))
        st.caption(dependents.caveat)
    free = next(seed for seed in count(options["seed"]) if not _earlier_imports(split, label, options | {"seed": seed}))
    with st.container(horizontal=True):
        replacing = st.button("Replace it", type="primary")
        adding = st.button(f"Add as seed {free}")
        if st.button("Cancel"):
            st.rerun()
    if replacing or adding:
        _import(split, file, label, **options | ({"replace": True} if replacing else {"seed": free}))


def _offer_removal(split: Split) -> None:
    if imported := [run for run in state.workspace().runs(split) if run.record.imported]:
        labels = run_selector.run_labels(imported)
        with control_row("imported"):
            chosen = st.selectbox("Imported runs", list(labels), format_func=labels.__getitem__, width=400)
            if st.button("Remove", icon=":material/delete:"):
                confirm_deleting({chosen: state.workspace().run(chosen).record.title})


def _zipped_split(split: Split, **options: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        state.workspace().export_split(split, folder, **options)
        return zipped({path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())})


def _offer_split(split: Split) -> None:
    options: dict[str, Any] = {}
    with control_row("split", vertical_alignment="center"):
        button = st.container(width="content")
        hint = "Each target's history as a line of JSON, with the POIs' names and categories and the local times."
        wants_histories = widgets.plain(st.checkbox, "With histories, for a language model", _HISTORIES, help=hint)
    if wants_histories:
        with control_row("histories"):
            hint = "A history keeps this many of its latest check-ins. 0 keeps all."
            limit = widgets.plain(st.number_input, "History limit", _HISTORY_LIMIT, help=hint, width=140)
            sets = widgets.some_of("Targets", _HISTORY_SETS, PARTS, pills=True)
        st.caption(
            f"Write prompts from {history_export.HISTORIES_FILE}. The targets' POIs and times are kept apart, in "
            f"{history_export.GROUND_TRUTH_FILE}. For fewer test targets, train any model with a “Sample of test "
            "targets”, and choose that run."
        )
        options = {"histories": True, "history_limit": limit, "history_sets": sets}
    with button:
        content = partial(_zipped_split, split, **options)
        has_no_set = wants_histories and not options["history_sets"]
        download("The split, with example predictions", content, f"split-{split.id}.zip", disabled=has_no_set)


def show_import(comparison: Comparison, metric: str) -> None:
    split = comparison.split
    st.markdown("Train your model on this split with any code. Its predictions then appear in all tables and figures.")
    _offer_split(split)
    file = st.file_uploader("Predictions: user, step, rank, poi, and optionally score and truth\\_rank")
    with st.expander("Weights on past check-ins, hyperparameters, and unknown ids"):
        weights = st.file_uploader("Weights: user, step, visit\\_step, weight, and optionally head")
        hint = "Imports with the same name and other hyperparameters are separate rows, compared by validation MRR."
        example = "shots=5, order=recent"
        stated = widgets.plain(st.text_input, "Hyperparameters", _HYPERPARAMETERS, placeholder=example, help=hint)
        skips = widgets.plain(st.checkbox, "Count unknown POI ids as wrong predictions", _SKIP_UNKNOWN)
    pairs = (each.partition("=") for each in stated.split(",") if each.strip())
    with control_row("own"):
        label = widgets.plain(st.text_input, "Model's name", _NAME, width=240).strip()
        options = {
            "seed": widgets.plain(st.number_input, "Seed", _SEED, width=140),
            "uses_target_time": widgets.plain(st.checkbox, "Given the time of the next check-in", _GIVEN_TIME),
            "final": widgets.plain(st.checkbox, "The lists are final", _FINAL, help=_FINAL_HINT),
            "settings": {key.strip(): value.strip() for key, _, value in pairs},
            "unknown_pois": "skip" if skips else "refuse",
            "visit_weights": weights,
        }
        clicked = st.button("Import predictions", type="primary", disabled=not file)
    if file:
        if clicked and _earlier_imports(split, label, options):
            _ask_to_replace(split, file, label, options)
        elif clicked:
            _import(split, file, label, **options)
        _ask_about_missing(split, file)
    _offer_removal(split)
