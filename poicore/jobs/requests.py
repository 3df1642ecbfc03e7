"""What a job can be asked for besides a run: a trial, a whole search, or a cached result."""

import hashlib
import json
from typing import Any, ClassVar

from poicore.store.origins import Id, Record
from poicore.store.records import OnSplit, Request


def id_from(values: object) -> str:
    """An id that is the same whenever the same work is asked for."""
    return "a" + hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:9]


class TrialRequest(Request):
    """Training that stops at validation, and leaves a score instead of a run. Its id hashes all that decides it."""

    kind: ClassVar[str] = "trial"
    trial: int
    """The trial's number in its search, from 1."""
    pruned_below: list[float] = []
    """For each epoch, the validation MRR that the trial must have reached to go on."""

    @property
    def identity(self) -> object:
        return self.id

    @property
    def full_title(self) -> str:
        return f"{self.title}, trial {self.trial}"

    @property
    def description(self) -> str:
        return self.full_title


class TuningRequest(OnSplit):
    """The searches of several models. Its job trains their trials, and ends by queueing the winners."""

    kind: ClassVar[str] = "tuning"
    title: str
    models: dict[str, dict[str, Any]]
    trials: int
    seeds: list[int]
    preset: str | None
    device: str

    @property
    def identity(self) -> object:
        return self.id

    @property
    def full_title(self) -> str:
        return f"Tuning of {self.title}"

    @property
    def description(self) -> str:
        return f"{self.full_title}, {self.trials} trials each"


class CacheRequest(Record):
    """A slow computation whose result is kept as a `file` in the cache of a run or a dataset, its `owner`."""

    kind: ClassVar[str] = "cache"
    computation: str
    owner: Id
    file: str
    arguments: tuple[str | int, ...] = ()

    @property
    def id(self) -> str:
        return id_from([self.owner, self.file])


AnyRequest = Request | TuningRequest | CacheRequest
KINDS: dict[str, type[AnyRequest]] = {each.kind: each for each in (Request, TrialRequest, TuningRequest, CacheRequest)}
