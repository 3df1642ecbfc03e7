"""Files that are not read: what each is, and how to convert it."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from poicore.errors import PoicoreError

_COLUMNS = "with columns for the user, the POI, the time, lat and lon"


class _Kind(NamedTuple):
    start: bytes
    """A pattern of its first bytes."""
    suffixes: str
    what: str
    remedy: str


_KINDS = (
    _Kind(
        rb"\x93NUMPY",
        ".npy .npz",
        "a NumPy array, whose columns have no names",
        f"Open it with numpy.load, and save it with pandas as CSV, {_COLUMNS}.",
    ),
    _Kind(
        rb"\x80[\x02-\x05]",
        ".pkl .pickle .pk .pt .pth .joblib",
        "a Python pickle, which can run code when it is opened",
        f"If you trust it, open it in Python, and save it as CSV, {_COLUMNS}.",
    ),
    _Kind(
        rb'(?s)\W*[\[{].*?"(semanticSegments|timelineObjects|timelineEdits|latitudeE7|topCandidate)"',
        "",
        "an export of Google Timeline, which nests visits among journeys and raw fixes",
        f"Convert its visits to CSV, one to a row, {_COLUMNS}.",
    ),
    _Kind(rb"\xd0\xcf\x11\xe0", ".xls", "an old or protected Excel file", "Save it as .xlsx or CSV."),
    _Kind(b"", ".ods .numbers .xlsb", "a spreadsheet of a kind that is not read", "Save it as .xlsx or CSV."),
    _Kind(rb"\x89HDF|MATLAB \d", ".h5 .hdf5 .mat", "an HDF5 or MATLAB file", f"Save its table as CSV, {_COLUMNS}."),
    _Kind(
        rb"ARROW1|FEA1", ".feather .arrow", "an Arrow file", "Open it with pandas.read_feather, and save it as Parquet."
    ),
    _Kind(b"", ".rds .rdata .rda", "a file of R's", "Open it in R, and save its table with write.csv."),
    _Kind(b"", ".db .sqlite .sqlite3", "a database", "Export its table of check-ins as CSV."),
    _Kind(
        rb"(?s)7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]",
        "",
        "an archive other than zip or gzip",
        "Unpack it, and import the tables in it.",
    ),
    _Kind(
        b"", ".gpx .plt", "a raw GPS track", "Detect stay points first, for instance with trackintel, and import those."
    ),
    _Kind(rb"(?i)\W*<(!doctype html|html)", "", "a web page, not the file that it shows", "Download the raw file."),
    _Kind(rb"version https://git-lfs", "", "a Git LFS pointer, not the data", "Fetch the file with git lfs pull."),
    _Kind(b"", ".poicore", "an export of runs, not a table", "Load it instead."),
)
_READ_ANYWAY = (b"PAR1", b"PK\x03\x04")


def _by_name(name: str) -> _Kind | None:
    return next((kind for kind in _KINDS if PurePosixPath(name).suffix.lower() in kind.suffixes.split()), None)


def refuse_if_known(name: str, start: bytes) -> None:
    """A table may have a misleading name, so a name counts only if the bytes are not plain text."""
    kind = next((kind for kind in _KINDS if kind.start and re.match(kind.start, start)), None)
    is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_markup = start.lstrip().startswith((b"<", b"(", b"Geolife"))
    if not kind and (is_markup or not is_text) and not start.startswith(_READ_ANYWAY):
        kind = _by_name(name)
    if kind:
        raise PoicoreError(f"{name} is {kind.what}. {kind.remedy}")


def no_table_in(archive: str, paths: Iterable[str]) -> PoicoreError:
    if kind := _by_name(archive):
        return PoicoreError(f"{archive} is {kind.what}. {kind.remedy}")
    for path in paths:
        if kind := _by_name(path):
            return PoicoreError(f"{archive} holds no table. In it, {path} is {kind.what}. {kind.remedy}")
    return PoicoreError(f"{archive} holds no table. Pack CSV, Excel or Parquet files, or import them directly.")
