"""The preset `gpu` against the defaults, on nyc: `python -m benchmarks.presets [MODEL ...]`. It needs no GPU."""

import sys

from benchmarks.common import PAPERS, PLUS, print_header, print_row, workspace_with
from poicore.models.registry import LEARNED_BASELINES

if __name__ == "__main__":
    with workspace_with("nyc") as workspace:
        print_header("model | rate | epochs | validation MRR | the defaults' | test MRR | the defaults'")
        for model in sys.argv[1:] or (*PAPERS, *PLUS, "revisit", *LEARNED_BASELINES):
            large, usual = (workspace.grid("nyc", [model], preset=preset)[0].record for preset in ("gpu", None))
            metrics = (large.validation_metrics, usual.validation_metrics, large.metrics, usual.metrics)
            cells = (f"{each['mrr']:.3f}" for each in metrics)
            print_row(large.title, large.settings["learning_rate"], large.training.epochs, *cells)
