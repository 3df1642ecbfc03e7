"""The cells of a table that another program wrote about a split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from poicore import text
from poicore.data.reading import values
from poicore.data.reading.fields import plain
from poicore.data.reading.sources import Source, members
from poicore.errors import PoicoreError


def read_cells(source: Source, columns: Sequence[str], required: Sequence[str]) -> pd.DataFrame:
    """A table as text, with the known `columns` under their own names. A column of indices can replace one of ids."""
    table = members(source)[0].read()
    known = {plain(column): column for column in columns}
    cells = table.cells.rename(columns=lambda header: known.get(plain(header), header))
    cells = cells.loc[:, ~cells.columns.duplicated()]
    if missing := [column for column in required if not {column, f"{column}_index"} & set(cells) & set(columns)]:
        raise PoicoreError(f"{table.name} has no column for: {', '.join(missing)}. It needs {', '.join(required)}.")
    if len(table.overlong):
        raise PoicoreError(f"Line {table.overlong.index[0]} has more cells than the header. Quote text with commas.")
    if cells.empty:
        raise PoicoreError(f"{table.name} has no rows. Write {', '.join(required)} for each test target.")
    return cells


def numbers_of_ids(column: pd.Series, known: pd.Index) -> np.ndarray:
    """Each id's position among the known ones, or -1. A spreadsheet may have changed how an id is written."""
    numbers = known.get_indexer(column)
    unknown = numbers < 0
    numbers[unknown] = known.get_indexer(text.without_formula_guard(values.identifiers(column[unknown])))
    return numbers
