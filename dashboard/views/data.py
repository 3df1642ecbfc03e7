"""Data: upload or download, confirm the columns, read the report; list and delete datasets."""

from dataclasses import replace
from functools import partial
from typing import Any, get_args

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import AmbiguousInput, Dataset, PoicoreError, text
from poicore.data.import_report import warnings_and_notes
from poicore.data.protocols import DESCRIPTIONS, PAPERS_OFFER, paper_protocols
from poicore.data.reading.columns import candidates, columns_used, match_columns
from poicore.data.reading.fields import COORDINATES, FIELDS, REQUIRED_FIELDS
from poicore.data.reading.options import MAX_BYTES, MAX_ROWS, MAX_SHIFT_HOURS, Clock, DateOrder, PointOrder, ReadOptions
from poicore.data.reading.positions import positions
from poicore.data.reading.tables import Tables, open_tables
from poicore.errors import some_of
from ui import charts, state
from ui.controls import forms, widgets
from ui.controls.region import choose_region
from ui.maps import basemap
from ui.page import download, heading, md, metrics_row, refusals, section, table, unreadable_datasets
from ui.remedies import ONE_PERSON, READING_OPTIONS, for_pages
from ui.sections import applied_runs, public_data
from ui.selection import DATASET
from ui.state import ASSETS

_UNUSED = ""
_AMBIGUITIES = {"clock": Clock, "date_order": DateOrder, "point_order": PointOrder}
_ENCODINGS = {
    "utf-8": "utf-8",
    "windows-1252": "windows-1252 (Western European)",
    "cp932": "cp932 (Japanese, Shift JIS)",
    "gb18030": "gb18030 (Simplified Chinese, GBK)",
    "cp950": "cp950 (Traditional Chinese, Big5)",
    "cp949": "cp949 (Korean, EUC-KR)",
    "windows-1251": "windows-1251 (Cyrillic)",
    "windows-1250": "windows-1250 (Central European)",
}


def _ask(doubt: AmbiguousInput, answers: dict[str, str]) -> None:
    otherwise = [f"If neither fits, {for_pages([each])}." for each in doubt.remedies if each.name != doubt.option]
    st.warning(md(" ".join([doubt.question, *otherwise])), icon=":material/help:")
    with st.container(horizontal=True):
        for choice in doubt.choices:
            reply = {doubt.option: choice, "go": doubt.option != "member"}
            st.button(md(choice or "Leave it out"), key=f"answer-{choice}", on_click=answers.update, args=(reply,))


@st.cache_resource(max_entries=1, ttl=1800, show_spinner="Reading the file…")
def _tables(_files: list[Any], _pois: Any, upload: str, member: str | None, encoding: str | None) -> Tables:
    return open_tables(_files, _pois, ReadOptions(member=member, encoding=encoding))


def _confirm_columns(tables: Tables, upload: str, questions: Any) -> dict[str, str] | None:
    """The user's corrections, or None while a field that two columns fit has no answer."""
    first = tables.checkins[0]
    in_places = match_columns(tables.pois, {}, pois=True, ask=False) if tables.pois else {}
    found = columns_used(match_columns(first, {}, ask=False), in_places)
    doubts = {
        f: candidates(first, f) for f in FIELDS if f not in found and len(candidates(first, f)) > 1 and f != "date"
    }
    corrections = {}
    columns = st.columns(6)
    options = [_UNUSED, *tables.headers]
    for number, (field, meaning) in enumerate(FIELDS.items()):
        header = columns[number % 6].selectbox(
            f"{md(field)} :red[\\*]" if field in (*REQUIRED_FIELDS, *COORDINATES) else md(field),
            options,
            index=None if field in doubts else options.index(found.get(field, _UNUSED)),
            format_func=lambda header: header or "(none)",
            placeholder="Choose",
            help=md(meaning.capitalize()),
            key=f"column-{upload}-{field}",
        )
        if header is not None and (field in doubts or header != found.get(field, _UNUSED)):
            corrections[field] = header
    unanswered = {field: headers for field, headers in doubts.items() if field not in corrections}
    for field, headers in unanswered.items():
        questions.warning(
            md(f"Several columns could be the {field}, such as {' or '.join(headers)}. Choose one below.")
        )
    return None if unanswered else corrections


def _show_imported(dataset: Dataset) -> None:
    basemap.prepare_coast(dataset)
    DATASET.set(dataset.name)
    public_data.LISTED.set(False)
    widgets.clear_uploads()
    st.session_state["just_imported"] = dataset.name
    st.rerun()


def _import(files: list[Any], pois: Any, options: ReadOptions) -> None:
    upload = "-".join(file.file_id for file in [*files, *filter(None, [pois])])
    answers = st.session_state.setdefault(f"answers-{upload}", {})
    # Questions and errors appear next to the button, so that both are in view without scrolling.
    button_row = st.container(horizontal=True, vertical_alignment="bottom")
    questions = st.container()
    region_panel = st.container()
    try:
        tables = _tables(files, pois, upload, answers.get("member"), options.encoding)
        if samples := tables.unusual_text(tables.headers):
            read_as = f"The text is read as {tables.encoding}, which gives {some_of(samples, 4)}."
            st.caption(md(f"{read_as} If that is garbled, choose another encoding under “Reading options”."))
        first = tables.checkins[0]
        section("Check the columns")
        corrections = _confirm_columns(tables, upload, questions)
        answered = [f"{f} = {answers[f] or '(none)'}" for f in FIELDS if f in answers and f not in (corrections or {})]
        st.caption(
            ":red[\\*] Required. A point column can replace lat and lon."
            + (md(f" As you answered: {', '.join(answered)}.") if answered else "")
        )
        table(first.cells.head(5))
        laid_out = f", laid out as {first.layout}" if first.layout else ""
        st.caption(md(f"The start of {first.name}, which has {text.counted(len(first.cells), 'row')}{laid_out}."))
        usual = first.name.partition(".")[0][:60].strip()
        name = button_row.text_input("Name", usual, key=f"name-{upload}", width=320).strip()
        clicked = button_row.button("Import", type="primary", disabled=corrections is None)
        columns = options.columns | {f: answers[f] for f in FIELDS if f in answers} | (corrections or {})
        stated = {option: getattr(options, option) or answers.get(option) for option in _AMBIGUITIES}
        options = replace(options, columns=columns, **stated)
        if button_row.toggle("Keep only a region", key=f"cut-{upload}"):
            source = widgets.key_of(upload, tables.checkins[0].name, columns, options.point_order)
            with region_panel:
                region = choose_region(partial(positions, tables, options), source, button_row)
            options = replace(options, region=region)
        if not (answers.pop("go", False) or clicked):
            return
        with questions, st.spinner("Importing…", show_time=True):
            dataset = state.workspace().import_tables(tables, name, options)
    except AmbiguousInput as doubt:
        with questions:
            return _ask(doubt, answers)
    except PoicoreError:
        with questions, refusals():
            raise
        return
    _tables.clear()
    _show_imported(dataset)


def _upload() -> None:
    limits = f"Up to {MAX_ROWS:,} rows and {MAX_BYTES // 2**30} GB once unpacked."
    about = "Check-ins: a user, a time, and a POI's coordinates in each row"
    files = st.file_uploader(about, accept_multiple_files=True, key=widgets.upload_key("files"), help=limits)
    with st.container(horizontal=True):
        with st.popover("Reading options", icon=":material/tune:"):
            pois = st.file_uploader(READING_OPTIONS["pois"], key=widgets.upload_key("pois"))
            unset: dict[str, Any] = {"index": None, "placeholder": "Detect from the file"}
            times, others = st.container(width=560).columns(2)
            stated: dict[str, Any] = {
                name: (others if name == "point_order" else times).selectbox(
                    READING_OPTIONS[name], get_args(kind), key=widgets.upload_key(name), **unset
                )
                for name, kind in _AMBIGUITIES.items()
            }
            stated["encoding"] = others.selectbox(
                READING_OPTIONS["encoding"],
                _ENCODINGS,
                format_func=lambda name: _ENCODINGS.get(name, name),
                key=widgets.upload_key("encoding"),
                accept_new_options=True,
                **unset,
            )
            most = float(MAX_SHIFT_HOURS)
            shift: dict[str, Any] = {"key": widgets.upload_key("shift"), "format": "%g", "help": "Added to every time."}
            stated["shift_hours"] = times.number_input(READING_OPTIONS["shift_hours"], -most, most, 0.0, 1.0, **shift)
            if st.checkbox(ONE_PERSON, key=widgets.upload_key("alone")):
                stated["columns"] = {"user": ""}
        sample = ASSETS / "sample-simulated.csv"
        download("Sample CSV (simulated)", sample.read_bytes, sample.name)
    if files:
        _import(files, pois, ReadOptions(**stated))
    elif (downloaded := public_data.offer()) is not None:
        _show_imported(downloaded)


@st.dialog("Delete this dataset?")
def _confirm_delete(name: str) -> None:
    with refusals():
        runs = state.workspace().dependent_runs(name)
        with_runs = f", together with these runs: {md(', '.join(runs))}" if runs else ""
        st.markdown(f"**{md(name)}** will be deleted{with_runs}.")
        if st.button("Delete for good", type="primary"):
            state.workspace().delete_dataset(name)
            if name == DATASET.value:
                DATASET.set(None)
            st.rerun()


def _offer_papers_protocols(dataset: Dataset) -> None:
    if offered := paper_protocols(dataset):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            about = "This dataset has its own split and trajectories, like the files of GETNext and STHGCN."
            st.markdown(md(f"{about} {PAPERS_OFFER}"), width="stretch")
            for name in offered:
                if st.button(f"Train under {name}", help=f"Under {name}, {DESCRIPTIONS[name]}."):
                    state.go_to("train", dataset=dataset.name, protocol=name)


def _report(summary: dict[str, Any], is_chosen: bool) -> None:
    name = summary["name"]
    warnings, notes = warnings_and_notes(summary["notes"])
    for warning in warnings:
        st.warning(md(warning), icon=":material/warning:")
    counts = {
        "Rows read": "rows_read",
        "Check-ins kept": "checkins",
        "Users": "users",
        "POIs": "pois",
        "Categories": "categories",
    }
    metrics_row(
        {label: summary[key] for label, key in counts.items()}
        | {"From (UTC)": summary["first"][:10], "To (UTC)": summary["last"][:10]}
    )
    if is_chosen:
        with refusals():
            forms.offer_usual_filter(dataset := state.workspace().dataset(name))
            applied_runs.offer(dataset)
            _offer_papers_protocols(dataset)
    columns = ", ".join(f"{field} = {header}" for field, header in summary["columns"].items())
    words, chart = st.columns([62, 38], gap="medium")
    words.markdown("\n".join(f"- {md(note)}" for note in [f"Columns: {columns}.", *notes]))
    if hours := summary.get("hours"):
        with chart:
            bars = go.Bar(y=hours, x0=0.5, marker_color=charts.ACCENT, hovertemplate="%{y:,}<extra></extra>")
            axis = {"title": "Local hour. Nights should be quiet.", "tickvals": [0, 6, 12, 18, 24], "range": [0, 24.3]}
            charts.show(bars, f"hours {name}", 170, xaxis=axis, yaxis_title="Check-ins")
    if summary["dropped"]:
        examples = [
            {"Dropped because": why, "Rows": summary["dropped"][why], "For example": row}
            for why, rows in summary["examples"].items()
            for row in rows[:2]
        ]
        table(pd.DataFrame(examples))
    with st.container(horizontal=True, vertical_alignment="center"):
        for page, icon in (("explore", "travel_explore"), ("train", "model_training")):
            if st.button(page.capitalize(), key=f"{page}-{name}", icon=f":material/{icon}:"):
                state.go_to(page, dataset=name)
        if not is_chosen:
            st.button(
                "Apply a trained run", f"apply-{name}", icon=":material/move_down:", on_click=DATASET.set, args=(name,)
            )
        if citation := summary.get("citation"):
            st.popover("Citation", icon=":material/format_quote:", key=f"cite-{name}").code(citation, None)
        if state.workspace().has_dropped_rows(name):
            dropped = partial(state.workspace().dropped_rows, name)
            download("Dropped rows", lambda: text.csv_bytes(dropped()), "dropped-rows.csv", key=f"dropped-{name}")
        if st.button("Delete", key=f"delete-{name}", icon=":material/delete:"):
            _confirm_delete(name)


def main() -> None:
    heading(
        "Data",
        "Upload check-ins as CSV, TSV, Excel, Parquet, JSON or GeoJSON, zipped or not, or download a public dataset.",
    )
    _upload()
    summaries = sorted(state.workspace().dataset_summaries(), key=lambda each: each["name"] != DATASET.value)
    if name := st.session_state.pop("just_imported", None):
        if count := sum(len(each.get("warnings", [])) for each in summaries if each["name"] == name):
            st.warning(f"Imported {md(name)}, with {text.counted(count, 'warning')} to read before you use it.")
        else:
            st.success(f"Imported {md(name)}.")
    unreadable_datasets()
    if summaries:
        section("Datasets")
    for number, summary in enumerate(summaries):
        label = md(text.dataset_label(summary["name"], summary["simulated"]))
        with st.expander(f"**{label}** · {text.counted(summary['checkins'], 'check-in')}", expanded=not number):
            _report(summary, is_chosen=not number)


if __name__ == "__main__":
    main()
