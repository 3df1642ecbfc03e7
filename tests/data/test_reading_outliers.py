"""Missing values, placeholders, overlapping sets and stated encodings. Every fixture here is made up."""

import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from poicore import AmbiguousInput, PoicoreError
from poicore.data.demo import demo_table
from poicore.data.import_report import warnings_and_notes
from poicore.data.reading.given_split import parts_in_names
from poicore.data.reading.importer import read_checkins
from poicore.data.reading.options import ReadOptions

CITY = demo_table(people=6, weeks=2).sort_values("time", ignore_index=True)
UTC = CITY["time"].dt.tz_localize("America/New_York").dt.tz_convert("UTC")
SECONDS, TEXT = UTC.dt.as_unit("s").astype("int64"), CITY["time"].astype("str")
FIRST_THREE = CITY.index < 3


def file(content, name="made.csv"):
    made = io.BytesIO(content if isinstance(content, bytes) else content.to_csv(index=False).encode())
    made.name = name
    return made


def read(*sources, pois=None, **options):
    return read_checkins(sources, "made", pois, ReadOptions(**options)).dataset


def warnings_of(*sources, **options):
    return " ".join(read(*sources, **options).report.warnings)


def test_clean_data_has_no_warning():
    assert read(CITY).report.warnings == []


@pytest.mark.parametrize("null", ["NULL", "null", "\\N", "(null)", "None", "NaN", "nan", "<NA>", "#N/A", "undefined"])
@pytest.mark.parametrize(("field", "reason"), [("user", "no user"), ("poi", "no POI id")])
def test_a_null_is_no_id(null, field, reason):
    dataset = read(file(CITY.assign(**{field: CITY[field].mask(FIRST_THREE, null)})))
    assert (dataset.id, dataset.report.dropped) == (read(CITY[3:]).id, {reason: 3})


def test_a_null_is_no_category_name_or_trajectory():
    dataset = read(CITY.assign(category="\\N", name="NULL", trajectory="None"))
    assert (len(dataset.categories), set(dataset.pois["name"]), dataset.has_trajectories) == (0, {""}, False)


@pytest.mark.parametrize("user", ["NA", "-1", "Nan", "unknown"])
def test_an_id_that_may_be_real_is_kept_with_a_warning(user):
    dataset = read(CITY.assign(user=CITY["user"].mask(FIRST_THREE, user)))
    assert user in dataset.users
    assert f"kept as ids: '{user}' (3 rows)" in dataset.report.warnings[0]


@pytest.mark.parametrize("units", list(permutations([1, 10**3, 10**6, 10**9], 2)))
@pytest.mark.parametrize("every", [2, 50])
def test_each_number_is_read_in_its_own_unit(units, every):
    assert read(CITY.assign(time=SECONDS * np.where(CITY.index % every, *units))).id == read(CITY).id


@pytest.mark.parametrize(
    ("times", "placeholder"),
    [
        *((TEXT, day) for day in ("1900-01-01", "1969-12-31 19:00", "1980-01-06", "2000-01-01", "2099-12-31 23:59")),
        *((SECONDS, number) for number in (1, 86_400, 999_999_999, 2**31 - 1, 2**32 - 1, -2_208_988_800)),
        (CITY["time"].dt.strftime("%Y%m%d%H%M"), "197001010000"),
        (CITY["time"].dt.strftime("%d %b %Y %H:%M"), "1 Jan 1970 00:00"),
    ],
)
@pytest.mark.parametrize("rows", [3, 60])
def test_placeholder_dates_are_dropped(times, placeholder, rows):
    dataset = read(CITY.assign(time=times.mask(CITY.index < rows, placeholder)))
    assert (dataset.id, dataset.report.dropped) == (read(CITY[rows:]).id, {"placeholder date": rows})


def test_placeholders_are_dropped_even_if_most_rows_have_one():
    dataset = read(CITY.assign(time=TEXT.where(CITY.index < 50, "1970-01-01")))
    assert dataset.id == read(CITY[:50]).id
    assert "of the rows could not be used" in " ".join(dataset.report.warnings)


@pytest.mark.parametrize("years", [-8, -1, 1, 10])
def test_a_distant_date_that_may_be_true_is_kept_with_a_warning(years):
    dataset = read(CITY.assign(time=CITY["time"].mask(FIRST_THREE, CITY["time"] + pd.DateOffset(years=years))))
    assert len(dataset) == len(CITY)
    assert "were kept: 3 of them" in dataset.report.warnings[0]


def test_two_periods_of_collection_are_kept_with_no_warning():
    dataset = read(pd.concat([CITY, CITY.assign(time=CITY["time"] + pd.DateOffset(years=6))]))
    assert (len(dataset), dataset.report.warnings) == (2 * len(CITY), [])


@pytest.mark.parametrize(
    ("times", "cause"),
    [(CITY.index * (90_000 // len(CITY)), "not dates"), (pd.to_datetime(SECONDS), "wrong unit")],
)
def test_times_that_are_no_dates_are_refused(times, cause):
    with pytest.raises(PoicoreError, match=cause):
        read(CITY.assign(time=times))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai", "Asia/Kolkata", "America/Los_Angeles", "Europe/London"])
@pytest.mark.parametrize("as_seconds", [True, False])
def test_midnights_of_any_zone_are_local_dates(zone, as_seconds):
    # These dates cross the changes to summer time.
    days = pd.Series(pd.Timestamp("2021-03-01") + pd.to_timedelta(CITY.index % 40, "D"))
    marked = days.dt.tz_localize(zone)
    dataset = read(CITY.assign(time=marked.dt.as_unit("s").astype("int64") if as_seconds else marked))
    assert dataset.id == read(CITY.assign(time=days)).id
    assert "no time of day" in " ".join(dataset.report.warnings)


def test_some_dates_with_no_time_of_day_get_a_warning():
    table = CITY.assign(time=TEXT.where(CITY.index % 5 > 0, TEXT.str[:10]))
    assert "at exactly 00:00:00" in warnings_of(table)


def test_times_that_lack_the_zone_of_the_others_get_a_warning():
    assert "have a time zone and 3 do not" in warnings_of(CITY.assign(time=UTC.astype("str").mask(FIRST_THREE, TEXT)))


def test_the_report_says_which_coordinate_was_read_first():
    dataset = read(CITY.drop(columns=["lat", "lon"]).assign(point="[2.35, 48.86]"), clock="local")
    assert (dataset.lat[0], "read lon-first" in " ".join(dataset.report.notes)) == (48.86, True)


def test_a_place_far_from_the_rest_gets_a_warning():
    is_wrong = CITY["poi"] == CITY["poi"].value_counts().index[-1]
    assert "far from the rest were kept: 1 of" in warnings_of(CITY.assign(lon=CITY["lon"].mask(is_wrong, -CITY["lon"])))


@pytest.mark.parametrize(
    "names",
    [
        "train.csv validate.csv test.csv",
        "a_trn.txt a_tune.txt a_tst.txt",
        "NYCTrainSet.csv NYCDevSet.csv NYCTestSet.csv",
        "trainset.csv eval.csv testset.csv",
        "train.csv val.csv hold-out.csv",
        "train_test_split_train.csv train_test_split_val.csv train_test_split_test.csv",
    ],
)
def test_sets_go_by_their_usual_names(names):
    assert parts_in_names(names.split()) == [0, 1, 2]


def test_a_file_that_is_named_as_no_set_is_a_question():
    files = [file(CITY[:100], "train.csv"), file(CITY[100:150], "other.csv"), file(CITY[150:], "test.csv")]
    with pytest.raises(AmbiguousInput, match=r"but not 'other\.csv'"):
        read(*files)
    assert read(*files, columns={"split": ""}).id == read(CITY).id


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_check_in_in_several_sets_stays_in_the_earliest(order):
    expected = read(CITY.assign(split=np.select([CITY.index < 100, CITY.index < 150], ["train", "val"], "test")))
    sets = [("train", CITY[:100]), ("tune", CITY[90:150]), ("test", CITY[95:])]
    files = [file(sets[number][1], f"{sets[number][0]}.csv") for number in order]
    column = pd.concat(sets[number][1].assign(phase=sets[number][0]) for number in order)
    for dataset in (read(*files), read(column)):
        assert dataset.id == expected.id
        assert "share 60 check-ins" in dataset.report.warnings[0]


def test_rows_in_no_set_get_a_warning():
    assert "puts 3 check-ins in no training" in warnings_of(CITY.assign(split=np.where(FIRST_THREE, "", "train")))


def test_the_report_names_the_columns_of_the_poi_table_and_its_faults():
    places = CITY.drop_duplicates("poi")[["poi", "lat", "lon"]].assign(venue_type="Listed")
    places = places.rename(columns={"lat": "y", "lon": "x"})
    dataset = read(CITY, pois=pd.concat([places[1:], places[1:2].assign(venue_type="Other")]))
    assert [dataset.report.columns[field] for field in ("lat", "lon", "category")] == ["y", "x", "venue_type"]
    assert "disagree for 1 POI" in dataset.report.warnings[0]
    assert f"no category for {(CITY['poi'] == CITY['poi'][0]).sum()} of the rows" in " ".join(dataset.report.notes)


@pytest.mark.parametrize("name", ["made.csv", "made.json"])
def test_a_stated_encoding_is_applied_strictly(name):
    table = CITY[:2].assign(category=["喫茶", "①番"], time=TEXT[:2])
    text = (
        table.to_csv(index=False)
        if "csv" in name
        else "\n" + table.to_json(orient="records", lines=True, force_ascii=False)
    )
    assert set(read(file(text.encode("cp932"), name), encoding="cp932").categories) == {"喫茶", "①番"}
    assert set(read(file(text.encode("utf-8-sig"), name), encoding="utf-8").categories) == {"喫茶", "①番"}
    with pytest.raises(PoicoreError, match=r"line 3 has the byte 0x87.*encoding='cp932'"):
        read(file(text.encode("cp932"), name), encoding="shift_jis")
    with pytest.raises(PoicoreError, match="not valid utf-8: line 2 "):
        read(file(text.encode("cp932"), name), encoding="utf-8")


def test_a_warning_stored_by_an_earlier_release_leads_too():
    assert warnings_and_notes(["Times are local.", "Warning: different places."]) == (
        ["Different places."],
        ["Times are local."],
    )
