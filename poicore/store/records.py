"""What is written down about a run, and about one that is still to be trained."""

import platform
import secrets
from collections.abc import Iterable
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from poicore import text
from poicore._version import __version__
from poicore.data.protocols import Protocol
from poicore.metrics import GAINS, metric_text
from poicore.models.config import LATER_SETTINGS

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{6,16}$")]
ProtocolSettings = Annotated[dict[str, Any], AfterValidator(lambda protocol: Protocol(**protocol).model_dump())]
UnknownPois = Literal["refuse", "skip"]
Fit = Literal["none", "embeddings", "all"]
_FIT_MARKS = {"none": "not fitted", "embeddings": "embeddings fitted", "all": "fine-tuned"}
Day = Annotated[str, AfterValidator(lambda day: date.fromisoformat(day).isoformat())]
Missing = Literal["refuse", "miss", "skip"]
# Settings that earlier releases did not record, at the values that their runs had.
_UNRECORDED: dict[str, dict[str, Any]] = {
    "stan": {"causal": True, "rhythm": False, "follow_attention": False},
    "automtn": {"causal": True, "fading": False, "cosine": False, "lag_factor": 1.0},
}


def _new_id() -> str:
    # It starts with a letter, so that no spreadsheet or URL reader takes it for a number.
    return secrets.choice("abcdf") + secrets.token_hex(4)[1:]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy")}
    return {"poicore": __version__, "python": platform.python_version(), **libraries}


class Origin(BaseModel):
    """Where an applied model was trained."""

    model_config = ConfigDict(frozen=True)

    run: Id
    """The run that was applied."""
    dataset: str
    dataset_id: Id
    split: Id
    protocol: ProtocolSettings
    period: tuple[Day, Day] | None = None
    """The first and last days of its training set, in UTC."""


def _trained_on(origins: list[Origin]) -> str:
    return f"trained on {text.listed(list(dict.fromkeys(origin.dataset for origin in origins)))}"


class Request(BaseModel):
    """One model, its settings and seed, on one split."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    id: Id = Field(default_factory=_new_id)
    created: str = Field(default_factory=now)
    dataset: str
    dataset_id: Id
    split: Id
    protocol: ProtocolSettings
    model: str
    title: str
    settings: dict[str, Any] = {}
    trained_with: dict[str, Any] | None = {}
    """The settings that had other values in training than in scoring. Early runs did not record them."""
    preset: str | None = None
    seed: int = 0
    device: str = "auto"
    label: str | None = None
    built_in: bool = False
    """Whether the model was poicore's own, where a package can have the same name. Early runs did not record it."""
    code: str | None = None
    """The fingerprint of a model that is not poicore's own."""
    source: str | None = None
    """FILE.py:CLASS, for one that was brought with no package. It is only ever shown."""
    trained_on: Origin | None = None
    """For a trained model that is applied to this split."""
    also_trained_on: list[Origin] = []
    """Where that model has been fitted since."""
    fit: Fit | None = None
    """What is trained on this split. It is None for a run that an earlier release applied."""
    same_users: bool | None = None
    """Whether equal user ids were said to be the same people. None means that they are in the same dataset only."""

    @property
    def earlier_origins(self) -> list[Origin]:
        return [self.trained_on, *self.also_trained_on] if self.trained_on else []

    @property
    def all_settings(self) -> dict[str, Any]:
        """Every setting that the model has today, so that runs from any release can be matched."""
        later = LATER_SETTINGS if "batch_size" in self.settings else {}
        return later | (_UNRECORDED.get(self.model, {}) if self.settings else {}) | self.settings

    @property
    def origin_marks(self) -> list[str]:
        """What its label has to say of where it was trained."""
        if not self.trained_on:
            return []
        said = {True: ["same users"], False: ["other users"], None: []}[self.same_users]
        return [_trained_on(self.earlier_origins), *([_FIT_MARKS[self.fit]] if self.fit else []), *said]

    @property
    def full_title(self) -> str:
        return f"{self.title} ({', '.join(self.origin_marks)})" if self.origin_marks else self.title

    @property
    def is_trial(self) -> bool:
        return isinstance(self, TrialRequest)

    def trains_as(self, other: "Request") -> bool:
        """Whether the two have the same split, model, seed and settings."""
        if self.is_trial or other.is_trial:
            return self.id == other.id
        same_start = all(
            getattr(self, key) == getattr(other, key) for key in ("split", "model", "code", "seed", "trained_on")
        )
        return same_start and self.all_settings == other.all_settings

    def repeats(self, other: "Request") -> bool:
        """Whether the two would also be trained with the same settings as each other."""
        return self.trains_as(other) and (self.trained_with or {}) == (other.trained_with or {})


class TrialRequest(Request):
    """Training that stops at validation, and leaves a score in place of a run. Its id hashes all that decides that."""

    trial: int
    """Its number in its search, from 1."""
    pruned_below: list[float] = []
    """For each epoch, the validation MRR that it must have reached to go on."""

    @property
    def full_title(self) -> str:
        return f"{self.title}, trial {self.trial}"


class RunRecord(Request):
    imported: bool = False
    """Whether it was made from another program's predictions, and so has no weights."""
    model_only: bool = False
    """Whether it came without its check-ins and results. Its metrics are those that it had there."""
    new_users: int = 0
    new_pois: int = 0
    coverage: float = Field(default=1.0, ge=0, le=1)
    """The share of test targets at POIs that the model ranks. Only an earlier release's applied run has less than 1."""
    seen_targets: int = 0
    """How many test targets the model saw in training, elsewhere."""
    training_period: tuple[Day, Day] | None = None
    """For a model by itself, the first and last days of its training set."""
    unknown_pois: int = 0
    """How many of an imported run's guesses were ids that the split does not have."""
    missing: Missing = "refuse"
    """What the user said of the targets that an imported file lacked."""
    skipped_targets: int = 0
    """How many of the test targets are left out of its metrics, and of any comparison that includes it."""
    changed_settings: dict[str, Any] = {}
    switched_off: dict[str, list[str]] = {}
    """The mechanisms that it does without, with their settings. Early runs lack this, and the next three."""
    hardware: str = ""
    parameters: int | None = None
    peak_memory_bytes: int | None = None
    device_name: str = ""
    epochs: int = 0
    best_epoch: int = 0
    uses_target_time: bool
    train_targets: int
    validation_targets: int = 0
    test_targets: int
    metrics: dict[str, float]
    lower_bounds: list[str] = []
    """The metrics that short lists of predictions cannot give exactly."""
    validation_metrics: dict[str, float] = {}
    measures: dict[str, float] = {}
    curves: list[dict[str, float]] = []
    train_seconds: float | None = None
    train_targets_per_s: float | None = None
    rank_targets_per_s: float | None = None
    explanation: str | None = None
    departures: list[str] = []
    citation: str | None = None
    variant_of: str | None = None
    """The title of the published model that this one changes."""
    notes: list[str] = []
    versions: dict[str, str] = Field(default_factory=versions)

    @property
    def is_trained_here(self) -> bool:
        return not (self.imported or self.model_only or self.trained_on)

    @property
    def holds_source_model(self) -> bool:
        """Whether it was applied in format 2, which kept the source run's model, with that run's users and POIs."""
        return bool(self.trained_on) and not self.fit

    @property
    def is_fitted(self) -> bool:
        """Whether it was applied, and has weights that were trained on its own split."""
        return bool(self.fit and self.best_epoch)

    @property
    def is_unfitted(self) -> bool:
        """Whether it was applied, and has no weights that were trained on its own split."""
        return bool(self.fit) and not self.best_epoch

    @property
    def origins(self) -> list[Origin]:
        """The training sets that its weights have seen, the first one first."""
        here = {name: getattr(self, name) for name in ("dataset", "dataset_id", "split", "protocol")}
        was_trained = not self.trained_on or self.is_fitted
        return self.earlier_origins + [Origin(run=self.id, period=self.training_period, **here)] * was_trained

    @property
    def weights_from(self) -> tuple[object, ...] | None:
        """What tells the rows of an applied model from those of the same model trained here, or applied otherwise."""
        splits = tuple(origin.split for origin in self.earlier_origins)
        return (splits, self.fit, self.same_users) if splits else None

    @property
    def origin_marks(self) -> list[str]:
        if self.model_only:
            return [_trained_on(self.origins)]
        # The metrics of a run that an earlier release applied include what it saw.
        seen = f"saw {text.counted(self.seen_targets, 'test target')} there"
        return super().origin_marks + [seen] * bool(self.seen_targets and not self.fit)

    @property
    def seen_note(self) -> list[str]:
        """A sentence, if the model was trained on some of the test targets."""
        share = f"{self.seen_targets:,} of the {text.counted(self.test_targets, 'test target')}"
        return [f"The model saw {share} in training, so they are left out of its metrics."] * bool(self.seen_targets)

    def summary(self) -> dict[str, Any]:
        record = self.model_dump()
        return {"run": record.pop("id"), **record}

    def marked(self, label: str) -> str:
        """A label, with the mark of a model that is told the target's time."""
        return f"{label} †" if self.uses_target_time else label

    @property
    def variant_note(self) -> list[str]:
        """A sentence, if it could be taken for a published model."""
        note = f"{self.title} is poicore's variant of {self.variant_of}, not the published model."
        return [note] if self.variant_of else []

    def metric_text(self, name: str, digits: int = 4) -> str:
        return metric_text(self.metrics[name], name in self.lower_bounds, digits)

    @field_validator("curves")
    @classmethod
    def _whole_epochs(cls, curves: list[dict[str, float]]) -> list[dict[str, float]]:
        if not all({"epoch", "loss"} <= epoch.keys() for epoch in curves):
            raise ValueError("an epoch has no loss")
        return curves

    @field_validator("metrics")
    @classmethod
    def _all_metrics(cls, metrics: dict[str, float]) -> dict[str, float]:
        return {name: metrics[name] for name in GAINS}


def variant_notes(records: Iterable[RunRecord]) -> list[str]:
    return list(dict.fromkeys(note for record in records for note in record.variant_note))
