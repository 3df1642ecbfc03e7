"""The main table: each model's metrics on each dataset."""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, has_seeds
from poicore.metrics import title_of
from poicore.report import budgets
from poicore.report.tables.request import Wanted, legend, name_cell
from poicore.report.tables.table import Cell, Table, placed


@dataclass(frozen=True)
class _Lead:
    """In one column, how the row that is tested stands against the others."""

    row: Row | None
    p: float = np.nan
    improvement: float | None = None
    text: str = Cell.text


def _lead(comparison: Comparison, rows: list[Row], row: Row | None, metric: str, tests: int) -> _Lead:
    """To be ahead of all the others is to be ahead of each, so the largest p-value stands for them."""
    if not (row and (others := [other for other in rows if other is not row])):
        return _Lead(row)
    best, p = max(other.value(metric) for other in others), np.nan
    # A lead over a lower bound proves nothing.
    if exact := [other for other in others if not other.is_lower_bound(metric)]:
        own, *theirs = (comparison.estimate(each, [metric]) for each in (row, *exact))
        leads = statistics.Estimate.joined([own - each for each in theirs])
        p = float(leads.p_values(tests).max()) if row.value(metric) > best else 1.0
    bound = "≥" * row.is_lower_bound(metric) + "≤" * (len(exact) < len(others))
    if not best or len(bound) > 1:
        return _Lead(row, p)
    improvement = row.value(metric) / best - 1
    return _Lead(row, p, improvement, f"{bound}{improvement:+.1%}".replace("-", "−"))


def _code_notes(wanted: Wanted) -> list[str]:
    mixed = [line.name for line in wanted.lines if len({row.record.code for row in line.rows.values()}) > 1]
    return [f"{name} was trained with different versions of its code on different datasets." for name in mixed]


def _leads(wanted: Wanted) -> dict[tuple[int, int, str], _Lead]:
    """By block, comparison and metric, with corrected p-values. Ours is tested, or else each block's best."""
    leads, ours = {}, wanted.ours
    blocks = {number: block for number, block in enumerate(wanted.blocks) if not ours or ours in block}
    tests = len(blocks) * len(wanted.comparisons) * len(wanted.metrics)
    for (number, block), (column, comparison) in product(blocks.items(), enumerate(wanted.comparisons)):
        rows = [line.rows[column] for line in block if column in line.rows]
        for metric in wanted.metrics:
            tested = ours.rows.get(column) if ours else max(rows, key=lambda row: row.value(metric), default=None)
            leads[number, column, metric] = _lead(comparison, rows, tested, metric, tests)
    corrected = statistics.holm(np.array([lead.p for lead in leads.values()]))
    return {key: replace(lead, p=float(p)) for (key, lead), p in zip(leads.items(), corrected, strict=True)}


def _data(wanted: Wanted, column: int, shown: Comparison, leads: dict[tuple[int, int, str], _Lead]) -> pd.DataFrame:
    names = {line.rows.get(column): line.name for line in wanted.lines}
    frame = shown.table().assign(model=[names[row] for row in shown.rows])
    frame.insert(1, "protocol", shown.split.protocol.label)
    for metric in wanted.metrics:
        tested = {lead.row: lead for key, lead in leads.items() if key[1:] == (column, metric)}
        own = [tested.get(row, _Lead(None)) for row in shown.rows]
        frame[f"{metric} p"] = [lead.p for lead in own]
        if wanted.ours:
            frame[f"{metric} improvement"] = pd.Series([lead.improvement for lead in own], dtype=float)
    return frame


def _caption(wanted: Wanted, rows: list[Row], leads: list[_Lead]) -> str:
    ours, tests = wanted.ours, sum(not math.isnan(lead.p) for lead in leads)
    alike = " with the same information" * (len(wanted.blocks) > 1)
    exact = " that is not a lower bound" * any(row.is_lower_bound(each) for row in rows for each in wanted.metrics)
    who = f"{ours.name} is " if ours else ""
    stars = (
        f"*: {who}ahead of every other row{alike}{exact} at p < {statistics.SIGNIFICANT} "
        f"(paired test over {statistics.sources(has_seeds(rows))}"
        + f", Holm-corrected for {tests} tests" * (tests > 1)
        + ")."
    )
    has_improvement = any(lead.improvement is not None for lead in leads)
    caption = [
        *wanted.task(),
        wanted.best_legend,
        *wanted.spread_legend(rows),
        *[stars] * any(lead.p < statistics.SIGNIFICANT for lead in leads),
        *([f"Improvement is that of {ours.name} over the best other row{alike}."] if ours and has_improvement else []),
        *legend(wanted.lines, wanted.metrics),
    ]
    return " ".join(caption)


def results_table(wanted: Wanted) -> Table:
    lines, ours, leads = [line for block in wanted.blocks for line in block], wanted.ours, _leads(wanted)
    shown = {
        column: replace(comparison, rows=rows)
        for column, comparison in enumerate(wanted.comparisons)
        if (rows := [line.rows[column] for line in lines if column in line.rows])
    }
    blocks = []
    for number, block in enumerate(wanted.blocks):
        blocks.append([[name_cell(line.name, line.first)] for line in block])
        for column, metric in product(range(len(wanted.comparisons)), wanted.metrics):
            in_column, lead = (
                [line.rows.get(column) for line in block],
                leads.get((number, column, metric), _Lead(None)),
            )
            places = placed([row.value(metric) if row else None for row in in_column])
            for cells, row, place in zip(blocks[-1], in_column, places, strict=True):
                starred = row is lead.row and lead.p < statistics.SIGNIFICANT
                cells.append(wanted.metric_cell(shown[column], row, metric, place, starred) if row else Cell())
    notes = [*wanted.notes, *budgets.inequalities(wanted.comparisons, lines), *_code_notes(wanted)]
    if ours and len(wanted.blocks[-1]) > 1:
        improvement = [Cell("Improvement"), *(Cell(lead.text) for lead in leads.values())]
        blocks.append([blocks[-1].pop(), improvement] if lines[-1] is ours else [improvement])
    elif ours and len(lines) > 1:
        given = "is" if ours.record.uses_target_time else "is not"
        notes.append(
            f"{ours.name} is the only row that {given} given the time of the next check-in, so it is not tested."
        )
    caption = _caption(wanted, [row for each in shown.values() for row in each.rows], list(leads.values()))
    data = pd.concat([_data(wanted, column, each, leads) for column, each in shown.items()], ignore_index=True)
    groups = wanted.groups(list(map(title_of, wanted.metrics)))
    return Table(wanted.label, caption, ["Model"], groups, blocks, data, notes)
