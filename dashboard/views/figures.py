"""Figures: a case as a picture for a paper."""

import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from poicore import Case, Run, storage, text
from poicore.evaluation.embedding import embedding_task
from poicore.figures import recipe as recipes
from ui import choosers, state, widgets
from ui.page import heading, md, task_is_done
from ui.view import NO_WHAT_IF

_BACKGROUNDS = {
    "auto": "Coastline and faint POIs",
    "tiles": "Street tiles",
    "boundary": "My boundary file",
    "pois": "Faint POIs",
}
_PREVIEW_DPI, _SHOWN_DPI = 200, 115


@st.cache_data(max_entries=8, ttl=60, show_spinner="Drawing…")
def _draw(recipe: str, name: str, home: str) -> tuple[dict[str, bytes], list[str]]:
    from poicore.figures.case_figure import compose

    wanted = recipes.Recipe.model_validate_json(recipe)
    composed = compose(list(map(state.workspace().run, wanted.runs)), wanted)
    return composed.files(name), composed.figure.notes


def _preview(data: bytes, form: str) -> Any:
    if form == "pdf":
        from poicore.figures.canvas import pdf_picture

        return pdf_picture(data, _PREVIEW_DPI)
    return data.decode() if form == "svg" else data


def _choose_boundary() -> str | None:
    """It is kept in the workspace, so that a link and the recipe can find it again."""
    folder = state.store().home / "boundaries"
    if file := st.file_uploader("GeoJSON, GeoPackage or a zipped shapefile"):
        name = hashlib.sha256(file.getvalue()).hexdigest()[:16] + "." + text.file_stem(Path(file.name).suffix)
        if not (folder / name).exists():
            storage.write_bytes(folder / name, file.getvalue())
        state.choose(boundary=name)
    if not (kept := state.view().boundary) or not (folder / kept).exists():
        return None
    if not file:
        st.caption("The file that you gave before is in use.")
    return str(folder / kept)


def _background() -> dict[str, Any]:
    chosen = widgets.one_of(st.selectbox, "Background", "background", _BACKGROUNDS, format_func=_BACKGROUNDS.get)
    if chosen == "tiles":
        hint = md("With {z}, {x} and {y}. It is left out of this page's link.")
        url = widgets.plain(st.text_input, "Tile URL", "tile_url", placeholder="OpenStreetMap's", help=hint)
        credit = widgets.plain(st.text_input, "Credit", "tile_credit", placeholder="© OpenStreetMap contributors")
        return {"background": chosen, "tile_url": url or None, "tile_credit": credit or None}
    if chosen == "boundary":
        return {"background": chosen, "boundary": path} if (path := _choose_boundary()) else {"background": "pois"}
    return {"background": chosen}


def _size_name(size: str) -> str:
    publisher, _, width = size.partition("-")
    return f"{publisher.upper()} {width}, {recipes.WIDTHS[size]} in"


def _choose_recipe(run: Run, case: Case) -> recipes.Recipe:
    labels, view = choosers.labelled(state.workspace().runs(run.split)), state.view()
    options: dict[str, Any] = {"user": case.user, "step": case.step}
    if case.edited:
        options |= view.model_dump(mode="json", include=set(NO_WHAT_IF))
    listing: dict[str, Any] = {"format_func": labels.get, "max_selections": 8, "wrap": True}
    chosen = widgets.some_of(st.multiselect, "Runs", "figure_runs", labels, [run.id, *view.beside], **listing) or [
        run.id
    ]
    options["runs"] = [each.id for each in choosers.able(list(map(state.workspace().run, chosen)), case)]
    panels = widgets.some_of(st.pills, "Panels", "panels", get_args(recipes.Panel), selection_mode="multi")
    options["panels"] = panels or ["map"]
    options["size"] = widgets.one_of(st.selectbox, "Size", "size", recipes.WIDTHS, format_func=_size_name)
    options |= _background()
    left, right = st.columns(2)
    options["visits"] = widgets.plain(
        left.number_input, "Past visits", "figure_visits", min_value=1, max_value=12, value=None, placeholder="To fit"
    )
    options["k"] = widgets.plain(right.number_input, "Predictions", "figure_k", min_value=1, max_value=10)
    hint = "Leaves out the id and dates, and renames and moves homes. The recipe still names the user."
    options["anonymous"] = widgets.plain(st.toggle, "Hide the user and homes", "anonymous", help=hint)
    return recipes.make_recipe(**options)


def _downloads(files: dict[str, bytes]) -> None:
    name, data = next(iter(files.items()))
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for each, content in files.items():
            archive.writestr(each, content)
    st.download_button(
        "Download the figure",
        data,
        name,
        type="primary",
        icon=":material/download:",
        width="stretch",
        on_click="ignore",
    )
    st.download_button(
        "With LaTeX, data and recipe",
        packed.getvalue(),
        "case.zip",
        icon=":material/folder_zip:",
        width="stretch",
        on_click="ignore",
    )


def main() -> None:
    heading("Figures", "The chosen case at its printed size. What you see is the file that you download.")
    if not (run := choosers.choose_run()):
        return
    case = choosers.choose_case(run)
    left, right = st.columns([72, 28], gap="medium")
    with right:
        recipe = _choose_recipe(run, case)
        form = widgets.one_of(st.segmented_control, "Format", "format", ["pdf", "svg", "png"], format_func=str.upper)
    with left:
        needing = [
            each for each in map(state.workspace().run, recipe.runs) if each.record.explanation == "disentangled"
        ]
        if "views" in recipe.panels and not all(
            task_is_done(embedding_task(each), "Working out t-SNE") for each in needing
        ):
            return
        files, notes = _draw(recipe.model_dump_json(), f"case.{form}", str(state.store().home))
        for note in notes:
            st.warning(md(note))
        picture = _preview(files[f"case.{form}"], form)
        page = st.container(width=round(recipes.WIDTHS[recipe.size] * _SHOWN_DPI))
        page.image(picture, width="stretch", output_format="PNG")
        with st.expander("LaTeX, with a draft caption"):
            st.code(files["case.tex"].decode(), "latex", wrap_lines=True)
    with right:
        _downloads(files)


main()
