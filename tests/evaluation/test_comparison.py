import csv
import io
import itertools
import json
import math
from collections import Counter
from dataclasses import replace

import h3
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy import stats

from benchmarks.coverage import coverage
from poicore import compare, comparison_table
from poicore.data.dataset import TEST
from poicore.evaluation import finder, slices, statistics
from poicore.evaluation.cell_map import CellMap, by_cell
from poicore.evaluation.rows import varied_settings
from poicore.evaluation.targets import target_facts
from poicore.figures.charts import interval_chart
from poicore.metrics import metrics_of
from poicore.report.section import bibtex
from poicore.report.selection import Selection
from poicore.report.tables import comparisons_csv
from tests.making import LEARNED, compiled_latex, random_table, script_of, text_of


def test_metrics_against_values_worked_out_on_paper():
    assert metrics_of(np.array([1, 3, 7, 15, 100, np.inf])) == pytest.approx(
        {"acc@1": 1 / 6, "acc@5": 2 / 6, "acc@10": 3 / 6, "acc@20": 4 / 6, "ndcg@10": (1 + 1 / 2 + 1 / 3) / 6}
        | {"mrr": (1 + 1 / 3 + 1 / 7 + 1 / 15 + 1 / 100) / 6}
    )


def of_one_seed(totals, targets=None):
    none = np.zeros(totals.shape[1])
    counts = np.ones(len(totals)) if targets is None else targets
    return statistics.Estimate(totals, counts[:, None], none, none, none + np.inf)


@pytest.mark.parametrize("seeds", [2, 5])
def test_intervals_and_tests_cover_the_variation_between_seeds(seeds):
    *with_seeds, users_alone = coverage(seeds, 0.04, repeats=150, users=50)
    assert min(with_seeds) >= 0.92
    assert users_alone < 0.6


def test_when_only_seeds_vary_the_interval_is_students():
    hits = np.array([3, 4, 6])
    ranks = np.tile(np.where(np.arange(10) < hits[:, None], 1, np.inf), 30)
    estimate = statistics.Estimate.of(ranks, np.repeat(np.arange(30), 10), ["mrr"])
    expected = stats.ttest_1samp(hits / 10, 0)
    assert estimate.intervals()[:, 0] == pytest.approx(expected.confidence_interval(), abs=0.005)


def test_intervals_resample_users_not_targets():
    rng = np.random.default_rng(5)
    targets = rng.integers(1, 40, size=150)
    hits = rng.binomial(targets, rng.beta(0.5, 0.5, size=150)).astype(float)
    expected = stats.bootstrap(
        (hits, targets), lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, method="percentile", rng=0
    )
    low, high = of_one_seed(hits[:, None], targets).intervals()[:, 0]
    assert (low, high) == pytest.approx(tuple(expected.confidence_interval), abs=0.008)
    assert high - low > 2 * 3.92 * math.sqrt(0.25 / targets.sum())


def test_the_paired_test_agrees_with_counting_every_flip():
    leads = np.array([0.9, -0.2, 0.5, 0.4, -0.6, 0.8, 0.3, 0.1, 0.7, -0.1])
    exact = np.mean([abs(leads @ signs) >= leads.sum() - 1e-9 for signs in itertools.product([1, -1], repeat=10)])
    assert of_one_seed(np.column_stack([leads, 0 * leads])).p_values() == pytest.approx([exact, 1], abs=0.015)


def test_disenpois_auc_and_log_loss_agree_with_scikit_learn(runs):
    from sklearn.metrics import log_loss, roc_auc_score

    run = runs["disenpoi"]
    logits = run.results()[["truth logit", "negative logit"]].to_numpy(float).ravel()
    labels = np.resize([1, 0], len(logits))
    expected = {"auc": roc_auc_score(labels, logits), "log loss": log_loss(labels, 1 / (1 + np.exp(-logits)))}
    assert run.record.measures == pytest.approx(expected, rel=1e-4)
    every = run.predict("u12", k=run.trained_model.catalogue.pois).predictions
    negative = every["poi"][(every["score"] - logits[-1]).abs().idxmin()]
    assert negative not in run.dataset.checkins.query("user == 'u12'")["poi"].tolist()


@pytest.fixture
def grid(workspace):
    workspace.import_checkins(random_table(), "50% & more_")
    for dim, seed in [(4, 0), (4, 1), (4, 1), (8, 0)]:
        workspace.train("50% & more_", "stan", epochs=1, dim=dim, seed=seed)
    other = workspace.train("50% & more_", "markov", "leave-last")
    mine = workspace.train("50% & more_", "markov").test_predictions().drop(columns="truth_rank")
    workspace.import_predictions("50% & more_", mine, "=1+1 [a] #$^~{}<b>")
    return compare(workspace, "50% & more_"), compare(workspace, other.split)


def test_rows_group_seeds_and_are_named_by_what_differs(workspace, grid):
    comparison = grid[0]
    labels = ["popularity", "visit-counts", "markov", "=1+1 [a] #$^~{}<b>", "STAN (dim=4)", "STAN (dim=8)"]
    assert [row.label for row in comparison.rows] == labels
    row = comparison.row("STAN (dim=4)")
    first, second = (run.metrics["mrr"] for run in row.runs)
    assert (row.metrics["mrr"], row.spread["mrr"]) == pytest.approx(
        ((first + second) / 2, abs(first - second) / math.sqrt(2))
    )
    low, high = comparison.intervals[row.label]["mrr"]
    assert low < row.metrics["mrr"] < high
    lead = comparison.paired_test(row.label, "markov").loc["mrr", "difference"]
    assert lead == pytest.approx(row.metrics["mrr"] - comparison.row("markov").metrics["mrr"])
    assert "mrr" not in comparison.paired_test(labels[3], "markov").index
    best = max(comparison.rows[4:], key=lambda row: row.validation_metrics["mrr"])
    assert [row for row in comparison.best_by_validation().rows if row.record.model == "stan"] == [best]
    assert varied_settings(comparison.rows) == {("STAN", "dim"): comparison.rows[4:]}
    assert len(compare(workspace, comparison.split).rows) == 6
    assert f"same model, settings and seed: {workspace.runs()[1].id}." in " ".join(comparison.notes)

    path = workspace.home / "runs" / best.runs[0].id / "run.json"
    path.with_name("checksums.json").unlink()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"versions": {"poicore": "0.9", "torch": "2.6"}}))
    assert "different versions of poicore: 0.9" in " ".join(compare(workspace, comparison.split).notes)


def test_names_stay_text_in_csv_and_in_latex_that_compiles(grid, pdflatex, tmp_path):
    rows = list(csv.DictReader(io.StringIO(comparisons_csv(grid))))
    assert (rows[3]["model"], rows[3]["dataset"], rows[3]["lower_bounds"]) == (
        "'=1+1 [a] #$^~{}<b>",
        "50% & more_",
        "mrr",
    )
    table = comparison_table(grid).latex()
    printed = compiled_latex(pdflatex, table, tmp_path)
    assert "=1+1[a]#$^~{}<b>" in printed
    assert "50%&more_" in printed
    best, second = sorted({round(row.metrics["mrr"], 4) for row in grid[0].rows[:4]})[:-3:-1]
    assert rf"\textbf{{{best:.4f}}}" in table
    assert rf"\underline{{{second:.4f}}}" in table
    assert r"{STAN (dim=4)}$^{\dagger}$" in table
    assert r"$\geq$" in table.split("{=1+1")[1].splitlines()[0]


def test_the_paragraph_citations_and_commands(grid):
    paragraph = text_of([grid[0]])
    for fact in (
        "first 80%",
        "we set the embedding size to 4",
        "with a softmax loss instead of the original loss with balanced negative sampling",
        "given the time",
    ):
        assert fact in paragraph
    assert bibtex(Selection.of(grid)).count("@inproceedings{luo2021stan,") == 1
    line = "poicore train '50% & more_' --protocol chronological --model stan --seed 1 --set epochs=1 --set dim=4"
    assert line in script_of(grid[0]).splitlines()


def stars_of(comparison):
    shown = comparison_table(comparison).shown().set_index("Model").stack()
    return {metric: model for model, metric in shown.index[shown.str.contains("*", regex=False)]}


def test_a_clear_lead_is_marked_and_a_tie_is_not(trained, runs):
    comparison = compare(trained, "city")
    markov, popularity = comparison.row("markov"), comparison.row("popularity")
    assert stars_of(replace(comparison, rows=[markov, popularity]))["MRR"] == "MC"
    assert stars_of(replace(comparison, rows=[markov, replace(markov, label="twin"), popularity])) == {}


def test_a_short_list_takes_no_star_away_and_is_marked_wherever_it_stands(city, runs):
    for model in (*LEARNED, "visit-counts"):
        city.delete_run(runs[model].id)
    stars = stars_of(compare(city, "city"))
    lists = runs["popularity"].test_predictions().drop(columns="truth_rank")
    short = city.import_predictions("city", lists[lists["rank"] <= 3], "short")
    comparison = compare(city, "city")
    assert stars_of(comparison) == stars
    assert stars["MRR"] == "MC"
    assert comparison_table(comparison).latex().split(r"\midrule")[1].count("$^{*}$") == len(stars)
    assert "every other model whose result is exact" in comparison_table(comparison).caption
    row = comparison.row("short")
    assert [comparison.interval_text(row, name).count("≥") for name in ("acc@1", "mrr")] == [0, 2]
    assert [row.is_lower_bound(name) for name in ("acc@3", "ndcg@3", "acc@4", "recall@50")] == [
        False,
        False,
        True,
        True,
    ]
    assert "MRR ≥" in repr(short)
    for metric, is_bound in (("acc@1", False), ("mrr", True)):
        printed = PdfReader(io.BytesIO(interval_chart(comparison, metric, "acm-column").as_bytes("pdf"))).pages[0]
        assert ("≥short" in "".join(printed.extract_text().split())) == is_bound
        assert ("a lower bound" in printed.extract_text()) == is_bound


def test_a_cell_of_the_map_holds_the_targets_that_it_counts(trained):
    comparison = compare(trained, "city")
    cells, facts = (
        by_cell(comparison.split, comparison.rows[0], "mrr"),
        target_facts(comparison.split),
    )
    resolution = h3.get_resolution(cells["cell"][0])
    holding = Counter(h3.latlng_to_cell(*point, resolution) for point in facts[["lat", "lon"]].to_numpy())
    assert cells.set_index("cell")["targets"].to_dict() == holding


def test_a_small_test_set_gets_cells_that_hold_enough_targets(workspace):
    run = workspace.train(workspace.import_checkins(random_table(users=40, pois=300), "sparse"), "markov")
    counts = by_cell(run.split, compare(workspace, "sparse").rows[0], "mrr")["targets"]
    assert counts[counts >= 10].sum() > 0.7 * counts.sum()


def test_one_extreme_cell_does_not_set_the_maps_scale(trained, monkeypatch):
    comparison = compare(trained, "city")
    names = h3.grid_ring(h3.latlng_to_cell(40, -74, 7), 1)[:4]
    cells = pd.DataFrame({"cell": names, "value": [0.2, -0.1, 0.77, -1], "targets": [500, 500, 16, 2]})
    monkeypatch.setattr("poicore.evaluation.cell_map.by_cell", lambda *_: cells)
    found = CellMap.of(comparison.split, comparison.rows[0], "mrr", comparison.rows[1])
    assert found.shades.tolist() == [1, 0.25, 1, 0]
    assert found.ends[1] == f"{comparison.rows[0].label} better by ≥0.20"
    heights = np.array([np.ptp(outline[:, 0]) for outline in found.outlines])
    assert heights / heights[0] == pytest.approx([1, 1, 1, 0.5], abs=0.01)


@pytest.mark.parametrize("by", slices.SLICES)
def test_slices_and_cells_add_back_up_to_the_whole(trained, by):
    comparison = compare(trained, "city")
    values, counts = slices.metric_by_group(comparison.split, comparison.rows, by, "mrr")
    assert counts.sum() == len(comparison.split.targets(TEST))
    assert (counts @ values / counts.sum()).tolist() == pytest.approx([row.metrics["mrr"] for row in comparison.rows])
    first, second = comparison.rows[:2]
    cells = by_cell(comparison.split, first, "mrr", second)
    assert np.average(cells["value"], weights=cells["targets"]) == pytest.approx(
        first.metrics["mrr"] - second.metrics["mrr"]
    )


def test_target_facts_are_those_of_the_cases(runs):
    for target in target_facts(runs["markov"].split)[::17].itertuples():
        prediction = runs["markov"].predict(target.user, target.step, k=999)
        truth, case = prediction.predictions.set_index("poi").loc[target.poi], prediction.case
        assert (target.revisit, target.history, target.hour) == (
            truth["visited_before"],
            len(case.history),
            case.time.hour,
        )
        assert (target.km, target.hours) == pytest.approx((truth["distance_km"], case.history["hours_before"].iloc[-1]))


def test_the_finder_counts_a_kind_and_its_reverse(runs):
    a, b = runs["markov"], runs["hmt-grn"]
    first, second = a.ranks(), b.ranks()
    found = finder.find_cases([a, b], finder.RIGHT_AND_WRONG, 5)
    assert (len(found.cases), found.reverse_count) == (
        ((first <= 5) & (second > 5)).sum(),
        ((first > 5) & (second <= 5)).sum(),
    )
    assert found.cases["user"].head(found.cases["user"].nunique()).is_unique
    top = found.cases.iloc[0]
    assert (
        a.predict(top["user"], top["step"]).rank
        <= 5
        < b.predict(top["user"], top["step"]).rank
        == found.cases[b.id].max()
    )
    assert len(finder.find_cases([a, b], finder.ALL_WRONG).cases) == ((first > 1) & (second > 1)).sum()
    new = finder.find_cases([a], finder.NEW_PLACE, 999)
    assert (len(new.cases), new.reverse_count) == ((~a.split.revisit[a.split.targets(TEST)]).sum(), 0)
    rescued = finder.find_cases([b], finder.BEAM_RESCUE, 20)
    assert len(rescued.cases) - rescued.reverse_count == (second <= 20).sum() - (b.results()["head rank"] <= 20).sum()
    far = finder.find_cases([runs["popularity"]], finder.WRONG_REGION).cases.iloc[0]
    guess = runs["popularity"].predict(far["user"], far["step"]).predictions.iloc[0]
    assert guess["category"] == far["category"]
    assert abs(guess["lat"] - far["lat"]) + abs(guess["lon"] - far["lon"]) > 0.015
