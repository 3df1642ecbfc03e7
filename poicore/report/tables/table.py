"""A table for a paper, as text, LaTeX and CSV."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeVar

import pandas as pd

from poicore import text

# In points, as in acmart's sigconf: the widths of a column and of the page, of letters, and between cells.
_COLUMN, _PAGE = 241, 506
_LETTER, _SMALL_LETTER, _GAP = 4.6, 3.4, 8
_LINES_ON_A_PAGE = 42
_MARKS = {"†": r"\dagger"}
_EMPHASIS: dict[int | None, str] = {0: r"\textbf", 1: r"\underline"}
_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Cell:
    text: str = "–"
    place: int | None = None
    """0 for the best of its column, and 1 for the second."""
    mark: str = ""
    spread: str = ""

    def __str__(self) -> str:
        return f"{self.text}{self.mark.replace('†', ' †')} {self.spread}".strip()

    def width(self, stacked: bool) -> float:
        large, small = _LETTER * len(self.text + self.mark), _SMALL_LETTER * len(self.spread)
        return max(large, small) if stacked else large + small

    def latex(self, is_name: bool = False) -> str:
        is_bound = self.text.startswith("≥") and not is_name
        words = text.latex(self.text[1:] if is_bound else self.text)
        # Braces keep a bracket or a star at the start of a name from being read as part of the preceding line break.
        if self.place in _EMPHASIS or is_name:
            words = f"{_EMPHASIS.get(self.place, '')}{{{words}}}"
        mark = f"$^{{{_MARKS.get(self.mark, self.mark)}}}$" if self.mark else ""
        return (r"$\geq$" if is_bound else "") + words + mark

    @property
    def spread_latex(self) -> str:
        return rf"{{\scriptsize {text.latex(self.spread)}}}" if self.spread else ""


def number_cell(value: float | None, form: str = "", mark: str = "") -> Cell:
    return Cell() if value is None else Cell(format(value, form), mark=mark)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table for a paper. Its `data` has the unrounded numbers. Its `caption` is for the paper's reader, and its
    `notes` for the author alone.
    """

    label: str
    caption: str
    stub: Sequence[str]
    """The titles of the columns that name a line."""
    headings: Sequence[str]
    """The heading of each dataset's group of columns."""
    titles: Sequence[str]
    """The titles of each group's columns. A single column's title may be empty."""
    blocks: Sequence[Sequence[Sequence[Cell]]]
    """Lines of cells, with a rule between blocks."""
    data: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    align: str = "l"

    @property
    def _lines(self) -> list[Sequence[Cell]]:
        return [line for block in self.blocks for line in block]

    def shown(self) -> pd.DataFrame:
        """Return the cells as text."""
        titles = [
            f"{heading}, {title}" if title and len(self.headings) > 1 else title or heading
            for heading, title in product(self.headings, self.titles)
        ]
        return pd.DataFrame([list(map(str, line)) for line in self._lines], columns=[*self.stub, *titles])

    def places(self) -> list[list[int | None]]:
        """Return the `place` of each cell that is shown."""
        return [[cell.place for cell in line] for line in self._lines]

    def __repr__(self) -> str:
        return f"{self.shown().to_string(index=False)}\n{self.caption}"

    def _repr_html_(self) -> str:
        return text.html_table(self.shown(), [self.caption, *self.notes])

    def csv(self) -> str:
        """Return the `data` as CSV."""
        return text.csv_bytes(self.data).decode()

    def to_dict(self) -> dict[str, Any]:
        rows = json.loads(self.data.to_json(orient="records", double_precision=15))
        return {"rows": rows, "caption": self.caption, "notes": self.notes, "latex": self.latex()}

    def _columns(self, group: int) -> range:
        first = len(self.stub) + group * len(self.titles)
        return range(first, first + len(self.titles))

    def _width(self, groups: Sequence[int], stacked: bool) -> float:
        widths = [
            _GAP + max(_LETTER * len(title), *(line[column].width(stacked) for line in self._lines))
            for column, title in enumerate([*self.stub, *list(self.titles) * len(self.headings)])
        ]
        return sum(widths[: len(self.stub)]) + sum(
            max(sum(widths[column] for column in self._columns(group)), _GAP + _LETTER * len(self.headings[group]))
            for group in groups
        )

    def _head(self, groups: Sequence[int]) -> list[str]:
        stub, titles = list(map(text.latex, self.stub)), list(map(text.latex, self.titles))
        headings = [text.latex(self.headings[group]) for group in groups]
        if not any(titles):
            return [_latex_line(stub + headings)]
        spans = [rf"\multicolumn{{{len(titles)}}}{{c}}{{{heading}}}" for heading in headings]
        rules = "".join(
            rf"\cmidrule(lr){{{own.start + 1}-{own.stop}}}" for own in map(self._columns, range(len(groups)))
        )
        return [_latex_line([""] * len(stub) + spans), rules, _latex_line(stub + titles * len(groups))]

    def _tabular(self, groups: Sequence[int], stacked: bool) -> str:
        columns = [*range(len(self.stub)), *(column for group in groups for column in self._columns(group))]
        form = "l" * len(self.stub) + self.align * (len(columns) - len(self.stub))
        lines = [rf"\begin{{tabular}}{{{form}}}", r"\toprule", *self._head(groups)]
        for block in self.blocks:
            lines.append(r"\midrule")
            for cells in block:
                values = [cells[column].latex(is_name=column < len(self.stub)) for column in columns]
                spreads = [cells[column].spread_latex for column in columns]
                if stacked and any(spreads):
                    lines += [_latex_line(values) + "[-3pt]", _latex_line(spreads)]
                else:
                    lines.append(_latex_line(map(str.__add__, values, spreads)))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def latex(self) -> str:
        """Return a LaTeX float that needs booktabs. A table that is too long for a page continues in another float."""
        pages = [list[Sequence[Sequence[Cell]]]()]
        for block in self.blocks:
            if pages[-1] and sum(map(len, [*pages[-1], block])) > _LINES_ON_A_PAGE:
                pages.append([])
            pages[-1].append(block)
        first, *rest = (replace(self, blocks=page) for page in pages)
        continued = rf"Table~\ref{{{self.label}}}, continued."
        floats = [first._float(text.latex(self.caption), self.label)]
        floats += [page._float(continued, f"{self.label}-{number}") for number, page in enumerate(rest, 2)]
        return "% Needs \\usepackage{booktabs}\n" + "".join(floats)

    def _float(self, caption: str, label: str) -> str:
        """Fit the table to the page's width, by moving datasets under each other and spreads under their values."""
        everything = range(len(self.headings))
        stacked = self._width(everything, False) > _PAGE
        parts: list[list[int]] = [[]]
        for group in everything:
            if parts[-1] and self._width([*parts[-1], group], stacked) > _PAGE:
                parts.append([])
            parts[-1].append(group)
        stacked = any(self._width(part, False) > _PAGE for part in parts)
        environment = "table" if self._width(everything, stacked) <= _COLUMN else "table*"
        lines = [
            rf"\begin{{{environment}}}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{{label}}}",
            rf"\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}",
            "\n\\par\\medskip\n".join(self._tabular(part, stacked) for part in parts),
            rf"\end{{{environment}}}",
        ]
        return "\n".join([*lines, ""])


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def places_of(values: Mapping[_Key, float]) -> dict[_Key, int]:
    """Rank a column's values from 0. Values that print alike share a place, and a single value has none."""
    printed = sorted({round(value, 4) for value in values.values()}, reverse=True)
    return {key: printed.index(round(value, 4)) for key, value in values.items()} if len(values) > 1 else {}
