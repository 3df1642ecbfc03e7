"""What a plug-in in today's style needs: its own training, more data, sparse graphs, and code that is edited."""

import io
import math
import sys

import pandas as pd
import pytest
import torch
from torch import nn

import poicore
from poicore import PoicoreError, Protocol, compare
from poicore.data.dataset import TRAIN
from poicore.errors import Unsound
from poicore.jobs import local
from poicore.jobs.worker import run_next
from poicore.models import registry, windows
from poicore.models.vocabulary import Vocabulary
from poicore.runs import integrity
from poicore.training.randomness import new_model
from poicore.training.trainer import Trainer
from tests.making import CPU, TINY_ATTENTION, places_of, random_table, sequences_of, split_of, text_of

OPTIMISERS = {
    "SGD": lambda model: torch.optim.SGD(model.parameters(), 0.5, momentum=0.9),
    "NAdam": lambda model: torch.optim.NAdam(model.parameters(), 0.05),
    "SparseAdam": lambda model: torch.optim.SparseAdam(model.parameters(), 0.05),
}


class StagedConfig(poicore.TrainingConfig):
    rule: str = "SGD"
    frozen_from: float = 99


class Staged(poicore.Model):
    config_class = StagedConfig

    def __init__(self, config, catalogue):
        super().__init__(config, catalogue)
        self.pois = nn.Embedding(catalogue.pois, 4, sparse=config.rule == "SparseAdam")

    def score(self, batch):
        return self.pois(batch.at_targets(batch.poi)) @ self.pois(batch.candidates).T

    def make_optimiser(self):
        return OPTIMISERS[self.config.rule](self)

    def learning_rate_factor(self, epoch):
        return 0.0 if epoch >= self.config.frozen_from else 1 / (1 + epoch)

    def pretraining_stage(self):
        def losses(batches):
            return (nn.functional.dropout(self.pois(batch.poi)).square().mean() for batch in batches)

        return poicore.Pretraining(2, losses, self.make_optimiser(), lambda epoch: 0.5**epoch)


def staged(**settings):
    split = split_of(random_table(users=4, length=20))
    settings = Staged.configure({"epochs": 3, "patience": 3, "window": 5, "averaging": 0} | settings)
    return Trainer(new_model(Staged, settings, Vocabulary.of(split).catalogue, 0), split, CPU)


@pytest.mark.parametrize("rule", OPTIMISERS)
@pytest.mark.parametrize("stop", ["pre-training epoch 1", "pre-training epoch 2", "epoch 1"])
def test_an_optimiser_a_schedule_and_pretraining_resume_to_the_same_weights(tmp_path, rule, stop):
    def interrupt(progress):
        if progress.stage == f"Finished {stop}":
            raise KeyboardInterrupt

    whole, first, second = (staged(rule=rule) for _ in range(3))
    whole.fit()
    first._reporter.listener = interrupt
    with pytest.raises(KeyboardInterrupt):
        first.fit(tmp_path / "checkpoint")
    heard = []
    second._reporter.listener = lambda progress: heard.append(progress.stage)
    second.fit(tmp_path / "checkpoint")
    assert f"Finished {stop}" not in heard and heard[-1] == "Finished epoch 3"
    assert [each["loss"] for each in second.curves] == [each["loss"] for each in whole.curves]
    assert second._live["pois.weight"].equal(whole._live["pois.weight"])


def test_the_schedule_sets_the_rate_and_pretraining_comes_first():
    trainer = staged(frozen_from=1)
    start = trainer.model.pois.weight.detach().clone()
    trainer.train_epoch()
    after_one = trainer._live["pois.weight"]
    trainer.fit()
    assert trainer._live["pois.weight"].equal(after_one)
    only_pretrained = staged(frozen_from=0)
    only_pretrained.train_epoch()
    assert not only_pretrained._live["pois.weight"].equal(after_one)
    assert only_pretrained._live["pois.weight"].norm() < 0.9 * start.norm()


def test_the_text_names_the_optimiser_and_applying_does_not_pretrain_again(workspace):
    made = workspace.import_checkins(random_table(users=4, length=20), "made")
    run = workspace.train(made, Staged, epochs=1)
    workspace.train(made, "fpmc", epochs=1)
    said = text_of([compare(workspace, made)])
    assert "FPMC with AdamW, and Staged with SGD" in said
    assert "a learning-rate schedule for Staged. Staged is first pre-trained for 2 epochs." in said
    other = workspace.import_checkins(random_table(users=4, length=20, seed=1), "other")
    assert workspace.apply(run, other, fit="all").record.training.pretraining_epochs == 0


@pytest.mark.parametrize("column", [False, True])
def test_a_batch_has_the_trajectories_of_the_protocol_in_evaluation_and_for_one_case(workspace, column):
    class Reader(Staged):
        def score(self, batch):
            return super().score(batch) + batch.at_targets(batch.trajectory)[:, None] * 100

    table = random_table(users=3, length=30)
    table = table.assign(trajectory=table.index // 4) if column else table
    starts = table["trajectory"].diff() != 0 if column else table["time"].diff() > 12 * 3600
    expected = starts.groupby(table["user"]).transform(lambda own: own.cumsum() - own.iloc[0]).to_numpy(int)
    split = split_of(table, gap_hours=12)
    sequences, targets = sequences_of(split), places_of(split, TRAIN)
    batch = next(windows.batches(sequences, [windows.scoring_windows(sequences, targets, 10)]))
    assert batch.trajectory.tolist() == expected[batch.host_index].tolist()
    assert batch.target_trajectory.tolist() == expected[targets].tolist()
    if not column:
        run = workspace.train(workspace.import_checkins(table, "made"), Reader, Protocol(gap_hours=12), epochs=1)
        assert round(run.predict("u0000", 25, 5).predictions["score"][0] / 100) == expected[24]


class Modern(poicore.Model):
    """It reads names and a column of the POI table, and has a sparse graph of each kind."""

    def __init__(self, config, catalogue):
        super().__init__(config, catalogue)
        visits, size = catalogue.training_visits, (catalogue.pois, catalogue.pois)
        edges = torch.tensor([visits["poi"].tolist()[:-1], visits["poi"].tolist()[1:]], dtype=torch.long)
        graph = torch.sparse_coo_tensor(edges, torch.rand(edges.shape[1]), size, check_invariants=True).coalesce()
        self.register_buffer("stored", graph)
        self.register_buffer("compressed", graph.to_sparse_csr())
        self.register_buffer("rebuilt", graph.clone(), persistent=False)
        price = pd.to_numeric(catalogue.poi_features["price"]).fillna(0)
        features = [list(map(len, catalogue.poi_names)), price.tolist()]
        self.features = nn.Buffer(torch.tensor(features, dtype=torch.float32).T, persistent=False)
        self.of_features = nn.Linear(2, 4)
        self.pois = poicore.embedding(catalogue.pois, 4)

    def score(self, batch):
        pois = self.pois.weight + self.of_features(self.features)
        pois = pois + (self.stored @ pois + self.compressed @ pois + self.rebuilt @ pois) / 30
        return pois[batch.at_targets(batch.poi)] @ pois[batch.candidates].T


def with_poi_table(workspace, name, seed=0, factor=1):
    table = random_table(users=8, length=30, pois=12, seed=seed)
    pois = table.drop_duplicates("poi")[["poi", "lat", "lon"]].sort_values("poi", ascending=False)
    number = pois["poi"].str[1:].astype(int)
    pois = pois.assign(name=number.map("Shop {}".format), price=(factor * number).where(number != 3), visits="many")
    file = io.BytesIO(pois.to_csv().encode())
    return workspace.import_checkins(table[["user", "poi", "time"]], name, pois=file)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_names_extra_columns_and_sparse_buffers_go_wherever_a_run_does(workspace, tmp_path):
    made = with_poi_table(workspace, "made")
    assert made.id != with_poi_table(workspace, "dearer", factor=2).id
    run = workspace.train(made, Modern, epochs=2)
    catalogue = run.trained_model.catalogue
    assert catalogue.poi_names[[2, 11]].tolist() == ["Shop 2", "Shop 11"]
    assert catalogue.poi_features[2:4].to_dict("list") == {"price": ["2.0", ""], "visits": ["many", "many"]}
    assert run.trained_model.compressed.layout == torch.sparse_csr
    history = pd.DataFrame({"poi": ["p00001", "new"], "time": ["2024-05-01 10:00", "2024-05-01 12:00"]})
    for model_only in (False, True):
        workspace.export(run, file := io.BytesIO(), model_only=model_only)
        there = poicore.Workspace(tmp_path / str(model_only))
        (loaded,) = there.load(file)
        assert model_only or loaded.predict("u0001").to_dict() == run.predict("u0001").to_dict()
        assert len(loaded.predict(history=history.assign(lat=[None, 40.7], lon=[None, -74.0])).predictions) == 10
        assert math.isfinite(there.apply(loaded, with_poi_table(there, "other", seed=1)).metrics["mrr"])
    assert "extra_price" not in workspace.train(made, "markov").fitted.vocabulary.pois


def test_a_plugins_record_cannot_claim_more_than_its_weights_hold(workspace, tmp_path):
    (path := tmp_path / "tiny.py").write_text(TINY_ATTENTION)
    run = workspace.train(workspace.import_checkins(random_table(), "made"), str(path), epochs=1)
    integrity.check_contents(run)
    run.record = run.record.model_copy(update={"settings": run.record.settings | {"dim": 1_024}})
    with pytest.raises(Unsound, match="do not fit"):
        integrity.check_contents(run)


def test_an_error_points_at_the_plugins_line_through_cached_properties_and_libraries(tmp_path):
    for fault in ("batch.at_targets(batch.hours[0])", "__import__('pandas').DataFrame()['absent']"):
        code = TINY_ATTENTION.replace("        # The state at", f"        {fault}\n        # The state at")
        (tmp_path / "faulty.py").write_text(code)
        line = next(number for number, text in enumerate(code.splitlines(), 1) if fault in text)
        assert f"at faulty.py, line {line}:" in poicore.check_model(str(tmp_path / "faulty.py")).outcomes[0].cause


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Write a model file and a module beside it, which the process has been given as the dashboard is."""
    monkeypatch.setenv("POICORE_MODELS", str(tmp_path / "edited.py"))
    monkeypatch.setattr(registry, "_brought", {})
    monkeypatch.setattr("sys.path", [*sys.path])

    def write(old="", new="", scale=2):
        code = TINY_ATTENTION.replace("math.sqrt(self.config.dim)", "edited_parts.scale()").replace(old, new)
        (tmp_path / "edited.py").write_text(f"import edited_parts\n{code}")
        (tmp_path / "edited_parts.py").write_text(f"def scale():\n    return {scale}\n")

    write()
    return write


def test_an_edited_explain_shows_at_once_and_edited_scores_leave_earlier_runs_as_they_were(workspace, edit):
    made = workspace.import_checkins(random_table(users=4), "made")
    run = workspace.train(made, "TinyAttention", epochs=1, dim=8)
    scores = run.predict("u0001").predictions
    edit("(batch)[0])", "(batch)[0, :1])")
    assert len(run.explain("u0001").weights) == 1
    edit(scale=9)
    assert registry.code_of("TinyAttention") != run.record.code
    assert run.predict("u0001").predictions.equals(scores)


@pytest.mark.parametrize("change", [{"scale": 9}, {"old": "def score", "new": "def def"}], ids=["helper", "broken"])
def test_a_queued_grid_keeps_its_code(workspace, edit, monkeypatch, change):
    made = workspace.import_checkins(random_table(users=4), "made")
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    code = registry.code_of("TinyAttention")
    workspace.queue(made, {"TinyAttention": {"epochs": 1, "dim": 8}}, seeds=[0, 1])
    edit(**change)
    # As in a worker that starts after the edit.
    for known in (registry._brought, registry._named, registry.files._versions):
        known.clear()
    while run_next(workspace.store, 0, None, set()):
        pass
    assert [run.record.code for run in workspace.runs() if run.record.source] == [code, code]
    assert "old" in change or registry.code_of("TinyAttention") != code


def test_a_jobs_copy_is_not_run_unless_its_file_is_named(workspace, edit, monkeypatch):
    monkeypatch.setattr(local, "spawn", lambda *_: None)
    jobs = workspace.queue(workspace.import_checkins(random_table(users=4), "made"), ["TinyAttention"])
    (job,) = (each for each in jobs if each.request.source)
    monkeypatch.delenv("POICORE_MODELS")
    for known in (registry._brought, registry._named, registry.files._versions):
        known.clear()
    with pytest.raises(PoicoreError, match="needs the code"):
        job.resume()
