"""A user's ranks at each of their test check-ins."""

import numpy as np
import pytest

from poicore import Edit, text
from poicore.evaluation.journey import describe_journey, journey_of
from tests.making import random_table


@pytest.fixture
def run(workspace):
    return workspace.train(workspace.import_checkins(random_table(), "made"), "markov")


def test_each_rank_is_the_one_that_predict_gives_for_that_step(runs):
    shown = [runs["stan"], runs["markov"]]
    journey = journey_of(shown, shown[0].predict("u03", 5).case)
    assert journey.steps == sorted(set(shown[0].test_predictions().query("user == 'u03'")["step"]))
    assert journey.ranks.tolist() == [[run.predict("u03", step).rank for step in journey.steps] for run in shown]
    assert journey.placings[1][0] == text.ordinal(shown[1].predict("u03", journey.steps[0]).rank)
    assert [journey.step_after(step) for step in (5, journey.steps[0], journey.steps[-1])] == [*journey.steps[:2], None]


@pytest.mark.parametrize(("missing", "absent"), [("miss", np.inf), ("skip", np.nan)])
def test_imported_lists_give_no_rank_that_they_do_not_hold(workspace, run, missing, absent):
    case = run.predict("u0000").case
    steps = journey_of([run], case).steps
    table = run.test_predictions().query("rank == 1 and step != @steps[0]").drop(columns="truth_rank")
    for step, is_right in ((steps[1], True), (steps[2], False)):
        truth = run.predict("u0000", step).case.truth
        other = next(poi for poi in run.dataset.poi_ids if poi != truth)
        table.loc[(table["user"] == "u0000") & (table["step"] == step), "poi"] = truth if is_right else other
    imported = workspace.import_predictions("made", table[["user", "step", "rank", "poi"]], "mine", missing=missing)
    journey = journey_of([run, imported], case)
    np.testing.assert_equal(journey.ranks[1, :3], [absent, 1, np.inf])
    assert journey.placings[1][:3] == ["not in the imported file", "1st", "not in the imported list"]
    assert journey_of([imported], case).steps == steps[missing == "skip" :]


def test_an_applied_run_has_no_rank_where_its_model_was_trained(workspace, run):
    early = workspace.import_checkins(random_table().groupby("user").head(34), "early")
    source = workspace.train(run.dataset, "revisit", device="cpu", epochs=1)
    applied = workspace.apply(source, early, fit="none")
    journey = journey_of([workspace.train(early, "markov"), applied], applied.predict("u0000").case)
    seen = [applied.predict("u0000", step).seen_in_training for step in journey.steps]
    assert set(seen) == {True, False}
    assert np.isnan(journey.ranks[1]).tolist() == seen
    assert journey.placings[1][0] == "seen in training, so not scored"


def test_a_visitor_has_no_journey_even_under_a_users_id(run):
    history = random_table().query("user == 'u0000'")
    assert journey_of([run], run.predict(history=history).case) is None


def test_the_description_says_what_the_stored_ranks_ignore(run):
    case, edited = run.predict("u0000").case, run.predict("u0000", edit=Edit(leave_out=(3,))).case
    journey = journey_of([run], case)
    assert describe_journey(journey, case, False) == "The ground truth's rank at this user's 4 test check-ins."
    assert describe_journey(journey, edited, True).endswith(", with visited POIs not hidden, without the what-if.")
