"""The dashboard's entry point: `streamlit run dashboard/Home.py`."""

import streamlit as st
from starlette.middleware import Middleware

from ui import access

# Streamlit imports this file once, to find the server, and then runs it as a script to draw each page.
if __name__ == "__main__":
    from ui.navigation import show_page

    show_page()
else:
    app = st.App(__file__, middleware=[Middleware(access.OwnerOnly)], lifespan=access.announce)
