"""Tuning budgets: the configurations that were tried for each model, in searches, grids and single runs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from poicore import text
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.models.space import Space, are_numbers
from poicore.report.labels import merged_sentences
from poicore.report.lines import Line, model_lines
from poicore.report.prose import by_value
from poicore.store.searches import Trial


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())


@dataclass(frozen=True)
class Budget:
    """The trials from which a row's hyperparameters were chosen."""

    row: Row
    trials: list[Trial]
    space: Space
    searched: int
    """How many of the trials belong to the longest search. The rest come from grids, single runs or other searches."""

    @property
    def size(self) -> int:
        return len(self.trials)

    @property
    def distinct(self) -> int:
        return len(_distinct(trial.settings for trial in self.trials))

    def is_chosen(self, trial: Trial) -> bool:
        return trial.settings == self.row.record.settings

    @property
    def is_best(self) -> bool:
        """Whether the row has the hyperparameters with the best validation MRR."""
        return max((trial.validation_mrr or 0, self.is_chosen(trial)) for trial in self.trials)[1]

    @property
    def size_text(self) -> str:
        counts = {
            "trial": self.searched,
            f"{'other ' if self.searched else ''}configuration": self.size - self.searched,
        }
        return " and ".join(text.counted(count, noun) for noun, count in counts.items() if count)


def budget_of(comparison: Comparison, row: Row) -> Budget | None:
    """Return a row's budget, or None if the model has no hyperparameters or was trained elsewhere."""
    if not (row.record.is_trained_here and row.record.settings):
        return None
    alternatives = [other for other in comparison.all_rows if other.selection_key == row.selection_key]
    searches = sorted(filter(None, (other.search for other in alternatives)), key=lambda search: -len(search.trials))
    trials, space = (list(searches[0].trials), dict(searches[0].space)) if searches else ([], {})
    searched = len(trials)
    other_searches = filter(None, (other.search for other in comparison.all_rows if other not in alternatives))
    unrelated = [trial for search in other_searches for trial in search.trials]
    more = [trial for search in searches[1:] for trial in search.trials]
    more += [each for each in comparison.trials if each.model == row.record.model and each not in unrelated]
    for other in alternatives:
        score = other.validation_metrics.get("mrr")
        more.append(Trial(settings=other.record.settings, state="complete", validation_mrr=score))
    for trial in more:
        if all(trial.settings != known.settings for known in trials):
            trials.append(trial)
    for key in row.record.settings:
        if len(values := _distinct(each.settings[key] for each in trials if key in each.settings)) > 1:
            space.setdefault(key, sorted(values) if are_numbers(values) else values)
    return Budget(row, trials, space, searched)


def budgets_of(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> dict[str, dict[int, Budget]]:
    """Return the budgets by model name and comparison. Of a model's rows, the best on validation is used."""
    by_model: dict[object, list[Line]] = {}
    for line in model_lines(lines):
        by_model.setdefault(line.first.selection_key, []).append(line)
    found: dict[str, dict[int, Budget]] = {}
    for own in by_model.values():
        names, budgets = [], {}
        for column in dict.fromkeys(column for line in own for column in line.rows):
            rows = {line: line.rows[column] for line in own if column in line.rows}
            best = max(rows, key=lambda line: rows[line].validation_metrics.get("mrr", 0))
            names.append(best.name if len(rows) == 1 else rows[best].model_name)
            if budget := budget_of(comparisons[column], rows[best]):
                budgets[column] = budget
        if budgets:
            name = min(names, key=len)
            found[own[0].record.marked(name) if name in found else name] = budgets
    return found


def by_comparison(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> list[dict[str, Budget]]:
    found = budgets_of(comparisons, lines)
    return [{name: own[column] for name, own in found.items() if column in own} for column in range(len(comparisons))]


def inequality(budgets: dict[str, Budget]) -> list[str]:
    sizes = by_value((name, budget.size_text) for name, budget in budgets.items()) if budgets else ""
    return [f"The tuning budgets are unequal: {sizes}."] if len({each.size for each in budgets.values()}) > 1 else []


def inequalities(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> list[str]:
    """Say where the models' budgets were unequal."""
    return merged_sentences(comparisons, dict(enumerate(map(inequality, by_comparison(comparisons, lines)))))
