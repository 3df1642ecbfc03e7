"""Predictions as language models make them: tuned on validation, for a sample, and with invented ids."""

import numpy as np
import pandas as pd
import pytest

from poicore import AmbiguousInput, PoicoreError, compare, comparison_table, find_cases
from poicore.data.dataset import VALIDATION
from tests.making import random_table, script_of

COLUMNS = ["user", "step", "rank", "poi"]


@pytest.fixture
def markov(workspace):
    return workspace.train(workspace.import_checkins(random_table(pois=12), "made"), "markov")


def test_validation_rows_choose_among_an_imports_settings(workspace, markov):
    rows = markov.dataset.checkins.take(markov.split.targets(VALIDATION))
    test, validation = markov.predict_many(k=12)[COLUMNS], markov.predict_many(rows, k=12)[COLUMNS]
    oracle = rows.assign(rank=1)[COLUMNS]
    plain = workspace.import_predictions("made", pd.concat([validation, test]), "LLM", settings={"shots": 0})
    workspace.import_predictions("made", pd.concat([test, oracle]), "LLM", settings={"shots": 5})
    assert (plain.metrics, plain.validation_metrics) == (markov.metrics, markov.validation_metrics)
    comparison = compare(workspace, "made")
    assert [row.label for row in comparison.rows[3:]] == ["LLM (shots=0)", "LLM (shots=5)"]
    assert [row.label for row in comparison.best_by_validation().rows[3:]] == ["LLM (shots=5)"]


def test_an_invented_id_is_a_wrong_guess_that_keeps_its_rank(workspace, markov):
    real = markov.predict_many(k=12)[COLUMNS]
    invented = real[real["rank"] <= 2].assign(poi="The Moon")
    listed = pd.concat([invented, real.assign(rank=real["rank"] + 2)])
    with pytest.raises(PoicoreError, match="unknown_pois='skip'"):
        workspace.import_predictions("made", listed, "LLM")
    run = workspace.import_predictions("made", listed, "LLM", unknown_pois="skip")
    assert run.ranks().tolist() == (markov.ranks() + 2).tolist()
    assert run.summary()["unknown_pois"] == len(invented)
    assert run.predict("u0001", k=4).predictions["rank"].tolist() == [3, 4]


def test_on_common_targets_a_sample_is_scored_as_the_others_are(workspace, markov):
    listed = markov.predict_many(k=12)
    sample = listed[listed["user"] < "u0004"]
    workspace.import_predictions("made", sample[COLUMNS], "LLM", missing="miss")
    whole, common = compare(workspace, "made"), compare(workspace, "made", common_targets=True)
    ranks = sample.query("rank == 1")["truth_rank"].to_numpy(float)
    assert whole.row("LLM").metrics["mrr"] < whole.row("markov").metrics["mrr"]
    assert common.row("LLM").metrics["mrr"] == common.row("markov").metrics["mrr"] == pytest.approx(np.mean(1 / ranks))
    assert common.to_dict()["test_targets"] == common.slices("revisit")["targets"].sum() == len(ranks)
    assert f"the {len(ranks)} of {markov.record.test_targets} test targets" in common.notes[0]
    assert common.paired_test("LLM", "markov")["difference"].abs().max() == 0


@pytest.mark.parametrize("part", ["test", "validation"])
def test_a_file_that_lacks_targets_is_refused_until_the_user_says_what_they_mean(workspace, markov, part):
    rows = markov.dataset.checkins.take(markov.split.targets(VALIDATION))
    parts = {"test": markov.predict_many(k=12)[COLUMNS], "validation": markov.predict_many(rows, k=12)[COLUMNS]}
    parts[part] = parts[part].query("user < 'u0004'")
    with pytest.raises(AmbiguousInput, match=f"of \\d+ {part} targets") as refusal:
        workspace.import_predictions("made", pd.concat(parts.values()), "LLM")
    assert (refusal.value.option, refusal.value.choices, len(workspace.runs())) == ("missing", ["miss", "skip"], 1)


def test_skipped_targets_leave_whatever_includes_the_run_and_nothing_else(workspace, markov):
    sample = markov.predict_many(k=12).query("user < 'u0004'")
    run = workspace.import_predictions("made", sample[COLUMNS], "LLM", missing="skip")
    ranks = sample.query("rank == 1")["truth_rank"].to_numpy(float)
    comparison = compare(workspace, "made")
    assert run.metrics["mrr"] == comparison.row("markov").metrics["mrr"] == pytest.approx(np.mean(1 / ranks))
    assert comparison.test_targets == comparison.slices("revisit")["targets"].sum() == len(ranks)
    assert comparison.paired_test("LLM", "markov")["difference"].abs().max() == 0
    table = comparison_table(comparison, rows=["LLM"], ours="markov", metrics=["mrr"])
    assert table.shown().iloc[1:, 1].tolist() == [f"{np.mean(1 / ranks):.4f}", "+0.0%"]
    assert f"only the {len(ranks)} of the" in table.caption
    assert "--missing skip" in script_of(comparison)
    found = find_cases([markov, run], "a-beats-b", k=5)
    assert (len(found.cases), found.reverse_count, found.total) == (0, 0, len(ranks))
    with pytest.raises(PoicoreError, match="test targets in its file"):
        run.predict("u0005")

    without = comparison_table(comparison, rows=["popularity", "markov"])
    assert without.data["mrr"].iat[1] == markov.metrics["mrr"]
    assert "only the" not in without.caption + " ".join(without.notes)
    lead = comparison.paired_test("markov", "popularity")["difference"]["mrr"]
    assert lead == pytest.approx(without.data["mrr"].diff().iat[1])


def test_of_two_samples_that_share_no_target_the_later_stands(workspace, markov):
    listed = markov.predict_many(k=12)[COLUMNS]
    for name, users in {"First": "user < 'u0004'", "Second": "user >= 'u0004'"}.items():
        workspace.import_predictions("made", listed.query(users), name, missing="skip")
    comparison = compare(workspace, "made")
    assert comparison.rows[-1].label == "Second"
    assert "Left out, because they share no test target with later runs: First." in comparison.notes


def test_imported_weights_on_visits_explain_their_cases(workspace, markov):
    step, listed = markov.predict("u0001").case.step, markov.test_predictions()
    weights = pd.DataFrame({"user": "u0001", "step": step, "visit_step": [step - 1, step - 3], "weight": [0.25, 0.75]})
    with pytest.raises(PoicoreError, match="does not come before"):
        workspace.import_predictions("made", listed, "Mine", visit_weights=weights.assign(visit_step=[step, 0]))
    run = workspace.import_predictions("made", listed, "Mine", visit_weights=weights)
    found = run.explain("u0001")
    assert (found.steps.tolist(), found.weights.tolist()) == ([step - 3, step - 2, step - 1], [[0.75, 0, 0.25]])
    with pytest.raises(PoicoreError, match="none for this case"):
        run.explain("u0002")
