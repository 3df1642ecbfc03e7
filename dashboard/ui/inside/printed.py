"""A page's lead picture, drawn by the code that prints it, so that the two cannot differ."""

import base64
import html
from typing import Any

import streamlit as st

from poicore.figures import coastline
from poicore.figures.recipe import Recipe
from poicore.models.registry import named_versions
from ui import state, window
from ui.inside import Inside
from ui.maps import basemap
from ui.maps.case_map import PAST_VISITS
from ui.page import md

_PIXELS_A_POINT = 1.75
_NARROWEST, _WIDEST = 240, 560


@st.cache_data(max_entries=16, show_spinner=False)
def _draw(key: object, width: int, background: str, _inside: Inside[Any], choices: dict[str, Any]) -> tuple[str, str]:
    """The picture as HTML, and its caption."""
    from poicore.figures.case_figure import lead_picture
    from poicore.figures.scene import Scene

    # Unvalidated, since a page can number more check-ins than a figure has room for.
    recipe = Recipe.model_construct(
        runs=(_inside.run.id,), panels=("views",), visits=PAST_VISITS.value, background=background
    )
    figure, caption = lead_picture(Scene.for_page(_inside.run, _inside.case, _inside.found, recipe, choices), width)
    source = f"data:image/svg+xml;base64,{base64.b64encode(figure.as_bytes('svg')).decode()}"
    return f'<img class="printed" alt="{html.escape(caption)}" src="{source}">', caption


def show(inside: Inside[Any], **choices: Any) -> None:
    """Draw the run's first two panels. The `choices` are its view's."""
    case, found = inside.case, inside.found
    basemap.prepare_coast(case.dataset)
    has_coast = coastline.coastline_task(state.workspace(), case.dataset.id).done
    # A picture can compare the run with others, and the beam's width need not change a score.
    others = [run.id for run in state.workspace().runs()], getattr(found, "beam", None)
    key = (
        inside.run.id,
        others,
        named_versions(),
        case.user,
        case.step,
        case.time,
        found.scores,
        found.steps,
        found.hides_visited,
        PAST_VISITS.value,
    )
    width = min(max(round(window.width() / _PIXELS_A_POINT), _NARROWEST), _WIDEST)
    picture, caption = _draw(key, width, "coastline" if has_coast else "pois", inside, choices)
    st.html(picture)
    st.caption(md(caption))
