"""What a figure's layout knows of a panel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from poicore.figures.canvas import Box

Plotted = dict[str, object]


@dataclass(frozen=True)
class Body:
    """A panel that has been measured for a width. It gets its `best` height if the page has room."""

    least: float
    best: float
    draw: Callable[[Box], Mapping[str, object]]
    """It gives back the numbers that it plotted, and under `shows` anything more that the caption must say."""
