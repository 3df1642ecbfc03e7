"""Compare: the results table, and where the differences lie."""

from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from poicore import Comparison, Split, compare, text
from poicore.data.dataset import TEST
from poicore.figures.sizes import SIZES
from poicore.metrics import TITLES
from poicore.report import publication
from poicore.store.records import variant_notes
from ui import basemap, choosers, comparison_charts, exchanging, paper, recipes, state, training, widgets
from ui.page import BEST, cautions, heading, md, section, table

# Test targets times POIs: a few seconds of work.
_SCORED_AT_ONCE = 80_000_000


def _results(comparison: Comparison, metric: str, on_validation: bool) -> None:
    lines = []
    for row in comparison.rows:
        line: dict[str, Any] = {"Model": publication.marked_label(row), "Runs": len(row.runs)}
        if on_validation:
            line |= {TITLES[name]: f"{value:.4f}" for name, value in row.validation_metrics.items()}
            line["Targets"] = row.record.validation_targets
        else:
            line |= {title: row.metric_text(name) for name, title in TITLES.items()}
            line[f"{TITLES[metric]}, 95%"] = comparison.interval_text(row, metric)
            line["SD over seeds"] = f"{row.spread[metric]:.4f}" if row.spread else None
        lines.append(line | {"Training": f"{row.train_seconds:,.0f} s" if row.train_seconds else None})
    rows = pd.DataFrame(lines).dropna(axis=1, how="all").fillna("")

    def best(column: pd.Series) -> list[str]:
        values = pd.to_numeric(column.str.lstrip("≥"), errors="coerce")
        alike = values.groupby([row.record.uses_target_time for row in comparison.rows])
        return np.where((values == alike.transform("max")) & (alike.transform("size") > 1), BEST, "").tolist()

    table(
        rows.style.apply(best, subset=[title for title in TITLES.values() if title in rows]), height=35 + 30 * len(rows)
    )
    part = (
        "Validation metrics, on the sample that chose each run's epoch"
        if on_validation
        else text.counted(comparison.test_targets, "test target")
    )
    if comparison.targets_note and not on_validation:
        st.info(md(comparison.targets_note))
    is_mixed = any(row.record.uses_target_time for row in comparison.rows)
    st.caption(
        f"{part}, each ranked among {comparison.ranked_pois}. Models read {comparison.split.protocol.history_text}. "
        "The best is shaded. "
        + "Rows with † are given the time of the next check-in, and are compared only with each other. " * is_mixed
        + md(" ".join(variant_notes(row.record for row in comparison.rows)))
    )


_VIEWS = {
    "Intervals": comparison_charts.show_intervals,
    "Slices": comparison_charts.show_slices,
    "Map": comparison_charts.show_map,
    "Near misses": comparison_charts.show_misses,
    "Settings": comparison_charts.show_settings,
    "Own measures": comparison_charts.show_measures,
    "Publish": paper.show_publishing,
    "Your model": exchanging.show_own_model,
}


def _awaits_baselines(split: Split) -> bool:
    """On large data, missing baselines are jobs with progress, not a long wait."""
    if len(split.targets(TEST)) * len(split.candidates) < _SCORED_AT_ONCE or not state.workspace().missing_baselines(
        split
    ):
        return False
    st.info("The table needs the baselines, which take a while on this much data.")
    if st.button("Score the baselines", type="primary"):
        state.workspace().queue(split)
    training.show_jobs()
    return True


def main() -> None:
    heading("Compare", "Every run on the chosen run's split, beside the baselines that learn nothing.")
    if not (run := choosers.choose_run(model="markov")):
        return
    with st.sidebar:
        metric = widgets.one_of(st.selectbox, "Metric", "metric", TITLES, "mrr", format_func=TITLES.get)
        best = widgets.plain(st.toggle, "Best setting of each model", "best_only", help="Chosen by validation MRR.")
        hint = "Score every model on just the test targets for which all of them made predictions."
        common = widgets.plain(st.toggle, "Common targets only", "common_targets", help=hint)
        on_validation = widgets.plain(st.toggle, "Show validation metrics", "on_validation")
        widgets.one_of(st.selectbox, "Size of printed charts", "chart_size", SIZES, format_func=recipes.size_name)
        basemap.choose()
    if _awaits_baselines(run.split):
        return
    with st.spinner("Scoring the baselines…"):
        comparison = compare(state.workspace(), run.split)
    comparison = comparison.best_by_validation() if best else comparison
    comparison = comparison.on_common_targets() if common else comparison
    section(md(f"{run.dataset.label} under {run.split.protocol.label}"))
    _results(comparison, metric, on_validation)
    cautions([note for note in comparison.notes if note != comparison.targets_note])
    view = widgets.one_of(st.segmented_control, "View", "compare_view", _VIEWS, label_visibility="collapsed")
    if on_validation:
        st.info(
            "The table above is of the validation part. What follows is of the test part, unless it says otherwise."
        )
    if bounded := [row.label for row in comparison.rows if metric in row.lower_bounds]:
        st.caption(md(f"For {text.listed(bounded)}, every {TITLES[metric]} below is a lower bound."))
    _VIEWS[view](comparison, metric)


main()
