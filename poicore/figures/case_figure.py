"""A case as a figure of lettered panels, and the files that go with it."""

import hashlib
import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from poicore import storage, text
from poicore.errors import PoicoreError
from poicore.explain.views import all_views, resolved
from poicore.figures.canvas import LINE, SOFT_INK, TYPE, Box, PrintFigure, checked_format, write_lines
from poicore.figures.caption import caption_of, latex_snippet
from poicore.figures.map_panel import map_with_key
from poicore.figures.panel import Body
from poicore.figures.ranks_panel import ranks
from poicore.figures.recipe import Recipe, kept_recipe_path, make_recipe, visitor_options
from poicore.figures.scene import Scene
from poicore.figures.timeline_panel import timeline
from poicore.figures.views.parts import ViewPanel, on_axes
from poicore.models.explanations import plain_values
from poicore.runs.run import Run
from poicore.workspace import Workspace

_EDGE, _UNDER_TITLE, _GUTTER = 1.0, 2.4, 14.0
_LEAST_GAP, _BEST_GAP = 3.0, 7.0
_NARROWEST_PANEL = 230.0
# Panels say more of themselves once they are drawn, such as that the map has an inset.
_LATE_REMARKS = " " * 95


@dataclass(frozen=True)
class Panel:
    name: str
    """What a recipe's `panel_titles` calls it."""
    title: str
    caption: str
    measure: Callable[[PrintFigure, Scene, float], Body]
    whole_row: bool = False


@dataclass(frozen=True)
class Composed:
    figure: PrintFigure
    scene: Scene
    captions: list[str]
    plotted: dict[str, Any]
    titles: dict[str, str]
    """Each panel's, by its name."""

    def _data(self) -> bytes:
        return json.dumps(plain_values(_case_data(self.scene) | self.plotted), ensure_ascii=False).encode()

    def own_name(self) -> str:
        """For its files, and so its LaTeX label. An anonymous one is told from others by what it shows."""
        case, recipe = self.scene.case, self.scene.recipe
        who = [hashlib.sha256(self._data()).hexdigest()[:6]] if recipe.anonymous else [case.user, case.step]
        models = dict.fromkeys(shown.run.model for shown in self.scene.shown)
        return text.distinct_stem(case.dataset.name, *who, *["edited"] * case.edited, *models, recipe.size)

    def files(self, name: str, remark: str = "") -> dict[str, bytes]:
        """The figure, its LaTeX and data and, unless it is anonymous, its recipe. A `remark` ends the caption."""
        stem, _, form = name.rpartition(".")
        return {
            name: self.figure.as_bytes(form.lower()),
            f"{stem}.tex": latex_snippet(self.scene, self.captions, name, remark).encode(),
            f"{stem}.data.json": self._data(),
            **({} if self.scene.recipe.anonymous else {f"{stem}.recipe.json": self.scene.recipe.as_bytes()}),
        }

    def keep_recipe(self, stem: str) -> tuple[Path, str]:
        """Write an anonymous figure's recipe in the workspace. Gives its path, and a note that says so."""
        recipe = self.scene.recipe.as_bytes()
        path = kept_recipe_path(self.scene.backdrop.workspace.home, stem, recipe)
        storage.write_bytes(path, recipe)
        return path, f"The figure's recipe identifies the user, so it is kept in the workspace: {path}"


def _case_data(scene: Scene) -> dict[str, Any]:
    visits, case, anonymous = scene.visits, scene.case, scene.recipe.anonymous
    times = [
        f"{time:%a} {scene.clock(time)}" if anonymous else f"{time:%Y-%m-%dT%H:%M:%S}" for time in visits["local_time"]
    ]
    runs = []
    for shown in scene.shown:
        top = shown.prediction.predictions
        # A score can be an exact distance, as in the nearest baseline.
        predictions = scene.place_records(top["poi"], **top[["rank"] if anonymous else ["rank", "score"]])
        runs.append(
            {"run": shown.run.id, "label": shown.label, "rank": shown.prediction.rank, "predictions": predictions}
        )
    return {
        **({} if anonymous else {"user": case.user, "step": case.step}),
        "visits": scene.place_records(visits["poi"], number=visits["number"], local_time=times),
        "truth": scene.place_records([case.truth])[0] if case.truth else None,
        "runs": runs,
    }


def _map(scene: Scene) -> Panel:
    case = scene.case
    marks = text.that_hold(
        {"simulated": case.dataset.simulated, "edited": case.edited, "seen in training": scene.was_seen}
    )
    title = scene.recipe.panel_titles.get("map", "Trajectory and predictions")
    caption = f"The last {text.counted(len(scene.visits), 'visit')} and each model's top {scene.recipe.k}"
    return Panel("map", title + (f" ({', '.join(marks)})" if marks else ""), caption, map_with_key, True)


def _panels(scene: Scene) -> list[Panel]:
    wanted, titled, panels = scene.recipe.panels, scene.recipe.panel_titles.get, []
    if "map" in wanted:
        panels.append(_map(scene))
    if "timeline" in wanted:
        panels.append(Panel("timeline", titled("timeline", "Timeline"), "The visits in local time", timeline, True))
    for shown in scene.shown:
        if shown.explanation and (view := all_views()[shown.explanation.kind]):
            title, caption = titled(shown.run.id, f"{shown.name}: {view.title}"), f"{shown.name}: {view.caption}"
            drawn = panel if isinstance(panel := resolved(view.panel), ViewPanel) else on_axes(panel)
            panels.append(Panel(shown.run.id, title, caption, partial(drawn.measure, shown, shown.explanation)))
    if "ranks" in wanted and scene.case.truth:
        panels.append(Panel("ranks", titled("ranks", "Rank of the truth"), "Each model's rank of the truth", ranks))
    if not panels:
        raise PoicoreError(" ".join(["None of those panels has anything to show. Add the map.", *scene.notes]))
    return panels


@dataclass(frozen=True)
class _Cell:
    panel: Panel
    letter: str
    heading: list[str]
    body: Body
    left: float
    width: float


def _rows(figure: PrintFigure, scene: Scene, width: float) -> list[list[_Cell]]:
    rows, letters, pairs_fit = list[list[Panel]](), iter(ascii_lowercase), width >= 2 * _NARROWEST_PANEL + _GUTTER
    for panel in _panels(scene):
        if pairs_fit and rows and len(rows[-1]) == 1 and not (panel.whole_row or rows[-1][0].whole_row):
            rows[-1].append(panel)
        else:
            rows.append([panel])

    def cell(panel: Panel, column: int, columns: int) -> _Cell:
        each, letter = (width - _GUTTER * (columns - 1)) / columns, f"({next(letters)})"
        heading = figure.wrap(f"{letter} {panel.title}", each, bold=True)
        return _Cell(
            panel, letter, heading, panel.measure(figure, scene, each), _EDGE + column * (each + _GUTTER), each
        )

    return [[cell(panel, column, len(row)) for column, panel in enumerate(row)] for row in rows]


def _footer(figure: PrintFigure, scene: Scene, credits: Sequence[str], width: float) -> list[str]:
    is_labelled = {"map", "ranks"} & set(scene.recipe.panels)
    told = is_labelled and any(shown.run.record.uses_target_time for shown in scene.shown)
    sentences = ["† Told the time of the next visit"] * bool(told) + [credit for credit in credits if credit]
    apart = [line for sentence in sentences for line in figure.wrap(sentence, width)]
    return min(apart, figure.wrap(". ".join(sentences), width), key=len)


def compose(runs: Sequence[Run], recipe: Recipe, refresh: bool = False) -> Composed:
    """Panels shrink, as far as they stay legible, until the figure and its caption fit the page."""
    scene, size = Scene.of(runs, recipe, refresh), recipe.print_size
    figure, width = PrintFigure(size.width, size.text_height, scene.texts, recipe.dpi), size.width - 2 * _EDGE
    captions, plotted, top = [], {}, _EDGE
    for note in scene.notes:
        figure.note(note)
    with figure.styled():
        rows = _rows(figure, scene, width)
        cells, credits = [cell for row in rows for cell in row], [scene.backdrop.credit]
        headings = np.array([LINE * max(len(cell.heading) for cell in row) + _UNDER_TITLE for row in rows])
        least = headings + [max(cell.body.least for cell in row) + _LEAST_GAP for row in rows]
        best = headings + [max(cell.body.best for cell in row) + _BEST_GAP for row in rows]
        drafts = [f"{cell.letter} {cell.panel.caption}." for cell in cells]
        room = size.room_above(caption_of(scene, drafts) + _LATE_REMARKS) - 2 * _EDGE
        room -= LINE * len(_footer(figure, scene, credits, width))
        # A figure that cannot fit whatever is done stays as small as it can be.
        ease = float(np.clip((room - least.sum()) / (best - least).sum(), 0, 1))
        gap = _LEAST_GAP + ease * (_BEST_GAP - _LEAST_GAP)
        for row, heading_height, height in zip(rows, headings, least + ease * (best - least), strict=True):
            for cell in row:
                heading, body = Box(cell.left, top, cell.width, height - gap).above(heading_height)
                write_lines(figure.sheet_in(heading), 0, TYPE, cell.heading, weight="bold")
                plotted[cell.letter] = {"title": cell.panel.title, **cell.body.draw(body)}
                remark = plotted[cell.letter].get("shows")
                captions.append(f"{cell.letter} {cell.panel.caption}{f'; {remark}' if remark else ''}.")
            top += height
        footer, top = _footer(figure, scene, figure.credits, width), top - gap + _LEAST_GAP
        write_lines(figure.sheet_in(Box(_EDGE, top, width, LINE)), 0, TYPE - 1, footer, color=SOFT_INK)
        figure.set_height(height := top + LINE * len(footer) + _EDGE)
    if height > (tallest := size.room_above(caption_of(scene, captions))):
        remedy = "use a page's width" if size.is_column else "a run"
        figure.note(
            f"At {height / 72:.1f} in, the figure is taller than the {max(tallest, 0) / 72:.1f} in that a page leaves "
            f"above its caption. Shorten the caption, drop a panel, or {remedy}."
        )
    return Composed(figure, scene, captions, {"panels": plotted}, {cell.panel.name: cell.panel.title for cell in cells})


def case_figure(runs: Run | Sequence[Run], user: str | None = None, step: int | None = None, **options: Any) -> Figure:
    """The case of a `user` at a `step`, under some `runs`, as a matplotlib figure at its printed size. Its `savefig`
    embeds TrueType fonts.

    The `options` are those of a recipe: size, panels, visits, k, background, boundary, anonymous, and so on. With
    `refresh=True`, street tiles are fetched again. With a `history`, the case is a visitor's.
    """
    runs = [runs] if isinstance(runs, Run) else list(runs)
    refresh = options.pop("refresh", False)
    history = options.pop("history", None)
    options |= {"user": user} if history is None else visitor_options(runs, history, user)
    figure = compose(runs, make_recipe(runs=[run.id for run in runs], step=step, **options), refresh).figure
    for note in figure.notes:
        warnings.warn(note, stacklevel=2)
    return figure


def write_bundle(
    workspace: Workspace, recipe: Recipe, path: Path, refresh: bool = False
) -> tuple[list[Path], list[str], Path]:
    """Write a figure and its companions. Gives their paths, what the user should be told, and the recipe's path."""
    checked_format(path.suffix[1:].lower())
    composed = compose([workspace.run(run) for run in recipe.runs], recipe, refresh)
    files, beside = composed.files(path.name), path.with_suffix(".recipe.json")
    written = [path.with_name(name) for name in files]
    storage.write_together(path.parent, files)
    if not recipe.anonymous:
        return written, composed.figure.notes, beside
    kept, note = composed.keep_recipe(path.stem)
    # The recipe of the figure that this one replaces would name the user.
    if beside.is_file():
        storage.remove(beside)
    return written, [*composed.figure.notes, note], kept
