"""The colour and shape of each model and marker. The first colours are Okabe and Ito's, for colour-blind readers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from poicore.explain.projection import GROUND_TRUTH, LAST_VISIT, THIS_CASE, TOP_1


def _polygon(corners: int, radius: float, turn: float = 0.0, inner: float = 1.0) -> np.ndarray:
    angles = math.pi / 2 + turn + 2 * math.pi * np.arange(corners) / corners
    radii = radius * np.resize([1.0, inner], corners)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def _cross(half_width: float, reach: float) -> np.ndarray:
    arm = np.array([[reach, -half_width], [reach, half_width], [half_width, half_width]])
    return np.vstack([arm @ np.linalg.matrix_power([[0, 1], [-1, 0]], turns) for turns in range(4)])


# Outlines with y up, each large enough for a digit that fits the unit circle.
SHAPES = {
    "circle": _polygon(32, 1.0),
    "star": _polygon(10, 1.45, inner=0.48),
    "octagon": _polygon(8, 1.05, math.pi / 8),
    "square": _polygon(4, 1.22, math.pi / 4),
    "diamond": _polygon(4, 1.25),
    "hexagon": _polygon(6, 1.1, math.pi / 6),
    "triangle-up": _polygon(3, 1.5),
    "pentagon": _polygon(5, 1.12),
    "triangle-down": _polygon(3, 1.5, math.pi),
    "cross": _cross(0.62, 1.12),
}
# The outlines that are stretched round a longer text. A triangle would have to be very wide, so it loses its apex.
_TRAPEZIUM = np.array([[0.4, 0.9], [-0.4, 0.9], [-1.1, -0.9], [1.1, -0.9]])
WIDE_SHAPES = SHAPES | {"triangle-up": _TRAPEZIUM, "triangle-down": -_TRAPEZIUM}


@dataclass(frozen=True)
class Mark:
    colour: str
    shape: str
    ink: str = "#111111"
    """The colour of text on the marker."""


HISTORY = Mark("#3D4F66", "circle", "#FFFFFF")
ADDED_VISIT = Mark("#7A3FD1", "circle", "#FFFFFF")
TRUTH = Mark("#D55E00", "star")
ICON = Mark("#FFFFFF", "square", "#2B3440")
MUTED = "#9AA5B1"
RISING, SIGNED = ["#E3EFF8", "#7DB7DF", "#1F6FA8", "#0A3557"], ["#B35806", "#F4F1EC", "#1F6FA8"]
# The beam's cells are purple, so that none can be taken for water.
KEPT, PRUNED = ["#F0E6F7", "#C5A3DF", "#8E5BB8", "#54278F"], "#7A7F87"
CLASSIFIER = Mark("#DDE3EA", "circle")
LAND, WATER = "#F7F6F2", "#D5E3EE"
_MODELS = {
    "stan": Mark("#F0B233", "square"),
    "automtn": Mark("#3DBF9A", "diamond"),
    "stan-plus": Mark("#9A6200", "square", "#FFFFFF"),
    "automtn-plus": Mark("#00785A", "triangle-down", "#FFFFFF"),
    "hmt-grn": Mark("#56B4E9", "hexagon"),
    "disenpoi": Mark("#DB95BC", "triangle-up"),
    "revisit": Mark("#0072B2", "pentagon", "#FFFFFF"),
    "rotan": Mark("#A3195B", "diamond", "#FFFFFF"),
    "sthgcn": Mark("#4B3A9E", "hexagon", "#FFFFFF"),
    "getnext": Mark("#5F7A1E", "pentagon", "#FFFFFF"),
    "flashback": Mark("#F0E442", "triangle-down"),
    "sasrec": Mark("#0E6873", "octagon", "#FFFFFF"),
    "lstm": Mark("#6B4226", "triangle-up", "#FFFFFF"),
    "fpmc": Mark("#FFC9B0", "cross"),
    "markov": Mark("#767676", "cross", "#FFFFFF"),
    "visit-counts": Mark("#A6A6A6", "triangle-down"),
    "popularity": Mark("#CFCFCF", "circle"),
    "nearest": Mark("#4D4D4D", "diamond", "#FFFFFF"),
}
# The first are the furthest from every model's own colour.
_SPARE_COLOURS = ("#B39DFF", "#A6D608", "#FF6FB5", "#5CE1E6", "#C9A27E", "#FF9E80", "#7F8FE0", "#A1A83A", "#E57373")
BRANCHES = {"sequential": Mark("#0072B2", "circle", "#FFFFFF"), "geographical": Mark("#E69F00", "triangle-up")}


def marks_for(models: Sequence[str]) -> list[Mark]:
    """Return each model's marker. An unknown or repeated model gets an unused one."""
    taken = {_MODELS[model].shape for model in models if model in _MODELS}
    free = sorted((shape for shape in reversed(SHAPES) if shape not in ("circle", "star")), key=taken.__contains__)
    marks: list[Mark] = []
    spares = 0
    for model in models:
        if model in _MODELS and _MODELS[model] not in marks:
            marks.append(_MODELS[model])
        else:
            marks.append(Mark(_SPARE_COLOURS[spares % len(_SPARE_COLOURS)], free[spares % len(free)]))
            spares += 1
    return marks


def projection_marks(model: Mark) -> dict[str, Mark]:
    """Return the markers of the points that are highlighted among a model's embeddings."""
    return {LAST_VISIT: HISTORY, TOP_1: model, GROUND_TRUTH: TRUTH, THIS_CASE: Mark("#111111", "circle", "#FFFFFF")}
