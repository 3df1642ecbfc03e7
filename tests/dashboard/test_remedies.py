"""The wording of remedies on pages, and text that a user copies from a page."""

import ast
import re
import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from poicore.errors import PoicoreError, Remedy
from tests.browser import browsing, serving, sign_in
from tests.dashboard.test_pages import HOME, upload, use, widget
from tests.making import TINY_ATTENTION, random_table
from ui import remedies
from ui.page import md
from ui.remedies import for_pages

pytestmark = pytest.mark.usefixtures("no_coastline")


def remedies_in_source():
    """The kind and the name of each action and option that poicore's source can suggest."""
    for path in (HOME.parents[1] / "poicore").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Remedy", "question"):
                given = [getattr(each, "value", None) for each in node.args[node.func.id == "question" :][:2]]
                if given[:1] in (["action"], ["option"]):
                    yield tuple(given)


def test_every_remedy_has_its_own_wording_and_names_controls_that_exist():
    found = set(remedies_in_source())
    assert {("option", "member"), ("action", "bring")} <= found
    worded = {("action", name) for name in remedies.ACTIONS}
    worded |= {("option", name) for name in remedies.OPTIONS | remedies.READING_OPTIONS}
    assert found - worded == set()
    said = [for_pages([Remedy(kind, name, "skip")]) for kind, name in [*found, ("column", "user"), ("setting", "dim")]]
    quoted = {label for each in said for label in re.findall("“(?!poicore )(.+?)”", each)}
    pages = " ".join(path.read_text(encoding="utf-8") for path in HOME.parent.rglob("*.py"))
    assert [label for label in quoted if f'"{label}"' not in pages] == []


@pytest.mark.parametrize("name", ["user", "history", "device", "protocol"])
def test_a_column_is_not_taken_for_an_option_of_the_same_name(name):
    assert for_pages([Remedy("column", name)]) == f"choose a column for {name} under “Check the columns”"


def test_a_missing_user_column_is_mended_as_the_page_advises(workspace):
    app = upload("mine.csv", random_table().rename(columns={"user": "qq"}).to_csv(index=False).encode())
    assert "choose a column for user under “Check the columns”" in widget(app, "Import").click().run().error[0].value
    use(use(app, "user :red[*]", "qq"), "Import")
    assert workspace.datasets() == ["mine"]


def test_an_error_in_a_warning_is_worded_for_the_page():
    assert md(PoicoreError("To go on, ", Remedy("action", "resume", "abc"))) == "To go on\\, press “Resume” on Train"


def test_a_command_and_a_name_can_be_copied_from_a_page(chromium, workspace, tmp_path):
    name = "a:smile: b -> c -- d <= e <-> f ~= g www.x.org me@x.org :material_home: :streamlit: https://x.org"
    (file := tmp_path / "my model.py").write_text(TINY_ATTENTION)
    table = random_table(users=3)
    data = workspace.import_checkins(table.assign(user=table["user"].replace("u0000", name)), "made")
    workspace.train(data, f"{file}:TinyAttention", epochs=1, dim=8)
    with serving(workspace.home) as url, browsing(maps=False) as page:
        sign_in(page, url)
        page.goto(f"{url}/predict?basemap=None&step=3&{urlencode({'user': name})}")
        error = page.get_by_test_id("stAlertContentError")
        expect(error).to_contain_text("restart the dashboard")
        (command,) = re.findall("“(.+)”", error.inner_text())
        assert shlex.split(command) == ["poicore", "dashboard", "--model", "my model.py:TinyAttention"]
        assert f"User {name}, step 3" in page.get_by_test_id("stMain").inner_text()
        assert page.get_by_test_id("stMain").locator("a[href*='x.org']").count() == 0
