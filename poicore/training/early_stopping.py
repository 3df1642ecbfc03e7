"""Early stopping: when training stops and which epoch it keeps, both judged from the training curves."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from poicore.errors import Diverged, Remedy
from poicore.models.config import TrainingConfig

Curves = Sequence[Mapping[str, float]]


def best_epoch(curves: Curves) -> int:
    """Return the epoch, from 1, with the highest validation MRR, or the last if there is no validation target."""
    if not curves or "validation_mrr" not in curves[0]:
        return len(curves)
    return int(np.argmax([epoch["validation_mrr"] for epoch in curves])) + 1


def should_stop(curves: Curves, settings: TrainingConfig) -> bool:
    return len(curves) >= settings.epochs or len(curves) - best_epoch(curves) >= settings.patience


def refuse_divergence(loss: float, curves: Curves, settings: TrainingConfig) -> None:
    """Raise `Diverged` if the `loss` of the newest epoch is not finite, or is far above that of the first."""
    if not math.isfinite(loss) or loss > 1_000 * max([1.0, *(abs(epoch["loss"]) for epoch in curves[:1])]):
        raise Diverged(
            f"The loss diverged in epoch {len(curves) + 1} (it is {loss:.3g}). Lower learning_rate: for instance, ",
            Remedy("setting", "learning_rate", float(f"{min(settings.learning_rate / 10, 0.003):g}")),
            ".",
        )
