"""Offering a dataset the trained runs that fit it."""

import streamlit as st

from poicore import Dataset, Protocol, Run
from poicore.data.protocols import PROTOCOL_CHOICES
from poicore.evaluation.rows import marked_labels
from poicore.models.registry import UNTRAINED_BASELINES
from ui import forms, state, training, widgets
from ui.page import controls, md, refusals

_SAME_USERS = {"Let their check-ins decide": None, "The same people": True, "Other people": False}


def _show_applied(run: Run) -> None:
    record = run.record
    with st.container(horizontal=True, vertical_alignment="center"):
        about = (
            f"MRR {record.metric_text('mrr', 3)} on {record.test_targets:,} test targets under "
            f"{Protocol(**record.protocol).label}, {record.coverage:.0%} of them at POIs that it knows."
        )
        st.markdown(f"**{md(record.marked(record.full_title))}**: {md(about)}", width="stretch")
        if st.button("See it on the map", key=f"map-{run.id}", type="primary", icon=":material/location_on:"):
            state.go_to("predict", dataset=record.dataset, run=run.id, visiting=False)
    for warning in record.seen_warning:
        st.warning(md(warning))
    st.caption(md(" ".join(note for note in record.notes if note not in record.seen_warning)))


def _form(dataset: Dataset, runs: list[Run], shares: dict[str, float], is_first: bool) -> None:
    labels = {}
    for run, label in zip(runs, marked_labels(runs), strict=True):
        source = "" if run.record.model_only else f" on {run.record.dataset}"
        protocol = Protocol(**run.record.protocol).label
        source += "" if protocol == Protocol().label else f" under {protocol}"
        labels[run.id] = f"{label}{source} · knows the POIs of {shares[run.id]:.0%} of these check-ins"
    with controls("apply"):
        chosen = widgets.one_of(st.selectbox, "Trained runs that fit", "applied_run", labels, format_func=labels.get)
        usual = forms.protocol_name(dataset)
        protocol = widgets.one_of(st.selectbox, "Protocol", "protocol", PROTOCOL_CHOICES, usual, width=160)
        said = widgets.one_of(st.selectbox, "Equal user ids are", "same_users", _SAME_USERS, width=230)
        hint = "Scores the model on this dataset's test targets, with no retraining."
        clicked = st.button("Apply", type="primary" if is_first else "secondary", help=hint)
    if clicked:
        with refusals(), st.spinner("Checking the model…"):
            state.workspace().queue_apply(chosen, dataset, protocol, same_users=_SAME_USERS[said])
            st.rerun()


def offer(dataset: Dataset) -> None:
    workspace = state.workspace()
    shares, applied = (
        workspace.applicable_runs(dataset),
        [run for run in workspace.runs(dataset) if run.record.trained_on],
    )
    # The baselines are better counted on the dataset itself.
    runs = [
        run
        for run in map(workspace.run, reversed(shares))
        if run.record.model_only or run.model not in UNTRAINED_BASELINES
    ]
    if runs or applied:
        with st.container(border=True, gap="xsmall"):
            if runs:
                _form(dataset, sorted(runs, key=lambda run: -round(shares[run.id], 2)), shares, not applied)
            training.show_jobs(only=lambda request: bool(request.trained_on))
            if applied:
                _show_applied(applied[-1])
    elif any(run.record.model_only for run in workspace.runs()):
        st.caption("No loaded model fits this dataset: their POI ids are other ones, or stand for other places.")
