import hashlib
import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.generated import checkins
from poicore import Edit, PoicoreError, Protocol
from poicore.cli import app
from poicore.data.case import find_case
from poicore.data.dataset import TEST, TRAIN, VALIDATION
from poicore.store.store import remade_split
from poicore.study.file import read_study
from poicore.study.plan import plan_of
from tests.making import random_table, scattered, split_of, table_of


def steps(split, part, user=0):
    rows = split.targets(part)
    return split.dataset.step[rows[split.dataset.user[rows] == user]].tolist()


def one_user(pois, hours=None, **columns):
    return table_of([pois], scattered(max(pois) + 1), hours and [np.array(hours, float)]).assign(**columns)


@pytest.mark.parametrize(
    ("protocol", "count", "expected"),
    [
        ("chronological", 20, (list(range(1, 16)), [16, 17], [18, 19])),
        ("chronological", 3, ([1], [], [2])),
        ("chronological", 2, ([1], [], [])),
        ("leave-last", 5, ([1, 2], [3], [4])),
        ("leave-last", 2, ([1], [], [])),
    ],
)
def test_parts_by_position(protocol, count, expected):
    split = split_of(one_user([0] * count), protocol)
    assert tuple(steps(split, part) for part in (TRAIN, VALIDATION, TEST)) == expected


def test_given_borrows_validation_from_every_fifth_user_and_takes_it_out_of_training():
    split = split_of(
        table_of([[0, 1, 2, 3]] * 6, scattered(4)).assign(split=["train", "train", "train", "test"] * 6), "given"
    )
    assert [steps(split, VALIDATION, user) for user in range(6)] == [[2], [], [], [], [], [2]]
    assert split.popularity.tolist() == [6, 6, 4, 0]
    assert split.warnings()[1:] == []


def test_what_follows_a_borrowed_first_visit_leaves_the_training_set_too():
    table = one_user([0, 1, 2, 2, 1, 3], split=["train"] * 5 + ["test"])
    split = split_of(table, "given", new_places=True)
    assert (steps(split, VALIDATION), split.popularity.tolist()) == ([2], [1, 1, 0, 0])


def test_a_split_that_kept_its_validation_in_training_keeps_its_id_and_says_so(workspace):
    table = table_of([[0, 1, 2, 3]] * 6, scattered(4)).assign(split=["train", "train", "train", "test"] * 6)
    today = workspace.split(workspace.import_checkins(table, "parts"))
    old_id = hashlib.sha256(json.dumps([today.dataset.id, "given", {}, 1]).encode()).hexdigest()[:10]
    old = remade_split(today.dataset, today.protocol.model_dump(), old_id)
    assert (old.id, old.popularity.tolist()) == (old_id, [6, 6, 6, 0])
    assert old.id != today.id
    run = workspace.train(old, "popularity")
    shutil.rmtree(workspace.home / "splits")
    assert "also in the training set" in workspace.run(run.id).split.warnings()[-1]


def test_data_that_came_split_is_used_as_given_unless_a_protocol_is_named(workspace, tmp_path):
    table = table_of([list(range(10))] * 6, scattered(10)).assign(split=(["train"] * 4 + ["val"] + ["test"] * 5) * 6)
    workspace.import_checkins(table, "parts")
    names = [workspace.split("parts", each).protocol.name for each in (None, Protocol(min_poi=2), "chronological")]
    assert names == ["given", "given", "chronological"]
    command = ["train", "parts", "--model", "markov", "--min-user", "2", "--json"]
    assert json.loads(CliRunner().invoke(app, command).stdout)["test_targets"] == 30
    (tmp_path / "study.toml").write_text('datasets = "parts"\nmodels = "markov"\ntrials = 1')
    (part,) = plan_of(workspace, read_study(tmp_path / "study.toml"), tmp_path, "cpu").splits
    assert part.split.id == workspace.split("parts", "given").id


def test_filters_keep_the_datasets_steps_and_say_why_one_is_refused():
    split = split_of(one_user([5, 0, 1, 6, 0, 1, 0, 1]), "leave-last", min_poi=2)
    assert (steps(split, TRAIN), steps(split, TEST), len(split.candidates)) == ([2, 4, 5], [7], 2)
    assert find_case(split, "u0000").history["step"].tolist() == [1, 2, 4, 5, 6]
    for step, why in {
        0: "first check-in",
        1: "first check-in",
        3: "filters",
        9: "have 8 check-ins",
        -1: "have 8",
    }.items():
        with pytest.raises(PoicoreError, match=why):
            find_case(split, "u0000", step)


def test_only_the_last_of_a_trajectory_is_scored_by_field_or_by_gaps():
    table = one_user([0] * 7, [0, 1, 2, 3, 50, 51, 52], split=["train"] * 2 + ["test"] * 5)
    assert steps(split_of(table, "given", last_only=True), TEST) == [3, 6]
    assert steps(split_of(table.assign(trajectory=list("aabccdd")), "given", last_only=True), TEST) == [2, 4, 6]


@pytest.mark.parametrize("protocol", ["chronological", "getnext"])
def test_a_cold_start_study_keeps_the_test_targets_and_the_candidates(protocol):
    whole, thin = (split_of(random_table(), protocol, train_fraction=fraction) for fraction in (1, 0.2))
    assert thin.targets(TEST).tolist() == whole.targets(TEST).tolist() != []
    assert thin.candidates.tolist() == whole.candidates.tolist()
    assert steps(thin, TRAIN) == steps(whole, TRAIN)[-len(steps(thin, TRAIN)) :]
    assert len(thin.targets(TRAIN)) < 0.25 * len(whole.targets(TRAIN))


def test_a_splits_id_follows_values_and_settings_alone():
    table = random_table()
    ids = [split_of(table).id, split_of(table, min_poi=3).id, split_of(table, "leave-last").id, split_of(table[1:]).id]
    assert len(set(ids)) == 4
    assert split_of(table.sample(frac=1, random_state=0), min_poi=0).id == ids[0]


def test_the_usual_filter_is_offered_only_where_it_helps_and_leaves_data():
    assert split_of(checkins(30_000, 150, 6_000)).suggested_filter().protocol == Protocol(min_poi=10, min_user=10)
    assert split_of(checkins(60_000, 100, 6_000)).suggested_filter() is not None
    assert split_of(checkins(1_000, 100, 900)).suggested_filter() is None
    assert split_of(random_table()).suggested_filter() is None


@pytest.mark.parametrize(
    ("protocol", "settings", "cause"),
    [
        ("given", {}, "came with no split"),
        ("getnext", {"min_poi": 999}, "keeps 0 check-ins"),
        ("chronological", {"min_user": 999}, "too little data"),
        ("weekly", {}, "chronological"),
        ("chronological", {"min_pois": 1}, "no setting 'min_pois'"),
    ],
)
def test_refusals(protocol, settings, cause):
    with pytest.raises(PoicoreError, match=cause):
        split_of(random_table(), protocol, **settings).require_targets()


def test_the_step_after_the_last_asks_where_next():
    split = split_of(one_user([0, 1, 2, 0], [0, 1, 3, 10]))
    case = find_case(split, "u0000", 4)
    assert (case.part, case.truth, case.edited, case.time.isoformat()) == (
        "next",
        None,
        False,
        "2024-04-01T12:00:00+00:00",
    )
    assert find_case(split, "u0000", 4, "2024-04-02T08:00+02:00").history["hours_before"].tolist() == [30, 29, 27, 20]
    for time, cause in (("2024-04-01", "before the last check-in"), ("3/4/2024", "not a time")):
        with pytest.raises(PoicoreError, match=cause):
            find_case(split, "u0000", 4, time)


def test_an_edit_changes_the_history_and_marks_the_case():
    split = split_of(one_user([0, 1, 2, 0], [0, 1, 3, 11]))
    case = find_case(split, "u0000", edit=Edit(leave_out=(1,), add=("p00001",)))
    assert case.history[["step", "poi", "hours_before"]].to_numpy().tolist() == [
        [0, "p00000", 11],
        [2, "p00002", 8],
        [-1, "p00001", 4],
    ]
    assert case.edited
    for edit, cause in (
        (Edit((3,)), "not in this case's history"),
        (Edit((0, 1, 2)), "no history"),
        (Edit(add=("x",)), "no POI"),
    ):
        with pytest.raises(PoicoreError, match=cause):
            find_case(split, "u0000", edit=edit)
