"""Figures: a case as a picture for a paper."""

import io
import zipfile
from typing import Any

import streamlit as st

from poicore import storage
from poicore.explain.tsne import embedding_task
from poicore.figures.recipe import Recipe, kept_recipe_path
from ui import choosers, recipes, state, widgets
from ui.page import controls, heading, md, task_is_done

_PREVIEW_DPI, _SHOWN_DPI = 200, 115


@st.cache_data(max_entries=8, ttl=60, show_spinner="Drawing…")
def _draw(
    recipe: str, form: str, home: str, _refresh: bool
) -> tuple[dict[str, bytes], list[str], list[dict[str, str]]]:
    """The files, the notes, and what the figure calls its places and its panels."""
    from poicore.figures.case_figure import compose

    wanted = Recipe.model_validate_json(recipe)
    composed = compose(list(map(state.workspace().run, wanted.runs)), wanted, _refresh)
    files = composed.files(f"{composed.own_name()}.{form}")
    return files, composed.figure.notes, [composed.scene.labels, composed.titles]


def _preview(data: bytes, form: str) -> Any:
    if form == "pdf":
        from poicore.figures.canvas import pdf_picture

        return pdf_picture(data, _PREVIEW_DPI)
    return data.decode() if form == "svg" else data


def _downloads(files: dict[str, bytes], recipe: Recipe) -> None:
    (name, data), *_ = files.items()
    stem = name.rpartition(".")[0]
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for each, content in files.items():
            # Given only a name, the entry would be dated.
            archive.writestr(zipfile.ZipInfo(each), content)
    label = "With LaTeX and data" if recipe.anonymous else "With LaTeX, data and recipe"
    style: dict[str, Any] = {"width": "stretch", "on_click": "rerun" if recipe.anonymous else "ignore"}
    pressed = [
        st.download_button("Download the figure", data, name, type="primary", icon=":material/download:", **style),
        st.download_button(label, packed.getvalue(), f"{stem}.zip", icon=":material/folder_zip:", **style),
    ]
    if recipe.anonymous:
        path = kept_recipe_path(state.workspace().home, stem, recipe.as_bytes())
        if any(pressed):
            storage.write_bytes(path, recipe.as_bytes())
        where = f"is kept in the workspace: {path}" if path.exists() else "stays in the workspace when you download."
        st.caption(md(f"The recipe identifies the user, so it {where}"))


def _figure(recipe: Recipe, form: str, refresh: bool) -> dict[str, bytes] | None:
    runs = list(map(state.workspace().run, recipe.runs))
    needing = [run for run in runs if run.record.explanation == "disentangled" and not run.record.model_only]
    if "views" in recipe.panels and not all(task_is_done(embedding_task(run), "Working out t-SNE") for run in needing):
        return None
    if refresh:
        _draw.clear()
    files, notes, (places, panels) = _draw(
        recipe.model_dump_json(exclude_unset=True), form, str(state.workspace().home), refresh
    )
    figure, latex, *_ = files.values()
    if notes:
        st.warning(md(" ".join(notes)))
    page = st.container(width=round(recipe.print_size.inches * _SHOWN_DPI))
    page.image(_preview(figure, form), width="stretch", output_format="PNG")
    with controls("figure", horizontal=False):
        with st.expander("Rename places, runs and panels"):
            recipes.offer_renaming(recipe, recipe.case_of(runs), places, panels)
        with st.expander("LaTeX, with a draft caption"):
            st.code(latex.decode(), "latex", wrap_lines=True)
    return files


def main() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Figures", "The chosen case at its printed size. What you see is the file that you download.")
        with controls("recipe", width="content"):
            recipes.offer_opening()
    run = choosers.choose_run(with_models=True)
    if not run or not (case := choosers.choose_case(run)):
        return
    left, right = st.columns([72, 28], gap="medium")
    with right, controls("options", horizontal=False, vertical_alignment="top"):
        downloads = st.container(gap="xsmall")
        recipe = recipes.choose(run, case)
        form = widgets.one_of(st.segmented_control, "Format", "format", ["pdf", "svg", "png"], format_func=str.upper)
        has_tiles = recipe.ground in ("streets", "tiles")
        refresh = has_tiles and st.button("Fetch the streets again", icon=":material/refresh:", type="tertiary")
    with left:
        files = _figure(recipe, form, refresh)
    if files:
        with downloads:
            _downloads(files, recipe)


main()
