"""The training loop: seeded, stopped early on validation MRR, and resumable after any epoch."""

import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from poicore.data.dataset import TRAIN, VALIDATION
from poicore.data.split import Split
from poicore.errors import Damaged, PoicoreError
from poicore.metrics import metrics_of
from poicore.models import windows
from poicore.models.batch import Batch, Sequences
from poicore.models.config import VALIDATION_TARGETS, TrainingConfig
from poicore.models.contract import Model
from poicore.training import devices, early_stopping, randomness
from poicore.training.checkpoint import Checkpoint
from poicore.training.histories import Histories
from poicore.training.optimiser import Optimiser
from poicore.training.progress import Reporter
from poicore.training.ranking import Ranked, scoring_windows

Weights = dict[str, Tensor]


def validation_sample(model: Model, split: Split) -> np.ndarray:
    """Sample the validation targets by user, since a user's targets share windows and so rank faster."""
    rows, size = split.targets(VALIDATION), getattr(model.config, "validation_targets", VALIDATION_TARGETS)
    if not 0 < size < len(rows):
        return rows
    turn = np.random.default_rng(0).permutation(len(split.dataset.users))[split.dataset.user[rows]]
    return np.sort(rows[np.argsort(turn, kind="stable")[:size]])


def training_steps(
    model: Model, sequences: Sequences, targets: np.ndarray, size: int, rng: np.random.Generator
) -> list[windows.Windows]:
    """Group the windows of one epoch into steps of about `size` targets."""
    window = model.config.window
    if model.one_target_a_pass:
        return windows.pack(scoring_windows(model, sequences, targets), size * window, rng, size)
    cut = windows.training_windows(sequences, targets, window, rng)
    visits_per_target = cut.lengths.sum() / len(targets) if sequences.new_places else 1
    return windows.pack(cut, round(size * visits_per_target), rng)


class Trainer:
    """Trains a model on a split's training set, and validates it after each epoch. It never ranks a test target.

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
        pretrains: bool = True,
    ) -> None:
        """If `only` maps parameters to masks, just the marked rows of those parameters are trained."""
        self.model = model.to(device)
        self.split = split
        self.device = device
        self._seed = seed
        self._reporter = reporter or Reporter(model.catalogue.pois)
        devices.keep_freed_memory()
        # Given sets may interleave in time, and a held-out check-in must not be even an input to training.
        rows = np.flatnonzero(split.assignment.part == TRAIN)
        self._sequences = Histories(model.catalogue, split, device, rows).sequences
        has_history = self._sequences.host_first < np.arange(len(rows))
        self.targets = np.flatnonzero((split.assignment.target[rows] == TRAIN) & has_history)
        self._validation = validation_sample(model, split)
        self._histories = Histories.up_to(self._validation, model.catalogue, split, device)
        self.best_ranking: Ranked | None = None
        """The validation sample's ranking in the best epoch, unless that was before an interruption."""
        self.notes: list[str] = []
        self._optimiser: Optimiser | None = None
        self._stage = model.pretraining_stage() if pretrains else None
        self.pretraining_seconds: list[float] = []
        """The duration of each finished epoch of pre-training."""
        self._rate = 1.0 if only is None else model.new_row_rate
        parameters = {name: each for name, each in model.named_parameters() if only is None or name in only}
        if isinstance(model.config, TrainingConfig) and parameters:
            if not len(self.targets):
                raise PoicoreError("No user has two training check-ins to learn from. Choose another protocol.")
            self._live = self._best = self._weights()
            if only is not None:
                for name, parameter in model.named_parameters():
                    parameter.requires_grad &= name in only
                for layer in model.modules():
                    if isinstance(layer, torch.nn.modules.batchnorm._NormBase):
                        layer.momentum = 0.0
            masks = [only[name].to(device) for name in parameters] if only else []
            self._optimiser = Optimiser(list(parameters.values()), model.config, model.make_optimiser(), masks)
            if self._stage:
                self._stage_optimiser = Optimiser(list(parameters.values()), model.config, self._stage.optimiser)

    @property
    def optimiser_name(self) -> str:
        return self._optimiser.name if self._optimiser else ""

    @property
    def has_schedule(self) -> bool:
        """Whether the learning rate has changed in the epochs so far."""
        return len({self.model.learning_rate_factor(part / 8) for part in range(8 * len(self.curves))}) > 1

    @property
    def _is_pretraining(self) -> bool:
        return bool(self._stage and len(self.pretraining_seconds) < self._stage.epochs)

    @property
    def validation_size(self) -> int:
        return len(self._validation)

    @property
    def curves(self) -> list[dict[str, float]]:
        """For each finished epoch: epoch, loss, seconds and, with validation targets, validation_mrr."""
        return self._reporter.curves

    @property
    def best_epoch(self) -> int:
        """The epoch, from 1, with the highest validation MRR."""
        return early_stopping.best_epoch(self.curves)

    @property
    def is_done(self) -> bool:
        """Whether the epochs or the patience have run out."""
        return self._optimiser is None or early_stopping.should_stop(self.curves, self.model.config)

    def train_epoch(self) -> dict[str, float]:
        """Train for one epoch, validate, and return the epoch's entry in `curves`."""
        if (optimiser := self._optimiser) is None:
            raise PoicoreError(f"{self.model.title} has no parameters to train. Test it as it is.")
        if self.is_done:
            # A run's hyperparameters must reproduce it.
            raise PoicoreError("The epochs or the patience have run out. To train longer, make a trainer with more.")
        while self._is_pretraining:
            self._pretrain_one_epoch()
        epoch = len(self.curves) + 1
        started = time.perf_counter()
        self.model.load_state_dict(self._live)
        with devices.memory_advice(), randomness.seeded(self.device, self._seed, epoch) as rng:
            loss = float(self._train_one_epoch(optimiser, rng)) / len(self.targets)
        early_stopping.refuse_divergence(loss, self.curves, self.model.config)
        point = {"epoch": epoch, "loss": loss, "seconds": time.perf_counter() - started}
        self._live = self._weights()
        optimiser.copy_average_to_model()
        ranked = self._validate(f"Validating epoch {epoch}")
        if metrics := metrics_of(ranked.ranks):
            point["validation_mrr"] = metrics["mrr"]
        self.curves.append(point)
        if self.best_epoch == epoch:
            self._best, self.best_ranking = self._weights(), ranked
        self.model.load_state_dict(self._best)
        return point

    def fit(self, checkpoint: Path | None = None) -> None:
        """Train until `is_done`. With a `checkpoint`, resume from that file, and rewrite it after each epoch."""
        if (optimiser := self._optimiser) is None:
            return
        if checkpoint and checkpoint.exists():
            try:
                self._restore(optimiser, Checkpoint.read(checkpoint))
            except Damaged as error:
                self.notes.append(f"{error}Training started again from the first epoch.")
                warnings.warn(self.notes[-1], stacklevel=2)
        self._expect_epochs(1)
        while not self.is_done:
            self._pretrain_one_epoch() if self._is_pretraining else self.train_epoch()
            if checkpoint:
                self._checkpoint(optimiser).write(checkpoint)
            done = f"epoch {len(self.curves)}" if self.curves else f"pre-training epoch {len(self.pretraining_seconds)}"
            self._reporter.report(f"Finished {done}")
        self._expect_epochs(-1)

    def validation_metrics(self) -> dict[str, float]:
        """Return the validation metrics of the best epoch so far."""
        return metrics_of(self._validate("Ranking validation targets").ranks)

    def _expect_epochs(self, sign: int) -> None:
        epochs = sign * max(0, self.model.config.epochs - len(self.curves))
        self._reporter.expect(epochs * len(self.targets), epochs * len(self._validation))

    def _weights(self) -> Weights:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def _checkpoint(self, optimiser: Optimiser) -> Checkpoint:
        state = (self._stage_optimiser if self._is_pretraining else optimiser).state()
        pretraining = {"seconds": torch.tensor(self.pretraining_seconds, device="cpu")}
        return Checkpoint({"live": self._live, "best": self._best, "pretraining": pretraining} | state, self.curves)

    def _restore(self, optimiser: Optimiser, saved: Checkpoint) -> None:
        self.curves[:] = saved.curves
        self._live, self._best = saved.tensors["live"], saved.tensors["best"]
        if self._stage:
            self.pretraining_seconds = saved.tensors["pretraining"]["seconds"].tolist()
        (self._stage_optimiser if self._is_pretraining else optimiser).restore(saved.tensors)
        self.model.load_state_dict(self._best)

    def _batches(self, rng: np.random.Generator) -> tuple[int, Iterator[Batch]]:
        """Return the number of steps in an epoch, and their batches."""
        settings = self.model.config
        size = max(1, min(settings.batch_size, len(self.targets) // settings.fewest_steps))
        steps = training_steps(self.model, self._sequences, self.targets, size, rng)
        return len(steps), windows.batches(self._sequences, steps, settings.sampled_pois, rng)

    def _pretrain_one_epoch(self) -> None:
        assert self._stage
        epoch, started = len(self.pretraining_seconds), time.perf_counter()
        factor = self._stage.learning_rate_factor(epoch)
        self.model.train()
        with devices.memory_advice(), randomness.seeded(self.device, self._seed, 0, epoch + 1) as rng:
            for loss in self._stage.losses(self._batches(rng)[1]):
                self._stage_optimiser.step(loss, factor)
                self._reporter.report_now_and_then(f"Pre-training epoch {epoch + 1} of {self._stage.epochs}")
        self._live = self._best = self._weights()
        self.pretraining_seconds.append(time.perf_counter() - started)

    def _train_one_epoch(self, optimiser: Optimiser, rng: np.random.Generator) -> Tensor:
        """Return the sum of the targets' losses over one epoch, without synchronising with the device."""
        settings = self.model.train().config
        epoch = len(self.curves)
        steps, batches = self._batches(rng)
        count = self._reporter.counter("train", f"Training epoch {epoch + 1} of {settings.epochs}")
        total = torch.zeros((), device=self.device)
        is_mixed = settings.precision == "bfloat16"
        for step, batch in enumerate(batches):
            with torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext():
                loss = self.model.loss(batch, epoch)
            optimiser.step(loss, self._rate * self.model.learning_rate_factor(epoch + step / steps))
            optimiser.update_average(epoch * steps + step, steps)
            total += loss.detach() * len(batch.real)
            count(len(batch.real))
        return total

    def _validate(self, stage: str) -> Ranked:
        count = self._reporter.counter("rank", stage)
        return self._histories.rank(self.model, self._validation, count)
