"""The text, the tables and the script are about the same runs, and the text says what the tables show."""

import random
import re
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

from poicore import PoicoreError, Workspace, ablate, compare, comparison_table
from poicore.cli import app
from poicore.data.dataset import TEST
from poicore.data.demo import demo_table
from poicore.models import registry
from poicore.models.descriptions import DESCRIPTIONS
from poicore.report.commands import ablation_commands
from poicore.report.lines import lines_of
from poicore.report.section import section_latex, section_notes
from poicore.report.selection import Selection
from tests.making import script_of, text_of

QUICK = {"fewest_steps": 2, "dim": 4}
PEOPLE = {"town": 30, "village": 6}


def with_datasets(folder):
    workspace = Workspace(folder)
    for name, people in PEOPLE.items():
        workspace.import_checkins(demo_table(people=people, weeks=3), name)
    return workspace


def run_lines(lines):
    results = [CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False) for line in lines]
    assert [each.stderr for each in results if each.exit_code] == []
    return results[-1].stdout


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Only the village has several configurations of a model, and only one of those has ablations."""
    workspace = with_datasets(tmp_path_factory.mktemp("section"))
    workspace.train("town", "flashback", epochs=1, **QUICK)
    workspace.train("town", "fpmc", epochs=1, preset="paper", **QUICK)
    workspace.train("village", "flashback", epochs=2, label="w/o CL", **QUICK)
    workspace.grid("village", {"flashback": {"epochs": 2, **QUICK}}, seeds=[1], vary={"window": [5, 10]})
    ablate(workspace, "village", "flashback", epochs=1, **QUICK)
    return workspace


def test_the_script_gives_the_same_table_for_random_selections(home, tmp_path, monkeypatch):
    monkeypatch.setenv("POICORE_HOME", str(with_datasets(tmp_path).home))
    done = set()
    for seed in range(16):
        rng = random.Random(seed)
        every = [compare(home, name) for name in rng.sample(list(PEOPLE), rng.choice([1, 2, 2]))]
        every = [each.best_by_validation() for each in every] if seed % 2 else every
        ids = [line.run_ids[0] for line in lines_of(every)]
        choice = {
            "rows": rng.sample(ids, rng.choice([0, 2, 3])),
            "names": dict(zip(rng.sample(ids, 2), ["Ours", "it's w/o X"], strict=True)),
            "ours": rng.choice([None, *ids]),
            "metrics": rng.choice([[], ["mrr@5", "acc@3"]]),
            "spread": rng.choice(["seeds", "interval", "none"]),
        }
        *training, table = script_of(every, **choice).splitlines()
        output = run_lines([*(line for line in training if line not in done), table])
        done.update(training)
        assert output == comparison_table(every, **choice).latex(), seed


def test_an_ablation_is_of_the_run_in_the_results_table(workspace, monkeypatch):
    town = workspace.import_checkins(demo_table(people=6, weeks=3), "town")
    ablated = ablate(workspace, town, "flashback", epochs=1, **QUICK)
    other = workspace.train(town, "flashback", epochs=2, **QUICK)
    comparison = compare(workspace, town)
    choice = {"rows": ["markov"], "ours": ablated.run.id}
    ablations, results = (comparison_table(comparison, kind, **choice).data for kind in ("ablations", "results"))
    assert ablations["mrr"].tolist() == [results["mrr"].iat[-1], ablated.rows[0].run.metrics["mrr"]]

    with pytest.raises(PoicoreError, match="its own hyperparameters and all of its seeds"):
        comparison_table(comparison, "ablations", rows=["markov"], ours=other.id)
    assert "Ablation" not in text_of(comparison, rows=["markov"], ours=other.id)
    workspace.train(town, "flashback", seed=1, epochs=1, **QUICK)
    with pytest.raises(PoicoreError, match="all of its seeds"):
        comparison_table(compare(workspace, town), "ablations", **choice)
    (command,) = ablation_commands(Selection.of(compare(workspace, town), **choice))
    run_lines([command])
    assert comparison_table(compare(workspace, town), "ablations", **choice).data["runs"].tolist() == [2, 2]


def test_ours_is_not_tested_against_itself(home):
    comparison = compare(home, "village")
    flashbacks = [row for row in comparison.rows if row.record.model == "flashback"]
    ours = min(flashbacks, key=lambda row: row.value("mrr"))
    rows = ["popularity", *(row.runs[0].id for row in flashbacks)]
    data = comparison_table(comparison, rows=rows, ours=ours.runs[0].id).data
    expected = ours.value("mrr") / comparison.row("popularity").value("mrr") - 1
    assert data["mrr improvement"].dropna().tolist() == [pytest.approx(expected)]


@pytest.mark.parametrize(
    ("ours", "baseline", "words", "mark"),
    [("markov", "popularity", "MC outperforms", "*"), ("popularity", "markov", "TOP is worse than", "↓")],
)
def test_a_win_and_a_loss_are_told_alike(home, ours, baseline, words, mark):
    comparison = compare(home, "town")
    choice = {"rows": [baseline], "ours": ours, "metrics": ["mrr"]}
    said, table = text_of(comparison, **choice), comparison_table(comparison, **choice)
    own, theirs = (1 / comparison.row(name).runs[0].ranks() for name in (ours, baseline))
    assert words in said
    assert f"by {abs(own.mean() / theirs.mean() - 1):.1%} in MRR ({own.mean():.4f} against {theirs.mean():.4f})" in said
    assert (table.shown().iat[1, 1][-1], "not" in said.split(words)[1].split("\n")[0]) == (mark, False)
    revisit = comparison.split.revisit[comparison.split.targets(TEST)]
    share = (own - theirs)[revisit].sum() / (own - theirs).sum()
    assert f"{own[revisit].mean():.4f} and {theirs[revisit].mean():.4f} on revisits" in said
    noun = "gain" if mark == "*" else "deficit"
    assert re.search(
        rf"{'all' if share >= 0.995 else f'{share:.0%}'} of the overall {noun} of \S+ comes from revisits", said
    )


def test_the_text_states_the_windows_and_claims_nothing_of_an_import_or_of_a_row_left_out(workspace):
    town = workspace.import_checkins(demo_table(people=6, weeks=3), "town")
    run = workspace.train(town, "flashback", epochs=1, **QUICK)
    workspace.train(town, "lstm", epochs=1, **QUICK)
    lists = run.test_predictions().drop(columns="truth_rank")
    workspace.import_predictions(town, lists, "LLM", final=True)
    workspace.import_predictions(town, lists.query("user < 'u04'"), "Partial", missing="skip")
    selection = Selection.of(compare(workspace, town), ["markov", "lstm", "flashback", "LLM"])
    said = section_latex(selection, {})
    assert "MC is given the whole history; LSTM is given at most the last 100 check-ins;" in said
    assert "Flashback is given at most the last 20 check-ins." in said
    assert "All models except LLM rank all POIs" in said
    assert r"Flashback~\cite{yang2020flashback} averages" in said
    assert [words for words in ("Partial", "too few", "still improving", "\0") if words in said] == []
    notes = " ".join(section_notes(selection))
    assert "LSTM and Flashback were still improving at their last epoch" in notes
    assert "does not say how LLM works" in notes
    assert "Partial" not in " ".join(comparison_table(selection.comparisons, rows=["markov", "LLM"]).notes)


@pytest.mark.parametrize("name", [name for name in registry.model_names() if registry.is_built_in(name)])
def test_every_built_in_model_is_described_and_deviates_in_words(name):
    assert DESCRIPTIONS[name].summary
    if paper := registry.model_class(name).paper:
        changed = {key: not value if isinstance(value, bool) else np.pi for key, value in paper.stated.items()}
        clauses = paper.departures(changed)
        assert len(clauses) == len(paper.changes) + len(changed)
        assert [each for each in clauses if re.search(r"hyperparameter|[_={]", each)] == []
