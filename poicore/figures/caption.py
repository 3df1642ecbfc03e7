"""A factual draft of a case figure's caption, as LaTeX."""

from collections.abc import Sequence

from poicore import text
from poicore.data.privacy import MIN_VISITORS
from poicore.explain.case_text import history_notes, part_name
from poicore.figures.scene import Scene
from poicore.figures.sizes import SIZES
from poicore.report.labels import time_sentences
from poicore.store.records import variant_notes


def _opening(scene: Scene) -> str:
    case = scene.case
    who = "Predictions for one user" if scene.recipe.anonymous else f"User {case.user} at step {case.step}"
    who = "A visitor to the POIs" if case.visitor else who
    simulated = ", a simulated dataset" if case.dataset.simulated else ""
    part = part_name(case).replace(" case", " instance")
    marks = {"seen in training": scene.was_seen and case.part != "train", "edited as a what-if": case.edited}
    return f"{who} of {case.dataset.name}{simulated} ({', '.join([part, *text.that_hold(marks)])})."


def _ranks(scene: Scene) -> list[str]:
    if not scene.case.truth:
        return []
    first = scene.shown[0].prediction
    truth = f"the ground truth ({scene.labels[scene.case.truth]})"
    if first.truth_is_hidden:
        return [f"Only unvisited POIs are ranked, and {truth} was visited before."]
    counts_differ = len({shown.prediction.pois_ranked for shown in scene.shown}) > 1
    ranks = []
    for shown in scene.shown:
        own = shown.prediction
        rank = text.ordinal(own.rank or 0) + f" of {own.pois_ranked:,}" * counts_differ
        unranked = "nowhere (it is unknown)" if own.truth_is_unknown else "beyond the list"
        ranks.append(f"{rank if own.rank else unranked} by {shown.name}")
    count = "the" if counts_differ else f"{first.pois_ranked:,}"
    return [f"Among {count} {'unvisited ' if first.hides_visited else ''}POIs, {truth} is ranked {text.listed(ranks)}."]


def caption_of(scene: Scene, panels: Sequence[str]) -> str:
    sentences = [_opening(scene), *history_notes(scene.case, dated=not scene.recipe.anonymous), *panels, *_ranks(scene)]
    renamed = scene.recipe.run_names.get
    records = (shown.run.record for shown in scene.shown)
    sentences += variant_notes(each.model_copy(update={"title": renamed(each.id, each.title)}) for each in records)
    sentences += time_sentences([shown.name for shown in scene.shown if shown.run.record.uses_target_time])
    if scene.case.truth is None:
        sentences.append("The time of the next check-in is assumed.")
    if scene.recipe.anonymous:
        sentences.append(
            f"For privacy, homes, and any POI with fewer than {MIN_VISITORS} visitors, are labelled only by category "
            "and drawn at the centre of a grid cell about 1 km wide."
        )
    return " ".join(sentences)


def figure_float(file_name: str, size: str, caption: str, description: str) -> str:
    environment, width = ("figure*", r"\textwidth") if SIZES[size].spans_columns else ("figure", r"\columnwidth")
    is_svg = file_name.lower().endswith(".svg")
    include = r"\includesvg[inkscapelatex=false," if is_svg else r"\includegraphics["
    lines = [
        r"\providecommand{\Description}[1]{}",
        rf"\begin{{{environment}}}",
        r"\centering",
        rf"{include}width={width}]{{{text.latex_file_name(file_name)}}}"
        + (r" % Needs \usepackage{svg}" if is_svg else ""),
        rf"\caption{{{text.latex(caption)}}}",
        rf"\Description{{{text.latex(description)}}}",
        rf"\label{{fig:{text.distinct_stem(file_name.rpartition('.')[0])}}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join([*lines, ""])


def latex_snippet(scene: Scene, panels: Sequence[str], file_name: str) -> str:
    route = text.listed(scene.names(scene.visits["poi"]))
    opening = f"A case study in {text.counted(len(panels), 'panel')}. The last check-ins are at {route}."
    caption = caption_of(scene, panels)
    return figure_float(file_name, scene.recipe.size, caption, " ".join([opening, *_ranks(scene)]))
