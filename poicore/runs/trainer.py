"""The trainer that turns a request into a stored run."""

from functools import partial
from pathlib import Path

from poicore.data.dataset import TEST, TRAIN
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.models.code import fingerprint
from poicore.models.contract import Model
from poicore.models.vocabulary import Vocabulary
from poicore.runs.assessment import Assessment, targets_ranked
from poicore.runs.run import Run
from poicore.store.fitted_model import class_for, write_model
from poicore.store.records import Request, Training
from poicore.store.store import Store
from poicore.training import devices, leaks, memory
from poicore.training.progress import Listener, Reporter
from poicore.training.randomness import new_model
from poicore.training.ranking import Ranked
from poicore.training.trainer import Trainer


def training_record(trainer: Trainer, peak_memory_bytes: int | None = None) -> Training:
    seconds = sum(epoch["seconds"] for epoch in trainer.curves)
    return Training(
        epochs=len(trainer.curves),
        best_epoch=trainer.best_epoch,
        curves=trainer.curves,
        train_seconds=seconds + sum(trainer.pretraining_seconds),
        train_targets_per_s=len(trainer.curves) * len(trainer.targets) / seconds if seconds else None,
        peak_memory_bytes=peak_memory_bytes,
        optimiser=trainer.optimiser_name,
        has_schedule=trainer.has_schedule,
        pretraining_epochs=len(trainer.pretraining_seconds),
    )


def under_settings(trained: Model, request: Request) -> Model:
    """A model's weights, in a new model that has the request's hyperparameters."""
    model = new_model(type(trained), trained.configure(request.settings), trained.catalogue, request.seed)
    model.load_state_dict(trained.state_dict())
    return model


class RequestTrainer(Trainer):
    """A trainer that can become a run."""

    def __init__(self, request: Request, split: Split, listener: Listener | None = None) -> None:
        kind, catalogue = class_for(request), Vocabulary.of(split).catalogue
        if request.code and fingerprint(kind) != request.code:
            raise PoicoreError(f"The code of {request.title} has changed since this run was started. Train it again.")
        self.request = request
        self.reporter = Reporter(catalogue.pois, listener)
        with devices.memory_advice():
            settings = kind.configure(request.settings | (request.trained_with or {}))
            model = new_model(kind, settings, catalogue, request.seed)
            super().__init__(model, split, devices.choose_device(request.device), request.seed, self.reporter)
        self.reporter.expect(rank=targets_ranked(model, split))
        self._check_early()

    def _check_early(self) -> None:
        """Look for leaks before training, and after one epoch, by when a gate that starts shut has opened."""
        if self.request.code and len(self.curves) <= 1:
            leaks.refuse_leaks(self.model, self.split, self.device, [TRAIN])

    def train_epoch(self) -> dict[str, float]:
        point = super().train_epoch()
        self._check_early()
        return point

    def store_as_run(
        self, store: Store, request: Request, peak: memory.Peak | None = None, validation: Ranked | None = None
    ) -> Run:
        if not self.is_done:
            # It was stopped by hand, and its hyperparameters must give this run again.
            if self.has_schedule:
                self.notes.append(f"Training was stopped during a schedule for {request.settings['epochs']} epochs.")
            request = request.model_copy(update={"settings": request.settings | {"epochs": len(self.curves)}})
        split, device = self.split, self.device
        model = under_settings(self.model, request) if request.trained_with else self.model
        leaks.refuse_leaks(model, split, device, [TRAIN, TEST], leaks.SAMPLE if request.code else leaks.SMALL_SAMPLE)
        assessment = Assessment.of(model, split, device, self.reporter, validation=validation)
        training = training_record(self, peak() if peak else None)
        write = partial(write_model, request=request, model=model, vocabulary=Vocabulary.of(split))
        return assessment.store(store, request, training, [*split.warnings(), *self.notes], write)


def train(store: Store, request: Request, split: Split, listener: Listener, checkpoint: Path) -> Run:
    trainer = RequestTrainer(request, split, listener)
    with memory.peak_on(trainer.device) as peak:
        trainer.fit(checkpoint)
        # Only here can nobody have changed the model since its best epoch.
        return trainer.store_as_run(store, request, peak, None if request.trained_with else trainer.best_ranking)
