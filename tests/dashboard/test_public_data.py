"""Public datasets and regions on Data."""

import pytest
from playwright.sync_api import expect

from benchmarks.generated import write_tsmc_zip
from poicore import Workspace
from poicore.data.public import PUBLIC_DATASETS
from poicore.figures.palette import TRUTH
from tests.browser import browsing, pixels_of, serving, visit, without_a_coast
from tests.dashboard.test_pages import opened, sound, upload, use, widget, words
from tests.making import wait_for
from tests.mirror import CITY, snap_file, steps_file

pytestmark = pytest.mark.usefixtures("no_coastline")
CHICAGO = "-88,41,-87,43"


def test_one_click_leads_from_an_empty_workspace_to_a_trained_models_map(chromium, workspace, mirror, tmp_path):
    mirror.files["sydney_checkins.csv"] = steps_file()
    without_a_coast(workspace, Workspace(tmp_path / "other").download("steps-sydney"))
    with serving(workspace.home) as url, browsing() as page:
        visit(page, f"{url}/?public_city=steps-sydney&settings=stan.epochs=1")
        page.get_by_role("button", name="Get public data").click()
        download = page.locator(".st-key-download-steps-sydney button:visible")
        download.wait_for()
        assert len(mirror.asked) == 1
        download.click()
        expect(page.get_by_text("Imported steps-sydney")).to_be_visible()
        page.get_by_role("button", name="Train").last.click()
        page.get_by_role("button", name="Start training").click()
        wait_for(lambda: workspace.runs() and not workspace.jobs())
        page.get_by_role("button", name="Predict").click()
        maps = page.get_by_test_id("stHorizontalBlock").filter(has=page.get_by_test_id("stDeckGlJsonChart")).last
        pixels_of(maps, TRUTH.colour, 100)
    assert (workspace.runs()[0].model, len(workspace.runs()[0].dataset)) == ("stan", len(CITY) - 1)


def test_another_file_needs_consent_and_the_usual_filter_is_offered(workspace, mirror, tmp_path):
    write_tsmc_zip(tmp_path / "made.zip", 6_000, 40, 1_500)
    mirror.files[PUBLIC_DATASETS["nyc"].file] = (tmp_path / "made.zip").read_bytes()
    workspace.import_checkins(CITY, "nyc")
    app = opened("data").button("download-nyc").click().run()
    assert "press “Import it anyway”" in app.error[0].value
    assert "Imported nyc-2" in words(use(app, "Import it anyway"))
    use(app, "Train with the usual filter")
    assert app.session_state["choices"]["filters"] == {"chronological.min_poi": "10", "chronological.min_user": "10"}


def test_a_worldwide_set_is_cut_before_it_is_imported(workspace, mirror):
    mirror.files[PUBLIC_DATASETS["brightkite"].file] = snap_file()
    app = sound(opened("data").button("download-brightkite").click().run())
    assert "holds 0 of" in words(use(app, "West, south, east, north", "10,10,11,11"))
    assert f"holds {len(CITY):,} of {2 * len(CITY):,}" in words(use(app, "West, south, east, north", CHICAGO))
    assert workspace.datasets() == []
    use(app, "Import this region")
    assert workspace.dataset("brightkite").users.tolist() == [f"cu0{number}" for number in range(1, 7)]


def test_an_upload_is_cut_too(workspace):
    app = use(upload("mine.txt.gz", snap_file()), "Keep only a region", True)
    use(use(app, "West, south, east, north", CHICAGO), "Import")
    assert (len(workspace.dataset("mine")), workspace.dataset("mine").report.region) == (len(CITY), [-88, 41, -87, 43])


def test_one_persons_file_is_imported_as_the_page_advises(workspace):
    app = upload("mine.csv", CITY.rename(columns={"user": "mood"}).to_csv(index=False).encode())
    assert "tick “One person" in widget(app, "Import").click().run().error[0].value
    use(use(app, "One person's check-ins, with no user id", True), "Import")
    assert len(workspace.dataset("mine").users) == 1
