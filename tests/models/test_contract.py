"""What every model must do."""

import gc
from concurrent.futures import ThreadPoolExecutor
from threading import get_ident

import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode

from poicore import PoicoreError, Protocol, TrainingConfig, Workspace
from poicore.data.dataset import NO_PART, TEST, TRAIN
from poicore.models import layers
from poicore.models.registry import LEARNED_BASELINES, UNTRAINED_BASELINES, model_class
from poicore.models.stan.model import Stan
from poicore.training.optimiser import Optimiser
from poicore.training.ranking import make_ready, rank_targets
from tests.making import (
    CPU,
    LEARNED,
    PAPERS,
    SWITCHES,
    VARIANTS,
    all_scores,
    epoch_and_ranking,
    fit,
    places_of,
    random_table,
    ranked,
    scattered,
    sequences_of,
    shaken,
    split_of,
    table_of,
    training_batch,
)

TRAINED = (*LEARNED, *VARIANTS, *LEARNED_BASELINES)
MODELS = (*TRAINED, *UNTRAINED_BASELINES)
# Every model as it comes, and the two that attend or wrap over the whole history.
FORMS = [*((name, {}) for name in MODELS), ("stan", {"causal": False}), ("automtn", {"causal": False})]
FORMS.append(("revisit", {"context": True, "target_time": True}))
TRAINED_FORMS = [form for form in FORMS if form[0] in TRAINED]


def speed_marks(name):
    """The slowest checks of the variants and learned baselines, whose equations other tests cover, are long tests."""
    return [pytest.mark.long] if name in (*VARIANTS, *LEARNED_BASELINES) else []


def quick(name):
    return {"epochs": 1, "dim": 8, "window": 20} if name in TRAINED else {}


@pytest.fixture(scope="module")
def split():
    return split_of(random_table(users=8))


@pytest.mark.parametrize(("name", "settings"), [*FORMS, ("revisit", {"target_time": True})], ids=str)
def test_nothing_after_a_step_changes_its_scores(name, settings):
    table = random_table(users=4, length=60, pois=12)
    split, later = split_of(table), table.groupby("user").cumcount() >= 30
    model = shaken(split, name, **settings)
    changed = table.copy()
    changed.loc[later, ["poi", "lat", "lon", "category"]] = table.loc[
        later, ["poi", "lat", "lon", "category"]
    ].to_numpy()[::-1]
    # A model that is told the target's time may read that, and nothing else of the target.
    changed.loc[table.groupby("user").cumcount() >= 30 + model.uses_target_time, "time"] += 50_000
    targets = np.flatnonzero(split.assignment.target != NO_PART)
    before, after = all_scores(model, split, targets), all_scores(model, split_of(changed), targets)
    earlier = split.dataset.step[targets] <= 30
    torch.testing.assert_close(before[earlier], after[earlier])
    assert name == "popularity" or not torch.allclose(before[~earlier], after[~earlier])


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_built_from_the_training_part_alone(name):
    table = random_table(users=8, pois=12)
    split = split_of(table)
    held_out = split.assignment.part != TRAIN
    table.loc[held_out, ["poi", "lat", "lon", "category"]] = table[["poi", "lat", "lon", "category"]].iloc[0].tolist()
    table.loc[held_out, "time"] += 10**7
    targets = places_of(split, TRAIN)
    assert all_scores(shaken(split, name), split, targets).equal(
        all_scores(shaken(split_of(table), name), split, targets)
    )


@pytest.mark.parametrize(("name", "settings"), FORMS, ids=str)
def test_scores_do_not_depend_on_the_batch(split, name, settings):
    model, targets = (
        shaken(split, name, **quick(name), **settings),
        np.flatnonzero(split.assignment.target != NO_PART)[::5],
    )
    alone = torch.cat([all_scores(model, split, targets[[number]]) for number in range(len(targets))])
    torch.testing.assert_close(all_scores(model, split, targets, visits=10_000), alone, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_targets_far_apart_in_one_window_score_as_they_do_alone(name):
    split, targets = split_of(table_of([list(range(5)) * 8], scattered(5))), np.array([10, 20, 30])
    model = shaken(split, name)
    alone = torch.cat([all_scores(model, split, targets[[number]]) for number in range(3)])
    torch.testing.assert_close(all_scores(model, split, targets), alone, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", TRAINED)
def test_scores_do_not_depend_on_the_size_of_chunks(split, name, monkeypatch):
    model, targets = shaken(split, name), places_of(split)
    whole = all_scores(model, split, targets)
    monkeypatch.setattr(layers, "_CPU_CHUNK", 600)
    torch.testing.assert_close(all_scores(make_ready(model), split, targets), whole, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "settings"), FORMS, ids=str)
def test_predict_gives_the_stored_rank_and_a_loaded_run_predicts_the_same(tmp_path, name, settings):
    here, there = Workspace(tmp_path / "here"), Workspace(tmp_path / "there")
    dataset = here.import_checkins(random_table(users=6), "made")
    run = here.train(dataset, name, device="cpu", **quick(name), **settings)
    here.export(run, tmp_path / "run.poicore")
    (loaded,) = there.load(tmp_path / "run.poicore")
    cases = [(dataset.users[dataset.user[row]], dataset.step[row]) for row in run.split.targets(TEST)]
    assert [run.predict(*case).rank for case in cases] == run.ranks().tolist()
    assert loaded.summary() == run.summary()
    assert [loaded.predict(*case).to_dict() for case in cases[:5]] == [
        run.predict(*case).to_dict() for case in cases[:5]
    ]
    trainer = fit(run.split, name, **quick(name), **settings)
    targets = places_of(run.split)
    assert all_scores(loaded.trained_model, run.split, targets).equal(
        all_scores(make_ready(trainer.model), run.split, targets)
    )


@pytest.mark.parametrize(("name", "settings"), TRAINED_FORMS, ids=str)
def test_every_parameter_gets_a_gradient_and_is_saved(name, settings):
    # Two far-apart towns of close POIs give every level of cells and every graph a choice.
    places = pd.concat([scattered(60, spread=0.01), scattered(60, 1, spread=0.01, centre=(35.7, 139.7))])
    split = split_of(random_table(users=5, pois=120, places=places))
    model = shaken(split, name, window=20, **settings).train()
    model.loss(training_batch(split, alone=model.one_target_a_pass), 0).backward()
    if stage := model.pretraining_stage():
        next(stage.losses(iter([training_batch(split)]))).backward()
    idle = [key for key, value in model.named_parameters() if value.grad is None or not value.grad.abs().sum() > 0]
    assert idle == []
    assert dict(model.named_parameters()).keys() <= model.state_dict().keys()


@pytest.mark.parametrize("name", TRAINED)
def test_a_seed_repeats_and_leaves_the_callers_randomness_alone(name):
    split, state = split_of(random_table(users=40, pois=400)), torch.get_rng_state()
    first, again, other = (fit(split, name, seed, epochs=1, sampled_pois=16).model.state_dict() for seed in (3, 3, 4))
    assert all(first[key].equal(again[key]) for key in first)
    assert not all(first[key].equal(other[key]) for key in first)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("name", [pytest.param(name, marks=speed_marks(name)) for name in TRAINED])
def test_it_learns_a_planted_pattern_and_nothing_from_noise(name):
    rng = np.random.default_rng(0)
    walks = [(start + np.arange(10)) % 25 for start in rng.integers(25, size=120)]
    planted = fit(split_of(table_of(walks, scattered(25, spread=0.001))), name, epochs=10, patience=10, window=2)
    assert (ranked(planted).ranks == 1).mean() > 0.8
    # With 3,000 test targets, chance moves the share by about 0.007.
    table = random_table(users=100, length=60, pois=25)
    halves = np.where(table.groupby("user").cumcount() < 32, "train", "test")
    noise = ranked(fit(split_of(table.assign(split=halves), "given"), name, epochs=1, window=8)).ranks
    assert (noise <= 5).mean() == pytest.approx(5 / 25, abs=0.04)


AWKWARD = {
    "one check-in of history": lambda: (
        random_table(users=30).groupby("user").head(2).assign(split=["train"] * 40 + ["test"] * 20)
    ),
    "no categories": lambda: random_table(users=4).drop(columns="category"),
    "one spot": lambda: random_table(users=4).assign(lat=40.0, lon=-74.0),
    "one POI": lambda: random_table(users=4, pois=1),
    "the date line": lambda: random_table(users=4, places=scattered(30, centre=(-17, 180))),
    "the world": lambda: random_table(users=4, places=scattered(30, spread=89, centre=(0, 150))),
}


@pytest.mark.parametrize(("name", "settings"), [pytest.param(*f, marks=speed_marks(f[0])) for f in FORMS], ids=str)
@pytest.mark.parametrize("data", AWKWARD)
def test_it_copes_with_awkward_data(workspace, name, settings, data):
    table = AWKWARD[data]()
    protocol = "given" if "split" in table else "leave-last"
    run = workspace.train(workspace.import_checkins(table, "made"), name, protocol, **quick(name), **settings)
    prediction = run.predict("u0001", 1)
    assert 1 <= prediction.rank <= len(run.split.candidates)
    assert np.isfinite(prediction.predictions["score"]).all()
    assert name not in TRAINED or run.explain("u0001", 1).rank == prediction.rank


@pytest.mark.parametrize(("name", "settings"), [*FORMS, ("stan", {"sampler": True})], ids=str)
def test_no_tensor_is_made_without_a_device(tmp_path, name, settings):
    workspace = Workspace(tmp_path)
    dataset = workspace.import_checkins(random_table(users=6, pois=90), "made")
    settings = settings | quick(name) | ({"sampled_pois": 4} if name in TRAINED else {})
    expected = workspace.train(dataset, name, device="cpu", **settings)
    with torch.device("meta"):
        run = workspace.train(dataset, name, device="cpu", **settings)
        assert run.metrics == expected.metrics
        assert run.predict("u0001").rank == expected.predict("u0001").rank
        assert name not in TRAINED or run.explain("u0001").rank == run.predict("u0001").rank


@pytest.mark.parametrize("new_places", [False, True])
@pytest.mark.parametrize(("name", "settings"), [*FORMS, ("stan", {"sampler": True, "matching": "sum"})], ids=str)
def test_batching_training_and_ranking_never_wait_for_the_device(name, settings, new_places):
    """A meta tensor has no values, so any trip to the host, or any tensor left on the CPU, fails here."""
    split = split_of(random_table(users=4, length=12, pois=200), new_places=new_places)
    for work in epoch_and_ranking(split, name, torch.device("meta"), **settings):
        with RefusingBlockingCopies():
            assert work().is_meta


class RefusingBlockingCopies(TorchFunctionMode):
    """A copy to a card waits for its queue, unless it is told not to."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs := kwargs or {}))
        from_host = function is torch.Tensor.to and args[0].is_cpu and not kwargs.get("non_blocking")
        if from_host or function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            assert not result.is_meta, f"{function.__name__} waits"
        return result


@pytest.mark.parametrize("name", TRAINED)
def test_bfloat16_training_comes_near_float32(split, name):
    losses = [fit(split, name, precision=kind, **quick(name)).curves[0]["loss"] for kind in ("float32", "bfloat16")]
    assert losses[1] == pytest.approx(losses[0], rel=0.03)
    assert losses[1] != losses[0]


@pytest.mark.parametrize(("name", "switch"), SWITCHES, ids=str)
def test_every_switch_changes_the_loss(split, name, switch):
    def loss(**settings):
        model = shaken(split, name, window=20, dropout=0, **settings).train()
        torch.manual_seed(0)
        return model.loss(training_batch(split), 0).item()

    assert np.isfinite(loss(**switch))
    assert loss(**switch) != loss()


@pytest.mark.parametrize("name", (*PAPERS, *LEARNED_BASELINES))
def test_the_paper_preset_leaves_only_the_fixed_departures(workspace, name):
    kind = model_class(name)
    assert kind.paper.departures(kind.configure({}, "paper").model_dump()) == list(kind.paper.changes)
    small = {"epochs": 1, "dim": 8, "pretraining_epochs": 1, "context_dim": 4, "frequencies": 4}
    small = {key: value for key, value in small.items() if key in kind.config_class.model_fields}
    run = workspace.train(workspace.import_checkins(random_table(users=4), "made"), name, preset="paper", **small)
    assert "The preset guesses" in run.record.notes[-1]
    assert ("embedding size is 8" in " ".join(run.record.departures)) == ("dim" in kind.paper.stated)


@pytest.mark.parametrize("name", TRAINED)
def test_no_tensor_waits_for_the_garbage_collector(name):
    model = shaken(split := split_of(random_table(users=3)), name)
    batch = training_batch(split)
    gc.collect(1)
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        model.train().loss(batch, 0).backward()
        gc.collect(1)
        assert [each.shape for each in gc.garbage if type(each) is torch.Tensor] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


def test_a_deviation_is_given_in_words():
    settings = Stan.configure({"sampler": False, "averaging": 2, "dim": 8}, "paper").model_dump()
    assert Stan.paper.departures(settings)[len(Stan.paper.changes) :] == [
        "the embedding size is 8 instead of 50",
        "training uses a softmax loss instead of the original loss with balanced negative sampling",
        "predictions use a moving average of the weights",
    ]


@pytest.mark.parametrize("name", TRAINED)
def test_the_gpu_preset_changes_only_how_a_model_is_trained(name):
    kind = model_class(name)
    usual, large = (kind.configure({}, preset).model_dump() for preset in (None, "gpu"))
    changed = {key for key in usual if usual[key] != large[key]}
    assert {"batch_size", "fewest_steps", "learning_rate"} <= changed <= set(TrainingConfig.model_fields) - {"window"}
    assert bool(kind.preset_note("gpu")) == (name in ("rotan", "sthgcn"))
    assert kind.defaults_under(Protocol(new_places=True), "gpu") == {
        key: value for key, value in kind.new_place_defaults.items() if key != "learning_rate"
    }


def test_the_gpu_preset_takes_fewer_steps_and_says_when_it_guesses(workspace, monkeypatch):
    made, sizes, loss = workspace.import_checkins(random_table(users=100, length=8), "made"), [], Stan.loss
    monkeypatch.setattr(
        Stan, "loss", lambda model, batch, epoch: sizes.append(len(batch.real)) or loss(model, batch, epoch)
    )
    monkeypatch.setattr(Stan, "gpu_preset", {})
    workspace.train(made, "stan", epochs=1)
    usual, sizes[:] = len(sizes), []
    run = workspace.train(made, "stan", epochs=1, preset="gpu")
    assert 20 <= len(sizes) < 0.6 * usual
    assert (run.record.settings["learning_rate"], "a guess" in run.record.notes[-1]) == (0.03, True)


def test_ties_go_by_poi_number_and_a_nan_is_an_error(split):
    scores = torch.tensor([[1.0, 3.0, 1.0, 3.0, 1.0]])
    assert layers.top_pois(scores, 3).tolist() == [[1, 3, 0]]
    many = torch.randint(40, (50, 60), generator=torch.Generator().manual_seed(0)).float()
    for count in (1, 20, 60, 99):
        assert layers.top_pois(many, count).equal(many.argsort(dim=1, descending=True, stable=True)[:, :count])
    assert [int(layers.ranks_of(scores, torch.tensor([poi]))) for poi in range(5)] == [3, 1, 4, 2, 5]
    model = shaken(split, "stan")
    model.pois.weight.data[3] = torch.nan
    with pytest.raises(PoicoreError, match="not a number"):
        rank_targets(model, sequences_of(split, CPU), places_of(split))


@pytest.mark.parametrize("name", LEARNED)
def test_ranking_in_threads_gives_the_same_and_leaves_the_callers_threads_alone(split, name, monkeypatch):
    model, sequences, targets = shaken(split, name), sequences_of(split, CPU), places_of(split)
    monkeypatch.setattr(layers, "_CPU_CHUNK", 2**12)
    alone, counted, used = rank_targets(model, sequences, targets), [], set()
    monkeypatch.setattr(model, "assess", lambda batch: used.add(get_ident()) or type(model).assess(model, batch))
    torch.set_num_threads(2)
    try:
        shared = rank_targets(model, sequences, targets, counted.append)
        assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert get_ident() not in used
    assert (shared.ranks.tolist(), shared.top.tolist()) == (alone.ranks.tolist(), alone.top.tolist())
    assert sum(counted) == len(targets)


def test_the_optimiser_is_torchs_adamw(split):
    ours, theirs = (shaken(split, "revisit", weight_decay=0.1, dropout=0).train() for _ in range(2))
    optimiser = Optimiser(list(ours.parameters()), ours.config)
    reference = torch.optim.AdamW(theirs.parameters(), ours.config.learning_rate, weight_decay=0.1, fused=True)
    for _ in range(3):
        optimiser.step(ours.loss(training_batch(split), 0))
        reference.zero_grad()
        theirs.loss(training_batch(split), 0).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 5.0)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("pois", [1, 63, 64, 129, 3_000, 20_000])
@pytest.mark.parametrize("levels", [2, 50, 10**6])
def test_ranks_by_blocks_are_those_of_a_stable_sort(pois, levels):
    generator = torch.Generator().manual_seed(pois)
    scores = torch.randint(levels, (12, pois), generator=generator).float().log()
    scores[0, -1], scores[1, :], scores[2, ::7] = 99, -torch.inf, torch.inf
    order = scores.argsort(dim=1, descending=True, stable=True)
    for count in (1, 20):
        assert layers.top_pois(scores, count).equal(order[:, :count])
    for place in {0, pois // 3, pois - 1}:
        assert layers.ranks_of(scores, order[:, place]).tolist() == [place + 1] * 12


@pytest.mark.parametrize("name", ["stan-plus", "automtn"])
@pytest.mark.parametrize("tile", [(7, 11), (2, 1_000), (100, 4)])
def test_tiles_of_any_shape_give_the_plain_mixture(split, name, tile, monkeypatch):
    model, batch = shaken(split, name), training_batch(split)
    monkeypatch.setattr("poicore.models.mixture._tile_shape", lambda count, device: tile)
    with torch.no_grad():
        tiled = model.score(batch)
    torch.testing.assert_close(tiled, model.score(batch), rtol=1e-4, atol=1e-9)
