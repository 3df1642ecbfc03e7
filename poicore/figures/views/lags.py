"""AutoMTN's correlation at each lag."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from poicore.evaluation.findings import channel_name
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, TYPE, Box, PrintFigure
from poicore.figures.palette import MUTED
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import View, nothing_to_show

_LAGS_NAMED = 4


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown) -> dict[str, Any]:
    found: Any = shown.explanation
    channels = {name: choice for name, choice in list(found.channels.items())[:2] if len(choice.lags)}
    if not channels:
        return nothing_to_show(figure, box, "No lag was chosen for this case.")
    height = (box.height - 20) / len(channels)
    for number, (name, choice) in enumerate(channels.items()):
        heading, plot = box.inset(top=number * height).above(height)[0].above(LINE + 3)
        name, values = channel_name(found, name), choice.correlation / max(choice.perfect, 1e-12)
        strongest = zip(choice.lags[:_LAGS_NAMED], choice.weights, strict=False)
        chosen = ", ".join(f"{lag} ({weight:.0%})" for lag, weight in strongest) + ", …" * (
            len(choice.lags) > _LAGS_NAMED
        )
        title = f"{name[0].upper()}{name[1:]}: lag{'s' if len(choice.lags) > 1 else ''} {chosen}"
        figure.sheet_in(heading).text(30, TYPE + 1, figure.fitted(title, box.width - 30))
        axes, lags = figure.plot_in(plot.inset(30, 0, 3, 2)), np.arange(1, len(choice.correlation) + 1)
        axes.vlines(
            lags,
            0,
            values,
            color=np.where(np.isin(lags, choice.lags), INK, MUTED),
            lw=min(4.0, 0.55 * plot.width / len(lags)),
        )
        peaks = values[choice.lags - 1]
        axes.plot(
            choice.lags,
            peaks,
            ls="",
            marker=pins.Badge(shown.mark).outline,
            ms=4.5,
            color=shown.mark.colour,
            mec=INK,
            mew=0.4,
            clip_on=False,
        )
        axes.set(xlim=(0, len(lags) + 1), ylabel="Correlation" if len(channels) == 1 else "Corr.")
        axes.margins(y=0.12)
        axes.yaxis.set_major_locator(MaxNLocator(2))
        axes.yaxis.set_label_coords(-22 / (plot.width - 33), 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], prune="both"))
        axes.tick_params(labelbottom=number == len(channels) - 1)
    axes.set_xlabel("Lag: visits before the one predicted")
    return {name: vars(choice) for name, choice in channels.items()}


VIEW = View(
    "chosen lags",
    "the correlation at each lag, where 1 is a perfect match, with the chosen lags marked and the "
    "weights of the strongest given",
    _draw,
)
