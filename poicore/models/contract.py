"""The interface that every model implements."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationError
from torch import Tensor, nn
from torch.optim import Optimizer

from poicore.data.protocols import Protocol
from poicore.errors import PoicoreError, bad_settings
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.config import LARGE_STEPS, Config, TrainingConfig
from poicore.models.explanations import Explanation
from poicore.models.papers import Paper
from poicore.models.sparse import join_sparse, split_sparse


@dataclass(frozen=True)
class Pretraining:
    """A stage of `epochs` before the main training, with no validation and no weight averaging.

    `losses` is called in each epoch with the training set's batches, and yields the loss of each step. `optimiser` and
    `learning_rate_factor`, which is given whole epochs, are as the model's own.
    """

    epochs: int
    losses: Callable[[Iterator[Batch]], Iterator[Tensor]]
    optimiser: Optimizer | None = None
    learning_rate_factor: Callable[[float], float] = lambda epoch: 1.0


class Model(nn.Module):
    """A next-POI model, built from its `config` and a `catalogue`.

    A subclass needs `score`; everything else has a default.
    """

    title: ClassVar[str] = ""
    description: ClassVar[str] = ""
    """What the model does, as the rest of a sentence that starts with its name."""
    config_class: ClassVar[type[Config]] = TrainingConfig
    paper: ClassVar[Paper | None] = None
    explanation_class: ClassVar[type[Explanation] | None] = None
    scoring_settings: ClassVar[tuple[str, ...]] = ()
    """The hyperparameters that can change without retraining."""
    new_poi_scoring: ClassVar[Mapping[str, Any]] = {}
    """The values of `scoring_settings` under which the metrics on new POIs are computed."""
    scores_are_logits: ClassVar[bool] = False
    """Whether a score's sigmoid is the probability of a visit, as AUC and log loss assume."""
    scoring_batch: ClassVar[int] = 2
    """The batch size in ranking, in chunks. Raise it if the model never builds a whole [check-ins, POIs] tensor."""
    scores_in_threads: ClassVar[bool] = False
    """Whether scoring leaves the model unchanged, so that several threads may score at once."""
    reads_history: ClassVar[Literal["window", "all", "none"]] = "window"
    """Which past check-ins the scores depend on."""
    mechanisms: ClassVar[Mapping[str, str]] = {}
    """Each mechanism that can be bypassed without retraining, and the hyperparameter that switches it off."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Further ablations, which need retraining, and the hyperparameter values of each."""
    new_place_defaults: ClassVar[Mapping[str, Any]] = {}
    """The defaults that differ when only first visits are predicted."""
    last_only_defaults: ClassVar[Mapping[str, Any]] = {}
    """The defaults that differ when only each trajectory's last check-in is evaluated."""
    gpu_preset: ClassVar[Mapping[str, Any]] = {}
    """The values that suit the large batches of the preset `gpu`. If empty, the preset triples the learning rate."""
    new_user_policy: ClassVar[Literal["fit", "mean", "refuse"]] = "fit"
    """Whether a new user's embedding is fitted to their check-ins, is the trained users' mean, or is refused."""
    new_user_steps: ClassVar[int] = 6
    """The number of passes over a new user's check-ins in that fit."""
    new_user_prior: ClassVar[float] = 0.1
    """The weight of the Gaussian prior in that fit, whose mean and variance are those of the trained users."""
    new_poi_rows: ClassVar[Literal["random", "mean"]] = "random"
    """A new POI's, category's or cell's row starts as a random vector like the trained ones, or as their mean."""
    new_row_rate: ClassVar[float] = 1.0
    """New rows are fitted at this many times the learning rate."""
    poi_embedding_parameter: ClassVar[str | None] = None
    """The parameter that holds the POI embeddings. None means the first embedding table with a row for each POI."""

    def __init__(self, config: Any, catalogue: Catalogue) -> None:
        super().__init__()
        self.config = config
        self.catalogue = catalogue
        self.register_state_dict_post_hook(split_sparse)
        self.register_load_state_dict_pre_hook(join_sparse)

    @property
    def uses_target_time(self) -> bool:
        """Whether the model is given the time of the next check-in."""
        return False

    @property
    def one_target_a_pass(self) -> bool:
        """Whether each window must hold one target and only its history, as layers that are not causal need."""
        return False

    def score(self, batch: Batch) -> Tensor:
        """Return each target's scores [N, C] for the candidates of a `batch`, from earlier check-ins alone."""
        raise NotImplementedError

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """Return the mean loss of a training `batch`. `epoch` counts from 0. The default is softmax cross-entropy."""
        return batch.softmax_loss(self.score(batch))

    def make_optimiser(self) -> Optimizer | None:
        """Return a torch optimiser of the parameters, or None for AdamW with the config's rate and weight decay."""
        return None

    def learning_rate_factor(self, epoch: float) -> float:
        """Return the factor on the learning rate of a step that follows `epoch` epochs, such as 0 or 2.25."""
        return 1.0

    def pretraining_stage(self) -> Pretraining | None:
        """Return a stage to run before training from scratch."""
        return None

    def cells(self) -> dict[str, np.ndarray]:
        """Map each parameter with a row per cell to the name of each POI's cell. Rows follow the sorted names."""
        return {}

    def prepare(self) -> None:
        """Precompute, before ranking, anything that depends on the weights alone."""

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the scores, and any per-target details [N] that the run should store."""
        return self.score(batch), {}

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        """Compute the model's own measures from the details of all test targets."""
        return {}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> Explanation:
        """Return what the model computed for a `batch` of one target.

        `shown` has the top POIs' numbers, and `truth` that of the ground truth, if it is ranked.
        """
        raise NotImplementedError

    @classmethod
    def variant_of(cls, settings: Mapping[str, Any]) -> str | None:
        """Return the title of the published model, if these settings make an unpublished variant of it."""
        if cls.paper is None:
            return None
        return cls.paper.variant_of or (cls.title if cls.paper.is_modified_by(settings) else None)

    @classmethod
    def switched_off(cls, settings: Mapping[str, Any]) -> dict[str, list[str]]:
        """Map each mechanism that these settings remove to the hyperparameters that remove it."""
        off = {name: [key] for name, key in cls.mechanisms.items() if not settings.get(key, True)}
        for name, changes in cls.ablations.items():
            stated = {key: list(value) if isinstance(value, tuple) else value for key, value in changes.items()}
            if all(settings.get(key) == value for key, value in stated.items()):
                off[name] = list(changes)
        return off

    @classmethod
    def presets(cls) -> dict[str, Mapping[str, Any]]:
        presets: dict[str, Mapping[str, Any]] = {"gpu": {}}
        if issubclass(cls.config_class, TrainingConfig):
            # Adam's rate scales with the square root of the batch size, which is about nine times the default.
            rate = float(f"{3 * cls.config_class.model_fields['learning_rate'].default:.3g}")
            presets["gpu"] = {**LARGE_STEPS, **(cls.gpu_preset or {"learning_rate": rate})}
        if cls.paper and not cls.paper.variant_of:
            presets["paper"] = cls.paper.preset
        return presets

    @classmethod
    def preset_note(cls, preset: str | None) -> list[str]:
        """Return a note about the preset's guessed values, if it has any."""
        if preset == "paper" and cls.paper:
            return [cls.paper.preset_note()]
        if preset == "gpu" and cls.presets()["gpu"] and not cls.gpu_preset:
            return [
                "The model declares no gpu_preset, so the preset's learning rate is a guess. Check it on validation."
            ]
        return []

    @classmethod
    def configure(cls, settings: Mapping[str, Any], preset: str | None = None) -> Any:
        if preset is not None and preset not in cls.presets():
            offer = f"Choose {' or '.join(map(repr, cls.presets()))}, or leave the preset out."
            if preset == "paper" and cls.paper and cls.paper.variant_of:
                offer = f"It is not a published model: leave the preset out, or train {cls.paper.variant_of}."
            raise PoicoreError(f"{cls.title or cls.__name__} has no preset {preset!r}. {offer}")
        try:
            return cls.config_class(**{**(cls.presets()[preset] if preset else {}), **settings})
        except ValidationError as error:
            raise bad_settings(error, cls.title or cls.__name__, cls.config_class.model_fields) from None

    @classmethod
    def defaults_under(cls, protocol: Protocol, preset: str | None = None) -> Mapping[str, Any]:
        """Return the defaults that a protocol changes. A paper's preset is the same under every protocol."""
        changed: dict[str, Any] = {}
        if preset != "paper":
            changed |= cls.last_only_defaults if protocol.last_only else {}
            changed |= cls.new_place_defaults if protocol.new_places else {}
        return {key: value for key, value in changed.items() if key not in cls.presets().get(preset or "", {})}

    def with_settings(self, **settings: Any) -> Self:
        """Return a model that shares these weights, with other values of `scoring_settings` or `mechanisms`."""
        other = copy.copy(self)
        other.config = self.configure({**self.config.model_dump(), **settings})
        return other

    def bypassed(self) -> dict[str, Self]:
        """Map each mechanism that is on to a model with the same weights and that mechanism off."""
        others = {}
        for mechanism, setting in self.mechanisms.items():
            # A model may be unable to run without a mechanism, such as its only remaining branch.
            with suppress(PoicoreError):
                if getattr(self.config, setting):
                    others[mechanism] = self.with_settings(**{setting: 0})
        return others
