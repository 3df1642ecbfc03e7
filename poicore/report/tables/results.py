"""The main table: each model's metrics on each dataset."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import title_of
from poicore.report.budgets import inequalities
from poicore.report.tables.spec import TableSpec, legend, name_cell, significance
from poicore.report.tables.table import Cell, Table, places_of


@dataclass(frozen=True)
class _Lead:
    """How one row compares with the others of its block, in one metric."""

    p: float = np.nan
    improvement: float | None = None
    text: str = Cell.text


_Leads = dict[tuple[int, Row | None, str], _Lead]
"""By comparison, tested row and metric."""


def _lead(comparison: Comparison, row: Row, others: list[Row], metric: str, tests: int) -> _Lead:
    """Test a row against each of the others, and keep the largest p-value."""
    best = max(other.value(metric) for other in others)
    p = np.nan
    # A lead over a lower bound proves nothing.
    if exact := [other for other in others if not other.is_lower_bound(metric)]:
        own, *theirs = (comparison.estimate(each, [metric]) for each in (row, *exact))
        differences = statistics.Estimate.joined([own - each for each in theirs])
        p = float(differences.p_values(tests).max()) if row.value(metric) > best else 1.0
    bound = ("≥" if row.is_lower_bound(metric) else "") + ("≤" if len(exact) < len(others) else "")
    if not best or len(bound) > 1:
        return _Lead(p)
    improvement = row.value(metric) / best - 1
    return _Lead(p, improvement, f"{bound}{improvement:+.1%}".replace("-", "−"))


def _leads(spec: TableSpec) -> _Leads:
    """Test our row, or else the best row of each block. The p-values are corrected over the table."""
    blocks = [block for block in spec.blocks if not spec.ours or spec.ours in block]
    cells = list(product(blocks, enumerate(spec.comparisons), spec.metrics))
    leads: _Leads = {}
    for block, (column, comparison), metric in cells:
        values = {line.rows[column]: line.rows[column].value(metric) for line in block if column in line.rows}
        tested = spec.ours.rows.get(column) if spec.ours else max(values, key=values.__getitem__, default=None)
        if tested and (others := [row for row in values if row is not tested]):
            leads[column, tested, metric] = _lead(comparison, tested, others, metric, len(cells))
    corrected = statistics.holm(np.array([lead.p for lead in leads.values()]))
    return {key: replace(lead, p=float(p)) for (key, lead), p in zip(leads.items(), corrected, strict=True)}


def _data(spec: TableSpec, column: int, comparison: Comparison, leads: _Leads) -> pd.DataFrame:
    names = {line.rows.get(column): line.name for line in spec.lines}
    frame = comparison.table().assign(model=[names[row] for row in comparison.rows])
    frame.insert(1, "protocol", comparison.split.protocol.label)
    for metric in spec.metrics:
        own = [leads.get((column, row, metric), _Lead()) for row in comparison.rows]
        frame[f"{metric} p"] = [lead.p for lead in own]
        if spec.ours:
            frame[f"{metric} improvement"] = pd.Series([lead.improvement for lead in own], dtype=float)
    return frame


def _caption(spec: TableSpec, leads: list[_Lead]) -> str:
    rows = [row for line in spec.lines for row in line.rows.values()]
    alike = " with the same information" if len(spec.blocks) > 1 else ""
    sentences = [*spec.task_sentences(spec.lines), spec.best_sentence(), *spec.spread_sentences(rows)]
    if any(lead.p < statistics.SIGNIFICANT for lead in leads):
        who = f"{spec.ours.name} is " if spec.ours else ""
        has_bounds = any(row.is_lower_bound(metric) for row in rows for metric in spec.metrics)
        exact = " that is not a lower bound" if has_bounds else ""
        test = significance(rows, sum(not math.isnan(lead.p) for lead in leads))
        sentences.append(f"*: {who}significantly better than every other row{alike}{exact} {test}.")
    if spec.ours and any(lead.improvement is not None for lead in leads):
        sentences.append(f"Improvement is the relative gain of {spec.ours.name} over the best other row{alike}.")
    return " ".join([*sentences, *legend(spec.lines, spec.metrics)])


def results_table(spec: TableSpec) -> Table:
    ours = spec.ours
    leads = _leads(spec)
    columns = list(product(range(len(spec.comparisons)), spec.metrics))
    cells = {line: [name_cell(line.name, line.first)] for block in spec.blocks for line in block}
    shown = [
        replace(comparison, rows=[line.rows[column] for line in cells if column in line.rows])
        for column, comparison in enumerate(spec.comparisons)
    ]
    for block, (column, metric) in product(spec.blocks, columns):
        places = places_of({line: line.rows[column].value(metric) for line in block if column in line.rows})
        for line in block:
            row = line.rows.get(column)
            starred = leads.get((column, row, metric), _Lead()).p < statistics.SIGNIFICANT
            cells[line].append(
                spec.metric_cell(shown[column], row, metric, places.get(line), starred) if row else Cell()
            )
    blocks = [[cells[line] for line in block] for block in spec.blocks]
    notes = [*spec.notes(), *inequalities(spec.comparisons, list(cells))]
    for line in spec.lines:
        if len({row.record.code for row in line.rows.values()}) > 1:
            notes.append(f"{line.name} was trained with different versions of its code on different datasets.")
    if ours and len(spec.blocks[-1]) > 1:
        gains = (leads.get((column, ours.rows.get(column), metric), _Lead()) for column, metric in columns)
        improvement = [Cell("Improvement"), *(Cell(lead.text) for lead in gains)]
        blocks.append([blocks[-1].pop(), improvement] if spec.blocks[-1][-1] is ours else [improvement])
    elif ours and len(cells) > 1:
        given = "is given" if ours.record.uses_target_time else "is not given"
        notes.append(f"{ours.name} is the only row that {given} the time of the next check-in, so it is not tested.")
    frames = [_data(spec, column, comparison, leads) for column, comparison in enumerate(shown) if comparison.rows]
    data = pd.concat(frames, ignore_index=True)
    caption = _caption(spec, list(leads.values()))
    titles = list(map(title_of, spec.metrics))
    return Table(spec.label, caption, ["Model"], spec.headings, titles, blocks, data, notes)
