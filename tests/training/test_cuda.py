"""What only a real card can show. Without one, these skip."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from poicore import PoicoreError, Protocol
from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from poicore.models.registry import LEARNED_BASELINES, UNTRAINED_BASELINES
from poicore.training.ranking import make_ready
from tests.making import (
    LEARNED,
    SWITCHES,
    VARIANTS,
    all_scores,
    epoch_and_ranking,
    places_of,
    random_table,
    shaken,
    split_of,
    training_batch,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
CUDA = torch.device("cuda", 0)
TRAINED = LEARNED + LEARNED_BASELINES
FORMS = [*((name, {}) for name in TRAINED + VARIANTS), *SWITCHES, *((name, {"causal": False}) for name in LEARNED[:2])]


@pytest.fixture
def city(workspace):
    return workspace.import_checkins(demo_table(people=12, weeks=5), "city")


@pytest.fixture(scope="module")
def split():
    return split_of(random_table(pois=200))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in UNTRAINED_BASELINES),
        *((name, {"epochs": 3, "precision": precision}) for name in TRAINED for precision in ("float32", "bfloat16")),
    ],
    ids=str,
)
def test_a_run_trained_on_cuda_ranks_the_same_on_the_cpu(workspace, city, name, settings):
    run = workspace.train(city, name, **settings)
    assert (run.record.device, run.record.device_name) == ("cuda:0", torch.cuda.get_device_name(0))
    assert (workspace.evaluate(run, device="cpu").ranks() == run.ranks()).mean() > 0.98
    ranks = [run.predict(city.users[city.user[row]], city.step[row]).rank for row in run.split.targets(TEST)[:20]]
    assert np.abs(ranks - run.ranks()[:20]).max() <= 1
    assert name not in TRAINED or run.record.training.curves[-1]["loss"] < run.record.training.curves[0]["loss"]


@pytest.mark.parametrize("name", TRAINED + VARIANTS)
def test_new_places_rank_the_same_on_the_cpu(workspace, city, name):
    run = workspace.train(city, name, Protocol(new_places=True), epochs=1)
    assert (workspace.evaluate(run, device="cpu").ranks() == run.ranks()).mean() > 0.9


@pytest.mark.parametrize("name", LEARNED_BASELINES)
def test_the_papers_protocol_ranks_the_same_on_the_cpu(workspace, city, name):
    run = workspace.train(city, name, Protocol(known_only=True, history="trajectory"), epochs=1)
    assert (workspace.evaluate(run, device="cpu").ranks() == run.ranks()).mean() > 0.9


@pytest.mark.parametrize(("name", "settings"), FORMS, ids=str)
def test_scores_are_float32_even_where_the_caller_allows_tf32(split, name, settings, monkeypatch):
    model, targets = shaken(split, name, **settings), places_of(split)
    expected = all_scores(model, split, targets)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    found = all_scores(make_ready(model.to(CUDA)), split, targets)
    assert (found - expected).norm() / expected.norm() < 1e-5
    assert torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("name", "settings"), FORMS, ids=str)
def test_a_training_step_never_waits_for_the_gpu(split, name, settings, bfloat16):
    model = shaken(split, name, window=20, **settings).to(CUDA).train()
    batch = training_batch(split, CUDA, sampled=8, alone=model.one_target_a_pass)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16):
            loss = model.loss(batch, 0)
        loss.backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.grad.isfinite().all() for value in model.parameters() if value.grad is not None)


@pytest.mark.parametrize("new_places", [False, True])
@pytest.mark.parametrize("name", TRAINED + VARIANTS + UNTRAINED_BASELINES)
def test_batching_the_optimiser_and_ranking_never_wait_for_the_gpu(name, new_places):
    calls = epoch_and_ranking(split_of(random_table(pois=200), new_places=new_places), name, CUDA)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = [work() for work in calls]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_training_leaves_the_callers_cuda_randomness_alone(workspace, city, device):
    state = torch.cuda.get_rng_state()
    workspace.train(city, "stan", epochs=1, device=device)
    assert torch.cuda.get_rng_state().equal(state)


@pytest.mark.parametrize("name", LEARNED)
def test_an_interrupted_run_resumes_on_the_gpu(workspace, city, name):
    def interrupt(progress):
        if progress.curves:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workspace.train(city, name, epochs=2, progress=interrupt)
    (job,) = workspace.jobs()
    resumed, straight = workspace.resume(job.id), workspace.train(city, name, epochs=2)
    assert resumed.record.training.curves[1]["loss"] == pytest.approx(
        straight.record.training.curves[1]["loss"], rel=0.02
    )


def test_a_full_gpu_names_the_setting_to_lower(workspace, city):
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 2**25
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        with pytest.raises(PoicoreError, match="Lower batch_size"):
            workspace.train(city, "hmt-grn", dim=2_048, epochs=1)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_commands_share_a_workspace_as_a_job_array_does(workspace, city):
    """Each task sees one card. With fewer cards than tasks, they share."""
    cards = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(torch.cuda.device_count())))).split(",")
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", "poicore", "train", "city", "--model", name, "--epochs", "2", "--json"],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": cards[number % len(cards)]},
            stdout=subprocess.PIPE,
        )
        for number, name in enumerate(LEARNED)
    ]
    results = [json.loads(task.communicate()[0]) for task in tasks]
    assert {result["device"] for result in results} == {"cuda:0"}
    assert sorted(run.model for run in workspace.runs()) == sorted(LEARNED)


def test_a_run_records_the_gpu_and_its_own_peak_memory(workspace):
    torch.empty(2**30, dtype=torch.uint8, device="cuda")
    record = workspace.train(workspace.demo(), "stan", device="cuda", epochs=1, dim=8).record
    assert 4 * record.parameters < record.training.peak_memory_bytes < 2**30
    assert record.hardware == torch.cuda.get_device_name()
