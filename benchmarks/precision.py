"""What bfloat16 is worth in training wide models, on nyc: `python -m benchmarks.precision`."""

from benchmarks.common import PAPERS, print_header, print_machine, print_row, workspace_with
from poicore import Split
from poicore.training.devices import choose_device
from tests.making import fit

PRECISIONS = ("float32", "bfloat16")
WIDTHS = (256, 1_024)


def rates(split: Split, model: str, dim: int) -> str:
    settings = {"device": choose_device("auto"), "dim": dim, "epochs": 1, "validation_targets": 1}
    trainers = (fit(split, model, precision=kind, **settings) for kind in PRECISIONS)
    return " / ".join(f"{len(trainer.targets) / trainer.curves[0]['seconds']:,.0f}" for trainer in trainers)


if __name__ == "__main__":
    print_machine()
    print_header(f"targets/s in {' / '.join(PRECISIONS)}", *(f"`dim={dim}`" for dim in WIDTHS))
    with workspace_with("nyc") as workspace:
        nyc = workspace.split("nyc")
        for name in PAPERS:
            print_row(name, *(rates(nyc, name, dim) for dim in WIDTHS))
