"""What only a browser can see."""

import io
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from poicore.data.demo import demo_table
from poicore.evaluation.embedding import embedding_of
from poicore.figures.palette import HISTORY, TRUTH, marks_for
from poicore.workspace import jobs
from poicore.workspace.store import Store
from tests.browser import browsing, click_map, lasso, link_of, pick, pixels_of, serving, settle, the_map, visit
from tests.making import AWKWARD_NAMES, wait_for

pytestmark = pytest.mark.usefixtures("chromium")
STAN, AUTOMTN, HMT_GRN, DISENPOI, REVISIT = (
    m.colour for m in marks_for(["stan", "automtn", "hmt-grn", "disenpoi", "revisit"])
)
LIKELIEST_POI = "#2B506D"


def test_upload_train_and_predict_across_a_server_restart(workspace, tmp_path):
    demo_table(people=20, weeks=5).to_csv(tmp_path / "mine.csv", index=False)
    with browsing(height=1200) as page:
        with serving(workspace.home) as url:
            visit(page, f"{url}/data")
            page.locator("input[type=file]").first.set_input_files(tmp_path / "mine.csv")
            page.get_by_role("button", name="Import", exact=True).click()
            expect(page.get_by_text("Imported mine.")).to_be_visible()
            page.get_by_role("button", name="Train").last.click()
            page.get_by_role("button", name="Start training").click()
            expect(page.get_by_role("button", name="Cancel").first).to_be_visible()
        wait_for(lambda: not jobs.all_jobs(Store(workspace.home)))
        with serving(workspace.home) as url:
            visit(page, f"{url}/predict")
            for colour in (HISTORY.colour, STAN, TRUTH.colour):
                pixels_of(the_map(page), colour, 100)
            link = link_of(page)
            assert (link.keys(), link["run"]) == ({"dataset", "run", "user", "step"}, [workspace.runs()[0].id])
            assert {urlsplit(asked).hostname for asked in page.refused} == {"basemaps.cartocdn.com"}

            page.get_by_role("button", name="What if").click()
            page.get_by_text("Add a visit by clicking").click()
            expect(page.get_by_text("Click a purple dot")).to_be_visible()
            page.keyboard.press("Escape")
            settle(page)
            dots = pixels_of(the_map(page), "#A783F5", 10)
            click_map(page, the_map(page), *dots[len(dots) // 2])
            expect(page.get_by_text("Before the edit")).to_be_visible()

            page.get_by_role("link", name="Make a figure of this case").click()
            with page.expect_download() as download:
                page.get_by_role("button", name="Download the figure").click()
            assert "edited" in PdfReader(io.BytesIO(download.value.path().read_bytes())).pages[0].extract_text()


@pytest.fixture(scope="module")
def awkward_url(awkward):
    embedding_of(awkward.runs()[3])
    with serving(awkward.home) as url:
        yield url


def test_each_page_draws_and_shows_awkward_names_literally(awkward, awkward_url):
    drawn = {
        "predict": STAN,
        "attention": STAN,
        "lags": AUTOMTN,
        "beam": HMT_GRN,
        "embeddings": None,
        "repeats": REVISIT,
        "explore": None,
    }
    with browsing(height=1100) as page:
        for name, colour in drawn.items():
            visit(page, f"{awkward_url}/{name}?user={quote('![x](y)')}")
            the_map(page).scroll_into_view_if_needed()
            expect(the_map(page).locator("canvas").first).to_be_visible()
            if colour:
                pixels_of(the_map(page), colour)
            expect(page.locator(".js-plotly-plot").first).to_be_visible()
            shown = page.get_by_test_id("stMain").text_content().replace("\u2060", "")
            assert name == "explore" or "User ![x](y), step" in shown
            if name in ("attention", "beam", "explore"):
                assert [each for each in AWKWARD_NAMES if each not in shown] == [], name
            assert page.locator('img[src="y"], .katex').count() == 0
        for name in ("", "data", "train", "compare", "cases", "figures"):
            visit(page, f"{awkward_url}/{name}")
            assert (
                name not in ("data", "compare") or awkward.datasets()[0] in page.get_by_test_id("stMain").text_content()
            )
            assert page.locator('img[src="y"], .katex').count() == 0


def test_clicks_and_lassos_reach_the_server_and_two_tabs_keep_their_own_case(awkward_url):
    with browsing(height=1100) as page:
        other = page.context.browser.new_page()
        other.route(lambda url: urlsplit(url).hostname != "127.0.0.1", lambda route: route.abort())
        visit(other, f"{awkward_url}/predict?user={quote('<b>')}&step=7")

        visit(page, f"{awkward_url}/embeddings")
        plot = page.locator(".js-plotly-plot").first
        pixels_of(plot, "#338EC1", 10)
        lasso(page, plot, [[0.02, 0.02], [0.98, 0.02], [0.98, 0.98], [0.02, 0.98]])
        expect(page.get_by_text("Selected users' last places")).to_be_visible()

        visit(page, f"{awkward_url}/beam")
        pixels_of(the_map(page), HMT_GRN)
        page.get_by_test_id("stButtonGroup").get_by_text("POIs", exact=True).click()
        settle(page)
        pixels_of(the_map(page), LIKELIEST_POI)

        visit(page, f"{awkward_url}/explore")
        pick(page, "Basemap", "None")
        cells = pixels_of(the_map(page), "#3B5D78")
        click_map(page, the_map(page), *np.median(cells[: len(cells) // 8], axis=0))
        expect(page.get_by_text("In the clicked cell")).to_be_visible()

        visit(page, f"{awkward_url}/cases")
        page.get_by_test_id("stDataFrame").first.click(position={"x": 60, "y": 50})
        page.wait_for_url("**/predict*")
        page.get_by_text("Presentation", exact=True).click()
        expect(page.get_by_test_id("stSidebar")).to_be_hidden()
        page.get_by_role("button", name="Leave the presentation").click()
        expect(page.get_by_test_id("stSidebar")).to_be_visible()

        other.get_by_role("button", name="Later").click()
        expect(other.get_by_text("User <b>, step 8")).to_be_visible()
