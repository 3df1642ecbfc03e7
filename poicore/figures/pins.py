"""Pins on a case's map: one for each POI, with all its badges, placed so that no two overlap."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import shapely

from poicore import text
from poicore.data.case import ADDED
from poicore.figures.palette import ADDED_VISIT, CLASSIFIER, HISTORY, ICON, SHAPES, TRUTH, WIDE_SHAPES, Mark
from poicore.models.explanations import BeamExplanation

_LOWEST_RANK_ADDED = 20
_MOST_NUMBERS = 4
_GAP, _PLATE = 0.12, 0.45
_DIGIT_WIDTH = 0.86
_NARROW = {",": 0.43, "r": 0.56, "s": 0.7, "t": 0.53}
_TEXT_MARGIN = 0.28
_TEXT_HALF_HEIGHT = 0.36
_LONE_WIDTH = 3.9
_WIDEST_LINE = 15.0


@cache
def _stretched(shape: str, words: str) -> np.ndarray:
    """Return a shape's outline, stretched from its middle until the words fit."""
    if len(words) < 2:
        return SHAPES[shape]
    outline = WIDE_SHAPES[shape]
    reach = sum(_NARROW.get(letter, _DIGIT_WIDTH) for letter in words) / 2 + _TEXT_MARGIN
    written = shapely.box(-reach, -_TEXT_HALF_HEIGHT, reach, _TEXT_HALF_HEIGHT)
    outwards = np.sign(outline.round(9)) * [1, 0]
    tried = [outline + stretch * outwards for stretch in np.arange(0, reach, 0.05)]
    return next((each for each in tried if shapely.Polygon(each).contains(written)), tried[-1])


@dataclass(frozen=True)
class Badge:
    """A marker with a short text on it, or an icon alone. Lengths are in units of a plain badge's radius."""

    mark: Mark
    text: str = ""
    icon: str = ""

    @property
    def outline(self) -> np.ndarray:
        return _stretched(self.mark.shape, self.text)

    @property
    def width(self) -> float:
        return float(np.ptp(self.outline[:, 0])) + _GAP


def _lines(badges: Sequence[Badge]) -> list[Sequence[Badge]]:
    """Break a long row of badges into lines of about equal width."""
    widths = np.array([badge.width for badge in badges])
    line_of = (widths.cumsum() - widths / 2) // (widths.sum() / np.ceil(widths.sum() / _WIDEST_LINE))
    return [[badge for badge, own in zip(badges, line_of, strict=True) if own == line] for line in np.unique(line_of)]


def _extent(line: Sequence[Badge]) -> tuple[float, float]:
    return sum(badge.width for badge in line), 2 * max(float(np.abs(badge.outline[:, 1]).max()) for badge in line)


def centres(badges: Sequence[Badge]) -> np.ndarray:
    """Return each badge's position from the middle of its pin, with y down."""
    lines = _lines(badges)
    heights = np.array([_extent(line)[1] + _GAP for line in lines])
    return np.array(
        [
            (x, y)
            for line, y in zip(lines, _middles(heights), strict=True)
            for x in _middles(np.array([badge.width for badge in line]))
        ]
    )


def _middles(lengths: np.ndarray) -> np.ndarray:
    return lengths.cumsum() - lengths / 2 - lengths.sum() / 2


def size_of(badges: Sequence[Badge]) -> tuple[float, float]:
    """Return a pin's width and height, including the plate behind several badges."""
    margin = _PLATE if len(badges) > 1 else 0
    widths, heights = zip(*map(_extent, _lines(badges)), strict=True)
    return max(widths) + margin, sum(heights) + _GAP * (len(heights) - 1) + margin / 2


@dataclass(frozen=True)
class Ranking:
    """A run's top predictions, as a map shows them."""

    label: str
    mark: Mark
    pois: list[str]
    truth_rank: int | None = None

    def ranked(self, truth: str | None) -> list[tuple[int, str]]:
        """Return the ranks and POIs, followed by the ground truth if it ranks a little below them."""
        is_near = truth is not None and len(self.pois) < (self.truth_rank or 0) <= _LOWEST_RANK_ADDED
        return [*enumerate(self.pois, 1), *([(self.truth_rank or 0, truth or "")] if is_near else [])]


def visit_badge(numbers: Sequence[int], added: bool = False) -> Badge:
    shown = [*map(str, numbers)]
    shown = shown if len(shown) <= _MOST_NUMBERS else [shown[0], "…", *shown[-2:]]
    return Badge(ADDED_VISIT, "+" + ",".join(shown)) if added else Badge(HISTORY, ",".join(shown))


def rank_badge(mark: Mark, rank: int) -> Badge:
    """Return a prediction's badge. A rank is an ordinal, so that it cannot be taken for a check-in's number."""
    return Badge(mark, text.ordinal(rank))


def beam_badges(found: BeamExplanation, truth: str | None, beam: Mark) -> dict[str, Badge]:
    """Return badges for the top-1 predictions of the beam and the POI classifier, with a tick or a cross."""
    pois = found.levels[-1]
    return {
        field: Badge(mark, "" if not truth else "✓" if getattr(pois, field) == truth else "✗")
        for field, mark in (("winner", beam), ("head", CLASSIFIER))
    }


def icon_badge(icon: str) -> Badge:
    return Badge(ICON, icon=icon)


def badges_by_place(
    visits: pd.DataFrame, truth: str | None, rankings: Sequence[Ranking], letters: Sequence[tuple[str, Badge]] = ()
) -> dict[str, list[Badge]]:
    """Return each POI's badges. `visits` has poi, step and number, and check-ins at one POI share a badge.

    `letters` has the POI and the badge of each check-in that an explanation cites.
    """
    badges = defaultdict(list)
    if truth is not None:
        badges[truth].append(Badge(TRUTH))
    for (poi, added), numbers in visits.groupby(["poi", visits["step"] == ADDED], sort=False)["number"]:
        badges[str(poi)].append(visit_badge(numbers.tolist(), bool(added)))
    for poi, letter in letters:
        badges[poi].append(letter)
    for ranking in rankings:
        for rank, poi in ranking.ranked(truth):
            badges[poi].append(rank_badge(ranking.mark, rank))
    return dict(badges)


def with_icons(badges: Mapping[str, list[Badge]], icons: Mapping[str, str]) -> dict[str, list[Badge]]:
    """Start the pin of each POI in `icons` with its icon."""
    return {poi: [icon_badge(icons[poi]), *row] if poi in icons else row for poi, row in badges.items()}


def key_places(visits: pd.DataFrame, truth: str | None, rankings: Sequence[Ranking]) -> set[str]:
    """Return the POIs that a map must show: the last one visited, the ground truth and each top-1 prediction."""
    return {visits["poi"].iat[-1], *filter(None, [truth]), *(poi for each in rankings for poi in each.pois[:1])}


def outcomes(truth: str | None, rankings: Sequence[Ranking]) -> list[str]:
    """Return the POIs that a map is about: the ground truth and the predictions."""
    return [*filter(None, [truth]), *(poi for each in rankings for poi in each.pois)]


def place(
    anchors: np.ndarray,
    sizes: np.ndarray,
    bounds: tuple[float, float] | None = None,
    avoid: Sequence[Sequence[float]] = (),
) -> np.ndarray:
    """Return centres for boxes of `sizes`, each as near its anchor as possible without covering a box or an anchor.

    Lengths are in badge radii, `bounds` is the width and height from the origin, and `avoid` holds (x, y, w, h).
    """
    angles = np.radians(np.arange(90, 450, 22.5))
    rings = np.concatenate([np.column_stack([np.cos(angles), np.sin(angles)]) * r for r in np.arange(1.5, 40, 0.75)])
    offsets = np.vstack([[0, 0], rings])
    boxes = [list(box) for box in avoid]
    placed = np.zeros_like(anchors, dtype=float)
    # The widest go first, while there is room for them.
    for number in np.argsort(-sizes[:, 0], kind="stable"):
        anchor, size = anchors[number], sizes[number]
        options = anchor + offsets * [1 + size[0] / 12, 1]
        if bounds:
            options = np.clip(options, size / 2 + 0.3, np.array(bounds) - size / 2 - 0.3)
        dots = np.column_stack([np.delete(anchors, number, axis=0), np.full((len(anchors) - 1, 2), 0.7)])
        cost = np.linalg.norm(options - anchor, axis=1)
        # A single badge may cover its POI. A larger pin stays clear, so that the dot and its leader line show.
        touching = (np.abs(options - anchor) < size / 2 + 0.9).all(axis=1)
        cost += 200 * (touching & ((cost > 0) | (size[0] > _LONE_WIDTH)))
        for others, penalty in ((np.array(boxes).reshape(-1, 4), 1e4), (dots, 60)):
            apart = np.abs(options[:, None] - others[:, :2]) - (size + others[:, 2:]) / 2
            cost += penalty * (apart < 0.25).all(axis=2).sum(axis=1)
        # A leader that runs under another pin would seem to end there.
        along = anchor + (options - anchor)[:, None] * np.linspace(0.15, 0.9, 6)[:, None]
        for x, y, width, height in boxes:
            cost += 4 * (np.abs(along - [x, y]) < [width / 2, height / 2]).all(axis=2).any(axis=1)
        placed[number] = options[np.argmin(cost)]
        boxes.append([*placed[number], *size])
    return placed
