"""What a larger batch and bfloat16 are worth in training, on nyc: `python -m benchmarks.precision`."""

from benchmarks.common import PAPERS, print_header, print_machine, print_row, workspace_with
from poicore import Split
from poicore.training.devices import choose_device
from tests.making import fit

PRECISIONS = ("float32", "bfloat16")
SIZES = {
    "defaults": {},
    "`batch_size=2048`": {"batch_size": 2_048},
    "and `dim=1024`, `sampled_pois=0`": {"batch_size": 2_048, "dim": 1_024, "sampled_pois": 0},
}


def rates(split: Split, model: str, settings: dict) -> str:
    """Of the second epoch, since the first also loads kernels."""
    settings = {"epochs": 2, "validation_targets": 1, **settings}
    if model == "disenpoi":
        settings.pop("sampled_pois", None)  # It always samples.
    trainers = (fit(split, model, device=choose_device("auto"), precision=kind, **settings) for kind in PRECISIONS)
    return " / ".join(f"{len(trainer.train) / trainer.curves[1]['seconds']:,.0f}" for trainer in trainers)


if __name__ == "__main__":
    print_machine()
    print_header(f"targets/s in {' / '.join(PRECISIONS)}", *SIZES)
    with workspace_with("nyc") as workspace:
        nyc = workspace.split("nyc")
        for name in PAPERS:
            print_row(name, *(rates(nyc, name, size) for size in SIZES.values()))
