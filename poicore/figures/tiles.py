"""Map tiles from a server, a folder, or an MBTiles or PMTiles file."""

import re
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import mercantile
import numpy as np
from mercantile import Tile
from pmtiles.reader import MmapSource, Reader

from poicore.figures.frame import Frame
from poicore.figures.tile_cache import ARCHIVE_VERSION
from poicore.figures.tile_client import TileClient
from poicore.figures.tile_source import NoTiles, TileData, TileSource, credit_in
from poicore.figures.tile_urls import OPENFREEMAP, host_of, is_url

EQUATOR_M = 40_075_016.7
_PMTILES_HEADER = 127


def zoom_for(frame: Frame, tile_points: float) -> int:
    """Return the zoom at which a tile is printed about `tile_points` wide."""
    return max(0, round(np.log2(EQUATOR_M * np.cos(np.radians(frame.lat)) / (frame.metres_per_point * tile_points))))


def tiles_under(frame: Frame, zoom: int) -> list[Tile]:
    west, south, east, north = frame.degrees
    west, east = (west + 180) % 360 - 180, (east + 180) % 360 - 180
    return list(dict.fromkeys(mercantile.tiles(west, max(south, -85), east, min(north, 85), zoom)))


def _row_from_south(tile: Tile) -> int:
    return 2**tile.z - 1 - tile.y


def _found(tiles: Sequence[Tile], contents: Sequence[bytes | None]) -> dict[Tile, TileData]:
    return {tile: TileData(content) for tile, content in zip(tiles, contents, strict=True) if content}


class Server:
    """A URL with {z}, {x} and {y}, or that of a TileJSON."""

    def __init__(self, url: str, client: TileClient) -> None:
        self.client = client
        about: dict[str, Any] = {}
        # Another server's TileJSON may hold URLs with keys.
        on_disk = url == OPENFREEMAP
        try:
            if "{x}" not in url:
                about = client.map(partial(client.get, on_disk=on_disk), [url])[0].json()
            self.template = url if "{x}" in url else urljoin(url, about["tiles"][0])
            self.deepest = int(about.get("maxzoom", 99))
        except (ValueError, LookupError, TypeError):
            (client.on_disk if on_disk else client.in_memory).cache.delete(urls=[url])
            raise NoTiles(f"{client.host} sent no TileJSON, and the URL has no {{z}}, {{x}} and {{y}}") from None
        self.counts_from_south = about.get("scheme") == "tms"
        self.credit = credit_in(about)

    def _url(self, tile: Tile) -> str:
        url = self.template
        row = _row_from_south(tile) if self.counts_from_south else tile.y
        for name, value in {"z": tile.z, "x": tile.x, "y": row, "s": "a", "r": ""}.items():
            url = url.replace(f"{{{name}}}", str(value))
        return url

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        tiles = [tile for tile in tiles if tile.z <= self.deepest]
        replies = self.client.map(self.client.get, map(self._url, tiles))
        return {
            tile: TileData(reply.content, not re.search("no-cache|no-store", reply.headers.get("Cache-Control", "")))
            for tile, reply in zip(tiles, replies, strict=True)
            if reply.status_code == 200 and reply.content
        }

    def forget(self, tile: Tile) -> None:
        self.client.on_disk.cache.delete(urls=[self._url(tile)])


class RemoteArchive:
    """A PMTiles file on a server. Only the byte ranges that a map needs are downloaded."""

    def __init__(self, url: str, client: TileClient) -> None:
        self.client = client
        self._url = url
        self._version = ""
        self._reader = Reader(cache(self._bytes))
        with self._reading():
            self.credit = credit_in(client.map(Reader.metadata, [self._reader])[0])

    def _bytes(self, offset: int, length: int) -> bytes:
        headers = {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
        reply = self.client.get(self._url, headers | {ARCHIVE_VERSION: self._version})
        if reply.status_code != 206:
            raise NoTiles(f"{self.client.host} has no such PMTiles file")
        if (offset, length) == (0, _PMTILES_HEADER):
            # The header is read first and is never cached, so the ranges of a file that was replaced are not reused.
            self._version = str(zlib.crc32(reply.content + reply.headers.get("ETag", "").encode()))
        return reply.content

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except NoTiles:
            raise
        except Exception:
            raise NoTiles(f"the file on {self.client.host} cannot be read as PMTiles") from None

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        with self._reading():
            return _found(tiles, self.client.map(lambda tile: self._reader.get(tile.z, tile.x, tile.y), tiles))

    def forget(self, tile: Tile) -> None:
        """Do nothing, because the same version of the file would give the same bytes."""


@dataclass(frozen=True)
class OnDisk:
    path: Path

    @contextmanager
    def _archive(self) -> Iterator[Reader | sqlite3.Connection]:
        if self.path.suffix.lower() == ".pmtiles":
            with self.path.open("rb") as file:
                yield Reader(MmapSource(file))
        else:
            with closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as database:
                yield database

    @property
    def credit(self) -> str:
        # A folder has no metadata, and an archive's tiles can be drawn without it.
        with suppress(Exception), self._archive() as archive:
            if isinstance(archive, Reader):
                return credit_in(archive.metadata())
            return credit_in(dict(archive.execute("SELECT name, value FROM metadata")))
        return ""

    def _contents(self, tiles: Sequence[Tile]) -> list[bytes | None]:
        if self.path.is_dir():
            files = (next((self.path / str(z) / str(x)).glob(f"{y}.*"), None) for x, y, z in tiles)
            return [file.read_bytes() if file else None for file in files]
        with self._archive() as archive:
            if isinstance(archive, Reader):
                return [archive.get(z, x, y) for x, y, z in tiles]
            query = "SELECT max(tile_data) FROM tiles WHERE zoom_level = ? AND tile_column = ? AND tile_row = ?"
            return [archive.execute(query, (tile.z, tile.x, _row_from_south(tile))).fetchone()[0] for tile in tiles]

    def read(self, tiles: Sequence[Tile]) -> dict[Tile, TileData]:
        if not self.path.exists():
            raise NoTiles(f"there is no {self.path}")
        try:
            return _found(tiles, self._contents(tiles))
        except Exception as error:
            raise NoTiles(f"{self.path.name} cannot be read as a folder of tiles, MBTiles or PMTiles") from error

    def forget(self, tile: Tile) -> None:
        """Do nothing, because tiles on disk are not cached."""


@contextmanager
def opened(where: str, cache_folder: Path, refresh: bool) -> Iterator[TileSource]:
    if not is_url(where):
        yield OnDisk(Path(where).expanduser())
        return
    if not host_of(where):
        raise NoTiles("the source is neither an existing path nor a valid URL that starts with http:// or https://")
    is_archive = re.match(r"(?i)[^?#]*\.pmtiles([?#]|$)", where)
    with closing(TileClient(where, cache_folder, refresh)) as client:
        yield RemoteArchive(where, client) if is_archive else Server(where, client)
