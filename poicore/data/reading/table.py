"""A file's cells, all as text, with where each row came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from poicore.data.reading.options import MAX_COLUMNS, MAX_ROWS
from poicore.errors import PoicoreError

_SHOWN_CELLS = 4


@dataclass
class Table:
    name: str
    cells: pd.DataFrame
    """Trimmed text under unique headers. The index is the line in the file."""
    layout: str | None = None
    overlong: pd.Series = field(default_factory=lambda: pd.Series(dtype="str"))
    """By line, the rows that have more cells than the header."""
    encoding: str | None = None
    """What its text was decoded as."""
    inexact: frozenset[str] = frozenset()
    """The columns that held floats too large to keep every digit."""

    @property
    def headers(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def has_header(self) -> bool:
        return self.headers != [f"column {number + 1}" for number in range(len(self.headers))]

    def unusual_text(self, headers: Iterable[str]) -> list[str]:
        """A few cells that are not ASCII, by which to judge the encoding."""
        columns = (self.cells[header] for header in headers if header in self.cells and self.encoding)
        cells = (cell for column in columns for cell in column[~column.str.isascii()].unique()[:_SHOWN_CELLS])
        return list(islice(dict.fromkeys(cells), _SHOWN_CELLS))


def check_size(name: str, rows: int, columns: int = 0) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise PoicoreError(
            f"{name} is past the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. Import one city or period."
        )


def normalised(cells: pd.Series, form: str) -> pd.Series:
    """In one of Unicode's normal forms: a Mac may save é as two characters."""
    unusual = ~cells.str.isascii()
    return cells.mask(unusual, cells[unusual].str.normalize(form)) if unusual.any() else cells


def tidy(cells: pd.DataFrame, headers: list[str]) -> pd.DataFrame:
    """Trimmed cells under unique headers, less empty rows and repeats of the header."""
    columns: dict[str, pd.Series] = {}
    filled, repeated = np.zeros(len(cells), bool), np.ones(len(cells), bool)
    for number, (header, (_, column)) in enumerate(zip(headers, cells.items(), strict=True), 1):
        column = normalised(column.astype("str").fillna("").str.strip(), "NFC")
        filled |= (column != "").to_numpy()
        repeated &= (column == header.strip()).to_numpy()
        name = " ".join(header.split()) or f"column {number}"
        columns[f"{name} ({number})" if name in columns else name] = column
    table, wanted = pd.DataFrame(columns), filled & ~repeated
    return table if wanted.all() else table[wanted]
