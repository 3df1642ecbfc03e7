"""Paragraphs that are written once, and given both as plain text and as LaTeX.

Citations, references and formulas are markers within a sentence. All else is escaped, so users' names stay text.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from poicore import text
from poicore.models.descriptions import HYPERPARAMETERS

_MARKER = re.compile(r"\0(cite|table|aside|figure|code|math):([\w:.+/-]+)\0")
# Each formula as plain text and as LaTeX.
_FORMULAS = {
    "K": ("K", "K"),
    "r": ("r", "r"),
    "e": ("e", "e"),
    "half": ("⌊e/2⌋", r"\lfloor e/2 \rfloor"),
    "top": ("r ≤ K", r"r \le K"),
    "reciprocal": ("1/r", "1/r"),
    "precision": ("1/K", "1/K"),
    "discount": ("1/log₂(r + 1)", r"1/\log_2(r+1)"),
    "level": ("p < 0.05", "p < 0.05"),
}
_PLAIN: dict[str, Callable[[str], str]] = {"code": str, "math": lambda name: _FORMULAS[name][0]}
_LATEX: dict[str, Callable[[str], str]] = {
    "cite": r"~\cite{{{}}}".format,
    "table": r"Table~\ref{{{}}}".format,
    "aside": r" (Table~\ref{{{}}})".format,
    "figure": r"Figure~\ref{{{}}}".format,
    "code": lambda name: rf"\texttt{{{text.latex(name)}}}",
    "math": lambda name: f"${_FORMULAS[name][1]}$",
}
Tables = Mapping[str, str]
"""The label of each table that the text may refer to, by kind. Plain text refers to none."""


def marker(kind: str, argument: str) -> str:
    return f"\0{kind}:{argument}\0"


def math(name: str) -> str:
    return marker("math", name)


def named(key: str) -> str:
    """Name a hyperparameter within a sentence."""
    return f"the {HYPERPARAMETERS[key]}" if key in HYPERPARAMETERS else marker("code", key)


def cite(bibtex: str | None) -> str:
    key = re.match(r"@\w+\{([\w:.+/-]+),", bibtex or "")
    return marker("cite", key[1]) if key else ""


def aside(tables: Tables, kind: str) -> str:
    """Refer to a table in parentheses, if there is one."""
    return marker("aside", tables[kind]) if kind in tables else ""


def pointer(tables: Tables, kind: str, predicate: str) -> list[str]:
    """Return a sentence whose subject is a table, if there is one."""
    return [f"{marker('table', tables[kind])} {predicate}."] if kind in tables else []


def in_words(count: int, noun: str) -> str:
    words = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    return f"{words[count]} {noun}{'s' * (count != 1)}" if count < len(words) else text.counted(count, noun)


def by_value(values: Iterable[tuple[str, str]]) -> str:
    """Give the values of some names, as "8" if they are equal, and otherwise as "8 for A and B, and 5 for C"."""
    groups: dict[str, list[str]] = {}
    for name, value in values:
        groups.setdefault(value, []).append(name)
    *first, last = (f"{value} for {text.listed(names)}" for value, names in groups.items())
    return f"{', '.join(first)}, and {last}" if first else next(iter(groups))


def _rendered(sentence: str, escape: Callable[[str], str], forms: Mapping[str, Callable[[str], str]]) -> str:
    # "Ours" suits a table's row, but is no noun.
    sentence = re.sub(
        r"(?<![\w:/-])Ours(?![\w+-])", lambda found: "our model" if found.start() else "Our model", sentence
    )
    first, *rest = _MARKER.split(sentence)
    pieces = zip(rest[::3], rest[1::3], rest[2::3], strict=True)
    return escape(first) + "".join(
        (forms[kind](argument) if kind in forms else "") + escape(after) for kind, argument, after in pieces
    )


@dataclass(frozen=True)
class Paragraph:
    title: str
    sentences: Sequence[str]
    items: Sequence["Paragraph"] = ()
    """A list that follows the sentences."""

    def plain(self) -> str:
        own = " ".join([f"{self.title}.", *(_rendered(each, text.legible, _PLAIN) for each in self.sentences)])
        return "\n".join([own, *(f"- {item.plain()}" for item in self.items)])

    def latex(self, command: str = r"\paragraph") -> str:
        lines = [f"{command}{{{text.latex(self.title)}.}}"]
        lines += [_rendered(each, text.latex, _LATEX) for each in self.sentences]
        if self.items:
            lines += [r"\begin{itemize}", *(item.latex(r"\item \emph") for item in self.items), r"\end{itemize}"]
        return "\n".join(lines)


def plain_text(paragraphs: Iterable[Paragraph]) -> str:
    return "\n\n".join(each.plain() for each in paragraphs if each.sentences)


def latex_text(paragraphs: Iterable[Paragraph]) -> str:
    return "\n\n".join(each.latex() for each in paragraphs if each.sentences) + "\n"
