"""Cells to ids, numbers and coordinates."""

import numpy as np
import pandas as pd
import pyarrow as pa

from poicore.data.reading.table import Table, normalised

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def numbers(cells: pd.Series) -> np.ndarray:
    """Floats, with NaN for what is not a number. A comma is a decimal mark."""
    cells = normalised(cells, "NFKC").str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    readable = cells.where(cells.str.fullmatch(_NUMBER))
    return np.array(pa.array(readable, pa.large_string()).cast(pa.float64()), dtype=np.float64)


def identifiers(cells: pd.Series) -> pd.Series:
    """Ids stay as typed, but for a column of whole numbers that a program saved as 1.0, 2.0, ..."""
    floats = cells.str.fullmatch(r"-?\d+[.,]0|")
    return cells.str.slice(stop=-2) if floats.all() else cells


def labels(cells: pd.Series) -> pd.Series:
    """Names and categories on one line, with a visible mark where a control character stood."""
    return cells.str.replace(r"[\t\r\n]+", " ", regex=True).str.replace("[\x00-\x1f\x7f]+", "\ufffd", regex=True)


def spelling_key(cells: pd.Series) -> pd.Series:
    """The same for values that differ only in case, in width, or by a closing full stop."""
    return normalised(cells, "NFKC").str.lower().str.rstrip(".")


def coordinates(table: Table, columns: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude, NaN where the table has none."""
    if "lat" in columns and "lon" in columns:
        return _degrees(table.cells[columns["lat"]], "N", "S"), _degrees(table.cells[columns["lon"]], "E", "W")
    if "point" not in columns:
        return np.full(len(table.cells), np.nan), np.full(len(table.cells), np.nan)
    pattern = rf"(?i)^(?:SRID=4326;)?(?:POINT ?Z? ?\(|\[)\s*({_NUMBER})[ ,]+({_NUMBER})[^()]*[)\]]$"
    lon, lat = (
        numbers(table.cells[columns["point"]].str.replace(pattern, group, regex=True)) for group in (r"\1", r"\2")
    )
    return lat, lon


def _degrees(cells: pd.Series, positive: str, negative: str) -> np.ndarray:
    return numbers(cells.str.rstrip(f"° {positive}{negative}")) * np.where(cells.str.endswith(negative), -1, 1)
