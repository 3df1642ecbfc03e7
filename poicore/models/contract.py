"""What every model implements."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ValidationError
from torch import Tensor, nn

from poicore.data.protocols import Protocol
from poicore.errors import PoicoreError, bad_settings
from poicore.models.batch import Batch
from poicore.models.catalogue import Catalogue
from poicore.models.config import LARGE_STEPS, Config, TrainingConfig
from poicore.models.explanations import Explanation
from poicore.models.papers import Paper


class Model(nn.Module):
    """A next-POI model, built from its `config` and a `catalogue`.

    A subclass needs `score`; everything else has a default.
    """

    title: ClassVar[str] = ""
    config_class: ClassVar[type[Config]] = TrainingConfig
    paper: ClassVar[Paper | None] = None
    explanation_class: ClassVar[type[Explanation] | None] = None
    scoring_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that can change with no retraining."""
    scoring_batch: ClassVar[int] = 2
    """The size of a batch in ranking, in chunks. More suits a model that never holds visits x POIs all at once."""
    scores_in_threads: ClassVar[bool] = False
    """Whether several threads may score with it at once, since scoring changes nothing in it."""
    reads_history: ClassVar[Literal["window", "all", "none"]] = "window"
    """Which past visits its scores are made from."""
    mechanisms: ClassVar[Mapping[str, str]] = {}
    """What explanations bypass, and the switch that does it."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """What else an ablation retrains without, and the settings that remove it."""
    new_place_defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings whose defaults differ when only new places are ranked."""
    gpu_preset: ClassVar[Mapping[str, Any]] = {}
    """The settings that suit the large steps of the preset `gpu`. With none, it triples the learning rate."""
    new_user_policy: ClassVar[Literal["fit", "mean", "refuse"]] = "fit"
    """A newcomer's embedding is fitted to their earlier check-ins, or is the trained users' mean, or cannot be had."""
    new_user_steps: ClassVar[int] = 6
    """Passes over a visitor's check-ins."""
    new_user_prior: ClassVar[float] = 0.1
    """How hard the fit pulls towards the trained users' mean. At 1, their spread is a Gaussian prior."""
    new_poi_rows: ClassVar[Literal["random", "mean"]] = "random"
    """A new POI's, category's or cell's row starts as a random vector like the trained ones, or as their mean."""
    new_row_rate: ClassVar[float] = 1.0
    """New rows are fitted at this many times the learning rate."""
    poi_embedding_parameter: ClassVar[str | None] = None
    """The one that a run gives as its POI embeddings. None takes the first embedding table with a row for each POI."""

    def __init__(self, config: Any, catalogue: Catalogue) -> None:
        super().__init__()
        self.config = config
        self.catalogue = catalogue

    @property
    def uses_target_time(self) -> bool:
        """Whether it reads when the target happens."""
        return False

    @property
    def one_target_a_pass(self) -> bool:
        """Whether each window must hold one target and only its history, as layers that are not causal need."""
        return False

    def score(self, batch: Batch) -> Tensor:
        """[N, C] each target's score for each of the candidates of a `batch`, from earlier check-ins alone."""
        raise NotImplementedError

    def loss(self, batch: Batch, epoch: int) -> Tensor:
        """The mean loss of a training `batch` in an `epoch`, from 0. By default, scores are a softmax's logits."""
        return batch.softmax_loss(self.score(batch))

    def cells(self) -> dict[str, np.ndarray]:
        """For each parameter with a row for each cell, the name of each POI's cell. Rows follow the sorted names."""
        return {}

    def prepare(self) -> None:
        """Work out, once, whatever scoring needs that depends on the weights alone."""

    def assess(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The scores, with any per-target details [N] that the run should keep."""
        return self.score(batch), {}

    def measures(self, details: Mapping[str, np.ndarray]) -> dict[str, float]:
        """The model's own measures, from the details of all test targets."""
        return {}

    def explain(self, batch: Batch, shown: Tensor, truth: int | None) -> Explanation:
        """What the model computed for a `batch` of one target.

        `shown` has the top POIs' numbers, and `truth` the true one's, if it is ranked.
        """
        raise NotImplementedError

    @classmethod
    def is_published(cls) -> bool:
        """Whether it is a paper's model, and so has that paper's preset."""
        return cls.paper is not None and not cls.paper.variant_of

    @classmethod
    def variant_of(cls, settings: Mapping[str, Any]) -> str | None:
        """The title of the published model that a run with these settings must not pass for."""
        if cls.paper is None:
            return None
        return cls.paper.variant_of or (cls.title if cls.paper.is_modified_by(settings) else None)

    @classmethod
    def switched_off(cls, settings: Mapping[str, Any]) -> dict[str, list[str]]:
        """The mechanisms that these settings do without, each with the settings that remove it."""
        off = {name: [key] for name, key in cls.mechanisms.items() if not settings.get(key, True)}
        for name, changes in cls.ablations.items():
            stated = {key: list(value) if isinstance(value, tuple) else value for key, value in changes.items()}
            if all(settings.get(key) == value for key, value in stated.items()):
                off[name] = list(changes)
        return off

    @classmethod
    def presets(cls) -> dict[str, Mapping[str, Any]]:
        fields, gpu = cls.config_class.model_fields, {}
        if issubclass(cls.config_class, TrainingConfig):
            # Adam's rate goes with the root of a step's size, which is about nine times the default's.
            untuned = {"learning_rate": float(f"{3 * fields['learning_rate'].default:.3g}")}
            gpu = {**LARGE_STEPS, **(cls.gpu_preset or untuned)}
        return {"gpu": gpu} | ({"paper": cls.paper.preset} if cls.paper and cls.is_published() else {})

    @classmethod
    def preset_note(cls, preset: str | None) -> list[str]:
        """A sentence, if there is something to know about it."""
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
        """The defaults that a protocol changes. A paper's preset is the same under any."""
        changed = cls.new_place_defaults if protocol.new_places and preset != "paper" else {}
        return {key: value for key, value in changed.items() if key not in cls.presets().get(preset or "", {})}

    def with_settings(self, **settings: Any) -> Self:
        """The same weights under other settings."""
        other = copy.copy(self)
        other.config = self.configure({**self.config.model_dump(), **settings})
        return other

    def bypassed(self) -> dict[str, Self]:
        """The same weights without each mechanism that is on."""
        others = {}
        for mechanism, setting in self.mechanisms.items():
            # It may be unable to run without one, as with the last of two branches.
            with suppress(PoicoreError):
                if getattr(self.config, setting):
                    others[mechanism] = self.with_settings(**{setting: 0})
        return others
