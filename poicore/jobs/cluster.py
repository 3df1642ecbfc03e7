"""Jobs as the tasks of a Slurm job array, through submitit."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from poicore.errors import PoicoreError
from poicore.jobs import slurm
from poicore.jobs.job import Job
from poicore.jobs.placement import Placement, Slurm
from poicore.models.registry import use_model
from poicore.store.folders import Folders

EXECUTOR = "slurm"
_MOST_STOPS_IN_AN_EPOCH = 3


def require_slurm() -> None:
    if not find_spec("submitit"):
        raise PoicoreError("Training on Slurm needs submitit. Install poicore's extra `slurm`, or submitit itself.")
    if EXECUTOR == "slurm" and not slurm.is_here():
        raise PoicoreError("This machine has no sbatch. Start poicore on the cluster's login node, or train locally.")


@dataclass(frozen=True)
class Task:
    home: Path
    job_id: str
    model_files: Sequence[str]
    epochs: int = 0
    """Those that were finished when it was last stopped."""
    stops: int = 0

    def __call__(self) -> None:
        if cpus := os.environ.get("SLURM_CPUS_PER_TASK"):
            os.environ["OMP_NUM_THREADS"] = cpus
        for file in self.model_files:
            use_model(file)
        Job.find(Folders(self.home), self.job_id).run()

    def checkpoint(self) -> Any:
        """submitit calls this when time runs out or the task is pre-empted, and requeues what it gives."""
        from submitit.helpers import DelayedSubmission

        job = Job.find(Folders(self.home), self.job_id)
        epochs = len(job.status().progress.curves)
        if (stops := 1 if epochs > self.epochs else self.stops + 1) >= _MOST_STOPS_IN_AN_EPOCH:
            raise PoicoreError(f"Slurm stopped it {stops} times with no new epoch finished. Give it more time.")
        job.note("queued")
        return DelayedSubmission(replace(self, epochs=epochs, stops=stops))


def _parameters(wanted: Slurm, at_once: int) -> dict[str, Any]:
    options = {"requeue": True} | {key: value or True for key, value in wanted.options.items()}
    warning_s = min(90, 15 * wanted.time)
    return {
        "name": "poicore",
        "timeout_min": wanted.time,
        "cpus_per_task": wanted.cpus,
        "stderr_to_stdout": True,
        "slurm_partition": wanted.partition,
        "slurm_gres": f"gpu:{wanted.gpus}" if wanted.gpus else None,
        "slurm_mem": wanted.memory,
        "slurm_array_parallelism": at_once,
        "slurm_signal_delay_s": warning_s,
        # A job's name is how its tasks are found again.
        "slurm_additional_parameters": {key: value for key, value in options.items() if key != "job-name"},
    }


def submit(jobs: Sequence[Job], placement: Placement, model_files: Sequence[str] = ()) -> None:
    """One job array. A task that Slurm stops is requeued for as long as it gets anywhere."""
    require_slurm()
    import submitit

    if not (jobs and placement.slurm):
        return
    folders = jobs[0].store
    executor = submitit.AutoExecutor(folders.slurm_folder, EXECUTOR, **{f"{EXECUTOR}_max_num_timeout": 10_000})
    parameters = _parameters(placement.slurm, placement.at_once or len(jobs))
    executor.update_parameters(**{key: value for key, value in parameters.items() if value is not None})
    # It would override the name by which the tasks are found again.
    os.environ.pop("SBATCH_JOB_NAME", None)
    try:
        tasks = executor.submit_array([Task(folders.home, job.id, model_files) for job in jobs])
    except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
        raise PoicoreError(f"Slurm refused the jobs. {' '.join(str(error).split())}") from None
    for job, task in zip(jobs, tasks, strict=True):
        job.place(job.placement.model_copy(update={"command": None, "task": task.job_id, "submitted": time.time()}))
