"""Each kind of explanation as a panel. A drawer gives back the numbers that it plotted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.patches import Polygon, Rectangle
from matplotlib.ticker import MaxNLocator

from poicore import geo
from poicore.evaluation import embedding
from poicore.figures import pins
from poicore.figures.backdrop import Frame, draw_backdrop
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.map_panel import PAPER, draw_scale
from poicore.figures.palette import BRANCHES, MUTED, TRUTH
from poicore.figures.scene import Scene, Shown
from poicore.models import explanations as kinds

VIEW_HEIGHT = 118.0
# Colour follows the root of a value, so that small ones show beside a dominant one.
_GAMMA = 0.5
_CARRIED = 0.95
_HEAT = LinearSegmentedColormap.from_list("heat", ["#FFFBEF", "#F0B233", "#A85400", "#3B1A00"])
_CELLS = LinearSegmentedColormap.from_list("cells", ["#EAF5FC", "#56B4E9", "#0B4F7A"])


def _scale_strip(figure: PrintFigure, box: Box, colours: LinearSegmentedColormap, low: str, high: str) -> None:
    sheet, start = figure.sheet_in(box), figure.width_of(low) + 3
    length = min(60.0, box.width - start - figure.width_of(high) - 3)
    for share in np.arange(20) / 20:
        sheet.add_artist(
            Rectangle((start + share * length, 2), length / 20, 4.5, color=colours((share + 0.025) ** _GAMMA), lw=0.2)
        )
    sheet.text(0, TYPE, low, color=SOFT_INK)
    sheet.text(start + length + 3, TYPE, high, color=SOFT_INK)


def _heatmap(figure: PrintFigure, box: Box, values: np.ndarray, x: np.ndarray, title: str, xlabel: str) -> Axes:
    axes, low, high = figure.plot_in(box.inset(top=LINE + 2, bottom=32)), min(0.0, np.nanmin(values)), np.nanmax(values)
    axes.pcolormesh(
        x,
        np.arange(len(values) + 1) + 0.5,
        values,
        cmap=_HEAT,
        norm=PowerNorm(_GAMMA, low, high),
        edgecolors="face",
        lw=0.1,
    )
    axes.set(ylim=(len(values) + 0.5, 0.5), xlabel=xlabel)
    axes.set_title(title, pad=3)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=RULE)
    _scale_strip(figure, box.above(box.height - LINE)[1], _HEAT, f"{low:.2g}", f"{high:.2g}")
    return axes


def _visits_back(axes: Axes, count: int) -> None:
    ticks = [int(tick) for tick in MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]).tick_values(1, max(2, count))]
    axes.set_xticks([1, *(tick for tick in ticks if count / 8 < tick <= count * 0.97 and tick > 1)])
    axes.set_xlim(count + 0.5, 0.5)


def _attention(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    count, read = min(len(scene.visits), len(found.steps)), len(found.steps)
    recent = np.where(np.tri(count, dtype=bool), found.attention[-count:, -count:], np.nan)
    labels = [*map(str, scene.visits["number"].tail(count))]
    labels = ["" if count > 9 and number % 2 == 0 else label for number, label in enumerate(labels)]
    earlier = int(read > count)
    if earlier:
        recent = np.column_stack([found.attention[-count:, :-count].sum(axis=1), recent])
    left, right = box.inset(left=11).beside(box.height - 43 + 4 * earlier, 5)
    axes = _heatmap(figure, left, recent, np.arange(-earlier, count + 1) + 0.5, "Self-attention", "Visit drawn on")
    axes.set_xticks(range(1 - earlier, count + 1), ["…"] * earlier + labels)
    axes.set_yticks(range(1, count + 1), labels)
    # Old visits that carry almost nothing are left off, so that the rest have room.
    carried = np.abs(found.shares).sum(axis=0)[::-1].cumsum()
    read = max(count, min(read, int(np.searchsorted(carried, _CARRIED * carried[-1])) + 1))
    names = [
        f"{'★ ' * (poi == scene.case.truth)}{name}"
        for poi, name in zip(found.candidates, scene.names(found.candidates), strict=True)
    ]
    room = min(max(map(figure.width_of, names)), right.width * 0.45)
    axes = _heatmap(
        figure,
        right.inset(left=room + 4, right=3),
        found.shares[:, -read:],
        np.arange(read, -1, -1) + 0.5,
        "Part of the score",
        "Visits back",
    )
    axes.set_yticks(range(1, len(names) + 1), [figure.fitted(name, room) for name in names])
    _visits_back(axes, read)
    return {"attention": recent, "candidates": names, "shares": found.shares}


def _nothing_to_show(figure: PrintFigure, box: Box, why: str) -> dict[str, Any]:
    figure.sheet_in(box).text(box.width / 2, box.height / 2, why, ha="center", color=SOFT_INK)
    return {}


def _lags(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    channels = {name: choice for name, choice in list(found.channels.items())[:2] if len(choice.lags)}
    if not channels:
        return _nothing_to_show(figure, box, "No lag was chosen for this case.")
    height = (box.height - 20) / len(channels)
    for number, (name, choice) in enumerate(channels.items()):
        heading, plot = box.inset(top=number * height).above(height)[0].above(LINE + 3)
        name = name.replace("poi", "POI").replace("category", "H3 cell" if found.categories_are_cells else "category")
        chosen = ", ".join(f"{lag} ({weight:.0%})" for lag, weight in zip(choice.lags, choice.weights, strict=True))
        title = f"{name[0].upper()}{name[1:]}: lag{'s' * (len(choice.lags) > 1)} {chosen}"
        figure.sheet_in(heading).text(30, TYPE + 1, figure.fitted(title, box.width - 30))
        axes, lags = figure.plot_in(plot.inset(30, 0, 3, 2)), np.arange(1, len(choice.correlation) + 1)
        axes.vlines(
            lags,
            0,
            choice.correlation,
            color=np.where(np.isin(lags, choice.lags), INK, MUTED),
            lw=min(4.0, 0.55 * plot.width / len(lags)),
        )
        peaks = choice.correlation[choice.lags - 1]
        axes.plot(
            choice.lags,
            peaks,
            ls="",
            marker=pins.Badge(shown.mark).outline,
            ms=4.5,
            color=shown.mark.colour,
            mec=INK,
            mew=0.4,
            clip_on=False,
        )
        axes.set(xlim=(0, len(lags) + 1), ylabel="Correlation" if len(channels) == 1 else "Corr.")
        axes.margins(y=0.12)
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=bool(np.abs(peaks).max() > 2)))
        axes.yaxis.set_label_coords(-22 / (plot.width - 33), 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], prune="both"))
        axes.tick_params(labelbottom=number == len(channels) - 1)
    axes.set_xlabel("Lag: visits before the one predicted")
    return {name: vars(choice) for name, choice in channels.items()}


def _beam(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    levels = found.levels[:-1]
    if not levels:
        return _nothing_to_show(figure, box, "This run has no region tasks.")
    left, right = box.beside(box.width - 118, 7)
    finest, (where, strip) = levels[-1], left.above(left.height - LINE - 2, 2)
    weight = np.exp(finest.log_probability)
    focus = np.concatenate(
        [geo.geohash_outline(cell) for cell in (*finest.cells[:4], finest.winner, *filter(None, [finest.truth]))]
    )
    near = pins.in_frame(focus[:, 1], focus[:, 0]) | (np.arange(len(focus)) < 5)
    frame, sheet = Frame.fitting(where, focus[near, 1], focus[near, 0], margin=15), figure.sheet_in(where)
    credit = draw_backdrop(figure, sheet, frame, scene, dots=False)
    if credit and "map" not in scene.recipe.panels:
        credit = figure.fitted(credit.removesuffix(" contributors"), where.width - 4)
        sheet.text(where.width - 2, TYPE + 1, credit, ha="right", color=SOFT_INK, bbox=PAPER, zorder=4)

    def outline(cell: str, **style: Any) -> None:
        corners = geo.geohash_outline(cell)
        points = frame.points(corners[:, 1], corners[:, 0])
        if (points.max(axis=0) > 0).all() and (points.min(axis=0) < [where.width, where.height]).all():
            sheet.add_artist(Polygon(points, **style))

    shade = PowerNorm(_GAMMA, 0, weight.max())
    for cell, value, kept in zip(finest.cells, weight, finest.kept, strict=True):
        outline(
            cell,
            fc=_CELLS(shade(value)) if kept else "none",
            ec="white" if kept else MUTED,
            lw=0.3,
            alpha=0.85,
            zorder=2,
        )
    for level in levels[-2:]:
        outline(level.winner, fc="none", ec=INK, lw=1.0 if level is finest else 0.6, zorder=3)
    if scene.case.truth:
        truth = scene.places([scene.case.truth])
        point = frame.points(truth["lat"], truth["lon"])
        if frame.holds(point, 4)[0]:
            draw_badges(sheet, [pins.Badge(TRUTH)], point[0, 0], point[0, 1], scale=3.2)
    draw_scale(figure, sheet, frame)
    _scale_strip(figure, strip, _CELLS, "P(cell): 0", f"{weight.max():.2g}")
    return {
        "path": _beam_path(figure, right, scene, found),
        "cells": finest.cells,
        "probability": weight,
        "kept": finest.kept,
    }


def _beam_path(figure: PrintFigure, box: Box, scene: Scene, found: kinds.BeamExplanation) -> list[list[str]]:
    sheet, rows = figure.sheet_in(box), []
    for level in found.levels:
        probability = np.exp(level.log_probability[level.cells == level.winner][0])
        fate = (
            ""
            if level.truth is None
            else "same"
            if level.truth == level.winner
            else "kept"
            if level.truth in level.cells[level.kept]
            else "out"
        )
        rows.append(
            [
                level.winner if level.precision else scene.names([level.winner])[0],
                f"{probability:.2f}" if probability >= 0.005 else "<0.01",
                fate,
            ]
        )
    pitch = min(13.5, (box.height - 2 * LINE - 8) / len(rows))
    heights = 11 + pitch * (np.arange(len(rows)) + 0.5)
    sheet.plot([3] * len(rows), heights, "o-", color=INK, ms=2.6, lw=0.7, clip_on=False)
    headers = ["Best path", "P", "Truth" if scene.case.truth else ""]
    for y, (cell, probability, fate), colour in zip(
        [TYPE - 2.5, *heights], [headers, *rows], [SOFT_INK] + [INK] * len(rows), strict=True
    ):
        sheet.text(9, y + 2.5, figure.fitted(cell, box.width - 60), color=colour)
        sheet.text(box.width - 28, y + 2.5, probability, ha="right", color=colour)
        sheet.text(box.width - 1, y + 2.5, fate, ha="right", color=colour, weight="bold" if fate == "out" else "normal")
    sheet.text(
        0, box.height - 2, f"Ranked by the {f'beam of {found.beam}' if found.used_beam else 'POI head'}", color=SOFT_INK
    )
    return rows


def _disentangled(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    kept = embedding.embedding_of(shown.run, scene.recipe.perplexity)
    left, right = box.beside(box.width - 98, 5)
    axes, sheet, points = figure.plot_in(left.inset(bottom=1)), figure.sheet_in(right), kept.points(embedding.USERS)
    own = {kind: kept.locate(embedding.USERS, vector) for kind, vector in found.vectors.items()}
    for number, kind in enumerate(own):
        mark, is_proxy = BRANCHES[kind.split()[0]], kind.endswith("proxy")
        style: dict[str, Any] = {"marker": "o" if mark.shape == "circle" else "^", "ls": "", "mec": mark.colour}
        style["mfc"] = "none" if is_proxy else mark.colour
        axes.plot(*points[kept.kinds == kind].T, ms=1.9, mew=0.3, alpha=0.75, **style)
        sheet.plot(4, 6 + 10.5 * number, ms=4, mew=0.6, **style)
        sheet.text(11, 8.5 + 10.5 * number, kind.capitalize())
    ring: dict[str, Any] = {"marker": "o", "ls": "", "ms": 6.5, "mfc": "none", "mec": INK, "mew": 1.0}
    axes.plot(*np.array(list(own.values())).T, **ring)
    sheet.plot(4, 6 + 10.5 * len(own), **ring)
    sheet.text(11, 8.5 + 10.5 * len(own), "This case")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=RULE)
    lines = ["Cosine with own and", "other proxy, full space:"]
    for kind, cosines in kept.proxy_similarity().items():
        ordered = sorted(cosines, key=lambda proxy: not proxy.startswith(kind))
        lines.append(f"{kind[:3]}. " + ", ".join(f"{cosines[proxy]:.2f}".replace("-", "−") for proxy in ordered))
    for number, line in enumerate(reversed(lines)):
        sheet.text(0, right.height - 3 - number * LINE, line, color=SOFT_INK)
    return {"kind": kept.kinds, "points": points, "case": own, "shows": kept.sample_note(embedding.USERS)}


def _revisit(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    count = len(found.repeat)
    axes, back = figure.plot_in(box.inset(32, LINE + 3, 3, 21)), np.arange(count, 0, -1)
    at_truth = scene.case.history["poi"].tail(count).to_numpy() == scene.case.truth
    axes.vlines(back, 0, found.repeat, color=shown.mark.colour, lw=min(4.0, 0.55 * box.width / count))
    axes.plot(back[at_truth], found.repeat[at_truth], "*", ms=5, color=TRUTH.colour, mec=INK, mew=0.3, clip_on=False)
    axes.set(xlabel="Visits back", ylabel="Probability", ylim=(0, None))
    axes.set_title(
        f"Somewhere new: {found.somewhere_new:.0%}" + ". ★ visits to the true place" * bool(at_truth.any()), pad=4
    )
    axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    _visits_back(axes, count)
    return {"repeat": found.repeat, "somewhere_new": found.somewhere_new}


@dataclass(frozen=True)
class View:
    title: str
    caption: str
    draw: Callable[[PrintFigure, Box, Scene, Shown], dict[str, Any]]


VIEWS = {
    "attention": View(
        "attention",
        "self-attention among the numbered visits (… sums all earlier ones), and the parts of the top candidates' "
        "scores that come from the latest visits, back to where they hold 95%",
        _attention,
    ),
    "lags": View(
        "chosen lags", "the correlation at each lag, with the chosen lags marked and their weights given", _lags
    ),
    "beam": View(
        "beam",
        "the finest geohash cells, shaded by probability where the beam kept them, and the beam's best path "
        "(outlined) with the fate of the truth's cell at each level",
        _beam,
    ),
    "disentangled": View(
        "t-SNE of users",
        "t-SNE of users' representations and proxies at their last test case, queried by the top prediction; rings "
        "mark the points nearest to this case's vectors in the full space",
        _disentangled,
    ),
    "revisit": View("visits to repeat", "the probability of repeating each past visit", _revisit),
}
