"""DisenPOI's embeddings: whether its sequential and geographical representations are disentangled."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from plotly.colors import qualitative, unlabel_rgb
from plotly.subplots import make_subplots
from pydantic import Field

from poicore import Dataset, Run, geo, text
from poicore.evaluation.ablation import Ablation, ablation_of
from poicore.explain import findings, tsne
from poicore.figures.palette import BRANCHES, HISTORY, MUTED, TRUTH, Mark
from poicore.models.explanations import CONTRASTIVE_LOSS, GEOGRAPHICAL_BRANCH, DisentangledExplanation
from ui import charts, maps, training, window
from ui.choice import Choice
from ui.controls import placement, widgets
from ui.inside import Inside, Tab, explained, open_page, printed, show_tabs
from ui.maps import case_map
from ui.maps.viewport import Viewport
from ui.page import control_row, heading, md, metrics_row, table, task_is_done
from ui.selection import DATASET, STEP

# The split's id, and a bit for each point of its plot. A list of the points would be too long for a link.
_Lasso = Annotated[str, Field(pattern="^([0-9a-f]+-[0-9a-f]+)?$")]
_USER_LASSO = Choice("lasso_users", _Lasso, "", DATASET)
_POI_LASSO = Choice("lasso_pois", _Lasso, "", DATASET)
_CANDIDATE = Choice("candidate", str, owner=STEP)
_PERPLEXITY = Choice("perplexity", int)
# It has no control, and opens the tab that has both runs.
_WITHOUT_CONTRAST = Choice("without_contrast", bool, False)
_COLOUR_BY = Choice("colour_by", str)
_LEGEND_BELOW = {"y": -0.02, "yanchor": "top", "font_size": 11}
_GROUPS = 8
_PLACES_SHOWN = 9
_SELECTED = "#C2569A"
_OTHERS = "#C5CCD4"


def _embedding(run: Run, perplexity: int, of: str = tsne.USERS) -> tsne.TsnePlots | None:
    done = task_is_done(tsne.embedding_task(run, perplexity, of), "Computing t-SNE")
    return tsne.embedding_of(run, perplexity, of) if done else None


def _numbered_dataset(run: Run) -> Dataset:
    """The dataset whose POI numbers the run's t-SNE uses."""
    return run.case_split.dataset


def _lassoed(run: Run, choice: Choice, count: int) -> np.ndarray:
    """For each point of a plot, whether the lasso holds it."""
    split, _, digits = choice.value.partition("-")
    bits = int(digits, 16) if split == run.record.split else 0
    return np.array([bits >> point & 1 for point in range(count)], bool)


def _lasso_chart(
    run: Run, traces: list[go.Scatter], name: str, height: int, choice: Choice, count: int, **layout: Any
) -> None:
    """Draw a plot with a lasso. A trace's `customdata` numbers its points. Plots of the same points share a lasso."""
    held = _lassoed(run, choice, count)
    for trace in traces:
        if held.any() and trace.customdata is not None:
            trace.selectedpoints = np.flatnonzero(held[list(trace.customdata)]).tolist()

    def keep(points: list[int]) -> None:
        choice.set(f"{run.record.split}-{sum(1 << point for point in set(points)):x}" if points else "")

    charts.show(
        traces, name, height, keep, showlegend=True, dragmode="lasso", legend=_LEGEND_BELOW, **charts.NO_AXES, **layout
    )


def _users(run: Run, embedding: tsne.TsnePlots, vectors: dict[str, np.ndarray], name: str) -> None:
    points = embedding.points(tsne.USERS)
    traces = []
    for kind in vectors:
        mark = BRANCHES[kind.split()[0]]
        own = np.flatnonzero(embedding.kinds == kind)
        symbol = f"{mark.shape}-open" if kind.endswith("proxy") else mark.shape
        marker = {"color": mark.colour, "symbol": symbol, "size": 6, "opacity": 0.8}
        tips = charts.literal(f"User {user}" for user in run.dataset.users.take(run.dataset.user[embedding.rows[own]]))
        x, y = points[own].T
        traces.append(charts.points(x, y, marker, kind, tips, hoverinfo="text+name", customdata=own.tolist()))
    notes = []
    for (kind, vector), (across, up) in zip(vectors.items(), ((-1, -1), (1, -1), (-1, 1), (1, 1)), strict=False):
        x, y = embedding.locate(tsne.USERS, vector)
        mark = BRANCHES[kind.split()[0]]
        marker = charts.marker(mark, 17) | {"line": {"color": charts.ink(), "width": 2}}
        if kind.endswith("proxy"):
            marker |= {"color": charts.background(), "line": {"color": mark.colour, "width": 3.5}}
        traces.append(charts.points([x], [y], marker))
        # Labels lean to the middle, so that the plot's edge does not cut them.
        across = across if abs(x) < 0.5 * np.abs(points[:, 0]).max() else -np.sign(x)
        style = {
            "bgcolor": charts.background(),
            "bordercolor": mark.colour,
            "font": {"size": 11, "color": charts.ink()},
        }
        rise = 44 if kind.endswith("proxy") else 24
        leader = {"ax": 62 * across, "ay": rise * up, "standoff": 9, "arrowwidth": 1.2}
        notes.append({"x": x, "y": y, "text": f"This case: {kind}", "arrowcolor": charts.ink(), **style, **leader})
    _lasso_chart(run, traces, name, 420, _USER_LASSO, len(points), annotations=notes)
    cosines = pd.DataFrame(embedding.proxy_similarity()).T
    decimals = {name: st.column_config.NumberColumn(format="%.3f") for name in cosines}
    table(cosines.rename_axis("Cosine").reset_index(), column_config=decimals)


def _offer_to_train(ablation: Ablation, without: str) -> None:
    for missing in (each for each in ablation.missing if each.without == without):
        if any(missing.request.identity == job.request.identity for job in training.active_runs()):
            st.info(f"The run without {without} is queued or training. Its progress is at the top of the page.")
        elif st.button(f"Train the same run without {without}", icon=":material/science:"):
            ablation.queue(without, **placement.chosen())
            st.rerun()


def _without_contrast(inside: Inside[DisentangledExplanation], ablation: Ablation, perplexity: int) -> None:
    # A run that differed in anything else would credit the loss with that difference too.
    other = ablation.run_without(CONTRASTIVE_LOSS)
    st.markdown("**Without the contrastive loss**" + (f" (MRR {other.metrics['mrr']:.3f})" if other else ""))
    _offer_to_train(ablation, CONTRASTIVE_LOSS)
    if other and (embedding := _embedding(other, perplexity)):
        vectors = explained(other, inside.case, DisentangledExplanation).vectors
        _users(other, embedding, vectors, "users without contrast")


def _poi_colours(run: Run, embedding: tsne.TsnePlots, by: str) -> tuple[np.ndarray, dict[str, str]]:
    """Each sampled POI's colour, and the names of those colours that the map does not explain."""
    places = _numbered_dataset(run).places(embedding.pois)
    palette = [*map(_as_hex, qualitative.Safe[:_GROUPS])]
    if by == "Region":
        return np.array(palette)[geo.even_regions(places["lat"].to_numpy(), places["lon"].to_numpy(), 3)], {}
    if by == "Category":
        groups = places["category"]
        named = dict(zip(groups.value_counts().index, palette, strict=False))
    else:
        bands = ["0 to 9", "10 to 29", "30 to 99", "100 or more"]
        names = np.array([f"{band} training check-ins" for band in bands])
        groups = pd.Series(names[np.searchsorted([10, 30, 100], tsne.training_visits(run, places["poi"]), "right")])
        named = dict(zip(names, ("#B9C4CF", *charts.colour_scale("blue")[1:]), strict=True))
    return groups.map(named).fillna(_OTHERS).to_numpy(), {colour: name or "(none)" for name, colour in named.items()}


def _as_hex(colour: str) -> str:
    return "#{:02x}{:02x}{:02x}".format(*map(int, unlabel_rgb(colour)))


def _pois(inside: Inside[DisentangledExplanation], embedding: tsne.TsnePlots, plot: str, colours: np.ndarray) -> None:
    x, y = embedding.points(plot).T
    tips = charts.literal(_numbered_dataset(inside.run).places(embedding.pois)["place"])
    traces = [charts.points(x, y, {"color": colours, "size": 4.5}, tips=tips, customdata=list(range(len(tips))))]
    vectors = tsne.poi_vectors(inside.run)[plot]
    marked = {
        "last check-in": (inside.visits["poi"].iat[-1], HISTORY),
        "top-1": (inside.found.candidates[0], inside.mark),
        "ground truth": (inside.case.truth, TRUTH),
    }
    for label, (poi, mark) in marked.items():
        if poi in vectors.index:
            x, y = embedding.locate(plot, vectors.loc[poi].to_numpy())
            traces.append(charts.points([x], [y], charts.marker(mark, 14), label))
    _lasso_chart(inside.run, traces, f"pois {plot}", 380, _POI_LASSO, len(tips))


def _offer_to_clear(choice: Choice) -> None:
    st.button("Clear the lasso", key=f"clear-{choice.key}", on_click=choice.set, args=("",), size="small")


def _key_map(
    inside: Inside[DisentangledExplanation], embedding: tsne.TsnePlots, colours: np.ndarray, names: dict[str, str]
) -> None:
    """Map the plots' POIs in the same colours: all of them, or those in the lasso."""
    dataset = _numbered_dataset(inside.run)
    held = _lassoed(inside.run, _POI_LASSO, len(embedding.pois))
    shown = held if held.any() else ~held
    places = dataset.places(embedding.pois[shown])
    st.markdown(f"**Selected POIs ({len(places):,})**" if held.any() else "**The same POIs on the map**")
    core = places[["lat", "lon"]].rank(pct=True).sub(0.5).abs().max(axis=1) < 0.48
    framed = places[core] if core.sum() > 50 else places
    view = Viewport.fitting(framed["lat"], framed["lon"], (window.width(0.3), 340), margin=12)
    fills = [maps.rgb(colour, 230) for colour in colours[shown]]
    layers = [maps.dots("places", view, places, fills, 4 if held.any() else 2.2, places["place"])]
    legend = [(Mark(colour, "circle"), name) for colour, name in names.items()]
    maps.show(dataset, view, layers, legend, name="key", faint_pois=bool(held.any()))
    if held.any():
        _offer_to_clear(_POI_LASSO)


def _users_map(inside: Inside[DisentangledExplanation], embedding: tsne.TsnePlots) -> None:
    run = inside.run
    dataset = _numbered_dataset(run)
    before = np.searchsorted(run.split.rows, embedding.rows[_lassoed(run, _USER_LASSO, len(embedding.rows))]) - 1
    pois = np.unique(dataset.poi[run.split.rows[before]])
    places = dataset.places(pois) if len(pois) else inside.visits.drop_duplicates("poi")
    view, hint = case_map.view_around(places, (window.width(0.3), 420), places["poi"].tolist()[: len(pois)])
    layers = [maps.dots("selected", view, places, maps.rgb(_SELECTED, 220), 5.5, places["place"])]
    words = f"Selected users' last POIs ({len(places):,})" if len(pois) else "This user's POIs. Lasso to see others"
    maps.show(dataset, view, layers, [(Mark(_SELECTED, "circle"), words)], hint, name="lasso_users")
    if len(pois):
        _offer_to_clear(_USER_LASSO)


def _attention(inside: Inside[DisentangledExplanation], candidate: str) -> None:
    number = inside.found.candidates.tolist().index(candidate)
    st.markdown(f"**Attention for the candidate {md(inside.candidate_names[number])}**")
    weights = findings.place_weights(inside.found, inside.visits, number)
    prominence = (weights.abs() / weights.abs().max().clip(lower=1e-12)).max(axis=1)
    weights = weights.loc[prominence.sort_values(ascending=False, kind="stable").index[:_PLACES_SHOWN]]
    counts = inside.visits["poi"].value_counts()
    names = inside.case.labels(inside.found.candidates)
    labels = []
    for poi, km in zip(weights.index, findings.km_between(inside.case, weights.index, candidate), strict=True):
        where = "the candidate itself" if poi == candidate else f"{text.distance(km)} from it"
        about = f"{text.counted(counts[poi], 'check-in')}, {where}"
        labels.append(f"{charts.literal([names[poi]], 48)[0]}<br><span style='font-size:10px'>{about}</span>")
    titles = [f"{branch.capitalize()} branch" for branch in weights]
    figure = make_subplots(1, len(titles), shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.05)
    for column, branch in enumerate(weights, 1):
        style = {"marker_color": BRANCHES[branch].colour, "hovertemplate": "%{x:.3g}<extra></extra>"}
        figure.add_bar(x=weights[branch], orientation="h", row=1, col=column, **style)
    figure.update_annotations(font_size=14).update_xaxes(title="Weight", zeroline=True, zerolinecolor=MUTED, nticks=5)
    figure.update_yaxes(tickvals=list(range(len(labels))), ticktext=labels, autorange="reversed", showgrid=False)
    charts.show(figure, "branches", 95 + 34 * len(labels))
    st.caption("The past POIs with the most weight, summed over check-ins. Weights are signed, and do not sum to 1.")


def _choose_perplexity() -> int:
    style: dict[str, Any] = {"width": 260, "help": "Roughly the number of neighbours that each point keeps close."}
    values = [5, 10, 30, 50, 100]
    return widgets.one_of("Perplexity", _PERPLEXITY, values, tsne.DEFAULT_PERPLEXITY, st.select_slider, **style)


def _user_plots(inside: Inside[DisentangledExplanation]) -> None:
    run = inside.run
    with control_row("tsne"):
        perplexity = _choose_perplexity()
    if not (embedding := _embedding(run, perplexity)):
        return
    ablation = ablation_of(run)
    with_ablation = CONTRASTIVE_LOSS in ablation.removable
    columns = st.columns([35, 35, 30] if with_ablation else [62, 38])
    with columns[0]:
        if with_ablation:
            st.markdown(f"**With the contrastive loss** (MRR {run.metrics['mrr']:.3f})")
        _users(run, embedding, inside.found.vectors, "users")
    if with_ablation:
        with columns[1]:
            _without_contrast(inside, ablation, perplexity)
    with columns[-1]:
        _users_map(inside, embedding)
    st.caption(
        f"t-SNE of {embedding.sample_note(tsne.USERS)}, each at their last test case, with the top-1 prediction "
        "as the candidate. A proxy is the mean of the visited POIs (sequential) or of their neighbours (geographical). "
        "This case's four marks are drawn at the points nearest to it in the full space. t-SNE can exaggerate "
        "separation, so check the cosines, which are means over all these users in the full space. If the branches "
        "are disentangled, each has a higher cosine with its own proxy."
    )


def _poi_plots(inside: Inside[DisentangledExplanation]) -> None:
    with control_row("colour", gap="large"):
        perplexity = _choose_perplexity()
        options = ["Region", *(["Category"] if len(inside.run.dataset.categories) else []), "Popularity"]
        by = widgets.segments("Colour by", _COLOUR_BY, options, label_visibility="visible")
    if not (embedding := _embedding(inside.run, perplexity, tsne.POIS)):
        return
    colours, names = _poi_colours(inside.run, embedding, by)
    *plots, key = st.columns([35, 35, 30])
    for column, plot in zip(plots, (tsne.BEFORE, tsne.AFTER), strict=True):
        with column:
            st.markdown(f"**{plot.capitalize()} geographic propagation**")
            _pois(inside, embedding, plot, colours)
    with key:
        _key_map(inside, embedding, colours, names)
    distances = {name: text.distance(km) for name, km in embedding.ground_km().items()}
    metrics_row({"Random POIs" if name == "random" else f"Neighbours {name}": km for name, km in distances.items()})
    st.caption(
        f"t-SNE of {embedding.sample_note(tsne.BEFORE)}. The numbers are the median geographic distance from a "
        "POI to its ten nearest neighbours in the full space. A marked POI outside the sample is drawn at the sampled "
        "point nearest to it. Lasso points to see them on the map."
    )


def main() -> None:
    heading(
        "DisenPOI's embeddings", "Why this prediction? One branch models the check-in sequence, and one its geography."
    )
    if not (inside := open_page(DisentangledExplanation)):
        return
    candidates = dict(zip(inside.found.candidates.tolist(), inside.candidate_names, strict=True))
    with st.container(gap="xsmall"):
        with control_row("candidate", vertical_alignment="center"):
            candidate = widgets.one_of("Candidate", _CANDIDATE, candidates, width=360, label_visibility="collapsed")
            _offer_to_train(ablation_of(inside.run), GEOGRAPHICAL_BRANCH)
        printed.show(inside, candidate=candidate)
    plots = [
        Tab("t-SNE of users", _user_plots, [_WITHOUT_CONTRAST, _USER_LASSO]),
        Tab("t-SNE of POIs", _poi_plots, [_COLOUR_BY, _POI_LASSO]),
    ]
    if inside.run.record.model_only:
        st.caption("The plots of all users need a dataset. To see them, apply this model to one on Data.")
        plots = []
    show_tabs(inside, *plots, Tab("Attention", partial(_attention, candidate=candidate)))


if __name__ == "__main__":
    main()
