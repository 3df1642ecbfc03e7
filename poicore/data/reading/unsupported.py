"""File formats that cannot be imported, and how to convert each."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from poicore.errors import PoicoreError

WEB_PAGE = rb"(?i)\W*<(!doctype html|html)"
_AS_CSV = "as CSV, with a row for each check-in and columns for the user, the POI, the time, lat and lon."
_NUMPY = f"a NumPy array, whose columns have no names. Open it with numpy.load, and save it {_AS_CSV}"
_PICKLE = f"a Python pickle, which can run code when opened. If you trust it, open it in Python and save it {_AS_CSV}"
_OLD_EXCEL = "an old or protected Excel file. Save it as .xlsx or CSV."
_HDF5 = f"an HDF5 or MATLAB file. Save its table {_AS_CSV}"
_ARROW = "an Arrow file. Open it with pandas.read_feather, and save it as Parquet."
_TIMELINE = rb'(?s)\W*[\[{].*?"(semanticSegments|timelineObjects|timelineEdits|latitudeE7|topCandidate)"'
_ARCHIVE = rb"(?s)7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]"
_BY_FIRST_BYTES = {
    rb"\x93NUMPY": _NUMPY,
    rb"\x80[\x02-\x05]": _PICKLE,
    _TIMELINE: f"an export of Google Timeline, which mixes visits, journeys and GPS fixes. Save its visits {_AS_CSV}",
    rb"\xd0\xcf\x11\xe0": _OLD_EXCEL,
    rb"\x89HDF|MATLAB \d": _HDF5,
    rb"ARROW1|FEA1": _ARROW,
    _ARCHIVE: "an archive other than zip or gzip. Unpack it, and import the tables in it.",
    WEB_PAGE: "a web page, not the file that the page shows. Download the raw file.",
    rb"version https://git-lfs": "a Git LFS pointer, not the data. Fetch the file with git lfs pull.",
}
_BY_SUFFIX = {
    ".npy .npz": _NUMPY,
    ".pkl .pickle .pk .pt .pth .joblib": _PICKLE,
    ".xls": _OLD_EXCEL,
    ".ods .numbers .xlsb": "a spreadsheet in an unsupported format. Save it as .xlsx or CSV.",
    ".h5 .hdf5 .mat": _HDF5,
    ".feather .arrow": _ARROW,
    ".rds .rdata .rda": "an R data file. Open it in R, and save its table with write.csv.",
    ".db .sqlite .sqlite3": "a database. Export its table of check-ins as CSV.",
    ".gpx .plt": "a raw GPS track. Detect stay points first, for instance with trackintel, and import those.",
    ".poicore": "an export of runs, not a table. Load it instead.",
}


def _by_suffix(name: str) -> str | None:
    suffix = PurePosixPath(name).suffix.lower()
    return next((advice for suffixes, advice in _BY_SUFFIX.items() if suffix in suffixes.split()), None)


def refuse_if_known(name: str, start: bytes) -> None:
    """Refuse a file by its first bytes or, unless it is plain text, by its suffix, which may be misleading."""
    advice = next((advice for pattern, advice in _BY_FIRST_BYTES.items() if re.match(pattern, start)), None)
    is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_markup = start.lstrip().startswith((b"<", b"(", b"Geolife"))
    is_parquet_or_zip = start.startswith((b"PAR1", b"PK\x03\x04"))
    if not advice and (is_markup or not is_text) and not is_parquet_or_zip:
        advice = _by_suffix(name)
    if advice:
        raise PoicoreError(f"{name} is {advice}")


def no_table_in(archive: str, paths: Iterable[str]) -> PoicoreError:
    if advice := _by_suffix(archive):
        return PoicoreError(f"{archive} is {advice}")
    for path in paths:
        if advice := _by_suffix(path):
            return PoicoreError(f"{archive} holds no table. In it, {path} is {advice}")
    return PoicoreError(f"{archive} holds no table. Pack CSV, Excel or Parquet files, or import them directly.")
