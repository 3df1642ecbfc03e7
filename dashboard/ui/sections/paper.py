"""The section of Compare that gives a paper's tables, text, citations and study file."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import numpy as np
import streamlit as st

from poicore import Comparison, Protocol, text
from poicore.metrics import TITLES, Spread, TableKind, Template, title_of
from poicore.report import section
from poicore.report.ablations import untrained_ablations
from poicore.report.commands import reproduction_commands
from poicore.report.labels import file_stem_of
from poicore.report.lines import Line, lines_of, model_lines
from poicore.report.selection import Selection
from poicore.report.tables import table_of, tables_of
from poicore.report.tables.table import NothingToShow
from poicore.study.draft import study_text
from ui import state, training
from ui.choice import Choice, Names
from ui.controls import comparison_form, placement, widgets
from ui.page import BEST, cautions, control_row, download, md, refusals, table
from ui.selection import DATASET

_OTHER_SPLITS = Choice("other_splits", Names, ())
# A row is identified by one of its runs' ids, since its name changes when a similar run is added.
_ROWS = Choice("table_rows", Names, (), DATASET)
_ROW_NAMES = Choice("table_names", dict[str, str], {})
_OURS = Choice("ours", str, owner=DATASET)
_METRICS = Choice("table_metrics", Names, ())
_SPREAD = Choice("spread", Spread, "seeds")
_TEMPLATE = Choice("template", Template, "acm")
_OUTPUT = Choice("publish_tab", str)
_TEMPLATES: dict[Template, str] = {"acm": "For ACM", "lncs": "For LNCS"}
_SPREADS: dict[Spread, str] = {"seeds": "SD over seeds", "interval": "95% interval", "none": "None"}
_MORE_METRICS: tuple[str, ...] = (
    "ndcg@5",
    "ndcg@20",
    "recall@5",
    "recall@10",
    "mrr@5",
    "mrr@10",
    "map@10",
    "precision@5",
)
_MORE_METRICS += ("new-acc@10", "new-mrr", "auc", "logloss")
_TABLES: dict[str, TableKind] = {kind.capitalize(): kind for kind in get_args(TableKind)}
# For the best and the second-best value.
_SHADING: dict[int | None, str] = {0: BEST, 1: "background-color: rgba(58,143,203,.07)"}
_CODE = {
    "BibTeX": (section.bibtex, "models.bib", None),
    "Commands": (reproduction_commands, "reproduce.sh", "bash"),
    "Study": (study_text, "study.toml", "toml"),
}
# A link holds the key of an output, and the page shows its label.
_OUTPUTS = {key: key for key in ["Results", "Paragraph", *_TABLES, *_CODE]}
_OUTPUTS |= {"Paragraph": "Text", "Datasets": "Data", "Efficiency": "Cost", "Commands": "Script"}


def _with_other_splits(comparison: Comparison) -> list[Comparison]:
    others = {run.record.split: run for run in state.workspace().runs() if not run.record.model_only}
    others.pop(comparison.split.id, None)
    names = {key: f"{run.record.dataset}, {Protocol(**run.record.protocol).label}" for key, run in others.items()}
    chosen = widgets.some_of("Also include", _OTHER_SPLITS, names, placeholder="Other datasets or splits", wrap=True)
    return [comparison, *(comparison_form.comparison_on(others[split].split) for split in chosen)]


def _follow_best(every: Sequence[Comparison], lines: Sequence[Line]) -> None:
    """Move the choice of a configuration that is no longer shown to the one that validation chose in its place."""
    shown = {line.first.selection_key: line.run_ids[0] for line in lines}
    hidden = (row for each in every for row in each.other_rows if row.selection_key in shown)
    moved = {run.id: shown[row.selection_key] for row in hidden for run in row.runs}
    _OURS.settle(moved.get(_OURS.value, _OURS.value))
    _ROWS.settle([moved.get(run, run) for run in _ROWS.value])


def _new_names(lines: Sequence[Line], shown: Sequence[Line]) -> dict[str, str]:
    """Ask for names. A model's only row is also named under its title, so that the name holds on other datasets."""
    uses = Counter(line.first.model_name for line in lines)
    names = {}
    with st.popover("Rename", icon=":material/edit:"):
        for line in shown:
            title = line.first.model_name
            keys = [*([title] if uses[title] == 1 else []), *line.run_ids]
            if name := widgets.new_name(md(line.marked_name), _ROW_NAMES, *keys, width=280):
                names[line.run_ids[0]] = name
    return names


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


def _offer_ablations(selection: Selection) -> None:
    """Offer to train the ablations that the selected runs lack."""
    untrained = untrained_ablations(selection)
    wanted = {each.request.identity for own in untrained.values() for found in own for each in found.missing}
    coming = {job.request.identity for job in training.active_runs()}
    with st.container(horizontal=True):
        for line, ablations in untrained.items():
            if count := sum(each.request.identity not in coming for found in ablations for each in found.missing):
                label = md(f"Train the ablations of {line.name} ({text.counted(count, 'run')})")
                if st.button(label, icon=":material/science:", key=f"ablate-{line.run_ids[0]}"):
                    for ablation in ablations:
                        ablation.queue(**placement.chosen())
                    st.rerun()
    training.show_jobs(only=lambda job: job.request.identity in wanted)


def _show_table(selection: Selection, kind: TableKind) -> None:
    try:
        made = table_of(selection, kind)
    except NothingToShow as nothing:
        st.info(md(nothing))
        return
    shown = made.shown()
    stem = file_stem_of(selection.comparisons, kind)
    styles = [[_SHADING.get(place, "") for place in line] for line in made.places()]
    names = st.column_config.TextColumn(pinned=True, width=24 + 7 * int(shown.iloc[:, 0].str.len().max()))
    table(shown.style.apply(lambda _: np.array(styles), axis=None), 20, column_config={shown.columns[0]: names})
    st.caption(f"**Caption.** {md(made.caption)}")
    cautions(made.notes)
    with st.container(horizontal=True, vertical_alignment="center"):
        latex = made.latex(widgets.one_of("Template", _TEMPLATE, _TEMPLATES, label_visibility="collapsed", width=130))
        download("LaTeX", latex, f"{stem}.tex")
        download("CSV", made.csv(), f"{stem}.csv")
        with st.popover("Show the LaTeX", type="tertiary"):
            st.code(latex, "latex")


def _show_text(selection: Selection) -> None:
    plain, stem = section.section_text(selection), file_stem_of(selection.comparisons)
    st.code(plain, None, wrap_lines=True)
    cautions(section.section_notes(selection))
    labels = {kind: made.label for kind, made in tables_of(selection).items()}
    with st.container(horizontal=True, vertical_alignment="center"):
        download("LaTeX", section.section_latex(selection, labels), f"{stem}-section.tex")
        download("Plain text", plain, f"{stem}-methods.txt")
        st.caption("The LaTeX cites the papers, and refers to this page's tables.")


def _show_code(selection: Selection, output: str) -> None:
    write, name, language = _CODE[output]
    content = write(selection)
    if output == "Study":
        st.caption(
            "These datasets and models as a file for `poicore study`. It gives every model the same trials and seeds, "
            "trains what is missing, and writes a complete experiments section."
        )
    st.code(content, language)
    download(name, content, name if output == "Study" else f"{file_stem_of(selection.comparisons)}-{name}")


def show_publishing(comparison: Comparison, metric: str) -> None:
    first = control_row("paper-rows")
    with control_row("paper-columns"):
        every = _with_other_splits(comparison)
        metrics = _choose_metrics()
        spread = widgets.one_of("Spread", _SPREAD, _SPREADS, width=170)
    lines = lines_of(every)
    labels = {line.run_ids[0]: line.marked_name for line in lines}
    _follow_best(every, lines)
    with first:
        rows = widgets.some_of("Rows, in order", _ROWS, labels, placeholder="All but the ablations", wrap=True)
        hint = "Tested against every other model with the same information. The table adds a row of improvements."
        ours = widgets.one_or_none("Our model", _OURS, labels, help=hint, width=220)
        ids = {ours, *(rows or (line.run_ids[0] for line in model_lines(lines)))}
        shown = [line for line in lines if line.run_ids[0] in ids]
        names = _new_names(lines, shown)
    output = widgets.segments("Output", _OUTPUT, _OUTPUTS)
    with refusals():
        selection = Selection.of(every, rows, names, ours, metrics, spread)
        if output in _TABLES:
            _show_table(selection, _TABLES[output])
        elif output in _CODE:
            _show_code(selection, output)
        else:
            _show_text(selection)
        if output == "Ablations":
            _offer_ablations(selection)
