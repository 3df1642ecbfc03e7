"""The Data page's warnings, and its answer for times that fit neither clock."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from poicore.data.demo import demo_table
from tests.browser import browsing, serving, settle, visit

pytestmark = pytest.mark.usefixtures("chromium")

CITY = demo_table(people=6, weeks=2)


def test_a_shift_answers_the_clock_question_and_a_warning_leads(workspace, tmp_path):
    table = CITY.assign(user=CITY["user"].mask(CITY.index < 3, "NA"))
    table.assign(time=table["time"] + pd.Timedelta(hours=5)).to_csv(tmp_path / "mine.csv", index=False)
    with serving(workspace.home) as url, browsing(maps=False) as page:
        visit(page, f"{url}/data")
        page.locator("input[type=file]").first.set_input_files(tmp_path / "mine.csv")
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_text("If neither fits, set “Shift the times by (hours)”")).to_be_visible()
        page.get_by_role("button", name="Reading options").click()
        page.get_by_role("spinbutton").fill("-5")
        page.get_by_role("spinbutton").press("Enter")
        settle(page)
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Import", exact=True).click()
        warnings = page.get_by_test_id("stAlertContentWarning")
        expect(warnings).to_contain_text(["Imported mine, with 1 warning", "may stand for a missing value"])
        expect(page.get_by_test_id("stAlertContentSuccess")).to_have_count(0)
    assert workspace.dataset("mine").id == workspace.import_checkins(table, "right").id
