"""Public check-ins against counts and scores that were worked out independently."""

import geopandas
import pandas as pd
import pytest

from poicore import AmbiguousInput, PoicoreError
from poicore.data.demo import demo_table
from poicore.data.exploration import Explorer, Filters


@pytest.mark.parametrize(
    ("file", "protocol", "kept", "targets", "visit_counts", "markov", "popularity"),
    [
        (
            "nyc.csv.gz",
            "chronological",
            (113_344, 1_082, 4_988),
            (89_164, 11_816),
            (0.1697, 0.4907, 0.6225, 0.3147),
            0.3779,
            0.0188,
        ),
        (
            "nyc.csv.gz",
            "getnext",
            (103_165, 1_054, 3_972),
            (81_692, 2_075),
            (0.2429, 0.5788, 0.6819, 0.3891),
            None,
            None,
        ),
        (
            "stan-nyc.csv.gz",
            "leave-last",
            (147_480, 1_083, 5_135),
            (144_231, 1_083),
            (0.2355, 0.5152, 0.5974, 0.3567),
            0.3612,
            0.0252,
        ),
        (
            "gowalla.csv.gz",
            "given",
            (86_662, 11_864, 3_359),
            (53_157, 21_641),
            (0.1525, 0.3012, 0.3375, 0.2204),
            0.2139,
            0.0270,
        ),
    ],
)
def test_splits_and_baselines(workspace, real_data, file, protocol, kept, targets, visit_counts, markov, popularity):
    split = workspace.split(workspace.import_checkins(real_data / file, "real"), protocol)
    counts = split.statistics
    assert (counts["checkins"], counts["users"], counts["pois"]) == kept
    borrowed = counts["validation_targets"] * (protocol == "given")
    assert (counts["train_targets"] + borrowed, counts["test_targets"]) == targets
    metrics = workspace.train(split, "visit-counts").metrics
    assert [metrics[name] for name in ("acc@1", "acc@5", "acc@10", "mrr")] == pytest.approx(visit_counts, abs=0.003)
    for model, mrr in (("markov", markov), ("popularity", popularity)):
        assert mrr is None or workspace.train(split, model).metrics["mrr"] == pytest.approx(mrr, abs=0.003)


@pytest.mark.parametrize(
    ("files", "columns", "expected", "first"),
    [
        ("../calgary.csv", {"time": "Local_Time_True"}, (9_315, 130, 604), "2012-04-03T18:18:00Z"),
        ("snap-gowalla.txt", {}, (10_000, 48, 6_541), "2009-02-05T06:27:43Z"),
        ("foursquare-raw-time.csv", {}, (10_456, 962, 3_541), "2012-04-18T23:39:58Z"),
        ("getnext-nyc-val.csv getnext-nyc-test.csv", {}, (20_713, 620, 3_248), "2012-11-09T21:54:47Z"),
        ("calgary-named.csv", {"poi": "Org_id", "time": "TimeStamp"}, (5_649, 301, 1_266), "2012-04-03T18:18:36Z"),
        ("flickr-melbourne-visits.csv flickr-melbourne-pois.csv", {}, (7_246, 1_000, 85), "2000-01-31T13:00:00Z"),
        ("trackintel-staypoints.csv", {}, (58, 2, 2), "2008-10-22T19:05:05Z"),
        ("too-sparse.txt", {}, (1_000, 725, 964), "2010-08-22T00:01:41Z"),
    ],
)
def test_files_as_downloaded(workspace, real_data, files, columns, expected, first):
    paths = [real_data / "formats" / name for name in files.split()]
    if columns:
        with pytest.raises(AmbiguousInput, match="several columns"):
            workspace.import_checkins(paths, "real")
    summary = workspace.import_checkins(paths, "real", columns=columns).summary()
    assert ((summary["checkins"], summary["users"], summary["pois"]), summary["first"]) == (expected, first)
    assert ("too sparse" in " ".join(summary["notes"])) == ("sparse" in files)
    assert len(summary["warnings"]) == {"too-sparse.txt": 1, "trackintel-staypoints.csv": 2}.get(files, 0)


def test_a_file_with_no_time_or_place_is_refused(workspace, real_data):
    with pytest.raises(PoicoreError, match="time, lat, lon"):
        workspace.import_checkins(real_data / "formats" / "no-time-no-place.csv", "real")


def test_local_hours_agree_with_those_in_the_file(workspace, real_data):
    dataset = workspace.import_checkins(real_data / "nyc.csv.gz", "real")
    stated = pd.read_csv(real_data / "nyc.csv.gz")["hour"].value_counts().sort_index().to_numpy()
    assert Explorer(dataset).summarise(Filters(), 7).rhythm.sum(axis=0) == pytest.approx(stated, rel=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_no_place_in_the_demo_is_in_the_water(real_data, seed):
    land = geopandas.read_file(real_data / "boundaries" / "nyc-boroughs.geojson").to_crs(4326).make_valid().union_all()
    places = demo_table(seed).drop_duplicates("poi")
    assert geopandas.points_from_xy(places["lon"], places["lat"]).within(land).all()
