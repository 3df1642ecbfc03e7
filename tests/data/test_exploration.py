from collections import Counter
from datetime import date

import h3
import numpy as np
import pytest

from poicore import geo
from poicore.data import exploration
from poicore.data.demo import demo_dataset, demo_table
from tests.making import dataset_of, scattered, split_of, table_of


def test_a_filtered_view_equals_plain_counting():
    dataset = dataset_of(demo_table(people=10, weeks=3))
    filters = exploration.Filters(date(2024, 4, 3), date(2024, 4, 17), (8, 20), (0, 2, 5), ("Deli", "Office", "Café"))
    explorer = exploration.Explorer(dataset)
    view, rows = explorer.summarise(filters, 7), dataset.checkins
    rows["cell"] = [h3.latlng_to_cell(a, b, 7) for a, b in zip(rows["lat"], rows["lon"], strict=True)]
    before, time = rows.groupby("user").shift(), rows["local_time"].dt
    kept = (
        time.date.between(filters.first_day, filters.last_day)
        & time.hour.between(8, 19)
        & time.day_of_week.isin(filters.weekdays)
    )
    kept &= rows["category"].isin(filters.categories)
    assert view.checkins == kept.sum() > 50
    assert view.cells.set_index("cell")["checkins"].to_dict() == rows["cell"][kept].value_counts().to_dict()
    assert view.top_categories.to_dict() == rows["category"][kept].value_counts().to_dict()
    assert view.rhythm[2, 12] == (kept & (time.day_of_week == 2) & (time.hour == 12)).sum() > 0
    assert (view.by_day.sum(), view.by_day["2024-04-04"]) == (kept.sum(), 0)
    assert (
        explorer.summarise(filters, 8).flows["moves"].sum()
        == (kept & before["cell"].notna() & (before["cell"] != rows["cell"])).sum()
    )
    jumps = geo.haversine_km(before["lat"], before["lon"], rows["lat"], rows["lon"])[kept].dropna()
    assert view.distributions["Jump distance (km)"].median == pytest.approx(jumps.median(), rel=1e-5)
    assert view.distributions["Jump distance (km)"].counts.sum() == len(jumps)
    busiest = view.cells["cell"][0]
    places = explorer.places_in(busiest, 7, view)
    assert (
        places.set_index("poi")["checkins"].to_dict()
        == rows["poi"][kept & (rows["cell"] == busiest)].value_counts().to_dict()
    )
    assert explorer.summarise(exploration.Filters(hours=(3, 3)), 7).checkins == 0


def test_radius_of_gyration_across_the_date_line():
    places = scattered(2).assign(lat=0.5, lon=[179.99, -179.99])
    view = exploration.Explorer(dataset_of(table_of([[0, 1, 0, 1]], places))).summarise(exploration.Filters(), 5)
    assert view.distributions["Radius of gyration (km)"].median == pytest.approx(1.112, abs=0.002)


def test_the_table_that_papers_print():
    split = split_of(table_of([[0, 1, 0], [1, 2, 3]], scattered(4), [np.array([0, 24, 50.0])] * 2))
    assert exploration.paper_statistics(split).iloc[0].tolist() == ["made", 2, 4, 4, 6, 3.0, 62.5, 3]


def test_the_demo_follows_its_seed_and_is_labelled():
    assert demo_dataset("a").id == demo_dataset("b").id != demo_dataset("a", seed=1).id
    assert demo_dataset("a").simulated


@pytest.mark.parametrize("resolution", range(exploration.FINEST_RESOLUTION + 1))
def test_a_hexagon_holds_the_check_ins_that_it_counts(resolution):
    places = scattered(300, spread=40 / 2.6**resolution)
    view = exploration.Explorer(dataset_of(table_of([range(300)], places))).summarise(exploration.Filters(), resolution)
    holding = Counter(h3.latlng_to_cell(*point, resolution) for point in places[["lat", "lon"]].to_numpy())
    assert view.cells.set_index("cell")["checkins"].to_dict() == holding
