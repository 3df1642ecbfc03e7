"""The paragraph on the models that are compared."""

import numpy as np

from poicore import text
from poicore.evaluation.histories import description_of
from poicore.evaluation.rows import Row
from poicore.models.descriptions import FAMILIES, HEURISTIC
from poicore.models.registry import code_of, model_class, model_names
from poicore.report.labels import merged_sentences, time_sentences
from poicore.report.lines import Line, variant_sentences
from poicore.report.prose import Paragraph, cite, in_words, marker
from poicore.report.selection import Selection
from poicore.store.records import RunRecord

_FITS = {
    None: "is applied without retraining",
    "none": "is applied with no training on the target dataset",
    "embeddings": "its embeddings of new users, POIs, categories and regions are fitted to the target dataset, with "
    "all other parameters frozen",
    "all": "all of its parameters are fine-tuned on the target dataset",
}


def coverage_sentences(name: str, row: Row) -> list[str]:
    """Say which test instances an imported or applied model misses by necessity."""
    share = 1 if row.record.is_trained_here else np.mean([run.covered()[row.targets] for run in row.runs])
    what = "gives a ranking for" if row.record.imported else "can rank the ground truth of"
    return [f"{name} {what} {share:.1%} of the test instances, and the rest count as misses."] if share < 1 else []


def _origin(name: str, row: Row, metrics: tuple[str, ...]) -> list[str]:
    """Describe a row that was not trained on its own split. Of an import, only what the user declared is known."""
    record = row.record
    sentences: dict[str, object] = {}
    if record.imported:
        stated = text.listed([f"{marker('code', key)} = {value}" for key, value in record.settings.items()])
        origins = list(filter(None, (run.record.imported for run in row.runs)))
        bounded = text.listed([metric for metric in metrics if row.is_lower_bound(metric)])
        sentences = {
            f"{name} was run outside poicore{f' with {stated}' if stated else ''}, and we evaluate the ranked lists "
            "that it produced.": True,
            f"A ground truth that is not in the list of {name} scores 0 in every metric.": any(
                each.final for each in origins
            ),
            f"The lists of {name} are truncated, so some of its results are lower bounds (≥).": bounded,
            f"A repeated or unknown POI in a list of {name} counts as a wrong prediction.": any(
                each.unknown_pois or each.repeated_pois for each in origins
            ),
        }
    if record.applied:
        sources = text.listed(list(dict.fromkeys(each.dataset for each in record.applied.sources)))
        unfitted = sum(run.record.is_unfitted for run in row.runs if run.record.training.epochs)
        sentences = {
            f"{name} was trained on {sources}, and {_FITS[record.applied.fit]}.": True,
            f"For {in_words(unfitted, 'run')} of {name}, this did not improve validation MRR, so the original weights "
            "are kept.": unfitted,
            f"The test instances that {name} saw in training are excluded.": record.seen_targets,
        }
    return [*text.that_hold(sentences), *coverage_sentences(name, row)]


def summary_of(record: RunRecord) -> str:
    """Return what a model does. A user's class is asked now, so that a description can be added after training."""
    if record.code and record.model in model_names() and code_of(record.model) == record.code:
        return model_class(record.model).description.strip().rstrip(".")
    return description_of(record).summary


def _described(selection: Selection, lines: list[Line]) -> list[str]:
    """Describe one model, of which the selection has these lines."""
    record = lines[0].record
    about, citation = description_of(record), cite(record.citation)
    names = [line.name for line in lines]
    summary = summary_of(record)
    if names == [record.title] or about.family == HEURISTIC or (len(names) == 1 and (record.code or record.imported)):
        sentences = [f"{names[0]}{citation} {summary or '[describe this model]'}."]
    else:
        subject = f"{text.listed(names)} {'are configurations' if len(names) > 1 else 'is a configuration'}"
        sentences = [f"{subject} of {record.title}{citation}{f', which {summary}' if summary else ''}."]
    sentences = [] if record.imported else sentences
    for line in lines:
        said = {column: _origin(line.name, row, selection.metrics) for column, row in line.rows.items()}
        sentences += merged_sentences(selection.comparisons, said)
    return sentences


def _sentences(selection: Selection, lines: list[Line]) -> list[str]:
    by_model: dict[object, list[Line]] = {}
    for line in lines:
        by_model.setdefault((line.record.model, line.record.variant_of, bool(line.record.imported)), []).append(line)
    return [sentence for own in by_model.values() for sentence in _described(selection, own)]


def baselines(selection: Selection) -> Paragraph:
    ours, others = selection.ours, selection.baselines
    own = [line for line in selection.lines if line not in others]
    # The author describes their own code, in the paper's method section.
    is_plain = len(own) == 1 and own[0].record.code and own[0].record.is_trained_here
    sentences = [] if is_plain else _sentences(selection, own)
    sentences += variant_sentences(selection.lines)
    if timed := [line.name for line in selection.lines if line.record.uses_target_time]:
        sentences.append(f"{time_sentences(timed)[0][:-1]}, and {'are' if timed[1:] else 'is'} marked with †.")
    if len(selection.blocks) > 1:
        sentences.append(
            "We call two models comparable if both or neither are marked, and test significance only for such pairs."
        )
    if others:
        count = in_words(len(others), "baseline" if ours else "model")
        sentences.insert(0, f"We compare {ours.name} with {count}." if ours else f"We evaluate {count}.")
    families = {family: [line for line in others if line.family == family] for family in FAMILIES}
    items = [Paragraph(family, _sentences(selection, lines)) for family, lines in families.items() if lines]
    return Paragraph("Baselines" if ours else "Models", sentences, items)
