"""The names of datasets, rows, axes and files in a report, and the sentences that refer to them."""

from collections import Counter
from collections.abc import Sequence

from poicore import text
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import TITLES

_COMMON_WORDS = tuple(
    f"{word} "
    for word in (
        *("A", "All", "Because", "Each", "For", "Its", "Models", "Only", "Some"),
        *("The", "There", "Training", "Trajectories", "Users", "We"),
    )
)


def headings(comparisons: Sequence[Comparison]) -> list[str]:
    """Name each comparison by its dataset, and also by its protocol if the dataset occurs twice."""
    labels = [(each.split.dataset.label, each.split.protocol.label) for each in comparisons]
    uses = Counter(dataset for dataset, _ in labels)
    return [f"{dataset}, {protocol}" if uses[dataset] > 1 else dataset for dataset, protocol in labels]


def merged_sentences(comparisons: Sequence[Comparison], said: dict[int, list[str]]) -> list[str]:
    """Merge the sentences about each comparison. A sentence that does not hold for all of them names its datasets."""
    names = headings(comparisons)
    sentences = []
    for sentence in dict.fromkeys(each for own in said.values() for each in own):
        where = [names[column] for column, own in said.items() if sentence in own]
        opening = sentence[0].lower() + sentence[1:] if sentence.startswith(_COMMON_WORDS) else sentence
        sentences.append(sentence if len(where) == len(said) else f"On {text.listed(where)}, {opening}")
    return sentences


def time_sentences(names: list[str]) -> list[str]:
    """Say that these models, if there are any, are given the time of the next check-in."""
    verb = "is" if len(names) == 1 else "are"
    return [f"{text.listed(names)} {verb} given the time of the next check-in."] if names else []


def file_stem_of(comparisons: Sequence[Comparison], *more: object) -> str:
    """Return a name for a file or LaTeX label that differs between datasets and protocols."""
    splits = [name for each in comparisons for name in (each.split.dataset.name, each.split.protocol.label)]
    return text.distinct_stem(*splits, *more)


def marked_label(row: Row, metric: str | None = None) -> str:
    """Return a row's label with any †, and with ≥ if its `metric` is a lower bound."""
    return ("≥ " if metric in row.lower_bounds else "") + row.record.marked(row.label)


def axis_title(rows: Sequence[Row], metric: str) -> str:
    bounded = any(metric in row.lower_bounds for row in rows)
    return f"Test {TITLES[metric]}" + (" (≥: a lower bound)" if bounded else "")
