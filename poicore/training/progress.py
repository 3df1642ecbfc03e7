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


class Forecast:
    """An estimate of the time that training and ranking still need, from their cost per target so far."""

    def __init__(self, pois: int) -> None:
        self.left = {"train": 0, "rank": 0}
        self._pois = pois
        self._timed: dict[str, tuple[int, float]] = {}

    def count(self, work: str, targets: int, seconds: float) -> None:
        self.left[work] -= targets
        # The first batch also pays for planning many and for loading kernels, so it is not counted.
        done, spent = self._timed.get(work, (-targets, -seconds))
        self._timed[work] = (done + targets, spent + seconds)

    @property
    def cost(self) -> dict[str, float]:
        """The seconds per target, for each kind of work that has been timed."""
        return {work: spent / done for work, (done, spent) in self._timed.items() if done}

    def progress(self, stage: str, curves: list[dict[str, float]]) -> Progress:
        cost = self.cost
        spent = sum(spent for _, spent in self._timed.values())
        if spent < _ENOUGH_TO_JUDGE_S and not (curves and cost):
            return Progress(stage, 0.0, None, curves)
        # Until something has been ranked, ranking is taken to cost in proportion to the catalogue.
        cost.setdefault("rank", cost.get("train", 0.0) * max(1.0, self._pois / 1_000))
        left = sum(cost.get(work, 0.0) * count for work, count in self.left.items())
        return Progress(stage, spent / max(spent + left, 1e-9), left, curves)


Listener = Callable[[Progress], None]


class Reporter:
    """Times each batch for the forecast, and reports progress to a listener a few times a second."""

    def __init__(self, pois: int, listener: Listener | None = None) -> None:
        self.forecast = Forecast(pois)
        self.listener = listener
        self.curves: list[dict[str, float]] = []
        self._reported = time.perf_counter()

    def expect(self, train: int = 0, rank: int = 0) -> None:
        """Add to the targets that are still to be processed. The counts may be negative."""
        self.forecast.left["train"] += train
        self.forecast.left["rank"] += rank

    def counter(self, work: str, stage: str) -> Callable[[int], None]:
        """Start timing, and return a function to call with each batch's number of targets."""
        ticked = time.perf_counter()

        def count(targets: int) -> None:
            nonlocal ticked
            earlier, ticked = ticked, time.perf_counter()
            self.forecast.count(work, targets, ticked - earlier)
            if ticked - self._reported >= _REPORT_EVERY_S:
                self.report(stage)

        return count

    def report(self, stage: str) -> None:
        self._reported = time.perf_counter()
        if self.listener:
            self.listener(self.forecast.progress(stage, list(self.curves)))
