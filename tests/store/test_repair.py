"""Damaged files are noticed, named, and repaired where that can be done."""

import errno
import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from poicore import PoicoreError, Workspace, compare, storage
from poicore.jobs.job import all_jobs
from poicore.runs.requests import make_request
from poicore.store import bookmarks, store
from tests.exchange.test_archive import rewritten
from tests.job_states import job_in_state
from tests.making import contents, random_table
from tests.store.test_released_formats import FIXTURES, assert_predicts_as_it_did


@pytest.fixture
def run(workspace):
    return workspace.train(workspace.import_checkins(random_table(), "made"), "revisit", epochs=1)


@pytest.fixture
def export(workspace, run):
    workspace.export(run, file := io.BytesIO())
    return file


def zeroed(data):
    return data[: len(data) // 2] + bytes(len(data) - len(data) // 2)


def damage(workspace, pattern, change=zeroed):
    (path,) = workspace.home.glob(pattern)
    path.write_bytes(change(path.read_bytes()))
    store._dataset.cache_clear()
    store._split.cache_clear()


def use(workspace, run):
    fresh = workspace.run(run.id)
    return fresh.predict("u0001").to_dict(), fresh.test_predictions().to_csv()


RUN_FILES = [f"runs/*/{name}" for name in ("run.json", "test.parquet", "weights.safetensors", "checksums.json")]
DATASET_FILES = [f"datasets/*/{name}" for name in ("dataset.json", "checkins.parquet", "checksums.json")]


@pytest.mark.parametrize("file", RUN_FILES + DATASET_FILES)
def test_damage_stops_use_and_export_and_a_load_repairs_it(workspace, run, export, file, tmp_path):
    before = use(workspace, run)
    damage(workspace, file)
    for action in (lambda: use(workspace, run), lambda: workspace.export(run.id, tmp_path / "out")):
        with pytest.raises(PoicoreError, match=r"is damaged.*repair it"):
            action()
    assert not (tmp_path / "out").exists()
    workspace.load(export)
    assert (use(workspace, run), workspace.datasets()) == (before, ["made"])


def test_one_changed_digit_in_a_record_is_noticed(workspace, run):
    damage(workspace, "runs/*/run.json", lambda data: data.replace(b'"mrr": 0.', b'"mrr": 1.'))
    with pytest.raises(PoicoreError, match=r"run\.json does not match its checksum"):
        workspace.run(run.id)


def test_an_export_with_zeroed_weights_is_refused_and_harms_no_good_copy(workspace, export):
    before = contents(workspace.home)
    with pytest.raises(PoicoreError, match=r"model file .* damaged.*Export it again"):
        workspace.load(rewritten(export.getvalue(), "weights.safetensors", zeroed))
    assert contents(workspace.home) == before


def test_a_released_run_with_no_checksums_is_repaired_if_it_cannot_be_read(tmp_path):
    folder = FIXTURES / "format-1"
    workspace = Workspace(shutil.copytree(folder / "workspace", tmp_path / "copy"))
    (run,) = (run for run in workspace.runs() if run.model == "revisit")
    damage(workspace, f"runs/{run.id}/weights.safetensors", lambda data: data[:-100])
    workspace.load(folder / "runs.poicore")
    assert_predicts_as_it_did(workspace.runs(), folder)


@pytest.mark.parametrize("file", ["split.json", "rows.parquet", "pois.parquet"])
def test_a_damaged_split_is_made_again_and_keeps_its_bookmarks(workspace, run, file):
    bookmarks.keep(workspace.store, run.split, bookmarks.Bookmark(user="u0001", step=3))
    before = use(workspace, run), contents(workspace.home)
    damage(workspace, f"splits/*/{file}")
    assert (use(workspace, run), contents(workspace.home)) == before


def test_a_damaged_dataset_is_listed_and_its_own_file_repairs_it(workspace, run):
    damage(workspace, "datasets/*/dataset.json")
    workspace.store.dataset_summaries(problems := [])
    assert [problem[:29] for problem in problems] == ["The dataset 'made' is damaged"]
    with pytest.raises(PoicoreError, match="already taken"):
        workspace.import_checkins(random_table(seed=1), "made")
    workspace.import_checkins(random_table(), "made")
    assert use(workspace, run)[0]["rank"] >= 1


def test_a_damaged_dataset_can_be_deleted_with_its_runs(workspace, run):
    damage(workspace, "datasets/*/dataset.json")
    workspace.delete_dataset("made")
    assert contents(workspace.home) == {}


def test_a_damaged_job_is_listed_and_can_be_deleted(workspace, run):
    job = job_in_state(workspace.store, make_request(run.split, "stan"), "cancelled")
    damage(workspace, "jobs/*/job.json")
    assert all_jobs(workspace.store, damaged := {}) == []
    assert "damaged" in damaged[job.id]
    workspace.delete_run(job.id)
    assert not job.folder.exists()


def test_a_job_that_is_deleted_as_it_trains_is_not_offered_for_resuming(workspace, run):
    def delete(progress):
        for job in workspace.jobs() if progress.curves else []:
            job.discard()

    with pytest.raises(PoicoreError, match="was deleted") as refusal:
        workspace.train("made", "revisit", epochs=3, progress=delete)
    assert (refusal.value.remedies, list(workspace.home.glob("jobs/*"))) == ([], [])


def test_leftovers_among_the_jobs_are_swept(workspace, run):
    waiting = job_in_state(workspace.store, make_request(run.split, "stan"), "cancelled")
    for name in (".partial-1", "abc123", run.id, f"{waiting.id}/.partial-2"):
        (workspace.home / "jobs" / name).mkdir()
        os.utime(workspace.home / "jobs" / name, (0, 0))
    workspace.import_checkins(random_table(), "more")
    assert sorted(path.name for path in workspace.home.glob("jobs/**/*")) == sorted(
        [waiting.id, "job.json", "placement.json", "status.json"]
    )


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("failing", [3, 6])
def test_a_failed_export_leaves_the_earlier_split_whole(workspace, run, tmp_path, monkeypatch, call, failing):
    workspace.export_split("made", tmp_path / "other", "leave-last")
    workspace.export_split("made", tmp_path / "split")
    before, real, calls = contents(tmp_path / "split"), getattr(os, call), []

    def faulty(*arguments):
        calls.append(arguments)
        if len(calls) == failing * (1 + (call == "replace")):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, call, faulty)
    with pytest.raises(PoicoreError, match="No space left"):
        workspace.export_split("made", tmp_path / "split", "leave-last")
    assert contents(tmp_path / "split") == before


def test_comparisons_at_once_store_each_baseline_once(workspace, run):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: compare(workspace, "made"), range(2)))
    assert sorted(each.model for each in workspace.runs()) == ["markov", "popularity", "revisit", "visit-counts"]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
def test_a_full_disk_is_not_blamed_on_the_export(export, tmp_path, monkeypatch, number):
    def full(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(PoicoreError, match=r"Could not write.*free space"):
        Workspace(tmp_path / "other").load(export)


def test_a_file_system_without_locks_is_named(workspace, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    with pytest.raises(PoicoreError, match="does not support file locks"):
        workspace.demo()


@pytest.mark.parametrize("step", [10**30, -(10**30), 2**63])
def test_a_huge_step_is_refused(run, step):
    with pytest.raises(PoicoreError, match="cannot be predicted"):
        run.predict("u0001", step)


def test_every_stored_file_has_a_checksum(workspace, run):
    for folder in workspace.home.glob("[drs]*/*"):
        sums = storage.read_record(folder / storage.CHECKSUMS, "")["sha256"]
        assert {*sums, storage.CHECKSUMS} == {path.name for path in folder.iterdir()}
