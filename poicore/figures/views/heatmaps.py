"""Heatmaps over a case's check-ins."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm

from poicore import text
from poicore.explain import findings
from poicore.figures.canvas import LINE, RULE, Box, PrintFigure
from poicore.figures.scene import Scene
from poicore.figures.views.view_panel import GAMMA, scale_strip, visits_back
from poicore.models.explanations import Explanation

ABOVE, BELOW = LINE + 1, 19.0
_SHARE_SHOWN = 0.95
_NAMES_SHARE = 0.55
_HEAT = LinearSegmentedColormap.from_list("heat", ["#FFFBEF", "#F0B233", "#A85400", "#3B1A00"])


def _heatmap(figure: PrintFigure, box: Box, values: np.ndarray, x: np.ndarray, title: str) -> Axes:
    axes = figure.plot_in(box.inset(top=ABOVE, bottom=BELOW))
    low, high = min(0.0, np.nanmin(values)), np.nanmax(values)
    y = np.arange(len(values) + 1) + 0.5
    axes.pcolormesh(x, y, values, cmap=_HEAT, norm=PowerNorm(GAMMA, low, high), edgecolors="face", lw=0.1)
    axes.set_ylim(len(values) + 0.5, 0.5)
    axes.set_title(title, pad=3)
    axes.tick_params(length=0)
    axes.spines[:].set(visible=True, color=RULE)
    scale_strip(figure, box.above(box.height - LINE)[1], _HEAT, f"{low:.2g}", f"{high:.2g}")
    return axes


def recent_count(scene: Scene, values: np.ndarray) -> int:
    """Return how many of the latest check-ins to draw. Old ones whose values [rows, T] are almost 0 are left off."""
    needed = findings.latest_visits_with_share(np.abs(values).sum(axis=0), _SHARE_SHOWN)
    return min(values.shape[1], max(len(scene.visits), needed))


def _shortened(figure: PrintFigure, name: str, width: float) -> str:
    forms = (text.shorten(name, length) for length in range(len(name), 0, -1))
    return next((form for form in forms if figure.width_of(form) <= width), "…")


def by_steps_back(
    figure: PrintFigure, box: Box, scene: Scene, values: np.ndarray, names: list[str], title: str
) -> None:
    """Draw values [rows, T] over the latest check-ins, with a name for each row."""
    names = [_shortened(figure, name, _NAMES_SHARE * box.width) for name in names]
    count = recent_count(scene, values)
    plot = box.inset(left=max(map(figure.width_of, names)) + 3, right=3)
    axes = _heatmap(figure, plot, values[:, -count:], np.arange(count, -1, -1) + 0.5, title)
    axes.set_yticks(range(1, len(names) + 1), names)
    visits_back(axes, count)


def among_visits(
    figure: PrintFigure, box: Box, scene: Scene, found: Explanation, matrix: np.ndarray
) -> tuple[np.ndarray, Box]:
    """Draw the attention among the numbered check-ins at the box's left. Return that block, and the rest of the box."""
    box, rest = box.inset(left=11).beside(float(np.clip(box.height - ABOVE - BELOW + 6, 58, 0.27 * box.width)), 7)
    numbers = findings.visit_numbers(scene.case, findings.visits_read(scene.case, found), len(scene.visits)).tolist()
    count = max(1, sum(number > 0 for number in numbers))
    recent = matrix[-count:, -count:]
    if earlier := int(len(matrix) > count):
        recent = np.column_stack([np.nansum(matrix[-count:, :-count], axis=1), recent])
    axes = _heatmap(figure, box, recent, np.arange(-earlier, count + 1) + 0.5, "Attention")

    def labels(room: float) -> list[str]:
        every = int(np.ceil(count * (9.5 if numbers[-1] > 9 else 7.2) / room))
        return ["" if (numbers[-1] - number) % every or number < 1 else str(number) for number in numbers[-count:]]

    axes.set_xticks(range(1 - earlier, count + 1), ["…"] * earlier + labels(box.width * count / (count + earlier)))
    axes.set_yticks(range(1, count + 1), labels(box.height - ABOVE - BELOW))
    return recent, rest
