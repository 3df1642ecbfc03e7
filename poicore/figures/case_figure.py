"""A case as a figure of lettered panels, and the files that go with it."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from string import ascii_lowercase
from typing import Any

from matplotlib.figure import Figure

from poicore import storage, text
from poicore.errors import PoicoreError
from poicore.explain.views import all_views
from poicore.figures.canvas import LINE, SOFT_INK, TYPE, Box, PrintFigure, write_lines
from poicore.figures.caption import caption_of, latex_snippet
from poicore.figures.map_panel import map_with_legend
from poicore.figures.panel import EDGE, Body, Grid, Panel
from poicore.figures.ranks_panel import ranks
from poicore.figures.recipe import Recipe, make_recipe, visitor_options
from poicore.figures.scene import Scene
from poicore.figures.sizes import checked_format
from poicore.figures.timeline_panel import timeline
from poicore.figures.views.view_panel import Explained
from poicore.models.explanations import plain_values
from poicore.runs.run import Run
from poicore.workspace import Workspace

_MOST_DETAILS = 2
_LETTERS = [f"({letter * count})" for count in (1, 2) for letter in ascii_lowercase]
# Room for what panels add to the caption once they are drawn, such as that the map has an inset.
_LATE_REMARKS = " " * 95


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

    def files(self, name: str) -> dict[str, bytes]:
        """Return the figure, its LaTeX, its data and, unless anonymous, its recipe."""
        stem, _, form = name.rpartition(".")
        return {
            name: self.figure.as_bytes(form.lower()),
            f"{stem}.tex": latex_snippet(self.scene, self.captions, name).encode(),
            f"{stem}.data.json": self._data(),
            **({} if self.scene.recipe.anonymous else {f"{stem}.recipe.json": self.scene.recipe.as_bytes()}),
        }

    def keep_recipe(self, stem: str) -> tuple[Path, str]:
        """Write an anonymous figure's recipe in the workspace. Return its path, and a note for the user."""
        recipe = self.scene.recipe.as_bytes()
        path = self.scene.backdrop.workspace.kept_recipe_path(stem, recipe)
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


def _view_panels(explained: Explained[Any]) -> list[Panel]:
    """Return a run's lead panel, and then its details."""
    shown, view = explained.shown, all_views()[explained.found.kind]
    lead = Panel("", view.title, view.caption, partial(explained.view.lead, explained))
    return [
        replace(panel, name=f"{shown.run.id}-{panel.name}".rstrip("-"), title=f"{shown.name}: {panel.title}")
        for panel in (lead, *explained.view.details(explained))
    ]


def _panels(scene: Scene, details: int) -> list[Panel]:
    case, recipe = scene.case, scene.recipe

    def general(name: str, title: str, caption: str, measure: Callable[[PrintFigure, Scene, float], Body]) -> Panel:
        return Panel(name, title, caption, lambda figure, width: measure(figure, scene, width), name != "ranks")

    panels = []
    if "map" in recipe.panels:
        whose = "each model's" if len(scene.shown) > 1 else "the model's"
        caption = f"The last {text.counted(len(scene.visits), 'check-in')} and {whose} top-{recipe.k} predictions"
        panels.append(general("map", "Trajectory and predictions", caption, map_with_legend))
    if "timeline" in recipe.panels:
        panels.append(general("timeline", "Timeline", "The check-ins in local time", timeline))
    for explained in scene.explained:
        lead, *rest = _view_panels(explained)
        panels += [replace(lead, caption=f"{explained.shown.name}: {lead.caption}"), *rest[:details]]
    if "ranks" in recipe.panels and case.truth:
        panels.append(general("ranks", "Rank of the ground truth", "Each model's rank of the ground truth", ranks))
    if not panels:
        raise PoicoreError(" ".join(["None of those panels has anything to show. Add the map.", *scene.notes]))
    first, *others = (replace(panel, title=recipe.panel_titles.get(panel.name, panel.title)) for panel in panels)
    marks = {"simulated": case.dataset.simulated, "edited": case.edited, "seen in training": scene.was_seen}
    remarks = ", ".join(text.that_hold(marks | {"unvisited POIs only": scene.shown[0].prediction.hides_visited}))
    return [replace(first, title=f"{first.title} ({remarks})") if remarks else first, *others]


def _footer(figure: PrintFigure, scene: Scene, credits: Iterable[str]) -> list[str]:
    width = scene.recipe.print_size.width - 2 * EDGE
    sentences = sorted(filter(None, credits))
    has_labels = {"map", "ranks"} & set(scene.recipe.panels)
    if has_labels and any(shown.run.record.uses_target_time for shown in scene.shown):
        sentences.insert(0, "† Given the time of the next check-in")
    apart = [line for sentence in sentences for line in figure.wrap(sentence, width)]
    return min(apart, figure.wrap(". ".join(sentences), width), key=len)


def _finish(figure: PrintFigure, scene: Scene, top: float) -> float:
    """Write the footer at `top`, and cut the figure below it. Return the figure's height."""
    footer = _footer(figure, scene, figure.credits)
    write_lines(figure.sheet_in(Box(EDGE, top, 1, LINE)), 0, TYPE - 1, footer, color=SOFT_INK)
    figure.set_height(height := top + LINE * len(footer) + EDGE)
    return height


def _arrange(figure: PrintFigure, scene: Scene) -> tuple[list[Panel], Grid, float]:
    """Measure the panels, with as many details as fit the page. Return them with the height that the page leaves."""
    stated = scene.recipe.details
    footer = LINE * len(_footer(figure, scene, [scene.backdrop.credit]))
    for details in range(_MOST_DETAILS, -1, -1) if stated is None else [stated]:
        panels = _panels(scene, details)
        grid = Grid(figure, panels, _LETTERS)
        drafts = [f"{letter} {caption}." for letter, caption in zip(_LETTERS, grid.captions, strict=False)]
        room = scene.recipe.print_size.room_above(caption_of(scene, drafts) + _LATE_REMARKS) - 2 * EDGE - footer
        if grid.least_height <= room:
            break
    return panels, grid, room


def compose(runs: Sequence[Run], recipe: Recipe, refresh: bool = False) -> CaseFigure:
    """Draw a case figure. Its panels shrink, while they stay legible, until figure and caption fit the page."""
    scene = Scene.of(runs, recipe, refresh)
    size = recipe.print_size
    figure = PrintFigure(size.width, size.text_height, scene.texts, recipe.dpi)
    figure.notes += dict.fromkeys(scene.notes)
    with figure.styled():
        panels, grid, room = _arrange(figure, scene)
        for panel in panels:
            panel.prepare()
        drawn, bottom = grid.draw(room)
        height = _finish(figure, scene, bottom)
    captions, plotted = [], {}
    for letter, panel, caption, data in zip(_LETTERS, panels, grid.captions, drawn, strict=False):
        plotted[letter] = {"title": panel.title, **data}
        captions.append(f"{letter} {'; '.join(filter(None, [caption, data.get('shows')]))}.")
    if height > (tallest := size.room_above(caption_of(scene, captions))):
        remedy = "use a page's width" if size.is_column else "a run"
        figure.note(
            f"At {height / 72:.2f} in, the figure is taller than the {max(tallest, 0) / 72:.2f} in that a page leaves "
            f"above its caption. Shorten the caption, drop a panel, or {remedy}."
        )
    return CaseFigure(figure, scene, captions, {"panels": plotted}, {panel.name: panel.title for panel in panels})


def lead_picture(scene: Scene, width: float) -> tuple[PrintFigure, str]:
    """Draw the first two panels of a scene's one run, for the top of its page. Return them with a caption."""
    panels = _view_panels(scene.explained[0])[:2]
    figure = PrintFigure(width, scene.recipe.print_size.text_height, scene.texts)
    with figure.styled():
        grid = Grid(figure, panels, repeat(""))
        _finish(figure, scene, grid.draw(math.inf)[1])
    return figure, " ".join(f"{caption[0].upper()}{caption[1:]}." for caption in grid.captions)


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
