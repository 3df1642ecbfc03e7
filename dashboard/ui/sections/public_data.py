"""The section of Data that lists the public datasets, and downloads one when asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count, groupby
from typing import Any

import streamlit as st

from poicore import Dataset, PoicoreError, Workspace
from poicore.data.public import MASSIVE_STEPS, PUBLIC_DATASETS, Checksum, PublicDataset
from poicore.data.reading.options import ReadOptions
from poicore.data.reading.positions import positions
from poicore.data.reading.tables import Tables
from poicore.training.progress import Listener, Progress
from ui import state
from ui.choice import Choice
from ui.controls import widgets
from ui.controls.region import choose_region
from ui.page import md, refusals

LISTED = Choice("public", bool, False)
_CITY = Choice("public_city", str)
# The session's keys for the download that the user has just asked for, and for the one whose region is being chosen.
_ASKED, _CUTTING = "public_asked", "public_cutting"


def _ask(name: str, checksum: Checksum = "require") -> None:
    st.session_state[_ASKED] = (name, checksum)
    LISTED.set(True)


def _row(choices: list[PublicDataset], summaries: list[dict[str, Any]]) -> None:
    title, facts, about, action = st.columns([27, 39, 17, 17], vertical_alignment="center")
    public = choices[0]
    if len(choices) > 1:
        titles = {each.name: each.title for each in choices}
        options: dict[str, Any] = {"widget": title.selectbox, "label_visibility": "collapsed"}
        public = PUBLIC_DATASETS[widgets.one_of("Massive-STEPS city", _CITY, titles, "steps-new-york", **options)]
    else:
        title.markdown(f"**{md(public.title)}**")
    publisher = public.publisher
    size = public.size if public.bytes else "size unknown"
    imported = " :green-badge[imported]" * any(summary.get("public") == public.name for summary in summaries)
    facts.markdown(f"{public.checkins:,} check-ins{', worldwide' * public.worldwide} :gray[· {size}]{imported}")
    with about.popover("Terms and citation", type="tertiary", key=f"terms-{public.name}"):
        st.markdown(f"From [{publisher.name}]({publisher.page}), by {md(publisher.authors)}. {md(publisher.terms)}")
        st.code(publisher.citation, None, wrap_lines=True)
    label, icon = ("Choose a region", "crop") if public.worldwide else ("Download", "download")
    button: dict[str, Any] = {"key": f"download-{public.name}", "icon": f":material/{icon}:", "width": "stretch"}
    action.button(label, on_click=_ask, args=(public.name,), **button)


@contextmanager
def _progress() -> Iterator[Listener]:
    bar = st.progress(0, "Starting…")

    def show(progress: Progress) -> None:
        bar.progress(progress.fraction, md(progress.stage))

    try:
        yield show
    finally:
        bar.empty()


def _name_for(public: PublicDataset) -> str:
    """The dataset's own name, with a number if other check-ins already have it."""
    summaries = state.workspace().dataset_summaries()
    taken = {each["name"] for each in summaries if each.get("public") != public.name or each["region"]}
    return next(name for name in chain([public.name], (f"{public.name}-{n}" for n in count(2))) if name not in taken)


def _download(workspace: Workspace, public: PublicDataset, checksum: Checksum) -> Dataset | None:
    try:
        with _progress() as progress:
            if not public.worldwide:
                return workspace.download(public.name, as_name=_name_for(public), checksum=checksum, progress=progress)
            st.session_state[_CUTTING] = (public, workspace.open_public(public.name, checksum, progress))
    except PoicoreError as error:
        st.error(md(error), icon=":material/error:")
        if any(remedy.name == "checksum" for remedy in error.remedies):
            st.button("Import it anyway", on_click=_ask, args=(public.name, "ignore"))
    return None


def _cut(workspace: Workspace, public: PublicDataset, tables: Tables) -> Dataset | None:
    row = st.container(horizontal=True, vertical_alignment="bottom")
    controls = row.container(horizontal=True, vertical_alignment="bottom", width="content")
    name = row.text_input("Name", public.name, key=f"name-{public.name}", width=170).strip()
    is_cut, is_whole = row.button("Import this region", type="primary"), row.button("Import all")
    row.button("Cancel", type="tertiary", on_click=st.session_state.pop, args=(_CUTTING, None))
    outcome = st.container()
    region = None
    with refusals():
        region = choose_region(partial(positions, tables, ReadOptions()), public.name, controls)
    if is_whole or (is_cut and region):
        with outcome, refusals(), st.spinner("Importing…", show_time=True):
            dataset = workspace.import_public(tables, public.name, name, None if is_whole else region)
            del st.session_state[_CUTTING]
            return dataset
    return None


def offer() -> Dataset | None:
    """Show the list, and return the dataset that has just been imported from it, if any."""
    workspace = state.workspace()
    summaries = workspace.dataset_summaries()
    if _CUTTING in st.session_state:
        public, tables = st.session_state[_CUTTING]
        with st.expander(f"**Choose a region of {md(public.title)}**", True, icon=":material/crop:"):
            return _cut(workspace, public, tables)
    with st.expander("**Public datasets**", LISTED.value or not summaries, icon=":material/public:"):
        outcome = st.container()
        with st.container(gap="xsmall"):
            for _, choices in groupby(PUBLIC_DATASETS.values(), lambda each: each.publisher is MASSIVE_STEPS or each):
                _row(list(choices), summaries)
        st.caption("Nothing is downloaded until you click. The file is kept, so it is downloaded only once.")
    if _ASKED not in st.session_state:
        return None
    # The request is kept until it ends, since resizing the window stops this script and starts it again.
    name, checksum = st.session_state[_ASKED]
    with outcome:
        dataset = _download(workspace, PUBLIC_DATASETS[name], checksum)
    del st.session_state[_ASKED]
    if _CUTTING in st.session_state:
        st.rerun()
    return dataset
