"""What a release stored must open, whole, in every later one. The fixtures are simulated, and never regenerated."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from poicore import Workspace, compare
from poicore.storage import FORMAT_VERSION
from tests.making import random_table

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
FORMATS = [FIXTURES / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


def assert_predicts_as_it_did(runs, folder):
    expected = json.loads((folder / "expected.json").read_text())
    assert sorted(run.id for run in runs) == sorted(expected)
    for run in runs:
        found, then = run.predict("u01", k=3), expected[run.id]
        assert (run.metrics, found.rank, found.predictions["poi"].tolist()) == (
            then["metrics"],
            then["rank"],
            then["pois"],
        )
        assert found.predictions["score"].tolist() == pytest.approx(then["scores"], rel=1e-3)
        assert len(run.test_predictions()) == 20 * run.record.test_targets
        assert not run.record.explanation or run.explain("u01").rank == then["rank"]


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_stored_workspace_opens(folder, tmp_path):
    workspace = Workspace(shutil.copytree(folder / "workspace", tmp_path / "copy"))
    assert_predicts_as_it_did(workspace.runs("simulated"), folder)
    assert workspace.dropped_rows("simulated")["reason"].tolist() == ["duplicate"]
    split = workspace.split("simulated")
    assert len(compare(workspace, split).rows) == {"format-1": 9, "format-2": 10, "format-3": 6}[folder.name]
    assert workspace.bookmarks(split)[0].note == "kept"
    (job,) = workspace.jobs()
    assert workspace.resume(job.id).record.training.epochs == 2


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_an_export_loads(folder, workspace):
    assert_predicts_as_it_did(workspace.load(folder / "runs.poicore"), folder)


def test_a_run_from_format_1_can_be_shared_alone_and_gives_its_own_ranks(workspace, tmp_path):
    elsewhere = Workspace(shutil.copytree(FORMATS[0] / "workspace", tmp_path / "copy"))
    runs = [run for run in elsewhere.runs() if not run.record.imported]
    elsewhere.export(runs, tmp_path / "models.poicore", model_only=True)
    for run, alone in zip(
        sorted(runs, key=lambda run: run.id), workspace.load(tmp_path / "models.poicore"), strict=True
    ):
        history = run.dataset.checkins.query("user == 'u01'")
        assert alone.predict(history=history).unknown_visits == 0
        assert elsewhere.apply(run, run.split).metrics == pytest.approx(run.metrics)


def test_a_model_that_was_shared_alone_loads_and_is_passed_on_without_its_private_rows(workspace):
    (alone,) = workspace.load(FORMATS[1] / "model.poicore")
    then = json.loads((FORMATS[1] / "visitor.json").read_text())
    found = alone.predict(
        history=pd.DataFrame(then["history"]), step=len(then["history"]["poi"]) - 1, k=3, same_user=True
    )
    assert found.predictions["poi"].tolist() == then["pois"]
    assert found.predictions["score"].tolist() == pytest.approx(then["scores"], rel=1e-3)
    applied = workspace.apply(alone, workspace.import_checkins(random_table(), "elsewhere"))
    assert np.isfinite(applied.ranks()).all()
    workspace.export(alone, file := io.BytesIO())
    (passed_on,) = Workspace(workspace.home / "next").load(file)
    assert (len(passed_on.poi_embeddings()), b"fingerprints" in file.getvalue()) == (0, False)


def test_a_model_that_was_shared_without_its_private_rows_loads(workspace):
    (alone,) = workspace.load(FORMATS[2] / "model.poicore")
    then = json.loads((FORMATS[2] / "visitor.json").read_text())
    found = alone.predict(history=pd.DataFrame(then["history"]), k=3).predictions
    assert (found["poi"].tolist(), found["score"].tolist()) == (then["pois"], pytest.approx(then["scores"], rel=1e-2))


def test_a_run_that_format_2_applied_can_be_scored_again_and_shared(tmp_path):
    workspace = Workspace(shutil.copytree(FORMATS[1] / "workspace", tmp_path / "copy"))
    (old,) = (run for run in workspace.runs() if run.record.applied)
    assert (old.record.coverage < 1, workspace.evaluate(old).record.coverage) == (True, 1)
    assert len(old.user_embeddings()) == len(old.dataset.users)
    assert old.predict_many(k=20)["poi"].tolist() == old.test_predictions()["poi"].tolist()
    workspace.export(old, file := io.BytesIO(), model_only=True)
    assert Workspace(tmp_path / "next").load(file)[0].record.dataset == old.record.applied.sources[0].dataset


def test_a_run_from_format_1_replaces_its_own_model_alone(workspace, tmp_path):
    elsewhere = Workspace(shutil.copytree(FORMATS[0] / "workspace", tmp_path / "copy"))
    run = next(run for run in elsewhere.runs() if run.model == "stan")
    for model_only in (True, False):
        elsewhere.export(run, file := io.BytesIO(), model_only=model_only)
        (loaded,) = workspace.load(file)
    assert loaded.predict("u01").to_dict() == run.predict("u01").to_dict()
