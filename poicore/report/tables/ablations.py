"""The table of ablations: a model, and the same settings and seeds without each mechanism."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from poicore.evaluation import statistics
from poicore.evaluation.comparison import Comparison
from poicore.evaluation.rows import Row, has_seeds
from poicore.metrics import title_of
from poicore.report.lines import Line, model_lines
from poicore.report.tables.request import NothingToShow, Wanted, legend, name_cell
from poicore.report.tables.table import Cell, Table, placed

_WHOLE = ""


def _seeds(row: Row) -> set[int]:
    return {run.record.seed for run in row.runs}


def _ablations(whole: Row, rows: Sequence[Row]) -> dict[str, Row]:
    """The rows that differ from it in one mechanism and nothing else."""
    found, settings = dict[str, Row](), whole.record.settings
    for row in rows:
        alike = row.record.is_trained_here and (row.record.model, row.record.code) == (
            whole.record.model,
            whole.record.code,
        )
        if alike and _seeds(row) & _seeds(whole):
            differing = {key for key, value in row.record.settings.items() if value != settings.get(key)}
            found |= {name: row for name, keys in row.record.switched_off.items() if set(keys) == differing}
    return found


def _family(comparison: Comparison, shown: Row) -> dict[str, Row]:
    """If the row that is shown was not ablated, another setting of its model may have been. All have the same seeds."""
    rows = comparison.all_rows
    rivals = [shown, *(row for row in comparison.passed_over if row.rivalry == shown.rivalry)]
    for whole in rivals if shown.record.is_trained_here else []:
        if found := _ablations(whole, rows):
            seeds = _seeds(whole).intersection(*map(_seeds, found.values())) or {min(_seeds(whole))}
            family = {name: row for name, row in {_WHOLE: whole, **found}.items() if seeds <= _seeds(row)}
            return {
                name: replace(row, runs=[run for run in row.runs if run.record.seed in seeds])
                for name, row in family.items()
            }
    return {}


def ablations_table(wanted: Wanted) -> Table:
    models: list[tuple[Line, dict[int, dict[str, Row]]]] = []
    for line in model_lines(wanted.lines):
        families = {column: _family(wanted.comparisons[column], row) for column, row in line.rows.items()}
        families = {column: family for column, family in families.items() if len(family) > 1}
        if families:
            models.append((line, families))
    if not models:
        raise NothingToShow("No model here has been retrained without its mechanisms. Ablate one first.")
    count = len(wanted.metrics) * sum(len(family) - 1 for _, families in models for family in families.values())
    tests: dict[tuple[int, int, str, str], float] = {}
    for number, (_, families) in enumerate(models):
        for column, family in families.items():
            estimates = {name: wanted.comparisons[column].estimate(row) for name, row in family.items()}
            for name in family.keys() - {_WHOLE}:
                p_values = (estimates[name] - estimates[_WHOLE]).p_values(count)
                tests |= {(number, column, name, metric): p for metric, p in zip(wanted.metrics, p_values, strict=True)}
    p = dict(zip(tests, statistics.holm(np.array(list(tests.values()))), strict=True))
    blocks, data, shown, notes = [], [], list[Line](), wanted.notes
    for number, (line, families) in enumerate(models):
        names = {name: row for family in families.values() for name, row in family.items()}
        cells = {name: [name_cell(f"w/o {name}" if name else line.name, row)] for name, row in names.items()}
        shown += [Line(line.name, {0: row}) for family in families.values() for row in family.values()]
        for column, comparison in enumerate(wanted.comparisons):
            family = families.get(column, {})
            own = replace(comparison, rows=list(family.values()))
            for metric in wanted.metrics:
                places = dict(zip(family, placed([row.value(metric) for row in family.values()]), strict=True))
                for name in names:
                    starred = bool(p.get((number, column, name, metric), 1) < statistics.SIGNIFICANT)
                    row, place = family.get(name), None if places.get(name) else 0
                    cells[name].append(wanted.metric_cell(own, row, metric, place, starred) if row else Cell())
            for name, row in family.items():
                fields = {**wanted.about(column), "model": line.name, "without": name, "runs": len(row.runs)}
                data.append(fields | _numbers(row, family[_WHOLE], wanted.metrics, p, (number, column, name)))
            if family and family[_WHOLE].label != line.rows[column].label:
                where = wanted.headings[column]
                notes.append(f"On {where}, the ablations are of {family[_WHOLE].label}, which is not the best setting.")
        blocks.append(list(cells.values()))
    sources = statistics.sources(has_seeds(line.first for line in shown))
    stars = (
        f"*: differs from the full model at p < {statistics.SIGNIFICANT} (paired test over {sources}, "
        f"Holm-corrected for {len(tests)} tests)."
    )
    caption = [
        "Ablations. Each is retrained without one mechanism, with the full model's hyperparameters and seeds.",
        *wanted.task(),
        "Best in bold.",
        *wanted.spread_legend([line.first for line in shown]),
        stars if min(p.values()) < statistics.SIGNIFICANT else f"No row {stars[3:]}",
        *legend(shown),
    ]
    groups = wanted.groups(list(map(title_of, wanted.metrics)))
    return Table(wanted.label, " ".join(caption), ["Model"], groups, blocks, pd.DataFrame(data), notes)


def _numbers(row: Row, whole: Row, metrics: Sequence[str], p: dict, key: tuple) -> dict[str, float | None]:
    numbers: dict[str, float | None] = {}
    for metric in metrics:
        numbers |= {metric: row.value(metric), f"{metric} sd": row.deviation(metric)}
        numbers |= {
            f"{metric} difference": row.value(metric) - whole.value(metric),
            f"{metric} p": p.get((*key, metric)),
        }
    return numbers
