"""Server time of Compare and of a figure, on nyc: `python -m benchmarks.pages`."""

import tempfile
from pathlib import Path

from streamlit.testing.v1 import AppTest

from benchmarks.common import PAPERS, command, median_seconds, print_header, print_row, real_file, workspace_with
from poicore import Run, Split, Workspace, case_figure
from poicore.explain import tsne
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


def prepare_coastline(workspace: Workspace, dataset_id: str) -> None:
    if coastline.is_installed():
        coastline.land_in(coastline.coastline_task(workspace, dataset_id), (0, 0, 1, 1), 1, wait=True)


def prepared(workspace: Workspace, name: str | Split, **settings: object) -> list[Run]:
    """Return a run of each learned model, with the t-SNE and the coastline that the pages cache already computed."""
    have = {run.model: run for run in workspace.runs(name)}
    runs = [have.get(model) or workspace.train(name, model, **settings) for model in (*PAPERS, "revisit")]
    for of in (tsne.USERS, tsne.POIS):
        tsne.embedding_of(runs[3], of=of)
    prepare_coastline(workspace, runs[0].dataset.id)
    return runs


def streets_time(workspace: Workspace, path: Path) -> str:
    """Time a figure of four models on the simulated city, shrunk and moved to where the test data has tiles."""
    table = workspace.demo().checkins[["user", "poi", "lat", "lon", "time", "category"]]
    table[["lat", "lon"]] = (table[["lat", "lon"]] - table[["lat", "lon"]].median()) / 3 + DORTMUND
    runs = prepared(workspace, workspace.split(workspace.import_checkins(table, "moved")), epochs=1)[:4]
    tiles = real_file("tiles")
    return median_seconds(lambda user: case_figure(runs, str(user), streets=tiles).savefig(path), ["u02", "u03", "u04"])


def main() -> None:
    with workspace_with("nyc") as workspace, tempfile.TemporaryDirectory() as folder:
        runs = prepared(workspace, "nyc", epochs=1)
        print_header("on nyc | median")
        predictions = runs[0].test_predictions()
        for number in range(len(workspace.runs("nyc")), 20):
            workspace.import_predictions("nyc", predictions, f"copy {number}")
        print_row("opening Compare with 20 runs", median_seconds(lambda _: opened("compare", dataset="nyc"), range(5)))
        path = Path(folder) / "case.pdf"
        drawing = median_seconds(lambda user: case_figure(runs[:4], str(user)).savefig(path), range(100, 103))
        print_row("a four-model figure, in a running program", drawing)
        print_row("the same with streets from disk", streets_time(workspace, path))
        ids = [run.id for run in runs[:4]]
        whole = median_seconds(lambda user: command("figure", *ids, "--user", user, "-o", path), range(100, 103))
        print_row("the first as a whole `poicore figure`", whole)


if __name__ == "__main__":
    main()
