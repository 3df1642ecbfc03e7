"""HMT-GRN's beam: from large geohash cells down to POIs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import geo, text
from poicore.data.dataset import with_distinct_labels
from poicore.explain.findings import level_name, level_size, levels_with_a_choice, path_shares
from poicore.figures import map_layout, pins
from poicore.figures.palette import CLASSIFIER, HISTORY, KEPT, MUTED, PRUNED, TRUTH, Mark
from poicore.models.explanations import RANKED_BY_BEAM, BeamExplanation, BeamLevel
from ui import charts, maps, window
from ui.choice import Choice
from ui.controls import widgets
from ui.inside import Inside, Tab, choose_run_and_case, look_inside, printed, show_tabs
from ui.maps import basemap, case_map
from ui.maps.viewport import Viewport
from ui.page import control_row, heading, md, table
from ui.selection import DATASET

_LEVEL = Choice("level", str)
_WIDTH = Choice("beam_width", int, owner=DATASET)
_KEPT_NODES = 5
_PRUNED_NODES = 2
_MAP_HEIGHT = 440


def _names(inside: Inside[BeamExplanation], level: BeamLevel) -> np.ndarray:
    return level.cells if level.precision else pd.Series(level.cells).map(inside.case.labels(level.cells)).to_numpy()


def _level_layers(
    inside: Inside[BeamExplanation], level: BeamLevel, scale: list[str], pinned: pd.DataFrame
) -> tuple[Viewport, list[Any]]:
    """The layers of a level's kept and pruned cells or POIs, and a viewport for the likeliest ones and the pins."""
    probability = np.exp(level.log_probability)
    kept = level.kept
    shares = path_shares(level)
    strength = np.sqrt(shares)
    fills = np.array(maps.shades(strength, scale, 160 if level.precision else 220))[kept]
    states = np.where(kept, "kept", np.where(level.reached, "pruned", "never reached"))
    tips = np.array(list(map("{} · {:.2%} · {}".format, _names(inside, level), probability, states)))
    focus = (np.cumsum(shares) - shares < 0.8 * shares.sum()) & (np.arange(len(kept)) < 12)
    focus |= np.isin(level.cells, [*level.cells[: 4 if level.precision else 12], level.winner, level.truth or ""])
    size_px = window.map_size(1, _MAP_HEIGHT, spare=40)
    if not level.precision:
        places = inside.case.dataset.places_by_id(level.cells)
        view, _ = case_map.view_around(pd.concat([places[focus], pinned]), size_px, pinned["poi"].tolist())
        pruned = maps.dots("pruned", view, places[~kept], maps.rgb(PRUNED, 170), 3, tips[~kept])
        return view, [pruned, maps.dots("kept", view, places[kept], fills, 5 + 13 * strength[kept], tips[kept])]
    corners = np.array([geo.geohash_outline(cell) for cell in level.cells])
    near = map_layout.in_frame(corners[focus, 0, 1], corners[focus, 0, 0]) | (level.cells[focus] == level.winner)
    lon, lat = np.vstack([corners[focus][near].reshape(-1, 2), pinned[["lon", "lat"]].to_numpy()]).T
    faint = [maps.rgb(PRUNED, 22)] * int((~kept).sum())
    return Viewport.fitting(lat, lon, size_px), [
        maps.areas("pruned", corners[~kept], faint, maps.rgb(PRUNED, 130), 1, tip=tips[~kept]),
        maps.areas("kept", corners[kept], fills, maps.rgb("land"), 1, tip=tips[kept]),
    ]


def _level_map(inside: Inside[BeamExplanation], level: BeamLevel, above: BeamLevel | None) -> None:
    case = inside.case
    scale = KEPT[0 if level.precision else 1 :]
    badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
    for field, badge in pins.beam_badges(inside.found, case.truth, inside.mark).items():
        badges.setdefault(getattr(inside.found.levels[-1], field), []).append(badge)
    badges.setdefault(inside.visits["poi"].iat[-1], []).append(pins.Badge(HISTORY))
    view, layers = _level_layers(inside, level, scale, case.dataset.places_by_id(badges))
    if outlined := level if level.precision else above:
        outlines = {"truth": (outlined.truth, TRUTH.colour, 6), "winner": (outlined.winner, "ink", 2.2)}
        for name, (cell, colour, width) in outlines.items():
            if cell:
                layers.append(maps.areas(name, [geo.geohash_outline(cell).tolist()], None, maps.rgb(colour), width))
    layers.append(case_map.pin_layer(case, view, badges))
    legend: list[Any] = [
        (scale, "Kept, by its path's probability"),
        (Mark("#D3D5D8", "square"), "Pruned"),
        (basemap.colour_of("ink"), "Best path"),
        *([(TRUTH.colour, "Ground truth's path")] if case.truth else []),
        (inside.mark, "Beam's top-1"),
        (CLASSIFIER, "POI classifier's top-1"),
        (HISTORY, "Last check-in"),
        *case_map.truth_legend(case),
    ]
    what = "POIs"
    if level.precision:
        what = f"cells of {' by '.join(map(text.kilometres, geo.geohash_sides_km(level.winner)))} ({level_name(level)})"
    unused = "" if inside.found.used_beam else "The beam search did not affect this prediction. "
    caption = f"{unused}The beam keeps {level.kept.sum():,} of the {level.offered:,} {what} that it reaches."
    maps.show(case.dataset, view, layers, legend, caption, name=f"beam {level.precision}")


def _map(inside: Inside[BeamExplanation]) -> None:
    levels = {level_name(level): level for level in inside.found.levels}
    with control_row("level"):
        usual = level_name(levels_with_a_choice(inside.found)[-2:][0])
        name = widgets.segments("Level", _LEVEL, {name: level_size(level) for name, level in levels.items()}, usual)
    number = list(levels).index(name)
    _level_map(inside, levels[name], inside.found.levels[number - 1] if number else None)


def _tree_positions(levels: Sequence[BeamLevel]) -> list[dict[int, float]]:
    """For each level, the nodes to draw and their heights: the best few, and the parents of the nodes below."""
    shown: list[np.ndarray] = []
    parents: list[str] = []
    for level in levels[::-1]:
        best = np.where(level.kept, level.kept.cumsum() <= _KEPT_NODES, (~level.kept).cumsum() <= _PRUNED_NODES)
        shown.insert(0, np.flatnonzero(best | np.isin(level.cells, [*parents, level.winner, level.truth or ""])))
        parents = level.parents[shown[0]].tolist()
    positions = []
    above: dict[str, float] = {}
    for level, nodes in zip(levels, shown, strict=True):
        ordered = sorted(nodes, key=lambda node: above.get(level.parents[node], 0))
        positions.append({node: row - (len(nodes) - 1) / 2 for row, node in enumerate(ordered)})
        above = {level.cells[node]: height for node, height in positions[-1].items()}
    return positions


def _tree_edges(levels: Sequence[BeamLevel], positions: list[dict[int, float]]) -> list[go.Scatter]:
    styles = {
        "kept": {"color": MUTED, "width": 1},
        "pruned": {"color": PRUNED, "width": 1, "dash": "dot"},
        "truth": {"color": TRUTH.colour, "width": 5},
        "winner": {"color": charts.ink(), "width": 2},
    }
    points: dict[str, list[Any]] = {kind: [] for kind in styles}
    for depth, level in enumerate(levels[1:], 1):
        above = {levels[depth - 1].cells[node]: height for node, height in positions[depth - 1].items()}
        for node, height in positions[depth].items():
            cell = level.cells[node]
            paths = text.that_hold({"truth": cell == level.truth, "winner": cell == level.winner})
            if level.parents[node] in above:
                for kind in ("kept" if level.kept[node] else "pruned", *paths):
                    points[kind] += [(depth - 1, above[level.parents[node]]), (depth, height), (None, None)]
    return [
        go.Scatter(x=[x for x, _ in own], y=[y for _, y in own], mode="lines", line=styles[kind], hoverinfo="skip")
        for kind, own in points.items()
    ]


def _tree(inside: Inside[BeamExplanation]) -> None:
    levels = inside.found.levels
    positions = _tree_positions(levels)
    traces = _tree_edges(levels, positions)
    labels = []
    for depth, (level, heights) in enumerate(zip(levels, positions, strict=True)):
        nodes = list(heights)
        kept = level.kept[nodes]
        probability = np.exp(level.log_probability[nodes])
        is_starred = (level.cells[nodes] == level.truth) & (not level.precision)
        names = list(map(text.starred, _names(inside, level)[nodes], is_starred))
        marker = {
            "size": np.where(kept, 8 + 15 * np.sqrt(probability), 13),
            "opacity": 1,
            "line": {"color": charts.background(), "width": 1},
            "color": np.where(kept, inside.mark.colour, PRUNED),
            "symbol": np.where(kept, "circle", "x"),
        }
        tip = "{}<br>probability {:.2%}<br>path score {:.2f}"
        tips = list(map(tip.format, charts.literal(names), probability, level.path_score[nodes]))
        traces.append(charts.points([depth] * len(nodes), list(heights.values()), marker, tips=tips))
        style = {"showarrow": False, "font_size": 11, "bgcolor": charts.background(), "borderpad": 0, "align": "left"}
        style |= {"yanchor": "bottom", "yshift": 11} if level.precision else {"xanchor": "left", "xshift": 12}
        for y, name, is_kept in zip(heights.values(), charts.literal(names, 28), kept, strict=True):
            words = {"text": name} if is_kept else {"text": f"<s>{name}</s>", "font_color": PRUNED}
            labels.append({"x": depth, "y": y, **words, **style})
    axis = {
        "tickvals": list(range(len(levels))),
        "ticktext": [
            f"<b>{level_size(level)}</b><br>{level_name(level) if level.precision else ''}<br>"
            f"{level.kept.sum():,} of {level.offered:,} kept"
            for level in levels
        ],
        "side": "top",
        "range": [-0.4, len(levels) * 1.25 - 1],
        "showgrid": False,
        "zeroline": False,
    }
    height = 110 + 36 * max(map(len, positions))
    charts.show(
        traces, "beam tree", height, annotations=labels, xaxis=axis, yaxis={"visible": False, "autorange": "reversed"}
    )
    st.caption(
        "Dots are the best few paths that the beam kept at each level, sized by probability. Crosses are the best "
        "paths that it pruned. The dark line is the best path, and the thick line is the path to the ground truth. "
        "Cells are named by geohash, in which each additional character is a smaller cell within the previous one."
    )


def _selectivity(inside: Inside[BeamExplanation]) -> None:
    found = inside.found
    case = inside.case
    share = inside.run.record.measures.get(RANKED_BY_BEAM, 0.0)
    elsewhere = "" if case.split.protocol.new_places else " With first visits only, on Train, it ranks all of them."
    st.caption(
        "If the POI classifier's top-1 prediction is a POI that the user has visited, its ranking is used. "
        "Otherwise the user may be exploring, and the beam search's ranking is used. "
        f"The beam search ranks {share:.1%} of this run's test targets.{elsewhere}"
    )
    sides = (
        ("POI classifier", found.head_ranking, found.head_rank, not found.used_beam),
        ("Beam search", found.beam_ranking, found.beam_rank, found.used_beam),
    )
    for column, (title, pois, rank, taken) in zip(st.columns(2), sides, strict=True):
        with column:
            remarks = text.that_hold({" :green-badge[chosen]": taken, f" · the ground truth ranks {rank or 0:,}": rank})
            st.markdown(f"**{title}**" + "".join(remarks))
            places = with_distinct_labels(case.dataset.places_by_id(pois[:10]))
            names = list(map(text.starred, places["place"], places["poi"] == case.truth))
            rows = {"#": places.index + 1, "POI": names, "Visited before": places["poi"].isin(case.history["poi"])}
            widths = {"#": {"width": 30}, "POI": {"width": 280}, "Visited before": {"width": 90}}
            table(pd.DataFrame(rows), column_config=widths)


def _neighbours(inside: Inside[BeamExplanation]) -> None:
    about = {
        "spatial": "the nearest POIs in the same geohash cell",
        "temporal": "POIs visited in nearly the same hours of the week",
    }
    st.markdown(f"The graph neighbours of the last POI, {md(inside.visits['place'].iat[-1])}.")
    for column, (graph, meaning) in zip(st.columns(2), about.items(), strict=True):
        with column:
            around = inside.found.neighbours.get(graph)
            if around is None:
                st.info(f"This run has no {graph} graph.")
            elif len(around.pois) == 1:
                st.info(f"This POI has no {graph} neighbour, so it attends only to itself.")
            else:
                names = ["itself", *with_distinct_labels(inside.case.dataset.places_by_id(around.pois[1:]))["place"]]
                title = "Attention, averaged over dimensions"
                charts.bars(names, around.attention.tolist(), graph, title, inside.mark.colour, ".0%")
            st.caption(f"The {graph} graph links {meaning}.")


def main() -> None:
    heading("HMT-GRN's beam", "Why this prediction? A beam search narrows the likeliest regions down to a POI.")
    if not (chosen := choose_run_and_case(BeamExplanation)):
        return
    own = chosen[0].record.settings.get("beam", 0)
    widths = sorted({1, 2, 3, 5, 10, 20, 50, 100, 200, own})
    width = _WIDTH.value if _WIDTH.value in widths else own
    inside = look_inside(*chosen, BeamExplanation, beam=width)
    with st.container(gap="xsmall"):
        with control_row("beam"), st.popover(f"Beam width {width}", key="beam-width", type="tertiary"):
            hint = f"The run's own width is {own}. Choosing another repeats the search."
            widgets.one_of("Beam width", _WIDTH, widths, own, st.select_slider, width=300, help=hint)
        printed.show(inside)
    show_tabs(
        inside,
        Tab("Map", _map, [_LEVEL]),
        Tab("Tree of paths", _tree),
        Tab("The two rankings", _selectivity),
        Tab("Graph neighbours", _neighbours),
    )


if __name__ == "__main__":
    main()
