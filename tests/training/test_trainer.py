from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from poicore import PoicoreError
from poicore.models.stan.model import Stan
from poicore.training.progress import Progress, Reporter
from tests.making import fit, random_table, ranked, split_of, training_batch, untrained


def test_it_stops_early_and_keeps_the_best_epoch_by_validation():
    trainer = fit(split_of(random_table()), "stan", epochs=30, patience=2)
    scores = [epoch["validation_mrr"] for epoch in trainer.curves]
    assert len(scores) == scores.index(max(scores)) + 3 < 30
    assert trainer.validation_metrics()["mrr"] == max(scores)


def test_with_no_validation_it_trains_the_set_epochs_and_says_so(workspace):
    dataset = workspace.import_checkins(random_table(users=20).groupby("user").head(3), "short")
    run = workspace.train(dataset, "stan", epochs=5, patience=1)
    assert (run.record.training.epochs, run.record.training.best_epoch, run.record.validation_metrics) == (5, 5, {})
    assert "no validation target" in run.record.notes[1]
    assert "too few targets" in run.record.notes[0]


def test_progress_tells_the_time_left_and_the_curves(workspace):
    heard = []
    workspace.train(workspace.import_checkins(random_table(), "made"), "stan", epochs=2, progress=heard.append)
    first = next(progress for progress in heard if progress.curves)
    assert first.seconds_left > 0
    assert 0 < first.fraction < 1
    assert len(heard[-1].curves) == 2


def test_a_slow_start_does_not_inflate_the_time_left(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: 0.0)
    monkeypatch.setattr("poicore.training.progress.time", clock)
    heard = []
    reporter = Reporter(500, heard.append)
    reporter.expect(train=100_000)
    count = reporter.counter("train", "Training")
    for batch in range(60):
        clock.perf_counter = partial(float, 3 + 0.02 * batch)
        count(500)
    reporter.report("Training")
    assert heard[1].seconds_left is None
    assert heard[-1].seconds_left == pytest.approx(140 * 0.02)


@pytest.mark.parametrize(("seconds", "words"), [(9.6, "10 s"), (125, "2 min 5 s"), (11_230, "3 h 7 min")])
def test_the_time_left_is_in_units_that_suit_it(seconds, words):
    assert Progress("Training", 0.1, seconds).describe() == f"Training, up to {words} left"


@pytest.mark.parametrize("name", ["stan", "hmt-grn"])
def test_a_diverging_loss_stops_with_advice(workspace, name):
    with pytest.raises(PoicoreError, match=r"diverged.*pass learning_rate="):
        workspace.train(workspace.import_checkins(random_table(), "made"), name, learning_rate=1e12)
    assert not list(workspace.home.glob("*/*/run.json")) + list(workspace.home.glob("jobs/*"))


def test_running_out_of_memory_names_the_setting(workspace, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(Stan, "loss", exhausted)
    with pytest.raises(PoicoreError, match="Lower batch_size"):
        workspace.train(workspace.import_checkins(random_table(), "made"), "stan")


def test_held_out_check_ins_between_training_ones_never_reach_the_weights():
    table = random_table(pois=8)
    table["split"] = np.where(table.groupby("user").cumcount() % 5 == 2, "test", "train")
    other, place = table.copy(), ["poi", "lat", "lon", "category"]
    other.loc[table["split"] == "test", place] = table[place].iloc[0].tolist()
    first, second = (fit(split_of(each, "given"), "stan", epochs=1).model.state_dict() for each in (table, other))
    assert all(first[key].equal(second[key]) for key in first)
    assert "see their future" in split_of(table, "given").warnings()[-1]


def test_ranking_takes_smaller_batches_when_memory_is_short(monkeypatch):
    trainer = fit(split_of(random_table()), "stan", epochs=1)
    expected, score = ranked(trainer).ranks, Stan.score

    def on_a_small_gpu(model, batch):
        if len(batch.index) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return score(model, batch)

    monkeypatch.setattr(Stan, "score", on_a_small_gpu)
    assert ranked(trainer).ranks.tolist() == expected.tolist()


def test_a_fault_after_the_first_epoch_keeps_what_was_learned(workspace):
    def exhausted(progress):
        if progress.curves:
            raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(PoicoreError, match=r"workspace\.resume") as refusal:
        workspace.train(workspace.import_checkins(random_table(), "made"), "stan", epochs=2, progress=exhausted)
    assert workspace.resume(refusal.value.remedies[-1].value).record.training.epochs == 2


def test_epochs_taken_one_at_a_time_give_the_run_that_train_does(workspace):
    dataset = workspace.import_checkins(random_table(), "made")
    trainer = workspace.trainer(dataset, "stan", epochs=3, seed=2)
    points = []
    while not trainer.is_done:
        points.append(trainer.train_epoch()["validation_mrr"])
    assert workspace.runs() == []
    run, usual = workspace.test(trainer), workspace.train(dataset, "stan", epochs=3, seed=2)
    assert (run.metrics, run.validation_metrics) == (usual.metrics, trainer.validation_metrics())
    assert run.validation_metrics["mrr"] == max(points)
    with pytest.raises(PoicoreError, match="run out"):
        trainer.train_epoch()
    (stopped := workspace.trainer(dataset, "stan", epochs=3)).train_epoch()
    assert workspace.test(stopped).record.settings["epochs"] == 1


def test_fitting_never_reads_the_test_part(monkeypatch):
    split, score, read = split_of(random_table()), Stan.score, set()

    def watched(model, batch):
        read.update((batch.sequences.hours * 3600).round().tolist())
        return score(model, batch)

    monkeypatch.setattr(Stan, "score", watched)
    fit(split, "stan", epochs=1)
    assert read == set((split.dataset.time[split.assignment.part < 2] // 10**6).tolist())


def test_a_run_keeps_the_validation_ranking_of_its_best_epoch(workspace, monkeypatch):
    monkeypatch.setattr("poicore.training.early_stopping.best_epoch", lambda curves: min(2, len(curves)))
    run = workspace.train(workspace.import_checkins(random_table(), "made"), "fpmc", epochs=3, patience=3)
    assert len({point["validation_mrr"] for point in run.record.training.curves}) == 3
    assert run.record.validation_metrics == workspace.evaluate(run).record.validation_metrics


@pytest.mark.parametrize("name", ["flashback", "lstm", "hmt-grn"])
def test_recurrent_cells_run_outside_autocast(name):
    """CUDA would run them in float16, whatever type is asked for."""
    split, seen = split_of(random_table()), []
    model = untrained(split, name)
    model.cell.register_forward_hook(lambda _, __, out: seen.append((torch.is_autocast_enabled("cpu"), out[0].dtype)))
    with torch.autocast("cpu", torch.bfloat16):
        model.loss(training_batch(split), 0)
    assert seen == [(False, torch.float32)]
