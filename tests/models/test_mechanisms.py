"""Each mechanism, on planted data that needs it, against the same model without it."""

import numpy as np
import pandas as pd
import pytest
import torch

from poicore.data.dataset import TEST
from poicore.models import windows
from poicore.models.registry import model_class
from poicore.training.ranking import make_ready, rank_targets
from tests.making import CPU, fit, places_of, ranked, scattered, sequences_of, shaken, split_of, table_of, untrained


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ranks(split, name, **settings):
    return ranked(fit(split, name, **{"patience": 99, "validation_targets": 200, **settings})).ranks


def accuracy(split, name, k=1, **settings):
    return (ranks(split, name, **settings) <= k).mean()


def last_is_test(table, test_users):
    """Users train, but for the last few, whose last check-in is the test."""
    tested = table["user"].isin(table["user"].unique()[-test_users:])
    is_last = ~table.duplicated("user", keep="last")
    parts = np.select([~tested, is_last], ["train", "test"], "validation")
    return split_of(table.assign(split=parts), "given")


def towns(count, size, spread=0.002):
    """POIs in small towns, numbered town by town."""
    centres = scattered(count, spread=5)
    return pd.concat([scattered(size, n, spread, (town.lat, town.lon)) for n, town in enumerate(centres.itertuples())])


def group_then_hub():
    """Eight groups of 60 POIs, each followed by its group's hub. Only the last 48 show a group's first six."""
    taught = [poi for poi in range(480) if poi % 60 >= 6]
    untaught = [poi for poi in range(480) if poi % 60 < 6]
    return [[poi, 480 + poi // 60] for poi in taught * 2 + untaught]


def test_stan_self_attention_looks_up_where_the_user_last_went_from_here(rng):
    # Each of four stations leads to the user's present favourite of its ten places, and favourites keep changing.
    def history():
        favourites = 4 + 10 * np.arange(4) + rng.integers(10, size=(15, 4))
        return [poi for own in favourites for station in rng.integers(4, size=30) for poi in (station, own[station])]

    split = split_of(table_of([history() for _ in range(8)], scattered(44, spread=0)))
    after_station = split.dataset.poi[split.targets(TEST)] >= 4
    settings = {"epochs": 10, "window": 30, "recency_power": 3}
    found, blind = (ranks(split, "stan", self_attention=on, **settings)[after_station] == 1 for on in (True, False))
    assert found.mean() > 0.7
    assert blind.mean() < 0.4


def test_stan_time_intervals_tell_a_quick_repeat_from_a_return_home(rng):
    histories, hours = [], []
    for home in range(60):
        visits = []
        for day, place in enumerate(rng.integers(60, 100, size=12)):
            visits += [(48 * day + hour, home) for hour in (0, 8, 16)]
            visits += [(48 * day + 24 + 0.02 * again, place) for again in range(rng.integers(1, 4))]
        hours.append(np.array([hour for hour, _ in visits]) + rng.uniform(0, 168))
        histories.append([place for _, place in visits])
    split = split_of(table_of(histories, scattered(100), hours))
    away = split.dataset.poi[split.targets(TEST) - 1] >= 60
    told, untold = (ranks(split, "stan", epochs=6, dim=16, time_intervals=on)[away] == 1 for on in (True, False))
    assert told.mean() > 0.85
    assert untold.mean() < 0.7


def test_stan_distance_intervals_find_unseen_places_nearby(rng):
    histories = [town * 10 + rng.permutation(10)[:5] for town in range(200)]
    split = last_is_test(table_of(histories, towns(200, 10)), 60)
    assert accuracy(split, "stan", 10, epochs=3, dim=8) > 0.9
    assert accuracy(split, "stan", 10, epochs=3, dim=8, distance_intervals=False) < 0.2


def test_stan_learns_from_the_balanced_sampler_under_the_papers_settings(rng):
    walks = [(start + np.arange(4)) % 20 for start in rng.integers(20, size=400)]
    split = last_is_test(table_of(walks, scattered(20)), 100)
    assert accuracy(split, "stan", preset="paper", epochs=10, learning_rate=0.01) > 0.8


def test_stan_plus_rhythm_knows_each_users_place_for_the_hour(rng):
    # Each user has a place for each of four hours, and checks in at a random few of them.
    slots = [np.sort(rng.choice(240, 70, replace=False)) for _ in range(30)]
    histories, hours = [rng.choice(100, 4, replace=False)[own % 4] for own in slots], [6.0 * own for own in slots]
    split = split_of(table_of(histories, scattered(100), hours))
    assert accuracy(split, "stan-plus", epochs=2, dim=16) > 0.9
    assert accuracy(split, "stan-plus", epochs=2, dim=16, rhythm=False) < 0.7


@pytest.mark.parametrize(
    ("name", "off"), [("stan-plus", {"self_attention": False}), ("automtn-plus", {"fading": False})], ids=str
)
def test_a_plus_form_recalls_what_followed_the_present_place(rng, name, off):
    # Each user takes their own six two-stop outings in a random order, so no lag holds for long.
    outings = [rng.choice(200, (6, 2), replace=False) for _ in range(40)]
    split = split_of(table_of([own[rng.integers(6, size=40)].ravel() for own in outings], scattered(200, spread=0)))
    second = split.dataset.step[split.targets(TEST)] % 2 == 1
    whole, without = ((ranks(split, name, epochs=3, dim=24, **each)[second] == 1).mean() for each in ({}, off))
    assert whole > without + 0.3


def test_automtn_finds_each_users_period(rng):
    periods, histories = rng.integers(3, 11, size=80), []
    for period in periods:
        routine, history = rng.choice(300, period, replace=False), []
        for step in range(100):
            if rng.random() < 0.05:
                routine[step % period] = rng.integers(300)
            history.append(routine[step % period])
        histories.append(history)
    split = split_of(table_of(histories, scattered(300)))
    found = ranked(fit(split, "automtn", epochs=4))
    assert (found.ranks == 1).mean() >= 0.8
    assert (found.details["top lag poi"] == periods[split.dataset.user[split.targets(TEST)]]).mean() > 0.9
    assert accuracy(split, "automtn", epochs=4, auto_correlation=False, cross_modal=False) < 0.7


def test_automtn_cross_modal_layer_carries_the_category_to_the_poi_channel(rng):
    # Each second place is new, and only its category says which of five hubs follows.
    histories = [[5, 6 + n, (6 + n) % 5] for n in range(700)]
    split = last_is_test(table_of(histories, scattered(706, spread=0)), 150)
    settings = {"epochs": 5, "dim": 16}
    assert accuracy(split, "automtn", **settings) > 0.9
    assert accuracy(split, "automtn", cross_modal=False, **settings) < 0.4


def test_automtn_category_loss_teaches_the_next_category(rng):
    histories = [5 * rng.integers(20, size=4) + (start + np.arange(4)) % 5 for start in rng.integers(5, size=400)]
    split = last_is_test(table_of(histories, scattered(100)), 100)
    hits = [
        ranked(fit(split, "automtn", epochs=5, dim=16, category_loss=on)).details["category hit"]
        for on in (True, False)
    ]
    assert hits[0].mean() > 0.9
    assert hits[1].mean() < 0.4


@pytest.mark.parametrize("graph", ["spatial_graph", "temporal_graph"])
def test_hmt_grn_graphs_let_an_unfollowed_poi_borrow_from_its_neighbours(rng, graph):
    # A group is alike in place or in time. A lone check-in at each POI gives it a slot in the week.
    histories = [[poi] for poi in range(480)] + group_then_hub()
    places = pd.concat(
        [towns(8, 60) if graph == "spatial_graph" else scattered(480, spread=40), scattered(8, spread=0)]
    )
    slot = rng.integers(50, size=480) if graph == "spatial_graph" else np.arange(480) // 60
    table = table_of(histories, places, [np.array([3.0 * slot[h[0]], 167])[: len(h)] for h in histories])
    split, settings = last_is_test(table, 48), {"epochs": 4, "precisions": "", "beam": 0, "weight_decay": 1}
    assert accuracy(split, "hmt-grn", **settings) > 0.8
    assert accuracy(split, "hmt-grn", **{graph: False}, **settings) < 0.4


def test_hmt_grn_region_tasks_and_beam_find_unseen_pois_in_the_next_town(rng):
    towns_visited = rng.integers(10, size=500)
    histories = [[town * 100 + rng.integers(5), (town + 1) % 10 * 100 + rng.integers(5, 100)] for town in towns_visited]
    split = last_is_test(table_of(histories, towns(10, 100)), 100)
    trainer = fit(split, "hmt-grn", epochs=4, selectivity=False, beam=60)
    found = ranked(trainer)
    assert (found.ranks <= 60).mean() > 0.9
    assert (found.details["head rank"] <= 60).mean() < 0.7
    assert found.details["geohash-4 hit"].mean() > 0.85
    assert accuracy(split, "hmt-grn", 60, epochs=4, selectivity=False, beam=60, precisions="") < 0.7


def test_hmt_grn_selectivity_keeps_a_users_own_place_from_the_beam(rng):
    # Only the POI head knows the user, and the region heads see only the shared place just visited.
    split = split_of(table_of([[user, 30] * 15 for user in range(30)], scattered(31, spread=20)))
    model = fit(split, "hmt-grn", epochs=5, window=1, beam=1).model
    sequences, targets = sequences_of(split, CPU), places_of(split)
    own = targets[sequences.host_poi[targets] != 30]
    assert (rank_targets(model, sequences, own).ranks == 1).mean() > 0.9
    assert (rank_targets(model.with_settings(selectivity=False), sequences, own).ranks == 1).mean() < 0.2


def test_disenpoi_geographic_graph_lets_an_unfollowed_poi_borrow_from_its_neighbours():
    places = pd.concat([towns(8, 60, spread=0), scattered(8, spread=40)])
    split = last_is_test(table_of(group_then_hub(), places), 48)
    settings = {"epochs": 3, "sampled_pois": 200, "contrastive": False}
    assert accuracy(split, "disenpoi", **settings) > 0.7
    assert accuracy(split, "disenpoi", geo_graph=False, **settings) < 0.4


def test_disenpoi_transition_graph_knows_the_order_of_visits(rng):
    histories = [[*order, 4 + order[-1]] for order in (rng.permutation(4) for _ in range(600))]
    split = last_is_test(table_of(histories, scattered(8, spread=1)), 150)
    assert accuracy(split, "disenpoi", epochs=5) > 0.9
    assert accuracy(split, "disenpoi", epochs=5, sequence_graph=False) < 0.4


def test_disenpoi_contrastive_loss_draws_each_representation_to_its_own_proxy(rng):
    histories = [rng.choice(rng.integers(120, size=6), 20) for _ in range(60)]
    split = split_of(table_of(histories, towns(12, 10)), "leave-last")
    sequences = sequences_of(split, CPU)
    batch = next(windows.batches(sequences, [windows.scoring_windows(sequences, places_of(split), 100)]))

    def lead_of_own_proxy(**settings):
        """In mean cosine, for the branch in which it is the smaller."""
        model = make_ready(fit(split, "disenpoi", epochs=3, patience=9, **settings).model)
        vectors = model.representations(batch, model.score(batch).argmax(1))
        unit = {name: torch.nn.functional.normalize(vector, dim=1) for name, vector in vectors.items()}
        gap = unit["sequential proxy"] - unit["geographical proxy"]
        return min((unit["sequential"] * gap).sum(1).mean(), -(unit["geographical"] * gap).sum(1).mean())

    assert lead_of_own_proxy() > 0.7
    assert lead_of_own_proxy(contrastive=False) < 0.45


def test_disenpoi_curriculum_raises_the_contrastive_weight_to_its_cap():
    model = shaken(split_of(table_of([[0, 1, 2, 0]], scattered(3))), "disenpoi")
    assert [model.contrastive_weight(epoch) for epoch in range(7)] == pytest.approx(
        [0.04, 0.08, 0.12, 0.16, 0.2, 0.2, 0.2]
    )
    assert model.with_settings(curriculum=False).contrastive_weight(0) == 0.2


@pytest.mark.parametrize("name", ["stan", "automtn"])
def test_any_setting_of_the_plus_form_makes_a_modified_model(name):
    kind = model_class(name)
    plain = kind.configure({}).model_dump()
    plus = {key: value for key, value in model_class(f"{name}-plus").configure({}) if value != plain[key]}
    # A longer window is a deviation, but no new mechanism.
    plus.pop("window", None)
    assert kind.variant_of(plain) is None
    assert {kind.variant_of(plain | {key: value}) for key, value in plus.items()} == {kind.title}


@pytest.mark.parametrize("name", ["stan", "stan-plus", "automtn", "automtn-plus"])
def test_an_untrained_model_already_favours_revisits(rng, name):
    # Each user returns to five of 200 POIs, so a random ranking has 5% of the targets in its top ten.
    histories = [rng.choice(5 * user + np.arange(5), 40) for user in range(40)]
    split = split_of(table_of(histories, scattered(200)))
    found = rank_targets(make_ready(untrained(split, name)), sequences_of(split, CPU), places_of(split))
    assert (found.ranks <= 10).mean() > 0.5
