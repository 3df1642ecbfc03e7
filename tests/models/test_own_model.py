"""A researcher's model from one file: leaks, versions, and its insides."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import poicore
from poicore import PoicoreError, compare
from poicore.errors import Leak
from poicore.explain import views
from poicore.figures.case_figure import compose
from poicore.figures.recipe import make_recipe
from poicore.models import registry
from tests.making import TINY_ATTENTION, contents, random_table, script_of

WANTED = "batch.at_targets(states) @"
QUICK = {"epochs": 1, "dim": 8}


@pytest.fixture
def written(tmp_path):
    def write(*changes, more=""):
        code = TINY_ATTENTION
        for old, new in changes:
            assert old in code
            code = code.replace(old, new)
        (tmp_path / "mine.py").write_text(code + more)
        return f"{tmp_path / 'mine.py'}:TinyAttention"

    return write


@pytest.fixture
def made(workspace):
    return workspace.import_checkins(random_table(users=6), "made")


def drawn(runs, **options):
    return compose(runs, make_recipe(runs=[run.id for run in runs], user="u0001", background="pois", **options))


TOLD_THE_TIME = (WANTED, "batch.at_targets(states) * (1 + batch.unpad(batch.target_hours).float().sin()[:, None]) @")
LEAKS = {
    "mask": ((".triu(1)", ".triu(2)"), "later check-ins in its window"),
    "id": ((WANTED, "(batch.at_targets(states) + 0.05 * self.pois(batch.target)) @"), "the target's own POI"),
    "time": (TOLD_THE_TIME, "the target's time"),
    "future": ((WANTED, "(batch.at_targets(states) + batch.visit_counts(True).float() @ self.pois.weight) @"), "POI"),
}


@pytest.mark.parametrize("protocol", ["chronological", "leave-last"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_named_before_any_training_and_nothing_is_stored(workspace, made, written, leak, protocol):
    heard = []
    with pytest.raises(Leak, match=LEAKS[leak][1]):
        workspace.train(made, written(LEAKS[leak][0]), protocol, progress=heard.append, **QUICK)
    assert (workspace.runs(), workspace.jobs(), [each.stage for each in heard]) == ([], [], ["Preparing"])


def test_a_leak_that_opens_only_in_training_is_caught(workspace, made, written):
    gate = ("        self.dropout = ", "        self.gate = nn.Parameter(torch.zeros(()))\n        self.dropout = ")
    with pytest.raises(Leak, match="own POI"):
        leak = (WANTED, "(batch.at_targets(states) + self.gate * self.pois(batch.target)) @")
        workspace.train(made, written(gate, leak), epochs=50, dim=8)


HONEST = {
    "told the time": [TOLD_THE_TIME, ("    title =", "    uses_target_time = True\n    title =")],
    "both ways, one target a pass": [
        ("torch.ones_like(logits, dtype=torch.bool).triu(1)", "(batch.back[:, :1] < 0)[:, None]"),
        ("    title =", "    one_target_a_pass = True\n    title ="),
    ],
    "draws at random": [(WANTED, "nn.functional.dropout(batch.at_targets(states), 0.3) @")],
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_model_is_not_refused(workspace, made, written, kind):
    assert workspace.train(made, written(*HONEST[kind]), **QUICK).record.test_targets


def test_check_names_what_fails_and_what_is_only_lacking(written):
    leaking = poicore.check_model(written(LEAKS["mask"][0]), dim=4)
    assert [each.result for each in leaking.outcomes[:2]] == ["failed", "skipped"]
    with pytest.raises(PoicoreError, match="off by one"):
        leaking.require()
    no_device = ("torch.ones_like(logits, dtype=torch.bool)", "torch.ones(logits.shape, dtype=torch.bool)")
    report = poicore.check_model(written(no_device, ("(batch)[0])", "(batch)[0, :, 1:])")), dim=4)
    assert [each.result for each in report.outcomes] == [*["passed"] * 4, "limited", "passed", "passed", "failed"]
    assert "mine.py, line" in report.outcomes[4].cause


def test_versions_stand_in_their_own_rows_and_an_edit_cannot_pass_for_an_old_run(workspace, made, written):
    first = workspace.train(made, written(), **QUICK)
    then = first.predict("u0001", 5).to_dict()
    workspace.train(made, written(("# The state", "# Here, the state"), more="\nUNUSED = 1\n"), seed=1, **QUICK)
    edited = workspace.train(made, written(("math.sqrt(self.config.dim)", "2")), seed=2, **QUICK)
    workspace.train(made, written(), label="Ours", **QUICK)
    comparison = compare(workspace, made)
    assert [(row.label, len(row.runs)) for row in comparison.rows[3:]] == [
        (f"Tiny attention (code {first.record.code})", 2),
        (f"Tiny attention (code {edited.record.code})", 1),
        ("Ours", 1),
    ]
    assert "--model mine.py:TinyAttention --seed 0 --label Ours" in script_of(comparison)
    registry._brought.clear()
    poicore.use_model(written(("(batch)[0])", "(batch)[0, :1])")))
    assert first.predict("u0001", 5).to_dict() == then
    with pytest.raises(PoicoreError, match="has been edited"):
        edited.predict("u0001", 5)


def test_a_class_with_no_file_trains_and_its_helpers_count_as_its_code(workspace, made):
    def from_a_cell(scale):
        cell = {"__name__": "__main__"}
        exec(f"{TINY_ATTENTION.replace('math.sqrt(self.config.dim)', 'scale()')}\ndef scale(): return {scale}", cell)
        return cell["TinyAttention"]

    first, same, other = (workspace.train(made, from_a_cell(scale), **QUICK) for scale in (2, 2, 3))
    assert first.record.code == same.record.code != other.record.code
    assert first.predict("u0001", 5).predictions.equals(same.predict("u0001", 5).predictions)
    with pytest.raises(PoicoreError, match="another process"):
        workspace.queue(made, ["TinyAttention"])


def test_without_its_code_a_run_shows_its_test_cases_and_imports_nothing(
    workspace, made, written, tmp_path, monkeypatch
):
    run = workspace.train(made, written(), **QUICK)
    then = run.predict("u0001").predictions
    workspace.export(run, file := io.BytesIO())
    assert str(tmp_path).encode() not in zipfile.ZipFile(file).read(f"runs/{run.id}/run.json")
    registry._brought.clear()
    monkeypatch.chdir(tmp_path)
    written(more="\nopen('imported', 'w')\n")
    (loaded,) = poicore.Workspace(tmp_path / "other").load(file)
    assert loaded.predict("u0001").predictions["poi"].tolist() == then["poi"].tolist()
    assert "needs the code of the model TinyAttention" in drawn([loaded]).figure.notes[0]
    with pytest.raises(PoicoreError, match=r"use_model.*mine\.py:TinyAttention"):
        loaded.predict("u0001", 5)
    assert tmp_path / "imported" not in contents(tmp_path)


def test_the_weights_shown_are_those_behind_the_scores(workspace, made, written):
    run = workspace.train(made, written(), **QUICK)
    found, table = run.explain("u0001"), run.poi_embeddings()
    state = found.weights.mean(axis=0) @ table.loc[run.predict("u0001").case.history["poi"]].to_numpy()
    assert table.loc[found.candidates].to_numpy() @ state == pytest.approx(found.scores, abs=1e-5)
    figure = drawn([run, workspace.train(made, "markov")], panels="views")
    assert figure.plotted["panels"]["(a)"]["weights"] == pytest.approx(found.weights)
    assert figure.figure.notes == ["markov has no panel of its own here. This model provides no explanation."]
    json.dumps(found.to_dict())


OWN_KIND = """

import dataclasses

@dataclasses.dataclass(frozen=True, kw_only=True)
class Spread(poicore.Explanation):
    kind = "spread"
    entropy: float

def panel(axes, found, case, visits):
    axes.set_title(f"Over {len(visits)} visits")

view = poicore.ExplanationView(Spread, "spread", "its spread", lambda own, _: f"Entropy {own.entropy}", panel=panel)
poicore.register_view(view)
TinyAttention.explanation_class, TinyAttention.explain = Spread, lambda *_: Spread(entropy=1.5)
"""


def test_embeddings_and_a_kind_of_ones_own_get_a_sentence_and_a_panel(workspace, made, written):
    space = (
        "VisitWeights(matrix=self.attention(batch)[0])",
        "Embeddings(pois=self.pois.weight, case=self.pois.weight[3])",
    )
    embedded = workspace.train(made, written(space, ("= poicore.VisitWeights", "= poicore.Embeddings")), **QUICK)
    own = workspace.train(made, written(more=OWN_KIND), **QUICK)
    case, figure = own.predict("u0001").case, drawn([embedded, own], panels="views")
    assert "#p00003, with a cosine similarity of 1.00" in views.finding(embedded.explain("u0001"), case)
    assert views.finding(own.explain("u0001"), case) == "Entropy 1.5"
    plotted = figure.plotted["panels"]["(a)"]
    assert plotted["marks"]["This case"] == pytest.approx(plotted["points"][3], abs=1e-5)
    assert f"Over {case.step} visits" in [
        axes.get_title(axes_side) for axes in figure.figure.axes for axes_side in ("left", "center")
    ]


def test_the_catalogue_has_the_training_visits_with_users_times_and_trajectories(workspace, made, tmp_path):
    visits = workspace.trainer(made, "markov").model.catalogue.training_visits
    workspace.export_split(made, tmp_path)
    exported = pd.read_csv(tmp_path / "train.csv", parse_dates=["time"])
    assert visits[["user", "poi"]].to_numpy().tolist() == exported[["user_index", "poi_index"]].to_numpy().tolist()
    assert visits["hours"].tolist() == pytest.approx((exported["time"].map(pd.Timestamp.timestamp) / 3600).tolist())
    starts = (np.diff(visits["user"]) != 0) | (np.diff(visits["hours"]) > 24)
    for table in (visits, exported):
        assert (np.diff(table["trajectory"]) != 0).tolist() == starts.tolist()
    assert exported["category"].str.startswith("c").all()
