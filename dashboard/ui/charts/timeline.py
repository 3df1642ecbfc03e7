"""The timeline of a case's numbered check-ins by day, followed by the one to predict."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from poicore import Case
from poicore.data.case import ADDED
from poicore.figures.categories import icons_of
from poicore.figures.days import day_labels
from poicore.figures.palette import ADDED_VISIT, HISTORY, TRUTH, Mark
from ui import charts, window
from ui.maps import symbols

_UNKNOWN = Mark("#9AA5B1", "circle")
_LETTER_PIXELS = 5.9
_LINE_PIXELS = 14
_FEWEST_LETTERS = 10
_DATE_LETTERS = 11


def _days(times: Sequence[pd.Timestamp], slot: float) -> dict[str, Any]:
    """A band for each day, with as many dates as fit over slots of that many pixels."""
    starts = [n for n, time in enumerate(times) if not n or time.date() != times[n - 1].date()]
    days = list(zip(starts, [*starts[1:], len(times)], strict=True))
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "line_width": 0, "layer": "below"}
    shapes = [
        {**band, "x0": a - 0.5, "x1": b - 0.5, "fillcolor": f"rgba(140,155,175,{0.16 - 0.1 * (n % 2)})"}
        for n, (a, b) in enumerate(days)
    ]
    formats = day_labels([times[start].date() for start in starts])
    labels = next(each for each in formats if max(map(len, each)) <= max(slot / _LETTER_PIXELS, _DATE_LETTERS))
    above = {"y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False, "font_size": 11}
    notes: list[dict[str, Any]] = []
    for (start, end), label in zip(days, labels, strict=True):
        middle = (start + end - 1) / 2
        if not notes or (middle - notes[-1]["x"]) * slot > _DATE_LETTERS * _LETTER_PIXELS:
            notes.append({**above, "x": middle, "text": label})
    return {"shapes": shapes, "annotations": notes}


def _icons(case: Case, visits: pd.DataFrame) -> list[dict[str, Any]]:
    """The icon of each check-in's POI, as an image under its marker."""
    pois = [*visits["poi"], *filter(None, [case.truth])]
    icons = icons_of(case.dataset, pois)
    under = {"xref": "x", "yref": "y", "y": -0.7, "sizex": 1, "sizey": 0.9, "xanchor": "center", "yanchor": "top"}
    return [
        {**under, "x": at, "source": symbols.icon_url(icons[poi], charts.ink())}
        for at, poi in enumerate(pois)
        if poi in icons
    ]


def show(case: Case, visits: pd.DataFrame, labels: Mapping[str, str]) -> None:
    times = [*visits["local_time"], case.time]
    count = len(visits)
    added = (visits["step"] == ADDED).to_numpy()
    names = [*visits["place"], labels[case.truth] if case.truth else "Where next?"]
    tips = [f"{name}<br>{time:%a %d %b %Y %H:%M}" for name, time in zip(charts.literal(names), times, strict=True)]
    colours = np.where(added, ADDED_VISIT.colour, HISTORY.colour).tolist()
    past = go.Scatter(
        y=np.zeros(count),
        text=[
            f"+{number}" if is_added else str(number) for is_added, number in zip(added, visits["number"], strict=True)
        ],
        mode="lines+markers+text",
        marker=charts.marker(HISTORY, 24) | {"color": colours},
        textfont={"color": np.where(added, ADDED_VISIT.ink, HISTORY.ink).tolist(), "size": 11},
        line={"color": "#8E98A3", "width": 1.5},
        hovertext=tips,
        hoverinfo="text",
    )
    target = charts.points([count], [0], charts.marker(TRUTH if case.truth else _UNKNOWN, 22), tips=tips[-1:])
    slot = window.width() / (count + 1)
    letters = int(slot / _LETTER_PIXELS)
    # Names that have no room are still there under the pointer.
    under = [
        f"{time:%H:%M}\n{name if letters >= _FEWEST_LETTERS else ''}" for time, name in zip(times, names, strict=True)
    ]
    width = max(letters, _FEWEST_LETTERS)
    axis = {"range": [-0.5, count + 0.5], "showgrid": False, "zeroline": False, "tickangle": 0, "tickfont_size": 11}
    icons = _icons(case, visits)
    charts.show(
        [past, target],
        "timeline",
        95 + _LINE_PIXELS * charts.most_lines(under, width),
        xaxis=charts.ticks(under, width) | axis,
        yaxis={"visible": False, "range": [-1.75 if icons else -1, 0.9]},
        images=icons,
        **_days(times, slot),
    )
