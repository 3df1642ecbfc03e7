"""The one training loop: seeded, stopped early on validation MRR, and resumable after any epoch."""

import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from poicore.data.dataset import TRAIN, VALIDATION
from poicore.data.split import Split
from poicore.errors import Damaged, PoicoreError
from poicore.metrics import metrics_of
from poicore.models import windows
from poicore.models.batch import Sequences
from poicore.models.config import VALIDATION_TARGETS, TrainingConfig
from poicore.models.contract import Model
from poicore.training import devices, seeding, stopping
from poicore.training.averaging import WeightAverage
from poicore.training.checkpoint import Checkpoint
from poicore.training.histories import Histories
from poicore.training.optimiser import Optimiser
from poicore.training.progress import Reporter
from poicore.training.ranking import scoring_windows

Weights = dict[str, Tensor]


def validation_sample(model: Model, split: Split) -> np.ndarray:
    """Validation rows, or those of a fixed draw of users: a user's targets share windows, which is quicker."""
    rows, size = split.targets(VALIDATION), getattr(model.config, "validation_targets", VALIDATION_TARGETS)
    if not 0 < size < len(rows):
        return rows
    turn = np.random.default_rng(0).permutation(len(split.dataset.users))[split.dataset.user[rows]]
    return np.sort(rows[np.argsort(turn, kind="stable")[:size]])


def training_steps(
    model: Model, sequences: Sequences, targets: np.ndarray, size: int, rng: np.random.Generator
) -> list[windows.Windows]:
    """The windows of each step of a pass over the targets, about `size` to a step."""
    window = model.config.window
    if model.one_target_a_pass:
        return windows.pack(scoring_windows(model, sequences, targets), size * window, rng, size)
    cut = windows.training_windows(sequences, targets, window, rng)
    visits_a_target = cut.lengths.sum() / len(targets) if sequences.new_places else 1
    return windows.pack(cut, round(size * visits_a_target), rng)


@dataclass
class _Learning:
    """What one epoch hands to the next."""

    optimiser: Optimiser
    average: WeightAverage
    live: Weights
    best: Weights


class Trainer:
    """Fits a model to a split's training part, and judges it on the validation part. It never ranks a test target.

    Between epochs, `model` holds the weights of the best epoch so far.
    """

    def __init__(
        self,
        model: Model,
        split: Split,
        device: torch.device,
        seed: int = 0,
        reporter: Reporter | None = None,
        only: Weights | None = None,
    ) -> None:
        """With `only`, just the rows that it marks in these parameters are trained."""
        self.model, self.split, self.device, self._seed = model.to(device), split, device, seed
        self._reporter = reporter or Reporter(model.catalogue.pois)
        devices.keep_freed_memory()
        # Given parts may interleave in time, and a held-out check-in must not be even an input to training.
        rows = np.flatnonzero(split.assignment.part == TRAIN)
        self._sequences = Sequences.of(split, device, rows)
        has_history = self._sequences.host_first < np.arange(len(rows))
        self.targets = np.flatnonzero((split.assignment.target[rows] == TRAIN) & has_history)
        self._validation = validation_sample(model, split)
        self._histories = Histories.up_to(self._validation, model.catalogue, split, device)
        self.notes: list[str] = []
        self._learning: _Learning | None = None
        parameters = {name: each for name, each in model.named_parameters() if only is None or name in only}
        if isinstance(model.config, TrainingConfig) and parameters:
            if not len(self.targets):
                raise PoicoreError("No user has two training check-ins to learn from. Choose another protocol.")
            learned, first = list(parameters.values()), self._weights()
            settings = model.config
            if only is not None:
                settings = settings.model_copy(update={"learning_rate": settings.learning_rate * model.new_row_rate})
                for name, parameter in model.named_parameters():
                    parameter.requires_grad &= name in only
                for layer in model.modules():
                    if isinstance(layer, torch.nn.modules.batchnorm._NormBase):
                        layer.momentum = 0.0
            optimiser = Optimiser(learned, settings, [only[name].to(device) for name in parameters] if only else [])
            self._learning = _Learning(optimiser, WeightAverage(learned, model.config.averaging), first, first)

    @property
    def validation_size(self) -> int:
        return len(self._validation)

    @property
    def curves(self) -> list[dict[str, float]]:
        """For each finished epoch: epoch, loss, seconds and, with validation targets, validation_mrr."""
        return self._reporter.curves

    @property
    def best_epoch(self) -> int:
        """By validation MRR, from 1."""
        return stopping.best_epoch(self.curves)

    @property
    def is_done(self) -> bool:
        """Whether the epochs or the patience have run out."""
        return self._learning is None or stopping.should_stop(self.curves, self.model.config)

    def train_epoch(self) -> dict[str, float]:
        """One pass over the training targets, and then validation. Gives the epoch's point of the curves."""
        if (learning := self._learning) is None:
            raise PoicoreError(f"{self.model.title} learns nothing, so it has no epochs. Test it as it is.")
        if self.is_done:
            # A run's settings must give that run again.
            raise PoicoreError("Its epochs or its patience have run out. For more, make a trainer with higher ones.")
        epoch, started = len(self.curves) + 1, time.perf_counter()
        self.model.load_state_dict(learning.live)
        with devices.memory_advice(), seeding.seeded(self.device, self._seed, epoch) as rng:
            loss = float(self._descend(learning, rng)) / len(self.targets)
        stopping.refuse_divergence(loss, self.curves, self.model.config)
        point = {"epoch": epoch, "loss": loss, "seconds": time.perf_counter() - started}
        learning.live = self._weights()
        learning.average.copy_to_model()
        if metrics := self._validate(f"Validating epoch {epoch}"):
            point["validation_mrr"] = metrics["mrr"]
        self.curves.append(point)
        if self.best_epoch == epoch:
            learning.best = self._weights()
        self.model.load_state_dict(learning.best)
        return point

    def fit(self, checkpoint: Path | None = None) -> None:
        """Train until it is done. With a `checkpoint`, go on from that file, and renew it after each epoch."""
        if (learning := self._learning) is None:
            return
        if checkpoint and checkpoint.exists():
            try:
                self._restore(learning, Checkpoint.read(checkpoint))
            except Damaged as error:
                self.notes.append(f"{error}Training started again from the first epoch.")
                warnings.warn(self.notes[-1], stacklevel=2)
        self._expect_epochs(1)
        while not self.is_done:
            self.train_epoch()
            if checkpoint:
                weights = {"live": learning.live, "best": learning.best}
                Checkpoint(weights | learning.average.state() | learning.optimiser.state(), self.curves).write(
                    checkpoint
                )
            self._reporter.report(f"Finished epoch {len(self.curves)}")
        self._expect_epochs(-1)

    def validation_metrics(self) -> dict[str, float]:
        """Of the best epoch so far."""
        return self._validate("Ranking validation targets")

    def _expect_epochs(self, sign: int) -> None:
        epochs = sign * max(0, self.model.config.epochs - len(self.curves))
        self._reporter.expect(epochs * len(self.targets), epochs * len(self._validation))

    def _weights(self) -> Weights:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def _restore(self, learning: _Learning, saved: Checkpoint) -> None:
        self.curves[:] = saved.curves
        learning.live, learning.best = saved.tensors["live"], saved.tensors["best"]
        learning.average.restore(saved.tensors)
        learning.optimiser.restore(saved.tensors)
        self.model.load_state_dict(learning.best)

    def _descend(self, learning: _Learning, rng: np.random.Generator) -> Tensor:
        """The sum of the targets' losses over one pass. Nothing here waits for the device."""
        settings, epoch = self.model.train().config, len(self.curves)
        size = max(1, min(settings.batch_size, len(self.targets) // settings.fewest_steps))
        steps = training_steps(self.model, self._sequences, self.targets, size, rng)
        count = self._reporter.counter("train", f"Training epoch {epoch + 1} of {settings.epochs}")
        total = torch.zeros((), device=self.device)
        for step, batch in enumerate(windows.batches(self._sequences, steps, settings.sampled_pois, rng)):
            with (
                torch.autocast(self.device.type, torch.bfloat16) if settings.precision == "bfloat16" else nullcontext()
            ):
                loss = self.model.loss(batch, epoch)
            learning.optimiser.step(loss)
            learning.average.update(epoch * len(steps) + step, len(steps))
            total += loss.detach() * len(batch.real)
            count(len(batch.real))
        return total

    def _validate(self, stage: str) -> dict[str, float]:
        count = self._reporter.counter("rank", stage)
        return metrics_of(self._histories.rank(self.model, self._validation, count).ranks)
