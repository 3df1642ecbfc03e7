"""What in a workspace is too damaged to list."""

from dataclasses import dataclass

from poicore.jobs.job import all_jobs
from poicore.store.folders import Folders


@dataclass(frozen=True)
class Problem:
    """Something in a workspace that cannot be read."""

    message: str
    run: str | None = None
    """The id of the run or job, unless it is a dataset."""


def problems_in(folders: Folders) -> list[Problem]:
    datasets, runs = list[str](), dict[str, str]()
    folders.dataset_summaries(datasets)
    folders.run_records(runs)
    all_jobs(folders, runs)
    return [*map(Problem, datasets), *(Problem(message, run) for run, message in runs.items())]
