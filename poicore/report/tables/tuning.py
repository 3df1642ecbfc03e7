"""The table of search spaces and chosen hyperparameters. Its CSV has every trial."""

import pandas as pd

from poicore.models.config import setting_text
from poicore.models.descriptions import HYPERPARAMETERS
from poicore.models.space import value_text, values_text
from poicore.report.budgets import Budget, budgets_of, inequalities
from poicore.report.selection import Selection
from poicore.report.tables.table import Cell, NothingToShow, Table, number_cell

_FIRST_FIELDS = ("dataset", "protocol", "model", "trial", "state", "epochs", "validation mrr", "chosen")


def _block(name: str, budgets: list[Budget | None]) -> list[list[Cell]]:
    """Return a model's lines, from its budget in each comparison."""
    trials = [len(each.trials) if each else None for each in budgets]
    stopped = [sum(trial.state != "complete" for trial in each.trials) if each else None for each in budgets]
    block = [
        [Cell(name), Cell("number of trials"), Cell(""), *map(number_cell, trials)],
        [Cell(""), Cell("pruned or failed trials"), Cell(""), *map(number_cell, stopped)],
    ]
    spaces = [each.space for each in budgets if each]
    for key in dict.fromkeys(key for space in spaces for key in space):
        searched = "; ".join(dict.fromkeys(values_text(space[key]) for space in spaces if key in space))
        chosen = (Cell(value_text(each.row.record.settings[key])) if each else Cell() for each in budgets)
        block.append([Cell(""), Cell(HYPERPARAMETERS.get(key, key)), Cell(searched), *chosen])
    return block


def tuning_table(selection: Selection) -> Table:
    found = budgets_of(selection.comparisons, selection.lines)
    budgets = [(name, column, budget) for name, own in found.items() for column, budget in own.items()]
    if not any(budget.space for *_, budget in budgets):
        raise NothingToShow("No model here was tried with more than one configuration. Tune one, or train a grid.")
    blocks = [_block(name, list(map(own.get, range(len(selection.comparisons))))) for name, own in found.items()]
    data = []
    for name, column, budget in budgets:
        for number, trial in enumerate(budget.trials, 1):
            settings = {key: setting_text(trial.settings.get(key)) for key in budget.space}
            fields = {**selection.csv_fields(column), "model": name, "trial": number, "state": trial.state}
            score = {"epochs": len(trial.curve) or None, "validation mrr": trial.validation_mrr}
            data.append(settings | fields | score | {"chosen": budget.is_chosen(trial)})
    frame = pd.DataFrame(data)
    frame = frame[list(dict.fromkeys([*_FIRST_FIELDS, *frame]))]
    values = (
        "selected on the validation set" if all(budget.is_best for *_, budget in budgets) else "used for the results"
    )
    caption = f"Search spaces, and the hyperparameter values {values}."
    notes = inequalities(selection.comparisons, selection.lines)
    stub = ["Model", "Hyperparameter", "Search space"]
    return Table(selection.label("tuning"), caption, stub, selection.headings, [""], blocks, frame, notes, "r")
