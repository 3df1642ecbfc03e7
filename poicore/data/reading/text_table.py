"""A file's cells as text, with the line number of each row."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from poicore.data.reading.options import MAX_COLUMNS, MAX_ROWS
from poicore.errors import PoicoreError


@dataclass
class TextTable:
    name: str
    cells: pd.DataFrame
    """Trimmed text under unique headers. The index is the line in the file."""
    layout: str | None = None
    overlong: pd.Series = field(default_factory=lambda: pd.Series(dtype="str"))
    """The rows that have more cells than the header, by line."""
    encoding: str | None = None
    inexact: frozenset[str] = frozenset()
    """The columns that held floats too large to keep every digit."""

    @property
    def headers(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def may_be_garbled(self) -> bool:
        """Any bytes are valid Latin-1, so it is a guess, except for the public datasets that are known to use it."""
        return self.encoding in ("windows-1252", "latin-1") and not self.layout

    @property
    def has_header(self) -> bool:
        return self.headers != [f"column {number + 1}" for number in range(len(self.headers))]


def check_size(name: str, rows: int, columns: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise PoicoreError(
            f"{name} exceeds the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Import one city or period."
        )


def normalised(cells: pd.Series, form: str) -> pd.Series:
    """Convert text to a Unicode normal form. For example, macOS may save é as two characters."""
    unusual = ~cells.str.isascii()
    return cells.mask(unusual, cells[unusual].str.normalize(form)) if unusual.any() else cells


def tidy(cells: pd.DataFrame, headers: list[str]) -> pd.DataFrame:
    """Trim the cells, make the headers unique, and drop empty rows and repeats of the header."""
    columns: dict[str, pd.Series] = {}
    filled, repeated = np.zeros(len(cells), bool), np.ones(len(cells), bool)
    for number, (header, (_, column)) in enumerate(zip(headers, cells.items(), strict=True), 1):
        column = normalised(column.astype("str").fillna("").str.strip(), "NFC")
        filled |= (column != "").to_numpy()
        repeated &= (column == header.strip()).to_numpy()
        name = " ".join(header.split()) or f"column {number}"
        columns[f"{name} ({number})" if name in columns else name] = column
    table = pd.DataFrame(columns)
    return table if (kept := filled & ~repeated).all() else table[kept]
