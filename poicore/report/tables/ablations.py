"""The table of ablations: a model, and the same hyperparameters and seeds without each mechanism."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row
from poicore.metrics import title_of
from poicore.report.selection import Line, model_lines
from poicore.report.tables.spec import NothingToShow, TableSpec, legend, name_cell, significance
from poicore.report.tables.table import Cell, Table, places_of

_FULL = ""
_Family = dict[str, Row]
"""The full model under `_FULL`, and each ablation under the name of its mechanism."""


def _seeds(row: Row) -> set[int]:
    return {run.record.seed for run in row.runs}


def _ablations(full: Row, rows: Sequence[Row]) -> _Family:
    """Find the rows that differ from the full model in one mechanism and nothing else."""
    found: _Family = {}
    for row in rows:
        is_same_model = (row.record.model, row.record.code) == (full.record.model, full.record.code)
        if is_same_model and row.record.is_trained_here and _seeds(row) & _seeds(full):
            differing = {key for key, value in row.record.settings.items() if value != full.record.settings.get(key)}
            found |= {name: row for name, keys in row.record.switched_off.items() if set(keys) == differing}
    return found


def _family(comparison: Comparison, shown: Row) -> _Family:
    """Return a row and its ablations on their common seeds. If it has none, try the model's other configurations."""
    others = [row for row in comparison.other_rows if row.selection_key == shown.selection_key]
    for full in [shown, *others] if shown.record.is_trained_here else []:
        if found := _ablations(full, comparison.all_rows):
            seeds = _seeds(full).intersection(*map(_seeds, found.values())) or {min(_seeds(full))}
            return {
                name: replace(row, runs=[run for run in row.runs if run.record.seed in seeds])
                for name, row in {_FULL: full, **found}.items()
                if seeds <= _seeds(row)
            }
    return {}


def _p_values(spec: TableSpec, families: dict[tuple[Line, int], _Family]) -> dict[tuple[Row, str], float]:
    """Test each ablation against its full model in each metric. The p-values are corrected over the table."""
    tests = len(spec.metrics) * sum(len(family) - 1 for family in families.values())
    found: dict[tuple[Row, str], float] = {}
    for (_, column), family in families.items():
        estimate = spec.comparisons[column].estimate
        for row in (row for name, row in family.items() if name != _FULL):
            p_values = (estimate(row) - estimate(family[_FULL])).p_values(tests)
            found |= {(row, metric): p for metric, p in zip(spec.metrics, p_values, strict=True)}
    return dict(zip(found, statistics.holm(np.array(list(found.values()))), strict=True))


def _block(spec: TableSpec, name: str, families: list[_Family], p: dict[tuple[Row, str], float]) -> list[list[Cell]]:
    rows = {without: row for family in families for without, row in family.items()}
    cells = {without: [name_cell(f"w/o {without}" if without else name, row)] for without, row in rows.items()}
    shown = [replace(each, rows=list(own.values())) for each, own in zip(spec.comparisons, families, strict=True)]
    for (column, family), metric in product(enumerate(families), spec.metrics):
        places = places_of({without: row.value(metric) for without, row in family.items()})
        for without, own in cells.items():
            if row := family.get(without):
                starred = p.get((row, metric), 1) < statistics.SIGNIFICANT
                own.append(spec.metric_cell(shown[column], row, metric, None if places[without] else 0, starred))
            else:
                own.append(Cell())
    return list(cells.values())


def ablations_table(spec: TableSpec) -> Table:
    families = {
        (line, column): family
        for line in model_lines(spec.lines)
        for column, row in line.rows.items()
        if len(family := _family(spec.comparisons[column], row)) > 1
    }
    if not families:
        raise NothingToShow("No model here has been retrained without its mechanisms. Ablate one first.")
    p = _p_values(spec, families)
    blocks = [
        _block(spec, line.name, [families.get((line, column), {}) for column in range(len(spec.comparisons))], p)
        for line in dict.fromkeys(line for line, _ in families)
    ]
    notes = spec.notes()
    data = []
    for (line, column), family in families.items():
        full = family[_FULL]
        if full.label != line.rows[column].label:
            where = spec.headings[column]
            notes.append(f"On {where}, the ablations are of {full.label}, which is not the best configuration.")
        for without, row in family.items():
            fields = {**spec.csv_fields(column), "model": line.name, "without": without, "runs": len(row.runs)}
            for metric in spec.metrics:
                fields |= {metric: row.value(metric), f"{metric} sd": row.deviation(metric)}
                fields[f"{metric} difference"] = row.value(metric) - full.value(metric)
                fields[f"{metric} p"] = p.get((row, metric))
            data.append(fields)
    shown = [Line(line.name, {0: row}) for (line, _), family in families.items() for row in family.values()]
    rows = [line.first for line in shown]
    subject = "*:" if min(p.values()) < statistics.SIGNIFICANT else "No row"
    caption = [
        "Ablations. Each is retrained without one mechanism, with the full model's hyperparameters and seeds.",
        *spec.task_sentences(shown),
        "The best result is in bold.",
        *spec.spread_sentences(rows),
        f"{subject} differs significantly from the full model {significance(rows, len(p))}.",
        *legend(shown),
    ]
    titles = list(map(title_of, spec.metrics))
    return Table(spec.label, " ".join(caption), ["Model"], spec.headings, titles, blocks, pd.DataFrame(data), notes)
