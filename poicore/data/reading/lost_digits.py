"""Ids and times whose last digits were lost in a spreadsheet or a floating-point column."""

import numpy as np
import pandas as pd

from poicore.data.import_report import ImportNotes
from poicore.data.reading import values
from poicore.data.reading.text_table import TextTable
from poicore.errors import question

# Shorter numbers, such as R's 1e+05, are written so only if they are exact.
_SHORTENED = r"^-?(\d)(?:[.,](\d+))?[eE]\+(0?[89]|[1-9]\d+)$"
_COARSEST_SECONDS = 60
_EFFECTS = {"user": "users may have been merged", "poi": "POIs may have been merged", "time": "times are inexact"}


def _shortened(cells: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return the cells in scientific notation, and how many digits each has lost."""
    cells = cells[cells.str.match(_SHORTENED)]
    decimals, exponent = (cells.str.replace(_SHORTENED, group, regex=True) for group in (r"\2", r"\3"))
    # Zeros at the end are left off, so the longest cell tells how many digits were kept.
    return cells, values.numbers(exponent) - (decimals.str.len().max() if len(cells) else 0)


def _rounded_ids(table: TextTable, header: str) -> pd.Series:
    cells = table.cells[header]
    long = cells[cells.str.len() >= 16]
    digits = long[long.str.fullmatch(r"\d{17,}")]
    if header in table.inexact:
        return cells[cells != ""]
    if digits.nunique() > 1 and digits.str.fullmatch(r"\d{15}0+").all():
        return digits
    floats = long[long.str.fullmatch(r"\d{16,}\.0")]
    shortened, lost = _shortened(cells)
    return pd.concat([shortened[lost > 0], floats[values.numbers(floats) > 2.0**53]])


def _rounded_times(table: TextTable, header: str) -> pd.Series:
    cells = table.cells[header]
    shortened, lost = _shortened(cells)
    if header in table.inexact and not len(shortened):
        # Only a 32-bit float is inexact at the size of seconds or milliseconds.
        return cells[np.abs(values.numbers(cells)) < 2.0**49]
    # Whatever the unit, the first ten digits are about seconds.
    per_second = 10.0 ** (np.round((np.log10(np.abs(values.numbers(shortened)) + 1) - 9) / 3) * 3)
    return shortened[10.0 ** np.minimum(lost, 99) / per_second > _COARSEST_SECONDS]


def check_digits(table: TextTable, columns: dict[str, str], chosen: dict[str, str], notes: ImportNotes) -> None:
    """Warn of rounded values. A column that is mostly rounded is used only if the user has `chosen` it."""
    for field in (field for field in _EFFECTS if field in columns):
        header = columns[field]
        rounded = _rounded_times(table, header) if field == "time" else _rounded_ids(table, header)
        is_most = len(rounded) > len(table.cells) / 2
        if not len(rounded) or (field == "time" and not is_most):
            continue
        finding = (
            f"In {table.name}, the column {header!r} has lost digits in {len(rounded):,} of {len(table.cells):,} rows, "
            f"as when a spreadsheet or a float rounds a long number (line {rounded.index[0]} has {rounded.iloc[0]}), "
            f"so {_EFFECTS[field]}. Get the original file, and read that column as text."
        )
        if is_most and field not in chosen:
            raise question(f"{finding} Or should the column be used as it is?", "column", field, [header])
        notes.warn(finding)
