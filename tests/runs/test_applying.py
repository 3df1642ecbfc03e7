"""A trained model on new check-ins: whose they are, what it has seen, and what it gives away."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import poicore
from poicore import PoicoreError, Workspace, compare, comparison_table
from poicore.data.dataset import TEST
from poicore.evaluation.ablation import ablation_of
from poicore.figures.recipe import make_recipe, visitor_options
from poicore.models import registry
from poicore.models.layout import RowTable, layout_of
from poicore.runs.transfer import apply_request
from poicore.workspace import workspace_of
from tests.exchange.test_archive import rewritten, with_keys
from tests.job_states import job_in_state
from tests.making import contents, scattered, script_of, table_of, text_of

PLACES = scattered(40, spread=0.1)


def people(count, seed, length=30, start=0):
    """Each goes round three favourite places at random. Who likes what depends on the seed alone."""
    rng, later = np.random.default_rng(seed), np.random.default_rng([seed, start])
    histories = [later.choice(rng.choice(40, 3, replace=False), length) for _ in range(count)]
    return table_of(histories, PLACES, [start + np.cumsum(later.uniform(1, 20, length)) for _ in histories])


TABLE = people(60, 0)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    here = Workspace(tmp_path_factory.mktemp("source"))
    settings = {"epochs": 6, "dim": 16, "window": 1, "precisions": "", "dropout": 0, "beam": 0}
    run = here.train(here.import_checkins(TABLE, "first"), "hmt-grn", **settings)
    here.export(run, file := io.BytesIO(), model_only=True)
    return run, file.getvalue()


@pytest.fixture
def alone(source, workspace):
    return workspace.load(io.BytesIO(source[1]))[0]


@pytest.fixture
def apply(alone, workspace):
    return lambda table, *protocol, **options: workspace.apply(
        alone, workspace.import_checkins(table, f"new {len(workspace.datasets())}"), *protocol, **options
    )


def renumbered(table):
    ids = table["user"].unique()
    return table.assign(user=table["user"].map(dict(zip(ids, np.roll(ids, 1), strict=True))))


def test_fitted_rows_serve_new_users_far_better_than_the_mean(apply, workspace, monkeypatch):
    fitted, unfitted = apply(people(30, 1)), apply(people(30, 1), fit="none")
    assert fitted.metrics["acc@5"] > max(0.7, unfitted.metrics["acc@5"] + 0.1)
    comparison = compare(workspace, fitted.split)
    labels = ["HMT-GRN (trained on first, embeddings fitted)", "HMT-GRN (trained on first, not fitted)"]
    assert [row.label for row in comparison.rows][3:] == labels
    for words in ("with all other parameters frozen", "no training on the target dataset", "All models rank all POIs"):
        assert words in text_of([comparison])
    monkeypatch.setattr(registry.model_class("hmt-grn"), "new_user_policy", "mean")
    assert len(apply(people(30, 1)).user_embeddings().drop_duplicates()) == 1
    monkeypatch.setattr(registry.model_class("hmt-grn"), "new_user_policy", "refuse")
    with pytest.raises(PoicoreError, match="only for the users that it was trained on"):
        apply(people(30, 1))


def test_a_fit_that_does_not_help_on_validation_is_not_kept(workspace, apply, monkeypatch):
    unfitted = apply(people(8, 1), fit="none")
    monkeypatch.setattr("poicore.Trainer.validation_metrics", lambda trainer: {"mrr": 1.0})
    fitted = apply(people(8, 1), fit="all")
    assert (fitted.metrics, fitted.record.training.best_epoch) == (unfitted.metrics, 0)
    assert "the unfitted model was kept" in " ".join(fitted.record.notes)


@pytest.fixture
def whole(source, workspace):
    workspace_of(source[0]).export(source[0], file := io.BytesIO())
    return workspace.load(file)[0]


@pytest.mark.parametrize(
    ("table", "said", "new_users"),
    [(TABLE, None, 0), (TABLE, False, 60), (people(60, 0, start=1000), None, 60), (people(61, 0, start=1000), True, 1)],
    ids=["same dataset", "said not", "later check-ins", "said so"],
)
def test_ids_are_the_same_people_only_in_the_same_dataset_or_if_said(workspace, whole, table, said, new_users):
    applied = workspace.apply(whole, workspace.import_checkins(table, "new"), "leave-last", fit="none", same_users=said)
    assert (applied.summary()["new_users"], applied.record.seen_targets) == (new_users, 0)
    assert applied.user_embeddings().loc["u0007"].equals(whole.user_embeddings().loc["u0007"]) == (new_users < 60)


@pytest.mark.parametrize("ids", [lambda table: table, renumbered], ids=["same ids", "renumbered"])
def test_targets_that_training_saw_are_left_out_everywhere(workspace, whole, ids):
    applied = workspace.apply(whole, workspace.import_checkins(ids(TABLE.groupby("user").head(26)), "new"))
    is_unseen = applied.dataset.step[applied.split.targets(TEST)] >= 24
    assert (applied.record.seen_targets, applied.record.validation_targets) == (60, 0)
    assert applied.metrics["mrr"] == pytest.approx(np.mean(1 / applied.ranks()[is_unseen]))
    assert [applied.predict("u0001", step).to_dict()["seen_in_training"] for step in (23, 24)] == [True, False]
    comparison = compare(workspace, applied.split)
    markov = comparison.row("markov")
    assert markov.metrics["mrr"] == pytest.approx(np.mean(1 / markov.runs[0].ranks()[is_unseen]))
    assert "only the 120 of the" in comparison_table(comparison).caption
    assert poicore.find_cases(applied, "all-wrong").total == 120
    assert workspace.evaluate(applied, selectivity=False).metrics == applied.metrics
    back = workspace.import_predictions("new", applied.test_predictions(), "back", missing="skip")
    assert back.metrics == applied.metrics


def test_without_the_source_dataset_its_id_and_its_period_decide(apply, workspace, alone):
    # The same dataset, under a protocol that tests some of the source's training check-ins.
    same = apply(TABLE, poicore.Protocol(min_poi=50), fit="none")
    assert same.record.seen_targets == (same.dataset.step[same.split.targets(TEST)] < 24).sum() > 0
    workspace.delete_dataset("new 0")
    overlapping = pd.concat([TABLE.groupby("user").head(20), people(30, 0, start=1000)])
    applied = apply(overlapping, "leave-last", fit="none", same_users=True)
    assert (applied.record.seen_targets, applied.record.test_targets) == (30, 60)
    assert "within its training period is taken as seen" in applied.record.notes[-1]
    strangers = apply(overlapping, "leave-last", fit="none")
    assert (strangers.record.seen_targets, "was not checked" in strangers.record.notes[-1]) == (0, True)
    with pytest.raises(PoicoreError, match="nothing is left to test it on"):
        apply(TABLE.groupby("user").head(20), same_users=True)


def test_what_a_model_was_fine_tuned_on_counts_as_seen_too(apply, workspace):
    table = people(8, 1, start=1000)
    workspace.export(apply(table, fit="all"), file := io.BytesIO(), model_only=True)
    (there := Workspace(workspace.home / "there")).import_checkins(table, "copy")
    (tuned,) = there.load(file)
    assert tuned.record.full_title == "HMT-GRN (trained on first and new 0)"
    again = there.apply(tuned, there.import_checkins(table.groupby("user").head(26), "early"), fit="none")
    assert (again.record.seen_targets, again.record.full_title) == (
        8,
        "HMT-GRN (trained on first and new 0, not fitted)",
    )


def test_a_poi_matches_if_its_id_and_its_position_agree(apply, workspace, alone):
    known = alone.poi_embeddings()
    moved = apply(TABLE.assign(lat=TABLE["lat"] + 0.02 * (TABLE["poi"] == known.index[0])), fit="none")
    kept = (moved.poi_embeddings().loc[known.index] == known).all(axis=1)
    assert kept.tolist() == [False] + [True] * (len(known) - 1)
    assert workspace.applicable_runs(moved.dataset) == {alone.id: TABLE["poi"].isin(known.index[1:]).mean()}


def test_an_applied_run_stands_apart_from_those_trained_here_and_travels(apply, workspace, alone, tmp_path):
    applied = apply(people(8, 1))
    workspace.delete_run(alone)
    comparison, wider = compare(workspace, "new 0"), workspace.evaluate(applied, beam=5)
    assert f"poicore apply {alone.id} 'new 0' --protocol chronological --fit embeddings" in script_of(comparison)
    assert (wider.record.full_title, wider.record.trained_with) == (applied.record.full_title, {"beam": 0})
    assert ablation_of(applied).missing == []
    workspace.export(applied, tmp_path / "whole.poicore")
    (loaded,) = Workspace(tmp_path / "third").load(tmp_path / "whole.poicore")
    assert loaded.predict("u0001").to_dict() == applied.predict("u0001").to_dict()
    assert workspace.import_predictions("new 0", applied.test_predictions(), "back").metrics == applied.metrics


def test_applying_that_format_2_left_unfinished_takes_the_default_fit(workspace, alone):
    split = workspace.split(workspace.import_checkins(people(8, 1), "new"))
    job = job_in_state(workspace.store, apply_request(alone, split, "all", None, "cpu"), "interrupted")
    record = json.loads((job.folder / "job.json").read_text())
    del record["kind"]
    record |= {"trained_on": record.pop("origin")["sources"][0], "built_in": True}
    (job.folder / "job.json").write_text(json.dumps(record))
    assert workspace.resume(job.id).record.applied.fit == "embeddings"


def test_a_note_on_one_seed_does_not_pass_for_the_rows(workspace, whole):
    lists = whole.test_predictions()
    workspace.import_predictions("first", lists.query("user != 'u0001'"), "LLM", seed=0, missing="miss")
    workspace.import_predictions("first", lists, "LLM", seed=1)
    assert compare(workspace, "first").notes[-1].startswith("LLM with seed 0: 3 of 180 test targets are missing")


def test_a_test_set_is_all_that_applying_needs(apply, workspace):
    applied = apply(people(4, 1).assign(split="test"), "given")
    assert (applied.record.test_targets, applied.validation_metrics, applied.record.applied.fit) == (4 * 29, {}, "none")
    assert "no baselines" in " ".join(compare(workspace, applied.split).notes)
    assert applied.predict("u0001").rank


def test_a_model_alone_holds_no_check_ins_and_says_what_it_holds(source, alone, workspace):
    with zipfile.ZipFile(io.BytesIO(source[1])) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    assert (manifest["datasets"], manifest["splits"], workspace.datasets()) == ([], [], [])
    assert "no check-ins, users or transitions" in manifest["notice"]
    visitors = TABLE.groupby("user").head(24).groupby("poi")["user"].nunique()
    assert alone.poi_embeddings().index.tolist() == visitors.index[visitors >= 5].tolist() != visitors.index.tolist()
    for asking in (lambda: alone.predict("u0001"), alone.test_predictions, lambda: workspace.evaluate(alone)):
        with pytest.raises(PoicoreError, match="a model by itself"):
            asking()
    workspace.export(alone, again := io.BytesIO())
    assert Workspace(workspace.home / "next").load(again)[0].poi_embeddings().equals(alone.poi_embeddings())


def test_a_model_of_too_few_users_keeps_no_poi_and_no_mean_of_theirs_and_still_predicts(workspace, tmp_path):
    run = workspace.train(workspace.import_checkins(people(2, 0), "two"), "stan", epochs=1, dim=4)
    workspace.export(run, file := io.BytesIO(), model_only=True)
    (alone,) = Workspace(tmp_path / "there").load(file)
    assert (len(alone.poi_embeddings()), b"users.weight mean" in file.getvalue()) == (0, False)
    assert set(alone.predict(history=people(1, 5)).predictions["poi"]) == set(people(1, 5)["poi"])


def test_the_whole_run_and_the_model_alone_load_in_either_order(source, alone, workspace):
    run, whole = source[0], io.BytesIO()
    workspace.import_checkins(TABLE, "mine")
    workspace.delete_dataset("mine")
    assert workspace.run(alone.id).record.model_only
    workspace_of(run).export(run, whole)
    assert workspace.load(whole)[0].summary() == run.summary()
    before = contents(workspace.home)
    assert workspace.load(io.BytesIO(source[1]))[0].predict("u0001").to_dict() == run.predict("u0001").to_dict()
    assert contents(workspace.home) == before


def table_with(change):
    return lambda data: change(pd.read_parquet(io.BytesIO(data))).to_parquet(index=False)


BAD_FILES = {
    "fewer POIs than weights": ("pois.parquet", table_with(lambda pois: pois[:-1])),
    "a POI twice": ("pois.parquet", table_with(lambda pois: pois.assign(poi="p"))),
    "a POI off the globe": ("pois.parquet", table_with(lambda pois: pois.assign(lat=400.0))),
    "numbers for names": ("pois.parquet", table_with(lambda pois: pois.assign(name=1))),
    "negative visits": ("pois.parquet", table_with(lambda pois: pois.assign(visits=-1))),
    "a list for the rows' names": ("rows.json", with_keys(rows=None)),
    "an endless span": ("vocabulary.json", with_keys(span_hours=1e300)),
    "a path for a name": ("run.json", with_keys(dataset="../outside")),
    "a larger model than the file": ("run.json", with_keys(settings={"dim": 2048})),
    "results that are not there": ("run.json", with_keys(model_only=False)),
    "predictions with no model": ("run.json", with_keys(origin={"kind": "imported"})),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_model_file_is_refused_even_with_no_checksums(source, workspace, tmp_path, fault):
    unsealed = rewritten(source[1], "checksums.json", with_keys(sha256=[])).getvalue()
    with pytest.raises(PoicoreError):
        workspace.load(rewritten(unsealed, *BAD_FILES[fault]))
    assert contents(tmp_path) == {}
    assert len(workspace.load(io.BytesIO(unsealed))) == 1


@pytest.mark.parametrize("file", ["pois.parquet", "weights.safetensors", "users.safetensors"])
def test_damage_to_an_applied_runs_model_is_refused_by_name(apply, workspace, file):
    applied = apply(people(3, 1))
    path = workspace.home / "runs" / applied.id / file
    path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    with pytest.raises(PoicoreError, match=f"damaged.*{file}"):
        workspace.export(applied, io.BytesIO())


class Silent(poicore.Model):
    """A plug-in that says nothing of its tables, and has them in every usual form."""

    def __init__(self, config, catalogue):
        super().__init__(config, catalogue)
        codes, names = catalogue.categories
        self.padded, self.users = nn.Embedding(catalogue.pois + 2, 4), nn.Embedding(catalogue.users + 1, 4)
        self.kinds, self.head = nn.Embedding(len(names), 4), nn.Linear(4, catalogue.pois)
        self.columns = nn.Parameter(torch.randn(4, catalogue.pois))
        self.pairs = nn.Parameter(torch.zeros(catalogue.users, catalogue.pois))
        self.kind_of, self.projection = nn.Buffer(torch.tensor(codes)), nn.Buffer(torch.randn(4, 4))
        self.busiest = nn.Buffer(torch.tensor(np.bincount(catalogue.training_pois).argmax()))

    def score(self, batch):
        last, user = batch.at_targets(batch.poi), batch.target_user
        state = (self.padded(last + 1) + self.users(user) + self.kinds(self.kind_of[last])) @ self.projection
        scores = self.head(state) + state @ self.columns + self.pairs[user]
        return scores[:, batch.candidates] + (batch.candidates == self.busiest)


def test_a_plug_in_is_shared_and_applied_with_no_code_of_its_own(workspace, tmp_path):
    run = workspace.train(workspace.import_checkins(TABLE, "first"), Silent, epochs=1)
    source = run.trained_model
    layout = layout_of(source)
    assert (layout.derived, layout.unkeyed) == ({"kind_of", "busiest"}, {"pairs"})
    assert layout.tables == {
        "padded.weight": RowTable("poi", 0, 1, 1),
        "users.weight": RowTable("user", 0, 0, 1),
        "kinds.weight": RowTable("category"),
        "head.weight": RowTable("poi"),
        "head.bias": RowTable("poi"),
        "columns": RowTable("poi", 1),
    }
    with pytest.raises(PoicoreError, match="cannot predict for a visitor: pairs"):
        run.predict(history=TABLE.head(3))
    with pytest.warns(UserWarning, match="without the weights in pairs"):
        workspace.export(run, file := io.BytesIO(), model_only=True)
    assert not any(word in file.getvalue() for word in (b"visits.parquet", b'"pairs"', b"busiest"))
    (alone,) = (there := Workspace(tmp_path / "there")).load(file)
    applied = there.apply(alone, there.import_checkins(people(9, 1), "others"))
    model, poi = applied.trained_model, alone.poi_embeddings().index.intersection(applied.dataset.poi_ids)[-1]
    here, then = (each.dataset.poi_number(poi) for each in (applied, run))
    assert here != then
    assert model.padded.weight[here + 1].equal(source.padded.weight[then + 1])
    assert model.columns[:, here].equal(source.columns[:, then])
    assert model.projection.equal(source.projection)
    assert model.busiest == applied.split.popularity.argmax()
    assert "The rows of pairs cannot be matched" in " ".join(applied.record.notes)


class Hoarding(Silent):
    """It keeps check-ins and coordinates in every way that has a fixed shape, and learns in two kinds of buffer."""

    def __init__(self, config, catalogue):
        super().__init__(config, catalogue)
        places, visits = torch.tensor(np.c_[catalogue.lat, catalogue.lon]).float(), catalogue.training_visits
        self.anchors = nn.Buffer(places[torch.randint(catalogue.pois, (16,))])
        self.walks = nn.Buffer(torch.tensor(visits[["user", "poi"]].to_numpy())[torch.randint(len(visits), (99,))])
        self.frozen, self.learned = nn.Parameter(places[:8], requires_grad=False), nn.Parameter(places[:8].clone())
        self.coordinates = nn.Embedding.from_pretrained(places)
        self.of_one_kind = nn.Buffer(torch.tensor(catalogue.lat[catalogue.category_names == "c1"].sum()))
        self.norm, self.memory = nn.BatchNorm1d(1), nn.Buffer(torch.zeros(catalogue.users))

    def loss(self, batch, epoch):
        self.memory[batch.target_user] += 1
        return super().loss(batch, epoch) + self.norm(batch.target.float().repeat(2)[:, None]).sum() * 0


def test_what_a_plug_in_takes_from_the_data_is_never_shared_and_is_made_anew(workspace, tmp_path):
    run = workspace.train(workspace.import_checkins(TABLE, "first"), Hoarding, epochs=1)
    assert workspace.apply(run, run.split).trained_model.memory.equal(run.trained_model.memory)
    with pytest.warns(UserWarning, match="without the weights in learned and pairs"):
        workspace.export(run, file := io.BytesIO(), model_only=True)
    (alone,) = (there := Workspace(tmp_path / "there")).load(file)
    private = {"anchors", "walks", "frozen", "learned", "coordinates.weight", "of_one_kind", "memory"}
    assert private & alone.fitted.portable.tensors.keys() == set()
    abroad = people(9, 1).eval("lat = lat + 10")
    model = there.apply(alone, there.import_checkins(abroad, "abroad")).trained_model
    assert min(each[:, 0].min() for each in (model.anchors, model.frozen, model.coordinates.weight)) > 50
    assert model.norm.running_mean.equal(run.trained_model.norm.running_mean)


def test_rows_that_were_never_fitted_do_not_pass_for_trained(apply, workspace, alone):
    unfitted = apply(people(8, 1), fit="none")
    again, directly = (workspace.apply(each, "new 0") for each in (unfitted, alone))
    assert (again.metrics, again.summary()["new_users"]) == (directly.metrics, 8)
    workspace.export(unfitted, file := io.BytesIO(), model_only=True)
    assert workspace.load(file)[0].id == alone.id
    workspace.delete_run(alone)
    with pytest.raises(PoicoreError, match=f"needs its source, run {alone.id}"):
        workspace.apply(unfitted, "new 0")


def test_models_trained_under_different_protocols_are_labelled_so(workspace):
    first, second = (workspace.import_checkins(people(6, seed), f"data {seed}") for seed in (0, 1))
    for protocol in ("chronological", "leave-last"):
        workspace.apply(workspace.train(first, "fpmc", protocol, epochs=1, dim=4), second, fit="none")
    assert [row.label for row in compare(workspace, second).rows[3:]] == [
        f"FPMC (trained on data 0, not fitted, source under {protocol})" for protocol in ("chronological", "leave-last")
    ]


def test_a_visitors_own_pois_survive_a_recipe_and_rows_may_mix_both_kinds(alone):
    known = alone.poi_embeddings().index[0]
    places = {"poi": [known, "my home", "nowhere"], "lat": [None, 40.7, None], "lon": [None, -73.9, None]}
    history = pd.DataFrame(places | {"category": ["", "Home", ""], "time": [f"2024-06-03 1{n}:00" for n in range(3)]})
    found = alone.predict(history=history, k=99)
    assert (found.case.history["poi"].tolist(), found.unknown_visits) == ([known, "my home"], 1)
    again = make_recipe(runs=[alone.id], **visitor_options([alone], history, None)).case_of([alone])
    pd.testing.assert_frame_equal(again.history, found.case.history)


def test_a_history_is_read_as_people_type_it(whole, tmp_path):
    history = TABLE.query("user == 'u0001'").tail(4)
    expected = whole.predict(history=history.drop(columns=["user", "utc_offset"])).predictions
    local = pd.to_datetime(history["time"], unit="s", utc=True).dt.tz_convert("America/New_York").dt.tz_localize(None)
    typed = pd.DataFrame({"Venue ID": history["poi"], " Time": local})[::-1]
    typed.loc[-1] = ["nowhere", local.iloc[0]]
    typed.to_csv(tmp_path / "mine.csv", sep=";", index=False, encoding="utf-8-sig")
    found = whole.predict(history=tmp_path / "mine.csv")
    pd.testing.assert_frame_equal(found.predictions, expected)
    assert (found.unknown_visits, found.case.user, found.case.step) == (1, "visitor", 4)
    assert whole.predict("u0001", history=TABLE, step=28).case.truth == TABLE["poi"][58]
    assert not whole.predict("u0001", history=typed, same_user=True).new_user


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (TABLE, "several users.*pass user="),
        (TABLE.head(3).drop(columns="time"), "no column for time"),
        (TABLE.head(0), "no check-ins"),
        (TABLE.head(3).assign(user=["u1", "", ""]), "has no user. Fill it in"),
        ([("p00001", "2024-01-01 10:00")], "not a list"),
        (pd.DataFrame({"poi": ["x"], "time": "2024-01-01 10:00"}), "knows none of the history's POIs"),
        (pd.DataFrame({"poi": TABLE["poi"][:2], "time": ["2024-01-01 10:00", "soon"]}), "unreadable time.*soon"),
        (pd.DataFrame({"poi": TABLE["poi"][:1], "time": "soon"}), "unreadable time.*written as 2012-04-03 18:00.$"),
        (pd.DataFrame({"poi": TABLE["poi"][:1], "time": "3/4/2024 10:00"}), "written as 2012-04-03 18:00.$"),
    ],
    ids=[
        "several users",
        "no times",
        "empty",
        "merged cells",
        "a list",
        "unknown",
        "one bad time",
        "no good time",
        "ambiguous",
    ],
)
def test_a_bad_history_is_refused_with_its_cause(source, history, cause):
    with pytest.raises(PoicoreError, match=cause):
        source[0].predict(history=history)
