"""The section of Data that applies a trained model to a dataset."""

from typing import Any

import streamlit as st

from poicore import Dataset, Protocol, Run
from poicore.data.protocols import PROTOCOL_CHOICES, default_protocol
from poicore.evaluation.labels import marked_labels
from poicore.models.registry import UNTRAINED_BASELINES
from ui import state, training
from ui.choice import Choice
from ui.controls import forms, widgets
from ui.page import control_row, md, refusals
from ui.selection import DATASET

_FITS = {"embeddings": "The new embeddings", "none": "Nothing", "all": "All parameters"}
_SOURCE = Choice("applied_run", str)
_FIT = Choice("fit", str)
_USER_IDS = Choice("same_users", str, owner=DATASET)
_SAME_USERS = {"Yes, if it is the same dataset": None, "Yes": True, "No": False}


def _open_map(run: Run) -> None:
    state.go_to("predict", dataset=run.record.dataset, run=run.id, visiting=False)


def _show_applied(run: Run) -> None:
    record = run.record
    with st.container(horizontal=True, vertical_alignment="center"):
        about = (
            f"MRR {record.metric_text('mrr', 3)} on {record.test_targets - record.skipped_targets:,} test targets "
            f"under {Protocol(**record.protocol).label}."
        )
        st.markdown(f"**{md(record.marked(record.full_title))}**: {md(about)}", width="stretch")
        if st.button("See it on the map", key=f"map-{run.id}", icon=":material/location_on:"):
            _open_map(run)
    st.caption(md(" ".join(record.notes)))


def _options(dataset: Dataset, source: Run) -> dict[str, Any]:
    """Choose how to apply a run. The protocol defaults to the run's, unless only one dataset came already split."""
    trained_under = Protocol(**source.record.protocol)
    if (trained_under.name == "given") != dataset.came_split:
        trained_under = Protocol(default_protocol(dataset), **trained_under.changed_settings())
    with control_row("apply-options"):
        name = widgets.one_of("Protocol", forms.PROTOCOL, PROTOCOL_CHOICES, trained_under.name, width=180)
        hint = "New users, POIs, categories and cells get embeddings, which can be fitted on this training set."
        fit = widgets.one_of("Train on this dataset", _FIT, _FITS, help=hint, width=220)
        said = widgets.one_of("Is a user with the same id the same person?", _USER_IDS, list(_SAME_USERS), width=300)
    start = trained_under if name == trained_under.name else Protocol(name)
    return {"protocol": forms.protocol_form(start, f"{source.id}-{name}"), "fit": fit, "same_users": _SAME_USERS[said]}


def _form(dataset: Dataset, runs: dict[str, Run], shares: dict[str, float]) -> None:
    labels = {}
    for run, label in zip(runs.values(), marked_labels(list(runs.values())), strict=True):
        source = "" if run.record.model_only else f" on {run.record.dataset}"
        protocol = Protocol(**run.record.protocol).label
        source += "" if protocol == Protocol().label else f" under {protocol}"
        known = f" · knows the POIs of {shares[run.id]:.0%} of these check-ins" if shares[run.id] else ""
        labels[run.id] = label + source + known
    row = control_row("apply")
    chosen = widgets.one_of("Predict with a trained model", _SOURCE, labels, widget=row.selectbox)
    clicked = row.button("Apply and show the map", type="primary", icon=":material/location_on:")
    with st.expander("Protocol, training and users", type="compact"):
        options = _options(dataset, runs[chosen])
    if clicked:
        with refusals(), st.spinner("Checking the model…"):
            st.session_state["awaited_map"] = state.workspace().queue_apply(chosen, dataset, **options)[0].id
            st.rerun()


def offer(dataset: Dataset) -> None:
    workspace = state.workspace()
    applied = [run for run in workspace.runs(dataset) if run.record.applied]
    for run in applied:
        if run.id == st.session_state.get("awaited_map"):
            del st.session_state["awaited_map"]
            _open_map(run)
    shares = workspace.applicable_runs(dataset)
    # Loaded models come first, and the newest of those. The heuristic baselines are counted on the dataset itself.
    others = sorted(map(workspace.run, reversed(shares)), key=lambda run: not run.record.model_only)
    runs = {run.id: run for run in others if run.record.model_only or run.model not in UNTRAINED_BASELINES}
    if runs or applied:
        with st.container(border=True, gap="xsmall"):
            if runs:
                _form(dataset, runs, shares)
            training.show_jobs(only=lambda job: job.request.kind == "run" and job.request.applied)
            if applied:
                _show_applied(applied[-1])
