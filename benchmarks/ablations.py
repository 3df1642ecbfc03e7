"""What each mechanism and each departure is worth: `python -m benchmarks.ablations [MODEL ...]`."""

import sys

import numpy as np

import poicore
from benchmarks.common import print_header, print_row, workspace_with
from poicore.models.registry import model_class

# Model: its data, its seeds, and the changes from its defaults. The slower two use the smaller data.
STUDIES = {
    "stan": ("nyc", 1, "self_attention=false time_intervals=false distance_intervals=false sampler=true matching=sum "
             "residual=false log_intervals=false recency_power=3 sampled_pois=0 averaging=0"),
    "automtn": ("nyc", 1, "auto_correlation=false cross_modal=false category_loss=false residual=false "
                "lags_weight_visits=false"),
    "hmt-grn": ("calgary", 3, "spatial_graph=false temporal_graph=false precisions=3,4,5,6 precisions=2,4,5,6 "
                "precisions=2,3,5,6 precisions=2,3,4,6 precisions=2,3,4,5 precisions= beam=0 beam=10 selectivity=false "
                "tied_head=false neighbours=32 averaging=0 dim=256 dropout=0.9 learning_rate=0.0001"),
    "disenpoi": ("calgary", 3, "geo_graph=false sequence_graph=false contrastive=false curriculum=false "
                 "dot_product=false ranking_loss=false scaled_sums=false neighbours=32"),
}  # fmt: skip


def study(workspace: poicore.Workspace, model: str) -> None:
    data, seeds, changes = STUDIES[model]
    split = workspace.split(data)

    def run_of(seed: int = 0, preset: str | None = None, **changes: str) -> poicore.Run:
        """A study can be stopped and go on, in a workspace that is kept."""
        settings = model_class(model).configure(changes, preset).model_dump(mode="json")
        for run in workspace.runs(split):
            if (run.model, run.record.seed, run.record.settings) == (model, seed, settings):
                return run
        if changes.keys() & {"beam", "selectivity"}:
            return workspace.evaluate(run_of(seed), **changes)
        return workspace.train(split, model, seed=seed, preset=preset, **changes)

    defaults = [run_of(seed) for seed in range(seeds)]
    variants = {"defaults": defaults}
    for change in changes.split():
        key, value = change.split("=")
        variants[change] = [run_of(seed, **{key: value}) for seed in range(seeds)]
    # HMT-GRN's preset is 1,024 wide and wants a GPU, so its settings are tried one at a time above.
    if model != "hmt-grn":
        variants["--preset paper"] = [run_of(preset="paper")]
    comparison = poicore.compare(workspace, split)
    print(f"\n{model} on {data}, seeds 0 to {seeds - 1} (the preset: 0)\n")
    print_header("change", "validation MRR", "test MRR", "difference, 95% interval")
    for change, runs in variants.items():
        lead = comparison.paired_test(runs[0].id, defaults[0].id).loc["mrr"]
        validation = np.mean([run.record.validation_metrics["mrr"] for run in runs])
        interval = "" if runs is defaults else "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**lead)
        print_row(f"`{change}`", f"{validation:.3f}", f"{np.mean([run.metrics['mrr'] for run in runs]):.3f}", interval)


if __name__ == "__main__":
    with workspace_with("nyc", "calgary") as workspace:
        for name in sys.argv[1:] or STUDIES:
            study(workspace, name)
