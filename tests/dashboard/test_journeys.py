"""Each page's main use in a browser. What was chosen must outlast a visit to another page, and a reload."""

import io
import itertools
import re
import shutil
import time
import zipfile
from urllib.parse import urlsplit

import pytest
from filelock import FileLock
from playwright.sync_api import expect
from pypdf import PdfReader

from poicore import Protocol, Workspace
from poicore.data.case import steps_of
from poicore.data.demo import demo_table
from poicore.runs.requests import make_request
from tests.browser import (
    browsing,
    follow,
    lasso,
    link_of,
    pick,
    serving,
    settle,
    settle_soundly,
    sign_in,
    visit,
    without_a_coast,
)
from tests.job_states import job_in_state
from tests.making import VARIANTS, cache_tsne, wait_for


@pytest.fixture(scope="module")
def served(chromium, trained, runs, tmp_path_factory):
    cache_tsne(runs["disenpoi"])
    workspace = Workspace(shutil.copytree(trained.home, tmp_path_factory.mktemp("served") / "home"))
    without_a_coast(workspace, runs["stan"].dataset)
    with serving(workspace.home) as url, browsing(maps=False) as page:
        sign_in(page, url)
        yield workspace, url, page


@pytest.fixture
def home(served):
    return served[0]


@pytest.fixture
def opened(served, runs):
    def opened(path, run=runs["stan"].id):
        visit(served[2], f"{served[1]}/{path}{'&' if '?' in path else '?'}run={run}")
        return served[2]

    return opened


def click(page, name, role="button"):
    page.get_by_role(role, name=name).first.click()
    settle_soundly(page)


def press(page, words):
    """A toggle, a pill or a segment."""
    page.get_by_text(words, exact=True).first.click()
    settle_soundly(page)


def pick_one_more(page, label, option):
    pick(page, label, option)
    page.keyboard.press("Escape")


def on_screen(page):
    """The page's words, and what its boxes, switches and sliders are set to."""
    return page.get_by_test_id("stAppViewContainer").evaluate(
        """root => [...root.querySelectorAll(`[data-testid=stMarkdown], [data-testid=stMetric], [data-testid=stHtml],
            [data-testid=stHeading], [data-testid=stMultiSelect], [data-testid=stSelectbox],
            input:not([type=file]), [role=slider], [aria-checked], [aria-pressed], [role=tab]`)]
        .map(e => [e.textContent, e.value, e.checked, e.ariaValueNow, e.ariaChecked, e.ariaPressed, e.ariaSelected])"""
    )


def assert_it_holds(page, title, elsewhere="Data"):
    shown, link = on_screen(page), link_of(page)

    def assert_the_same():
        deadline = time.monotonic() + 30
        while on_screen(page) != shown and time.monotonic() < deadline:
            page.wait_for_timeout(300)
        assert on_screen(page) == shown
        assert link.items() <= link_of(page).items()

    follow(page, elsewhere)
    follow(page, title)
    assert_the_same()
    page.reload()
    settle_soundly(page)
    assert_the_same()


def test_predict_keeps_its_what_if_and_runs_and_a_bookmark_reopens_them(opened, runs):
    page = opened("predict?user=u04&step=60")
    pick_one_more(page, "Beside", "markov")
    click(page, "What if")
    pick_one_more(page, "Leave out", "Step 59")
    page.keyboard.press("Escape")
    expect(page.get_by_text("Before the edit")).to_have_count(2)
    assert_it_holds(page, "Predict", "HMT-GRN: beam")
    kept = link_of(page)
    assert (kept["run"], kept["beside"], kept["leave_out"]) == ([runs["stan"].id], [runs["markov"].id], ["59"])

    click(page, "Bookmark")
    page.get_by_role("textbox", name="Note").press_sequentially("no Enter")
    click(page, "Save this case")
    opened("cases?user=u01", runs["revisit"].id)
    click(page, "Delete bookmark")
    expect(page.get_by_text("None on this split yet")).to_be_visible()
    click(page, "Undo")
    bookmarks = page.get_by_test_id("stDataFrame").last
    expect(bookmarks).to_contain_text("no Enter")
    bookmarks.click(position={"x": 60, "y": 50})
    expect(page.get_by_text("Before the edit")).to_have_count(2)
    settle(page)
    assert link_of(page) == {name: value for name, value in kept.items() if name != "inside"}


def test_back_takes_one_press_and_leaves_the_options_alone(opened):
    opened("train")
    page = opened("predict?user=u04&step=60")
    click(page, "Later")
    follow(page, "Figures")
    press(page, "Hide the user and homes")
    follow(page, "Cases")
    page.get_by_test_id("stDataFrame").first.click(position={"x": 60, "y": 50})
    expect(page.get_by_text("test case")).to_be_visible()
    settle(page)
    for words in ("Kind of case", "Download the figure", "User u04, step 61", "User u04, step 60"):
        page.go_back()
        expect(page.get_by_text(words)).to_be_visible()
        settle(page)
        assert link_of(page)["anonymous"] == ["True"]
    page.go_forward()
    expect(page.get_by_text("User u04, step 61")).to_be_visible()
    page.evaluate("history.go(-2)")
    page.wait_for_url("**/train?*")


def test_two_tabs_keep_their_own_case_and_a_presentation_can_be_left(opened, served):
    page = opened("predict?user=u04")
    with page.context.new_page() as other:
        visit(other, f"{served[1]}/predict?user=u02&step=7")
        page.get_by_text("Presentation", exact=True).click()
        expect(page.get_by_test_id("stSidebar")).to_be_hidden()
        page.get_by_role("button", name="Leave the presentation").click()
        expect(page.get_by_test_id("stSidebar")).to_be_visible()
        other.get_by_role("button", name="Later").click()
        expect(other.get_by_text("User u02, step 8")).to_be_visible()


def test_steps_pass_over_filtered_check_ins_and_can_be_typed(opened, home):
    run = home.train("city", "markov", Protocol(min_poi=8))
    steps = steps_of(run.split, "u04").tolist()
    before, after = next((a, b) for a, b in itertools.pairwise(steps) if b > a + 1)
    page = opened(f"predict?user=u04&step={before}", run.id)
    page.get_by_role("slider", name="Step").press("ArrowRight")
    expect(page.get_by_text(f"User u04, step {after}")).to_be_visible()
    expect(page.get_by_text("filtered out (chronological, min_poi=8)")).to_be_visible()
    box = page.get_by_role("spinbutton", name="Go to step")
    box.press("ArrowDown")
    expect(page.get_by_text(f"User u04, step {before}")).to_be_visible()
    settle(page)
    box.fill(str(steps[-5]))
    box.press("Enter")
    expect(page.get_by_text(f"User u04, step {steps[-5]}")).to_be_visible()
    home.delete_run(run)


def test_figures_keeps_its_options_and_the_user_stays_hidden(opened):
    page = opened("figures?user=u04&background=pois")
    press(page, "Hide the user and homes")
    pick(page, "Size", "IEEE column")
    pick_one_more(page, "Runs", "markov")
    assert_it_holds(page, "Figures", "Predict")
    with page.expect_download() as download:
        page.get_by_role("button", name="With LaTeX").click()
    with zipfile.ZipFile(download.value.path()) as files:
        figure, latex, _ = map(files.read, files.namelist())
    sheet, caption = PdfReader(io.BytesIO(figure)).pages[0], latex.decode()
    assert (float(sheet.mediabox.width), "markov" in sheet.extract_text(), "u04" in caption) == (3.5 * 72, True, False)


def test_explore_keeps_its_filters(opened):
    page = opened("explore")
    everything = page.get_by_test_id("stMetric").first.inner_text()
    press(page, "Tue")
    pick_one_more(page, "Categories", "Café")
    for slider in ("Dates", "Local hours", "H3 resolution"):
        page.get_by_role("slider", name=slider).first.press("ArrowRight")
        settle(page)
    assert page.get_by_test_id("stMetric").first.inner_text() != everything
    assert link_of(page).keys() >= {"weekdays", "categories", "days", "hours", "resolution"}
    assert_it_holds(page, "Explore")


def test_compare_keeps_its_pair_and_asks_before_an_import_is_replaced(opened, home, runs, tmp_path):
    page = opened("compare")
    pick(page, "Is this model", "popularity")
    pick(page, "better than this one?", "HMT-GRN")
    pick(page, "Metric", "Acc@5")
    expect(page.get_by_text("Test Acc@5, 95% interval")).to_be_visible()
    expect(page.get_by_role("combobox", name="Is this model")).to_have_value("popularity")
    expect(page.get_by_role("combobox", name="better than this one?")).to_have_value("HMT-GRN")
    assert_it_holds(page, "Compare")
    with page.expect_download() as chart:
        page.get_by_role("button", name="PDF, ACM column").click()
    assert "Acc@5" in PdfReader(chart.value.path()).pages[0].extract_text()

    def imported():
        return [run.metrics for run in home.runs() if run.record.imported]

    home.import_predictions("city", runs["popularity"].test_predictions(), "My model")
    runs["markov"].test_predictions().to_csv(tmp_path / "mine.csv", index=False)
    press(page, "Your model")
    with page.expect_download() as split:
        page.get_by_role("button", name="The split, with example").click()
    with zipfile.ZipFile(split.value.path()) as files:
        assert runs["stan"].split.id.encode() in files.read("predictions-example.csv")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "mine.csv")
    click(page, "Import predictions")
    expect(page.get_by_text("is already here")).to_be_visible()
    assert imported() == [runs["popularity"].metrics]
    click(page, "Replace it")
    wait_for(lambda: imported() == [runs["markov"].metrics])
    page.get_by_role("button", name="Remove", exact=False).last.click()
    click(page, "Delete for good")
    wait_for(lambda: not imported())


def test_cases_keeps_its_search(opened):
    page = opened("cases")
    pick(page, "Run B", "popularity")
    pick(page, "Run A", "AutoMTN")
    pick(page, "Correct if in top", "10")
    expect(page.get_by_role("combobox", name="Run B")).to_have_value(re.compile("popularity"))
    assert_it_holds(page, "Cases")


def test_train_keeps_its_form_and_its_ticks_when_a_job_ends(opened, home, runs):
    page = opened("train")
    press(page, "revisit")
    press(page, "STAN")
    press(page, "Hyperparameters, seeds and grid")
    page.get_by_role("spinbutton", name="Maximum epochs").fill("1")
    page.keyboard.press("Enter")
    settle(page)
    page.get_by_test_id("stDataFrame").click(position={"x": 16, "y": 50})
    settle(page)
    ticked = link_of(page)["ticked"]
    assert ticked == [runs["markov"].id, runs["revisit"].id]
    page.get_by_role("button", name="Start training").click()
    (new,) = wait_for(lambda: home.runs()[len(runs) :])
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text(new.id)
    assert (new.model, new.record.training.epochs) == ("revisit", 1)
    settle(page)
    assert_it_holds(page, "Train")
    click(page, "Delete")
    for run in ticked:
        expect(page.get_by_role("dialog")).to_contain_text(run)
    home.delete_run(new)


def test_the_pages_under_inside_keep_their_choices(opened, runs):
    page = opened("?user=u04", runs["markov"].id)
    controls = {
        "STAN: attention": ("Self-attention", "Latest 10"),
        "HMT-GRN: beam": ("Map", "POIs"),
        "Revisit baseline: repeats": ("Earlier",),
    }
    for title, buttons in controls.items():
        follow(page, title)
        for words in buttons:
            before = on_screen(page)
            press(page, words)
            assert on_screen(page) != before
        assert_it_holds(page, title)
    follow(page, "AutoMTN: lags")
    pick(page, "Channel", "category from POI")
    assert link_of(page)["channel"] == ["category from poi"]
    assert_it_holds(page, "AutoMTN: lags")
    assert link_of(page)["run"] == [runs["markov"].id]


def test_a_lasso_outlasts_recolouring(opened):
    page = opened("embeddings?tab=t-SNE+of+POIs")
    expect(page.locator(".js-plotly-plot .nsewdrag")).to_have_count(2)
    lasso(page, page.locator(".js-plotly-plot").first, [[0.02, 0.02], [0.6, 0.02], [0.6, 0.98], [0.02, 0.98]])
    selected = page.get_by_text("Selected POIs").inner_text()
    press(page, "Popularity")
    expect(page.get_by_text("training check-ins").first).to_be_visible()
    expect(page.get_by_text("Selected POIs")).to_have_text(selected)
    assert_it_holds(page, "DisenPOI: embeddings")
    click(page, "Clear the lasso")
    expect(page.get_by_text("Selected POIs")).to_have_count(0)


def test_data_keeps_the_dataset_that_was_uploaded(opened, home, tmp_path):
    demo_table(people=4, weeks=1).to_csv(tmp_path / "mine.csv", index=False)
    page = opened("data")
    page.locator("input[type=file]").first.set_input_files(tmp_path / "mine.csv")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Imported mine.")).to_be_visible()
    follow(page, "Cases")
    follow(page, "Data")
    page.reload()
    expect(page.get_by_test_id("stExpander").nth(1)).to_contain_text(re.compile(r"mine.*From \(UTC\)2024-04-01"))
    home.delete_dataset("mine")


def test_the_demos_map_opens_after_a_reload_and_however_late_the_browser_hears_of_it(served, home):
    """A browser that lags, as on a busy machine, goes on asking for the jobs' fragment after the page has changed."""
    variants = [home.train("city", name, epochs=1, dim=8) for name in VARIANTS]
    job = job_in_state(home.store, make_request(home.split("city"), "popularity", seed=9), "running")
    page = served[2].context.new_page()
    page.add_init_script(
        """const listen = WebSocket.prototype.addEventListener;
        WebSocket.prototype.addEventListener = function (kind, hear) {
          listen.call(this, kind, kind === "message" ? (event) => setTimeout(hear, window.lag ?? 0, event) : hear);
        };
        const repeat = setInterval;
        window.setInterval = (action, every) => repeat(action, every === 1500 ? 150 : every);"""
    )
    with FileLock(job.folder / "lock"):
        page.goto(f"{served[1]}/?dataset=city&awaiting_demo={job.request.split}")
        expect(page.get_by_text("The map opens when they are done")).to_be_visible()
        page.reload()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        page.evaluate("window.lag = 2000")
        job.discard()
    expect(page.get_by_text("test case")).to_be_visible()
    page.wait_for_timeout(4000)
    assert urlsplit(page.url).path == "/predict"
    expect(page.get_by_text("Ground truth", exact=True)).to_be_visible()
    page.close()
    for run in variants:
        home.delete_run(run)
