import pytest

from tests.making import scattered, table_of


@pytest.fixture
def dortmund(workspace, no_coastline):
    """A run on simulated check-ins, where the test data has real tiles."""
    places = scattered(8, spread=0.006)
    places[["lat", "lon"]] += [51.511, 7.462] - places[["lat", "lon"]].mean()
    return workspace.train(workspace.import_checkins(table_of([[*range(8)] * 2] * 3, places), "dortmund"), "markov")
