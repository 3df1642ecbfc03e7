"""A case as a figure of lettered panels, and the files that go with it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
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
from poicore.figures.map_panel import map_with_legend
from poicore.figures.panel import Body
from poicore.figures.ranks_panel import ranks
from poicore.figures.recipe import Recipe, kept_recipe_path, make_recipe, visitor_options
from poicore.figures.scene import Scene
from poicore.figures.timeline_panel import timeline
from poicore.figures.views.view_panel import ViewPanel, on_axes
from poicore.models.explanations import plain_values
from poicore.runs.run import Run
from poicore.workspace import Workspace

_EDGE, _UNDER_TITLE, _GUTTER = 1.0, 2.4, 14.0
_LEAST_GAP, _BEST_GAP = 3.0, 7.0
_NARROWEST_PANEL = 230.0
# Room for what panels add to the caption once they are drawn, such as that the map has an inset.
_LATE_REMARKS = " " * 95


@dataclass(frozen=True)
class Panel:
    name: str
    """The panel's key in a recipe's `panel_titles`."""
    title: str
    caption: str
    measure: Callable[[PrintFigure, Scene, float], Body]
    whole_row: bool = False


@dataclass(frozen=True)
class CaseFigure:
    figure: PrintFigure
    scene: Scene
    captions: list[str]
    plotted: dict[str, Any]
    titles: dict[str, str]
    """Each panel's title, by its name."""

    def _data(self) -> bytes:
        return json.dumps(plain_values(_case_data(self.scene) | self.plotted), ensure_ascii=False).encode()

    def file_stem(self) -> str:
        """Return a name for the files and the LaTeX label. An anonymous figure's has a hash in place of the user."""
        case, recipe = self.scene.case, self.scene.recipe
        who = [hashlib.sha256(self._data()).hexdigest()[:6]] if recipe.anonymous else [case.user, case.step]
        models = dict.fromkeys(shown.run.model for shown in self.scene.shown)
        edited = ["edited"] if case.edited else []
        return text.distinct_stem(case.dataset.name, *who, *edited, *models, recipe.size)

    def files(self, name: str, remark: str = "") -> dict[str, bytes]:
        """Return the figure, its LaTeX, its data and, unless anonymous, its recipe. A `remark` ends the caption."""
        stem, _, form = name.rpartition(".")
        return {
            name: self.figure.as_bytes(form.lower()),
            f"{stem}.tex": latex_snippet(self.scene, self.captions, name, remark).encode(),
            f"{stem}.data.json": self._data(),
            **({} if self.scene.recipe.anonymous else {f"{stem}.recipe.json": self.scene.recipe.as_bytes()}),
        }

    def keep_recipe(self, stem: str) -> tuple[Path, str]:
        """Write an anonymous figure's recipe in the workspace. Return its path, and a note for the user."""
        recipe = self.scene.recipe.as_bytes()
        path = kept_recipe_path(self.scene.backdrop.workspace.home, stem, recipe)
        storage.write_bytes(path, recipe)
        return path, f"The figure's recipe identifies the user, so it is kept in the workspace: {path}"


def _case_data(scene: Scene) -> dict[str, Any]:
    visits, case = scene.visits, scene.case
    anonymous = scene.recipe.anonymous
    times = [
        f"{time:%a} {scene.clock(time)}" if anonymous else f"{time:%Y-%m-%dT%H:%M:%S}" for time in visits["local_time"]
    ]
    runs = []
    for shown in scene.shown:
        top = shown.prediction.predictions
        # A score can be an exact distance, as in the nearest baseline.
        predictions = scene.place_records(top["poi"], **top[["rank"] if anonymous else ["rank", "score"]])
        run = {"run": shown.run.id, "label": shown.label, "rank": shown.prediction.rank}
        runs.append(run | {"predictions": predictions})
    return {
        **({} if anonymous else {"user": case.user, "step": case.step}),
        "visits": scene.place_records(visits["poi"], number=visits["number"], local_time=times),
        "truth": scene.place_records([case.truth])[0] if case.truth else None,
        "runs": runs,
    }


def _panels(scene: Scene) -> list[Panel]:
    case = scene.case
    titled = scene.recipe.panel_titles.get
    panels = []
    if "map" in scene.recipe.panels:
        marks = {"simulated": case.dataset.simulated, "edited": case.edited, "seen in training": scene.was_seen}
        title = titled("map", "Trajectory and predictions")
        if any(marks.values()):
            title += f" ({', '.join(text.that_hold(marks))})"
        checkins = text.counted(len(scene.visits), "check-in")
        caption = f"The last {checkins} and each model's top {scene.recipe.k}"
        panels.append(Panel("map", title, caption, map_with_legend, True))
    if "timeline" in scene.recipe.panels:
        panels.append(Panel("timeline", titled("timeline", "Timeline"), "The check-ins in local time", timeline, True))
    for shown in scene.shown:
        if shown.explanation:
            view = all_views()[shown.explanation.kind]
            drawn = panel if isinstance(panel := resolved(view.panel), ViewPanel) else on_axes(panel)
            title = titled(shown.run.id, f"{shown.name}: {view.title}")
            measure = partial(drawn.measure, shown, shown.explanation)
            panels.append(Panel(shown.run.id, title, f"{shown.name}: {view.caption}", measure))
    if "ranks" in scene.recipe.panels and case.truth:
        title = titled("ranks", "Rank of the ground truth")
        panels.append(Panel("ranks", title, "Each model's rank of the ground truth", ranks))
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
    """Arrange the panels in rows of one or two, and measure each."""
    rows: list[list[Panel]] = []
    pairs_fit = width >= 2 * _NARROWEST_PANEL + _GUTTER
    for panel in _panels(scene):
        if pairs_fit and rows and len(rows[-1]) == 1 and not (panel.whole_row or rows[-1][0].whole_row):
            rows[-1].append(panel)
        else:
            rows.append([panel])
    letters = iter(ascii_lowercase)

    def cell(panel: Panel, column: int, columns: int) -> _Cell:
        each = (width - _GUTTER * (columns - 1)) / columns
        letter = f"({next(letters)})"
        heading = figure.wrap(f"{letter} {panel.title}", each, bold=True)
        left = _EDGE + column * (each + _GUTTER)
        return _Cell(panel, letter, heading, panel.measure(figure, scene, each), left, each)

    return [[cell(panel, column, len(row)) for column, panel in enumerate(row)] for row in rows]


def _footer(figure: PrintFigure, scene: Scene, credits: Iterable[str], width: float) -> list[str]:
    sentences = sorted(filter(None, credits))
    has_labels = {"map", "ranks"} & set(scene.recipe.panels)
    if has_labels and any(shown.run.record.uses_target_time for shown in scene.shown):
        sentences.insert(0, "† Given the time of the next check-in")
    apart = [line for sentence in sentences for line in figure.wrap(sentence, width)]
    return min(apart, figure.wrap(". ".join(sentences), width), key=len)


def compose(runs: Sequence[Run], recipe: Recipe, refresh: bool = False) -> CaseFigure:
    """Draw a case figure. Its panels shrink, while they stay legible, until figure and caption fit the page."""
    scene = Scene.of(runs, recipe, refresh)
    size = recipe.print_size
    width = size.width - 2 * _EDGE
    figure = PrintFigure(size.width, size.text_height, scene.texts, recipe.dpi)
    figure.notes += dict.fromkeys(scene.notes)
    captions, plotted = [], {}
    with figure.styled():
        rows = _rows(figure, scene, width)
        cells = [cell for row in rows for cell in row]
        headings = np.array([LINE * max(len(cell.heading) for cell in row) + _UNDER_TITLE for row in rows])
        least = headings + [max(cell.body.least for cell in row) + _LEAST_GAP for row in rows]
        best = headings + [max(cell.body.best for cell in row) + _BEST_GAP for row in rows]
        drafts = [f"{cell.letter} {cell.panel.caption}." for cell in cells]
        room = size.room_above(caption_of(scene, drafts) + _LATE_REMARKS) - 2 * _EDGE
        room -= LINE * len(_footer(figure, scene, [scene.backdrop.credit], width))
        ease = float(np.clip((room - least.sum()) / (best - least).sum(), 0, 1))
        gap = _LEAST_GAP + ease * (_BEST_GAP - _LEAST_GAP)
        top = _EDGE
        for row, heading_height, height in zip(rows, headings, least + ease * (best - least), strict=True):
            for cell in row:
                heading, body = Box(cell.left, top, cell.width, height - gap).above(heading_height)
                write_lines(figure.sheet_in(heading), 0, TYPE, cell.heading, weight="bold")
                plotted[cell.letter] = {"title": cell.panel.title, **cell.body.draw(body)}
                remark = plotted[cell.letter].get("shows")
                captions.append(f"{cell.letter} {cell.panel.caption}{f'; {remark}' if remark else ''}.")
            top += height
        footer = _footer(figure, scene, figure.credits, width)
        top += _LEAST_GAP - gap
        write_lines(figure.sheet_in(Box(_EDGE, top, width, LINE)), 0, TYPE - 1, footer, color=SOFT_INK)
        figure.set_height(height := top + LINE * len(footer) + _EDGE)
    if height > (tallest := size.room_above(caption_of(scene, captions))):
        remedy = "use a page's width" if size.is_column else "a run"
        figure.note(
            f"At {height / 72:.1f} in, the figure is taller than the {max(tallest, 0) / 72:.1f} in that a page leaves "
            f"above its caption. Shorten the caption, drop a panel, or {remedy}."
        )
    return CaseFigure(
        figure, scene, captions, {"panels": plotted}, {cell.panel.name: cell.panel.title for cell in cells}
    )


def case_figure(runs: Run | Sequence[Run], user: str | None = None, step: int | None = None, **options: Any) -> Figure:
    """Draw the case of a `user` at a `step`, under some `runs`, as a matplotlib figure at its printed size.

    The figure's `savefig` embeds TrueType fonts. The `options` are those of a recipe: size, panels, visits, k,
    background, boundary, anonymous, and so on. With `refresh=True`, street tiles are fetched again. With a `history`,
    the case is a visitor's.
    """
    runs = [runs] if isinstance(runs, Run) else list(runs)
    refresh = options.pop("refresh", False)
    history = options.pop("history", None)
    options |= {"user": user} if history is None else visitor_options(runs, history, user)
    figure = compose(runs, make_recipe(runs=[run.id for run in runs], step=step, **options), refresh).figure
    figure.warn_of_notes()
    return figure


def write_bundle(
    workspace: Workspace, recipe: Recipe, path: Path, refresh: bool = False
) -> tuple[list[Path], list[str], Path]:
    """Write a figure and its accompanying files. Return their paths, notes for the user, and the recipe's path."""
    checked_format(path.suffix[1:].lower())
    composed = compose([workspace.run(run) for run in recipe.runs], recipe, refresh)
    files = composed.files(path.name)
    beside = path.with_suffix(".recipe.json")
    written = [path.with_name(name) for name in files]
    storage.write_together(path.parent, files)
    if not recipe.anonymous:
        return written, composed.figure.notes, beside
    kept, note = composed.keep_recipe(path.stem)
    # The recipe of the figure that this one replaces would name the user.
    if beside.is_file():
        storage.remove(beside)
    return written, [*composed.figure.notes, note], kept
