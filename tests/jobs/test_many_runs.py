"""Several runs at once, on this machine and through submitit."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from poicore import Incomplete, PoicoreError, Slurm, ablate, compare, tune
from poicore.jobs import controller, local, slurm
from poicore.jobs.placement import Placement
from poicore.models.stan.model import Stan
from poicore.runs.requests import make_request
from poicore.training import devices
from poicore.training.trainer import Trainer
from tests.job_states import job_in_state
from tests.making import TINY_ATTENTION, random_table, wait_for

QUICK, ENDLESS = {"epochs": 1, "dim": 4, "fewest_steps": 1}, {"epochs": 9_999, "patience": 9_999, "fewest_steps": 1}


@pytest.fixture
def made(workspace):
    yield workspace.import_checkins(random_table(users=4), "made")
    for job in workspace.jobs():
        job.discard()


def states(workspace):
    return [job.status().state for job in workspace.jobs()]


def test_a_grid_does_only_what_is_missing_and_a_failure_stops_no_other(workspace, made, monkeypatch):
    loss = Stan.loss
    with monkeypatch.context() as patch:
        patch.setattr(Stan, "loss", lambda self, *given: {}["oops"] if self.config.dim == 2 else loss(self, *given))
        with pytest.raises(PoicoreError, match=r"1 of 3 runs failed\. STAN, dim=2, seed 0: .*KeyError"):
            workspace.grid(made, {"stan": QUICK}, vary={"dim": [2, 4, 4, 6]})
    stored = [run.id for run in workspace.runs()]
    assert (len(stored), workspace.jobs()) == (2, [])
    again = workspace.grid(made, {"stan": QUICK}, vary={"dim": [2, 4, 6]})
    assert [run.record.settings["dim"] for run in again] == [2, 4, 6]
    assert ([run.id for run in again[1:]], len(workspace.runs())) == (stored, 3)


def test_queueing_starts_nothing_that_is_stored_or_active_and_continues_what_has_stopped(workspace, made, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    stored = workspace.train(made, "stan", **QUICK)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: workspace.queue(made, {"stan": QUICK}, seeds=[0, 1, 2]), range(2))
    assert [job.id for job in first] == [job.id for job in second]
    assert (first[0].id, first[0].status().state, states(workspace)) == (stored.id, "finished", ["queued"] * 5)
    first[0].discard()
    assert len(workspace.cancel()) == 5
    again = workspace.queue(made, {"stan": QUICK}, seeds=[0, 1, 2])
    assert ([job.id for job in again], states(workspace)) == ([job.id for job in first], ["queued"] * 5)
    # A comparison does not wait behind the queue for its baselines, and they are not made twice.
    assert (len(compare(workspace, made).rows), states(workspace)) == (4, ["queued"] * 2)


def test_a_run_that_is_asked_for_again_just_after_its_cancellation_is_finished(workspace, made, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)

    def cancel_and_ask_again(progress):
        if progress.stage == "Preparing":
            workspace.cancel()
            workspace.queue(made, {"stan": QUICK})

    assert workspace.train(made, "stan", progress=cancel_and_ask_again, **QUICK).record.training.epochs == 1


def test_asking_again_for_a_queued_run_replaces_its_killed_worker(workspace, made, monkeypatch):
    started = []
    monkeypatch.setattr(local, "spawn", lambda store, *arguments: started.append(arguments))
    workspace.queue(made, {"stan": QUICK})
    local.starting_mark(workspace.store, 0).unlink()
    started.clear()
    workspace.queue(made, {"stan": QUICK})
    assert started == [("queue", 0)]


@pytest.mark.parametrize(("model", "settings"), [("markov", {}), ("stan", QUICK)])
def test_an_application_with_nothing_to_fit_is_not_repeated(workspace, made, monkeypatch, model, settings):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    source = workspace.train(made, model, **settings)
    applied = workspace.apply(source, made)
    assert (applied.record.applied.fit, workspace.queue_apply(source, made)[0].id) == ("none", applied.id)


def test_models_that_were_fitted_differently_are_each_applied(workspace, made, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    second, third = (workspace.import_checkins(random_table(users=n, seed=n), f"of {n}") for n in (5, 6))
    source = workspace.train(made, "stan", **QUICK)
    # With no metrics from before the fitting, the fitted weights are always kept.
    monkeypatch.setattr(Trainer, "validation_metrics", lambda self: {})
    partly, fully = (workspace.apply(source, second, fit=fit) for fit in ("embeddings", "all"))
    applied = workspace.apply(partly, third, fit="none")
    assert [workspace.queue_apply(run, third, fit="none")[0].id == applied.id for run in (partly, fully)] == [
        True,
        False,
    ]


def test_a_tuning_that_is_started_again_uses_the_new_device(workspace, made, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    workspace.queue_tuning(made, {"stan": QUICK}, trials=1, device="auto").cancel()
    workspace.queue_tuning(made, {"stan": QUICK}, trials=1, device="cpu").run()
    assert [job.request.device for job in workspace.jobs()] == ["cpu"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda w: w.grid("made", ["stan"], vary=dict.fromkeys(["dim", "window"], range(10**4))), "100,000,000 runs"),
        (lambda w: w.queue("made", ["stan", "lstm"], seeds=range(6_000)), "12,000 runs"),
        (lambda w: w.queue("made", ["stan"], seeds=range(10**12)), "seeds"),
        (lambda w: w.queue_tuning("made", ["stan"], trials=10**8), "100,000,000 trials"),
        (lambda w: tune(w, "made", ["stan", "lstm"], trials=6_000), "12,002 trials and runs"),
    ],
)
def test_too_many_runs_are_refused_before_any_is_planned(workspace, made, call, words):
    with pytest.raises(PoicoreError, match=f"{words}, and at most 10,000"):
        call(workspace)
    assert workspace.jobs() == []


def test_an_interrupted_grid_leaves_only_what_it_began_and_goes_on_from_there(workspace, made):
    def interrupt(progress):
        if len(progress.curves) == 2:
            raise KeyboardInterrupt

    models, heard = {"stan": QUICK | {"epochs": 3, "patience": 9}}, []
    with pytest.raises(KeyboardInterrupt):
        workspace.grid(made, models, seeds=[0, 1], progress=interrupt)
    (job,) = workspace.jobs()
    assert job.status().state == "interrupted"
    first, _ = workspace.grid(made, models, seeds=[0, 1], progress=lambda progress: heard.append(progress.stage))
    assert first.id == job.id
    assert heard.count("Finished epoch 2") == 1


@pytest.mark.long
def test_two_at_once_share_the_cores_take_a_file_along_and_end_with_their_command(workspace, made, tmp_path):
    (tmp_path / "tiny.py").write_text(TINY_ATTENTION, encoding="utf-8")
    line = "grid made --model tiny.py:TinyAttention --seed 0 --seed 1 --seed 2 --jobs 2 --json --set patience=9999"
    line = [sys.executable, "-m", "poicore", *line.split(), "--device", "cpu", "--epochs"]
    options = {"cwd": tmp_path, "env": os.environ | {"OMP_NUM_THREADS": "2"}, "stdout": subprocess.PIPE}
    with subprocess.Popen([*line, "9999"], **options) as command:
        try:
            wait_for(lambda: sum(bool(job.status().progress.curves) for job in workspace.jobs()) == 2)
            assert states(workspace) == ["running", "running", "queued"]
        finally:
            command.kill()
    wait_for(lambda: states(workspace) == ["interrupted"] * 3)
    result = json.loads(subprocess.run([*line, "1"], check=True, **options).stdout)
    runs = list(map(workspace.run, result["runs"]))
    assert [(run.record.seed, run.record.device_name) for run in runs] == [(n, "CPU, 1 thread") for n in range(3)]


def test_queued_jobs_train_as_many_at_once_as_was_asked(workspace, made):
    queued = workspace.queue(made, {"stan": ENDLESS}, seeds=[0, 1, 2], jobs=2)[:3]
    wait_for(lambda: [job.status().state for job in queued] == ["running", "running", "queued"])
    queued[0].cancel()
    wait_for(lambda: [job.status().state for job in queued] == ["cancelled", "running", "running"])


def test_slots_take_the_gpus_in_turn_unless_one_is_named(monkeypatch):
    monkeypatch.setattr(devices, "available_devices", lambda: {"cuda:0": "A", "cuda:2": "B", "cpu": "CPU"})

    def device_of(name, slot):
        with devices.share(name, slot, 4) as device:
            return device

    assert [device_of("auto", slot) for slot in range(4)] == ["cuda:0", "cuda:2"] * 2
    assert [device_of(name, 1) for name in ("cuda:0", "cpu")] == ["cuda:0", "cpu"]


def test_a_job_resumes_on_another_device(workspace, made):
    request = make_request(workspace.split(made), "stan", QUICK).model_copy(update={"device": "cuda:99"})
    job = job_in_state(workspace.store, request, "interrupted")
    with pytest.raises(PoicoreError, match="cuda:99"):
        workspace.resume(job.id)
    assert workspace.resume(job.id, device="cpu").record.device == "cpu"


@pytest.fixture
def local_executor(monkeypatch):
    """submitit runs each task as a process of this machine, and no Slurm is asked about them."""
    monkeypatch.setattr(slurm, "EXECUTOR", "local")
    monkeypatch.setattr(controller, "_output", lambda *command: None)


@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")
@pytest.mark.long
@pytest.mark.usefixtures("local_executor")
class TestThroughSubmitit:
    def test_an_ablation_is_an_array_whose_runs_are_not_trained_again(self, workspace, made):
        settings = QUICK | {"time_intervals": False, "distance_intervals": False}
        found = ablate(workspace, made, "stan", on=Slurm(time=5), **settings)
        assert [row.without for row in found.rows] == ["self-attention"]
        assert ablate(workspace, made, "stan", on="slurm", **settings).run.id == found.run.id
        assert len(list((workspace.home / "logs" / "slurm").glob("*_log.out"))) == len(workspace.runs()) == 2

    def test_a_task_that_is_stopped_is_requeued_resumes_and_can_be_cancelled(self, workspace, made):
        waiting = ThreadPoolExecutor().submit(workspace.grid, made, {"stan": ENDLESS}, on="slurm")
        (job,) = wait_for(workspace.jobs)
        reached = len(wait_for(lambda: job.status().progress.curves))
        # The local executor's id is its controller's, whose one child is the task.
        task = subprocess.run(["pgrep", "-P", job.placement.task], capture_output=True, check=True).stdout
        os.kill(int(task), signal.SIGUSR2)
        wait_for(lambda: job.log_file.read_text().count("Starting {") == 2)
        reached = max(reached, len(job.status().progress.curves))
        wait_for(lambda: len(job.status().progress.curves) > reached + 1)
        assert job.log_file.read_text().count("epoch 1,") == 1
        assert "Requeued" in job.slurm_log.read_text()
        job.cancel()
        with pytest.raises(PoicoreError, match="was cancelled"):
            waiting.result(120)


def test_a_task_that_never_finishes_an_epoch_is_given_up(workspace, made):
    job = job_in_state(workspace.store, make_request(workspace.split(made), "stan"), "running")
    task = slurm.Task(job, ()).checkpoint().function.checkpoint().function
    with pytest.raises(PoicoreError, match="3 times with no new epoch"):
        task.checkpoint()


@pytest.fixture
def scripted_slurm(tmp_path, monkeypatch):
    """Commands that run nothing. sbatch keeps its script, squeue prints the file `queue`, and scancel its argument."""
    bodies = {
        "sbatch": "cp $1 {0}/script; cat $1 >> {0}/scripts; echo Submitted batch job 7",
        "squeue": "cat {0}/queue",
        "srun": "",
    }
    bodies["scontrol"] = "echo $@ >> {0}/controlled; cat {0}/answer"
    for name, body in (bodies | {"scancel": "echo $1 >> {0}/cancelled"}).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body.format(tmp_path)}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "answer").write_text("MaxArraySize            = 1001\n")
    (tmp_path / "queue").write_text("7_0\n7_1\n")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(controller, "_ASK_EVERY_S", 1e-3)
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    return tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are shell scripts")
def test_what_slurm_is_asked_and_what_its_answers_mean(workspace, made, scripted_slurm):
    wanted = Slurm(partition="gpu", time="2h", gpus=1, memory="16gb", options={"account": "lab"})
    first, second, *_ = workspace.queue(made, ["stan"], seeds=[0, 1], device="cuda", jobs=1, on=wanted)
    asked = ["array=0-1%1", "partition=gpu", "time=120", "gres=gpu:1", "mem=16G", "account=lab", "requeue"]
    assert {f"#SBATCH --{each}" for each in asked} <= set((scripted_slurm / "script").read_text().splitlines())
    assert [(job.placement.task, job.request.device) for job in (first, second)] == [("7_0", "cuda"), ("7_1", "cuda")]
    first.note("running")  # Killed with no warning, and then requeued by Slurm.
    assert states(workspace)[:2] == ["queued", "queued"]
    second.cancel()
    (scripted_slurm / "queue").write_text("")
    assert states(workspace)[:2] == ["interrupted", "cancelled"]
    assert (scripted_slurm / "cancelled").read_text() == "7_1\n"
    (scripted_slurm / "queue").write_text("7\n")
    second.requeue()
    assert (second.status().state, second.placement.task, second.placement.slurm) == ("queued", "7", wanted)

    (scripted_slurm / "sbatch").write_text("#!/bin/sh\necho invalid partition >&2; exit 1\n")
    before = len(workspace.jobs())
    with pytest.raises(PoicoreError, match=r"Slurm refused the jobs\. invalid partition"):
        workspace.grid(made, ["revisit"], on=wanted)
    assert len(workspace.jobs()) == before


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are shell scripts")
def test_more_tasks_than_an_array_holds_go_in_several_that_keep_the_limit(workspace, made, scripted_slurm):
    (scripted_slurm / "answer").write_text("MaxArraySize = 1001\nSchedulerParameters = max_array_tasks=3,defer\n")
    (scripted_slurm / "queue").write_text("7_0 7_1 7_2")
    with pytest.raises(Incomplete, match="not finished 5 tasks") as waiting:
        workspace.grid(made, ["stan"], seeds=range(5), jobs=2, on=Slurm(wait=False))
    assert [job.placement.task for job in waiting.value.outcome.unfinished] == ["7_0", "7_1", "7_2", "7_0", "7_1"]
    asked = re.findall(r"--(array=.*|dependency=.*)", (scripted_slurm / "scripts").read_text())
    assert asked == ["array=0-2%2", "array=0-1%2", "dependency=afterany:7"]


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are shell scripts")
def test_a_task_requeues_itself_on_sigterm_only_if_it_was_preempted(workspace, made, scripted_slurm, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    task = slurm.Task(job := job_in_state(workspace.store, make_request(workspace.split(made), "stan"), "running"), ())
    (scripted_slurm / "answer").write_text("PreemptEligibleTime=2026-01-01T10:00:00 PreemptTime=None")
    task._requeue_if_preempted()
    assert "requeue" not in (scripted_slurm / "controlled").read_text()
    (scripted_slurm / "answer").write_text("PreemptTime=2026-01-01T10:05:00")
    with pytest.raises(SystemExit):
        task._requeue_if_preempted()
    assert ("requeue 7" in (scripted_slurm / "controlled").read_text(), job.noted_status().state) == (True, "queued")


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are shell scripts")
def test_a_users_own_slurm_filters_hide_no_task(workspace, made, scripted_slurm, monkeypatch):
    (scripted_slurm / "squeue").write_text('#!/bin/sh\n[ -n "$SQUEUE_STATES" ] || echo 7\n')
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    job, *_ = workspace.queue(made, ["stan"], on="slurm")
    assert job.status().state == "queued"


@pytest.mark.skipif(sys.platform == "win32" or torch.cuda.is_available(), reason="it needs a shell, and no GPU")
@pytest.mark.parametrize("device", ["cuda", "cuda:3", "auto"])
def test_a_task_that_asked_for_a_gpu_never_trains_on_the_cpu(workspace, made, scripted_slurm, device):
    job, *_ = workspace.queue(made, {"stan": QUICK}, device=device, on=Slurm(gpus=1))
    with pytest.raises(PoicoreError, match="Cannot train on cuda"):
        slurm.Task(job, ())()
    assert (job.status().state, workspace.runs()) == ("failed", [])


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("90", 90), (5, 5), ("1.5h", 90), ("2d", 2880), ("4:00:00", 240), ("30:10", 31), ("1-12", 2160), ("1-0:30", 1470)],
)
def test_times_are_read_as_sbatch_reads_them(time, minutes):
    assert Slurm(time=time).time == minutes


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Slurm(time="soon"), "4:00:00"),
        (lambda: Slurm(memory=16), "16G"),
        (lambda: Slurm(partition="a\nb"), "partition"),
        (lambda: Placement.of(0, "local"), "from 1 up"),
        (lambda: Placement.of(1, "pbs"), "local or slurm"),
        (lambda: Placement.of(1, "slurm").checked_device("cuda"), "no GPU"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(PoicoreError, match=words):
        make()


def test_training_here_leaves_the_callers_threads_alone():
    torch.set_num_threads(2)
    try:
        with devices.share("cpu", 0, 2):
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
