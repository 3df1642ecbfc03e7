"""Users' text in formats that would otherwise act on it."""

import html
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = r"^('*(?:[=@\t\r]|[+-].*[^\d.]))"
_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "\n": " ",
        "…": r"\ldots{}",
        "–": "--",
        "−": r"\ensuremath{-}",
        "±": r"\ensuremath{\pm}",
        "†": r"\ensuremath{\dagger}",
    },
}
_FILE_MARKS = {"%": "percent", "#": "hash", "{": "left_brace", "}": "right_brace", "^": "circumflex"}


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = table.copy()
    for header in safe.select_dtypes(["str", "object", "category"]):
        safe[header] = safe[header].astype("str").str.replace(_FORMULA, r"'\1", regex=True)
    headers = [re.sub(_FORMULA, r"'\1", str(header)) for header in safe]
    return safe.to_csv(index=False, header=headers, lineterminator="\n").encode()


def html_table(table: "pd.DataFrame", notes: Sequence[str] = (), title: str = "") -> str:
    """For a notebook. Its classes keep MathJax from reading dollar signs."""
    above, *below = (f"<p>{html.escape(line)}</p>" if line else "" for line in (title, *notes))
    cells = table.to_html(index=False, na_rep="", float_format="{:.4f}".format, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore">{above}{cells}{"".join(below)}</div>'


def without_formula_guard(cells: "pd.Series") -> "pd.Series":
    return cells.str.replace(f"^'{_FORMULA[1:]}", r"\1", regex=True)


@cache
def _latex_symbols() -> dict[str, str]:
    """Greek letters and signs such as ≥, which pdfLaTeX cannot read as text."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    known = get_builtin_uni2latex_dict().items()
    symbols = {chr(code): form for code, form in known if code > 0xFF and form.startswith(r"\ensuremath")}
    return symbols | {"★": r"\ensuremath{\star}"} | _LATEX


def latex(text: str) -> str:
    return "".join(_latex_symbols().get(character, character) for character in text)


def latex_file_name(name: str) -> str:
    """A file's name as \\includegraphics will take it. \\detokenize alone does not get % or # through."""
    return "".join(
        rf"\csname c_{_FILE_MARKS[piece]}_str\endcsname" if piece in _FILE_MARKS else rf"\detokenize{{{piece}}}"
        for piece in filter(None, re.split(r"([%#{}^])", name))
    )


def file_stem(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40] or "data"


def distinct_stem(*parts: object) -> str:
    """For a file or a LaTeX label. Where letters have to go, a checksum keeps different names apart."""
    whole = "-".join(map(str, parts)).replace("+", "-plus-")
    stem = re.sub(r"[^A-Za-z0-9]+", "-", whole).strip("-")
    return (
        stem
        if stem and whole.isascii() and len(stem) <= 80
        else f"{stem[:72]}-{zlib.crc32(whole.encode()):08x}".strip("-")
    )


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
    """In one unit, for sizes that are read side by side."""
    return f"{km:,.0f} km" if km >= 10 else f"{km:.2g} km"


def split_tag(label: str) -> tuple[str, str]:
    """A place's label, and the ' #id' that ends it if it has no name. Shortening keeps the id."""
    found = re.search(r" #\S{1,7}$", label)
    return (label[: found.start()], found[0]) if found else (label, "")


def told_apart(labels: Mapping[str, str]) -> dict[str, str]:
    """Labels by POI id, no two alike. Namesakes get as much of the end of their ids as tells them apart."""
    distinct, longest = dict(labels), max(map(len, labels), default=0)
    for letters in range(6, max(longest, 6) + 1):
        uses = Counter(distinct.values())
        for poi in [poi for poi, label in distinct.items() if uses[label] > 1]:
            ending = poi if len(poi) <= 7 else poi[-letters:]
            distinct[poi] = f"{labels[poi].removesuffix(f' #{poi[-6:]}')} #{ending}"
    return distinct


def shorten(text: str, width: int) -> str:
    words, tag = split_tag(text)
    return text if len(text) <= width else words[: max(3, width - 1 - len(tag))].rstrip(" /(") + "…" + tag


def dataset_label(name: str, simulated: bool) -> str:
    return f"{name} (simulated)" if simulated else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def starred(name: str, is_truth: bool) -> str:
    return f"★ {name}" if is_truth else name


def that_hold(remarks: Mapping[str, object]) -> list[str]:
    """The remarks whose conditions are true, in order."""
    return [remark for remark, holds in remarks.items() if holds]


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
