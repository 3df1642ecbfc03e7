"""A table for a paper, as text, LaTeX and CSV."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from poicore import text

# In points, as in acmart's sigconf: the widths of a column and of the page, of letters, and between cells.
_COLUMN, _PAGE = 241, 506
_LETTER, _SMALL_LETTER, _GAP = 4.6, 3.4, 8
_LINES_ON_A_PAGE = 42
_MARKS = {"†": r"\dagger"}


@dataclass(frozen=True)
class Cell:
    text: str = "–"
    place: int | None = None
    """0 for the best of its column, and 1 for the second."""
    mark: str = ""
    small: str = ""
    """Its spread."""

    def __str__(self) -> str:
        return f"{self.text}{' ' * (self.mark == '†')}{self.mark} {self.small}".strip()

    def width(self, stacked: bool) -> float:
        large, small = _LETTER * len(self.text + self.mark), _SMALL_LETTER * len(self.small)
        return max(large, small) if stacked else large + small

    def latex(self, is_name: bool = False) -> str:
        bound, words = (r"$\geq$", self.text[1:]) if self.text.startswith("≥") and not is_name else ("", self.text)
        # A name's braces keep a bracket or a star at its start from the line break before it.
        opening = {0: r"\textbf{", 1: r"\underline{"}.get(self.place if self.place is not None else 2, "{" * is_name)
        mark = f"$^{{{_MARKS.get(self.mark, self.mark)}}}$" if self.mark else ""
        return bound + opening + text.latex(words) + "}" * bool(opening) + mark

    @property
    def small_latex(self) -> str:
        return rf"{{\scriptsize {text.latex(self.small)}}}" if self.small else ""


@dataclass(frozen=True)
class Group:
    """The columns of one dataset. A lone one needs no title of its own."""

    heading: str
    titles: Sequence[str] = ("",)


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table for a paper. Its `data` has the unrounded numbers. Its `caption` is for the paper's reader, and its
    `notes` for the author alone.
    """

    label: str
    caption: str
    stub: Sequence[str]
    """The titles of the columns that name a line."""
    groups: Sequence[Group]
    blocks: Sequence[Sequence[Sequence[Cell]]]
    """Lines of cells, with a rule between blocks."""
    data: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    align: str = "l"

    @property
    def _lines(self) -> list[Sequence[Cell]]:
        return [line for block in self.blocks for line in block]

    def shown(self) -> pd.DataFrame:
        """As text."""
        titles = [
            ", ".join(filter(None, [group.heading * (len(self.groups) > 1 or not title), title]))
            for group in self.groups
            for title in group.titles
        ]
        return pd.DataFrame([list(map(str, line)) for line in self._lines], columns=[*self.stub, *titles])

    def places(self) -> list[list[int | None]]:
        """For each cell that is shown."""
        return [[cell.place for cell in line] for line in self._lines]

    def __repr__(self) -> str:
        return f"{self.shown().to_string(index=False)}\n{self.caption}"

    def _repr_html_(self) -> str:
        return text.html_table(self.shown(), [self.caption, *self.notes])

    def csv(self) -> str:
        """Its `data`."""
        return text.csv_bytes(self.data).decode()

    def to_dict(self) -> dict[str, Any]:
        rows = json.loads(self.data.to_json(orient="records", double_precision=15))
        return {"rows": rows, "caption": self.caption, "notes": self.notes, "latex": self.latex()}

    def _columns(self, groups: Sequence[int]) -> list[int]:
        owners = [None] * len(self.stub) + [n for n, group in enumerate(self.groups) for _ in group.titles]
        return [column for column, owner in enumerate(owners) if owner is None or owner in groups]

    def _width(self, groups: Sequence[int], stacked: bool) -> float:
        titles = [*self.stub, *(title for group in self.groups for title in group.titles)]
        widths = [
            _GAP + max(_LETTER * len(title), *(line[column].width(stacked) for line in self._lines))
            for column, title in enumerate(titles)
        ]
        total = stub = sum(widths[: len(self.stub)])
        for group in groups:
            own = sum(widths[column] for column in self._columns([group])) - stub
            total += max(own, _GAP + _LETTER * len(self.groups[group].heading))
        return total

    def _head(self, groups: Sequence[Group]) -> list[list[str] | str]:
        headings, stub = [text.latex(group.heading) for group in groups], list(map(text.latex, self.stub))
        if not any(title for group in groups for title in group.titles):
            return [[*stub, *headings]]
        spans, rules, last = [], "", len(stub)
        for group, heading in zip(groups, headings, strict=True):
            spans.append(rf"\multicolumn{{{len(group.titles)}}}{{c}}{{{heading}}}")
            rules += rf"\cmidrule(lr){{{last + 1}-{(last := last + len(group.titles))}}}"
        return [[""] * len(stub) + spans, rules, [*stub, *(text.latex(each) for g in groups for each in g.titles)]]

    def _tabular(self, groups: Sequence[int], stacked: bool) -> list[str]:
        columns, names = self._columns(groups), len(self.stub)
        parts: list[list[str] | str] = [r"\toprule", *self._head([self.groups[group] for group in groups])]
        for block in self.blocks:
            parts.append(r"\midrule")
            for line in block:
                cells = [line[column] for column in columns]
                large, small = [cell.latex(n < names) for n, cell in enumerate(cells)], [c.small_latex for c in cells]
                if stacked and any(small):
                    parts += [" & ".join(large) + r" \\[-3pt]", small]
                else:
                    parts.append(list(map(str.__add__, large, small)))
        body = (part if isinstance(part, str) else " & ".join(part) + r" \\" for part in parts)
        form = "l" * names + self.align * (len(columns) - names)
        return [rf"\begin{{tabular}}{{{form}}}", *body, r"\bottomrule", r"\end{tabular}"]

    def latex(self) -> str:
        """A float that needs booktabs. One that is too long for a page goes on in another."""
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
        """To fit the page's width, spreads go under their values, and then datasets under others."""
        everything = range(len(self.groups))
        stacked, parts = self._width(everything, False) > _PAGE, [list[int]()]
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
            "\n\\par\\medskip\n".join("\n".join(self._tabular(part, stacked)) for part in parts),
            rf"\end{{{environment}}}",
        ]
        return "\n".join([*lines, ""])


def placed(values: Sequence[float | None]) -> list[int | None]:
    """Each one's place in a column, from 0. Values that print alike share one, and a lone value has none."""
    if sum(value is not None for value in values) < 2:
        return [None] * len(values)
    printed = sorted({round(value, 4) for value in values if value is not None}, reverse=True)
    return [None if value is None else printed.index(round(value, 4)) for value in values]
