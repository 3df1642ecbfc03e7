"""What a table is asked to show, and the words that tables share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from poicore import text
from poicore.data.protocols import HISTORIES
from poicore.errors import PoicoreError
from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import Spread, metric_text
from poicore.report.lines import Line, by_information, headings, variant_sentences
from poicore.report.tables.table import Cell, Group


class NothingToShow(PoicoreError):
    """The runs that a table needs have not been trained."""


@dataclass(frozen=True)
class Wanted:
    comparisons: Sequence[Comparison]
    """With the metrics to show."""
    lines: Sequence[Line]
    ours: Line | None
    spread: Spread
    label: str

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.comparisons[0].metrics

    @property
    def headings(self) -> list[str]:
        return headings(self.comparisons)

    @property
    def blocks(self) -> list[list[Line]]:
        """Lines are ranked and tested only against those that have the same information."""
        return by_information(self.lines, self.ours)

    @property
    def best_legend(self) -> str:
        apart = ", separately for the models with and without †" * (len(self.blocks) > 1)
        return f"Best in bold, second underlined{apart}."

    def groups(self, titles: Sequence[str] = ("",)) -> list[Group]:
        return [Group(heading, titles) for heading in self.headings]

    def about(self, column: int) -> dict[str, str]:
        """The first fields of a line of CSV."""
        split = self.comparisons[column].split
        return {"dataset": split.dataset.name, "protocol": split.protocol.label}

    def placed_notes(self, notes_of: Callable[[Comparison], list[str]]) -> list[str]:
        """Among several comparisons, each says which it is about."""
        several, pairs = len(self.comparisons) > 1, zip(self.headings, self.comparisons, strict=True)
        return [f"{heading}: " * several + note for heading, each in pairs for note in notes_of(each)]

    @property
    def notes(self) -> list[str]:
        return self.placed_notes(lambda comparison: comparison.notes)

    def task(self) -> list[str]:
        """What was ranked, on which data, and from what."""
        protocols = [each.split.protocol for each in self.comparisons]

        def where(holds: Iterable[bool], always: str, sometimes: str) -> str:
            return {frozenset([True]): always, frozenset([False]): ""}.get(frozenset(holds), sometimes)

        known = where((each.known_only for each in protocols), " of training", " (under known only, those of training)")
        hiding = (each.new_places for each in protocols)
        unvisited = where(hiding, " that the user has not visited", " (under new places, all unvisited ones)")
        data = [f"{each.split.dataset.label} ({each.split.protocol.label})" for each in self.comparisons]
        if len({each.label for each in protocols}) == 1:
            data = [f"{text.listed(self.headings)}, under the protocol {protocols[0].label}"]
        mixed = f"{HISTORIES['all']}, unless the protocol says history=trajectory"
        read = protocols[0].history_text if len({each.history for each in protocols}) == 1 else mixed
        common = [
            f"On {heading}, only the {each.test_targets:,} test targets that all rows cover are scored."
            for heading, each in zip(self.headings, self.comparisons, strict=True)
            if each.targets_note
        ]
        return [f"Ranking all POIs{known}{unvisited} on {text.listed(data)}.", f"Models read {read}.", *common]

    def metric_cell(self, comparison: Comparison, row: Row, metric: str, place: int | None, starred: bool) -> Cell:
        small = ""
        if self.spread == "interval":
            small = "[{:.3f}, {:.3f}]".format(*comparison.intervals[row.label][metric])
        elif self.spread == "seeds" and (deviation := row.deviation(metric)) is not None:
            small = f"±{deviation:.4f}"
        return Cell(metric_text(row.value(metric), row.is_lower_bound(metric)), place, "*" * starred, small)

    def spread_legend(self, rows: Sequence[Row]) -> list[str]:
        counts = sorted({len(row.runs) for row in rows} - {1})
        seeds = f"{' or '.join(map(str, counts))} seeds"
        return text.that_hold(
            {
                f"±: standard deviation over {seeds}.": counts and self.spread == "seeds",
                f"Values are means over up to {max(counts, default=1)} seeds.": counts and self.spread != "seeds",
                f"In brackets, the 95% interval over {statistics.sources(bool(counts))}.": self.spread == "interval",
            }
        )


def name_cell(name: str, row: Row) -> Cell:
    return Cell(name, mark="†" * row.record.uses_target_time)


def _handicaps(line: Line) -> list[str]:
    """Why a model from elsewhere may score less than it would here."""
    rows = [row for row in line.rows.values() if not row.record.is_trained_here]
    shares = [np.mean([run.covered()[row.targets] for run in row.runs]) for row in rows]
    answered = text.listed([f"{share:.1%}" for share in shares])
    remarks = {
        f"{line.name} reads and ranks only the POIs that it was trained with.": line.record.holds_source_model,
        f"{line.name} covers {answered} of the test targets, and the rest count as misses.": min(shares, default=1) < 1,
    }
    return text.that_hold(remarks)


def legend(lines: Sequence[Line], metrics: Sequence[str] = ()) -> list[str]:
    """What the marks on these lines mean, and what they must not be taken for."""
    rows = [row for line in lines for row in line.rows.values()]
    signs = {
        "†: given the time of the next check-in.": any(row.record.uses_target_time for row in rows),
        "≥: a lower bound, from a short list.": any(row.is_lower_bound(each) for row in rows for each in metrics),
    }
    seen = [line.name for line in lines if any(row.record.seen_targets for row in line.rows.values())]
    signs[f"The test targets that {text.listed(seen)} saw in training are left out."] = bool(seen)
    return [*text.that_hold(signs), *(each for line in lines for each in _handicaps(line)), *variant_sentences(lines)]
