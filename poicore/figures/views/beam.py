"""HMT-GRN's cells, and its beam's best path."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.patches import Polygon

from poicore import geo
from poicore.data.privacy import BLUR_PRECISION
from poicore.explain.findings import level_size
from poicore.explain.sentences import why_beam_is_unused
from poicore.figures import map_layout, pins
from poicore.figures.canvas import INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.frame import Frame, draw_scale
from poicore.figures.palette import MUTED, TRUTH
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import GAMMA, ViewPanel, nothing_to_show, scale_strip
from poicore.models.explanations import BeamExplanation, BeamLevel

_TABLE_WIDTH = 131
_CELLS = LinearSegmentedColormap.from_list("cells", ["#EAF5FC", "#56B4E9", "#0B4F7A"])


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: BeamExplanation) -> Plotted:
    levels = found.levels_to_map
    if not levels:
        return nothing_to_show(figure, box, "This run has no region tasks.")
    if scene.recipe.anonymous and (levels[-1].precision or 0) > BLUR_PRECISION:
        return nothing_to_show(figure, box, "This run's cells are too small for an anonymous figure.")
    left, right = box.beside(box.width - _TABLE_WIDTH - 7, 7)
    finest = levels[-1]
    where, strip = left.above(left.height - LINE - 2, 2)
    weight = np.exp(finest.log_probability)
    in_focus = (*finest.cells[:4], finest.winner, *filter(None, [finest.truth]))
    focus = np.concatenate([geo.geohash_outline(cell) for cell in in_focus])
    near = map_layout.in_frame(focus[:, 1], focus[:, 0]) | (np.arange(len(focus)) < 5)
    frame = Frame.fitting(where, focus[near, 1], focus[near, 0], margin=0.12 * where.height)
    sheet, _ = scene.backdrop.draw(figure, frame, dots=False)

    def outline(cell: str, **style: Any) -> None:
        corners = geo.geohash_outline(cell)
        points = frame.points(corners[:, 1], corners[:, 0])
        if (points.max(axis=0) > 0).all() and (points.min(axis=0) < [where.width, where.height]).all():
            sheet.add_artist(Polygon(points, **style))

    shade = PowerNorm(GAMMA, 0, weight.max())
    for cell, value, kept in zip(finest.cells, weight, finest.kept, strict=True):
        fill, edge = (_CELLS(shade(value)), "white") if kept else ("none", MUTED)
        outline(cell, fc=fill, ec=edge, lw=0.3, alpha=0.85, zorder=2)
    for level in levels[-2:]:
        outline(level.winner, fc="none", ec=INK, lw=1.0 if level is finest else 0.6, zorder=3)
    if scene.case.truth:
        truth = scene.places([scene.case.truth])
        point = frame.points(truth["lat"], truth["lon"])
        if frame.holds(point, 4)[0]:
            draw_badges(sheet, [pins.Badge(TRUTH)], point[0, 0], point[0, 1], scale=3.2)
    draw_scale(figure, sheet, frame, frame.points(focus[:, 1], focus[:, 0]))
    scale_strip(figure, strip, _CELLS, "P(cell): 0", f"{weight.max():.2g}")
    path = _beam_path(figure, right, scene, found)
    return {"path": path, "cells": finest.cells, "probability": weight, "kept": finest.kept}


def _truth_status(level: BeamLevel) -> str:
    if level.truth is None:
        return ""
    if level.truth == level.winner:
        return "on the path"
    return "in the beam" if level.truth in level.cells[level.kept] else "pruned"


def _beam_path(figure: PrintFigure, box: Box, scene: Scene, found: BeamExplanation) -> list[list[str]]:
    """Draw the table of levels by cell size. Return its rows, with each geohash and the POI at the path's end."""
    sheet = figure.sheet_in(box)
    rows, path = [], []
    for level in found.levels:
        probability = np.exp(level.log_probability[level.cells == level.winner][0])
        size = level_size(level)
        rows.append([size, f"{probability:.2f}" if probability >= 0.005 else "<0.01", _truth_status(level)])
        cell = level.winner[: BLUR_PRECISION if scene.recipe.anonymous else None]
        path.append([cell if level.precision else scene.places([level.winner])["place"].iat[0], *rows[-1][1:]])
    heights = TYPE - 3 + min(13.5, (box.height - 2 * LINE - 1) / len(rows)) * np.arange(len(rows) + 1)
    sheet.plot([2] * len(rows), heights[1:], "o-", color=INK, ms=2.6, lw=0.7, clip_on=False)
    headers = ["Cell size", "P", "Ground truth" if scene.case.truth else ""]
    for y, (size, probability, fate) in zip(heights + 2.5, [headers, *rows], strict=True):
        colour = SOFT_INK if size == headers[0] else INK
        sheet.text(8, y, size, color=colour)
        sheet.text(72, y, probability, ha="right", color=colour)
        sheet.text(78, y, fate, color=colour, weight="bold" if fate == "pruned" else "normal")
    is_unused = why_beam_is_unused(found)
    ranker = "the POI classifier" if is_unused else f"beam search (width {found.beam})"
    sheet.text(0, box.height - 2, f"Ranked by {ranker}", weight="bold" if is_unused else "normal", color=SOFT_INK)
    return path


PANEL = ViewPanel(_draw, lambda found: max(62, 2 * LINE + 1 + 8.3 * len(found.levels)))
