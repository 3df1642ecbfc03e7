"""A dashboard server on 127.0.0.1, and a browser that can reach nothing else."""

import io
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, urlsplit

import numpy as np
import shapely
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright

from poicore import storage
from poicore.figures import coastline

LOAD_MS = 60_000
# The link that each server printed, by its port.
LINKS = {}
expect.set_options(timeout=LOAD_MS)


def chromium_path():
    names = (os.environ.get("POICORE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, filter(None, names))), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(line, home, cwd=None, log=subprocess.DEVNULL, **variables):
    """A server's address, once it has printed its link."""
    settings = {**os.environ, "POICORE_HOME": str(home), **variables}
    server = subprocess.Popen(line, env=settings, cwd=cwd, stdout=subprocess.PIPE, stderr=log, text=True)
    try:
        link = next(each.strip() for each in server.stdout if "?token=" in each)
        threading.Thread(target=server.stdout.read, daemon=True).start()
        LINKS[urlsplit(link).port] = link
        yield link.partition("/?")[0]
    finally:
        server.terminate()
        server.wait(30)


def serving(home, command=(sys.executable, "-m", "poicore"), cwd=None, log=subprocess.DEVNULL, flags=()):
    return running([*command, "dashboard", "--port", str(free_port()), "--no-browser", *flags], home, cwd, log)


def sign_in(page, url):
    """Give the browser the cookie that the printed link does."""
    page.context.request.get(LINKS[urlsplit(url).port])


@contextmanager
def browsing(width=1280, height=800, scheme="light", scale=1, maps=True):
    """A page, whose `refused` lists the aborted requests. Without `maps` it has no WebGL, and is twice as fast."""
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    # Every other host fails inside the browser. Playwright's routes would do that too, but they turn off the cache.
    flags += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += [] if maps else ["--disable-3d-apis", "--disable-gpu", "--disable-software-rasterizer"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=flags)
        size = {"width": width, "height": height}
        context = browser.new_context(
            viewport=size, color_scheme=scheme, device_scale_factor=scale, reduced_motion="reduce"
        )
        context.set_default_timeout(LOAD_MS)
        page = context.new_page()
        page.refused = []
        page.on("requestfailed", lambda request: "NAME_NOT" in request.failure and page.refused.append(request.url))
        yield page
        browser.close()


def settle(page):
    """Wait until the script has run and its pictures have loaded."""
    page.get_by_test_id("stHeading").first.wait_for()
    page.wait_for_timeout(400)
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.get_by_test_id("stSkeleton")).to_have_count(0)


def pick(page, label, option):
    page.get_by_role("combobox", name=label).first.click()
    page.get_by_role("option", name=option).first.click()
    settle(page)


def pixels_of(element, colour, at_least=40):
    """Wait until an element really shows a colour, and give those pixels' rows and columns."""
    wanted, deadline = np.array(ImageColor.getrgb(colour)), time.monotonic() + LOAD_MS / 1000
    while True:
        picture = np.array(Image.open(io.BytesIO(element.screenshot())).convert("RGB")).astype(int)
        found = np.argwhere(np.abs(picture - wanted).max(axis=2) <= 8)
        if len(found) >= at_least:
            return found
        assert time.monotonic() < deadline, f"only {len(found)} pixels are {colour}"
        element.page.wait_for_timeout(500)


def click_map(page, element, row, column):
    box = element.bounding_box()
    page.mouse.move(box["x"] + column, box["y"] + row)
    page.wait_for_timeout(700)
    page.mouse.click(box["x"] + column, box["y"] + row)


def the_map(page):
    return page.get_by_test_id("stDeckGlJsonChart").first


def settle_soundly(page):
    settle(page)
    expect(page.locator('[data-testid="stException"], [data-testid="stAlertContentError"]')).to_have_count(0)


def visit(page, url):
    sign_in(page, url)
    page.goto(url)
    settle_soundly(page)


def follow(page, title):
    """Go to another page by the bar at the top."""
    # A tooltip under the pointer may cover the bar.
    page.mouse.move(1, 1)
    if ":" in title:
        page.get_by_test_id("stTopNavSection").last.click()
    page.locator('[data-testid="stTopNavLink"], [data-testid="stTopNavDropdownLink"]').filter(
        has_text=title, visible=True
    ).first.click()
    heading = "Where will they go next?" if title == "Home" else title.partition(":")[0]
    expect(page.get_by_test_id("stHeading").first).to_contain_text(heading)
    settle_soundly(page)


def link_of(page):
    return parse_qs(urlsplit(page.url).query)


def lasso(page, plot, corners):
    """Drag round corners that are given as shares of the plot's width and height."""
    plot.scroll_into_view_if_needed()
    box = plot.locator(".nsewdrag").bounding_box()
    for number, (x, y) in enumerate(np.array(corners) * [box["width"], box["height"]]):
        page.mouse.move(box["x"] + x, box["y"] + y, steps=4)
        if not number:
            page.mouse.down()
    page.mouse.up()


def without_a_coast(workspace, dataset):
    """Clipping a coastline takes many seconds, so an empty one stands in."""
    empty = shapely.from_wkt("GEOMETRYCOLLECTION (POLYGON EMPTY, POLYGON EMPTY, POLYGON EMPTY)").wkb
    storage.write_bytes(coastline.coastline_task(workspace, dataset.id).path, empty)
