"""Hyperparameters: one typed class for each model, from which forms, flags and stored settings are made."""

from typing import Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from poicore.models.space import Between, Space

VALIDATION_TARGETS = 5_000
WINDOW = 100
# Forms show these first, and collapse the rest.
MAIN_SETTINGS = ("dim", "window", "epochs", "learning_rate")
# On a GPU, a large step takes about as long as a small one.
LARGE_STEPS: dict[str, Any] = {"batch_size": 8_192, "fewest_steps": 20}


class Config(BaseModel):
    """The hyperparameters of a model that is not trained."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    search_space: ClassVar[Space] = {}
    """The values that tuning tries: a list or a `Between` for each hyperparameter."""


class TrainingConfig(Config):
    """The hyperparameters that the trainer reads. Subclass it to add a model's own."""

    search_space: ClassVar[Space] = {
        "learning_rate": Between(0.001, 0.05, log=True),
        "weight_decay": [0.0, 0.05, 0.2, 0.5, 1.0],
    }

    epochs: int = Field(15, ge=1, le=10_000, title="Maximum epochs", description="Passes over the training set.")
    patience: int = Field(
        3, ge=1, title="Patience, in epochs", description="Stop after this many epochs with no better validation MRR."
    )
    learning_rate: float = Field(0.01, gt=0, description="The learning rate of AdamW.")
    weight_decay: float = Field(0.0, ge=0, description="Decoupled weight decay.")
    averaging: float = Field(
        1.0, ge=0, title="Weight averaging", description="Average the weights over about this many epochs. 0 is off."
    )
    batch_size: int = Field(512, ge=1, description="Targets in a training step.")
    fewest_steps: int = Field(
        40, ge=1, title="Minimum steps per epoch", description="On small data, batches shrink to give this many steps."
    )
    window: int = Field(
        WINDOW, ge=1, le=1_000, title="History length", description="The model reads at most this many past check-ins."
    )
    sampled_pois: int = Field(
        1024, ge=0, title="Sampled POIs", description="Random POIs in each step's softmax loss. 0 uses all POIs."
    )
    validation_targets: int = Field(
        VALIDATION_TARGETS, ge=0, description="Validate on a fixed sample of about this many targets. 0 uses all."
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="The precision of matrix products in training. Scoring always uses float32."
    )


class _CommonConfig(TrainingConfig):
    dim: int = Field(ge=2, le=2_048, title="Embedding size", description="The dimension of the embeddings.")
    dropout: float = Field(ge=0, lt=1, description="The fraction of units dropped in training.")


def inherited(base: type[Config], name: str, value: Any) -> Any:
    """Return a copy of a field of `base`, with its limits and description, and with `value` as its default."""
    field = base.model_fields[name]
    limits = {
        key: getattr(rule, key) for rule in field.metadata for key in ("ge", "gt", "le", "lt") if hasattr(rule, key)
    }
    return Field(value, title=field.title, description=field.description, **limits)


def setting(name: str, value: Any) -> Any:
    """Return the field of dim, dropout or a hyperparameter of `TrainingConfig`, with `value` as its default."""
    return inherited(_CommonConfig, name, value)


def usual_space(dim: int) -> Space:
    """Return the trainer's search space, with dropout, and with half, once and twice the default `dim`."""
    return TrainingConfig.search_space | {"dim": [dim // 2, dim, 2 * dim], "dropout": Between(0.0, 0.6)}


def switch(description: str) -> Any:
    """Return a boolean field that is on by default."""
    return Field(True, description=description)


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())
