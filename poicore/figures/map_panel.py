"""The map of a case, with an inset where pins are crowded, and the legend of each run's predictions."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import ConnectionPatch, FancyBboxPatch, Polygon

from poicore import geo, text
from poicore.data.case import ADDED
from poicore.figures import legend, map_layout, pins
from poicore.figures.backdrop import write_names
from poicore.figures.canvas import BADGE, INK, SOFT_INK, TYPE, Box, PrintFigure, draw_badges
from poicore.figures.categories import icons_of
from poicore.figures.frame import Frame, draw_scale
from poicore.figures.palette import ADDED_VISIT, HISTORY, TRUTH
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene, SceneRun

_BETWEEN, _LEGEND_COLUMN, _NARROWEST_MAP = 7.0, 116.0, 200.0
_LEAST_HEIGHT = 100.0
# The share of the map that pins may cover.
_COVERED = 0.2


def _frames(box: Box, lat: np.ndarray, lon: np.ndarray, plan: map_layout.MapLayout) -> list[Frame]:
    """Return the frame of the overview, and that of the inset if there is one."""
    margin = map_layout.MARGIN * BADGE
    if not plan.magnified.any():
        return [Frame.fitting(box, lat[plan.framed], lon[plan.framed], max(margin, 0.12 * box.height))]
    left, right = box.beside((box.width - _BETWEEN) * (1 - plan.inset_share), _BETWEEN)
    inset = Frame.fitting(right, lat[plan.magnified], lon[plan.magnified], margin * 1.2, map_layout.NARROWEST_INSET_KM)
    corner_lat, corner_lon = inset.places(inset.corners)
    overview = Frame.fitting(left, np.r_[lat[plan.framed], corner_lat], np.r_[lon[plan.framed], corner_lon], margin)
    return [overview, inset]


def _at_the_edge(frame: Frame, points: np.ndarray) -> np.ndarray:
    middle = frame.corners[2] / 2
    reach = np.abs((points - middle) / (middle - 4)).max(axis=1, keepdims=True)
    return middle + (points - middle) / np.maximum(reach, 1)


def _draw_route(sheet: Axes, frame: Frame, scene: Scene, where: dict[str, np.ndarray]) -> None:
    visits = scene.visits
    marks = [ADDED_VISIT if step == ADDED else HISTORY for step in visits["step"][1:]]
    transitions = dict(zip(pairwise(visits["poi"]), marks, strict=True))
    if scene.case.truth:
        transitions[visits["poi"].iat[-1], scene.case.truth] = TRUTH
    for (start, end), mark in transitions.items():
        if start != end:
            arc = map_layout.arc(where[start], where[end], shapely.Polygon(frame.corners), BADGE)
            sheet.plot(*arc.points.T, color=mark.colour, ls="solid" if mark is HISTORY else "dashed", lw=0.75, zorder=2)
            if arc.arrow is not None:
                sheet.add_artist(Polygon(arc.arrow, fc=mark.colour, ec="none", zorder=2.1, gid="arrow"))


def _draw_pins(
    figure: PrintFigure,
    sheet: Axes,
    frame: Frame,
    rows: list[list[pins.Badge]],
    points: np.ndarray,
    away: list[str],
    filled: list[list[float]],
) -> list[list[float]]:
    """Draw pins, and return the boxes that they fill. `away` has the distance of each POI that is off the map."""
    room = frame.corners[2]
    extra = np.array([figure.width_of(label) + 6 if label else 0 for label in away])
    sizes = np.array([pins.size_of(row) for row in rows]).reshape(-1, 2) * BADGE + np.outer(extra, [1, 0])
    spots = BADGE * pins.place(points / BADGE, sizes / BADGE, tuple(room / BADGE), np.array(filled) / BADGE)
    for row, point, spot, size, label, more in zip(rows, points, spots, sizes, away, extra, strict=True):
        sheet.plot(*np.column_stack([point, spot - [more / 2, 0]]), color=INK, lw=0.45, zorder=3)
        if label:
            heading = math.degrees(math.atan2(room[1] / 2 - point[1], point[0] - room[0] / 2)) - 90
            sheet.plot(*point, marker=(3, 0, heading), ms=5.5, mew=0, color=INK, zorder=3.5)
            sheet.text(spot[0] + size[0] / 2 - more + 2, spot[1] + 0.36 * TYPE, label, zorder=5)
        else:
            sheet.plot(*point, "o", ms=2.8, color=INK, mec="white", mew=0.4, zorder=3.5)
        if len(row) > 1 or label:
            plate = FancyBboxPatch(spot - size / 2, size[0], size[1], "round,pad=0,rounding_size=3")
            plate.set(facecolor="white", edgecolor=SOFT_INK, linewidth=0.4, zorder=4.5)
            sheet.add_artist(plate)
        draw_badges(sheet, row, spot[0] - more / 2, spot[1])
    return [*np.hstack([spots, sizes]).tolist(), *([*point, 3, 3] for point in points)]


def _window(overview: Frame, inset: Frame) -> np.ndarray:
    """Return the centre, width and height of the inset's area on the overview, at a visible size."""
    corners = overview.points(*inset.places(inset.corners))
    return np.r_[corners.mean(axis=0), np.maximum(np.ptp(corners, axis=0), 5)]


def _connect_inset(overview: Axes, inset: Axes, window: np.ndarray) -> None:
    corners = window[:2] + window[2:] / 2 * [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    overview.add_artist(Polygon(corners, fc="none", ec=INK, lw=0.8, zorder=3.6))
    inset.spines[:].set(color=INK, linewidth=0.8)
    for corner, side in ((corners[1], 1), (corners[2], 0)):
        line = ConnectionPatch(tuple(corner), (0, side), "data", "axes fraction", axesA=overview, axesB=inset)
        line.set(color=SOFT_INK, linewidth=0.4, linestyle=(0, (1.5, 3)), zorder=1.9, clip_on=False)
        overview.add_artist(line)


def _draw_map(figure: PrintFigure, box: Box, scene: Scene, badges: dict[str, list[pins.Badge]]) -> Plotted:
    places = scene.places(badges)
    rows = list(badges.values())
    lat, lon = places["lat"].to_numpy(), places["lon"].to_numpy()
    rankings = [shown.ranking for shown in scene.shown]
    needed = np.isin(list(badges), list(pins.key_places(scene.visits, scene.case.truth, rankings)))
    favoured = np.isin(list(badges), pins.outcomes(scene.case.truth, rankings))
    sizes = np.array([pins.size_of(row) for row in rows])
    room = np.array([box.width, box.height]) / BADGE
    plan = map_layout.plan(lat, lon, needed, sizes, room, favoured=favoured)
    overview, *insets = frames = _frames(box, lat, lon, plan)
    magnified = insets[0].holds(insets[0].points(lat, lon), 2) if insets else plan.magnified
    beyond = ~overview.holds(overview.points(lat, lon), 2)
    km = geo.haversine_km(overview.lat, overview.lon, lat, lon)
    windows = [_window(overview, inset) for inset in insets]
    sheets = []
    for frame, own in zip(frames, (np.flatnonzero(~magnified), np.flatnonzero(magnified)), strict=False):
        sheet, names = scene.backdrop.draw(figure, frame)
        points = frame.points(lat, lon)
        filled = []
        if frame is overview:
            points = _at_the_edge(frame, points)
            filled = [window.tolist() for window in windows]
        filled.append(draw_scale(figure, sheet, frame, points))
        _draw_route(sheet, frame, scene, dict(zip(badges, points, strict=True)))
        away = [text.distance(km[number]) if beyond[number] else "" for number in own]
        filled += _draw_pins(figure, sheet, frame, [rows[number] for number in own], points[own], away, filled)
        write_names(figure, sheet, frame, names, filled)
        sheets.append(sheet)
    for window in windows:
        _connect_inset(sheets[0], sheets[1], window)
    remarks = {"the box is magnified": insets, "distant POIs are drawn at the edge": beyond.any()}
    return {
        "off_map": int(beyond.sum()),
        "frames": [np.column_stack(frame.places(frame.corners)) for frame in frames],
        "shows": "; ".join(text.that_hold(remarks)),
    }


def _run_legend(figure: PrintFigure, scene: Scene, shown: SceneRun, width: float) -> legend.Legend:
    truth = scene.case.truth
    remark = f"★ {shown.prediction.truth_placing}" if truth else ""
    entries = [
        (pins.rank_badge(shown.mark, rank), text.starred(scene.labels[poi], poi == truth))
        for rank, poi in shown.ranking.ranked(truth)
    ]
    return legend.heading(figure, shown.label, remark, width).above(legend.listed(figure, entries, width))


def _legend(figure: PrintFigure, scene: Scene, width: float, columns: int) -> legend.Legend:
    general = [(pins.Badge(HISTORY, "1"), "Past check-ins")]
    if (scene.visits["step"] == ADDED).any():
        general.append((pins.Badge(ADDED_VISIT, "+"), "Added as a what-if"))
    if scene.letters:
        general.append((scene.letters[0][2], "Cited below"))
    if scene.case.truth:
        general.append((pins.Badge(TRUTH), f"Ground truth: {scene.labels[scene.case.truth]}"))
    whole = legend.flowing(figure, general, width)
    columns = min(columns, len(scene.shown))
    each = (width + 3) / columns
    for start in range(0, len(scene.shown), columns):
        row = legend.Legend()
        for column, shown in enumerate(scene.shown[start : start + columns]):
            row = row.beside(_run_legend(figure, scene, shown, each - 3), column * each)
        whole = whole.above(row, 1.5 if columns > 1 else 4)
    return whole


def map_with_legend(figure: PrintFigure, scene: Scene, width: float) -> Body:
    """Measure the map, with its legend beside it if that fits, and otherwise under it."""
    letters = [(poi, letter) for _, poi, letter in scene.letters]
    badges = pins.badges_by_place(scene.visits, scene.case.truth, [shown.ranking for shown in scene.shown], letters)
    badges = pins.with_icons(badges, icons_of(scene.case.dataset, badges))
    area = sum(math.prod(pins.size_of(row)) for row in badges.values()) * BADGE**2 / _COVERED
    best = min(200, 0.65 * width)

    def draw(measured: legend.Legend, map_width: float, box: Box) -> Plotted:
        if map_width < width:
            map_box, legend_box = box.beside(map_width, _BETWEEN)
        else:
            map_box, legend_box = box.above(box.height - measured.height - 2, 2)
        measured.draw(figure, legend_box)
        return _draw_map(figure, map_box, scene, badges)

    for columns, legend_width in ((1, _LEGEND_COLUMN + min(24, width - 330)), (2, 2 * _LEGEND_COLUMN)):
        map_width = width - legend_width - _BETWEEN
        if map_width >= _NARROWEST_MAP and (side := _legend(figure, scene, legend_width, columns)).height <= best:
            least = max(1.25 * _LEAST_HEIGHT, side.height, area / (width - legend_width))
            return Body(least, max(least, best), partial(draw, side, map_width))
    under = _legend(figure, scene, width, int(width // _LEGEND_COLUMN))
    least = max(_LEAST_HEIGHT, area / width)
    return Body(least + under.height + 2, max(least, best) + under.height + 2, partial(draw, under, width))
