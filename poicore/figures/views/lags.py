"""AutoMTN's panels: two aligned subsequences, and the correlation and weight of each lag."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from poicore.explain import findings
from poicore.explain.contributions import amount
from poicore.explain.findings import LagMatch
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, round_ticks
from poicore.figures.palette import MUTED, TRUTH
from poicore.figures.panel import Body, Panel, Plotted
from poicore.figures.views.score_bars import score_bars, source_poi
from poicore.figures.views.view_panel import (
    BASELINE,
    LETTER,
    Explained,
    PrintedView,
    fitted,
    message,
    put_badges,
    stretching,
    tint,
)
from poicore.models.explanations import LagExplanation

Lags = Explained[LagExplanation]
_FEWEST_PAIRS, _MOST_PAIRS, _LISTED_LAGS = 2, 4, 3
_ROW, _HEADER, _BETWEEN = 18.6, 10.0, 38.0
_PLAIN = "#F1F3F5"


def _match(explained: Lags) -> LagMatch | None:
    return findings.top_match(explained.found, explained.visits, **explained.choices)


def _cited(explained: Lags) -> list[int]:
    """The check-in that the lag selects."""
    return [len(explained.visits) - match.lag] if (match := _match(explained)) else []


def _named(explained: Lags) -> list[str]:
    positions = []
    if match := _match(explained):
        selected = -explained.found.channels[match.channel].lags[:_LISTED_LAGS]
        positions = [*match.later[-_MOST_PAIRS:], *match.earlier[-_MOST_PAIRS:], *selected]
    return [source_poi(explained), *explained.visits["poi"].take(positions)]


def _subsequences(explained: Lags, figure: PrintFigure, box: Box, match: LagMatch, pairs: int) -> None:
    scene, visits, colour = explained.scene, explained.visits, explained.shown.mark.colour
    sheet = figure.sheet_in(box)
    width = (box.width - _BETWEEN) / 2
    middle, right = box.width / 2, width + _BETWEEN

    def cell(x: float, y: float, badges: list[pins.Badge], name: str, when: str, **style: Any) -> None:
        sheet.add_artist(Rectangle((x + 0.4, y), width - 0.8, _ROW - 1.2, clip_on=False, **{"lw": 0, **style}))
        start = put_badges(sheet, badges[:1], x + 2, y + _ROW / 2 - 0.6)
        sheet.text(start, y + TYPE + 0.3, fitted(figure, name, x + width - start - 2))
        sheet.text(start, y + TYPE + 8.2, when, color=SOFT_INK)

    def visit(x: float, y: float, at: int, badges: list[pins.Badge], **style: Any) -> None:
        poi, time = visits[["poi", "local_time"]].iloc[at]
        cell(x, y, [*badges, *explained.number_badges(at)], scene.labels[poi], scene.when(time), **style)

    correlation = f"{match.parts.sum():z.2f}".replace("-", "−")
    sheet.text(0, TYPE, "Latest check-ins", color=SOFT_INK)
    sheet.text(middle, TYPE, match.noun[0].upper() + match.noun[1:], ha="center", color=SOFT_INK)
    sheet.text(box.width, TYPE, f"Lag {match.lag}, correlation {correlation}", ha="right", color=SOFT_INK)
    y = _HEADER
    for later, earlier, same in list(zip(match.later, match.earlier, match.same, strict=True))[-pairs:]:
        for x, at in ((0, later), (right, earlier)):
            visit(x, y, at, [], fc=tint(colour, 0.22) if same else _PLAIN)
        style: dict[str, Any] = {"weight": "bold"} if same else {"color": SOFT_INK}
        sheet.text(middle, y + _ROW / 2 + BASELINE - 0.6, "same" if same else "differs", ha="center", **style)
        y += _ROW
    truth, now = scene.case.truth, scene.when(scene.case.time)
    name = scene.labels[truth] if truth else "Where next?"
    cell(0, y, [pins.Badge(TRUTH)] if truth else [], name, now, fc=tint(TRUTH.colour, 0.13))
    ((at, letter),) = explained.letters.items()
    visit(right, y, at, [pins.Badge(LETTER, letter)], fc="white", ec=colour, lw=1)
    sheet.text(middle, y + TYPE + 0.3, "proposes", ha="center")
    _arrow(sheet, right - 3, width + 3, y + 12)


def _arrow(sheet: Axes, start: float, end: float, y: float) -> None:
    sheet.plot([start, end + 2], [y, y], color=INK, lw=0.8)
    sheet.fill([end, end + 5, end + 5], [y, y - 2.2, y + 2.2], color=INK, lw=0)


def _lead(explained: Lags, figure: PrintFigure, width: float) -> Body:
    shares = explained.found.shares[0]
    remark = "".join(f"; {letter}: {amount(shares[at], shares)}" for at, letter in explained.letters.items())
    bars = score_bars(explained, figure, width, min(2, explained.scene.recipe.k), remark)
    match = _match(explained)
    above = message(figure, width, "No lag was selected for this case.")
    if match:
        least, best = (_HEADER + _ROW * (1 + min(pairs, len(match.later))) for pairs in (_FEWEST_PAIRS, _MOST_PAIRS))

        def draw_pairs(box: Box) -> Plotted:
            _subsequences(explained, figure, box, match, int((box.height - _HEADER + 0.01) // _ROW) - 1)
            return {"channel": match.channel, "lag": match.lag, "same": match.same}

        above = Body(least, best, draw_pairs)

    def draw(box: Box) -> Plotted:
        rows = (min(above.best, box.height - bars.least - 2) - above.least + 0.01) // _ROW
        top, bottom = box.above(above.least + _ROW * rows, 2)
        return above.draw(top) | bars.draw(bottom)

    is_best = match and match.lag == findings.top_lag(explained.found, match.channel)
    rule = "of the weighted lags, this one adds most" if is_best else ""
    return Body(above.least + 2 + bars.least, above.best + 2 + bars.least, draw, rule)


def _correlations(explained: Lags, figure: PrintFigure, box: Box) -> Plotted:
    match = _match(explained)
    assert match
    choice, colour = explained.found.channels[match.channel], explained.shown.mark.colour
    listed = list(dict.fromkeys([match.lag, *choice.lags.tolist()]))[:_LISTED_LAGS]
    charts, under = box.above(box.height - LINE * len(listed) - 1)
    charts = charts.inset(left=33, right=3, top=4, bottom=2 * LINE + 3)
    upper, lower = map(figure.plot_in, charts.above(0.58 * charts.height - 3, 7))
    values = choice.correlation / max(choice.perfect, 1e-12)
    lags = np.arange(1, len(values) + 1)
    thickness = min(5.0, 0.7 * charts.width / (len(lags) + 1))
    upper.vlines(lags, 0, values, color=np.where(np.isin(lags, choice.lags), colour, MUTED), lw=thickness)
    lower.vlines(choice.lags, 0, choice.weights, color=colour, lw=thickness)
    ends = min(0.0, np.floor(10 * values.min()) / 10), max(0.0, np.ceil(10 * values.max()) / 10)
    ends = ends if ends[0] < ends[1] else (0.0, 0.1)
    upper.set_yticks(ends, [f"{end:zg}".replace("-", "−") for end in ends])
    upper.set(ylim=ends, xticks=[])
    upper.spines["bottom"].set_position("zero")
    most = np.ceil(20 * choice.weights.max()) / 20
    lower.set_yticks([0, most], ["0", f"{most:.0%}"])
    lower.set(ylim=(0, most), xlabel=f"Lag, in the {findings.channel_name(explained.found, match.channel)} channel")
    lower.xaxis.set_major_locator(round_ticks(6, integer=True, prune="both"))
    sheet = figure.sheet_in(box)
    for axes, title, share in ((upper, "Correl.", 0.28), (lower, "Weight", 0.81)):
        axes.set_xlim(0, len(lags) + 1)
        axes.axvspan(match.lag - 0.9, match.lag + 0.9, color=tint(colour, 0.2), lw=0, zorder=0)
        sheet.text(1, 4 + share * charts.height, title, rotation=90, va="center", color=SOFT_INK)
    sheet = figure.sheet_in(under)
    for line, lag in enumerate(listed):
        start = f"Lag {lag}{'' if line else ' (shaded)'}, weight {choice.weights[choice.lags == lag][0]:.0%}, selects "
        name = explained.scene.labels[explained.visits["poi"].iat[-lag]]
        sheet.text(0, TYPE + LINE * line, start + fitted(figure, name, box.width - figure.width_of(start) - 3))
    return vars(choice)


def _details(explained: Lags) -> list[Panel]:
    caption = "The correlation at each lag (1 is a perfect match), and the weights of the selected lags (coloured)"
    caption += "; the oldest check-ins wrap around to pair with the newest" if explained.found.wraps else ""
    measure = partial(stretching(_correlations, 96), explained)
    return [Panel("lags", "correlation by lag", caption, measure)] if _match(explained) else []


VIEW = PrintedView(_lead, _details, _cited, _named)
