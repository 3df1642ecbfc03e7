"""A comparison out to a paper, and another program's predictions in."""

import io
import zipfile

import streamlit as st

from poicore import Comparison, Protocol, compare
from poicore.evaluation import publishing
from poicore.workspace import exchange
from ui import state
from ui.page import controls, md, refusals


def show_publishing(comparison: Comparison, metric: str) -> None:
    workspace = state.workspace()
    others = {run.record.split: run for run in workspace.runs() if run.record.split != comparison.split.id}
    beside = st.multiselect(
        "Set beside",
        list(others),
        format_func=lambda s: f"{others[s].record.dataset}, {Protocol(**others[s].record.protocol).label}",
        placeholder="Other datasets or splits",
    )
    with st.spinner("Scoring the baselines…"):
        more = [compare(workspace, others[split].split) for split in beside]
    every = [comparison, *(each.best_by_validation() if st.session_state["best-only"] else each for each in more)]
    parts = {
        "LaTeX": (publishing.as_latex(every), "results.tex", "latex"),
        "CSV": (publishing.as_csv(every), "results.csv", None),
        "Paragraph": ("\n\n".join(map(publishing.methods_paragraph, every)), "methods.txt", None),
        "BibTeX": (publishing.bibtex(every), "models.bib", None),
        "Commands": ("\n".join(map(publishing.commands, every)), "reproduce.sh", "bash"),
    }
    for tab, (content, name, language) in zip(st.tabs(list(parts)), parts.values(), strict=True):
        tab.code(content, language, wrap_lines=name.endswith("txt"))
        tab.download_button(name, content, name, icon=":material/download:", on_click="ignore")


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
    with controls("own"):
        label, seed = st.text_input("Model's name", "My model", width=240), st.number_input("Seed", 0, width=140)
        told = st.checkbox("It was told the target's time")
        clicked = st.button("Import predictions", type="primary", disabled=not file)
    if clicked and file:
        with refusals(), st.spinner("Scoring…"):
            run = state.workspace().import_predictions(split, file, label.strip(), seed=seed, uses_target_time=told)
            st.toast(f"{md(label)} has MRR {run.metrics['mrr']:.4f}.")
            st.rerun()
