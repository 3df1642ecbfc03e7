"""How far a run has come."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    seconds_left: float | None = None
    """If every epoch is needed. Early stopping can only shorten it."""
    curves: list[dict[str, float]] = field(default_factory=list)
    """For each finished epoch: epoch, loss, seconds and, with validation targets, validation_mrr."""

    def describe(self) -> str:
        if self.seconds_left is None:
            return self.stage
        minutes, seconds = divmod(round(self.seconds_left), 60)
        if minutes >= 60:
            left = "{} h {} min".format(*divmod(minutes, 60))
        else:
            left = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
        return f"{self.stage}, up to {left} left"


Listener = Callable[[Progress], None]
