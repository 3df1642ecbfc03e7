"""More models: the registered view of any explanation that has no page of its own."""

import streamlit as st

from poicore.explain import views
from poicore.models.registry import models_in_named_files
from ui import state
from ui.controls import case_selector, run_selector
from ui.inside import PageBody, look_inside, show_tabs
from ui.page import heading


def main() -> None:
    heading("More models", "Why this prediction? Explanations from the learned baselines and your own models.")
    models_in_named_files()
    elsewhere = {kind for kind, view in views.all_views().items() if view.menu}
    kinds = {run.record.explanation or "" for run in state.workspace().runs()} - {"", *elsewhere}
    if not (run := run_selector.choose_run(kinds, model="", with_models=True)):
        st.info(
            "Train STHGCN to see the trajectories that it draws on, ROTAN, GETNext, SASRec or Flashback for their "
            "weights on check-ins, or LSTM or FPMC for embeddings. "
            "For your own model, write an `explain` method that returns "
            "`poicore.VisitWeights` or another kind, and start the dashboard with `--model FILE.py`. "
            "Imported predictions can include weights on check-ins too, under Your model on Compare."
        )
        return
    if not (case := case_selector.choose_case(run, run.record.explanation)):
        return
    # An installed package registers its view only once its model has been imported.
    inside = look_inside(run, case, type(run.explain_case(case)))
    page = views.resolved(view.page) if (view := views.all_views().get(inside.found.kind)) else None
    if isinstance(page, PageBody):
        page.draw(inside)
        return
    if page:
        page(inside.found, case, inside.visits)
    else:
        st.info("No page is registered for this kind of explanation. See `poicore.register_view`.")
    show_tabs(inside)


if __name__ == "__main__":
    main()
