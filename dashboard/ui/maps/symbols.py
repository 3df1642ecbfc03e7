"""The palette's marks as SVG, for pins and legends."""

import base64
from collections.abc import Sequence

import numpy as np

from poicore.figures import icons, pins
from poicore.figures.palette import Mark

Symbol = pins.Badge | Mark | Sequence[str] | str
BADGE_PIXELS = 10.0
_SHARPNESS = 2
_PLATE = 'fill="#fff" stroke="#66707C" stroke-width="0.8"'


def _url(width: float, height: float, corner: np.ndarray, body: str) -> str:
    size = f'width="{width * _SHARPNESS:.0f}" height="{height * _SHARPNESS:.0f}"'
    view = f'viewBox="{corner[0]} {corner[1]} {width} {height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {view}>{body}</svg>'
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


# The arrowhead points east, and deck.gl colours it.
ARROWHEAD = {
    "url": _url(16, 16, np.array([-8, -8]), '<path d="M8 0L-7 6.5L-4 0L-7 -6.5Z"/>'),
    "width": 16 * _SHARPNESS,
    "height": 16 * _SHARPNESS,
    "mask": True,
}


def icon_url(icon: str, colour: str) -> str:
    return _url(24, 24, np.array([-12, -12]), _icon(icon, colour, 0, 0, 11))


def _icon(icon: str, colour: str, x: float, y: float, reach: float) -> str:
    placed = f"translate({x:.1f} {y:.1f}) scale({reach:.1f})"
    return f'<path d="{icons.svg_path(icon)}" fill="{colour}" transform="{placed}"/>'


def _badge(badge: pins.Badge, x: float, y: float) -> str:
    if badge.icon:
        return _icon(badge.icon, badge.mark.ink, x, y, BADGE_PIXELS * np.abs(badge.outline).max())
    points = " ".join(f"{x + dx:.1f},{y - dy:.1f}" for dx, dy in badge.outline * BADGE_PIXELS)
    font = 'font-family="Helvetica,Arial,sans-serif" font-size="12.5" font-weight="700" text-anchor="middle"'
    return (
        f'<polygon points="{points}" fill="{badge.mark.colour}" stroke="#fff" stroke-width="1.2"/>'
        f'<text x="{x:.1f}" y="{y + 4.4:.1f}" fill="{badge.mark.ink}" {font}>{badge.text}</text>'
    )


def pin_icon(badges: Sequence[pins.Badge], offset: np.ndarray, ink: str) -> tuple[dict[str, object], float]:
    """A dot at the place, a leader, and the badges `offset` pixels away. Returns deck.gl's icon and its height."""
    x, y = middle = offset * [1, -1]
    half = np.array(pins.size_of(badges)) * BADGE_PIXELS / 2 + 2
    low, high = np.floor(np.minimum(middle - half, -5)), np.ceil(np.maximum(middle + half, 5))
    leader = f'<path d="M0 0L{x:.1f} {y:.1f}" stroke="{ink}" stroke-width="1"/><circle r="3" fill="{ink}"/>'
    body = leader if offset.any() else ""
    if len(badges) > 1:
        (left, top), (wide, tall) = middle - half + 2, 2 * half - 4
        body += f'<rect x="{left:.1f}" y="{top:.1f}" width="{wide:.1f}" height="{tall:.1f}" rx="6" {_PLATE}/>'
    body += "".join(
        _badge(badge, *at) for badge, at in zip(badges, middle + pins.centres(badges) * BADGE_PIXELS, strict=True)
    )
    width, height = high - low
    numbers = np.array([width, height, *-low]) * _SHARPNESS
    icon = dict(zip(("width", "height", "anchorX", "anchorY"), numbers.tolist(), strict=True))
    return {"url": _url(width, height, low, body), **icon}, float(height)


def badge_image(badge: pins.Badge, height: int = 20) -> str:
    width = max(32, round(badge.width * BADGE_PIXELS) + 6)
    url = _url(width, 32, np.array([-width / 2, -16]), _badge(badge, 0, 0))
    size = f'width="{width * height / 32:.0f}" height="{height}"'
    return f'<img src="{url}" alt="{badge.text}" {size} style="vertical-align:middle">'


def swatch(symbol: Symbol) -> str:
    """HTML for a badge, a mark, a scale of colours, or a line of one colour."""
    if isinstance(symbol, pins.Badge):
        return badge_image(symbol, 26)
    if isinstance(symbol, Mark):
        return badge_image(pins.Badge(symbol))
    if isinstance(symbol, str):
        paint = f"width:20px;height:3px;background:{symbol}"
    else:
        paint = f"width:64px;height:10px;background:linear-gradient(90deg,{','.join(symbol)})"
    return (
        f'<span style="display:inline-block;vertical-align:middle;border-radius:2px;margin-right:3px;{paint}"></span>'
    )
