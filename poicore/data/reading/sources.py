"""Opening files: archives, and each format's way to a table of text."""

import codecs
import gzip
import io
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TypeAlias

import pandas as pd
import pyarrow.parquet as parquet

from poicore import storage
from poicore.data.reading.delimited import find_heading, read_delimited
from poicore.data.reading.options import MAX_BYTES
from poicore.data.reading.table import Table, check_size, tidy
from poicore.errors import PoicoreError

Source: TypeAlias = str | Path | IO[bytes] | pd.DataFrame
_POINT_FILES = {".geojson", ".json", ".gpkg", ".fgb", ".kml", ".gml", ".shp"}
_TABLE_FILES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz", ".dyna", ".geo", ".inter", ".item", *_POINT_FILES}
_REMEDY = "Download or save it again, as CSV, Excel or Parquet."


@dataclass(frozen=True)
class Member:
    """One table of a source, not yet read."""

    name: str
    read: Callable[[], Table]
    packed: bool = False
    """Whether it is one of the files in an archive or the sheets in a workbook."""


def members(source: Source, encoding: str | None = None) -> list[Member]:
    if isinstance(source, pd.DataFrame):
        return [Member("the table", partial(_from_frame, "the table", source))]
    if encoding:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise PoicoreError(f"There is no encoding called {encoding!r}. Try utf-8, latin-1 or shift_jis.") from None
    if not isinstance(source, str | Path):
        source.seek(0)
        return _open(Path(getattr(source, "name", "the file")).name, source.read(MAX_BYTES + 1), encoding)
    path = Path(source).expanduser()
    try:
        _check_bytes(path.name, path.stat().st_size)
        if path.suffix.lower() == ".shp":
            return [_guarded(path.name, partial(_from_points, path.name, path))]
        return _open(path.name, path.read_bytes(), encoding)
    except OSError as error:
        raise PoicoreError(f"Cannot read {source}: {error.strerror}. Check the path.") from None


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise PoicoreError(
            f"{name} holds more than the limit of {MAX_BYTES / 2**30:g} GB once unpacked. Import one city or period."
        )


def _guarded(name: str, read: Callable[[], Table], packed: bool = False) -> Member:
    return Member(name, storage.reading(name, _REMEDY)(read), packed)


def _open(name: str, data: bytes, encoding: str | None) -> list[Member]:
    _check_bytes(name, len(data))
    with storage.reading(name, _REMEDY):
        if data.startswith(b"\x1f\x8b"):
            name, data = name.removesuffix(".gz"), _gunzip(name, data)
        if data.startswith(b"PK\x03\x04"):
            return _open_zip(name, data, encoding)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise PoicoreError(f"{name} is an old or protected Excel file. Save it as .xlsx or CSV.")
    if data.startswith(b"PAR1"):
        return [_guarded(name, partial(_from_parquet, name, data))]
    if PurePosixPath(name).suffix.lower() in _POINT_FILES:
        return [_guarded(name, partial(_from_points, name, io.BytesIO(data)))]
    return [_guarded(name, partial(read_delimited, name, data, encoding))]


def _gunzip(name: str, data: bytes) -> bytes:
    # A gzip file does not state its full size, so it is measured first, with nothing kept.
    with gzip.open(io.BytesIO(data)) as stream:
        _check_bytes(name, stream.seek(MAX_BYTES + 1))
    return gzip.decompress(data)


def _open_zip(name: str, data: bytes, encoding: str | None) -> list[Member]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    _check_bytes(name, sum(entry.file_size for entry in archive.infolist()))
    if "xl/workbook.xml" in archive.namelist():
        book = pd.ExcelFile(io.BytesIO(data), engine="openpyxl")
        return [_guarded(str(sheet), partial(_from_sheet, book, str(sheet)), True) for sheet in book.sheet_names]
    paths = [path for path in archive.namelist() if _may_hold_table(PurePosixPath(path.lower()))]
    if any(path.lower().endswith(".shp") for path in paths):
        return [_guarded(name, partial(_from_points, name, io.BytesIO(data)))]
    if not paths:
        raise PoicoreError(f"{name} holds no table. Pack CSV, Excel or Parquet files, or import them directly.")

    def read(path: str) -> Table:
        return _open(PurePosixPath(path).name, archive.read(path), encoding)[0].read()

    return [_guarded(path, partial(read, path), True) for path in paths]


def _may_hold_table(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "__macosx")) for part in path.parts)
    return path.suffix in _TABLE_FILES and not hidden and "readme" not in path.name and path.name != "config.json"


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    check_size(name, *frame.shape)
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    cells = pd.DataFrame({number: _as_text(column) for number, (_, column) in enumerate(frame.items())})
    cells.index = pd.RangeIndex(1, len(frame) + 1)
    return Table(name, tidy(cells, list(map(str, frame.columns))))


def _as_text(column: pd.Series) -> pd.Series:
    if column.dtype.name == "geometry":
        from shapely import to_wkt

        return pd.Series(to_wkt(column.to_numpy(), rounding_precision=-1), column.index)
    return column.astype("str")


def _from_parquet(name: str, data: bytes) -> Table:
    file = parquet.ParquetFile(io.BytesIO(data))
    check_size(name, file.metadata.num_rows)
    _check_bytes(name, sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)))
    if b"geo" in (file.schema_arrow.metadata or {}):
        import geopandas

        return _from_frame(name, _in_degrees(geopandas.read_parquet(io.BytesIO(data))))
    return _from_frame(name, file.read().to_pandas(integer_object_nulls=True))


def _from_points(name: str, source: Path | IO[bytes]) -> Table:
    import geopandas

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*non conformant file extension")
        return _from_frame(name, _in_degrees(geopandas.read_file(source)))


def _in_degrees(points: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(points.to_crs(4326) if getattr(points, "crs", None) else points)


def _from_sheet(book: pd.ExcelFile, sheet: str) -> Table:
    cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False).astype("str").fillna("")
    if cells.empty:
        return Table(sheet, pd.DataFrame())
    heading = find_heading(cells.head(40).to_numpy().tolist())
    cells.index += 1
    return Table(sheet, tidy(cells.iloc[heading.first_row :], heading.headers), heading.layout)


def as_sources(files: Source | Sequence[Source]) -> list[Source]:
    return list(files) if isinstance(files, list | tuple) else [files]
