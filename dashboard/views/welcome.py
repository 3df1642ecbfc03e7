"""Home: what this is, what the workspace holds, and the next step."""

import pandas as pd
import streamlit as st

from poicore import text
from poicore.workspace import jobs
from ui import state, training
from ui.page import grouped_digits, md, section, table

_STEPS = {
    "data": ("Bring check-ins", "upload_file", "CSV, Excel, Parquet or a public set as downloaded. See them on a map."),
    "train": (
        "Train",
        "model_training",
        "STAN, AutoMTN, HMT-GRN and DisenPOI, beside the baselines that they must beat.",
    ),
    "predict": (
        "Look inside",
        "location_on",
        "Step through a user's day, and see the attention, lags, beam and embeddings.",
    ),
    "figures": ("Publish", "image", "A results table with intervals, and case-study figures at print size."),
}


def _await_demo() -> None:
    split = st.session_state["awaiting_demo"]
    left = [job.status().state for job in jobs.all_jobs(state.store()) if job.request.split == split]
    if not {"queued", "running"} & set(left):
        del st.session_state["awaiting_demo"]
        if not left:
            st.switch_page("views/predict.py")
    else:
        st.info("Training every model on the simulated city takes about a minute. The map opens when they are done.")


def _holdings() -> None:
    problems: list[str] = []
    datasets, records = state.store().dataset_summaries(problems), state.store().run_records()
    for problem in problems:
        st.warning(md(problem))
    if not datasets:
        return
    section("In this workspace")
    rows = []
    for summary in datasets:
        own = [record for record in records if record.dataset_id == summary["id"]]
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
    st.title("Where will they go next?", anchor=False)
    st.markdown(
        "**poicore** is a workbench for next-POI recommendation research. Every model ranks all POIs for the same "
        "targets, so that the numbers can be compared and the pictures can be trusted."
    )
    if "awaiting_demo" in st.session_state:
        _await_demo()
    if "awaiting_demo" not in st.session_state:
        training.first_steps(primary=not state.workspace().datasets())
        st.caption("The demo simulates 48 New Yorkers and trains every model on them, in about a minute.")
        for column, (page, (title, icon, about)) in zip(st.columns(4, border=True), _STEPS.items(), strict=True):
            column.page_link(f"views/{page}.py", label=f"**{title}**", icon=f":material/{icon}:")
            column.caption(about)
        _holdings()
    training.show_jobs()


main()
