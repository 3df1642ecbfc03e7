"""Settings: one typed class a model. Forms, flags and stored runs are all made from it."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from poicore.models.space import Between, Space

VALIDATION_TARGETS = 5_000
# Those that are tuned first. Forms fold the rest away.
MAIN_SETTINGS = ("dim", "window", "epochs", "learning_rate")
# Training settings that early runs lack, at the values that those runs had.
LATER_SETTINGS: dict[str, Any] = {"fewest_steps": 40}
# A card takes about as long over a large step as over a small one.
LARGE_STEPS: dict[str, Any] = {"batch_size": 8_192, "fewest_steps": 20}


class Config(BaseModel):
    """The settings of a model that learns nothing."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    search_space: ClassVar[Space] = {}
    """What tuning tries: for each setting, a list of values or a `Between`."""


class TrainingConfig(Config):
    """The settings that the trainer reads. Subclass it to add a model's own."""

    search_space: ClassVar[Space] = {
        "learning_rate": Between(0.001, 0.05, log=True),
        "weight_decay": [0.0, 0.05, 0.2, 0.5, 1.0],
    }

    epochs: int = Field(15, ge=1, le=10_000, title="Most epochs", description="Most passes over the training targets.")
    patience: int = Field(
        3, ge=1, title="Patience, in epochs", description="Stop after this many epochs with no better validation MRR."
    )
    learning_rate: float = Field(0.01, gt=0, description="Adam's step size.")
    weight_decay: float = Field(0.0, ge=0, description="Decoupled weight decay.")
    averaging: float = Field(
        1.0,
        ge=0,
        title="Weight averaging",
        description="Score with the weights' moving average over about this many epochs. 0 turns it off.",
    )
    batch_size: int = Field(512, ge=1, description="Targets in a training step.")
    fewest_steps: int = Field(
        LATER_SETTINGS["fewest_steps"],
        ge=1,
        title="Fewest steps an epoch",
        description="On small data, steps shrink until an epoch has this many, so that early stopping can judge it.",
    )
    window: int = Field(
        100, ge=1, le=1_000, title="Past visits read", description="Most past check-ins that the model reads."
    )
    sampled_pois: int = Field(
        1024,
        ge=0,
        title="Sampled POIs",
        description="POIs drawn for each step's softmax, beside the batch's own. 0 takes all.",
    )
    validation_targets: int = Field(
        VALIDATION_TARGETS, ge=0, description="Validate on a fixed sample of about this many targets. 0 takes all."
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="Of products in training. Scoring is always in float32."
    )


def default(name: str, value: Any, base: type[Config] = TrainingConfig) -> Any:
    """An inherited setting with another default, and the same limits and description."""
    inherited = base.model_fields[name]
    limits = {
        key: getattr(rule, key) for rule in inherited.metadata for key in ("ge", "gt", "le") if hasattr(rule, key)
    }
    return Field(value, title=inherited.title, description=inherited.description, **limits)


def width(value: int) -> Any:
    return Field(value, ge=2, le=2_048, title="Embedding size", description="Width of the embeddings.")


def dropout(value: float) -> Any:
    return Field(value, ge=0, lt=1, description="Share of units dropped in training.")


def setting(name: str, value: Any) -> Any:
    """The field for a usual setting, with its limits and description, and this `value` as its default.

    `name` is dim, dropout, or one of TrainingConfig's.
    """
    return width(value) if name == "dim" else dropout(value) if name == "dropout" else default(name, value)


def usual_space(dim: int) -> Space:
    """The trainer's search space, with dropout, and with half and twice this default `dim`."""
    return TrainingConfig.search_space | {"dim": [dim // 2, dim, 2 * dim], "dropout": Between(0.0, 0.6)}


def switch(description: str) -> Any:
    return Field(True, description=description)


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())
