"""Starting jobs. The one rule is that work which is stored, queued or running is not started again."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from poicore import storage
from poicore.data.split import Split
from poicore.errors import Diverged, Leak, PoicoreError, Remedy
from poicore.jobs import slurm
from poicore.jobs.job import Cancelled, Job, all_jobs
from poicore.jobs.placement import Placement
from poicore.jobs.requests import TuningRequest
from poicore.models.registry import FILES_SETTING, models_in_named_files
from poicore.runs.integrity import is_intact
from poicore.runs.run import Run
from poicore.store import locks
from poicore.store.records import Request, RunRecord
from poicore.store.store import Store
from poicore.training.progress import Listener

_LOG = logging.getLogger(__name__)


def _identities(record: RunRecord) -> list[object]:
    """The identities of the requests that a run satisfies. One that had nothing to fit is stored as not fitted."""
    applied, fits = record.applied, []
    if not applied or applied.fit != "none":
        return [record.identity]
    if not (record.parameters and record.train_targets):
        fits = ["embeddings", "all"]
    elif applied.sources[-1].dataset_id == record.dataset_id and not (applied.new_users or applied.new_pois):
        fits = ["embeddings"]
    origins = (applied.model_copy(update={"fit": fit}) for fit in ("none", *fits))
    return [record.model_copy(update={"origin": origin}).identity for origin in origins]


class StoredRuns:
    """The runs of a store at one moment, by identity."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._records: dict[object, list[RunRecord]] = defaultdict(list)
        for record in store.run_records():
            for identity in [] if record.model_only else _identities(record):
                self._records[identity].append(record)

    def find(self, request: Request | TuningRequest) -> Run | None:
        """The latest intact run that this request would repeat."""
        runs = (Run(self._store, record) for record in reversed(self._records[request.identity]))
        return next(filter(is_intact, runs), None)


def claim(
    store: Store, requests: Sequence[Request | TuningRequest], placement: Placement
) -> tuple[list[Job[Any]], list[Job[Any]]]:
    """A job for each distinct request, and those of them that were queued now and have to be started.

    The job of a stored run is finished. An active job goes on, even if it was about to be cancelled, and a stopped one
    continues from its checkpoint.
    """
    # Under the lock, two callers cannot both find the same work missing.
    with store.locked():
        stored = StoredRuns(store)
        by_merit = sorted(all_jobs(store), key=lambda job: (job.status().is_active, job.checkpoint.exists()))
        existing = {job.request.identity: job for job in by_merit}
        jobs: dict[object, Job[Any]] = {}
        missing = []
        for request in requests:
            if request.identity in jobs:
                continue
            run = stored.find(request)
            job = Job(store, run.record) if run else existing.get(request.identity) or Job(store, request)
            jobs[request.identity] = job
            if job.status().is_active:
                job.withdraw_cancellation()
            elif not job.result.exists():
                missing.append((job, request.device))
        # A tuning passes its placement on to its trials.
        if placement.slots and missing and isinstance(requests[0], Request):
            placement = placement.model_copy(update={"at_once": min(placement.slots, len(missing))})
        for job, device in missing:
            job.mark_queued(placement.renewed(device=device, command=placement.command))
    return list(jobs.values()), [job for job, _ in missing]


def require_code_elsewhere(requests: Sequence[Request], given: Sequence[str] = ()) -> None:
    """Refuse models that another process could not import. `given` names those whose files are passed to it."""
    if unknown := {each.model for each in requests if each.source} - {*models_in_named_files(), *given}:
        raise PoicoreError(
            f"A job runs in another process, which would not have the code of {min(unknown)}. Call train, or "
            f"name its file in {FILES_SETTING}."
        )


def enqueue(store: Store, requests: Sequence[Request | TuningRequest], placement: Placement) -> list[Job[Any]]:
    """A job for each distinct request. Those that are missing start in the background, and outlive this process."""
    require_code_elsewhere([each for each in requests if isinstance(each, Request)])
    if placement.slurm:
        slurm.require_slurm()
    jobs, claimed = claim(store, requests, placement)
    if claimed:
        claimed[0].backend.start(claimed)
    for job in jobs:
        job.wake()
    return jobs


def ensure_now(store: Store, requests: Sequence[Request], split: Split) -> None:
    """Make quick runs in this process if they are missing, even those that are waiting in a queue."""
    with locks.holding(store.home / ".quick-runs.lock"):
        for job in claim(store, requests, Placement())[0]:
            job.run(waits=True, split=split)


def run_now(store: Store, request: Request, split: Split, listener: Listener | None = None) -> Run:
    """Make a new run in this process, as was asked.

    A kill, or a fault after the first epoch, leaves a job to resume.
    """
    Placement().checked_device(request.device)
    job = Job(store, request)
    if _LOG.isEnabledFor(logging.INFO) and (same := StoredRuns(store).find(request)):
        _LOG.info("Run %s already has this model, split, hyperparameters and seed. This makes another.", same.id)
    _LOG.info("Starting run %s, %s. Its log is %s.", job.id, request.full_title, job.log_file)
    job.mark_queued(Placement(), state="running")
    try:
        job.run(listener, split=split)
    except Cancelled:
        raise
    except Exception as error:
        if not job.checkpoint.exists():
            with suppress(PoicoreError):
                storage.remove(job.folder)
        elif isinstance(error, PoicoreError) and not isinstance(error, Diverged | Leak):
            kept = " The finished epochs are kept. To continue from them, "
            raise PoicoreError(*error.parts, kept, Remedy("action", "resume", job.id), ".") from error
        raise
    return Run(store, store.run_record(job.id))
