"""The progress of a run, and an estimate of the time left."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

_ENOUGH_TO_JUDGE_S = 1.0
_REPORT_EVERY_S = 0.25


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    seconds_left: float | None = None
    """The time left if every epoch is needed. Early stopping can only shorten it."""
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


class Reporter:
    """Reports progress to a listener a few times a second. The time left follows from the cost per target so far."""

    def __init__(self, pois: int, listener: Listener | None = None) -> None:
        self.listener = listener
        self.curves: list[dict[str, float]] = []
        self.left = {"train": 0, "rank": 0}
        self._pois = pois
        self._timed: dict[str, tuple[int, float]] = {}
        self._reported = time.perf_counter()

    def expect(self, train: int = 0, rank: int = 0) -> None:
        """Add to the targets that are still to be processed. The counts may be negative."""
        self.left["train"] += train
        self.left["rank"] += rank

    def counter(self, work: str, stage: str) -> Callable[[int], None]:
        """Start timing, and return a function to call with each batch's number of targets."""
        ticked = time.perf_counter()

        def count(targets: int) -> None:
            nonlocal ticked
            earlier, ticked = ticked, time.perf_counter()
            self.left[work] -= targets
            # The first batch also pays for planning many and for loading kernels, so it is not counted.
            done, spent = self._timed.get(work, (-targets, earlier - ticked))
            self._timed[work] = (done + targets, spent + (ticked - earlier))
            self.report_now_and_then(stage)

        return count

    def report_now_and_then(self, stage: str) -> None:
        if time.perf_counter() - self._reported >= _REPORT_EVERY_S:
            self.report(stage)

    def report(self, stage: str) -> None:
        self._reported = time.perf_counter()
        if self.listener:
            self.listener(Progress(stage, *self._forecast(), list(self.curves)))

    def _forecast(self) -> tuple[float, float | None]:
        """Return the fraction done, and the seconds left if enough has been timed."""
        cost = {work: spent / done for work, (done, spent) in self._timed.items() if done}
        spent = sum(spent for _, spent in self._timed.values())
        if spent < _ENOUGH_TO_JUDGE_S and not (self.curves and cost):
            return 0.0, None
        # Until something has been ranked, ranking is taken to cost in proportion to the catalogue.
        cost.setdefault("rank", cost.get("train", 0.0) * max(1.0, self._pois / 1_000))
        left = sum(cost.get(work, 0.0) * count for work, count in self.left.items())
        return spent / max(spent + left, 1e-9), left
