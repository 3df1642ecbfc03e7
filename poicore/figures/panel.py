"""The interface between a case figure's layout and its panels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from poicore.figures.canvas import Box

Plotted = dict[str, Any]


@dataclass(frozen=True)
class Body:
    """A panel that has been measured for a width. It gets its `best` height if the page has room."""

    least: float
    best: float
    draw: Callable[[Box], Plotted]
    """Returns the numbers that were plotted, and under `shows` any remark for the caption."""
