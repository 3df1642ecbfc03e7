"""HMT-GRN's panel: maps that zoom along the beam's best path, from large cells down to POIs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Polygon

from poicore import geo, text
from poicore.data.privacy import BLUR_PRECISION
from poicore.explain import findings
from poicore.explain.sentences import why_beam_is_unused
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, draw_badges, write_lines
from poicore.figures.frame import Frame
from poicore.figures.palette import KEPT, PRUNED, TRUTH
from poicore.figures.panel import Body, Plotted
from poicore.figures.views.view_panel import BASELINE, SMALL_BADGE, Explained, PrintedView, fitted, put_badges, put_key
from poicore.models.explanations import BeamExplanation, BeamLevel

Beam = Explained[BeamExplanation]
_SHADES = LinearSegmentedColormap.from_list("kept", KEPT)
_PRUNED: dict[str, Any] = {"fc": "none", "ec": PRUNED, "lw": 0.3, "hatch": "//////"}
_NARROWEST_MAP, _BETWEEN, _GUTTER, _ROW = 41.0, 3.0, 21.0, 10.0
_LEAST_HEIGHT, _GREATEST_HEIGHT = 44.0, 104.0
_COMPETITORS = 4
_FARTHEST_KM = 17_000


@dataclass(frozen=True)
class _Path:
    """The cells that lead to a POI, which is a prediction, the ground truth, or several of those."""

    poi: str
    field: str
    """The field of a `BeamLevel` that has the path's cell."""
    badges: list[pins.Badge]


def _paths(explained: Beam) -> list[_Path]:
    pois = explained.found.levels[-1]
    paths: dict[str, _Path] = {}
    for field, badge in pins.beam_badges(explained.found, explained.scene.case.truth, explained.shown.mark).items():
        paths.setdefault(poi := getattr(pois, field), _Path(poi, field, [])).badges.append(badge)
    if pois.truth:
        paths.setdefault(pois.truth, _Path(pois.truth, "truth", [pins.Badge(TRUTH)]))
    return list(paths.values())


def _levels(explained: Beam) -> list[BeamLevel]:
    finest = BLUR_PRECISION if explained.scene.recipe.anonymous else math.inf
    return [level for level in findings.levels_with_a_choice(explained.found) if (level.precision or 0) <= finest]


def _corners(cells: Sequence[str]) -> np.ndarray:
    """Return the latitudes and longitudes [4 cells, 2] of the cells' corners."""
    return np.concatenate([geo.geohash_outline(cell)[:4, ::-1] for cell in cells])


def _frames(explained: Beam, levels: list[BeamLevel], boxes: list[Box], marked: np.ndarray) -> list[Frame]:
    """Fit each map around the next one and the best path's main competitors. The first shows all `marked` places."""
    frames: list[Frame] = []
    for level, box in zip(levels[::-1], boxes[::-1], strict=True):
        if level.precision:
            siblings = level.cells[level.parents == level.parents[level.cells == level.winner][0]]
            points = _corners([level.winner, *siblings[:_COMPETITORS]])
        elif len(levels) > 1:
            points = _corners([levels[-2].winner])
        else:
            points = explained.scene.places(level.cells[:10])[["lat", "lon"]].to_numpy()
        if frames:
            points = np.vstack([points, np.column_stack(frames[0].places(frames[0].corners))])
        if level is levels[0]:
            points = np.vstack([points, marked])
        frames.insert(0, Frame.fitting(box, points[:, 0], points[:, 1], 0.07 * min(box.width, box.height), 0.05))
    return frames


def _draw_level(explained: Beam, sheet: Axes, frame: Frame, level: BeamLevel) -> None:
    strength = np.sqrt(findings.path_shares(level))
    kept, pruned = level.kept, level.reached & ~level.kept
    if level.precision:
        lat, lon = _corners(level.cells.tolist()).T
        cells = frame.points(lat, lon).reshape(-1, 4, 2)
        in_view = ((cells.max(axis=1) > 0) & (cells.min(axis=1) < frame.corners[2])).all(axis=1)
        # The projection would wrap a cell on the far side of the globe around the whole map.
        in_view &= geo.haversine_km(frame.lat, frame.lon, lat[::4], lon[::4]) < _FARTHEST_KM
        fills = _SHADES(strength[kept & in_view])
        sheet.add_collection(
            PolyCollection(list(cells[kept & in_view]), fc=fills, ec="white", lw=0.3, alpha=0.75, zorder=2)
        )
        sheet.add_collection(PolyCollection(list(cells[pruned & in_view]), zorder=2, **_PRUNED))
        return
    places = explained.scene.places(level.cells)
    points = frame.points(places["lat"], places["lon"])
    in_view = frame.holds(points)
    sheet.plot(*points[pruned & in_view].T, "o", ms=1.8, mew=0.35, mfc="none", mec=PRUNED, zorder=2)
    own = strength[kept & in_view]
    x, y = points[kept & in_view].T
    sheet.scatter(x, y, s=4 + 70 * own**2, c=_SHADES(0.3 + 0.7 * own), ec="white", lw=0.3, zorder=2.5)


def _draw_pins(sheet: Axes, frame: Frame, rows: list[list[pins.Badge]], points: np.ndarray) -> None:
    sizes = np.array([pins.size_of(row) for row in rows]).reshape(-1, 2)
    bounds = (frame.box.width / SMALL_BADGE, frame.box.height / SMALL_BADGE)
    clear = np.column_stack([points / SMALL_BADGE, np.ones((len(points), 2))])
    spots = SMALL_BADGE * pins.place(points / SMALL_BADGE, sizes, bounds, clear.tolist())
    for row, point, spot in zip(rows, points, spots, strict=True):
        sheet.plot(*np.column_stack([point, spot]), color=INK, lw=0.45, marker="o", ms=1.4, zorder=4)
        draw_badges(sheet, row, spot[0], spot[1], SMALL_BADGE)


def _draw_maps(explained: Beam, figure: PrintFigure, levels: list[BeamLevel], boxes: list[Box]) -> None:
    scene = explained.scene
    marked = {path.poi: list(path.badges) for path in _paths(explained)}
    marked.setdefault(explained.visits["poi"].iat[-1], []).extend(explained.number_badges(-1))
    rows = list(marked.values())
    places = scene.places(marked)[["lat", "lon"]].to_numpy()
    frames = _frames(explained, levels, boxes, places)
    # Each pin is on the finest map that shows its place.
    finest = np.max([number * frame.holds(frame.points(*places.T), 1) for number, frame in enumerate(frames)], axis=0)
    for number, (level, frame) in enumerate(zip(levels, frames, strict=True)):
        sheet, _ = scene.backdrop.draw(figure, frame, dots=False)
        _draw_level(explained, sheet, frame, level)
        if number + 1 < len(frames):
            window = frame.points(*frames[number + 1].places(frames[number + 1].corners))
            sheet.add_artist(Polygon(window, fc="none", ec=INK, lw=0.8, zorder=3))
        if number:
            sheet.spines[:].set(color=INK, linewidth=0.8)
        own = [at for at in np.flatnonzero(finest == number) if rows[at]]
        _draw_pins(sheet, frame, [rows[at] for at in own], frame.points(*places[own].T))


def _verdict(explained: Beam) -> str:
    found = explained.found
    if not (why := why_beam_is_unused(found)):
        is_exploring = not (found.first_choice_visited or found.hides_visited)
        since = " The classifier's POI is new to the user." if is_exploring else ""
        pois = found.levels[-1]
        if pois.head == pois.winner:
            return f"The beam decides, by the product along each path.{since}"
        if pois.head not in pois.cells[pois.kept]:
            return f"The beam decides, and it pruned the other path.{since}"
        ratio = np.exp(pois.path_score[pois.cells == pois.winner][0] - pois.path_score[pois.cells == pois.head][0])
        times = f"{ratio:,.{1 if ratio < 10 else 0}f} times"
        return f"The beam decides: its path's product is {times} the other's.{since}"
    if found.beam and not found.used_beam:
        visits = int((explained.scene.case.history["poi"] == found.levels[-1].head).sum())
        why = f"its POI is not new ({text.counted(visits, 'visit')})"
    return f"The classifier decides, as {why}."


def _lead(explained: Beam, figure: PrintFigure, width: float) -> Body:
    scene, found = explained.scene, explained.found
    levels, paths = _levels(explained), _paths(explained)
    bands = math.ceil(len(levels) / int((width - _GUTTER + _BETWEEN) // (_NARROWEST_MAP + _BETWEEN)))
    columns = math.ceil(len(levels) / bands)
    map_width = (width - _GUTTER + _BETWEEN) / columns - _BETWEEN - 0.2
    verdict = figure.wrap(_verdict(explained), width)
    around_map = LINE + 1 + _ROW * (1 + len(paths)) + 2
    footer = _ROW * 3 + LINE * len(verdict)

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        band = min((box.height - footer) / bands, around_map + 1.3 * map_width)
        boxes = []
        for number, level in enumerate(levels):
            x, y = _GUTTER + number % columns * (map_width + _BETWEEN), number // columns * band
            boxes.append(Box(box.left + x, box.top + y + LINE + 1, map_width, band - around_map))
            title = findings.level_size(level)
            title += " cells" if level.precision and map_width > 56 else ""
            sheet.text(x + map_width / 2, TYPE + y, title, ha="center")
            y += LINE + 1 + boxes[-1].height + _ROW / 2 + 0.5
            if not number % columns:
                sheet.text(0, y + BASELINE, "Kept", color=SOFT_INK)
                for row, path in enumerate(paths, 1):
                    put_badges(sheet, path.badges, 0, y + row * _ROW)
            cells = [f"{level.kept.sum():,}/{level.offered:,}"]
            cells += [findings.fate(level, getattr(level, path.field)) for path in paths]
            for row, words in enumerate(cells):
                style: dict[str, Any] = {"weight": "bold"} if words == "pruned" else {"color": INK if row else SOFT_INK}
                sheet.text(x + map_width / 2, y + row * _ROW + BASELINE, words, ha="center", **style)
        _draw_maps(explained, figure, levels, boxes)
        y = bands * band + _ROW / 2 - 1
        key = {"Kept": {"fc": KEPT[-2]}, "Pruned": _PRUNED}
        put_key(figure, sheet, key, 0, y)
        sheet.text(width, y + BASELINE, "Rows: probability of each path's cell", ha="right", color=SOFT_INK)
        titles = {
            "winner": f"Beam search (width {found.beam})" if found.beam else "Best path",
            "head": "POI classifier",
        }
        for field, badge in pins.beam_badges(found, scene.case.truth, explained.shown.mark).items():
            y += _ROW
            x = put_badges(sheet, [badge], 0, y)
            words = f"{titles[field]}: {explained.candidate_name(getattr(levels[-1], field))}"
            sheet.text(x, y + BASELINE, fitted(figure, words, width - x))
        write_lines(sheet, 0, y + _ROW + BASELINE, verdict)
        regions = [level for level in levels if level.precision]
        names = ("precision", "cells", "log_probability", "path_score", "kept", "winner", "head", "truth")
        return {"levels": [{name: getattr(level, name) for name in names} for level in regions]}

    least, best = (
        bands * (around_map + height) + footer for height in (_LEAST_HEIGHT, min(_GREATEST_HEIGHT, 1.2 * map_width))
    )
    return Body(least, max(least, best), draw)


VIEW = PrintedView(_lead, named=lambda explained: [path.poi for path in _paths(explained)])
