"""STAN's attention: the weight of each past check-in, and its contribution to each candidate's score."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore.data.dataset import HOURS_IN_WEEK
from poicore.explain import findings
from poicore.figures.palette import MUTED, TRUTH, Mark
from poicore.models.explanations import FOLLOWS, AttentionExplanation
from ui import charts, window
from ui.inside import Inside, attention_layers, open_page, visit_weights
from ui.page import beside, heading, md, section

_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def _in_week(times: pd.Series | list[pd.Timestamp]) -> tuple[np.ndarray, np.ndarray]:
    """The hour of the day and the weekday."""
    times = pd.DatetimeIndex(times)
    return (times.hour + times.minute / 60).to_numpy(), times.day_of_week.to_numpy()


def _rhythm_shading(inside: Inside[AttentionExplanation]) -> list[go.Heatmap]:
    """Shading for what the rhythm adds to a check-in's weight at each hour of the week, given the target's time."""
    if (rhythm := inside.found.rhythm) is None:
        return []
    (hour,), (day,) = _in_week([inside.case.time])
    # The gap is rounded to whole hours, so the bands are centred on the next check-in's minute.
    hours = np.arange(-1, 25) + hour % 1
    gaps = np.round(24 * (day - np.arange(7)[:, None]) + hour - hours).astype(int)
    tint = [[0, "rgba(58,143,203,0)"], [1, "rgba(58,143,203,.38)"]]
    style = {"colorscale": tint, "zmin": float(np.median(rhythm)), "zmax": float(rhythm.max()), "showscale": False}
    return [go.Heatmap(z=rhythm[gaps % HOURS_IN_WEEK], x=hours, hoverinfo="skip", ygap=2, **style)]


def _calendar(inside: Inside[AttentionExplanation], lettered: dict[int, str]) -> None:
    found = inside.found
    x, day = _in_week(inside.visits["local_time"])
    # Within its day, a later check-in lies lower, so that a weekly habit does not hide under one dot.
    y = day + np.linspace(-0.26, 0.26, len(x))
    size = 5 + 24 * np.sqrt(found.visit_weights / found.visit_weights.max())
    names = charts.literal(inside.visit_names)
    tips = np.array(
        [f"{name}<br>{weight:.1%} of the weight" for name, weight in zip(names, found.visit_weights, strict=True)]
    )
    traces = _rhythm_shading(inside)
    for name, (own, colour) in visit_weights.groups(inside).items():
        marker = {
            "size": size[own],
            "color": colour,
            "opacity": 0.8,
            "line": {"color": charts.background(), "width": 1},
        }
        traces.append(charts.points(x[own], y[own], marker, name, tips[own]))
    ring = {"symbol": "circle-open", "size": 13, "color": charts.ink(), "line_width": 1.6}
    like = [
        at - 1
        for at in lettered
        if at and FOLLOWS in found.weight_terms and findings.largest_term(found, at) == FOLLOWS
    ]
    marked = {
        "Similar context": (x[like], y[like], ring),
        "Last check-in": (x[-1:], y[-1:], ring | {"symbol": "circle-open-dot", "size": 19, "line_width": 2.5}),
        "Next check-in": (
            *_in_week([inside.case.time]),
            charts.marker(TRUTH if inside.case.truth else Mark(MUTED, "star"), 17),
        ),
    }
    for name, (hours, days, marker) in marked.items():
        traces.append(charts.points(hours, days, marker, name, cliponaxis=False))
    arrow = {"axref": "x", "ayref": "y", "text": "", "arrowhead": 2, "arrowcolor": charts.ink(), "startstandoff": 7}
    notes = [
        {"ax": x[at], "ay": y[at], "x": x[at + 1], "y": y[at + 1], "standoff": size[at + 1] / 2, **arrow}
        for at in like
        if day[at] == day[at + 1] and x[at + 1] - x[at] > 1.2
    ]
    label = {
        "arrowwidth": 1,
        "arrowcolor": charts.ink(),
        "arrowhead": 0,
        "bgcolor": charts.background(),
        "font_size": 14,
    }
    for (at, letter), rise in zip(lettered.items(), (-16, 16, 0), strict=False):
        reach = (size[at] / 2 + 20) * (-1 if x[at] > 21.5 else 1)
        notes.append({"x": x[at], "y": y[at], "text": f"<b>{letter}</b>", "ax": reach, "ay": rise, **label})
    hours_axis = charts.ticks([f"{hour:02}:00" for hour in range(0, 25, 3)], at=range(0, 25, 3))
    rule = {"type": "line", "x0": 0, "x1": 24, "line": {"color": "rgba(140,155,175,.3)", "width": 1}}
    charts.show(
        traces,
        "calendar",
        345,
        showlegend=True,
        legend={"font_size": 12, "itemsizing": "constant", "traceorder": "normal", "y": 1},
        annotations=notes,
        xaxis={**hours_axis, "range": [0, 24], "showgrid": True, "zeroline": False},
        yaxis={**charts.ticks(_DAYS), "range": [6.5, -0.5], "zeroline": False, "showgrid": False},
        shapes=[{**rule, "y0": edge, "y1": edge} for edge in np.arange(6) + 0.5],
    )


def _list_lettered(inside: Inside[AttentionExplanation], lettered: dict[int, str]) -> None:
    found = inside.found
    visits = inside.visits
    lines = []
    for at, letter in lettered.items():
        place = visits["place"].iat[at]
        time = visits["local_time"].iat[at]
        came = f"{visits['place'].iat[at - 1]} → " if at and FOLLOWS in found.weight_terms else ""
        lines.append(
            f"**{letter}** &nbsp;{found.visit_weights[at]:.0%} · " + md(f"{time:%a %d %b %H:%M} · {came}{place}")
        )
    st.markdown("  \n".join(lines))
    shading = " The learned weekly rhythm gives more weight to the blue hours." if found.rhythm is not None else ""
    st.caption(f"Each dot is a past check-in, sized by its weight.{shading}")


def _rhythm(rhythm: np.ndarray) -> None:
    hours = np.arange(HOURS_IN_WEEK + 1)
    times = np.exp(rhythm - np.median(rhythm))[hours % HOURS_IN_WEEK]
    hover = "%{x} h: %{y:.1f} times<extra></extra>"
    trace = charts.line(hours, times, charts.ACCENT, fill="tozeroy", hovertemplate=hover)
    days = charts.ticks([*range(8)], at=range(0, HOURS_IN_WEEK + 1, 24))
    axis = {**days, "title": "Days before the next check-in, modulo one week", "showgrid": True}
    charts.show(trace, "rhythm", 400, xaxis=axis, yaxis_title="Weight relative to the median")
    st.caption("A peak at a whole number of days is the same hour on another day. At 0 and 7, the weekday matches too.")


def main() -> None:
    heading(
        "STAN's attention",
        "Why this prediction? Each past check-in contributes to every POI's score, with its own weight.",
    )
    if not (inside := open_page(AttentionExplanation)):
        return
    lettered = dict(zip(findings.top_visits(inside.found), "ABC", strict=False))
    with inside.picture, st.container(gap="xsmall"):
        _calendar(inside, lettered)
        _list_lettered(inside, lettered)
    section("Contribution of each past check-in")
    attention_layers.show_contributions(inside, lettered)
    columns = [st.container()] if inside.found.rhythm is None else beside(54, 46)
    with columns[0]:
        section("Where were those check-ins?")
        size_px = window.map_size(1.0 if inside.found.rhythm is None else 0.54, 400)
        follows = FOLLOWS in inside.found.weight_terms
        visit_weights.show_map(
            inside, inside.found.visit_weights, "Weight of the check-ins there", size_px, lettered, follows
        )
    if inside.found.rhythm is not None:
        with columns[1]:
            section("The learned weekly rhythm")
            _rhythm(inside.found.rhythm)
    section("Which check-ins does each check-in attend to?")
    attention_layers.show_self_attention(inside)
    with st.expander("What did the model learn about time and distance?"):
        attention_layers.show_intervals(inside)


if __name__ == "__main__":
    main()
