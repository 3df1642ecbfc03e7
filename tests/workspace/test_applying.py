"""A trained model on new check-ins: whose they are, what it has seen, and what it gives away."""

import io
import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from poicore import PoicoreError, Workspace, compare, comparison_table
from poicore.data.dataset import TEST, TRAIN
from poicore.evaluation import publishing
from poicore.evaluation.ablation import ablation_of
from poicore.evaluation.methods import methods_paragraph
from poicore.models import fingerprints, registry
from poicore.models.fingerprints import Fingerprints
from poicore.models.stan import Stan
from poicore.workspace.stored_run import stored_ranks
from poicore.workspace.workspace import workspace_of
from tests.making import contents, scattered, split_of, table_of
from tests.workspace.test_archive import rewritten, with_keys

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


def test_a_fitted_embedding_serves_a_newcomer_far_better_than_the_mean(apply, monkeypatch):
    fitted = apply(people(30, 1))
    monkeypatch.setattr(registry.model_class("hmt-grn"), "new_user_policy", "mean")
    mean = apply(people(30, 1))
    assert fitted.metrics["acc@5"] > max(0.7, mean.metrics["acc@5"] + 0.1)
    assert "the mean of" in " ".join(mean.record.notes)
    monkeypatch.setattr(registry.model_class("hmt-grn"), "new_user_policy", "refuse")
    with pytest.raises(PoicoreError, match="only for the users that it was trained on"):
        apply(people(30, 1))


@pytest.mark.parametrize(
    ("table", "said", "new_users"),
    [
        (pd.concat([TABLE, people(60, 0, 2, start=1000)]), None, 0),
        (pd.concat([TABLE.query("user < 'u0003'"), people(5, 1).query("user >= 'u0003'")]), None, 2),
        (people(60, 0, start=1000), None, 0),
        (people(60, 1, start=1000), None, 60),
        (renumbered(TABLE), None, 60),
        (people(61, 1), True, 1),
        (TABLE, False, 60),
    ],
    ids=["more check-ins", "some of each", "later check-ins", "other people", "renumbered", "said so", "said not"],
)
def test_ids_are_the_same_people_only_if_said_or_borne_out(apply, table, said, new_users):
    applied = apply(table, same_users=said)
    assert (applied.record.new_users, applied.record.seen_targets) == (new_users, 0)
    assert ("as a group" in " ".join(applied.record.notes)) == (
        table["time"].min() > TABLE["time"].max() and not new_users
    )
    assert ("do not show that they are the same" in " ".join(applied.record.notes)) == (new_users > 0 and said is None)


@pytest.mark.parametrize("ids", [lambda table: table, renumbered], ids=["same ids", "renumbered"])
def test_targets_that_training_saw_are_counted_and_marked_everywhere(apply, workspace, source, ids):
    with pytest.warns(UserWarning, match="saw 60 of the 180 test targets in training"):
        applied = apply(ids(TABLE.groupby("user").head(26)))
    was_trained_on = applied.dataset.step[applied.split.targets(TEST)] < 24
    assert applied.record.seen_targets == was_trained_on.sum() == 60
    assert (source[0].split.assignment.part == TRAIN).sum() == 60 * 24
    assert [applied.predict("u0001", step).to_dict()["seen_in_training"] for step in (23, 24)] == [True, False]
    comparison = compare(workspace, applied.split)
    for shown in (repr(comparison), comparison_table(comparison).latex(), methods_paragraph([comparison])):
        assert "not held-out results" in shown
    assert comparison.table()["seen_targets"].tolist() == [0, 0, 0, 60]
    assert "saw 60 test targets" in repr(applied)


def test_with_the_training_data_at_hand_even_a_lone_target_is_recognised(apply, workspace):
    workspace.import_checkins(TABLE, "first")
    with pytest.warns(UserWarning, match="saw 60 of the 60"):
        apply(
            pd.concat(
                [people(60, 0, 3, start=0).assign(time=lambda own: own["time"] - 10**7), TABLE.groupby("user").head(1)]
            ),
            "leave-last",
        )


def test_trying_every_poi_at_every_minute_does_not_give_the_check_ins_back():
    split = split_of(TABLE.assign(time=TABLE["time"] // 60 * 60))
    hashes, own = Fingerprints.of(split), split.dataset.checkins.query("user == 'u0001'")
    known, truth = own.iloc[[4]], own.iloc[5]
    minutes = pd.date_range(known["time"].iat[0], periods=1441, freq="min")[1:]
    guesses = split.dataset.pois.merge(pd.DataFrame({"time": minutes}), how="cross")
    numbers = np.column_stack(
        [np.full(len(guesses), split.dataset.poi[34]), split.dataset.poi_ids.get_indexer(guesses["poi"])]
    )
    times = np.column_stack(
        [np.full(len(guesses), split.dataset.time[34]), guesses["time"].dt.as_unit("us").astype("int64")]
    )
    pairs = SimpleNamespace(
        poi_ids=split.dataset.poi_ids,
        users=split.dataset.users,
        poi=numbers.ravel(),
        time=times.ravel(),
        user=np.ones(times.size, int),
    )
    passing = guesses[np.isin(fingerprints._hashes(pairs, hashes.slots)[1::2], hashes.hashes)]
    assert ((passing["poi"] == truth["poi"]) & (passing["time"] == truth["time"])).sum() == 1
    assert len(passing) > 50


def test_another_citys_ids_are_refused_and_a_moved_place_is_noted(apply, workspace, alone):
    with pytest.raises(PoicoreError, match=r"POI 'p000\d\d' is at 40\.\d+, -7.* and at 35\.\d+, .*another city's"):
        apply(TABLE.assign(lat=TABLE["lat"] - 5))
    with pytest.raises(PoicoreError, match="another city's"):
        alone.predict(history=TABLE.head(5).assign(lat=35.0))
    with pytest.raises(PoicoreError, match="knows none of the POIs"):
        apply(TABLE.assign(poi="x" + TABLE["poi"]))
    assert [workspace.applicable_runs(name) for name in workspace.datasets()] == [{}, {}]
    moved = apply(TABLE.assign(lat=TABLE["lat"] + 0.02 * (TABLE["poi"] == TABLE["poi"][0])))
    assert f"POI {TABLE['poi'][0]!r} is at" in moved.record.notes[-1]
    assert workspace.applicable_runs(moved.dataset) == {alone.id: 1.0}


def test_an_applied_run_stands_apart_from_those_trained_here(apply, workspace, alone, tmp_path):
    applied = apply(people(8, 1))
    workspace.delete_run(alone)
    workspace.export(workspace.train("new 0", "markov", "leave-last"), file := io.BytesIO(), model_only=True)
    with pytest.warns(UserWarning, match="not held-out"):
        workspace.apply(workspace.load(file)[0], "new 0")
    assert workspace.missing_baselines("new 0") == ["popularity", "visit-counts", "markov"]
    comparison, wider = compare(workspace, "new 0"), workspace.evaluate(applied, beam=5)
    assert [row.label for row in comparison.rows][2:] == [
        "markov (trained on new 0, saw 8 test targets there)",
        "markov",
        "HMT-GRN (trained on first)",
    ]
    assert f"poicore apply {alone.id} 'new 0' --protocol chronological" in publishing.commands(comparison)
    assert (wider.record.trained_on.dataset, wider.record.trained_with) == ("first", {"beam": 0})
    assert ablation_of(applied).missing == []
    workspace.export(applied, tmp_path / "whole.poicore")
    (loaded,) = Workspace(tmp_path / "third").load(tmp_path / "whole.poicore")
    assert loaded.predict("u0001").to_dict() == applied.predict("u0001").to_dict()
    workspace.export(applied, file := io.BytesIO(), model_only=True)
    assert workspace.load(file)[0].summary() == alone.summary()


def test_a_test_part_is_all_that_applying_needs(apply, workspace):
    applied = apply(people(4, 1).assign(split="test"), "given")
    assert (applied.record.test_targets, applied.validation_metrics) == (4 * 29, {})
    assert "no baselines" in " ".join(compare(workspace, applied.split).notes)


def test_a_target_with_no_known_history_is_a_miss(apply):
    table = people(3, 1, length=3)
    table.loc[[0, 1], ["poi", "lat"]] = ["elsewhere", 40.0]
    applied = apply(table, "leave-last")
    assert np.isfinite(stored_ranks(applied)).tolist() == [False, True, True]
    with pytest.raises(PoicoreError, match="no history to predict from"):
        applied.predict("u0000")


def test_a_model_alone_holds_no_check_ins_and_says_what_it_holds(source, alone, workspace):
    with zipfile.ZipFile(io.BytesIO(source[1])) as archive:
        manifest = json.loads(archive.read("manifest.json"))
        tables = {
            name.rpartition("/")[2]: pd.read_parquet(archive.open(name))
            for name in archive.namelist()
            if "parquet" in name
        }
    assert (manifest["datasets"], manifest["splits"], workspace.datasets()) == ([], [], [])
    assert "no check-ins" in manifest["notice"]
    assert {name: list(table) for name, table in tables.items()} == {
        "pois.parquet": ["poi", "lat", "lon", "category", "name", "visits"],
        "users.parquet": ["user", "visits"],
        "fingerprints.parquet": ["hash", "slots"],
    }
    for asking in (lambda: alone.predict("u0001"), alone.test_predictions, lambda: workspace.evaluate(alone)):
        with pytest.raises(PoicoreError, match="a model by itself"):
            asking()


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
    "negative visits": ("users.parquet", table_with(lambda users: users.assign(visits=-1))),
    "hashes out of order": ("fingerprints.parquet", table_with(lambda hashes: hashes[::-1])),
    "an endless span": ("vocabulary.json", with_keys(span_hours=1e300)),
    "a path for a name": ("run.json", with_keys(dataset="../outside")),
    "a larger model than the file": ("run.json", with_keys(settings={"dim": 2048})),
    "results that are not there": ("run.json", with_keys(model_only=False)),
    "predictions with no model": ("run.json", with_keys(imported=True)),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_model_file_is_refused_even_with_no_checksums(source, workspace, tmp_path, fault):
    unsealed = rewritten(source[1], "checksums.json", with_keys(sha256=[])).getvalue()
    with pytest.raises(PoicoreError):
        workspace.load(rewritten(unsealed, *BAD_FILES[fault]))
    assert contents(tmp_path) == {}
    assert len(workspace.load(io.BytesIO(unsealed))) == 1


@pytest.mark.parametrize("file", ["pois.parquet", "fingerprints.parquet", "users.safetensors", "source.json"])
def test_damage_to_an_applied_runs_model_is_refused_by_name(apply, workspace, file):
    applied = apply(people(3, 1))
    path = workspace.home / "runs" / applied.id / file
    path.write_bytes(path.read_bytes()[:-9] + b"123456789")
    with pytest.raises(PoicoreError, match=f"damaged.*{file}"):
        workspace.export(applied, io.BytesIO())


class Undeclared(Stan):
    """As a model from another package might be: built from its training visits, and silent on its user tables."""

    per_user_parameters = None

    def __init__(self, settings, catalogue):
        super().__init__(settings, catalogue)
        self.favourite = self.favourite_in(catalogue)
        self.computed = self.pois.weight * 2

    def favourite_in(self, catalogue):
        return catalogue.training_pois[0]

    def score(self, batch):
        return super().score(batch) + (batch.candidates == self.favourite)


class Forgetful(Undeclared):
    def favourite_in(self, catalogue):
        return catalogue.training_pois[0] if catalogue.has_visits else -1


@pytest.mark.parametrize(("kind", "cause"), [("Undeclared", "has_visits"), ("Forgetful", "gives other scores")])
def test_a_model_that_is_built_from_its_visits_keeps_them_and_is_not_shared_without(
    workspace, monkeypatch, kind, cause
):
    point = registry.EntryPoint("own", f"{__name__}:{kind}", "poicore.models")
    monkeypatch.setattr(registry, "entry_points", lambda group: [point])
    run = workspace.train(workspace.import_checkins(people(4, 0), "first"), "own", epochs=1, dim=4)
    applied = workspace.apply(run, workspace.import_checkins(people(3, 0, start=900), "later"))
    assert applied.user_embeddings().shape == (3, 4)
    with pytest.raises(PoicoreError, match=cause):
        workspace.export(run, io.BytesIO(), model_only=True)


def test_a_history_is_read_as_people_type_it(alone, tmp_path):
    history = TABLE.query("user == 'u0001'").tail(4)
    expected = alone.predict(history=history.drop(columns=["user", "utc_offset"])).predictions
    local = pd.to_datetime(history["time"], unit="s", utc=True).dt.tz_convert("America/New_York").dt.tz_localize(None)
    typed = pd.DataFrame({"Venue ID": history["poi"], " Time": local})[::-1]
    typed.loc[-1] = ["nowhere", local.iloc[0]]
    typed.to_csv(tmp_path / "mine.csv", sep=";", index=False, encoding="utf-8-sig")
    found = alone.predict(history=tmp_path / "mine.csv")
    pd.testing.assert_frame_equal(found.predictions, expected)
    assert (found.unknown_visits, found.case.user, found.case.step) == (1, "visitor", 4)
    assert alone.predict("u0001", history=TABLE, step=28).case.truth == TABLE["poi"][58]
    assert not alone.predict("u0001", history=typed, same_user=True).new_user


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
def test_a_bad_history_is_refused_with_its_cause(alone, history, cause):
    with pytest.raises(PoicoreError, match=cause):
        alone.predict(history=history)
