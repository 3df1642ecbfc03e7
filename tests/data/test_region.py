"""Imports that are cut to a region."""

import pandas as pd
import pytest

from poicore import PoicoreError
from poicore.data.reading.region import Region

ROWS = pd.DataFrame(
    {"user": "u", "poi": list("abcd"), "lat": [-17, -17, -16, -17], "lon": [179, -179, 178, 170]}
).assign(time=pd.date_range("2020-01-01 09:00", periods=4, freq="h"))


@pytest.mark.parametrize(("region", "kept"), [("178,-17,-179,-16", "abc"), ([170, -18, 179, -16.5], "ad")])
def test_edges_are_inside_and_a_box_may_span_the_date_line(workspace, region, kept):
    dataset = workspace.import_checkins(ROWS, "cut", region=region)
    assert ("".join(dataset.poi_ids), dataset.report.dropped) == (kept, {"outside the region": 4 - len(kept)})


@pytest.mark.parametrize(
    ("region", "cause"),
    [
        ("Fiji", "not four numbers"),
        ("1,2,3", "not four numbers"),
        ("-18,170,-16,179", "not a box"),
        ("0,0,1,nan", "not a box"),
        ("0,0,1,1", "No check-in lies in the region 0,0,1,1. They lie in -179,-17,179,-16"),
    ],
)
def test_a_wrong_region_is_refused_with_the_form(workspace, region, cause):
    with pytest.raises(PoicoreError, match=f"{cause}.*west,south,east,north"):
        workspace.import_checkins(ROWS, "cut", region=region)


def test_a_square_is_wider_in_degrees_far_from_the_equator():
    assert Region.around(60, 179.5, 111.2) == (178.5, 59.5, -179.5, 60.5)
