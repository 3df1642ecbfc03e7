"""DisenPOI's embeddings: whether habit and geography come apart."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from plotly.colors import qualitative, unlabel_rgb
from plotly.subplots import make_subplots

from poicore import Dataset, Run, geo, text
from poicore.evaluation.ablation import ablation_of
from poicore.explain import findings, tsne
from poicore.figures.palette import BRANCHES, HISTORY, MUTED, TRUTH, Mark
from poicore.models.explanations import CONTRASTIVE_LOSS, DisentangledExplanation
from poicore.runs.cases import case_split
from ui import case_map, charts, maps, state, training, widgets, window
from ui.inside import Inside, explained, open_page
from ui.map_view import MapView
from ui.page import controls, figures_row, heading, md, section, table, task_is_done

_BARE = {"xaxis_visible": False, "yaxis_visible": False, "dragmode": "lasso"}
_LEGEND_BELOW = {"y": -0.02, "yanchor": "top", "font_size": 11}
_GROUPS = 8
_PLACES_SHOWN = 9
_SELECTED, _OTHERS = "#C2569A", "#C5CCD4"


def _kept(run: Run, perplexity: int) -> tsne.Embedding | None:
    done = task_is_done(tsne.embedding_task(run, perplexity), "Working out t-SNE")
    return tsne.embedding_of(run, perplexity) if done else None


def _ground(run: Run) -> Dataset:
    """What numbers the POIs of its t-SNE."""
    return case_split(run).dataset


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


def _users(run: Run, kept: tsne.Embedding, vectors: dict[str, np.ndarray], name: str) -> None:
    points, dataset, traces = kept.points(tsne.USERS), run.dataset, []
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
    notes = []
    for (kind, vector), (across, up) in zip(vectors.items(), ((-1, -1), (1, -1), (-1, 1), (1, 1)), strict=False):
        (x, y), mark = kept.locate(tsne.USERS, vector), BRANCHES[kind.split()[0]]
        marker = charts.marker(mark, 17) | {"line": {"color": charts.ink(), "width": 2}}
        if kind.endswith("proxy"):
            marker |= {"color": charts.paper(), "line": {"color": mark.colour, "width": 3.5}}
        traces.append(go.Scatter(x=[x], y=[y], mode="markers", marker=marker, showlegend=False, hoverinfo="skip"))
        # Labels lean to the middle, so that the plot's edge does not cut them.
        across = across if abs(x) < 0.5 * np.abs(points[:, 0]).max() else -np.sign(x)
        style = {"bgcolor": charts.paper(), "bordercolor": mark.colour, "font": {"size": 11, "color": charts.ink()}}
        leader = {
            "ax": 62 * across,
            "ay": (44 if kind.endswith("proxy") else 24) * up,
            "standoff": 9,
            "arrowwidth": 1.2,
        }
        notes.append({"x": x, "y": y, "text": f"This case: {kind}", "arrowcolor": charts.ink(), **style, **leader})
    _lasso_chart(run, traces, name, 420, "lasso_users", len(points), annotations=notes, legend=_LEGEND_BELOW)
    cosines = pd.DataFrame(kept.proxy_similarity()).T
    decimals = {name: st.column_config.NumberColumn(format="%.3f") for name in cosines}
    table(cosines.rename_axis("Cosine").reset_index(), column_config=decimals)


def _without_contrast(inside: Inside[DisentangledExplanation], perplexity: int) -> None:
    # A run that differed in anything else would credit the loss with that difference too.
    ablation = ablation_of(inside.run)
    if other := next((row.run for row in ablation.rows if row.without == CONTRASTIVE_LOSS), None):
        st.markdown(f"**Without the contrastive loss** (run {other.id}, MRR {other.metrics['mrr']:.3f})")
        found = explained(other, inside.case, DisentangledExplanation)
        if kept := _kept(other, perplexity):
            _users(other, kept, found.vectors, "users without contrast")
        return
    (wanted,) = (each for each in ablation.missing if each.without == CONTRASTIVE_LOSS)
    if any(wanted.request.identity == request.identity for request in (job.request for job in training.active_runs())):
        st.info("The run without the contrastive loss is on its way. Its progress is at the top of the page.")
    elif st.button("Train the same run without the contrastive loss", type="primary"):
        ablation.queue(wanted.without)
        st.rerun()


def _poi_colours(run: Run, kept: tsne.Embedding, by: str) -> tuple[np.ndarray, dict[str, str]]:
    """Each sampled POI's colour, and the names of those colours that the map does not explain."""
    places, palette = _ground(run).places(kept.pois), [*map(_as_hex, qualitative.Safe[:_GROUPS])]
    if by == "Region":
        return np.array(palette)[geo.even_regions(places["lat"].to_numpy(), places["lon"].to_numpy(), 3)], {}
    if by == "Category":
        groups = places["category"]
        named = dict(zip(groups.value_counts().index, palette, strict=False))
    else:
        bands = ["0 to 9", "10 to 29", "30 to 99", "100 or more"]
        names = np.array([f"{band} training visits" for band in bands])
        groups = pd.Series(names[np.searchsorted([10, 30, 100], tsne.training_visits(run, places["poi"]), "right")])
        named = dict(zip(names, ("#B9C4CF", *charts.scale("blue")[1:]), strict=True))
    return groups.map(named).fillna(_OTHERS).to_numpy(), {colour: name or "(none)" for name, colour in named.items()}


def _as_hex(colour: str) -> str:
    return "#{:02x}{:02x}{:02x}".format(*map(int, unlabel_rgb(colour)))


def _pois(inside: Inside[DisentangledExplanation], kept: tsne.Embedding, plot: str, colours: np.ndarray) -> None:
    run, case, points = inside.run, inside.case, kept.points(plot)
    traces = [
        go.Scatter(
            x=points[:, 0],
            y=points[:, 1],
            mode="markers",
            marker={"color": colours, "size": 4.5},
            hovertext=charts.literal(_ground(run).places(kept.pois)["place"]),
            hoverinfo="text",
            customdata=list(range(len(points))),
            showlegend=False,
        )
    ]
    vectors = tsne.poi_vectors(run)[plot]
    marked = {
        "last visit": (inside.visits["poi"].iat[-1], HISTORY),
        "first choice": (inside.found.candidates[0], inside.mark),
        "truth": (case.truth, TRUTH),
    }
    for label, (poi, mark) in marked.items():
        if poi in vectors.index:
            x, y = kept.locate(plot, vectors.loc[poi].to_numpy())
            traces.append(
                go.Scatter(x=[x], y=[y], mode="markers", name=label, marker=charts.marker(mark, 14), hoverinfo="name")
            )
    _lasso_chart(run, traces, f"pois {plot}", 380, "lasso_pois", len(points), legend=_LEGEND_BELOW)


def _offer_to_clear(choice: str) -> None:
    st.button("Clear the lasso", key=f"clear-{choice}", on_click=state.choose, kwargs={choice: ""}, size="small")


def _key_map(
    inside: Inside[DisentangledExplanation], kept: tsne.Embedding, colours: np.ndarray, names: dict[str, str]
) -> None:
    """The plots' POIs on the ground, in the same colours: all of them, or those in the lasso."""
    dataset, held = _ground(inside.run), _lassoed(inside.run, "lasso_pois", len(kept.pois))
    shown = held if held.any() else ~held
    places = dataset.places(kept.pois[shown])
    st.markdown(f"**Selected places ({len(places):,})**" if held.any() else "**The same places on the map**")
    core = places[["lat", "lon"]].rank(pct=True).sub(0.5).abs().max(axis=1) < 0.48
    framed = places[core] if core.sum() > 50 else places
    view = MapView.fitting(framed["lat"], framed["lon"], (window.width(0.3), 340), margin=12)
    fills = [maps.rgb(colour, 230) for colour in colours[shown]]
    layers = [maps.dots("places", view, places, fills, 4 if held.any() else 2.2, places["place"])]
    legend = [(Mark(colour, "circle"), name) for colour, name in names.items()]
    maps.show(dataset, view, layers, legend, name="key", faint_pois=bool(held.any()))
    if held.any():
        _offer_to_clear("lasso_pois")


def _users_map(inside: Inside[DisentangledExplanation], kept: tsne.Embedding) -> None:
    run, dataset = inside.run, _ground(inside.run)
    before = np.searchsorted(run.split.rows, kept.rows[_lassoed(run, "lasso_users", len(kept.rows))]) - 1
    pois = np.unique(dataset.poi[run.split.rows[before]])
    places = dataset.places(pois) if len(pois) else inside.visits.drop_duplicates("poi")
    view, notes = case_map.view_around(places, (window.width(0.3), 420), places["poi"].tolist()[: len(pois)])
    layers = [maps.dots("selected", view, places, maps.rgb(_SELECTED, 220), 5.5, places["place"])]
    words = f"Selected users' last places ({len(places):,})" if len(pois) else "This user's places. Lasso to see others"
    maps.show(dataset, view, layers, [(Mark(_SELECTED, "circle"), words)], name="lasso_users")
    if notes:
        st.caption(notes[0])
    if len(pois):
        _offer_to_clear("lasso_users")


def _attention(inside: Inside[DisentangledExplanation]) -> None:
    with controls("candidate"):
        chosen = inside.choose_candidate("For the candidate", width=360, label_visibility="collapsed")
    dataset, candidate = inside.case.dataset, inside.found.candidates[chosen]
    weights = findings.place_weights(inside.found, inside.visits, chosen)
    prominence = (weights.abs() / weights.abs().max().clip(lower=1e-12)).max(axis=1)
    weights = weights.loc[prominence.sort_values(ascending=False, kind="stable").index[:_PLACES_SHOWN]]
    places, (lat, lon) = dataset.places_by_id(weights.index), dataset.places_by_id([candidate])[["lat", "lon"]].iloc[0]
    counts, labels, names = inside.visits["poi"].value_counts(), [], inside.case.labels(inside.found.candidates)
    for place, km in zip(places.itertuples(), geo.haversine_km(lat, lon, places["lat"], places["lon"]), strict=True):
        where = "the candidate itself" if place.poi == candidate else f"{text.distance(km)} from it"
        about = f"{text.counted(counts[place.poi], 'visit')}, {where}"
        labels.append(f"{charts.literal([names[place.poi]], 48)[0]}<br><span style='font-size:10px'>{about}</span>")
    titles = [f"{branch.capitalize()} branch" for branch in weights]
    figure = make_subplots(1, len(titles), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.05)
    for column, branch in enumerate(weights, 1):
        style = {"marker_color": BRANCHES[branch].colour, "hovertemplate": "%{x:.3g}<extra></extra>"}
        figure.add_bar(x=weights[branch], orientation="h", row=1, col=column, **style)
    figure.update_annotations(font_size=14).update_xaxes(title="Weight", zeroline=True, zerolinecolor=MUTED, nticks=5)
    figure.update_yaxes(tickvals=list(range(len(labels))), ticktext=labels, autorange="reversed", showgrid=False)
    charts.show(figure, "branches", 95 + 34 * len(labels))
    st.caption("The past places that weigh most, summed over their visits. Weights are signed, and do not add up to 1.")


def _user_plots(
    inside: Inside[DisentangledExplanation], kept: tsne.Embedding, perplexity: int, with_twin: bool
) -> None:
    run, columns = inside.run, st.columns([35, 35, 30] if with_twin else [62, 38])
    with columns[0]:
        if with_twin:
            st.markdown(f"**This run** (MRR {run.metrics['mrr']:.3f})")
        _users(run, kept, inside.found.vectors, "users")
    if with_twin:
        with columns[1]:
            _without_contrast(inside, perplexity)
    with columns[-1]:
        _users_map(inside, kept)
    st.caption(
        f"t-SNE of {kept.sample_note(tsne.USERS)}, each at their last test case and queried by the top "
        "prediction. A proxy is the plain mean of the visited places (sequential) or of their neighbours "
        "(geographical). This case's four marks stand at the points nearest to it in the full space. t-SNE can "
        "flatter, so trust the cosines: they are taken in the full space, and are higher with a branch's own proxy if "
        "the two have come apart."
    )


def _poi_plots(inside: Inside[DisentangledExplanation], kept: tsne.Embedding) -> None:
    section("Does propagation put nearby places together?")
    with controls("colour"):
        options = ["Region", *(["Category"] if len(inside.run.dataset.categories) else []), "Popularity"]
        colours, names = _poi_colours(
            inside.run, kept, widgets.one_of(st.segmented_control, "Colour by", "colour_by", options)
        )
    *plots, key = st.columns([35, 35, 30])
    for column, plot in zip(plots, (tsne.BEFORE, tsne.AFTER), strict=True):
        with column:
            st.markdown(f"**{plot.capitalize()} geographic propagation**")
            _pois(inside, kept, plot, colours)
    with key:
        _key_map(inside, kept, colours, names)
    figures_row(
        {
            f"{'Random POIs' if name == 'random' else f'Neighbours {name}'}": text.distance(km)
            for name, km in kept.ground_km().items()
        }
    )
    st.caption(
        f"t-SNE of {kept.sample_note(tsne.BEFORE)}. The figures are the median distance on the ground from a "
        "POI to its ten "
        "nearest in the full space. A marked place outside the sample stands at the point nearest to it. "
        "Lasso points to map them."
    )


def main() -> None:
    heading(
        "DisenPOI's embeddings", "Why this prediction? One branch reads the order of visits, and one their geography."
    )
    if not (inside := open_page(DisentangledExplanation)):
        return
    with inside.picture, st.container(gap="xsmall"):
        _attention(inside)
    if inside.run.record.model_only:
        st.caption("The t-SNE plots are of a dataset's test cases. Apply this model to one, on Data, to see them.")
        return
    section("Do the two branches' descriptions of a user come apart?")
    with controls("tsne", gap="large"):
        perplexity = widgets.one_of(
            st.select_slider,
            "Perplexity",
            "perplexity",
            [5, 10, 30, 50, 100],
            tsne.DEFAULT_PERPLEXITY,
            width=260,
            help=md("About how many neighbours each point tries to keep."),
        )
        can_retrain = CONTRASTIVE_LOSS in ablation_of(inside.run).removable
        with_twin = can_retrain and widgets.plain(
            st.toggle, "Beside a run without the contrastive loss", "without_contrast"
        )
    if kept := _kept(inside.run, perplexity):
        _user_plots(inside, kept, perplexity, with_twin)
        _poi_plots(inside, kept)


main()
