"""What a mechanism is worth, retrained and bypassed, and how the stronger forms are named."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import poicore
from poicore import PoicoreError, comparison_table
from poicore.cli import app
from poicore.evaluation import finder
from poicore.evaluation.ablation import ablation_of
from poicore.evaluation.example_cases import decided_cases
from poicore.figures.case_figure import write_bundle
from poicore.figures.recipe import make_recipe
from tests.making import random_table, text_of


def test_ablate_retrains_once_without_each_mechanism(workspace):
    workspace.import_checkins(random_table(users=6), "made")
    line = ["ablate", "made", "--model", "stan-plus", "--epochs", "1", "--seed", "2", "--set", "dim=8", "--json"]
    found = json.loads(CliRunner().invoke(app, line, catch_exceptions=False).stdout)
    assert [row["without"] for row in found["rows"]] == ["self-attention", "time gaps", "distances"]
    comparison, whole = poicore.compare(workspace, "made"), workspace.run(found["run"])
    for row in found["rows"]:
        run, test = workspace.run(row["run"]), comparison.paired_test(row["run"], whole.id).loc["mrr"]
        assert (run.record.settings, run.record.seed) == (whole.record.settings | row["settings"], 2)
        assert row["difference"] == pytest.approx(row["metrics"]["mrr"] - found["metrics"]["mrr"])
        assert row["interval"] == pytest.approx([test["low"], test["high"]])
    count = len(workspace.runs())
    again = poicore.ablate(workspace, "made", "stan-plus", seed=2, epochs=1, dim=8).to_dict()
    assert found.items() >= (again | {"failures": [], "unfinished": []}).items()
    assert len(workspace.runs()) == count
    with pytest.raises(PoicoreError, match="no mechanism"):
        poicore.ablate(workspace, "made", "markov")


def test_only_what_is_on_is_removed_and_a_rescored_run_is_no_retraining(city, runs):
    city.evaluate(runs["hmt-grn"], beam=0)
    city.train("city", "hmt-grn", epochs=2, beam=0, seed=1)
    ablation = ablation_of(city.run(runs["hmt-grn"].id))
    assert (ablation.rows, [each.without for each in ablation.missing][::4]) == ([], ["the beam", "the region tasks"])
    lone = city.train("city", "disenpoi", epochs=1, geo_graph=False, contrastive=False)
    assert ablation_of(lone).missing == []


@pytest.mark.parametrize(("model", "mechanism"), [("stan", "distances"), ("hmt-grn", "the beam")])
def test_cases_that_a_mechanism_decides_are_those_that_explanations_show(city, runs, model, mechanism):
    run = city.run(runs[model].id)
    found = finder.find_cases([run], finder.DECIDED, 3, mechanism)
    cases = run.test_predictions()[["user", "step"]].drop_duplicates().itertuples(index=False, name=None)
    explained = {case: run.explain(*case) for case in cases}
    right = np.array([[each.rank <= 3, each.ranks_without[mechanism] <= 3] for each in explained.values()])
    helped = {case for case, (whole, without) in zip(explained, right, strict=True) if whole and not without}
    assert set(zip(found.cases["user"], found.cases["step"], strict=True)) == helped
    assert found.reverse_count == (~right[:, 0] & right[:, 1]).sum()
    telling = decided_cases(run, mechanism)
    assert all(explained[case].ranks_without[mechanism] >= 2 * explained[case].rank for case in telling)
    assert model != "stan" or (helped and telling)
    with pytest.raises(PoicoreError, match="Choose from"):
        finder.find_cases([run], finder.DECIDED, 3, "luck")


def test_a_plus_form_never_passes_for_the_published_model(workspace, tmp_path, no_coastline):
    data = workspace.import_checkins(random_table(users=4), "made")
    run = workspace.train(data, "automtn-plus", epochs=1, dim=8)
    comparison, note = poicore.compare(workspace, data), "AutoMTN+ is poicore's variant of AutoMTN, not the published"
    write_bundle(workspace, make_recipe(runs=[run.id], user="u0000", background="pois"), tmp_path / "case.pdf")
    assert comparison.rows[-1].label == "AutoMTN+"
    assert note in comparison_table(comparison).latex()
    assert note in text_of([comparison])
    assert note in (tmp_path / "case.tex").read_text(encoding="utf-8")
    assert "the correlation uses cosine similarity" in run.record.departures
    with pytest.raises(PoicoreError, match="not a published model"):
        workspace.train(data, "stan-plus", preset="paper")
    modified = workspace.train(data, "stan", preset="paper", causal=True, rhythm=True, epochs=1, dim=8)
    assert modified.record.variant_note == ["Modified STAN is poicore's variant of STAN, not the published model."]
    assert "Modified STAN (paper preset)" in [row.label for row in poicore.compare(workspace, data).rows]


@pytest.mark.parametrize(
    ("changes", "words"), [({"colour": 0}, "'colour', which is not a hyperparameter"), ({"dim": -1}, "dim")]
)
def test_a_faulty_ablation_is_refused_before_any_training(workspace, monkeypatch, changes, words):
    monkeypatch.setattr("poicore.models.stan.model.Stan.ablations", {"something": changes})
    with pytest.raises(PoicoreError, match=words):
        poicore.ablate(workspace, workspace.import_checkins(random_table(users=4), "made"), "stan")
    assert not workspace.runs()
