"""The dashboard and the workspace hold people's movements, so only their owner gets in."""

import http.client
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from poicore import Workspace
from tests.browser import LINKS, browsing, free_port, link_of, running, serving, settle_soundly
from tests.making import wait_for

HOME = Path(__file__).resolve().parents[2] / "dashboard" / "Home.py"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
NOBODY = 65534
needs_root = pytest.mark.skipif(
    not (hasattr(os, "geteuid") and os.geteuid() == 0 and shutil.which("bash")),
    reason="only root can be another account",
)


def streamlit_run(headless=True):
    flags = [f"--server.port={free_port()}", f"--server.headless={headless}"]
    return [sys.executable, "-m", "streamlit", "run", str(HOME), *flags]


def get(url, path, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse()


def cookie_for(url, host="127.0.0.1"):
    token = urlsplit(LINKS[urlsplit(url).port]).query
    return get(url, f"/?{token}", Host=host).headers["Set-Cookie"].partition(";")[0]


def stream_opens(url, host="127.0.0.1", cookie=""):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-WebSocket-Key": "A" * 22 + "==", "Cookie": cookie}
    return get(url, "/_stcore/stream", **UPGRADE | headers).status == 101


def as_nobody(script):
    return subprocess.run(["bash", "-c", script], user=NOBODY, group=NOBODY, extra_groups=[], capture_output=True)


@pytest.mark.parametrize("flags", [(), ("--allow-host", "proxy.test")])
def test_only_loopback_names_and_those_given_open_a_page(workspace, flags):
    with serving(workspace.home, flags=flags) as url:
        hosts = ("localhost:1", "127.0.0.1", "[::1]:1", "proxy.test", "other.test")
        opened = [stream_opens(url, host, cookie_for(url, host)) for host in hosts]
    assert opened == [True, True, True, bool(flags), False]


@pytest.mark.parametrize("command", ["poicore", "streamlit"])
def test_nothing_is_served_without_the_printed_link(workspace, command):
    with serving(workspace.home) if command == "poicore" else running(streamlit_run(), workspace.home) as url:
        paths = ("/", "/predict?user=u01", "/?token=", "/?token=%C3%A9", "/media/any.png", "/_stcore/metrics")
        assert {get(url, path).status for path in paths} == {403}
        cookie = cookie_for(url)
        assert [stream_opens(url, cookie=each) for each in ("", cookie[:-1], cookie)] == [False, False, True]
        assert get(url, "/predict", Host="127.0.0.1", Cookie=cookie).status == 200


@needs_root
def test_the_browser_that_is_opened_needs_no_token_and_another_account_cannot_take_its_place(workspace, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path / "opened"}\n')
    browser.chmod(0o700)
    with running(streamlit_run(headless=False), workspace.home, BROWSER=str(browser)) as url:
        assert wait_for(lambda: (tmp_path / "opened").exists() and (tmp_path / "opened").read_text()) == f"{url}/\n"
        request = rf"exec 3<>/dev/tcp/127.0.0.1/{urlsplit(url).port}; printf 'GET / HTTP/1.0\r\n\r\n' >&3; head -1 <&3"
        assert b" 403 " in as_nobody(request).stdout
        assert [get(url, "/").status, get(url, "/").status] == [303, 403]


def test_the_token_leaves_the_address_bar(workspace, chromium):
    with serving(workspace.home) as url, browsing(maps=False) as page:
        page.goto(f"{url}/data")
        assert "This dashboard is private" in page.content()
        page.goto(LINKS[urlsplit(url).port].replace("/?", "/data?basemap=None&"))
        settle_soundly(page)
        assert (urlsplit(page.url).path, link_of(page)) == ("/data", {"basemap": ["None"]})
        page.reload()
        settle_soundly(page)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_new_workspace_is_private_and_an_existing_one_keeps_its_mode(tmp_path):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(0o775)
    homes = [Workspace(home).home for home in (tmp_path / "new" / "home", shared)]
    assert [stat.S_IMODE(home.stat().st_mode) for home in homes] == [0o700, 0o775]


@needs_root
def test_another_account_cannot_read_a_new_workspace():
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        workspace = Workspace(Path(name) / "home")
        workspace.demo()
        (record,) = workspace.home.glob("datasets/*/dataset.json")
        assert as_nobody(f"cat {record}").returncode != 0
        workspace.home.chmod(0o755)
        assert as_nobody(f"cat {record}").returncode == 0
