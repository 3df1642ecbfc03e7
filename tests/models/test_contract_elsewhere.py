"""What every model must do with check-ins that it was not trained on."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from poicore import PoicoreError, Protocol, Workspace
from poicore.models.layout import layout_of
from poicore.models.registry import LEARNED_BASELINES, UNTRAINED_BASELINES
from poicore.workspace import workspace_of
from tests.making import LEARNED, VARIANTS, random_table, scattered, table_of

SMALL = {"epochs": 1, "dim": 8, "window": 20, "weight_decay": 0.1, "fewest_steps": 4}
FORMS = [(name, SMALL) for name in (*LEARNED, *LEARNED_BASELINES)] + [(name, {}) for name in UNTRAINED_BASELINES]
# These have the same tables of users and POIs as the published forms.
SIMILAR_FORMS = [*((name, SMALL) for name in VARIANTS), ("stan", SMALL | {"causal": False})]
PLACES = scattered(30)
PLACES.loc[12:17, "category"] = "secret"
# Everyone goes to the first twelve POIs, and each to one more of their own.
KNOWN = table_of([np.random.default_rng(user).permutation([*range(12), 12 + user] * 3) for user in range(6)], PLACES)
PUBLIC = [f"p{number:05}" for number in range(12)]
# Other people under the same ids. They never go to the first four POIs, and do go to others that are new.
OTHERS = random_table(users=3, length=60, pois=30, seed=1, places=PLACES).query("poi >= 'p00004'")
ABROAD = OTHERS.assign(lat=OTHERS["lat"] + 10).drop(columns="category")


@pytest.fixture(
    scope="module", params=FORMS + [pytest.param(form, marks=pytest.mark.long) for form in SIMILAR_FORMS], ids=str
)
def met(request, tmp_path_factory):
    """A run, its model alone in another workspace, that applied to other people, and the model's file."""
    name, settings = request.param
    here, there = (Workspace(tmp_path_factory.mktemp("home")) for _ in range(2))
    run = here.train(here.import_checkins(KNOWN, "known"), name, device="cpu", **settings)
    here.export(run, file := io.BytesIO(), model_only=True)
    (alone,) = there.load(file)
    return there, run, alone, there.apply(alone, there.import_checkins(OTHERS, "others")), file


def test_on_its_own_split_it_gives_its_own_ranks(met):
    run = met[1]
    again = workspace_of(run).apply(run, run.split)
    assert again.ranks().tolist() == run.ranks().tolist()
    assert (again.metrics, again.validation_metrics) == (run.metrics, run.validation_metrics)
    assert [again.summary()[key] for key in ("new_users", "new_pois", "coverage", "seen_targets")] == [0, 0, 1, 0]


def test_it_ranks_the_other_datasets_pois_as_its_cases_do(met):
    applied = met[3]
    new = len(set(OTHERS["poi"]) - set(PUBLIC))
    assert [applied.summary()[key] for key in ("new_users", "new_pois", "coverage")] == [3, new, 1]
    listed = applied.test_predictions().query("rank == 1")
    for user, step, poi, rank in listed[["user", "step", "poi", "truth_rank"]].to_numpy()[::3]:
        prediction = applied.predict(user, step, k=99)
        assert (prediction.rank, prediction.predictions["poi"][0], prediction.new_user) == (rank, poi, True)
        assert set(prediction.predictions["poi"]) == set(OTHERS["poi"])


def test_in_another_city_equal_ids_are_other_pois_and_applying_repeats(met):
    there, _, alone, *_ = met
    first, second = (there.apply(alone, there.import_checkins(ABROAD, name), fit="none") for name in ("a", "b"))
    assert (first.summary()["new_pois"], first.record.training.epochs) == (ABROAD["poi"].nunique(), 0)
    assert first.test_predictions().equals(second.test_predictions())
    assert not first.record.explanation or first.explain("u0001").rank == first.predict("u0001").rank


def test_the_default_fit_moves_only_new_rows_and_reads_only_the_training_set(met):
    there, run, alone, *_ = met
    # With no validation set, the fit is always kept.
    parts = np.where(OTHERS.groupby("user").cumcount(ascending=False) < 5, "test", "train")
    changed = OTHERS.assign(split=parts, time=OTHERS["time"] + 7200 * (parts == "test"))
    splits = [
        there.split(there.import_checkins(table, name), "given").without_validation_targets(np.ones(len(table), bool))
        for name, table in {"parts": OTHERS.assign(split=parts), "changed": changed}.items()
    ]
    fitted, again, tuned = (
        there.apply(alone, split, fit=fit).trained_model
        for split, fit in zip([*splits, splits[0]], ("embeddings", "embeddings", "all"), strict=True)
    )
    source, layout = dict(run.trained_model.named_parameters()), layout_of(fitted)
    shared = source.keys() - layout.tables.keys() - layout.unkeyed
    assert all(fitted.get_parameter(name).equal(source[name]) for name in shared)
    assert all(again.get_parameter(name).equal(fitted.get_parameter(name)) for name in source)
    assert not shared or not all(tuned.get_parameter(name).equal(source[name]) for name in shared)
    for name in (name for name, table in layout.tables.items() if table.kind == "poi"):
        assert fitted.get_parameter(name)[:8].equal(source[name][4:12])
    for name in layout.per_user:
        assert len(fitted.get_parameter(name).unique(dim=0)) == 3


def test_the_model_alone_holds_nothing_of_a_user_or_a_rarely_visited_poi(met):
    _, run, alone, _, file = met
    with zipfile.ZipFile(file) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    records = {"manifest.json", "run.json", "vocabulary.json", "rows.json", "checksums.json"}
    assert files.keys() == records | {"weights.safetensors", "pois.parquet", "users.parquet"}
    assert pd.read_parquet(io.BytesIO(files["pois.parquet"]))["poi"].tolist() == PUBLIC
    assert pd.read_parquet(io.BytesIO(files["users.parquet"])).empty
    assert not any(word in files[name] for name in records for word in (b"u000", b"p0001", b"secret"))
    model, stored = run.trained_model, safetensors.numpy.load(files["weights.safetensors"])
    rows = json.loads(files["rows.json"])["rows"]
    assert not stored.keys() & dict(model.named_buffers()).keys()
    for name, table in layout_of(model).tables.items():
        own = {"user": 0, "poi": 12}.get(table.kind)
        assert len(stored[name]) == (len(rows[name]) if own is None else own)
    for name, cells in model.cells().items():
        assert rows[name] == sorted(set(cells[:12]))
    if list(model.parameters()):
        assert alone.poi_embeddings().equals(run.poi_embeddings().loc[PUBLIC])
    with pytest.raises(PoicoreError, match="without its users"):
        alone.predict("u0001", history=KNOWN, same_user=True)


@pytest.mark.parametrize("which", [1, 2, 3], ids=["whole", "alone", "applied"])
def test_a_visitor_brings_pois_of_their_own(met, which):
    run, history = met[which], ABROAD.query("user == 'u0001'").assign(poi=lambda own: "new " + own["poi"])
    prediction = run.predict(history=history, step=len(history) - 1, k=99)
    assert set(history["poi"]) < set(prediction.predictions["poi"])
    assert (prediction.unknown_visits, prediction.new_user) == (0, True)
    if run.record.explanation:
        assert run.explain(history=history, step=len(history) - 1).rank == prediction.rank


def test_a_known_users_history_predicts_as_their_case_does(met):
    run, history = met[1], KNOWN.query("user == 'u0002'")
    visiting = run.predict(history=history, same_user=True)
    assert (visiting.new_user, run.predict(history=history).new_user) == (False, True)
    pd.testing.assert_frame_equal(visiting.predictions, run.predict("u0002", len(history)).predictions)


def test_it_can_be_asked_for_new_places_only(met):
    there, _, alone, *_ = met
    applied = there.apply(alone, "others", Protocol(new_places=True), fit="none")
    listed = applied.predict_many(k=30)
    assert len(listed)
    for (user, step), own in listed.groupby(["user", "step"]):
        assert set(own["poi"]) == set(OTHERS["poi"]) - set(applied.predict(user, step).case.history["poi"])
