"""Accuracy, speed and memory of each model with its defaults: `python -m benchmarks.models [WORD ...]`."""

import statistics
import sys

import numpy as np

from benchmarks.common import PAPERS, PLUS, command, print_header, print_row, seconds, workspace_with
from poicore import Run
from poicore.data.dataset import TEST
from poicore.training.ranking import rank_targets
from tests.literal import literal_scores
from tests.making import sequences_of

BASELINES = ("popularity", "visit-counts", "markov")
PLAN = [
    *(("nyc", "chronological", model) for model in (*PAPERS, *PLUS, "revisit", "revisit --set target_time=true")),
    *(("nyc", "chronological", model) for model in BASELINES),
    *(("stan-nyc", "leave-last", model) for model in ("stan", "stan --preset paper --epochs 8", *BASELINES[1:])),
    *(("gowalla", "given", model) for model in ("hmt-grn", *BASELINES[1:])),
]


def one_case(run: Run) -> tuple[float, float]:
    """Return the median milliseconds of a prediction, and how often it gives the rank that evaluation stored."""
    dataset, rows = run.dataset, run.split.targets(TEST)
    times, same = [], []
    _ = run.trained_model  # Loading is not timed.
    for number in np.random.default_rng(0).choice(len(rows), 100):
        case, found = (dataset.users[dataset.user[rows[number]]], dataset.step[rows[number]]), []
        times.append(seconds(lambda: found.append(run.predict(*case))))  # noqa: B023
        same.append(found[0].rank == run.ranks()[number])
    return 1000 * statistics.median(times), float(np.mean(same))


def speed_up(run: Run) -> float:
    """Compare ranking on the CPU with the paper's equations computed one prefix at a time, on 60 test targets."""
    model, sequences = run.trained_model, sequences_of(run.split)
    targets = np.searchsorted(run.split.rows, run.split.targets(TEST)[:60])
    literal_scores(run.model, model, sequences, targets[:1])
    slow = seconds(lambda: literal_scores(run.model, model, sequences, targets))
    return slow / min(seconds(lambda: rank_targets(model, sequences, targets)) for _ in range(2))


def main(wanted: list[str]) -> None:
    """Measure the rows that contain all of the `wanted` words."""
    speeds, measures = [], []
    with workspace_with("nyc", "stan-nyc", "gowalla") as workspace:
        print_header("data | model | Acc@1 | Acc@5 | Acc@10 | MRR | epochs | whole command | peak memory")
        for data, protocol, model in (entry for entry in PLAN if set(wanted) <= set(" ".join(entry).split())):
            result, taken, peak = command("train", data, "--protocol", *protocol.split(), "--model", *model.split())
            run = workspace.run(result["run"])
            label = result["title"] + (" †" if result["uses_target_time"] else "")
            label += ", preset" if run.record.preset else ""
            metrics = [f"{run.metrics[name]:.3f}" for name in ("acc@1", "acc@5", "acc@10", "mrr")]
            print_row(data, label, *metrics, result["epochs"] or "", f"{taken:.0f} s", f"{peak:.2f} GB")
            measures += [f"{label} on {data}: {name} {value:.3f}" for name, value in run.record.measures.items()]
            if run.record.preset:
                measures.append(f"{label} on {data}: trains {result['train_targets_per_s']:,.0f} targets/s")
            if data == "nyc" and result["epochs"]:
                rates = [f"{result[f'{work}_targets_per_s']:,.0f}" for work in ("train", "rank")]
                milliseconds, same = one_case(run)
                faster = f"{speed_up(run):.0f}×" if model in PAPERS + PLUS else ""
                speeds.append([label, result["device"], *rates, faster, f"{milliseconds:.0f} ms", f"{same:.0%}"])
    print_header("model | device | trains, targets/s | ranks, targets/s | speed-up | one case | same rank as stored")
    for row in speeds:
        print_row(*row)
    print("", *measures, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:])
