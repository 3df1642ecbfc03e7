"""Small files in the layouts that people bring, from the folder awkward of the test data."""

import re

import pytest

from poicore import PoicoreError

BASE = (36, 3, 6, "2021-01-14T14:10:00Z", "2021-01-18T01:12:00Z")
LARGER = (300, 10, 20, "2023-03-01T13:00:00Z", "2023-03-11T00:09:00Z")
NUMBERED = {"columns": dict(zip(("user", "poi", "lat", "lon", "time"), "12345", strict=True))}


@pytest.fixture
def read(workspace, real_data):
    def imported(patterns, pois=None, **options):
        folder = real_data / "awkward"
        files = [path for pattern in patterns.split() for path in sorted(folder.glob(pattern))]
        return workspace.import_checkins(files, "awkward", pois=pois and folder / pois, **options)

    return imported


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        *((files, {}, BASE) for files in ("01*", "02*", "04*", "06*", "06*/*", "07*", "11*", "13*", "14*")),
        ("05*", NUMBERED, BASE),
        *((files, {}, LARGER) for files in ("22*", "27*")),
        ("23*", {"point_order": "lat-first"}, LARGER),
        ("24*", {"columns": {"lat": "lon"}}, LARGER),
    ],
)
def test_they_give_their_values(read, files, options, expected):
    summary = read(files, **options).summary()
    assert tuple(summary[key] for key in ("checkins", "users", "pois", "first", "last")) == expected
    assert summary["categories"] == 3 or files[:2] not in ("01", "04", "14")


@pytest.mark.parametrize(
    ("files", "options", "note"),
    [
        ("09-events.txt", {"pois": "09-spots-short-header.txt"}, "6 rows with more cells"),
        ("10*", {}, "'cluster' puts these 36 places"),
        ("12*", {}, "no time of day.*12 visits"),
        ("15*", {}, "stray-comma.csv .* line 4"),
        ("18*", {"columns": {"poi": "cluster"}}, "Warning: .* 83 km"),
        ("21*", {}, "100% of check-ins fall between 01:00 and 06:00"),
        ("26*", {}, "read as latin-1, which gives"),
    ],
)
def test_the_report_says_what_is_wrong(read, files, options, note):
    assert re.search(note, " ".join(read(files, **options).report.notes))


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ("03*", {}, "GPS track"),
        ("16-s*", {"pois": "16-pois.txt"}, "'foursquare:p2'.*'p0'"),
        ("23*", {}, "point_order='lat-first'"),
        ("24*", {}, "24-places-swapped.csv.*'lat': 'lon'"),
    ],
)
def test_refusals(read, files, options, cause):
    with pytest.raises(PoicoreError, match=cause):
        read(files, **options)


def test_a_table_of_places_needs_no_header(read):
    assert read("09-events.txt 09-spots.txt").pois["name"].tolist() == [f"Place {number}" for number in range(6)]


def test_given_says_which_part_is_missing(read, workspace):
    with pytest.raises(PoicoreError, match="came with no training part"):
        workspace.train(read("17*"), "markov", "given")


def test_places_whose_ids_end_alike_have_labels_of_their_own(read):
    assert read("19*").places(list(range(6)))["place"].nunique() == 6
