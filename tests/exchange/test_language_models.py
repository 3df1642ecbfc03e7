"""What a language-model baseline needs: a fixed sample, histories for prompts, and short lists with repeats."""

import hashlib
import io
import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poicore import AmbiguousInput, Bookmark, PoicoreError, Protocol, Workspace, compare, comparison_table, storage
from poicore.cli import app
from poicore.data.dataset import TEST, TRAIN, VALIDATION
from poicore.figures.recipe import make_recipe
from poicore.store.recipes import kept_recipe_path
from poicore.study.file import DatasetEntry
from tests.making import random_table, scattered, split_of, table_of

COLUMNS = ["user", "step", "rank", "poi"]


@pytest.fixture
def markov(workspace):
    return workspace.train(workspace.import_checkins(random_table(pois=12), "made"), "markov", Protocol(test_sample=30))


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@pytest.mark.parametrize(("name", "settings"), [("chronological", {"new_places": True}), ("getnext", {})])
def test_a_sample_is_the_first_test_targets_by_hash_and_changes_nothing_else(name, settings):
    whole = split_of(random_table(users=30), name, **settings)
    cases = whole.dataset.checkins.take(whole.targets(TEST))
    hashes = (cases["user"] + ":" + cases["step"].astype(str)).map(lambda case: hashlib.sha256(case.encode()).digest())
    assert len(cases) > 9
    for size in (4, 9, len(cases), 10**6):
        sample = split_of(random_table(users=30), name, **settings, test_sample=size)
        assert sample.targets(TEST).tolist() == sorted(hashes.sort_values().index[:size])
        for part in (TRAIN, VALIDATION):
            assert np.array_equal(sample.targets(part), whole.targets(part))
        assert np.array_equal(sample.rows, whole.rows) and np.array_equal(sample.candidates, whole.candidates)
        assert sample.id != whole.id == split_of(random_table(users=30), name, **settings, test_sample=0).id


def test_a_sample_keeps_its_ranks_through_export_apply_and_a_study_file(workspace, markov, tmp_path):
    whole = workspace.train("made", "markov")
    assert (
        markov.ranks().tolist()
        == whole.ranks()[np.isin(whole.split.targets(TEST), markov.split.targets(TEST))].tolist()
    )
    workspace.export(markov, file := io.BytesIO())
    (loaded,) = Workspace(tmp_path / "other").load(file)
    assert loaded.split.has_parts_of(markov.split)
    assert workspace.apply(whole, "made", Protocol(test_sample=30), fit="none").metrics == markov.metrics
    assert workspace.split("made", DatasetEntry(name="made", test_sample=30).checked_protocol()).id == markov.split.id


def test_on_a_sample_an_unanswered_target_is_a_miss_unless_the_user_says_otherwise(workspace, markov):
    listed = markov.test_predictions().query("user < 'u0006'")
    gains = 1 / listed.query("rank == 1")["truth_rank"]
    run = workspace.import_predictions(markov.split, listed, "LLM")
    assert (run.metrics["mrr"], run.summary()["missing"]) == (pytest.approx(gains.sum() / 30), "miss")
    skipping = workspace.import_predictions(markov.split, listed, "LLM", seed=1, missing="skip")
    assert skipping.metrics["mrr"] == pytest.approx(gains.mean())
    with pytest.raises(AmbiguousInput):
        workspace.import_predictions(markov.split, listed, "LLM", seed=2, missing="refuse")


def test_final_lists_have_exact_metrics_and_are_tested(workspace, markov):
    short = markov.test_predictions().query("rank <= 3")
    run = workspace.import_predictions(markov.split, short, "w/o CL", final=True)
    assert run.ranks().tolist() == np.where(markov.ranks() <= 3, markov.ranks(), np.inf).tolist()
    assert run.summary()["final"] and not any(map(run.is_lower_bound, ["mrr", "acc@20", "recall@50", "ndcg@7"]))
    comparison = compare(workspace, markov.split)
    lost = np.where(markov.ranks() > 3, 1 / markov.ranks(), 0).mean()
    assert comparison.paired_test("markov", "w/o CL")["difference"]["mrr"] == pytest.approx(lost)
    assert "w/o CL" in comparison_table(comparison).latex()


def test_a_repeat_keeps_its_first_rank_and_takes_up_the_other(workspace, markov):
    real = markov.test_predictions()[COLUMNS].query("rank <= 8")
    first = real.query("rank == 1")
    listed = pd.concat([first.assign(rank=10), real.assign(rank=real["rank"] + 1), first])
    run = workspace.import_predictions(markov.split, listed, "LLM")
    ranks = markov.ranks()
    assert run.ranks().tolist() == np.select([ranks == 1, ranks <= 8], [1, ranks + 1], np.inf).tolist()
    assert (run.summary()["repeated_pois"], run.summary()["unknown_pois"]) == (60, 0)
    assert "60 of 300 predictions repeat a POI of their list, and count as wrong." in run.record.notes
    assert run.predict(first["user"].iat[0], k=3).predictions["rank"].tolist() == [1, 3]
    assert (run.is_lower_bound("recall@10"), run.is_lower_bound("recall@11")) == (False, True)


def test_a_label_may_have_a_slash_and_a_dataset_name_may_not(workspace, markov):
    assert workspace.train(markov.split, "markov", label="w/o CL").record.title == "w/o CL"
    for label in ("", " w/o", "two\nlines", "x" * 81):
        with pytest.raises(PoicoreError, match="cannot name a run"):
            workspace.import_predictions(markov.split, markov.test_predictions(), label)
    with pytest.raises(PoicoreError, match="cannot name a dataset"):
        workspace.import_checkins(random_table(), "w/o")


@pytest.fixture
def walk(workspace):
    """One user's two trajectories, from 09:00 on Monday in local time. The POI of step 4 is visited only once."""
    places = scattered(4, centre=(35.7, 139.7)).assign(name=["Café", "Line\u2028break", "Park", "Rare"])
    table = table_of([[0, 1, 2, 0, 3, 1, 0, 2]], places, [np.array([0.0, 1, 2, 48, 49, 50, 51, 52])])
    return workspace.import_checkins(table.assign(utc_offset=540), "walk")


@pytest.mark.parametrize(
    ("flags", "steps", "length"),
    [
        ([], [0, 1, 2, 3, 4, 5, 6], 7),
        (["--min-poi", 2, "--history-limit", 0], [0, 1, 2, 3, 5, 6], 6),
        (["--min-poi", 2, "--history", "trajectory"], [3, 5, 6], 3),
        (["--history-limit", 2], [5, 6], 7),
    ],
)
def test_a_history_follows_the_protocol_and_holds_nothing_of_its_target(walk, tmp_path, flags, steps, length):
    command("export-split", "walk", "--protocol", "leave-last", "--histories", "-o", tmp_path, *flags)
    (line,), (answer,) = lines(tmp_path / "histories.jsonl"), lines(tmp_path / "ground-truth.jsonl")
    history = line.pop("history")
    case = {
        "split": storage.read_record(tmp_path / "split.json", "")["split"],
        "part": "test",
        "user": "u0000",
        "step": 7,
    }
    assert (line, [each["step"] for each in history]) == (case | {"history_length": length}, steps)
    assert history[-1] == {"step": 6, "poi": "p00000", "poi_index": 0, "name": "Café", "category": "c0"} | {
        "lat": walk.lat[0],
        "lon": walk.lon[0],
        "local_time": "2024-04-03T12:00:00",
        "weekday": "Wednesday",
        "trajectory": 1,
    }
    assert answer.pop("ground_truth")["name"] == "Park"
    assert answer == case | {"target_time": {"local_time": "2024-04-03T13:00:00", "weekday": "Wednesday"}}


def test_histories_of_other_sets_and_of_new_places_and_no_outdated_ones(workspace, tmp_path):
    workspace.import_checkins(table_of([[0, 1, 0, 2, 3]], scattered(4)), "made")
    first_visits, path = Protocol("leave-last", new_places=True), tmp_path / "histories.jsonl"
    workspace.export_split(
        "made", tmp_path, first_visits, histories=True, history_limit=1, history_sets=["test", "train"]
    )
    workspace.export_split("made", tmp_path, first_visits)
    found = [(line["part"], line["step"], line["visited"]) for line in lines(path)]
    assert found == [("train", 1, ["p00000"]), ("test", 4, ["p00000", "p00001", "p00002"])]
    workspace.export_split("made", tmp_path, "leave-last")
    assert not list(tmp_path.glob("*.jsonl"))
    for cause, options in {
        "without the option histories": {"history_limit": 5},
        "limit is -1": {"histories": True, "history_limit": -1},
        "no set called 'dev'": {"histories": True, "history_sets": ["dev"]},
    }.items():
        with pytest.raises(PoicoreError, match=cause):
            workspace.export_split("made", tmp_path, **options)


def test_replacing_an_import_names_its_bookmarks_and_recipes(workspace, markov, tmp_path):
    markov.test_predictions().to_csv(file := tmp_path / "answers.csv", index=False)
    old, paths = workspace.import_predictions(markov.split, file, "LLM"), []
    for step, runs in enumerate([(markov.id, old.id), (markov.id,)], 5):
        workspace.keep_bookmark(markov.split, Bookmark(user="u0001", step=step, note="odd", runs=runs))
        recipe = make_recipe(runs=runs, user="u0001").as_bytes()
        paths.append(kept_recipe_path(workspace.home, "case", recipe))
        storage.write_bytes(paths[-1], recipe)
    storage.write_bytes(kept_recipe_path(workspace.home, "damaged", b""), b"{")
    with pytest.warns(UserWarning, match=f"without it: User u0001, step 5: odd[.] .*{paths[0].name}[.]$"):
        done = command("import-predictions", "made", file, "--test-sample", 30, "--model", "LLM", "--replace", "--json")
    found = json.loads(done.stdout)
    assert (found["replaced"], found["dependents"]["recipes"]) == ([old.id], [str(paths[0])])
    assert [each["step"] for each in found["dependents"]["bookmarks"]] == [5]
