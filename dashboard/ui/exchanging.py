"""A split out to another program, and its predictions in."""

import io
import zipfile
from itertools import count
from typing import Any

import streamlit as st

from poicore import AmbiguousInput, Comparison, Split
from poicore.exchange import predictions, split_export
from ui import choosers, state, widgets
from ui.deleting import confirm_deleting
from ui.page import controls, md, refusals

_MISSING = {"miss": "Count them as misses", "skip": "Compare on the answered targets only"}


def _import(split: Split, file: Any, label: str, **options: Any) -> None:
    with refusals(), st.spinner("Scoring…"):
        try:
            run = state.workspace().import_predictions(split, file, label, **options)
            st.toast(md(f"{label} has MRR {run.record.metric_text('mrr')}."))
        except AmbiguousInput as error:
            if error.option != "missing":
                raise
            st.session_state["missing-targets"] = (split.id, file.file_id), error.question, label, options
        st.rerun()


def _ask_about_missing(split: Split, file: Any) -> None:
    """If importing this file found that it lacks some targets."""
    about, question, label, options = st.session_state.get("missing-targets", [None] * 4)
    if about == (split.id, file.file_id):
        st.warning(md(question), icon=":material/help:")
        with st.container(horizontal=True):
            answers = [value for value, words in _MISSING.items() if st.button(words)]
        if answers:
            del st.session_state["missing-targets"]
            _import(split, file, label, **options, missing=answers[0])


@st.dialog("Replace the earlier import?")
def _ask_to_replace(split: Split, file: Any, label: str, seed: int, told: bool, more: dict[str, Any]) -> None:
    if earlier := predictions.namesakes(state.workspace().runs(split), label, seed, told, more["settings"]):
        st.markdown(md(f"{predictions.already_imported(earlier)} To keep both as separate rows, give another name."))
    free = next(
        each
        for each in count(seed)
        if not predictions.namesakes(state.workspace().runs(split), label, each, told, more["settings"])
    )
    with st.container(horizontal=True):
        replacing, adding = st.button("Replace it", type="primary"), st.button(f"Add as seed {free}")
        if st.button("Cancel"):
            st.rerun()
    if replacing or adding:
        _import(split, file, label, seed=seed if replacing else free, uses_target_time=told, replace=replacing, **more)


def _offer_removal(split: Split) -> None:
    if imported := [run for run in state.workspace().runs(split) if run.record.imported]:
        labels = choosers.labelled(imported)
        with controls("imported"):
            chosen = st.selectbox("Imported runs", list(labels), format_func=labels.__getitem__, width=400)
            if st.button("Remove", icon=":material/delete:"):
                confirm_deleting({chosen: state.workspace().run(chosen).record.title})


def show_own_model(comparison: Comparison, metric: str) -> None:
    split = comparison.split

    def packed() -> bytes:
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in split_export.split_files(split).items():
                archive.writestr(name, data)
        return file.getvalue()

    st.markdown(
        "Train your model on this split, in any code. Its predictions then stand in every table, map and figure."
    )
    st.download_button(
        "The split, with an example to send back",
        packed,
        f"split-{split.id}.zip",
        icon=":material/download:",
        on_click="ignore",
    )
    file = st.file_uploader("Predictions: user, step, rank, poi, and perhaps score and truth\\_rank")
    with st.expander("Weights on past visits, settings, and invented ids"):
        weights = st.file_uploader("Weights: user, step, visit\\_step, weight, and perhaps head")
        hint = "Imports of one name with other settings are rows of their own, and validation rows choose among them."
        stated = widgets.plain(
            st.text_input, "Settings", "import_settings", placeholder="shots=5, order=recent", help=hint
        )
        skips = widgets.plain(st.checkbox, "Count unknown POI ids as wrong guesses", "import_skips")
    pairs = (each.partition("=") for each in stated.split(",") if each.strip())
    settings = {key.strip(): value.strip() for key, _, value in pairs}
    more = {"settings": settings, "unknown_pois": "skip" if skips else "refuse", "visit_weights": weights}
    with controls("own"):
        label = widgets.plain(st.text_input, "Model's name", "import_name", width=240)
        seed = widgets.plain(st.number_input, "Seed", "import_seed", min_value=0, width=140)
        told = widgets.plain(st.checkbox, "It was given the target's time", "import_told")
        clicked = st.button("Import predictions", type="primary", disabled=not file)
    if clicked and file:
        if predictions.namesakes(state.workspace().runs(split), label.strip(), seed, told, settings):
            _ask_to_replace(split, file, label.strip(), seed, told, more)
        else:
            _import(split, file, label.strip(), seed=seed, uses_target_time=told, **more)
    if file:
        _ask_about_missing(split, file)
    _offer_removal(split)
