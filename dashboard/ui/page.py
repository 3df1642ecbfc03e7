"""The parts of any page: its heading, users' text in Markdown, and refusals."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import streamlit as st

from poicore import PoicoreError, text
from poicore.errors import advising_on_memory
from poicore.jobs.cache import CachedResult
from ui import state
from ui.wording import for_pages

_LOG = logging.getLogger("poicore.dashboard")
BEST = "font-weight: bold; background-color: rgba(58,143,203,.16)"
_WORD_JOINER = "\u2060"


def md(words: object) -> str:
    """Text that Markdown will show as it is."""
    # Streamlit makes emoji, arrows and links even of escaped text, unless something invisible breaks the pattern.
    plain = re.sub(r"(:(?=[a-zA-Z/+])|-(?=>)|<(?=[-=])|>(?==)|www(?=\.)|@(?=\w+\.))", rf"\1{_WORD_JOINER}", str(words))
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", plain)


@contextmanager
def refusals() -> Iterator[None]:
    try:
        with advising_on_memory("The server ran out of memory. Close other programs, or use less data."):
            yield
    except PoicoreError as error:
        if error.__cause__:
            _LOG.warning("A page refused: %s", error, exc_info=True)
        st.error(md(for_pages(error.parts)), icon=":material/error:")


@contextmanager
def faults(page: str) -> Iterator[None]:
    """A bug's traceback goes to the server's log, and the page says so."""
    try:
        yield
    except Exception as error:
        _LOG.exception("The page %s failed, at %s", page, state.view().link())
        where = "The traceback is in the server's log, where the dashboard was started."
        st.error(
            md(f"An unexpected error stopped this page ({type(error).__name__}). {where}"), icon=":material/error:"
        )


def heading(title: str, question: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        st.title(title, anchor=False, width="content")
        st.caption(question)


def section(title: str) -> None:
    st.subheader(title, anchor=False)


def controls(name: str, **layout: Any) -> Any:
    """A row of widgets, which the presentation switch hides."""
    return st.container(key=f"controls-{name}", **{"horizontal": True, "vertical_alignment": "bottom", **layout})


def figures_row(values: dict[str, object]) -> None:
    with st.container(horizontal=True, gap="large"):
        for label, value in values.items():
            st.metric(md(label), md(f"{value:,}" if isinstance(value, int) else value), width="content")


def beside(*widths: int) -> list[Any]:
    """Columns or, in a presentation, one under another."""
    return [st.container() for _ in widths] if state.view().presenting else list(st.columns(widths))


def download_csv(label: str, rows: Callable[[], pd.DataFrame], name: str, key: str | None = None) -> None:
    st.download_button(
        label,
        lambda: text.csv_bytes(rows()),
        f"{name}.csv",
        "text/csv",
        key,
        icon=":material/download:",
        on_click="ignore",
    )


def task_is_done(task: CachedResult, doing: str) -> bool:
    """If it is not, start it, show its progress, and draw the page again when it is."""

    @st.fragment(run_every=1)
    def wait() -> None:
        if task.done:
            st.rerun()
        with refusals():
            st.progress(min(1.0, task.advance()), f"{doing}. It is kept for next time.")

    if not (done := task.done):
        wait()
    return done


def grouped_digits(*columns: str) -> dict[str, Any]:
    return {name: st.column_config.NumberColumn(format="localized") for name in columns}


def table(rows: Any, **options: Any) -> Any:
    """A data frame, or a styled one, that shows up to a dozen rows without scrolling."""
    size: dict[str, Any] = {"row_height": 30, "height": 35 + 30 * min(max(len(rows.index), 1), 12)}
    return st.dataframe(rows, hide_index=True, placeholder="", **size | options)


def clicked_row(rows: pd.DataFrame, key: str) -> int | None:
    cells = table(rows, on_select="rerun", selection_mode="single-cell", key=key).selection.cells
    return cells[0][0] if cells else None


def cautions(notes: list[str]) -> None:
    if len(notes) == 1:
        st.warning(md(notes[0]))
    elif notes:
        with st.expander(f":orange[{len(notes)} things to know before you cite this table]", icon=":material/warning:"):
            st.markdown("\n".join(f"- {md(note)}" for note in notes))
