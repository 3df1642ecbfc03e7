"""The learned baselines: their equations, one prefix at a time, and their standing as plug-ins."""

import ast
import copy
import math
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import poicore
from poicore.data.dataset import TRAIN
from poicore.models.registry import LEARNED_BASELINES
from poicore.models.vocabulary import Vocabulary
from tests.literal import encoded, prefix_of
from tests.literal import rotan as literal_rotan
from tests.literal import sthgcn as literal_sthgcn
from tests.making import (
    CPU,
    all_scores,
    places_of,
    random_table,
    scattered,
    sequences_of,
    shaken,
    split_of,
    table_of,
    training_batch,
)


@pytest.fixture(scope="module")
def split():
    return split_of(random_table(users=3, length=32, pois=12, places=scattered(12, spread=0.01)))


def head(model, state):
    return model.head.pois.weight @ state + model.head.bias.weight[:, 0]


def fpmc(model, prefix):
    for_user, for_last = model.candidates.weight.chunk(2, dim=1)
    return for_user @ model.users.weight[prefix.user] + for_last @ model.last_pois.weight[prefix.pois[-1]]


def lstm(model, prefix):
    return head(model, model.cell(model.pois.weight[prefix.pois])[0][-1])


def sasrec(model, prefix):
    visits = model.pois.weight[prefix.pois] * math.sqrt(model.config.dim) + model.positions.weight[: len(prefix.pois)]
    return model.pois.weight @ encoded(model.encoder, visits)


def flashback(model, prefix):
    lat, lon, last, weights = model.catalogue.lat, model.catalogue.lon, prefix.pois[-1], []
    for poi, hours in zip(prefix.pois, prefix.hours, strict=True):
        days, degrees = (prefix.hours[-1] - hours) / 24, math.hypot(lat[poi] - lat[last], lon[poi] - lon[last])
        decay = math.exp(-model.config.time_decay * days) * math.exp(-model.config.distance_decay * degrees)
        weights.append((1 + math.cos(2 * math.pi * days)) / 2 * decay + 1e-10)
    state = torch.tensor(weights) @ model.cell(model.pois.weight[prefix.pois])[0] / sum(weights)
    return head(model, torch.cat([state, model.users.weight[prefix.user]]))


def laplacian(catalogue):
    counts = torch.eye(catalogue.pois)
    for _, pois in catalogue.training_visits.groupby("trajectory")["poi"]:
        for pair, count in Counter(pairwise(pois)).items():
            counts[pair] += count
    return counts / counts.sum(1, keepdim=True)


def getnext_state(model, prefix):
    def leaky(values):
        return functional.leaky_relu(values, 0.2)

    def times_features(layer):
        one_hot = functional.one_hot(model.category, layer.of_categories.num_embeddings)
        return torch.cat([layer.numbers, one_hot], 1) @ torch.cat(
            [layer.of_numbers.weight.T, layer.of_categories.weight]
        )

    moves, visits = laplacian(model.catalogue), []
    pois = model.third(
        moves @ leaky(model.second(moves @ leaky(moves @ times_features(model.first) + model.first_bias)))
    )
    for place, (poi, hours) in enumerate(zip(prefix.pois, prefix.hours, strict=True)):
        linear, *phases = model.time2vec(torch.tensor([int(hours % 24 * 2) / 48]))
        when_what = torch.cat([torch.tensor([linear, *map(math.sin, phases)]), model.categories(model.category[poi])])
        who_where = torch.cat([model.users.weight[prefix.user], pois[poi]])
        visit = torch.cat([leaky(model.who_where(who_where)), leaky(model.when_what(when_what))])
        angles = [place / 10_000 ** (n // 2 * 2 / len(visit)) for n in range(len(visit))]
        visits.append(
            visit * math.sqrt(len(visit)) + torch.tensor([(math.sin, math.cos)[n % 2](a) for n, a in enumerate(angles)])
        )
    origin, end = model.map_ends(times_features(model.mapped)).T
    return encoded(model.encoder, torch.stack(visits)), leaky(origin[prefix.pois[-1]] + end) * (
        moves[prefix.pois[-1]] + 1
    )


def getnext(model, prefix):
    state, transition_map = getnext_state(model, prefix)
    return head(model, state) + transition_map


EQUATIONS = {each: globals()[each] for each in ("fpmc", "lstm", "sasrec", "flashback", "getnext")}
EQUATIONS |= {"rotan": literal_rotan.score, "sthgcn": literal_sthgcn.score}
SMALL = {"sthgcn": {"context_dim": 3, "frequencies": 4, "own_neighbours": 2, "neighbour_length": 3}}


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("name", LEARNED_BASELINES)
@torch.no_grad()
def test_scores_equal_the_equations(split, name, preset):
    model, sequences = shaken(split, name, preset, dim=8, window=10, **SMALL.get(name, {})), sequences_of(split, CPU)
    targets = np.r_[1, 2, 9, places_of(split)]
    slow = torch.stack([EQUATIONS[name](model, prefix_of(sequences, target, 10)) for target in targets])
    torch.testing.assert_close(all_scores(model, split, targets), slow, rtol=2e-3, atol=1e-4)


@torch.no_grad()
def test_getnexts_loss_is_the_pois_with_ten_times_the_times_and_the_categorys(split):
    model, batch, losses = shaken(split, "getnext", dim=8, window=20, leave_move_out=False), training_batch(split), []
    starts = batch.unpad(batch.index[:, :1].expand_as(batch.steps)).tolist()
    for start, target in zip(starts, batch.unpad(batch.target_index).tolist(), strict=True):
        prefix = prefix_of(batch.sequences, target, 1_000)
        prefix.pois, prefix.hours = prefix.pois[start - target :], prefix.hours[start - target :]
        state, transition_map = getnext_state(model, prefix)
        time, categories = model.extra(state)[0], model.extra(state)[1:]
        losses.append(
            -(head(model, state) + transition_map).log_softmax(0)[prefix.truth]
            + 10 * (time - int(prefix.target_hours % 24 * 2) / 48) ** 2
            - categories.log_softmax(0)[model.category[prefix.truth]]
        )
    torch.testing.assert_close(model.loss(batch, 0), torch.stack(losses).mean(), rtol=1e-4, atol=1e-4)


def test_the_graph_gives_the_rows_of_sampled_candidates_and_a_drawn_poi_is_never_the_true_one():
    split = split_of(random_table(pois=200))
    model, batch = shaken(split, "getnext", dim=8), training_batch(split, sampled=8)
    last = batch.at_targets(batch.poi)
    assert len(batch.candidates) < model.catalogue.pois and len(places_of(split, TRAIN)) > len(last)
    torch.testing.assert_close(model.moves.rows(last, batch), laplacian(model.catalogue)[last][:, batch.candidates])
    true, drawn = batch.true_and_drawn(batch.candidates.expand(len(last), -1))
    assert true.equal(batch.target) and (drawn != true).all() and len(drawn.unique()) > 10


@pytest.mark.parametrize("name", LEARNED_BASELINES)
def test_a_baseline_uses_only_public_names(name):
    nodes = list(ast.walk(ast.parse((Path(poicore.__file__).parent / "baselines" / f"{name}.py").read_text("utf-8"))))
    assert not [node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("poicore")]
    used = {
        (node.value.id, node.attr)
        for node in nodes
        if isinstance(getattr(node, "value", None), ast.Name) and isinstance(node, ast.Attribute)
    }
    assert {member for owner, member in used if owner == "poicore"} <= set(poicore.__all__)
    docs = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    documented = set(re.findall(r"`(?:batch\.|catalogue\.)?(\w+)[`(]", docs))
    assert {member for owner, member in used if owner in ("batch", "catalogue")} <= documented


def test_leaving_a_move_out_gives_the_graph_of_the_other_moves():
    split = split_of(
        table_of([[0, 1, 0, 1, 0, 0, 2, 1, 2]], scattered(3), [np.arange(9)]).assign(split="train"), "given"
    )
    model, batch = shaken(split, "getnext", dim=8), training_batch(split)
    found = model.moves.rows_without_targets(batch.at_targets(batch.poi), batch)
    # With its own loop, POI 0 leads twice to itself, twice to 1 and once to 2.
    expected = [[2 / 4, 1 / 4, 1 / 4], [1 / 4, 2 / 4, 1 / 4], [2 / 4, 2 / 4, 0], [0, 0, 1]]
    torch.testing.assert_close(found[[0, 4, 5, 6]], torch.tensor(expected))


def test_sthgcn_shows_the_trajectories_that_it_weighted_and_never_chooses_them_by_the_target(workspace):
    made = workspace.import_checkins(random_table(users=5, length=40, pois=8), "made")
    run = workspace.train(made, "sthgcn", epochs=1, dim=8, neighbours=2)
    model, sequences, kinds = copy.copy(run.trained_model), sequences_of(run.split), set()
    # Only the equations need the table. The run has its own copy among its weights.
    model.catalogue = Vocabulary.of(run.split).catalogue
    for step in (1, 20, 39):
        with torch.no_grad():
            expected = literal_sthgcn.attended(model, prefix_of(sequences, made.user_start[2] + step, 16))[1]
        found = run.explain("u0002", step).trajectories
        expected.sort(key=lambda each: -each[2])
        assert [(each.pois.tolist(), each.same_user) for each in found] == [
            (made.poi_ids[pois].tolist(), is_own) for pois, is_own, _ in expected
        ]
        assert [each.weight for each in found] == pytest.approx([each[2] for each in expected], abs=1e-4)
        kinds |= {each.same_user for each in found}
    assert kinds == {True, False}


def test_rotans_pretraining_loss_is_self_adversarial_and_leaves_out_true_transitions():
    split = split_of(random_table(users=3, length=30, pois=4))
    model, batch = shaken(split, "rotan", dim=8, negatives=5), training_batch(split)
    torch.manual_seed(0)
    (fast,) = model.pretraining_stage().losses(iter([batch]))
    torch.manual_seed(0)
    torch.testing.assert_close(fast, literal_rotan.pretraining_loss(model, batch), rtol=1e-4, atol=1e-5)


def test_the_schedules_are_the_papers(split):
    rates = [shaken(split, "rotan", epochs=60).learning_rate_factor(epoch) for epoch in (0, 5, 10, 35, 60)]
    assert rates == pytest.approx([0.1, 0.55, 1, 0.505, 0.01])
    stepped = shaken(split, "sthgcn", epochs=20, stepped_rate=True)
    assert [stepped.learning_rate_factor(epoch) for epoch in (6.9, 7, 11, 16)] == pytest.approx([1, 0.1, 0.01, 0.001])
