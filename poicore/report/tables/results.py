"""The main table: each model's metrics on each dataset."""

import math
from dataclasses import replace
from itertools import product

import pandas as pd

from poicore import text
from poicore.metrics import title_of
from poicore.report.labels import merged_sentences
from poicore.report.leads import Lead, Leads, leads_of
from poicore.report.lines import variant_sentences
from poicore.report.notes import data_notes, training_notes
from poicore.report.section.evaluation import ranking_sentences
from poicore.report.section.quoted import quoted_values, source_sentences
from poicore.report.selection import Selection
from poicore.report.tables import captions
from poicore.report.tables.table import Cell, Table, number_cell, places_of

_MARKS = {1: "*", -1: "↓"}


def _mark(lead: Lead | None) -> str:
    return _MARKS[lead.sign] if lead and lead.is_significant else ""


def _improvement(lead: Lead | None) -> Cell:
    if not lead or lead.improvement is None:
        return Cell()
    return Cell(f"{lead.bound}{lead.improvement:+.1%}".replace("-", "−"))


def _data(selection: Selection, column: int, leads: Leads) -> pd.DataFrame:
    rows, comparison = selection.rows_on(column), selection.comparisons[column]
    frame = replace(comparison, rows=list(rows.values())).table().assign(model=[line.csv_name for line in rows])
    frame.insert(1, "protocol", comparison.split.protocol.label)
    for metric in selection.metrics:
        own = [leads.get((column, line, metric)) for line in rows]
        frame[f"{metric} p"] = pd.Series([lead and (1.0 if lead.sign < 0 else lead.p) for lead in own], dtype=float)
        if selection.ours:
            frame[f"{metric} improvement"] = pd.Series([lead and lead.improvement for lead in own], dtype=float)
            behind = [lead.p if lead and lead.sign < 0 else None for lead in own]
            frame[f"{metric} p worse"] = pd.Series(behind, dtype=float)
    return frame.assign(name=[line.name for line in rows], family=[line.family for line in rows])


def _caption(selection: Selection, leads: list[Lead]) -> str:
    ours, comparisons = selection.ours, selection.comparisons
    tasks = {
        column: ranking_sentences(selection, column, f", given {each.split.protocol.history_text}")
        for column, each in enumerate(comparisons)
    }
    sentences = [f"Test results on {text.listed(selection.headings)}.", *merged_sentences(comparisons, tasks)]
    sentences += captions.legend(selection.rows, selection.metrics)
    sentences += [captions.best_sentence(selection), *captions.spread_sentences(selection, selection.rows)]
    others = "baseline" if ours else "other model"
    if len(selection.blocks) > 1:
        others += f" {'with' if ours.record.uses_target_time else 'without'} †" if ours else " of its group"
    exact = " whose result is exact" if any("≤" in lead.bound for lead in leads) else ""
    who = ours.name if ours else "the model"
    meanings = {
        "*": f"* means that {who} is significantly better than every {others}{exact}",
        "↓": f"↓ means that {who} is significantly worse than the best {others}",
    }
    if used := [meaning for mark, meaning in meanings.items() if mark in map(_mark, leads)]:
        test = captions.significance(selection.rows, sum(not math.isnan(lead.p) for lead in leads))
        sentences.append(f"{', and '.join(used)} {test}.")
    if ours and any(lead.improvement is not None for lead in leads):
        sentences.append(f"Improvement is the relative difference between {ours.name} and the best {others}.")
    sentences += captions.targets_sentences(selection)
    return " ".join([*sentences, *variant_sentences(selection.lines), *source_sentences(selection)])


def _quoted_cells(selection: Selection, name: str, values: dict[int, dict[str, float]]) -> list[Cell]:
    places = product(range(len(selection.comparisons)), selection.metrics)
    return [Cell(name), *(number_cell(values.get(column, {}).get(metric), ".4f") for column, metric in places)]


def results_table(selection: Selection) -> Table:
    ours, leads = selection.ours, leads_of(selection)
    columns = range(len(selection.comparisons))
    cells = {line: [captions.name_cell(line.name, line.first)] for line in selection.lines}
    for column in columns:
        rows = selection.rows_on(column)
        values = captions.metric_cells(selection, column, list(rows.values()))
        for metric, block in product(selection.metrics, selection.blocks):
            places = places_of({line: rows[line].merit(metric) for line in block if line in rows})
            for line in block:
                cell = values[rows[line], metric] if line in rows else Cell()
                cells[line].append(replace(cell, place=places.get(line), mark=_mark(leads.get((column, line, metric)))))
    notes = [*data_notes(selection), *training_notes(selection)]
    titled = captions.titled_lines(selection)
    blocks = [[cells[line] for line in lines] for _, lines in titled]
    if ours and leads:
        gains = (leads.get((column, ours, metric)) for column, metric in product(columns, selection.metrics))
        own = next(block for block in blocks if any(line is cells[ours] for line in block))
        own.insert(own.index(cells[ours]) + 1, [Cell("Improvement"), *map(_improvement, gains)])
    elif ours and selection.baselines:
        given = "is given" if ours.record.uses_target_time else "is not given"
        notes.append(f"{ours.name} is the only model that {given} the time of the next check-in, so it is not tested.")
    frames = [_data(selection, column, leads) for column in columns if selection.rows_on(column)]
    titles = [title for title, _ in titled]
    if quoted := quoted_values(selection):
        titles.append("Quoted, not run by us")
        blocks.append([_quoted_cells(selection, name, own) for name, own in quoted.items()])
        fields = [
            {**selection.csv_fields(column), "model": name, "name": name, "family": "Quoted", **values}
            for name, own in quoted.items()
            for column, values in own.items()
        ]
        frames.append(pd.DataFrame(fields))
    return Table(
        selection.label("results"),
        _caption(selection, list(leads.values())),
        ["Model"],
        selection.headings,
        list(map(title_of, selection.metrics)),
        blocks,
        pd.concat(frames, ignore_index=True),
        notes,
        block_titles=titles,
    )
