"""What is stored about a run, and about one that is still to be made."""

import json
import platform
import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, ClassVar, NamedTuple

from pydantic import Field, field_validator

from poicore import storage, text
from poicore._version import __version__
from poicore.metrics import GAINS, metric_text
from poicore.models.config import settings_text
from poicore.store.origins import (
    Applied,
    Day,
    Id,
    Imported,
    Origin,
    ProtocolSettings,
    Record,
    Reevaluated,
    Trained,
    TrainingSet,
    trained_on_text,
)

SPLIT_FIELDS = {"dataset", "dataset_id", "split", "protocol"}


def _new_id() -> str:
    # It starts with a letter, so that no spreadsheet or URL reader takes it for a number.
    return secrets.choice("abcdf") + secrets.token_hex(4)[1:]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy")}
    return {"poicore": __version__, "python": platform.python_version(), **libraries}


def reading_run(run_id: str) -> AbstractContextManager[None]:
    return storage.reading(f"Run {run_id}", "Load an export of it to repair it, or delete it and train again.")


class Experiment(NamedTuple):
    """All that decides a run's results on a split, but for the seed."""

    model: str
    code: str | None
    settings: str
    trained_with: str
    weights_from: tuple[object, ...] | None
    """None if the model is trained on the split itself."""


class OnSplit(Record):
    """A record that belongs to a split."""

    id: Id = Field(default_factory=_new_id)
    created: str = Field(default_factory=now)
    dataset: str
    """The dataset's present name. It is found by `dataset_id`."""
    dataset_id: Id
    split: Id
    protocol: ProtocolSettings


class Request(OnSplit):
    """One model, its hyperparameters and seed, on one split."""

    kind: ClassVar[str] = "run"
    origin: Origin = Trained()
    model: str
    title: str
    settings: dict[str, Any] = {}
    trained_with: dict[str, Any] | None = {}
    """The hyperparameters that had other values in training than in scoring. None if they are no longer known."""
    preset: str | None = None
    seed: int = 0
    device: str = "auto"
    label: str | None = None
    code: str | None = None
    """The fingerprint of a model that is not built in."""
    source: str | None = None
    """FILE.py:CLASS, for a model that is in no package. It is shown, and never imported."""
    varied: list[str] = []
    """The hyperparameters that distinguish the run from the other runs of its grid or ablation."""

    @property
    def applied(self) -> Applied | None:
        origin = self.origin.applied if isinstance(self.origin, Reevaluated) else self.origin
        return origin if isinstance(origin, Applied) else None

    @property
    def imported(self) -> Imported | None:
        return self.origin if isinstance(self.origin, Imported) else None

    @property
    def experiment(self) -> Experiment:
        weights_from: tuple[object, ...] | None = ("imported",) if self.imported else None
        if applied := self.applied:
            weights_from = (*(each.split for each in applied.sources), applied.fit, applied.same_users)
        settings, trained_with = (json.dumps(each, sort_keys=True) for each in (self.settings, self.trained_with))
        return Experiment(self.model, self.code, settings, trained_with, weights_from)

    @property
    def identity(self) -> object:
        """Equal for a request and for any job or run that would make its work a repeat."""
        # Nothing records how a source that was itself applied had been fitted, so only its id identifies its weights.
        fitted_source = self.applied.sources[0].run if self.applied and len(self.applied.sources) > 1 else None
        return self.split, self.experiment, self.seed, fitted_source

    @property
    def origin_marks(self) -> list[str]:
        """What the run's label says of where it was trained."""
        return self.applied.marks if self.applied else []

    @property
    def full_title(self) -> str:
        return f"{self.title} ({', '.join(self.origin_marks)})" if self.origin_marks else self.title

    @property
    def description(self) -> str:
        """A name that distinguishes the request from the others of its grid."""
        varied = settings_text({key: self.settings[key] for key in self.varied})
        return ", ".join(filter(None, [self.full_title, varied, f"seed {self.seed}"]))


class Training(Record):
    """How training went on the run's own split."""

    epochs: int = 0
    best_epoch: int = 0
    curves: list[dict[str, float]] = []
    train_seconds: float | None = None
    train_targets_per_s: float | None = None
    peak_memory_bytes: int | None = None
    optimiser: str = "AdamW"
    has_schedule: bool = False
    pretraining_epochs: int = 0

    @field_validator("curves")
    @classmethod
    def _whole_epochs(cls, curves: list[dict[str, float]]) -> list[dict[str, float]]:
        if not all({"epoch", "loss"} <= epoch.keys() for epoch in curves):
            raise ValueError("an epoch has no loss")
        return curves


class RunRecord(Request):
    """A request, with its results."""

    model_only: bool = False
    """Whether the run came without its check-ins and per-target results. Its metrics are those that it had there."""
    training_period: tuple[Day, Day] | None = None
    """For a model by itself, the first and last days of its training set."""

    uses_target_time: bool
    changed_settings: dict[str, Any] = {}
    switched_off: dict[str, list[str]] = {}
    """The mechanisms that the model does without, with their hyperparameters."""
    parameters: int | None = None
    explanation: str | None = None
    departures: list[str] = []
    citation: str | None = None
    variant_of: str | None = None
    """The title of the published model that this one changes."""

    training: Training = Training()
    train_targets: int
    validation_targets: int = 0
    test_targets: int
    metrics: dict[str, float]
    validation_metrics: dict[str, float] = {}
    measures: dict[str, float] = {}
    notes: list[str] = []

    rank_targets_per_s: float | None = None
    device_name: str = ""
    hardware: str = ""
    versions: dict[str, str] = Field(default_factory=versions)

    @field_validator("metrics")
    @classmethod
    def _all_metrics(cls, metrics: dict[str, float]) -> dict[str, float]:
        return {name: metrics[name] for name in GAINS}

    @property
    def is_trained_here(self) -> bool:
        return not (self.imported or self.applied or self.model_only)

    @property
    def was_still_improving(self) -> bool:
        """Whether the last epoch that was allowed had the best validation MRR."""
        is_last = self.training.best_epoch == self.settings.get("epochs")
        return bool(self.is_trained_here and self.validation_targets and is_last)

    @property
    def holds_source_model(self) -> bool:
        """Whether the run was applied, and ranks its source's POIs instead of its own split's."""
        return bool(self.applied and not self.applied.fit)

    @property
    def is_fitted(self) -> bool:
        """Whether the run was applied, and has weights that were trained on its own split."""
        return bool(self.applied and self.applied.fit and self.training.best_epoch)

    @property
    def is_unfitted(self) -> bool:
        """Whether the run was applied, and the rows for its own split's users and POIs were never trained."""
        return bool(self.applied and self.applied.fit and not self.training.best_epoch)

    @property
    def seen_targets(self) -> int:
        return self.applied.seen_targets if self.applied else 0

    @property
    def coverage(self) -> float:
        return self.applied.coverage if self.applied else 1.0

    @property
    def skipped_targets(self) -> int:
        """How many test targets are left out of any comparison that includes the run."""
        return self.imported.skipped_targets if self.imported else self.seen_targets

    @property
    def lower_bounds(self) -> list[str]:
        return self.imported.lower_bounds if self.imported else []

    @property
    def training_sets(self) -> list[TrainingSet]:
        """The training sets that the weights have seen, in order."""
        own = TrainingSet(run=self.id, period=self.training_period, **self.model_dump(include=SPLIT_FIELDS))
        if not self.applied:
            return [own]
        return [*self.applied.sources, own] if self.is_fitted else self.applied.sources

    @property
    def origin_marks(self) -> list[str]:
        return [trained_on_text(self.training_sets)] if self.model_only else super().origin_marks

    @property
    def seen_note(self) -> list[str]:
        """A sentence, if the model was trained on some of the test targets."""
        share = f"{self.seen_targets:,} of the {text.counted(self.test_targets, 'test target')}"
        note = f"The model saw {share} in training, so they are left out of its metrics."
        return [note] if self.seen_targets else []

    @property
    def variant_note(self) -> list[str]:
        """A sentence, if the model could be taken for a published one."""
        note = f"{self.title} is poicore's variant of {self.variant_of}, not the published model."
        return [note] if self.variant_of else []

    def summary(self) -> dict[str, Any]:
        """The record as one flat object, with the same keys for every origin."""
        origins = (self.applied or Applied.model_construct(fit=None), self.imported or Imported())
        found = {key: value for each in origins for key, value in each.model_dump(exclude={"kind", "sources"}).items()}
        found |= self.model_dump(exclude={"id", "training"}) | self.training.model_dump()
        trained_on = self.applied.sources[0].model_dump() if self.applied else None
        about = {"origin": self.origin.kind, "imported": bool(self.imported), "trained_on": trained_on}
        return {"run": self.id, **found, **about, "skipped_targets": self.skipped_targets}

    def marked(self, label: str) -> str:
        """A label, with the mark of a model that is given the time of the next check-in."""
        return f"{label} †" if self.uses_target_time else label

    def metric_text(self, name: str, digits: int = 4) -> str:
        return metric_text(self.metrics[name], name in self.lower_bounds, digits)


def variant_notes(records: Iterable[RunRecord]) -> list[str]:
    return list(dict.fromkeys(note for record in records for note in record.variant_note))
