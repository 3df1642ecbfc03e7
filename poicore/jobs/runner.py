"""The runner, which waits for several jobs to end, and meanwhile runs those that it queued."""

import logging
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from poicore import storage, text
from poicore.errors import Part, PoicoreError
from poicore.jobs import local, slurm
from poicore.jobs.job import Job, all_jobs
from poicore.jobs.placement import Placement
from poicore.jobs.submission import claim, require_code_elsewhere
from poicore.jobs.worker import run_next
from poicore.models.registry import bring, files_among
from poicore.runs.run import Run, Runs
from poicore.store import locks
from poicore.store.records import Request
from poicore.store.searches import read_trial
from poicore.store.store import Store
from poicore.training.progress import Listener, Progress

_LOG = logging.getLogger(__name__)
_SURVEY_EVERY_S = 1.0


class Incomplete(PoicoreError):
    """Some runs failed, or are still on Slurm. `result` is what the call could give without them, if anything."""

    def __init__(self, *parts: Any, outcome: "Outcome | None" = None, result: Any = None) -> None:
        super().__init__(*parts)
        self.outcome = outcome or Outcome()
        self.result = result


@dataclass
class Outcome:
    runs: Runs = field(default_factory=Runs)
    """The finished runs, in the order of their requests."""
    failures: list[tuple[Part, ...]] = field(default_factory=list)
    unfinished: list[Job[Request]] = field(default_factory=list)
    """The jobs that were not waited for."""

    def require_all(self, result: object = None) -> None:
        if self.failures:
            count = len(self.runs) + len(self.failures) + len(self.unfinished)
            causes = (part for failure in self.failures for part in (" ", *failure))
            raise Incomplete(f"{len(self.failures)} of {count} runs failed.", *causes, outcome=self, result=result)
        if self.unfinished:
            waiting = f"Slurm has not finished {text.counted(len(self.unfinished), 'task')}. Ask again later."
            raise Incomplete(waiting, outcome=self, result=result)


def _cause(job: Job[Request]) -> tuple[Part, ...]:
    status = job.status()
    if not job.exists:
        return (f"Run {job.id} was deleted before it finished.",)
    if status.state == "failed":
        return status.cause
    log = job.slurm_log or job.store.log_file(local.WORKERS_LOG)
    stop = "was cancelled" if status.state == "cancelled" else f"was stopped from outside, and {log} may say why"
    return f"Run {job.id} {stop}. ", *job.how_to_continue


def _state_message(job: Job[Request], state: str) -> str:
    name, request = job.request.description, job.request
    if request.kind == "run":
        started = f"Training {name}, as run {job.id}. Its log is {job.log_file}."
        return started if state == "running" else f"Run {job.id} ({name}): {state}."
    if (trial := read_trial(job.result)) is None:
        return f"{name}, on {request.dataset}: {state}."
    score = "" if trial.validation_mrr is None else f", with validation MRR {trial.validation_mrr:.4f}"
    return f"{name}, on {request.dataset}: {trial.state}{score}."


class _Monitor:
    """Logs each job's changes of state, and gives a listener their progress."""

    def __init__(self, jobs: list[Job[Request]], listener: Listener | None, one_at_a_time: bool) -> None:
        self._jobs = jobs
        self._listener = listener
        self._one_at_a_time = one_at_a_time
        self._states = {job.id: "queued" for job in jobs}
        self._surveyed = 0.0

    def hear(self, progress: Progress) -> None:
        """Take the progress of the job that runs in this process."""
        if progress.stage == "Preparing" or time.monotonic() - self._surveyed > _SURVEY_EVERY_S:
            self.survey(reports=not self._one_at_a_time)
        if self._one_at_a_time and self._listener:
            self._listener(progress)

    def survey(self, reports: bool) -> list[Job[Request]]:
        """The jobs that are still queued or running."""
        active, fractions = [], []
        for job in self._jobs:
            if self._states[job.id] == "finished":
                continue
            status = job.status()
            if status.state != self._states[job.id]:
                self._states[job.id] = status.state
                _LOG.info(_state_message(job, status.state))
            if status.is_active:
                active.append(job)
            if status.state == "running":
                fractions.append(status.progress.fraction)
        if reports and active and self._listener:
            ended = len(self._jobs) - len(active)
            stage = f"{ended} of {len(self._jobs)} runs ended, {len(fractions)} training"
            self._listener(Progress(stage, (ended + sum(fractions)) / len(self._jobs)))
        self._surveyed = time.monotonic()
        return active


@dataclass
class Runner:
    store: Store
    placement: Placement
    model_files: list[str]
    listener: Listener | None
    outcome: Outcome = field(default_factory=Outcome)
    """The results and failures of all the jobs so far."""
    claimed: list[Job[Request]] = field(default_factory=list)
    """The jobs that this runner last queued."""
    _slots: int = 1
    """How many slots have a worker. This process has the first."""

    @cached_property
    def _given(self) -> list[str]:
        """The models of `model_files`. They are read once, since they may be edited while the jobs run."""
        return [name for file in self.model_files for name in bring(file)]

    def start_workers(self, slots: int) -> None:
        for slot in range(self._slots, slots):
            local.spawn(self.store, "command", slot, self.placement.command, *self.model_files)
            self._slots += 1

    def submit(self, requests: Sequence[Request]) -> list[Job[Request]]:
        """A job for each distinct request. Those that are missing join this runner's queue."""
        if self.placement.slots != 1:
            require_code_elsewhere(requests, self._given)
        jobs, self.claimed = claim(self.store, requests, self.placement)
        if stored := sum(job.result.exists() for job in jobs):
            _LOG.info("Already stored: %s of %s.", stored, text.counted(len(jobs), "run"))
        if self.claimed:
            self.claimed[0].backend.start(self.claimed, self.model_files)
        self.start_workers(min(self.placement.slots, len(self.claimed)))
        return jobs

    def wait(self, jobs: list[Job[Request]]) -> Runs:
        """The runs of these jobs, once all have ended. A failure stops no other job, and goes into the outcome."""
        slurm_tasks, stuck = self.placement.slurm, set[str]()
        one_at_a_time = min(self.placement.slots, len(self.claimed)) == 1
        monitor = _Monitor([job for job in jobs if not job.result.exists()], self.listener, one_at_a_time)
        while not slurm_tasks or slurm_tasks.wait:
            if not (active := [job for job in monitor.survey(reports=False) if job.id not in stuck]):
                break
            if slurm_tasks or not run_next(self.store, 0, self.placement.command, stuck, monitor.hear):
                for job in active:
                    job.wake()
                monitor.survey(reports=True)
                time.sleep(_SURVEY_EVERY_S if slurm_tasks else local.LOOK_EVERY_S)
        runs = Runs()
        for job in jobs:
            if job.result.exists():
                if job.request.kind == "run":
                    runs.append(Run(self.store, self.store.run_record(job.id)))
            elif job.status().is_active and job.id not in stuck:
                self.outcome.unfinished.append(job)
            else:
                self._report_failure(job)
        self.outcome.runs += runs
        return runs

    def finish(self, requests: Sequence[Request]) -> Runs:
        return self.wait(self.submit(requests))

    def _report_failure(self, job: Job[Request]) -> None:
        self.outcome.failures.append((f"{job.request.description}: ", *_cause(job)))
        # A failed job that has nothing to continue from would only be in the way. Its log stays.
        if job.status().state == "failed" and (job.request.kind == "trial" or not job.checkpoint.exists()):
            with suppress(PoicoreError):
                storage.remove(job.folder)


@contextmanager
def running(
    store: Store, placement: Placement, models: Iterable[object], listener: Listener | None
) -> Iterator[Runner]:
    """A runner whose local queue lasts as long as the block.

    Enter the block before making the requests, so that a second worker loads PyTorch while this process does.
    """
    if placement.slurm:
        slurm.require_slurm()
        yield Runner(store, placement, files_among(models), listener)
        return
    command = secrets.token_hex(6)
    runner = Runner(store, placement.renewed(command=command), files_among(models), listener)
    try:
        with locks.holding(local.command_lock(store, command)):
            try:
                runner.start_workers(min(2, placement.slots))
                yield runner
            finally:
                for job in all_jobs(store):
                    if job.placement.command == command and job.status().state == "queued":
                        job.note("interrupted") if job.checkpoint.exists() else job.discard()
    finally:
        with suppress(OSError):
            local.command_lock(store, command).unlink()
