"""Exported runs, honest and not."""

import io
import json
import pickle
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
import safetensors.torch

from poicore import PoicoreError
from tests.making import contents, random_table


@pytest.fixture(scope="module")
def exported(trained, runs):
    trained.export([runs["hmt-grn"]], file := io.BytesIO())
    return file.getvalue()


def rewritten(data, ending, change):
    with (
        zipfile.ZipFile(io.BytesIO(data)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(ending) else old.read(name))
    return file


def with_keys(**changes):
    def change(data):
        record = json.loads(data)
        return json.dumps(
            record | {key: record[key] | new if isinstance(new, dict) else new for key, new in changes.items()}
        )

    return change


def with_bad_graph(data):
    weights = safetensors.torch.load(data)
    return safetensors.torch.save(weights | {"spatial.graph": weights["spatial.graph"] + 10**6})


def repeated_text(_):
    column = pd.Series(pd.Categorical.from_codes([0] * 50_000, ["x" * 200_000]), name="user")

    parquet.write_table(pa.Table.from_pandas(column.to_frame()), file := io.BytesIO(), store_schema=False)
    return file.getvalue()


class Payload:
    def __reduce__(self):
        return pytest.fail, ("a model file ran code",)


ATTACKS = {
    "a newer format": (
        "manifest.json",
        with_keys(format=99, written_by="9.1.0"),
        "poicore 9.1.0 in format 99.*Upgrade",
    ),
    "a newer run": ("run.json", with_keys(format=99, written_by="9.1.0"), "poicore 9.1.0"),
    "a pickle": ("weights.safetensors", lambda _: pickle.dumps(Payload()), "damaged"),
    "cut weights": ("weights.safetensors", lambda data: data[:-100], "damaged"),
    "a graph that points nowhere": ("weights.safetensors", with_bad_graph, "damaged"),
    "a path for an id": ("manifest.json", with_keys(runs=["../../outside"]), "damaged"),
    "a path for a split": ("run.json", with_keys(split="../../outside"), "damaged"),
    "a path for a name": ("dataset.json", with_keys(name="../outside"), "damaged"),
    "a larger model than the file": ("run.json", with_keys(settings={"dim": 2048}), "do not fit"),
    "an absurd setting": ("run.json", with_keys(settings={"neighbours": 10**9}), "cannot take"),
    "an unknown protocol": ("run.json", with_keys(protocol={"name": "x"}), "no protocol called"),
    "a report of the wrong shape": ("dataset.json", with_keys(notes=7), "damaged"),
    "a zip bomb": ("weights.safetensors", lambda _: bytes(2**28), "far more than its size"),
    "a parquet bomb": ("users.parquet", repeated_text, "far more than its size"),
    "other check-ins": (
        "checkins.parquet",
        lambda data: pd.read_parquet(io.BytesIO(data))[:-1].to_parquet(),
        "damaged",
    ),
}


@pytest.mark.parametrize("attack", ATTACKS)
def test_a_bad_file_is_refused_and_leaves_nothing(workspace, exported, attack, tmp_path):
    ending, change, cause = ATTACKS[attack]
    unsealed = rewritten(exported, "checksums.json", with_keys(sha256=[])).getvalue()
    with pytest.raises(PoicoreError, match=cause):
        workspace.load(rewritten(unsealed, ending, change))
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("data", [b"", b"not a zip", "half"])
def test_what_is_not_an_export_is_refused(workspace, exported, data):
    with pytest.raises(PoicoreError, match=r"damaged.*Export it again"):
        workspace.load(io.BytesIO(exported[: len(exported) // 2] if data == "half" else data))


def test_stray_members_are_never_written(workspace, exported, tmp_path):
    with zipfile.ZipFile(file := io.BytesIO(exported), "a") as archive:
        archive.writestr("../../stray", "x")
        archive.writestr("runs/../../../stray", "x")
        assert "check-ins" in json.loads(archive.read("manifest.json"))["notice"]
    assert len(workspace.load(file)) == 1
    assert not list(tmp_path.rglob("stray"))


def test_loading_twice_changes_nothing(workspace, exported):
    workspace.load(io.BytesIO(exported))
    before = contents(workspace.home)
    workspace.load(io.BytesIO(exported))
    assert contents(workspace.home) == before


def test_another_dataset_of_the_same_name_is_kept_apart(workspace, exported, runs):
    mine = workspace.import_checkins(random_table(), "city")
    (run,) = workspace.load(io.BytesIO(exported))
    assert workspace.dataset("city").id == mine.id
    assert workspace.datasets() == ["city", run.record.dataset]
    assert run.predict("u01").to_dict() == runs["hmt-grn"].predict("u01").to_dict()
