"""DisenPOI's panels: what each branch adds to a score, how far away its predictions are, and its t-SNE."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from poicore import text
from poicore.evaluation import distances
from poicore.evaluation.ablation import ablation_of
from poicore.explain import contributions, findings, tsne
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, TYPE, Box, PrintFigure, marker_style, round_ticks
from poicore.figures.palette import BRANCHES, MUTED, TRUTH
from poicore.figures.panel import Body, Panel, Plotted
from poicore.figures.views.view_panel import (
    BASELINE,
    Explained,
    PrintedView,
    fitted,
    framed_axes,
    put_badges,
    put_key,
    stretching,
)
from poicore.models.explanations import CONTRASTIVE_LOSS, GEOGRAPHICAL_BRANCH, DisentangledExplanation
from poicore.runs.run import Run

Branches = Explained[DisentangledExplanation]
_FEWEST_POIS, _MOST_POIS = 2, 4
_TITLE, _ROW, _SHORT_ROW, _NUMBER = 12.0, 17.5, 10.0, 23.0


def _candidate(explained: Branches) -> tuple[int, str]:
    pois = explained.found.candidates.tolist()
    poi = explained.choices.get("candidate", pois[0])
    return pois.index(poi), poi


def _named(explained: Branches) -> list[str]:
    number, poi = _candidate(explained)
    return [poi, *contributions.branch_shares(explained.found, explained.visits, number).index[:_MOST_POIS]]


def _lead(explained: Branches, figure: PrintFigure, width: float) -> Body:
    scene, found = explained.scene, explained.found
    candidate, poi = _candidate(explained)
    shares = contributions.branch_shares(found, explained.visits, candidate)
    counts = explained.visits["poi"].value_counts()
    fixed = _TITLE + 4 * _SHORT_ROW + 1

    def draw(box: Box) -> Plotted:
        sheet = figure.sheet_in(box)
        top = shares.head(min(_MOST_POIS, int((box.height - fixed + 0.01) // _ROW)))
        rest = shares.iloc[len(top) :]
        spare = min(8.0, (box.height - fixed) / len(top) - _ROW)
        x = put_badges(sheet, [pins.rank_badge(explained.shown.mark, explained.ranks[poi])], 0, _TITLE / 2 - 1)
        score = f"This case's score: {text.signed(found.scores[candidate])}"
        sheet.text(x, TYPE + 0.5, fitted(figure, explained.candidate_name(poi), width - x - figure.width_of(score) - 6))
        sheet.text(width, TYPE + 0.5, score, ha="right")
        rows = []
        for (place, values), km in zip(top.iterrows(), findings.km_between(scene.case, top.index, poi), strict=True):
            # An exact distance would undo the blur of an anonymous figure.
            away = "elsewhere" if scene.recipe.anonymous else f"{text.distance(km)} away"
            about = f"{text.counted(counts[place], 'check-in')}, {'this POI' if place == poi else away}"
            rows.append(([scene.labels[str(place)], about], values.to_numpy()))
        if len(rest):
            rows.append(([f"{text.counted(len(rest), 'other past POI')}"], rest.sum().to_numpy()))
        left = 0.44 * width
        column = (width - left) / len(shares.columns)
        low, high = min(0.0, *(min(row) for _, row in rows)), max(0.0, *(max(row) for _, row in rows))
        scale = (column - _NUMBER - 6) / max(high - low, 1e-12)
        y = _TITLE + _SHORT_ROW
        sheet.plot([0, width], [y, y], color=RULE, lw=0.5)
        sheet.text(0, y - 2.5, "Added by check-ins at", color=SOFT_INK)
        for number, branch in enumerate(shares):
            sheet.text(left + number * column + 2, y - 2.5, branch.capitalize(), color=SOFT_INK)
            bottom = y + (_ROW + spare) * len(top) + _SHORT_ROW * bool(len(rest))
            sheet.plot([left + number * column - 1] * 2, [_TITLE, bottom], color=RULE, lw=0.5)
        for lines, values in rows:
            height = _ROW + spare if len(lines) > 1 else _SHORT_ROW
            first = y + (height - 7.8 * len(lines)) / 2 + TYPE - 0.2
            for line, (words, ink) in enumerate(zip(lines, (INK, SOFT_INK), strict=False)):
                sheet.text(0, first + 7.8 * line, fitted(figure, words, left - 3), color=ink)
            for number, (branch, value) in enumerate(zip(shares, values, strict=True)):
                start = left + number * column + _NUMBER
                zero = start + 2 - low * scale
                sheet.text(start, y + height / 2 + BASELINE, text.signed(value), ha="right")
                sheet.add_artist(Rectangle((zero, y + height / 2 - 3), value * scale, 6, fc=BRANCHES[branch].colour))
                sheet.plot([zero, zero], [y, y + height], color=SOFT_INK, lw=0.4)
            y += height
        sheet.plot([0, width], [y + 0.5, y + 0.5], color=RULE, lw=0.5)
        other = int(not candidate)
        past, own = (
            list(map(text.signed, part)) for part in (found.scores - found.from_candidate, found.from_candidate)
        )
        words = f"Check-ins add {past[candidate]}; its embedding and biases {own[candidate]}."
        sheet.text(0, y + TYPE + 2.5, words)
        if len(found.candidates) > 1:
            rank = text.ordinal(explained.ranks[found.candidates[other]])
            words = f"For the {rank} POI, these are {past[other]} and {own[other]}."
            sheet.text(0, y + TYPE + 2.5 + LINE, words, color=SOFT_INK)
        return {"pois": scene.names(top.index), "shares": top.to_dict("list"), "rest": rest.sum().to_dict()}

    least, best = (fixed + _ROW * min(count, len(shares)) for count in (_FEWEST_POIS, _MOST_POIS))
    return Body(least, best, draw)


def _retrained(explained: Branches, figure: PrintFigure, without: str) -> Run | None:
    """Return the same run without a mechanism. If it could be trained but has not been, tell the author."""
    ablation = ablation_of(explained.shown.run)
    if any(each.without == without for each in ablation.missing):
        figure.note(
            f"To compare {explained.shown.name} with and without {without}, train that run on its page or with "
            "`poicore ablate`."
        )
    return ablation.run_without(without)


def _distances(explained: Branches, figure: PrintFigure, box: Box) -> Plotted:
    run, colour = explained.shown.run, explained.shown.mark.colour
    series = {"Top-1": (distances.predicted_km(run), colour)}
    if other := _retrained(explained, figure, GEOGRAPHICAL_BRANCH):
        series["Top-1, no geo. branch"] = (distances.predicted_km(other), MUTED)
    series["Ground truth"] = (distances.true_km(run), TRUTH.colour)
    put_key(figure, figure.sheet_in(box), {name: {"fc": fc} for name, (_, fc) in series.items()}, 0, LINE / 2)
    axes = figure.plot_in(box.inset(22, LINE + 6, 1, 2 * LINE + 3))
    shares = {name: distances.band_shares(km) for name, (km, _) in series.items()}
    thickness = 0.8 / len(series)
    for number, (name, (_, fill)) in enumerate(series.items()):
        x = np.arange(len(distances.BANDS)) + thickness * (number + 0.5) - 0.4
        axes.bar(x, shares[name], thickness, color=fill, ec="white", lw=0.4)
    axes.set_xticks(range(len(distances.BANDS)), distances.BANDS)
    axes.yaxis.set_major_locator(round_ticks(4))
    axes.yaxis.set_major_formatter("{x:.0%}")
    axes.set_xlabel(f"km from the last check-in, in all {run.record.test_targets:,} test cases")
    return shares


def _scatter(axes: Axes, plots: tsne.TsnePlots, vectors: dict[str, np.ndarray]) -> None:
    for kind, vector in vectors.items():
        mark = BRANCHES[kind.split()[0]]
        is_proxy = kind.endswith("proxy")
        style = marker_style(mark, 1.8)
        style.update(mfc="white" if is_proxy else mark.colour, mew=0.3, mec=mark.colour)
        axes.plot(*plots.points(tsne.USERS)[plots.kinds == kind].T, ls="", alpha=0.7, **style)
        # A proxy's marker is larger and lies lower, so that both show if they coincide.
        style.update(ms=9 if is_proxy else 6, mew=0.9, mec=INK, zorder=3 if is_proxy else 4)
        axes.plot(*plots.locate(tsne.USERS, vector), **style)


def _tsne(explained: Branches, figure: PrintFigure, box: Box) -> Plotted:
    scene = explained.scene
    runs = {"With" if explained.shown.run.record.settings.get("contrastive") else "Without": explained.shown.run}
    if other := _retrained(explained, figure, CONTRASTIVE_LOSS):
        runs["Without"] = other
    sheet = figure.sheet_in(box)
    width = (box.width + 5) / len(runs) - 5.5
    plotted: Plotted = {}
    for number, (name, run) in enumerate(runs.items()):
        found = run.explain_case(scene.case, 1, explained.found.hides_visited) if number else explained.found
        assert isinstance(found, DisentangledExplanation)
        plots, x = tsne.embedding_of(run, scene.recipe.perplexity), number * (width + 5)
        sheet.text(x + width / 2, TYPE, f"{name} contrastive loss", ha="center")
        area = Box(box.left + x, box.top + LINE + 1, width, box.height - 2 * LINE - 4)
        _scatter(framed_axes(figure, area), plots, found.vectors)
        plotted[name.lower()] = {"kind": plots.kinds, "points": plots.points(tsne.USERS)}
    x, y = 3.0, box.height - LINE / 2
    for label, style in [
        *((name.capitalize(), marker_style(mark, 5)) for name, mark in BRANCHES.items()),
        ("Hollow: proxy. Large: this case", {}),
    ]:
        sheet.plot(x, y, clip_on=False, **style)
        sheet.text(x + 5 if style else x - 3, y + BASELINE, label, color=SOFT_INK)
        x += figure.width_of(label) + 14
    return plotted | {"shows": plots.sample_note(tsne.USERS)}


def _details(explained: Branches) -> list[Panel]:
    if explained.shown.run.record.model_only:
        return []
    far = "Distances of the top-1 predictions and of the real next check-ins"
    apart = "t-SNE of each branch's user representations and their proxies, which are means of POIs"
    embed = partial(tsne.embedding_of, explained.shown.run, explained.scene.recipe.perplexity)
    return [
        Panel("distances", "distances, over all users", far, partial(stretching(_distances, 76), explained)),
        Panel("t-sne", "t-SNE, over many users", apart, partial(stretching(_tsne, 90), explained), prepare=embed),
    ]


VIEW = PrintedView(_lead, _details, named=_named)
