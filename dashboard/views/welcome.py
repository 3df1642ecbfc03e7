"""Home: what this is, what the workspace holds, and the next step."""

import pandas as pd
import streamlit as st

from poicore import text
from ui import state, training
from ui.choice import Choice
from ui.page import grouped_digits, section, table, unreadable_datasets
from ui.selection import DATASET
from ui.state import ASSETS

# The id of the split whose demo jobs this page is waiting for.
_AWAITING_DEMO = Choice("awaiting_demo", str, owner=DATASET)
_STEPS = {
    "data": ("Get check-ins", "upload_file", "Foursquare, Gowalla, Brightkite or Massive-STEPS, or your own file."),
    "train": ("Train", "model_training", "STAN, AutoMTN, HMT-GRN and DisenPOI, and baselines to compare them with."),
    "predict": ("Look inside", "location_on", "Step through a user's day, with attention, lags, beam and embeddings."),
    "figures": ("Publish", "image", "A results table with intervals, and case-study figures at print size."),
}


def _awaits_demo() -> bool:
    if not (split := _AWAITING_DEMO.value):
        return False
    if any(job.request.split == split for job in training.active_runs()):
        st.info(
            "Training the main models on the simulated city takes about a minute. The map opens when they are done."
        )
        return True
    _AWAITING_DEMO.set(None)
    if training.missing_demo_models(split):
        st.warning("Some of the demo's models did not finish. They are listed below, and the rest are on Predict.")
    else:
        state.go_to("predict")
    return False


def _show_datasets() -> None:
    datasets = state.workspace().dataset_summaries()
    records = [run.record for run in state.workspace().runs()]
    unreadable_datasets()
    if not datasets:
        return
    section("In this workspace")
    rows = []
    for summary in datasets:
        own = [record for record in records if record.dataset_id == summary["id"] and not record.model_only]
        counts = {
            "Check-ins": summary["checkins"],
            "Users": summary["users"],
            "POIs": summary["pois"],
            "Runs": len(own),
        }
        models = ", ".join(dict.fromkeys(record.title for record in own))
        rows.append({"Dataset": text.dataset_label(summary["name"], summary["simulated"]), **counts, "Models": models})
    table(pd.DataFrame(rows), column_config=grouped_digits("Check-ins", "Users", "POIs"))
    page, words = ("predict", "see predictions on the map") if records else ("train", "train a model")
    st.page_link(f"views/{page}.py", label=f"**Next: {words}**", icon=":material/arrow_forward:")


def main() -> None:
    words, picture = st.columns([42, 58], gap="large", vertical_alignment="center")
    with words:
        st.title("Where will they go next?", anchor=False)
        st.markdown(
            "**poicore** is a workbench for next-POI recommendation research. Every model ranks all POIs for the same "
            "targets, so that results are directly comparable."
        )
        if not (waiting := _awaits_demo()):
            training.first_steps(primary=not state.workspace().datasets())
            st.caption("The demo simulates 48 New Yorkers and trains the main models on them, in about a minute.")
    picture.image(str(ASSETS / "case-simulated.png"), "A figure made with poicore, from the demo's simulated data.")
    if not waiting:
        for column, (page, (title, icon, about)) in zip(st.columns(4, border=True), _STEPS.items(), strict=True):
            column.page_link(f"views/{page}.py", label=f"**{title}**", icon=f":material/{icon}:")
            column.caption(about)
        _show_datasets()
    training.show_jobs()


if __name__ == "__main__":
    main()
