"""Users' text in formats that would otherwise act on it."""

import re
from collections.abc import Mapping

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
    },
}


def csv_bytes(table: pd.DataFrame) -> bytes:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""
    safe = table.copy()
    for header in safe.select_dtypes(["str", "object", "category"]):
        safe[header] = safe[header].astype("str").str.replace(_FORMULA, r"'\1", regex=True)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def without_formula_guard(cells: pd.Series) -> pd.Series:
    return cells.str.replace(f"^'{_FORMULA[1:]}", r"\1", regex=True)


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)


def file_stem(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40] or "data"


def duration(hours: float) -> str:
    if hours < 1:
        return f"{hours * 60:.0f} min"
    return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"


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
