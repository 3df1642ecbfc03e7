"""The elements of any page: its heading, tables, downloads, errors, and users' text in Markdown."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import streamlit as st

from poicore import PoicoreError
from poicore.errors import advising_on_memory
from poicore.jobs.cache import CachedResult  # noqa: TID251 (only a type)
from ui import state
from ui.remedies import for_pages
from ui.selection import PRESENTING

_LOG = logging.getLogger("poicore.dashboard")
BEST = "font-weight: bold; background-color: rgba(58,143,203,.16)"
GIVEN_TIME_NOTE = "† marks a model that is given the time of the next check-in."
# Streamlit makes emoji, arrows, dashes and links even of escaped text. An empty span breaks each pattern, and adds no
# character to what a user copies.
_SUBSTITUTED = re.compile(
    r"(?<=:)(?=[a-zA-Z/+])|(?<=-)(?=>|-\W|-$)|(?<=<)(?=-)|(?<=[<>~])(?==)|(?<=www)(?=\.)|(?<=@)(?=\w+\.)"
)
_EMPTY_SPAN = ":red[]"


def md(words: object) -> str:
    """Text that Markdown will show as it is. An error's remedies are worded for the pages."""
    plain = for_pages(words.parts) if isinstance(words, PoicoreError) else str(words)
    return _EMPTY_SPAN.join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", piece) for piece in _SUBSTITUTED.split(plain))


@contextmanager
def refusals() -> Iterator[None]:
    try:
        with advising_on_memory("The server ran out of memory. Close other programs, or use less data."):
            yield
    except PoicoreError as error:
        if error.__cause__:
            _LOG.warning("A page refused: %s", error, exc_info=True)
        st.error(md(error), icon=":material/error:")


@contextmanager
def faults(page: str) -> Iterator[None]:
    """Send a bug's traceback to the server's log, and say so on the page."""
    try:
        yield
    except Exception as error:
        _LOG.exception("The page %s failed, at %s", page, state.link())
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


def control_row(name: str, **layout: Any) -> Any:
    """A row of widgets, which the presentation switch hides."""
    return st.container(key=f"controls-{name}", **{"horizontal": True, "vertical_alignment": "bottom", **layout})


def metrics_row(values: dict[str, object]) -> None:
    with st.container(horizontal=True, gap="large"):
        for label, value in values.items():
            st.metric(md(label), md(f"{value:,}" if isinstance(value, int) else value), width="content")


def beside(*widths: int) -> list[Any]:
    """Columns, or stacked containers in a presentation."""
    return [st.container() for _ in widths] if PRESENTING.value else list(st.columns(widths))


def download(label: str, content: Any, name: str, **options: Any) -> bool:
    """A download button. `content` may be a function, which is called only on a click."""
    return st.download_button(label, content, name, **{"icon": ":material/download:", "on_click": "ignore", **options})


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            # Given only a name, the entry would be dated.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def unreadable_datasets() -> None:
    for problem in state.workspace().problems():
        if not problem.run:
            st.warning(md(problem.message))


def task_is_done(task: CachedResult, doing: str) -> bool:
    """Whether a task is done. If not, start it, show its progress, and draw the page again when it ends."""

    @st.fragment(run_every=1)
    def wait() -> None:
        if task.done:
            st.rerun()
        with refusals():
            st.progress(min(1.0, task.advance()), f"{doing}. The result is saved for next time.")

    if not (done := task.done):
        wait()
    return done


def grouped_digits(*columns: str) -> dict[str, Any]:
    return {name: st.column_config.NumberColumn(format="localized") for name in columns}


def table(rows: Any, most_rows: int = 12, **options: Any) -> Any:
    """A data frame, or a styled one, that scrolls only if it has more than `most_rows`.

    Give numbers as numbers, and their units or signs with `style.format`. Otherwise their column is sorted as text.
    """
    size: dict[str, Any] = {"row_height": 30, "height": 35 + 30 * min(max(len(rows.index), 1), most_rows)}
    return st.dataframe(rows, hide_index=True, placeholder="", **size | options)


def clicked_row(rows: Any, key: str) -> int | None:
    cells = table(rows, on_select="rerun", selection_mode="single-cell", key=key).selection.cells
    return cells[0][0] if cells else None


def cautions(notes: list[str]) -> None:
    if len(notes) == 1:
        st.warning(md(notes[0]))
    elif notes:
        with st.expander(f":orange[{len(notes)} things to know before you cite this table]", icon=":material/warning:"):
            st.markdown("\n".join(f"- {md(note)}" for note in notes))
