"""Each fast layer gives what its equations give."""

import numpy as np
import pandas as pd
import pygeohash
import pytest
import torch

from poicore import geo
from poicore.data.dataset import NO_PART, TRAIN
from poicore.models import layers, windows
from poicore.models.hmt_grn import graphs
from poicore.models.vocabulary import Vocabulary
from poicore.training.ranking import scoring_windows
from tests.literal import disenpoi, literal_loss, literal_scores, prefix_of
from tests.making import (
    CPU,
    PAPERS,
    VARIANTS,
    all_scores,
    places_of,
    random_table,
    scattered,
    sequences_of,
    shaken,
    split_of,
    table_of,
)


@pytest.fixture(scope="module")
def split():
    return split_of(random_table(users=3, length=32, pois=24, places=scattered(24, spread=0.02)))


@pytest.mark.parametrize(
    ("name", "preset", "settings"),
    [
        *((name, preset, {}) for name in PAPERS for preset in (None, "paper")),
        *((name, None, {}) for name in VARIANTS),
        ("stan", "paper", {"causal": True}),
        ("stan-plus", None, {"causal": False}),
        ("automtn-plus", None, {"causal": False}),
        ("stan", None, {"follow_attention": True}),
        ("automtn", None, {"fading": True}),
        ("automtn", None, {"cosine": True}),
        ("hmt-grn", None, {"beam": 2}),
        ("hmt-grn", None, {"beam": 2, "selectivity": False, "tied_regions": True}),
        ("hmt-grn", None, {"beam": 3, "selectivity": False, "precisions": "5,6"}),
        ("hmt-grn", None, {"beam": 0}),
    ],
)
def test_fast_scores_equal_the_equations_at_every_prefix(split, name, preset, settings):
    model = shaken(split, name, preset, dim=8, window=25, **settings)
    # The users differ in length by one, so one user's every prefix and the others' longest cover padding too.
    is_chosen = (split.dataset.user == 0) | (split.dataset.step > 29)
    targets, sequences = np.flatnonzero((split.assignment.target != NO_PART) & is_chosen), sequences_of(split, CPU)
    slow = literal_scores(name, model, sequences, targets)
    torch.testing.assert_close(all_scores(model, split, targets), slow, rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("new_places", [False, True])
@pytest.mark.parametrize(
    ("name", "preset", "settings"),
    [
        *((name, preset, {}) for name in PAPERS for preset in (None, "paper")),
        *((name, None, {}) for name in VARIANTS),
        ("stan", "paper", {"causal": True}),
        ("stan", None, {"sampler": True}),
        ("stan", None, {"matching": "sum"}),
    ],
)
def test_fast_losses_equal_the_equations(name, preset, settings, new_places):
    split = split_of(
        random_table(users=3, length=24, pois=30, places=scattered(30, spread=0.02)), new_places=new_places
    )
    model, sequences = shaken(split, name, preset, dim=8, window=10, dropout=0, **settings), sequences_of(split, CPU)
    cut = scoring_windows(model, sequences, places_of(split, TRAIN)[::5])
    torch.manual_seed(0)
    slow = literal_loss(name, model, sequences, cut, epoch=1)
    torch.manual_seed(0)
    fast = model.train().loss(next(windows.batches(sequences, [cut])), 1)
    torch.testing.assert_close(fast, slow, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("beam", [2, 100])
def test_among_new_places_the_beam_spends_no_path_on_a_visited_poi(beam):
    split = split_of(random_table(users=3, length=20, pois=40, places=scattered(40, spread=0.01)), new_places=True)
    model, sequences, targets = (
        shaken(split, "hmt-grn", dim=8, beam=beam),
        sequences_of(split, CPU),
        places_of(split, TRAIN)[::4],
    )
    slow, fast = literal_scores("hmt-grn", model, sequences, targets), all_scores(model, split, targets)
    for target, own, expected in zip(targets, fast, slow, strict=True):
        ranked = prefix_of(sequences, target, 100).ranked
        torch.testing.assert_close(own[ranked], expected[ranked], rtol=2e-3, atol=2e-5)


@pytest.mark.parametrize("name", ["stan", "automtn", "revisit"])
def test_the_training_loss_is_the_cross_entropy_of_the_scores(split, name):
    model = shaken(split, name, **({"category_loss": False} if name == "automtn" else {}))
    sequences = sequences_of(split, CPU)
    batch = next(windows.batches(sequences, [windows.scoring_windows(sequences, places_of(split), 100)]))
    scores = model.score(batch)
    torch.testing.assert_close(scores.sum(1), torch.ones(len(scores)))
    torch.testing.assert_close(model.loss(batch, 0), -scores.gather(1, batch.target[:, None]).log().mean())


def test_disenpoi_contrasts_the_papers_representations_and_proxies(split):
    model, sequences, target = shaken(split, "disenpoi", dim=8), sequences_of(split, CPU), places_of(split)[-1]
    batch = next(windows.batches(sequences, [windows.scoring_windows(sequences, np.array([target]), 100)]))
    prefix = prefix_of(sequences, target, 100)
    fast = model.representations(batch, torch.tensor([5]))
    slow = zip(disenpoi.encodings(model, prefix), disenpoi.proxies(model, prefix), strict=True)
    for name, (encoding, proxy) in zip(("geographical", "sequential"), slow, strict=True):
        project = getattr(model, name).projection
        torch.testing.assert_close(fast[name][0], project(encoding[5]), rtol=1e-3, atol=1e-5)
        torch.testing.assert_close(fast[f"{name} proxy"][0], project(proxy), rtol=1e-3, atol=1e-5)


def test_propagating_a_few_pois_equals_propagating_all():
    model = shaken(split_of(random_table(pois=200, places=scattered(200, spread=0.01))), "disenpoi", geo_layers=3)
    few = torch.tensor([7, 3])
    torch.testing.assert_close(model.geography(model.pois.weight, few), model.propagated[few])


def test_a_wide_beam_is_exhaustive_search(split):
    model = shaken(split, "hmt-grn", beam=1000, selectivity=False)
    sequences = sequences_of(split, CPU)
    batch = next(windows.batches(sequences, [windows.scoring_windows(sequences, places_of(split), 100)]))
    tasks, selection = model(batch)
    levels = zip(model.regions, tasks, strict=False)
    joint = selection.head_scores + sum(level[:, task.cell_of] for task, level in levels)
    torch.testing.assert_close(model.score(batch), joint)


@pytest.mark.parametrize("spread", [0.0005, 0.3, 40])
def test_distances_are_haversines_at_every_scale_and_across_the_date_line(spread):
    catalogue = Vocabulary.of(split_of(random_table(places=scattered(30, spread=spread, centre=(-20, 180))))).catalogue
    pois, lat, lon = torch.arange(catalogue.pois), catalogue.lat, catalogue.lon
    fast = layers.Distances(catalogue)(pois, pois).numpy()
    np.testing.assert_allclose(fast, geo.haversine_km(lat[:, None], lon[:, None], lat, lon), rtol=1e-4, atol=1e-4)
    assert not fast.diagonal().any()


def test_hmt_grn_graphs_hold_exactly_the_papers_edges():
    rng = np.random.default_rng(0)
    slots = [rng.choice(12, rng.choice([1, 11, 12]), replace=False) for _ in range(40)]
    table = table_of(
        [[poi] * len(own) for poi, own in enumerate(slots)], scattered(40, spread=0.3), [3 * s for s in slots]
    )
    # With a validation set of its own, no check-in leaves the training set.
    later = table.tail(1).assign(time=table["time"].max() + 1, split="validation")
    catalogue = Vocabulary.of(split_of(pd.concat([table.assign(split="train"), later]), "given")).catalogue
    cells = [pygeohash.encode(lat, lon, 4) for lat, lon in zip(catalogue.lat, catalogue.lon, strict=True)]
    spatial = graphs.spatial_graph(catalogue, graphs.cells_at(np.array(cells), 4)[1], 40)
    temporal, sets = graphs.temporal_graph(catalogue, 40), list(map(set, slots))
    for poi, own in enumerate(sets):
        assert spatial[poi, 0] == temporal[poi, 0] == poi
        assert set(spatial[poi]) - {-1} == {other for other in range(40) if cells[other] == cells[poi]}
        assert set(temporal[poi]) - {-1} == {
            n for n, other in enumerate(sets) if len(own & other) / len(own | other) > 0.9
        }


def test_disenpoi_neighbours_are_the_nearest_within_the_radius(split):
    model = shaken(split, "disenpoi", neighbours=3)
    lat, lon = model.catalogue.lat, model.catalogue.lon
    for poi, neighbours in enumerate(disenpoi.neighbours_of(model)):
        km = geo.haversine_km(lat[poi], lon[poi], lat, lon)
        assert set(neighbours) == {other for other in np.argsort(km)[:4] if km[other] <= 1}


def test_sampled_candidates_give_an_unbiased_softmax_sum():
    split = split_of(random_table(pois=300, users=40))
    sequences, rng = sequences_of(split, CPU), np.random.default_rng(0)
    group = windows.scoring_windows(sequences, places_of(split)[:1], 100)
    mass, sums = torch.rand(sequences.pois, generator=torch.Generator().manual_seed(0)), []
    for batch in windows.batches(sequences, [group] * 400, 20, rng):
        assert len(batch.candidates.unique()) == len(batch.candidates) < sequences.pois
        assert batch.candidates[batch.unpad(batch.columns)].equal(batch.target)
        sums.append(float((mass[batch.candidates] * batch.log_weight.exp()).sum()))
    assert np.mean(sums) == pytest.approx(float(mass.sum()), rel=0.02)


def test_a_target_that_is_alone_in_its_pass_reads_exactly_the_latest_visits(split):
    sequences, targets = sequences_of(split, CPU), places_of(split, TRAIN)
    cut = windows.scoring_windows(sequences, targets, 10, alone=True)
    assert (cut.targets.tolist(), set(cut.counts)) == (targets.tolist(), {1})
    assert cut.lengths.tolist() == np.minimum(split.dataset.step[targets], 10).tolist()
    assert max(map(len, windows.pack(cut, 10_000, most=4))) == 4


def test_windows_start_as_the_rule_says_and_training_takes_each_target_once(split):
    assert windows.window_start(np.array([1, 100, 101, 120, 121]), 100).tolist() == [0, 0, 20, 20, 40]
    sequences, targets = sequences_of(split, CPU), places_of(split, 0)
    cut = windows.training_windows(sequences, targets, 7, np.random.default_rng(0))
    assert cut.targets.tolist() == targets.tolist()
    assert cut.lengths.max() <= 7
    assert (cut.starts >= sequences.host_first[cut.targets[cut.firsts]]).all()
