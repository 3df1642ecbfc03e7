"""A study's tables, figures and methods as files, and the document that holds them. It draws no conclusion."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

from poicore import text
from poicore.errors import some_of
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.example_cases import typical_win
from poicore.figures import sensitivity
from poicore.figures.caption import figure_float
from poicore.figures.case_figure import compose
from poicore.figures.recipe import make_recipe
from poicore.metrics import TableKind
from poicore.report import methods
from poicore.report.selection import Line, by_information, select_lines
from poicore.report.tables import comparison_table
from poicore.report.tables.spec import NothingToShow
from poicore.report.tables.table import Table
from poicore.study.file import Study

MAIN_FILES = ("experiments.tex", "methods.tex", "references.bib", *(f"{kind}.tex" for kind in get_args(TableKind)))
_SIZE = "acm-page"
_LAST_LATIN, _LATEX_KNOWS = "ſ", "‘’“”—•"
_PREAMBLE = r"""% Written by poicore study. To edit it, work on a copy.
% With so many floats and so little text, balancing the last page's columns would lose some.
\documentclass[sigconf,nonacm,balance=false]{acmart}
\settopmatter{printfolios=true}
\setcounter{dbltopnumber}{4}
\renewcommand{\dbltopfraction}{0.95}
\renewcommand{\textfraction}{0.05}
\setlength{\emergencystretch}{3em}
\title{Experiments}
\begin{document}
\maketitle"""
_SHOWS = {
    "datasets": "describes the data",
    "tuning": "gives the search spaces and the chosen hyperparameters",
    "results": "gives the test results",
    "revisits": "reports revisits and first visits separately",
    "ablations": "gives the ablations",
    "efficiency": "gives each model's cost",
}


@dataclass
class Document:
    files: dict[str, bytes] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    case: dict[str, Any] | None = None


def _add_sensitivity(document: Document, comparisons: Sequence[Comparison], lines: Sequence[Line]) -> list[str]:
    """Add each model's sensitivity plot, and give the files' stems."""
    stems: list[str] = []
    for name, tried in sensitivity.tried_settings(comparisons, lines[::-1]).items():
        figure = sensitivity.sensitivity_chart(name, tried, _SIZE)
        stem = text.distinct_stem("sensitivity", name).lower()
        stem += f"-{len(stems)}" if stem in stems else ""
        caption, about = sensitivity.sensitivity_caption(name, tried), f"Scatter plots of the trials of {name}."
        document.files[f"{stem}.pdf"] = figure.as_bytes("pdf")
        document.files[f"{stem}.tex"] = figure_float(f"{stem}.pdf", _SIZE, caption, about).encode()
        document.notes += figure.notes
        stems.append(stem)
    return stems


def _add_case(
    document: Document, study: Study, comparisons: Sequence[Comparison], lines: Sequence[Line], ours: Line
) -> None:
    """Add a case study from the first dataset where ours has a win, against the best comparable baseline."""
    for column, comparison in enumerate(comparisons):
        dataset, alike = comparison.split.dataset, by_information(lines, ours)[-1]
        alike = alike if len(alike) > 1 else list(lines)
        others = [line for line in alike if line is not ours and column in line.rows]
        baseline = max(others, key=lambda line: line.rows[column].validation_metrics.get("mrr", 0))
        runs = [line.rows[column].runs[0] for line in (ours, baseline)]
        if study.case.get("dataset", dataset.name) != dataset.name or not (win := typical_win(*runs)):
            continue
        options = {"anonymous": not dataset.simulated, "size": _SIZE, **study.figure_options}
        names = {run.id: line.name for run, line in zip(runs, (ours, baseline), strict=True)}
        recipe = make_recipe(runs=list(names), user=win.user, step=win.step, run_names=names, **options)
        composed = compose(runs, recipe)
        remark = win.sentences(ours.name, baseline.name)
        if baseline.rows[column].validation_metrics:
            known = "" if all(line.rows[column].validation_metrics for line in others) else " that have one"
            known = f" with the same information{known}" if len(alike) < len(lines) else known
            remark = f"Of the other models{known}, {baseline.name} has the best validation MRR. {remark}"
        if len(study.seeds) > 1:
            remark += " The runs are those of the first seed."
        document.files |= composed.files("case.pdf", remark)
        if recipe.anonymous:
            document.notes.append(composed.keep_recipe("case")[1])
        document.notes += composed.figure.notes
        document.case = {"dataset": dataset.name, "runs": list(names), **asdict(win)}
        return
    document.notes.append(f"{ours.name} wins no test target against the best other model, so there is no case study.")


def _section(document: Document, title: str, kinds: Sequence[str]) -> list[str]:
    kinds = [kind for kind in kinds if kind in document.tables]
    pointers = [rf"Table~\ref{{{document.tables[kind].label}}} {_SHOWS[kind]}." for kind in kinds]
    return [rf"\section{{{title}}}", *(rf"\input{{{stem}}}" for stem in kinds), "", *pointers]


def _main(document: Document, plots: list[str]) -> str:
    references = text.listed([rf"\ref{{fig:{stem}}}" for stem in plots])
    pointers = {
        r"Figure~\ref{fig:case} shows one test case.": document.case,
        f"The trials are plotted in {'Figures' if len(plots) > 1 else 'Figure'}~{references}.": plots,
    }
    results = ("results", "ablations", "efficiency", "revisits")
    bibliography = [r"\clearpage", r"\bibliographystyle{ACM-Reference-Format}", r"\bibliography{references}"]
    lines = [
        _PREAMBLE,
        *_section(document, "Setup", ("datasets", "tuning")),
        "",
        r"\input{methods}",
        *_section(document, "Results", results),
        *text.that_hold(pointers),
        # Or figures would overtake the tables that are still waiting for room.
        r"\clearpage",
        *(rf"\input{{{stem}}}" for stem in (["case", *plots] if document.case else plots)),
        *(bibliography if document.files["references.bib"].strip() else []),
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])


def document_of(study: Study, comparisons: Sequence[Comparison], choice: dict[str, Any]) -> Document:
    """A study's document. `choice` has the tables' rows, names and ours."""
    document = Document()
    comparisons, lines, ours = select_lines(comparisons, **choice)
    for kind in get_args(TableKind):
        metrics = () if kind == "revisits" else study.metrics
        try:
            table = comparison_table(comparisons, kind, metrics=metrics, spread=study.spread, **choice)
        except NothingToShow:
            document.notes.append(f"The study has no runs for a table of {kind}.")
            continue
        document.tables[kind] = table
        document.files |= {f"{kind}.tex": table.latex().encode(), f"{kind}.csv": table.csv().encode()}
        document.notes += table.notes
    plots = _add_sensitivity(document, comparisons, lines)
    if ours:
        _add_case(document, study, comparisons, lines, ours)
    words = {
        "methods.tex": methods.methods_latex(comparisons, lines),
        "methods.txt": methods.methods_paragraph(comparisons, lines) + "\n",
        "references.bib": methods.bibtex(lines) + "\n",
    }
    document.files |= {name: content.encode() for name, content in words.items()}
    document.files["experiments.tex"] = _main(document, plots).encode()
    latex = b"".join(data for name, data in document.files.items() if name.endswith(".tex")).decode()
    latex = re.sub(r"(?m)^(%|\\Description).*", "", latex)  # These are never typeset.
    if foreign := sorted({letter for letter in latex if letter > _LAST_LATIN and letter not in _LATEX_KNOWS}):
        document.notes.append(
            f"pdfLaTeX cannot typeset {some_of(foreign)}. Use XeLaTeX or LuaLaTeX, with a font that can."
        )
    document.notes = list(dict.fromkeys(document.notes))
    return document
