"""Predict in a browser: the journey, clicks on pins and a presentation."""

import numpy as np
import pytest
from playwright.sync_api import expect

from poicore import Workspace
from poicore.data.demo import demo_table
from poicore.evaluation.journey import journey_of
from poicore.figures.palette import TRUTH
from tests.browser import (
    browsing,
    click_map,
    follow,
    link_of,
    pixels_of,
    serving,
    settle_soundly,
    the_map,
    visit,
    without_a_coast,
)


@pytest.fixture(scope="module")
def served(chromium, tmp_path_factory):
    """A run of STAN+, and the link to a user's case."""
    workspace = Workspace(tmp_path_factory.mktemp("predict"))
    table = demo_table(people=6, weeks=5)
    run = workspace.train(workspace.import_checkins(table, "city"), "stan-plus", device="cpu", epochs=1)
    without_a_coast(workspace, run.dataset)
    with serving(workspace.home) as url:
        yield run, f"{url}/predict?user=u03&basemap=None"


def test_a_click_chooses_a_step_and_play_runs_to_the_end_or_until_it_is_stopped(served):
    run, link = served
    steps = journey_of([run], run.predict("u03").case).steps
    with browsing(maps=False) as page:
        button = page.locator(".st-key-play button")

        def click_on(position):
            box = page.locator(".st-key-journey .nsewdrag").bounding_box()
            at = (box["x"] + box["width"] * (position + 0.5) / len(steps), box["y"] + box["height"] / 2)
            page.mouse.move(*at, steps=3)
            expect(page.locator(".st-key-journey .hovertext")).to_contain_text(f"Step {steps[position]}:")
            page.mouse.click(*at)
            expect(page.get_by_text(f"User u03, step {steps[position]}")).to_be_visible()
            settle_soundly(page)

        visit(page, link)
        click_on(len(steps) - 3)
        columns = page.locator(".st-key-journey .barlayer .point path")
        columns.first.evaluate("column => column.id = 'kept'")
        page.get_by_role("button", name="Earlier").click()
        expect(columns.nth(len(steps) - 4)).to_have_css("fill-opacity", "0.25")
        expect(columns.nth(len(steps) - 3)).to_have_css("fill-opacity", "0")
        settle_soundly(page)
        # Another step moves the mark, and does not draw the strip again. The same column can be clicked again.
        expect(columns.first).to_have_id("kept")
        click_on(len(steps) - 3)
        button.click()
        expect(page.get_by_text(f"User u03, step {steps[-2]}")).to_be_visible()
        expect(page.get_by_text(f"User u03, step {steps[-1]}")).to_be_visible()
        expect(button).to_contain_text("Play")
        # At the end, Play starts again.
        button.click()
        expect(page.get_by_text(f"User u03, step {steps[0]}")).to_be_visible()
        page.get_by_role("button", name="Pause").click()
        expect(button).to_contain_text("Play")
        settle_soundly(page)
        assert int(link_of(page)["step"][0]) < steps[-1]
        button.click()
        expect(button).to_contain_text("Pause")
        follow(page, "Data")
        follow(page, "Predict")
        expect(button).to_contain_text("Play")
        assert int(link_of(page)["step"][0]) < steps[-1]


def test_a_click_on_a_pin_adds_its_poi(served):
    run, link = served
    with browsing() as page:
        visit(page, f"{link}&adding=true&k=1&past_visits=1")
        star = {tuple(pixel) for pixel in pixels_of(the_map(page), TRUTH.colour, 100)}
        # The route has the star's colour too, but is thinner.
        inner = [(y, x) for y, x in star if {(y + 5, x), (y - 5, x), (y, x + 5), (y, x - 5)} <= star]
        click_map(page, the_map(page), *np.median(inner, axis=0))
        expect(page.get_by_text("Before the edit")).to_be_visible()
        settle_soundly(page)
        assert link_of(page)["add"] == [run.predict("u03").case.truth]


def test_a_presentation_shows_what_qualifies_a_rank(served):
    with browsing(maps=False) as page:
        visit(page, f"{served[1]}&presenting=true&hide_visited=true&k=20")
        for words in ("Visited POIs are hidden.", "† marks a model", "STAN+ is poicore's variant of STAN"):
            expect(page.get_by_text(words)).to_be_in_viewport(ratio=1)
