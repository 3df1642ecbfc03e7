"""The ablation of each mechanism: its effect on this case, and on the test set."""

import html

import streamlit as st

from poicore import Case, Explanation, Job, Run, text
from poicore.evaluation import finder
from poicore.evaluation.ablation import Ablation
from ui import state, training
from ui.controls import case_selector, placement, run_selector
from ui.page import beside, control_row, md
from ui.selection import NO_WHAT_IF

_STYLE = """<style>
.ablation {width: 100%; border-collapse: collapse; font-size: .9rem; line-height: 1.2}
.ablation th {font-weight: 400; font-size: .8rem; opacity: .75; vertical-align: bottom}
.ablation :is(td, th) {padding: 4px 0 4px 8px; text-align: right; border-bottom: 1px solid rgba(140,155,175,.25)}
.ablation :is(td, th):first-child {padding-left: 0; text-align: left}
.ablation small {margin-left: 8px; opacity: .7; white-space: nowrap; font-size: .74rem}
.st-key-controls-ablation button p {text-align: left}
</style>"""


def _table(found: Explanation, ablation: Ablation) -> str:
    retrained = {row.without: row for row in ablation.rows}
    lines = [
        ["Nothing (full model)", f"{found.rank:,}" if found.rank else "", ablation.run.record.metric_text("mrr", 3)]
    ]
    for name in dict.fromkeys([*found.ranks_without, *retrained]):
        rank = found.ranks_without.get(name)
        change = ""
        if row := retrained.get(name):
            tag = "span" if row.interval[0] <= 0 <= row.interval[1] else "b"
            interval = " to ".join(text.signed(end, 3) for end in row.interval)
            change = f"<{tag}>{text.signed(row.difference, 3)}</{tag}><small>{interval}</small>"
        here = "" if rank is None else f"<b>{rank:,}</b>" if rank != found.rank else f"{rank:,}"
        words = name.removeprefix("the ")
        lines.append([html.escape(words[:1].upper() + words[1:]), here, change])
    head = ["Without", "Ground truth's rank, bypassed", "Test MRR, retrained" if retrained else "Test MRR"]
    rows = [f"<th>{'</th><th>'.join(head)}</th>", *(f"<td>{'</td><td>'.join(line)}</td>" for line in lines)]
    return f'{_STYLE}<table class="ablation"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _retraining(ablation: Ablation) -> None:
    removed_by = {each.request.identity: each.without for each in ablation.missing}

    def show_job(job: Job) -> None:
        status, without = job.status(), removed_by[job.request.identity]
        if status.state == "running":
            st.progress(min(1.0, status.progress.fraction), md(f"Retraining without {without}"))
        elif status.state == "failed":
            st.caption(md(f"Retraining without {without} failed. See Train for the cause."))

    coming = {removed_by.get(job.request.identity) for job in training.active_runs()}
    if to_train := [each.without for each in ablation.missing if each.without not in coming]:
        hint = f"It queues {text.counted(len(to_train), 'run')} like this one, each without one mechanism."
        if st.button("Retrain without each", icon=":material/science:", help=hint):
            ablation.queue(*to_train, **placement.chosen())
            st.rerun()
    elif ablation.missing:
        st.caption(f"{len(ablation.missing)} still to train. Training continues if you leave this page.")
    training.show_jobs(show_job, only=lambda job: job.request.identity in removed_by)


def _other_cases(run: Run, case: Case) -> None:
    mechanism, cases = case_selector.example_cases(run, run.id)
    here = (case.user, case.step)
    if cases and cases != [here]:
        user, step = cases[(cases.index(here) + 1) % len(cases) if here in cases else 0]
        st.button(
            md(f"{'Another' if here in cases else 'A'} case decided by {mechanism}"),
            icon=":material/skip_next:",
            type="tertiary",
            on_click=state.choose,
            kwargs={"user": user, "step": step, "visiting": False, **NO_WHAT_IF},
        )
    if st.button("How often does it help or hurt?", icon=":material/search:", type="tertiary"):
        own = {"run_a": run.id} if run_selector.is_on_selected_split(run) else {"run": run.id}
        state.go_to("cases", kind=finder.DECIDED, mechanism=mechanism or None, **own)


def show(ablation: Ablation, case: Case, found: Explanation) -> None:
    left, right = beside(58, 42)
    with left:
        st.html(_table(found, ablation))
        st.caption(
            "A bypassed mechanism keeps the other weights. If the rank is unchanged, it did not decide this case. A "
            "retrained model can compensate for a missing mechanism, so the change in its test MRR is the fairer "
            "measure. Beside that change is its 95% interval, from resampling users."
        )
    with right, control_row("ablation", horizontal=False, vertical_alignment="top", gap="xxsmall"):
        _retraining(ablation)
        if not ablation.run.record.model_only:
            _other_cases(ablation.run, case)
