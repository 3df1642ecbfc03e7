"""Records of earlier formats that the released fixtures have no example of."""

import json

import pytest

import poicore
from poicore import compare, storage
from poicore.models import registry
from tests.making import random_table

QUICK = {"epochs": 1, "dim": 4, "neighbours": 2}


def as_format_2(run, without=(), **changes):
    """Store a run's record flat, as formats 1 and 2 did."""
    record = {"id": run.id, "format": 2, "written_by": "1.0.0"} | run.summary() | changes
    for key in ("run", "origin", "varied", "fit", "missing", "skipped_targets", *without):
        del record[key]
    (run.folder / "run.json").write_text(json.dumps(record))
    storage.seal(run.folder)


@pytest.fixture
def made(workspace):
    return workspace.import_checkins(random_table(users=4), "made")


def test_a_reevaluated_run_learns_from_its_parent_how_it_was_trained(workspace, made):
    parent = workspace.train(made, "hmt-grn", beam=7, **QUICK)
    narrow = workspace.evaluate(parent, beam=2)
    as_format_2(narrow, without=["trained_with"])
    record = workspace.run(narrow.id).record
    assert (record.origin.kind, record.origin.run, record.trained_with) == ("re-evaluated", parent.id, {"beam": 7})
    workspace.delete_run(parent)
    # Nothing is known of its training now, so it cannot stand for a run that was trained with that beam.
    assert workspace.grid(made, {"hmt-grn": QUICK | {"beam": 2}})[0].id != narrow.id


def test_a_run_from_before_a_hyperparameter_existed_is_the_same_experiment(workspace, made):
    run = workspace.train(made, "stan", epochs=1, dim=4, time_intervals=False)
    earlier = {key: value for key, value in run.record.settings.items() if key not in ("fewest_steps", "rhythm")}
    as_format_2(run, without=["switched_off", "hardware"], settings=earlier)
    (found,) = workspace.grid(made, {"stan": {"epochs": 1, "dim": 4, "time_intervals": False}})
    assert (found.id, found.record.switched_off) == (run.id, run.record.switched_off)
    assert list(found.record.switched_off.values()) == [["time_intervals"]]


def test_an_import_that_lacked_targets_still_counts_them_as_misses(workspace, made):
    predictions = workspace.train(made, "markov").test_predictions().query("user != 'u0001'")
    run = workspace.import_predictions(made, predictions, "Mine", missing="miss")
    as_format_2(run)
    assert workspace.run(run.id).record.imported.missing == "miss"
    assert compare(workspace, made).row("Mine").metrics == run.metrics


def test_a_run_with_more_lags_is_a_modified_model_and_gets_the_full_citation(workspace, made):
    run = workspace.train(made, "automtn", epochs=1, dim=4, lag_factor=6)
    as_format_2(run, title="AutoMTN", variant_of=None, citation=run.record.citation.partition(",")[0] + ",}")
    assert workspace.run(run.id).record == run.record


class Namesake(poicore.Model):
    title = "Our LSTM"

    def __init__(self, config, catalogue):
        super().__init__(config, catalogue)
        self.pairs = poicore.embedding(catalogue.pois, catalogue.pois)

    def score(self, batch):
        return self.pairs(batch.at_targets(batch.poi))[:, batch.candidates]


def test_a_package_that_has_a_built_in_name_gets_another_and_keeps_its_stored_runs(workspace, made, monkeypatch):
    point = registry.EntryPoint("lstm", f"{__name__}:Namesake", "poicore.models")
    monkeypatch.setattr(registry, "entry_points", lambda group: [point])
    as_format_2(workspace.train(made, "lstm", epochs=1, dim=8), built_in=True)
    as_format_2(workspace.train(made, "lstm-plugin", epochs=1), model="lstm", built_in=False)
    assert [run.trained_model.title for run in workspace.runs()] == ["LSTM", "Our LSTM"]


@pytest.mark.parametrize(
    ("model", "added"), [("revisit", {"context": False}), ("stan-plus", {"pauses": False, "weekends": False})]
)
def test_a_run_from_before_new_terms_predicts_as_it_did_and_is_labelled_by_todays_defaults(
    workspace, made, model, added
):
    run = workspace.train(made, model, epochs=1, window=100, **added)
    then = run.predict("u0001").to_dict()
    settings = {key: value for key, value in run.record.settings.items() if key not in added}
    as_format_2(run, settings=settings, changed_settings={"epochs": 1}, built_in=True)
    old = poicore.Workspace(workspace.home).run(run.id)
    assert old.predict("u0001").to_dict() == then
    assert old.record.changed_settings == {"epochs": 1} | ({"window": 100} | added if model == "stan-plus" else {})
