"""Ranking only the places that a user has not visited, by protocol and on request."""

import numpy as np
import pytest
import torch

from poicore import Edit, Model, PoicoreError, Protocol, Workspace, case_figure, compare, comparison_table, geo
from poicore.data.dataset import NO_PART, TEST
from poicore.explain import views
from poicore.models.config import Config
from poicore.models.vocabulary import Vocabulary
from poicore.training.ranking import rank_targets
from tests.making import (
    CPU,
    LEARNED,
    places_of,
    random_table,
    scattered,
    script_of,
    sequences_of,
    split_of,
    table_of,
    text_of,
)

NEW = Protocol(new_places=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("new"))
    workspace.import_checkins(random_table(users=8, length=30, pois=36), "made")
    return workspace


def cases_of(split):
    return [(split.dataset.users[split.dataset.user[row]], int(split.dataset.step[row])) for row in split.targets(TEST)]


@pytest.mark.parametrize("protocol", ["chronological", "leave-last", "given", "getnext"])
def test_the_targets_are_the_protocols_own_less_the_revisits(protocol):
    table = random_table(users=30, pois=40)
    table["split"] = np.array(["train", "validation", "test"])[np.minimum(table.groupby("user").cumcount() // 14, 2)]
    usual, new = split_of(table, protocol), split_of(table, protocol, new_places=True)
    revisit = usual.dataset.checkins.duplicated(["user", "poi"])
    assert new.assignment.target.tolist() == np.where(revisit, NO_PART, usual.assignment.target).tolist()
    assert 0 < len(new.targets(TEST)) < len(usual.targets(TEST))
    assert (new.rows.tolist(), new.id != usual.id) == (usual.rows.tolist(), True)


@pytest.mark.parametrize("name", [*LEARNED, "markov"])
def test_no_visited_place_is_ranked_however_long_ago_it_was(home, name):
    run = home.train("made", name, NEW, **({"epochs": 1, "dim": 8, "window": 5} if name in LEARNED else {}))
    stored = run.test_predictions().groupby(["user", "step"])["poi"].agg(list)
    for case, rank in zip(cases_of(run.split), run.ranks(), strict=True):
        prediction = run.predict(*case, k=99)
        unvisited = set(run.dataset.poi_ids) - set(prediction.case.history["poi"])
        assert set(prediction.predictions["poi"]) == unvisited
        assert (prediction.rank, stored[case]) == (rank, prediction.predictions["poi"].tolist()[:20])
    assert name not in LEARNED or run.explain(*case).rank == rank


def test_nearest_ranks_by_distance_and_stands_in_every_such_table(home):
    comparison = compare(home, "made", NEW)
    run = comparison.row("nearest").runs[0]
    for case, rank in zip(cases_of(run.split), run.ranks(), strict=True):
        found = run.predict(*case).case
        last, data = found.history.iloc[-1], run.dataset
        km = geo.haversine_km(last["lat"], last["lon"], data.lat, data.lon)
        assert rank == ((km <= km[found.truth_number]) & ~data.poi_ids.isin(found.history["poi"])).sum()
    assert "nearest" not in [row.label for row in compare(home, "made").rows]
    assert "--new-places" in script_of(comparison)
    for words in (comparison_table(comparison).latex(), text_of([comparison])):
        assert "that the user has not visited" in words


def test_a_plug_ins_minus_infinity_still_stands_above_the_visited_places():
    class Hopeless(Model):
        def score(self, batch):
            return torch.full((len(batch.real), len(batch.candidates)), -torch.inf)

    split = split_of(table_of([[0, 1, 0, 2], [3, 0, 3]], scattered(4)), "leave-last", new_places=True)
    found = rank_targets(Hopeless(Config(), Vocabulary.of(split).catalogue), sequences_of(split, CPU), places_of(split))
    assert (found.ranks.tolist(), found.top.tolist()) == ([1], [[2, 3, -1, -1]])


def test_a_revisit_has_no_rank_and_a_what_if_changes_what_is_hidden(home, no_coastline):
    run = home.train("made", "hmt-grn", NEW, epochs=1, dim=8)
    assert (run.record.settings["precisions"][-1], run.record.measures["ranked by the beam"]) == (8, 1)
    step = int(run.dataset.step[run.split.revisit.argmax()])
    prediction = run.predict("u0000", step)
    assert (prediction.rank, run.explain("u0000", step).rank, prediction.truth_is_hidden) == (None, None, True)
    history, first = prediction.case.history, prediction.predictions["poi"].iat[0]
    edit = Edit(tuple(history["step"][history["poi"] == prediction.case.truth]), (first,))
    edited = run.predict("u0000", step, 99, edit=edit)
    assert edited.rank
    assert first not in edited.predictions["poi"].tolist()
    figure = case_figure([run], "u0000", step, background="pois")
    assert "★ visited before" in [each.get_text() for axes in figure.axes for each in axes.texts]


def test_a_beam_that_reaches_no_new_place_is_not_said_to_rank(home):
    run = home.train("made", "hmt-grn", Protocol(new_places=True), epochs=1, dim=8, beam=1)
    ranked = set()
    for case in (run.predict(*each).case for each in cases_of(run.split)):
        found = run.explain(case.user, case.step)
        ranked.add(said := "ranked by beam search" in views.finding(found, case))
        assert said == found.levels[-1].kept.any()
    assert False in ranked


def test_a_user_who_has_been_everywhere_gets_a_message(workspace):
    data = workspace.import_checkins(table_of([[0, 1, 0, 2]], scattered(3)), "small")
    with pytest.raises(PoicoreError, match="visited every POI"):
        workspace.train(data, "nearest", Protocol("leave-last", new_places=True)).predict("u0000", 4)


def test_any_run_can_hide_visited_places(city, runs):
    imported = city.import_predictions("city", runs["popularity"].test_predictions(), "lists")
    for run in (runs["hmt-grn"], runs["markov"], imported):
        for case in cases_of(run.split)[::20]:
            whole, hidden = run.predict(*case, k=999), run.predict(*case, k=999, hide_visited=True)
            new = whole.predictions["poi"][~whole.predictions["visited_before"]].tolist()
            assert hidden.predictions["poi"].tolist() == new
            assert hidden.rank == (new.index(whole.case.truth) + 1 if whole.case.truth in new else None)


def test_imported_lists_may_hold_only_new_places(home, tmp_path):
    split = home.export_split("made", tmp_path, NEW)
    assert home.import_predictions(split, tmp_path / "predictions-example.csv", "example").record.imported
    run = home.train(split, "nearest")
    lists = run.test_predictions()
    assert home.import_predictions(split, lists, "again").metrics == run.metrics
    lists.loc[3, "poi"] = run.predict(*cases_of(split)[0]).case.history["poi"].iat[0]
    with pytest.raises(PoicoreError, match="lists a POI that its user had visited"):
        home.import_predictions(split, lists, "careless")
