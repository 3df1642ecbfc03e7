"""Maps over a basemap of real streets, which is served from 127.0.0.1."""

import http.server
import json
import shutil
import sys
import threading
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

from poicore.figures.palette import HISTORY, TRUTH
from tests.browser import browsing, click_map, free_port, pixels_of, running, settle, the_map, visit, without_a_coast
from tests.making import random_table, scattered

ROOT = Path(__file__).resolve().parents[2]
# No mark has the roads' colour.
LAND, ROAD = "#F2F3F0", "#B5D8A0"
PALEST_CELL, OUTLINE = "#67A1C6", "#E11D8E"


class Files(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def style_url(real_data, tmp_path):
    folder = shutil.copytree(real_data / "tiles", tmp_path / "served" / "tiles", copy_function=shutil.copyfile).parent
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        tiles = {"type": "vector", "tiles": [url + "/tiles/{z}/{x}/{y}.pbf"], "minzoom": 11, "maxzoom": 13}
        roads = {"source": "streets", "source-layer": "transportation", "paint": {"line-color": ROAD, "line-width": 2}}
        land = {"id": "land", "type": "background", "paint": {"background-color": LAND}}
        style = {
            "version": 8,
            "sources": {"streets": tiles},
            "layers": [land, {"id": "roads", "type": "line", **roads}],
        }
        (folder / "style.json").write_text(json.dumps(style))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"{url}/style.json"
        server.shutdown()


@pytest.fixture
def url(workspace, style_url, tmp_path):
    """A copy of the dashboard whose default basemap is that style, on simulated check-ins in Dortmund."""
    places = scattered(30, spread=0.006)
    places[["lat", "lon"]] += [51.511, 7.455] - places[["lat", "lon"]].mean()
    dataset = workspace.import_checkins(random_table(places=places), "dortmund")
    workspace.train(dataset, "markov")
    without_a_coast(workspace, dataset)
    for folder in ("dashboard", "assets/app"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    basemaps = tmp_path / "assets" / "app" / "basemaps.json"
    styles = json.loads(basemaps.read_text(encoding="utf-8"))
    styles["OpenFreeMap"] |= {"light": style_url, "dark": style_url}
    basemaps.write_text(json.dumps(styles))
    home = tmp_path / "dashboard" / "Home.py"
    flags = [f"--server.port={free_port()}", "--server.headless=true"]
    with running([sys.executable, "-m", "streamlit", "run", str(home), *flags], workspace.home) as started:
        yield started


def test_pins_and_cells_show_over_streets_and_a_click_fades_nothing(chromium, url):
    with browsing() as page:
        logged = []
        page.on("console", lambda message: logged.append(message.text))
        visit(page, f"{url}/predict")
        for colour, count in ((ROAD, 5_000), (HISTORY.colour, 100), (TRUTH.colour, 100)):
            pixels_of(the_map(page), colour, count)
        expect(page.locator(".map-legend").get_by_text("© OpenMapTiles")).to_be_in_viewport()

        visit(page, f"{url}/explore")
        pixels_of(the_map(page), ROAD, 5_000)
        palest = pixels_of(the_map(page), PALEST_CELL, 2_000)
        click_map(page, the_map(page), *pixels_of(the_map(page), OUTLINE).mean(axis=0) - [0, 25])
        expect(page.get_by_text("In the clicked cell")).to_be_visible()
        settle(page)
        page.mouse.move(1, 1)
        pixels_of(the_map(page), PALEST_CELL, 0.8 * len(palest))
        assert [line for line in logged if line.startswith("deck:")] == []
        assert page.refused == []
