"""A table for a paper, as text, LaTeX and CSV."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypeVar

import pandas as pd

from poicore import text
from poicore.errors import PoicoreError
from poicore.metrics import Template

WRAPPED = "p"
"""The alignment of a table whose only column of values holds sentences."""
# In points: the widths of a column and of the page, of letters, and between cells.
_WIDTHS = {"acm": (241, 506), "lncs": (347, 347)}
_LETTER, _SMALL_LETTER, _GAP = 4.8, 3.4, 6
_LINES_ON_A_PAGE = 42
_MARKS = {"†": r"\dagger", "↓": r"\downarrow"}
_EMPHASIS: dict[int | None, str] = {0: r"\textbf", 1: r"\underline"}
_Key = TypeVar("_Key")


class NothingToShow(PoicoreError):
    """The runs that a table needs have not been trained."""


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
    block_titles: Sequence[str] = ()
    """For each block, a title above its lines, or nothing."""

    @property
    def _lines(self) -> list[Sequence[Cell]]:
        return [line for block in self.blocks for line in block]

    @property
    def _titled(self) -> list[tuple[str, Sequence[Sequence[Cell]]]]:
        return list(zip(self.block_titles or [""] * len(self.blocks), self.blocks, strict=True))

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
        align = (
            rf"p{{\dimexpr\linewidth-{1.2 * self._width([], False) + _GAP + 10:.0f}pt}}"
            if self.align == WRAPPED
            else self.align
        )
        form = "l" * len(self.stub) + align * (len(columns) - len(self.stub))
        lines = [rf"\begin{{tabular}}{{{form}}}", r"\toprule", *self._head(groups)]
        for title, block in self._titled:
            lines.append(r"\midrule")
            if title:
                lines.append(_latex_line([rf"\multicolumn{{{len(columns)}}}{{l}}{{\emph{{{text.latex(title)}}}}}"]))
            for cells in block:
                values = [cells[column].latex(is_name=column < len(self.stub)) for column in columns]
                spreads = [cells[column].spread_latex for column in columns]
                if stacked and any(spreads):
                    lines += [_latex_line(values) + "[-3pt]", _latex_line(spreads)]
                else:
                    lines.append(_latex_line(map(str.__add__, values, spreads)))
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])

    def latex(self, template: Template = "acm") -> str:
        """Return a LaTeX float that needs booktabs, and fits a page of a `template`: acm or lncs.

        Datasets move under each other, and spreads under their values, as needed. A long table takes several floats.
        """
        if template not in _WIDTHS:
            raise PoicoreError(f"There is no template called {template!r}. Choose from: {', '.join(_WIDTHS)}.")
        column, page = _WIDTHS[template]
        parts, stacked = self._parts(page)
        environment = "table*" if max(self._width(part, stacked) for part in parts) > column < page else "table"
        floats: list[list[tuple[Table, list[int]]]] = [[]]
        for part in parts:
            for piece in self._pieces(stacked, page):
                if (
                    floats[-1]
                    and sum(each._height(stacked, page) for each, _ in [*floats[-1], (piece, part)]) > _LINES_ON_A_PAGE
                ):
                    floats.append([])
                floats[-1].append((piece, part))
        # A smaller type leaves room for fonts that are wider than the template's own.
        size = r"\small" + "\n" if stacked else ""
        first, *rest = ([size + piece._tabular(part, stacked) for piece, part in own] for own in floats)
        continued = rf"Table~\ref{{{self.label}}}, continued."
        written = [_float(environment, text.latex(self.caption), self.label, first)]
        written += [_float(environment, continued, f"{self.label}-{n}", own) for n, own in enumerate(rest, 2)]
        return "% Needs \\usepackage{booktabs}\n" + "".join(written)

    def _parts(self, page: int) -> tuple[list[list[int]], bool]:
        """Return the groups of columns that stand side by side, and whether spreads go under their values."""
        everything = range(len(self.headings))
        stacked = self._width(everything, False) > page
        parts: list[list[int]] = [[]]
        for group in everything:
            if parts[-1] and self._width([*parts[-1], group], stacked) > page:
                parts.append([])
            parts[-1].append(group)
        return parts, any(self._width(part, False) > page for part in parts)

    def _height(self, stacked: bool, page: int) -> float:
        """Estimate the height of one tabular, in lines."""
        body: float
        if self.align == WRAPPED:
            body = sum(math.ceil(line[-1].width(False) / (page - self._width([], False))) for line in self._lines)
        else:
            body = len(self._lines) + 0.75 * sum(stacked and any(cell.spread for cell in line) for line in self._lines)
        return 2 + body + sum(0.45 + bool(title) for title, _ in self._titled)

    def _pieces(self, stacked: bool, page: int) -> list["Table"]:
        """Divide the blocks into tables that each fit the height of a page."""
        pieces: list[Table] = []
        for title, block in self._titled:
            if pieces:
                last = pieces[-1]
                longer = replace(last, blocks=[*last.blocks, block], block_titles=[*last.block_titles, title])
                if longer._height(stacked, page) <= _LINES_ON_A_PAGE:
                    pieces[-1] = longer
                    continue
            pieces.append(replace(self, blocks=[block], block_titles=[title]))
        return pieces


def _float(environment: str, caption: str, label: str, tabulars: list[str]) -> str:
    lines = [
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{{label}}}",
        rf"\setlength{{\tabcolsep}}{{{_GAP // 2}pt}}",
        "\n\\par\\medskip\n".join(tabulars),
        rf"\end{{{environment}}}",
    ]
    return "\n".join([*lines, ""])


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def places_of(values: Mapping[_Key, float]) -> dict[_Key, int]:
    """Rank a column's values from 0. Values that print alike share a place, and a single value has none."""
    printed = sorted({round(value, 4) for value in values.values()}, reverse=True)
    return {key: printed.index(round(value, 4)) for key, value in values.items()} if len(values) > 1 else {}
