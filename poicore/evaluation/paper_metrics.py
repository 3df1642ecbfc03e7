"""Each test target's value in any metric, including the two kinds that a run's stored ranks cannot give.

DisenPOI's paper sets the ground truth against one POI that the user never visits. HMT-GRN's paper ranks only the POIs
that the user had not visited before the test set. For either, the model scores the test set once more.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from poicore import storage
from poicore.data.dataset import TEST
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.jobs.cache import CachedResult
from poicore.metrics import NEW, SAMPLED_METRICS, gain_of, title_of
from poicore.runs.run import Run
from poicore.workspace import Workspace

if TYPE_CHECKING:
    from torch import Tensor

    from poicore.models.batch import Batch
    from poicore.models.contract import Model

Measure = Callable[["Batch", "Tensor", "Tensor"], dict[str, "Tensor"]]
"""Maps a batch, its scores [N, POIs] and a mask of the same shape to values [N]."""


def _before_test(split: Split) -> np.ndarray:
    """Return the rows that come before their user's first check-in of the test set."""
    user, rows = split.dataset.user, split.rows
    held_out = rows[split.assignment.part[rows] == TEST]
    first = np.full(len(split.dataset.users), len(user))
    np.minimum.at(first, user[held_out], held_out)
    return rows[rows < first[user[rows]]]


def is_new(split: Split) -> np.ndarray:
    """Mark the test targets at a POI that their user had not visited before the test set."""
    pairs = split.dataset.user.astype(np.int64) * len(split.dataset.pois) + split.dataset.poi
    return ~np.isin(pairs[split.targets(TEST)], pairs[_before_test(split)])


def _measured(model: "Model", split: Split, targets: np.ndarray, visits: np.ndarray, measure: Measure) -> Any:
    """Score some targets, and measure each with a mask of the POIs that its user has among the rows `visits`."""
    import torch
    from scipy.sparse import csr_array

    from poicore.training.histories import Histories
    from poicore.training.ranking import as_ranked

    data, histories = split.dataset, Histories(model.catalogue, split, torch.device("cpu"))
    poi = model.catalogue.numbers_of(data.poi_ids)[data.poi]
    visits = visits[histories.knows(visits)]
    visited = csr_array(
        (np.ones(len(visits), bool), (data.user[visits], poi[visits])), (len(data.users), model.catalogue.pois)
    )

    def assess(self: "Model", batch: "Batch") -> tuple["Tensor", dict[str, "Tensor"]]:
        mask = torch.from_numpy(visited[data.user[histories.rows[batch.host_targets]]].toarray())
        return (scores := self.score(batch)), measure(batch, as_ranked(scores, batch), mask)

    # As a subclass, it scores every POI even if the model would use a shortlist.
    probe = copy.copy(model)
    probe.__class__ = type("Probe", (type(model),), {"assess": assess})
    return histories.rank(probe, targets).details


def _new_ranks(run: Run) -> dict[str, np.ndarray]:
    from poicore.models import layers
    from poicore.training.ranking import hide

    def measure(batch: "Batch", scores: "Tensor", visited: "Tensor") -> dict[str, "Tensor"]:
        return {"rank": layers.ranks_of(hide(scores, visited | scores.isneginf()), batch.target)}

    split, model, new = run.split, run.trained_model, is_new(run.split)
    ranks = np.full(len(new), np.nan)
    if new.any():
        model = model.with_settings(**model.new_poi_scoring)
        ranks[new] = _measured(model, split, split.targets(TEST)[new], _before_test(split), measure)["rank"]
    return {"rank": ranks}


def _pair_logits(run: Run) -> dict[str, np.ndarray]:
    """Return the logits [2, targets] of the ground truth and of the negative."""
    import torch

    from poicore.models import layers
    from poicore.training.trainer import validation_sample

    split, model = run.split, run.trained_model

    def measure(batch: "Batch", scores: "Tensor", visited: "Tensor") -> dict[str, "Tensor"]:
        visited = visited | scores.isneginf()
        pair = torch.stack([batch.target, batch.drawn_outside(visited)], 1)
        values = scores.gather(1, pair).double()
        if not model.scores_are_logits:
            values = -torch.stack([layers.ranks_of(scores, poi) for poi in pair.T], 1).double().log()
        return dict(zip(("truth", "negative"), values.masked_fill(visited.all(1)[:, None], torch.nan).T, strict=True))

    def logits(targets: np.ndarray) -> np.ndarray:
        found = _measured(model, split, targets, split.rows, measure)
        return np.stack([found["truth"], found["negative"]])

    test = logits(split.targets(TEST))
    if not model.scores_are_logits:
        from sklearn.linear_model import LogisticRegression

        # A model's scores need not be comparable between targets, but its ranks are.
        if not len(sample := validation_sample(model, split)):
            raise PoicoreError("AUC and log loss need a validation set to calibrate on. Choose another protocol.")
        known = (known := logits(sample))[:, np.isfinite(known[0])]
        fit = LogisticRegression().fit(known.reshape(-1, 1), np.repeat([1, 0], known.shape[1]))
        test = test * max(fit.coef_.item(), 1e-9) + fit.intercept_.item()
    return {"logits": test}


def compute(home: Path, run_id: str, report: Callable[[float], None], kind: str) -> bytes:
    return safetensors.numpy.save({"new": _new_ranks, "pairs": _pair_logits}[kind](Workspace(home).run(run_id)))


def _cached(run: Run, kind: str, metric: str) -> dict[str, np.ndarray]:
    task = CachedResult.of(run.store.home, "paper metrics", run.id, f"{kind}.safetensors", kind)
    if not task.done and (run.record.holds_source_model or run.why_only_stored()):
        cause = "It does not rank this split's POIs." if run.record.holds_source_model else run.why_only_stored()
        raise PoicoreError(
            f"{title_of(metric)} needs {run.record.title} to score again. {cause} Leave out one of them."
        )
    with storage.reading(f"The cached scores of run {run.id}", f"Remove {task.path}."):
        return safetensors.numpy.load_file(task.compute())


def target_values(run: Run, metric: str, targets: np.ndarray | slice) -> np.ndarray:
    """Return a metric for each of some test targets. It is NaN where the metric leaves a target out."""
    if metric.startswith(NEW):
        ranks = _cached(run, "new", metric)["rank"][targets]
        values = np.where(np.isnan(ranks), np.nan, gain_of(metric.removeprefix(NEW))(ranks))
    elif metric in SAMPLED_METRICS:
        truth, negative = _cached(run, "pairs", metric)["logits"][:, targets]
        ordered = np.sort(negative[np.isfinite(negative)])
        # The mean share of all negatives that a ground truth outscores is the area under the ROC curve.
        below = (np.searchsorted(ordered, truth) + np.searchsorted(ordered, truth, "right")) / max(1, 2 * len(ordered))
        with np.errstate(invalid="ignore"):
            loss = (np.logaddexp(0, -truth) + np.logaddexp(0, negative)) / 2
        values = np.where(np.isnan(truth), np.nan, below if metric == "auc" else loss)
    else:
        return gain_of(metric)(run.ranks()[targets])
    if np.isnan(values).all():
        raise PoicoreError(
            f"{title_of(metric)} applies to no test target of {run.dataset.name}. Choose another metric."
        )
    return values
