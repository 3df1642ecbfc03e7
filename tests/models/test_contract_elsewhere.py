"""What every model must do with check-ins that it was not trained on."""

import io

import numpy as np
import pandas as pd
import pytest

from poicore import PoicoreError, Protocol, Workspace
from poicore.data.dataset import TEST
from poicore.models.registry import LEARNED_BASELINES, UNTRAINED_BASELINES
from poicore.workspace.stored_run import stored_ranks
from tests.making import LEARNED, VARIANTS, random_table, scattered

FORMS = [(name, {"epochs": 1, "dim": 8, "window": 20}) for name in (*LEARNED, *VARIANTS, *LEARNED_BASELINES)]
FORMS += [(name, {}) for name in UNTRAINED_BASELINES] + [("stan", FORMS[0][1] | {"causal": False})]
PLACES = scattered(30)
KNOWN = random_table(users=5, length=30, pois=24, places=PLACES)
# Other people under the same ids. They never go to the first four POIs, and do go to six that are new.
OTHERS = random_table(users=3, length=40, pois=30, seed=1, places=PLACES).query("poi >= 'p00004'")


@pytest.fixture(scope="module", params=FORMS, ids=str)
def met(request, tmp_path_factory):
    """A run, its model alone in another workspace, and that applied to other people."""
    name, settings = request.param
    here, there = (Workspace(tmp_path_factory.mktemp("home")) for _ in range(2))
    run = here.train(here.import_checkins(KNOWN, "known"), name, device="cpu", **settings)
    here.export(run, file := io.BytesIO(), model_only=True)
    (alone,) = there.load(file)
    return there, run, alone, there.apply(alone, there.import_checkins(OTHERS, "others"))


def test_on_its_own_split_it_gives_its_own_ranks(met):
    there, run, alone, _ = met
    again = there.apply(alone, there.import_checkins(KNOWN, "again"))
    assert stored_ranks(again).tolist() == stored_ranks(run).tolist()
    assert (again.metrics, again.validation_metrics) == (run.metrics, run.validation_metrics)
    assert [again.summary()[key] for key in ("new_users", "new_pois", "coverage", "seen_targets")] == [0, 0, 1, 0]


def test_unknown_pois_are_misses_and_the_rest_rank_as_their_cases_do(met):
    *_, applied = met
    dataset, rows = applied.dataset, applied.split.targets(TEST)
    is_known = dataset.poi_ids.take(dataset.poi[rows]).isin(KNOWN["poi"])
    assert 0 < is_known.mean() < 1
    assert np.isfinite(stored_ranks(applied)).tolist() == is_known.tolist()
    assert [applied.summary()[key] for key in ("new_users", "new_pois", "coverage")] == [3, 6, is_known.mean()]
    stored = applied.test_predictions().groupby(["user", "step"])["poi"].agg(list)
    for (user, step), rank in zip(stored.index, stored_ranks(applied), strict=True):
        prediction = applied.predict(user, step, k=20)
        assert (prediction.rank or np.inf, prediction.new_user) == (rank, True)
        assert prediction.predictions["poi"].tolist()[:3] == stored[user, step][:3]
    assert set(applied.predict("u0001", k=99).predictions["poi"]) == set(KNOWN["poi"])


def test_unknown_pois_leave_no_trace_in_a_history(met):
    _, run, alone, _ = met
    history = OTHERS.query("user == 'u0001'")
    known = history[history["poi"].isin(KNOWN["poi"])]
    whole, cleaned = alone.predict(history=history), run.predict(history=known)
    pd.testing.assert_frame_equal(whole.predictions, cleaned.predictions)
    assert (whole.unknown_visits, cleaned.unknown_visits) == (len(history) - len(known), 0)
    assert (whole.new_user, whole.rank) == (True, None)
    if run.record.explanation:
        explanation = alone.explain(history=history)
        assert explanation.scores.tolist() == pytest.approx(whole.predictions["score"].tolist())


def test_a_known_users_history_predicts_as_their_case_does(met):
    _, run, alone, _ = met
    history = KNOWN.query("user == 'u0002'")
    visiting = alone.predict(history=history)
    assert not visiting.new_user
    pd.testing.assert_frame_equal(visiting.predictions, run.predict("u0002", len(history)).predictions)


def test_a_newcomers_embedding_comes_from_before_their_targets(met):
    there, _, alone, applied = met
    if alone.model in (*UNTRAINED_BASELINES, "disenpoi", "lstm", "sasrec"):
        with pytest.raises(PoicoreError, match="no user embeddings"):
            applied.user_embeddings()
        return
    changed, held_out = OTHERS.copy(), applied.split.assignment.part > 0
    changed.loc[held_out, ["poi", "lat", "lon", "category"]] = OTHERS.iloc[0][
        ["poi", "lat", "lon", "category"]
    ].tolist()
    again = there.apply(alone, there.import_checkins(changed, "changed"))
    assert again.user_embeddings().equals(applied.user_embeddings())
    assert len(applied.user_embeddings().drop_duplicates()) == 3
    assert again.poi_embeddings().equals(alone.poi_embeddings())


def test_it_can_be_asked_for_new_places_only(met):
    there, _, alone, _ = met
    applied = there.apply(alone, "others", Protocol(new_places=True))
    listed = applied.predict_many(k=30)
    assert len(listed)
    for (user, step), own in listed.groupby(["user", "step"]):
        assert set(own["poi"]) == set(KNOWN["poi"]) - set(applied.predict(user, step).case.history["poi"])
