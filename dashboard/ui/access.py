"""Who may open the dashboard: a browser that has followed the link printed at its start."""

import secrets
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlencode

import psutil
import streamlit as st
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_TOKEN = secrets.token_urlsafe(24)
_COOKIE_SECONDS = 90 * 24 * 3600
_REFUSAL = """<!doctype html><title>poicore</title><meta name="color-scheme" content="light dark">
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 34rem; margin: 18vh auto; padding: 0 1rem">
<h2>This dashboard is private</h2>
<p>If you started it, open the link that it printed in your terminal, and then come back to this page.
The link changes each time the dashboard starts.</p>"""
_awaiting_browser = threading.Event()


def _is_token(given: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), _TOKEN.encode())


def _is_launched_browser(connection: HTTPConnection) -> bool:
    """Whether this is the first visit from the owner's account since the server opened a browser.

    That browser is not given the token, since every account can read a process's command line.
    """
    if not (_awaiting_browser.is_set() and connection.client):
        return False
    owner = psutil.Process().username()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp") if process.username() == owner else []
            if any((each.laddr, each.raddr) == (connection.client, connection.scope["server"]) for each in sockets):
                _awaiting_browser.clear()
                return True
    return False


class OwnerOnly:
    """Middleware that guards every request: pages, their stream, pictures, downloads and uploads."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_public = scope["type"] == "lifespan" or scope["path"] == "/_stcore/health"
        await (self._app if is_public else self._answer(HTTPConnection(scope)))(scope, receive, send)

    def _answer(self, connection: HTTPConnection) -> ASGIApp:
        # Browsers share cookies among ports, and one person may have several dashboards open.
        cookie = "poicore-" + "".join(filter(str.isalnum, connection.headers.get("host", "")))
        has_cookie = _is_token(connection.cookies.get(cookie, ""))
        query = connection.query_params
        if connection.scope["type"] == "websocket":
            return self._app if has_cookie else WebSocketClose()
        if has_cookie and "token" not in query:
            return self._app
        if not (has_cookie or _is_token(query.get("token", "")) or _is_launched_browser(connection)):
            return HTMLResponse(_REFUSAL, 403)
        # The token leaves the address bar, so that no link copied from there holds it.
        rest = urlencode([pair for pair in query.multi_items() if pair[0] != "token"])
        response: Response = RedirectResponse(f"?{rest}", 303)
        response.set_cookie(cookie, _TOKEN, _COOKIE_SECONDS, httponly=True)
        return response


@asynccontextmanager
async def announce(_: object) -> AsyncIterator[None]:
    """Print the link once the port is known, and open a browser where there is a screen."""
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    url = f"{scheme}://127.0.0.1:{st.get_option('server.port')}/{st.get_option('server.baseUrlPath').strip('/')}"
    print(f"\nOpen the dashboard with this link, and keep it to yourself:\n\n  {url}?token={_TOKEN}\n", flush=True)
    if not st.get_option("server.headless"):
        _awaiting_browser.set()
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    yield
