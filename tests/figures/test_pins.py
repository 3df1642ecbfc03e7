"""Badges, icons and the inset on a case's map, and the days of its timeline."""

import re

import numpy as np
import pandas as pd
import pytest
import shapely

from poicore import text
from poicore.figures import icons, map_layout, palette, pins
from poicore.figures.canvas import Box, PrintFigure
from poicore.figures.case_figure import compose
from poicore.figures.categories import KEYWORDS, NEUTRAL, icon_of
from poicore.figures.map_panel import map_with_legend
from poicore.figures.recipe import make_recipe
from poicore.figures.timeline_panel import timeline
from tests.making import scattered, table_of
from tests.printed import PLAIN, assert_legible, assert_pins_are_clear, pdf_of


def composed(run, user, **options):
    return compose([run], make_recipe(runs=[run.id], user=user, **PLAIN | options))


def test_ordinals():
    written = [text.ordinal(number) for number in (1, 2, 3, 4, 11, 12, 13, 21, 112, 1002)]
    assert " ".join(written) == "1st 2nd 3rd 4th 11th 12th 13th 21st 112th 1,002nd"


def test_a_pin_tells_a_check_in_from_a_letter_and_a_rank():
    visits = pd.DataFrame({"poi": ["a", "b"], "step": [4, 5], "number": [1, 2]})
    ranking = pins.Ranking("STAN", palette.marks_for(["stan"])[0], ["b", "a"])
    badges = pins.badges_by_place(visits, None, [ranking], [("a", pins.Badge(palette.HISTORY, "A"))])
    assert {poi: [badge.text for badge in row] for poi, row in badges.items()} == {
        "a": ["1", "A", "2nd"],
        "b": ["2", "1st"],
    }


@pytest.mark.parametrize("shape", sorted(set(palette.SHAPES) - {"star"}))
def test_an_ordinal_fits_every_shape(shape):
    figure = PrintFigure(100, 100)
    for rank in (1, 2, 20):
        badge = pins.rank_badge(palette.Mark("#000000", shape), rank)
        half = figure.width_of(badge.text) / 2
        assert shapely.Polygon(badge.outline * 5.2).contains(shapely.box(-half, -1.8, half, 1.8))


def test_a_long_pin_folds_and_stays_within_its_size():
    row = [pins.Badge(palette.TRUTH), *(pins.rank_badge(mark, 12) for mark in palette.marks_for(list("abcdefgh")))]
    drawn = [shapely.Polygon(badge.outline * [1, -1] + at) for badge, at in zip(row, pins.centres(row), strict=True)]
    width, height = pins.size_of(row)
    assert width < sum(badge.width for badge in row) / 2
    assert shapely.box(-width / 2, -height / 2, width / 2, height / 2).contains(shapely.union_all(drawn))
    assert shapely.union_all(drawn).area == pytest.approx(shapely.area(drawn).sum())


def test_letters_join_their_pins_and_their_numbers(runs):
    scene = composed(runs["markov"], "u03", visits=4).scene
    history, mark = scene.case.history, palette.Mark("#FFFFFF", "circle")
    cited = {"A": len(history) - 3, "B": 0}
    vars(scene)["letters"] = [(at, history["poi"][at], pins.Badge(mark, name)) for name, at in cited.items()]
    written = {}
    for panel in (map_with_legend, timeline):
        figure = PrintFigure(400, 300)
        with figure.styled():
            body = panel(figure, scene, 398)
            body.draw(Box(1, 1, 398, body.best))
        written[panel] = assert_legible(figure)
    assert {"A", "B", "Cited below"} <= set(written[map_with_legend])
    assert [words for words in written[timeline] if len(words) == 1] == ["1", "2", "A", "3", "4"]


@pytest.mark.parametrize(
    ("category", "icon"),
    [
        ("Home (private)", "home"),
        ("Furniture / Home Store", "store"),
        ("Funeral Home", NEUTRAL),
        ("Coffee Shop", "coffee"),
        ("Salon / Barbershop", "content-cut"),
        ("Sports Bar", "glass-cocktail"),
        ("Parking", "car"),
        ("Theme Park", "ticket"),
        ("TRAIN_STATIONS", "train"),
        ("東京駅", NEUTRAL),
        ("", NEUTRAL),
    ],
)
def test_the_last_whole_keyword_chooses_the_icon(category, icon):
    assert icon_of(category) == icon


def test_every_icon_is_a_distinct_outline_of_a_badges_size():
    assert len({icons.svg_path(name) for name in KEYWORDS}) == len(KEYWORDS)
    assert all(0.7 < icons.outline(name).get_extents().max.max() <= 1.1 for name in KEYWORDS)


@pytest.mark.parametrize(("categories", "expected"), [(["Bar", "Gym", "Xyz"], 3 + 5), (["", "", ""], 0)])
def test_icons_are_paths_on_every_pin_and_check_in_or_on_none(workspace, categories, expected):
    table = table_of([[0, 1, 2] * 4] * 3, scattered(3, spread=0.01))
    table["category"] = table["poi"].map(dict(zip(sorted(set(table["poi"])), categories, strict=True)))
    figure = composed(workspace.train(workspace.import_checkins(table, "made"), "markov"), "u0000", visits=4).figure
    assert [each.get_gid() for each in figure.findobj()].count("icon") == expected
    assert not pdf_of(figure).images
    assert_pins_are_clear(figure)


def test_the_inset_takes_the_predictions_rather_than_a_larger_heap_of_old_check_ins():
    rng = np.random.default_rng(0)
    lat, lon = np.vstack([rng.normal([40.7, -74], 0.001, (6, 2)), rng.normal([40.7, -73.9], 0.001, (4, 2))]).T
    predicted, everything = np.arange(10) >= 6, np.ones(10, bool)
    pins_on_a_page = (lat, lon, everything, np.full((10, 2), 3.0), np.array([70, 38]))
    assert map_layout.plan(*pins_on_a_page).magnified.tolist() == (~predicted).tolist()
    assert map_layout.plan(*pins_on_a_page, favoured=predicted).magnified.tolist() == predicted.tolist()


@pytest.mark.parametrize(("size", "visits"), [("acm-page", 8), ("acm-column", 4), ("acm-column", 8)])
def test_a_timeline_has_one_date_format(runs, size, visits):
    made = composed(runs["markov"], "u03", panels="timeline", size=size, visits=visits)
    dates = [words for words in assert_legible(made.figure) if re.search(r"\d [A-Z][a-z]{2}\b", words)]
    assert len(dates) == len({time.date() for time in [*made.scene.visits["local_time"], made.scene.case.time]}) > 1
    assert len({len(words.split()) for words in dates}) == 1
