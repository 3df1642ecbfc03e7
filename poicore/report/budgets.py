"""How much tuning each model had: its searches' trials, and the settings of its stored runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poicore import text
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.models.space import Space, are_numbers, space_text
from poicore.report.lines import Line, headings, model_lines
from poicore.store.searches import RANDOM_TRIALS, Trial

_SEARCH = (
    "The first trial had the model's defaults{}. Optuna drew the others {}. A "
    "trial was pruned once its validation MRR was below the median that the complete trials had reached in half as "
    "many epochs. Of each search, only the trial with the best validation MRR was tested."
)


@dataclass(frozen=True)
class Budget:
    row: Row
    trials: list[Trial]
    space: Space
    searched: int
    """How many of the trials were one search's. The rest come from grids, single runs or other searches."""

    @property
    def size(self) -> int:
        return len(self.trials) + self.row.tried_outside

    @property
    def distinct(self) -> int:
        return len({_key(trial.settings) for trial in self.trials})

    @property
    def is_best(self) -> bool:
        """Whether the row has the settings with the best validation MRR."""
        scores = [(trial.validation_mrr or 0, trial.settings == self.row.record.settings) for trial in self.trials]
        return max(scores)[1]

    @property
    def size_text(self) -> str:
        others = self.size - self.searched
        if not self.searched:
            return text.counted(others, "setting")
        return text.counted(self.searched, "trial") + f" and {text.counted(others, 'other setting')}" * bool(others)


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def budget_of(comparison: Comparison, row: Row) -> Budget | None:
    """None for a model that has no settings, or was trained elsewhere."""
    if not (row.record.is_trained_here and row.record.settings):
        return None
    rivals = [other for other in comparison.all_rows if other.rivalry == row.rivalry]
    searches = sorted(filter(None, (other.search for other in rivals)), key=lambda search: -len(search.trials))
    trials, space = (list(searches[0].trials), dict(searches[0].space)) if searches else ([], {})
    searched, others = len(trials), [trial for search in searches[1:] for trial in search.trials]
    strangers = (other.search for other in comparison.all_rows if other not in rivals)
    foreign = [trial for search in strangers if search for trial in search.trials]
    others += [each for each in comparison.trials if each.model == row.record.model and each not in foreign]
    for other in rivals:
        score = other.validation_metrics.get("mrr")
        others.append(Trial(settings=other.record.settings, state="complete", validation_mrr=score))
    for trial in others:
        trials += [trial] * all(trial.settings != known.settings for known in trials)
    for key in row.record.settings:
        values = list(
            {_key(each.settings[key]): each.settings[key] for each in trials if key in each.settings}.values()
        )
        if len(values) > 1:
            space.setdefault(key, sorted(values) if are_numbers(values) else values)
    return Budget(row, trials, space, searched)


def budgets_of(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> dict[str, dict[int, Budget]]:
    """By a model's name and then by comparison. Of a model's several lines, the best on validation stands."""
    best: dict[object, dict[int, tuple[str, Row]]] = {}
    for line in model_lines(lines):
        for column, row in line.rows.items():
            own = best.setdefault(row.rivalry, {})
            if column not in own:
                own[column] = line.name, row
            else:
                better = max(own[column][1], row, key=lambda each: each.validation_metrics.get("mrr", 0))
                own[column] = row.model_name, better
    found: dict[str, dict[int, Budget]] = {}
    for own in best.values():
        name, first = min(own.values(), key=lambda each: len(each[0]))
        budgets = {column: budget_of(comparisons[column], row) for column, (_, row) in own.items()}
        if any(budgets.values()):
            name = first.record.marked(name) if name in found else name
            found[name] = {column: budget for column, budget in budgets.items() if budget}
    return found


def on_each(comparisons: Sequence[Comparison], said: dict[int, list[str]]) -> list[str]:
    """Sentences about each comparison. One that holds for all is said once, and the others say where they hold."""
    names, sentences = headings(comparisons), []
    for sentence in dict.fromkeys(each for own in said.values() for each in own):
        where = [names[column] for column, own in said.items() if sentence in own]
        sentences.append(sentence if len(where) == len(said) else f"{sentence[:-1]} (on {text.listed(where)}).")
    return sentences


def _on(budgets: dict[str, dict[int, Budget]], column: int) -> dict[str, Budget]:
    return {name: own[column] for name, own in budgets.items() if column in own}


def _inequality(budgets: dict[str, Budget]) -> list[str]:
    sizes = text.listed([f"{budget.size_text} for {name}" for name, budget in budgets.items()])
    return [f"The tuning budgets were unequal: {sizes}."] * (len({each.size for each in budgets.values()}) > 1)


def inequalities(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> list[str]:
    budgets = budgets_of(comparisons, lines)
    return on_each(comparisons, {column: _inequality(_on(budgets, column)) for column in range(len(comparisons))})


def _sentences(budgets: dict[str, Budget]) -> list[str]:
    tuned = {name: space_text(each.space) for name, each in budgets.items() if each.space}
    if not (tuned or any(each.row.tried_outside for each in budgets.values())):
        return ["No model was tuned: each was trained with one choice of settings."] * bool(budgets)
    first, names = next(iter(budgets.values())), text.listed(list(budgets))
    equal = (
        f"{names} had {first.size_text}." if len(budgets) == 1 else f"{names} had the same budget: {first.size_text}."
    )
    sentences = _inequality(budgets) or [equal]
    sentences += [
        f"The search for {name} held only {each.distinct} distinct settings."
        for name, each in budgets.items()
        if each.distinct < len(each.trials)
    ]
    shared = [each for each in next(iter(tuned.values()), []) if all(each in own for own in tuned.values())]
    if shared:
        who = "Every search" if len(tuned) == len(budgets) > 1 else f"The search for {text.listed(list(tuned))}"
        sentences.append(f"{who} covered {text.listed(shared)}.")
    by_rest: dict[str, list[str]] = {}
    for name, own in tuned.items():
        by_rest.setdefault(text.listed([each for each in own if each not in shared]), []).append(name)
    covered = "also covered" if shared else "covered"
    return sentences + [f"The search for {text.listed(who)} {covered} {rest}." for rest, who in by_rest.items() if rest]


def tuning_sentences(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> list[str]:
    """Each model's budget and space, and whether the budgets were equal."""
    budgets = budgets_of(comparisons, lines)
    sentences = on_each(comparisons, {column: _sentences(_on(budgets, column)) for column in range(len(comparisons))})
    if longest := max((each.searched for own in budgets.values() for each in own.values()), default=0):
        drawn = "at random" if longest <= RANDOM_TRIALS else f"at random up to trial {RANDOM_TRIALS}, and then by TPE"
        presets = sorted({row.search.preset or "" for line in lines for row in line.rows.values() if row.search} - {""})
        sentences.append(_SEARCH.format(f" under the preset {text.listed(presets)}" * bool(presets), drawn))
    if elsewhere := [line.name for line in lines if not line.record.is_trained_here]:
        sentences.append(f"Any tuning of {text.listed(elsewhere)} was done elsewhere, and is not counted.")
    return sentences
