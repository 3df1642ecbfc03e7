"""Each explanation reproduces its model's numbers."""

import json

import numpy as np
import pytest
import torch

from poicore import Edit, PoicoreError
from poicore.data.case import find_case
from poicore.explain import findings, tsne, views
from tests.making import LEARNED, VARIANTS, random_table


@pytest.mark.parametrize("name", LEARNED)
@pytest.mark.parametrize("case", [{}, {"step": 1}, {"step": 30, "edit": Edit(leave_out=(29,))}])
def test_it_is_of_the_prediction_and_is_plain_data(runs, name, case):
    prediction, found = runs[name].predict("u03", **case), runs[name].explain("u03", **case)
    assert found.candidates[:10].tolist() == prediction.predictions["poi"].tolist()
    assert found.scores[:10].tolist() == prediction.predictions["score"].tolist()
    assert found.rank == prediction.rank
    assert prediction.case.truth in found.candidates
    assert found.steps.tolist() == prediction.case.history["step"].tolist()[-len(found.steps) :]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["kind"] == runs[name].record.explanation
    assert found.ranks_without.keys() == runs[name].trained_model.mechanisms.keys()


@pytest.mark.parametrize("matching", ["mixture", "sum"])
def test_stans_shares_add_up_to_the_score(workspace, matching):
    data = workspace.import_checkins(random_table(users=3), "made")
    found = workspace.train(data, "stan", epochs=1, dim=8, matching=matching).explain("u0001")
    np.testing.assert_allclose(found.shares.sum(axis=1), found.scores, rtol=1e-4, atol=1e-6)
    logits = np.where(np.tri(len(found.steps)), found.content + found.time + found.distance, -np.inf)
    np.testing.assert_allclose(torch.tensor(logits).softmax(1), found.attention, atol=1e-5)
    np.testing.assert_allclose(sum(found.sources().values())[1:], 1, atol=1e-5)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("name", ["stan", "automtn", *VARIANTS])
def test_every_forms_parts_add_up_to_what_it_computed(workspace, name, causal):
    data = workspace.import_checkins(random_table(users=3, pois=5), "made")
    run = workspace.train(data, name, epochs=1, dim=8, causal=causal)
    found, case = run.explain("u0001", 30), find_case(run.split, "u0001", 30)
    np.testing.assert_allclose(found.shares.sum(axis=1), found.scores, rtol=1e-4)
    if found.kind == "attention":
        np.testing.assert_allclose(
            torch.tensor(sum(found.weight_terms.values())).softmax(0), found.visit_weights, atol=1e-6
        )
        np.testing.assert_allclose(found.attention.sum(axis=1), 1, atol=1e-5)
        assert np.triu(found.attention, 1).any() != causal
        return
    pois = case.history["poi"].tolist()
    for channel, choice in found.channels.items():
        np.testing.assert_allclose(choice.parts.sum(axis=1), choice.correlation[choice.lags - 1], rtol=1e-3, atol=1e-5)
        assert np.abs(choice.correlation).max() <= choice.perfect * 1.001
        lag = findings.top_lag(found, channel)
        match = findings.match_at(found, case.history, channel, lag)
        assert match.same.tolist() == [pois[at] == pois[at - lag] for at in range(lag if causal else 0, 30)]


@pytest.mark.parametrize("off", [{}, {"geo_graph": False}, {"sequence_graph": False}, {"scaled_sums": False}])
def test_disenpois_contributions_add_up_to_the_score(workspace, off):
    data = workspace.import_checkins(random_table(users=3, pois=9), "made")
    run = workspace.train(data, "disenpoi", epochs=2, dim=8, **off)
    for step in (1, 7, 30):
        found = run.explain("u0001", step)
        total = sum(found.shares.values()).sum(axis=1) + found.from_candidate
        np.testing.assert_allclose(total, found.scores, atol=1e-4)


@pytest.mark.parametrize("name", ["stan", "automtn", "disenpoi"])
def test_hiding_visited_pois_explains_the_ranking_that_predict_gives(runs, name):
    run = runs[name]
    for step in (5, 9, 14, 100):
        found, prediction = (call("u03", step, hide_visited=True) for call in (run.explain, run.predict))
        assert found.candidates[:10].tolist() == prediction.predictions["poi"].tolist()
        assert found.rank == prediction.rank
        assert not prediction.case.history["poi"].isin(found.candidates).any()
    assert views.finding(found, prediction.case).startswith("Among the unvisited POIs")


@pytest.mark.parametrize("name", ["hmt-grn", "revisit"])
def test_a_choice_among_all_pois_is_not_explained_with_some_hidden(runs, name):
    with pytest.raises(PoicoreError, match="cannot hide"):
        runs[name].explain("u03", hide_visited=True)


def test_a_lag_on_one_pair_is_not_told_as_a_habit(runs):
    case = find_case(runs["automtn"].split, "u03", 2)
    assert "only 1 pair of check-ins, so it may be due to chance" in views.finding(
        runs["automtn"].explain_case(case), case
    )


def test_the_lags_are_those_that_the_forward_pass_used(runs):
    run, seen = runs["automtn"], {}
    layers = run.trained_model.correlations
    hooks = [
        layer.register_forward_hook(lambda _, inputs, out, name=name: seen.update({name: (inputs[1], out[0])}))
        for name, layer in layers.items()
    ]
    run.predict("u03")
    for hook in hooks:
        hook.remove()
    found = run.explain("u03")
    assert len(found.channels) == 4
    for name, choice in found.channels.items():
        answering, gathered = seen[name]
        fetched = layers[name].value(answering)[0].detach().numpy()[-choice.lags]
        np.testing.assert_allclose(choice.weights @ fetched, gathered[0, -1], rtol=1e-3, atol=1e-4)
        assert choice.lags.tolist() == (np.argsort(-choice.correlation)[: int(np.log(len(found.steps)))] + 1).tolist()
    last_of_user = np.flatnonzero(run.test_predictions().drop_duplicates(["user", "step"])["user"] == "u03")[-1]
    assert run.results()["top lag poi"][last_of_user] == found.channels["poi"].lags[0]


@pytest.mark.parametrize("width", [1, 3, 100])
def test_the_beams_paths_give_the_ranking(runs, width):
    run, fell = runs["hmt-grn"], []
    for user in run.dataset.users:
        found = run.explain_case(find_case(run.split, user), beam=width, selectivity=False)
        paths = {"": 0.0}
        for level in found.levels:
            assert level.reached.tolist() == [parent in paths for parent in level.parents]
            offered = {
                c: paths[p] + own
                for c, p, own in zip(level.cells, level.parents, level.log_probability, strict=True)
                if p in paths
            }
            paths = dict(sorted(offered.items(), key=lambda path: -path[1])[:width])
            assert set(paths) == set(level.cells[level.kept])
            assert level.winner in paths
        assert list(paths)[:10] == found.candidates[: min(10, len(paths))].tolist()
        assert list(paths.values())[:10] == pytest.approx(found.scores[: min(10, len(paths))], abs=1e-4)
        assert (found.truth_fell_at is None) == (found.rank <= len(paths))
        fell.append(found.truth_fell_at is not None)
    assert width > 1 or any(fell)


def test_bypassing_the_beam_gives_the_heads_rank(runs):
    for user in runs["hmt-grn"].dataset.users:
        found = runs["hmt-grn"].explain(user)
        assert (found.ranks_without["the beam"], found.ranks_without["selectivity"]) == (
            found.head_rank,
            found.beam_rank,
        )
        assert found.rank == (found.head_rank if found.first_choice_visited else found.beam_rank)


def test_disenpois_attention_rebuilds_its_representation(runs):
    run = runs["disenpoi"]
    model, found = run.trained_model, run.explain("u03")
    pois = run.split.candidate_number[run.predict("u03").case.visits["poi"].to_numpy()[-len(found.steps) :]]
    summed = torch.tensor(found.attention["geographical"][0]) @ model.propagated[pois] / np.sqrt(len(pois))
    np.testing.assert_allclose(
        model.geographical.projection(summed).detach(), found.vectors["geographical"], rtol=1e-3, atol=1e-4
    )


def test_tsne_shows_last_test_cases_queried_by_the_top_prediction(runs):
    run = runs["disenpoi"]
    kept = tsne.embedding_of(run, 5)
    assert kept.sample_note(tsne.USERS) == "all 12 users"
    for kind, vector in run.explain("u03").vectors.items():
        (own,) = np.flatnonzero((kept.kinds == kind) & (run.dataset.user[kept.rows] == 2))
        np.testing.assert_allclose(kept.arrays["users vectors"][own], vector / np.linalg.norm(vector), atol=1e-4)
        assert kept.locate(tsne.USERS, vector).tolist() == kept.points(tsne.USERS)[own].tolist()
    kept = tsne.embedding_of(run, 5, tsne.POIS)
    assert kept.ground_km()["after"] < kept.ground_km()["random"] / 2
    tsne.embedding_task(run, 5, tsne.POIS).path.unlink()
    assert tsne.embedding_of(run, 5, tsne.POIS).points(tsne.AFTER).tolist() == kept.points(tsne.AFTER).tolist()


def test_revisits_score_is_its_repeats_and_its_part_of_somewhere_new(runs):
    found, history = runs["revisit"].explain("u03"), runs["revisit"].predict("u03").case.history
    repeats = [found.repeat[history["poi"].tail(len(found.steps)) == poi].sum() for poi in found.candidates]
    np.testing.assert_allclose(repeats + found.from_new, found.scores, rtol=1e-4)
    assert found.repeat.sum() + found.somewhere_new == pytest.approx(1)


def test_the_time_of_the_next_visit_moves_only_the_models_that_are_told_it(runs):
    for run in runs.values():
        usual, later = (
            run.predict("u03", time=time).predictions["score"].tolist() for time in (None, "2024-09-01T03:00")
        )
        assert (usual != later) == run.record.uses_target_time == (run.model == "stan")


def test_a_baseline_has_nothing_to_explain(runs):
    with pytest.raises(PoicoreError, match="provides no explanation"):
        runs["markov"].explain("u03")
