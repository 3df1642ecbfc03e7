"""HMT-GRN's cells, and its beam's best path."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.patches import Polygon

from poicore import geo
from poicore.figures import pins
from poicore.figures.backdrop import Frame, draw_backdrop
from poicore.figures.canvas import INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.map_panel import PAPER, draw_scale
from poicore.figures.palette import MUTED, TRUTH
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import GAMMA, View, nothing_to_show, scale_strip
from poicore.models import explanations as kinds

_CELLS = LinearSegmentedColormap.from_list("cells", ["#EAF5FC", "#56B4E9", "#0B4F7A"])


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    levels = found.levels_to_map
    if not levels:
        return nothing_to_show(figure, box, "This run has no region tasks.")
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

    shade = PowerNorm(GAMMA, 0, weight.max())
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
    scale_strip(figure, strip, _CELLS, "P(cell): 0", f"{weight.max():.2g}")
    return {
        "path": _beam_path(figure, right, scene, found),
        "cells": finest.cells,
        "probability": weight,
        "kept": finest.kept,
    }


def _fate_of_truth(level: kinds.BeamLevel) -> str:
    if level.truth is None:
        return ""
    if level.truth == level.winner:
        return "same"
    return "kept" if level.truth in level.cells[level.kept] else "out"


def _beam_path(figure: PrintFigure, box: Box, scene: Scene, found: kinds.BeamExplanation) -> list[list[str]]:
    sheet, rows = figure.sheet_in(box), []
    for level in found.levels:
        probability = np.exp(level.log_probability[level.cells == level.winner][0])
        name = level.winner if level.precision else scene.names([level.winner])[0]
        rows.append([name, f"{probability:.2f}" if probability >= 0.005 else "<0.01", _fate_of_truth(level)])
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


VIEW = View(
    "beam",
    "geohash cells, shaded by probability where the beam kept them, and the beam's best path "
    "(outlined) with the fate of the truth's cell at each level",
    _draw,
)
