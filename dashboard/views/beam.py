"""HMT-GRN's beam: from large geohash cells down to POIs."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from poicore import geo, text
from poicore.data.dataset import with_distinct_labels
from poicore.explain.findings import level_name, level_size
from poicore.figures import framing, pins
from poicore.figures.palette import HISTORY, MUTED, TRUTH, Mark
from poicore.models.explanations import RANKED_BY_BEAM, BeamExplanation, BeamLevel
from ui import basemap, case_map, charts, maps, state, widgets, window
from ui.inside import Inside, choose_run_and_case, explained, look_inside
from ui.map_view import MapView
from ui.page import controls, heading, md, section, table

_KEPT_NODES, _PRUNED_NODES = 5, 2
_PRUNED = "#B3475F"
_MAP_HEIGHT = 385
_HEAD = Mark("#DDE3EA", "square")


def _names(inside: Inside[BeamExplanation], level: BeamLevel) -> list[str]:
    return (
        level.cells.tolist() if level.precision else list(map(inside.case.labels(level.cells).__getitem__, level.cells))
    )


def _level_map(inside: Inside[BeamExplanation], level: BeamLevel, above: BeamLevel | None) -> None:
    case, dataset, scale = inside.case, inside.case.dataset, charts.scale("blue")
    scale = scale if level.precision else scale[1:]
    probability = np.exp(level.log_probability)
    fills, kept = (
        maps.shades(np.sqrt(probability / probability.max()), scale, 160 if level.precision else 220),
        level.kept,
    )
    fates = np.where(kept, "kept", np.where(level.reached, "pruned", "never reached"))
    tips = np.array(
        [f"{name} · {p:.2%} · {fate}" for name, p, fate in zip(_names(inside, level), probability, fates, strict=True)]
    )
    badges = {case.truth: [pins.Badge(TRUTH)]} if case.truth else {}
    badges.setdefault(inside.found.beam_ranking[0], []).append(pins.Badge(inside.mark, "1"))
    badges.setdefault(inside.found.head_ranking[0], []).append(pins.Badge(_HEAD, "1"))
    badges.setdefault(inside.visits["poi"].iat[-1], []).append(pins.Badge(HISTORY))
    focus = (np.cumsum(probability) - probability < 0.8 * probability.sum()) & (np.arange(len(kept)) < 12)
    focus |= np.isin(level.cells, [*level.cells[: 4 if level.precision else 12], level.winner, level.truth or ""])
    room = window.room(inside.picture_share, _MAP_HEIGHT, spare=40)
    if level.precision:
        corners = np.array([geo.geohash_outline(cell) for cell in level.cells])
        near = framing.in_frame(corners[focus, 0, 1], corners[focus, 0, 0]) | (level.cells[focus] == level.winner)
        pinned = dataset.places_by_id(badges)[["lon", "lat"]].to_numpy()
        lon, lat = np.vstack([corners[focus][near].reshape(-1, 2), pinned]).T
        view = MapView.fitting(lat, lon, room)
        layers = [
            maps.areas(
                "pruned",
                corners[~kept],
                [maps.rgb(_PRUNED, 22)] * int((~kept).sum()),
                maps.rgb(_PRUNED, 130),
                1,
                tip=tips[~kept],
            ),
            maps.areas("kept", corners[kept], np.array(fills)[kept], maps.rgb("land"), 1, tip=tips[kept]),
        ]
    else:
        places = dataset.places_by_id(level.cells)
        view, _ = case_map.view_around(pd.concat([places[focus], dataset.places_by_id(badges)]), room, list(badges))
        layers = [
            maps.dots("pruned", view, places[~kept], maps.rgb(_PRUNED, 170), 3, tips[~kept]),
            maps.dots(
                "kept",
                view,
                places[kept],
                np.array(fills)[kept],
                5 + 13 * np.sqrt(probability[kept] / probability.max()),
                tips[kept],
            ),
        ]
    if outlined := level if level.precision else above:
        for name, cell, colour, width in (
            ("truth", outlined.truth, TRUTH.colour, 6),
            ("winner", outlined.winner, "ink", 2.2),
        ):
            layers += (
                [maps.areas(name, [geo.geohash_outline(cell).tolist()], None, maps.rgb(colour), width)] if cell else []
            )
    legend: list[Any] = [
        (scale, f"Kept: probability 0 to {probability.max():.1%}"),
        (Mark("#E3B9C2", "square"), "Pruned"),
        (basemap.colour_of("ink"), "Winning path"),
        *([(TRUTH.colour, "Truth's path")] if case.truth else []),
        (inside.mark, "Beam's first choice"),
        (_HEAD, "POI head's first choice"),
        (HISTORY, "Last visit"),
        *case_map.truth_legend(case),
    ]
    maps.show(dataset, view, [*layers, case_map.pin_layer(case, view, badges)], legend, name=f"beam {level.precision}")
    what = "POIs"
    if level.precision:
        what = f"cells of {' by '.join(map(text.kilometres, geo.geohash_sides_km(level.winner)))} ({level_name(level)})"
    unused = "" if inside.found.used_beam else "This search was not used. "
    st.caption(f"{unused}The beam keeps {kept.sum():,} of the {level.offered:,} {what} that it reaches.")


def _tree(inside: Inside[BeamExplanation]) -> None:
    levels = inside.found.levels
    # Each level shows its best few, and whatever the levels below need in order to hang from something.
    shown: list[np.ndarray] = []
    needed: list[str] = []
    for level in levels[::-1]:
        best = np.where(level.kept, level.kept.cumsum() <= _KEPT_NODES, (~level.kept).cumsum() <= _PRUNED_NODES)
        wanted = best | np.isin(level.cells, [*needed, level.winner, level.truth or ""])
        shown.insert(0, np.flatnonzero(wanted))
        needed = level.parents[wanted].tolist()
    heights: dict[str, float] = {}
    edges: dict[str, list[Any]] = {"other": [], "pruned": [], "truth": [], "winner": []}
    nodes, labels = [], []
    for depth, (level, picked) in enumerate(zip(levels, shown, strict=True)):
        picked = np.array(sorted(picked, key=lambda n: heights.get(level.parents[n], 0)))
        own = dict(zip(level.cells[picked], np.arange(len(picked)) - (len(picked) - 1) / 2, strict=True))
        kept = level.kept[picked]
        for cell, parent, is_kept in zip(level.cells[picked], level.parents[picked], kept, strict=True):
            paths = text.that_hold(
                {"other" if is_kept else "pruned": True, "truth": cell == level.truth, "winner": cell == level.winner}
            )
            for path in paths if parent in heights else []:
                edges[path] += [(depth - 1, heights[parent]), (depth, own[cell]), (None, None)]
        probability, names = np.exp(level.log_probability[picked]), np.array(_names(inside, level))[picked]
        names = [
            text.starred(name, cell == level.truth and not level.precision)
            for cell, name in zip(level.cells[picked], names, strict=True)
        ]
        marker = {
            "size": np.where(kept, 8 + 15 * np.sqrt(probability), 13),
            "opacity": 1,
            "line": {"color": charts.paper(), "width": 1},
            "color": np.where(kept, inside.mark.colour, _PRUNED),
            "symbol": np.where(kept, "circle", "x"),
        }
        tips = [
            f"{name}<br>probability {p:.2%}<br>path score {s:.2f}"
            for name, p, s in zip(charts.literal(names), probability, level.path_score[picked], strict=True)
        ]
        x, y = [depth] * len(picked), list(own.values())
        nodes.append(go.Scatter(x=x, y=y, mode="markers", marker=marker, hovertext=tips, hoverinfo="text"))
        where = {"yanchor": "bottom", "yshift": 11} if level.precision else {"xanchor": "left", "xshift": 12}
        style = {
            "x": depth,
            "showarrow": False,
            "font_size": 11,
            "bgcolor": charts.paper(),
            "borderpad": 0,
            "align": "left",
            **where,
        }
        for at, name, is_kept in zip(y, charts.literal(names, 28), kept, strict=True):
            labels.append(
                {"y": at, "text": name, **style}
                | ({} if is_kept else {"text": f"<s>{name}</s>", "font_color": _PRUNED})
            )
        heights = own
    styles = {
        "other": (MUTED, 1, "solid"),
        "pruned": (_PRUNED, 1, "dot"),
        "truth": (TRUTH.colour, 5, "solid"),
        "winner": (charts.ink(), 2, "solid"),
    }
    lines = [
        go.Scatter(
            x=[x for x, _ in points],
            y=[y for _, y in points],
            mode="lines",
            line=dict(zip(("color", "width", "dash"), styles[path], strict=True)),
            hoverinfo="skip",
        )
        for path, points in edges.items()
    ]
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
    charts.show(
        lines + nodes,
        "beam tree",
        110 + 36 * max(map(len, shown)),
        annotations=labels,
        xaxis=axis,
        yaxis={"visible": False, "autorange": "reversed"},
    )
    st.caption(
        "The best few paths that the beam kept at each level, as dots that are larger if likelier, and the best that "
        "it pruned, crossed and struck out. The dark line is the winning path, and the thick one the truth's. "
        "A cell goes by its geohash, in which each further letter names a smaller cell within the last."
    )


def _selectivity(inside: Inside[BeamExplanation]) -> None:
    found, case = inside.found, inside.case
    section("Which ranking did the selectivity layer take?")
    share = inside.run.record.measures.get(RANKED_BY_BEAM, 0.0)
    elsewhere = "" if inside.case.split.protocol.new_places else " With new places only, on Train, it ranks them all."
    st.caption(
        "If the POI head's first choice is a place that the user knows, its ranking stands. Otherwise the user may be "
        f"exploring, and the beam's does. The beam ranks {share:.1%} of this run's test targets.{elsewhere}"
    )
    sides = (
        ("The POI head", found.head_ranking, found.head_rank, not found.used_beam),
        ("The beam", found.beam_ranking, found.beam_rank, found.used_beam),
    )
    for column, (title, pois, rank, taken) in zip(st.columns(2), sides, strict=True):
        with column:
            remarks = text.that_hold({" :green-badge[taken]": taken, f" · the truth ranks {rank or 0:,}": rank})
            st.markdown(f"**{title}**" + "".join(remarks))
            places = with_distinct_labels(inside.case.dataset.places_by_id(pois[:10]))
            names = places["place"].mask(places["poi"] == case.truth, "★ " + places["place"])
            table(
                pd.DataFrame(
                    {"#": places.index + 1, "Place": names, "Visited before": places["poi"].isin(case.history["poi"])}
                ),
                column_config={"#": {"width": 30}, "Place": {"width": 280}, "Visited before": {"width": 90}},
            )


def _neighbours(inside: Inside[BeamExplanation]) -> None:
    about = {
        "spatial": "the nearest POIs in the same geohash cell",
        "temporal": "POIs visited in nearly the same hours of the week",
    }
    for column, (graph, meaning) in zip(st.columns(2), about.items(), strict=True):
        with column:
            around = inside.found.neighbours.get(graph)
            if around is None or len(around.pois) == 1:
                st.info(
                    f"This run has no {graph} graph."
                    if around is None
                    else f"It has no {graph} neighbour, so it attends to itself alone."
                )
            else:
                names = ["itself", *with_distinct_labels(inside.case.dataset.places_by_id(around.pois[1:]))["place"]]
                charts.bars(
                    names,
                    around.attention.tolist(),
                    graph,
                    "Attention, averaged over dimensions",
                    inside.mark.colour,
                    ".0%",
                )
            st.caption(f"The {graph} graph links {meaning}.")


def main() -> None:
    heading("HMT-GRN's beam", "Why this prediction? It follows the likeliest regions, large to small, down to a place.")
    if not (chosen := choose_run_and_case(BeamExplanation)):
        return
    own = explained(*chosen, BeamExplanation).beam
    widths = sorted({1, 2, 3, 5, 10, 20, 50, 100, 200, own})
    width = state.view().beam_width if state.view().beam_width in widths else own
    inside = look_inside(*chosen, BeamExplanation, beam=width)
    levels = {level_name(level): level for level in inside.found.levels}
    with inside.picture, st.container(gap="xsmall"):
        with controls("beam", gap="xsmall"):
            name = widgets.one_of(
                st.segmented_control,
                "Level",
                "level",
                levels,
                level_name((inside.found.levels_to_map or inside.found.levels)[-1]),
                format_func=lambda name: level_size(levels[name]),
                label_visibility="collapsed",
            )
            with st.popover(f"Width {width}", key="beam-width", type="tertiary"):
                hint = f"The run's own is {own}. Another width searches again."
                widgets.one_of(st.select_slider, "Beam width", "beam_width", widths, own, width=300, help=hint)
        number = list(levels).index(name)
        _level_map(inside, levels[name], inside.found.levels[number - 1] if number else None)
    section("Which paths did the beam keep, and which did it prune?")
    _tree(inside)
    _selectivity(inside)
    with st.expander(f"The graph neighbours of the last place, {md(inside.visits['place'].iat[-1])}"):
        _neighbours(inside)


main()
