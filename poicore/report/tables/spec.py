"""The specification of a table, with the cells and caption sentences that several tables share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from poicore import text
from poicore.data.protocols import HISTORIES
from poicore.errors import PoicoreError
from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, has_seeds
from poicore.metrics import Spread, metric_text
from poicore.report.labels import headings
from poicore.report.selection import Line, by_information, ranking_exception, variant_sentences
from poicore.report.tables.table import Cell


class NothingToShow(PoicoreError):
    """The runs that a table needs have not been trained."""


def _qualifier(holds: list[bool], always: str, sometimes: str) -> str:
    return always if all(holds) else sometimes if any(holds) else ""


@dataclass(frozen=True)
class TableSpec:
    """The comparisons and lines that a table shows. The comparisons carry the metrics."""

    comparisons: Sequence[Comparison]
    lines: Sequence[Line]
    ours: Line | None
    spread: Spread
    label: str

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.comparisons[0].metrics

    @property
    def blocks(self) -> list[list[Line]]:
        """The groups of lines that have the same information. Lines are ranked and tested within a group."""
        return by_information(self.lines, self.ours)

    @property
    def headings(self) -> list[str]:
        return headings(self.comparisons)

    def csv_fields(self, column: int) -> dict[str, str]:
        split = self.comparisons[column].split
        return {"dataset": split.dataset.name, "protocol": split.protocol.label}

    def notes(self, notes_of: Callable[[Comparison], list[str]] = lambda comparison: comparison.notes) -> list[str]:
        """Collect the comparisons' notes. If there are several comparisons, each note starts with a heading."""
        pairs = zip(self.headings, self.comparisons, strict=True)
        several = len(self.comparisons) > 1
        return [f"{heading}: {note}" if several else note for heading, each in pairs for note in notes_of(each)]

    def metric_cell(self, comparison: Comparison, row: Row, metric: str, place: int | None, starred: bool) -> Cell:
        spread = ""
        if self.spread == "interval":
            spread = "[{:.3f}, {:.3f}]".format(*comparison.intervals[row.label][metric])
        elif self.spread == "seeds" and (deviation := row.deviation(metric)) is not None:
            spread = f"±{deviation:.4f}"
        return Cell(metric_text(row.value(metric), row.is_lower_bound(metric)), place, "*" if starred else "", spread)

    def task_sentences(self, lines: Sequence[Line]) -> list[str]:
        """Say which POIs were ranked, on which data, and from which history."""
        protocols = [each.split.protocol for each in self.comparisons]
        known = [each.known_only for each in protocols]
        pois = "all POIs" + _qualifier(known, " of the training set", " (under known only, those of the training set)")
        unvisited = [each.new_places for each in protocols]
        pois += _qualifier(unvisited, " that the user has not visited", " (under new places, all unvisited ones)")
        data = text.listed([f"{each.split.dataset.label} ({each.split.protocol.label})" for each in self.comparisons])
        if len({each.label for each in protocols}) == 1:
            data = f"{text.listed(self.headings)}, under the protocol {protocols[0].label}"
        mixed = f"{HISTORIES['all']}, unless the protocol says history=trajectory"
        history = protocols[0].history_text if len({each.history for each in protocols}) == 1 else mixed
        common = [
            f"On {name}, only the {each.test_targets:,} test instances that all rows cover are evaluated."
            for name, each in zip(self.headings, self.comparisons, strict=True)
            if each.targets_note
        ]
        return [f"Models rank {pois} on {data}{ranking_exception(lines)}.", f"Models read {history}.", *common]

    def best_sentence(self) -> str:
        apart = ", separately for the models with and without †" if len(self.blocks) > 1 else ""
        return f"The best result is in bold and the second best is underlined{apart}."

    def spread_sentences(self, rows: Sequence[Row]) -> list[str]:
        counts = sorted({len(row.runs) for row in rows} - {1})
        if self.spread == "seeds":
            return [f"±: standard deviation over {' or '.join(map(str, counts))} seeds."] if counts else []
        sentences = [f"Values are means over up to {counts[-1]} seeds."] if counts else []
        if self.spread == "interval":
            sentences.append(f"Brackets give the 95% confidence interval over {statistics.sources(bool(counts))}.")
        return sentences


def name_cell(name: str, row: Row) -> Cell:
    return Cell(name, mark="†" if row.record.uses_target_time else "")


def significance(rows: Sequence[Row], tests: int) -> str:
    """Describe a table's tests, in parentheses."""
    correction = f", Holm-corrected for {tests} tests" if tests > 1 else ""
    return f"(p < {statistics.SIGNIFICANT}, paired test over {statistics.sources(has_seeds(rows))}{correction})"


def legend(lines: Sequence[Line], metrics: Sequence[str] = ()) -> list[str]:
    """Explain the marks on these lines, and any limits of the models that were imported or applied."""
    rows = [row for line in lines for row in line.rows.values()]
    seen = [line.name for line in lines if any(row.record.seen_targets for row in line.rows.values())]
    has_bounds = any(row.is_lower_bound(metric) for row in rows for metric in metrics)
    sentences = {
        "†: given the time of the next check-in.": any(row.record.uses_target_time for row in rows),
        "≥: a lower bound, because the ranked lists are truncated.": has_bounds,
        f"The test instances that {text.listed(seen)} saw in training are excluded.": seen,
    }
    for line in lines:
        external = [row for row in line.rows.values() if not row.record.is_trained_here]
        shares = [np.mean([run.covered()[row.targets] for run in row.runs]) for row in external]
        covered = f"{line.name} covers {text.listed([f'{share:.1%}' for share in shares])} of the test instances"
        sentences[f"{covered}, and the rest count as misses."] = min(shares, default=1) < 1
    return [*text.that_hold(sentences), *variant_sentences(lines)]
