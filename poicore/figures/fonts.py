"""The choice of fonts for a figure's text, and their embedding in SVG."""

import base64
import io
import string
from collections.abc import Iterable
from functools import cache, lru_cache

from fontTools import subset
from fontTools.ttLib import TTFont
from matplotlib import font_manager

_BASE_FAMILY = "DejaVu Sans"
# Always embedded, so that most figures can reuse one subset of the font. Cutting it takes longer than drawing.
_USUAL_LETTERS = string.printable + "★†✓✗×−–…≥©é"


def _open(path: str) -> TTFont:
    return TTFont(path, fontNumber=0, lazy=True)


@cache
def _letters(path: str) -> frozenset[int]:
    return frozenset(font_manager.get_font(path).get_charmap())


def _installed() -> list[tuple[str, str]]:
    """Return the family and file of each regular font. TrueType comes first, because publishers ask for it."""
    manager = font_manager.fontManager
    # matplotlib's own list is made once, and misses a font that was installed later.
    for path in set(font_manager.findSystemFonts()) - {entry.fname for entry in manager.ttflist}:
        try:
            manager.addfont(path)
        except (OSError, RuntimeError, NotImplementedError):
            continue
    regular = {(e.name, e.fname) for e in manager.ttflist if e.style == "normal" and 350 <= int(e.weight) <= 500}
    usable = [font for font in regular if "last resort" not in font[0].lower()]
    return sorted(usable, key=lambda font: ("glyf" not in _open(font[1]), "Serif" in font[0], "Mono" in font[0], font))


def base_font_has(text: str) -> bool:
    return set(map(ord, text)) <= _letters(font_manager.findfont(_BASE_FAMILY))


def families_for(texts: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return font families that together have every character, and a note if some are missing."""
    families = [_BASE_FAMILY]
    missing = {ord(letter) for text in texts for letter in text.replace("\n", "")}
    missing -= _letters(font_manager.findfont(_BASE_FAMILY))
    for family, path in _installed() if missing else []:
        if missing & _letters(path):
            families.append(family)
            missing -= _letters(path)
    if not missing:
        return families, []
    return families, [
        f"No installed font has the characters {''.join(map(chr, sorted(missing)[:8]))}, so they show as boxes. "
        "Install one that does: on Debian or Ubuntu, fonts-droid-fallback for Chinese and Japanese, fonts-nanum for "
        "Korean, or fonts-noto-core for most other scripts."
    ]


@lru_cache(maxsize=32)
def _font_face(family: str, weight: str, letters: frozenset[str]) -> str:
    font = _open(font_manager.findfont(font_manager.FontProperties(family=[family], weight=weight)))
    options = subset.Options(layout_features=["kern"], hinting=False)
    options.drop_tables += ["FFTM", "MATH"]
    cutter = subset.Subsetter(options)
    cutter.populate(text="".join(letters))
    cutter.subset(font)
    font.recalcTimestamp = False
    font.save(packed := io.BytesIO())
    source = f"url(data:font/ttf;base64,{base64.b64encode(packed.getvalue()).decode()})"
    return f"@font-face{{font-family:'{family}';font-weight:{weight};src:{source}}}"


def embed_in_svg(svg: str, families: Iterable[str]) -> str:
    """Put the glyphs that an SVG's text uses into the file."""
    letters = frozenset(svg + _USUAL_LETTERS)
    faces = [
        _font_face(family, weight, letters)
        for family in families
        for weight in (("normal", "bold") if family == _BASE_FAMILY else ("normal",))
    ]
    return svg.replace("<defs>", f'<defs>\n  <style type="text/css">{"".join(faces)}</style>', 1)
