"""Figures, read back from their files."""

import base64
import http.server
import io
import itertools
import json
import re
import threading
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
from fontTools.ttLib import TTFont
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from PIL import Image
from pypdf import PdfReader

from poicore import PoicoreError, case_figure, compare
from poicore.evaluation import slices
from poicore.figures import charts, coastline, fonts, palette, pins
from poicore.figures.canvas import pdf_picture
from poicore.figures.case_figure import write_bundle
from poicore.figures.recipe import make_recipe, read_recipe
from poicore.workspace.store import Store
from tests.browser import free_port
from tests.conftest import unavailable
from tests.making import AWKWARD_NAMES, LEARNED, PAPERS, compiled_latex, scattered, table_of

PLAIN = {"background": "pois", "perplexity": 5}


def pdf_of(figure):
    figure.savefig(file := io.BytesIO(), format="pdf")
    return PdfReader(file).pages[0]


def assert_legible(figure):
    """Every text is 7 pt or more, inside the figure, and clear of every other."""
    drawn, draw = [], Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn.append((text.get_text(), text.get_fontsize(), text.get_window_extent(renderer).frozen()))
        return draw(text, renderer)

    with figure.styled(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(figure).draw()
    assert min(size for _, size, _ in drawn) >= 7
    page = figure.bbox.padded(1.5)
    assert [words for words, _, box in drawn if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [
        (a[0], b[0]) for a, b in itertools.combinations(drawn, 2) if a[2].padded(-1).overlaps(b[2].padded(-1))
    ] == []


@pytest.mark.parametrize(
    ("size", "inches"), [("acm-page", 7.006), ("acm-column", 3.337), ("ieee-page", 7.16), ("ieee-column", 3.5)]
)
@pytest.mark.filterwarnings("ignore:At .* in, the figure is taller")
def test_a_pdf_has_its_exact_width_truetype_fonts_and_no_bitmap(runs, size, inches):
    figure = case_figure([runs[name] for name in LEARNED], "u03", size=size, panels="map,timeline,views,ranks", **PLAIN)
    page = pdf_of(figure)
    assert float(page.mediabox.width) == pytest.approx(inches * 72, abs=0.01)
    assert not page.images
    for font in page["/Resources"]["/Font"].values():
        assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]
    assert re.findall(r"\(([a-z])\) ", page.extract_text()) == list("abcdefgh")
    assert_legible(figure)


@pytest.mark.parametrize(
    ("user", "step", "options"),
    [("u01", 1, {}), ("u05", 40, {"visits": 12, "k": 6}), ("u09", None, {"anonymous": True})],
)
def test_other_cases_are_legible_too(runs, user, step, options):
    assert_legible(case_figure([runs[name] for name in PAPERS], user, step, **options, **PLAIN))


def test_awkward_names_are_intact_in_pdf_svg_and_latex(awkward, tmp_path, pdflatex):
    if fonts.families_for(AWKWARD_NAMES)[1]:
        unavailable("no installed font has Japanese")
    recipe = make_recipe(runs=[run.id for run in awkward.runs()[:2]], user="A$_$B", k=6, **PLAIN)
    for name in ("a_b.svg", "a_b.pdf"):
        assert write_bundle(awkward, recipe, tmp_path / name)[1] == []
    printed, svg = (
        PdfReader(tmp_path / "a_b.pdf").pages[0].extract_text(),
        (tmp_path / "a_b.svg").read_text(encoding="utf-8"),
    )
    drawn = " ".join(ElementTree.fromstring(svg).itertext())
    assert [name for name in AWKWARD_NAMES if name not in printed or name not in drawn] == []
    embedded = [TTFont(io.BytesIO(base64.b64decode(data))) for data in re.findall(r"font/ttf;base64,([^)]+)", svg)]
    assert any(ord("東") in font.getBestCmap() and "glyf" in font for font in embedded)
    # pdfLaTeX itself has no Japanese.
    snippet = (tmp_path / "a_b.tex").read_text(encoding="utf-8").replace("東京駅", "Tokyo")
    assert "UserA$_$Batstep" in compiled_latex(pdflatex, snippet, tmp_path)


def test_a_missing_font_is_named(awkward, monkeypatch):
    monkeypatch.setattr(fonts, "_installed", list)
    with pytest.warns(UserWarning, match="京.*Install"):
        case_figure(awkward.runs()[0], "<b>", k=6, **PLAIN)


def test_a_png_has_300_dpi_or_more_and_a_recipe_draws_the_same_again(trained, runs, tmp_path):
    recipe = make_recipe(runs=[runs["stan"].id], user="u03", leave_out=[5], size="ieee-column", **PLAIN)
    write_bundle(trained, recipe, tmp_path / "first.png")
    picture = Image.open(tmp_path / "first.png")
    assert picture.info["dpi"][0] >= 300
    assert picture.width == round(3.5 * picture.info["dpi"][0])
    write_bundle(trained, make_recipe(**read_recipe(tmp_path / "first.recipe.json")), tmp_path / "again.png")
    assert (tmp_path / "again.png").read_bytes() == (tmp_path / "first.png").read_bytes()
    assert "edited" in (tmp_path / "first.tex").read_text(encoding="utf-8")


def test_an_anonymous_figure_holds_no_id_date_or_home(trained, runs, tmp_path):
    visits = runs["stan"].dataset.checkins.query("user == 'u03'")
    home = visits[visits["category"] == "Home"].iloc[0]
    for anonymous in (False, True):
        write_bundle(
            trained,
            make_recipe(runs=[runs[name].id for name in PAPERS], user="u03", anonymous=anonymous, **PLAIN),
            tmp_path / "case.pdf",
        )
        shared = (
            PdfReader(tmp_path / "case.pdf").pages[0].extract_text()
            + (tmp_path / "case.tex").read_text()
            + (tmp_path / "case.data.json").read_text()
        )
        secrets = ("u03", home["name"], home["poi"], str(home["lat"]), "2024-0")
        assert [secret in shared for secret in secrets] == [not anonymous] * 5


def test_a_far_off_visit_stands_at_the_edge(workspace):
    places = scattered(7, spread=0.01)
    places.loc[6, ["lat", "lon"]] = (51.5, -0.1)
    run = workspace.train(workspace.import_checkins(table_of([[0, 1, 2, 3, 6, 4, 5, 0]] * 3, places), "trip"), "markov")
    printed = pdf_of(case_figure(run, "u0000", **PLAIN)).extract_text()
    assert re.search(r"5,5\d\d km", printed)
    assert "500 m" in printed


def test_pins_never_cover_each_other():
    rng = np.random.default_rng(0)
    anchors, sizes = rng.normal([30, 20], 2, (25, 2)), np.column_stack([rng.uniform(2, 9, 25), np.full(25, 2.5)])
    spots = pins.place(anchors, sizes, (60, 40))
    boxes = shapely.box(*(spots - sizes / 2).T, *(spots + sizes / 2).T)
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
    assert shapely.box(0, 0, 60, 40).contains(shapely.union_all(boxes))


def test_runs_differ_in_shape_so_that_they_read_in_greyscale():
    marks = palette.marks_for(["stan", "stan", "mine", "automtn", "hmt-grn", "disenpoi"])
    assert len({mark.shape for mark in marks} | {palette.HISTORY.shape, palette.TRUTH.shape}) == 8


def colour_share(figure, colour):
    return (
        np.abs(np.array(pdf_picture(figure.as_bytes("pdf"), 60).convert("RGB")).astype(int) - colour).max(axis=2) < 6
    ).mean()


def test_tiles_are_credited_cached_and_asked_for_by_name(runs):
    asked = []

    class Tiles(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.headers["User-Agent"])
            self.send_response(200)
            self.end_headers()
            Image.new("RGB", (256, 256), (0, 255, 0)).save(self.wfile, "png")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {
            "background": "tiles",
            "tile_url": f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png",
            "tile_credit": "© Test tiles",
        }
        figure = case_figure(runs["markov"], "u03", **options)
        server.shutdown()
    assert 0 < len(asked) <= 30
    assert asked[0].startswith("poicore/")
    assert colour_share(figure, (99, 251, 97)) > 0.35
    page = pdf_of(case_figure(runs["markov"], "u03", **options))
    assert len(page.images) == 1
    assert "© Test tiles" in page.extract_text()


def test_without_tiles_the_figure_is_still_made_and_says_so(runs, no_coastline, monkeypatch):
    monkeypatch.setenv("POICORE_TILE_URL", f"http://127.0.0.1:{free_port()}/{{z}}/{{x}}/{{y}}.png")
    with pytest.warns(UserWarning, match="tiles could not be had"):
        assert not pdf_of(case_figure(runs["markov"], "u03", background="tiles")).images


def test_a_boundary_file_is_drawn(runs, tmp_path):
    middle = runs["markov"].predict("u03").case.history["lon"].tail(8).median()
    (tmp_path / "half.geojson").write_text(json.dumps(shapely.box(-75, 40, middle, 42).__geo_interface__))
    figure = case_figure(runs["markov"], "u03", boundary=tmp_path / "half.geojson")
    assert min(colour_share(figure, (247, 246, 242)), colour_share(figure, (233, 236, 239))) > 0.05
    (tmp_path / "half.geojson").write_text("{")
    with pytest.raises(PoicoreError, match="boundary file is damaged"):
        case_figure(runs["markov"], "u03", boundary=tmp_path / "half.geojson")


def test_the_coastline_parts_manhattan_from_new_jersey(trained, runs):
    if not coastline.is_installed():
        unavailable("the coastline extra is not installed")
    task = coastline.coastline_task(Store(trained.home), runs["stan"].dataset)
    land = shapely.GeometryCollection(coastline.land_in(task, (-74.1, 40.6, -73.8, 40.9), 1e-4, wait=True))
    manhattan, hudson, hoboken = (shapely.Point(lon, 40.745) for lon in (-73.99, -74.017, -74.035))
    assert [land.intersects(point) for point in (manhattan, hudson, hoboken)] == [True, False, True]
    assert "OpenStreetMap" in pdf_of(case_figure(runs["stan"], "u03")).extract_text()


@pytest.mark.parametrize("size", ["acm-column", "ieee-page"])
def test_comparison_charts_print_at_the_same_sizes(trained, size):
    comparison = compare(trained, "city")
    marks = palette.marks_for([row.record.model for row in comparison.rows])
    tables = (
        slices.sliced(comparison.split, comparison.rows, "Time gap", "mrr")[0],
        slices.miss_distances(comparison.rows),
    )
    for figure in (
        charts.interval_chart(comparison, "mrr", size),
        *(charts.series_chart(table, marks, size, "x", "y") for table in tables),
    ):
        assert float(pdf_of(figure).mediabox.width) == pytest.approx(
            {"acm-column": 3.337, "ieee-page": 7.16}[size] * 72
        )
        assert_legible(figure)


def test_many_groups_keep_their_names_in_a_narrow_chart():
    names = [f"Coffee Shop {number}" for number in range(11)]
    table = pd.DataFrame({"STAN": np.linspace(0.2, 0.6, 11)}, [f"{name}\nn = 1,043" for name in names])
    figure = charts.series_chart(table, palette.marks_for(["stan"]), "acm-column", "Category", "MRR")
    assert [name for name in names if name not in pdf_of(figure).extract_text()] == []
    assert_legible(figure)
