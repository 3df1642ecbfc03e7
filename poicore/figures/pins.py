"""Pins on a case's map: one for each place, with all its badges, set where it covers no other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from poicore import geo
from poicore.figures.palette import HISTORY, SHAPES, TRUTH, Mark

_MOST_NUMBERS = 4
_DIGIT_WIDTH, _GAP, _PLATE = 0.86, 0.12, 0.45
_LONE_WIDTH = 3.2


@dataclass(frozen=True)
class Badge:
    """Lengths are in units of a plain badge's radius."""

    mark: Mark
    text: str = ""

    @property
    def outline(self) -> np.ndarray:
        shape = SHAPES[self.mark.shape]
        # A longer text stretches the shape from its middle.
        stretch = max(0.0, (len(self.text) - 0.5 * self.text.count(",") - 1.4) * _DIGIT_WIDTH / 2)
        return shape + np.column_stack([np.sign(shape[:, 0].round(9)) * stretch, np.zeros(len(shape))])

    @property
    def width(self) -> float:
        return float(np.ptp(self.outline[:, 0])) + _GAP


def centres(badges: Sequence[Badge]) -> np.ndarray:
    """Where each badge's middle lies along a row that is centred on zero."""
    widths = np.array([badge.width for badge in badges])
    return widths.cumsum() - widths / 2 - widths.sum() / 2


def size_of(badges: Sequence[Badge]) -> tuple[float, float]:
    """Several badges stand on a plate, which ties them together."""
    margin, heights = _PLATE * (len(badges) > 1), np.concatenate([badge.outline[:, 1] for badge in badges])
    return sum(badge.width for badge in badges) + margin, 2 * float(np.abs(heights).max()) + margin / 2


def badges_by_place(
    visits: pd.DataFrame, truth: str | None, rankings: Sequence[tuple[Mark, Sequence[str]]]
) -> dict[str, list[Badge]]:
    """`visits` has poi and number. Repeat visits share a badge."""
    badges = defaultdict(list)
    if truth is not None:
        badges[truth].append(Badge(TRUTH))
    for poi, numbers in visits.groupby("poi", sort=False)["number"]:
        shown = [*map(str, numbers)]
        shown = shown if len(shown) <= _MOST_NUMBERS else [shown[0], "…", *shown[-2:]]
        badges[str(poi)].append(Badge(HISTORY, ",".join(shown)))
    for mark, pois in rankings:
        for rank, poi in enumerate(pois, 1):
            badges[poi].append(Badge(mark, str(rank)))
    return dict(badges)


def in_frame(lat: np.ndarray, lon: np.ndarray, always_km: float = 2.0) -> np.ndarray:
    """Which places a map should fit. A few far-off ones would shrink the rest to a dot."""
    km = geo.haversine_km(lat[:, None], lon[:, None], lat, lon) if len(lat) <= 500 else None
    reach = geo.haversine_km(*geo.centre(lat, lon), lat, lon) if km is None else km[np.argmin(km.sum(axis=1))]
    return reach <= max(3.5 * np.quantile(reach, 0.6, method="lower"), always_km)


def place(
    anchors: np.ndarray,
    sizes: np.ndarray,
    bounds: tuple[float, float] | None = None,
    avoid: Sequence[Sequence[float]] = (),
) -> np.ndarray:
    """Centres for boxes of `sizes`, each as near its anchor as it can be without covering a box or another anchor.

    Lengths are in badge radii, `bounds` is the width and height from the origin, and `avoid` holds (x, y, w, h).
    """
    angles = np.radians(np.arange(90, 450, 22.5))
    rings = np.concatenate([np.column_stack([np.cos(angles), np.sin(angles)]) * r for r in np.arange(1.5, 40, 0.75)])
    offsets = np.vstack([[0, 0], rings])
    boxes = [list(box) for box in avoid]
    placed = np.zeros_like(anchors, dtype=float)
    for number, (anchor, size) in enumerate(zip(anchors, sizes, strict=True)):
        options = anchor + offsets * [1 + size[0] / 12, 1]
        if bounds:
            options = np.clip(options, size / 2 + 0.3, np.array(bounds) - size / 2 - 0.3)
        dots = np.column_stack([np.delete(anchors, number, axis=0), np.full((len(anchors) - 1, 2), 0.7)])
        cost = np.linalg.norm(options - anchor, axis=1)
        # A lone badge can sit on its place. Anything else stands clear, so that the dot and its leader show.
        touching = (np.abs(options - anchor) < size / 2 + 0.9).all(axis=1)
        cost += 200 * (touching & ((cost > 0) | (size[0] > _LONE_WIDTH)))
        for others, penalty in ((np.array(boxes).reshape(-1, 4), 1e4), (dots, 30)):
            apart = np.abs(options[:, None] - others[:, :2]) - (size + others[:, 2:]) / 2
            cost += penalty * (apart < 0.25).all(axis=2).sum(axis=1)
        # A leader that runs under another pin would seem to end there.
        along = anchor + (options - anchor)[:, None] * np.linspace(0.15, 0.9, 6)[:, None]
        for x, y, width, height in boxes:
            cost += 4 * (np.abs(along - [x, y]) < [width / 2, height / 2]).all(axis=2).any(axis=1)
        placed[number] = options[np.argmin(cost)]
        boxes.append([*placed[number], *size])
    return placed
