"""The methods of one or more comparisons, in words. It says what was done, and claims nothing."""

import re
from collections.abc import Sequence

from poicore import text
from poicore.data.protocols import DESCRIPTIONS, Protocol
from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, has_seeds
from poicore.models import papers
from poicore.models.config import settings_text
from poicore.report import budgets
from poicore.report.lines import Line, lines_of, variant_sentences

_UNTRAINED = {
    "popularity": "ranks POIs by their visits in training",
    "visit-counts": "ranks POIs by the user's own earlier visits",
    "markov": "ranks POIs by how often the user went there from the last one",
    "nearest": "ranks POIs by their distance from the last check-in",
}
_FITS = {
    None: "is applied with no retraining",
    "none": "is applied with no training on this dataset",
    "embeddings": "we fit its embeddings of new users, POIs, categories and cells on this training set, with all other "
    "parameters frozen",
    "all": "we fine-tune all of its parameters on this training set",
}


def _filters(protocol: Protocol) -> list[str]:
    changed, least = protocol.changed_settings(), protocol.min_trajectory
    return text.that_hold(
        {
            f"POIs with fewer than {protocol.min_poi} check-ins are dropped.": protocol.min_poi > 1,
            f"Users with fewer than {protocol.min_user} check-ins are then dropped.": protocol.min_user > 1,
            f"Trajectories of fewer than {least} check-ins are dropped.": least > 1,
            "Only each trajectory's last check-in is scored.": changed.get("last_only"),
            "Only targets whose user and POI occur in training are scored.": protocol.known_only,
            "Only a user's first visit to a POI is a target, in training too.": protocol.new_places,
        }
    )


def _data(comparisons: Sequence[Comparison], is_tabled: bool) -> list[str]:
    datasets = {each.split.dataset.name: each.split.dataset for each in comparisons}.values()
    filtered = {each.split.dataset.name for each in comparisons if len(each.split.rows) < len(each.split.dataset)}
    sizes = [
        f"{data.name}{', a simulated dataset' * data.simulated} ({len(data):,} check-ins, {len(data.users):,} users, "
        f"{len(data.pois):,} POIs{' before filters' * (data.name in filtered)})"
        for data in datasets
    ]
    runs = [run for each in comparisons for row in each.rows for run in row.runs]
    made_by = sorted({run.record.versions.get("poicore", "?") for run in runs})
    said = {}
    for column, split in enumerate(each.split for each in comparisons):
        rule = f"Under the protocol ({split.protocol.label}), {DESCRIPTIONS[split.protocol.name]}."
        said[column] = [rule, *_filters(split.protocol), *[split.describe()] * (not is_tabled)]
    opening = f"We evaluate on {text.listed(sizes)} with poicore {text.listed(made_by)}."
    return [opening, *budgets.on_each(comparisons, said)]


def _early_stopping(comparison: Comparison) -> list[str]:
    trained = [row.record for row in comparison.rows if row.record.training.curves and row.record.is_trained_here]
    if not (trained and (total := comparison.split.statistics["validation_targets"])):
        return []
    samples = " or ".join(f"{size:,}" for size in sorted({record.validation_targets for record in trained} - {total}))
    sampled = [f"Validation MRR is measured on a fixed sample of {samples} targets."] * bool(samples)
    return ["Learned models are trained with AdamW, and validation MRR chose each one's epoch.", *sampled]


def _evaluation(comparisons: Sequence[Comparison], lines: Sequence[Line], is_tabled: bool) -> list[str]:
    said = {}
    for column, comparison in enumerate(comparisons):
        split = comparison.split
        pois = comparison.ranked_pois.replace(f"{len(split.candidates):,} ", "", is_tabled)
        said[column] = [
            f"Every model ranks {pois} from {split.protocol.history_text}, with ties broken by POI id.",
            *_early_stopping(comparison),
            *(note for note in comparison.notes if note not in comparison.asides),
        ]
    tests = (
        f"Tests are paired permutation tests over users, and any intervals are from {statistics.RESAMPLES:,} bootstrap "
        "resamples of users."
    )
    if has_seeds(row for line in lines for row in line.rows.values()):
        tests += (
            " To include the variation between seeds, we add to each resample a draw from Student's t distribution, "
            "scaled by the standard error of the mean over seeds."
        )
    else:
        tests += " Each model has one run, so neither includes the variation between seeds."
    return [*budgets.on_each(comparisons, said), tests]


def _training(name: str, row: Row, left_out: set[str]) -> list[str]:
    record, sentences = row.record, []
    if record.imported:
        return [f"{name} is scored from predictions made by another program."]
    if record.settings:
        changed = settings_text({key: value for key, value in record.changed_settings.items() if key not in left_out})
        defaults = f"the defaults except {changed}" if changed else "the default settings"
        seeds = f"{len(row.runs)} seeds" if len(row.runs) > 1 else "one seed"
        sentences.append(f"{name} {'otherwise ' * bool(left_out)}uses {defaults}, with {seeds}.")
    if record.applied:
        origins = [f"{each.dataset} ({Protocol(**each.protocol).label})" for each in record.applied.sources]
        sentences.append(f"{name} was trained on {text.listed(origins)}, and {_FITS[record.applied.fit]}.")
        if kept := sum(run.record.is_unfitted for run in row.runs if run.record.training.epochs):
            sentences.append(f"{name} keeps its unfitted weights in {text.counted(kept, 'run')}, by validation MRR.")
    if earlier := row.record.trained_with:
        sentences.append(f"The weights of {name} were trained with {settings_text(earlier)}.")
    return sentences


def _searched(row: Row, is_tabled: bool) -> set[str]:
    return set(row.search.space) if row.search and is_tabled else set()


def _settings(comparisons: Sequence[Comparison], lines: Sequence[Line], is_tabled: bool) -> list[str]:
    """Models of which the same is said share a sentence."""
    by_rest: dict[str, list[str]] = {}
    for line in lines:
        said = {column: _training(line.name, row, _searched(row, is_tabled)) for column, row in line.rows.items()}
        for sentence in budgets.on_each(comparisons, said):
            rest = sentence.removeprefix(line.name)
            by_rest.setdefault(rest, []).extend([line.name] * (rest != sentence))
    return [
        text.listed(names) + (re.sub(r"\buses\b", "use", rest, count=1) if len(names) > 1 else rest)
        if "uses " in rest or len(names) < 2
        else " ".join(name + rest for name in names)
        for rest, names in by_rest.items()
    ]


def _models(lines: Sequence[Line]) -> list[str]:
    counting = [line for line in lines if line.record.model in _UNTRAINED and not line.record.settings]
    counting = [line for line in counting if line.record.is_trained_here and not line.record.code]
    rules = "; ".join(f"{line.name} {_UNTRAINED[line.record.model]}" for line in counting)
    told = [line.name for line in lines if line.record.uses_target_time]
    is_told = "is given the time of the next check-in"
    are_told = "are given the time of the next check-in"
    sentences = {
        f"Among the baselines that learn nothing, {rules}.": rules,
        f"{text.listed(told)} {is_told if len(told) == 1 else are_told}.": told,
    }
    return [*text.that_hold(sentences), *variant_sentences(lines)]


def _departures(lines: Sequence[Line], is_tabled: bool) -> list[str]:
    sentences = []
    for line in lines:
        searched = tuple(f"{key} is " for row in line.rows.values() for key in _searched(row, is_tabled))
        found = (each for row in line.rows.values() for each in row.record.departures if not each.startswith(searched))
        if departures := "; ".join(dict.fromkeys(found)):
            paper = f"{line.record.variant_of}'s" if line.record.variant_of else "its"
            sentences.append(f"{line.name} departs from {paper} paper as follows: {departures}.")
    return sentences


def _sections(comparisons: Sequence[Comparison], lines: Sequence[Line], is_tabled: bool) -> dict[str, list[str]]:
    """Where tables give the counts and the chosen values, the words leave them out."""
    return {
        "Data": _data(comparisons, is_tabled),
        "Models": _models(lines),
        "Tuning": [*budgets.tuning_sentences(comparisons, lines), *_settings(comparisons, lines, is_tabled)],
        "Evaluation": _evaluation(comparisons, lines, is_tabled),
        "Departures from the papers": _departures(lines, is_tabled),
    }


def methods_paragraph(comparisons: Sequence[Comparison], lines: Sequence[Line] | None = None) -> str:
    sections = _sections(comparisons, lines or lines_of(comparisons), False)
    return " ".join(sentence for sentences in sections.values() for sentence in sentences)


def _cited(line: Line) -> str:
    key = re.match(r"@\w+\{([^,\s]+),", line.record.citation or "")
    return text.latex(line.name) + (rf"~\cite{{{key[1]}}}" if key else "")


def methods_latex(comparisons: Sequence[Comparison], lines: Sequence[Line]) -> str:
    """With citations, for a paper that has the tables of datasets and of tuning too."""
    sections = {title: list(map(text.latex, own)) for title, own in _sections(comparisons, lines, True).items()}
    sections["Models"].insert(0, f"We compare {text.listed(list(map(_cited, lines)))}.")
    optuna = rf"Optuna~\cite{{{papers.OPTUNA.key}}} drew"
    sections["Tuning"] = [sentence.replace("Optuna drew", optuna) for sentence in sections["Tuning"]]
    return "\n".join("\n".join([rf"\paragraph{{{title}}}", *own, ""]) for title, own in sections.items() if own)
