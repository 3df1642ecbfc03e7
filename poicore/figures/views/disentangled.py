"""DisenPOI's representations and proxies, by t-SNE."""

from typing import Any

from matplotlib.patheffects import withStroke

from poicore.explain import tsne
from poicore.figures.canvas import INK, LINE, RULE, SOFT_INK, Box, PrintFigure
from poicore.figures.palette import BRANCHES
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import at_least
from poicore.models.explanations import DisentangledExplanation


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: DisentangledExplanation) -> Plotted:
    kept = tsne.embedding_of(shown.run, scene.recipe.perplexity)
    left, right = box.beside(box.width - 116, 5)
    axes, sheet = figure.plot_in(left.inset(bottom=1)), figure.sheet_in(right)
    points = kept.points(tsne.USERS)
    own = {kind: kept.locate(tsne.USERS, vector) for kind, vector in found.vectors.items()}
    for kind in own:
        mark = BRANCHES[kind.split()[0]]
        is_proxy = kind.endswith("proxy")
        style: dict[str, Any] = {"marker": "o" if mark.shape == "circle" else "^", "ls": "", "mec": mark.colour}
        style["mfc"] = "none" if is_proxy else mark.colour
        axes.plot(*points[kept.kinds == kind].T, ms=1.9, mew=0.3, alpha=0.75, **style)
        large: dict[str, Any] = {"mfc": "white", "mew": 1.4} if is_proxy else {"mec": INK, "mew": 0.8}
        large["path_effects"] = [withStroke(linewidth=2.6, foreground=INK)] if is_proxy else []
        axes.plot(*own[kind], ms=7, zorder=3, **style | large)
        x, y = 80 if is_proxy else 0, 5 + 10 * list(BRANCHES).index(kind.split()[0])
        sheet.plot(x + 4, y, ms=4, mew=0.6, **style)
        sheet.text(x + 10, y + 2.5, "proxy" if is_proxy else kind.capitalize())
    sheet.text(0, 27.5, "Large markers: this case")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=RULE)
    lines = ["Cosine with own, other proxy:"]
    for kind, cosines in kept.proxy_similarity().items():
        ordered = sorted(cosines, key=lambda proxy: not proxy.startswith(kind))
        values = ", ".join(f"{cosines[proxy]:.2f}" for proxy in ordered)
        lines.append(f"{kind.capitalize()} {values}".replace("-", "−"))
    for number, line in enumerate(reversed(lines)):
        sheet.text(0, right.height - 3 - number * LINE, line, color=SOFT_INK)
    return {"kind": kept.kinds, "points": points, "case": own, "shows": kept.sample_note(tsne.USERS)}


PANEL = at_least(62, _draw)
