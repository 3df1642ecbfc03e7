"""Requests to a tile server, all within one time limit."""

import io
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import responses
from pathlib import Path
from typing import Any, TypeVar

import requests
import urllib3
from requests.adapters import HTTPAdapter

from poicore.figures.tile_cache import ABSENT, cached_session
from poicore.figures.tile_source import NoTiles, Unreachable
from poicore.figures.tile_urls import host_of

T = TypeVar("T")
_SILENCE_S, _LIMIT_S, _CLOSE_WAIT_S = 4, 12, 0.5
_AT_ONCE = 2
_LARGEST_MB = 16


class _BoundedAdapter(HTTPAdapter):
    """Stops a download that is too large, or no longer awaited. The timeout of requests only limits silence."""

    def __init__(self, host: str | None, closed: threading.Event) -> None:
        super().__init__()
        self._host = host
        self._closed = closed

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        body = io.BytesIO()
        with super().send(request, *args, **options) as reply:
            if "Range" in request.headers and reply.status_code == 200:
                raise NoTiles(f"{self._host} does not support the range requests that PMTiles needs")
            while piece := reply.raw.read1(2**16, decode_content=True):
                if self._closed.is_set():
                    raise Unreachable(f"{self._host} took too long")
                if body.tell() + body.write(piece) > _LARGEST_MB * 2**20:
                    raise NoTiles(f"{self._host} sent over {_LARGEST_MB} MB, which is neither a tile nor a TileJSON")
        body.seek(0)
        reply.raw = urllib3.HTTPResponse(body, status=reply.status_code, preload_content=False)
        return reply


class TileClient:
    """The requests for one map. Responses are cached for as long as their headers allow."""

    def __init__(self, url: str, cache: Path, refresh: bool) -> None:
        self.host = host_of(url)
        self.on_disk = cached_session(cache)
        self.in_memory = cached_session(None)
        self._refresh = refresh
        self._deadline = time.monotonic() + _LIMIT_S
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._closed = threading.Event()
        for session in (self.on_disk, self.in_memory):
            for scheme in ("http://", "https://"):
                session.mount(scheme, _BoundedAdapter(self.host, self._closed))

    def get(self, url: str, headers: dict[str, str] | None = None, *, on_disk: bool = True) -> requests.Response:
        """Make one request. Call this within `map`, which keeps the time limit."""
        session = self.on_disk if on_disk else self.in_memory
        try:
            reply = session.get(url, headers=headers, timeout=_SILENCE_S, force_refresh=self._refresh)
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError):
            raise Unreachable(f"{self.host} could not be reached") from None
        if reply.status_code not in (200, 206, *ABSENT):
            raise NoTiles(f"{self.host} answered {reply.status_code} {responses.get(reply.status_code, '')}".strip())
        return reply

    def map(self, fetch: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Fetch a few items at a time, in what is left of the time limit."""
        try:
            return list(self._pool.map(fetch, items, timeout=self._deadline - time.monotonic()))
        except TimeoutError:
            raise Unreachable(f"{self.host} took over {_LIMIT_S} s") from None

    def close(self) -> None:
        """Close the session in a thread, once it is idle: SQLite crashes if it is closed during a request."""

        def once_idle() -> None:
            self._pool.shutdown(cancel_futures=True)
            self.on_disk.close()

        self._closed.set()
        (closer := threading.Thread(target=once_idle, daemon=True)).start()
        closer.join(_CLOSE_WAIT_S)
