"""The formats other than delimited text: data frames, Parquet, point files, JSON and Excel."""

import io
import json
import warnings
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow.parquet as parquet

from poicore.data.reading.delimited import decode, find_heading
from poicore.data.reading.fields import count_fields
from poicore.data.reading.text_table import TextTable, check_size, tidy
from poicore.errors import PoicoreError, Unsound, some_of

# A spreadsheet keeps 15 digits of a number.
_LARGEST_EXACT_CELL = 1e15


def from_frame(name: str, frame: pd.DataFrame) -> TextTable:
    check_size(name, *frame.shape)
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [column for _, column in frame.items()]
    cells = pd.DataFrame(dict(enumerate(map(_as_text, columns))))
    cells.index = pd.RangeIndex(1, len(frame) + 1)
    cells = tidy(cells, list(map(str, frame.columns)))
    return TextTable(name, cells, inexact=frozenset(compress(cells.columns, map(_is_inexact, columns))))


def _is_inexact(column: pd.Series) -> bool:
    if column.dtype.kind != "f":
        return False
    digits = np.finfo(getattr(column.dtype, "numpy_dtype", column.dtype)).nmant + 1
    return bool((column.abs() > 2.0**digits).any())


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.name == "geometry":
        from shapely import to_wkt

        return pd.Series(to_wkt(column.to_numpy(), rounding_precision=-1), column.index)
    if column.dtype == object and any(isinstance(cell, np.ndarray) for cell in column.head(100)):
        column = column.map(lambda cell: cell.tolist() if isinstance(cell, np.ndarray) else cell)
    return column.astype("str")


def from_parquet(name: str, data: bytes) -> TextTable:
    file = parquet.ParquetFile(io.BytesIO(data))
    if b"geo" in (file.schema_arrow.metadata or {}):
        import geopandas

        return from_frame(name, _in_degrees(geopandas.read_parquet(io.BytesIO(data))))
    return from_frame(name, file.read().to_pandas(integer_object_nulls=True))


def from_points(name: str, source: Path | IO[bytes], encoding: str | None = None) -> TextTable:
    import geopandas

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non conformant file extension")
        return from_frame(name, _in_degrees(geopandas.read_file(source, encoding=encoding)))


def _in_degrees(points: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(points.to_crs(4326) if getattr(points, "crs", None) else points)


def _documents(data: bytes | str) -> Any:
    """Parse one JSON document, or one on each line. Whole numbers stay text, so that no id becomes a float."""
    try:
        return json.loads(data, parse_int=str)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise Unsound(f"it is not valid JSON at line {error.lineno}") from None
    lines = data.split("\n") if isinstance(data, str) else data.splitlines()
    return [json.loads(line, parse_int=str) for line in lines if line.strip()]


def _record_lists(document: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        # pandas saves a column as an object whose keys are the rows' numbers.
        if key.isdecimal():
            continue
        if isinstance(value, dict):
            yield from _record_lists(value, f"{path}{key}.")
        elif isinstance(value, list) and value and all(isinstance(record, dict) for record in value):
            yield path + key, value


def _likeliest_list(name: str, document: dict[str, Any]) -> list[Any]:
    """Return the list of records that has the most fields of a check-in. An API's reply may hold other lists too."""
    lists = dict(_record_lists(document))
    fields = {path: count_fields(list(pd.json_normalize(records[:100]))) for path, records in lists.items()}
    most = max(fields.values(), default=0)
    if len(best := [path for path in lists if fields[path] == most]) > 1 and most:
        raise PoicoreError(
            f"{name} has several lists that could be the check-ins: {some_of(best)}. Save one by itself."
        )
    return lists[best[0]] if len(best) == 1 else []


def from_json(name: str, data: bytes, encoding: str | None) -> TextTable:
    """Read records in a list, on lines or nested in objects, or a table as pandas saves it."""
    document = _documents(decode(name, data, encoding) if encoding else data)
    if isinstance(document, dict):
        nested = _likeliest_list(name, document)
        if {"columns", "data"} <= document.keys():
            return from_frame(name, pd.DataFrame(document["data"], columns=document["columns"]))
        if not nested and document and all(isinstance(value, list | dict) for value in document.values()):
            columns = {key: pd.Series(value, dtype=object) for key, value in document.items()}
            return from_frame(name, pd.DataFrame(columns))
        document = nested or [document]
    if not isinstance(document, list) or not document or not all(isinstance(record, dict) for record in document):
        raise PoicoreError(f"{name} is JSON, but not a list of records. Write an object for each check-in, or use CSV.")
    return from_frame(name, pd.json_normalize(document))


def from_sheet(book: pd.ExcelFile, sheet: str) -> TextTable:
    values = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False)
    if (cells := values.astype("str").fillna("")).empty:
        return TextTable(sheet, pd.DataFrame())
    heading = find_heading(cells.head(40).to_numpy().tolist())
    cells.index += 1
    cells = tidy(cells.iloc[heading.first_row :], heading.headers)
    is_inexact = [
        any(isinstance(cell, int | float) and abs(cell) > _LARGEST_EXACT_CELL for cell in column)
        for _, column in values.items()
    ]
    return TextTable(sheet, cells, heading.layout, inexact=frozenset(compress(cells.columns, is_inexact)))
