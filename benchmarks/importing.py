"""Import and Explore, up to the size of SNAP's Gowalla: `python -m benchmarks.importing`."""

import tempfile
from pathlib import Path

from benchmarks import generated
from benchmarks.common import command, median_seconds, print_header, print_row, real_file, seconds, workspace_with
from benchmarks.pages import checked, opened, prepare_coastline


def filter_time(dataset: str) -> str:
    app = opened("explore", dataset=dataset)

    def move(hour: object) -> None:
        checked(next(slider for slider in app.slider if slider.label == "Local hours").set_value((hour, 24)).run())

    return median_seconds(move, range(1, 6))


def main() -> None:
    with workspace_with() as workspace, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generated.write_tsmc_zip(folder / "tsmc.zip")
        generated.write_snap(generated.checkins(6_442_892, 107_092, 1_280_969, cities=60), folder / "snap.txt")
        start_up = min(command("list")[1] for _ in range(2))
        print(f"Start-up, as `poicore list`: {start_up:.1f} s")
        print_header("file | rows | POIs | import, after start-up | peak memory | opening Explore | a filter")
        files = {
            "nyc file": [real_file("nyc.csv.gz")],
            "TSMC-shaped zip": [folder / "tsmc.zip", "--member", "NYC"],
            "SNAP-sized": [folder / "snap.txt"],
        }
        for label, arguments in files.items():
            result, taken, peak = command("import", *arguments, "--name", label)
            prepare_coastline(workspace, workspace.dataset(label).id)
            first = seconds(lambda label=label: opened("explore", dataset=label))
            importing = f"{result['rows_read']:,}", f"{result['pois']:,}", f"{taken - start_up:.1f} s", f"{peak:.2f} GB"
            print_row(label, *importing, f"{first:.1f} s", filter_time(label))


if __name__ == "__main__":
    main()
