"""The bar of pages, and what surrounds every page."""

import logging

import streamlit as st

from poicore.explain import views
from poicore.jobs import logs
from ui import choosers, state, training, window
from ui.page import faults, refusals
from ui.state import ASSETS


def _page(name: str, title: str, icon: str) -> st.Page:
    return st.Page(f"views/{name}.py", title=title, icon=f":material/{icon}:", default=name == "welcome")


def show_page() -> None:
    logging.basicConfig(format=logs.FORMAT)
    st.set_page_config(page_title="poicore", page_icon=str(ASSETS / "icon.svg"), layout="wide")
    st.logo(str(ASSETS / "logo.svg"), size="large")
    page = st.navigation(
        {
            "": [
                _page("welcome", "Home", "home"),
                _page("data", "Data", "upload_file"),
                _page("explore", "Explore", "travel_explore"),
                _page("train", "Train", "model_training"),
                _page("predict", "Predict", "location_on"),
                _page("compare", "Compare", "leaderboard"),
                _page("cases", "Cases", "search"),
                _page("figures", "Figures", "image"),
            ],
            "Inside": [
                *(_page(view.script, view.menu, view.icon) for view in views.all_views().values() if view.menu),
                _page(views.SHARED_PAGE, "More models: weights, embeddings", "science"),
            ],
        },
        position="top",
    )
    st.html(ASSETS / "page.css")
    state.follow_url()
    with faults(page.title), refusals():
        training.note_active_jobs()
        choosers.present()
        page.run()
    state.write_url()
    window.watch()
