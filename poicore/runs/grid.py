"""Several models, seeds and values of a setting, as a list of requests."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.contract import Model
from poicore.models.registry import UNTRAINED_BASELINES, model_class, name_of
from poicore.runs.fitting import make_request
from poicore.runs.run import Run
from poicore.store.records import Request

# Enough to learn the demo's habits, and few enough that every model trains within about a minute.
_DEMO_SETTINGS: dict[str, dict[str, Any]] = {
    "stan": {"epochs": 14, "recency_power": 3},
    "stan-plus": {"epochs": 5},
    "automtn": {"epochs": 8},
    "automtn-plus": {"epochs": 4},
    "hmt-grn": {"epochs": 8},
    "disenpoi": {"epochs": 8, "validation_targets": 400},
    "revisit": {"epochs": 3},
}


def preset_for(kind: type[Model], preset: str | None) -> str | None:
    """Among several models, a preset passes over those for which it changes nothing."""
    if preset not in (None, "paper", "gpu"):
        raise PoicoreError(f"There is no preset {preset!r}. Choose 'paper' or 'gpu'.")
    return preset if preset and kind.presets().get(preset) else None


def seeds_for(model: str, seeds: Sequence[int]) -> list[int]:
    is_fixed = model in UNTRAINED_BASELINES and not model_class(model).config_class.model_fields
    return [0] if is_fixed else list(dict.fromkeys(seeds))


def shared_settings(models: Sequence[str], settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each model, those of the settings that it has."""
    fields = {model: model_class(name_of(model)).config_class.model_fields for model in models}
    if unknown := [key for key in settings if key != "epochs" and not any(key in own for own in fields.values())]:
        raise PoicoreError(f"None of these models has a setting {unknown[0]!r}. Check its spelling.")
    return {model: {key: value for key, value in settings.items() if key in own} for model, own in fields.items()}


def grid_requests(
    split: Split,
    models: Mapping[str, Mapping[str, Any]],
    seeds: Sequence[int] = (0,),
    vary: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
    device: str = "auto",
) -> list[Request]:
    """`models` maps each to its settings. A varied setting, and the preset, apply to the models that have them."""
    vary, models = vary or {}, {name_of(model): settings for model, settings in models.items()}
    kinds = {model: model_class(model) for model in models}
    for key, values in vary.items():
        if not values or not any(key in kind.config_class.model_fields for kind in kinds.values()):
            raise PoicoreError(f"Cannot vary {key!r}: give it values, and choose a model that has that setting.")
    requests = []
    for model, kind in kinds.items():
        own = {key: values for key, values in vary.items() if key in kind.config_class.model_fields}
        for values, seed in itertools.product(itertools.product(*own.values()), seeds_for(model, seeds)):
            settings = {**models[model], **dict(zip(own, values, strict=True))}
            requests.append(make_request(split, model, settings, preset_for(kind, preset), seed, device))
    return requests


def demo_models(runs: Sequence[Run]) -> dict[str, dict[str, Any]]:
    """The demo's models that are not among these runs, with their settings."""
    present = {run.model for run in runs if run.record.is_trained_here}
    return {model: settings for model, settings in _DEMO_SETTINGS.items() if model not in present}
