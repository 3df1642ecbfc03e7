"""The charts on Compare, which show where the rows of a comparison differ."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Comparison, text
from poicore.evaluation import slices, statistics
from poicore.evaluation.cell_map import CellMap
from poicore.evaluation.rows import Row, has_seeds, varied_settings
from poicore.figures.palette import marks_for
from poicore.figures.sizes import SIZES, Size
from poicore.metrics import TITLES, metric_text
from poicore.report.labels import axis_title, file_stem_of, marked_label
from poicore.report.lines import lines_of
from poicore.report.series import ChartSeries, near_miss_series, series_by_setting, series_by_slice
from ui import charts, maps, window
from ui.choice import Choice, Names
from ui.controls import widgets
from ui.controls.comparison_form import CHART_SIZE
from ui.maps.viewport import Viewport
from ui.page import control_row, download, md, table
from ui.selection import DATASET

if TYPE_CHECKING:
    from poicore.figures.sensitivity import BudgetsByDataset

# A row is identified by one of its runs' ids, since its label changes when a similar run is added.
_FIRST_ROW = Choice("first_row", str, owner=DATASET)
_SECOND_ROW = Choice("second_row", str, owner=DATASET)
_ROWS = Choice("rows", Names, owner=DATASET)
_MAP_ROW = Choice("map_row", str, owner=DATASET)
_MAP_SUBTRACTED = Choice("map_less", str, owner=DATASET)
_SLICE = Choice("slice_by", str)
_HYPERPARAMETER = Choice("setting", str)


def _row_names(comparison: Comparison) -> dict[str, str]:
    """The rows' labels by run id, with the best test MRR first."""
    rows = sorted(comparison.rows, key=lambda row: -row.metrics["mrr"])
    return {row.runs[0].id: marked_label(row) for row in rows}


def _print_download(
    comparison: Comparison, name: str, kind: str, metric: str, rows: Sequence[Row] = (), by: str | None = None
) -> None:
    def made(size: Size) -> bytes:
        from poicore.figures.comparison_chart import draw

        return draw(comparison, kind, metric, size, [row.label for row in rows], by).as_bytes("pdf")

    _offer_pdf(comparison, name, made)


def _offer_pdf(comparison: Comparison, name: str, made: Callable[[Size], bytes]) -> None:
    size = CHART_SIZE.value
    file = f"{file_stem_of([comparison], name, size)}.pdf"
    style = {"icon": ":material/print:", "size": "small"}
    download(f"PDF, {SIZES[size].title}", partial(made, size), file, key=f"print-{name}", **style)


def _show_series(series: ChartSeries) -> None:
    """Draw a line for each row over a numeric index, or else grouped bars."""
    index = series.values.index
    is_numeric = pd.api.types.is_float_dtype(index)
    traces = []
    for (label, values), mark in zip(series.values.items(), marks_for(series.models), strict=True):
        name = charts.literal([label], 50)[0]
        if is_numeric:
            marker = charts.marker(mark, 7) | {"maxdisplayed": 8}
            traces.append(charts.line(index, values, mark.colour, name=name, mode="lines+markers", marker=marker))
        else:
            traces.append(go.Bar(y=values, name=name, marker_color=mark.colour))
    groups = charts.ticks(index.tolist(), max(10, window.width() // (7 * len(index)))) | {"title": series.xlabel}
    axis = charts.log_axis(series.xlabel) if is_numeric else groups
    charts.show(traces, series.xlabel, 340 + 8 * len(traces), showlegend=True, xaxis=axis, yaxis_title=series.ylabel)


def _interval_chart(comparison: Comparison, metric: str) -> None:
    rows = comparison.rows
    traces = []
    for line, (row, mark) in enumerate(zip(rows, marks_for([row.record.model for row in rows]), strict=True)):
        low, high = comparison.intervals[row.label][metric]
        value = row.metrics[metric]
        bar = {"array": [high - value], "arrayminus": [value - low], "color": charts.ink(), "thickness": 1.2}
        traces.append(charts.points([value], [line], charts.marker(mark, 11), error_x=bar, hoverinfo="x"))
    labels = [marked_label(row, metric) for row in rows]
    title = f"{axis_title(rows, metric)}, 95% interval over {statistics.sources(comparison.has_seeds)}"
    height = 90 + (13 + 15 * charts.most_lines(labels, 34)) * len(labels)
    yaxis = {**charts.ticks(labels, 34), "autorange": "reversed", "zeroline": False}
    charts.show(traces, "intervals", height, yaxis=yaxis, xaxis={"title": title, "zeroline": False})
    _print_download(comparison, f"{metric} intervals", "intervals", metric)


def _paired_test(comparison: Comparison) -> None:
    names = _row_names(comparison)
    is_given_time = {run: comparison.row(run).record.uses_target_time for run in names}
    with control_row("pair"):
        first = widgets.one_of("Is this model", _FIRST_ROW, names)
        others = [run for run in names if run != first]
        usual = min(others, key=lambda run: is_given_time[run] != is_given_time[first], default=first)
        second = widgets.one_of("better than this one?", _SECOND_ROW, names, usual)
    _FIRST_ROW.settle(_FIRST_ROW.value or first)
    _SECOND_ROW.settle(_SECOND_ROW.value or second)
    test = comparison.paired_test(first, second)
    titles = {"difference": "Difference", "low": "95% low", "high": "95% high", "p": "p"}
    shown = test[list(titles)].rename(index=TITLES, columns=titles).reset_index(names="Metric")
    signed = dict.fromkeys(titles.values(), "{:+.4f}")
    table(shown.style.format(signed | {"p": lambda p: f"{p:.3f}" if p >= 0.001 else "< 0.001"}))
    rows = [comparison.row(first), comparison.row(second)]
    caption = (
        f"A paired test over {statistics.sources(has_seeds(rows))}, on "
        f"{text.counted(comparison.scored_for(rows).test_targets, 'test target')}, not corrected for multiple "
        "comparisons. Metrics that are only lower bounds are left out."
    )
    if is_given_time[first] != is_given_time[second]:
        caption += " Only one of these two is given the time of the next check-in."
    st.caption(caption)


def show_intervals(comparison: Comparison, metric: str) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        _interval_chart(comparison, metric)
    with right:
        _paired_test(comparison)


def _some_rows(comparison: Comparison) -> list[Row]:
    names = {row.runs[0].id: row.label for row in comparison.rows}
    chosen = widgets.some_of("Models", _ROWS, names, list(names), wrap=True, placeholder="All")
    return list(map(comparison.row, chosen or names))


def show_slices(comparison: Comparison, metric: str) -> None:
    with control_row("slices"):
        by = widgets.one_of("Slice by", _SLICE, slices.slices_of(comparison.split).values(), width=200)
        rows = _some_rows(comparison)
    _show_series(series_by_slice(comparison.split, rows, by, metric))
    _print_download(comparison, f"{metric} by {by}", "slices", metric, rows, by)
    st.caption("Each group gives its number of test targets. Differences in a small group may be chance.")


def show_map(comparison: Comparison, metric: str) -> None:
    names = _row_names(comparison)
    with control_row("map"):
        first = comparison.row(widgets.one_of("Model", _MAP_ROW, names))
        less = widgets.one_or_none("Compared with", _MAP_SUBTRACTED, names)
    second = comparison.row(less) if less else None
    found = CellMap.of(comparison.split, first, metric, second)
    cells = found.cells
    scale = charts.colour_scale("signed" if second else "blue")
    tips = [
        (f"{value:+.3f}" if second else metric_text(value, metric in first.lower_bounds, 3))
        + f" over {text.counted(count, 'target')}"
        for value, count in zip(cells["value"], cells["targets"], strict=True)
    ]
    words = f"{axis_title([first], metric)}, from {' to '.join(found.ends)}"
    view = Viewport.of_cells(cells["cell"].tolist(), cells["targets"], window.map_size(1, 500))
    outlines = [view.positions(pd.DataFrame(outline, columns=["lat", "lon"])) for outline in found.outlines]
    fills = maps.shades(found.shades, scale, 215)
    layers = [maps.areas("cells", outlines, fills, maps.rgb("dots", 150), 0.7, tip=tips)]
    maps.show(comparison.split.dataset, view, layers, [(scale, words)], name="accuracy", faint_pois=False)
    st.caption(f"Test targets by the H3 cell of the ground truth. {found.note}")
    name = f"{metric} map {first.label}{f' minus {second.label}' if second else ''}"
    _print_download(comparison, name, "map", metric, [first, second] if second else [first])


def show_misses(comparison: Comparison, metric: str) -> None:
    _show_series(near_miss_series(rows := _some_rows(comparison)))
    _print_download(comparison, "near misses", "near-misses", metric, rows)
    st.caption("A higher line means that top-1 predictions are closer to the ground truth, even when they are wrong.")


def _show_trials(name: str, comparison: Comparison, tried: "BudgetsByDataset") -> None:
    """Show the sensitivity chart as it would be printed."""
    from poicore.figures.canvas import pdf_picture
    from poicore.figures.sensitivity import sensitivity_caption, sensitivity_chart

    st.image(pdf_picture(sensitivity_chart(name, tried, "acm-page").as_bytes("pdf"), 220), width="stretch")
    _offer_pdf(comparison, f"{name} sensitivity", lambda size: sensitivity_chart(name, tried, size).as_bytes("pdf"))
    st.caption(md(sensitivity_caption(name, tried)))


def show_settings(comparison: Comparison, metric: str) -> None:
    from poicore.figures.sensitivity import tried_settings

    tried = {
        f"{name}: all that was tried": (name, own)
        for name, own in tried_settings([comparison], lines_of([comparison])).items()
    }
    varied = varied_settings(comparison.all_rows)
    pairs = {": ".join(pair): pair for pair in varied}
    if not (tried or pairs):
        st.info("No model has been tried with several hyperparameters. On Train, tune a model or queue a grid.")
        return
    labels = {key: f"{name}: all trials" for key, (name, _) in tried.items()} | {key: key for key in pairs}
    chosen = widgets.one_of("Hyperparameter", _HYPERPARAMETER, labels, width=320)
    if chosen in tried:
        return _show_trials(tried[chosen][0], comparison, tried[chosen][1])
    model, setting = pairs[chosen]
    comparison = replace(comparison, rows=varied[model, setting]).scored_for(varied[model, setting])
    rows = comparison.rows
    series = series_by_setting(rows, setting, metric)
    traces = [
        charts.line(None, values, mark.colour, name=name, mode="lines+markers", marker=charts.marker(mark))
        for (name, values), mark in zip(series.values.items(), marks_for(series.models), strict=True)
    ]
    axis = {**charts.ticks(series.values.index.tolist()), "title": setting}
    charts.show(traces, "setting", 340, showlegend=True, xaxis=axis, yaxis_title=TITLES[metric])
    _print_download(comparison, f"{model} {metric} by {setting}", "setting", metric, rows, setting)
    st.caption("These rows differ only in this hyperparameter. Choose its value by validation, never by the test line.")


def show_measures(comparison: Comparison, metric: str) -> None:
    lines = [
        {"Model": marked_label(row), "Metric": name, "Value": value}
        for row in comparison.rows
        for name, value in row.measures.items()
    ]
    table(pd.DataFrame(lines, columns=["Model", "Metric", "Value"]).style.format(precision=4), width=640)
    st.caption(
        "The additional metrics that each paper reports. DisenPOI's AUC compares the ground truth with one POI that "
        "the user never visited, which is far easier than ranking all POIs."
    )
