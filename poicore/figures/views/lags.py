"""AutoMTN's correlation at each lag."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from poicore.explain.findings import channel_name
from poicore.figures import pins
from poicore.figures.canvas import INK, LINE, TYPE, Box, PrintFigure
from poicore.figures.palette import MUTED
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, Shown
from poicore.figures.views.parts import at_least, nothing_to_show
from poicore.models.explanations import LagChoice, LagExplanation


def _heading(figure: PrintFigure, name: str, choice: LagChoice, width: float) -> str:
    """As many of the chosen lags as fit, with their weights."""
    lags = [f"{lag} ({weight:.0%})" for lag, weight in zip(choice.weighty_lags, choice.weights, strict=False)]
    start = f"{name[0].upper()}{name[1:]}: lag{'s' if len(lags) > 1 else ''} "
    forms = [
        start + ", ".join(lags[:n]) + f" and {len(lags) - n} more" * (n < len(lags)) for n in range(len(lags), 0, -1)
    ]
    return next((form for form in forms if figure.width_of(form) <= width), forms[-1])


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: Shown, found: LagExplanation) -> Plotted:
    channels = {name: choice for name, choice in list(found.channels.items())[:2] if len(choice.lags)}
    if not channels:
        return nothing_to_show(figure, box, "No lag was chosen for this case.")
    height = (box.height - 19) / len(channels)
    for number, (name, choice) in enumerate(channels.items()):
        heading, plot = box.inset(top=number * height).above(height)[0].above(LINE + 2)
        name, values = channel_name(found, name), choice.correlation / max(choice.perfect, 1e-12)
        figure.sheet_in(heading).text(24, TYPE, _heading(figure, name, choice, box.width - 24))
        axes, lags = figure.plot_in(plot.inset(24, 0, 3, 2)), np.arange(1, len(choice.correlation) + 1)
        axes.vlines(
            lags,
            0,
            values,
            color=np.where(np.isin(lags, choice.weighty_lags), INK, MUTED),
            lw=min(4.0, 0.55 * plot.width / len(lags)),
        )
        peaks = values[choice.weighty_lags - 1]
        axes.plot(
            choice.weighty_lags,
            peaks,
            ls="",
            marker=pins.Badge(shown.mark).outline,
            ms=4.5,
            color=shown.mark.colour,
            mec=INK,
            mew=0.4,
            clip_on=False,
        )
        ends = min(0.0, np.floor(10 * values.min()) / 10), max(0.0, np.ceil(10 * values.max()) / 10)
        ends = ends if ends[0] < ends[1] else (0.0, 0.1)
        axes.set(xlim=(0, len(lags) + 1), ylim=ends)
        axes.set_yticks(ends, [f"{end:g}".replace("-", "−") for end in ends])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], prune="both"))
        axes.tick_params(labelbottom=number == len(channels) - 1)
    axes.set_xlabel("Lag, in visits before the one predicted")
    return {name: vars(choice) for name, choice in channels.items()}


PANEL = at_least(70, _draw)
