"""Ranking metrics. Each is a mean, over targets, of a function of the ground truth's rank."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from poicore.errors import PoicoreError

TOP_KEPT = 20
# The padding of a list of top POIs that is too short.
NO_POI = -1
# The groups of targets that metrics can be given for.
SLICE_NAMES = ("revisit", "history", "gap", "distance", "hour", "popularity", "category", "activity")
TableKind = Literal[
    "results", "datasets", "ablations", "efficiency", "revisits", "activity", "history", "tuning", "deviations"
]
Template = Literal["acm", "lncs"]
Spread = Literal["seeds", "interval", "none"]
Gain = Callable[[np.ndarray], np.ndarray]
# Each target has one ground truth, so acc, recall and hr are the same, as are mrr and map.
_CUT_METRICS = {"acc": "Acc", "recall": "Recall", "hr": "HR", "precision": "Precision"}
_CUT_METRICS |= {"ndcg": "NDCG", "mrr": "MRR", "map": "MAP"}
SAMPLED_METRICS = {"auc": "AUC", "logloss": "Log loss"}
NEW = "new-"
"""Before a ranking metric, this restricts it to the POIs that the user had not visited before the test set."""


def direction_of(name: str) -> int:
    """Return 1 if a higher value is better, and -1 if a lower one is."""
    return -1 if name == "logloss" else 1


def depth_of(name: str) -> float:
    """Return how long a list of top POIs must be for a metric to be exact."""
    return int(name.partition("@")[2] or 0) or np.inf


def gain_of(name: str) -> Gain:
    """Return a metric's function of the rank. A miss with an unknown rank has an infinite one, which gives 0."""
    kind, depth = name.partition("@")[0], depth_of(name)
    if kind in ("mrr", "map"):
        return lambda ranks: (ranks <= depth) * (1.0 / ranks)
    if kind == "ndcg":
        return lambda ranks: (ranks <= depth) / np.log2(ranks + 1.0)
    return lambda ranks: (ranks <= depth) / (depth if kind == "precision" else 1.0)


def title_of(name: str) -> str:
    if name.startswith(NEW):
        return f"New {title_of(name.removeprefix(NEW))}"
    kind, at, k = name.partition("@")
    return (_CUT_METRICS | SAMPLED_METRICS).get(kind, kind.upper()) + at + k


# The metrics that every run stores.
GAINS = {name: gain_of(name) for name in ("acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10", "mrr")}
TITLES = {name: title_of(name) for name in GAINS}


def checked_metrics(names: str | Iterable[str]) -> tuple[str, ...]:
    """Validate the names of metrics at any k. One string may hold several, separated by commas."""
    typed = ",".join([names] if isinstance(names, str) else names).replace(" ", "").lower()
    found = tuple(dict.fromkeys(filter(None, typed.split(","))))
    for name in found:
        if not re.fullmatch(rf"auc|logloss|({NEW})?(mrr|({'|'.join(_CUT_METRICS)})@[1-9][0-9]{{0,8}})", name):
            known = ", ".join(f"{kind}@K" for kind in _CUT_METRICS)
            raise PoicoreError(
                f"There is no metric called {name!r}. Choose mrr, or {known}, with K from 1 up; any of these after "
                f"{NEW}; or auc or logloss."
            )
    return found


def checked_metric(name: str) -> str:
    if name.lower() not in GAINS:
        raise PoicoreError(f"There is no metric called {name!r}. Choose from: {', '.join(GAINS)}.")
    return name.lower()


def metric_text(value: float, is_lower_bound: bool, digits: int = 4) -> str:
    return f"{'≥' if is_lower_bound else ''}{value:.{digits}f}"


def metrics_of(ranks: np.ndarray) -> dict[str, float]:
    return {name: float(gain(ranks).mean()) for name, gain in GAINS.items()} if len(ranks) else {}
