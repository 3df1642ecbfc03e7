"""Commands about one case."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import poicore
from poicore import text
from poicore.cli.options import AsJson, Output, RunId, pairs
from poicore.cli.output import print_json, print_table, say
from poicore.errors import PoicoreError
from poicore.figures.sizes import SIZES

User = Annotated[str | None, Option(help="The user's id.")]
History = Annotated[
    Path | None, Option(metavar="FILE", help="Anyone's check-ins, with poi and time. The next one is predicted.")
]
SameUser = Annotated[
    bool | None, Option(help="Whether the history is of the model's user of that id. By default, it is not.")
]
Step = Annotated[int | None, Option(help="The target's position, from 0. By default, their last test target.")]
Top = Annotated[int, Option("-k", help="How many POIs to show.")]
Time = Annotated[str | None, Option(help="When the next check-in happens, as 2013-02-14T18:30 in local time.")]
LeaveOut = Annotated[list[int] | None, Option(metavar="STEP", help="What if this past check-in had not happened?")]
Add = Annotated[list[str] | None, Option(metavar="POI", help="What if this POI had been visited last?")]
HideVisited = Annotated[bool, Option("--hide-visited", help="Leave out the POIs that the user has visited.")]


def _edit(leave_out: LeaveOut, add: Add) -> "poicore.Edit":
    return poicore.Edit(tuple(leave_out or ()), tuple(add or ()))


def predict(
    run: RunId,
    user: User = None,
    step: Step = None,
    k: Top = 10,
    time: Time = None,
    leave_out: LeaveOut = None,
    add: Add = None,
    history: History = None,
    same_user: SameUser = None,
    hide_visited: HideVisited = False,
    as_json: AsJson = False,
) -> None:
    """Predict a user's check-in, or where they go next: with the step after their last, or with --history."""
    from poicore.explain.case_text import describe_case, describe_rank

    options: dict[str, Any] = {"time": time, "edit": _edit(leave_out, add), "history": history, "same_user": same_user}
    prediction = poicore.Workspace().run(run).predict(user, step, k, hide_visited=hide_visited, **options)
    if as_json:
        return print_json({"run": run, **prediction.to_dict()})
    print(describe_case(prediction.case), describe_rank(prediction))
    lines = []
    for row in prediction.predictions.itertuples():
        visited = "yes" if row.visited_before else ""
        lines.append([row.rank, row.poi, row.place, f"{row.score:.4g}", text.distance(row.distance_km), visited])
    print_table(["rank", "poi", "place", "score", "distance", "visited before"], lines)


def explain(
    run: RunId,
    user: User = None,
    step: Step = None,
    k: Top = 10,
    time: Time = None,
    leave_out: LeaveOut = None,
    add: Add = None,
    history: History = None,
    same_user: SameUser = None,
    hide_visited: HideVisited = False,
    as_json: AsJson = False,
) -> None:
    """Show what the model computed for a case. With --json, all of its arrays."""
    from poicore.explain.case_text import describe_case
    from poicore.explain.views import describe_explanation
    from poicore.runs.cases import case_of

    chosen = poicore.Workspace().run(run)
    case = case_of([chosen], user, step, time, _edit(leave_out, add), history, same_user)
    explanation = chosen.explain_case(case, k, hide_visited)
    if as_json:
        return print_json({"run": run, "user": case.user, "step": case.step, **explanation.to_dict()})
    print(describe_case(case), *describe_explanation(case, explanation), sep="\n")


def figure(
    output: Output,
    runs: Annotated[list[str] | None, Argument(help="Runs on one split.")] = None,
    user: User = None,
    step: Step = None,
    history: History = None,
    same_user: SameUser = None,
    size: Annotated[str | None, Option(help=f"{', '.join(SIZES)}. The first is the default.")] = None,
    panels: Annotated[str | None, Option(help="Some of map,timeline,views,ranks.")] = None,
    background: Annotated[
        str | None, Option(help="auto (the default), streets, coastline, tiles, boundary or pois.")
    ] = None,
    boundary: Annotated[Path | None, Option(help="A file of polygons to draw the map on.")] = None,
    anonymous: Annotated[
        bool, Option("--anonymous", help="Leave out ids, dates and minutes, and blur homes and rarely visited POIs.")
    ] = False,
    name_place: Annotated[list[str] | None, Option(metavar="POI=NAME", help="Rename a POI.")] = None,
    name_run: Annotated[list[str] | None, Option(metavar="RUN=NAME", help="Rename a run.")] = None,
    name_panel: Annotated[
        list[str] | None,
        Option(metavar="PANEL=TITLE", help="Retitle map, timeline, ranks or, by its id, a run's view."),
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Fetch street tiles again, even those that are cached.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Another option, such as k=5 or streets=FOLDER.")
    ] = None,
    recipe: Annotated[Path | None, Option(help="The .recipe.json of an earlier figure.")] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a case-study figure as PDF, SVG or PNG, with its LaTeX, data and recipe."""
    from poicore.figures import coastline
    from poicore.figures.recipe import make_recipe, read_recipe, visitor_options
    from poicore.figures.sizes import checked_format
    from poicore.figures.tile_urls import is_url

    if not recipe and not (runs and (user is not None or history)):
        raise PoicoreError("Name one or more runs and --user or --history, or give --recipe FILE.")
    stated: dict[str, Any] = {
        "runs": runs,
        "user": user,
        "step": step,
        "same_user": same_user,
        "size": size,
        "panels": panels,
        "background": background,
    }
    stated |= {"boundary": boundary and str(boundary.resolve()), "anonymous": anonymous or None}
    stated = {key: value for key, value in stated.items() if value is not None} | pairs(settings, "--set")
    if stated.get("streets") and not is_url(stated["streets"]):
        stated["streets"] = Path(stated["streets"]).expanduser().resolve()
    options = (read_recipe(recipe) if recipe else {}) | stated
    if history:
        options |= visitor_options(list(map(poicore.Workspace().run, options["runs"])), history, user)
    for option, flag, names in (
        ("place_names", "--name-place", name_place),
        ("run_names", "--name-run", name_run),
        ("panel_titles", "--name-panel", name_panel),
    ):
        if names:
            options[option] = getattr(make_recipe(**options), option) | pairs(names, flag)
    workspace, complete = poicore.Workspace(), make_recipe(**options)
    if complete.needs_coastline:
        # Another process clips it while the drawing code is imported. A wrong format or case is refused first.
        checked_format(output.suffix[1:].lower())
        coastline.start_clipping(workspace, complete.case_of(list(map(workspace.run, complete.runs))).dataset.id)
    from poicore.figures.case_figure import write_bundle

    files, notes, recipe_file = write_bundle(workspace, complete, output, refresh)
    for line in (*notes, f"Wrote {text.listed(list(map(str, files)))}."):
        say(line)
    if as_json:
        print_json({"files": list(map(str, files)), "recipe": str(recipe_file), "notes": notes})
