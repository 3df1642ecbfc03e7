import gzip
import io
from datetime import UTC, datetime
from unicodedata import normalize

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poicore import PoicoreError
from poicore.data.reading.importer import read_checkins
from poicore.data.reading.values import without_nulls

LETTERS = st.characters(categories=["L", "N", "P", "S"], include_characters=" ")
TEXT = st.text(LETTERS, min_size=1, max_size=8).filter(
    lambda text: (
        text == normalize("NFC", text).strip() and text[-2:] not in (".0", ",0") and without_nulls(pd.Series([text]))[0]
    )
)
PLACE = st.tuples(st.floats(1, 80), st.floats(-180, 180), TEXT)
TIME = st.datetimes(datetime(2010, 1, 1), datetime(2014, 1, 1), timezones=st.just(UTC))
SAMPLE = b"user,poi,lat,lon,time,split\n" + b"".join(
    b'u,"p%d",40.7,-74,2012-04-1%d 10:00,train\n' % (n, n) for n in range(6)
)


@st.composite
def tables(draw):
    places = draw(st.dictionaries(TEXT, PLACE, min_size=1, max_size=4))
    visits = draw(st.lists(st.tuples(TEXT, st.sampled_from(sorted(places)), TIME), min_size=1, max_size=8, unique=True))
    rows = [(user, poi, *places[poi], time) for user, poi, time in visits]
    return pd.DataFrame(rows, columns=["user", "poi", "lat", "lon", "name", "time"])


@given(
    tables(),
    st.sampled_from([",", ";", "\t", "|", "parquet"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.booleans(),
)
def test_any_table_that_is_written_out_reads_back_the_same(table, form, encoding, packed):
    data = table.to_parquet() if form == "parquet" else table.to_csv(sep=form, index=False).encode(encoding)
    found = read_checkins([io.BytesIO(gzip.compress(data) if packed else data)], "made").dataset.checkins
    assert sorted(found[table.columns].to_numpy().tolist()) == sorted(table.to_numpy().tolist())


@st.composite
def damaged(draw):
    data = bytearray(draw(st.sampled_from([SAMPLE, SAMPLE.decode().encode("utf-16"), gzip.compress(SAMPLE, mtime=0)])))
    for _ in range(draw(st.integers(1, 5))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.integers(0, 12))] = draw(
            st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b",", b"1e999", b"/"])
        )
    return bytes(data)


@pytest.mark.long
@settings(max_examples=250)
@given(st.binary(max_size=200) | st.text(max_size=80).map(str.encode) | damaged())
def test_any_bytes_give_a_dataset_or_a_clear_refusal(data):
    try:
        report = (dataset := read_checkins([io.BytesIO(data)], "made").dataset).report
    except PoicoreError as refusal:
        assert len(str(refusal).split(". ")) >= 2, "a cause and a remedy"
    else:
        assert len(dataset) + sum(report.dropped.values()) == report.rows_read <= 12
