"""Inside any model that has no page of its own: the page that its kind of explanation registered."""

import streamlit as st

from poicore.explain import views
from poicore.models.registry import models_in_named_files
from ui import choosers, state
from ui.inside import PageBody, look_inside
from ui.page import heading


def main() -> None:
    heading("More models", "Why this prediction? What the learned baselines, and your own models, say of themselves.")
    models_in_named_files()
    elsewhere = {kind for kind, view in views.all_views().items() if view.menu}
    kinds = {run.record.explanation or "" for run in state.workspace().runs()} - {"", *elsewhere}
    if not (run := choosers.choose_run(kinds, model="", with_models=True)):
        st.info(
            "Train GETNext, SASRec or Flashback to see their weights on visits here, or LSTM or FPMC for embeddings. "
            "For your own model, write an `explain` method that returns "
            "`poicore.VisitWeights` or `poicore.Embeddings`, and start the dashboard with `--model FILE.py`. "
            "Imported predictions can bring weights on visits too, under Your model on Compare."
        )
        return
    if not (case := choosers.choose_case(run, run.record.explanation)):
        return
    # An installed package registers its view only once its model has been imported.
    inside = look_inside(run, case, type(run.explain_case(case)))
    page = views.resolved(view.page) if (view := views.all_views().get(inside.found.kind)) else None
    if isinstance(page, PageBody):
        page.draw(inside)
    elif page:
        with inside.picture:
            page(inside.found, case, inside.visits)
    else:
        inside.picture.info("No page is registered for this kind of explanation. See `poicore.register_view`.")


main()
