"""The runs that a report is about. Every table, sentence, script and study file is derived from one selection."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, get_args

from poicore import text
from poicore.errors import PoicoreError
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import GAINS, Spread, checked_metrics, direction_of
from poicore.models.descriptions import FAMILIES
from poicore.report.labels import file_stem_of, headings
from poicore.report.lines import Line, find_line, lines_of, model_lines
from poicore.report.published import Published


def _chosen(
    lines: Sequence[Line], rows: Sequence[str], names: Mapping[str, str], ours: str | None
) -> tuple[list[Line], Line | None]:
    """Return the chosen lines in order and under their new names, and the line that is ours."""
    new = {find_line(lines, old): " ".join(text.legible(name).split()) for old, name in names.items() if name.strip()}

    def find(name: str) -> Line:
        return next((line for line in new if new[line] == name), None) or find_line(lines, name)

    own = find(ours) if ours else None
    chosen = list(map(find, [rows] if isinstance(rows, str) else rows))
    if not chosen:
        chosen = [line for line in model_lines(lines) if line is not own]
        chosen.sort(key=lambda line: FAMILIES.index(line.family))
    named = {line: replace(line, new_name=new.get(line, line.new_name)) for line in filter(None, [*chosen, own])}
    uses = Counter(line.record.marked(name) for line in named.values() for name in {line.name, line.csv_name})
    if twice := [new[line] for line in named if line in new and uses[named[line].marked_name] > 1]:
        raise PoicoreError(f"Two rows would be called {twice[0]!r}. Give one another name.")
    return sorted(named.values(), key=lambda line: line.record.uses_target_time), own and named[own]


@dataclass(frozen=True, eq=False)
class Selection:
    """Datasets, the lines to report in their order, and ours among them."""

    comparisons: list[Comparison]
    """Scored on the test targets that the lines share. They also hold the ablations and other configurations."""
    lines: list[Line]
    ours: Line | None
    chosen_metrics: tuple[str, ...]
    """If this is empty, each table has its default metrics."""
    spread: Spread
    published: Mapping[int, Published] = field(default_factory=dict)
    """By comparison, the results that are quoted beside it."""

    @classmethod
    def of(
        cls,
        comparisons: Comparison | Sequence[Comparison],
        rows: Sequence[str] = (),
        names: Mapping[str, str] | None = None,
        ours: str | None = None,
        metrics: Sequence[str] = (),
        spread: Spread = "seeds",
    ) -> Self:
        """The arguments are those of `comparison_table`."""
        if spread not in get_args(Spread):
            raise PoicoreError(f"There is no spread called {spread!r}. Choose from: {', '.join(get_args(Spread))}.")
        every = [comparisons] if isinstance(comparisons, Comparison) else comparisons
        if not every or not all(each.rows for each in every):
            raise PoicoreError("A table needs at least one run on each dataset. Train or apply a model first.")
        lines, _ = _chosen(lines_of(every), rows, names or {}, ours)
        scored = [
            each.scored_for([line.rows[column] for line in lines if column in line.rows])
            for column, each in enumerate(every)
        ]
        chosen = _chosen(lines_of(scored), rows, names or {}, ours)
        return cls(scored, *chosen, checked_metrics(metrics), spread).showing(tuple(GAINS))

    def showing(self, default: Sequence[str]) -> Self:
        """Return the selection for a table that has these metrics, unless the user chose others."""
        metrics = self.chosen_metrics or tuple(default)
        return replace(self, comparisons=[replace(each, metrics=metrics) for each in self.comparisons])

    def in_headline(self) -> Self:
        return replace(self, chosen_metrics=(self.headline,)).showing(())

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.comparisons[0].metrics

    @property
    def headline(self) -> str:
        """The metric that the text reports. Its sentences assume that higher is better."""
        return min((name for name in self.metrics if direction_of(name) > 0), key="mrr".__ne__, default="mrr")

    @property
    def headings(self) -> list[str]:
        return headings(self.comparisons)

    @property
    def blocks(self) -> list[list[Line]]:
        """The lines that are not given the time of the next check-in, and those that are. Each is ranked by itself."""
        groups = ([line for line in self.lines if line.record.uses_target_time == given] for given in (False, True))
        return list(filter(None, groups))

    @property
    def baselines(self) -> list[Line]:
        """Every line but ours, its ablations and its other configurations."""
        return [line for line in self.lines if not self.ours or line.first.model_key != self.ours.first.model_key]

    def cells(self) -> Iterator[tuple[Line, int, Row]]:
        """Yield each line's row in each comparison that has one."""
        return ((line, column, row) for line in self.lines for column, row in line.rows.items())

    @property
    def rows(self) -> list[Row]:
        return [row for *_, row in self.cells()]

    def rows_on(self, column: int) -> dict[Line, Row]:
        return {line: line.rows[column] for line in self.lines if column in line.rows}

    def label(self, kind: str) -> str:
        """Return the LaTeX label of a table."""
        return f"tab:{file_stem_of(self.comparisons, *[kind] * (kind != 'results'))}"

    def csv_fields(self, column: int) -> dict[str, str]:
        split = self.comparisons[column].split
        return {"dataset": split.dataset.name, "protocol": split.protocol.label}

    def on(self, column: int, note: str) -> str:
        """Return a note about one comparison, after its heading if there are several."""
        return f"{self.headings[column]}: {note}" if len(self.comparisons) > 1 else note
