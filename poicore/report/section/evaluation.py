"""The paragraphs on the datasets, and on how models are evaluated."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from poicore import text
from poicore.data.dataset import VALIDATION
from poicore.data.split import Split
from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import has_seeds
from poicore.metrics import NEW, SAMPLED_METRICS, title_of
from poicore.models.registry import is_built_in, model_class
from poicore.report.labels import merged_sentences
from poicore.report.prose import Paragraph, Tables, aside, by_value, cite, in_words, math
from poicore.report.selection import Selection

if TYPE_CHECKING:
    from poicore.models.contract import Model

_SPLITS = {
    "chronological": "We sort each user's check-ins by time and use the first 80% for training, the next 10% for "
    "validation and the rest for testing.",
    "leave-last": "We use each user's last check-in for testing, the one before it for validation and the rest for "
    "training.",
    "given": "We use the split that is provided with the data.",
    "getnext": "We sort all check-ins by time and use the first 80% for training, the next 10% for validation and the "
    "rest for testing.",
}
_K, _TOP = math("K"), math("top")
_HIT = f"is 1 if {_TOP} and 0 otherwise"
# Each kind of metric's name, and its value for one test instance.
_METRICS = {
    "acc@": ("accuracy", _HIT),
    "recall@": ("recall", _HIT),
    "hr@": ("hit rate", _HIT),
    "precision@": ("precision", f"is {math('precision')} if {_TOP} and 0 otherwise"),
    "ndcg@": ("normalised discounted cumulative gain", f"is {math('discount')} if {_TOP} and 0 otherwise"),
    "mrr@": ("truncated mean reciprocal rank", f"is {math('reciprocal')} if {_TOP} and 0 otherwise"),
    "map@": ("mean average precision", f"is {math('reciprocal')} if {_TOP} and 0 otherwise"),
    "mrr": ("mean reciprocal rank", f"is {math('reciprocal')}"),
}


def _split_sentences(split: Split) -> list[str]:
    protocol, data = split.protocol, split.dataset
    is_per_user = protocol.name in ("chronological", "leave-last")
    shortest = max(protocol.min_trajectory, 2 * (protocol.name == "getnext"))
    has_given_trajectories = data.has_trajectories and protocol.name != "getnext"
    counts = np.bincount(data.user[split.rows])
    west, south, east, north = data.report.region or [0] * 4
    box = f"longitudes from {west:g} to {east:g} and latitudes from {south:g} to {north:g}"
    sentences = {
        f"We keep the check-ins at {box}.": data.report.region,
        f"We remove POIs with fewer than {protocol.min_poi} check-ins.": protocol.min_poi > 1,
        f"We {'then ' * (protocol.min_poi > 1)}remove users with fewer than {protocol.min_user} check-ins.": (
            protocol.min_user > 1
        ),
        _SPLITS[protocol.name]: True,
        "Users with fewer than three check-ins are used only for training.": (
            is_per_user and protocol.train_fraction == 1 and ((counts > 0) & (counts < 3)).any()
        ),
        "Because each user is split separately, a model may be trained on other users' check-ins that are later than "
        "a test instance.": is_per_user,
        "Because it has no validation set, we hold out the last training instance of every fifth user who has at least "
        "two.": protocol.name == "given"
        and split.statistics["validation_targets"]
        and not (data.visits["split"] == VALIDATION).any(),
        "Trajectories are those provided with the data."
        if has_given_trajectories
        else f"A gap of more than {protocol.gap_hours:g} hours starts a new trajectory.": (
            shortest > 1 or protocol.last_only or protocol.history == "trajectory"
        ),
        f"We remove trajectories with fewer than {shortest} check-ins.": shortest > 1,
        f"We keep only the latest {100 * protocol.train_fraction:g}% of each user's training check-ins.": (
            protocol.train_fraction < 1
        ),
        "We evaluate only the last check-in of each trajectory.": protocol.last_only,
        "We evaluate only the instances whose user and POI occur in the training set.": (
            protocol.known_only or protocol.name == "getnext"
        ),
        "We predict only a user's first visit to each POI, in both training and evaluation.": protocol.new_places,
        f"We test all models on the same random sample of {protocol.test_sample:,} instances.": (
            protocol.test_sample == split.statistics["test_targets"]
        ),
    }
    return [*text.that_hold(sentences), *(limit.replace("target", "instance") for limit in split.limits())]


def datasets(selection: Selection, tables: Tables) -> Paragraph:
    splits = [each.split for each in selection.comparisons]
    data = {split.dataset.name: split.dataset for split in splits}
    names = text.listed([each.label + cite(each.citation) for each in data.values()])
    subject = (
        f"the check-in dataset {names}" if len(data) == 1 else f"{in_words(len(data), 'check-in dataset')}, {names}"
    )
    sentences = [f"We evaluate on {subject}{aside(tables, 'datasets')}."]
    sentences += merged_sentences(selection.comparisons, dict(enumerate(map(_split_sentences, splits))))
    if "datasets" not in tables:
        size = "{checkins:,} check-ins by {users:,} users, {pois:,} candidate POIs and {test_targets:,} test instances"
        sentences += [
            f"For {name}, this gives {size.format(**split.statistics)}."
            for name, split in zip(selection.headings, splits, strict=True)
        ]
    return Paragraph("Datasets", sentences)


def ranked_pois(comparison: Comparison) -> str:
    protocol = comparison.split.protocol
    pois = "all POIs of the training set" if protocol.known_only else "all POIs"
    return f"{pois} that the user has not visited" if protocol.new_places else pois


def ranking_sentences(selection: Selection, column: int, ending: str = "") -> list[str]:
    """Say which POIs are ranked in one comparison. Nothing is known of how imported lists were made."""
    rows = selection.rows_on(column)
    imported = [line.name for line, row in rows.items() if row.record.imported]
    of_source = [line.name for line, row in rows.items() if row.record.holds_source_model]
    exceptions = text.listed(imported + of_source)
    subject = f"All models except {exceptions}" if exceptions else "All models"
    sentences = {
        f"{subject} rank {ranked_pois(selection.comparisons[column])}{ending}.": len(rows) > len(imported + of_source),
        **{f"{name} ranks the POIs that it was trained with.": True for name in of_source},
    }
    return text.that_hold(sentences)


def common_sentences(comparison: Comparison) -> list[str]:
    total = comparison.split.statistics["test_targets"]
    sentence = (
        f"We evaluate all models on only the {comparison.test_targets:,} of the {total:,} test instances on which "
        "every one of them can be evaluated."
    )
    return [sentence] if comparison.targets_note else []


def _task(selection: Selection, column: int) -> list[str]:
    comparison = selection.comparisons[column]
    history = "the user's earlier check-ins"
    if comparison.split.protocol.history == "trajectory":
        history = "the earlier check-ins of only the current trajectory"
    return [
        f"Each test instance is one check-in, whose POI (the ground truth) is predicted from its history: {history}, "
        "including any in the validation and test sets.",
        *ranking_sentences(selection, column, " without negative sampling, and ties are broken by POI ID"),
        *common_sentences(comparison),
    ]


def _ranking_metrics(metrics: Sequence[str]) -> list[str]:
    kinds = dict.fromkeys("".join(name.partition("@")[:2]) for name in metrics)
    titled = {title_of(kind) + _K * kind.endswith("@"): _METRICS[kind] for kind in kinds}
    *first, last = (f"{title} {value}" for title, (_, value) in titled.items())
    values = "; ".join([*first, "and " * bool(first) + last])
    return [
        f"We report {text.listed([f'{name} ({title})' for title, (name, _) in titled.items()])}, averaged over the "
        "test instances.",
        f"For a single instance whose ground truth has rank {math('r')}, {values}.",
    ]


def _metrics(selection: Selection) -> list[str]:
    metrics = selection.metrics
    ranking = [name.removeprefix(NEW) for name in metrics if name not in SAMPLED_METRICS]
    sentences = _ranking_metrics(ranking) if ranking else []

    def lines_where(holds: Callable[[type["Model"]], object]) -> list[str]:
        built_in = (line for line in selection.lines if is_built_in(line.record.model))
        return [line.name for line in built_in if holds(model_class(line.record.model))]

    if any(name.startswith(NEW) for name in metrics):
        sentences.append(
            "Metrics marked New cover only the instances whose POI the user had not visited before the test set, and "
            "the POIs that the user had visited by then are removed from the ranking."
        )
        if by_beam := lines_where(lambda kind: kind.new_poi_scoring):
            sentences.append(f"For these metrics, the selectivity layer of {text.listed(by_beam)} is switched off.")
    if sampled := [
        {"auc": "the area under the ROC curve (AUC)", "logloss": "log loss"}[n] for n in metrics if n in SAMPLED_METRICS
    ]:
        own = lines_where(lambda kind: kind.scores_are_logits)
        sentences += [
            f"For {text.listed(sampled)}, each ground truth is paired with one random POI that the user never visits.",
            f"For {'models other than ' + text.listed(own) if own else 'every model'}, we turn a POI's rank into a "
            "probability by a logistic regression on its logarithm, fitted to the validation set.",
        ]
    return sentences


def _seeds(selection: Selection, column: int) -> list[str]:
    rows = selection.rows_on(column)
    counts = {line.name: len(row.runs) for line, row in rows.items() if row.record.settings or row.record.imported}
    if len(sizes := set(counts.values())) > 1:
        each = by_value((name, in_words(count, "run")) for name, count in counts.items())
        return [f"We report the mean over runs with different random seeds: {each}."]
    subject = "learned model" if all(row.record.is_trained_here for row in rows.values()) else "non-heuristic model"
    return [
        f"We report the mean over {in_words(size, 'random seed')} for each {subject}."
        if size > 1
        else f"We report a single run of each {subject}."
        for size in sizes
    ]


def _tests(selection: Selection) -> list[str]:
    with_seeds = has_seeds(selection.rows)
    sentences = {
        f"We assess significance ({math('level')}) with a two-sided paired permutation test over users (at least "
        f"{statistics.SIGN_FLIPS:,} permutations), and apply Holm's correction within each table.": True,
        f"Confidence intervals are computed from {statistics.RESAMPLES:,} bootstrap resamples of users.": (
            selection.spread == "interval"
        ),
        "To account for the variation between seeds, we add to each resampled statistic a draw from Student's t "
        "distribution, scaled by the standard error over seeds, and discount the part of that variation which "
        "resampling users already captures.": with_seeds,
        "With a single run, this does not account for the variation between seeds.": not with_seeds,
    }
    return text.that_hold(sentences)


def protocol(selection: Selection) -> Paragraph:
    columns = range(len(selection.comparisons))
    task, seeds = (
        merged_sentences(selection.comparisons, {column: say(selection, column) for column in columns})
        for say in (_task, _seeds)
    )
    return Paragraph("Evaluation", [*task, *_metrics(selection), *seeds, *_tests(selection)])
