"""Tuning in the background. A worker asks for each round of trials, as a command would."""

import hashlib
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from poicore import storage
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import Damaged, Part, PoicoreError
from poicore.jobs import background, cluster, logs, scheduling
from poicore.jobs.job import Job, cancel_all
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import Runner, running
from poicore.store import locks
from poicore.store.records import ProtocolSettings
from poicore.store.store import Store
from poicore.tuning import tuning
from poicore.workspace import Models, Workspace


class Order(BaseModel):
    dataset: str
    dataset_id: str
    protocol: ProtocolSettings
    models: dict[str, dict[str, Any]]
    titles: list[str]
    trials: int
    seeds: list[int]
    preset: str | None
    device: str
    placement: Placement


class Note(BaseModel):
    ended: int = 0
    total: int = 0
    cause: tuple[Part, ...] = ()
    """Of a failure."""
    starts_by: float = 0.0


@dataclass(frozen=True)
class QueuedTuning:
    """It is gone once its winners are stored."""

    folder: Path
    order: Order

    @classmethod
    def at(cls, folder: Path) -> "QueuedTuning":
        with storage.reading("A tuning in the background"):
            return cls(folder, Order(**storage.read_record(folder / "order.json", "A tuning")))

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def note(self) -> Note:
        with suppress(Damaged), storage.reading("A tuning's progress"):
            return Note(**storage.read_record(self.folder / "note.json", "A tuning"))
        return Note()

    def write_note(self, **changes: Any) -> None:
        with suppress(PoicoreError):
            storage.write_record(self.folder / "note.json", self.note.model_dump() | changes)

    @property
    def is_active(self) -> bool:
        return time.time() < self.note.starts_by or locks.is_held(self.folder / "lock")

    def start(self) -> None:
        """Or go on, from the trials that have ended."""
        (self.folder / "cancel").unlink(missing_ok=True)
        if not self.is_active:
            self.write_note(cause=[], starts_by=time.time() + background.STARTS_WITHIN_S)
            background.start(work, self.folder.parents[1], self.id)

    def cancel(self) -> None:
        with suppress(FileNotFoundError):
            (self.folder / "cancel").touch()

    def discard(self) -> None:
        """For one that has stopped. The trials that have ended are kept."""
        storage.remove(self.folder)


def queued_tunings(workspace: Workspace) -> list[QueuedTuning]:
    found = []
    for folder in storage.entries(workspace.home / "tunings"):
        with suppress(PoicoreError):
            found.append(QueuedTuning.at(folder))
    return found


def cancel_everything(workspace: Workspace) -> list[Job]:
    """Gives the jobs that were active. Tunings stop too, or they would only start more."""
    for each in queued_tunings(workspace):
        each.cancel()
    return cancel_all(workspace.jobs())


def queue_tuning(
    workspace: Workspace,
    split: Split,
    models: Models,
    trials: int,
    seeds: Sequence[int] = (0,),
    preset: str | None = None,
    device: str = "auto",
    jobs: int | None = None,
    on: Where = "local",
) -> QueuedTuning:
    placement = Placement.of(jobs, on)
    if placement.slurm:
        cluster.require_slurm()
    searchers = tuning.searchers_for(split, models, trials, seeds, preset, device := placement.checked_device(device))
    scheduling.require_code_elsewhere(requests := [each.request({}) for each in searchers])
    order = Order(
        **requests[0].model_dump(include={"dataset", "dataset_id", "protocol"}),
        models={each.model: dict(each.fixed) for each in searchers},
        titles=[request.title for request in requests],
        trials=trials,
        seeds=list(seeds),
        preset=preset,
        device=device,
        placement=placement,
    )
    folder = workspace.home / "tunings" / hashlib.sha256(order.model_dump_json().encode()).hexdigest()[:8]
    storage.write_record(folder / "order.json", order.model_dump(mode="json"))
    (queued := QueuedTuning(folder, order)).start()
    return queued


def _end_when_cancelled(queued: QueuedTuning, runner: Runner) -> None:
    while not (queued.folder / "cancel").exists():
        time.sleep(scheduling.LOOK_EVERY_S)
    # Under the lock, no new round is planned and no run is half stored.
    with runner.store.locked():
        for job in reversed(runner.planned):
            with suppress(PoicoreError):
                job.discard() if job.request.is_trial else job.cancel()
        os._exit(0)


def work(home: Path, tuning_id: str) -> None:
    store, queued = Store(home), QueuedTuning.at(home / "tunings" / tuning_id)
    order = queued.order
    with locks.holding(queued.folder / "lock", if_taken="Another worker has this tuning."):
        queued.write_note(starts_by=0.0)
        try:
            with running(store, order.placement, order.models) as runner:
                threading.Thread(target=_end_when_cancelled, args=(queued, runner), daemon=True).start()
                split = Split.of(store.dataset_by_id(order.dataset_id, order.dataset), Protocol(**order.protocol))
                searchers = tuning.searchers_for(
                    split, order.models, order.trials, order.seeds, order.preset, order.device
                )

                def tell(line: str) -> None:
                    ended, total = tuning.trials_ended(store, searchers)
                    queued.write_note(ended=ended, total=total)

                tuning.finish_searches(runner, searchers, tell=tell)[1].require_all()
        except Exception as error:
            cause = logs.cause_of(error, store.log_file(background.WORKERS))
            queued.write_note(cause=[part if isinstance(part, str) else asdict(part) for part in cause])
            raise
    queued.discard()
