"""The selection of a report's lines: which models it shows, in which order, and under which names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from poicore import text
from poicore.errors import PoicoreError, some_of
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, without_ablations
from poicore.models.config import settings_text
from poicore.store.records import RunRecord, variant_notes


@dataclass(frozen=True, eq=False)
class Line:
    """One line of a paper's table: a model with its row in each comparison that has one."""

    name: str
    rows: dict[int, Row]
    """By the index of the comparison."""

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
        uses = Counter(line.marked_name for line in lines)
        lines = [replace(line, name=other_name(line.first)) if uses[line.marked_name] > 1 else line for line in lines]
    return lines


def model_lines(lines: Sequence[Line]) -> list[Line]:
    """Drop each ablation whose full model is among the lines."""
    kept = without_ablations([line.first for line in lines])
    return [line for line in lines if line.first in kept]


def find_line(lines: Sequence[Line], name: str) -> Line:
    """Find a line by its name, a row's label, a run's id or its model."""
    for names_of in (
        lambda line: [line.marked_name],
        lambda line: [line.name],
        lambda line: [each for row in line.rows.values() for each in (row.label, *(run.id for run in row.runs))],
        lambda line: [] if line.first.without else [line.record.model, line.record.source, line.record.title],
    ):
        if len(found := [line for line in lines if name in names_of(line)]) == 1:
            return found[0]
        if found:
            raise PoicoreError(f"{name!r} fits several rows. Name one: {some_of(line.marked_name for line in found)}.")
    raise PoicoreError(f"No row is called {name!r}. The rows are {some_of((line.name for line in lines), 30)}.")


def chosen_lines(
    lines: Sequence[Line], rows: Sequence[str] = (), names: Mapping[str, str] | None = None, ours: str | None = None
) -> tuple[list[Line], Line | None]:
    """Return the chosen `rows`, or all, under their new `names`, and the line that is `ours`."""
    new = {find_line(lines, old): " ".join(name.split()) for old, name in (names or {}).items() if name.strip()}

    def find(name: str) -> Line:
        return next((line for line in new if new[line] == name), None) or find_line(lines, name)

    own = find(ours) if ours else None
    chosen = list(map(find, [rows] if isinstance(rows, str) else rows)) or [line for line in lines if line is not own]
    named = {line: replace(line, name=new.get(line, line.name)) for line in filter(None, [*chosen, own])}
    uses = Counter(line.marked_name for line in named.values())
    if twice := [named[line].name for line in named if line in new and uses[named[line].marked_name] > 1]:
        raise PoicoreError(f"Two rows would be called {twice[0]!r}. Give one another name.")
    return list(named.values()), own and named[own]


def select_lines(
    comparisons: Sequence[Comparison],
    rows: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
    ours: str | None = None,
) -> tuple[list[Comparison], list[Line], Line | None]:
    """Return the comparisons, scored on the test targets that the chosen rows share, and then `chosen_lines`."""
    lines, _ = chosen_lines(lines_of(comparisons), rows, names, ours)
    scored = [
        each.scored_for([line.rows[column] for line in lines if column in line.rows])
        for column, each in enumerate(comparisons)
    ]
    return scored, *chosen_lines(lines_of(scored), rows, names, ours)


def by_information(lines: Sequence[Line], ours: Line | None = None) -> list[list[Line]]:
    """Group the lines by whether they are given the time of the next check-in. Our group comes last."""
    last = ours.record.uses_target_time if ours else True
    groups = ([line for line in lines if line.record.uses_target_time == is_given] for is_given in (not last, last))
    return list(filter(None, groups))


def variant_sentences(lines: Sequence[Line]) -> list[str]:
    """Say which lines are variants of a published model, using any new names."""
    titles = (line.record.title if line.name.startswith(f"{line.record.title} ") else line.name for line in lines)
    pairs = zip(lines, titles, strict=True)
    return variant_notes(line.record.model_copy(update={"title": title}) for line, title in pairs)


def ranking_exception(lines: Sequence[Line]) -> str:
    """Return a clause about any lines that rank their source's POIs, to end a sentence on the POIs that models rank."""
    names = [line.name for line in lines if any(row.record.holds_source_model for row in line.rows.values())]
    verb = "ranks the POIs that it was" if len(names) == 1 else "rank the POIs that they were"
    return f", except that {text.listed(names)} {verb} trained with" if names else ""
