"""Bars of the top scores, each split by the past check-ins that give it."""

import numpy as np
from matplotlib.patches import Rectangle

from poicore import text
from poicore.explain import contributions
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, SOFT_INK, TYPE, Box, PrintFigure, write_lines
from poicore.figures.panel import Body, Plotted
from poicore.figures.views.view_panel import BASELINE, SMALL_BADGE, Explained, fitted, put_badges, put_key, tint
from poicore.models.explanations import AttentionExplanation, LagExplanation

Summed = Explained[AttentionExplanation] | Explained[LagExplanation]
_PITCH, _THICKNESS, _KEY = 11.5, 8.8, 10.0
_ELSEWHERE = "#D9DDE2"


def source_poi(explained: Summed) -> str:
    return contributions.Source.of(explained.found.shares[0], explained.visits).poi


def _segments(explained: Summed, candidate: int) -> list[tuple[str, list[str], float]]:
    """Return the kind, the possible labels and the amount of each part of a candidate's score."""
    shares = explained.found.shares[candidate]
    is_cited = np.isin(np.arange(len(shares)), explained.cited)
    at_poi = (explained.visits["poi"] == explained.found.candidates[candidate]).to_numpy()
    there = at_poi & ~is_cited
    count = int(there.sum())
    labels = (
        [f"{count} more", f"+{count}"] if (at_poi & is_cited).any() else [text.counted(count, "check-in"), f"{count}"]
    )
    return [
        *(("cited", [letter], float(shares[at])) for at, letter in explained.letters.items()),
        ("there", labels, float(shares[there].sum())),
        ("elsewhere", [], float(shares[~there & ~is_cited].sum())),
    ]


def score_bars(explained: Summed, figure: PrintFigure, width: float, count: int, remark: str = "") -> Body:
    """Measure the bars of the top `count` predictions and the ground truth, under a sentence on the first."""
    scene, found, mark = explained.scene, explained.found, explained.shown.mark
    ranked = pins.Ranking("", mark, found.candidates[:count].tolist(), found.rank).ranked(scene.case.truth)
    pois = [poi for _, poi in ranked]
    shown = list(map(found.candidates.tolist().index, pois))
    source = contributions.Source.of(found.shares[0], explained.visits)
    lines = figure.wrap(source.describe(f"at {scene.labels[source.poi]}", f"the top score{remark}."), width)
    height = LINE * len(lines) + 2 + _PITCH * len(shown) + _KEY
    colours = {"cited": mark.colour, "there": tint(mark.colour, 0.4), "elsewhere": _ELSEWHERE}

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        write_lines(sheet, 0, TYPE, lines)
        badges = [pins.rank_badge(mark, rank) for rank, _ in ranked]
        indent = SMALL_BADGE * max(badge.width for badge in badges) + 2.5
        names = [fitted(figure, explained.candidate_name(poi), 0.5 * width - indent) for poi in pois]
        totals = [f"{score:.{2 if abs(found.scores[0]) >= 0.1 else 3}f}" for score in found.scores[shown]]
        left = indent + max(map(figure.width_of, names)) + 4
        segments = [_segments(explained, row) for row in shown]
        amounts = np.array([[amount for *_, amount in row] for row in segments])
        low, high = amounts.clip(max=0).sum(axis=1).min(), amounts.clip(min=0).sum(axis=1).max()
        scale = (width - left - max(map(figure.width_of, totals)) - 4) / max(high - low, 1e-30)
        zero = left - low * scale
        y = LINE * len(lines) + 2 + _PITCH / 2
        for badge, name, total, row in zip(badges, names, totals, segments, strict=True):
            put_badges(sheet, [badge], 0, y)
            sheet.text(indent, y + BASELINE, name)
            ends = {True: zero, False: zero}
            for kind, forms, amount in row:
                start, length = ends[amount >= 0], amount * scale
                ends[amount >= 0] += length
                corner = (start, y - _THICKNESS / 2)
                edge = 0.5 if abs(length) > 1.5 else 0
                sheet.add_artist(Rectangle(corner, length, _THICKNESS, fc=colours[kind], ec="white", lw=edge))
                if fitting := [form for form in forms if figure.width_of(form) + 2 < abs(length)]:
                    ink = mark.ink if kind == "cited" else INK
                    sheet.text(start + length / 2, y + BASELINE, fitting[0], ha="center", color=ink)
            sheet.text(ends[True] + 2.5, y + BASELINE, total.replace("-", "−"), color=SOFT_INK)
            sheet.plot([zero, zero], [y - _PITCH / 2, y + _PITCH / 2], color=SOFT_INK, lw=0.5)
            y += _PITCH
        key = {
            "Other check-ins at that POI" if explained.cited else "At that POI": "there",
            "At other POIs": "elsewhere",
        }
        key = ({text.listed(list(explained.letters.values())): "cited"} if explained.cited else {}) | key
        put_key(figure, sheet, {label: {"fc": colours[kind]} for label, kind in key.items()}, 0, y - 0.5)
        return {"candidates": scene.names(pois), "shares": found.shares[shown]}

    return Body(height, height, draw)
