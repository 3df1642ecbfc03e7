"""What is stored about tuning: each trial's score, and with a winning run the search that chose it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from poicore import storage
from poicore.errors import Damaged, is_machine_fault
from poicore.models.space import Space
from poicore.storage import SEARCH_FILE

# Until then, a sampler has too little to learn from.
RANDOM_TRIALS = 8


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str = ""
    settings: dict[str, Any]
    """All of the hyperparameters, searched or not."""
    state: Literal["complete", "pruned", "failed"]
    validation_mrr: float | None = None
    curve: list[float] = []
    """Validation MRR after each epoch."""
    error: str = ""


class Search(BaseModel):
    model_config = ConfigDict(frozen=True)

    space: Space
    seed: int
    fixed: dict[str, Any] = {}
    """The hyperparameters that the user gave."""
    preset: str | None = None
    trials: list[Trial] = Field(min_length=1)
    """The first has the defaults."""

    @model_validator(mode="after")
    def _whole_trials(self) -> "Search":
        if any(self.space.keys() - trial.settings.keys() for trial in self.trials):
            raise ValueError("a trial lacks a hyperparameter")
        return self

    @property
    def winner(self) -> Trial:
        return max(self.trials, key=lambda trial: -1 if trial.validation_mrr is None else trial.validation_mrr)


def read_trial(path: Path) -> Trial | None:
    """A stored trial. One that is damaged, or that the machine failed, is removed, and so is tried again."""
    if path.exists():
        with suppress(Damaged), storage.reading("A trial"):
            if not is_machine_fault((trial := Trial(**storage.read_record(path, "A trial"))).error):
                return trial
        storage.remove(path)
    return None


def trials_in(folder: Path) -> list[Trial]:
    """The trials of every search on a split, finished or not."""
    return list(filter(None, map(read_trial, sorted(folder.glob("[0-9a-f]*.json")))))


def read_search(run_folder: Path) -> Search | None:
    if not (path := run_folder / SEARCH_FILE).exists():
        return None
    with storage.reading(f"The record of how run {run_folder.name} was tuned", "Tune it again to restore it."):
        return Search(**storage.read_record(path, f"Run {run_folder.name}"))


def keep_search(run_folder: Path, search: Search) -> None:
    """Store the search that chose a run. Of two, the longer is kept, so that no budget is understated."""
    with suppress(Damaged):
        if (earlier := read_search(run_folder)) and len(earlier.trials) > len(search.trials):
            return
    storage.write_record(run_folder / SEARCH_FILE, search.model_dump(mode="json"))
