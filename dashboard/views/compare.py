"""Compare: the results table, and where the differences lie."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from poicore import Comparison, Split, text
from poicore.data.dataset import TEST
from poicore.metrics import TITLES
from poicore.report.labels import marked_label
from ui import state, training
from ui.charts import comparison_charts
from ui.choice import Choice
from ui.controls import comparison_form, run_selector, widgets
from ui.maps import basemap
from ui.page import BEST, cautions, heading, md, section, table
from ui.sections import paper, prediction_import

_VIEW = Choice("compare_view", str)
# Test targets times POIs: a few seconds of work.
_SCORED_AT_ONCE = 80_000_000


def _results(comparison: Comparison, metric: str, on_validation: bool) -> None:
    lines = []
    for row in comparison.rows:
        line: dict[str, Any] = {"Model": marked_label(row), "Runs": len(row.runs)}
        if on_validation:
            line |= {TITLES[name]: f"{value:.4f}" for name, value in row.validation_metrics.items()}
            line["Targets"] = row.record.validation_targets
        else:
            line |= {title: row.metric_text(name) for name, title in TITLES.items()}
            line[f"{TITLES[metric]}, 95%"] = comparison.interval_text(row, metric)
            line["SD over seeds"] = f"{row.spread[metric]:.4f}" if row.spread else None
        lines.append(line | {"Training": row.train_seconds or None})
    rows = pd.DataFrame(lines).dropna(axis=1, how="all")

    def best(column: pd.Series) -> list[str]:
        values = pd.to_numeric(column.str.lstrip("≥"), errors="coerce")
        alike = values.groupby([row.record.uses_target_time for row in comparison.rows])
        return np.where((values == alike.transform("max")) & (alike.transform("size") > 1), BEST, "").tolist()

    styled = rows.style.format({"Training": "{:,.0f} s"}, precision=0, na_rep="")
    table(styled.apply(best, subset=[title for title in TITLES.values() if title in rows]), len(rows))
    targets = text.counted(comparison.test_targets, "test target")
    if on_validation:
        targets = "The sample of validation targets that chose each run's epoch"
    elif comparison.targets_note:
        st.info(md(comparison.targets_note))
    notes = [note for row in comparison.rows for note in row.record.variant_note]
    if any(row.record.uses_target_time for row in comparison.rows):
        notes.insert(0, "Rows with † are given the time of the next check-in, and are compared only with each other.")
    split = comparison.split
    notes.insert(0, comparison.history_notes[0])
    st.caption(
        f"{targets}, each ranked among {split.ranked_pois}. The best value is shaded. "
        f"{md(' '.join(dict.fromkeys(notes)))}",
        help=md(" ".join(comparison.history_notes[1:])) or None,
    )


_VIEWS = {
    "Intervals": comparison_charts.show_intervals,
    "Slices": comparison_charts.show_slices,
    "Map": comparison_charts.show_map,
    "Near misses": comparison_charts.show_misses,
    "Settings": comparison_charts.show_settings,
    "Own measures": comparison_charts.show_measures,
    "Publish": paper.show_publishing,
    "Your model": prediction_import.show_import,
}
# A link holds the key of a view, and the page shows its label.
_LABELS = {key: key for key in _VIEWS} | {"Settings": "Hyperparameters", "Own measures": "Other metrics"}


def _awaits_baselines(split: Split) -> bool:
    """Whether baselines are missing on large data. If so, offer to score them as jobs, which show their progress."""
    is_quick = len(split.targets(TEST)) * len(split.candidates) < _SCORED_AT_ONCE
    if is_quick or not state.workspace().missing_baselines(split):
        return False
    st.info("The table needs the baselines, which take a while on this much data.")
    if st.button("Score the baselines", type="primary"):
        state.workspace().queue(split)
    training.show_jobs()
    return True


def main() -> None:
    heading("Compare", "Every run on the chosen run's split, together with the heuristic baselines.")
    if not (run := run_selector.choose_run(model="markov")):
        return
    with st.sidebar:
        metric, on_validation = comparison_form.choose()
        basemap.choose()
    if _awaits_baselines(run.split):
        return
    comparison = comparison_form.comparison_on(run.split)
    section(md(f"{run.dataset.label} under {run.split.protocol.label}"))
    _results(comparison, metric, on_validation)
    cautions([note for note in comparison.notes if note != comparison.targets_note])
    view = widgets.segments("View", _VIEW, _LABELS)
    if on_validation:
        st.info("The table above is on the validation set. Results below are on the test set, unless marked otherwise.")
    if bounded := [row.label for row in comparison.rows if metric in row.lower_bounds]:
        st.caption(md(f"For {text.listed(bounded)}, every {TITLES[metric]} below is a lower bound."))
    _VIEWS[view](comparison, metric)


if __name__ == "__main__":
    main()
