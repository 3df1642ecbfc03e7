"""A case as a figure of lettered panels, and the files that go with it."""

import json
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from matplotlib.figure import Figure

from poicore import storage, text
from poicore.errors import PoicoreError
from poicore.figures import map_panel
from poicore.figures.canvas import Box, PrintFigure, checked_format
from poicore.figures.caption import latex_snippet
from poicore.figures.recipe import WIDTHS, Recipe, make_recipe
from poicore.figures.scene import Scene
from poicore.figures.timeline_panel import RANK_LINE, TIMELINE_HEIGHT, draw_ranks, draw_timeline
from poicore.figures.views import VIEW_HEIGHT, VIEWS
from poicore.models.explanations import plain_values
from poicore.workspace.run import Run
from poicore.workspace.workspace import Workspace

_EDGE, _TITLE, _GUTTER, _ROW_GAP = 1.0, 12.0, 14.0, 7.0
_PAGE_MAP, _COLUMN_MAP = 200.0, 165.0
_TALLEST = 9 * 72


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    height: float
    draw: Callable[[PrintFigure, Box, Scene], dict[str, Any]]
    whole_row: bool = False


@dataclass(frozen=True)
class Composed:
    figure: PrintFigure
    scene: Scene
    captions: list[str]
    plotted: dict[str, Any]

    def files(self, name: str) -> dict[str, bytes]:
        """The figure, then its LaTeX, data and recipe, by file name."""
        stem, _, form = name.rpartition(".")
        return {
            name: self.figure.as_bytes(form.lower()),
            f"{stem}.tex": latex_snippet(self.scene, self.captions, self.figure.credits, name).encode(),
            f"{stem}.data.json": json.dumps(
                plain_values(_case_data(self.scene) | self.plotted), ensure_ascii=False
            ).encode(),
            f"{stem}.recipe.json": storage.record_bytes(self.scene.recipe.model_dump()),
        }


def _case_data(scene: Scene) -> dict[str, Any]:
    visits, case = scene.visits, scene.case
    times = visits["local_time"].dt.strftime("%a %H:%M" if scene.recipe.anonymous else "%Y-%m-%dT%H:%M:%S")
    runs = []
    for shown in scene.shown:
        top = shown.prediction.predictions
        predictions = scene.place_records(top["poi"], rank=top["rank"], score=top["score"])
        runs.append(
            {"run": shown.run.id, "label": shown.label, "rank": shown.prediction.rank, "predictions": predictions}
        )
    return {
        **({} if scene.recipe.anonymous else {"user": case.user, "step": case.step}),
        "visits": scene.place_records(visits["poi"], number=visits["number"], local_time=times),
        "truth": scene.place_records([case.truth])[0] if case.truth else None,
        "runs": runs,
    }


def _map_with_key(scene: Scene) -> Panel:
    if scene.recipe.is_column:
        columns, height = 2, _COLUMN_MAP + 4 + map_panel.key_height(scene, 2)
    else:
        columns = map_panel.key_columns(scene, _PAGE_MAP)
        height = max(_PAGE_MAP, map_panel.key_height(scene, columns))

    def draw(figure: PrintFigure, box: Box, scene: Scene) -> dict[str, Any]:
        key_width = 140 if columns == 1 else 200
        where, key = box.above(_COLUMN_MAP, 4) if scene.recipe.is_column else box.beside(box.width - key_width, 9)
        map_panel.draw_key(figure, key, scene, columns)
        return map_panel.draw_map(figure, where, scene)

    case = scene.case
    marks = text.that_hold(
        {"simulated": case.split.dataset.simulated, "edited": case.edited, "seen in training": case.part == "train"}
    )
    title = "Trajectory and predictions" + (f" ({', '.join(marks)})" if marks else "")
    caption = f"The last {len(scene.visits)} visits and each model's top {scene.recipe.k}"
    return Panel(title, caption + ("; the star is the true next place" if case.truth else ""), height, draw, True)


def _panels(scene: Scene) -> list[Panel]:
    wanted, panels = scene.recipe.panels, []
    if "map" in wanted:
        panels.append(_map_with_key(scene))
    if "timeline" in wanted:
        panels.append(Panel("Timeline", "The visits by day, in local time", TIMELINE_HEIGHT, draw_timeline, True))
    for shown in scene.shown:
        if shown.explanation and (view := VIEWS.get(shown.explanation.kind)):
            label, draw = shown.label.removesuffix(" †"), partial(view.draw, shown=shown)  # type: ignore[call-arg]
            panels.append(Panel(f"{label}: {view.title}", f"{label}: {view.caption}", VIEW_HEIGHT, draw))
    if "ranks" in wanted and scene.case.truth:
        caption = "The rank that each model gave the truth"
        panels.append(Panel("Rank of the truth", caption, 26 + RANK_LINE * len(scene.shown), draw_ranks))
    if not panels:
        raise PoicoreError("None of those panels has anything to show for these runs and this case. Add the map.")
    return panels


def compose(runs: Sequence[Run], recipe: Recipe) -> Composed:
    scene, rows = Scene.of(runs, recipe), list[list[Panel]]()
    for panel in _panels(scene):
        joins = rows and len(rows[-1]) == 1 and not (recipe.is_column or panel.whole_row or rows[-1][0].whole_row)
        if joins:
            rows[-1].append(panel)
        else:
            rows.append([panel])
    heights = [_TITLE + max(panel.height for panel in row) for row in rows]
    width, height = WIDTHS[recipe.size] * 72, sum(heights) + _ROW_GAP * (len(rows) - 1) + 2 * _EDGE
    figure = PrintFigure(width, height, scene.texts, recipe.dpi)
    if height > _TALLEST:
        remedy = "use a page's width" if recipe.is_column else "a run"
        figure.notes.append(f"At {height / 72:.1f} in, the figure is taller than a page. Drop a panel, or {remedy}.")
    letters, captions, plotted, top = iter(ascii_lowercase), [], {}, _EDGE
    with figure.styled():
        for row, row_height in zip(rows, heights, strict=True):
            each = (width - 2 * _EDGE - _GUTTER * (len(row) - 1)) / len(row)
            for column, panel in enumerate(row):
                heading, body = Box(_EDGE + column * (each + _GUTTER), top, each, row_height).above(_TITLE)
                letter = f"({next(letters)})"
                title = figure.fitted(f"{letter} {panel.title}", each, bold=True)
                figure.sheet_in(heading).text(0, 7.5, title, weight="bold")
                plotted[letter] = {"title": panel.title, **panel.draw(figure, body, scene)}
                captions.append(f"{letter} {panel.caption}{_remark(plotted[letter])}.")
            top += row_height + _ROW_GAP
    return Composed(figure, scene, captions, {"panels": plotted})


def _remark(plotted: dict[str, Any]) -> str:
    if plotted.get("off_map"):
        return "; places beyond the frame stand at its edge, with their distance from its middle"
    return f" ({plotted['shows']})" if "shows" in plotted else ""


def case_figure(runs: Run | Sequence[Run], user: str, step: int | None = None, **options: Any) -> Figure:
    """A case as a matplotlib figure at its printed size. Its `savefig` embeds TrueType fonts.

    The options are those of a recipe: size, panels, visits, k, background, boundary, anonymous, and so on.
    """
    runs = [runs] if isinstance(runs, Run) else list(runs)
    options = {key: str(value) if key in ("boundary", "time") and value else value for key, value in options.items()}
    figure = compose(runs, make_recipe(runs=[run.id for run in runs], user=user, step=step, **options)).figure
    for note in figure.notes:
        warnings.warn(note, stacklevel=2)
    return figure


def write_bundle(workspace: Workspace, recipe: Recipe, path: Path) -> tuple[list[Path], list[str]]:
    """Write a figure and its companions. Gives their paths, and what the user should be told."""
    checked_format(path.suffix[1:].lower())
    composed = compose([workspace.run(run) for run in recipe.runs], recipe)
    files = composed.files(path.name)
    for name, data in files.items():
        storage.write_bytes(path.with_name(name), data)
    private = ["The recipe names the user, so keep it to yourself."] if recipe.anonymous else []
    return [path.with_name(name) for name in files], [*composed.figure.notes, *private]
