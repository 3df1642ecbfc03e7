"""A paper's tables, against numbers worked out another way."""

import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from poicore import PoicoreError, Protocol, Workspace, ablate, case_figure, compare, comparison_chart, comparison_table
from poicore.cli import app
from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from poicore.evaluation import statistics
from poicore.evaluation.example_cases import typical_win
from poicore.metrics import TableKind
from poicore.report.selection import Selection
from poicore.report.tables import tables_of
from tests.making import compiled_latex, text_of
from tests.printed import assert_legible

QUICK = {"epochs": 1, "fewest_steps": 2, "window": 10}
ACMART = r"\documentclass[sigconf,nonacm,balance=false]{acmart}\title{Tables}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """STAN has other settings on each dataset, and on the first a grid, a repeat and ablations."""
    workspace = Workspace(tmp_path_factory.mktemp("tables"))
    for name, people in {"A & B": 12, "other": 8}.items():
        workspace.import_checkins(demo_table(people=people, weeks=4), name)
    workspace.grid("A & B", {"stan": QUICK}, seeds=[0, 1], vary={"dim": [4, 8]})
    for seed in (0, 1):
        ablate(workspace, "A & B", "stan", seed=seed, dim=8, **QUICK)
    for _ in range(2):
        workspace.train("A & B", "fpmc", **QUICK)
    workspace.train("other", "stan", dim=6, **QUICK)
    return workspace


@pytest.fixture
def best(home):
    return [compare(home, name).best_by_validation() for name in home.datasets()]


def test_holm_agrees_with_a_worked_example():
    adjusted = statistics.holm(np.array([0.01, np.nan, 0.04, 0.03, 0.005, 0.6]))
    assert adjusted == pytest.approx([0.04, np.nan, 0.09, 0.09, 0.025, 0.6], nan_ok=True)


def test_a_clear_difference_outlasts_the_correction_in_a_table_of_any_size():
    right, wrong = (statistics.Estimate.of(np.full((1, 40), rank), np.arange(40), ["acc@1"]) for rank in (1, 2))
    assert 500 * (right - wrong).p_values(tests=500)[0] < statistics.SIGNIFICANT


def test_the_tuning_table_calls_only_the_best_the_best(home):
    comparison = compare(home, "A & B")
    grid = [row for row in comparison.rows if row.record.model == "stan" and not row.without]
    worse = min(grid, key=lambda row: row.validation_metrics["mrr"])
    assert "best validation" not in comparison_table(comparison, "tuning", rows=[worse.label]).caption


def test_a_model_is_one_row_with_every_metric_on_each_dataset(best):
    shown = comparison_table(best).shown().set_index("Model")
    assert shown.index.tolist() == ["TOP", "U-TOP", "MC", "FPMC", "STAN †"]
    assert shown.loc["STAN †", "other, Acc@5"] == best[1].row("STAN").metric_text("acc@5")
    assert shown.loc["FPMC", "other, MRR"] == "–"


def test_an_ablation_is_never_chosen_over_the_full_model(home):
    comparison = compare(home, "A & B")
    for run in (run for row in comparison.rows for run in row.runs):
        if run.record.settings.get("self_attention") is False:
            run.record = run.record.model_copy(update={"validation_metrics": {"mrr": 1.0}})
    (stan,) = (row for row in comparison.best_by_validation().rows if row.record.model == "stan")
    assert stan.record.settings["self_attention"]
    assert "w/o" not in comparison_table(comparison).latex()
    assert comparison_table(comparison, rows=["STAN w/o self-attention"]).shown().iat[0, 0].startswith("STAN w/o")


def test_chosen_rows_metrics_improvement_and_corrected_stars(best):
    options = {"rows": ["popularity", "stan"], "names": {"markov": "=Ours"}, "metrics": ["Recall@3", "ndcg@7"]}
    table = comparison_table(best, ours="=Ours", spread="interval", **options)
    data, comparison = table.data.query("dataset == 'A & B'").set_index("model"), best[0]
    ranks = comparison.row("markov").runs[0].ranks()
    assert data.index.tolist() == ["popularity", "=Ours", "STAN"]
    assert data.loc["=Ours", "recall@3"] == pytest.approx(np.mean(ranks <= 3))
    assert data.loc["=Ours", "ndcg@7"] == pytest.approx(sum(1 / np.log2(r + 1) for r in ranks if r <= 7) / len(ranks))
    gain = data.loc["=Ours", "ndcg@7"] / data.loc["popularity", "ndcg@7"] - 1
    assert table.shown().iloc[2, [0, 2]].tolist() == ["Improvement", f"{gain:+.1%}"]
    low, high = data.loc["STAN", ["recall@3 low", "recall@3 high"]]
    assert table.shown().iloc[3, 1].endswith(f"[{low:.3f}, {high:.3f}]".replace("0.", "."))
    uncorrected = []
    for each in (replace(each, metrics=("recall@3", "ndcg@7")) for each in best):
        uncorrected += list(each.paired_test("markov", "popularity")["p"])
    p = table.data.query("model == '=Ours'")[["recall@3 p", "ndcg@7 p"]].to_numpy().ravel()
    assert p == pytest.approx(statistics.holm(np.array(uncorrected)))
    assert ["*" in cell for cell in table.shown().iloc[1, 1:]] == list(p < 0.05)
    assert "*" not in comparison_table(best, ours="popularity").shown().to_string()
    assert ",'=Ours," in table.csv()


def test_a_model_that_is_given_the_time_is_ranked_and_tested_only_against_its_like(workspace):
    split = workspace.split(workspace.import_checkins(demo_table(people=12, weeks=4), "town"))
    truths = split.dataset.checkins.take(split.targets(TEST))[["user", "step", "poi"]].assign(rank=1, truth_rank=1)
    workspace.import_predictions(split, truths, "Oracle", uses_target_time=True)

    def column(kind="results", **options):
        table = comparison_table(compare(workspace, split), kind, metrics=["mrr"], **options)
        return dict(table.shown().iloc[:, :2].to_numpy()), table

    cells, table = column(ours="Oracle")
    assert (cells["Oracle †"], "Improvement" in cells) == ("1.0000", False)
    assert "only model that is given the time" in table.notes[-1]
    cells, table = column(rows=["Oracle", "popularity", "markov"])
    assert [(name, cell[-1] == "*") for name, cell in cells.items()] == [
        ("TOP", False),
        ("MC", True),
        ("Oracle †", False),
    ]
    assert [line[1] for line in table.places()] == [1, 0, None]
    assert [line[1] for line in column("revisits", rows=["Oracle", "popularity", "markov"])[1].places()[1:]] == [
        1,
        0,
        None,
    ]

    markov = compare(workspace, split).row("markov").runs[0]
    workspace.import_predictions(split, markov.test_predictions(), "Timed", uses_target_time=True)
    cells, table = column(ours="Oracle")
    assert (cells["Oracle †"], cells["Improvement"]) == ("1.0000*", f"{1 / markov.metrics['mrr'] - 1:+.1%}")
    assert "best baseline with †" in table.caption


def test_a_caption_holds_no_run_id_or_warning_and_unequal_grids_are_told(home, best):
    table, paragraph = comparison_table(best), text_of(best[:1])
    assert [run.id for run in home.runs() if run.id in table.latex() + paragraph] == []
    assert "too few" not in table.latex()
    assert all(words in " ".join(table.notes) for words in ("Left out", "too few", "unequal"))
    assert "unequal: 1 configuration for FPMC, and 2 configurations for STAN." in paragraph
    assert "For STAN, we search the embedding size in {4, 8}." in paragraph
    assert "We do not tune the models" in text_of(best[1:])


def test_a_caption_says_what_an_imported_run_did_not_answer(workspace):
    lists = workspace.train(
        workspace.import_checkins(demo_table(people=8, weeks=4), "town"), "markov"
    ).test_predictions()
    run = workspace.import_predictions("town", lists.query("user < 'u05'"), "LLM", missing="miss")
    comparison = compare(workspace, "town")
    assert (
        f"gives a ranking for {np.isfinite(run.ranks()).mean():.1%} of the test" in comparison_table(comparison).caption
    )
    common = comparison_table(comparison.on_common_targets())
    assert "count as misses" in " ".join(comparison.notes)
    assert "count as misses" not in " ".join([common.caption, *common.notes])


def test_an_applied_run_of_format_2_is_not_said_to_rank_the_splits_pois(tmp_path):
    workspace = Workspace(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2/workspace", tmp_path / "old"))
    comparison = compare(workspace, "simulated")
    exception = "STAN (trained on earlier) ranks the POIs that it was trained with."
    assert exception in text_of([comparison])
    assert exception in comparison_table(comparison).caption
    assert "except" not in comparison_table(comparison, rows=["markov", "popularity"]).caption
    runs = [comparison.row(label).runs[0] for label in ("markov", "STAN (trained on earlier)")]
    assert "Rank among 48 or 78 POIs" in assert_legible(case_figure(runs, runs[0].dataset.users[0], panels="ranks"))


def test_dataset_statistics_follow_the_filters_and_protocols_get_their_own_headings(home):
    splits = [home.split("other"), home.split("other", Protocol(min_poi=5, gap_hours=6))]
    table = comparison_table([compare(home, split) for split in splits], "datasets")
    assert table.shown().columns[1:].tolist() == [f"other, {split.protocol.label}" for split in splits]
    kept = home.dataset("other").checkins.groupby("poi").filter(lambda visits: len(visits) >= 5)
    users, pois, gaps = kept["user"].nunique(), kept["poi"].nunique(), kept.groupby("user")["time"].diff()
    expected = {"users": users, "pois": pois, "categories": kept["category"].nunique(), "checkins": len(kept)}
    expected |= {"trajectories": users + (gaps > pd.Timedelta(hours=6)).sum()}
    expected |= {"sparsity": (pd.crosstab(kept["user"], kept["poi"]) == 0).mean(axis=None)}
    expected |= {"revisits": kept.duplicated(["user", "poi"]).mean()}
    assert table.data.loc[1, list(expected)].to_dict() == pytest.approx(expected)


def test_revisits_ablations_and_costs(home, best):
    revisits = comparison_table(best[0], "revisits").data.set_index(["model", "group"])["value"]
    assert revisits["markov"].to_dict() == pytest.approx(
        best[0].slices("revisit").set_index("group")["markov"].to_dict()
    )

    found = [ablate(home, "A & B", "stan", seed=seed, dim=8, **QUICK) for seed in (0, 1)]
    data = comparison_table(compare(home, "A & B"), "ablations").data.set_index("without")
    differences = pd.DataFrame([{row.without: row.difference for row in each.rows} for each in found]).mean()
    assert data.loc["", "mrr"] == pytest.approx(np.mean([each.run.metrics["mrr"] for each in found]))
    assert data["mrr difference"][1:].to_dict() == pytest.approx(differences.to_dict())

    costs, run = comparison_table(best[1], "efficiency"), best[1].row("STAN").runs[0]
    (line,) = costs.data.itertuples()
    assert line.parameters == sum(each.numel() for each in run.trained_model.parameters())
    assert (line.epoch_seconds, line.rank_targets_per_s) == (
        run.record.training.train_seconds,
        run.record.rank_targets_per_s,
    )
    assert 0.05 < line.peak_memory_gb < 50
    assert "CPU, 1 thread" in costs.caption


@pytest.mark.parametrize(
    ("template", "preamble"), [("acm", ACMART), ("lncs", r"\documentclass{llncs}\usepackage{booktabs}")]
)
def test_every_table_compiles_and_fits_the_page(home, best, pdflatex, tmp_path, template, preamble):
    every = [compare(home, name) for name in home.datasets()]
    choice = {"names": {"STAN (dim=8)": "[50%] *_{x}"}, "ours": "markov"}
    tables = list(tables_of(Selection.of(every, **choice)).values())
    assert len(tables) == len(get_args(TableKind))
    tuning = comparison_table(best, "tuning")
    tables += [comparison_table([*best, compare(home, "other", "leave-last")], spread="interval")]
    tables += [replace(tuning, blocks=list(tuning.blocks) * 15, label="tab:long")]
    # One dataset's intervals fit either page with no option.
    floats = [comparison_table(best[0], spread="interval", ours="markov").latex()]
    floats += [table.latex(template) for table in tables]
    printed = compiled_latex(pdflatex, "Text." + "Text.\\clearpage".join([*floats, ""]), tmp_path, preamble)
    assert "w/oself-attention" in printed
    assert "[50%]*" in printed
    assert printed.count("prunedorfailed") == 16 * len(tuning.blocks)
    log = (tmp_path / "paper.log").read_text(encoding="latin-1")
    assert re.findall(r"Overfull \\hbox.*|Float too large.*", log) == []


def test_metrics_that_are_cut_at_k(best):
    ranks = best[1].row("markov").runs[0].ranks()
    data = comparison_table(best[1], rows=["MC"], metrics=["MRR@5", "map@5", "precision@4"]).data.iloc[0]
    assert data["mrr@5"] == data["map@5"] == pytest.approx(sum(1 / r for r in ranks if r <= 5) / len(ranks))
    assert data["precision@4"] == pytest.approx(sum(r <= 4 for r in ranks) / (4 * len(ranks)))


def test_activity_divides_the_users_into_thirds(best):
    comparison = best[0]
    checkins = comparison.split.dataset.checkins
    training = checkins.groupby("user").size() * 8 // 10
    low = training.index[training <= training.sort_values().iloc[3]]
    is_low = checkins["user"].take(comparison.split.targets(TEST)).isin(low).to_numpy()
    data = comparison_table(comparison, "activity").data.set_index(["model", "group"])
    expected = [is_low.sum(), np.mean(1 / comparison.row("markov").runs[0].ranks()[is_low])]
    assert data.loc[("markov", "low"), ["targets", "value"]].tolist() == pytest.approx(expected)


def test_a_grids_sensitivity_plot_shows_its_validation_scores(home, best):
    figure = comparison_chart(best[0], "sensitivity")
    rows = [row for row in best[0].all_rows if row.record.model == "stan" and not row.without]
    assert {"embedding size", "STAN on A & B"} <= set(assert_legible(figure))
    assert sorted(figure.axes[-1].lines[0].get_ydata()) == sorted(row.validation_metrics["mrr"] for row in rows)


def test_a_typical_win_has_the_median_lead(best):
    ours, baseline = (best[0].row(name).runs[0] for name in ("markov", "visit-counts"))
    pairs = list(zip(ours.ranks(), baseline.ranks(), strict=True))
    leads, win = [1 / a - 1 / b for a, b in pairs if a <= 5 and a < b], typical_win(ours, baseline)
    assert (win.wins, win.losses) == (len(leads), sum(b <= 5 and b < a for a, b in pairs))
    own, theirs = (run.predict(win.user, win.step).rank for run in (ours, baseline))
    assert 1 / own - 1 / theirs == np.quantile(leads, 0.5, method="lower")
    assert typical_win(ours, ours) is None


def test_the_command_gives_the_same_tables(home, best, monkeypatch, tmp_path):
    monkeypatch.setenv("POICORE_HOME", str(home.home))

    def output(*words):
        line = ["compare", "A & B", "--beside", best[1].split.id, "--best", *map(str, words)]
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    expected = comparison_table(best, rows=["markov"], names={"stan": "Ours"}, metrics=["acc@2"], ours="stan")
    flags = ("--row", "markov", "--rename", "stan=Ours", "--metric", "acc@2", "--ours", "stan")
    assert output(*flags, "--format", "latex") == expected.latex()
    assert json.loads(output(*flags, "--json"))["table"]["rows"][0]["acc@2"] == pytest.approx(expected.data["acc@2"][0])
    trials = pd.read_csv(
        io.StringIO(output("--table", "tuning", "--format", "csv", "--sensitivity", tmp_path / "s.pdf"))
    )
    assert trials.query("model == 'STAN' and dataset == 'A & B'")["dim"].sort_values().tolist() == [4, 8]
    assert (tmp_path / "s.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metrics": ["acc@0"]}, "no metric"),
        ({"rows": ["nobody"]}, "No row is called"),
        ({"ours": "stan"}, "fits several rows"),
        ({"names": {"markov": "popularity"}}, "Two rows"),
        ({"kind": "ablations", "rows": ["fpmc"]}, "Ablate one first"),
    ],
)
def test_refusals(home, options, words):
    with pytest.raises(PoicoreError, match=words):
        comparison_table(compare(home, "A & B"), **options)
