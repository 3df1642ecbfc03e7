"""The backend that runs jobs as the tasks of Slurm job arrays, through submitit."""

import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from poicore import text
from poicore.errors import PoicoreError
from poicore.jobs import controller
from poicore.jobs.placement import Slurm
from poicore.models.registry import use_files

if TYPE_CHECKING:
    from poicore.jobs.job import Job

EXECUTOR = "slurm"
_LOG = logging.getLogger(__name__)
_MOST_STOPS_IN_AN_EPOCH = 3
_SUBMITS_WITHIN_S = 300


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise PoicoreError("Training on Slurm needs submitit. Install poicore's extra `slurm`, or submitit itself.")
    if EXECUTOR == "slurm" and not Slurm.is_available():
        raise PoicoreError("This machine has no sbatch. Start poicore on the cluster's login node, or train locally.")


@dataclass(frozen=True)
class Task:
    """What a node runs for a job."""

    job: "Job[Any]"
    model_files: Sequence[str]
    epochs: int = 0
    """How many epochs were finished when the task was last stopped."""
    stops: int = 0

    def __call__(self) -> None:
        if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
            os.environ["OMP_NUM_THREADS"] = cpus
        if "SLURM_JOB_ID" in os.environ:
            signal.signal(signal.SIGTERM, self._requeue_if_preempted)
        use_files(self.model_files)
        self.job.run()

    def _requeue_if_preempted(self, *_: object) -> None:
        """Requeue on pre-emption. Most sites send only SIGTERM, which submitit ignores, and some then cancel."""
        if controller.requeue_if_preempted(os.environ["SLURM_JOB_ID"]):
            self.job.note("queued")
            sys.exit()

    def checkpoint(self) -> Any:
        """The task to requeue. submitit calls this on the signal that precedes the time limit."""
        from submitit.helpers import DelayedSubmission

        epochs = len(self.job.noted_status().progress.curves)
        if (stops := 1 if epochs > self.epochs else self.stops + 1) >= _MOST_STOPS_IN_AN_EPOCH:
            raise PoicoreError(f"Slurm stopped it {stops} times with no new epoch finished. Give it more time.")
        self.job.note("queued")
        return DelayedSubmission(replace(self, epochs=epochs, stops=stops))


def _parameters(wanted: Slurm, at_once: int, after: str | None) -> dict[str, Any]:
    # The name is how the tasks are found again.
    options = {"requeue": True} | {key: value or True for key, value in wanted.options.items() if key != "job-name"}
    if after:
        options["dependency"] = f"afterany:{after}"
    parameters = {
        "name": "poicore",
        "timeout_min": wanted.time,
        "cpus_per_task": wanted.cpus,
        "stderr_to_stdout": True,
        "slurm_partition": wanted.partition,
        "slurm_gres": f"gpu:{wanted.gpus}" if wanted.gpus else None,
        "slurm_mem": wanted.memory,
        "slurm_array_parallelism": at_once,
        "slurm_signal_delay_s": min(90, 15 * wanted.time),
        "slurm_additional_parameters": options,
    }
    return {key: value for key, value in parameters.items() if value is not None}


def _submit_array(jobs: Sequence["Job[Any]"], model_files: Sequence[str], after: str | None) -> str:
    import submitit

    placement = jobs[0].placement
    assert placement.slurm
    executor = submitit.AutoExecutor(jobs[0].store.slurm_folder, EXECUTOR, **{f"{EXECUTOR}_max_num_timeout": 10_000})
    executor.update_parameters(**_parameters(placement.slurm, placement.at_once or len(jobs), after))
    # It would override the name.
    os.environ.pop("SBATCH_JOB_NAME", None)
    try:
        tasks = executor.submit_array([Task(job, model_files) for job in jobs])
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        raise PoicoreError(f"Slurm refused the jobs. {' '.join(str(error).split())}") from None
    for job, task in zip(jobs, tasks, strict=True):
        job.place(job.placement.model_copy(update={"task": task.job_id, "submitted": time.time()}))
    array = tasks[0].job_id.partition("_")[0]
    _LOG.info("Slurm has %s as job %s. Stopping this command stops no task.", text.counted(len(jobs), "task"), array)
    return array


def start(jobs: Sequence["Job[Any]"], model_files: Sequence[str] = ()) -> None:
    """Submit queued jobs that have one placement, in as few arrays as the cluster allows."""
    try:
        require_slurm()
        size, array = controller.largest_array(), None
        for first in range(0, len(jobs), size):
            # A limit on tasks at once holds only within an array, so each then waits for the one before.
            array = _submit_array(jobs[first : first + size], model_files, array if jobs[0].placement.at_once else None)
    finally:
        for job in jobs:
            if not job.placement.task:
                job.note("interrupted") if job.checkpoint.exists() else job.discard()


def will_run(job: "Job[Any]", noted_state: str) -> bool:
    """Whether Slurm will run a job that no process holds."""
    placement = job.placement
    if not placement.task:
        return time.time() - placement.submitted < _SUBMITS_WITHIN_S
    # A task that Slurm killed and then requeued had no time to say so.
    dropped = controller.has_dropped(placement.task, placement.submitted)
    return noted_state == "queued" if dropped is None else not dropped


def cancel(job: "Job[Any]") -> None:
    if task := job.placement.task:
        controller.cancel(task)
