"""Material Design Icons as vector paths. Each is centred in a square from -1 to 1, with y down."""

from functools import cache

from fonticon_mdi7 import MDI7
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath

# The library draws nearly every icon within 22 of its 24 units.
_FONT_SIZE = 2 * 24 / 22
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}


@cache
def outline(name: str) -> Path:
    character = getattr(MDI7, name.replace("-", "_"))[-1]
    glyph = TextPath((0, 0), character, _FONT_SIZE, FontProperties(fname=MDI7.__font_file__))
    return Path((glyph.vertices - glyph.get_extents().get_points().mean(axis=0)) * [1, -1], glyph.codes)


@cache
def svg_path(name: str) -> str:
    """Return an icon's outline as the `d` attribute of an SVG path."""
    return "".join(
        _COMMANDS[code] + " ".join(f"{value:.2f}" for value in points) if code in _COMMANDS else "Z"
        for points, code in outline(name).iter_segments(simplify=False)
    )
