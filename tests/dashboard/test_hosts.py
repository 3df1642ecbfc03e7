"""The dashboard holds people's movements, so it answers only to names that it was told."""

import http.client
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.browser import serving

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}


def opens_for(url, host):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=30)) as connection:
        headers = {"Host": host, "Origin": f"http://{host}", "Sec-WebSocket-Key": "A" * 22 + "=="}
        connection.request("GET", "/_stcore/stream", headers=UPGRADE | headers)
        return connection.getresponse().status == 101


@pytest.mark.parametrize("flags", [(), ("--allow-host", "proxy.test")])
def test_only_loopback_names_and_those_given_open_a_page(workspace, flags):
    with serving(workspace.home, flags=flags) as url:
        opened = [opens_for(url, host) for host in ("localhost:1", "127.0.0.1", "[::1]:1", "proxy.test", "other.test")]
    assert opened == [True, True, True, bool(flags), False]
