"""The tables that report groups of test targets separately: revisits, user activity and history length."""

from dataclasses import dataclass, field
from itertools import product

import pandas as pd

from poicore import text
from poicore.evaluation.slices import training_checkins
from poicore.metrics import direction_of, metric_text, title_of
from poicore.report.groups import group_values, scored_groups
from poicore.report.lines import variant_sentences
from poicore.report.notes import data_notes
from poicore.report.selection import Selection
from poicore.report.tables import captions
from poicore.report.tables.table import Cell, Table, places_of


@dataclass(frozen=True)
class _Grouping:
    by: str
    caption: str
    """What follows the metric and the datasets."""
    titles: dict[str, str] = field(default_factory=dict)
    """The groups in order, with their titles. By default, those that have a target, under their own names."""


GROUPINGS = {
    "revisits": _Grouping(
        "revisit",
        "for revisits and first visits. A revisit is a check-in at a POI that the user has visited before.",
        {"revisit": "Revisit", "new place": "First visit"},
    ),
    "activity": _Grouping(
        "activity",
        "by user activity. The test set's users are divided at the tertiles of their number of training check-ins.",
        {"low": "Low", "medium": "Medium", "high": "High"},
    ),
    "history": _Grouping("history", "by history length, which is the number of the user's earlier check-ins."),
}


def _range_cell(selection: Selection, column: int, group: str) -> Cell:
    comparison = selection.comparisons[column]
    counts = training_checkins(comparison.split)[comparison.rows[0].targets]
    own = counts[scored_groups(selection, column, "activity") == group]
    return Cell(f"{own.min():,}–{own.max():,}") if len(own) else Cell()


def groups_table(selection: Selection, kind: str) -> Table:
    grouping, selection = GROUPINGS[kind], selection.showing(["mrr"])
    groups = [scored_groups(selection, column, grouping.by) for column in range(len(selection.comparisons))]
    titles = grouping.titles or {name: name for name in groups[0].categories if any(name in own for own in groups)}
    columns = list(product(range(len(groups)), selection.metrics, titles))
    counts = [int((groups[column] == group).sum()) for column, _, group in columns]
    cells = {line: [captions.name_cell(line.name, line.first)] for line in selection.lines}
    data = []
    for ((column, metric, group), count), block in product(zip(columns, counts, strict=True), selection.blocks):
        rows = {line: line.rows[column] for line in block if column in line.rows and count}
        values = {line: group_values(row, groups[column], metric).get(group) for line, row in rows.items()}
        values = {line: float(value) for line, value in values.items() if value is not None}
        places = places_of({line: direction_of(metric) * value for line, value in values.items()})
        for line in block:
            if line not in values:
                cells[line].append(Cell())
                continue
            is_bound = rows[line].is_lower_bound(metric)
            cells[line].append(Cell(metric_text(values[line], is_bound), places.get(line)))
            fields = {**selection.csv_fields(column), "model": line.csv_name, "group": group, "targets": count}
            data.append(fields | {"metric": metric, "value": values[line], "lower_bound": is_bound})
    head = [[Cell("Test instances"), *(Cell(f"{count:,}") for count in counts)]]
    if kind == "activity":
        head.insert(0, [Cell("Training check-ins"), *(_range_cell(selection, n, group) for n, _, group in columns)])
    names = list(map(title_of, selection.metrics))
    caption = [
        f"Test {'results' if len(names) > 1 else names[0]} on {text.listed(selection.headings)} {grouping.caption}",
        *captions.legend(selection.rows, selection.metrics),
        captions.best_sentence(selection),
        *captions.targets_sentences(selection),
        *variant_sentences(selection.lines),
    ]
    return Table(
        selection.label(kind),
        " ".join(caption),
        ["Model"],
        selection.headings,
        [f"{title} {name}" if len(names) > 1 else title for name in names for title in titles.values()],
        [head, *([cells[line] for line in block] for block in selection.blocks)],
        pd.DataFrame(data),
        data_notes(selection),
        "r",
    )
