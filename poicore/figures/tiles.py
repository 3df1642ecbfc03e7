"""Map tiles from a server, a folder, or an MBTiles or PMTiles file."""

import re
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import responses
from pathlib import Path
from urllib.parse import urljoin

import mercantile
import numpy as np
import requests
from mercantile import Tile
from pmtiles.reader import MmapSource, Reader
from requests_cache import CachedSession

from poicore.errors import PoicoreError
from poicore.figures.frame import Frame
from poicore.figures.tile_cache import ABSENT, cached_session
from poicore.figures.tile_urls import OPENFREEMAP, host_of, is_url

EQUATOR_M = 40_075_016.7
_TILE_WAIT_S, _TILES_WAIT_S, _CLOSE_WAIT_S = 4, 12, 0.5
_AT_ONCE = 2


class NoTiles(PoicoreError):
    """Tiles are not available. The message is a clause, and never holds a whole URL, which may hold a key."""


class Unreachable(NoTiles):
    """The server did not answer."""


@dataclass(frozen=True)
class TileData:
    content: bytes
    is_cacheable: bool = True


def zoom_for(frame: Frame, tile_points: float) -> int:
    """Return the zoom at which a tile is printed about `tile_points` wide."""
    return max(0, round(np.log2(EQUATOR_M * np.cos(np.radians(frame.lat)) / (frame.metres_per_point * tile_points))))


def tiles_under(frame: Frame, zoom: int) -> list[Tile]:
    west, south, east, north = frame.degrees
    west, east = (west + 180) % 360 - 180, (east + 180) % 360 - 180
    return list(dict.fromkeys(mercantile.tiles(west, max(south, -85), east, min(north, 85), zoom)))


class Server:
    """A URL with {z}, {x} and {y}, or that of a TileJSON. Responses are cached for as long as their headers allow."""

    def __init__(self, url: str, cache: Path, refresh: bool) -> None:
        self.host = host_of(url)
        self.refresh = refresh
        self.session = cached_session(cache)
        self.template = url
        self.deepest = 99
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        if "{x}" not in url:
            # Another server's TileJSON may hold URLs with keys.
            session = self.session if url == OPENFREEMAP else cached_session(None)
            try:
                about = self._get(url, session).json()
                self.template = urljoin(url, about["tiles"][0])
                self.deepest = int(about.get("maxzoom", 99))
            except (ValueError, LookupError, TypeError):
                session.cache.delete(urls=[url])
                raise NoTiles(f"{self.host} sent no TileJSON, and the URL has no {{z}}, {{x}} and {{y}}") from None

    def _get(self, url: str, session: CachedSession | None = None) -> requests.Response:
        try:
            reply = (session or self.session).get(url, timeout=_TILE_WAIT_S, force_refresh=self.refresh)
        except (requests.RequestException, ValueError):
            raise Unreachable(f"{self.host} could not be reached") from None
        if reply.status_code not in (200, *ABSENT):
            raise NoTiles(f"{self.host} answered {reply.status_code} {responses.get(reply.status_code, '')}".strip())
        return reply

    def _url(self, tile: Tile) -> str:
        url = self.template
        for name, value in {**tile._asdict(), "s": "a", "r": ""}.items():
            url = url.replace(f"{{{name}}}", str(value))
        return url

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        """Return those of the tiles that the server has."""
        tiles = [tile for tile in tiles if tile.z <= self.deepest]
        try:
            replies = list(self._pool.map(self._get, map(self._url, tiles), timeout=_TILES_WAIT_S))
        except TimeoutError:
            raise Unreachable(f"{self.host} took over {_TILES_WAIT_S} s") from None
        return {
            tile: TileData(reply.content, not re.search("no-cache|no-store", reply.headers.get("Cache-Control", "")))
            for tile, reply in zip(tiles, replies, strict=True)
            if reply.status_code == 200 and reply.content
        }

    def forget(self, tile: Tile) -> None:
        """Remove the cached copy of a tile that could not be read."""
        self.session.cache.delete(urls=[self._url(tile)])

    def close(self) -> None:
        """Close the session in a thread, once it is idle: SQLite crashes if it is closed during a request."""

        def once_idle() -> None:
            self._pool.shutdown(cancel_futures=True)
            self.session.close()

        (closer := threading.Thread(target=once_idle, daemon=True)).start()
        closer.join(_CLOSE_WAIT_S)


@dataclass(frozen=True)
class OnDisk:
    path: Path

    def _contents(self, tiles: Sequence[Tile]) -> list[bytes | None]:
        if self.path.is_dir():
            files = (next((self.path / str(z) / str(x)).glob(f"{y}.*"), None) for x, y, z in tiles)
            return [file.read_bytes() if file else None for file in files]
        if self.path.suffix.lower() == ".pmtiles":
            with self.path.open("rb") as file:
                reader = Reader(MmapSource(file))
                return [reader.get(z, x, y) for x, y, z in tiles]
        query = "SELECT max(tile_data) FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
        with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            # MBTiles counts rows from the south.
            return [database.execute(query, (z, x, 2**z - 1 - y)).fetchone()[0] for x, y, z in tiles]

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        if not self.path.exists():
            raise NoTiles(f"there is no {self.path}")
        try:
            contents = self._contents(tiles)
        except Exception as error:
            raise NoTiles(f"{self.path.name} cannot be read as a folder of tiles, MBTiles or PMTiles") from error
        return {tile: TileData(content) for tile, content in zip(tiles, contents, strict=True) if content}

    def forget(self, tile: Tile) -> None:
        """Do nothing, because tiles on disk are not cached."""


TileSource = Server | OnDisk


@contextmanager
def opened(where: str, cache: Path, refresh: bool) -> Iterator[TileSource]:
    if not is_url(where):
        yield OnDisk(Path(where).expanduser())
        return
    if not host_of(where):
        raise NoTiles("the source is neither an existing path nor a valid URL that starts with http:// or https://")
    with closing(Server(where, cache, refresh)) as server:
        yield server
