"""A study's tables, figures and text as files, and the document that holds them."""

import re
from dataclasses import asdict, dataclass, field
from typing import Any, get_args

from poicore import text
from poicore.errors import some_of
from poicore.evaluation.example_cases import typical_win
from poicore.figures import sensitivity
from poicore.figures.canvas import PrintFigure
from poicore.figures.caption import figure_float
from poicore.figures.case_figure import compose
from poicore.figures.recipe import make_recipe
from poicore.figures.sweep import sweep_chart
from poicore.metrics import TableKind
from poicore.report import section
from poicore.report.lines import Line
from poicore.report.prose import Paragraph, latex_text, marker
from poicore.report.selection import Selection
from poicore.report.sweeps import Sweep, sweeps_paragraph
from poicore.report.tables import tables_of
from poicore.report.tables.table import Table
from poicore.study.file import Study

_TEXTS = ("experiments", "methods", "findings", *get_args(TableKind))
MAIN_FILES = ("references.bib", *(f"{stem}.tex" for stem in _TEXTS))
_SIZE, _SMALL = "acm-page", "acm-column"
_LAST_LATIN, _LATEX_KNOWS = "ſ", "‘’“”—•"
_PREAMBLE = r"""% Written by poicore study. To edit it, work on a copy.
% With so many floats and so little text, balancing the last page's columns would lose some.
\documentclass[sigconf,nonacm,balance=false]{acmart}
\settopmatter{printfolios=true}
\setcounter{dbltopnumber}{4}
\renewcommand{\dbltopfraction}{0.95}
\renewcommand{\topfraction}{0.95}
\renewcommand{\textfraction}{0.05}
\renewcommand{\dblfloatpagefraction}{0.8}
\setlength{\emergencystretch}{3em}
\title{Experiments}
\begin{document}
\maketitle"""


@dataclass
class Document:
    files: dict[str, bytes] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    case: dict[str, Any] | None = None


def _add_figure(document: Document, stem: str, figure: PrintFigure, size: str, caption: str, about: str) -> None:
    document.files[f"{stem}.pdf"] = figure.as_bytes("pdf")
    document.files[f"{stem}.tex"] = figure_float(f"{stem}.pdf", size, caption, about).encode()
    document.notes += figure.notes


def _add_sensitivity(document: Document, selection: Selection) -> list[str]:
    """Add each model's plot of trials, and give the files' stems."""
    stems: list[str] = []
    for name, tried in sensitivity.tried_settings(selection.comparisons, selection.lines).items():
        stem = text.distinct_stem("sensitivity", name).lower()
        stem += f"-{len(stems)}" if stem in stems else ""
        figure, caption = (
            sensitivity.sensitivity_chart(name, tried, _SIZE),
            sensitivity.sensitivity_caption(name, tried),
        )
        _add_figure(document, stem, figure, _SIZE, caption, f"Scatter plots of the trials of {name}.")
        stems.append(stem)
    return stems


def _add_case(document: Document, study: Study, selection: Selection, ours: Line) -> list[str]:
    """Add and introduce a case from the first dataset where ours beats the best comparable baseline on one."""
    for column, comparison in enumerate(selection.comparisons):
        dataset, every = comparison.split.dataset, [line for line in selection.baselines if column in line.rows]
        others = [line for line in every if line.record.uses_target_time == ours.record.uses_target_time] or every
        if not others or study.case.get("dataset", dataset.name) != dataset.name:
            continue
        baseline = max(others, key=lambda line: line.rows[column].validation_metrics.get("mrr", 0))
        runs = [line.rows[column].runs[0] for line in (ours, baseline)]
        if not (win := typical_win(*runs)):
            continue
        options = {"anonymous": not dataset.simulated, "size": _SIZE, **study.figure_options}
        names = {run.id: line.name for run, line in zip(runs, (ours, baseline), strict=True)}
        recipe = make_recipe(runs=list(names), user=win.user, step=win.step, run_names=names, **options)
        composed = compose(runs, recipe)
        document.files |= composed.files("case.pdf")
        if recipe.anonymous:
            document.notes.append(composed.keep_recipe("case")[1])
        document.notes += composed.figure.notes
        document.case = {"dataset": dataset.name, "runs": list(names), **asdict(win)}
        which = ""
        if all(line.rows[column].validation_metrics for line in others) and len(others) > 1:
            which = f", the {'comparable ' * (len(others) < len(every))}baseline with the highest validation MRR,"
        opening = (
            f"{marker('figure', 'fig:case')} compares {ours.name} with {baseline.name}{which} on one test instance of "
            f"{selection.headings[column]}{', using the runs of the first seed' * (len(study.seeds) > 1)}."
        )
        return [opening, *win.sentences(ours.name, baseline.name)]
    document.notes.append(f"{ours.name} wins no test target against the best other model, so there is no case study.")
    return []


def _main(document: Document, sweeps: list[str], plots: list[str]) -> str:
    def inputs(*stems: str) -> list[str]:
        return [rf"\input{{{stem}}}" for stem in stems if f"{stem}.tex" in document.files]

    bibliography = [r"\bibliographystyle{ACM-Reference-Format}", r"\bibliography{references}"]
    references = text.listed([rf"\ref{{fig:{stem}}}" for stem in plots])
    appendix = {
        r"Table~\ref{{{}}} gives the search spaces and the selected hyperparameters.": "tuning",
        r"Table~\ref{{{}}} lists the differences from the original papers.": "deviations",
    }
    pointers = [each.format(document.tables[kind].label) for each, kind in appendix.items() if kind in document.tables]
    if plots:
        figures = f"Figures~{references} plot" if len(plots) > 1 else f"Figure~{references} plots"
        pointers.append(f"{figures} the validation MRR of the trials.")
    details = [r"\appendix", r"\section{Implementation Details}", *pointers, *inputs("tuning", "deviations", *plots)]
    lines = [
        _PREAMBLE,
        r"\section{Experimental Setup}",
        *inputs("datasets", "results", "methods"),
        r"\section{Results}",
        *inputs("revisits", "ablations", "activity", "history", "efficiency", *sweeps, "case", "findings"),
        *(bibliography if document.files["references.bib"].strip() else []),
        *([r"\clearpage\onecolumn", *details] if pointers else []),
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])


def document_of(study: Study, selection: Selection, sweeps: list[Sweep]) -> Document:
    document = Document(tables=tables_of(selection), notes=section.section_notes(selection))
    for kind, table in document.tables.items():
        document.files |= {f"{kind}.tex": table.latex().encode(), f"{kind}.csv": table.csv().encode()}
        document.notes += table.notes
    for sweep in sweeps:
        _add_figure(document, sweep.stem, sweep_chart(sweep, _SMALL), _SMALL, sweep.caption, "Line plots of a sweep.")
    plots = _add_sensitivity(document, selection)
    tables = {kind: table.label for kind, table in document.tables.items()}
    findings = [
        *section.results_paragraphs(selection, tables),
        sweeps_paragraph(sweeps),
        Paragraph("Case study", _add_case(document, study, selection, selection.ours) if selection.ours else []),
    ]
    words = {
        "methods.tex": latex_text(section.setup_paragraphs(selection, tables)),
        "findings.tex": latex_text(findings),
        "methods.txt": section.section_text(selection) + "\n",
        "references.bib": section.bibtex(selection) + "\n",
    }
    document.files |= {name: content.encode() for name, content in words.items()}
    document.files["experiments.tex"] = _main(document, [each.stem for each in sweeps], plots).encode()
    latex = b"".join(data for name, data in document.files.items() if name.endswith(".tex")).decode()
    latex = re.sub(r"(?m)^(%|\\Description).*", "", latex)  # These are never typeset.
    if foreign := sorted({letter for letter in latex if letter > _LAST_LATIN and letter not in _LATEX_KNOWS}):
        document.notes.append(
            f"pdfLaTeX cannot typeset {some_of(foreign)}. Use XeLaTeX or LuaLaTeX, with a font that can."
        )
    document.notes = list(dict.fromkeys(document.notes))
    return document
