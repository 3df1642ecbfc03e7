"""Ablations: a run against the same run, retrained without each mechanism."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from poicore.data.dataset import TEST
from poicore.data.protocols import Protocol
from poicore.data.split import Split
from poicore.errors import PoicoreError
from poicore.evaluation import statistics
from poicore.jobs.job import Job
from poicore.jobs.placement import Placement, Where
from poicore.jobs.runner import running
from poicore.jobs.submission import StoredRuns
from poicore.models.registry import ModelChoice, code_of
from poicore.runs.run import Run
from poicore.store.fitted_model import class_for
from poicore.store.records import Request
from poicore.training.progress import Listener
from poicore.workspace import Data, Workspace, workspace_of


@dataclass(frozen=True)
class Removal:
    """A run's request with one mechanism off."""

    without: str
    changes: dict[str, Any]
    request: Request


@dataclass(frozen=True)
class AblationRow:
    without: str
    changes: dict[str, Any]
    run: Run
    difference: float
    """Its test MRR minus the full model's."""
    interval: tuple[float, float]
    """The difference's 95% interval, from resampling users."""


@dataclass(frozen=True)
class Ablation:
    """A `run`, and `rows` of the same run retrained without each mechanism."""

    run: Run
    rows: list[AblationRow]
    missing: list[Removal]
    """What has not been trained yet."""

    @property
    def removable(self) -> list[str]:
        return [row.without for row in self.rows] + [each.without for each in self.missing]

    def run_without(self, mechanism: str) -> Run | None:
        return next((row.run for row in self.rows if row.without == mechanism), None)

    def queue(self, *without: str, jobs: int | None = None, on: Where = "local") -> list[Job[Any]]:
        """Train in the background the runs that are missing, or those of them `without` these mechanisms.

        `jobs` and `on` are as for `Workspace.grid`.
        """
        wanted = [each.request for each in self.missing if not without or each.without in without]
        return workspace_of(self.run).queue_requests(self.run.split, wanted, Placement.of(jobs, on))

    def to_dict(self) -> dict[str, Any]:
        """The JSON of `poicore ablate`."""
        rows = [
            {
                "without": row.without,
                "settings": row.changes,
                "run": row.run.id,
                "metrics": row.run.metrics,
                "validation_metrics": row.run.record.validation_metrics,
                "difference": row.difference,
                "interval": list(row.interval),
            }
            for row in self.rows
        ]
        about = self.run.record.model_dump(
            include={"dataset", "split", "model", "seed", "metrics", "validation_metrics"}
        )
        return {"run": self.run.id, **about, "rows": rows}


def removals(request: Request, split: Split) -> list[Removal]:
    """A removal for each mechanism that is on and that the model can do without."""
    from poicore.runs.requests import make_request

    kind, settings, earlier = class_for(request), request.settings, request.trained_with or {}
    named = {*kind.mechanisms.values(), *(key for changes in kind.ablations.values() for key in changes)}
    if unknown := named - settings.keys():
        raise PoicoreError(
            f"{request.title}'s mechanisms and ablations name {min(unknown)!r}, which is not a hyperparameter."
        )
    switches = {name: {key: type(settings[key])(0)} for name, key in kind.mechanisms.items() if settings[key]}
    found = []
    for without, changes in {**switches, **kind.ablations}.items():
        if all(settings[key] != value for key, value in changes.items()):
            scoring = {key: settings[key] for key in earlier if key not in changes}
            stated = {**settings, **earlier, **changes}
            try:
                kind.configure(stated)
            except PoicoreError:
                # It may be unable to run without a mechanism, as with the last of two branches.
                if without in switches:
                    continue
            other = make_request(
                split, request.model, stated, request.preset, request.seed, request.device, scoring, varied=changes
            )
            found.append(Removal(without, dict(changes), other))
    return found


def _row(full: Run, removal: Removal, run: Run) -> AblationRow:
    user = np.unique(full.dataset.user[full.split.targets(TEST)], return_inverse=True)[1]
    without, with_it = (statistics.Estimate.of(each.ranks()[None], user, ["mrr"]) for each in (run, full))
    change = without - with_it
    low, high = change.intervals()[:, 0].tolist()
    return AblationRow(removal.without, removal.changes, run, float(change.means[0]), (low, high))


def ablation_of(run: Run) -> Ablation:
    """A run's ablation, from the runs that are stored."""
    record = run.record
    if not record.is_trained_here or run.why_only_stored() or record.code not in (None, code_of(run.model)):
        # Retraining would say nothing of a model from other data, or from other code.
        return Ablation(run, [], [])
    stored, ablation = StoredRuns(run.store), Ablation(run, [], [])
    for removal in removals(record.model_copy(update={"device": "auto"}), run.split):
        if other := stored.find(removal.request):
            ablation.rows.append(_row(run, removal, other))
        else:
            ablation.missing.append(removal)
    return ablation


def ablate(
    workspace: Workspace,
    data: Data,
    model: ModelChoice,
    protocol: Protocol | str | None = None,
    *,
    seed: int = 0,
    device: str = "auto",
    preset: str | None = None,
    progress: Listener | None = None,
    jobs: int | None = None,
    on: Where = "local",
    settings: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Ablation:
    """Train a model in a `workspace`, and again without each mechanism in turn. Stored runs are not trained again.

    `data`, `model`, `protocol`, `seed`, `device`, `preset`, `progress`, `settings` and `keywords` are as for
    `Workspace.train`, and `jobs` and `on` as for `Workspace.grid`.
    """
    split, placement = workspace.split(data, protocol), Placement.of(jobs, on)
    with running(workspace.store, placement, [model], progress) as runner:
        from poicore.runs.requests import make_request

        full = make_request(
            split, model, {**(settings or {}), **keywords}, preset, seed, placement.checked_device(device)
        )
        if not (others := [removal.request for removal in removals(full, split)]):
            raise PoicoreError(f"{full.title} has no mechanism to remove. Choose a model that has one, such as stan.")
        runs = runner.finish([full, *others])
    ablation = ablation_of(runs[0]) if runs and runs[0].record.identity == full.identity else None
    runner.outcome.require_all(ablation)
    assert ablation
    return ablation
