"""A factual draft of a case figure's caption, as LaTeX."""

from collections.abc import Sequence

from poicore import text
from poicore.data.privacy import MIN_VISITORS
from poicore.explain.narration import history_notes, part_name
from poicore.figures.scene import Scene, Shown
from poicore.figures.sizes import SIZES
from poicore.store.records import variant_notes


def _opening(scene: Scene) -> str:
    case, dataset = scene.case, scene.case.dataset
    who = "One user" if scene.recipe.anonymous else f"User {case.user} at step {case.step}"
    simulated = ", a simulated dataset" if dataset.simulated else ""
    seen = scene.was_seen and case.part != "train"
    marks = [part_name(case), *text.that_hold({"seen in training": seen, "edited as a what-if": case.edited})]
    if case.visitor:
        return f"A visitor to the POIs of {dataset.name}{simulated} ({', '.join(marks)})."
    return f"{who} of {dataset.name}{simulated} ({', '.join(marks)})."


def _ranks(scene: Scene) -> list[str]:
    if not scene.case.truth:
        return []
    counts = {shown.prediction.pois_ranked for shown in scene.shown}

    def placing(shown: Shown) -> str:
        own = shown.prediction
        unranked = "nowhere (it is unknown)" if own.truth_is_unknown else "beyond the list"
        return (
            f"{own.rank or unranked}{f' of {own.pois_ranked:,}' * (len(counts) > 1 and bool(own.rank))} by {shown.name}"
        )

    ranks = list(map(placing, scene.shown))
    first, place = scene.shown[0].prediction, scene.names([scene.case.truth])[0]
    if first.truth_is_hidden:
        return [f"Only new places are ranked, and the true next place ({place}) was visited before."]
    pois = f"{f'{first.pois_ranked:,}' if len(counts) == 1 else 'the'} POIs{' not yet visited' * first.hides_visited}"
    return [f"Among {pois}, the true next place ({place}) is ranked {text.listed(ranks)}."]


def caption_of(scene: Scene, panels: Sequence[str]) -> str:
    told = [shown.name for shown in scene.shown if shown.run.record.uses_target_time]
    sentences = [_opening(scene), *history_notes(scene.case, dated=not scene.recipe.anonymous), *panels, *_ranks(scene)]
    renamed = scene.recipe.run_names.get
    records = (shown.run.record for shown in scene.shown)
    sentences += variant_notes(each.model_copy(update={"title": renamed(each.id, each.title)}) for each in records)
    if told:
        sentences.append(f"{text.listed(told)} {'is' if len(told) == 1 else 'are'} told the time of the next visit.")
    if scene.case.truth is None:
        sentences.append("The next visit's time is assumed.")
    if scene.recipe.anonymous:
        sentences.append(
            f"Homes and POIs with fewer than {MIN_VISITORS} visitors are unnamed, and are moved to the centre of a "
            "grid cell about 1 km wide."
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


def latex_snippet(scene: Scene, panels: Sequence[str], file_name: str, remark: str = "") -> str:
    route = text.listed(scene.names(scene.visits["poi"]))
    description = " ".join(
        [f"A case study in {text.counted(len(panels), 'panel')}. The last visits are to {route}.", *_ranks(scene)]
    )
    departures = [
        f"% {s.label} departs from its paper: {'; '.join(s.run.record.departures)}."
        for s in scene.shown
        if s.run.record.departures
    ]
    caption = f"{caption_of(scene, panels)} {remark}".rstrip()
    comments = "".join(" ".join(line.split()) + "\n" for line in departures)
    return comments + figure_float(file_name, scene.recipe.size, caption, description)
