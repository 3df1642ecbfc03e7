"""Slow results that are computed once, by a job, and kept in the workspace's cache."""

import pkgutil
import time
from dataclasses import dataclass
from pathlib import Path

from poicore import storage
from poicore.errors import PoicoreError
from poicore.jobs import local
from poicore.jobs.job import Job
from poicore.jobs.placement import Placement
from poicore.jobs.requests import CacheRequest
from poicore.store.folders import Folders
from poicore.training.progress import Listener, Progress

# Each takes the workspace's folder, the owner's id, a function that hears the fraction done, and the arguments. It
# gives the file's bytes. A stored job names only a key, so a workspace cannot make poicore import anything else.
_COMPUTATIONS = {
    "t-SNE of users": "poicore.explain.tsne:compute_users",
    "t-SNE of POIs": "poicore.explain.tsne:compute_pois",
    "bypass": "poicore.explain.bypass:compute",
    "paper metrics": "poicore.evaluation.paper_metrics:compute",
    "coastline": "poicore.figures.coastline:compute",
}
_RETRY_AFTER_S = 60


def fill_cache(job: Job[CacheRequest], listener: Listener) -> Path:
    request = job.request

    def report(fraction: float) -> None:
        listener(Progress(request.computation, fraction))

    compute = pkgutil.resolve_name(_COMPUTATIONS[request.computation])
    storage.write_bytes(job.result, compute(job.store.home, request.owner, report, *request.arguments))
    return job.result


@dataclass(frozen=True)
class CachedResult:
    job: Job[CacheRequest]

    @classmethod
    def of(cls, home: Path, computation: str, owner: str, file: str, *arguments: str | int) -> "CachedResult":
        request = CacheRequest(computation=computation, owner=owner, file=file, arguments=arguments)
        return cls(Job(Folders(home), request))

    @property
    def path(self) -> Path:
        return self.job.result

    @property
    def done(self) -> bool:
        return self.path.exists()

    def compute(self) -> Path:
        """The result's file. If it is missing, it is computed here, or awaited if another process has begun."""
        if not self.done:
            with self.job.store.locked():
                if not self.job.status().is_active:
                    self.job.mark_queued(Placement().renewed())
            self.job.run(waits=True)
        return self.path

    def advance(self) -> float:
        """Start the job in the background unless it is active, and give the fraction that is done."""
        job = self.job
        if not (job.status().is_active or self.done):
            with job.store.locked():
                status = job.status()
                if status.state == "failed" and time.time() - job.placement.submitted < _RETRY_AFTER_S:
                    raise PoicoreError(*status.cause)
                if not (status.is_active or self.done):
                    job.mark_queued(Placement().renewed())
                    local.start([job])
        return job.status().progress.fraction
