"""The widths that publishers print at, how much of a page a float may take, and the file formats."""

import math
from dataclasses import dataclass
from typing import Literal

from poicore.errors import PoicoreError

FORMATS = ("pdf", "svg", "png")
Size = Literal[
    "acm-page",
    "acm-column",
    "ieee-page",
    "ieee-column",
    "lncs",
    "elsevier-page",
    "elsevier-column",
    "elsevier-preprint",
]
_ABOVE_CAPTION = 14.0


@dataclass(frozen=True)
class PrintSize:
    """A figure's width and its page's height. Lengths other than `inches` are in points, from the LaTeX class."""

    title: str
    inches: float
    text_height: float
    caption_letter: float
    """A generous mean width for a letter of the caption."""
    caption_line: float
    spans_columns: bool = False

    @property
    def width(self) -> float:
        return self.inches * 72

    @property
    def is_column(self) -> bool:
        return self.inches < 4

    def room_above(self, caption: str) -> float:
        """Return the height of the tallest figure that fits on a page with this caption."""
        lines = math.ceil(len(f"Figure 10: {caption}") * self.caption_letter / self.width)
        return self.text_height - _ABOVE_CAPTION - lines * self.caption_line


SIZES: dict[str, PrintSize] = {
    "acm-page": PrintSize("ACM page", 7.006, 623, 4.8, 11, spans_columns=True),
    "acm-column": PrintSize("ACM column", 3.337, 623, 4.8, 11),
    "ieee-page": PrintSize("IEEE page", 7.16, 669, 3.5, 9, spans_columns=True),
    "ieee-column": PrintSize("IEEE column", 3.5, 669, 3.5, 9),
    "lncs": PrintSize("LNCS", 4.803, 547, 4.5, 11),
    "elsevier-page": PrintSize("Elsevier page", 7.223, 679, 4.0, 9.5, spans_columns=True),
    "elsevier-column": PrintSize("Elsevier column", 3.487, 679, 4.0, 9.5),
    "elsevier-preprint": PrintSize("Elsevier preprint", 4.774, 547, 4.0, 9.5),
}


def checked_format(form: str) -> str:
    if form not in FORMATS:
        raise PoicoreError(f"A figure cannot be saved as {form!r}. End the file's name with .pdf, .svg or .png.")
    return form
