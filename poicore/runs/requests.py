"""Requests for runs, checked as far as possible before the work starts."""

from collections.abc import Iterable, Mapping
from typing import Any

from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.contract import Model
from poicore.models.registry import ModelChoice, code_of, is_built_in, model_class, name_of, source_of
from poicore.runs.run import Run
from poicore.store.origins import Origin
from poicore.store.records import Request
from poicore.store.store import check_label, on_split


def _require_scoring_settings(kind: type[Model], settings: Mapping[str, Any]) -> None:
    if fixed := [key for key in settings if key not in kind.scoring_settings]:
        raise PoicoreError(
            f"{kind.title or kind.__name__} cannot change {', '.join(fixed)} without retraining. The hyperparameters "
            f"that it can change are: {', '.join(kind.scoring_settings) or 'none'}."
        )


def _title(kind: type[Model], name: str, settings: Mapping[str, Any]) -> str:
    original = kind.variant_of(settings)
    if original == kind.title or (kind.paper and not is_built_in(name) and "title" not in vars(kind)):
        return f"Modified {kind.title}" if is_built_in(name) else name
    return kind.title or name


def _differing(in_training: Mapping[str, Any], in_scoring: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in in_training.items() if value != in_scoring[key]}


def make_request(
    split: Split,
    model: ModelChoice,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str = "auto",
    scoring: Mapping[str, Any] | None = None,
    label: str | None = None,
    varied: Iterable[str] = (),
) -> Request:
    """A request to train a model. The `scoring` hyperparameters take effect once training is over."""
    kind = model_class(model := name_of(model))
    if label is not None:
        check_label(label)
    _require_scoring_settings(kind, scoring or {})
    settings = {**kind.defaults_under(split.protocol, preset), **(settings or {})}
    in_training = kind.configure(settings, preset).model_dump(mode="json")
    in_scoring = kind.configure({**settings, **(scoring or {})}, preset).model_dump(mode="json")
    split.require_targets()
    if not 0 <= seed < 2**63:
        raise PoicoreError(f"The seed is {seed}. Use a whole number from 0 up.")
    return Request(
        **on_split(split),
        model=model,
        title=label or _title(kind, model, in_scoring),
        label=label,
        code=code_of(model),
        source=source_of(model),
        settings=in_scoring,
        trained_with=_differing(in_training, in_scoring),
        preset=preset,
        seed=seed,
        device=device,
        varied=list(varied),
    )


def rescoring_request(run: Run, split: Split, origin: Origin, scoring: Mapping[str, Any], device: str) -> Request:
    """A request that starts from a run's weights, under hyperparameters that need no retraining."""
    record, kind = run.record, type(run.trained_model)
    _require_scoring_settings(kind, scoring)
    settings = kind.configure({**record.settings, **scoring}, record.preset).model_dump(mode="json")
    return Request(
        **on_split(split),
        **record.model_dump(include={"model", "title", "label", "code", "source", "preset", "seed"}),
        origin=origin,
        settings=settings,
        trained_with=None
        if record.trained_with is None
        else _differing(record.settings | record.trained_with, settings),
        device=device,
    )
