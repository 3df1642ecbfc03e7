"""A comparison out to a paper: its tables, methods, citations and study."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
import streamlit as st

from poicore import Comparison, Protocol, compare, comparison_table
from poicore.metrics import TITLES, TableKind, checked_metrics, title_of
from poicore.report import methods, publication
from poicore.report.lines import Line, lines_of, selection
from poicore.report.tables.request import NothingToShow
from poicore.study.draft import study_text
from ui import state, widgets
from ui.page import BEST, cautions, controls, md, refusals, table

_SPREADS = {"seeds": "SD over seeds", "interval": "95% interval", "none": "None"}
_MORE_METRICS = ("ndcg@5", "ndcg@20", "recall@5", "recall@10")
_TABLES: dict[str, TableKind] = {kind.capitalize(): kind for kind in get_args(TableKind)}
_WHERE = {"ablations": " Press **Retrain without each** on its page under Inside."}
_SECOND = "background-color: rgba(58,143,203,.07)"
_TEXTS = {"Paragraph": "methods.txt", "BibTeX": "models.bib", "Commands": "reproduce.sh", "Study": "study.toml"}


def _with_others(comparison: Comparison) -> list[Comparison]:
    workspace, view = state.workspace(), state.view()
    others = {run.record.split: run for run in workspace.runs() if not run.record.model_only}
    others.pop(comparison.split.id, None)
    names = {key: f"{run.record.dataset}, {Protocol(**run.record.protocol).label}" for key, run in others.items()}
    options: dict[str, Any] = {"format_func": names.get, "placeholder": "Other datasets or splits", "wrap": True}
    beside = widgets.some_of(st.multiselect, "Set beside", "other_splits", others, **options)
    with st.spinner("Scoring the baselines…"):
        more = [compare(workspace, others[split].split) for split in beside]
    more = [each.best_by_validation() if view.best_only else each for each in more]
    return [comparison, *(each.on_common_targets() if view.common_targets else each for each in more)]


def _new_names(lines: dict[str, Line]) -> dict[str, str]:
    typed = state.view().table_names
    with st.popover("Rename", icon=":material/edit:"):
        for run, line in lines.items():

            def keep(name: str, run: str = run) -> None:
                names = state.view().table_names | {run: name.strip()}
                state.choose(table_names={key: name for key, name in names.items() if name})

            widgets.showing(st.text_input, md(line.marked_name), f"name-{run}", typed.get(run, ""), keep, width=280)
    return {run: name for run, name in typed.items() if run in lines}


def _choose_metrics() -> list[str]:
    known = dict.fromkeys([*TITLES, *_MORE_METRICS, *state.view().table_metrics])
    options: dict[str, Any] = {"format_func": title_of, "placeholder": "The usual. Choose or type others", "wrap": True}

    def changed(typed: list[str]) -> None:
        state.choose(table_metrics=[name.strip().lower() for name in typed])

    return widgets.some_of(
        st.multiselect, "Metrics", "table_metrics", known, accept_new_options=True, on_change=changed, **options
    )


def _download(label: str, content: str, name: str) -> None:
    st.download_button(label, content, name, icon=":material/download:", on_click="ignore")


def _show_table(every: Sequence[Comparison], kind: TableKind, options: dict[str, Any]) -> None:
    try:
        made = comparison_table(every, kind, **options)
    except NothingToShow as nothing:
        st.info(md(nothing) + _WHERE.get(kind, ""))
        return
    shown, latex, stem = made.shown(), made.latex(), publication.own_name(every, kind)
    styles = [[BEST if place == 0 else _SECOND * (place == 1) for place in line] for line in made.places()]
    names = {
        shown.columns[0]: st.column_config.TextColumn(pinned=True, width=24 + 7 * int(shown.iloc[:, 0].str.len().max()))
    }
    table(
        shown.style.apply(lambda _: np.array(styles), axis=None),
        column_config=names,
        height=35 + 30 * min(len(shown), 20),
    )
    st.caption(f"**Caption.** {md(made.caption)}")
    cautions(made.notes)
    with st.container(horizontal=True):
        _download("LaTeX", latex, f"{stem}.tex")
        _download("CSV", made.csv(), f"{stem}.csv")
        with st.popover("Show the LaTeX", type="tertiary"):
            st.code(latex, "latex")


def _show_text(every: Sequence[Comparison], part: str, choice: dict[str, Any], metrics: list[str], spread: str) -> None:
    every, lines, ours = selection(every, **choice)
    content = {
        "Paragraph": lambda: methods.methods_paragraph(every, lines),
        "BibTeX": lambda: publication.bibtex(lines),
        "Commands": lambda: publication.all_commands(every, publication.table_flags(every, metrics, spread, **choice)),
        "Study": lambda: study_text(every, lines, ours, checked_metrics(metrics), spread),
    }[part]()
    name = _TEXTS[part]
    if part == "Study":
        st.caption(
            "These datasets and models as a file for `poicore study`. It gives every model the same trials and seeds, "
            "adds the counting baselines, trains what is missing, and writes a whole experiments section."
        )
    st.code(content, {"Commands": "bash", "Study": "toml"}.get(part), wrap_lines=part == "Paragraph")
    _download(name, content, name if part == "Study" else f"{publication.own_name(every)}-{name}")


def show_publishing(comparison: Comparison, metric: str) -> None:
    first, second = controls("paper-rows"), controls("paper-columns")
    with second:
        every = _with_others(comparison)
        metrics = _choose_metrics()
        spread = widgets.one_of(st.selectbox, "Spread", "spread", _SPREADS, format_func=_SPREADS.get, width=170)
    # A line goes by a run's id, since its name changes when a like run is added.
    lines = {line.first.runs[0].id: line for line in lines_of(every)}
    named: dict[str, Any] = {"format_func": {run: line.marked_name for run, line in lines.items()}.get}
    with first:
        rows = widgets.some_of(
            st.multiselect, "Rows, in order", "table_rows", lines, placeholder="All", wrap=True, **named
        )
        hint = "It is tested against every other row that has the same information, and gets a row of improvements."
        ours = widgets.one_or_none("Our model", "ours", list(lines), help=hint, width=220, **named)
        choice: dict[str, Any] = {
            "rows": rows,
            "names": _new_names({run: lines[run] for run in filter(None, [*rows, ours])} if rows else lines),
            "ours": ours,
        }
    part = widgets.one_of(
        st.segmented_control, "Part", "publish_tab", [*_TABLES, *_TEXTS], label_visibility="collapsed"
    )
    with refusals():
        if part in _TABLES:
            _show_table(every, _TABLES[part], choice | {"metrics": metrics, "spread": spread})
        else:
            _show_text(every, part, choice, metrics, spread)
