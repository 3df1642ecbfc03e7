"""Import and Explore, up to the size of SNAP's Gowalla: `python -m benchmarks.importing`."""

import json
import tempfile
from pathlib import Path

from benchmarks import generated
from benchmarks.common import command, print_header, print_machine, print_row, real_file, seconds, workspace_with
from benchmarks.pages import filter_time, opened
from poicore.figures import coastline


def main() -> None:
    print_machine()
    with workspace_with() as workspace, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        generated.write_tsmc_zip(folder / "tsmc.zip")
        generated.write_snap(generated.checkins(6_442_892, 107_092, 1_280_969, cities=60), folder / "snap.txt")
        start_up = min(command("list")[1] for _ in range(2))
        print(f"Start-up, as `poicore list`: {start_up:.1f} s\n")
        print_header(
            "file",
            "rows",
            "POIs",
            "import, past start-up",
            "peak memory",
            "opening Explore",
            "a filter",
            "objects on the map",
        )
        files = {
            "nyc file": [real_file("nyc")],
            "TSMC-shaped zip": [folder / "tsmc.zip", "--member", "NYC"],
            "SNAP-sized": [folder / "snap.txt"],
        }
        for label, arguments in files.items():
            result, taken, peak = command("import", *arguments, "--name", label)
            if coastline.is_installed():
                coastline.land_in(
                    coastline.coastline_task(workspace, workspace.dataset(label).id),
                    (0, 0, 1, 1),
                    1,
                    wait=True,
                )
            first = seconds(lambda label=label: opened("explore", dataset=label))
            deck = json.loads(opened("explore", dataset=label).get("deck_gl_json_chart")[0].proto.json)
            objects = sum(len(layer["data"]) for layer in deck["layers"])
            sizes = f"{result['rows_read']:,}", f"{result['pois']:,}"
            print_row(
                label,
                *sizes,
                f"{taken - start_up:.1f} s",
                f"{peak:.2f} GB",
                f"{first:.1f} s",
                filter_time(label),
                f"{objects:,}",
            )


if __name__ == "__main__":
    main()
