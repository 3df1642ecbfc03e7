"""Many cases at once, data frames, and what a notebook shows."""

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import poicore
from poicore import PoicoreError
from tests.making import AWKWARD_NAMES


def test_many_cases_give_what_each_does_alone(runs):
    run = runs["stan"]
    cases = [("u03", 50), "u01", ("u02", int((run.dataset.checkins["user"] == "u02").sum())), ("u03", 50)]
    listed, explanations = run.predict_many(cases, k=3), run.explain_many(cases, k=3)
    assert len(listed) == 12
    for number, case in enumerate(cases):
        own, alone = listed[3 * number : 3 * number + 3], run.predict(*np.atleast_1d(case), k=3)
        assert own["poi"].tolist() == alone.predictions["poi"].tolist() == explanations[number].candidates[:3].tolist()
        assert own["score"].tolist() == pytest.approx(alone.predictions["score"].tolist(), rel=1e-4)
        truth = own[["step", "truth", "truth_rank"]].astype(object).iloc[0]
        assert truth.where(truth.notna(), None).tolist() == [alone.case.step, alone.case.truth, alone.rank]
    assert run.predict_many(k=1)["truth_rank"].tolist() == run.ranks().tolist()
    assert run.predict_many([]).empty
    with pytest.raises(PoicoreError, match="Step 0 of user 'u01'"):
        run.predict_many([("u01", 0)])


def test_found_cases_go_straight_into_predictions(runs):
    found = poicore.find_cases([runs["markov"], runs["popularity"]], "a-beats-b", k=1)
    assert len(found.cases) > 5
    assert (runs["markov"].predict_many(found.cases, k=1)["truth_rank"] == 1).all()
    assert (runs["popularity"].predict_many(found.cases, k=1)["truth_rank"] > 1).all()


def test_embeddings_are_the_models_rows_by_id(runs):
    run, model = runs["hmt-grn"], runs["hmt-grn"].trained_model
    poi = run.dataset.pois["poi"][7]
    assert run.poi_embeddings().loc[poi].tolist() == model.pois.weight[7].tolist()
    assert run.user_embeddings().loc["u03"].tolist() == model.users.weight[run.dataset.user_number("u03")].tolist()
    assert not np.shares_memory(run.poi_embeddings().to_numpy(), model.pois.weight.detach().numpy())
    with pytest.raises(PoicoreError, match="no POI embeddings"):
        runs["markov"].poi_embeddings()


def test_they_display_as_tables_in_which_users_text_stays_text(awkward):
    run = awkward.runs()[0]
    comparison = poicore.Comparison(run.split, [poicore.evaluation.comparison.Row("STAN", [run])])
    found = poicore.find_cases(run, "all-wrong")
    for shown in (run, awkward.runs(), run.predict(AWKWARD_NAMES[1]), comparison, found):
        html = shown._repr_html_()
        assert "<table" in html and "&lt;b&gt;" in html and "<b>" not in html
    assert f"{run.metrics['mrr']:.4f}" in repr(comparison)


def test_slices_add_up_to_the_whole(trained):
    comparison = poicore.compare(trained, "city")
    table = comparison.slices(metric="acc@5")
    assert table["slice"].nunique() == 8
    for _, own in table.groupby("slice"):
        assert np.average(own["markov"], weights=own["targets"]) == pytest.approx(
            comparison.row("markov").metrics["acc@5"]
        )
    pd.testing.assert_frame_equal(comparison.slices("revisit", "acc@5"), table[:2])


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("intervals", {}, "markov"),
        ("slices", {"by": "gap"}, "Time gap"),
        ("near-misses", {"rows": "markov"}, "Top-1 prediction"),
    ],
)
@pytest.mark.filterwarnings("error:No installed font")
def test_a_comparisons_charts_are_figures(trained, tmp_path, kind, options, words):
    poicore.comparison_chart(poicore.compare(trained, "city"), kind, **options).savefig(tmp_path / "chart.pdf")
    assert words in PdfReader(tmp_path / "chart.pdf").pages[0].extract_text()
