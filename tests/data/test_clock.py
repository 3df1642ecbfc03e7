"""The check that nights are quiet."""

import numpy as np
import pandas as pd
import pytest

from poicore import AmbiguousInput, PoicoreError
from poicore.cli.output import in_flags
from poicore.data.demo import demo_table
from poicore.data.reading.importer import read_checkins
from poicore.data.reading.options import ReadOptions
from poicore.errors import worded

CITY = demo_table(people=6, weeks=2)
LOCAL = CITY["time"]
UTC = LOCAL.dt.tz_localize("America/New_York").dt.tz_convert(None)
MARKED = "%Y-%m-%dT%H:%M:%SZ"


def read(table, **options):
    return read_checkins([table], "made", None, ReadOptions(**options)).dataset


@pytest.mark.parametrize(
    ("table", "clock"),
    [
        (CITY.assign(time=UTC), "utc"),
        (CITY.assign(time=UTC.dt.strftime(MARKED), dyna_id=CITY.index), "utc"),
        (CITY.assign(time=LOCAL.dt.strftime(MARKED)), "local"),
        (CITY.assign(time=LOCAL.dt.as_unit("s").astype("int64")), "local"),
    ],
)
def test_the_wrong_clock_is_a_question_whose_first_choice_is_right(table, clock):
    with pytest.raises(AmbiguousInput, match="the nights would be quiet") as asked:
        read(table)
    assert (asked.value.option, asked.value.choices[0]) == ("clock", clock)
    assert read(table, clock=clock).id == read(CITY).id
    assert "quietest local hours" in " ".join(read(table, clock=asked.value.choices[1]).report.notes)


@pytest.mark.parametrize("hours", [8, -5.5])
def test_a_shift_corrects_times_that_fit_neither_clock(hours):
    table = CITY.assign(time=(UTC - pd.Timedelta(hours=hours)).dt.as_unit("s").astype("int64"))
    assert read(table, shift_hours=hours).id == read(CITY).id


def test_the_question_names_the_shift():
    with pytest.raises(AmbiguousInput, match="It may be neither") as asked:
        read(CITY.assign(time=UTC))
    assert worded(asked.value.parts, in_flags).endswith("If neither fits, add --shift-hours H.")


@pytest.mark.parametrize("hours", [480, float("nan"), "8"])
def test_a_shift_is_a_number_of_hours(hours):
    with pytest.raises(PoicoreError, match="from -24 to 24"):
        read(CITY, shift_hours=hours)


def test_if_neither_clock_fits_there_is_a_caution():
    assert "The clock may be wrong" in " ".join(read(CITY.assign(time=LOCAL + pd.Timedelta(hours=12))).report.notes)


@pytest.mark.parametrize("seed", range(20))
def test_times_with_no_rhythm_raise_no_doubt(seed):
    random = LOCAL[0] + pd.to_timedelta(np.random.default_rng(seed).integers(30 * 86_400, size=len(CITY)), "s")
    assert "quietest" not in " ".join(read(CITY.assign(time=random)).report.notes)


def test_the_report_counts_each_local_hour():
    report = read(CITY.assign(time=UTC.dt.strftime(MARKED))).report
    assert report.hours == np.bincount(LOCAL.dt.hour, minlength=24).tolist()
    assert "quietest" not in " ".join(report.notes)
