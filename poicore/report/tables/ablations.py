"""The table of ablations. Its full models are the very runs of the results table."""

from dataclasses import replace
from itertools import product

import pandas as pd

from poicore import text
from poicore.evaluation.rows import Row
from poicore.metrics import title_of
from poicore.report.ablations import ABLATION_METRICS, Effect, effects_of, untrained_ablations
from poicore.report.lines import Line, variant_sentences
from poicore.report.notes import data_notes
from poicore.report.selection import Selection
from poicore.report.tables import captions
from poicore.report.tables.table import Cell, NothingToShow, Table, places_of

_FULL = ""


def _rows(line: Line, column: int, effects: list[Effect]) -> dict[str, Row]:
    """Return the full model under `_FULL`, and each ablation under its mechanism."""
    own = {each.without: each.row for each in effects if (each.line, each.column) == (line, column)}
    return {_FULL: line.rows[column], **own} if own else {}


def _block(selection: Selection, line: Line, effects: list[Effect]) -> list[list[Cell]]:
    columns = [_rows(line, column, effects) for column in range(len(selection.comparisons))]
    starred = {(each.row, each.metric) for each in effects if each.is_significant}
    cells = {
        without: [captions.name_cell(f"w/o {without.removeprefix('the ')}" if without else line.name, row)]
        for rows in columns
        for without, row in rows.items()
    }
    for column, rows in enumerate(columns):
        values = captions.metric_cells(selection, column, list(rows.values()))
        for metric, (without, own) in product(selection.metrics, cells.items()):
            if not (row := rows.get(without)):
                own.append(Cell())
                continue
            is_best = not places_of({name: each.merit(metric) for name, each in rows.items()})[without]
            own.append(
                replace(values[row, metric], place=0 if is_best else None, mark="*" * ((row, metric) in starred))
            )
    return list(cells.values())


def _data(selection: Selection, effects: list[Effect]) -> pd.DataFrame:
    p = {(each.row, each.metric): each.p for each in effects}
    data = []
    for line, column in dict.fromkeys((each.line, each.column) for each in effects):
        for without, row in _rows(line, column, effects).items():
            fields = {**selection.csv_fields(column), "model": line.csv_name, "without": without, "runs": len(row.runs)}
            for metric in selection.metrics:
                fields |= {metric: row.value(metric), f"{metric} sd": row.deviation(metric)}
                fields[f"{metric} difference"] = row.value(metric) - line.rows[column].value(metric)
                fields[f"{metric} p"] = p.get((row, metric))
            data.append(fields)
    return pd.DataFrame(data)


def ablations_table(selection: Selection) -> Table:
    effects, selection = effects_of(selection), selection.showing(ABLATION_METRICS)
    if not effects:
        raise NothingToShow(
            "None of these rows has ablations with its own hyperparameters and all of its seeds. Ablate one first."
        )
    lines = list(dict.fromkeys(each.line for each in effects))
    rows = [row for each in effects for row in (each.line.rows[each.column], each.row)]
    test = captions.significance(rows, len(effects))
    caption = [
        f"Ablation study on {text.listed(selection.headings)}.",
        "Each variant is retrained without one component, with the full model's hyperparameters and seeds.",
        f"The best result{' of each model' * (len(lines) > 1)} is in bold.",
        *captions.spread_sentences(selection, rows),
        f"* marks a significant difference from the full model {test}."
        if any(each.is_significant for each in effects)
        else f"No variant differs significantly from the full model {test}.",
        *captions.legend(rows),
        *captions.targets_sentences(replace(selection, lines=lines)),
        *variant_sentences(lines),
    ]
    notes = data_notes(replace(selection, lines=lines))
    if lacking := [line.name for line in untrained_ablations(selection) if line in lines or line is selection.ours]:
        notes.append(f"Some ablations of {text.listed(lacking)} are left out, until they are trained with every seed.")
    blocks = [_block(selection, line, effects) for line in lines]
    titles, data = list(map(title_of, selection.metrics)), _data(selection, effects)
    return Table(
        selection.label("ablations"), " ".join(caption), ["Model"], selection.headings, titles, blocks, data, notes
    )
