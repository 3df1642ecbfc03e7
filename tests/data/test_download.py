"""Public datasets, served by a mirror on 127.0.0.1."""

import hashlib
import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from benchmarks.generated import write_tsmc_zip
from poicore import PoicoreError, Workspace
from poicore.cli import app
from poicore.data.public import PUBLIC_DATASETS
from tests.mirror import CITY, NEW_YORK, snap_file, steps_file

SYDNEY, BRIGHTKITE, TSMC = (PUBLIC_DATASETS[name].file for name in ("steps-sydney", "brightkite", "nyc"))


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.fixture
def tsmc(mirror, tmp_path):
    write_tsmc_zip(tmp_path / TSMC, 6_000, 40, 1_500)
    mirror.files[TSMC] = (tmp_path / TSMC).read_bytes()
    return mirror.files[TSMC]


def test_the_list_fetches_nothing(mirror):
    listed = {each["name"]: each for each in json.loads(command("download", "--list", "--json"))["datasets"]}
    assert (len(listed), listed["nyc"]["size"], listed["brightkite"]["size"]) == (19, "26 MB", "unknown")
    assert listed["steps-sao-paulo"]["url"].endswith("/Massive-STEPS-Sao-Paulo/resolve/main/sao_paulo_checkins.csv")
    printed = command("download", "--list")
    assert all(each[key] in printed for each in listed.values() for key in ("name", "source", "terms", "citation"))
    assert mirror.asked == []


def test_two_cities_share_one_verified_download(workspace, mirror, tsmc, monkeypatch):
    for name in ("nyc", "tokyo"):
        published = replace(PUBLIC_DATASETS[name], sha256=hashlib.sha256(tsmc).hexdigest())
        monkeypatch.setitem(PUBLIC_DATASETS, name, published)
    stages = []
    nyc, tokyo = workspace.download("nyc", progress=stages.append), workspace.download("tokyo")
    assert (nyc.report.rows_read, tokyo.report.rows_read, mirror.asked) == (6_000, 900, [f"/{TSMC}"])
    assert (stages[0].stage.startswith("Downloading"), stages[-1].fraction) == (True, 1)
    assert nyc.id == workspace.import_checkins(workspace.store.downloads_folder / TSMC, "own", member="NYC").id
    assert json.loads(command("download", "nyc", "--json"))["usual_filter"] == {"min_poi": 10, "min_user": 10}
    assert "poicore train nyc --model stan --min-poi 10 --min-user 10" in command("download", "nyc")


def test_another_file_is_imported_only_on_request(workspace, tsmc):
    with pytest.raises(PoicoreError, match=rf"not the published file.*{hashlib.sha256(tsmc).hexdigest()}.*'ignore'"):
        workspace.download("nyc")
    assert list(workspace.store.downloads_folder.iterdir()) == []
    assert "not the published file" in workspace.download("nyc", checksum="ignore").report.warnings[0]
    with pytest.raises(PoicoreError, match="Delete it to download it again"):
        workspace.download("tokyo")


def test_a_redirect_is_followed_and_the_citation_travels(workspace, mirror, tmp_path):
    mirror.files |= {SYDNEY: (302, {"Location": "/moved"}, b""), "moved": steps_file()}
    dataset = workspace.download("steps-sydney")
    assert (len(dataset), dataset.report.dropped) == (len(CITY) - 1, {"no coordinates": 1})
    assert (dataset.lat.max(), set(dataset.categories)) == (CITY["lat"].max(), set(CITY["category"]))
    assert dataset.clock.max() == CITY["time"].max()
    workspace.export(workspace.train(dataset, "popularity"), tmp_path / "run.poicore")
    (other := Workspace(tmp_path / "other")).load(tmp_path / "run.poicore")
    assert other.dataset("steps-sydney").citation.startswith("@misc{wongso2025")
    assert (workspace.has_dropped_rows("steps-sydney"), other.has_dropped_rows("steps-sydney")) == (True, False)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, {}, b""), "answered 404"),
        ((503, {}, b"Later"), "answered 503"),
        ((200, {"Content-Length": 9_000}, b"trail_id,"), "cut short"),
        ((302, {"Location": f"/{SYDNEY}"}, b""), "redirects it endlessly"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"", "an empty file"),
    ],
)
def test_a_failure_gives_the_address_and_where_to_put_the_file(workspace, mirror, answer, cause):
    mirror.files[SYDNEY] = answer
    with pytest.raises(PoicoreError, match=f"{mirror.url}/{SYDNEY}: .*{cause}") as failure:
        workspace.download("steps-sydney")
    path = workspace.store.downloads_folder / SYDNEY
    assert str(failure.value).endswith(f"{PUBLIC_DATASETS['steps-sydney'].url} yourself and save it as {path}")
    assert (list(path.parent.iterdir()), workspace.datasets()) == ([], [])
    path.write_bytes(steps_file())
    assert len(workspace.download("steps-sydney").users) == 6


def test_a_folder_is_a_mirror(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("POICORE_DATA_MIRROR", str(tmp_path))
    with pytest.raises(PoicoreError, match=f"no {BRIGHTKITE} in the folder"):
        workspace.download("brightkite")
    (tmp_path / BRIGHTKITE).write_bytes(snap_file()[:-20])
    with pytest.raises(PoicoreError, match=f"damaged.*delete .*{BRIGHTKITE}"):
        workspace.download("brightkite")
    (tmp_path / BRIGHTKITE).write_bytes(snap_file())
    assert len(workspace.download("brightkite")) == 2 * len(CITY)


def test_a_worldwide_set_is_cut_twice_from_one_download(workspace, mirror):
    mirror.files[BRIGHTKITE] = snap_file()
    east = workspace.download("brightkite", region=NEW_YORK)
    assert east.report.dropped == {"coordinates at 0,0": 1, "no POI id": 1, "outside the region": len(CITY)}
    assert (len(east), east.report.rows_read, east.report.warnings) == (len(CITY), 2 * len(CITY) + 2, [])
    assert len(workspace.dropped_rows("brightkite")) == 2
    assert workspace.download("brightkite", region="-74.3, 40.5, -73.7, 40.9").id == east.id
    with pytest.raises(PoicoreError, match=r"another region.*as_name="):
        workspace.download("brightkite")
    west = json.loads(command("download", "brightkite", "--region", "-88,41,-87,43", "--name", "west", "--json"))
    assert (west["checkins"], west["region"], len(mirror.asked)) == (len(CITY), [-88, 41, -87, 43], 1)


def test_other_check_ins_are_not_taken_for_the_public_ones(workspace, mirror):
    workspace.import_checkins(CITY, "nyc")
    with pytest.raises(PoicoreError, match="another source"):
        workspace.download("nyc")
    assert (workspace.dataset("nyc").citation, mirror.asked) == (None, [])
