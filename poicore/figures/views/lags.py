"""AutoMTN's correlation at each lag."""

import numpy as np

from poicore.explain.findings import channel_name
from poicore.figures.canvas import INK, LINE, TYPE, Box, PrintFigure, marker_style, round_ticks
from poicore.figures.palette import MUTED
from poicore.figures.panel import Plotted
from poicore.figures.scene import Scene, SceneRun
from poicore.figures.views.view_panel import ViewPanel, nothing_to_show
from poicore.models.explanations import LagChoice, LagExplanation


def _heading(figure: PrintFigure, name: str, choice: LagChoice, width: float) -> str:
    """List as many of the selected lags as fit, with their weights."""
    lags = [f"{lag} ({weight:.0%})" for lag, weight in zip(choice.weighty_lags, choice.weights, strict=False)]
    start = f"{name[0].upper()}{name[1:]}: lag{'s' if len(lags) > 1 else ''} "
    forms = [start + ", ".join(lags)]
    forms += [f"{start}{', '.join(lags[:-omitted])} and {omitted} more" for omitted in range(1, len(lags))]
    return next((form for form in forms if figure.width_of(form) <= width), forms[-1])


def _draw(figure: PrintFigure, box: Box, scene: Scene, shown: SceneRun, found: LagExplanation) -> Plotted:
    channels = {name: choice for name, choice in list(found.channels.items())[:2] if len(choice.lags)}
    if not channels:
        return nothing_to_show(figure, box, "No lag was selected for this case.")
    height = (box.height - 19) / len(channels)
    for number, (name, choice) in enumerate(channels.items()):
        heading, plot = box.inset(top=number * height).above(height)[0].above(LINE + 2)
        name = channel_name(found, name)
        values = choice.correlation / max(choice.perfect, 1e-12)
        figure.sheet_in(heading).text(24, TYPE, _heading(figure, name, choice, box.width - 24))
        axes = figure.plot_in(plot.inset(24, 0, 3, 2))
        lags = np.arange(1, len(choice.correlation) + 1)
        colours = np.where(np.isin(lags, choice.weighty_lags), INK, MUTED)
        axes.vlines(lags, 0, values, color=colours, lw=min(4.0, 0.55 * plot.width / len(lags)))
        peaks = values[choice.weighty_lags - 1]
        axes.plot(choice.weighty_lags, peaks, ls="", clip_on=False, **marker_style(shown.mark, 4.5))
        ends = min(0.0, np.floor(10 * values.min()) / 10), max(0.0, np.ceil(10 * values.max()) / 10)
        ends = ends if ends[0] < ends[1] else (0.0, 0.1)
        axes.set(xlim=(0, len(lags) + 1), ylim=ends)
        axes.set_yticks(ends, [f"{end:g}".replace("-", "−") for end in ends])
        axes.xaxis.set_major_locator(round_ticks(6, integer=True, prune="both"))
        axes.tick_params(labelbottom=number == len(channels) - 1)
    axes.set_xlabel("Lag (check-ins before the predicted one)")
    return {name: vars(choice) for name, choice in channels.items()}


PANEL = ViewPanel(_draw)
