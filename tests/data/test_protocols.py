import numpy as np
import pytest

from benchmarks.generated import checkins
from poicore import Edit, PoicoreError, Protocol
from poicore.data.case import find_case
from poicore.data.dataset import TEST, TRAIN, VALIDATION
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


def test_given_borrows_validation_from_every_fifth_user_and_baselines_still_count_it():
    split = split_of(
        table_of([[0, 1, 2, 3]] * 6, scattered(4)).assign(split=["train", "train", "train", "test"] * 6), "given"
    )
    assert [steps(split, VALIDATION, user) for user in range(6)] == [[2], [], [], [], [], [2]]
    assert split.popularity.tolist() == [6, 6, 6, 0]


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
        ("given", {}, "came with no parts"),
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
    for time, cause in (("2024-04-01", "before the last visit"), ("3/4/2024", "not a time")):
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
