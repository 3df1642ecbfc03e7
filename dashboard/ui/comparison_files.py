"""A comparison out to a paper, and another program's predictions in."""

import io
import zipfile
from itertools import count
from typing import Any

import streamlit as st

from poicore import Comparison, Protocol, Split, compare
from poicore.evaluation import publishing
from poicore.workspace import exchange, importing
from ui import choosers, state, widgets
from ui.deleting import confirm_deleting
from ui.page import controls, md, refusals


def show_publishing(comparison: Comparison, metric: str) -> None:
    workspace = state.workspace()
    others = {run.record.split: run for run in workspace.runs() if not run.record.model_only}
    others.pop(comparison.split.id, None)
    beside = widgets.some_of(
        st.multiselect,
        "Set beside",
        "other_splits",
        others,
        format_func=lambda s: f"{others[s].record.dataset}, {Protocol(**others[s].record.protocol).label}",
        placeholder="Other datasets or splits",
    )
    with st.spinner("Scoring the baselines…"):
        more = [compare(workspace, others[split].split, common_targets=state.view().common_targets) for split in beside]
    every = [comparison, *(each.best_by_validation() if state.view().best_only else each for each in more)]
    parts = {
        "LaTeX": (publishing.as_latex(every), "results.tex", "latex"),
        "CSV": (publishing.as_csv(every), "results.csv", None),
        "Paragraph": ("\n\n".join(map(publishing.methods_paragraph, every)), "methods.txt", None),
        "BibTeX": (publishing.bibtex(every), "models.bib", None),
        "Commands": ("\n".join(map(publishing.commands, every)), "reproduce.sh", "bash"),
    }
    opened = state.view().publish_tab
    tabs = st.tabs(
        list(parts),
        default=opened if opened in parts else None,
        key="publish-tab",
        on_change=lambda: state.choose(publish_tab=st.session_state["publish-tab"]),
    )
    for tab, (content, name, language) in zip(tabs, parts.values(), strict=True):
        tab.code(content, language, wrap_lines=name.endswith("txt"))
        own = f"{publishing.own_name(every)}-{name}"
        tab.download_button(name, content, own, icon=":material/download:", on_click="ignore")


def _import(split: Split, file: Any, label: str, **options: Any) -> None:
    with refusals(), st.spinner("Scoring…"):
        run = state.workspace().import_predictions(split, file, label, **options)
        st.toast(md(f"{label} has MRR {run.record.metric_text('mrr')}."))
        st.rerun()


@st.dialog("Replace the earlier import?")
def _ask_to_replace(split: Split, file: Any, label: str, seed: int, told: bool, more: dict[str, Any]) -> None:
    if earlier := importing.namesakes(state.workspace().runs(split), label, seed, told, more["settings"]):
        st.markdown(md(f"{importing.already_imported(earlier)} To keep both as separate rows, give another name."))
    free = next(
        each
        for each in count(seed)
        if not importing.namesakes(state.workspace().runs(split), label, each, told, more["settings"])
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
            for name, data in exchange.split_files(split).items():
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
        told = widgets.plain(st.checkbox, "It was told the target's time", "import_told")
        clicked = st.button("Import predictions", type="primary", disabled=not file)
    if clicked and file:
        if importing.namesakes(state.workspace().runs(split), label.strip(), seed, told, settings):
            _ask_to_replace(split, file, label.strip(), seed, told, more)
        else:
            _import(split, file, label.strip(), seed=seed, uses_target_time=told, **more)
    _offer_removal(split)
