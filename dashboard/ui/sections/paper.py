"""The section of Compare that gives a paper's tables, methods paragraph, citations and study file."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import streamlit as st

from poicore import Comparison, Protocol, comparison_table
from poicore.metrics import TITLES, Spread, TableKind, checked_metrics, title_of
from poicore.report import methods
from poicore.report.commands import reproduction_commands
from poicore.report.labels import file_stem_of
from poicore.report.methods import bibtex
from poicore.report.selection import lines_of, select_lines
from poicore.report.tables.spec import NothingToShow
from poicore.study.draft import study_text
from ui import state
from ui.choice import Choice, Names
from ui.controls import comparison_form, widgets
from ui.page import BEST, cautions, control_row, download, md, refusals, table
from ui.selection import DATASET

_OTHER_SPLITS = Choice("other_splits", Names, ())
# A row is identified by one of its runs' ids, since its name changes when a similar run is added.
_ROWS = Choice("table_rows", Names, (), DATASET)
_ROW_NAMES = Choice("table_names", dict[str, str], {}, DATASET)
_OURS = Choice("ours", str, owner=DATASET)
_METRICS = Choice("table_metrics", Names, ())
_SPREAD = Choice("spread", Spread, "seeds")
_OUTPUT = Choice("publish_tab", str)
_SPREADS = {"seeds": "SD over seeds", "interval": "95% interval", "none": "None"}
_MORE_METRICS = ("ndcg@5", "ndcg@20", "recall@5", "recall@10")
_TABLES: dict[str, TableKind] = {kind.capitalize(): kind for kind in get_args(TableKind)}
_WHERE = {"ablations": " Press **Retrain without each** on its page under Inside."}
# For the best and the second-best value.
_SHADING: dict[int | None, str] = {0: BEST, 1: "background-color: rgba(58,143,203,.07)"}
_TEXTS = {"Paragraph": "methods.txt", "BibTeX": "models.bib", "Commands": "reproduce.sh", "Study": "study.toml"}


def _with_other_splits(comparison: Comparison) -> list[Comparison]:
    others = {run.record.split: run for run in state.workspace().runs() if not run.record.model_only}
    others.pop(comparison.split.id, None)
    names = {key: f"{run.record.dataset}, {Protocol(**run.record.protocol).label}" for key, run in others.items()}
    chosen = widgets.some_of("Also include", _OTHER_SPLITS, names, placeholder="Other datasets or splits", wrap=True)
    return [comparison, *(comparison_form.comparison_on(others[split].split) for split in chosen)]


def _new_names(labels: dict[str, str]) -> dict[str, str]:
    with st.popover("Rename", icon=":material/edit:"):
        for run, label in labels.items():
            widgets.new_name(md(label), _ROW_NAMES, run, width=280)
    return {run: name for run, name in _ROW_NAMES.value.items() if run in labels}


def _choose_metrics() -> list[str]:
    return widgets.some_of(
        "Metrics",
        _METRICS,
        list(dict.fromkeys([*TITLES, *_MORE_METRICS, *_METRICS.value])),
        format_func=title_of,
        placeholder="Default. Choose or type others",
        wrap=True,
        accept_new_options=True,
        on_change=lambda typed: _METRICS.set([name.strip().lower() for name in typed]),
    )


def _show_table(every: Sequence[Comparison], kind: TableKind, options: dict[str, Any]) -> None:
    try:
        made = comparison_table(every, kind, **options)
    except NothingToShow as nothing:
        st.info(md(nothing) + _WHERE.get(kind, ""))
        return
    shown = made.shown()
    stem = file_stem_of(every, kind)
    styles = [[_SHADING.get(place, "") for place in line] for line in made.places()]
    names = st.column_config.TextColumn(pinned=True, width=24 + 7 * int(shown.iloc[:, 0].str.len().max()))
    table(shown.style.apply(lambda _: np.array(styles), axis=None), 20, column_config={shown.columns[0]: names})
    st.caption(f"**Caption.** {md(made.caption)}")
    cautions(made.notes)
    with st.container(horizontal=True):
        download("LaTeX", made.latex(), f"{stem}.tex")
        download("CSV", made.csv(), f"{stem}.csv")
        with st.popover("Show the LaTeX", type="tertiary"):
            st.code(made.latex(), "latex")


def _show_text(
    every: Sequence[Comparison], output: str, choice: dict[str, Any], metrics: list[str], spread: str
) -> None:
    every, lines, ours = select_lines(every, **choice)
    content = {
        "Paragraph": lambda: methods.methods_paragraph(every, lines),
        "BibTeX": lambda: bibtex(lines),
        "Commands": lambda: reproduction_commands(every, metrics, spread, **choice),
        "Study": lambda: study_text(every, lines, ours, checked_metrics(metrics), spread),
    }[output]()
    name = _TEXTS[output]
    if output == "Study":
        st.caption(
            "These datasets and models as a file for `poicore study`. It gives every model the same trials and seeds, "
            "adds the heuristic baselines, trains what is missing, and writes a complete experiments section."
        )
    st.code(content, {"Commands": "bash", "Study": "toml"}.get(output), wrap_lines=output == "Paragraph")
    download(name, content, name if output == "Study" else f"{file_stem_of(every)}-{name}")


def show_publishing(comparison: Comparison, metric: str) -> None:
    first = control_row("paper-rows")
    with control_row("paper-columns"):
        every = _with_other_splits(comparison)
        metrics = _choose_metrics()
        spread = widgets.one_of("Spread", _SPREAD, _SPREADS, width=170)
    labels = {line.first.runs[0].id: line.marked_name for line in lines_of(every)}
    with first:
        rows = widgets.some_of("Rows, in order", _ROWS, labels, placeholder="All", wrap=True)
        hint = (
            "Tested against every other row that is given the same information. The table adds a row of improvements."
        )
        ours = widgets.one_or_none("Our model", _OURS, labels, help=hint, width=220)
        names = _new_names({run: labels[run] for run in filter(None, [*rows, ours])} if rows else labels)
    choice: dict[str, Any] = {"rows": rows, "names": names, "ours": ours}
    output = widgets.segments("Output", _OUTPUT, [*_TABLES, *_TEXTS])
    with refusals():
        if output in _TABLES:
            _show_table(every, _TABLES[output], choice | {"metrics": metrics, "spread": spread})
        else:
            _show_text(every, output, choice, metrics, spread)
