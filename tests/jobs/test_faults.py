"""Kills, full disks, damage, and several processes at once."""

import errno
import io
import itertools
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

from poicore import PoicoreError, Workspace, compare
from poicore.jobs.job import all_jobs
from poicore.jobs.placement import Placement
from poicore.jobs.submission import enqueue
from poicore.runs.requests import make_request
from tests.job_states import job_in_state
from tests.making import LEARNED, contents, random_table, wait_for


@pytest.fixture
def made(workspace):
    return workspace.import_checkins(random_table(), "made")


def start(*arguments):
    command = [sys.executable, "-m", "poicore", *map(str, arguments), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def weights(workspace, run_id):
    return (workspace.home / "runs" / run_id / "weights.safetensors").read_bytes()


def test_a_killed_run_shows_as_interrupted_and_resumes_to_the_same_result(workspace, made):
    training = start("train", "made", "--model", "stan", "--epochs", 25, "--set", "patience=99", "--device", "cpu")
    wait_for(lambda: list(workspace.home.glob("jobs/*/checkpoint.safetensors")))
    (job,) = workspace.jobs()
    training.kill()
    training.communicate()
    assert (job.status().state, workspace.runs()) == ("interrupted", [])
    resumed = json.loads(start("resume", job.id).communicate()[0])
    straight = workspace.train(made, "stan", epochs=25, patience=99, device="cpu")
    assert (resumed["run"], resumed["metrics"]) == (job.id, straight.metrics)
    assert [epoch["loss"] for epoch in resumed["curves"]] == [
        epoch["loss"] for epoch in straight.record.training.curves
    ]
    assert weights(workspace, job.id) == weights(workspace, straight.id)
    assert workspace.jobs() == []


@pytest.mark.parametrize("name", LEARNED)
def test_every_model_resumes_from_its_last_epoch(workspace, made, name):
    def interrupt(progress):
        if len(progress.curves) == 2:
            raise KeyboardInterrupt

    settings, heard = {"epochs": 3, "patience": 9, "dim": 8, "device": "cpu"}, []
    with pytest.raises(KeyboardInterrupt):
        workspace.train(made, name, progress=interrupt, **settings)
    (job,) = workspace.jobs()
    resumed, straight = workspace.resume(job.id, progress=heard.append), workspace.train(made, name, **settings)
    assert "Finished epoch 2" not in [progress.stage for progress in heard]
    assert resumed.record.training.curves[-1]["validation_mrr"] == straight.record.training.curves[-1]["validation_mrr"]
    assert weights(workspace, resumed.id) == weights(workspace, straight.id)


@pytest.mark.parametrize("place", [0.001, 0.5])
def test_a_damaged_checkpoint_is_reported_and_training_starts_again(workspace, made, place):
    def stop(progress):
        if progress.stage == "Finished epoch 2":
            raise PoicoreError("Stopped.")

    with pytest.raises(PoicoreError):
        workspace.train(made, "stan", epochs=3, device="cpu", progress=stop)
    (job,) = workspace.jobs()
    with job.checkpoint.open("r+b") as file:
        file.seek(int(place * job.checkpoint.stat().st_size))
        file.write(bytes(16_384))
    with pytest.warns(UserWarning, match="checkpoint is damaged.*from the first epoch"):
        resumed = workspace.resume(job.id)
    assert "checkpoint is damaged" in resumed.record.notes[-1]
    assert weights(workspace, resumed.id) == weights(
        workspace, workspace.train(made, "stan", epochs=3, device="cpu").id
    )


def test_queued_jobs_run_in_another_process_and_can_be_cancelled_and_resumed(workspace, made):
    store, split = workspace.store, workspace.split(made)
    requests = [
        make_request(split, "stan", settings)
        for settings in ({"epochs": 9_999, "patience": 9_999}, {"learning_rate": 1e12}, {"epochs": 1})
    ]
    enqueue(store, requests, Placement())
    endless, failing, _ = all_jobs(store)
    try:
        wait_for(lambda: endless.status().progress.curves)
        assert (endless.status().state, failing.status().state) == ("running", "queued")
        with pytest.raises(PoicoreError, match="another process"):
            workspace.resume(endless.id)
        endless.cancel()
        assert [run.id for run in wait_for(workspace.runs)] == [requests[2].id]
        assert (endless.status().state, failing.status().state) == ("cancelled", "failed")
        assert "diverged" in failing.status().error
        reached = len(endless.status().progress.curves)
        endless.requeue()
        wait_for(lambda: len(endless.status().progress.curves) > reached + 1)
    finally:
        endless.discard()


@pytest.mark.long
def test_several_commands_work_on_one_workspace_at_once(workspace, made, tmp_path):
    random_table(seed=1).to_csv(tmp_path / "more.csv", index=False)
    running = [start("train", "made", "--model", "stan", "--epochs", 2, "--seed", seed) for seed in (1, 2)]
    running += [start("import", tmp_path / "more.csv", "--name", "same") for _ in range(2)]
    while any(process.poll() is None for process in running):
        assert all(len(run.ranks()) for run in workspace.runs())
        with suppress(subprocess.TimeoutExpired):
            running[0].wait(0.3)
    assert sorted(process.returncode for process in running) == [0, 0, 0, 1]
    assert sorted(run.record.seed for run in workspace.runs()) == [1, 2]
    assert len(workspace.dataset("same")) == len(made)


class Killed(BaseException):
    pass


@pytest.mark.long
@pytest.mark.parametrize("fault", ["full disk", "kill"])
@pytest.mark.parametrize("action", ["import", "train", "load"])
def test_a_fault_at_any_write_leaves_everything_whole(tmp_path, monkeypatch, trained, runs, fault, action):
    trained.export([runs["markov"]], export := io.BytesIO())
    actions = {
        "import": lambda workspace: workspace.import_checkins(random_table(users=3), "new"),
        "train": lambda workspace: workspace.train("made", "revisit", "leave-last", epochs=1),
        "load": lambda workspace: workspace.load(export),
    }
    for failing in itertools.count():
        workspace, calls = Workspace(tmp_path / str(failing)), itertools.count()
        workspace.train(workspace.import_checkins(random_table(users=3), "made"), "popularity")
        before = contents(workspace.home)

        def faulty(real, calls=calls, failing=failing):
            def call(*arguments, **options):
                if next(calls) >= failing:
                    raise OSError(errno.ENOSPC, "No space left on device") if fault == "full disk" else Killed
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", faulty(os.fsync))
            patch.setattr(os, "replace", faulty(os.replace))
            if fault == "kill":
                # A killed process tidies nothing.
                patch.setattr("poicore.storage._erase", lambda path: None)
            try:
                actions[action](workspace)
                break
            except PoicoreError as error:
                assert "No space left" in str(error)
            except Killed:
                pass
        assert before.items() <= contents(workspace.home).items()
        workspace.store.run_records(damaged := {})
        assert not damaged
        assert all(len(workspace.dataset(name)) for name in workspace.datasets())
        assert all(run.predict(run.dataset.users[0]).rank for run in workspace.runs())
    assert failing > 3


@pytest.mark.parametrize("file", ["run.json", "test.parquet", "weights.safetensors"])
def test_one_damaged_run_spoils_no_other(workspace, made, file):
    good, bad = workspace.train(made, "markov"), workspace.train(made, "revisit", epochs=1)
    (workspace.home / "runs" / bad.id / file).write_text("{")
    with pytest.raises(PoicoreError, match=f"Run {bad.id} is damaged"):
        workspace.run(bad.id).predict("u0001") if file != "test.parquet" else workspace.run(bad.id).test_predictions()
    assert good.id in [row.runs[0].id for row in compare(workspace, made).rows]
    workspace.delete_run(bad.id)
    assert not (workspace.home / "runs" / bad.id).exists()


@pytest.mark.parametrize("name", ["", " ", "..", "../x", "/tmp/x", "a\\b", "a\nb", "x" * 200])
def test_a_name_cannot_escape_the_workspace(workspace, tmp_path, name):
    with pytest.raises(PoicoreError, match="cannot name a dataset"):
        workspace.import_checkins(random_table(), name)
    for look in (workspace.dataset, workspace.run, workspace.delete_run, workspace.delete_dataset, workspace.resume):
        with pytest.raises(PoicoreError, match="There is no"):
            look(name)
    assert contents(tmp_path) == {}


def test_awkward_names_are_kept_as_typed(workspace):
    names = ["CON", "NYC", "nyc", "東京 50% *:?"]
    for name in names:
        workspace.import_checkins(random_table(), name)
    assert workspace.datasets() == names


def test_runs_go_with_the_last_name_of_their_dataset(workspace, made):
    run = workspace.train(made, "markov")
    job_in_state(workspace.store, make_request(run.split, "stan"), "cancelled")
    workspace.import_checkins(random_table(), "copy")
    workspace.delete_dataset("made")
    assert workspace.run(run.id).predict("u0001").rank >= 1
    assert [each.summary()["dataset"] for each in workspace.runs()] == ["copy"] == [workspace.jobs()[0].request.dataset]
    workspace.import_checkins(random_table(seed=1), "made")
    assert (workspace.run(run.id).record.dataset, workspace.runs("made")) == ("copy", [])
    workspace.delete_dataset("made")
    assert [record.id for record in workspace.store.dependents("copy")] == [run.id]
    workspace.delete_dataset("copy")
    assert contents(workspace.home) == {}
