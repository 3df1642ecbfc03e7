"""The paragraphs on how the models were implemented, trained and tuned."""

from typing import Any

from poicore import text
from poicore.evaluation.histories import history_sentences
from poicore.evaluation.rows import Row
from poicore.models import papers
from poicore.models.space import value_text, values_text
from poicore.report.budgets import Budget, by_comparison, inequality
from poicore.report.deviations import deviations_of
from poicore.report.labels import merged_sentences
from poicore.report.prose import Paragraph, Tables, aside, by_value, cite, in_words, marker, math, named
from poicore.report.selection import Selection
from poicore.store.records import RunRecord
from poicore.store.searches import RANDOM_TRIALS

# The implementation paragraph states these for every model.
_ALWAYS_STATED = ("epochs", "patience", "window", "validation_targets", "batch_size")
_LOSS = "training uses "


def _trained(selection: Selection, column: int) -> dict[str, RunRecord]:
    records = {line.name: row.record for line, row in selection.rows_on(column).items()}
    return {name: record for name, record in records.items() if record.training.curves and record.is_trained_here}


def _training(selection: Selection, column: int) -> list[str]:
    rows, trained = selection.rows_on(column), _trained(selection, column)
    sentences = history_sentences((line.name, row.record) for line, row in rows.items())
    if not trained:
        return sentences
    epochs, patience = (
        by_value((name, str(record.settings[key])) for name, record in trained.items())
        for key in ("epochs", "patience")
    )
    subject = (
        "the learned models"
        if len(trained) > 1 and all(row.record.is_trained_here for row in rows.values())
        else text.listed([*trained])
    )
    averaged = [name for name, record in trained.items() if record.settings["averaging"]]
    whose = ("them" if averaged[1:] else "it") if len(averaged) == len(trained) else text.listed(averaged)
    averaging = f", and evaluate {whose} with a moving average of the weights" if averaged else ""
    users: dict[str, list[str]] = {}
    for name, record in trained.items():
        users.setdefault(record.training.optimiser, []).append(name)
    how = [f"{text.listed(names) if len(users) > 1 else subject} with {rule}" for rule, names in users.items()]
    sentences.append(f"We train {', and '.join(how)}{averaging}.")
    if scheduled := [name for name, record in trained.items() if record.training.has_schedule]:
        sentences.append(f"We use a learning-rate schedule for {text.listed(scheduled)}.")
    for name, record in trained.items():
        if count := record.training.pretraining_epochs:
            sentences.append(f"{name} is first pre-trained for {text.counted(count, 'epoch')}.")
    if not selection.comparisons[column].split.statistics["validation_targets"]:
        return [*sentences, f"The number of epochs is {epochs}."]
    return [
        *sentences,
        "We keep the epoch with the highest validation MRR.",
        f"The maximum number of epochs is {epochs}.",
        f"The early-stopping patience, in epochs, is {patience}.",
    ]


def _batch_sizes(selection: Selection) -> list[str]:
    sizes = {}
    for column, (name, comparison) in enumerate(zip(selection.headings, selection.comparisons, strict=True)):
        targets = comparison.split.statistics["train_targets"]
        if trained := _trained(selection, column):
            sizes[name] = by_value(
                (model, f"{max(1, min(each.settings['batch_size'], targets // each.settings['fewest_steps'])):,}")
                for model, each in trained.items()
            )
    values = (
        [f"{size} on {name}" for name, size in sizes.items()] if len(set(sizes.values())) > 1 else [*sizes.values()][:1]
    )
    return [f"The maximum number of training instances in a batch is {text.listed(values)}."] if sizes else []


def _sampling(selection: Selection, column: int) -> list[str]:
    """Say where the loss samples POIs, and where validation samples instances."""
    split, trained = selection.comparisons[column].split, _trained(selection, column)
    counts = {name: record.settings["sampled_pois"] for name, record in trained.items()}
    sentences = []
    if sampled := {name: f"{count:,}" for name, count in counts.items() if 0 < count < len(split.candidates)}:
        whose = "" if len(sampled) == len(trained) else f" of {text.listed(list(sampled))}"
        sentences.append(
            f"The training loss{whose} is computed over the POIs in the batch and a random sample of the others; the "
            f"sample size is {by_value(sampled.items())}."
        )
    if any(record.validation_targets != split.statistics["validation_targets"] for record in trained.values()):
        sizes = by_value((name, f"{record.validation_targets:,} instances") for name, record in trained.items())
        sentences.append(f"We measure validation MRR on a fixed sample of {sizes}.")
    return sentences


def _deviations(selection: Selection, tables: Tables) -> list[str]:
    """Say that there are deviations, and state those in the loss."""
    if not (found := deviations_of(selection)):
        return []
    published = list(dict.fromkeys(line.record.variant_of or line.record.title for line in found))
    names = text.listed(published)
    where = marker("table", tables["deviations"]) if "deviations" in tables else "the appendix"
    subject = f"implementations of {names} differ from their papers"
    subject = subject if len(published) > 1 else f"implementation of {names} differs from its paper"
    sentences = [f"Our {subject} as listed in {where}."]
    losses = [
        f"{line.name} with {clause.removeprefix(_LOSS)}"
        for line, clauses in found.items()
        for clause in clauses
        if clause.startswith(_LOSS)
    ]
    if losses:
        *first, last = losses
        sentences.append(f"In particular, we train {', '.join([*first, 'and ' * bool(first) + last])}.")
    return sentences


def implementation(selection: Selection, tables: Tables) -> Paragraph:
    records = [run.record for row in selection.rows for run in row.runs]
    versions = text.listed(sorted({record.versions.get("poicore", "?") for record in records}))
    verb = "evaluate" if any(record.imported for record in records) else "run"
    training, sampling = (
        merged_sentences(selection.comparisons, {n: say(selection, n) for n in range(len(selection.comparisons))})
        for say in (_training, _sampling)
    )
    opening = f"We {verb} all models with the poicore library (version {versions})."
    sentences = [opening, *training, *_batch_sizes(selection), *sampling, *_deviations(selection, tables)]
    return Paragraph("Implementation", sentences)


def _budgets(budgets: dict[str, Budget], tables: Tables) -> list[str]:
    if not any(each.space or each.row.tried_outside for each in budgets.values()):
        return ["We do not tune the models: each is trained with one configuration."] if budgets else []
    size = next(iter(budgets.values())).size_text
    equal = f"The tuning budget is {size} for {'each of ' * (len(budgets) > 1)}{text.listed(list(budgets))}."
    sentences = [f"{(inequality(budgets) or [equal])[0][:-1]}{aside(tables, 'tuning')}."]
    for name, budget in budgets.items():
        if budget.distinct < len(budget.trials):
            sentences.append(f"The search for {name} contains only {budget.distinct} distinct configurations.")
    tuned = {name: each for name, each in budgets.items() if each.space}
    if best := [name for name, each in tuned.items() if each.is_best]:
        whose = f"For {text.listed(best)}, we" if len(best) < len(tuned) else "We"
        what = "trial" if all(tuned[name].searched == len(tuned[name].trials) for name in best) else "configuration"
        sentences.append(f"{whose} select the {what} with the highest validation MRR.")
    if others := [name for name in tuned if name not in best]:
        sentences.append(f"For {text.listed(others)}, we do not report the configuration that is best on validation.")
    if "tuning" in tables:
        return sentences
    # The models that searched the same ranges share a sentence.
    ranges = {name: [f"{named(k)} in {values_text(v)}" for k, v in each.space.items()] for name, each in tuned.items()}
    by_models: dict[str, list[str]] = {}
    for searched in dict.fromkeys(each for own in ranges.values() for each in own):
        by_models.setdefault(text.listed([name for name, own in ranges.items() if searched in own]), []).append(
            searched
        )
    return sentences + [f"For {names}, we search {text.listed(own)}." for names, own in by_models.items()]


def _outside(budgets: dict[str, Budget]) -> list[str]:
    counts = {name: each.row.tried_outside for name, each in budgets.items() if each.row.tried_outside}
    more = text.listed([f"{in_words(count, 'other configuration')} of {name}" for name, count in counts.items()])
    return [f"Outside this budget, and apart from ablations, we also trained {more}."] if counts else []


def _search(selection: Selection) -> list[str]:
    if not (searches := list(filter(None, (row.search for row in selection.rows)))):
        return []
    how = "at random"
    if max(len(search.trials) for search in searches) > RANDOM_TRIALS:
        how = f"at random up to trial {RANDOM_TRIALS} and with TPE after that"
    presets = [marker("code", name) for name in sorted({search.preset or "" for search in searches} - {""})]
    first = f"the preset {text.listed(presets)} where a model has it" if presets else "the default values"
    sentences = [
        f"The first trial of each search uses {first}, and Optuna{cite(papers.OPTUNA.bibtex)} samples the others "
        f"{how}.",
        "Each trial is trained with one seed.",
    ]
    if any(trial.state == "pruned" for search in searches for trial in search.trials):
        sentences.append(
            f"We prune a trial after epoch {math('e')} if its best validation MRR so far is below the median of the "
            f"best values that the completed trials had reached by epoch {math('half')}."
        )
    return sentences


def _set_to(settings: dict[str, Any]) -> str:
    return text.listed([f"{named(key)} to {value_text(value)}" for key, value in settings.items()])


def _values(name: str, row: Row, tables: Tables) -> list[str]:
    """State the hyperparameters that differ from their defaults, and that no table or other sentence gives."""
    record = row.record
    known = {*_ALWAYS_STATED, *(row.search.space if row.search and "tuning" in tables else ())}
    changed = {key: value for key, value in record.changed_settings.items() if key not in known}
    sentences = {
        f"For {name}, we set {_set_to(changed)}.": changed,
        f"For {name}, we set {_set_to(record.trained_with or {})} during training.": record.trained_with,
    }
    return [] if record.imported else text.that_hold(sentences)


def _limits(selection: Selection) -> str:
    """Open a sentence on defaults with those values of the implementation paragraph that are not defaults."""
    changed: dict[str, dict[str, None]] = {}
    for line, _, row in selection.cells():
        for key in (key for key in _ALWAYS_STATED if key in row.record.changed_settings and not row.record.imported):
            changed.setdefault(key, {})[line.name] = None
    clauses = [f"{named(key)} of {text.listed(list(names))}" for key, names in changed.items()]
    return f"Apart from {', and '.join(clauses)}, which we set as stated above, all" if clauses else "All"


def hyperparameters(selection: Selection, tables: Tables) -> Paragraph:
    comparisons = selection.comparisons
    budgets = {n: _budgets(own, tables) for n, own in enumerate(by_comparison(comparisons, selection.lines))}
    sentences = [*merged_sentences(comparisons, {n: own for n, own in budgets.items() if own}), *_search(selection)]
    if len(comparisons) > 1 and all(any(row.search for row in selection.rows_on(n).values()) for n in budgets):
        sentences.insert(0, "We tune the models separately on each dataset.")
    for line in selection.lines:
        sentences += merged_sentences(comparisons, {n: _values(line.name, row, tables) for n, row in line.rows.items()})
    if any(row.record.settings and not row.record.imported for row in selection.rows):
        sentences.append(
            f"{_limits(selection)} other hyperparameters keep the default values of their implementations."
        )
    sentences += merged_sentences(
        comparisons, dict(enumerate(map(_outside, by_comparison(comparisons, selection.lines))))
    )
    if elsewhere := [line.name for line in selection.lines if not line.record.is_trained_here]:
        sentences.append(f"This does not cover any earlier tuning of {text.listed(elsewhere)}.")
    return Paragraph("Hyperparameters", sentences)
