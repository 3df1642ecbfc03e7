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
from ui import choosers, state
from ui.page import heading, md, task_is_done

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


def _kept_boundary(file: Any) -> str:
    """Kept in the workspace, so that the recipe can find it again."""
    name = hashlib.sha256(file.getvalue()).hexdigest()[:16] + "." + text.file_stem(Path(file.name).suffix)
    path = state.store().home / "boundaries" / name
    if not path.exists():
        storage.write_bytes(path, file.getvalue())
    return str(path)


def _options(run: Run, case: Case) -> tuple[recipes.Recipe, str]:
    labels, what_if = choosers.labelled(state.workspace().runs(run.split)), choosers.what_if_of(case)
    first = [run.id, *(other for other in st.session_state.get("beside", []) if other in labels and other != run.id)]
    options: dict[str, Any] = {
        "user": case.user,
        "step": case.step,
        "leave_out": what_if.edit.leave_out,
        "add": what_if.edit.add,
    }
    options["time"] = what_if.time and what_if.time.isoformat()
    chosen = (
        st.multiselect("Runs", list(labels), first, format_func=labels.__getitem__, max_selections=8, wrap=True)
        or first
    )
    options["runs"] = [each.id for each in choosers.able(list(map(state.workspace().run, chosen)), case)]
    panels = st.pills("Panels", get_args(recipes.Panel), selection_mode="multi", default=["map", "timeline", "views"])
    options["panels"] = panels or ["map"]
    options["size"] = st.selectbox(
        "Size",
        list(recipes.WIDTHS),
        format_func=lambda size: (
            f"{size.partition('-')[0].upper()} {size.partition('-')[2]}, {recipes.WIDTHS[size]} in"
        ),
    )
    options["background"] = st.selectbox("Background", list(_BACKGROUNDS), format_func=_BACKGROUNDS.__getitem__)
    if options["background"] == "tiles":
        options["tile_url"] = (
            st.text_input("Tile URL", placeholder="OpenStreetMap's", help=md("With {z}, {x} and {y}.")) or None
        )
        options["tile_credit"] = st.text_input("Credit", placeholder="© OpenStreetMap contributors") or None
    if options["background"] == "boundary":
        file = st.file_uploader("GeoJSON, GeoPackage or a zipped shapefile")
        options |= {"boundary": _kept_boundary(file)} if file else {"background": "pois"}
    left, right = st.columns(2)
    options["visits"] = left.number_input("Past visits", 1, 12, None, placeholder="To fit")
    options["k"] = right.number_input("Predictions", 1, 10, 3)
    options["anonymous"] = st.toggle(
        "Hide the user and homes",
        help="Leaves out the id and dates, and renames and moves homes. The recipe still names the user.",
    )
    return recipes.make_recipe(**options), st.segmented_control(
        "Format", ["pdf", "svg", "png"], default="pdf", required=True, format_func=str.upper
    ) or "pdf"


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
        recipe, form = _options(run, case)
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
