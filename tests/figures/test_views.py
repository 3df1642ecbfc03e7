"""What each model's printed panels show of a case."""

import re

import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib.patches import Polygon

from poicore import geo
from poicore.figures.case_figure import compose
from poicore.figures.recipe import make_recipe
from tests.making import PAPERS, random_table
from tests.printed import PLAIN, assert_legible, assert_pins_are_clear


def composed(runs, user="u03", **options):
    return compose(runs, make_recipe(runs=[run.id for run in runs], user=user, **PLAIN | options))


def test_cited_check_ins_have_their_own_letters_in_the_panel_and_on_the_map(runs):
    made = composed([runs["stan"], runs["automtn"]], details=0)
    words, history = assert_legible(made.figure), made.scene.case.history
    assert [badge.text for _, _, badge in made.scene.letters] == list("ABCD")
    on_maps = [each.get_text() for axes in made.figure.axes if axes.get_gid() == "map" for each in axes.texts]
    for position, poi, badge in made.scene.letters:
        assert (history["poi"][position], badge.text in on_maps) == (poi, True)
        time = history["local_time"][position]
        assert any(f"{time:%a} {time.day} {time:%b %H:%M}" in each for each in words)


def test_self_attention_prints_its_diagonal_apart(runs):
    panel = composed([runs["stan"]], panels="views").plotted["panels"]["(b)"]
    attention = runs["stan"].explain("u03").attention
    assert np.isnan(np.diag(panel["attention"])).all()
    assert panel["itself"].tolist() == np.diag(attention)[-8:].tolist()
    np.testing.assert_allclose(np.nansum(panel["attention"], axis=1) + panel["itself"] + panel["earlier"], 1, atol=1e-5)


def test_details_are_added_while_the_page_has_room(runs):
    def titles(names, **options):
        return list(composed([runs[name] for name in names], **options).titles.values())[2:]

    assert titles(["automtn"]) == ["AutoMTN: the subsequence at a selected lag", "AutoMTN: correlation by lag"]
    assert (len(titles(["automtn"], details=0)), len(titles(PAPERS))) == (1, 4)


@pytest.mark.parametrize("size", ["acm-column", "acm-page"])
def test_the_beams_maps_are_nested_and_each_row_is_its_own_path(workspace, size):
    run = workspace.train(workspace.import_checkins(random_table(pois=90), "made"), "hmt-grn", epochs=1, dim=8, beam=3)
    pruned = 0
    for user in run.dataset.users[:4]:
        made, found = composed([run], user, panels="views", size=size), run.explain(user)
        words = assert_legible(made.figure)
        assert_pins_are_clear(made.figure)
        *coarser, _ = (axes for axes in made.figure.axes if axes.get_gid() == "map")
        for sheet in coarser:
            (frame,) = (each for each in sheet.patches if isinstance(each, Polygon) and each.get_gid() != "badge")
            assert shapely.box(0, 0, sheet.get_xlim()[1], sheet.get_ylim()[0]).contains(shapely.Polygon(frame.get_xy()))
        ends = {found.beam_ranking[0], found.head_ranking[0], made.scene.case.truth}
        lost = ends - set(found.levels[-1].cells[found.levels[-1].kept])
        assert words.count("pruned") == len(lost)
        assert ("✓" in words) == (made.scene.case.truth in (found.beam_ranking[0], found.head_ranking[0]))
        assert any(each.startswith("The beam decides") for each in words) == found.used_beam
        pruned += len(lost)
    assert pruned


def test_disenpoi_is_compared_with_the_runs_that_lack_a_mechanism_once_they_exist(city, runs):
    run = city.run(runs["disenpoi"].id)
    alone = composed([run], panels="views")
    assert len([note for note in alone.figure.notes if "poicore ablate" in note]) == 2
    no_branch = city.train("city", "disenpoi", epochs=2, geo_graph=False)
    city.train("city", "disenpoi", epochs=2, contrastive=False)
    made = composed([run], panels="views")
    assert made.figure.notes == []
    assert {"With contrastive loss", "Without contrastive loss"} <= set(assert_legible(made.figure))
    top = no_branch.test_predictions().query("rank == 1")
    last = run.dataset.checkins.set_index(["user", "step"]).loc[list(zip(top["user"], top["step"] - 1, strict=True))]
    there = run.dataset.places_by_id(top["poi"])
    km = geo.haversine_km(*last[["lat", "lon"]].to_numpy().T, *there[["lat", "lon"]].to_numpy().T)
    shares = pd.cut(km, [0, 0.1, 0.5, 2, 10, np.inf], right=False).value_counts() / len(km)
    assert made.plotted["panels"]["(b)"]["Top-1, no geo. branch"].tolist() == pytest.approx(shares.tolist())


def test_negative_contributions_are_signed_and_not_percentages(workspace):
    run = workspace.train(workspace.import_checkins(random_table(users=3), "made"), "stan", epochs=1, matching="sum")
    assert (run.explain("u0001").shares[0] < 0).any()
    words = assert_legible(composed([run], "u0001", panels="views", details=0).figure)
    assert any(re.search(r"gives? \+\d\.\d\d to the top score", each) for each in words)


def test_a_figure_without_visited_pois_says_so(runs):
    made = composed([runs["stan"], runs["hmt-grn"]], hide_visited=True, details=0)
    assert made.titles["map"].endswith("(unvisited POIs only)")
    assert made.scene.shown[0].explanation.candidates[:3].tolist() == made.scene.shown[0].ranking.pois
    assert "cannot hide the visited ones" in made.figure.notes[0]
