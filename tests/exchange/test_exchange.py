"""The researcher's own model, in any code."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from poicore import PoicoreError, compare, text
from poicore.evaluation import finder, slices
from poicore.store import bookmarks
from poicore.store.bookmarks import Bookmark
from tests.making import random_table, scattered, table_of

AWKWARD = {
    "u0000": "=1+1",
    "u0001": "007",
    "p00000": "@SUM(A1)",
    "p00001": "'=x",
    "p00002": "-1+1",
    "p00003": "50% & more_",
}


@pytest.fixture
def run(workspace):
    return workspace.train(workspace.import_checkins(random_table(pois=60).replace(AWKWARD), "made"), "markov")


def send(workspace, table, **options):
    return workspace.import_predictions("made", io.BytesIO(text.csv_bytes(table)), "mine", **options)


def test_a_runs_own_top_20_comes_back_with_the_same_accuracy(workspace, run):
    table = run.test_predictions()
    assert send(workspace, table).metrics == run.metrics
    short = send(workspace, table[["user", "step", "rank", "poi"]].sample(frac=1, random_state=0), seed=1)
    assert short.record.lower_bounds == ["mrr"]
    assert short.metrics | {"mrr": 0} == run.metrics | {"mrr": 0}
    assert short.metrics["mrr"] < run.metrics["mrr"]
    assert short.predict("=1+1").predictions["poi"].tolist() == run.predict("=1+1").predictions["poi"].tolist()
    assert send(workspace, table[table["rank"] <= 5].drop(columns="truth_rank"), seed=2).record.lower_bounds == [
        "acc@10",
        "acc@20",
        "ndcg@10",
        "mrr",
    ]


def test_missing_targets_are_misses_and_the_run_stands_everywhere(workspace, run):
    table = run.test_predictions()
    partial = send(workspace, table[table["user"] == "007"], uses_target_time=True, missing="miss")
    ranks = table[(table["user"] == "007") & (table["rank"] == 1)]["truth_rank"]
    assert partial.metrics["mrr"] == pytest.approx((1 / ranks).sum() / run.record.test_targets)
    assert (
        f"{run.record.test_targets - len(ranks)} of {run.record.test_targets} test targets are missing"
        in partial.record.notes[-1]
    )
    row = compare(workspace, "made").row("mine")
    assert row.record.uses_target_time
    assert slices.miss_distances([row])["mine"].max() == pytest.approx(len(ranks) / run.record.test_targets)
    assert len(finder.find_cases([partial, run], finder.RIGHT_AND_WRONG, 20).cases) == 0
    assert partial.predict("=1+1").predictions.empty
    with pytest.raises(PoicoreError, match="only the unedited test targets"):
        partial.predict("007", 2)


def test_an_exported_split_is_complete_and_its_example_comes_back(workspace, run, tmp_path):
    split = workspace.export_split("made", tmp_path / "out")
    read = {path.stem: pd.read_csv(path, dtype={"user": str, "poi": str}) for path in (tmp_path / "out").glob("*.csv")}
    assert sum(len(read[part]) for part in ("train", "validation", "test")) == len(split.dataset)
    assert (read["targets"]["part"] == "test").sum() == run.record.test_targets
    assert read["pois"]["poi"][read["test"]["poi_index"]].tolist() == read["test"]["poi"].tolist()
    assert text.without_formula_guard(read["pois"]["poi"]).tolist() == split.dataset.poi_ids.tolist()
    assert (
        json.loads((tmp_path / "out" / "split.json").read_text())["split"]
        == split.id
        == workspace.split("made", id=split.id).id
    )
    for path in (tmp_path / "out").glob("*.csv"):
        assert not [
            cell
            for row in csv.reader(path.read_text().splitlines())
            for cell in row
            if cell.startswith(("=", "@", "-1+"))
        ]
    assert (
        workspace.import_predictions("made", tmp_path / "out" / "predictions-example.csv", "example").record.split
        == split.id
    )


FAULTS = {
    "another split.*names 'abcdef'": lambda table: table.assign(split="abcdef"),
    "another split.*not a test target": lambda table: table.assign(step=table["step"] - 9),
    "POI ids.*'nowhere'": lambda table: table.replace({"poi": {"p00009": "nowhere"}}),
    "user ids.*'nobody'": lambda table: table.replace({"user": {"007": "nobody"}}),
    "no column for: rank": lambda table: table.drop(columns="rank"),
    "Line 2 has a rank": lambda table: table.assign(rank=table["rank"] - 1),
    "repeats a rank": lambda table: table.assign(rank=1),
    "gap": lambda table: table[table["rank"] != 2],
    "contradicts": lambda table: table.assign(truth_rank=1),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_refused(workspace, run, cause):
    with pytest.raises(PoicoreError, match=cause):
        send(workspace, FAULTS[cause](run.test_predictions()))
    assert len(workspace.runs()) == 1


def test_another_protocols_targets_are_recognised_even_with_no_split_id(workspace, run):
    other = workspace.train("made", "markov", "leave-last").test_predictions().drop(columns="split")
    assert np.isin(other["step"], run.test_predictions()["step"]).all()
    with pytest.raises(PoicoreError, match="exactly those of leave-last"):
        send(workspace, other)


def test_bookmarks_are_kept_replaced_and_forgotten(workspace, run):
    store = workspace.store
    first, second = (Bookmark(user="007", step=5, note=note, runs=(run.id,)) for note in ("first", "second"))
    other, edited = Bookmark(user="=1+1", step=5), first.model_copy(update={"leave_out": (2,)})
    for bookmark in (first, other, edited, second):
        bookmarks.keep(store, run.split, bookmark)
    bookmarks.forget(store, run.split, other)
    assert bookmarks.bookmarks(store, run.split) == [edited, second]


def test_a_second_import_is_announced_and_deletes_the_first_only_when_told_to(workspace, run):
    first = send(workspace, run.test_predictions())
    with pytest.warns(UserWarning, match=f"already here, as run {first.id}"):
        send(workspace, run.test_predictions())
    other_seed = send(workspace, run.test_predictions(), seed=1)
    with pytest.raises(PoicoreError):
        send(workspace, run.test_predictions().assign(rank=1), replace=True)
    assert len(workspace.runs()) == 4
    last = send(workspace, run.test_predictions(), replace=True)
    assert [each.id for each in workspace.runs()] == [run.id, other_seed.id, last.id]


@pytest.fixture
def numbered(workspace):
    """A run on ids from 0 to n - 1. Indices follow the ids as text, so they are the same numbers in another order."""
    table = table_of([(2 * user + np.arange(40) % 4) % 60 for user in range(40)], scattered(60))
    table[["user", "poi"]] = table[["user", "poi"]].map(lambda name: int(name[1:]))
    run = workspace.train(workspace.import_checkins(table, "made"), "markov")
    lists = run.test_predictions()
    indices = {
        "user_index": run.dataset.users.get_indexer(lists["user"]),
        "poi_index": run.dataset.poi_ids.get_indexer(lists["poi"]),
    }
    return run, lists.assign(**indices)


def test_indices_are_taken_by_name_and_refused_under_the_other_name(workspace, numbered):
    run, lists = numbered
    for seed, columns in enumerate([["user_index", "poi_index"], ["user", "poi_index"], ["user", "poi"], []]):
        assert send(workspace, lists.drop(columns=columns), seed=seed).metrics == run.metrics
    for left_out in ([], ["truth_rank"]):
        by_id, by_index = (
            lists.drop(columns=[*left_out, *ids]) for ids in (["user_index", "poi_index"], ["user", "poi"])
        )
        for field, noun in (("poi", "POI"), ("user", "user")):
            with pytest.raises(
                PoicoreError, match=f"^The column {field} seems to hold {noun} indices. Name it {field}_index"
            ):
                send(workspace, by_id.assign(**{field: lists[f"{field}_index"]}))
            with pytest.raises(PoicoreError, match=f"^The column {field}_index seems to hold {noun} ids"):
                send(workspace, by_index.assign(**{f"{field}_index": lists[field]}))
    with pytest.raises(PoicoreError, match="POI indices that this split does not: '60'"):
        send(workspace, by_index.replace({"poi_index": {7: 60}}))


def test_a_model_that_knows_nothing_is_no_mix_up(workspace, numbered):
    lists = numbered[1][["user", "step", "rank"]]
    for seed in range(10):
        rng = np.random.default_rng(seed)
        guesses = np.concatenate([rng.permutation(60)[:20] for _ in range(len(lists) // 20)])
        assert send(workspace, lists.assign(poi=guesses), seed=seed).metrics["mrr"] < 0.15


def test_borrowed_validation_targets_are_exported_apart_from_training(workspace, tmp_path):
    table = random_table()
    workspace.import_checkins(table.assign(split=np.where(table.duplicated("user", keep="last"), "train", "test")), "g")
    counts = workspace.export_split("g", tmp_path, "given").statistics
    assert len(pd.read_csv(tmp_path / "validation.csv")) == counts["validation_targets"] == 3
