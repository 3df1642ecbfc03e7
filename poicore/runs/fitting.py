"""From a request to a stored run. This is where the workspace needs torch."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from poicore import threads
from poicore.data.dataset import TEST, TRAIN
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.code import fingerprint
from poicore.models.contract import Model
from poicore.models.registry import ModelChoice, code_of, is_built_in, model_class, name_of, source_of
from poicore.models.vocabulary import Vocabulary
from poicore.runs import testing
from poicore.runs.fitted import class_for, write_applied, write_model
from poicore.runs.run import Run
from poicore.store.records import Request
from poicore.store.store import Store, check_name
from poicore.training import devices, leaks, memory
from poicore.training.progress import Listener, Reporter
from poicore.training.seeding import new_model
from poicore.training.trainer import Trainer

# What a run that is scored again takes over from the first.
_KEPT_FACTS = {"epochs", "best_epoch", "curves", "train_seconds", "train_targets_per_s", "new_users", "new_pois"}
_APPLIED_AS = ("trained_on", "also_trained_on", "fit", "same_users")


def _require_scoring_settings(kind: type[Model], settings: Mapping[str, Any]) -> None:
    if fixed := [key for key in settings if key not in kind.scoring_settings]:
        raise PoicoreError(
            f"{kind.title or kind.__name__} cannot change {', '.join(fixed)} without retraining. The settings that it "
            f"can change are: {', '.join(kind.scoring_settings) or 'none'}."
        )


def _title(kind: type[Model], name: str, settings: Mapping[str, Any]) -> str:
    original = kind.variant_of(settings)
    if original == kind.title or (kind.paper and not is_built_in(name) and "title" not in vars(kind)):
        return f"Modified {kind.title}" if is_built_in(name) else name
    return kind.title or name


def make_request(
    split: Split,
    model: ModelChoice,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str = "auto",
    scoring: Mapping[str, Any] | None = None,
    label: str | None = None,
) -> Request:
    """Check everything that can be checked before training starts. `scoring` settings hold once it is over."""
    kind = model_class(model := name_of(model))
    if label is not None:
        check_name(label, "run")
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
        built_in=is_built_in(model),
        code=code_of(model),
        source=source_of(model),
        settings=in_scoring,
        trained_with={key: value for key, value in in_training.items() if value != in_scoring[key]},
        preset=preset,
        seed=seed,
        device=device,
    )


def on_split(split: Split) -> dict[str, Any]:
    dataset = split.dataset
    return {
        "dataset": dataset.name,
        "dataset_id": dataset.id,
        "split": split.id,
        "protocol": split.protocol.model_dump(),
    }


def rescoring_request(run: Run, split: Split, scoring: Mapping[str, Any], device: str) -> Request:
    """For a run's weights, under settings that need no retraining."""
    record, kind = run.record, type(run.fitted.model)
    _require_scoring_settings(kind, scoring)
    devices.settle_device(device, tries=False)
    settings = kind.configure({**record.all_settings, **scoring}, record.preset).model_dump(mode="json")
    return Request(
        **on_split(split),
        **record.model_dump(include={"model", "title", "label", "built_in", "code", "source", "preset", "seed"}),
        settings=settings,
        trained_with=None
        if record.trained_with is None
        else {key: value for key, value in (record.settings | record.trained_with).items() if value != settings[key]},
        device=device,
    )


def training_facts(trainer: Trainer) -> dict[str, Any]:
    seconds = sum(epoch["seconds"] for epoch in trainer.curves)
    return {
        "epochs": len(trainer.curves),
        "best_epoch": trainer.best_epoch,
        "curves": trainer.curves,
        "train_seconds": seconds,
        "train_targets_per_s": len(trainer.curves) * len(trainer.targets) / seconds if seconds else None,
    }


class RequestTrainer(Trainer):
    """A trainer that can become a run."""

    def __init__(self, request: Request, split: Split, listener: Listener | None = None) -> None:
        kind, catalogue = class_for(request), Vocabulary.of(split).catalogue
        if request.code and fingerprint(kind) != request.code:
            raise PoicoreError(f"The code of {request.title} has changed since this run was started. Train it again.")
        self.request, self.reporter = request, Reporter(catalogue.pois, listener)
        with devices.memory_advice():
            settings = kind.configure(request.settings | (request.trained_with or {}))
            model, device = new_model(kind, settings, catalogue, request.seed), devices.choose_device(request.device)
            super().__init__(model, split, device, request.seed, self.reporter)
        self.reporter.expect(rank=testing.targets_ranked(model, split))
        self._check_early()

    def _check_early(self) -> None:
        """Before training, and after one epoch, by when a gate that starts shut has opened."""
        if self.request.code and len(self.curves) <= 1:
            leaks.refuse_leaks(self.model, self.split, self.device, [TRAIN])

    def train_epoch(self) -> dict[str, float]:
        point = super().train_epoch()
        self._check_early()
        return point

    def store_as_run(self, store: Store, request: Request, peak: memory.Peak | None = None) -> Run:
        if not self.is_done:
            # It was stopped by hand, and its settings must give this run again.
            request = request.model_copy(update={"settings": request.settings | {"epochs": len(self.curves)}})
        split, device = self.split, self.device
        model = under_settings(self.model, request) if request.trained_with else self.model
        leaks.refuse_leaks(model, split, device, [TRAIN, TEST], leaks.SAMPLE if request.code else leaks.SMALL_SAMPLE)
        tested = testing.Tested.of(model, split, device, self.reporter)
        facts = training_facts(self) | {"peak_memory_bytes": peak() if peak else None}
        write = partial(write_model, request=request, model=model, vocabulary=Vocabulary.of(split))
        return tested.store(store, request, facts, [*split.warnings(), *self.notes], write)


def train(store: Store, request: Request, split: Split, listener: Listener | None, checkpoint: Path | None) -> Run:
    with devices.memory_advice(), threads.sharing_cores():
        trainer = RequestTrainer(request, split, listener)
        with memory.peak_on(trainer.device) as peak:
            trainer.fit(checkpoint)
            return trainer.store_as_run(store, request, peak)


def evaluate(store: Store, run: Run, settings: Mapping[str, Any], device: str, listener: Listener | None) -> Run:
    """For a run whose model has the users and POIs of its own split."""
    split, fitted, record = run.split, run.fitted, run.record
    request = rescoring_request(run, split, settings, device)
    request = request.model_copy(update={name: getattr(record, name) for name in _APPLIED_AS})
    reporter, seen = Reporter(fitted.model.catalogue.pois, listener), np.zeros(len(split.dataset), bool)
    reporter.expect(rank=testing.targets_ranked(fitted.model, split))
    if record.trained_on:
        seen[fitted.seen_rows] = True
    with devices.memory_advice(), threads.sharing_cores():
        model = under_settings(fitted.model, request)
        tested = testing.Tested.of(model, split, devices.choose_device(device), reporter, seen)

    def write(folder: Path) -> None:
        write_model(folder, request, model, fitted.vocabulary)
        if record.trained_on:
            write_applied(folder, fitted.known_as, fitted.seen_rows)

    notes = [note for note in record.notes if note not in record.seen_note] if record.trained_on else split.warnings()
    facts = record.model_dump(include=_KEPT_FACTS)
    return tested.store(store, request, facts, [*notes, f"It has the weights of run {run.id}."], write)


def under_settings(trained: Model, request: Request) -> Model:
    """A model's weights, in a new one that has the request's settings."""
    model = new_model(type(trained), trained.configure(request.settings), trained.catalogue, request.seed)
    model.load_state_dict(trained.state_dict())
    return model
