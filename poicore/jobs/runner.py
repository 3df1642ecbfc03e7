"""Seeing several requests through to stored runs, and doing only what is missing."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from poicore import storage, text
from poicore.errors import Damaged, Part, PoicoreError
from poicore.jobs import background, cluster, scheduling
from poicore.jobs.job import Job, Status, all_jobs
from poicore.jobs.placement import Placement
from poicore.models.registry import bring, files_among
from poicore.runs.integrity import check_run
from poicore.runs.run import Run, Runs
from poicore.store.records import Request, RunRecord
from poicore.store.searches import read_trial
from poicore.store.store import Store
from poicore.training.progress import Listener, Progress

Teller = Callable[[str], None]
_SURVEY_EVERY_S = 1.0


def stored_run(store: Store, request: Request, records: list[RunRecord] | None = None) -> Run | None:
    """The latest sound run that training this request would repeat."""
    records = store.run_records() if records is None else records
    alike = [Run(store, each) for each in reversed(records) if each.is_trained_here and each.trains_as(request)]
    for run in alike:
        with suppress(Damaged):
            if run.record.trained_with == (request.trained_with or {}):
                check_run(run)
                return run
    return None


@dataclass
class Outcome:
    runs: Runs = field(default_factory=Runs)
    """In the order of their requests."""
    failures: list[tuple[Part, ...]] = field(default_factory=list)
    unfinished: list[Job] = field(default_factory=list)
    """Those that were not waited for."""
    reused: int = 0

    def add(self, later: "Outcome") -> None:
        self.runs += later.runs
        self.failures += later.failures
        self.unfinished += later.unfinished
        self.reused += later.reused

    def require_all(self) -> None:
        if self.failures:
            count = len(self.runs) + len(self.failures) + len(self.unfinished)
            causes = (part for failure in self.failures for part in (" ", *failure))
            raise PoicoreError(f"{len(self.failures)} of {count} runs failed.", *causes)


def _name(request: Request) -> str:
    return request.full_title if request.is_trial else f"{request.title}, seed {request.seed}"


def _cause(job: Job) -> tuple[Part, ...]:
    status = job.status()
    if job.was_deleted:
        return (f"Run {job.id} was deleted before it finished.",)
    if status.state == "failed":
        return status.cause
    log = job.slurm_log or job.store.log_file(background.WORKERS)
    stop = "was cancelled" if status.state == "cancelled" else f"was stopped from outside, and {log} may say why"
    return f"Run {job.id} {stop}. ", *job.how_to_go_on


def _news(job: Job, state: str) -> str:
    name, request = _name(job.request), job.request
    if not request.is_trial:
        started = f"Training {name}, as run {job.id}. Its log is {job.log_file}."
        return started if state == "running" else f"Run {job.id} ({name}): {state}."
    if (trial := read_trial(job.store.trial_file(request.split, job.id))) is None:
        return f"{name}, on {request.dataset}: {state}."
    score = "" if trial.validation_mrr is None else f", with validation MRR {trial.validation_mrr:.4f}"
    return f"{name}, on {request.dataset}: {trial.state}{score}."


class _Watch:
    """Tells of each job as its state changes, and gives a listener their progress."""

    def __init__(self, jobs: list[Job], tell: Teller, listener: Listener | None, is_alone: bool) -> None:
        self._jobs, self._tell, self._listener, self._is_alone = jobs, tell, listener, is_alone
        self._states, self._surveyed = {job.id: "queued" for job in jobs}, 0.0

    def hear(self, progress: Progress) -> None:
        """From the job that trains in this process."""
        if progress.stage == "Preparing" or time.monotonic() - self._surveyed > _SURVEY_EVERY_S:
            self.survey(shows=not self._is_alone)
        if self._is_alone and self._listener:
            self._listener(progress)

    def survey(self, shows: bool = True) -> list[Job]:
        """The jobs that are still queued or training."""
        active: dict[str, Status] = {}
        for job in self._jobs:
            if self._states[job.id] != "finished":
                status = job.status()
                self._note(job, "finished" if job.has_finished else status.state)
                if status.is_active and not job.has_finished:
                    active[job.id] = status
        if shows and active and self._listener:
            running = [status.progress for status in active.values() if status.state == "running"]
            ended = len(self._jobs) - len(active)
            stage = f"{ended} of {len(self._jobs)} runs ended, {len(running)} training"
            self._listener(Progress(stage, (ended + sum(each.fraction for each in running)) / len(self._jobs)))
        self._surveyed = time.monotonic()
        return [job for job in self._jobs if job.id in active]

    def _note(self, job: Job, state: str) -> None:
        if state != self._states[job.id]:
            self._states[job.id] = state
            self._tell(_news(job, state))


@dataclass
class Runner:
    store: Store
    placement: Placement
    model_files: list[str]
    planned: list[Job] = field(default_factory=list)
    """The jobs that it last took on."""
    _slots: int = 1
    """Those that are taken. This process has the first."""

    def start_helpers(self, slots: int) -> None:
        for slot in range(self._slots, slots):
            background.start(scheduling.help_command, self.store.home, slot, self.placement.command, *self.model_files)
            self._slots += 1

    def finish(
        self,
        requests: Sequence[Request],
        listener: Listener | None = None,
        tell: Teller = lambda line: None,
        waits: bool = True,
    ) -> Outcome:
        """A stored run stands, a stopped job goes on, and one that is under way is awaited. No failure stops the rest.

        Only Slurm's jobs can go on without this process, so `waits` is for them.
        """
        if self.placement.slots != 1:
            scheduling.require_code_elsewhere(requests, [name for file in self.model_files for name in bring(file)])
        plan, own = self._plan(requests)
        jobs = [each for each in plan if isinstance(each, Job)]
        if stored := len(plan) - len(jobs):
            tell(f"Already stored: {stored} of {text.counted(len(plan), 'run')}.")
        if self.placement.slurm and own:
            cluster.submit(own, self.placement, self.model_files)
            array = str(own[0].placement.task).partition("_")[0]
            tell(f"Slurm has {text.counted(len(own), 'task')} as job {array}. They go on if this command is stopped.")
        self.start_helpers(slots := min(self.placement.slots, len(own)))
        watch, stuck = _Watch(jobs, tell, listener, slots == 1), set[str]()
        while waits and (active := [job for job in watch.survey(shows=False) if job.id not in stuck]):
            if not (self.placement.slots and self._train_one(stuck, watch)):
                for job in active:
                    if job.status().state == "queued":
                        scheduling.wake_workers(job)
                watch.survey()
                time.sleep(_SURVEY_EVERY_S if self.placement.slurm else scheduling.LOOK_EVERY_S)
        return self._outcome(plan, stuck, stored)

    def _train_one(self, stuck: set[str], watch: _Watch) -> bool:
        return scheduling.train_next(self.store, 0, self.placement.command, stuck, watch.hear)

    def _plan(self, requests: Sequence[Request]) -> tuple[list[Run | Job], list[Job]]:
        """A run or a job for each distinct request, and the jobs that are this runner's to train."""
        # Under the lock, two commands cannot both find the same run missing.
        with self.store.locked():
            records, jobs, plan = self.store.run_records(), all_jobs(self.store), dict[str, Run | Job]()
            missing: list[tuple[Job, str]] = []
            for request in requests:
                alike = [job for job in jobs if job.request.repeats(request)]
                alike.sort(key=lambda job: (not job.status().is_active, not job.checkpoint.exists()))
                found = stored_run(self.store, request, records) or next(iter(alike), None)
                if found is None:
                    jobs.append(found := Job(self.store, request))
                if isinstance(found, Job) and found.id not in plan and not found.status().is_active:
                    missing.append((found, request.device))
                plan[found.id] = found
            at_once = min(self.placement.slots, len(missing)) or self.placement.at_once
            for job, device in missing:
                placement = self.placement.model_copy(update={"at_once": at_once, "device": device})
                if job.was_deleted:
                    Job.create(self.store, job.request, "queued", placement)
                else:
                    job.queue_again(placement)
            self.planned = [job for job, _ in missing]
        return list(plan.values()), self.planned

    def _outcome(self, plan: list[Run | Job], stuck: set[str], reused: int) -> Outcome:
        outcome = Outcome(reused=reused)
        for each in plan:
            if isinstance(each, Run) or each.has_finished:
                if isinstance(each, Run) or not each.request.is_trial:
                    outcome.runs.append(each if isinstance(each, Run) else each.as_run())
            elif each.status().is_active and each.id not in stuck:
                outcome.unfinished.append(each)
            else:
                outcome.failures.append((f"{_name(each.request)}: ", *_cause(each)))
                # It has been reported, and holds nothing to go on from. Its log stays.
                if each.status().state == "failed" and (each.request.is_trial or not each.checkpoint.exists()):
                    with suppress(PoicoreError):
                        storage.remove(each.folder)
        return outcome


@contextmanager
def running(store: Store, placement: Placement, models: Iterable[object]) -> Iterator[Runner]:
    """Enter it before making the requests, so that helpers load PyTorch while this process does."""
    if placement.slurm:
        cluster.require_slurm()
    files = files_among(models)
    with scheduling.as_a_command(store, placement) as own:
        runner = Runner(store, own, files)
        # How many more are needed is known only from the requests.
        runner.start_helpers(min(2, own.slots))
        yield runner
