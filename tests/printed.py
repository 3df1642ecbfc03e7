"""Reading a printed figure back."""

import io
import itertools

import numpy as np
import pytest
import shapely
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from pypdf import PdfReader

from poicore.figures.canvas import pdf_picture

PLAIN = {"background": "pois", "perplexity": 5}


def pdf_of(figure):
    figure.savefig(file := io.BytesIO(), format="pdf")
    return PdfReader(file).pages[0]


def assert_legible(figure):
    """Every text is 7 pt or more, inside the figure, and clear of every other. Gives the texts."""
    drawn, draw = [], Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn.append((text.get_text(), text.get_fontsize(), text.get_window_extent(renderer).frozen()))
        return draw(text, renderer)

    with figure.styled(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(figure).draw()
    assert min(size for _, size, _ in drawn) >= 7
    page = figure.bbox.padded(1.5)
    assert [words for words, _, box in drawn if not (page.contains(*box.min) and page.contains(*box.max))] == []
    assert [
        (a[0], b[0]) for a, b in itertools.combinations(drawn, 2) if a[2].padded(-1).overlaps(b[2].padded(-1))
    ] == []
    return [words for words, _, _ in drawn]


def colour_share(figure, colour):
    return (
        np.abs(np.array(pdf_picture(figure.as_bytes("pdf"), 60).convert("RGB")).astype(int) - colour).max(axis=2) < 6
    ).mean()


def assert_pins_are_clear(figure):
    """No badge on a map is cut by its edge, or covers another."""
    maps = [axes for axes in figure.axes if axes.get_gid() == "map"]
    assert maps
    for sheet in maps:
        badges = [shapely.Polygon(each.get_xy()) for each in sheet.get_children() if each.get_gid() == "badge"]
        (left, right), (bottom, top) = sheet.get_xlim(), sheet.get_ylim()
        assert all(shapely.box(left, top, right, bottom).contains(badge) for badge in badges)
        assert shapely.union_all(badges).area == pytest.approx(sum(badge.area for badge in badges), rel=0.002)


def places_on_the_map(composed, pois):
    """Those of the POIs that lie in one of the map's frames."""
    frames = shapely.union_all([shapely.Polygon(corners) for corners in composed.plotted["panels"]["(a)"]["frames"]])
    places = composed.scene.case.dataset.places_by_id(pois)
    return set(places["poi"][shapely.contains_xy(frames, places["lat"], places["lon"])])
