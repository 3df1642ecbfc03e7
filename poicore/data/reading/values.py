"""Ids, numbers, labels and coordinates, parsed from cells of text."""

import ast
import json
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from poicore.data.reading.fields import LAT_FIRST, LON_FIRST, plain
from poicore.data.reading.options import PointOrder
from poicore.data.reading.text_table import TextTable, normalised

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# A point in hexadecimal WKB, as PostGIS exports it.
_WKB_POINT = r"(?:0101|00[0-9A-Fa-f]{6}01)[0-9A-Fa-f]{32,}"
# What databases, spreadsheets and programming languages write for a missing value. NA can be a real id or name.
_NULLS = r"""NULL null Null (NULL) (null) (Null) <NULL> <null> <Null> [NULL] [null] [Null] \N \\N None nil <nil>
undefined NaN nan NaT <NA> N/A n/a #N/A #NULL! #REF! #VALUE! #NAME?"""


def without_nulls(cells: pd.Series) -> pd.Series:
    is_null = cells.isin(_NULLS.split())
    return cells.mask(is_null, "") if is_null.any() else cells


def field_cells(table: TextTable, columns: dict[str, str], field: str) -> pd.Series:
    """Return a field's cells. Missing values, and all cells of a field that has no column, are empty."""
    return without_nulls(table.cells[columns[field]]) if field in columns else pd.Series("", table.cells.index, "str")


def numbers(cells: pd.Series) -> np.ndarray:
    """Parse floats, with NaN for what is not a number. A comma is a decimal mark."""
    cells = normalised(cells, "NFKC").str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    readable = cells.where(cells.str.fullmatch(_NUMBER))
    return np.array(pa.array(readable, pa.large_string()).cast(pa.float64()), dtype=np.float64)


def identifiers(cells: pd.Series) -> pd.Series:
    """Keep ids as typed, except in a column of whole numbers that a program saved as 1.0, 2.0, ..."""
    floats = cells.str.fullmatch(r"-?\d+[.,]0|")
    return cells.str.slice(stop=-2) if floats.all() else cells


def labels(cells: pd.Series) -> pd.Series:
    """Put names and categories on one line, and replace control characters with a visible mark."""
    return cells.str.replace(r"[\t\r\n]+", " ", regex=True).str.replace("[\x00-\x1f\x7f]+", "\ufffd", regex=True)


def spelling_key(cells: pd.Series) -> pd.Series:
    """Return a key that is equal for values that differ only in case, in width, or by a final full stop."""
    return normalised(cells, "NFKC").str.lower().str.rstrip(".")


def categories(cells: pd.Series) -> pd.Series:
    """Parse categories. A list gives its first item, and a record its name."""
    nested = cells[cells.str.match(r"""\[\s*(?:[\]{]|u?['"])|\{\s*u?['"]""")].unique()
    if len(nested):
        cells = cells.mask(cells.isin(nested), cells.map({cell: _first_name(cell) for cell in nested}))
    return labels(cells)


def _first_name(cell: str) -> str:
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            value = parse(cell)
            value = next(iter(value), "") if isinstance(value, list) else value
            return str(value.get("name", cell) if isinstance(value, dict) else value).strip()
    return cell


def point_order(cells: pd.Series, header: str) -> PointOrder:
    """Return the order in the header. If it gives none, only WKT and square brackets start with the longitude."""
    name = plain(header)
    if re.search(LAT_FIRST, name) or re.search(LON_FIRST, name):
        return "lat-first" if re.search(LAT_FIRST, name) else "lon-first"
    sample = cells[cells != ""].head(200)
    return "lon-first" if sample.str.match(rf"(?i)\[|SRID|POINT|{_WKB_POINT}").mean() > 0.5 else "lat-first"


def coordinates(table: TextTable, columns: dict[str, str], order: PointOrder | None) -> tuple[np.ndarray, np.ndarray]:
    """Parse latitude and longitude, with NaN where the table has none."""
    if "lat" in columns and "lon" in columns:
        return _degrees(table.cells[columns["lat"]], "N", "S"), _degrees(table.cells[columns["lon"]], "E", "W")
    if "point" not in columns:
        return np.full(len(table.cells), np.nan), np.full(len(table.cells), np.nan)
    cells = table.cells[columns["point"]].str.replace("['\"°]", "", regex=True)
    if (is_wkb := cells.str.fullmatch(_WKB_POINT)).any():
        import shapely

        points = shapely.from_wkb(cells[is_wkb].to_numpy(object), on_invalid="ignore")
        cells[is_wkb] = [wkt or "" for wkt in shapely.to_wkt(points, rounding_precision=-1)]
    opening = r"(?:SRID=4326;)?(?:POINT ?Z? ?\(|[\[(]|geo:)?"
    pair = rf"(?i)^{opening}\s*({_NUMBER})[ ,;]+({_NUMBER})(?:(?:[ ,;]+{_NUMBER})*\s*[)\]])?$"
    first, second = (
        numbers(cells.str.replace(pair, n, regex=True).where(cells.str.match(pair), "")) for n in (r"\1", r"\2")
    )
    return (first, second) if (order or point_order(cells, columns["point"])) == "lat-first" else (second, first)


def _degrees(cells: pd.Series, positive: str, negative: str) -> np.ndarray:
    degrees = numbers(cells.str.rstrip(f"° {positive}{negative}"))
    return np.where(cells.str.endswith(negative), -np.abs(degrees), degrees)
