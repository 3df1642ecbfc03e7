"""The settings that make up the papers' protocol: known users and POIs, the history, and short trajectories."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poicore import Edit, PoicoreError, Protocol, compare, comparison_table
from poicore.cli import app
from poicore.data.dataset import TEST, TRAIN, VALIDATION
from poicore.data.protocols import PROTOCOL_NAMES, paper_protocols
from poicore.exchange.split_export import split_files
from tests.making import dataset_of, random_table, scattered, split_of, table_of, text_of

MODELS = ("markov", "stan", "automtn-plus", "hmt-grn", "disenpoi", "revisit", "getnext", "flashback")


def quick(name):
    return {} if name == "markov" else {"epochs": 1, "dim": 8, "window": 4}


def tiny():
    """POI 3 and the second user are not in training."""
    table = table_of([[0, 1, 0, 2, 1, 1, 3, 2, 0, 3], [0, 1]], scattered(4))
    parts = ["train"] * 6 + ["test"] * 6
    return table.assign(split=parts, trajectory=list("aaabbcddeeff"))


def test_only_known_users_and_pois_are_scored_and_unknown_ones_stay_in_histories(workspace):
    run = workspace.train(workspace.import_checkins(tiny(), "made"), "markov", Protocol("given", known_only=True))
    assert run.split.targets(TEST).tolist() == [7, 8]
    assert run.split.statistics["pois"] == 3
    prediction = run.predict("u0000", 7)
    assert prediction.case.history["poi"].iloc[-1] == "p00003"
    assert (prediction.predictions["poi"].tolist(), prediction.pois_ranked) == (["p00001", "p00000", "p00002"], 3)
    assert set(run.test_predictions()["poi"]) == {"p00000", "p00001", "p00002"}
    assert run.predict("u0000", 9).truth_placing == "unknown to the model"
    assert run.predict(history=tiny().head(7)[["poi", "time"]]).pois_ranked == 3
    assert b"p00003" not in split_files(run.split)["pois.csv"]


def test_an_applied_model_ranks_only_the_splits_known_pois(workspace):
    run = workspace.train(
        workspace.import_checkins(random_table(pois=9, places=scattered(9)), "wide"), "stan", epochs=1
    )
    table = tiny().assign(**scattered(9).take(tiny()["poi"].str[1:].astype(int)).reset_index(drop=True))
    applied = workspace.apply(run, workspace.import_checkins(table, "made"), Protocol("given", known_only=True))
    assert set(applied.test_predictions()["poi"]) == {"p00000", "p00001", "p00002"}
    assert [applied.predict("u0000", step).rank for step in (7, 8)] == applied.ranks().tolist()
    assert applied.predict("u0000", 7).pois_ranked == 3


def test_a_trajectorys_first_check_in_is_no_target_and_its_history_is_all_that_is_counted(workspace):
    run = workspace.train(
        workspace.import_checkins(tiny(), "made"), "visit-counts", Protocol("given", history="trajectory")
    )
    assert [run.split.targets(part).tolist() for part in (TRAIN, VALIDATION, TEST)] == [[1, 2], [4], [7, 9, 11]]
    counts = run.predict("u0000", 9).predictions.set_index("poi")["score"].astype(int)
    assert counts[counts > 0].to_dict() == {"p00000": 1}
    with pytest.raises(PoicoreError, match="starts a trajectory"):
        run.predict("u0000", 8)
    with pytest.raises(PoicoreError, match="only the current trajectory"):
        run.predict("u0000", 9, edit=Edit(leave_out=(8,)))


def test_an_id_in_two_given_parts_names_two_trajectories():
    table = tiny().assign(trajectory=list("aaabbbbbbbff"))
    assert split_of(table, "given", history="trajectory").targets(TEST).tolist() == [7, 8, 9, 11]
    assert split_of(table, "given", min_trajectory=4).rows.tolist() == [6, 7, 8, 9]


@pytest.mark.parametrize("name", PROTOCOL_NAMES)
def test_short_trajectories_go_under_every_protocol(name):
    table = random_table(length=80, pois=10)
    starts = table.groupby("user")["time"].diff().fillna(np.inf) > 24 * 3600
    long = table.groupby(starts.cumsum())["time"].transform("size") >= 4
    table["split"] = np.where(table.groupby("user").cumcount() < 60, "train", "test")
    assert split_of(table, name, min_trajectory=4).rows.tolist() == np.flatnonzero(long).tolist()
    assert 0.3 < long.mean() < 0.9


@pytest.mark.parametrize("new_places", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_no_model_reads_before_the_trajectory_and_cases_give_the_stored_ranks(workspace, name, new_places):
    table, protocol = (
        random_table(users=6, pois=90),
        Protocol(history="trajectory", known_only=True, new_places=new_places),
    )
    run = workspace.train(dataset := workspace.import_checkins(table, "made"), name, protocol, **quick(name))
    cases = [(dataset.users[dataset.user[row]], int(dataset.step[row])) for row in run.split.targets(TEST)]
    predictions = [run.predict(*case, k=100) for case in cases]
    assert [each.rank for each in predictions] == run.ranks().tolist()
    for each in predictions:
        assert len(each.predictions) == each.pois_ranked <= len(run.split.candidates) < len(dataset.pois)
        assert not (new_places and each.predictions["visited_before"].any())
    if not new_places:
        earlier = Edit(leave_out=tuple(range(predictions[0].case.first_step_read)))
        assert len(earlier.leave_out) > 20
        pd.testing.assert_series_equal(
            run.predict(*cases[0], k=100, edit=earlier).predictions["score"], predictions[0].predictions["score"]
        )


@pytest.mark.parametrize(
    ("history", "words"), [("all", "the user's earlier check-ins"), ("trajectory", "only the current trajectory")]
)
def test_every_table_and_the_paragraph_state_the_history(workspace, history, words):
    comparison = compare(workspace, workspace.import_checkins(random_table(), "made"), Protocol(history=history))
    for form in (repr(comparison), comparison_table(comparison).latex(), text_of([comparison])):
        assert words in form
    assert {comparison.to_dict()["history"], *comparison.table()["history"]} == {history}


def test_the_papers_protocols_are_short_for_their_flags_and_are_offered_on_import(workspace, tmp_path):
    assert Protocol("sthgcn-paper") == Protocol("given", last_only=True, known_only=True)
    assert Protocol("getnext-paper") == Protocol("sthgcn-paper", history="trajectory")
    assert paper_protocols(dataset_of(tiny().drop(columns="trajectory"))) == ()
    tiny().to_csv(tmp_path / "made.csv", index=False)
    said = CliRunner().invoke(app, ["import", str(tmp_path / "made.csv"), "--name", "made"]).stdout
    offered = next(line for line in said.splitlines() if "poicore train" in line)
    trained = CliRunner().invoke(app, [*offered.split()[1:], "--epochs", "1", "--json"]).stdout
    assert json.loads(trained)["split"] == workspace.split("made", "getnext-paper").id


def test_sthgcns_ignored_check_ins_are_history_in_the_part_of_their_trajectory():
    tags = ["ignore", "train", "train", "ignore", "validation", "ignore", *["ignore", "test"] * 3]
    table = tiny().drop(columns="split").assign(SplitTag=tags)
    dataset = dataset_of(table.rename(columns={"trajectory": "pseudo_session_trajectory_id"}))
    assert dataset.visits["split"].tolist() == [0, 0, 0, 1, 1, -1, *[2] * 6]


@pytest.mark.parametrize(
    ("history", "visit_counts", "markov"),
    [
        ("all", (0.2467, 0.5844, 0.6968, 0.3930), (0.2739, 0.5962, 0.7144, 0.4210)),
        ("trajectory", (0.1446, 0.3532, 0.3811, 0.2357), (0.1696, 0.3554, 0.3811, 0.2504)),
    ],
)
def test_counting_on_getnexts_split_agrees_with_an_independent_script(
    workspace, real_data, history, visit_counts, markov
):
    dataset = workspace.import_checkins(real_data / "getnext-nyc.csv.gz", "nyc")
    split = workspace.split(dataset, Protocol("given", last_only=True, known_only=True, history=history))
    assert (split.statistics["test_targets"], split.statistics["pois"]) == (1_362, 5_002)
    for name, expected, margin in (("visit-counts", visit_counts, 0.0001), ("markov", markov, 0.002)):
        metrics = workspace.train(split, name).metrics
        assert [metrics[key] for key in ("acc@1", "acc@5", "acc@10", "mrr")] == pytest.approx(expected, abs=margin)
