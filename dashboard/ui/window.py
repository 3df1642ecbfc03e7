"""What only the browser knows: how large its window is, and whether it can reach the basemap."""

from dataclasses import asdict, dataclass

import streamlit as st

from ui.selection import PRESENTING
from ui.state import ASSETS

_SIDEBAR = 300
_WIDEST = 1600
_MARGINS = 75
_GUTTER = 15
_STACKING_WIDTH = 640
# What a presentation needs besides its map: the titles, a finding and the legend.
_ROUND_A_MAP = 285
_LEAST = 240


@dataclass(frozen=True)
class Window:
    width: int = 1280
    height: int = 800
    offline: bool = False


def current() -> Window:
    return st.session_state.get("window", Window())


def width(share: float = 1.0) -> int:
    """The width in pixels of a column that takes this share of the page."""
    whole = current().width
    is_wide = whole > _STACKING_WIDTH
    page = min(whole - _SIDEBAR * (is_wide and not PRESENTING.value), _WIDEST) - _MARGINS
    return max(_LEAST, round(page * share - _GUTTER * (1 - share)) if is_wide else page)


def whole_width() -> int:
    """The width in pixels of a panel on a page that has no sidebar."""
    return max(_LEAST, min(current().width, _WIDEST) - 2 * _MARGINS)


def map_size(share: float, height: int, presented_share: float = 1.0, spare: int = 0) -> tuple[int, int]:
    """A map's width and height. In a presentation it fills the window, with any `spare` height that its page has."""
    if PRESENTING.value:
        return width(presented_share), max(_LEAST, current().height - _ROUND_A_MAP + spare)
    return width(share), height


def check_basemap(style: str) -> None:
    """Have the browser try this address, which a map on the page is about to use."""
    st.session_state["basemap_in_use"] = style


def watch() -> None:
    def seen() -> None:
        if reported := st.session_state["window-watcher"].get("seen"):
            st.session_state["window"] = Window(
                int(reported["width"]), int(reported["height"]), bool(reported["offline"])
            )

    watcher = st.components.v2.component("window_watcher", js=(ASSETS / "window.js").read_text(encoding="utf-8"))
    known = asdict(current()) | {"basemap": st.session_state.pop("basemap_in_use", None)}
    watcher(key="window-watcher", data=known, on_seen_change=seen)
