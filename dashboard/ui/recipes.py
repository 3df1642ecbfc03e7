"""Between the Figures page's choices and a figure's recipe, in both directions."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from poicore import Case, Run, storage, text
from poicore.data.privacy import MIN_VISITORS
from poicore.evaluation.rows import marked_labels
from poicore.figures import recipe as recipes
from poicore.figures.sizes import SIZES
from ui import basemap, choosers, state, visitor, widgets
from ui.page import md, refusals
from ui.view import MODELS_ALONE, NO_WHAT_IF

_BACKGROUNDS = {
    "auto": "As the sidebar's basemap",
    "streets": "Streets, as vectors",
    "coastline": "Coastline and faint POIs",
    "tiles": "Street tiles, as a bitmap",
    "boundary": "My boundary file",
    "pois": "Faint POIs",
}
_RENAMED = {"place_names": "Places", "run_names": "Runs", "panel_titles": "Panels"}
# The recipe's options that the view keeps under another name.
_IN_VIEW = {"runs": "figure_runs", "visits": "figure_visits", "k": "figure_k", "perplexity": "figure_perplexity"}


def _keep_boundary(data: bytes, suffix: str) -> str:
    """It is kept in the workspace, so that a link and the recipe can find it again."""
    path = state.workspace().home / "boundaries" / f"{hashlib.sha256(data).hexdigest()[:16]}.{text.file_stem(suffix)}"
    if not path.exists():
        storage.write_bytes(path, data)
    return path.name


def _choose_boundary() -> str | None:
    if file := st.file_uploader("GeoJSON, GeoPackage or a zipped shapefile"):
        state.choose(boundary=_keep_boundary(file.getvalue(), Path(file.name).suffix))
    if not (kept := state.view().boundary) or not (path := state.workspace().home / "boundaries" / kept).exists():
        return None
    if not file:
        st.caption("The file that you gave before is in use.")
    return str(path)


def _background() -> dict[str, Any]:
    chosen = widgets.one_of(st.selectbox, "Background", "background", _BACKGROUNDS, format_func=_BACKGROUNDS.get)
    if chosen == "auto" and basemap.chosen() != "None":
        return {"background": "streets"}
    if chosen in ("streets", "tiles"):
        if chosen == "streets":
            field, label, usual = "streets", "Streets from", "OpenFreeMap"
            hint = "A folder of vector tiles, an MBTiles or PMTiles file, or a server."
        else:
            field, label, usual, hint = "tile_url", "Tile URL", "OpenStreetMap's", "With {z}, {x} and {y}."
        hint = md(f"{hint} Any key in it is left out of links and files.")
        source = widgets.plain(st.text_input, label, field, placeholder=usual, help=hint).strip()
        credit = widgets.plain(st.text_input, "Credit", "tile_credit", placeholder="The usual one")
        return {"background": chosen, field: source or None, "tile_credit": credit or None}
    if chosen == "boundary":
        return {"background": chosen, "boundary": path} if (path := _choose_boundary()) else {"background": "pois"}
    return {"background": chosen}


def choose(run: Run, case: Case) -> recipes.Recipe:
    labels, view = choosers.labelled(choosers.peers(run)), state.view()
    options: dict[str, Any] = (
        {"history": visitor.checkins()} if case.visitor else {"user": case.user, "step": case.step}
    )
    options["perplexity"] = view.figure_perplexity
    options |= view.model_dump(mode="json", include={"dpi", *_RENAMED, *(NO_WHAT_IF if case.edited else ())})
    listing: dict[str, Any] = {"format_func": labels.get, "max_selections": 8, "wrap": True}
    chosen = widgets.some_of(st.multiselect, "Runs", "figure_runs", labels, [run.id, *view.beside], **listing)
    options["runs"] = [each.id for each in choosers.able(list(map(state.workspace().run, chosen or [run.id])), case)]
    panels = widgets.some_of(st.pills, "Panels", "panels", get_args(recipes.Panel), selection_mode="multi")
    options |= {} if tuple(panels) == recipes.Recipe.model_fields["panels"].default else {"panels": panels or ["map"]}
    options["size"] = widgets.one_of(st.selectbox, "Size", "size", SIZES, format_func=size_name)
    options |= _background()
    left, right = st.columns(2)
    options["visits"] = widgets.plain(
        left.number_input, "Past visits", "figure_visits", min_value=1, max_value=12, value=None, placeholder="To fit"
    )
    options["k"] = widgets.plain(right.number_input, "Predictions", "figure_k", min_value=1, max_value=10)
    hint = f"Leaves out ids, dates and minutes, and blurs homes and POIs with fewer than {MIN_VISITORS} visitors."
    options["anonymous"] = widgets.plain(st.toggle, "Hide the user and homes", "anonymous", help=hint)
    return recipes.make_recipe(**options)


def size_name(size: str) -> str:
    return f"{SIZES[size].title}, {SIZES[size].inches:.2f} in"


def _rename(choice: str, what: str, label: str, placeholder: str) -> None:
    def keep(name: str) -> None:
        others = {other: kept for other, kept in getattr(state.view(), choice).items() if other != what}
        state.choose(**{choice: others | ({what: name.strip()} if name.strip() else {})})

    name = getattr(state.view(), choice).get(what, "")
    limits = {"placeholder": placeholder, "max_chars": recipes.LONGEST_NAME}
    widgets.showing(st.text_input, md(label), f"{choice}-{what}", name, keep, **limits)


def offer_renaming(recipe: recipes.Recipe, case: Case, places: dict[str, str], panels: dict[str, str]) -> None:
    """`places` and `panels` have what the figure now calls each."""
    runs, own = marked_labels(list(map(state.workspace().run, recipe.runs))), case.labels(places)
    things = (
        [(poi, own[poi], shown) for poi, shown in places.items()],
        [(run, label, label.removesuffix(" †")) for run, label in zip(recipe.runs, runs, strict=True)],
        [(name, f"Panel ({chr(ord('a') + number)})", title) for number, (name, title) in enumerate(panels.items())],
    )
    for column, (choice, title), named in zip(st.columns(3), _RENAMED.items(), things, strict=True):
        with column:
            st.markdown(f"**{title}**")
            for thing in named:
                _rename(choice, *thing)


def _choices_of(recipe: recipes.Recipe) -> dict[str, Any]:
    first, *_ = runs = list(map(state.workspace().run, recipe.runs))
    case, own = recipe.case_of(runs), recipe.model_dump(exclude={"history", "same_user"})
    choices = {_IN_VIEW.get(name, name): value for name, value in own.items()}
    choices |= {name: choices[name] or "" for name in ("streets", "tile_url", "tile_credit")}
    time: datetime | None = case.time.tz_localize(None).to_pydatetime() if recipe.time else None
    if recipe.boundary:
        with storage.reading(f"The recipe's boundary file {recipe.boundary}", "Put it back there."):
            choices["boundary"] = _keep_boundary(Path(recipe.boundary).read_bytes(), Path(recipe.boundary).suffix)
    background = "coastline" if recipe.ground == "auto" else recipe.ground
    settled: dict[str, Any] = {"step": case.step, "time": time, "background": background}
    settled |= {"visiting": bool(case.visitor), "run": first.id}
    if case.visitor:
        settled |= {"user": None, "step": None, "visitor": visitor.as_choice(list(recipe.history))}
    return choices | settled | {"dataset": MODELS_ALONE if first.record.model_only else first.record.dataset}


def offer_opening() -> None:
    turn = st.session_state.get("recipes_opened", 0)
    with st.popover("Open a recipe", icon=":material/folder_open:"), refusals():
        file = st.file_uploader("The .recipe.json of an earlier figure", key=f"recipe-{turn}")
        options = recipes.parse_recipe(file.getvalue(), file.name) if file else None
        kept = {path.name: path for path in recipes.kept_recipes(state.workspace().home)}
        label = "Or the recipe of an anonymous figure, from the workspace"
        if kept and (name := st.selectbox(label, kept, index=None, key=f"kept-recipe-{turn}")):
            options = recipes.read_recipe(kept[name])
        if options is not None:
            state.choose(**_choices_of(recipes.make_recipe(**options)))
            st.session_state["recipes_opened"] = turn + 1
            st.rerun()
