"""Ranking metrics. With one truth a target, each is a mean of a function of the truth's rank."""

from collections.abc import Callable

import numpy as np

from poicore.errors import PoicoreError

TOP_KEPT = 20
# What stands in a list of top POIs past its end.
NO_POI = -1
# The groups of targets that metrics can be given for.
SLICE_NAMES = ("revisit", "history", "gap", "distance", "hour", "popularity", "category")


def _within(k: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda ranks: (ranks <= k).astype(float)


# A miss with no known rank has an infinite one, and so gains nothing.
GAINS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    **{f"acc@{k}": _within(k) for k in (1, 5, 10, 20)},
    "ndcg@10": lambda ranks: (ranks <= 10) / np.log2(ranks + 1.0),
    "mrr": lambda ranks: 1.0 / ranks,
}
TITLES = {name: name.upper().replace("ACC", "Acc") for name in GAINS}
DEPTH = {name: int(name.partition("@")[2] or 0) or np.inf for name in GAINS}


def checked_metric(name: str) -> str:
    if name.lower() not in GAINS:
        raise PoicoreError(f"There is no metric called {name!r}. Choose from: {', '.join(GAINS)}.")
    return name.lower()


def metric_text(value: float, is_lower_bound: bool, digits: int = 4) -> str:
    return f"{'≥' if is_lower_bound else ''}{value:.{digits}f}"


def metrics_of(ranks: np.ndarray) -> dict[str, float]:
    return {name: float(gain(ranks).mean()) for name, gain in GAINS.items()} if len(ranks) else {}
