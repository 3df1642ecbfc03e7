"""What only a browser can see."""

import io
import re
import zipfile
from urllib.parse import quote, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from poicore import check_model
from poicore.data.demo import demo_table
from poicore.figures.palette import HISTORY, TRUTH, marks_for
from tests.browser import (
    browsing,
    click_map,
    follow,
    link_of,
    pick,
    pixels_of,
    serving,
    settle,
    settle_soundly,
    the_map,
    visit,
    without_a_coast,
)
from tests.making import AWKWARD_NAMES, PAPERS, TINY_ATTENTION, cache_tsne, dataset_of, wait_for

pytestmark = pytest.mark.usefixtures("chromium")
STAN, AUTOMTN, HMT_GRN, DISENPOI, REVISIT = (
    m.colour for m in marks_for(["stan", "automtn", "hmt-grn", "disenpoi", "revisit"])
)
# Each page under Inside, and a colour on its map.
INSIDE = {
    "STAN: attention": STAN,
    "AutoMTN: lags": AUTOMTN,
    "HMT-GRN: beam": HMT_GRN,
    "DisenPOI: embeddings": "#CA6CA6",
    "Revisit baseline: repeats": REVISIT,
}
TABS_WITH_MAPS = dict(zip(INSIDE, ["Map", "Map", "Map", "t-SNE of users"], strict=False))
LIKELIEST_POI = "#6A439D"


def test_upload_train_and_predict_across_a_server_restart(workspace, tmp_path):
    demo_table(people=20, weeks=5).to_csv(tmp_path / "mine.csv", index=False)
    without_a_coast(workspace, dataset_of(tmp_path / "mine.csv"))
    with browsing() as page:
        with serving(workspace.home) as url:
            visit(page, f"{url}/data")
            page.locator("input[type=file]").first.set_input_files(tmp_path / "mine.csv")
            page.get_by_role("button", name="Import", exact=True).click()
            expect(page.get_by_text("Imported mine.")).to_be_visible()
            page.get_by_role("button", name="Train").last.click()
            page.get_by_role("button", name="Start training").click()
            expect(page.get_by_role("button", name="Cancel").first).to_be_visible()
        wait_for(lambda: not workspace.jobs())
        with serving(workspace.home) as url:
            visit(page, f"{url}/predict")
            # A pin is on the overview or on the inset.
            maps = page.get_by_test_id("stHorizontalBlock").filter(has=page.get_by_test_id("stDeckGlJsonChart")).last
            for colour in (HISTORY.colour, STAN, TRUTH.colour):
                pixels_of(maps, colour, 100)
            link = link_of(page)
            assert (link.keys(), link["run"]) == ({"dataset", "run", "user", "step"}, [workspace.runs()[0].id])
            assert {urlsplit(asked).hostname for asked in page.refused} == {"tiles.openfreemap.org"}

            page.get_by_role("button", name="What if").click()
            page.get_by_text("Add a check-in by clicking").click()
            expect(page.get_by_text("Click a grey dot")).to_be_visible()
            page.keyboard.press("Escape")
            settle(page)
            grey = {tuple(pixel) for pixel in pixels_of(the_map(page), "#B9BFC4", 10)}
            dots = sorted((y, x) for y, x in grey if {(y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)} <= grey)
            click_map(page, the_map(page), *dots[len(dots) // 2])
            expect(page.get_by_text("Before the edit")).to_be_visible()

            page.get_by_role("button", name="Make a figure of this case").click()
            with page.expect_download() as download:
                page.get_by_role("button", name="Download the figure").click()
            assert "edited" in PdfReader(io.BytesIO(download.value.path().read_bytes())).pages[0].extract_text()


@pytest.fixture(scope="module")
def awkward_url(awkward):
    cache_tsne(awkward.runs()[3])
    without_a_coast(awkward, awkward.runs()[0].dataset)
    with serving(awkward.home) as url:
        yield url


def test_each_page_shows_awkward_names_literally(awkward, awkward_url):
    with browsing(maps=False) as page:
        visit(page, f"{awkward_url}/?user={quote('![x](y)')}")
        for title in ("Predict", *INSIDE, "Explore", "Data", "Train", "Compare", "Cases", "Figures", "Home"):
            follow(page, title)
            main = page.get_by_test_id("stMain")
            if title in ("Predict", *INSIDE, "Explore"):
                expect(page.locator(".js-plotly-plot, .printed").first).to_be_visible()
                assert title == "Explore" or "User ![x](y), step" in main.text_content()
            if tab := {"STAN: attention": "All contributions", "HMT-GRN: beam": "The two rankings"}.get(title):
                page.get_by_text(tab, exact=True).click()
            for name in AWKWARD_NAMES if tab or title == "Explore" else ():
                expect(main).to_contain_text(name)
            assert title not in ("Data", "Compare") or awkward.datasets()[0] in main.text_content()
            assert page.locator('img[src="y"], .katex').count() == 0


@pytest.mark.parametrize(("width", "height", "scheme"), [(1280, 800, "light"), (1440, 900, "dark")])
def test_a_presentation_shows_the_whole_map_and_its_legend_and_no_control(awkward_url, width, height, scheme):
    with browsing(width, height, scheme) as page:
        visit(page, f"{awkward_url}/beam?presenting=true")
        pixels_of(page.locator(".printed"), HMT_GRN)
        expect(page.locator(".printed")).to_be_in_viewport(ratio=1)
        assert page.locator("button:visible").count() == page.locator(".st-key-leave button:visible").count()
        visit(page, f"{awkward_url}/predict?presenting=true")
        pixels_of(the_map(page), {"light": "#F7F6F2", "dark": "#232B35"}[scheme], 50_000)
        pixels_of(the_map(page), TRUTH.colour)
        for part in (page.get_by_test_id("stHeading").first, the_map(page), page.locator(".map-legend").first):
            expect(part).to_be_in_viewport(ratio=1)
        assert the_map(page).bounding_box()["height"] > 0.6 * height
        assert page.locator("button:visible").count() == page.locator(".st-key-leave button:visible").count()
        expect(page.locator(".st-key-leave")).to_have_css("opacity", "0")
        page.keyboard.press("Escape")
        expect(page.get_by_test_id("stSidebar")).to_be_visible()


def test_the_importers_question_is_in_view(awkward_url, tmp_path):
    table = demo_table(people=4, weeks=1)
    table.assign(time=pd.to_datetime(table["time"]).dt.strftime("%d/%m/%Y %H:%M")).to_csv(tmp_path / "doubt.csv")
    with browsing(maps=False) as page:
        visit(page, f"{awkward_url}/data")
        page.locator("input[type=file]").first.set_input_files(tmp_path / "doubt.csv")
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_role("button", name="day-first")).to_be_in_viewport(ratio=1)


def test_an_anonymous_download_has_no_recipe(awkward_url):
    def downloaded(label):
        with page.expect_download() as download:
            page.get_by_role("button", name=label).click()
        archive = zipfile.ZipFile(download.value.path())
        names = [download.value.suggested_filename, *archive.namelist()]
        return b"".join([*map(str.encode, names), *map(archive.read, archive.namelist())])

    with browsing(maps=False) as page:
        visit(page, f"{awkward_url}/figures?anonymous=true&background=pois&panels=map&format=svg")
        assert not re.search(b'"user"|User |recipe', downloaded("With LaTeX and data"))
        expect(page.get_by_text("is kept in the workspace")).to_contain_text(".recipe.json")


def test_each_map_draws_and_a_click_reaches_the_server(awkward_url):
    with browsing() as page:
        visit(page, f"{awkward_url}/?basemap=None")
        for title, colour in INSIDE.items():
            follow(page, title)
            if tab := TABS_WITH_MAPS.get(title):
                page.get_by_test_id("stButtonGroup").get_by_text(tab, exact=True).click()
            pixels_of(the_map(page), colour)
            if colour == HMT_GRN:
                page.get_by_test_id("stButtonGroup").get_by_text("POIs", exact=True).click()
                pixels_of(the_map(page), LIKELIEST_POI)
        follow(page, "Explore")
        cells = pixels_of(the_map(page), "#3B5D78")
        click_map(page, the_map(page), *np.median(cells[: len(cells) // 8], axis=0))
        expect(page.get_by_text("In the clicked cell")).to_be_visible()


def test_from_loaded_models_and_another_city_to_a_map_and_the_four_inside_pages(workspace, trained, runs, tmp_path):
    trained.export([runs[model] for model in PAPERS], tmp_path / "models.poicore", model_only=True)
    others = demo_table(people=15, weeks=3).query("user > 'u12'")
    others = others.assign(lat=others["lat"] + 4.75, lon=others["lon"] + 0.4)
    others.to_csv(tmp_path / "others.csv", index=False)
    without_a_coast(workspace, dataset_of(others))
    with serving(workspace.home) as url, browsing() as page:
        visit(page, f"{url}/train?basemap=None")
        page.locator("input[type=file]").set_input_files(tmp_path / "models.poicore")
        # The last in the list is STAN, which is not the one that Data would choose by itself.
        expect(page.get_by_role("button", name="Apply to check-ins")).to_have_count(4)
        page.get_by_role("button", name="Apply to check-ins").last.click()
        expect(page.get_by_test_id("stHeading").first).to_have_text("Data")
        settle_soundly(page)
        page.locator("input[type=file]").first.set_input_files(tmp_path / "others.csv")
        page.get_by_role("button", name=re.compile("Import$")).click()
        expect(page.get_by_role("button", name="Apply and show the map")).to_be_in_viewport()
        for model in PAPERS:
            if model != "stan":
                follow(page, "Data")
                pick(page, "Predict with a trained model", runs[model].record.title)
            page.get_by_role("button", name="Apply and show the map").click()
            expect(page.get_by_text("This user is new to the model.")).to_be_visible()
            settle_soundly(page)
            applied = workspace.run(link_of(page)["run"][0])
            assert (applied.record.applied.sources[0].run, applied.summary()["new_pois"]) == (
                runs[model].id,
                others["poi"].nunique(),
            )
        pixels_of(the_map(page), HISTORY.colour)
        first = applied.predict(link_of(page)["user"][0], int(link_of(page)["step"][0])).predictions["place"][0]
        expect(page.get_by_test_id("stDataFrame").first).to_contain_text(first)
        cache_tsne(applied)
        for title in list(INSIDE)[:4]:
            follow(page, title)
            expect(page.get_by_text("This user is new to the model.")).to_be_visible()
        wait_for(lambda: not workspace.jobs())


def test_a_model_in_one_file_goes_from_check_to_a_figure_beside_stan(chromium, city, runs, tmp_path):
    (file := tmp_path / "tiny.py").write_text(TINY_ATTENTION)
    assert {each.result for each in check_model(f"{file}:TinyAttention", dim=8).outcomes} == {"passed"}
    without_a_coast(city, runs["stan"].dataset)
    with serving(city.home, flags=["--model", str(file)]) as url, browsing(maps=False) as page:
        visit(page, f"{url}/train?dataset=city&models=TinyAttention&settings=TinyAttention.epochs=1&basemap=None")
        page.get_by_role("button", name="Start training").click()
        (run,) = wait_for(lambda: [each for each in city.runs() if each.model == "TinyAttention"])
        visit(page, f"{url}/own?run={run.id}&beside={runs['stan'].id}&user=u01&basemap=None")
        heaviest = run.explain("u01").weights.mean(axis=0).max()
        expect(page.get_by_text(f"has the largest weight ({heaviest:.0%}, averaged over 2 heads")).to_be_visible()
        follow(page, "Compare")
        expect(page.get_by_test_id("stDataFrame").first).to_contain_text("Tiny attention")
        follow(page, "Figures")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the figure").click()
        printed = PdfReader(io.BytesIO(download.value.path().read_bytes())).pages[0].extract_text()
        assert "Tiny attention: weights of check-ins" in printed and "STAN: what makes up the scores" in printed
