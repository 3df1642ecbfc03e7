"""The examples in the README and docs/ run, and their links lead somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from poicore import Workspace, compare
from poicore.cli import app
from poicore.data.demo import demo_table
from tests.making import TINY_ATTENTION

ROOT = Path(__file__).resolve().parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")])
def test_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.py").write_text(TINY_ATTENTION)
    for line in "".join(blocks(page, "sh")).splitlines():
        words = [workspace.runs()[-1].id if word == "RUN" else word for word in shlex.split(line)]
        assert CliRunner().invoke(app, words[1:], catch_exceptions=False).exit_code == 0, line
    for code in blocks(page, "python"):
        exec(code, {"__name__": "example"})
    assert workspace.runs()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], file


def test_the_worked_example_trains_as_an_installed_package(workspace, tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text(TINY_ATTENTION)
    ((group, points),) = tomllib.loads(blocks("your-model.md", "toml")[0])["project"]["entry-points"].items()
    about = tmp_path / "tiny-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text(f"[{group}]\ntiny = {points['tiny']}\n")
    monkeypatch.syspath_prepend(tmp_path)

    run = workspace.train(workspace.import_checkins(demo_table(people=12), "city"), "tiny", epochs=3, dim=24)
    comparison = compare(workspace, "city")
    assert comparison.row("Tiny attention").metrics["mrr"] > 2 * comparison.row("popularity").metrics["mrr"]
    workspace.export(run, tmp_path / "tiny.poicore")
    (loaded,) = Workspace(tmp_path / "other").load(tmp_path / "tiny.poicore")
    assert loaded.predict("u01").to_dict() == run.predict("u01").to_dict()
