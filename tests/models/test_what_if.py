"""An edit changes only what it names."""

import numpy as np
import pytest

from poicore import Edit, PoicoreError, Protocol
from poicore.data.case import find_case
from poicore.explain.case_text import describe_case, describe_rank
from tests.making import LEARNED, scattered, table_of


@pytest.mark.parametrize("name", LEARNED)
def test_an_edit_does_not_move_the_window(runs, name):
    # At step 101 the window has just moved on to step 20. A history of 100 would be read from step 0.
    run, read = runs[name], list(range(20, 101))
    before = run.predict("u03", 101).predictions
    assert run.steps_read(find_case(run.split, "u03", 101)).tolist() == read == run.explain("u03", 101).steps.tolist()
    assert run.explain("u03", 101, edit=Edit(leave_out=(50,))).steps.tolist() == [step for step in read if step != 50]
    assert run.explain("u03", 101, edit=Edit(leave_out=(5,))).steps.tolist() == read
    # HMT-GRN's selectivity layer asks whether its first choice was ever visited, so that POI is left alone.
    history = find_case(run.split, "u03", 101).history.head(20)
    unread = int(history["step"][history["poi"] != before["poi"][0]].iloc[0])
    assert (
        run.predict("u03", 101, edit=Edit(leave_out=(unread,))).predictions["score"].tolist()
        == before["score"].tolist()
    )
    with pytest.raises(PoicoreError, match=r"none of the check-ins .*the last 81"):
        run.predict("u03", 101, edit=Edit(leave_out=tuple(read)))


@pytest.mark.parametrize("name", LEARNED)
def test_an_added_visit_pushes_out_only_the_oldest_of_a_full_window_and_says_so(runs, name):
    run, edit = runs[name], Edit(add=(runs[name].dataset.poi_ids[0],))
    assert run.explain("u03", 99, edit=edit).steps.tolist() == [*range(99), -1]
    assert "window" not in describe_rank(run.predict("u03", 99, edit=edit))
    assert run.explain("u03", 100, edit=edit).steps.tolist() == [*range(1, 100), -1]
    assert "no longer holds step 0." in describe_rank(run.predict("u03", 100, edit=edit))


def test_the_baselines_read_everything_or_nothing(runs):
    case = find_case(runs["markov"].split, "u03", 105)
    assert [len(runs[name].steps_read(case)) for name in ("popularity", "visit-counts", "markov")] == [0, 105, 105]
    edited = runs["visit-counts"].predict("u03", 105, edit=Edit(leave_out=tuple(range(1, 105))))
    assert (edited.predictions["poi"][0], edited.pushed_out) == (case.history["poi"][0], ())


def test_a_case_says_that_later_check_ins_were_filtered_out(workspace):
    table = table_of([[0, 1] * 6 + [2, 3, 4], [0, 1] * 6], scattered(5))
    run = workspace.train(workspace.import_checkins(table, "made"), "markov", Protocol(min_poi=2))
    coming, latest = run.predict("u0000", 15), run.dataset.checkins["local_time"][14]
    assert f"3 later check-ins, up to {latest:%d %b %Y}, were filtered out" in describe_case(coming.case)
    assert "after the last check-in that the filters kept" in describe_rank(coming)
    assert coming.to_dict()["filtered_since_last_visit"] == 3
    assert "filter" not in describe_case(run.predict("u0001", 12).case) + describe_rank(run.predict("u0001", 12))


def test_only_the_check_ins_that_are_kept_limit_the_time(workspace):
    table = table_of([[0, 1] * 6] * 2, scattered(2), hours=[np.arange(12) * 24] * 2)
    run = workspace.train(workspace.import_checkins(table, "daily"), "markov")
    # Steps 3 and 4 are at midnight on 4 and 5 April.
    case = run.predict("u0000", 5, time="2024-04-04T12:00", edit=Edit(leave_out=(4,), add=("p00000",))).case
    assert case.history["hours_before"].tolist()[-2:] == [12, 6]
    with pytest.raises(PoicoreError, match="before the last check-in, at 2024-04-04 00:00"):
        run.predict("u0000", 5, time="2024-04-03T12:00", edit=Edit(leave_out=(4,)))
