"""The options on Figures, and their conversion to and from a figure's recipe."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, get_args

import streamlit as st
from pydantic import Field

from poicore import Case, Run, storage, text
from poicore.data.privacy import MIN_VISITORS
from poicore.evaluation.labels import marked_labels
from poicore.figures import recipe as recipes
from poicore.figures.sizes import SIZES, Size
from ui import state
from ui.choice import Choice
from ui.controls import run_selector, visitor, widgets
from ui.controls.case_selector import FIGURE_RUNS
from ui.maps import basemap
from ui.page import md, refusals
from ui.selection import BESIDE, DATASET, HIDE_VISITED, WHAT_IF

_BACKGROUNDS = {
    "auto": "Same as the sidebar's basemap",
    "streets": "Streets, as vectors",
    "coastline": "Coastline and faint POIs",
    "tiles": "Street tiles, as a bitmap",
    "boundary": "My boundary file",
    "pois": "Faint POIs",
}
_PANELS = Choice("panels", tuple[recipes.PanelName, ...], ("map", "timeline", "views"))
_SIZE = Choice("size", Size, "acm-page")
_BACKGROUND = Choice("background", recipes.Background, "auto")
# A tile URL may hold a key, and no link should make the server call a stranger's address.
_STREETS = Choice("streets", str, "", in_links=False)
_TILE_URL = Choice("tile_url", str, "", in_links=False)
_CREDIT = Choice("tile_credit", str, "", in_links=False)
_BOUNDARY = Choice("boundary", Annotated[str, Field(pattern=r"^[0-9a-f]{16}\.[A-Za-z0-9-]+$")])
_VISITS = Choice("figure_visits", int, limits=(1, 12))
_K = Choice("figure_k", int, 3, limits=(1, 10))
_DETAILS = Choice("details", int, limits=(0, 2))
_ANONYMOUS = Choice("anonymous", bool, False)
_NEW_NAMES = {
    "POIs": Choice("place_names", dict[str, str], {}, DATASET),
    "Runs": Choice("run_names", dict[str, str], {}, DATASET),
    "Panels": Choice("panel_titles", dict[str, str], {}),
}
# These two have no control. They come from a recipe or a link.
_PERPLEXITY = Choice("figure_perplexity", int, 30, limits=(2, 200))
_DPI = Choice("dpi", int, 400, limits=(300, 1_200))
# The keys of the choices that a recipe has under another name.
_KEYS = {"runs": FIGURE_RUNS.key, "visits": _VISITS.key, "k": _K.key, "perplexity": _PERPLEXITY.key}
SIZE_LABELS = {name: f"{size.title}, {size.inches:.2f} in" for name, size in SIZES.items()}


def _keep_boundary(data: bytes, suffix: str) -> str:
    """Save a boundary file in the workspace, where a link and the recipe can find it. Returns its name."""
    path = state.workspace().home / "boundaries" / f"{hashlib.sha256(data).hexdigest()[:16]}.{text.file_stem(suffix)}"
    if not path.exists():
        storage.write_bytes(path, data)
    return path.name


def _choose_boundary() -> str | None:
    if file := st.file_uploader("GeoJSON, GeoPackage or a zipped shapefile"):
        _BOUNDARY.set(_keep_boundary(file.getvalue(), Path(file.name).suffix))
    if not _BOUNDARY.value or not (path := state.workspace().home / "boundaries" / _BOUNDARY.value).exists():
        return None
    if not file:
        st.caption("The file that you uploaded earlier is in use.")
    return str(path)


def _tile_source(choice: Choice, label: str, usual: str, hint: str) -> dict[str, Any]:
    hint = md(f"{hint} Any key in it is left out of links and files.")
    source = widgets.plain(st.text_input, label, choice, placeholder=usual, help=hint).strip()
    credit = widgets.plain(st.text_input, "Credit", _CREDIT, placeholder="Default")
    return {choice.key: source or None, "tile_credit": credit or None}


def _background() -> dict[str, Any]:
    chosen = widgets.one_of("Background", _BACKGROUND, _BACKGROUNDS)
    if chosen == "auto" and basemap.chosen() != "None":
        return {"background": "streets"}
    if chosen == "streets":
        hint = "A folder of vector tiles, an MBTiles or PMTiles file, or a server."
        return {"background": chosen, **_tile_source(_STREETS, "Streets from", "OpenFreeMap", hint)}
    if chosen == "tiles":
        return {
            "background": chosen,
            **_tile_source(_TILE_URL, "Tile URL", "OpenStreetMap's", "With {z}, {x} and {y}."),
        }
    if chosen == "boundary":
        return {"background": chosen, "boundary": path} if (path := _choose_boundary()) else {"background": "pois"}
    return {"background": chosen}


def choose(run: Run, case: Case) -> recipes.Recipe:
    options: dict[str, Any] = {"perplexity": _PERPLEXITY.value, "dpi": _DPI.value}
    options |= {"history": visitor.checkins()} if case.visitor else {"user": case.user, "step": case.step}
    options |= {choice.key: choice.as_json() for choice in (*_NEW_NAMES.values(), *(WHAT_IF if case.edited else ()))}
    labels = run_selector.run_labels(run_selector.runs_on_split_of(run))
    chosen = widgets.some_of("Runs", FIGURE_RUNS, labels, [run.id, *BESIDE.value], max_selections=8, wrap=True)
    runs = run_selector.able_to_predict(list(map(state.workspace().run, chosen or [run.id])), case)
    options["runs"] = [each.id for each in runs]
    panels = widgets.some_of("Panels", _PANELS, get_args(recipes.PanelName), pills=True)
    if tuple(panels) != _PANELS.default:
        options["panels"] = panels or ["map"]
    options["size"] = widgets.one_of("Size", _SIZE, SIZE_LABELS)
    options |= _background()
    left, right = st.columns(2)
    options["visits"] = widgets.plain(left.number_input, "Past check-ins", _VISITS, value=None, placeholder="To fit")
    options["k"] = widgets.plain(right.number_input, "Predictions", _K)
    hint = "Further panels of each run's view, such as STAN's self-attention or DisenPOI's t-SNE."
    options["details"] = widgets.plain(
        st.number_input, "Detail panels", _DETAILS, value=None, placeholder="To fit", help=hint
    )
    if not case.split.protocol.new_places:
        options["hide_visited"] = widgets.plain(st.toggle, "Hide visited POIs", HIDE_VISITED)
    hint = f"Leaves out ids, dates and minutes, and blurs homes and POIs with fewer than {MIN_VISITORS} visitors."
    options["anonymous"] = widgets.plain(st.toggle, "Hide the user and homes", _ANONYMOUS, help=hint)
    return recipes.make_recipe(**options)


def offer_renaming(recipe: recipes.Recipe, case: Case, places: dict[str, str], panels: dict[str, str]) -> None:
    """Show a text box for each POI, run and panel. `places` and `panels` hold their current names in the figure."""
    runs = marked_labels(list(map(state.workspace().run, recipe.runs)))
    own = case.labels(places)
    groups = (
        [(poi, own[poi], shown) for poi, shown in places.items()],
        [(run, label, label.removesuffix(" †")) for run, label in zip(recipe.runs, runs, strict=True)],
        [(name, f"Panel ({chr(ord('a') + number)})", title) for number, (name, title) in enumerate(panels.items())],
    )
    for column, (title, choice), group in zip(st.columns(3), _NEW_NAMES.items(), groups, strict=True):
        with column:
            st.markdown(f"**{title}**")
            for entry, label, current in group:
                widgets.new_name(md(label), choice, entry, placeholder=current, max_chars=recipes.LONGEST_NAME)


def _choices_of(recipe: recipes.Recipe) -> dict[str, Any]:
    first, *_ = runs = list(map(state.workspace().run, recipe.runs))
    case = recipe.case_of(runs)
    own = recipe.model_dump(exclude={"history", "same_user"})
    choices = {_KEYS.get(name, name): value for name, value in own.items()}
    choices |= {name: choices[name] or "" for name in ("streets", "tile_url", "tile_credit")}
    time: datetime | None = case.time.tz_localize(None).to_pydatetime() if recipe.time else None
    if recipe.boundary:
        with storage.reading(f"The recipe's boundary file {recipe.boundary}", "Put it back there."):
            choices["boundary"] = _keep_boundary(Path(recipe.boundary).read_bytes(), Path(recipe.boundary).suffix)
    background = "coastline" if recipe.resolved_background == "auto" else recipe.resolved_background
    settled: dict[str, Any] = {"step": case.step, "time": time, "background": background}
    settled |= {"visiting": bool(case.visitor), "run": first.id}
    if case.visitor:
        settled |= {"user": None, "step": None, "visitor": visitor.as_choice(list(recipe.history))}
    return choices | settled | {"dataset": run_selector.dataset_name_of(first)}


def offer_opening() -> None:
    with st.popover("Open a recipe", icon=":material/folder_open:"), refusals():
        file = st.file_uploader("The .recipe.json of an earlier figure", key=widgets.upload_key("recipe"))
        options = recipes.parse_recipe(file.getvalue(), file.name) if file else None
        kept = {path.name: path for path in state.workspace().kept_recipes()}
        label = "Or the recipe of an anonymous figure, from the workspace"
        if kept and (name := st.selectbox(label, kept, index=None, key=widgets.upload_key("kept-recipe"))):
            options = recipes.read_recipe(kept[name])
        if options is not None:
            state.choose(**_choices_of(recipes.make_recipe(**options)))
            widgets.clear_uploads()
            st.rerun()
