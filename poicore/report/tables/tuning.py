"""The table of what was searched and chosen. Its CSV has every trial."""

import pandas as pd

from poicore.models.config import setting_text
from poicore.models.space import value_text, values_text
from poicore.report.budgets import Budget, budgets_of, inequalities
from poicore.report.tables.request import NothingToShow, Wanted
from poicore.report.tables.table import Cell, Table


def _counts(budget: Budget | None) -> tuple[Cell, Cell]:
    if budget is None:
        return Cell(), Cell()
    return Cell(str(len(budget.trials))), Cell(str(sum(trial.state != "complete" for trial in budget.trials)))


def tuning_table(wanted: Wanted) -> Table:
    found, blocks, data = budgets_of(wanted.comparisons, wanted.lines), [], []
    if not any(budget.space for own in found.values() for budget in own.values()):
        raise NothingToShow("No model here was tried with more than one setting. Tune one, or train a grid.")
    for name, own in found.items():
        budgets = [own.get(column) for column in range(len(wanted.comparisons))]
        trials, stopped = zip(*map(_counts, budgets), strict=True)
        block = [
            [Cell(name), Cell("trials"), Cell(""), *trials],
            [Cell(""), Cell("pruned or failed"), Cell(""), *stopped],
        ]
        for key in dict.fromkeys(key for budget in own.values() for key in budget.space):
            spaces = dict.fromkeys(values_text(each.space[key]) for each in own.values() if key in each.space)
            chosen = (Cell(value_text(each.row.record.settings[key])) if each else Cell() for each in budgets)
            block.append([Cell(""), Cell(key), Cell("; ".join(spaces)), *chosen])
        blocks.append(block)
        for column, budget in own.items():
            for number, trial in enumerate(budget.trials, 1):
                about = {**wanted.about(column), "model": name, "trial": number, "state": trial.state}
                score = {"epochs": len(trial.curve) or None, "validation mrr": trial.validation_mrr}
                settings = {key: setting_text(trial.settings.get(key)) for key in budget.space}
                is_chosen = trial.settings == budget.row.record.settings
                data.append(settings | about | score | {"chosen": is_chosen})
    are_best = all(budget.is_best for own in found.values() for budget in own.values())
    values = "with the best validation MRR" if are_best else "that the results use"
    caption = f"The settings that were searched, and the values {values}."
    frame, notes = pd.DataFrame(data), inequalities(wanted.comparisons, wanted.lines)
    first = ["dataset", "protocol", "model", "trial", "state", "epochs", "validation mrr", "chosen"]
    frame = frame[[*first, *(key for key in frame if key not in first)]]
    return Table(wanted.label, caption, ["Model", "Setting", "Searched"], wanted.groups(), blocks, frame, notes, "r")
