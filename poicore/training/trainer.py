"""The one training loop: seeded, stopped early on validation MRR, and resumable after any epoch."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from poicore.data.dataset import TEST, TRAIN, VALIDATION
from poicore.data.split import Split
from poicore.errors import Diverged, PoicoreError, Remedy
from poicore.metrics import metrics_of
from poicore.models import windows
from poicore.models.batch import Sequences
from poicore.models.catalogue import Catalogue
from poicore.models.config import VALIDATION_TARGETS, Config, TrainingConfig
from poicore.models.contract import Model
from poicore.training import devices
from poicore.training.checkpoint import Checkpoint
from poicore.training.progress import Forecast, Listener
from poicore.training.ranking import Ranked, rank_targets, scoring_windows

_REPORT_EVERY_S = 0.25
# Small data would otherwise get too few steps in an epoch for early stopping to judge it.
_FEWEST_STEPS = 40
_GRADIENT_NORM = 5.0


@dataclass(frozen=True)
class Scored:
    validation: Ranked | None
    test: Ranked
    rank_seconds: float


@contextmanager
def _seeded(device: torch.device, *seeds: int) -> Iterator[np.random.Generator]:
    """Randomness that depends on the seeds alone, and leaves the caller's as it was."""
    rng = np.random.default_rng(seeds)
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        # Not torch.manual_seed, which would also reseed every other GPU.
        seed = int(rng.integers(2**62))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield rng


def new_model(kind: type[Model], settings: Config, split: Split, seed: int) -> Model:
    """Made on the CPU, so that a seed gives the same first weights on every device."""
    with torch.device("cpu"), _seeded(torch.device("cpu"), seed):
        return kind(settings, Catalogue.of(split))


def _validation_sample(split: Split, size: int) -> np.ndarray:
    """Validation rows, or those of a fixed draw of users: a user's targets share windows, which is quicker."""
    rows = split.targets(VALIDATION)
    if not 0 < size < len(rows):
        return rows
    turn = np.random.default_rng(0).permutation(len(split.dataset.users))[split.dataset.user[rows]]
    return np.sort(rows[np.argsort(turn, kind="stable")[:size]])


class Trainer:
    def __init__(self, model: Model, split: Split, device: torch.device, listener: Listener | None = None) -> None:
        self.model, self.device, self.listener = model.to(device), device, listener
        devices.keep_freed_memory()
        self.sequences = Sequences.of(split, device)
        validation = _validation_sample(split, getattr(model.config, "validation_targets", VALIDATION_TARGETS))
        self.validation, self.test = (np.searchsorted(split.rows, rows) for rows in (validation, split.targets(TEST)))
        # Given parts may interleave in time, and a held-out check-in must not be even an input to training.
        rows = np.flatnonzero(split.assignment.part == TRAIN)
        self.training_sequences = Sequences.of(split, device, rows)
        has_history = self.training_sequences.host_first < np.arange(len(rows))
        self.train = np.flatnonzero((split.assignment.target[rows] == TRAIN) & has_history)
        self.curves: list[dict[str, float]] = []
        self._forecast = Forecast(self.sequences.pois)
        self._forecast.left["rank"] = len(self.validation) + len(self.test)
        self._ticked = self._reported = time.perf_counter()

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept: the last, if there is no validation target."""
        if not len(self.validation) or not self.curves:
            return len(self.curves)
        return int(np.argmax([epoch["validation_mrr"] for epoch in self.curves])) + 1

    def fit(self, seed: int, checkpoint: Path | None = None) -> None:
        settings = self.model.config
        parameters = list(self.model.parameters())
        if not isinstance(settings, TrainingConfig) or not parameters:
            return
        if not len(self.train):
            raise PoicoreError("No user has two training check-ins to learn from. Choose another protocol.")
        optimiser = torch.optim.AdamW(
            parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        average, best = [parameter.detach().clone() for parameter in parameters], self._weights()
        if checkpoint and checkpoint.exists():
            best = self._restore(Checkpoint.read(checkpoint), optimiser, average)
        epochs_left = settings.epochs - len(self.curves)
        self._forecast.left["train"] += epochs_left * len(self.train)
        self._forecast.left["rank"] += epochs_left * len(self.validation)

        while len(self.curves) < settings.epochs and len(self.curves) - self.best_epoch < settings.patience:
            epoch, started = len(self.curves), time.perf_counter()
            with _seeded(self.device, seed, epoch + 1) as rng:
                loss = self._epoch(settings, epoch, optimiser, average, rng)
            point = {"epoch": epoch + 1, "loss": loss, "seconds": time.perf_counter() - started}
            live = self._weights()
            if settings.averaging:
                torch._foreach_copy_([parameter.data for parameter in parameters], average)
            if len(self.validation):
                ranks = self._rank(self.validation, f"Validating epoch {epoch + 1}").ranks
                point["validation_mrr"] = metrics_of(ranks)["mrr"]
            self.curves.append(point)
            if self.best_epoch == len(self.curves):
                best = self._weights()
            self.model.load_state_dict(live)
            if checkpoint:
                groups = {"live": live, "best": best, "average": {str(n): value for n, value in enumerate(average)}}
                groups |= {f"adam {n}": state for n, state in optimiser.state_dict()["state"].items()}
                Checkpoint(groups, self.curves).write(checkpoint)
            self._report(f"Finished epoch {epoch + 1}")
        self.model.load_state_dict(best)
        self._forecast.left = {"train": 0, "rank": len(self.validation) + len(self.test)}

    def score(self) -> Scored:
        validation = self._rank(self.validation, "Ranking validation targets") if len(self.validation) else None
        started = time.perf_counter()
        test = self._rank(self.test, "Ranking test targets")
        return Scored(validation, test, time.perf_counter() - started)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.clone() for name, value in self.model.state_dict().items()}

    def _restore(self, saved: Checkpoint, optimiser: torch.optim.Optimizer, average: list[Tensor]) -> dict[str, Tensor]:
        self.curves = saved.curves
        self.model.load_state_dict(saved.tensors["live"])
        for number, value in enumerate(average):
            value.copy_(saved.tensors["average"][str(number)])
        state = {int(name.split()[1]): group for name, group in saved.tensors.items() if name.startswith("adam ")}
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
        return saved.tensors["best"]

    def _steps(self, settings: TrainingConfig, rng: np.random.Generator) -> list[list[windows.Window]]:
        """The windows of each of an epoch's steps."""
        sequences, size = self.training_sequences, max(1, min(settings.batch_size, len(self.train) // _FEWEST_STEPS))
        if self.model.one_target_a_pass:
            return windows.pack(scoring_windows(self.model, sequences, self.train), size * settings.window, rng, size)
        cut = windows.training_windows(sequences, self.train, settings.window, rng)
        visits_a_target = sum(map(len, cut)) / len(self.train) if sequences.new_places else 1
        return windows.pack(cut, round(size * visits_a_target), rng)

    def _epoch(
        self,
        settings: TrainingConfig,
        epoch: int,
        optimiser: torch.optim.Optimizer,
        average: list[Tensor],
        rng: np.random.Generator,
    ) -> float:
        groups = self._steps(settings, rng)
        parameters = list(self.model.train().parameters())
        total = torch.zeros((), device=self.device)
        self._ticked = time.perf_counter()
        for step, batch in enumerate(windows.batches(self.training_sequences, groups, settings.sampled_pois, rng)):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=settings.precision == "bfloat16"):
                loss = self.model.loss(batch, epoch)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, _GRADIENT_NORM, foreach=True)
            optimiser.step()
            if settings.averaging:
                # Early on the span is shorter, so that the average soon forgets the random first weights.
                span = min(settings.averaging * len(groups), (epoch * len(groups) + step) / 4)
                torch._foreach_lerp_(average, [parameter.data for parameter in parameters], 1 / max(1.0, span))
            total += loss.detach() * len(batch.real)
            self._tick("train", len(batch.real), f"Training epoch {epoch + 1} of {settings.epochs}")
        mean = float(total) / len(self.train)
        if not math.isfinite(mean) or mean > 1_000 * max([1.0, *(abs(point["loss"]) for point in self.curves[:1])]):
            raise Diverged(
                f"The loss diverged in epoch {epoch + 1} (it is {mean:.3g}). Lower learning_rate: for instance, ",
                Remedy("setting", "learning_rate", float(f"{min(settings.learning_rate / 10, 0.003):g}")),
                ".",
            )
        return mean

    def _rank(self, targets: np.ndarray, stage: str) -> Ranked:
        self._ticked = time.perf_counter()
        return rank_targets(self.model, self.sequences, targets, lambda count: self._tick("rank", count, stage))

    def _tick(self, work: str, targets: int, stage: str) -> None:
        now = time.perf_counter()
        self._forecast.count(work, targets, now - self._ticked)
        self._ticked = now
        if now - self._reported >= _REPORT_EVERY_S:
            self._report(stage)

    def _report(self, stage: str) -> None:
        self._reported = time.perf_counter()
        if self.listener:
            self.listener(self._forecast.progress(stage, list(self.curves)))
