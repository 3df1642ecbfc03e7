"""The work of a job that trains or scores a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from poicore.data.split import Split
from poicore.jobs.job import Job
from poicore.runs.reevaluation import reevaluate
from poicore.runs.trainer import train
from poicore.runs.transfer import apply
from poicore.store.records import Request
from poicore.store.store import Store, remade_split
from poicore.training import devices
from poicore.training.progress import Listener

RequestType = TypeVar("RequestType", bound=Request)
_MAKERS = {"trained": train, "applied": apply, "re-evaluated": reevaluate}


@contextmanager
def prepared(
    job: Job[RequestType], slot: int | None, split: Split | None = None
) -> Iterator[tuple[Store, RequestType, Split]]:
    """The job's store, its request with the device that it gets, and its split. A `slot` has a share of the machine."""
    store, request, placement = Store(job.store.home), job.request, job.placement
    dataset = store.dataset_by_id(request.dataset_id, request.dataset)
    split = split or remade_split(dataset, request.protocol, request.split)
    slots = 1 if slot is None else placement.slots
    with devices.share(placement.device_in_job(request.device), slot or 0, slots) as device:
        yield store, request.model_copy(update={"device": device}), split


def make_run(job: Job[Request], listener: Listener, slot: int | None = None, split: Split | None = None) -> object:
    with prepared(job, slot, split) as (store, request, split), devices.memory_advice():
        return _MAKERS[request.origin.kind](store, request, split, listener, job.checkpoint).metrics
