"""What a release stored must open, whole, in every later one. The fixtures are simulated, and never regenerated."""

import json
import shutil
from pathlib import Path

import pytest

from poicore import Workspace, compare
from poicore.storage import FORMAT_VERSION
from poicore.workspace import bookmarks, jobs
from poicore.workspace.store import Store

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
    assert_predicts_as_it_did(workspace.runs(), folder)
    assert workspace.dropped_rows("simulated")["reason"].tolist() == ["duplicate"]
    split, store = workspace.split("simulated"), Store(workspace.home)
    assert len(compare(workspace, split).rows) == 9
    assert bookmarks.bookmarks(store, split)[0].note == "kept"
    (job,) = jobs.all_jobs(store)
    assert workspace.resume(job.id).record.epochs == 2


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_an_export_loads(folder, workspace):
    assert_predicts_as_it_did(workspace.load(folder / "runs.poicore"), folder)
