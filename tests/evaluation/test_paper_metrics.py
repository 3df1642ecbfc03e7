"""DisenPOI's AUC and log loss, and HMT-GRN's metrics on new POIs, against values worked out from predictions."""

import numpy as np
import pytest

from poicore import PoicoreError, Workspace, compare, comparison_table
from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from tests.making import text_of


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("paper-metrics"))
    workspace.import_checkins(demo_table(people=14, weeks=5), "town")
    for model in ("hmt-grn", "disenpoi"):
        workspace.train("town", model, epochs=1, dim=8, fewest_steps=4)
    return workspace


@pytest.mark.parametrize(("label", "scoring"), [("markov", {}), ("HMT-GRN", {"selectivity": False})])
def test_a_new_poi_is_one_that_the_user_had_not_visited_before_the_test_set(home, label, scoring):
    row = compare(home, "town").row(label)
    run = home.evaluate(row.runs[0], **scoring) if scoring else row.runs[0]
    checkins, ranks = run.dataset.checkins, []
    for target in checkins.take(run.split.targets(TEST)).itertuples():
        own = checkins[checkins["user"] == target.user]["poi"]
        if target.poi not in (known := set(own[: 9 * len(own) // 10])):
            ranking = run.predict(target.user, target.step, k=10_000).predictions["poi"]
            ranks.append([poi for poi in ranking if poi not in known].index(target.poi) + 1)
    assert len(ranks) > 5
    assert row.value("new-mrr") == pytest.approx(np.mean(1 / np.array(ranks)))
    assert row.value("new-acc@20") == pytest.approx(np.mean(np.array(ranks) <= 20))


def test_every_model_has_an_auc_and_a_log_loss_and_the_lower_loss_is_the_better(home):
    comparison = compare(home, "town")
    choice = {"rows": ["popularity", "disenpoi"], "ours": "markov", "metrics": ["auc", "logloss", "new-mrr"]}
    table = comparison_table(comparison, spread="interval", **choice)
    data, measures = table.data.set_index("model"), comparison.row("DisenPOI").measures
    assert data.loc["DisenPOI", ["auc", "logloss"]].tolist() == pytest.approx([measures["auc"], measures["log loss"]])
    assert data.loc["markov", "auc"] > data.loc["popularity", "auc"] > 0.5
    assert data.loc["markov", "logloss"] < min(data.loc["popularity", "logloss"], np.log(2))
    assert data["logloss"].iloc[[line[2] for line in table.places()].index(0)] == data["logloss"].min()
    assert data.loc["markov", "logloss improvement"] == pytest.approx(
        1 - data["logloss"].iloc[2] / data["logloss"][:2].min()
    )
    assert ((data["new-mrr low"] <= data["new-mrr"]) & (data["new-mrr"] <= data["new-mrr high"])).all()
    assert "For models other than DisenPOI, we turn a POI's rank into a probability" in text_of(comparison, **choice)
    assert comparison_table(comparison, "revisits", **choice).data["value"].notna().all()


def test_imported_predictions_cannot_be_scored_again(workspace):
    run = workspace.train(workspace.import_checkins(demo_table(people=4, weeks=3), "town"), "markov")
    workspace.import_predictions("town", run.test_predictions(), "LLM")
    with pytest.raises(PoicoreError, match="AUC needs LLM to score again"):
        comparison_table(compare(workspace, "town"), metrics=["auc"])
