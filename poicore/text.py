"""Text helpers: escaping for CSV, HTML, LaTeX and file names, and the wording of labels, numbers and lists."""

import html
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^('*(?:[=@\t\r]|[+-].*[^\d.]))"
_LATEX = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "…": r"\ldots{}",
    "–": "--",
    "−": r"\ensuremath{-}",
    "±": r"\ensuremath{\pm}",
    "†": r"\ensuremath{\dagger}",
    "↓": r"\ensuremath{\downarrow}",
    "★": r"\ensuremath{\star}",
}
# Control characters other than white space, and the mark that stands for text that could not be read.
DAMAGED = "[\x00-\x08\x0e-\x1f\x7f-\x9f\ufffc-\uffff]+"
_FILE_MARKS = {"%": "percent", "#": "hash", "{": "left_brace", "}": "right_brace", "^": "circumflex"}


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """Write CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""
    safe = table.copy()
    for header in safe.select_dtypes(["str", "object", "category"]):
        safe[header] = safe[header].astype("str").str.replace(_FORMULA, r"'\1", regex=True)
    headers = [re.sub(_FORMULA, r"'\1", str(header)) for header in safe]
    return safe.to_csv(index=False, header=headers, lineterminator="\n").encode()


def html_table(table: "pd.DataFrame", notes: Sequence[str] = (), title: str = "") -> str:
    """Write a table for a notebook. The CSS classes keep MathJax from reading dollar signs."""
    above, *below = (f"<p>{html.escape(line)}</p>" if line else "" for line in (title, *notes))
    cells = table.to_html(index=False, na_rep="", float_format="{:.4f}".format, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore">{above}{cells}{"".join(below)}</div>'


def without_formula_guard(cells: "pd.Series") -> "pd.Series":
    return cells.str.replace(f"^'{_FORMULA[1:]}", r"\1", regex=True)


@cache
def _latex_symbols() -> dict[str, str]:
    """Map special characters, Greek letters and signs such as ≥ to commands that pdfLaTeX can read."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    known = get_builtin_uni2latex_dict().items()
    symbols = {chr(code): form for code, form in known if code > 0xFF and form.startswith(r"\ensuremath")}
    return symbols | _LATEX


def legible(text: str) -> str:
    """Put a question mark where a name is damaged. The lost letters are not guessed."""
    return re.sub(DAMAGED, "?", text)


def latex(text: str) -> str:
    """Escape text. Invisible marks, which pdfLaTeX refuses, are dropped, except the non-joiner that Persian needs."""
    line = re.sub(r"[^\S\xa0]", " ", legible(text))
    kept = (letter for letter in line if letter == "\u200c" or unicodedata.category(letter) != "Cf")
    return "".join(_latex_symbols().get(letter, letter) for letter in kept)


def latex_file_name(name: str) -> str:
    """Escape a file's name for \\includegraphics. \\detokenize alone cannot escape % or #."""
    return "".join(
        rf"\csname c_{_FILE_MARKS[piece]}_str\endcsname" if piece in _FILE_MARKS else rf"\detokenize{{{piece}}}"
        for piece in filter(None, re.split(r"([%#{}^])", name))
    )


def file_stem(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40] or "data"


def distinct_stem(*parts: object) -> str:
    """Make a name for a file or a LaTeX label. If letters are dropped, a checksum keeps different names distinct."""
    whole = "-".join(map(str, parts)).replace("+", "-plus-")
    stem = re.sub(r"[^A-Za-z0-9]+", "-", whole).strip("-")
    if stem and whole.isascii() and len(stem) <= 80:
        return stem
    return f"{stem[:72]}-{zlib.crc32(whole.encode()):08x}".strip("-")


def duration(hours: float) -> str:
    if hours < 1:
        return f"{hours * 60:.0f} min"
    if hours < 48:
        return f"{hours:.0f} h"
    return f"{hours / 24:.0f} days" if hours < 730 * 24 else f"{hours / 8766:.1f} years"


def distance(km: float) -> str:
    if km < 1:
        return f"{km * 1000:.0f} m"
    return f"{km:.1f} km".replace(".0 ", " ") if km < 100 else f"{km:,.0f} km"


def kilometres(km: float) -> str:
    """Format a distance in km even if it is short, for sizes that are read side by side."""
    return f"{km:,.0f} km" if km >= 10 else f"{km:.2g} km"


def signed(value: float, decimals: int = 2) -> str:
    return f"{value:+z.{decimals}f}".replace("-", "−")


def distinct_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """Make labels, by POI id, distinct: POIs that share one get as much of the end of their ids as is needed."""
    distinct = dict(labels)
    for letters in range(6, max([6, *map(len, labels)]) + 1):
        uses = Counter(distinct.values())
        for poi in [poi for poi, label in distinct.items() if uses[label] > 1]:
            ending = poi if len(poi) <= 7 else poi[-letters:]
            distinct[poi] = f"{labels[poi].removesuffix(f' #{poi[-6:]}')} #{ending}"
    return distinct


def shorten(text: str, width: int) -> str:
    """Shorten a label, and keep the ' #id' at the end of a POI that has no name."""
    tag = found[0] if (found := re.search(r" #\S{1,7}$", text)) else ""
    words = text.removesuffix(tag)
    return text if len(text) <= width else words[: max(3, width - 1 - len(tag))].rstrip(" /(") + "…" + tag


def dataset_label(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ordinal(number: int) -> str:
    ending = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{ending}"


def starred(name: str, is_truth: bool) -> str:
    return f"★ {name}" if is_truth else name


def that_hold(remarks: Mapping[str, object]) -> list[str]:
    """List the remarks whose conditions are true, in order."""
    return [remark for remark, holds in remarks.items() if holds]


def listed(items: list[str], conjunction: str = "and") -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
