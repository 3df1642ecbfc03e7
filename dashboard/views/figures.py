"""Figures: a case as a picture for a paper."""

from typing import Any, Literal

import streamlit as st

from poicore import storage
from poicore.evaluation.ablation import ablation_of
from poicore.explain.tsne import embedding_task
from poicore.figures.recipe import Recipe
from poicore.models.explanations import CONTRASTIVE_LOSS
from poicore.models.registry import named_versions
from ui import state
from ui.choice import Choice
from ui.controls import case_selector, recipe_form, run_selector, widgets
from ui.page import control_row, download, heading, md, task_is_done, zipped

_FORMAT = Choice("format", Literal["pdf", "svg", "png"], "pdf")
_PREVIEW_DPI = 200
_SHOWN_DPI = 115


@st.cache_data(max_entries=8, ttl=60, show_spinner="Drawing…")
def _draw(
    recipe: str, form: str, home: str, code: list[str], _refresh: bool
) -> tuple[dict[str, bytes], list[str], list[dict[str, str]]]:
    """The files, the notes, and the figure's names for its POIs and its panels."""
    from poicore.figures.case_figure import compose

    parsed = Recipe.model_validate_json(recipe)
    composed = compose(list(map(state.workspace().run, parsed.runs)), parsed, _refresh)
    files = composed.files(f"{composed.file_stem()}.{form}")
    return files, composed.figure.notes, [composed.scene.labels, composed.titles]


def _preview(data: bytes, form: str) -> Any:
    if form == "pdf":
        from poicore.figures.canvas import pdf_picture

        return pdf_picture(data, _PREVIEW_DPI)
    return data.decode() if form == "svg" else data


def _downloads(files: dict[str, bytes], recipe: Recipe) -> None:
    (name, data), *_ = files.items()
    stem = name.rpartition(".")[0]
    label = "With LaTeX and data" if recipe.anonymous else "With LaTeX, data and recipe"
    style: dict[str, Any] = {"width": "stretch", "on_click": "rerun" if recipe.anonymous else "ignore"}
    pressed = [
        download("Download the figure", data, name, type="primary", **style),
        download(label, zipped(files), f"{stem}.zip", icon=":material/folder_zip:", **style),
    ]
    if recipe.anonymous:
        path = state.workspace().kept_recipe_path(stem, recipe.as_bytes())
        if any(pressed):
            storage.write_bytes(path, recipe.as_bytes())
        where = f"is kept in the workspace: {path}" if path.exists() else "stays in the workspace when you download."
        st.caption(md(f"The recipe identifies the user, so it {where}"))


def _figure(recipe: Recipe, form: str, refresh: bool) -> dict[str, bytes] | None:
    runs = list(map(state.workspace().run, recipe.runs))
    needing = [run for run in runs if run.record.explanation == "disentangled" and not run.record.model_only]
    needing += filter(None, [ablation_of(run).run_without(CONTRASTIVE_LOSS) for run in needing])
    tasks = [embedding_task(run, recipe.perplexity) for run in needing]
    may_plot = "views" in recipe.panels and (recipe.details == 2 or (recipe.details is None and len(runs) <= 2))
    if may_plot and not all(task_is_done(task, "Computing t-SNE") for task in tasks):
        return None
    if refresh:
        _draw.clear()
    files, notes, (places, panels) = _draw(
        recipe.model_dump_json(exclude_unset=True), form, str(state.workspace().home), named_versions(), refresh
    )
    figure, latex, *_ = files.values()
    if notes:
        st.warning(md(" ".join(notes)))
    page = st.container(width=round(recipe.print_size.inches * _SHOWN_DPI))
    page.image(_preview(figure, form), width="stretch", output_format="PNG")
    with control_row("figure", horizontal=False):
        with st.expander("Rename POIs, runs and panels"):
            recipe_form.offer_renaming(recipe, recipe.case_of(runs), places, panels)
        with st.expander("LaTeX, with a draft caption"):
            st.code(latex.decode(), "latex", wrap_lines=True)
    return files


def main() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        heading("Figures", "The chosen case at its printed size. What you see is the file that you download.")
        with control_row("recipe", width="content"):
            recipe_form.offer_opening()
    run = run_selector.choose_run(with_models=True)
    if not run or not (case := case_selector.choose_case(run, offers_figure=False)):
        return
    left, right = st.columns([72, 28], gap="medium")
    with right, control_row("options", horizontal=False, vertical_alignment="top"):
        downloads = st.container(gap="xsmall")
        recipe = recipe_form.choose(run, case)
        form = widgets.segments(
            "Format", _FORMAT, {"pdf": "PDF", "svg": "SVG", "png": "PNG"}, label_visibility="visible"
        )
        has_tiles = recipe.resolved_background in ("streets", "tiles")
        refresh = has_tiles and st.button("Download the streets again", icon=":material/refresh:", type="tertiary")
    with left:
        files = _figure(recipe, form, refresh)
    if files:
        with downloads:
            _downloads(files, recipe)


if __name__ == "__main__":
    main()
