"""DisenPOI's representations and proxies, by t-SNE."""

from typing import Any

from poicore.explain import tsne
from poicore.figures.canvas import Box, PrintFigure, marker_style
from poicore.figures.palette import BRANCHES
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import ViewPanel, legend_beside, scatter_axes
from poicore.models.explanations import DisentangledExplanation


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: DisentangledExplanation) -> Plotted:
    kept = tsne.embedding_of(shown.run, scene.recipe.perplexity)
    axes = scatter_axes(figure, box)
    points = kept.points(tsne.USERS)
    own = {kind: kept.locate(tsne.USERS, vector) for kind, vector in found.vectors.items()}
    for kind, point in own.items():
        mark = BRANCHES[kind.split()[0]]
        is_proxy = kind.endswith("proxy")
        style: dict[str, Any] = marker_style(mark) | {"mfc": "none" if is_proxy else mark.colour}
        small: dict[str, Any] = style | {"ms": 2, "mew": 0.3, "mec": mark.colour}
        axes.plot(*points[kept.kinds == kind].T, ls="", alpha=0.75, label=kind.capitalize(), **small)
        # A proxy's outline is larger, so that both markers show if they coincide.
        style.update(ms=10 if is_proxy else 6.5, mew=1)
        axes.plot(*point, zorder=3, **style)
    legend_beside(axes, 2.5)
    return {"kind": kept.kinds, "points": points, "case": own, "shows": kept.sample_note(tsne.USERS)}


PANEL = ViewPanel(_draw)
