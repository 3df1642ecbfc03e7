"""From a request to a stored run. This is where the workspace needs torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from poicore import threads
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.metrics import NO_POI, metrics_of
from poicore.models.contract import Model
from poicore.models.registry import model_class
from poicore.training import devices
from poicore.training.checkpoint import tensor_bytes
from poicore.training.progress import Listener
from poicore.training.trainer import Trainer, new_model
from poicore.workspace.records import Request, RunRecord
from poicore.workspace.results import WEIGHTS_FILE, write_results
from poicore.workspace.run import Run, differing_in_training, trained_model
from poicore.workspace.store import Store


def _require_scoring_settings(kind: type[Model], settings: Mapping[str, Any]) -> None:
    if fixed := [key for key in settings if key not in kind.scoring_settings]:
        raise PoicoreError(
            f"{kind.title or kind.__name__} cannot change {', '.join(fixed)} without retraining. The settings that it "
            f"can change are: {', '.join(kind.scoring_settings) or 'none'}."
        )


def make_request(
    split: Split,
    model: str,
    settings: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seed: int = 0,
    device: str = "auto",
    scoring: Mapping[str, Any] | None = None,
) -> Request:
    """Check everything that can be checked before training starts. `scoring` settings hold once it is over."""
    kind = model_class(model)
    _require_scoring_settings(kind, scoring or {})
    settings = {**kind.defaults_under(split.protocol, preset), **(settings or {})}
    in_training = kind.configure(settings, preset).model_dump(mode="json")
    in_scoring = kind.configure({**settings, **(scoring or {})}, preset).model_dump(mode="json")
    devices.settle_device(device, tries=False)
    split.require_targets()
    if not 0 <= seed < 2**63:
        raise PoicoreError(f"The seed is {seed}. Use a whole number from 0 up.")
    return Request(
        dataset=split.dataset.name,
        dataset_id=split.dataset.id,
        split=split.id,
        protocol=split.protocol.model_dump(),
        model=model,
        title=f"Modified {kind.title}" if kind.variant_of(in_scoring) == kind.title else kind.title or model,
        settings=in_scoring,
        trained_with={key: value for key, value in in_training.items() if value != in_scoring[key]},
        preset=preset,
        seed=seed,
        device=device,
    )


def train(store: Store, request: Request, split: Split, listener: Listener | None, checkpoint: Path | None) -> Run:
    kind = model_class(request.model)
    with devices.memory_advice(), threads.sharing_cores():
        model = new_model(kind, kind.configure(request.settings | (request.trained_with or {})), split, request.seed)
        trainer = Trainer(model, split, devices.choose_device(request.device), listener)
        trainer.fit(request.seed, checkpoint)
        seconds = sum(epoch["seconds"] for epoch in trainer.curves)
        training = {
            "epochs": len(trainer.curves),
            "best_epoch": trainer.best_epoch,
            "curves": trainer.curves,
            "train_seconds": seconds,
            "train_targets_per_s": len(trainer.curves) * len(trainer.train) / seconds if seconds else None,
        }
        if request.trained_with:
            trainer = _scorer(model, request, split, trainer.device, listener)
        return _score_and_store(store, request, split, trainer, training, [])


def evaluate(store: Store, run: Run, settings: Mapping[str, Any], device: str, listener: Listener | None) -> Run:
    trained, record = trained_model(run), run.record
    request = make_request(run.split, run.model, record.all_settings, record.preset, record.seed, device, settings)
    request = request.model_copy(update={"trained_with": differing_in_training(run, request.settings)})
    with devices.memory_advice(), threads.sharing_cores():
        training = record.model_dump(include={"epochs", "best_epoch", "curves", "train_seconds", "train_targets_per_s"})
        trainer = _scorer(trained, request, run.split, devices.choose_device(device), listener)
        return _score_and_store(store, request, run.split, trainer, training, [f"It has the weights of run {run.id}."])


def _scorer(trained: Model, request: Request, split: Split, device: torch.device, listener: Listener | None) -> Trainer:
    """A model's weights, under the request's settings."""
    model = new_model(type(trained), trained.configure(request.settings), split, request.seed)
    model.load_state_dict(trained.state_dict())
    return Trainer(model, split, device, listener)


def _score_and_store(
    store: Store, request: Request, split: Split, trainer: Trainer, training: dict[str, Any], notes: list[str]
) -> Run:
    model, scored = trainer.model, trainer.score()
    test, paper, defaults = (
        scored.test,
        model.paper,
        model.configure(model.defaults_under(split.protocol)).model_dump(mode="json"),
    )
    record = RunRecord(
        **request.model_dump(exclude={"device"}),
        **training,
        device=str(trainer.device),
        device_name=devices.device_name(trainer.device),
        changed_settings={key: value for key, value in request.settings.items() if value != defaults[key]},
        uses_target_time=model.uses_target_time,
        train_targets=split.statistics["train_targets"],
        validation_targets=len(trainer.validation),
        test_targets=len(trainer.test),
        metrics=metrics_of(test.ranks),
        validation_metrics=metrics_of(scored.validation.ranks) if scored.validation else {},
        measures=model.measures(test.details),
        rank_targets_per_s=len(trainer.test) / scored.rank_seconds,
        explanation=model.explanation_class.kind if model.explanation_class else None,
        departures=paper.departures(model.config.model_dump()) if paper else [],
        citation=paper.bibtex if paper else None,
        variant_of=model.variant_of(request.settings),
        notes=[*split.warnings(), *notes, *([paper.preset_note()] if paper and request.preset else [])],
    )

    def fill(folder: Path) -> None:
        top = np.where(test.top == NO_POI, NO_POI, split.candidates[test.top])
        write_results(folder, test.ranks, top, test.top_scores, test.details)
        (folder / WEIGHTS_FILE).write_bytes(tensor_bytes(model.state_dict()))

    store.add_run(record, split, fill)
    return Run(store, record)
