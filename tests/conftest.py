import gc
import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from poicore import Workspace
from poicore.data.demo import demo_table
from poicore.models import registry
from poicore.models.registry import COUNTING_BASELINES
from poicore.training import randomness
from tests.making import LEARNED, awkward_table, cache_tsne
from tests.mirror import mirroring

# The tests' models are tiny, and threads that wait on each other would only slow the other test process.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
# Sweeping torch's millions of objects costs a fifth of a second, and Streamlit would do it after every click.
gc.set_threshold(100_000)
os.environ["STREAMLIT_RUNNER_POST_SCRIPT_GC"] = "false"
# The Figures page draws streets unless it is told not to. Here they come from a folder that has none.
os.environ["POICORE_STREETS"] = str(Path(__file__).parent / "literal")
# No test may reach a public dataset's real host.
os.environ["POICORE_DATA_MIRROR"] = str(Path(__file__).parent / "literal")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--training-seed", type=int, default=0, help="Train with other randomness, to try a test's margin."
    )


def pytest_itemcollected(item):
    for fixture, mark in {"real_data": "long", "chromium": "browser"}.items():
        if fixture in item.fixturenames:
            item.add_marker(mark)


@pytest.fixture(scope="session", autouse=True)
def _training_seed(pytestconfig):
    seeded, other = randomness.seeded, pytestconfig.getoption("training_seed")
    with pytest.MonkeyPatch.context() as patch:
        if other:
            patch.setattr(randomness, "seeded", lambda device, *seeds: seeded(device, other, *seeds))
        yield


def unavailable(reason):
    """On a user's machine a missing aid skips its tests. In CI it fails them."""
    (pytest.fail if os.environ.get("POICORE_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("POICORE_TEST_DATA", "no such folder"))
    if not folder.is_dir():
        unavailable("POICORE_TEST_DATA does not name the folder of real check-ins")
    return folder


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("POICORE_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("POICORE_TILE_URL", raising=False)
    monkeypatch.delenv(registry.FILES_SETTING, raising=False)
    monkeypatch.setattr(registry, "_brought", {})


@pytest.fixture
def workspace(_own_home):
    return Workspace()


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A workspace, for reading only, with a run of every model on a small simulated city."""
    workspace = Workspace(tmp_path_factory.mktemp("trained"))
    city = workspace.import_checkins(demo_table(people=12, weeks=5), "city")
    for model in (*LEARNED, *COUNTING_BASELINES):
        workspace.train(city, model, device="cpu", **({"epochs": 2} if model in LEARNED else {}))
    return workspace


@pytest.fixture(scope="session")
def runs(trained):
    return {run.model: run for run in trained.runs()}


@pytest.fixture
def city(trained, runs, workspace):
    """A copy of that workspace, to change."""
    cache_tsne(runs["disenpoi"])
    shutil.copytree(trained.home, workspace.home, dirs_exist_ok=True)
    return workspace


@pytest.fixture(scope="session")
def pdflatex():
    return shutil.which("pdflatex") or unavailable("pdflatex is not installed")


@pytest.fixture(scope="session")
def chromium():
    # Imported here, so that the other tests run on a GPU server that has no Playwright.
    from tests.browser import chromium_path

    return chromium_path() or unavailable("Chromium is not on PATH, and POICORE_CHROMIUM does not name it")


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A workspace, for reading only, with every learned model on about 300 rows of awkward names."""
    workspace = Workspace(tmp_path_factory.mktemp("awkward"))
    dataset = workspace.import_checkins(awkward_table(), "![x](y) <b> A$_$B")
    for model in LEARNED:
        workspace.train(dataset, model, device="cpu", epochs=1)
    return workspace


@pytest.fixture
def no_coastline(monkeypatch):
    """Clipping takes many seconds, so only the test of it does it."""
    monkeypatch.setattr("poicore.figures.coastline.is_installed", lambda: False)


@pytest.fixture
def mirror(monkeypatch):
    with mirroring(monkeypatch) as server:
        yield server
