"""A tile server's key or password reaches the server, and no file or message."""

import base64
import http.server
import json
import logging
import re
import threading

import pytest

from poicore import PoicoreError, run_study
from poicore.figures import tile_cache, tiles
from poicore.figures.case_figure import write_bundle
from poicore.figures.recipe import make_recipe, read_recipe
from poicore.figures.tile_urls import OPENFREEMAP, OPENSTREETMAP, without_secrets
from tests.figures.test_backgrounds import as_pmtiles, green_tile, tiles_in
from tests.making import scattered, table_of

SECRET = "opensesame"
LOGIN = base64.b64encode(f"ada:{SECRET}".encode()).decode()
TILEJSON = {
    "tiles": [f"/{{z}}/{{x}}/{{y}}.pbf?key={SECRET}"],
    "attribution": f'<a href="/{SECRET}">OpenMapTiles</a> http://a.test/terms?key={SECRET}',
}


class Echoing(http.server.BaseHTTPRequestHandler):
    """A server that wants the key, and repeats it wherever a real one might."""

    def do_GET(self):
        self.server.asked.append(self.path)
        has_key = SECRET in self.path or LOGIN in self.headers.get("Authorization", "")
        tile = re.search(r"/(\d+)/(\d+)/(\d+)\.(\w+)", self.path)
        if "moved" in self.path:
            status, content = 302, b""
        elif "Range" in self.headers:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            status, content = 206, self.server.archive[first : last + 1]
        elif not tile:
            status, content = 200, json.dumps(TILEJSON).encode()
        else:
            found = green_tile(None) if tile[4] == "png" else self.server.tiles.get(tuple(map(int, tile.groups()[:3])))
            status, content = 200 if found else 404, found
        if self.server.fault or not has_key:
            status, content = self.server.fault or 403, None
        self.send_response(status, f"For {self.path}")
        self.send_header("Location", self.path.replace("moved/", ""))
        self.send_header("Set-Cookie", f"key={SECRET}")
        self.send_header("Cache-Control", self.server.caching)
        self.end_headers()
        self.wfile.write(f"Nothing at {self.path}".encode() if content is None else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echoing) as started:
        started.asked, started.tiles, started.fault, started.caching = [], {}, None, "max-age=3600"
        started.host = f"127.0.0.1:{started.server_port}"
        threading.Thread(target=started.serve_forever, args=(0.02,), daemon=True).start()
        yield started
        started.shutdown()


def assert_no_secret(folder, *said):
    files = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert [name for name, data in files.items() if SECRET.encode() in data or LOGIN.encode() in data] == []
    assert SECRET not in str(said)


def drawn(workspace, run, path, **options):
    return write_bundle(workspace, make_recipe(runs=[run.id], user="u0000", panels="map", **options), path)


@pytest.mark.parametrize(
    "url",
    [
        "http://HOST/{z}/{x}/{y}.png?key=SECRET",
        "http://ada:SECRET@HOST/{z}/{x}/{y}.png",
        "http://HOST/SECRET/{z}/{x}/{y}.png",
        "http://HOST/moved/{z}/{x}/{y}.png?key=SECRET",
    ],
)
def test_a_recipe_has_no_key_and_works_when_the_url_is_given_again(
    workspace, dortmund, server, tmp_path, monkeypatch, url
):
    url, credit = url.replace("HOST", server.host).replace("SECRET", SECRET), f"© http://a.test/terms?key={SECRET}"
    files, notes, recipe = drawn(
        workspace, dortmund, tmp_path / "a.svg", background="tiles", tile_url=url, tile_credit=credit
    )
    asked, options = len(server.asked), read_recipe(recipe)
    assert (notes, options["tile_url"]) == ([], f"http://{server.host}/...")
    with pytest.raises(PoicoreError, match="POICORE_TILE_URL, with --set tile_url=URL"):
        write_bundle(workspace, make_recipe(**options), tmp_path / "b.svg")
    write_bundle(workspace, make_recipe(**options | {"tile_url": url}), tmp_path / "b.svg")
    monkeypatch.setenv("POICORE_TILE_URL", url)
    write_bundle(workspace, make_recipe(**options), tmp_path / "c.svg")
    assert files[0].read_bytes() == (tmp_path / "b.svg").read_bytes() == (tmp_path / "c.svg").read_bytes()
    assert len(server.asked) == asked or "moved" in url
    assert_no_secret(tmp_path)


@pytest.mark.parametrize("path", ["planet?key=SECRET", "SECRET/planet"])
def test_a_tilejson_with_keyed_urls_is_not_written(workspace, dortmund, server, real_data, tmp_path, path):
    server.tiles, url = tiles_in(real_data / "tiles"), f"http://{server.host}/{path.replace('SECRET', SECRET)}"
    assert drawn(workspace, dortmund, tmp_path / "a.svg", streets=url, anonymous=True)[1][:-1] == []
    assert "OpenMapTiles" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert_no_secret(tmp_path)


@pytest.mark.parametrize("path", ["a.pmtiles?key=SECRET", "moved/SECRET/a.pmtiles"])
def test_the_ranges_of_an_archive_are_cached_without_its_key(workspace, dortmund, server, real_data, tmp_path, path):
    server.archive = as_pmtiles(tiles_in(real_data / "tiles"), tmp_path / "a.pmtiles").read_bytes()
    url = f"http://{server.host}/{path.replace('SECRET', SECRET)}"
    assert drawn(workspace, dortmund, tmp_path / "a.svg", streets=url)[1] == []
    assert_no_secret(tmp_path)


def test_openfreemaps_tilejson_is_kept_on_disk(server, tmp_path, monkeypatch):
    url = f"http://{server.host}/{SECRET}/planet"
    for module in (tiles, tile_cache):
        monkeypatch.setattr(module, "OPENFREEMAP", url)
    for _ in range(2):
        with tiles.opened(url, tmp_path, False) as source:
            assert source.template.endswith(f".pbf?key={SECRET}")
    assert len(server.asked) == 1


@pytest.mark.parametrize("fault", [200, 404, 403, 500])
def test_a_servers_complaint_leaves_no_key(workspace, dortmund, server, tmp_path, caplog, fault):
    caplog.set_level(logging.INFO)
    options = {"background": "tiles", "tile_url": f"http://{server.host}/{{z}}/{{x}}/{{y}}.png?key={SECRET}"}
    server.caching = "max-age=3600" if fault < 500 else "max-age=0"
    drawn(workspace, dortmund, tmp_path / "a.svg", **options)
    server.fault = fault
    recipe = make_recipe(runs=[dortmund.id], user="u0000", panels="map", **options)
    _, notes, _ = write_bundle(workspace, recipe, tmp_path / "a.svg", refresh=True)
    assert "Street tiles" in notes[0]
    assert_no_secret(tmp_path, notes, caplog.text, recipe)


@pytest.mark.parametrize("url", ["127.0.0.1/{z}/{x}/{y}.pbf?key=SECRET", "http://ada:SECRET/x@127.0.0.1/planet"])
def test_a_mistyped_url_is_not_repeated(workspace, dortmund, tmp_path, url):
    _, notes, _ = drawn(workspace, dortmund, tmp_path / "a.svg", streets=url.replace("SECRET", SECRET))
    assert "nor a valid URL" in notes[0]
    assert_no_secret(tmp_path, notes)


def test_a_url_with_no_room_for_a_key_is_stored_whole():
    urls = [OPENFREEMAP, OPENSTREETMAP, "https://{s}.tiles.test:8080/{z}/{x}/{y}@2x.png", "/data/city.pmtiles"]
    assert list(map(without_secrets, urls)) == urls


def test_a_study_writes_no_key(workspace, server, tmp_path):
    workspace.import_checkins(table_of([[*range(6)] * 6] * 3, scattered(6)), "town")
    (file := tmp_path / "study.toml").write_text(
        'datasets = "town"\nours = "markov"\ntrials = 1\n[case]\nanonymous = false\nbackground = "tiles"\n'
        f'tile_url = "http://{server.host}/{{z}}/{{x}}/{{y}}.png?key={SECRET}"\n'
    )
    report = run_study(workspace, file, tmp_path / "out")
    file.unlink()
    assert read_recipe(tmp_path / "out" / "case.recipe.json")["tile_url"] == f"http://{server.host}/..."
    assert_no_secret(tmp_path, report.notes)
