"""The methods text and the references of one or more comparisons. The text says only what was done."""

import re
from collections.abc import Sequence

from poicore import text
from poicore.data.protocols import DESCRIPTIONS, Protocol
from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, has_seeds
from poicore.models import papers
from poicore.models.config import settings_text
from poicore.report.budgets import tuning_sentences
from poicore.report.labels import merged_sentences, time_sentences
from poicore.report.selection import Line, lines_of, ranking_exception, variant_sentences

_HEURISTICS = {
    "popularity": "their number of check-ins in the training set",
    "visit-counts": "the user's number of earlier check-ins at each",
    "markov": "the user's number of earlier transitions from the last POI to each",
    "nearest": "their distance from the last check-in",
}
_FITS = {
    None: "is applied without retraining, so it ranks only the POIs that it was trained with",
    "none": "is applied with no training on this dataset",
    "embeddings": "we fit its embeddings of new users, POIs, categories and cells on this training set, with all other "
    "parameters frozen",
    "all": "we fine-tune all of its parameters on this training set",
}


def _protocol(protocol: Protocol) -> list[str]:
    return text.that_hold(
        {
            f"Under the protocol ({protocol.label}), {DESCRIPTIONS[protocol.name]}.": True,
            f"We remove POIs with fewer than {protocol.min_poi} check-ins.": protocol.min_poi > 1,
            f"We then remove users with fewer than {protocol.min_user} check-ins.": protocol.min_user > 1,
            f"We remove trajectories of fewer than {protocol.min_trajectory} check-ins.": protocol.min_trajectory > 1,
            "We evaluate only the last check-in of each trajectory.": protocol.changed_settings().get("last_only"),
            "We evaluate only the instances whose user and POI occur in the training set.": protocol.known_only,
            "We predict only a user's first visit to each POI, in both training and evaluation.": protocol.new_places,
        }
    )


def _data(comparisons: Sequence[Comparison], has_tables: bool) -> list[str]:
    splits = [each.split for each in comparisons]
    filtered = {split.dataset.name for split in splits if len(split.rows) < len(split.dataset)}
    sizes = [
        f"{name}{', a simulated dataset' if data.simulated else ''} ({len(data):,} check-ins, {len(data.users):,} "
        f"users, {len(data.pois):,} POIs{' before filtering' if name in filtered else ''})"
        for name, data in {split.dataset.name: split.dataset for split in splits}.items()
    ]
    runs = [run for each in comparisons for row in each.rows for run in row.runs]
    versions = sorted({run.record.versions.get("poicore", "?") for run in runs})
    said = {n: _protocol(split.protocol) + ([] if has_tables else [split.describe()]) for n, split in enumerate(splits)}
    opening = f"We evaluate on {text.listed(sizes)} with poicore {text.listed(versions)}."
    return [opening, *merged_sentences(comparisons, said)]


def _ranking(comparison: Comparison, lines: Sequence[Line], has_tables: bool) -> list[str]:
    split = comparison.split
    pois = split.ranked_pois.replace(f"{len(split.candidates):,} ", "") if has_tables else split.ranked_pois
    how = f"from {split.protocol.history_text}, with ties broken by POI id"
    sentences = [f"Every model ranks {pois} {how}{ranking_exception(lines)}."]
    trained = [row.record for row in comparison.rows if row.record.training.curves and row.record.is_trained_here]
    if trained and (total := split.statistics["validation_targets"]):
        sentences.append("We train the learned models with AdamW, and select the epoch with the best validation MRR.")
        if samples := " or ".join(
            f"{size:,}" for size in sorted({each.validation_targets for each in trained} - {total})
        ):
            sentences.append(f"Validation MRR is measured on a fixed sample of {samples} instances.")
    return sentences + [note for note in comparison.notes if note not in comparison.workspace_notes]


def _evaluation(comparisons: Sequence[Comparison], lines: Sequence[Line], has_tables: bool) -> list[str]:
    said = {column: _ranking(comparison, lines, has_tables) for column, comparison in enumerate(comparisons)}
    tests = (
        "Significance is assessed by paired permutation tests over users, and confidence intervals are computed from "
        f"{statistics.RESAMPLES:,} bootstrap resamples of users."
    )
    seeds = "Each model has one run, so neither includes the variation between seeds."
    if has_seeds(row for line in lines for row in line.rows.values()):
        seeds = (
            "To include the variation between seeds, we add to each resample a draw from Student's t distribution, "
            "scaled by the standard error of the mean over seeds."
        )
    return [*merged_sentences(comparisons, said), tests, seeds]


def _in_tables(row: Row, has_tables: bool) -> set[str]:
    """Return the hyperparameters whose values the tuning table gives."""
    return set(row.search.space) if row.search and has_tables else set()


def _training(row: Row, left_out: set[str]) -> list[str]:
    """Describe how a row was trained, in sentences that follow "For NAME, "."""
    record = row.record
    if record.imported:
        return ["we evaluate predictions made by another program."]
    sentences = []
    if record.settings:
        changed = settings_text({key: value for key, value in record.changed_settings.items() if key not in left_out})
        sentences.append(
            f"we {'otherwise ' if left_out else ''}use the default hyperparameters"
            f"{f' except {changed}' if changed else ''}, with {text.counted(len(row.runs), 'seed')}."
        )
    if record.applied:
        origins = [f"{each.dataset} ({Protocol(**each.protocol).label})" for each in record.applied.sources]
        sentences.append(f"the model was trained on {text.listed(origins)}, and {_FITS[record.applied.fit]}.")
        if kept := sum(run.record.is_unfitted for run in row.runs if run.record.training.epochs):
            sentences.append(f"the unfitted weights had the best validation MRR in {text.counted(kept, 'run')}.")
    if record.trained_with:
        sentences.append(f"the weights were trained with {settings_text(record.trained_with)}.")
    return sentences


def _hyperparameters(comparisons: Sequence[Comparison], lines: Sequence[Line], has_tables: bool) -> list[str]:
    """Describe each model's training. Models with the same description share a sentence."""
    subjects: dict[str, list[str]] = {}
    for line in lines:
        said = {column: _training(row, _in_tables(row, has_tables)) for column, row in line.rows.items()}
        for sentence in merged_sentences(comparisons, said):
            subjects.setdefault(sentence, []).append(line.name)
    return [f"For {text.listed(names)}, {sentence}" for sentence, names in subjects.items()]


def _models(lines: Sequence[Line]) -> list[str]:
    built_in = [
        line for line in lines if line.record.is_trained_here and not (line.record.code or line.record.settings)
    ]
    rules = [f"{each.name} ranks POIs by {rule}" for each in built_in if (rule := _HEURISTICS.get(each.record.model))]
    sentences = [f"Among the heuristic baselines, {'; '.join(rules)}."] if rules else []
    sentences += time_sentences([line.name for line in lines if line.record.uses_target_time])
    return sentences + variant_sentences(lines)


def _deviations(lines: Sequence[Line], has_tables: bool) -> list[str]:
    sentences = []
    for line in lines:
        searched = tuple(f"{key} is " for row in line.rows.values() for key in _in_tables(row, has_tables))
        found = (each for row in line.rows.values() for each in row.record.departures if not each.startswith(searched))
        if deviations := "; ".join(dict.fromkeys(found)):
            paper = f"{line.record.variant_of}'s" if line.record.variant_of else "its"
            sentences.append(f"{line.name} deviates from {paper} paper as follows: {deviations}.")
    return sentences


def _sections(comparisons: Sequence[Comparison], lines: Sequence[Line], has_tables: bool) -> dict[str, list[str]]:
    """Return each section's sentences. With `has_tables`, they omit the counts and values that tables give."""
    return {
        "Data": _data(comparisons, has_tables),
        "Models": _models(lines),
        "Tuning": [*tuning_sentences(comparisons, lines), *_hyperparameters(comparisons, lines, has_tables)],
        "Evaluation": _evaluation(comparisons, lines, has_tables),
        "Deviations from the papers": _deviations(lines, has_tables),
    }


def methods_paragraph(comparisons: Sequence[Comparison], lines: Sequence[Line] | None = None) -> str:
    sections = _sections(comparisons, lines or lines_of(comparisons), has_tables=False)
    return " ".join(sentence for sentences in sections.values() for sentence in sentences)


def _cited(line: Line) -> str:
    key = re.match(r"@\w+\{([^,\s]+),", line.record.citation or "")
    return text.latex(line.name) + (rf"~\cite{{{key[1]}}}" if key else "")


def methods_latex(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> str:
    """Return the methods with citations, for a paper that also has the tables of datasets and of tuning."""
    sections = {title: list(map(text.latex, own)) for title, own in _sections(comparisons, lines, True).items()}
    sections["Models"].insert(0, f"We compare {text.listed(list(map(_cited, lines)))}.")
    optuna = rf"Optuna~\cite{{{papers.OPTUNA.key}}} sampled"
    sections["Tuning"] = [sentence.replace("Optuna sampled", optuna) for sentence in sections["Tuning"]]
    return "\n".join("\n".join([rf"\paragraph{{{title}}}", *own, ""]) for title, own in sections.items() if own)


def bibtex(lines: Sequence[Line]) -> str:
    rows = [row for line in lines for row in line.rows.values()]
    citations = [row.record.citation for row in rows if row.record.citation]
    if any(row.search for row in rows):
        citations.append(papers.OPTUNA.bibtex)
    return "\n\n".join(dict.fromkeys(citations))
