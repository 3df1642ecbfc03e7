"""The options in Compare's sidebar."""

import streamlit as st

from poicore import Comparison, Split, compare
from poicore.figures.sizes import Size
from poicore.metrics import TITLES
from ui import state
from ui.choice import Choice
from ui.controls import widgets
from ui.controls.recipe_form import SIZE_LABELS

CHART_SIZE = Choice("chart_size", Size, "acm-column")
_METRIC = Choice("metric", str)
_BEST_ONLY = Choice("best_only", bool, False)
_COMMON_TARGETS = Choice("common_targets", bool, False)
_ON_VALIDATION = Choice("on_validation", bool, False)


def choose() -> tuple[str, bool]:
    """Show the options. Returns the metric, and whether to show validation metrics."""
    metric = widgets.one_of("Metric", _METRIC, TITLES, "mrr")
    widgets.plain(st.toggle, "Best hyperparameters only", _BEST_ONLY, help="For each model, by validation MRR.")
    hint = "Score every model only on the test targets for which all of them made predictions."
    widgets.plain(st.toggle, "Common targets only", _COMMON_TARGETS, help=hint)
    on_validation = widgets.plain(st.toggle, "Show validation metrics", _ON_VALIDATION)
    widgets.one_of("Size of printed charts", CHART_SIZE, SIZE_LABELS)
    return metric, on_validation


def comparison_on(split: Split) -> Comparison:
    """The comparison of a split's runs, under the chosen options."""
    with st.spinner("Scoring the baselines…"):
        comparison = compare(state.workspace(), split)
    comparison = comparison.best_by_validation() if _BEST_ONLY.value else comparison
    return comparison.on_common_targets() if _COMMON_TARGETS.value else comparison
