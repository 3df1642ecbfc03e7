"""The panel of each run's rank of the ground truth."""

from poicore.figures.canvas import LINE, RULE, Box, PrintFigure, marker_style
from poicore.figures.panel import Body, Plotted
from poicore.figures.scene import Scene


def ranks(figure: PrintFigure, scene: Scene, width: float) -> Body:
    counts = sorted({shown.prediction.pois_ranked for shown in scene.shown})
    pois = counts[-1]
    labels, room, lines = figure.side_labels([shown.label for shown in scene.shown], 0.4 * width)

    def draw(box: Box) -> Plotted:
        axes = figure.plot_in(box.inset(room + 6, 2, 12, 21))
        for line, shown in enumerate(scene.shown):
            rank = shown.prediction.rank
            if rank:
                axes.plot(rank, line, clip_on=False, **marker_style(shown.mark, 7))
            label = f"{rank:,}" if rank else shown.prediction.why_unranked
            offset, side = (7, "left") if (rank or 1) < pois**0.6 else (-7, "right")
            axes.annotate(label, (rank or 1, line), (offset, 0), textcoords="offset points", ha=side, va="center")
        ticks = [10**power for power in range(len(str(pois)))]
        axes.set(xscale="log", xlim=(0.7, max(pois, 2) * 1.3), ylim=(len(labels) - 0.4, -0.6))
        axes.set_xlabel(f"Rank among {' or '.join(f'{count:,}' for count in counts)} POIs")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.set_yticks(range(len(labels)), labels)
        axes.grid(axis="x", color=RULE, lw=0.3)
        return {}

    return Body(26 + (LINE * lines + 2) * len(labels), 26 + (LINE * lines + 5) * len(labels), draw)
