"""Small files in the layouts that people bring, from the folder awkward of the test data."""

import re

import pytest

from poicore import PoicoreError

BASE = (36, 3, 6, "2021-01-14T14:10:00Z", "2021-01-18T01:12:00Z")
LARGER = (300, 10, 20, "2023-03-01T13:00:00Z", "2023-03-11T00:09:00Z")
LARGE = (300, 5, 8, "2021-01-11T14:37:48Z", "2021-01-26T05:34:32Z")
SMALL = (36, 3, 8, "2021-01-11T15:01:45Z", "2021-01-14T05:20:53Z")
CHINESE = {"user": "用户ID", "poi": "地点ID", "lat": "纬度", "lon": "经度", "time": "签到时间"}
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
        ("28*", {"shift_hours": 8}, LARGE),
        ("29*", {}, (255, 5, 8, "2021-01-11T06:00:00Z", "2021-01-25T06:00:00Z")),
        *((files, {}, LARGE) for files in ("31*", "37*tune*", "37*tune*/*", "37*validate*", "37*validate*/*", "44*")),
        ("46*", {"encoding": "cp932"}, LARGE),
        *((files, {}, SMALL) for files in ("32*", "39*", "42*")),
        ("32*", {"columns": {"poi": "poiid"}}, SMALL),
        *((files, {}, LARGE) for files in ("33*", "33*/*")),
        ("33*", {"columns": {"user": "1", "poi": "2", "time": "3"}}, LARGE),
        ("36*", {"columns": {"user": "2", "lat": "3", "lon": "4", "time": "5", "poi": "7"}}, SMALL),
        ("38*", {"encoding": "gb18030", "columns": CHINESE}, SMALL),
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
        ("10*", {}, "'cluster' groups the 36 distinct"),
        ("12*", {}, "no time of day.*12 check-ins"),
        ("15*", {}, "stray-comma.csv .* line 4"),
        ("18*", {"columns": {"poi": "cluster"}}, "Warning: .* 83 km"),
        ("21*", {}, "100% of check-ins fall between 01:00 and 06:00"),
        ("26*", {}, "Warning: The text was read as latin-1, which gives"),
        ("29*", {}, "Warning: There is no time of day.*45 check-ins"),
        ("31*", {}, "Warning: .* share 20 check-ins"),
        ("46*", {"encoding": "cp932"}, "read as cp932, which gives '公園'"),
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
        ("25*", {"encoding": "utf-8"}, "not valid utf-8: line 302 "),
        ("28*", {}, "may be neither.*shift_hours"),
        ("30*", {}, "not dates"),
        ("36*", {}, "'column 7'\\."),
        ("38*", {}, "garbled, pass encoding="),
        ("38*", {"columns": CHINESE}, "garbled, pass encoding="),
        ("40-d*", {}, r"must be in degrees.* degrees times 10\^7\."),
        ("40-p*", {}, "must be in degrees.* metres"),
        ("46*", {"encoding": "shift_jis"}, "line 4 .*encoding='cp932'"),
    ],
)
def test_refusals(read, files, options, cause):
    with pytest.raises(PoicoreError, match=cause):
        read(files, **options)


@pytest.mark.parametrize("files", ["31*", "31*/train* 31*/val* 31*/test*", "31*/*", "37*tune*/*", "37*validate*/*"])
def test_sets_have_their_sizes_in_any_order(read, files):
    assert read(files).visits["split"].value_counts().to_dict() == {0: 220, 1: 30, 2: 50}


@pytest.mark.parametrize(
    ("files", "kept", "dropped"),
    [("43*", 270, {"no POI id": 20, "no user": 10}), ("45*", 297, {"placeholder date": 3})],
)
def test_placeholders_are_dropped_and_counted(read, files, kept, dropped):
    dataset = read(files)
    assert (len(dataset), len(dataset.users), len(dataset.pois), dataset.report.dropped) == (kept, 5, 8, dropped)


@pytest.mark.parametrize("files", ["34*", "35*"])
def test_one_persons_check_ins_need_no_user(read, files):
    dataset = read(files)
    assert (len(dataset), len(dataset.users), len(dataset.pois)) == (12, 1, 6)
    assert dataset.checkins.loc[0, ["poi", "lat", "category"]].tolist() == ["p2", 41.865766, "Park"]
    assert "one person's" in dataset.report.warnings[0]


def test_the_report_names_the_category_column_that_was_used(read):
    dataset = read("41*")
    assert (dataset.report.columns["category"], dataset.pois["category"][0]) == ("category", "Place>Cafe")


def test_a_poi_table_needs_no_header(read):
    assert read("09-events.txt 09-spots.txt").pois["name"].tolist() == [f"Place {number}" for number in range(6)]


def test_given_says_which_part_is_missing(read, workspace):
    with pytest.raises(PoicoreError, match="came with no training set"):
        workspace.train(read("17*"), "markov", "given")


def test_places_whose_ids_end_alike_have_labels_of_their_own(read):
    assert read("19*").places(list(range(6)))["place"].nunique() == 6
