"""Tuning gives every model the same trials, sees only validation, and goes on after a stop."""

import io
import json
import shlex
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest
from pydantic import Field
from torch import nn
from typer.testing import CliRunner

import poicore
from poicore import Between, PoicoreError, Protocol, Slurm, Workspace, tune
from poicore.cli import app
from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from poicore.jobs import controller, local, slurm, worker
from poicore.models.code import fingerprint
from poicore.models.registry import model_class, model_names
from poicore.models.space import ends_or_choices, space_of
from poicore.report.budgets import budget_of
from poicore.store.searches import Trial
from poicore.training.histories import Histories
from poicore.tuning import trial as trials
from poicore.tuning.sampler import suggestions
from tests.making import script_of, text_of, wait_for

QUICK = {"epochs": 2, "fewest_steps": 2, "window": 10}


def chain(space):
    class ChainConfig(poicore.TrainingConfig):
        search_space: ClassVar = space
        fewest_steps: int = poicore.setting("fewest_steps", 4)
        epochs: int = poicore.setting("epochs", 6)
        learning_rate: float = poicore.setting("learning_rate", 0.1)
        dim: int = Field(8, ge=2)

    class Chain(poicore.Model):
        config_class = ChainConfig

        def __init__(self, config, catalogue):
            super().__init__(config, catalogue)
            self.last, self.next = (poicore.embedding(catalogue.pois, config.dim) for _ in range(2))
            self.bias = nn.Parameter(self.last.weight.new_zeros(-1 if config.dim == 13 else 1))

        def score(self, batch):
            return batch.at_targets(self.last(batch.poi)) @ self.next(batch.candidates).T + self.bias

    return Chain


@pytest.fixture
def town(workspace):
    return workspace.import_checkins(demo_table(people=6, weeks=4), "town")


def test_each_model_has_its_trials_and_only_the_winner_is_tested(workspace, town, monkeypatch):
    rank, tested, test = Histories.rank, [], workspace.split(town).targets(TEST)

    def watched(self, model, rows, *rest):
        tested.extend([model.title] if np.isin(rows, test).any() else [])
        return rank(self, model, rows, *rest)

    monkeypatch.setattr(Histories, "rank", watched)
    models = {"fpmc": QUICK, "lstm": QUICK | {"dim": 8}, "markov": {}}
    found = tune(workspace, town, models, trials=5, seeds=[3, 4]).models
    assert [(each.model, each.trials, len(each.runs)) for each in found] == [
        ("fpmc", 5, 2),
        ("lstm", 5, 2),
        ("markov", 0, 1),
    ]
    assert (len(tested), len(workspace.runs()), workspace.jobs()) == (5, 5, [])
    assert len(list((workspace.home / "logs").glob("*.log"))) == 5
    for each in found[:2]:
        first = each.search.trials[0]
        assert first.settings == model_class(each.model).configure(models[each.model]).model_dump(mode="json")
        assert len({json.dumps(trial.settings) for trial in each.search.trials}) == 5
        assert each.validation_mrr == max(trial.validation_mrr for trial in each.search.trials)
        assert each.runs[0].validation_metrics["mrr"] == pytest.approx(each.validation_mrr)
        assert [run.record.seed for run in each.runs] == [3, 4]
    assert {trial.settings["dim"] for trial in found[1].search.trials} == {8}

    workspace.export(workspace.runs(), file := io.BytesIO())
    (elsewhere := Workspace(workspace.home / "elsewhere")).load(file)
    paragraph = text_of([poicore.compare(elsewhere, "town")])
    assert "The tuning budget is 5 trials for each of FPMC and LSTM." in paragraph
    assert "the learning rate in [0.001, 0.05] (log scale)" in paragraph
    assert "For FPMC, we search the embedding size in {64, 128, 256}." in paragraph
    workspace.train(town, "lstm", dim=4, **QUICK)
    paragraph = text_of([poicore.compare(workspace, town).best_by_validation()])
    assert poicore.compare(workspace, town).row(found[1].runs[0].id).label == "LSTM (tuned)"
    assert "unequal: 5 trials for FPMC, and 5 trials and 1 other configuration for LSTM" in paragraph


def test_poor_trials_are_pruned_and_broken_ones_count_but_leave_nothing(workspace, town):
    model = chain({"learning_rate": [1e-7, 0.1, 1e9], "dim": [8, 13]})
    (found,) = tune(workspace, town, [model], trials=6).models
    states = {(trial.settings["learning_rate"], trial.settings["dim"]): trial for trial in found.search.trials}
    assert {key: trial.state for key, trial in states.items()} == {
        (0.1, 8): "complete",
        (1e-7, 8): "pruned",
        **dict.fromkeys([(1e9, 8), (1e-7, 13), (0.1, 13), (1e9, 13)], "failed"),
    }
    assert len(states[1e-7, 8].curve) < 4
    assert "negative dimension" in states[0.1, 13].error
    assert (len(workspace.runs()), workspace.jobs(), found.settings["learning_rate"]) == (1, [], 0.1)


@pytest.mark.parametrize(
    "fault",
    [MemoryError(), RuntimeError("CUDA error: unspecified launch failure"), RuntimeError("Job not requeued because")],
)
def test_a_trial_that_the_machine_failed_is_tried_again(workspace, town, monkeypatch, fault):
    fit, faults = trials._TrialTrainer.fit, [fault] * 3

    def failing(self, checkpoint):
        if self.request.trial == 2 and faults:
            raise faults.pop()
        fit(self, checkpoint)

    monkeypatch.setattr(trials._TrialTrainer, "fit", failing)
    with pytest.raises(PoicoreError, match="trial 2"):
        tune(workspace, town, {"fpmc": QUICK}, trials=3)
    (found,) = tune(workspace, town, {"fpmc": QUICK}, trials=3).models
    assert (faults, [trial.error for trial in found.search.trials]) == ([], ["", "", ""])


def test_a_stored_trial_that_ran_out_of_memory_and_a_winner_with_damaged_weights_are_made_again(workspace, town):
    (first,) = tune(workspace, town, {"fpmc": QUICK}, trials=2).models
    for file in workspace.home.glob("splits/*/trials/*.json"):
        failed = {"state": "failed", "validation_mrr": None, "error": "The device ran out of memory."}
        file.write_text(json.dumps(json.loads(file.read_text()) | failed))
    weights = workspace.home / "runs" / first.runs[0].id / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-64] + b"damaged!" * 8)
    (again,) = tune(workspace, town, {"fpmc": QUICK}, trials=2).models
    assert again.search == first.search
    assert again.runs[0].id != first.runs[0].id
    assert again.runs[0].predict("u01").rank


def test_every_supported_release_of_optuna_draws_the_same_trials():
    space = {"rate": Between(0.001, 0.05, log=True), "dim": [8, 16, 32]}
    tried = [{"rate": 0.001 * number, "dim": space["dim"][number % 3]} for number in range(1, 13)]
    earlier = [Trial(settings=each, state="complete", validation_mrr=each["rate"] * each["dim"]) for each in tried]
    assert suggestions(space, earlier, 3, 0, print) == [
        {"rate": 0.032, "dim": 32},
        {"rate": 0.027, "dim": 16},
        {"rate": 0.018, "dim": 32},
    ]


def test_a_budget_counts_every_search_and_its_commands_make_it_again(workspace, town, monkeypatch):
    for fixed in ({}, {"dim": 128}):
        tune(workspace, town, {"fpmc": QUICK | fixed}, trials=2)
    tried = {json.dumps(json.loads(path.read_text())["settings"]) for path in workspace.home.glob("splits/*/trials/*")}
    comparison = poicore.compare(workspace, town).best_by_validation()
    assert budget_of(comparison, comparison.rows[-1]).distinct == len(tried) == 3

    (first := Workspace(workspace.home.with_name("first"))).import_checkins(demo_table(people=6, weeks=4), "town")
    tune(first, "town", {"fpmc": QUICK}, trials=3, seeds=[1, 0], spaces={"fpmc": {"dim": "4,8", "dropout": "0..0.3"}})
    every, choice = [poicore.compare(first, "town")], {"names": {"fpmc": "Ours"}, "ours": "fpmc", "rows": ["markov"]}
    monkeypatch.setenv("POICORE_HOME", str(workspace.home.with_name("second")))
    Workspace().import_checkins(demo_table(people=6, weeks=4), "town")
    for line in script_of(every, metrics=["hr@2"], spread="none", **choice).splitlines():
        output = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).stdout
    assert output == poicore.comparison_table(every, metrics=["hr@2"], spread="none", **choice).latex()
    assert text_of([poicore.compare(Workspace(), "town")]) == text_of(every)


def test_a_mechanism_that_a_search_switches_off_makes_no_ablation(workspace, town):
    class GatedConfig(chain({}).config_class):
        search_space: ClassVar = {"gate": [True, False]}
        gate: bool = True

    class Gated(chain({})):
        config_class, mechanisms = GatedConfig, {"the gate": "gate"}

        def score(self, batch):
            return super().score(batch) * (not self.config.gate)

    workspace.train(town, Gated)
    (found,) = tune(workspace, town, [Gated], trials=3).models
    best = poicore.compare(workspace, town).best_by_validation()
    assert (found.settings["gate"], best.rows[-1].runs[0].id) == (False, found.runs[0].id)
    assert "contains only 2 distinct configurations" in text_of([best])


def test_a_loaded_winner_stays_sound_when_a_longer_search_chooses_it_again(workspace, town):
    model = chain({"learning_rate": [1e-7, 1e-6, 1e-5]})
    (found,) = tune(workspace, town, [model], trials=2).models
    workspace.export(found.runs, file := io.BytesIO())
    (other := Workspace(workspace.home.with_name("other"))).load(file)
    (again,) = tune(other, "town", [model], trials=3).models
    other.export(again.runs, file := io.BytesIO())
    (third := Workspace(workspace.home.with_name("third"))).load(file)
    assert len(poicore.compare(third, "town").row(found.runs[0].id).search.trials) == 3


def test_a_model_that_is_broken_as_it_stands_stops_no_other(workspace, town):
    with pytest.raises(PoicoreError, match=r"Chain, trial 1: .*negative dimension"):
        tune(workspace, town, {chain({"learning_rate": [0.1, 1]}): {"dim": 13}, "fpmc": QUICK}, trials=2)
    assert ([run.model for run in workspace.runs()], workspace.jobs()) == (["fpmc"], [])


def test_a_search_that_is_stopped_or_lengthened_is_the_same_search(workspace, town, monkeypatch):
    whole = Workspace(workspace.home.with_name("whole"))
    whole.import_checkins(demo_table(people=6, weeks=4), "town")
    (expected,) = tune(whole, "town", {"fpmc": QUICK}, trials=10).models
    train, started = trials.run_trial, []
    monkeypatch.setattr(
        trials, "run_trial", lambda job, *rest, slot: started.append(job.request.trial) or train(job, *rest)
    )

    def interrupt(progress):
        if started == [1, 2, 3] and progress.curves:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(workspace, town, {"fpmc": QUICK}, trials=6, progress=interrupt)
    (job,) = workspace.jobs()
    with pytest.raises(PoicoreError, match="start the same tuning again"):
        workspace.resume(job.id)
    tune(workspace, town, {"fpmc": QUICK}, trials=6)
    (found,) = tune(workspace, town, {"fpmc": QUICK}, trials=10).models
    assert (found.search, started, workspace.jobs()) == (expected.search, [1, 2, 3, *range(3, 11)], [])
    (other,) = tune(workspace, town, {"fpmc": QUICK}, trials=2, seeds=[1]).models
    assert other.search.trials[1].settings != found.search.trials[1].settings


def test_later_suggestions_close_in_on_what_did_well():
    space, tried = {"rate": Between(1e-5, 1, log=True), "layers": Between(1, 8), "form": ["a", "b"]}, []
    wanted = [{"rate": 5.0, "layers": 2, "form": "c"}]
    while len(tried) < 48:
        scores = (1 / (1 + abs(np.log10(each["rate"]) + 4)) for each in wanted)
        tried += [Trial(settings=s, state="complete", validation_mrr=v) for s, v in zip(wanted, scores, strict=True)]
        wanted = suggestions(space, tried, 4, 0, lambda settings: None)
    assert all(type(each.settings["layers"]) is int and each.settings["form"] in "ab" for each in tried[1:])
    # Drawn at random, two in five would lie within a factor of ten.
    assert np.mean([each.settings["rate"] < 1e-3 for each in tried[-24:]]) > 0.6


def test_the_bar_is_what_complete_trials_reached_in_half_the_epochs():
    curves = {"complete": [[0.1, 0.3, 0.2], [0.2], [0.4, 0.5]], "pruned": [[0.0]]}
    earlier = [Trial(settings={}, state=state, curve=each) for state, own in curves.items() for each in own]
    assert trials.pruning_bar(earlier) == [0, 0.2, 0.2, 0.3, 0.3, 0.3]


@pytest.mark.parametrize("name", [name for name in model_names() if model_class(name).config_class.model_fields])
def test_each_built_in_space_holds_the_defaults(name):
    defaults, space = model_class(name).configure({}), space_of(model_class(name))
    assert list(space) == ["learning_rate", "weight_decay", "dim", "dropout"]
    assert all(min(ends_or_choices(v)) <= getattr(defaults, k) <= max(ends_or_choices(v)) for k, v in space.items())


@pytest.mark.parametrize(
    ("space", "words"),
    [
        ({"width": [1]}, "not one of its hyperparameters"),
        ({"dim": [1, 8]}, "cannot take dim=1"),
        ({"dim": 8}, "Give a list"),
        ({"validation_targets": [1, 2]}, "judged on"),
    ],
)
def test_a_faulty_space_is_refused_and_changes_no_fingerprint(workspace, town, space, words):
    with pytest.raises(PoicoreError, match=words):
        tune(workspace, town, [chain(space)], trials=2)
    assert fingerprint(chain(space)) == fingerprint(chain({}))


def test_with_no_validation_part_nothing_is_tuned(workspace):
    few = workspace.import_checkins(demo_table(people=6).groupby("user").head(5), "few")
    with pytest.raises(PoicoreError, match="no validation target"):
        tune(workspace, few, ["fpmc"], Protocol(), trials=2)


@pytest.mark.long
def test_the_command_tries_the_same_at_once_and_on_slurm(workspace, town, monkeypatch):
    line = "tune town --model fpmc --model markov --trials 3 --epochs 2 --set fewest_steps=2 --set window=10 --jobs 2"
    done = subprocess.run([sys.executable, "-m", "poicore", *line.split(), "--json"], capture_output=True, check=True)
    result = json.loads(done.stdout)["models"][0]
    assert {"model", "trials", "settings", "validation_mrr", "runs"} <= result.keys()
    assert workspace.run(result["runs"][0]).record.settings == result["settings"]
    if sys.platform != "win32":
        monkeypatch.setattr(slurm, "EXECUTOR", "local")
        monkeypatch.setattr(controller, "_output", lambda *command: None)
        (other := Workspace(workspace.home.with_name("other"))).import_checkins(demo_table(people=6, weeks=4), "town")
        (found,) = tune(other, "town", {"fpmc": QUICK}, trials=3, on=Slurm(time=5)).models
        assert (found.to_dict()["history"], other.jobs()) == (result["history"], [])


@pytest.mark.long
def test_tuning_in_the_background_ends_or_can_be_cancelled(workspace, town):
    endless = workspace.queue_tuning(town, {"fpmc": QUICK | {"epochs": 9_999, "patience": 9_999}}, trials=2)
    try:
        wait_for(lambda: any(job.status().progress.curves for job in workspace.jobs()))
    finally:
        endless.cancel()
    wait_for(lambda: not endless.status().is_active)
    assert ([(job.id, job.status().state) for job in workspace.jobs()], workspace.runs()) == (
        [(endless.id, "cancelled")],
        [],
    )
    endless.discard()
    workspace.queue_tuning(town, {"fpmc": QUICK}, trials=2, seeds=[0, 1])
    wait_for(lambda: not workspace.jobs())
    assert len(poicore.compare(workspace, town).row("FPMC").search.trials) == 2


def test_a_winner_keeps_its_search_however_it_is_finished_and_its_tuning_says_what_it_chose(
    workspace, town, monkeypatch
):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    tuning, twice = (workspace.queue_tuning(town, {"fpmc": QUICK}, trials=2, seeds=[0, 1]) for _ in range(2))
    assert [job.id for job in workspace.jobs()] == [tuning.id] == [twice.id]
    tuning.run()
    first, second = workspace.cancel()
    first.requeue()
    worker.serve_queue(workspace.store)
    workspace.resume(second.id)
    assert [len(run.search().trials) for run in workspace.runs()] == [2, 2]
    assert (workspace.jobs(), [job.status().state for job in workspace.jobs(finished_tunings=True)]) == (
        [],
        ["finished"],
    )
    assert f"dim={workspace.runs()[0].record.settings['dim']}" in tuning.status().progress.stage
