"""Delimited text, such as CSV: its separator, its header or known layout, and its rows."""

import codecs
import csv
import io
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv as arrow_csv

from poicore.data.reading.fields import LAYOUTS, count_fields
from poicore.data.reading.text_table import TextTable, check_size, tidy
from poicore.errors import PoicoreError, Remedy

# Hive and DeepMove separate cells with the control character 1.
_SEPARATORS = ",\t;|\x01 "
_HEAD_LINES = 40
# Windows adds characters to these encodings, and still calls them by the same names.
_WINDOWS_FORMS = {"shift_jis": "cp932", "euc_kr": "cp949", "gb2312": "gb18030", "gbk": "gb18030", "big5": "cp950"}


@dataclass(frozen=True)
class Heading:
    """Where a table's rows start among the first rows of a file, and what its columns are called."""

    first_row: int
    headers: list[str]
    evidence: int
    """How many columns were recognised as fields."""
    layout: str | None = None


def find_heading(rows: list[list[str]]) -> Heading:
    counts = [count_fields(row) for row in rows]
    if max(counts) >= 2:
        line = counts.index(max(counts))
        return Heading(line + 1, rows[line], counts[line])
    for layout in LAYOUTS:
        if 2 * sum(map(layout.fits, rows)) >= sum(map(any, rows)) > 0:
            return Heading(0, list(layout.cells), len(layout.cells), layout.name)
    widths = [sum(map(bool, row)) for row in rows]
    line = next(line for line, width in enumerate(widths) if 2 * width >= max(widths))
    if any(re.fullmatch(r"-?[\d.,]+", cell.strip()) for cell in rows[line]):
        return Heading(line, [""] * len(rows[line]), 0)
    return Heading(line + 1, rows[line], 0)


def decode(name: str, data: bytes, encoding: str) -> str:
    """Decode strictly, with an encoding that the user chose."""
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = len(re.findall(r"\r\n?|\n", data[: error.start].decode(encoding, "replace"))) + 1
        raise PoicoreError(
            f"{name} is not valid {encoding}: line {line} has the byte 0x{data[error.start]:02X}. Correct it, or ",
            Remedy("option", "encoding", _WINDOWS_FORMS.get(codecs.lookup(encoding).name)),
            ".",
        ) from None


def _text(name: str, data: bytes, encoding: str | None) -> tuple[str, str | None]:
    """Return the text, and the encoding that it was read in."""
    if encoding:
        return decode(name, data, encoding), encoding
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"])
    return decoded.unicode_markup or "", decoded.original_encoding


def _cells(line: str, separator: str) -> list[str]:
    if separator == "\t" and line.count('"') % 2:
        return line.split(separator)
    line = line.strip(" ") if separator == " " and "  " in line else line
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def read_delimited(name: str, data: bytes, encoding: str | None = None) -> TextTable:
    text, encoding = _text(name, data, encoding) if len(data) > len(codecs.BOM_UTF8) else ("", None)
    # A stray NUL, such as the end of a C string, does not make a file binary.
    if "\0" in (start := text[:10_000]) and len(re.findall("[\0\x02-\x08\x0e-\x1f]", start)) > len(start) / 20:
        raise PoicoreError(f"{name} is not a text table. Save it as CSV, Excel or Parquet.")
    text = text.rstrip("\x1a").replace("\0", "")
    head = re.split(r"\r\n|\r|\n", text[:1_000_000])[:_HEAD_LINES]
    if not any(map(str.strip, head)):
        raise PoicoreError(f"{name} is empty. It needs a header and a row for each check-in.")
    headings = {mark: find_heading([_cells(line, mark) for line in head]) for mark in _SEPARATORS}
    widths = {mark: len(heading.headers) for mark, heading in headings.items()}
    # Spaces are common within cells, so they separate columns only if the header says so or nothing else does.
    separator = max(
        headings, key=lambda mark: (headings[mark].evidence, mark != " " and widths[mark] > 1, widths[mark])
    )
    heading = headings[separator]
    check_size(name, 0, len(heading.headers))
    # The public tab-separated datasets quote nothing, and a lone quotation mark in them is part of a name.
    quoted = '"' in text and not (heading.layout and separator == "\t" and not head[0].startswith('"'))
    if quoted and f'{separator} "' in "\n".join(head):
        # A space typed before a quoted cell would make its quotation marks part of the text.
        text = re.sub(f'(?m)(?:^|(?<={re.escape(separator)})) *("[^"]*(?:""[^"]*)*")', r"\1", text)
    if separator == " " and _is_padded(head, len(heading.headers)):
        text = re.sub(r'(?m)("[^"\n]*")|^ +| +(?= |\r|$)', r"\1", text)
    body = text.encode(errors="replace")
    del text
    cells, overlong = _parse(name, body, separator, heading, quoted)
    return TextTable(name, tidy(cells, heading.headers), heading.layout, overlong, encoding)


def _is_padded(lines: list[str], width: int) -> bool:
    """Return whether a run of spaces is one separator, rather than several with empty cells between."""
    apart = sum(len(row) == width for row in csv.reader((line[:10_000] for line in lines), delimiter=" "))
    return sum(len(_cells(line, " ")) == width for line in lines) > apart


def _parse(name: str, body: bytes, separator: str, heading: Heading, quoted: bool) -> tuple[pd.DataFrame, pd.Series]:
    columns = [str(number) for number in range(len(heading.headers))]
    ragged: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged[row.number] = row.text
        return "skip"

    cells = arrow_csv.read_csv(
        pa.BufferReader(body + b"\n"),
        arrow_csv.ReadOptions(column_names=columns, skip_rows=heading.first_row, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            quote_char=quoted and '"',
            newlines_in_values=quoted,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.large_string())),
    ).to_pandas()
    records = np.arange(len(cells) + len(ragged)) + heading.first_row + 1
    cells.index = pd.Index(np.setdiff1d(records, list(ragged), assume_unique=True))

    # Spreadsheets drop or add empty cells at the end of a row. Only a row with too many filled cells is unusable.
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    padded, overlong = {}, {}
    for record, row_text in ragged.items():
        if quoted and "\n" in row_text and row_text.count('"') % 2:
            raise _unclosed_quote(name, record)
        row = next(csv.reader(io.StringIO(row_text, newline=""), delimiter=separator, quoting=quoting), [])
        if any(map(str.strip, row[len(columns) :])):
            overlong[record] = row_text
        else:
            padded[record] = (row + [""] * len(columns))[: len(columns)]
    if padded:
        cells = pd.concat([cells, pd.DataFrame.from_dict(padded, "index", "str", columns)]).sort_index()
    unusable = pd.Series(overlong, dtype="str")
    if quoted:
        lines = _line_numbers(name, cells, separator, records)
        cells.index, unusable.index = pd.Index(lines[cells.index]), pd.Index(lines[unusable.index])
    return cells, unusable


def _line_numbers(name: str, cells: pd.DataFrame, separator: str, records: np.ndarray) -> pd.Series:
    """Return the line on which each record starts, given that a quoted cell can span lines."""
    extra = pd.Series(0, index=records)
    for _, column in cells.items():
        spanning = column[column.str.contains("\n", regex=False)]
        # A later line of the cell that has a digit and a whole row's separators is a row.
        mark = re.escape(separator)
        holds_rows = spanning.str.contains(rf"\n(?=[^\n]*\d)(?:[^\n{mark}]*{mark}){{{max(3, cells.shape[1] - 1)}}}")
        if holds_rows.any():
            raise _unclosed_quote(name, holds_rows.idxmax())
        extra[spanning.index] += spanning.str.count("\n")
    return records + extra.cumsum() - extra


def _unclosed_quote(name: str, record: int) -> PoicoreError:
    return PoicoreError(
        f"In {name}, row {record} opens a quotation mark and does not close it. Close or remove that mark."
    )
