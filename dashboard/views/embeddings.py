"""DisenPOI's embeddings: whether habit and geography come apart."""

from typing import Any

import h3
import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from plotly.colors import qualitative

from poicore import Run, geo, text
from poicore.evaluation import embedding
from poicore.figures.palette import BRANCHES, HISTORY, MUTED, TRUTH, Mark
from poicore.workspace.run import explain_case
from ui import case_map, charts, maps, state, training, widgets
from ui.inside import Inside, open_page
from ui.page import controls, figures_row, heading, md, section, table, task_is_done

_BARE = {"xaxis_visible": False, "yaxis_visible": False, "dragmode": "lasso"}
_GROUPS = 8


def _kept(run: Run, perplexity: int) -> embedding.Embedding | None:
    done = task_is_done(embedding.embedding_task(run, perplexity), "Working out t-SNE")
    return embedding.embedding_of(run, perplexity) if done else None


def _lassoed(run: Run, choice: str, count: int) -> np.ndarray:
    """For each point of a plot, whether the lasso holds it."""
    split, _, digits = getattr(state.view(), choice).partition("-")
    bits = int(digits, 16) if split == run.record.split else 0
    return np.array([bits >> point & 1 for point in range(count)], bool)


def _lasso_chart(
    run: Run, traces: list[go.Scatter], name: str, height: int, choice: str, count: int, **layout: Any
) -> None:
    """A trace's `customdata` numbers its points. Plots of the same points share a lasso."""
    held = _lassoed(run, choice, count)
    for trace in traces:
        if held.any() and trace.customdata is not None:
            trace.selectedpoints = np.flatnonzero(held[list(trace.customdata)]).tolist()

    def keep(points: list[int]) -> None:
        state.choose(**{choice: f"{run.record.split}-{sum(1 << point for point in set(points)):x}" if points else ""})

    charts.show(traces, name, height, keep, showlegend=True, **_BARE, **layout)


def _users(run: Run, kept: embedding.Embedding, vectors: dict[str, np.ndarray], name: str) -> None:
    points, dataset, traces = kept.points(embedding.USERS), run.dataset, []
    for kind in vectors:
        mark, own = BRANCHES[kind.split()[0]], kept.kinds == kind
        marker = {
            "color": mark.colour,
            "symbol": mark.shape + ("-open" if kind.endswith("proxy") else ""),
            "size": 6,
            "opacity": 0.8,
        }
        tips = charts.literal(f"User {user}" for user in dataset.users.take(dataset.user[kept.rows[own]]))
        traces.append(
            go.Scatter(
                x=points[own, 0],
                y=points[own, 1],
                mode="markers",
                name=kind,
                marker=marker,
                hovertext=tips,
                hoverinfo="text+name",
                customdata=np.flatnonzero(own).tolist(),
            )
        )
    x, y = np.array([kept.locate(embedding.USERS, vector) for vector in vectors.values()]).T
    ring = {"symbol": "circle-open", "size": 17, "color": charts.ink(), "line_width": 2.5}
    traces.append(
        go.Scatter(x=x, y=y, mode="markers", name="this case", marker=ring, hovertext=list(vectors), hoverinfo="text")
    )
    _lasso_chart(run, traces, name, 420, "lasso_users", len(points))
    cosines = pd.DataFrame(kept.proxy_similarity()).T.rename(columns="Cosine with {}".format)
    decimals = {name: st.column_config.NumberColumn(format="%.3f") for name in cosines}
    table(cosines.rename_axis("Representation").reset_index(), column_config=decimals)


def _without_contrast(inside: Inside, perplexity: int) -> None:
    run = inside.run
    # A run that differed in anything else would credit the loss with that difference too.
    settings = run.record.settings | {"contrastive": False}
    twins = [o for o in state.workspace().runs(run.split) if (o.model, o.record.settings) == (run.model, settings)]
    if twins:
        other = max(reversed(twins), key=lambda twin: twin.record.seed == run.record.seed)
        st.markdown(f"**Without the contrastive loss** (run {other.id}, MRR {other.metrics['mrr']:.3f})")
        found: Any = explain_case(other, inside.case)
        if kept := _kept(other, perplexity):
            _users(other, kept, found.vectors, "users without contrast")
        return
    if st.button("Train the same run without the contrastive loss", type="primary"):
        from poicore.workspace.fitting import make_request

        training.start(run.split, [make_request(run.split, run.model, settings, run.record.preset, run.record.seed)])
    training.show_jobs()


def _poi_groups(places: pd.DataFrame, by: str) -> pd.Series:
    if by == "Category":
        names = places["category"]
    else:
        cells = geo.h3_regions(places["lat"].to_numpy(), places["lon"].to_numpy(), 40)
        names = pd.Series(["round {:.3f}, {:.3f}".format(*h3.cell_to_latlng(f"{cell:x}")) for cell in cells])
    return names.where(names.isin(names.value_counts().index[:_GROUPS]), "others")


def _pois(inside: Inside, kept: embedding.Embedding, plot: str, by: str) -> None:
    run, case, points = inside.run, inside.case, kept.points(plot)
    places = run.dataset.places(kept.pois)
    tips = np.array(charts.literal(places["place"]))

    def scatter(own: Any, **style: Any) -> go.Scatter:
        return go.Scatter(
            x=points[own, 0],
            y=points[own, 1],
            mode="markers",
            hovertext=tips[own],
            hoverinfo="text",
            customdata=np.arange(len(points))[own].tolist(),
            **style,
        )

    if by == "Popularity":
        bar = {
            "thickness": 10,
            "title": {"text": "Training visits", "side": "right"},
            "tickvals": [0, 1, 2, 3, 4],
            "ticktext": ["1", "10", "100", "1,000", "10,000"],
        }
        marker = {
            "color": np.log10(np.maximum(run.split.popularity[kept.pois], 1)),
            "colorscale": charts.scale("blue")[1:],
            "size": 5,
            "colorbar": bar,
        }
        traces = [scatter(slice(None), marker=marker, showlegend=False)]
    else:
        groups = _poi_groups(places, by)
        colours = dict(zip(groups[groups != "others"].value_counts().index, qualitative.Safe, strict=False))
        traces = [
            scatter((groups == "others").to_numpy(), name="others", marker={"color": MUTED, "size": 4, "opacity": 0.4})
        ]
        traces += [
            scatter(
                (groups == group).to_numpy(), name=charts.literal([group], 22)[0], marker={"color": colour, "size": 5.5}
            )
            for group, colour in colours.items()
        ]
    vectors = embedding.poi_vectors(run)[plot]
    marked = {
        "last visit": (inside.visits["poi"].iat[-1], HISTORY),
        "first choice": (inside.found.candidates[0], inside.mark),
        "truth": (case.truth, TRUTH),
    }
    for label, (poi, mark) in marked.items():
        if poi is not None:
            x, y = kept.locate(plot, vectors[run.split.candidate_number[run.dataset.poi_number(poi)]])
            traces.append(
                go.Scatter(x=[x], y=[y], mode="markers", name=label, marker=charts.marker(mark, 14), hoverinfo="name")
            )
    legend = {"y": -0.02, "yanchor": "top", "font_size": 11}
    _lasso_chart(run, traces, f"pois {plot}", 470, "lasso_pois", len(points), legend=legend)


def _selection_map(inside: Inside, pois: list[int], meaning: str, choice: str) -> None:
    dataset = inside.run.dataset
    places = dataset.places(np.unique(pois)) if pois else inside.visits.drop_duplicates("poi")
    view, notes = case_map.view_around(places, 440, 420, everything=bool(pois))
    layers = [maps.dots("selected", view, places, maps.rgb("#C2569A", 220), 5.5, places["place"])]
    words = f"{meaning} ({len(places):,})" if pois else "This user's places. Lasso points to see theirs"
    maps.show(dataset, view, layers, [(Mark("#C2569A", "circle"), words)], name=choice)
    if notes:
        st.caption(notes[0])
    if pois:
        st.button("Clear the lasso", key=f"clear-{choice}", on_click=state.choose, kwargs={choice: ""}, size="small")


def _attention(inside: Inside) -> None:
    section("What does each branch attend to?")
    with controls("candidate"):
        chosen = inside.choose_candidate("For the candidate", width=360)
    back = np.arange(len(inside.visits), 0, -1)
    is_candidate = (inside.visits["poi"] == inside.found.candidates[chosen]).to_numpy()
    for column, (branch, weights) in zip(st.columns(2), inside.found.attention.items(), strict=False):
        with column:
            bars = go.Bar(
                x=back,
                y=weights[chosen],
                name=f"{branch} branch",
                marker_color=BRANCHES[branch].colour,
                hovertext=charts.literal(inside.visit_names),
                hoverinfo="text+y",
            )
            own = go.Scatter(
                x=back[is_candidate],
                y=weights[chosen][is_candidate],
                mode="markers",
                name="visits to the candidate",
                marker=charts.marker(inside.mark, 8),
                hoverinfo="skip",
            )
            charts.show(
                [bars, own],
                branch,
                250,
                showlegend=True,
                xaxis={"title": "Visits back", "autorange": "reversed", **charts.counting(len(back))},
                yaxis_title="Weight",
            )
    st.caption(
        "Weights are signed and do not add up to 1. Visits to one place share a node in each graph, "
        "and so share a weight."
    )


def _plots(inside: Inside, kept: embedding.Embedding, perplexity: int, beside: bool) -> None:
    run, (left, right) = inside.run, st.columns([56, 44] if not beside else 2)
    with left:
        if beside:
            st.markdown(f"**This run** (MRR {run.metrics['mrr']:.3f})")
        _users(run, kept, inside.found.vectors, "users")
    if beside:
        with right:
            _without_contrast(inside, perplexity)
    before = np.searchsorted(run.split.rows, kept.rows[_lassoed(run, "lasso_users", len(kept.rows))]) - 1
    chosen = run.dataset.poi[run.split.rows[before]].tolist()
    with st.container() if beside else right:
        if chosen or not beside:
            _selection_map(inside, chosen, "Selected users' last places", "lasso_users")
    st.caption(
        f"t-SNE of {kept.sample_note(embedding.USERS)}, each at their last test case and queried by the top "
        "prediction. "
        "A proxy is the plain mean of the visited places (sequential) or of their neighbours (geographical). "
        "Rings mark "
        "the points nearest to this case in the full space. t-SNE can flatter, so trust the cosines: they are taken "
        "in the full space, and are higher with a branch's own proxy if the two have come apart."
    )

    section("Does propagation put nearby places together?")
    with controls("colour"):
        options = ["H3 region", *(["Category"] if len(run.dataset.categories) else []), "Popularity"]
        by = widgets.one_of(st.segmented_control, "Colour by", "colour_by", options)
    for column, plot in zip(st.columns(2), (embedding.BEFORE, embedding.AFTER), strict=True):
        with column:
            st.markdown(f"**{plot.capitalize()} geographic propagation**")
            _pois(inside, kept, plot, by)
    figures_row(
        {
            f"{'Random POIs' if name == 'random' else f'Neighbours {name}'}": text.distance(km)
            for name, km in kept.ground_km().items()
        }
    )
    st.caption(
        f"t-SNE of {kept.sample_note(embedding.BEFORE)}. The figures are the median distance on the ground from a "
        "POI to its ten "
        "nearest in the full space. A marked place outside the sample stands at the point nearest to it. "
        "Lasso points to map them."
    )
    if chosen := kept.pois[_lassoed(run, "lasso_pois", len(kept.pois))].tolist():
        _selection_map(inside, chosen, "Selected places", "lasso_pois")


def main() -> None:
    heading(
        "DisenPOI's embeddings",
        "DisenPOI describes a user twice, by the order of their visits and by their geography, "
        "and tries to keep the two apart.",
    )
    if not (inside := open_page("disentangled", "disenpoi")):
        return
    section("Do the two descriptions come apart?")
    with controls("tsne", gap="large"):
        perplexity = widgets.one_of(
            st.select_slider,
            "Perplexity",
            "perplexity",
            [5, 10, 30, 50, 100],
            embedding.DEFAULT_PERPLEXITY,
            width=260,
            help=md("About how many neighbours each point tries to keep."),
        )
        beside = inside.run.record.settings["contrastive"] and widgets.plain(
            st.toggle, "Beside a run without the contrastive loss", "without_contrast"
        )
    if kept := _kept(inside.run, perplexity):
        _plots(inside, kept, perplexity, beside)
    _attention(inside)


main()
