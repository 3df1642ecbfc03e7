"""Starting jobs, and watching them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Job, PoicoreError, Protocol, Run, Split, text
from poicore.explain import tsne
from poicore.models.registry import model_class
from ui import charts, state
from ui.maps import basemap
from ui.page import md, refusals
from ui.remedies import for_pages

# Enough to learn the demo's habits, and few enough that every model trains within about a minute.
_DEMO_SETTINGS: dict[str, dict[str, Any]] = {
    "stan": {"epochs": 14, "recency_power": 3},
    "stan-plus": {"epochs": 5},
    "automtn": {"epochs": 8},
    "automtn-plus": {"epochs": 4},
    "hmt-grn": {"epochs": 8},
    "disenpoi": {"epochs": 8, "validation_targets": 400},
    "revisit": {"epochs": 3},
}
_STATE_COLOURS = {"running": "blue", "queued": "gray", "failed": "red", "finished": "green"}
_MOST_CARDS, _LOG_LINES = 12, 200


def _active_jobs() -> dict[str, Job[Any]]:
    return {job.id: job for job in state.workspace().jobs() if job.status().is_active}


def note_active_jobs() -> None:
    """Before a page reads anything, so that it is drawn again even for a job that ends while it is being drawn."""
    st.session_state["active_jobs"] = _active_jobs()
    watched = st.session_state.setdefault("watched_runs", set())
    watched.update(job.id for job in active_runs())
    # Only once training has ended, which would otherwise be slowed, and timed wrongly.
    while watched and not st.session_state["active_jobs"]:
        with suppress(PoicoreError):
            _prepare_views(state.workspace().run(watched.pop()))


def _prepare_views(run: Run) -> None:
    """Start the slow work that a new run's pages and figures need."""
    basemap.prepare_coast(run.dataset)
    if run.record.explanation == "disentangled":
        tsne.embedding_task(run).advance()


def active_runs() -> list[Job[Any]]:
    """The jobs that were making runs when the page started."""
    return [job for job in st.session_state["active_jobs"].values() if job.request.kind == "run"]


def jobs_have_changed() -> bool:
    return _active_jobs().keys() != st.session_state["active_jobs"].keys()


def missing_demo_models(split_id: str) -> dict[str, dict[str, Any]]:
    records = (run.record for run in state.workspace().runs())
    present = {record.model for record in records if record.split == split_id and record.is_trained_here}
    return {model: settings for model, settings in _DEMO_SETTINGS.items() if model not in present}


def first_steps(primary: bool = True) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        clicked = st.button("Try the demo", type="primary" if primary else "secondary", icon=":material/play_arrow:")
        if st.button("Get public data", icon=":material/public:"):
            state.go_to("data", public=True)
        st.page_link("views/data.py", label="Upload your check-ins", icon=":material/upload_file:")
    if clicked:
        with st.spinner("Building the simulated city…"):
            workspace = state.workspace()
            taken = {summary["name"] for summary in workspace.dataset_summaries() if not summary["simulated"]}
            split = workspace.split(workspace.demo("simulated-demo" if "demo" in taken else "demo"))
            workspace.queue(split, missing_demo_models(split.id))
        basemap.prepare_coast(split.dataset)
        state.go_to("welcome", dataset=split.dataset.name, awaiting_demo=split.id)


def start(queue: Callable[[], Sequence[Job[Any]]]) -> str:
    """Queue some jobs, and say how many were started, and why any others were not."""
    active = _active_jobs()
    jobs = queue()
    stored = [job.id for job in jobs if job.status().state == "finished" and job.id not in active]
    waiting = sum(job.id in active for job in jobs)
    started = len(jobs) - len(stored) - waiting
    sentences = {
        f"Started {text.counted(started, 'job')}. See the top of this page.": started,
        f"Already queued or running: {text.counted(waiting, 'job')}.": waiting,
        f"Already trained with these hyperparameters and seeds: {text.counted(len(stored), 'run')}.": stored,
    }
    return " ".join(text.that_hold(sentences))


def offer(split: Split, model: str) -> None:
    """Offer to train a model, on a page that has no run of it to show."""
    title = model_class(model).title
    requests = (job.request for job in (*active_runs(), *state.workspace().jobs()) if job.request.kind == "run")
    if any((request.dataset_id, request.model) == (split.dataset.id, model) for request in requests):
        return show_jobs()
    st.info(f"{md(split.dataset.name)} has no run of {title} yet.")
    st.caption(f"With default hyperparameters, under {md(split.protocol.label)}. {md(split.describe())}")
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
    endings = {}
    for path in filter(None, (state.workspace().log_file(run), slurm_log)):
        with suppress(OSError):
            if lines := path.read_text(encoding="utf-8", errors="replace").splitlines():
                endings[path] = "\n".join(lines[-_LOG_LINES:])
    if endings:
        with st.expander("Log"):
            for path, ending in endings.items():
                st.caption(md(path))
                st.code(ending, None)


def offer_cancelling_all() -> None:
    if (count := len(st.session_state["active_jobs"])) > 1:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{count:,} jobs** are queued or running.", width="stretch")
            if st.button("Cancel all", size="small"):
                state.workspace().cancel()


def _offer_actions(job: Job[Any]) -> None:
    status = job.status()
    if status.is_active:
        st.button("Cancel", key=f"cancel-{job.id}", on_click=refusals()(job.cancel), size="small")
        return
    # A trial continues when its tuning does.
    if status.state != "finished" and job.request.kind != "trial":
        st.button("Resume", key=f"resume-{job.id}", on_click=refusals()(job.requeue), size="small")
    remove: dict[str, Any] = {"key": f"remove-{job.id}", "on_click": refusals()(job.discard)}
    if not (epochs := len(status.progress.curves)):
        st.button("Dismiss" if status.state == "finished" else "Remove", type="tertiary", **remove)
        return
    with st.popover("Remove", key=f"ask-{job.id}", type="tertiary"):
        st.markdown(f"Run {job.id} will be deleted, with its training up to epoch {epochs}.")
        if st.button("Delete permanently", type="primary", **remove):
            st.rerun()


def _show_job(job: Job[Any]) -> None:
    request, status = job.request, job.status()
    if status.state == "finished" and request.kind != "tuning":
        return
    about = [request.dataset, Protocol(**request.protocol).label]
    about += text.that_hold({f"run {job.id}": request.kind == "run", f"Slurm task {job.placement.task}": job.slurm_log})
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            badge = f":{_STATE_COLOURS.get(status.state, 'orange')}-badge[{status.state}]"
            st.markdown(f"**{md(request.description)}** {badge} {md(', '.join(about))}", width="stretch")
            _offer_actions(job)
        if status.state == "failed":
            st.error(md(for_pages(status.cause)))
        if status.state == "finished":
            st.caption(md(status.progress.stage))
            return
        if status.state == "running":
            st.progress(min(1.0, status.progress.fraction), status.progress.describe())
            if status.progress.curves:
                # It may finish, and be drawn as a run too, before the page ends.
                show_curves(status.progress.curves, f"job {job.id}")
        show_log(job.id, job.slurm_log)


def show_jobs(
    show: Callable[[Job[Any]], None] = _show_job,
    only: Callable[[Job[Any]], object] = lambda job: True,
    finished_tunings: bool = False,
) -> None:
    """Show the jobs, and keep them up to date. The whole page is drawn again when one starts or ends."""

    @st.fragment(run_every=1.5 if st.session_state["active_jobs"] else None)
    def watch() -> None:
        if jobs_have_changed():
            st.rerun()
        with refusals():
            jobs = list(filter(only, state.workspace().jobs(finished_tunings)))
            if len(jobs) > _MOST_CARDS:
                jobs.sort(key=lambda job: job.status().state != "running")
            for job in jobs[:_MOST_CARDS]:
                job.wake()
                show(job)
            if len(jobs) > _MOST_CARDS:
                st.caption(f"{len(jobs) - _MOST_CARDS:,} more are not shown. `poicore list` shows them all.")

    watch()
