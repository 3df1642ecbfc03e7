"""Several models, seeds and values of hyperparameters, as a list of requests."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.registry import UNTRAINED_BASELINES, model_class, name_of, preset_for
from poicore.runs.requests import make_request
from poicore.store.records import Request

MOST_RUNS = 10_000


def require_within_limit(count: int, noun: str) -> None:
    if count > MOST_RUNS:
        raise PoicoreError(
            f"That is {count:,} {noun}, and at most {MOST_RUNS:,} can be started at a time. Ask for fewer."
        )


def seeds_for(model: str, seeds: Sequence[int]) -> list[int]:
    require_within_limit(len(seeds), "seeds")
    is_fixed = model in UNTRAINED_BASELINES and not model_class(model).config_class.model_fields
    return [0] if is_fixed else list(dict.fromkeys(seeds))


def shared_settings(models: Sequence[str], settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """For each model, those of the hyperparameters that it has."""
    fields = {model: model_class(name_of(model)).config_class.model_fields for model in models}
    if unknown := [key for key in settings if key != "epochs" and not any(key in own for own in fields.values())]:
        raise PoicoreError(f"None of these models has a hyperparameter {unknown[0]!r}. Check its spelling.")
    return {model: {key: value for key, value in settings.items() if key in own} for model, own in fields.items()}


def grid_requests(
    split: Split,
    models: Mapping[str, Mapping[str, Any]],
    seeds: Sequence[int] = (0,),
    vary: Mapping[str, Sequence[Any]] | None = None,
    preset: str | None = None,
    device: str = "auto",
) -> list[Request]:
    """A request for each combination. The values in `vary`, and the preset, apply to the models that have them."""
    models = {name_of(model): settings for model, settings in models.items()}
    axes: dict[str, dict[str, Sequence[Any]]] = {model: {} for model in models}
    for key, values in (vary or {}).items():
        owners = [model for model in models if key in model_class(model).config_class.model_fields]
        if not (len(values) and owners):
            raise PoicoreError(f"Cannot vary {key!r}: give it values, and choose a model that has that hyperparameter.")
        for model in owners:
            axes[model][key] = values
    sizes = (len(seeds_for(model, seeds)) * math.prod(map(len, own.values())) for model, own in axes.items())
    require_within_limit(sum(sizes), "runs")
    requests = []
    for model, own in axes.items():
        own_preset = preset_for(model_class(model), preset)
        varied = [key for key, values in own.items() if len(values) > 1]
        for values, seed in itertools.product(itertools.product(*own.values()), seeds_for(model, seeds)):
            settings = {**models[model], **dict(zip(own, values, strict=True))}
            requests.append(make_request(split, model, settings, own_preset, seed, device, varied=varied))
    return requests
