"""The rank that each run gave the truth."""

from typing import Any

from poicore.figures.canvas import INK, LINE, RULE, Box, PrintFigure
from poicore.figures.charts import row_labels
from poicore.figures.panel import Body
from poicore.figures.pins import Badge
from poicore.figures.scene import Scene


def ranks(figure: PrintFigure, scene: Scene, width: float) -> Body:
    pois = max(shown.prediction.pois_ranked for shown in scene.shown)
    labels, room, lines = row_labels(figure, [shown.label for shown in scene.shown], 0.4 * width)

    def draw(box: Box) -> dict[str, Any]:
        axes = figure.plot_in(box.inset(room + 6, 2, 12, 21))
        for line, shown in enumerate(scene.shown):
            rank = shown.prediction.rank
            axes.axhline(line, color=RULE, lw=0.4, zorder=0)
            if rank:
                marker: dict[str, Any] = {"marker": Badge(shown.mark).outline, "ms": 7, "mec": INK, "mew": 0.4}
                axes.plot(rank, line, color=shown.mark.colour, clip_on=False, **marker)
            side = 1 if (rank or 1) < pois**0.6 else -1
            axes.annotate(
                f"{rank:,}" if rank else shown.prediction.why_unranked,
                (rank or 1, line),
                (7 * side, 0),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                va="center",
                bbox={"fc": "white", "ec": "none", "pad": 1},
            )
        ticks = [10**power for power in range(len(str(pois)))]
        axes.set(
            xscale="log",
            xlim=(0.7, max(pois, 2) * 1.3),
            ylim=(len(scene.shown) - 0.4, -0.6),
            xlabel=f"Rank among {pois:,} POIs",
        )
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_xticks([], minor=True)
        axes.set_yticks(range(len(scene.shown)), labels)
        axes.spines["left"].set_visible(False)
        axes.tick_params(left=False)
        return {}

    return Body(26 + (LINE * lines + 2) * len(labels), 26 + (LINE * lines + 5) * len(labels), draw)
