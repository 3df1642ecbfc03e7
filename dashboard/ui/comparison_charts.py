"""Where the differences between a comparison's rows lie."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import Comparison, text
from poicore.evaluation import slices, statistics
from poicore.evaluation.rows import Row, has_seeds
from poicore.figures.palette import marks_for
from poicore.figures.sizes import SIZES
from poicore.metrics import TITLES, metric_text
from poicore.report import plotted, publication
from poicore.report.lines import lines_of
from ui import charts, maps, state, widgets, window
from ui.map_view import MapView
from ui.page import controls, md, table

if TYPE_CHECKING:
    from poicore.figures.sensitivity import Tried


def _marks(rows: list[Row]) -> list[Any]:
    return marks_for([row.record.model for row in rows])


def _row_names(comparison: Comparison) -> dict[str, str]:
    """Labels, the best test MRR first. They go by a run's id, since a label changes when a like run is added."""
    return {
        row.runs[0].id: publication.marked_label(row)
        for row in sorted(comparison.rows, key=lambda row: -row.metrics["mrr"])
    }


def _print_download(
    comparison: Comparison, name: str, kind: str, metric: str, rows: Sequence[Row] = (), by: str | None = None
) -> None:
    size = state.view().chart_size

    def made() -> bytes:
        from poicore.figures.comparison_chart import draw

        return draw(comparison, kind, metric, size, [row.label for row in rows], by).as_bytes("pdf")

    _offer_pdf(comparison, name, made)


def _offer_pdf(comparison: Comparison, name: str, made: Callable[[], bytes]) -> None:
    size = state.view().chart_size
    st.download_button(
        f"PDF, {SIZES[size].title}",
        made,
        f"{publication.own_name([comparison], name, size)}.pdf",
        "application/pdf",
        icon=":material/print:",
        on_click="ignore",
        key=f"print-{name}",
        size="small",
    )


def _show_series(series: plotted.Series) -> None:
    """A line for each row over a numeric index, or else bars in groups."""
    values, marks, xlabel = series.values, marks_for(series.models), series.xlabel
    is_scale = pd.api.types.is_float_dtype(values.index)
    traces = []
    for (label, own), mark in zip(values.items(), marks, strict=True):
        shared = {"y": own, "name": charts.literal([label], 50)[0]}
        line = {
            "mode": "lines+markers",
            "line_color": mark.colour,
            "marker": charts.marker(mark, 7) | {"maxdisplayed": 8},
        }
        traces.append(
            go.Scatter(x=values.index, **shared, **line) if is_scale else go.Bar(marker_color=mark.colour, **shared)
        )
    axis: dict[str, Any] = (
        {"type": "log", "dtick": 1, "tickformat": ",~g"}
        if is_scale
        else charts.ticks(values.index.tolist(), max(10, window.width() // (7 * len(values))))
    )
    height = 340 + 8 * len(marks)
    charts.show(traces, xlabel, height, showlegend=True, xaxis=axis | {"title": xlabel}, yaxis_title=series.ylabel)


def show_intervals(comparison: Comparison, metric: str) -> None:
    left, right = st.columns(2, gap="large")
    labels = [publication.marked_label(row, metric) for row in comparison.rows]
    sources = statistics.sources(comparison.has_seeds)
    with left:
        traces = []
        for line, (row, mark) in enumerate(zip(comparison.rows, _marks(comparison.rows), strict=True)):
            (low, high), value = comparison.intervals[row.label][metric], row.metrics[metric]
            bar = {"array": [high - value], "arrayminus": [value - low], "color": charts.ink(), "thickness": 1.2}
            traces.append(
                go.Scatter(
                    x=[value], y=[line], mode="markers", marker=charts.marker(mark, 11), error_x=bar, hoverinfo="x"
                )
            )
        axis = {
            **charts.ticks(labels, 34),
            "autorange": "reversed",
            "zeroline": False,
        }
        charts.show(
            traces,
            "intervals",
            90 + (13 + 15 * charts.most_lines(labels, 34)) * len(labels),
            yaxis=axis,
            xaxis={
                "title": f"{publication.axis_title(comparison.rows, metric)}, 95% interval over {sources}",
                "zeroline": False,
            },
        )
        _print_download(comparison, f"{metric} intervals", "intervals", metric)
    with right:
        names = _row_names(comparison)
        with controls("pair"):
            first = widgets.one_of(st.selectbox, "Is this model", "first_row", names, format_func=names.get)
            is_given = comparison.row(first).record.uses_target_time
            others = [each for each in names if each != first]
            usual = min(
                others, key=lambda each: comparison.row(each).record.uses_target_time != is_given, default=first
            )
            second = widgets.one_of(
                st.selectbox, "better than this one?", "second_row", names, usual, format_func=names.get
            )
        state.settle(first_row=state.view().first_row or first, second_row=state.view().second_row or second)
        test = comparison.paired_test(first, second)
        spans = [f"{low:+.4f} to {high:+.4f}" for low, high in zip(test["low"], test["high"], strict=True)]
        p = [f"{value:.3f}" if value >= 0.001 else "< 0.001" for value in test["p"]]
        table(
            pd.DataFrame(
                {
                    "Metric": test.index.map(TITLES),
                    "Lead": test["difference"].map("{:+.4f}".format),
                    "95% interval": spans,
                    "p": p,
                }
            )
        )
        rows = [comparison.row(first), comparison.row(second)]
        st.caption(
            f"A paired test over {statistics.sources(has_seeds(rows))}, on "
            f"{text.counted(comparison.scored_for(rows).test_targets, 'test target')}, not corrected for testing many "
            "pairs. Lower bounds are left out."
            + " Only one of these two is given the time of the next check-in."
            * (rows[0].record.uses_target_time != rows[1].record.uses_target_time)
        )


def _some_rows(comparison: Comparison) -> list[Row]:
    names = {row.runs[0].id: row.label for row in comparison.rows}
    chosen = widgets.some_of(
        st.multiselect, "Models", "rows", names, list(names), format_func=names.get, wrap=True, placeholder="All"
    )
    return list(map(comparison.row, chosen or names))


def show_slices(comparison: Comparison, metric: str) -> None:
    with controls("slices"):
        by = widgets.one_of(
            st.selectbox, "Slice by", "slice_by", slices.slices_of(comparison.split).values(), width=200
        )
        rows = _some_rows(comparison)
    _show_series(plotted.by_slice(comparison.split, rows, by, metric))
    _print_download(comparison, f"{metric} by {by}", "slices", metric, rows, by)
    st.caption("Each group gives its number of test targets. Differences in a small group may be chance.")


def show_map(comparison: Comparison, metric: str) -> None:
    names = _row_names(comparison)
    with controls("map"):
        first = comparison.row(widgets.one_of(st.selectbox, "Model", "map_row", names, format_func=names.get))
        less = widgets.one_or_none("Compared with", "map_less", list(names), format_func=names.get)
    second = comparison.row(less) if less else None
    found = slices.CellMap.of(comparison.split, first, metric, second)
    cells, scale = found.cells, charts.scale("signed" if second else "blue")
    fills = np.array(maps.shades(found.shades, scale))
    fills[:, 3] = np.where(found.solid, 200, 60)
    tips = [
        (f"{value:+.3f}" if second else metric_text(value, metric in first.lower_bounds, 3))
        + f" over {text.counted(count, 'target')}"
        for value, count in zip(cells["value"], cells["targets"], strict=True)
    ]
    words = f"{publication.axis_title([first], metric)}, from {' to '.join(found.ends)}"
    view = MapView.of_cells(cells["cell"].tolist(), cells["targets"], window.room(1, 500))
    layers = [maps.hexagons(cells["cell"], fills, tips)]
    maps.show(comparison.split.dataset, view, layers, [(scale, words)], name="accuracy", faint_pois=False)
    st.caption(f"Test targets by the H3 cell of the true place. {found.faint_note}")
    name = f"{metric} map {first.label}{f' minus {second.label}' if second else ''}"
    _print_download(comparison, name, "map", metric, [first, second] if second else [first])


def show_misses(comparison: Comparison, metric: str) -> None:
    _show_series(plotted.near_misses(rows := _some_rows(comparison)))
    _print_download(comparison, "near misses", "near-misses", metric, rows)
    st.caption("A higher line means that first guesses land nearer to the true place, even when they are wrong.")


def _show_trials(name: str, comparison: Comparison, tried: "Tried") -> None:
    """The printed chart itself."""
    from poicore.figures.canvas import pdf_picture
    from poicore.figures.sensitivity import sensitivity_caption, sensitivity_chart

    st.image(pdf_picture(sensitivity_chart(name, tried, "acm-page").as_bytes("pdf"), 220), width="stretch")
    size = state.view().chart_size
    _offer_pdf(comparison, f"{name} sensitivity", lambda: sensitivity_chart(name, tried, size).as_bytes("pdf"))
    st.caption(md(sensitivity_caption(name, tried)))


def show_settings(comparison: Comparison, metric: str) -> None:
    from poicore.figures.sensitivity import tried_settings

    tried = {
        f"{name}: all that was tried": (name, own)
        for name, own in tried_settings([comparison], lines_of([comparison])).items()
    }
    varied = slices.varied_settings(comparison.all_rows)
    pairs = {": ".join(pair): pair for pair in varied}
    if not (tried or pairs):
        st.info("No model has been tried with several settings. On Train, tune one, or queue a grid under Settings.")
        return
    chosen = widgets.one_of(st.selectbox, "Setting", "setting", [*tried, *pairs], width=320)
    if chosen in tried:
        return _show_trials(tried[chosen][0], comparison, tried[chosen][1])
    model, setting = pairs[chosen]
    comparison = replace(comparison, rows=varied[model, setting]).scored_for(varied[model, setting])
    rows = comparison.rows
    series = plotted.by_setting(rows, setting, metric)
    values, marks = series.values, marks_for(series.models)
    traces = [
        go.Scatter(y=values[part], name=part, mode="lines+markers", line_color=mark.colour, marker=charts.marker(mark))
        for part, mark in zip(values, marks, strict=True)
    ]
    charts.show(
        traces,
        "setting",
        340,
        showlegend=True,
        xaxis={**charts.ticks(values.index.tolist()), "title": setting},
        yaxis_title=TITLES[metric],
    )
    _print_download(comparison, f"{model} {metric} by {setting}", "setting", metric, rows, setting)
    st.caption(
        "Rows that differ in this setting alone. Choose by the validation line: the test line must choose nothing."
    )


def show_measures(comparison: Comparison, metric: str) -> None:
    lines = [
        {"Model": publication.marked_label(row), "Measure": name, "Value": f"{value:.4f}"}
        for row in comparison.rows
        for name, value in row.measures.items()
    ]
    table(pd.DataFrame(lines, columns=["Model", "Measure", "Value"]), width=640)
    st.caption(
        "What each paper also reports. DisenPOI's AUC sets the truth against one never-visited POI, "
        "which is far easier than ranking all."
    )
