"""The lines of a report. A line is one model, with its row on each dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from poicore import text
from poicore.errors import PoicoreError, some_of
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.histories import description_of
from poicore.evaluation.rows import Row, without_ablations
from poicore.models.config import settings_text
from poicore.store.records import RunRecord, variant_notes


@dataclass(frozen=True, eq=False)
class Line:
    """One line of a paper's table: a model with its row in each comparison that has one."""

    label: str
    """What commands and CSV files call the line, unless it is renamed."""
    rows: dict[int, Row]
    """By the index of the comparison."""
    new_name: str = ""

    @property
    def name(self) -> str:
        """What the paper calls the line."""
        usual = description_of(self.record).name if self.label == self.record.model else ""
        return self.new_name or usual or self.label

    @property
    def family(self) -> str:
        return description_of(self.record).family

    @property
    def run_ids(self) -> list[str]:
        return [run.id for row in self.rows.values() for run in row.runs]

    @property
    def csv_name(self) -> str:
        return self.new_name or self.label

    @property
    def marked_label(self) -> str:
        return self.record.marked(self.label)

    @property
    def first(self) -> Row:
        return next(iter(self.rows.values()))

    @property
    def record(self) -> RunRecord:
        return self.first.record

    @property
    def marked_name(self) -> str:
        return self.record.marked(self.name)


def _with_settings(row: Row) -> str:
    record = row.record
    details = {
        settings_text(record.changed_settings): record.changed_settings,
        f"trained with {settings_text(record.trained_with or {})}": record.trained_with,
        "imported": record.imported,
    }
    listed = ", ".join([*record.origin_marks, *text.that_hold(details)])
    return f"{record.title} ({listed})" if listed else row.label


def lines_of(comparisons: Sequence[Comparison]) -> list[Line]:
    """Join each model's rows across comparisons. If a comparison has several, they are matched by hyperparameters."""
    by_model: dict[object, list[tuple[int, Row]]] = {}
    for column, comparison in enumerate(comparisons):
        for row in comparison.rows:
            by_model.setdefault((row.selection_key, row.record.full_title), []).append((column, row))
    lines = []
    for members in by_model.values():
        if len(dict(members)) == len(members):
            lines.append(Line(members[0][1].model_name, dict(members)))
            continue
        same: dict[str, dict[int, Row]] = {}
        for column, row in members:
            key = repr(row.record.experiment)
            same.setdefault(key + row.label if column in same.get(key, {}) else key, {})[column] = row
        lines += [Line(max((row.label for row in rows.values()), key=len), rows) for rows in same.values()]
    for other_name in (lambda row: row.label, _with_settings):
        uses = Counter(line.marked_label for line in lines)
        lines = [replace(line, label=other_name(line.first)) if uses[line.marked_label] > 1 else line for line in lines]
    # A heuristic keeps its label if another line has the name that papers give it.
    labels = {line.label for line in lines}
    return [replace(line, new_name=line.label) if line.name in labels - {line.label} else line for line in lines]


def model_lines(lines: Sequence[Line]) -> list[Line]:
    """Drop each ablation whose full model is among the lines."""
    kept = without_ablations([line.first for line in lines])
    return [line for line in lines if line.first in kept]


def find_line(lines: Sequence[Line], name: str) -> Line:
    """Find a line by its name, a row's label, a run's id or its model."""
    for names_of in (
        lambda line: [line.marked_label],
        lambda line: [line.label, line.name],
        lambda line: [*(row.label for row in line.rows.values()), *line.run_ids],
        lambda line: [] if line.first.without else [line.record.model, line.record.source, line.record.title],
    ):
        if len(found := [line for line in lines if name in names_of(line)]) == 1:
            return found[0]
        if found:
            raise PoicoreError(f"{name!r} fits several rows. Name one: {some_of(line.marked_label for line in found)}.")
    raise PoicoreError(f"No row is called {name!r}. The rows are {some_of((line.label for line in lines), 30)}.")


def variant_sentences(lines: Sequence[Line]) -> list[str]:
    """Say which lines are variants of a published model, using any new names."""
    titles = (line.record.title if line.name.startswith(f"{line.record.title} ") else line.name for line in lines)
    pairs = zip(lines, titles, strict=True)
    return variant_notes(line.record.model_copy(update={"title": title}) for line, title in pairs)
