"""Files as they are downloaded, saved and typed. Every fixture here is made up."""

import gzip
import io
import pickle
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest

from benchmarks.generated import write_tsmc_zip
from poicore import AmbiguousInput, PoicoreError
from poicore.cli.output import in_flags
from poicore.data.reading import sources, text_table
from poicore.data.reading.importer import read_checkins
from poicore.data.reading.options import ReadOptions
from poicore.errors import worded
from ui.remedies import for_pages

CLEAN = """user,poi,lat,lon,time,category
007,NA,40.75,-73.98,2012-04-13 18:00:00,Café
007,b,40.7,-74.0,2012-04-14 09:30:00,"Bar, ""Old"" Town"
nul,b,40.7,-74.0,2012-12-03 00:05:00,"Bar, ""Old"" Town"
"""
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
WHEN = pd.to_datetime(FRAME["time"])
UTC = WHEN.dt.tz_localize("America/New_York").dt.tz_convert("UTC")
EPOCH = UTC.dt.as_unit("s").astype("int64")


def file(content, name="made.csv"):
    made = io.BytesIO(content.encode() if isinstance(content, str) else content)
    made.name = name
    return made


def read(*contents, pois=None, **options):
    files = [file(content) if isinstance(content, str | bytes) else content for content in contents]
    return read_checkins(files, "made", pois, ReadOptions(**options))


def zipped(members, name="made.zip"):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return file(packed.getvalue(), name)


def saved(write, name):
    write(buffer := io.BytesIO())
    return file(buffer.getvalue(), name)


def csv(frame=FRAME, **options):
    return frame.to_csv(index=False, **options)


def timed(values, header="time"):
    return csv(FRAME.assign(time=values).rename(columns={"time": header}))


def points():
    where = geopandas.points_from_xy(FRAME["lon"].astype(float), FRAME["lat"].astype(float))
    return geopandas.GeoDataFrame(FRAME.drop(columns=["lat", "lon"]), geometry=where, crs=4326)


def test_a_clean_file_gives_exactly_its_values():
    dataset = read(CLEAN).dataset
    rows = dataset.checkins
    assert (
        rows[["user", "poi", "category"]].to_numpy().tolist() == FRAME[["user", "poi", "category"]].to_numpy().tolist()
    )
    assert rows["time"].astype(str).tolist() == [
        "2012-04-13 22:00:00+00:00",
        "2012-04-14 13:30:00+00:00",
        "2012-12-03 05:05:00+00:00",
    ]
    assert rows["local_time"].tolist() == WHEN.tolist()
    assert rows["lat"].tolist() == [40.75, 40.7, 40.7]
    assert "read as local" in " ".join(dataset.report.notes)


NUMBERS = FRAME.astype({"lat": float, "lon": float})
SAME = {
    "crlf": lambda: CLEAN.replace("\n", "\r\n"),
    "cr": lambda: CLEAN.replace("\n", "\r"),
    "no last newline": lambda: CLEAN.strip(),
    "bom": lambda: CLEAN.encode("utf-8-sig"),
    "decomposed accents": lambda: CLEAN.replace("é", "e\u0301"),
    "wide digits": lambda: CLEAN.replace("40.75", "４０.７５").replace("18:00", "１８:00"),
    "latin-1": lambda: CLEAN.encode("latin-1"),
    "utf-16": lambda: csv(sep="\t").encode("utf-16"),
    "semicolons and decimal commas": lambda: csv(NUMBERS, sep=";", decimal=","),
    "quoted decimal commas": lambda: csv(NUMBERS, decimal=","),
    "pipes": lambda: csv(sep="|"),
    "all quoted": lambda: csv(quoting=1),
    "title": lambda: "Check-ins, April\nExported by hand\n\n" + CLEAN,
    "sep line": lambda: "sep=;\n" + csv(sep=";"),
    "empty rows": lambda: CLEAN.replace("\n", "\n\n,,,,,\n"),
    "trailing commas": lambda: CLEAN.replace("\n", ",,\n").replace("category,,", "category"),
    "spaces": lambda: CLEAN.replace("00,", "00, ").replace("007,", " 007 , "),
    "header case": lambda: CLEAN.replace(
        "user,poi,lat,lon,time,category", "User ID,VENUE_ID,Latitude,LNG,Time,Category"
    ),
    "joined files": lambda: CLEAN.replace("nul,", CLEAN.splitlines()[0] + "\nnul,"),
    "reversed rows and columns": lambda: csv(FRAME.iloc[::-1, ::-1]),
    "gzip": lambda: file(gzip.compress(CLEAN.encode()), "made.csv.gz"),
    "zip": lambda: zipped({"a/made.csv": CLEAN, "README.txt": "About", "__MACOSX/a/._made.csv": b"\0"}),
    "excel": lambda: saved(lambda to: NUMBERS.assign(time=WHEN).to_excel(to, index=False, startrow=2), "made.xlsx"),
    "parquet": lambda: saved(NUMBERS.assign(time=UTC).to_parquet, "made.parquet"),
    "geoparquet": lambda: saved(points().to_parquet, "made.parquet"),
    "geojson": lambda: file(points().to_json(drop_id=True), "made.geojson"),
    "geopackage": lambda: saved(lambda to: points().to_file(to, driver="GPKG", layer="made"), "made.gpkg"),
    "data frame": lambda: NUMBERS.assign(time=WHEN),
    "iso with z": lambda: timed(UTC.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z")),
    "iso with offsets": lambda: timed(UTC.dt.tz_convert("America/New_York").map(pd.Timestamp.isoformat)),
    "utc in the header": lambda: timed(UTC.dt.tz_localize(None), "Time (UTC)"),
    "foursquare": lambda: timed(UTC.dt.strftime("%a %b %d %H:%M:%S +0000 %Y")),
    "java": lambda: timed(UTC.dt.strftime("%a %b %d %H:%M:%S GMT %Y")),
    "go": lambda: timed(UTC.dt.strftime("%Y-%m-%d %H:%M:%S +0000 UTC")),
    "short offsets": lambda: timed(FRAME["time"] + [" GMT-4", " GMT-4", " UTC-5"]),
    "compact to the minute": lambda: timed(WHEN.dt.strftime("%Y%m%d%H%M")),
    "a note of several lines": lambda: csv(FRAME.assign(tip="Good, cheap, near, loud,\nand warm, clean, open, fun")),
    "epoch seconds": lambda: timed(EPOCH),
    "epoch milliseconds": lambda: timed(EPOCH * 1000),
    "epoch as floats": lambda: timed(EPOCH.astype(float)),
    "day first": lambda: timed(WHEN.dt.strftime("%d.%m.%Y %H:%M")),
    "month first": lambda: timed(WHEN.dt.strftime("%m/%d/%y %I:%M %p")),
    "month names": lambda: timed(WHEN.dt.strftime("%d %b %Y %H:%M")),
    "compact": lambda: timed(WHEN.dt.strftime("%Y%m%d%H%M%S")),
    "spreadsheet days": lambda: timed((WHEN - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)),
    "two columns": lambda: csv(FRAME.assign(date=WHEN.dt.strftime("%d/%m/%Y"), time=WHEN.dt.strftime("%H:%M"))),
    "a spreadsheet's short dates": lambda: timed(WHEN.dt.strftime("%d-%b-%y %H:%M")),
    "oracle": lambda: timed(WHEN.dt.strftime("%d-%b-%y %I.%M.%S.000000 %p").str.upper()),
    "dots in the time": lambda: timed(WHEN.dt.strftime("%d.%m.%Y %H.%M")),
    "h in the time": lambda: timed(WHEN.dt.strftime("%d/%m/%Y %Hh%M")),
    "a zone's name": lambda: timed(UTC.dt.tz_convert("Asia/Tokyo").dt.strftime("%Y-%m-%d %H:%M:%S Asia/Tokyo")),
    "java's zone": lambda: timed(UTC.dt.strftime("%Y-%m-%dT%H:%M+00:00[Africa/Abidjan]")),
    "a zone's abbreviation": lambda: timed(UTC.dt.tz_convert("America/Denver").dt.strftime("%a %b %d %H:%M:%S %Z %Y")),
    "date and hour": lambda: csv(FRAME.assign(time=WHEN.dt.date, hour=WHEN.dt.strftime("%H:%M"))),
    **{
        f"{name} and hour": lambda dates=dates: csv(FRAME.assign(time=dates, hour=WHEN.dt.strftime("%H:%M")))
        for name, dates in {
            "day, month's name": WHEN.dt.strftime("%d %B %Y"),
            "month's name, day": WHEN.dt.strftime("%a, %b %d, %Y"),
            "midnight": WHEN.dt.strftime("%Y-%m-%d 00:00:00"),
            "day number": (WHEN.dt.tz_localize(None) - pd.Timestamp("1899-12-30")).dt.days,
        }.items()
    },
    "date, hour and minute": lambda: csv(
        FRAME.drop(columns="time").assign(date=WHEN.dt.date, hour=WHEN.dt.hour, minute=WHEN.dt.minute)
    ),
    "exact scientific times": lambda: timed(EPOCH.map("{:.18e}".format)),
    "json": lambda: file(NUMBERS.to_json(orient="records"), "made.json"),
    "json lines": lambda: file(NUMBERS.to_json(orient="records", lines=True), "made.jsonl"),
    "json by columns": lambda: file(NUMBERS.to_json(), "made.json"),
    "json under a key": lambda: file(NUMBERS.to_json(orient="table", index=False), "made.json"),
    "aligned with spaces": lambda: csv(sep="\t", quoting=1).replace("\t", "    ").replace("\n", " \n  "),
    "lat and lon in one cell": lambda: csv(
        FRAME.drop(columns=["lat", "lon"]).assign(coords=FRAME["lat"] + ", " + FRAME["lon"])
    ),
    "lon first by the header": lambda: csv(
        FRAME.drop(columns=["lat", "lon"]).assign(lon_lat=FRAME["lon"] + " " + FRAME["lat"])
    ),
    "categories as records": lambda: FRAME.assign(category=[[{"id": 1, "name": name}] for name in FRAME["category"]]),
    "a second id that groups alike": lambda: csv(FRAME.assign(venue_id=["x", "y", "y"], uid=[5, 5, 6])),
    "the same instants twice": lambda: csv(FRAME.assign(time=UTC, timestamp=EPOCH)),
    "offset in minutes": lambda: csv(FRAME.assign(utc_offset=[-240, -240, -300])),
    "offset in hours": lambda: csv(FRAME.assign(timezone=[-4, -4, -5])),
    "offset spelt": lambda: csv(FRAME.assign(offset=["-04:00", "UTC-4", "-0500"])),
    "a sign and a compass point": lambda: csv(FRAME.assign(lon=FRAME["lon"] + " W")),
    "offsets in two units": lambda: csv(FRAME.assign(utc_offset=[-240, -4, -300])),
    "compass points": lambda: csv(FRAME.assign(lat=FRAME["lat"] + "° N", lon=FRAME["lon"].str[1:] + "° W")),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_dataset(form):
    imported = read(SAME[form]())
    pd.testing.assert_frame_equal(imported.dataset.checkins, read(CLEAN).dataset.checkins)
    assert (imported.dataset.id, imported.dataset.report.rows_read) == (read(CLEAN).dataset.id, 3)


FOURSQUARE = "Fri Apr 13 22:00:00 +0000 2012"
LAYOUTS = {
    "snap": {"a.txt": "1\t2012-04-13T22:00:00Z\t40.75\t-73.98\t9\n"},
    "brightkite": {
        "a.txt": "1\t2012-04-13T22:00:00Z\t40.75\t-73.98\t9\n1\t2012-04-14T22:00:00Z\t0.0\t0.0\t00ab\n1\t\t\t\t\n"
    },
    "tsmc": {"a.txt": f'1\t9\t4bf5\t"Bar\t40.75\t-73.98\t-240\t{FOURSQUARE}\n'},
    "foursquare global": {"a_Checkins.txt": f"1\t9\t{FOURSQUARE}\t-240\n", "a_POIs.txt": "9\t40.75\t-73.98\tBar\tUS\n"},
    "getnext": {
        "a.csv": "user_id,POI_id,POI_catid,POI_catid_code,POI_catname,latitude,longitude,timezone,UTC_time,local_time\n"
        "1,9,4b,3,Bar,40.75,-73.98,-240,2012-04-13 22:00:00+00:00,2012-04-13 18:00:00+00:00\n"
    },
    "massive-steps": {
        "a.csv": "trail_id,user_id,venue_id,latitude,longitude,name,address,venue_category,venue_category_id,"
        "venue_city_latitude,venue_city_longitude,venue_country,timestamp\n"
        "t,1,9,40.75,-73.98,居酒屋,Here,Bar,4b,35.6,139.6,US,2012-04-13 18:00:00\n"
    },
    "libcity": {
        "a.dyna": "dyna_id,type,time,entity_id,location\n0,trajectory,2012-04-13T18:00:00Z,1,9\n",
        "a.geo": 'geo_id,type,coordinates,venue_category_id,venue_category_name\n9,Point,"[-73.98,40.75]",4b,Bar\n',
    },
    "recbole": {
        "a.inter": "user_id:token\tvenue_id:token\ttimezone_offset:float\ttimestamp:float\n1\t9\t-240\t1334354400\n",
        "a.item": "venue_id:token\tvenue_category_name:token_seq\tlatitude:float\tlongitude:float\n"
        "9\tBar\t40.75\t-73.98\n",
    },
    "trackintel": {
        "a.csv": "id,user_id,started_at,finished_at,geom,location_id\n"
        "0,1.0,2012-04-13 22:00:00+00:00,2012-04-13 23:00:00+00:00,POINT (-73.98 40.75),9.0\n"
    },
}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_public_layouts(layout, packed):
    files = [zipped(LAYOUTS[layout])] if packed else [file(text, name) for name, text in LAYOUTS[layout].items()]
    (row,) = read(*files).dataset.checkins.itertuples()
    assert (row.user, row.poi, row.lat, row.lon) == ("1", "9", 40.75, -73.98)
    assert (row.time, row.local_time) == (UTC[0], WHEN[0])
    assert row.category.strip('"') == ("Bar" if "Bar" in "".join(LAYOUTS[layout].values()) else "")


def test_without_a_poi_id_coordinates_identify_the_place():
    dataset = read(
        csv(FRAME.drop(columns="poi").set_axis(["uid", "lat", "lng", "datetime", "category"], axis=1))
    ).dataset
    assert dataset.checkins["poi"].tolist() == ["40.75,-73.98", "40.7,-74.0", "40.7,-74.0"]


def test_files_named_as_parts_give_the_split():
    lines = CLEAN.splitlines(keepends=True)
    parts = {f"NYC_{part}.csv": lines[0] + line for part, line in zip(("train", "val", "test"), lines[1:], strict=True)}
    assert read(zipped(parts)).dataset.visits["split"].tolist() == [0, 1, 2]


def test_an_archive_of_two_cities_asks_which(tmp_path):
    write_tsmc_zip(tmp_path / "tsmc.zip", 2_000, 30, 400)
    with pytest.raises(AmbiguousInput, match="member=") as asked:
        read(tmp_path / "tsmc.zip")
    assert [choice[-7:] for choice in asked.value.choices] == ["NYC.txt", "TKY.txt"]
    dataset = read(tmp_path / "tsmc.zip", member="nyc").dataset
    assert (len(dataset), len(dataset.pois), "Café" in dataset.categories) == (2_000, 400, True)


SWAPPED = FRAME.rename(columns={"lat": "lon", "lon": "lat"})
QUESTIONS = [
    (timed(["3/4/2012 10:00"] * 3), "date_order=", {"date_order": "day-first"}),
    (timed(["13/4/2012 10:00", "4/14/2012 10:00", "1/1/2012"]), "date_order=", {"date_order": "month-first"}),
    (csv(FRAME.assign(venue_id=["x", "y", "z"])), "be the poi", {"columns": {"poi": "venue_id"}}),
    (csv(FRAME.assign(local_time=UTC)), "be the time", {"columns": {"time": "time"}}),
    (timed(UTC, "local_time"), "clock=", {"clock": "utc"}),
    (csv(FRAME.assign(zone=[3, 7, 7])), "Are they offsets", {"columns": {"utc_offset": ""}}),
    (csv(SWAPPED), "Antarctica", {"columns": {"lat": "lon"}}),
    (
        timed(["24-04-13 10:00", "24-04-14 10:00", "24-05-15 10:00"]),
        "the day or the year",
        {"date_order": "year-first"},
    ),
    (timed(FRAME["time"] + " CST"), "not the name of one time zone", {"clock": "local"}),
    (
        csv(SWAPPED.assign(geom="[" + SWAPPED["lon"] + "," + SWAPPED["lat"] + "]").drop(columns=["lat", "lon"])),
        "first in 'geom'",
        {"point_order": "lat-first"},
    ),
    (csv(FRAME.assign(lat=139.7, lon=35.6)), "beyond 90", {"columns": {"lat": "lon", "lon": "lat"}}),
    (csv(FRAME.assign(lat=-0.1, lon=65, offset=-60)), "offsets", {"columns": {"lat": "lat", "lon": "lon"}}),
]


@pytest.mark.parametrize(("content", "flag", "answer"), QUESTIONS)
def test_where_two_readings_fit_it_asks(content, flag, answer):
    with pytest.raises(AmbiguousInput, match=flag):
        read(content)
    assert len(read(content, **answer).dataset) >= 2


def test_stated_options_are_obeyed():
    assert read(CLEAN, clock="utc").dataset.summary()["first"] == "2012-04-13T18:00:00Z"
    assert (
        read(timed(["3/4/2012 10:00"] * 3), date_order="month-first").dataset.summary()["first"]
        == "2012-03-04T15:00:00Z"
    )
    assert not len(read(CLEAN, columns={"category": ""}).dataset.categories)
    assert "喫茶" in read(CLEAN.replace("Café", "喫茶").encode("shift_jis"), encoding="shift_jis").dataset.categories


@pytest.mark.parametrize(
    ("dates", "options", "first"),
    [
        (["24-04-13", "24-04-14"], {"date_order": "year-first"}, "2024-04-13"),
        (["99-04-13", "99-04-14"], {}, "1999-04-13"),
        ([f"{day}/04/12" for day in range(13, 20)], {}, "2012-04-13"),
        (["1/1/2012", "2/2/2012"], {}, "2012-01-01"),
        (["-31536000", "-31535000"], {"clock": "local"}, "1969-01-01"),
    ],
)
def test_dates_that_need_no_question_or_have_their_answer(dates, options, first):
    dataset = read(FRAME.iloc[[0] * len(dates)].assign(time=dates), **options).dataset
    assert (len(dataset), dataset.checkins["local_time"].min()) == (len(dates), pd.Timestamp(first))


LONG_IDS = 1234567890123456789 + np.arange(3) * 10**12
ROUNDED = {
    "shortened ids": ("user", lambda: csv(FRAME.assign(user="1.23457E+18"))),
    "with a decimal comma": ("poi", lambda: csv(FRAME.assign(poi="1,23457E+18"), sep=";")),
    "ids padded with zeros": ("poi", lambda: csv(FRAME.assign(poi=LONG_IDS // 10**4 * 10**4))),
    "floats": ("poi", lambda: FRAME.assign(poi=LONG_IDS.astype(float))),
    "small floats": ("user", lambda: FRAME.assign(user=np.float32([20_000_001, 20_000_002, 20_000_003]))),
    "a workbook": ("poi", lambda: saved(lambda to: FRAME.assign(poi=LONG_IDS).to_excel(to, index=False), "a.xlsx")),
    "shortened times": ("time", lambda: timed((EPOCH * 1000).map("{:.5E}".format))),
}


@pytest.mark.parametrize("form", ROUNDED)
def test_a_column_that_lost_digits_is_used_only_if_named(form):
    field, make = ROUNDED[form]
    with pytest.raises(AmbiguousInput, match=f"'{field}' has lost digits in 3 of 3"):
        read(make())
    assert "lost digits" in " ".join(read(make(), columns={field: field}).dataset.report.notes)


def test_whole_long_ids_pass_and_one_rounded_id_gets_a_caution():
    assert "digits" not in " ".join(read(FRAME.assign(poi=LONG_IDS, user=["1e+05", "12e45", "7"])).dataset.report.notes)
    assert "lost digits in 1 of 3" in " ".join(read(FRAME.assign(poi=["4.00E+10", "b", "b"])).dataset.report.notes)


def test_one_column_is_not_both_coordinates():
    with pytest.raises(PoicoreError, match="cannot be both lat and lon"):
        read(CLEAN, columns={"lat": "lat", "lon": "LAT"})


def test_a_categorys_id_is_not_offered_as_the_poi():
    with pytest.raises(AmbiguousInput) as asked:
        read(FRAME.assign(venue_id=["x", "y", "z"], venueCategoryId=1, root_cat_id=2, org_id=3))
    assert asked.value.choices == ["poi", "venue_id", "org_id"]


def test_of_ids_that_group_alike_the_one_that_joins_the_places_is_taken():
    visits = FRAME[["user", "poi", "time"]].assign(venue_id=["x", "y", "y"])
    places = pd.DataFrame({"venue_id": ["x", "y"], "lat": [40.75, 40.7], "lon": -74})
    assert read(visits, pois=places).dataset.checkins["lat"].tolist() == [40.75, 40.7, 40.7]


def test_each_city_in_an_archive_gets_its_own_places():
    inter, item = LAYOUTS["recbole"].values()
    files = {
        "fs_NYC.inter": inter,
        "fs_NYC.item": item,
        "fs_TKY.inter": inter,
        "fs_TKY.item": item.replace("Bar", "Inn"),
    }
    for city, category in (("NYC", "Bar"), ("TKY", "Inn")):
        assert read(zipped(files), member=f"fs_{city}.inter").dataset.categories.tolist() == [category]


def test_data_with_no_revisits_gets_a_note():
    table = FRAME.iloc[[0] * 4].assign(poi=list("abcd"))
    assert "no revisits" in " ".join(read(table).dataset.report.notes)
    assert "revisits" not in " ".join(
        read(table.assign(poi=list("abca"), time=EPOCH[0] + np.arange(4))).dataset.report.notes
    )


def test_the_report_names_the_encoding_and_shows_text_as_read():
    report = read(CLEAN.encode() + "u,c,40.7,-74,2012-05-01,José".encode("latin-1")).dataset.report
    assert report.encoding == "windows-1252"
    assert "'CafÃ©', 'José'" in " ".join(report.notes)


def test_a_question_survives_pickling_and_is_worded_for_python():
    with pytest.raises(AmbiguousInput, match="pass clock='local', or pass clock='utc'") as asked:
        read(timed(UTC, "local_time"))
    copy = pickle.loads(pickle.dumps(asked.value))
    assert (str(copy), vars(copy)) == (str(asked.value), vars(asked.value))
    assert worded(copy.parts, in_flags).endswith("add --clock local, or add --clock utc.")
    assert for_pages(copy.parts).endswith("choose utc for “The times are”, under “Reading options”.")


def test_unusable_rows_are_counted_with_their_lines():
    faults = {
        "duplicate": "007,NA,40.75,-73.98,2012-04-13 18:00:00,",
        "no user": ",b,40.7,-74,2012-05-01,",
        "no POI id": "u,,40.7,-74,2012-05-01,",
        "no time": "u,b,40.7,-74",
        "unreadable time": "u,b,40.7,-74,2012-02-31 10:00,",
        "no coordinates": "u,c,,n/a,2012-05-01,",
        "unreadable coordinates": "u,c,40.7,(74),2012-05-01,",
        "coordinates out of range": "u,c,40.7,-190,2012-05-01,",
        "coordinates at 0,0": "u,c,0,0.0,2012-05-01,",
        "too many cells": "u,c,40.7,-74,2012-05-01,Bar,Grill",
    }
    imported = read("A title\n" + CLEAN + '\nv,d,40.7,-74,2012-05-01,"Two\nlines"\n' + "\n".join(faults.values()))
    assert dict(zip(imported.dropped_rows["reason"], imported.dropped_rows["line"], strict=True)) == dict(
        zip(faults, range(9, 19), strict=True)
    )
    report = imported.dataset.report
    assert (report.rows_read, len(imported.dataset), report.dropped) == (14, 4, dict.fromkeys(faults, 1))
    assert report.examples["no time"] == ["made.csv line 12: u,b,40.7,-74,,"]


def test_a_poi_takes_its_commonest_values_and_equal_times_keep_the_files_order():
    lines = ("u,z,1,1,A", "u,a,5,5,", "v,z,2,2,B", "w,z,2,2,B")
    rows = "user,poi,lat,lon,category,time\n" + "".join(f"{line},2012-01-01\n" for line in lines)
    found = read(rows).dataset.checkins
    assert found[["poi", "lat", "category"]].to_numpy().tolist()[:2] == [["z", 2.0, "B"], ["a", 5.0, ""]]


def test_categories_take_one_spelling_and_ids_that_look_alike_are_reported():
    dataset = read(csv(FRAME.assign(category=["ｂａｒ.", "Bar", "Bar"], user=["Ab", "ab", "c"]))).dataset
    assert (dataset.categories.tolist(), dataset.users.tolist()) == (["Bar"], ["Ab", "ab", "c"])
    assert "different ids: 'Ab', 'ab'" in " ".join(dataset.report.notes)


def test_clock_changes_keep_local_times_in_order():
    times = ["2012-03-11 02:30", "2012-11-04 01:30", "2012-11-04 02:30"]
    found = read(timed(times)).dataset.checkins
    assert found["local_time"].tolist() == pd.to_datetime(times).tolist()
    assert found["time"].dt.strftime("%H:%M").tolist() == ["07:30", "05:30", "07:30"]


TRACK = pd.DataFrame(
    {"uid": 1, "lat": 40 + np.arange(50) / 1e4, "lng": -74.0, "datetime": 1334354400 + 5 * np.arange(50)}
)
REFUSED = {
    "is empty": "",
    "no rows": CLEAN.splitlines()[0],
    "no column for: time, lat, lon": "user,category\n1,Bar\n",
    "no column for: user, time": "1,2,3\n4,5,6\n",
    "no usable rows .unreadable time: 3": timed(["soon"] * 3),
    "marked CST": timed(["Tue Apr 03 18:00:09 CST 2012"] * 3),
    "Write the times as": timed(["13.04.2012 18.3"] * 3),
    "NumPy array.*numpy.load": saved(lambda to: np.save(to, np.eye(3)), "made.npy"),
    "made.npz is a NumPy array": saved(lambda to: np.savez(to, np.eye(3)), "made.npz"),
    "pickle.*save it as CSV": saved(FRAME.to_pickle, "made.dat"),
    "In it, a.pkl is a Python pickle": zipped({"a.pkl": b""}),
    "Google Timeline": file('{"semanticSegments": [{"visit": {}}]}', "Timeline.json"),
    "several lists.*'a', 'b.c'": file('{"a": [{"lat": 1}], "b": {"c": [{"lat": 2}]}}', "made.json"),
    "one person's, pass columns={'user': ''}": csv(FRAME.drop(columns="user").assign(who=["a", "a", "b"])),
    "like degrees times 10.7": csv(FRAME.assign(lat=407500000, lon=-739800000)),
    "like metres": csv(FRAME.assign(lat=4511322.0, lon=586101.0)),
    "not a list of records": file("[1, 2]", "made.json"),
    "not valid JSON at line 2": file('[{"user": 1},\n{"user"', "made.json"),
    "a web page": "<!DOCTYPE html><title>Sign in</title>",
    r"^made.gpkg is damaged or incomplete\. Download": file(b"SQLite format 3\0", "made.gpkg"),
    "60 s and 0 m apart": csv(TRACK.assign(lat=40 + TRACK.index // 5 / 1e4, datetime=1334354400 + 60 * TRACK.index)),
    "not dates": timed([1, 2, 3]),
    "stay points": csv(TRACK),
    "not a text table": b"\x89PNG\r\n\x1a\n\0\0\0",
    "damaged": gzip.compress(CLEAN.encode())[:-9],
    "quotation mark": CLEAN.splitlines()[0] + '\nu,b,1,1,2012-01-01,"Bar\n' + "u,b,1,1,2012-01-02,Bar\n" * 3,
    "a split is train": csv(FRAME.assign(split="fold1")),
    "holds no table": zipped({"a.png": b""}),
    "Cannot read": Path("no such file.csv"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause):
    with pytest.raises(PoicoreError, match=cause):
        read(REFUSED[cause])


@pytest.mark.parametrize("columns", [{"usr": "user"}, {"user": "who"}])
def test_a_wrong_correction_lists_what_there_is(columns):
    with pytest.raises(PoicoreError, match=r"are.*user.*poi"):
        read(CLEAN, columns=columns)


@pytest.mark.parametrize(
    "pack", [lambda text: text, lambda text: gzip.compress(text.encode()), lambda text: zipped({"a.csv": text})]
)
def test_what_unpacks_past_the_limit_is_refused(monkeypatch, pack):
    monkeypatch.setattr(sources, "MAX_BYTES", 2_000)
    with pytest.raises(PoicoreError, match="more than the limit"):
        read(pack(CLEAN * 50))


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(text_table, "MAX_ROWS", 2)
    # They are refused before any is parsed.
    monkeypatch.setattr(sources, "read_delimited", None)
    halves = ["\n".join(CLEAN.splitlines()[:3]) + "\n"] * 2
    for files in ([CLEAN], [SAME["parquet"]()], [SAME["gzip"]()], [SAME["zip"]()], [SAME["cr"]()], halves):
        with pytest.raises(PoicoreError, match="exceeds the limit"):
            read(*files)


def test_running_out_of_memory_has_a_message(monkeypatch):
    monkeypatch.setattr(sources, "read_delimited", lambda *_: np.empty(2**60, np.int8))
    with pytest.raises(PoicoreError, match="ran out of memory while importing"):
        read(CLEAN)


def test_projected_points_come_back_as_degrees():
    found = read(saved(lambda to: points().to_crs(3857).to_file(to, driver="GPKG", layer="made"), "made.gpkg")).dataset
    assert found.checkins["lon"].tolist() == pytest.approx([-73.98, -74, -74])


def test_a_place_has_one_label_however_many_are_asked_for():
    dataset = read(FRAME.assign(poi=["4b05a777422e3", "4b05a787422e3", "4b05a000001e3"], category="Bar")).dataset
    labels = [dataset.places(np.array([number]))["place"][0] for number in range(3)]
    assert labels == dataset.places(np.arange(3))["place"].tolist() == ["Bar #0001e3", "Bar #77422e3", "Bar #87422e3"]
