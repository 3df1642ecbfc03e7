"""The training rate of wide models on nyc in float32 and bfloat16: `python -m benchmarks.precision`."""

from benchmarks.common import PAPERS, print_header, print_row, workspace_with
from poicore import Workspace

PRECISIONS = ("float32", "bfloat16")
WIDTHS = (256, 1_024)


def rate(workspace: Workspace, model: str, dim: int, precision: str) -> str:
    trainer = workspace.trainer("nyc", model, dim=dim, precision=precision, validation_targets=1)
    return f"{len(trainer.targets) / trainer.train_epoch()['seconds']:,.0f}"


if __name__ == "__main__":
    with workspace_with("nyc") as workspace:
        print_header(f"targets/s in {' / '.join(PRECISIONS)}" + "".join(f" | `dim={dim}`" for dim in WIDTHS))
        for name in PAPERS:
            print_row(name, *(" / ".join(rate(workspace, name, dim, each) for each in PRECISIONS) for dim in WIDTHS))
