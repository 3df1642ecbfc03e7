"""The cache of map tiles. It writes no URL to disk, because a URL may hold a key."""

import logging
from datetime import datetime, timedelta
from pathlib import Path

import requests
from requests.structures import CaseInsensitiveDict
from requests_cache import BaseCache, CachedResponse, CachedSession, SQLiteCache

from poicore._version import __version__
from poicore.figures.tile_urls import OPENFREEMAP

ABSENT = (204, 404)
# A request header whose only use is to keep apart the cached ranges of two versions of a file.
ARCHIVE_VERSION = "X-Archive-Version"
# The lifetime of a tile whose server states none. It is the least that OpenStreetMap's policy allows.
_KEPT = timedelta(days=7)
_HEADERS = ("Cache-Control", "Expires", "ETag", "Last-Modified")
# PNG, JPEG, WebP, gzip and a plain vector tile. Text, such as a TileJSON or an error page, may repeat the key.
_TILE_STARTS = (b"\x89PNG", b"\xff\xd8", b"RIFF", b"\x1f\x8b", b"\x1a")
_IN_MEMORY = BaseCache()

# requests_cache logs the whole URL of a request that failed.
logging.getLogger("requests_cache").setLevel(logging.CRITICAL)


class _DiskCache(SQLiteCache):
    """A cache of tiles under hashes of their URLs, and of OpenFreeMap's TileJSON, which has no key."""

    def save_response(
        self, response: requests.Response, cache_key: str | None = None, expires: datetime | None = None
    ) -> None:
        content = b"" if response.status_code in ABSENT else response.content
        url = OPENFREEMAP if response.url == OPENFREEMAP else ""
        if url or not content or content.startswith(_TILE_STARTS):
            headers = CaseInsensitiveDict({key: response.headers[key] for key in _HEADERS if key in response.headers})
            bare = CachedResponse(status_code=response.status_code, headers=headers, content=content, url=url)
            super().save_response(bare, cache_key, expires)


def cached_session(folder: Path | None) -> CachedSession:
    """Return a session whose cache is in a folder or, without one, in this process's memory."""
    session = CachedSession(
        backend=_DiskCache(folder / "tiles.sqlite") if folder else _IN_MEMORY,
        cache_control=True,
        expire_after=_KEPT,
        stale_if_error=True,
        allowable_codes=(200, 206, *ABSENT),
        match_headers=["Range", ARCHIVE_VERSION],
    )
    session.headers["User-Agent"] = f"poicore/{__version__}"
    return session
