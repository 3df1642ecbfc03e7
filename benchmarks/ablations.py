"""Ablations of each mechanism and of each deviation from the paper: `python -m benchmarks.ablations [NAME ...]`."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import poicore
from benchmarks.common import print_header, print_row, workspace_with


@dataclass(frozen=True)
class Plan:
    model: str
    data: str
    changes: str
    """Changes from the defaults, one per row of the table. A plus joins several hyperparameters in one row."""
    seeds: int = 1
    protocol: poicore.Protocol = field(default_factory=poicore.Protocol)


_NEW_PLACES = poicore.Protocol(new_places=True)
# The slower models and the presets use the smaller data.
PLANS = {
    "stan": Plan("stan", "nyc", "self_attention=false time_intervals=false distance_intervals=false sampler=true "
        "matching=sum residual=false log_intervals=false recency_power=3 sampled_pois=0 averaging=0"),
    "stan-plus": Plan("stan-plus", "nyc", "self_attention=false time_intervals=false distance_intervals=false "
        "rhythm=false follow_attention=false pauses=false weekends=false"),
    "automtn": Plan("automtn", "nyc", "auto_correlation=false cross_modal=false category_loss=false residual=false "
        "lags_weight_visits=false"),
    "automtn-plus": Plan("automtn-plus", "nyc", "auto_correlation=false+cross_modal=false auto_correlation=false "
        "cross_modal=false category_loss=false fading=false cosine=false lag_factor=1"),
    "hmt-grn": Plan("hmt-grn", "calgary", "spatial_graph=false temporal_graph=false precisions=3,4,5,6 "
        "precisions=2,4,5,6 precisions=2,3,5,6 precisions=2,3,4,6 precisions=2,3,4,5 precisions= beam=0 beam=10 "
        "selectivity=false tied_head=false neighbours=32 averaging=0 dim=256 dropout=0.9 learning_rate=0.0001", 3),
    "disenpoi": Plan("disenpoi", "calgary", "geo_graph=false sequence_graph=false contrastive=false curriculum=false "
        "dot_product=false ranking_loss=false scaled_sums=false neighbours=32", 3),
    "new-places": Plan("nearest", "nyc", "model=popularity model=stan model=stan-plus model=automtn "
        "model=automtn-plus model=hmt-grn model=disenpoi model=revisit", protocol=_NEW_PLACES),
    "hmt-grn-new": Plan("hmt-grn", "nyc", "beam=0", protocol=_NEW_PLACES),
    "gowalla-new": Plan("nearest", "gowalla", "model=hmt-grn", protocol=poicore.Protocol("given", new_places=True)),
    "disenpoi-new": Plan("disenpoi", "nyc", "geo_graph=false", protocol=_NEW_PLACES),
    **{f"{model}-{data}": Plan(model, data, f"model={model}-plus", protocol=poicore.Protocol(protocol))
       for model in ("stan", "automtn") for data, protocol in (("calgary", "chronological"), ("gowalla", "given"))},
    **{f"{model}-preset": Plan(model, "calgary", "preset=paper")
       for model in ("stan", "automtn", "hmt-grn", "disenpoi")},
}  # fmt: skip


def report(workspace: poicore.Workspace, plan: Plan) -> None:
    split = workspace.split(plan.data, plan.protocol)

    def run_of(seed: int, model: str = plan.model, preset: str | None = None, **changes: Any) -> poicore.Run:
        """A grid trains only what is missing, so an interrupted benchmark resumes in a workspace that is kept."""
        scoring = {key: changes.pop(key) for key in changes.keys() & {"beam", "selectivity"}}
        (run,) = workspace.grid(split, {model: changes}, seeds=[seed], preset=preset)
        return workspace.evaluate(run, **scoring) if scoring else run

    defaults = [run_of(seed) for seed in range(plan.seeds)]
    variants = {"defaults": defaults}
    for change in plan.changes.split():
        settings = dict(each.split("=") for each in change.split("+"))
        variants[change] = [run_of(seed, **settings) for seed in range(plan.seeds)]
    comparison = poicore.compare(workspace, split)
    print(f"\n{plan.model} on {plan.data}, {split.protocol.label}, seeds 0 to {plan.seeds - 1}")
    print_header("change | validation MRR | test MRR | difference, 95% interval")
    for change, runs in variants.items():
        lead = comparison.paired_test(runs[0].id, defaults[0].id).loc["mrr"]
        validation = np.mean([run.record.validation_metrics["mrr"] for run in runs])
        interval = "" if runs is defaults else "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**lead)
        print_row(f"`{change}`", f"{validation:.3f}", f"{np.mean([run.metrics['mrr'] for run in runs]):.3f}", interval)


if __name__ == "__main__":
    with workspace_with("nyc", "calgary", "gowalla") as workspace:
        for name in sys.argv[1:] or PLANS:
            report(workspace, PLANS[name])
