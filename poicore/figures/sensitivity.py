"""Validation MRR against each hyperparameter of a search or a grid."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.comparison import Comparison
from poicore.figures import legend
from poicore.figures.canvas import INK, RULE, Box, PrintFigure, marker_style, round_ticks
from poicore.figures.palette import TRUTH, Mark, marks_for
from poicore.figures.sizes import SIZES
from poicore.models.descriptions import HYPERPARAMETERS
from poicore.models.space import Between, Values, are_numbers, value_text
from poicore.report.budgets import Budget, budgets_of
from poicore.report.labels import headings
from poicore.report.lines import Line

_NARROWEST, _AXIS, _PLOT, _BELOW = 100, 32, 58, 24
_PRUNED = Mark("#FFFFFF", "circle")
BudgetsByDataset = Mapping[str, Budget]
"""One model's budgets, by their datasets' headings."""


def tried_settings(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> dict[str, BudgetsByDataset]:
    """Return the budgets of each model that was tried with several configurations, by the model's name."""
    names = headings(comparisons)
    found = budgets_of(comparisons, lines)
    tried = {name: {names[n]: each for n, each in own.items() if each.space} for name, own in found.items()}
    return {name: own for name, own in tried.items() if own}


def _positions(axes: Axes, values: Values, tried: list[Any], figure: PrintFigure, width: float) -> list[float]:
    """Set up the axis of one hyperparameter, and return the positions of the tried values."""
    if isinstance(values, Between) and are_numbers(tried):
        axes.update_datalim([(values.low, 0), (values.high, 0)], updatey=False)
        if values.log and min(tried) > 0:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(
                LogLocator(subs=(1,) if values.high > 100 * values.low else (1, 3), numticks=4)
            )
        else:
            axes.xaxis.set_major_locator(round_ticks(3))
        axes.xaxis.set_major_formatter("{x:g}")
        return tried
    known = [*([] if isinstance(values, Between) else values), *tried]
    names = list(dict.fromkeys(map(value_text, sorted(known) if are_numbers(known) else known)))
    every = math.ceil(len(names) * (max(map(figure.width_of, names)) + 2) / width)
    axes.set_xticks(range(0, len(names), every), names[::every])
    axes.set_xlim(-0.5, len(names) - 0.5)
    return [names.index(value_text(value)) for value in tried]


def _panel(figure: PrintFigure, box: Box, budget: Budget, setting: str, mark: Mark) -> Axes:
    axes = figure.plot_in(box)
    trials = [each for each in budget.trials if each.validation_mrr is not None and setting in each.settings]
    points = pd.DataFrame({"score": [trial.validation_mrr for trial in trials]})
    tried = [trial.settings[setting] for trial in trials]
    points["x"] = _positions(axes, budget.space[setting], tried, figure, box.width)
    if not budget.searched:
        axes.plot(points.groupby("x")["score"].max(), color=INK, lw=0.6)
    is_chosen = pd.Series(map(budget.is_chosen, trials))
    is_pruned = pd.Series([trial.state == "pruned" for trial in trials])
    for which, own, size in ((is_pruned, _PRUNED, 3.5), (~is_pruned & ~is_chosen, mark, 4.5), (is_chosen, TRUTH, 7)):
        axes.plot(points["x"][which], points["score"][which], ls="", clip_on=False, **marker_style(own, size))
    axes.yaxis.set_major_locator(round_ticks(4))
    axes.margins(0.07, 0.1)
    axes.grid(axis="y", color=RULE, lw=0.3)
    axes.set_xlabel(figure.wrap(HYPERPARAMETERS.get(setting, setting), box.width)[0])
    return axes


def sensitivity_chart(name: str, tried: BudgetsByDataset, size: str) -> PrintFigure:
    """Draw a panel for each hyperparameter, and a row of panels for each dataset."""
    budgets = list(tried.values())
    if not all(any(trial.validation_mrr is not None for trial in each.trials) for each in budgets):
        raise PoicoreError(f"{name} has no validation MRR to plot. Choose a protocol that has a validation set.")
    mark = Mark(marks_for([budgets[0].row.record.model])[0].colour, "circle")
    states: set[str] = {trial.state for each in budgets for trial in each.trials if not each.is_chosen(trial)}
    kinds = {state: own for state, own in {"complete": mark, "pruned": _PRUNED}.items() if state in states}
    width = SIZES[size].width
    figure = PrintFigure(width, 4 * width, [name, *tried, *(setting for each in budgets for setting in each.space)])
    with figure.styled():
        top = legend.draw_on_top(figure, {"chosen": TRUTH, **kinds}, width) + 3
        for heading, budget in tried.items():
            top += figure.write(f"{name} on {heading}", 1, top, width - 2, bold=True) + 4
            columns = max(1, min(len(budget.space), int((width - _AXIS) // _NARROWEST)))
            each = (width - _AXIS) / columns
            for number, setting in enumerate(budget.space):
                row, column = divmod(number, columns)
                box = Box(_AXIS + column * each, top + row * (_PLOT + _BELOW), each - 10, _PLOT)
                axes = _panel(figure, box, budget, setting, mark)
                axes.tick_params(labelleft=not column)
                axes.set_ylabel("" if column else "Validation MRR")
            top += math.ceil(len(budget.space) / columns) * (_PLOT + _BELOW)
        figure.set_height(top)
    return figure


def sensitivity_caption(name: str, tried: BudgetsByDataset) -> str:
    budgets = list(tried.values())
    failed = sum(trial.state == "failed" for each in budgets for trial in each.trials)
    sentences = {
        f"Validation MRR of {name} against each hyperparameter. Each point is one trial.": True,
        "The other hyperparameters also vary between points.": any(len(each.space) > 1 for each in budgets),
        "A pruned trial was stopped early.": any(t.state == "pruned" for each in budgets for t in each.trials),
        "The line joins the best trials at each value.": any(not each.searched for each in budgets),
        f"The plot omits {text.counted(failed, 'failed trial')}.": failed,
    }
    return " ".join(text.that_hold(sentences))
