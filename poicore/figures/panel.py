"""What a figure's layout knows of a panel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from poicore.figures.canvas import Box


@dataclass(frozen=True)
class Body:
    """A panel that has been measured for a width. It gets its `best` height if the page has room."""

    least: float
    best: float
    draw: Callable[[Box], dict[str, Any]]
    """It gives back the numbers that it plotted, and under `shows` anything more that the caption must say."""
