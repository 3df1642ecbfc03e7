"""Figures, read back from their files."""

import base64
import io
import re
import unicodedata
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
from fontTools.ttLib import TTFont
from matplotlib.colors import to_rgb
from PIL import Image
from pypdf import PdfReader
from scipy.spatial.distance import pdist

from poicore import PoicoreError, case_figure, compare, text
from poicore.evaluation import slices
from poicore.evaluation.cell_map import CellMap
from poicore.figures import charts, fonts, palette, pins
from poicore.figures.case_figure import compose, write_bundle
from poicore.figures.recipe import make_recipe, read_recipe
from poicore.figures.sizes import SIZES
from poicore.models import registry
from tests.conftest import unavailable
from tests.making import AWKWARD_NAMES, LEARNED, PAPERS, compiled_latex, scattered, table_of
from tests.printed import PLAIN, assert_legible, assert_pins_are_clear, pdf_of, places_on_the_map


@pytest.mark.parametrize(
    ("size", "inches"),
    [
        ("acm-page", 7.006),
        ("acm-column", 3.337),
        ("ieee-page", 7.16),
        ("ieee-column", 3.5),
        ("lncs", 4.803),
        ("elsevier-column", 3.487),
    ],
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


def test_a_damaged_name_is_shown_with_a_question_mark_and_stored_as_it_was(workspace, tmp_path, pdflatex):
    table = table_of([[0, 1, 2] * 10] * 3, scattered(3)).assign(category="Caf\x1a\x1a")
    run = workspace.train(workspace.import_checkins(table, "town"), "automtn", epochs=1)
    assert run.dataset.categories.tolist() == ["Caf\ufffd"]
    assert list(run.explain("u0000").categories) == ["Caf?"]
    for anonymous in (False, True):
        recipe = make_recipe(runs=[run.id], user="u0000", anonymous=anonymous, **PLAIN)
        write_bundle(workspace, recipe, tmp_path / "a.pdf")
        printed = PdfReader(tmp_path / "a.pdf").pages[0].extract_text()
        assert set(re.findall("Caf.", printed)) == {"Caf?"}
    assert "Caf?" in compiled_latex(pdflatex, (tmp_path / "a.tex").read_text(encoding="utf-8"), tmp_path)


def test_latex_compiles_with_any_control_or_invisible_character(tmp_path, pdflatex):
    odd = [each for each in map(chr, range(0x10000)) if unicodedata.category(each) in ("Cc", "Cf", "Zs", "Zl", "Zp")]
    body = "\n\n".join(rf"\textbf{{{text.latex(f'a{each}{each}b')}}}" for each in [*odd, "\ufffd", "\uffff"])
    assert compiled_latex(pdflatex, body, tmp_path).count("b") == len(odd) + 2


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


@pytest.mark.parametrize("size", ["acm-column", "ieee-page"])
def test_comparison_charts_print_at_the_same_sizes(trained, size, no_coastline):
    comparison = compare(trained, "city")
    best, *_, worst = comparison.rows
    marks = palette.marks_for([row.record.model for row in comparison.rows])
    tables = (
        slices.metric_by_group(comparison.split, comparison.rows, "Time gap", "mrr")[0],
        slices.miss_distances(comparison.rows),
    )
    for figure in (
        charts.interval_chart(comparison, "mrr", size),
        *(charts.cell_chart(CellMap.of(comparison.split, best, "mrr", against), size) for against in (None, worst)),
        *(charts.series_chart(table, marks, size, "x", "y") for table in tables),
    ):
        assert float(pdf_of(figure).mediabox.width) == pytest.approx(
            {"acm-column": 3.337, "ieee-page": 7.16}[size] * 72
        )
        assert_legible(figure)


@pytest.mark.parametrize("size", ["acm-column", "acm-page", "lncs"])
def test_many_groups_of_many_models_fit_a_page(size):
    groups = [f"Coffee Shop {number}\nn = 1,043" for number in range(11)]
    table = pd.DataFrame({f"Model {number}": np.linspace(0.2, 0.6, 11) for number in range(12)}, groups)
    figure = charts.series_chart(table, palette.marks_for(list(table)), size, "Category", "MRR")
    assert float(pdf_of(figure).mediabox.height) < SIZES[size].room_above("MRR by category.")
    assert_legible(figure)


def test_a_chart_that_cannot_fit_a_page_says_so():
    table = pd.DataFrame({"STAN": np.linspace(0.2, 0.6, 60)}, [f"Group {number}" for number in range(60)])
    assert "taller than a page" in charts.series_chart(table, palette.marks_for(["stan"]), "lncs", "x", "y").notes[0]


def test_many_groups_keep_their_names_in_a_narrow_chart():
    names = [f"Coffee Shop {number}" for number in range(11)]
    table = pd.DataFrame({"STAN": np.linspace(0.2, 0.6, 11)}, [f"{name}\nn = 1,043" for name in names])
    figure = charts.series_chart(table, palette.marks_for(["stan"]), "acm-column", "Category", "MRR")
    assert [name for name in names if name not in pdf_of(figure).extract_text()] == []
    assert_legible(figure)


@pytest.mark.parametrize("index", [["a", "b", "c", "d"], np.geomspace(0.05, 20, 60)])
def test_markers_of_equal_values_do_not_hide_each_other(index):
    table = pd.DataFrame({f"Model {number}": np.linspace(0.1, 0.9, len(index)) for number in range(6)}, index)
    figure = charts.series_chart(table, palette.marks_for(list(table)), "acm-column", "x", "y")
    lines = [line for axes in figure.axes for line in axes.lines if line.get_markersize() == 5.5]
    marked = [line.get_markevery() or (0, 1) for line in lines]
    shown = [
        line.get_transform().transform(line.get_xydata()[first::step])
        for line, (first, step) in zip(lines, marked, strict=True)
    ]
    assert len(shown) == 6
    assert pdist(np.vstack(shown) * 72 / figure.dpi, "chebyshev").min() >= 5.5


def composed(runs, user="u03", **options):
    return compose(runs, make_recipe(runs=[run.id for run in runs], user=user, **PLAIN | options))


def printed(figure):
    return " ".join(pdf_of(figure).extract_text().split())


def test_a_truth_at_a_modest_rank_is_shown_past_the_top_k():
    ranking = pins.Ranking("A", palette.HISTORY, ["a", "b", "c"], truth_rank=5)
    assert ranking.ranked("t") == [(1, "a"), (2, "b"), (3, "c"), (5, "t")]
    assert len(replace(ranking, truth_rank=400).ranked("t")) == len(replace(ranking, truth_rank=2).ranked("b")) == 3


def test_a_heap_of_pins_with_a_far_truth_gets_an_inset(workspace):
    places = scattered(9, spread=0.003)
    places.loc[8, "lat"] += 0.3
    run = workspace.train(workspace.import_checkins(table_of([[*range(8)] * 2 + [8]] * 3, places), "heap"), "markov")
    made = composed([run], "u0000")
    assert len(made.plotted["panels"]["(a)"]["frames"]) == 2
    assert places_on_the_map(made, run.dataset.poi_ids) == set(run.dataset.poi_ids)
    drawn = [each.get_gid() for each in made.figure.findobj()]
    assert drawn.count("scale") == 2
    assert drawn.count("arrow") >= 4
    assert_pins_are_clear(made.figure)


def test_an_imported_run_has_a_colour_of_its_own():
    *known, imported = (np.array(to_rgb(mark.colour)) for mark in palette.marks_for([*PAPERS, "imported"]))
    assert min(np.linalg.norm(imported - colour) for colour in known) > 0.25


def test_namesakes_are_told_apart_and_long_names_are_whole(workspace):
    table = table_of([[0, 1, 2, 3] * 3] * 3, scattered(4, spread=0.01))
    long = "The Metropolitan Museum of Modern and Contemporary Art"
    table["name"] = table["poi"].map(dict(zip(sorted(set(table["poi"])), ["Starbucks"] * 3 + [long], strict=True)))
    made = composed([workspace.train(workspace.import_checkins(table, "twins"), "markov")], "u0000", size="acm-column")
    assert len(set(made.scene.labels.values())) == len(set(made.scene.case.labels().values())) == 4
    assert long in printed(made.figure)
    assert_legible(made.figure)


def test_ids_that_end_alike_are_shown_only_as_far_as_they_differ():
    ids = ["4b05b6e8f964a520777422e3", "4b05b6e8f964a520787422e3"]
    assert list(text.distinct_labels(dict.fromkeys(ids, "Bar")).values()) == ["Bar #77422e3", "Bar #87422e3"]


def test_a_plus_form_has_file_names_of_its_own():
    assert [text.distinct_stem("nyc", title) for title in ("STAN", "STAN+")] == ["nyc-STAN", "nyc-STAN-plus"]


def test_a_timeline_shows_years_when_it_spans_them(workspace):
    table = table_of([[0, 1, 2, 3] * 2] * 3, scattered(4, spread=0.01))
    table["time"] = np.tile(pd.date_range("2012-11-01 12:00", periods=8, freq="14D"), 3)
    run = workspace.train(workspace.import_checkins(table, "years"), "markov")
    assert re.search("(20|’)12.*(20|’)13", printed(composed([run], "u0000", panels="timeline").figure))
    assert "Thu 1 Nov Thu 15 Nov" in printed(composed([run], "u0000", step=3, panels="timeline").figure)


def test_places_runs_and_panels_are_renamed_and_the_recipe_keeps_it(trained, runs, tmp_path, pdflatex):
    run = runs["stan"]
    names = {
        "place_names": {run.predict("u03").case.truth: "My café"},
        "run_names": {run.id: "Ours (λ=0.95)"},
        "panel_titles": {"map": "A day out", run.id: "Inside ours"},
    }
    recipe = make_recipe(runs=[run.id], user="u03", **names, **PLAIN)
    write_bundle(trained, recipe, tmp_path / "50%_#1.pdf")
    words = " ".join(PdfReader(tmp_path / "50%_#1.pdf").pages[0].extract_text().split())
    assert [name for kind in names.values() for name in kind.values() if name not in words] == []
    assert read_recipe(tmp_path / "50%_#1.recipe.json").items() >= names.items()
    snippet = (tmp_path / "50%_#1.tex").read_text(encoding="utf-8")
    assert "byOurs(λ=0.95)" in compiled_latex(pdflatex, snippet, tmp_path)
    with pytest.raises(PoicoreError, match="no panel 'mpa'"):
        composed([run], panel_titles={"mpa": "A day out"})


def test_each_figure_has_a_name_of_its_own_that_an_anonymous_user_is_not_in(runs):
    stan, markov = [runs["stan"]], [runs["markov"]]
    made = [composed(markov), composed(markov, "u04"), composed(markov, size="lncs"), composed(stan, panels="map")]
    hidden = [composed(markov, user, anonymous=True).file_stem() for user in ("u03", "u04")]
    assert len({*(each.file_stem() for each in made), *hidden}) == 6
    assert "u03" not in hidden[0]


def test_a_figure_that_is_too_tall_for_the_page_says_so(runs):
    with pytest.warns(UserWarning, match="taller than"):
        case_figure([runs[name] for name in PAPERS], "u03", size="acm-column", **PLAIN)


def test_every_built_in_model_has_its_own_colour_whatever_stands_beside_it():
    names = [name for name in registry.model_names() if registry.is_built_in(name)]
    together = palette.marks_for(names)
    assert together == [palette.marks_for([name])[0] for name in names]
    assert len({mark.colour for mark in [*together, *palette.marks_for(["mine"])]}) == len(names) + 1
