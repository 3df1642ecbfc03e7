"""A figure at its exact printed size, laid out in points and saved with embedded fonts."""

import io
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch, Polygon
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from poicore.figures import fonts, icons, pins
from poicore.figures.palette import SHAPES, Mark
from poicore.figures.sizes import checked_format

TYPE, LINE = 7.0, 8.6
BADGE = 5.2
"""A plain badge's radius."""
MARKER = 5.5
INK, SOFT_INK, RULE = "#1A1A1A", "#555555", "#B8BEC6"
_STYLE: dict[Any, Any] = {
    **dict.fromkeys(("font.size", "axes.titlesize", "axes.labelsize", "legend.fontsize"), TYPE),
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {"major.size": 2, "major.pad": 1.5, "major.width": 0.5, "minor.size": 0}.items()
    },
    **{"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "poicore", "text.parse_math": False},
    **{"axes.linewidth": 0.5, "axes.labelpad": 2, "axes.spines.top": False, "axes.spines.right": False},
    **{"text.color": INK, "axes.edgecolor": SOFT_INK, "lines.linewidth": 0.9, "text.hinting": "none"},
    "hatch.linewidth": 0.35,
    **{"legend.frameon": False, "legend.borderaxespad": 0, "legend.handlelength": 1, "legend.handletextpad": 0.5},
}
# A line may end after a space, a slash outside an address, or any Chinese or Japanese character.
_WORD = re.compile(r"(?:\w+\.org/\S+|[\u3000-\u9fff]|[^\s/\u3000-\u9fff]+|/)(?: ?[/†])? ?")
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
# matplotlib's settings are global, and a server draws in several threads.
_DRAWING = threading.RLock()


@dataclass(frozen=True)
class Box:
    """A rectangle in points, from the figure's top left."""

    left: float
    top: float
    width: float
    height: float

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Box":
        return Box(self.left + left, self.top + top, self.width - left - right, self.height - top - bottom)

    def beside(self, width: float, gap: float = 0) -> tuple["Box", "Box"]:
        return self.inset(right=self.width - width), self.inset(left=width + gap)

    def above(self, height: float, gap: float = 0) -> tuple["Box", "Box"]:
        return self.inset(bottom=self.height - height), self.inset(top=height + gap)


class PrintFigure(Figure):
    """A figure with `notes` for its author, such as that a font is missing, and the `credits` of its maps."""

    def __init__(self, width: float, height: float, texts: Iterable[str] = (), print_dpi: int = 400) -> None:
        self.families, self.notes = fonts.families_for(texts)
        self.print_dpi = print_dpi
        self.credits: set[str] = set()
        self._widths: dict[tuple[str, bool], float] = {}
        with self.styled():
            super().__init__(figsize=(width / 72, height / 72), dpi=144)

    @contextmanager
    def styled(self) -> Iterator[None]:
        with _DRAWING, mpl.rc_context(), warnings.catch_warnings():
            mpl.rcdefaults()
            mpl.rcParams.update({**_STYLE, "font.family": self.families})
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield

    def savefig(self, fname: Any, **options: Any) -> None:
        named = isinstance(fname, str | Path)
        form = (options.pop("format", None) or (Path(fname).suffix[1:] if named else "") or "png").lower()
        options = {"dpi": self.print_dpi, "metadata": _UNDATED.get(form), **options}
        with self.styled():
            super().savefig(drawn := io.BytesIO(), format=form, **options)
        data = drawn.getvalue()
        if form == "svg":
            data = fonts.embed_in_svg(data.decode(), self.families).encode()
        Path(fname).write_bytes(data) if named else fname.write(data)

    def as_bytes(self, form: str) -> bytes:
        self.savefig(buffer := io.BytesIO(), format=checked_format(form))
        return buffer.getvalue()

    def note(self, words: str) -> None:
        if words not in self.notes:
            self.notes.append(words)

    def warn_of_notes(self) -> None:
        for note in self.notes:
            warnings.warn(note, stacklevel=3)

    def set_height(self, height: float) -> None:
        """Move the bottom edge. What is drawn keeps its size, and its distance from the top."""
        ratio = self.get_figheight() * 72 / height
        for axes in self.axes:
            left, bottom, width, tall = axes.get_position(original=True).bounds
            axes.set_position((left, 1 - (1 - bottom) * ratio, width, tall * ratio))
        self.set_figheight(height / 72)

    def plot_in(self, box: Box) -> Axes:
        width, height = self.get_size_inches() * 72
        bottom = 1 - (box.top + box.height) / height
        return self.add_axes((box.left / width, bottom, box.width / width, box.height / height))

    def sheet_in(self, box: Box) -> Axes:
        """Add bare axes whose units are points from the box's top left."""
        axes = self.plot_in(box)
        axes.set(xlim=(0, box.width), ylim=(box.height, 0))
        axes.set_axis_off()
        return axes

    def width_of(self, text: str, bold: bool = False) -> float:
        if text and (text, bold) not in self._widths:
            font = FontProperties(family=self.families, size=TYPE, weight="bold" if bold else "normal")
            self._widths[text, bold] = text_to_path.get_text_width_height_descent(text, font, False)[0]
        return self._widths.get((text, bold), 0.0)

    def widest_word(self, text: str) -> float:
        return max((self.width_of(word.rstrip()) for word in _WORD.findall(text)), default=0.0)

    def wrap(self, text: str, width: float, bold: bool = False) -> list[str]:
        """Break text into lines. A word is broken only if it is wider than a whole line."""
        lines = [""]
        for word in _WORD.findall(" ".join(text.split())):
            for piece in [word] if self.width_of(word.rstrip(), bold) <= width else word:
                if lines[-1] and self.width_of((lines[-1] + piece).rstrip(), bold) > width:
                    lines.append("")
                lines[-1] += piece
        return [line.strip() for line in lines]

    def side_labels(self, labels: Sequence[str], widest: float) -> tuple[list[str], float, int]:
        """Wrap tick labels. Return them with their width and their greatest number of lines."""
        wrapped = [[line for part in label.split("\n") for line in self.wrap(part, widest)] for label in labels]
        width = max(self.width_of(line) for lines in wrapped for line in lines)
        return ["\n".join(lines) for lines in wrapped], width, max(map(len, wrapped))

    def write(self, text: str, left: float, top: float, width: float, bold: bool = False, colour: str = INK) -> float:
        """Write wrapped text, and return its height."""
        lines = self.wrap(text, width, bold)
        sheet = self.sheet_in(Box(left, top, width, LINE))
        write_lines(sheet, 0, TYPE, lines, weight="bold" if bold else "normal", color=colour)
        return LINE * len(lines)


def round_ticks(most: int, **options: Any) -> MaxNLocator:
    return MaxNLocator(most, steps=[1, 2, 5, 10], **options)


def marker_style(mark: Mark, size: float = MARKER) -> dict[str, Any]:
    outline = SHAPES[mark.shape]
    return {"marker": np.vstack([outline, outline[:1]]), "ms": size, "mfc": mark.colour, "mec": INK, "mew": 0.4}


def write_lines(sheet: Axes, x: float, baseline: float, lines: Sequence[str], **style: Any) -> None:
    for number, line in enumerate(lines):
        sheet.text(x, baseline + number * LINE, line, **style)


def pdf_picture(data: bytes, dpi: int) -> Any:
    """Render a PDF's first page as a PIL image, for a preview."""
    import pypdfium2

    # PDFium cannot be entered by two threads at once.
    with _DRAWING, pypdfium2.PdfDocument(data) as document:
        return document[0].render(scale=dpi / 72).to_pil().copy()


def draw_badges(sheet: Axes, badges: Sequence[pins.Badge], x: float, y: float, scale: float = BADGE) -> None:
    """Draw a pin's badges, centred on a point."""
    for badge, middle in zip(badges, pins.centres(badges) * scale + [x, y], strict=True):
        on_top: dict[str, Any] = {"zorder": 5, "clip_on": False}
        if badge.icon:
            placed = Affine2D().scale(scale * np.abs(badge.outline).max()).translate(*middle)
            icon = icons.outline(badge.icon).transformed(placed)
            sheet.add_artist(PathPatch(icon, fc=badge.mark.ink, lw=0, gid="icon", **on_top))
        else:
            outline = badge.outline * [scale, -scale] + middle
            sheet.add_artist(Polygon(outline, fc=badge.mark.colour, ec=INK, lw=0.4, gid="badge", **on_top))
        if badge.text:
            sheet.text(middle[0], middle[1] + 0.36 * TYPE, badge.text, color=badge.mark.ink, ha="center", zorder=6)
