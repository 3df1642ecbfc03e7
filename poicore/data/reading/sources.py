"""Sources of tables: files, folders and archives. The size of each is checked before it is read into memory."""

import gzip
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow.parquet as parquet

from poicore import storage
from poicore.data.reading import formats, unsupported
from poicore.data.reading.delimited import read_delimited
from poicore.data.reading.options import MAX_BYTES
from poicore.data.reading.text_table import TextTable, check_size
from poicore.errors import PoicoreError

Source: TypeAlias = str | Path | IO[bytes] | pd.DataFrame
Opener: TypeAlias = Callable[[], AbstractContextManager[Any]]
"""A function that opens a binary stream at its start."""
_JSON_FILES = {".json", ".jsonl", ".ndjson"}
_POINT_FILES = {".geojson", ".gpkg", ".fgb", ".kml", ".gml", ".shp"}
_TABLE_FILES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".gz", ".dyna", ".geo", ".inter", ".item"}
_TABLE_FILES |= _JSON_FILES | _POINT_FILES
# LibCity's and RecBole's tables of users and relations.
_COMPANIONS = {".usr", ".rel", ".ext", ".user", ".link", ".kg", ".net"}
_GEOJSON = rb'"type"\s*:\s*"(Feature|FeatureCollection|Topology)"|"features"\s*:'
_REMEDY = "Download or save it again, as CSV, Excel or Parquet."
_CHUNK = 2**24
_START = 2**16


@dataclass(frozen=True)
class Member:
    """One table of a source, not yet read."""

    name: str
    read: Callable[[], TextTable]
    packed: bool = False
    """Whether the table is a file in an archive or a folder, or a sheet in a workbook."""
    rows: Callable[[], int] = int
    """A function that estimates the rows, or returns 0 if they cannot be counted without parsing."""


def members(source: Source, encoding: str | None = None) -> list[Member]:
    if isinstance(source, pd.DataFrame):
        return [Member("the table", partial(formats.from_frame, "the table", source), rows=source.__len__)]
    if encoding:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise PoicoreError(f"There is no encoding called {encoding!r}. Try utf-8, latin-1 or cp932.") from None
    if not isinstance(source, str | Path):
        return _open(Path(str(getattr(source, "name", "the file"))).name, partial(_rewound, source), encoding)
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            files = {file.name: partial(file.open, "rb") for file in sorted(path.iterdir()) if file.is_file()}
            return _packed(path.resolve().name, files, encoding)
        with path.open("rb") as file:
            # A pipe can be read only once.
            held = None if file.seekable() else io.BytesIO(file.read(MAX_BYTES + 1))
        _check_bytes(path.name, path.stat().st_size)
    except OSError as error:
        raise PoicoreError(f"Cannot read {source}: {error.strerror}. Check the path.") from None
    if path.suffix.lower() == ".shp":
        return [_guarded(path.name, partial(formats.from_points, path.name, path, encoding))]
    return _open(path.name, partial(_rewound, held) if held else partial(path.open, "rb"), encoding)


def is_companion(name: str) -> bool:
    """Return whether a file, such as a README, comes with datasets but holds neither check-ins nor POIs."""
    path = PurePosixPath(name.lower())
    hidden = any(part.startswith((".", "__macosx")) for part in path.parts)
    return hidden or path.suffix in _COMPANIONS or "readme" in path.name or path.name == "config.json"


@contextmanager
def _rewound(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    stream.seek(0)
    yield stream


@contextmanager
def _gunzipped(opener: Opener) -> Iterator[Any]:
    with opener() as packed, gzip.open(packed) as stream:
        yield stream


@contextmanager
def _unzipped(opener: Opener, path: str) -> Iterator[IO[bytes]]:
    with opener() as packed, zipfile.ZipFile(packed) as archive, archive.open(path) as stream:
        yield stream


def _bytes(opener: Opener, most: int = -1) -> bytes:
    with opener() as stream:
        return stream.read(most)


def _check_bytes(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise PoicoreError(
            f"{name} holds more than the limit of {MAX_BYTES / 2**30:g} GB once unpacked. Import one city or period."
        )


def _measure(name: str, opener: Opener, has_lines: bool) -> int:
    """Count a file's lines, if it has any, in chunks, and refuse the file as soon as it exceeds a limit."""
    size = rows = 0
    with opener() as stream:
        while chunk := stream.read(_CHUNK):
            _check_bytes(name, size := size + len(chunk))
            rows += (chunk.count(b"\n") or chunk.count(b"\r")) if has_lines else 0
            check_size(name, rows - 1)
    return max(rows - 1, 0)


def _parquet_rows(name: str, opener: Opener) -> int:
    with opener() as stream:
        metadata = parquet.read_metadata(stream)
    check_size(name, metadata.num_rows)
    _check_bytes(name, sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
    return metadata.num_rows


def _guarded(name: str, read: Callable[[], TextTable], packed: bool = False, rows: Callable[[], int] = int) -> Member:
    guard = partial(storage.reading, name, _REMEDY)
    count = cache(guard()(rows))

    def measured_and_read() -> TextTable:
        count()
        return read()

    return Member(name, guard()(measured_and_read), packed, count)


def _open(name: str, opener: Opener, encoding: str | None) -> list[Member]:
    with storage.reading(name, _REMEDY):
        if _bytes(opener, 2) == b"\x1f\x8b":
            name, opener = name.removesuffix(".gz"), partial(_gunzipped, opener)
        unsupported.refuse_if_known(name, start := _bytes(opener, _START))
        if start.startswith(b"PK\x03\x04"):
            return _open_zip(name, opener, encoding)
    if start.startswith(b"PAR1"):
        rows = partial(_parquet_rows, name, opener)
        return [_guarded(name, lambda: formats.from_parquet(name, _bytes(opener)), rows=rows)]
    suffix, size = PurePosixPath(name).suffix.lower(), partial(_measure, name, opener, False)
    if suffix in _POINT_FILES or (suffix == ".json" and re.search(_GEOJSON, start)):
        return [_guarded(name, lambda: formats.from_points(name, io.BytesIO(_bytes(opener))), rows=size)]
    if suffix in _JSON_FILES or re.match(rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', start):
        return [_guarded(name, lambda: formats.from_json(name, _bytes(opener), encoding), rows=size)]
    rows = partial(_measure, name, opener, True)
    return [_guarded(name, lambda: read_delimited(name, _bytes(opener), encoding), rows=rows)]


def _open_zip(name: str, opener: Opener, encoding: str | None) -> list[Member]:
    with opener() as packed, zipfile.ZipFile(packed) as archive:
        _check_bytes(name, sum(entry.file_size for entry in archive.infolist()))
        paths, is_locked = archive.namelist(), any(entry.flag_bits & 1 for entry in archive.infolist())
    if is_locked:
        raise PoicoreError(f"{name} has a password. Unpack it, and import the tables in it.")
    if "xl/workbook.xml" in paths:
        book = pd.ExcelFile(io.BytesIO(_bytes(opener)), engine="openpyxl")
        return [_guarded(str(sheet), partial(formats.from_sheet, book, str(sheet)), True) for sheet in book.sheet_names]
    if any(path.lower().endswith(".shp") for path in paths):
        return [_guarded(name, lambda: formats.from_points(name, io.BytesIO(_bytes(opener)), encoding))]
    is_export = "manifest.json" in paths and any(path.endswith("/run.json") for path in paths)
    return _packed(name, {path: partial(_unzipped, opener, path) for path in paths if not is_export}, encoding)


def _packed(name: str, files: dict[str, Any], encoding: str | None) -> list[Member]:
    paths = [path for path in files if PurePosixPath(path.lower()).suffix in _TABLE_FILES and not is_companion(path)]
    if not paths:
        raise unsupported.no_table_in(name, files)

    def member(path: str) -> Member:
        inner = cache(lambda: _open(PurePosixPath(path).name, files[path], encoding)[0])
        return Member(path, lambda: inner().read(), True, lambda: inner().rows())

    return list(map(member, paths))


def as_sources(files: Source | Sequence[Source]) -> list[Source]:
    return list(files) if isinstance(files, list | tuple) else [files]
