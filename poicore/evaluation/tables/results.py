"""The main table: each model's metrics on each dataset."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poicore.evaluation import budgets, statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.evaluation.tables.request import Wanted, legend, name_cell
from poicore.evaluation.tables.table import Cell, Table, placed
from poicore.metrics import title_of


@dataclass(frozen=True)
class _Lead:
    """In one column, how the row that is tested stands against the others."""

    row: Row | None
    p: float = np.nan
    improvement: float | None = None
    text: str = Cell.text


def _lead(comparison: Comparison, row: Row | None, metric: str, tests: int) -> _Lead:
    """To be ahead of all the others is to be ahead of each, so the largest p-value stands for them."""
    if not (row and (others := [other for other in comparison.rows if other is not row])):
        return _Lead(row)
    best, p = max(other.value(metric) for other in others), np.nan
    # A lead over a lower bound proves nothing.
    if exact := [other for other in others if not other.is_lower_bound(metric)]:
        own, *theirs = (comparison.user_totals(each, [metric]) for each in (row, *exact))
        p = float(statistics.sign_flip_p(own - np.hstack(theirs), tests).max()) if row.value(metric) > best else 1.0
    bound = "≥" * row.is_lower_bound(metric) + "≤" * (len(exact) < len(others))
    if not best or len(bound) > 1:
        return _Lead(row, p)
    improvement = row.value(metric) / best - 1
    return _Lead(row, p, improvement, f"{bound}{improvement:+.1%}".replace("-", "−"))


def _code_notes(wanted: Wanted) -> list[str]:
    mixed = [line.name for line in wanted.lines if len({row.record.code for row in line.rows.values()}) > 1]
    return [f"{name} was trained with different versions of its code on different datasets." for name in mixed]


def results_table(wanted: Wanted) -> Table:
    lines, ours, comparisons, leads = wanted.lines, wanted.ours, {}, {}
    columns = len(wanted.comparisons) * len(wanted.metrics)
    for column, comparison in enumerate(wanted.comparisons):
        if rows := [line.rows[column] for line in lines if column in line.rows]:
            comparisons[column] = replace(comparison, rows=rows)
        for metric in wanted.metrics:
            best = max(rows, key=lambda row: row.value(metric), default=None)
            tested = ours.rows.get(column) if ours else best
            leads[column, metric] = _lead(comparisons[column], tested, metric, columns) if rows else _Lead(None)
    p = dict(zip(leads, statistics.holm(np.array([lead.p for lead in leads.values()])), strict=True))
    cells = [[name_cell(line.name, line.first)] for line in lines]
    for (column, metric), lead in leads.items():
        shown = [line.rows.get(column) for line in lines]
        places = placed([row.value(metric) if row else None for row in shown])
        for own, row, place in zip(cells, shown, places, strict=True):
            starred = row is lead.row and bool(p[column, metric] < statistics.SIGNIFICANT)
            own.append(wanted.metric_cell(comparisons[column], row, metric, place, starred) if row else Cell())
    data = []
    for column, comparison in comparisons.items():
        frame = comparison.table().assign(model=[line.name for line in lines if column in line.rows])
        frame.insert(1, "protocol", comparison.split.protocol.label)
        for metric in wanted.metrics:
            is_tested = pd.Series([row is leads[column, metric].row for row in comparison.rows])
            frame[f"{metric} p"] = is_tested.map({True: p[column, metric]})
            if ours:
                frame[f"{metric} improvement"] = is_tested.map({True: leads[column, metric].improvement})
        data.append(frame)
    tests, who = sum(not math.isnan(each) for each in p.values()), f"{ours.name} is " if ours else ""
    is_bound = any(row.is_lower_bound(m) for each in comparisons.values() for row in each.rows for m in wanted.metrics)
    exact = " that is not a lower bound" * is_bound
    stars = (
        f"*: {who}ahead of every other row{exact} at p < {statistics.SIGNIFICANT} (paired permutation test over users"
        + f", Holm-corrected for {tests} columns" * (tests > 1)
        + ")."
    )
    caption = [
        *wanted.task(),
        "Best in bold, second underlined.",
        *wanted.spread_legend([row for each in comparisons.values() for row in each.rows]),
        *[stars] * any(cell.mark == "*" for own in cells for cell in own),
        *([f"Improvement is that of {ours.name} over the best other row."] if ours else []),
        *legend(lines, wanted.metrics),
    ]
    blocks = [cells]
    if ours:
        improvement = [Cell("Improvement"), *(Cell(lead.text) for lead in leads.values())]
        is_last = lines[-1] is ours and len(lines) > 1
        blocks = [cells[:-1], [cells[-1], improvement]] if is_last else [cells, [improvement]]
    notes = [*wanted.notes, *budgets.inequalities(wanted.comparisons, lines), *_code_notes(wanted)]
    groups = wanted.groups(list(map(title_of, wanted.metrics)))
    return Table(wanted.label, " ".join(caption), ["Model"], groups, blocks, pd.concat(data, ignore_index=True), notes)
