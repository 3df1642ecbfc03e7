"""What lies under a printed map: streets, tiles, a boundary or the coast."""

import gzip
import http.server
import io
import json
import re
import sqlite3
import threading
import time
from contextlib import closing, suppress

import pytest
import shapely
from PIL import Image
from pmtiles.tile import Compression, TileType, zxy_to_tileid
from pmtiles.writer import write

from poicore import PoicoreError, case_figure
from poicore.figures import coastline, tile_client, tiles
from poicore.figures.tile_source import Unreachable
from tests.browser import free_port
from tests.conftest import unavailable
from tests.printed import assert_legible, colour_share, pdf_of

ROAD, GREEN_TILE = (217, 214, 206), (99, 251, 97)


class Tiles(http.server.BaseHTTPRequestHandler):
    """It sends what its server's `answer` gives for a path, with its server's `caching`."""

    def do_GET(self):
        self.server.asked.append(self.headers["User-Agent"])
        content = self.server.answer(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if is_partial := content and wanted and self.server.has_ranges:
            content = content[int(wanted[1]) : int(wanted[2]) + 1]
        self.server.sent += len(content or b"")
        self.send_response(206 if is_partial else 200 if content else 404)
        if self.server.caching:
            self.send_header("Cache-Control", self.server.caching)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content or b"")
            while self.server.is_endless:
                self.wfile.write(b" ")
                time.sleep(0.01)
            return
        self.server.hung_up.set()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as started:
        started.asked, started.caching, started.url = [], None, f"http://127.0.0.1:{started.server_port}"
        started.has_ranges, started.is_endless, started.sent, started.hung_up = True, False, 0, threading.Event()
        threading.Thread(target=started.serve_forever, args=(0.02,), daemon=True).start()
        yield started
        started.is_endless = False
        started.shutdown()


def map_of(run, **options):
    return case_figure(run, "u0000", panels="map", **options)


def green_tile(_):
    Image.new("RGB", (256, 256), (0, 255, 0)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def tiles_in(folder):
    return {tuple(map(int, file.with_suffix("").parts[-3:])): file.read_bytes() for file in folder.rglob("*.pbf")}


def as_mbtiles(tiles, path, **metadata):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
        rows = [(z, x, 2**z - 1 - y, gzip.compress(data)) for (z, x, y), data in tiles.items()]
        database.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?)", rows)
        if metadata:
            database.execute("CREATE TABLE metadata (name, value)")
            database.executemany("INSERT INTO metadata VALUES (?, ?)", metadata.items())
    return path


def as_pmtiles(tiles, path, **metadata):
    with write(path) as writer:
        for number, data in sorted((zxy_to_tileid(*tile), data) for tile, data in tiles.items()):
            writer.write_tile(number, gzip.compress(data))
        writer.finalize({"tile_type": TileType.MVT, "tile_compression": Compression.GZIP}, metadata)
    return path


def serve_streets(server, tiles, **about):
    files = {"/{}/{}/{}.pbf".format(*tile): data for tile, data in tiles.items()}
    files["/planet"] = json.dumps({"tiles": [server.url + "/{z}/{x}/{y}.pbf"], "maxzoom": 13, **about}).encode()
    server.answer = files.get


def test_streets_are_vectors_and_the_same_from_every_kind_of_source(dortmund, real_data, server, tmp_path):
    figure, tiles = map_of(dortmund, streets=real_data / "tiles"), tiles_in(real_data / "tiles")
    page = pdf_of(figure)
    assert not page.images
    assert colour_share(figure, ROAD) > 0.01
    assert "Dortmund" in page.extract_text() or "Mitte" in page.extract_text()
    assert "© OpenMapTiles, data from OpenStreetMap, openstreetmap.org/copyright" in page.extract_text()
    assert_legible(figure)
    serve_streets(server, tiles)
    sources = [as_mbtiles(tiles, tmp_path / "a.mbtiles"), as_pmtiles(tiles, tmp_path / "a.pmtiles")]
    for source in (*sources, server.url + "/planet", server.url + "/{z}/{x}/{y}.pbf"):
        assert map_of(dortmund, streets=source).as_bytes("pdf") == figure.as_bytes("pdf"), source


def test_a_pmtiles_url_is_read_in_ranges_that_are_cached_until_the_file_changes(dortmund, real_data, server, tmp_path):
    tiles, url = tiles_in(real_data / "tiles"), server.url + "/a.pmtiles?v=1"
    archive = as_pmtiles(tiles, tmp_path / "a.pmtiles").read_bytes()
    server.answer = lambda _: archive
    expected = map_of(dortmund, streets=real_data / "tiles").as_bytes("pdf")
    assert map_of(dortmund, streets=url).as_bytes("pdf") == expected
    assert (sent := server.sent) < len(archive) / 4
    map_of(dortmund, streets=url)
    assert server.sent == sent + 127
    archive = as_pmtiles(tiles, tmp_path / "b.pmtiles", name="moves every tile").read_bytes()
    assert map_of(dortmund, streets=url).as_bytes("pdf") == expected
    assert server.sent > 1.9 * sent


@pytest.mark.parametrize(
    ("path", "content", "has_ranges", "cause"),
    [
        ("a.pmtiles", b"PMTiles", False, "does not support the range requests"),
        ("a.pmtiles", b"<html>", True, "cannot be read as PMTiles"),
        ("a.pmtiles", None, True, "has no such PMTiles file"),
        ("a.mbtiles", 17 * 2**20, True, "sent over 16 MB"),
    ],
)
def test_a_remote_file_that_cannot_be_read_in_parts_is_refused(dortmund, server, path, content, has_ranges, cause):
    server.answer, server.has_ranges = lambda _: content and bytes(content), has_ranges
    with pytest.warns(UserWarning, match=cause):
        map_of(dortmund, streets=f"{server.url}/{path}")


@pytest.mark.parametrize("path", ["a.pmtiles", "planet", "{z}/{x}/{y}.pbf"])
def test_an_endless_download_is_stopped_at_the_time_limit(dortmund, server, monkeypatch, path):
    monkeypatch.setattr(tile_client, "_LIMIT_S", 0.5)
    server.answer, server.is_endless = lambda _: b" ", True
    with pytest.warns(UserWarning, match="took over 0.5 s"):
        map_of(dortmund, streets=f"{server.url}/{path}")
    assert not server.asked or server.hung_up.wait(60)


def test_a_tilejson_may_count_rows_from_the_south(dortmund, real_data, server):
    flipped = {(z, x, 2**z - 1 - y): data for (z, x, y), data in tiles_in(real_data / "tiles").items()}
    serve_streets(server, flipped, scheme="tms")
    expected = map_of(dortmund, streets=real_data / "tiles").as_bytes("pdf")
    assert map_of(dortmund, streets=server.url + "/planet").as_bytes("pdf") == expected


def test_a_sources_own_credit_is_printed_unless_another_is_given(dortmund, real_data, server, tmp_path):
    tiles = {tile: data for tile, data in tiles_in(real_data / "tiles").items() if tile[0] == 13}
    about = {"attribution": '<a href="https://a.test">&copy; Town   survey</a>'}
    serve_streets(server, tiles, **about)
    files = as_mbtiles(tiles, tmp_path / "a.mbtiles", **about), as_pmtiles(tiles, tmp_path / "a.pmtiles", **about)
    for source in (server.url + "/planet", *files):
        assert pdf_of(map_of(dortmund, streets=source)).extract_text().endswith("\n© Town survey")
    assert pdf_of(map_of(dortmund, streets=source, tile_credit="Mine")).extract_text().endswith("\nMine")


def test_tiles_in_another_schema_are_neither_drawn_nor_credited(dortmund, real_data, server):
    tiles = tiles_in(real_data / "tiles")
    renamed = {tile: data.replace(b"transportation", b"street_centres") for tile, data in tiles.items()}
    serve_streets(server, renamed, attribution="© Town survey")
    with pytest.warns(UserWarning, match="not in the OpenMapTiles schema"):
        assert "©" not in pdf_of(map_of(dortmund, streets=server.url + "/planet")).extract_text()


def test_only_a_choice_of_streets_goes_to_their_server_and_only_once(dortmund, real_data, server, monkeypatch):
    serve_streets(server, tiles_in(real_data / "tiles"))
    monkeypatch.setenv("POICORE_STREETS", server.url + "/planet")
    map_of(dortmund)
    assert not server.asked
    map_of(dortmund, background="streets")
    asked = len(server.asked)
    map_of(dortmund, background="streets")
    assert len(server.asked) == asked > 1
    map_of(dortmund, background="streets", refresh=True)
    assert len(server.asked) == 2 * asked


def test_a_page_of_html_in_place_of_a_tile_is_neither_credited_nor_kept(dortmund, real_data, server):
    server.answer, streets = lambda _: b"<html>Sign in first</html>", server.url + "/{z}/{x}/{y}.pbf"
    with pytest.warns(UserWarning, match="not a vector tile"):
        assert "OpenMapTiles" not in pdf_of(map_of(dortmund, streets=streets)).extract_text()
    serve_streets(server, tiles_in(real_data / "tiles"))
    assert colour_share(map_of(dortmund, streets=streets), ROAD) > 0.01


@pytest.mark.parametrize(("name", "cause"), [("nowhere", "there is no"), ("junk.pmtiles", "cannot be read")])
def test_a_bad_source_of_streets_is_named(dortmund, tmp_path, name, cause):
    (tmp_path / "junk.pmtiles").write_text("junk")
    with pytest.warns(UserWarning, match=f"are not available.*{cause}"):
        map_of(dortmund, streets=tmp_path / name)


def test_bitmap_tiles_are_credited_cached_and_asked_for_by_name(dortmund, server):
    server.answer = green_tile
    options = {"background": "tiles", "tile_url": server.url + "/{z}/{x}/{y}.png", "tile_credit": "© Test tiles"}
    assert colour_share(map_of(dortmund, **options), GREEN_TILE) > 0.35
    assert 0 < (asked := len(server.asked)) <= 30
    assert server.asked[0].startswith("poicore/")
    page = pdf_of(map_of(dortmund, **options))
    assert (len(page.images), len(server.asked)) == (1, asked)
    assert "© Test tiles" in page.extract_text()


def test_an_error_tile_sent_with_no_cache_is_not_drawn_credited_or_kept(dortmund, server):
    server.answer, server.caching = green_tile, "no-cache"
    options = {"background": "tiles", "tile_url": server.url + "/{z}/{x}/{y}.png"}
    with pytest.warns(UserWarning, match="tiles are not available"):
        page = pdf_of(map_of(dortmund, **options))
    assert not page.images
    assert "OpenStreetMap" not in page.extract_text()
    server.caching = "max-age=3600"
    assert "openstreetmap.org/copyright" in pdf_of(map_of(dortmund, **options)).extract_text()


def test_a_tile_is_fetched_again_once_its_lifetime_is_over(dortmund, server):
    server.answer, server.caching = green_tile, "max-age=0"
    for _ in range(2):
        asked = len(server.asked)
        map_of(dortmund, background="tiles", tile_url=server.url + "/{z}/{x}/{y}.png")
        assert len(server.asked) > asked


def test_without_tiles_the_figure_is_still_made_and_says_so(runs, no_coastline, monkeypatch):
    monkeypatch.setenv("POICORE_TILE_URL", f"http://127.0.0.1:{free_port()}/{{z}}/{{x}}/{{y}}.png")
    with pytest.warns(UserWarning, match="tiles are not available"):
        assert not pdf_of(case_figure(runs["markov"], "u03", background="tiles")).images


def test_the_cache_stays_open_until_a_request_that_was_given_up_has_ended(tmp_path, monkeypatch):
    started, released, closed = (threading.Event() for _ in range(3))

    def get(url):
        if url.endswith("/1"):
            started.set()
            return released.wait(60)
        started.wait(60)
        raise Unreachable("it is down")

    with pytest.raises(Unreachable), tiles.opened("http://127.0.0.1/{z}/{y}/{x}", tmp_path, False) as source:
        monkeypatch.setattr(source.client, "get", get)
        monkeypatch.setattr(source.client.on_disk, "close", closed.set)
        source.read([tiles.Tile(x, 0, 1) for x in range(2)])
    assert not closed.is_set()
    released.set()
    assert closed.wait(60)


def test_a_boundary_file_is_drawn(runs, tmp_path):
    middle = runs["markov"].predict("u03").case.history["lon"].tail(8).median()
    (tmp_path / "half.geojson").write_text(json.dumps(shapely.box(-75, 40, middle, 42).__geo_interface__))
    figure = case_figure(runs["markov"], "u03", boundary=tmp_path / "half.geojson")
    assert min(colour_share(figure, (247, 246, 242)), colour_share(figure, (233, 236, 239))) > 0.05
    (tmp_path / "half.geojson").write_text("{")
    with pytest.raises(PoicoreError, match="boundary file is damaged"):
        case_figure(runs["markov"], "u03", boundary=tmp_path / "half.geojson")


def test_the_coastline_parts_manhattan_from_new_jersey(trained, runs):
    if not coastline.is_installed():
        unavailable("the coastline extra is not installed")
    task = coastline.coastline_task(trained, runs["stan"].dataset.id)
    land = shapely.GeometryCollection(coastline.land_in(task, (-74.1, 40.6, -73.8, 40.9), 1e-4, wait=True))
    manhattan, hudson, hoboken = (shapely.Point(lon, 40.745) for lon in (-73.99, -74.017, -74.035))
    assert [land.intersects(point) for point in (manhattan, hudson, hoboken)] == [True, False, True]
    assert "openstreetmap.org/copyright" in pdf_of(case_figure(runs["stan"], "u03")).extract_text()
    # Zoomed out, the shore keeps its shape.
    wide = shapely.GeometryCollection(coastline.land_in(task, (-78, 38, -70, 43), 2e-3, wait=True))
    assert [wide.intersects(point) for point in (manhattan, hudson, hoboken)] == [True, False, True]
