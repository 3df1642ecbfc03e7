"""The dashboard's entry point: `streamlit run dashboard/Home.py`."""

import logging

import streamlit as st

from poicore.workspace import logs
from ui import choosers, state, training
from ui.page import faults, refusals
from ui.state import ASSETS


def _page(name: str, title: str, icon: str) -> st.Page:
    return st.Page(f"views/{name}.py", title=title, icon=f":material/{icon}:", default=name == "welcome")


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
            _page("attention", "STAN: attention", "grid_on"),
            _page("lags", "AutoMTN: lags", "repeat"),
            _page("beam", "HMT-GRN: beam", "account_tree"),
            _page("embeddings", "DisenPOI: embeddings", "scatter_plot"),
            _page("repeats", "revisit: repeats", "history"),
        ],
    },
    position="top",
)
# The theme cannot set the side margins, keep a map's toolbar off the buttons above it, or close a script's gap.
st.html("""<style>
[data-testid="stMainBlockContainer"] {padding-inline: min(2.5rem, 4vw); max-width: 1600px}
[data-testid="stDeckGlJsonChart"] [data-testid="stElementToolbar"] {top: .1rem !important; right: 3rem}
[data-testid="stElementContainer"]:has(script) {display: none}
</style>""")
state.follow_url()
with faults(page.title), refusals():
    training.note_active_jobs()
    choosers.present()
    page.run()
state.write_url()
