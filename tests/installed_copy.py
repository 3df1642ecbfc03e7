"""Installs poicore outside the checkout, and tries the demo there: `python -m tests.installed_copy [wheel|git]`."""

import os
import re
import subprocess
import sys
import tempfile
import time
import venv
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from poicore.figures.palette import TRUTH
from tests.browser import browsing, pixels_of, serving, settle, sign_in

ROOT = Path(__file__).resolve().parents[1]


def wheel_in(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, stdout=subprocess.DEVNULL)
    (wheel,) = folder.glob("*.whl")
    tops = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"poicore"}, tops
    return wheel


def main(source):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True)
        programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        torch = re.search(r"torch==\S+", (ROOT / "requirements.txt").read_text())[0]
        target = wheel_in(folder) if source == "wheel" else f"git+{ROOT.as_uri()}"
        subprocess.run([programs / "python", "-m", "pip", "install", "--quiet", torch, target], check=True)
        with serving(folder / "home", [programs / "poicore"], cwd=folder) as url, browsing() as page:
            sign_in(page, url)
            page.goto(url)
            button = page.get_by_role("button", name="Try the demo")
            expect(button).to_have_css("background-color", "rgb(31, 111, 168)")
            expect(page.get_by_test_id("stHeaderLogo")).to_be_visible()
            started = time.monotonic()
            button.click()
            page.wait_for_url("**/predict*", timeout=600_000)
            settle(page)
            # The truth's pin is on the overview or on its inset, which share a row.
            maps = page.get_by_test_id("stHorizontalBlock").filter(has=page.get_by_test_id("stDeckGlJsonChart")).last
            pixels_of(maps, TRUTH.colour)
            print(f"Installed from {source}: the demo reached its map in {time.monotonic() - started:.0f} s.")
        assert len(list(folder.glob("home/runs/*/run.json"))) == 10


if __name__ == "__main__":
    main(*sys.argv[1:] or ["wheel"])
