"""The bar of pages, and what surrounds every page."""

import logging
from importlib import import_module

import streamlit as st

from poicore.explain import views
from ui import state, training, window
from ui.page import faults, refusals
from ui.selection import PRESENTING
from ui.state import ASSETS


def _page(name: str, title: str, icon: str) -> st.Page:
    # Importing a page declares its choices, which a link to any other page may hold.
    import_module(f"views.{name}")
    return st.Page(f"views/{name}.py", title=title, icon=f":material/{icon}:", default=name == "welcome")


def show_page() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    st.set_page_config(page_title="poicore", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    main = [
        _page("welcome", "Home", "home"),
        _page("data", "Data", "upload_file"),
        _page("explore", "Explore", "travel_explore"),
        _page("train", "Train", "model_training"),
        _page("predict", "Predict", "location_on"),
        _page("compare", "Compare", "leaderboard"),
        _page("cases", "Cases", "search"),
        _page("figures", "Figures", "image"),
    ]
    inside = [_page(view.script, view.menu, view.icon) for view in views.all_views().values() if view.menu]
    inside.append(_page(views.SHARED_PAGE, "More models: weights, embeddings", "science"))
    page = st.navigation({"": main, "Inside": inside}, position="top")
    st.html(ASSETS / "page.css")
    state.follow_url()
    with faults(page.title), refusals():
        training.note_active_jobs()
        if PRESENTING.value:
            st.html(ASSETS / "presentation.css")
            st.button("Leave the presentation", key="leave", shortcut="Esc", on_click=PRESENTING.set, args=(False,))
        page.run()
    state.write_url()
    window.watch()
