"""Starting jobs, and watching them."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Protocol, Split
from poicore.jobs import logs, scheduling
from poicore.jobs.job import Job, Status
from poicore.models.registry import model_class
from poicore.store.records import Request
from poicore.tuning.queued_tuning import cancel_everything
from ui import basemap, charts, state
from ui.page import md, refusals
from ui.wording import for_pages


def _active_jobs() -> dict[str, Request]:
    return {job.id: job.request for job in state.workspace().jobs() if job.status().is_active}


def note_active_jobs() -> None:
    """Before a page reads anything, so that it is drawn again even for a job that ends while it is being drawn."""
    st.session_state["active_jobs"] = _active_jobs()


def noted_jobs() -> dict[str, Request]:
    return st.session_state["active_jobs"]


def jobs_have_changed() -> bool:
    return _active_jobs().keys() != noted_jobs().keys()


def first_steps(primary: bool = True) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button("Try the demo", type="primary" if primary else "secondary", icon=":material/play_arrow:")
        st.page_link("views/data.py", label="Upload your check-ins", icon=":material/upload_file:")
    if clicked:
        with st.spinner("Building the simulated city…"):
            from poicore.runs.grid import demo_models

            workspace = state.workspace()
            taken = {summary["name"] for summary in workspace.dataset_summaries() if not summary["simulated"]}
            split = workspace.split(workspace.demo("simulated-demo" if "demo" in taken else "demo"))
            if not any(request.split == split.id for request in _active_jobs().values()):
                workspace.queue(split, demo_models(workspace.runs(split)))
        basemap.prepare_coast(split.dataset)
        state.go_to("welcome", dataset=split.dataset.name, awaiting_demo=split.id)


def offer(split: Split, model: str) -> None:
    """For a page that has no run to show."""
    title = model_class(model).title
    unfinished = [*noted_jobs().values(), *(job.request for job in state.workspace().jobs())]
    if any((request.dataset_id, request.model) == (split.dataset.id, model) for request in unfinished):
        return show_jobs()
    st.info(f"{md(split.dataset.name)} has no run of {title} yet.")
    st.caption(f"With default settings, under {md(split.protocol.label)}. {md(split.describe())}")
    if st.button(f"Train {title}", type="primary", icon=":material/model_training:"):
        state.workspace().queue(split, [model])
        st.rerun()


def show_curves(curves: list[dict[str, float]], name: str) -> None:
    table = pd.DataFrame(curves)
    for column, (key, title) in zip(
        st.columns(2), {"loss": "Training loss", "validation_mrr": "Validation MRR"}.items(), strict=True
    ):
        if key in table:
            with column:
                trace = go.Scatter(x=table["epoch"], y=table[key], mode="lines+markers", line_color=charts.ACCENT)
                epochs = {"title": "Epoch", "dtick": 1 + len(table) // 12}
                charts.show(trace, f"{key} {name}", 200, xaxis=epochs, yaxis_title=title)


def show_log(run: str, slurm_log: Path | None = None) -> None:
    endings = {path: logs.ending_of(path) for path in (state.workspace().log_file(run), slurm_log) if path}
    if any(endings.values()):
        with st.expander("Log"):
            for path, lines in endings.items():
                if lines:
                    st.caption(md(path))
                    st.code(lines, None)


def offer_cancelling_all() -> None:
    if len(noted_jobs()) > 1:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{len(noted_jobs())} runs** are queued or training.", width="stretch")
            if st.button("Cancel all", size="small"):
                cancel_everything(state.workspace())


def _offer_resume_or_remove(job: Job, epochs: int) -> None:
    # A trial goes on when its tuning does.
    resumed = not job.request.is_trial and st.button(
        "Resume", key=f"resume-{job.id}", on_click=refusals()(job.requeue), size="small"
    )
    with st.popover("Remove", key=f"ask-{job.id}", type="tertiary"):
        st.markdown(f"Run {job.id} will be deleted" + (f", with its training up to epoch {epochs}." if epochs else "."))
        removed = st.button("Delete for good", key=f"remove-{job.id}", type="primary", on_click=refusals()(job.discard))
    if resumed or removed:
        st.rerun()


def _show_job(job: Job, status: Status) -> None:
    request = job.request
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            colour = {"running": "blue", "queued": "gray", "failed": "red"}.get(status.state, "orange")
            about = md(f"{request.dataset}, {Protocol(**request.protocol).label}, seed {request.seed}")
            about += f", run {job.id}" * (not request.is_trial)
            about += f", Slurm task {md(task)}" if (task := job.placement.task) else ""
            st.markdown(f"**{md(request.full_title)}** :{colour}-badge[{status.state}] {about}", width="stretch")
            if status.is_active:
                st.button("Cancel", key=f"cancel-{job.id}", on_click=refusals()(job.cancel), size="small")
            else:
                _offer_resume_or_remove(job, len(status.progress.curves))
        if status.state == "failed":
            st.error(md(for_pages(status.cause)))
        if status.state == "running":
            st.progress(min(1.0, status.progress.fraction), status.progress.describe())
            if status.progress.curves:
                # It may finish, and be drawn as a run too, before the page ends.
                show_curves(status.progress.curves, f"job {job.id}")
        show_log(job.id, job.slurm_log)


def show_jobs(
    show: Callable[[Job, Status], None] = _show_job, only: Callable[[Request], bool] = lambda request: True
) -> None:
    """Unfinished runs, kept up to date. The whole page is drawn again when one ends."""

    @st.fragment(run_every=1.5 if noted_jobs() else None)
    def watch() -> None:
        if jobs_have_changed():
            st.rerun()
        with refusals():
            for job in state.workspace().jobs():
                status = job.status()
                if status.state == "queued":
                    scheduling.wake_workers(job)
                if only(job.request):
                    show(job, status)

    watch()
