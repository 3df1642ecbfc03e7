"""The Figures page with earlier figures' recipes, and with tile URLs that hold a key."""

import pytest

from poicore.figures.case_figure import write_bundle
from poicore.figures.recipe import make_recipe
from tests.browser import free_port
from tests.dashboard.test_pages import opened, sound, use, widget

pytestmark = pytest.mark.usefixtures("no_coastline")


def test_the_page_opens_a_recipe_that_the_workspace_keeps(city, runs, tmp_path):
    recipe = make_recipe(runs=[runs["markov"].id], user="u05", step=40, anonymous=True, background="pois")
    *_, kept = write_bundle(city, recipe, tmp_path / "case.pdf")
    app = use(opened("figures", user="u01"), "Or the recipe of an anonymous figure, from the workspace", kept.name)
    view = {name: "".join(app.query_params[name]) for name in ("user", "step", "anonymous")}
    assert view == {"user": "u05", "step": "40", "anonymous": "True"}


def test_the_page_asks_for_a_tile_url_again_and_keeps_it_out_of_the_link(city, runs):
    url = f"http://127.0.0.1:{free_port()}/{{z}}/{{x}}/{{y}}.png?key=opensesame"
    recipe = make_recipe(runs=[runs["markov"].id], user="u05", background="tiles", tile_url=url)
    app = opened("figures", background="pois")
    file = ("a.recipe.json", recipe.as_bytes(), "application/json")
    widget(app, "The .recipe.json of an earlier figure").set_value(file).run()
    assert "Give the URL again" in app.error[0].value
    sound(widget(app, "Tile URL").set_value(url).run())
    assert "opensesame" not in str([app.query_params, app.warning[0].value, app.code[0].value])


@pytest.mark.parametrize(("page", "models"), [("predict", ["stan", "markov"]), ("beam", ["stan", "markov", "hmt-grn"])])
def test_a_figure_of_this_case_has_the_runs_in_view_and_no_earlier_titles(city, runs, page, models):
    earlier = {"figure_runs": [runs["stan"].id, runs["automtn"].id], "panel_titles": "map=A day out"}
    app = opened(page, run=runs["stan"].id, beside=runs["markov"].id, user="u05", background="pois", **earlier)
    use(app, "Make a figure of this case")
    assert widget(app, "Runs").value == [runs[model].id for model in models]
    assert widget(app, "Panel (a)").value == ""
