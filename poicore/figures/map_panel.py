"""The case on a map, and the key that names what each run predicted."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from poicore import geo, text
from poicore.figures import pins
from poicore.figures.backdrop import Frame, draw_backdrop
from poicore.figures.canvas import BADGE, INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.palette import HISTORY, TRUTH
from poicore.figures.scene import Scene

PAPER = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1.0}
_KEY_LINE = 12.2


def draw_scale(figure: PrintFigure, sheet: Axes, frame: Frame, credit: str = "") -> list[tuple[float, ...]]:
    """The scale bar and the credit. Gives the boxes that they fill, as (x, y, width, height) about their middles."""
    longest = frame.box.width / 5 * frame.metres_per_point
    metres = max(step * 10.0 ** math.floor(math.log10(longest / step)) for step in (1, 2, 5))
    length, label, floor = metres / frame.metres_per_point, text.distance(metres / 1000), frame.box.height - 4
    sheet.plot([5, 5, 5 + length, 5 + length], [floor - 2.5, floor, floor, floor - 2.5], color=INK, lw=0.7, zorder=4)
    sheet.text(8, floor - 3.5, label, bbox=PAPER, zorder=3.9)
    filled = max(length, figure.width_of(label) + 4) + 8
    boxes = [(filled / 2, floor - 4, filled, 16.0)]
    if credit:
        credit = figure.fitted(credit, frame.box.width - filled - 8)
        sheet.text(frame.box.width - 2.5, floor, credit, ha="right", color=SOFT_INK, bbox=PAPER, zorder=4)
        boxes.append((frame.box.width - figure.width_of(credit) / 2 - 2, floor - 2, figure.width_of(credit) + 4, 12))
    return [tuple(box) for box in boxes]


def draw_map(figure: PrintFigure, box: Box, scene: Scene) -> dict[str, Any]:
    rankings = [(shown.mark, shown.prediction.predictions["poi"].tolist()) for shown in scene.shown]
    badges = pins.badges_by_place(scene.visits, scene.case.truth, rankings)
    places = scene.places(badges)
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    near = pins.in_frame(lat, lon)
    frame, sheet = Frame.fitting(box, lat[near], lon[near], margin=28), figure.sheet_in(box)
    filled = draw_scale(figure, sheet, frame, draw_backdrop(figure, sheet, frame, scene))

    # A place beyond the frame stands at its edge, with its distance.
    points, middle = frame.points(lat, lon), np.array([box.width, box.height]) / 2
    inside = frame.holds(points, 3)
    reach = np.abs((points - middle) / (middle - np.where(points > middle, [4, 17], 4))).max(axis=1, keepdims=True)
    points = np.where(inside[:, None], points, middle + (points - middle) / np.maximum(reach, 1e-9))
    away = [
        "" if near else text.distance(km)
        for near, km in zip(inside, geo.haversine_km(frame.lat, frame.lon, lat, lon), strict=True)
    ]
    sizes = np.array([pins.size_of(row) for row in badges.values()])
    extra = np.array([figure.width_of(label) + 6 if label else 0 for label in away])
    sizes[:, 0] += extra / BADGE
    spots = BADGE * pins.place(points / BADGE, sizes, (box.width / BADGE, box.height / BADGE), np.array(filled) / BADGE)

    _draw_route(sheet, scene, dict(zip(badges, points, strict=True)))
    for row, point, spot, size, label, room in zip(
        badges.values(), points, spots, sizes * BADGE, away, extra, strict=True
    ):
        sheet.plot(*np.column_stack([point, spot - [room / 2, 0]]), color=INK, lw=0.45, zorder=3)
        if label:
            heading = math.degrees(math.atan2(middle[1] - point[1], point[0] - middle[0])) - 90
            sheet.plot(*point, marker=(3, 0, heading), ms=5.5, mew=0, color=INK, zorder=3.5)
            sheet.text(
                spot[0] + pins.size_of(row)[0] * BADGE / 2 - room / 2 + 2, spot[1] + 0.36 * TYPE, label, zorder=5
            )
        else:
            sheet.plot(*point, "o", ms=2.8, color=INK, mec="white", mew=0.4, zorder=3.5)
        if len(row) > 1 or label:
            plate = FancyBboxPatch(spot - size / 2, size[0], size[1], "round,pad=0,rounding_size=3")
            plate.set(facecolor="white", edgecolor=SOFT_INK, linewidth=0.4, zorder=4.5)
            sheet.add_artist(plate)
        draw_badges(sheet, row, spot[0] - room / 2, spot[1])
    return {"off_map": int((~inside).sum())}


def _draw_route(sheet: Axes, scene: Scene, where: dict[str, np.ndarray]) -> None:
    moves = dict.fromkeys(pairwise(scene.visits["poi"]), (HISTORY.colour, "solid"))
    if scene.case.truth:
        moves[scene.visits["poi"].iat[-1], scene.case.truth] = (TRUTH.colour, "dashed")
    for (start, end), (colour, line) in moves.items():
        if np.linalg.norm(where[start] - where[end]) > 16:
            shape: dict[str, Any] = {"arrowstyle": "-|>", "connectionstyle": "arc3,rad=0.12", "mutation_scale": 6}
            ends = tuple(where[start]), tuple(where[end])
            sheet.add_artist(
                FancyArrowPatch(
                    *ends, shrinkA=3, shrinkB=5, color=colour, ls=line, lw=0.8, alpha=0.85, zorder=2, **shape
                )
            )


@dataclass(frozen=True)
class KeyLine:
    badge: pins.Badge | None
    text: str
    bold: bool = False


def _key_blocks(scene: Scene) -> list[list[KeyLine]]:
    general = [KeyLine(pins.Badge(HISTORY, "1"), "Past visits, in order")]
    if scene.case.truth:
        general.append(KeyLine(pins.Badge(TRUTH), f"Truth: {scene.names([scene.case.truth])[0]}"))
    blocks = [general]
    for shown in scene.shown:
        pois, rank = shown.prediction.predictions["poi"], shown.prediction.rank
        verdict = (
            ""
            if not scene.case.truth
            else f"Truth at rank {rank:,}"
            if rank
            else f"Truth {shown.prediction.why_unranked}"
        )
        ranked = enumerate(zip(pois, scene.names(pois), strict=True), 1)
        lines = [
            KeyLine(pins.Badge(shown.mark, str(n)), text.starred(name, poi == scene.case.truth))
            for n, (poi, name) in ranked
        ]
        blocks.append([KeyLine(None, shown.label, True), *lines, *([KeyLine(None, verdict)] if verdict else [])])
    return blocks


def key_columns(scene: Scene, height: float) -> int:
    """How many columns the key needs in order to stand within a height."""
    return 1 if key_height(scene, 1) <= height else 2


def _key_rows(scene: Scene, columns: int) -> list[list[list[KeyLine]]]:
    general, *blocks = _key_blocks(scene)
    if columns == 2 and len(blocks) == 1:
        return [[general, blocks[0]]]
    return [[general], *(blocks[start : start + columns] for start in range(0, len(blocks), columns))]


def key_height(scene: Scene, columns: int) -> float:
    return sum(max(map(len, row)) * _KEY_LINE + 5 for row in _key_rows(scene, columns)) + LINE * _is_told(scene)


def _is_told(scene: Scene) -> bool:
    return any(shown.run.record.uses_target_time for shown in scene.shown)


def draw_key(figure: PrintFigure, box: Box, scene: Scene, columns: int) -> None:
    sheet, top = figure.sheet_in(box), 0.0
    for row in _key_rows(scene, columns):
        width = box.width / (len(row) if len(row[0]) <= 2 else columns)
        for column, block in enumerate(row):
            for number, line in enumerate(block):
                x, y, indent = column * width, top + (number + 0.55) * _KEY_LINE, 17 * bool(line.badge)
                if line.badge:
                    draw_badges(sheet, [line.badge], x + 7, y, BADGE * 0.9)
                label = figure.fitted(line.text, width - indent - 4, line.bold)
                colour = INK if line.bold or line.badge else SOFT_INK
                sheet.text(x + indent, y + 0.36 * TYPE, label, weight="bold" if line.bold else "normal", color=colour)
        top += max(map(len, row)) * _KEY_LINE + 5
    if _is_told(scene):
        sheet.text(0, top + TYPE - 1, "† told the time of the next visit", color=SOFT_INK)
