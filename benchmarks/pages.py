"""Server time of the pages and of a figure, on nyc: `python -m benchmarks.pages`."""

import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from streamlit.testing.v1 import AppTest

from benchmarks.common import (
    PAPERS,
    command,
    print_header,
    print_machine,
    print_row,
    real_file,
    seconds,
    workspace_with,
)
from poicore import Run, Split, Workspace, case_figure
from poicore.explain.tsne import embedding_of
from poicore.figures import coastline

HOME = Path(__file__).resolve().parents[1] / "dashboard" / "Home.py"
DORTMUND = [51.511, 7.462]
CASE_PAGES = ("predict", "attention", "lags", "beam", "embeddings", "repeats")


def opened(page: str, **link: str) -> AppTest:
    app = AppTest.from_file(HOME, default_timeout=900)
    app.query_params.update(link)
    return checked(app.switch_page(f"views/{page}.py").run())


def checked(app: AppTest) -> AppTest:
    if faults := [*app.exception, *app.error]:
        raise RuntimeError(faults[0].value)
    return app


def choose_user(app: AppTest, user: object) -> None:
    checked(next(box for box in app.selectbox if box.label == "User").set_value(str(user)).run())


def median_seconds(action: Callable[[object], object], values: Sequence[object]) -> str:
    return f"{statistics.median(seconds(lambda value=value: action(value)) for value in values):.2f} s"


def filter_time(dataset: str) -> str:
    app = opened("explore", dataset=dataset)

    def move(hour: object) -> None:
        checked(next(slider for slider in app.slider if slider.label == "Local hours").set_value((hour, 24)).run())

    return median_seconds(move, range(1, 6))


def prepared(workspace: Workspace, name: str | Split, **settings: object) -> list[Run]:
    """A run of each learned model, with what the pages keep already worked out."""
    have = {run.model: run for run in workspace.runs(name)}
    runs = [have.get(model) or workspace.train(name, model, **settings) for model in (*PAPERS, "revisit")]
    embedding_of(runs[3])
    if coastline.is_installed():
        coastline.land_in(coastline.coastline_task(workspace, runs[0].dataset.id), (0, 0, 1, 1), 1, wait=True)
    return runs


def streets_time(workspace: Workspace, path: Path) -> str:
    """Four models on the simulated city, shrunk and moved to where the test data has real tiles."""
    table = workspace.demo().checkins[["user", "poi", "lat", "lon", "time", "category"]]
    table[["lat", "lon"]] = (table[["lat", "lon"]] - table[["lat", "lon"]].median()) / 3 + DORTMUND
    runs = prepared(workspace, workspace.split(workspace.import_checkins(table, "moved")), epochs=1)[:4]
    tiles = real_file("nyc").with_name("tiles")
    return median_seconds(lambda user: case_figure(runs, str(user), streets=tiles).savefig(path), ["u01", "u02", "u03"])


def main() -> None:
    print_machine()
    with workspace_with("nyc") as workspace, tempfile.TemporaryDirectory() as folder:
        runs = prepared(workspace, "nyc", epochs=1)
        print_header("on nyc", "median")
        for page in CASE_PAGES:
            app = opened(page, dataset="nyc")
            change = median_seconds(lambda user, app=app: choose_user(app, user), range(100, 107))
            print_row(f"another case on {page}", change)
        print_row("a filter on Explore", filter_time("nyc"))
        predictions = runs[0].test_predictions()
        for number in range(len(workspace.runs("nyc")), 20):
            workspace.import_predictions("nyc", predictions, f"copy {number}")
        print_row("opening Compare with 20 runs", median_seconds(lambda _: opened("compare", dataset="nyc"), range(5)))
        drawing = median_seconds(
            lambda user: case_figure(runs[:4], str(user)).savefig(Path(folder) / "case.pdf"), range(100, 103)
        )
        print_row("a four-model figure, in a running program", drawing)
        print_row("the same with streets from disk", streets_time(workspace, Path(folder) / "case.pdf"))
        ids = [run.id for run in runs[:4]]
        whole = median_seconds(
            lambda user: command("figure", *ids, "--user", user, "-o", Path(folder) / "case.pdf"), range(100, 103)
        )
        print_row("the first as a whole `poicore figure`", whole)


if __name__ == "__main__":
    main()
